"""Kernels: the direct solve on the coarsest grid, by block rows.

K is block tridiagonal, with one block for each slice of nodes: x components first, then y and z. The Schur complements
S[r] = K[r, r] - K[r, r-1] S[r-1]^-1 K[r-1, r] are inverted in float64 and kept in float32, so that a
solve is a chain of small dense products, which lanes can share.
"""

from __future__ import annotations

import numpy as np

from rrae_gpu.kernels.dimensions import DIM
from rrae_gpu.kernels.team import (
    Array, Pack, barrier, column_stride, column_sum, first, first_column, first_row, item, lane, lanes, load, narrow,
    row_stride, single, spread, store, store_first, stride, wide, widen,
)  # fmt: skip
from rrae_gpu.kernels.vectors import Vector, minus, plus, scaled, store_first_vectors, store_vector, uniform, vector
from rrae_gpu.solvers.multigrid.layout import (
    BLOCK, COUPLING, DENSE, DEPTH, INVERSES, LAST_LINE, LAST_OWN_LINE, PITCH, RIGHT_SIDE, SIZE, SLICE_NODES,
    SLICE_REACH, SLICE_STEP, SLICES, SOLUTION, SPARE, STENCIL, plane,
)  # fmt: skip
from rrae_gpu.solvers.multigrid.operators import entry_at, plus_lines, steps_of

# Rounding the stencils to float32 can make nearly rigid motions indefinite; these outweigh it.
SHIFT = np.float64(1e-7)  # of the diagonal, for each fine node in a coarse one, since their errors can all add up
SMALLEST_PIVOT = np.float64(1e-7)


def upward(level: Array, component: int, other: int, line: int, node: int) -> tuple[int, int, int]:
    """Where the entries lie that tie `node` to three neighbours in the slice before: those across from `line`."""
    toward = line + LAST_OWN_LINE - LAST_LINE
    left, right = entry_at(level, component, other, toward, -1), entry_at(level, component, other, toward, 1)
    return left + node, entry_at(level, component, other, toward, 0) + node, right + node


def three_items(work: Array, at: tuple[int, int, int], i: int) -> tuple[float, float, float]:
    return wide(item(work, at[0] + i)), wide(item(work, at[1] + i)), wide(item(work, at[2] + i))


def three_packs(work: Array, at: tuple[int, int, int], i: int) -> tuple[Pack, Pack, Pack]:
    return widen(load(work, at[0] + i)), widen(load(work, at[1] + i)), widen(load(work, at[2] + i))


def three_terms(factors: tuple[Pack, Pack, Pack], state: Array, at: int, step: int) -> Pack:
    return factors[0] * load(state, at - step) + factors[1] * load(state, at) + factors[2] * load(state, at + step)


def dense_matrix(level: Array) -> int:
    """Where S lies in `state`, between rows of zeros. After it come a product of the same size, and two saved rows."""
    return level[DENSE] + level[SLICE_REACH] * level[BLOCK]


def dense_product(level: Array) -> int:
    return dense_matrix(level) + (DIM * level[SLICE_NODES] + level[SLICE_REACH]) * level[BLOCK]


def multiply_from_left(work: Array, state: Array, level: Array, node: int, component: int, line: int) -> None:
    """Add one line's share of K[r, r-1] times the matrix to the product. The first line sets it."""
    nodes, block, is_first = level[SLICE_NODES], level[BLOCK], line == -LAST_OWN_LINE
    matrix, product = (
        dense_matrix(level) + line * level[PITCH] * block,
        dense_product(level) + component * nodes * block,
    )
    x, y = upward(level, component, 0, line, node), upward(level, component, 1, line, node)
    z = upward(level, component, DIM - 1, line, node)
    for i in range(first_row(), nodes, row_stride()):
        a, b, c = three_items(work, x, i), three_items(work, y, i), three_items(work, z, i)
        for j in range(first_column(), block, column_stride()):
            at = matrix + i * block + j
            total = three_terms(a, state, at, block) + three_terms(b, state, at + nodes * block, block)
            if DIM == 3:
                total += three_terms(c, state, at + 2 * nodes * block, block)
                if not is_first:
                    total += load(state, product + i * block + j)
            store(state, product + i * block + j, total)


