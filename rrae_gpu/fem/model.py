"""The FE model of a batch of problems: built once, then deformed by one stack of designs after another."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rrae_gpu.device import Array, as_dtype, cast, inverses, is_tensor, like, module_of, unit_clipped, zeros
from rrae_gpu.fem.element import element_of
from rrae_gpu.fem.stress import strain_modes
from rrae_gpu.problem.definition import Problem
from rrae_gpu.problem.mesh import Mesh, Meshes, weight_on_nodes
from rrae_gpu.problem.pins import Pins
from rrae_gpu.solvers.backend import Backend
from rrae_gpu.solvers.driver import BatchSolver, GroupSolver

TOLERANCE = 1e-11
WEIGHTLESS = 0.1  # below about this density the weight fades as the stiffness does, or void would sag without bound


@dataclass(frozen=True)
class Accuracy:
    tolerance: float = TOLERANCE  # of the true residual, as a share of the load
    is_series: bool = False  # each solve starts from the last, on which its last digits then depend
    least_modulus: float = 0.0  # raises void's, which makes broken designs quick to solve
    dtype: str = "float64"  # of all that is computed from the solver's displacements
    may_stall: bool = False  # for one of many steps: a GPU leaves a stalled design unsolved, and the host need not wait


EXACT = Accuracy()


def with_regions(density: Array, solid: Array, void: Array) -> Array:
    return density * ~(solid | void) + solid


class Model:
    """Its arrays are in the library and on the device of `template`: torch, or else that of the backend.

    `meshes` stand in for the problems' own. With `is_one_group`, the caller has split the work and spreads it.
    """

    def __init__(
        self,
        problems: Sequence[Problem],
        backend: Backend,
        template: Array,
        accuracy: Accuracy = EXACT,
        meshes: Sequence[Mesh] | None = None,
        is_one_group: bool = False,
    ) -> None:
        self.meshes = meshes or [problem.mesh for problem in problems]
        stacked = Meshes.of(self.meshes)
        self.problems, self.accuracy = problems, accuracy
        self.has_regions = bool(stacked.solid.any() or stacked.void.any())
        self.free, self.solid, self.void = (like(own, template) for own in (stacked.free, stacked.solid, stacked.void))

        def numbers(values: Any) -> Array:
            return like(np.asarray(values, accuracy.dtype), template)

        def for_each_element(values: list[float]) -> Array:
            return numbers(np.reshape(values, (-1, *[1] * stacked.grid.dim)))

        self.applied, self.weights, self.signs = map(numbers, (stacked.applied, stacked.weights, stacked.grid.signs))
        self.pins = stacked.pins and stacked.pins.map(lambda a: numbers(a) if a.dtype == float else like(a, template))
        self.element_weight = None if stacked.element_weight is None else numbers(stacked.element_weight)
        materials = [problem.material for problem in problems]
        self.penalty = for_each_element([material.penalty for material in materials])
        self.is_cubic = all(material.penalty == 3 for material in materials)
        self.void_modulus = for_each_element(
            [max(material.void_modulus, accuracy.least_modulus) for material in materials]
        )
        # The solvers take the solid's modulus, and the element's size and depth, as 1.
        self.stiffness = for_each_element([p.material.youngs_modulus * p.domain.element_depth for p in problems])
        self.section = for_each_element([p.domain.element_size * p.domain.element_depth for p in problems])
        elements = [element_of(material.poisson_ratio, stacked.grid.dim) for material in materials]
        self.stress_rows = numbers([element.stress_rows for element in elements])
        self.stress_weights = numbers([element.stress_weights for element in elements])
        self.mode_rows = numbers([element.mode_rows for element in elements])

        def new_solver() -> GroupSolver | BatchSolver:
            if is_one_group:
                return GroupSolver(backend, stacked.free, elements, accuracy.may_stall)
            is_solved_again = accuracy.is_series or getattr(template, "requires_grad", False)
            return BatchSolver(backend, stacked.free, elements, is_solved_again, accuracy.may_stall)

        self.solver, self.redundants_solver = new_solver(), new_solver()

    def physical(self, density: Array, floor: float = 0.0) -> Array:
        """Clamped to 0..1, mapped to `floor`..1, and with the regions filled in."""
        density = unit_clipped(as_dtype(density, self.accuracy.dtype))
        if floor:
            density = floor + (1 - floor) * density
        return self.with_regions(density)

    def with_regions(self, density: Array) -> Array:
        return with_regions(density, self.solid, self.void) if self.has_regions else density

    def modulus(self, density: Array) -> Array:
        """The SIMP law, as a share of the solid's modulus."""
        powered = density * density * density if self.is_cubic else density**self.penalty
        return self.void_modulus + (1 - self.void_modulus) * powered

    def modulus_slope(self, density: Array) -> Array:
        return (1 - self.void_modulus) * self.penalty * density ** (self.penalty - 1)

    def mass(self, density: Array) -> tuple[Array, Array]:
        """As a share of a solid element's, and its slope."""
        powered, knee = density**self.penalty, WEIGHTLESS**self.penalty
        fading = (1 + knee) * powered / (powered + knee)
        return density * fading, fading * (1 + self.penalty * knee / (powered + knee))

    def _solve(
        self,
        solver: GroupSolver | BatchSolver,
        modulus: Array,
        forces: Array,
        guess: Array | None = None,
        series: str = "forward",
    ) -> tuple[Array, Array]:
        forces, accuracy = forces * self.free[:, None], self.accuracy
        if is_tensor(modulus):
            from rrae_gpu.fem.autograd import Stiffness  # imports torch

            stiffness = Stiffness(solver, self.free, self.mode_rows, accuracy.tolerance, accuracy.is_series)
            return stiffness.solve(modulus, forces)
        solution = solver.solve(modulus, forces, accuracy.tolerance, guess, series if accuracy.is_series else None)
        return cast(solution.displacement, forces), solution.is_solved

    def _sharing(self, pins: Pins, modulus: Array) -> Sharing:
        redundants = pins.redundants
        units = pins.nodal(pins.pressures(redundants, is_one_sided=False), self.applied.shape[3:])
        moved, is_solved = self._solve(self.redundants_solver, modulus, units)
        is_void = ((redundants * redundants).sum((2, 3)) == 0) | ~is_solved[:, None]
        padding = is_void[:, None] * cast(like(np.eye(redundants.shape[1]), modulus), units)
        return Sharing(moved, inverses(_work(moved, units) + padding), is_solved)

    def loading(self, modulus: Array, density: Array = None, load: Array | None = None) -> Loading:
        """`load`, `(samples, cases, *nodes, dim)` with y up, replaces the problems' own loads and their weight."""
        applied, pins = self.applied, self.pins
        if load is not None:
            applied = module_of(load).moveaxis(load, -1, 2) * self.signs
        elif self.element_weight is not None:
            applied = applied + weight_on_nodes(self.mass(density)[0], self.element_weight)
        if pins is None:
            return Loading(applied, None, None, None)
        xp, node_shape = module_of(applied), applied.shape[3:]
        loads = pins.loads if load is None else zeros((*applied.shape[:2], *pins.loads.shape[2:]), applied)
        on_pins, sharing = pins.by_statics(applied, loads), None
        if pins.redundants.shape[1]:
            sharing = self._sharing(pins, modulus)
            amounts = sharing.amounts(applied + pins.nodal(pins.pressures(on_pins, is_one_sided=False), node_shape))
            on_pins = on_pins + xp.einsum("src,srpd->scpd", amounts, pins.redundants)
        return Loading(applied + pins.nodal(pins.pressures(on_pins), node_shape), on_pins, loads, sharing)

    def deform(self, density: Array, load: Array | None = None, guess: Array | None = None) -> Deformation:
        """Solve for physical densities. Without torch, the solve can start from a `guess` of the unit displacement."""
        modulus = self.modulus(density)
        loading = self.loading(modulus, density, load)
        displacement, is_solved = self._solve(self.solver, modulus, loading.forces, guess)
        is_solved = is_solved & loading.sharing.is_solved if loading.sharing else is_solved
        return Deformation(self, density, modulus, loading, displacement, is_solved)

    def adjoint(self, state: Deformation, forces: Array) -> tuple[Array, Array]:
        """The unit displacement under other forces, without torch. With pins it is approximate."""
        pins, sharing = self.pins, state.loading.sharing
        if pins is None:
            return self._solve(self.solver, state.modulus, forces, series="adjoint")
        on_pins = pins.by_statics(forces, 0 * pins.loads)
        forces = forces + pins.nodal(pins.changed_pressures(state.loading.on_pins, on_pins), forces.shape[3:])
        moved, is_solved = self._solve(self.solver, state.modulus, forces, series="adjoint")
        if sharing:
            moved = moved + module_of(moved).einsum("src,sr...->sc...", sharing.amounts(forces), sharing.moved)
        return moved, is_solved


