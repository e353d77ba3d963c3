"""The `multigrid` solver. Its state is a workspace, which holds the hierarchy of coarse operators."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from rrae_gpu.device import Array, array_module
from rrae_gpu.solvers.multigrid import cg, launching, layout
from rrae_gpu.solvers.multigrid.workspace import Workspace, plan
from rrae_gpu.solvers.protocol import Solution
from rrae_gpu.solvers.system import Element, System

CPU_GROUP_ELEMENTS = 20_000  # small designs go together, which spreads the cost of the Python around them
GROUPS_PER_THREAD = 4  # or more, so that the threads finish together
LARGE_CHANGE = 0.2  # of a modulus: after it, old coarse operators cost more CG steps than new ones take to build


def cuda_example(element: Element) -> Workspace:
    """Two parts of uneven moduli, held on one side."""
    xp, random, shape = array_module("cuda"), np.random.default_rng(0), launching.EXAMPLE_SHAPES[element.dim]
    free = np.ones((2, element.dim, *(side + 1 for side in shape)), bool)
    free[..., 0] = False
    modulus = xp.asarray(random.uniform(0.1, 1, (2, *shape)))
    workspace = Workspace(System(modulus, xp.asarray(free), [element] * 2), cases=1)
    workspace.set_loads(xp.asarray(random.random(free.shape) * free)[:, None])
    workspace.info[:, layout.TOLERANCE] = 1e-8
    return workspace


class Multigrid:
    def bytes_per_design(self, shape: tuple[int, ...], cases: int) -> int:
        _, work, state = plan(shape, cases, "cpu")  # a GPU's is no larger, to a few percent
        return 4 * work + 8 * state

    def group_size(self, shape: tuple[int, ...], device: str, most: int, is_kept: bool) -> int:
        if device == "cuda":
            return most
        return (
            math.ceil(most / 2) if is_kept else min(most // GROUPS_PER_THREAD, CPU_GROUP_ELEMENTS // math.prod(shape))
        )

    def prepare(self, system: System, cases: int) -> Workspace:
        return Workspace(system, cases)

    def update(self, state: Workspace, modulus: Array) -> None:
        change = abs(state.modulus - modulus).max(axis=tuple(range(1, modulus.ndim)))
        state.modulus[...], staleness = modulus, state.info[:, layout.STALENESS]
        staleness *= (change <= LARGE_CHANGE) & (staleness < cg.REBUILD_AFTER)

    def solve(self, state: Workspace, loads: Array, guess: Array | None, tolerance: float) -> Solution:
        state.info[:, layout.TOLERANCE] = tolerance
        state.set_loads(loads)
        state.restart(guess)
        # Only `update` asks for a new hierarchy, so the kernel counts this solve's steps from the start.
        earlier = state.xp.maximum(state.info[:, layout.STALENESS] - 1, 0)
        state.info[:, layout.STALENESS] -= earlier
        launching.run(state, cg.solve, partial(cuda_example, state.element))
        has_stalled = state.info[:, layout.STALLED] > 0
        state.info[:, layout.STALENESS] += earlier * ~has_stalled
        return Solution.of(state.displacement(), ~has_stalled)