def multiply_from_right(work: Array, state: Array, level: Array, node: int, component: int, line: int) -> None:
    """The same for the product times K[r-1, r], into the matrix."""
    nodes, block, is_first = level[SLICE_NODES], level[BLOCK], line == -LAST_OWN_LINE
    matrix, product = dense_matrix(level) + component * nodes, dense_product(level) + line * level[PITCH]
    x, y = upward(level, component, 0, line, node), upward(level, component, 1, line, node)
    z = upward(level, component, DIM - 1, line, node)
    for j in range(first_column(), nodes, column_stride()):
        a, b, c = three_packs(work, x, j), three_packs(work, y, j), three_packs(work, z, j)
        for i in range(first_row(), DIM * nodes, row_stride()):
            at = product + i * block + j
            total = three_terms(a, state, at, 1) + three_terms(b, state, at + nodes, 1)
            if DIM == 3:
                total += three_terms(c, state, at + 2 * nodes, 1)
                if not is_first:
                    total += load(state, matrix + i * block + j)
            store_first(state, matrix + i * block + j, total, nodes - j)


def schur_complement(work: Array, state: Array, level: Array, node: int) -> None:
    """Replace minus the last S's inverse by the S of the slice from `node` on.

    Entries beyond the grid's edge are zero, and cancel what they meet.
    """
    nodes, block, matrix = level[SLICE_NODES], level[BLOCK], dense_matrix(level)
    for component in range(DIM):
        for line in range(-LAST_OWN_LINE, LAST_OWN_LINE + 1):
            multiply_from_left(work, state, level, node, component, line)
    barrier()
    for component in range(DIM):
        for line in range(-LAST_OWN_LINE, LAST_OWN_LINE + 1):
            multiply_from_right(work, state, level, node, component, line)
    barrier()
    for pair in range(COUPLING):
        component, other = pair // DIM, pair % DIM
        for line in range(-LAST_OWN_LINE, LAST_OWN_LINE + 1):
            for right in range(-1, 2):
                source, shift = entry_at(level, component, other, line, right) + node, line * level[PITCH] + right
                target = matrix + component * nodes * block + other * nodes + shift
                factor = 1 + SHIFT * (1 << 2 * (level[DEPTH] - 1)) if shift == 0 and component == other else wide(1)
                for i in range(max(-shift, 0) + lane(), nodes - max(shift, 0), lanes()):
                    state[target + i * (block + 1)] += factor * item(work, source + i)
    barrier()
    # `invert` needs exact symmetry: what rounding leaves between the two halves would grow from row to row.
    for i in range(1 + lane(), DIM * nodes, lanes()):
        for j in range(i):
            state[matrix + i * block + j] = item(state, matrix + j * block + i)
    barrier()


def safe_pivot(pivot: float, diagonal: float) -> float:
    """1 for a held component, whose row is empty."""
    if not diagonal > 0:
        return wide(1)
    return 10 * SMALLEST_PIVOT * diagonal if pivot < SMALLEST_PIVOT * diagonal else pivot


def diagonal_of(work: Array, level: Array, node: int, unknown: int) -> float:
    component = unknown // level[SLICE_NODES]
    return item(work, entry_at(level, component, component, 0, 0) + node + unknown % level[SLICE_NODES])


