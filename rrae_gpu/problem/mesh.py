"""A problem as arrays on its grid. Vectors follow the array axes, with their components first."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from rrae_gpu.device import Array, padded_samples
from rrae_gpu.errors import InputError
from rrae_gpu.problem.grid import Grid, corner_mean
from rrae_gpu.problem.pins import Pins


@dataclass(frozen=True)
class Hold:
    """What one support holds."""

    at: np.ndarray  # flat indices into `free`
    pin_components: tuple[tuple[int, int], ...] = ()  # the number of a pin, and a component


@dataclass(frozen=True)
class Mesh:
    """The arrays are shared, and must not be changed. Forces are kept sparse, since a sweep holds many meshes."""

    grid: Grid
    free: np.ndarray  # (dim, *nodes); False where a support or an anchor holds the component
    force_at: np.ndarray  # flat indices into `applied`
    force_values: np.ndarray
    weights: np.ndarray  # (cases,)
    solid: np.ndarray  # the elements that must be solid
    void: np.ndarray
    points: np.ndarray  # (n, dim): the coordinates of point loads and supports, where stress is singular
    nodes: dict[str, np.ndarray] = field(default_factory=dict)  # of each support and load: (n, dim) array indices
    element_weight: np.ndarray | None = None  # (cases, dim): the force of gravity and inertia on a solid element
    holds: tuple[Hold, ...] = ()  # in the order of the supports
    pins: Pins | None = None  # as a batch of one
    swings: bool = False  # the part is free to turn about a pin, and no load turns it
    notes: tuple[str, ...] = ()  # where the grid could not follow the description exactly

    @classmethod
    def blank(cls, grid: Grid) -> Mesh:
        """Stands in for an ill-posed problem in a batch: held everywhere, and without a load."""
        held, nowhere = np.zeros((grid.dim, *grid.node_shape), bool), np.zeros(grid.shape, bool)
        return cls(grid, held, np.zeros(0, int), np.zeros(0), np.ones(1), nowhere, nowhere, np.zeros((0, grid.dim)))

    @property
    def forces(self) -> np.ndarray:
        """`(cases, dim, *nodes)`; see `Meshes.forces`."""
        return Meshes.of([self]).forces[0]

    @property
    def loaded(self) -> np.ndarray:
        """The nodes that carry a force in any case, and the bores of loaded pins."""
        loaded = np.zeros(self.grid.node_shape, bool)
        loaded.flat[self.force_at[self.free.flat[self.force_at % self.free.size]] % loaded.size] = True
        if self.pins:
            is_loaded = self.pins.loads[0].any(axis=(0, 2))[:, None] & (self.pins.shares[0] > 0)
            loaded.flat[self.pins.nodes[0][is_loaded]] = True
        return loaded

    @property
    def held(self) -> np.ndarray:
        """The nodes that supports hold, and the bores of all pins."""
        held = np.zeros(self.grid.node_shape, bool)
        for hold in self.holds:
            held.flat[hold.at % held.size] = True
        if self.pins:
            held.flat[self.pins.nodes[self.pins.shares > 0]] = True
        return held

    @property
    def roots(self) -> np.ndarray:
        """The nodes to which material must be joined to count as the part: loaded ones, or else held ones."""
        loaded = self.loaded
        return loaded if loaded.any() else self.held

    @property
    def is_indeterminate(self) -> bool:
        """Whether the pins' forces depend on the design."""
        return self.pins is not None and self.pins.redundants.size > 0


@dataclass(frozen=True)
class Meshes:
    """The arrays of several meshes along a leading axis. Missing load cases are filled with zeros."""

    grid: Grid
    free: np.ndarray
    applied: np.ndarray  # (samples, cases, dim, *nodes): the loads that no pin brings, on held components too
    weights: np.ndarray
    solid: np.ndarray
    void: np.ndarray
    pins: Pins | None
    element_weight: np.ndarray | None

    @classmethod
    def of(cls, meshes: Sequence[Mesh]) -> Meshes:
        refuse_mixed_grids([mesh.grid.shape for mesh in meshes])
        cases = max(len(mesh.weights) for mesh in meshes)
        applied, weights = np.zeros((len(meshes), cases, *meshes[0].free.shape)), np.zeros((len(meshes), cases))
        element_weight = np.zeros(applied.shape[:3])
        for number, mesh in enumerate(meshes):
            if mesh.element_weight is not None:
                element_weight[number, : len(mesh.weights)] = mesh.element_weight
            applied[number].flat[mesh.force_at] = mesh.force_values
            weights[number, : len(mesh.weights)] = mesh.weights
        return cls(
            grid=meshes[0].grid,
            free=np.stack([mesh.free for mesh in meshes]),
            applied=applied,
            weights=weights,
            solid=np.stack([mesh.solid for mesh in meshes]),
            void=np.stack([mesh.void for mesh in meshes]),
            pins=Pins.joined([mesh.pins for mesh in meshes], cases),
            element_weight=element_weight if element_weight.any() else None,
        )

    @cached_property
    def forces(self) -> np.ndarray:
        """All that a solver is given, in the user's units.

        What depends on the design is a first guess: the solid part's weight, and the pins' least balancing forces.
        """
        forces = self.applied
        if self.element_weight is not None:
            forces = forces + weight_on_nodes(1.0 * ~self.void, self.element_weight)
        if pins := self.pins:
            forces = forces + pins.nodal(pins.pressures(pins.by_statics(forces, pins.loads)), self.grid.node_shape)
        return forces * self.free[:, None]


def weight_on_nodes(mass: Array, element_weight: Array) -> Array:
    """From each element's share of a solid one's mass to `(samples, cases, dim, *nodes)`, in any array library."""
    on_nodes = corner_mean(padded_samples(mass, 1))
    return element_weight[(..., *[None] * (mass.ndim - 1))] * on_nodes[:, None, None]


def refuse_mixed_grids(shapes: Sequence[tuple[int, ...]]) -> None:
    if len(set(shapes)) > 1:
        raise InputError("The problems of one batch must all have the same number of elements along each axis.")
