"""A problem as arrays on its grid. Vectors follow the array axes, with their components first."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from rrae_gpu.errors import InputError
from rrae_gpu.problem.grid import AXES, Grid, elements_of, indices_of, nodes_of


@dataclass(frozen=True)
class Mesh:
    """The arrays are shared, and must not be changed. Forces are kept sparse, since a sweep holds many meshes."""

    grid: Grid
    free: np.ndarray  # (dim, *nodes); False where a support holds the component
    force_at: np.ndarray  # flat indices into `forces`
    force_values: np.ndarray
    weights: np.ndarray  # (cases,)
    solid: np.ndarray  # the elements that must be solid
    void: np.ndarray
    points: np.ndarray  # (n, dim): the coordinates of point loads and supports, where stress is singular
    nodes: dict[str, np.ndarray]  # for each support and load, by its config key: (n, dim) array indices
    notes: tuple[str, ...] = ()  # where the grid could not follow the description exactly

    @classmethod
    def blank(cls, grid: Grid) -> Mesh:
        """Stands in for an ill-posed problem in a batch: held everywhere, and without a load."""
        held, nowhere = np.zeros((grid.dim, *grid.node_shape), bool), np.zeros(grid.shape, bool)
        return cls(grid, held, np.zeros(0, int), np.zeros(0), np.ones(1), nowhere, nowhere, np.zeros((0, grid.dim)), {})

    @property
    def forces(self) -> np.ndarray:
        """`(cases, dim, *nodes)`, in the user's units, and zero on held components."""
        forces = np.zeros((len(self.weights), *self.free.shape))
        forces.flat[self.force_at] = self.force_values
        return forces

    @property
    def loaded(self) -> np.ndarray:
        """The nodes that carry a force in any case."""
        loaded = np.zeros(self.grid.node_shape, bool)
        loaded.flat[self.force_at % loaded.size] = True
        return loaded

    def unheld_piece(self, material: np.ndarray, joins_at_corners: bool) -> str | None:
        """The rigid-body motion of a loaded piece of `material` that lacks its supports, if there is one."""
        from scipy import ndimage

        pieces, _ = ndimage.label(material, np.ones((3,) * self.grid.dim) if joins_at_corners else None)
        for piece in np.unique(pieces[elements_of(self.loaded) & material]):
            if motion := free_motion(~self.free & nodes_of(pieces == piece)):
                return motion
        return None


@dataclass(frozen=True)
class Meshes:
    """The arrays of several meshes along a leading axis. Missing load cases are filled with zeros."""

    grid: Grid
    free: np.ndarray
    forces: np.ndarray
    weights: np.ndarray
    solid: np.ndarray
    void: np.ndarray

    @classmethod
    def of(cls, meshes: Sequence[Mesh]) -> Meshes:
        refuse_mixed_grids([mesh.grid.shape for mesh in meshes])
        cases = max(len(mesh.weights) for mesh in meshes)
        forces, weights = np.zeros((len(meshes), cases, *meshes[0].free.shape)), np.zeros((len(meshes), cases))
        for number, mesh in enumerate(meshes):
            forces[number].flat[mesh.force_at] = mesh.force_values
            weights[number, : len(mesh.weights)] = mesh.weights
        return cls(
            grid=meshes[0].grid,
            free=np.stack([mesh.free for mesh in meshes]),
            forces=forces,
            weights=weights,
            solid=np.stack([mesh.solid for mesh in meshes]),
            void=np.stack([mesh.void for mesh in meshes]),
        )


def refuse_mixed_grids(shapes: Sequence[tuple[int, ...]]) -> None:
    if len(set(shapes)) > 1:
        raise InputError("The problems of one batch must all have the same number of elements across and down.")


def free_motion(held: np.ndarray) -> str | None:
    """The rigid-body motion that the `held` components, `(dim, *nodes)`, leave, if any."""
    dim = len(held)
    for axis, component in zip(AXES, held, strict=False):
        if not component.any():
            return f"slide in {axis}"
    components, *indices = indices_of(held).T
    along = [components == axis for axis in range(dim)]
    places = indices[::-1]
    turns = [along[a] * places[b] - along[b] * places[a] for a, b in combinations(range(dim), 2)]
    motions = np.column_stack([*along, *turns])
    return None if np.linalg.matrix_rank(motions) == motions.shape[1] else "rotate"


def _interpolated(field: np.ndarray, factor: int, transposed: bool = False) -> np.ndarray:
    """Linear interpolation of a `(*nodes, dim)` field onto a finer grid, or the transpose of that."""
    for axis, count in enumerate(field.shape[:-1]):
        coarse = (count - 1) // factor + 1 if transposed else count
        hats = np.maximum(0, 1 - abs(np.arange((coarse - 1) * factor + 1)[:, None] / factor - np.arange(coarse)))
        field = np.moveaxis(np.tensordot(hats.T if transposed else hats, field, (1, axis)), 0, axis)
    return field


def refined_marks(marked: np.ndarray, factor: int) -> np.ndarray:
    """On a finer grid: the marked nodes, and all that lie between marked ones."""
    return _interpolated(1.0 * marked, factor) > 1 - 1e-9


def refined_forces(forces: np.ndarray, factor: int) -> np.ndarray:
    """Each nodal force, shared among the finer nodes between it and its loaded neighbours."""
    carriers = refined_marks(forces != 0, factor)
    shares = _interpolated(1.0 * carriers, factor, transposed=True)
    return carriers * _interpolated(forces / np.maximum(shares, 1), factor)
