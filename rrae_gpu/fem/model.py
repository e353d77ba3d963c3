"""The FE model of a batch of problems: built once, then deformed by one stack of designs after another."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rrae_gpu.device import Array, as_dtype, is_tensor, like, module_of, unit_clipped
from rrae_gpu.fem.element import plane_stress
from rrae_gpu.fem.stress import strain_modes
from rrae_gpu.problem.definition import Problem
from rrae_gpu.problem.mesh import Mesh, Meshes
from rrae_gpu.solvers.backend import Backend
from rrae_gpu.solvers.driver import BatchSolver, GroupSolver

TOLERANCE = 1e-11


@dataclass(frozen=True)
class Accuracy:
    tolerance: float = TOLERANCE  # of the true residual, as a share of the load
    is_series: bool = False  # with torch, each solve starts from the last, on which its last digits then depend
    least_modulus: float = 0.0  # raises void's, which makes broken designs quick to solve
    dtype: str = "float64"  # of all that is computed from the solver's displacements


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
        stacked = Meshes.of(meshes or [problem.mesh for problem in problems])
        self.problems, self.accuracy = problems, accuracy
        self.has_regions = bool(stacked.solid.any() or stacked.void.any())
        self.free, self.solid, self.void = (like(own, template) for own in (stacked.free, stacked.solid, stacked.void))

        def numbers(values: Any) -> Array:
            return like(np.asarray(values, accuracy.dtype), template)

        def for_each_element(values: list[float]) -> Array:
            return numbers(np.reshape(values, (-1, *[1] * stacked.grid.dim)))

        self.forces, self.weights, self.signs = map(numbers, (stacked.forces, stacked.weights, stacked.grid.signs))
        materials = [problem.material for problem in problems]
        self.penalty = for_each_element([material.penalty for material in materials])
        self.is_cubic = all(material.penalty == 3 for material in materials)
        self.void_modulus = for_each_element(
            [max(material.void_modulus, accuracy.least_modulus) for material in materials]
        )
        # The solvers take the solid's modulus, the element's size and the thickness as 1.
        self.stiffness = for_each_element([p.material.youngs_modulus * p.domain.thickness for p in problems])
        self.section = for_each_element([p.domain.element_size * p.domain.thickness for p in problems])
        elements = [plane_stress(material.poisson_ratio) for material in materials]
        self.stress_rows = numbers([element.stress_rows for element in elements])
        self.mode_rows = numbers([element.mode_rows for element in elements])
        self.solver: GroupSolver | BatchSolver
        if is_one_group:
            self.solver = GroupSolver(backend, stacked.free, elements)
        else:
            is_solved_again = accuracy.is_series or getattr(template, "requires_grad", False)
            self.solver = BatchSolver(backend, stacked.free, elements, keeps_state=is_solved_again)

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

    def deform(self, density: Array, load: Array | None = None, guess: Array | None = None) -> Deformation:
        """Solve for physical densities. `load`, `(samples, cases, *nodes, dim)` with y up, replaces the forces.

        Without torch, the solve can start from a `guess` of the unit displacement.
        """
        modulus, forces = self.modulus(density), self.forces
        if load is not None:
            forces = module_of(load).moveaxis(load, -1, 2) * self.signs * self.free[:, None]
        if is_tensor(density):
            from rrae_gpu.fem.autograd import Stiffness  # imports torch

            stiffness = Stiffness(
                self.solver, self.free, self.mode_rows, self.accuracy.tolerance, self.accuracy.is_series
            )
            return Deformation(self, density, modulus, forces, *stiffness.solve(modulus, forces))
        solution = self.solver.solve(modulus, forces, self.accuracy.tolerance, guess)
        return Deformation(self, density, modulus, forces, solution.displacement, solution.is_solved)


@dataclass(frozen=True)
class Deformation:
    """A solved batch, from which `responses` are taken."""

    model: Model
    density: Array
    modulus: Array
    forces: Array  # (samples, cases, dim, *nodes), along the array axes
    unit_displacement: Array  # shaped alike, for a unit modulus and thickness
    is_solved: np.ndarray

    @cached_property
    def modes(self) -> Array:
        """The elements' modes of strain, from which stress and energy follow."""
        return strain_modes(self.unit_displacement, self.model.mode_rows)
