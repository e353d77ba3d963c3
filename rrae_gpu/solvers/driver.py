"""Drives a `Solver`: keeps its state between solves, scales the loads, and solves directly where it stalls."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rrae_gpu.device import Array, for_samples, to_host
from rrae_gpu.solvers.backend import Backend, Groups
from rrae_gpu.solvers.protocol import Solution, Status
from rrae_gpu.solvers.system import Element, System

MOST_DIRECT_WORK = 5e8  # for a solid: its unknowns times the square of those in a cross-section


def rescue(system: System, loads: Array, solution: Solution) -> Solution:
    """Solve stalled designs again: directly, or if they are large solids, by `firming`."""
    dim, *nodes = system.free.shape[1:]
    is_direct = dim == 2 or (dim * math.prod(nodes)) ** 3 / max(nodes) ** 2 <= MOST_DIRECT_WORK
    for member in np.flatnonzero(to_host(solution.status) == Status.STALLED).tolist():
        from rrae_gpu.solvers.direct import solve_direct  # imports SciPy's sparse solvers
        from rrae_gpu.solvers.firming import solve_firmed

        found = (solve_direct if is_direct else solve_firmed)(system[np.array([member])], loads[member : member + 1])
        solution.displacement[member], solution.status[member] = found.displacement[0], found.status[0]
    return solution


class GroupSolver:
    """For designs that fit in memory together. Their supports, which are on the host, and elements stay the same.

    If it `may_stall`, a GPU leaves a stalled design unsolved and at rest, and the host never waits for it.
    """

    def __init__(
        self, backend: Backend, free: np.ndarray, elements: Sequence[Element], may_stall: bool = False
    ) -> None:
        self.backend, self.method, self.free, self.elements = backend, backend.method, free, elements
        self.may_stall = may_stall and backend.device == "cuda"
        self.system: System | None = None
        self.state: Any = None
        self.corrections: dict[str, Array] = {}

    def _system(self, modulus: Array, cases: int) -> System:
        if self.system is None:
            system = System(modulus, self.backend.xp.asarray(self.free), self.elements)
            self.state, self.system = self.method.prepare(system, cases), system
        elif modulus is not self.system.modulus:
            self.method.update(self.state, modulus)
            self.system = replace(self.system, modulus=modulus)
        return self.system

    def solve(
        self, modulus: Array, loads: Array, tolerance: float, guess: Array | None = None, series: str | None = None
    ) -> Solution:
        """The same `modulus` object as last time reuses the whole set-up.

        A solve that belongs to a `series` starts from the last one of that series: from its displacement, or
        with a `guess`, from the guess plus the correction that the last guess needed.
        """
        system, xp = self._system(modulus, loads.shape[1]), self.backend.xp
        largest = abs(loads).max(axis=tuple(range(2, loads.ndim)), keepdims=True).astype(np.float64)
        scale, start = xp.where(largest > 0, largest, 1), guess
        if series in self.corrections:
            start = self.corrections[series] if guess is None else guess + self.corrections[series]
        scaled_start = None if start is None else start * ((largest > 0) / scale)
        scaled = self.method.solve(self.state, loads / scale, scaled_start, tolerance)
        solution = Solution(scaled.displacement * scale, scaled.status)
        if self.may_stall:
            solution = replace(solution, displacement=for_samples(solution.is_solved, solution.displacement, 0.0))
        else:
            solution = rescue(system, loads, solution)
        if series is not None:
            correction = solution.displacement if guess is None else solution.displacement - guess
            self.corrections[series] = for_samples(solution.is_solved, correction, 0.0)
        return solution


class BatchSolver:
    """`GroupSolver` for any number of designs, on all cores. The groups' states are kept only if all of them fit."""

    def __init__(
        self, backend: Backend, free: np.ndarray, elements: Sequence[Element], keeps_state: bool, may_stall: bool
    ) -> None:
        self.backend, self.free, self.elements, self.keeps_state = backend, free, elements, keeps_state
        self.may_stall = may_stall
        self.groups: Groups | None = None
        self.kept: dict[tuple[int, int], GroupSolver] = {}
        self.modulus: Array = None

    def solve(
        self, modulus: Array, loads: Array, tolerance: float, guess: Array | None = None, series: str | None = None
    ) -> Solution:
        groups = self.groups = self.groups or self.backend.groups(
            len(modulus), modulus.shape[1:], loads.shape[1], self.keeps_state
        )
        whole = Solution(self.backend.xp.empty(loads.shape), self.backend.xp.empty(len(modulus), int))
        is_same, self.modulus = modulus is self.modulus, modulus

        def job(members: slice) -> None:
            key = members.start, members.stop
            solver = self.kept.pop(key, None) or GroupSolver(
                self.backend, self.free[members], self.elements[members], self.may_stall
            )
            own = solver.system.modulus if is_same and solver.system else modulus[members]
            part = solver.solve(own, loads[members], tolerance, None if guess is None else guess[members], series)
            whole.displacement[members], whole.status[members] = part.displacement, part.status
            if self.keeps_state and groups.all_fit:
                self.kept[key] = solver

        groups.run(job)
        return whole