def invert(work: Array, state: Array, level: Array, node: int) -> None:
    """Replace S by minus its inverse, by symmetric Gauss-Jordan sweeps: two pivots in each pass.

    A sweep takes v v^T / pivot from S, where v is the pivot's row with 1 taken from the pivot. That is right for every
    entry but the pivot's own, which is 2 too large. No pivot is much above 1, so hardly a digit is lost.
    """
    unknowns, block, matrix = DIM * level[SLICE_NODES], level[BLOCK], dense_matrix(level)
    first_saved = dense_product(level) + (unknowns + 1) * block
    second_saved = first_saved + block
    for x in range(unknowns >> 1):
        y = x + (unknowns >> 1)
        x_row, y_row = matrix + x * block, matrix + y * block
        x_diagonal, y_diagonal = diagonal_of(work, level, node, x), diagonal_of(work, level, node, y)
        x_pivot, coupling = safe_pivot(item(state, x_row + x), x_diagonal), item(state, x_row + y)
        x_inverse = 1 / x_pivot if x_diagonal > 0 else wide(0)
        share, y_entry = coupling * x_inverse, item(state, y_row + y)
        y_pivot = safe_pivot(y_entry - share * coupling, y_diagonal)
        y_inverse = 1 / y_pivot if y_diagonal > 0 else wide(0)
        for j in range(first(), block, stride()):
            own = load(state, x_row + j)
            store(state, second_saved + j, load(state, y_row + j) - share * own)
            store(state, first_saved + j, own)
        barrier()
        if lane() == 0:
            state[first_saved + x], state[second_saved + y] = x_pivot - 1, y_pivot - 1
            state[second_saved + x] = coupling - share * (x_pivot - 1)
            state[x_row + x] = x_pivot - 2 if x_diagonal > 0 else wide(0)
            state[y_row + y] = share * coupling + y_pivot - 2 if y_diagonal > 0 else wide(0)
        barrier()
        for j in range(first_column(), block, column_stride()):
            a, b = x_inverse * load(state, first_saved + j), y_inverse * load(state, second_saved + j)
            for i in range(first_row(), unknowns, row_stride()):
                at = matrix + i * block + j
                store(state, at, load(state, at) - item(state, first_saved + i) * a - item(state, second_saved + i) * b)
        barrier()


def factorise(work: Array, state: Array, level: Array) -> None:
    length, matrix = DIM * level[SLICE_NODES] * level[BLOCK], dense_matrix(level)
    for i in range(level[DENSE] + first(), dense_product(level) + length + level[BLOCK], stride()):
        store(state, i, spread(wide(0)))
    barrier()
    for number in range(level[SLICES]):
        schur_complement(work, state, level, number * level[SLICE_STEP])
        invert(work, state, level, number * level[SLICE_STEP])
        target = level[INVERSES] + number * length
        for i in range(first(), length, stride()):
            store(work, target + i, narrow(0.0 - load(state, matrix + i)))
        barrier()


def times_inverse(work: Array, level: Array, inverse: int, spare: int) -> Vector:
    """For the nodes of one pack: the share of this row of lanes in the product of an inverse and SPARE."""
    nodes, size, block = level[SLICE_NODES], level[SIZE], level[BLOCK]
    zero = uniform(spread(single(0)))
    of_x, of_y, of_z = zero, zero, zero
    for i in range(first_row(), nodes, row_stride()):
        at = inverse + i * block
        of_x = plus(of_x, scaled(item(work, spare + i), vector(work, at, nodes)))
        of_y = plus(of_y, scaled(item(work, spare + size + i), vector(work, at + nodes * block, nodes)))
        if DIM == 3:
            of_z = plus(of_z, scaled(item(work, spare + 2 * size + i), vector(work, at + 2 * nodes * block, nodes)))
    if DIM == 3:
        of_y = plus(of_y, of_z)
    return plus(of_x, of_y)


def solve_coarsest(work: Array, level: Array) -> None:
    """Go through the slices and back. From a zero start, both ways are x[r] = S[r]^-1 (b[r] - other slices)."""
    slices, nodes, size, steps = level[SLICES], level[SLICE_NODES], level[SIZE], steps_of(level)
    right_side, solution, spare = plane(level, RIGHT_SIDE), plane(level, SOLUTION), plane(level, SPARE)
    stencil, zero = plane(level, STENCIL), spread(single(0))
    for i in range(first(), DIM * size, stride()):
        store(work, solution + i, zero)
    barrier()
    for step in range(2 * slices - 1):
        number = min(step, 2 * slices - 2 - step)
        node, inverse = number * level[SLICE_STEP], level[INVERSES] + number * DIM * nodes * level[BLOCK]
        for j in range(first(), nodes, stride()):
            force = plus_lines(uniform(zero), work, stencil + node + j, solution + node + j, steps, LAST_OWN_LINE + 1)
            store_vector(work, spare + j, size, minus(vector(work, right_side + node + j, size), force))
        barrier()
        for start in range(0, nodes, column_stride()):  # every lane goes round, for `column_sum`
            j = start + first_column()
            x, y, z = times_inverse(work, level, inverse + min(j, nodes - 1), spare)
            x = column_sum(x)
            y = column_sum(y)
            if DIM == 3:
                z = column_sum(z)
            if first_row() == 0 and j < nodes:
                store_first_vectors(work, solution + node + j, size, (x, y, z), nodes - j)
        barrier()
