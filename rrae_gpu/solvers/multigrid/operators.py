"""Kernels: products with K, matrix-free on the fine grid and from stored stencils on coarse ones."""

from __future__ import annotations

from rrae_gpu.kernels.dimensions import DIM, by_dimension
from rrae_gpu.kernels.team import ALIGN, Array, prefetch, single
from rrae_gpu.kernels.vectors import Vector, inner, vector
from rrae_gpu.solvers.multigrid.cubes import cubes_force
from rrae_gpu.solvers.multigrid.layout import (
    COUPLING, COUPLINGS, LAST_LINE, PITCH, SIZE, SLAB, STENCIL, line_step, plane,
)  # fmt: skip
from rrae_gpu.solvers.multigrid.squares import Coefficients, Steps, squares_force


AHEAD = 2 * ALIGN


def steps_of(level: Array) -> Steps:
    return level[SIZE], level[PITCH], level[SLAB]


def coefficients(info: Array) -> Coefficients:
    return info[COUPLINGS], info[COUPLINGS + 1], info[COUPLINGS + 2], info[COUPLINGS + 3], info[COUPLINGS + 4]


def coefficients32(info: Array) -> Coefficients:
    k = coefficients(info)
    return single(k[0]), single(k[1]), single(k[2]), single(k[3]), single(k[4])


# K u at a node. It is built from differences, so that translations cost no precision in float32.
fine_force = by_dimension(squares_force, cubes_force)


def plus_block(total: Vector, work: Array, block: int, row: int, column: int, moved: Vector) -> Vector:
    """`total` plus a block of K, with these steps between its rows and its columns, times a vector."""
    return (
        total[0] + inner(vector(work, block, column), moved),
        total[1] + inner(vector(work, block + row, column), moved),
        total[2] + inner(vector(work, block + (DIM - 1) * row, column), moved),
    )


def plus_pair(total: Vector, work: Array, block: int, at: int, size: int, step: int) -> Vector:
    """With the force from the neighbour at `+step`, and from that at `-step`, which stores its block's transpose."""
    if DIM == 3:  # more planes than a processor can follow by itself
        for entry in range(COUPLING):
            prefetch(work, block + entry * size + AHEAD)
    total = plus_block(total, work, block, DIM * size, size, vector(work, at + step, size))
    return plus_block(total, work, block - step, size, DIM * size, vector(work, at - step, size))


def plus_own_line(total: Vector, work: Array, stencil: int, at: int, size: int) -> Vector:
    total = plus_block(total, work, stencil, DIM * size, size, vector(work, at, size))
    return plus_pair(total, work, stencil + COUPLING * size, at, size, 1)


def plus_lines(total: Vector, work: Array, stencil: int, at: int, steps: Steps, first_line: int) -> Vector:
    """With the force from the lines from `first_line` on, and from those opposite."""
    size, pitch, slab = steps
    for line in range(first_line, LAST_LINE + 1):
        for right in range(-1, 2):
            block = stencil + (3 * line + right) * COUPLING * size
            total = plus_pair(total, work, block, at, size, line_step(line, pitch, slab) + right)
    return total


def entry_at(level: Array, component: int, other: int, line: int, right: int) -> int:
    """Where a coarse grid keeps the entry of K that ties its first node to one neighbour."""
    direction = 3 * line + right
    if direction >= 0:
        return plane(level, STENCIL + COUPLING * direction + DIM * component + other)
    mirrored = plane(level, STENCIL - COUPLING * direction + DIM * other + component)
    return mirrored + line_step(line, level[PITCH], level[SLAB]) + right
