"""The `multigrid` solver. Its state is a workspace, which holds the hierarchy of coarse operators."""

from __future__ import annotations

import math

import numpy as np

from rrae_gpu.device import Array
from rrae_gpu.solvers.multigrid import cg, layout
from rrae_gpu.solvers.multigrid.workspace import Workspace, plan
from rrae_gpu.solvers.protocol import Solution, Status
from rrae_gpu.solvers.system import System

CPU_GROUP_ELEMENTS = 8_000  # small designs go together, which spreads the cost of the Python around them
GROUPS_PER_THREAD = 4  # or more, so that the threads finish together


class Multigrid:
    def bytes_per_design(self, shape: tuple[int, ...], cases: int) -> int:
        _, work, state = plan(shape, cases)
        return 4 * work + 8 * state

    def group_size(self, shape: tuple[int, ...], device: str, most: int) -> int:
        return most if device == "cuda" else min(most // GROUPS_PER_THREAD, CPU_GROUP_ELEMENTS // math.prod(shape))

    def prepare(self, system: System, cases: int) -> Workspace:
        return Workspace(system, cases)

    def update(self, state: Workspace, modulus: Array) -> None:
        state.modulus[...] = modulus
        state.info[:, layout.STALENESS] = 0

    def solve(self, state: Workspace, loads: Array, guess: Array | None, tolerance: float) -> Solution:
        state.info[:, layout.TOLERANCE] = tolerance
        state.set_loads(loads)
        state.restart(guess)
        # Until the next `update`, a hierarchy that has been built stays exact, however many steps it serves.
        state.info[:, layout.STALENESS] = state.info[:, layout.STALENESS] > 0
        state.run(cg.solve)
        stalled, displacement = state.stalled(), state.displacement()
        if stalled.any():
            state.clear(state.xp.asarray(np.flatnonzero(stalled)))
        return Solution(displacement, np.where(stalled, Status.STALLED, Status.CONVERGED))
