"""The surface of a 3D design as it can be made: smooth, closed, and with exact regions."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from manifold3d import Manifold, OpType
from scipy import ndimage, sparse
from skimage.measure import marching_cubes

from rrae_gpu.cad.solid.bodies import body_of, design_space, region_body, triangles_of
from rrae_gpu.problem.definition import Problem
from rrae_gpu.problem.grid import Grid, elements_of, nodes_of
from rrae_gpu.problem.surfaces import Triangles

MOST_ZOOMED = 2_000_000  # elements; a larger grid is contoured as it is
MARGIN = 3  # samples beyond the grid, which the design space then cuts off
IRONINGS, SHRINK, SWELL = 24, 0.6, -0.62  # Taubin's smoothing, which keeps the volume
# In elements:
MOST_SHIFT = 0.4
FLATNESS = 0.01  # of the triangles
CRUMB = 0.5  # smaller pieces and cavities are artefacts of the contouring
NUDGE = 2e-3


@dataclass(frozen=True)
class Skin:
    triangles: Triangles
    left_out: int = 0  # loose specks
    notes: tuple[str, ...] = ()


def _continued(problem: Problem, density: np.ndarray) -> np.ndarray:
    """The design, with material under its loads, continued into the regions so that their staircases leave no trace."""
    domain, mesh = problem.domain, problem.mesh
    covered = np.any([domain.outside(), *(region.covers(domain) for region in problem.all_regions.values())], axis=0)
    density = np.where(elements_of(mesh.loaded) & ~mesh.void, 1, density).astype(np.float32)
    if not covered.any() or covered.all():
        return density
    depths, nearest = ndimage.distance_transform_edt(covered, return_indices=True)
    return np.where(mesh.solid & (depths > 1), 1, density[tuple(nearest)])


def _neighbour_mean(faces: np.ndarray, count: int) -> sparse.csr_array:
    starts, ends = faces.ravel(), np.roll(faces, 1, axis=1).ravel()
    return sparse.csr_array((1 / np.bincount(starts, minlength=count)[starts], (starts, ends)), (count, count))


def _ironed(vertices: np.ndarray, faces: np.ndarray, size: float) -> np.ndarray:
    """Smoothing the density instead would erase thin members."""
    mean, moved = _neighbour_mean(faces, len(vertices)), vertices.copy()
    for factor in (SHRINK, SWELL) * IRONINGS:
        moved += factor * (mean @ moved - moved)
    shift = moved - vertices
    return vertices + shift * MOST_SHIFT * size / np.linalg.norm(shift, axis=1, keepdims=True).clip(MOST_SHIFT * size)


def _contour(values: np.ndarray, grid: Grid) -> Manifold:
    """Where a smooth interpolant of the elements' values is above 0.5. It reaches a little beyond the grid."""
    zoom = 2 if values.size <= MOST_ZOOMED else 1
    fine = ndimage.zoom(values[:, ::-1].T, zoom, order=3, mode="nearest", grid_mode=True) - 0.5
    if fine.max() <= 0:
        return Manifold()
    fine = np.copysign(abs(fine).clip(1e-3), fine)  # a sample on the contour would make vertices coincide
    points, faces, *_ = marching_cubes(np.pad(np.pad(fine, MARGIN, "edge"), 1, constant_values=-1), 0)
    vertices = grid.origin + (points.astype(float) - MARGIN - 0.5) / zoom * grid.element_size
    return body_of(Triangles(_ironed(vertices, faces, grid.element_size), faces[:, ::-1]))


def joined(pieces: list[Triangles]) -> Triangles:
    starts = np.cumsum([0, *(len(piece.vertices) for piece in pieces)])
    faces = [piece.faces + start for piece, start in zip(pieces, starts, strict=False)]
    vertices = [piece.vertices for piece in pieces]
    return Triangles(np.vstack([np.zeros((0, 3)), *vertices]), np.vstack([np.zeros((0, 3), int), *faces]))


def _for_float32(triangles: Triangles, size: float) -> Triangles:
    """STL joins triangles by their float32 corners alone, so vertices that coincide are drawn apart."""
    vertices, mean = triangles.vertices.astype(np.float32), _neighbour_mean(triangles.faces, len(triangles.vertices))
    step = max(NUDGE * size, 4 * float(np.spacing(abs(vertices).max(initial=0))))
    for attempt in range(1, 5):
        _, which, counts = np.unique(vertices + 0, axis=0, return_inverse=True, return_counts=True)
        if not len(shared := np.flatnonzero(counts[which] > 1)):
            break
        inward = mean[shared] @ vertices - vertices[shared]
        vertices[shared] += attempt * step * inward / np.linalg.norm(inward, axis=1, keepdims=True).clip(1e-30)
    return Triangles(vertices.astype(float), triangles.faces)


def _is_within(inner: Triangles, outer: Triangles) -> bool:
    return bool((outer.bounds[0] <= inner.bounds[0]).all() and (inner.bounds[1] <= outer.bounds[1]).all())


def surface(problem: Problem, density: np.ndarray) -> Skin:
    domain, grid, mesh, size = problem.domain, problem.grid, problem.mesh, problem.domain.element_size
    if density.max() <= 0.5:
        return Skin(joined([]))
    solids, voids = (
        [region_body(region, domain) for region in problem.all_regions.values() if region.fill == fill]
        for fill in ("solid", "void")
    )
    body = Manifold.batch_boolean([_contour(_continued(problem, density), grid), *solids], OpType.Add)
    body = Manifold.batch_boolean([body ^ design_space(domain), *voids], OpType.Subtract).simplify(FLATNESS * size)
    shells = [triangles_of(shell) for shell in body.decompose() if abs(shell.volume()) > CRUMB * size**3]
    is_wanted = elements_of(nodes_of(elements_of(mesh.roots) | mesh.solid))
    pieces = [shell for shell in shells if shell.volume > 0]
    loose = [piece for piece in pieces if not is_wanted[grid.elements_at(piece.vertices)].any()]
    kept = [shell for shell in shells if shell not in loose]
    kept = [shell for shell in kept if shell in pieces or not any(_is_within(shell, piece) for piece in loose)]
    notes = []
    if loose:
        count, volume = len(loose), sum(piece.volume for piece in loose)
        notes.append(f"the surface leaves out {count} loose speck{'s' * (count > 1)}, with a volume of {volume:.3g}")
    return Skin(_for_float32(joined(kept), size), len(loose), tuple(notes))
