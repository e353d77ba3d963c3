"""Kernels: the coarsest grid in a team's near memory, if it fits there.

Its factorisation and its solve are long chains of tiny passes, each of which would otherwise wait for global memory.
The last row of `levels` describes the copy. Near memory does not outlast a launch, so `work` keeps the original.
"""

from __future__ import annotations

from rrae_gpu.kernels.crew import MEMBER
from rrae_gpu.kernels.dimensions import DIM
from rrae_gpu.kernels.team import HAS_NEAR, Array, barrier, first, load, near_doubles, near_singles, store, stride
from rrae_gpu.solvers.multigrid.coarsest import factorise, solve_coarsest
from rrae_gpu.solvers.multigrid.layout import DENSE, DEPTH, INVERSES, IS_NEAR, RIGHT_SIDE, SIZE, SOLUTION, plane


def is_near(level: Array) -> bool:
    return HAS_NEAR and level[IS_NEAR] > 0


def copy(source: Array, origin: int, target: Array, destination: int, count: int) -> None:
    for i in range(first(), count, stride()):
        store(target, destination + i, load(source, origin + i))
    barrier()


def fetch_coarsest(work: Array, levels: Array) -> None:
    """The copy's float64 part starts where its float32 part ends."""
    level, near = levels[levels[0, DEPTH] - 1], levels[levels[0, DEPTH]]
    if level[MEMBER] == 0 and is_near(level):
        copy(work, plane(level, RIGHT_SIDE), near_singles(work), 0, 2 * near[DENSE])


def factorise_near(work: Array, state: Array, levels: Array) -> None:
    level, near = levels[levels[0, DEPTH] - 1], levels[levels[0, DEPTH]]
    if is_near(level):
        fetch_coarsest(work, levels)
        factorise(near_singles(work), near_doubles(state), near)
        copy(near_singles(work), near[INVERSES], work, level[INVERSES], 2 * near[DENSE] - near[INVERSES])
    else:
        factorise(work, state, level)


def solve_near(work: Array, levels: Array) -> None:
    """It follows `fetch_coarsest`."""
    level, near = levels[levels[0, DEPTH] - 1], levels[levels[0, DEPTH]]
    if is_near(level):
        copy(work, plane(level, RIGHT_SIDE), near_singles(work), plane(near, RIGHT_SIDE), DIM * level[SIZE])
        solve_coarsest(near_singles(work), near)
        copy(near_singles(work), plane(near, SOLUTION), work, plane(level, SOLUTION), DIM * level[SIZE])
    else:
        solve_coarsest(work, level)