def _work(displacements: Array, forces: Array) -> Array:
    """Of each of a sample's forces on each of its displacements."""
    flat = (side.reshape(*side.shape[:2], -1) for side in (displacements, forces))
    return module_of(forces).einsum("srn,scn->src", *flat)


@dataclass(frozen=True)
class Sharing:
    """The force method for indeterminate pins, with bores that could also pull."""

    moved: Array  # (samples, redundants, dim, *nodes): the unit displacement under each redundant
    stiffness: Array  # (samples, redundants, redundants)
    is_solved: Array

    def amounts(self, forces: Array) -> Array:
        """`(samples, redundants, cases)`: how much of each keeps the pins in place under balanced forces."""
        return -(self.stiffness @ _work(self.moved, forces))


@dataclass(frozen=True)
class Loading:
    """All forces on a batch but those of held components, along the array axes."""

    forces: Array  # (samples, cases, dim, *nodes), with the pins' pressure
    on_pins: Array  # (samples, cases, pins, dim): each pin's force on the part; None without pins
    pin_loads: Array  # the share of that which is load, and not reaction
    sharing: Sharing | None


@dataclass(frozen=True)
class Deformation:
    """A solved batch, from which `responses` are taken."""

    model: Model
    density: Array
    modulus: Array
    loading: Loading
    unit_displacement: Array  # shaped like the forces, for a unit modulus and thickness, and zero at the anchors
    is_solved: Array

    @cached_property
    def modes(self) -> Array:
        """The elements' modes of strain, from which stress and energy follow."""
        return strain_modes(self.unit_displacement, self.model.mode_rows)
