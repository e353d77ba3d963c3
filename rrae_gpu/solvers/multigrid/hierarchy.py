"""Kernels: the Galerkin operators P^T K P of the coarse grids, for multilinear P, and the smoothers' scales.

P is a product of one interpolation for each axis, so K is halved across the layers, the rows and the columns in turn.
"""

from __future__ import annotations

import numpy as np

from rrae_gpu.kernels.crew import MEMBER, end, row_end, row_start, start, sync
from rrae_gpu.kernels.dimensions import DIM
from rrae_gpu.kernels.team import (
    Array, Pack, column_stride, first_column, load, load_alternate, maximum, narrow, row_stride, single, spread, store,
    store_first, stride, where_positive,
)  # fmt: skip
from rrae_gpu.kernels.vectors import scaled, store_vector, vector
from rrae_gpu.solvers.multigrid.layout import (
    COLUMNS, COUPLING, DEPTH, ENTRIES, FREE, HALVED_LAYERS, HALVED_ROWS, LARGEST_EIGENVALUE, LAST_LINE, LAST_OWN_LINE,
    LAYERS, MODULUS, MODULUS32, PITCH, ROWS, SCALE, SIZE, SLAB, layer_and_row, line_step, plane, stencil_at,
)  # fmt: skip
from rrae_gpu.solvers.multigrid.near import factorise_near
from rrae_gpu.solvers.multigrid.operators import entry_at
from rrae_gpu.solvers.multigrid.squares import Four, around

TINY = np.float32(1e-30)
ACROSS_SLICES = 2 * LAST_OWN_LINE + 1  # from a line to its like in the next slice
Three = tuple[int, int, int]  # where the entries lie toward the neighbour before, the node itself and the one after


def four_sum(four: Four) -> Pack:
    return four[0] + four[1] + four[2] + four[3]


def prepare_fine(work: Array, state: Array, info: Array, level: Array) -> None:
    """Round the moduli to float32, and bound K by a diagonal: no element exceeds its largest eigenvalue."""
    size, pitch, slab = level[SIZE], level[PITCH], level[SLAB]
    source, modulus = plane(level, MODULUS), plane(level, MODULUS32)
    free, scale = plane(level, FREE), plane(level, SCALE)
    for i in range(start(level), end(level), stride()):
        store(work, modulus + i, narrow(load(state, source + i)))
    sync(level)
    eigenvalue = single(info[LARGEST_EIGENVALUE])
    for i in range(start(level), end(level), stride()):
        total = four_sum(around(work, modulus + i, pitch))
        if DIM == 3:
            total += four_sum(around(work, modulus + i - slab, pitch))
        store_vector(
            work, scale + i, size, scaled(1.0 / maximum(eigenvalue * total, TINY), vector(work, free + i, size))
        )
    sync(level)


def four_shares(info: Array, at: int) -> tuple[float, float, float, float]:
    return single(info[at]), single(info[at + 1]), single(info[at + 2]), single(info[at + 3])


def weighted(k: tuple[float, float, float, float], four: Four) -> Pack:
    return k[0] * four[0] + k[1] * four[1] + k[2] * four[2] + k[3] * four[3]


def fine_entries(work: Array, info: Array, level: Array, component: int, other: int, line: int, right: int) -> None:
    """Assemble the entries of K toward one neighbour and its likes in the slices beside it, without held components."""
    pitch, slab, modulus, free = level[PITCH], level[SLAB], plane(level, MODULUS32), plane(level, FREE + component)
    for side in range(3):
        toward = line + (side - 1) * ACROSS_SLICES
        at = stencil_at(component, other, toward, right)
        near, far = four_shares(info, at), four_shares(info, at + 4 * (DIM - 2))
        target, neighbour = plane(level, ENTRIES + side), plane(level, FREE + other) + line_step(toward, pitch, slab)
        for i in range(start(level), end(level), stride()):
            entry = weighted(near, around(work, modulus + i - slab, pitch))
            if DIM == 3:
                entry += weighted(far, around(work, modulus + i, pitch))
            store(work, target + i, entry * load(work, free + i) * load(work, neighbour + right + i))
    sync(level)


def across_slices(work: Array, info: Array, level: Array, is_fine: bool, pair: int, line: int, right: int) -> Three:
    component, other = pair // DIM, pair % DIM
    if is_fine:
        fine_entries(work, info, level, component, other, line, right)
        return plane(level, ENTRIES), plane(level, ENTRIES + 1), plane(level, ENTRIES + 2)
    before = entry_at(level, component, other, line - ACROSS_SLICES, right)
    after = entry_at(level, component, other, line + ACROSS_SLICES, right)
    return before, entry_at(level, component, other, line, right), after


def outward(own: Pack, next_own: Pack, next_centre: Pack) -> Pack:
    """P^T A P in one dimension: the entry toward a neighbour, from fine entries in that direction."""
    return 0.5 * (own + next_own) + 0.25 * next_centre


def central(centre: Pack, sides: Pack, neighbours: Pack) -> Pack:
    """The diagonal entry, from the four entries between the node and its neighbours and their diagonals."""
    return centre + 0.5 * sides + 0.25 * neighbours


