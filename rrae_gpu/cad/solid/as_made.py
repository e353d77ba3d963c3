"""The as-made check of a surface. It is solved on the design's grid and on one twice as fine.

Such a grid reads the stress in a notch too low, by about half as much when it is twice as fine. So each place's
stress is raised once more by what it gained.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from rrae_gpu.cad.conformity import outside_domain
from rrae_gpu.cad.elasticity import Breakage
from rrae_gpu.cad.overhangs import overhangs
from rrae_gpu.cad.settling import Settled
from rrae_gpu.cad.solid.bodies import body_of, triangles_of
from rrae_gpu.cad.solid.creases import crease_factors
from rrae_gpu.cad.solid.elasticity import Solved, refuse_missing_material, solve
from rrae_gpu.cad.solid.refining import refined
from rrae_gpu.cad.solid.surface import Skin
from rrae_gpu.cad.solid.thickness import Thickness
from rrae_gpu.config import Config
from rrae_gpu.errors import InputError
from rrae_gpu.outcomes import IMBALANCE, AsMade, named_reactions
from rrae_gpu.problem.definition import Problem
from rrae_gpu.problem.grid import elements_of, nodes_of, place_text
from rrae_gpu.problem.limits import probe
from rrae_gpu.problem.surfaces import Triangles, coverage
from rrae_gpu.solvers.backend import Backend

RAYS = 3  # a side, through each fine element
MOST_GAIN = 0.3  # more than this comes from a member that the design's grid cannot resolve at all
THIN, MOST_THIN = 0.8, 0.01  # of `min_member`, and of the volume that may be thinner than that


@dataclass(frozen=True)
class Examined:
    as_made: AsMade
    stress: np.ndarray | None = None  # (cases, *elements): the largest in each; None if the part is broken
    settled: Settled | None = None  # the mesh of an outline


def largest_by_element(problem: Problem, places: np.ndarray, stress: np.ndarray) -> np.ndarray:
    """From `(cases, places)` to `(cases, *elements)`."""
    at = np.ravel_multi_index(problem.grid.elements_at(places), problem.shape)
    found = np.zeros((len(stress), math.prod(problem.shape)))
    for largest, own in zip(found, stress, strict=True):
        np.maximum.at(largest, at, own)
    return found.reshape(-1, *problem.shape)


def _extrapolated(problem: Problem, coarse: Solved | None, fine: Solved) -> np.ndarray:
    """The stress at the fine grid's places. A gain is taken between the two grids' peaks near a place."""
    if coarse is None:
        return (1 + MOST_GAIN) * fine.stress
    before, after = (
        ndimage.maximum_filter(largest_by_element(problem, own.places, own.stress), (1, 3, 3, 3))
        for own in (coarse, fine)
    )
    gains = (1 - before / after.clip(1e-300)).clip(0, MOST_GAIN)
    return fine.stress * (1 + gains[(slice(None), *problem.grid.elements_at(fine.places))])


def _measured(problem: Problem, skin: Skin, shares: np.ndarray, thickness: Thickness) -> AsMade:
    volume, notes, size = skin.triangles.volume, list(skin.notes), problem.domain.element_size
    pieces, count = ndimage.label(shares > 0, np.ones((3, 3, 3)))
    is_root = elements_of(problem.mesh.roots).repeat(2, 0).repeat(2, 1).repeat(2, 2)
    if loose := count - np.count_nonzero(np.unique(pieces[is_root])):
        notes.append(f"pieces of the surface that are not joined to the part: {loose}")
    if cavities := ndimage.label(np.pad(shares < 1, 1, constant_values=True))[1] - 1:
        notes.append(f"closed cavities, from which no powder or resin can drain: {cavities}")
    filled = shares[::2, ::2, ::2] > 0.5
    for name, region in problem.regions.items():
        if region.fill == "void" and filled[region.covers(problem.domain)].mean() > 0.5:
            notes.append(f"the surface has material in regions.{name}, which is void")
    return AsMade(
        reason=None,
        mass=problem.material.mass(volume),
        volume=volume,
        volume_fraction=volume / np.ptp(problem.domain.bounds, axis=0).prod().item(),
        thinnest_member=thickness.thinnest() * size / 2,
        smallest_radius=None,
        loose_pieces=skin.left_out + int(loose),
        notes=tuple(notes),
    )


def _too_thin(problem: Problem, fine: Problem, thickness: Thickness) -> str | None:
    if (width := problem.manufacturing.min_member) is None:
        return None
    thin = thickness.thinner_than(THIN * width / fine.domain.element_size)
    if (share := len(thin) / thickness.is_solid.sum()) <= MOST_THIN:
        return None
    place = place_text(fine.grid.positions(thin[None, len(thin) // 2] + 0.5)[0])
    return f"{share:.1%} of the part is thinner than manufacturing.min_member = {width:g}, as at {place}"


def _overhangs(problem: Problem, triangles: Triangles) -> tuple[str | None, list[str]]:
    if problem.manufacturing.overhang and not (body := body_of(triangles)).is_empty():
        triangles = triangles_of(body.refine_to_length(2 * problem.domain.element_size))
    return overhangs(problem, triangles.corners.mean(axis=1), triangles.area_vectors)


def _with_displacements(made: AsMade, config: Config, fine: Problem, shares: np.ndarray, solved: Solved) -> AsMade:
    is_part = nodes_of(shares >= 0.5)
    moves = np.einsum("...i,...i->...", solved.displacement, solved.displacement).max(axis=0) * is_part
    node = np.unravel_index(moves.argmax(), moves.shape)
    made = replace(
        made,
        max_displacement=float(np.sqrt(moves[node])),
        displacement_location=fine.grid.positions(np.array([node]))[0].tolist(),
    )
    if not (point := config.limits.point):
        return made
    if not (weights := probe(fine, point) * is_part).any():
        return replace(
            made, reason=f"the part does not reach limits.displacement.at = {place_text(point)}. Load it there"
        )
    moved = np.tensordot(weights / weights.sum(), solved.displacement, ((0, 1, 2), (1, 2, 3)))
    return replace(made, displacement_at=float(np.linalg.norm(moved, axis=1).max()))


def _on_own_grid(problem: Problem, shares: np.ndarray, backend: Backend) -> Solved | None:
    merged = shares.reshape([count for side in problem.shape for count in (side, 2)]).mean(axis=(1, 3, 5))
    try:
        return solve(problem, merged, problem.exclusion_radius, backend) if merged.max() >= 0.5 else None
    except Breakage:
        return None


def examine(config: Config, skin: Skin, backend: Backend) -> Examined:
    problem, triangles = config.problem, skin.triangles
    if not len(triangles.faces):
        return Examined(AsMade.of_nothing("the design has no surface"))
    if reason := outside_domain(problem, triangles.bounds):
        return Examined(AsMade.of_nothing(reason))
    try:
        backend.refuse_too_large(tuple(2 * side for side in problem.shape), len(problem.case_names))
        fine = refined(problem)
        _ = fine.mesh
    except InputError as error:
        return Examined(AsMade.of_nothing(f"it cannot be checked on a grid twice as fine. {error}"))
    shares = coverage(triangles, fine.grid, RAYS)
    if shares.max() < 0.5:
        return Examined(AsMade.of_nothing("it is too small for the config's grid. Check the file's units"))
    thickness = Thickness(shares)
    made = _measured(problem, skin, shares, thickness)
    try:
        refuse_missing_material(fine, shares)
        solved = solve(fine, shares, problem.exclusion_radius, backend)
    except Breakage as error:
        return Examined(replace(made, reason=str(error)))
    if solved.imbalance > IMBALANCE:
        return Examined(replace(made, reason=f"the reactions miss the loads by {solved.imbalance:.1%}"))
    coarse = _on_own_grid(problem, shares, backend)
    stress, (hanging, notes) = _extrapolated(problem, coarse, solved), _overhangs(problem, triangles)
    factors = crease_factors(triangles, solved.places, problem.domain.element_size)
    stress = np.maximum(stress, factors * solved.stress)
    case, at = np.unravel_index(stress.argmax(), stress.shape)
    if (on_edges := stress.max(axis=0) * (factors > 1)).max() > 0.5 * stress.max():
        notes.append(
            f"a sharp inner edge at {place_text(solved.places[on_edges.argmax()])} counts as {on_edges.max():.4g}, "
            "but has no finite stress. Round it, unless the material yields and the load is steady"
        )
    made = replace(
        made,
        reason=_too_thin(problem, fine, thickness) or hanging,
        peak_stress=float(stress.max()),
        safety_factor=problem.material.safety_factor(float(stress.max())),
        compliance=solved.compliance,
        peak_location=solved.places[at].tolist(),
        peak_case=problem.case_names[case],
        peak_on_exclusion_rim=bool(solved.is_faded[at]),
        peak_stress_by_refinement={
            name: float(own.stress.max()) for name, own in (("1", coarse), ("2", solved)) if own
        },
        reactions=named_reactions(solved.reactions, problem.case_names, problem.support_names),
        notes=(*made.notes, *notes),
    )
    made = _with_displacements(made, config, fine, shares, solved)
    return Examined(made, largest_by_element(problem, solved.places, stress))
