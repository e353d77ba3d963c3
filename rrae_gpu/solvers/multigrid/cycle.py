"""Kernels: one symmetric V-cycle in float32, from RIGHT_SIDE to SOLUTION on the fine grid."""

from __future__ import annotations

from rrae_gpu.kernels.crew import MEMBER, end, is_shared, row_end, row_start, start, sync
from rrae_gpu.kernels.dimensions import DIM, by_dimension
from rrae_gpu.kernels.team import (
    Array, Pack, column_stride, first_column, load_alternate, load_doubled, row_stride, single, spread, store_first,
    stride,
)  # fmt: skip
from rrae_gpu.kernels.vectors import (
    masked, minus, plus, scaled, store_first_vectors, store_vector, times, uniform, vector,
)  # fmt: skip
from rrae_gpu.solvers.multigrid.layout import (
    COLUMNS, DEPTH, LAYERS, MODULUS32, MOST_SWEEPS, PITCH, RIGHT_SIDE, ROWS, SCALE, SIZE, SLAB, SOLUTION, SPARE,
    STENCIL, SWEEPS, WEIGHTS, layer_and_row, plane,
)  # fmt: skip
from rrae_gpu.solvers.multigrid.near import solve_near
from rrae_gpu.solvers.multigrid.operators import coefficients32, fine_force, plus_lines, plus_own_line, steps_of

PARENT_SHARE = by_dimension(0.25, 0.125)


def relax(work: Array, info: Array, level: Array, is_fine: bool, source: int, target: int, weight: float) -> None:
    """One Jacobi step from `source` into `target`. With a weight of zero, the residual instead."""
    size, steps, right_side, scale = level[SIZE], steps_of(level), plane(level, RIGHT_SIDE), plane(level, SCALE)
    modulus, stencil, k = plane(level, MODULUS32), plane(level, STENCIL), coefficients32(info)
    for i in range(start(level), end(level), stride()):
        if is_fine:
            force = fine_force(work, source + i, modulus + i, steps, k)
        else:
            force = plus_own_line(uniform(spread(single(0))), work, stencil + i, source + i, size)
            force = plus_lines(force, work, stencil + i, source + i, steps, 1)
        residual, factors = minus(vector(work, right_side + i, size), force), vector(work, scale + i, size)
        if weight > 0:
            found = plus(vector(work, source + i, size), times(scaled(weight, factors), residual))
        else:
            found = masked(factors, residual)
        store_vector(work, target + i, size, found)
    sync(level)


def relax_from_zero(work: Array, level: Array, target: int, weight: float) -> None:
    size, right_side, scale = level[SIZE], plane(level, RIGHT_SIDE), plane(level, SCALE)
    for i in range(start(level), end(level), stride()):
        factors = scaled(weight, vector(work, scale + i, size))
        store_vector(work, target + i, size, times(factors, vector(work, right_side + i, size)))
    sync(level)


def gather_row(work: Array, at: int) -> Pack:
    return load_alternate(work, at) + 0.5 * (load_alternate(work, at - 1) + load_alternate(work, at + 1))


def gather_layer(work: Array, at: int, pitch: int) -> Pack:
    return gather_row(work, at) + 0.5 * (gather_row(work, at - pitch) + gather_row(work, at + pitch))


def restrict(work: Array, level: Array, coarse: Array, source: int) -> None:
    pitch, slab, columns, count = level[PITCH], level[SLAB], coarse[COLUMNS], coarse[LAYERS] * coarse[ROWS]
    for component in range(DIM):
        origin, destination = source + component * level[SIZE], plane(coarse, RIGHT_SIDE + component)
        for number in range(row_start(level, count), row_end(level, count), row_stride()):
            layer, row = layer_and_row(number, coarse[ROWS])
            target = destination + layer * coarse[SLAB] + row * coarse[PITCH]
            for column in range(first_column(), columns, column_stride()):
                at = origin + 2 * (layer * slab + row * pitch + column)
                total = gather_layer(work, at, pitch)
                if DIM == 3:
                    total += 0.5 * (gather_layer(work, at - slab, pitch) + gather_layer(work, at + slab, pitch))
                store_first(work, target + column, total, columns - column)
    sync(level)


def of_parents(work: Array, above: int, down: int, deep: int, column: int) -> Pack:
    """The sum over a node's coarse neighbours, where one that it lies on counts twice along that axis."""
    total = load_doubled(work, above, column) + load_doubled(work, above + down, column)
    if DIM == 3:
        total += load_doubled(work, above + deep, column) + load_doubled(work, above + deep + down, column)
    return total


def prolong(work: Array, level: Array, coarse: Array, source: int, target: int) -> None:
    """`target` = `source` + the interpolated coarse solution."""
    size, columns, scale, count = level[SIZE], level[COLUMNS], plane(level, SCALE), level[LAYERS] * level[ROWS]
    apart, solution = coarse[SIZE], plane(coarse, SOLUTION)
    for number in range(row_start(level, count), row_end(level, count), row_stride()):
        layer, row = layer_and_row(number, level[ROWS])
        above = solution + (layer >> 1) * coarse[SLAB] + (row >> 1) * coarse[PITCH]
        down, deep, own = (
            (row & 1) * coarse[PITCH],
            (layer & 1) * coarse[SLAB],
            layer * level[SLAB] + row * level[PITCH],
        )
        for column in range(first_column(), columns, column_stride()):
            old, free = vector(work, source + own + column, size), vector(work, scale + own + column, size)
            parents = (
                of_parents(work, above, down, deep, column),
                of_parents(work, above + apart, down, deep, column),
                of_parents(work, above + (DIM - 1) * apart, down, deep, column),
            )
            found = plus(old, scaled(PARENT_SHARE, masked(free, parents)))
            store_first_vectors(work, target + own + column, size, found, columns - column)
    sync(level)


def buffer(level: Array, turn: int) -> int:
    """The plane that pass number `turn` writes. A grid makes 2 SWEEPS + 1 passes, and ends in SOLUTION."""
    return plane(level, SPARE if turn & 1 else SOLUTION)


def v_cycle(work: Array, info: Array, levels: Array) -> None:
    depth = levels[0, DEPTH]
    for number in range(depth - 1):
        level, weights = levels[number], WEIGHTS + number * MOST_SWEEPS
        sweeps = level[SWEEPS]
        relax_from_zero(work, level, buffer(level, 0), single(info[weights]))
        for turn in range(1, sweeps + 1):
            weight = single(info[weights + turn]) if turn < sweeps else single(0)
            relax(work, info, level, number == 0, buffer(level, turn - 1), buffer(level, turn), weight)
        restrict(work, level, levels[number + 1], buffer(level, sweeps))
    if levels[0, MEMBER] == 0:
        solve_near(work, levels)
    for number in range(depth - 2, -1, -1):
        level, weights = levels[number], WEIGHTS + number * MOST_SWEEPS
        sweeps = level[SWEEPS]
        if is_shared(level) and not is_shared(levels[number + 1]):
            sync(level)  # with the member that did the coarser grids alone
        prolong(work, level, levels[number + 1], buffer(level, sweeps - 1), buffer(level, sweeps))
        for turn in range(sweeps + 1, 2 * sweeps + 1):
            weight = single(info[weights + 2 * sweeps - turn])
            relax(work, info, level, number == 0, buffer(level, turn - 1), buffer(level, turn), weight)
    sync(levels[0])