def halve(
    work: Array, level: Array, entries: Three, step: int, walk: tuple[int, int, int, int], target: Three, apart: int,
    has_before: bool,
) -> None:  # fmt: skip
    """Coarsen along `step`. `walk` holds the layers and rows to be made, and the source's step for each.

    `target` holds the place of the diagonal entries, and its own two steps. The others lie `apart` from those. By
    symmetry, the entries toward the neighbour before are seldom needed.
    """
    (up, centre, down), columns, count = entries, level[PITCH], walk[0] * walk[1]
    for number in range(row_start(level, count), row_end(level, count), row_stride()):
        layer, row = layer_and_row(number, walk[1])
        for column in range(first_column(), columns, column_stride()):
            i, j = layer * walk[2] + row * walk[3] + column, target[0] + layer * target[1] + row * target[2] + column
            back, forth = load(work, up + i), load(work, down + i)
            before, after = load(work, centre + i - step), load(work, centre + i + step)
            sides = back + forth + load(work, down + i - step) + load(work, up + i + step)
            onward = outward(forth, load(work, down + i + step), after)
            store_first(work, j, central(load(work, centre + i), sides, before + after), columns - column)
            store_first(work, j + apart, onward, columns - column)
            if has_before:
                store_first(work, j - apart, outward(back, load(work, up + i - step), before), columns - column)
    sync(level)


def halve_rows(work: Array, level: Array, coarse: Array, entries: Three, line: int, right: int) -> None:
    """Into HALVED_ROWS, around this `line`."""
    walk = coarse[LAYERS], coarse[ROWS], level[SLAB], 2 * level[PITCH]
    target = plane(coarse, HALVED_ROWS + 2 * (3 * line + right + 1)), 2 * coarse[SLAB], 2 * coarse[PITCH]
    halve(work, level, entries, level[PITCH], walk, target, 6 * coarse[SIZE], line > 0)


def halve_all_but_columns(
    work: Array, info: Array, level: Array, coarse: Array, is_fine: bool, pair: int, right: int
) -> None:
    if DIM == 2:
        halve_rows(work, level, coarse, across_slices(work, info, level, is_fine, pair, 0, right), 0, right)
        return
    size, pitch, slab, halved = level[SIZE], level[PITCH], level[SLAB], plane(level, HALVED_LAYERS + 1)
    for line in range(-1, 2):
        entries = across_slices(work, info, level, is_fine, pair, line, right)
        walk = coarse[LAYERS], level[ROWS], 2 * slab, pitch
        halve(work, level, entries, slab, walk, (halved + line * size, slab, pitch), 3 * size, False)
    for layer in range(2):
        centre = halved + 3 * layer * size
        halve_rows(work, level, coarse, (centre - size, centre, centre + size), 3 * layer, right)


def halve_columns(work: Array, level: Array, coarse: Array, pair: int) -> None:
    """From HALVED_ROWS into the coarse grid's stencil."""
    size, apart, columns, count = (
        2 * coarse[SIZE],
        COUPLING * coarse[SIZE],
        coarse[COLUMNS],
        coarse[LAYERS] * coarse[ROWS],
    )
    for line in range(LAST_LINE + 1):
        centre, target = plane(coarse, HALVED_ROWS + 6 * line + 2), entry_at(coarse, pair // DIM, pair % DIM, line, 0)
        for number in range(row_start(level, count), row_end(level, count), row_stride()):
            layer, row = layer_and_row(number, coarse[ROWS])
            for column in range(first_column(), columns, column_stride()):
                node, rest = layer * coarse[SLAB] + row * coarse[PITCH] + column, columns - column
                i, j = centre + 2 * node, target + node
                west, east = load_alternate(work, i - size), load_alternate(work, i + size)
                before, after = load_alternate(work, i - 1), load_alternate(work, i + 1)
                sides = west + east + load_alternate(work, i + size - 1) + load_alternate(work, i - size + 1)
                store_first(work, j, central(load_alternate(work, i), sides, before + after), rest)
                store_first(work, j + apart, outward(east, load_alternate(work, i + size + 1), after), rest)
                if line > 0:
                    store_first(work, j - apart, outward(west, load_alternate(work, i - size - 1), before), rest)
    sync(level)


def scale_by_row_sums(work: Array, level: Array) -> None:
    """Bound a coarse operator by the absolute sums of its rows, so that smoothing cannot diverge."""
    for component in range(DIM):
        scale = plane(level, SCALE + component)
        for i in range(start(level), end(level), stride()):
            total = spread(single(0))
            for line in range(-LAST_LINE, LAST_LINE + 1):
                for right in range(-1, 2):
                    for other in range(DIM):
                        entry = load(work, entry_at(level, component, other, line, right) + i)
                        total += maximum(entry, 0.0 - entry)
            store(work, scale + i, where_positive(total, 1.0 / maximum(total, TINY)))
    sync(level)


def build_hierarchy(work: Array, state: Array, info: Array, levels: Array) -> None:
    depth = levels[0, DEPTH]
    for number in range(depth - 1):
        level, coarse = levels[number], levels[number + 1]
        if number > 0:
            scale_by_row_sums(work, level)
        for pair in range(COUPLING):
            for right in range(-1, 2):
                halve_all_but_columns(work, info, level, coarse, number == 0, pair, right)
            halve_columns(work, level, coarse, pair)
    if levels[0, MEMBER] == 0:
        factorise_near(work, state, levels)
    sync(levels[0])
