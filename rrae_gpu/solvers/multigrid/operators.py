"""Kernels: products with K, matrix-free on the fine grid and from stored stencils on coarse ones."""

from __future__ import annotations

from rrae_gpu.kernels.dimensions import DIM, by_dimension
from rrae_gpu.kernels.team import Array, Pack, load, single
from rrae_gpu.kernels.vectors import Vector, inner, vector
from rrae_gpu.solvers.multigrid.layout import (
    COUPLING, COUPLINGS, LAST_LINE, PITCH, SIZE, SLAB, STENCIL, line_step, plane,
)  # fmt: skip

Coefficients = tuple[float, float, float, float, float]
Steps = tuple[int, int, int]  # to the next component, row and layer
Four = tuple[Pack, Pack, Pack, Pack]
Terms = tuple[Pack, Pack, Pack, Pack, Pack]


def steps_of(level: Array) -> Steps:
    return level[SIZE], level[PITCH], level[SLAB]


def coefficients(info: Array) -> Coefficients:
    return info[COUPLINGS], info[COUPLINGS + 1], info[COUPLINGS + 2], info[COUPLINGS + 3], info[COUPLINGS + 4]


def coefficients32(info: Array) -> Coefficients:
    k = coefficients(info)
    return single(k[0]), single(k[1]), single(k[2]), single(k[3]), single(k[4])


def around(array: Array, at: int, right: int, down: int) -> Four:
    """The values of a node's four elements in the plane of two steps."""
    return load(array, at - down - right), load(array, at - down), load(array, at - right), load(array, at)


def plane_terms(array: Array, at: int, right: int, down: int, modulus: Four) -> Terms:
    """Modulus-weighted differences of one component: along the row and the column, two diagonal sums, twist."""
    centre, above, below = load(array, at), at - down, at + down
    west, east = load(array, at - right) - centre, load(array, at + right) - centre
    north, south = load(array, above) - centre, load(array, below) - centre
    falling = modulus[0] * (load(array, above - right) - centre) + modulus[3] * (load(array, below + right) - centre)
    rising = modulus[1] * (load(array, above + right) - centre) + modulus[2] * (load(array, below - right) - centre)
    row = (modulus[0] + modulus[2]) * west + (modulus[1] + modulus[3]) * east
    column = (modulus[0] + modulus[1]) * north + (modulus[2] + modulus[3]) * south
    twist = (modulus[3] - modulus[1]) * east + (modulus[0] - modulus[2]) * west
    twist += (modulus[2] - modulus[3]) * south + (modulus[1] - modulus[0]) * north
    return row, column, falling + rising, twist, falling - rising


def plane_force(x: Terms, y: Terms, k: Coefficients) -> tuple[Pack, Pack]:
    return (
        k[0] * x[0] + k[1] * x[1] + k[2] * x[2] + k[3] * y[3] + k[4] * y[4],
        k[1] * y[0] + k[0] * y[1] + k[2] * y[2] - k[3] * x[3] + k[4] * x[4],
    )


def squares_force(array: Array, at: int, modulus_at: int, steps: Steps, k: Coefficients) -> Vector:
    modulus = around(array, modulus_at, 1, steps[1])
    x, y = plane_terms(array, at, 1, steps[1], modulus), plane_terms(array, at + steps[0], 1, steps[1], modulus)
    force = plane_force(x, y, k)
    return force[0], force[1], force[1]


def through_terms(array: Array, at: int, right: int, down: int, deep: int, near: Four, far: Four) -> Terms:
    """`plane_terms` integrated through the two layers of elements on either side of that plane."""
    both = 2.0 * (near[0] + far[0]), 2.0 * (near[1] + far[1]), 2.0 * (near[2] + far[2]), 2.0 * (near[3] + far[3])
    a, b = plane_terms(array, at - deep, right, down, near), plane_terms(array, at + deep, right, down, far)
    c = plane_terms(array, at, right, down, both)
    return a[0] + b[0] + c[0], a[1] + b[1] + c[1], a[2] + b[2] + c[2], a[3] + b[3] + c[3], a[4] + b[4] + c[4]


def through_force(array: Array, x: int, y: int, modulus_at: int, axes: Steps, k: Coefficients) -> tuple[Pack, Pack]:
    """From the strains in the plane of the first two `axes`, whose components lie at `x` and `y`."""
    right, down, deep = axes
    near, far = around(array, modulus_at - deep, right, down), around(array, modulus_at, right, down)
    of_x = through_terms(array, x, right, down, deep, near, far)
    return plane_force(of_x, through_terms(array, y, right, down, deep, near, far), k)


def cubes_force(array: Array, at: int, modulus_at: int, steps: Steps, k: Coefficients) -> Vector:
    size, pitch, slab = steps
    xy = through_force(array, at, at + size, modulus_at, (1, pitch, slab), k)
    yz = through_force(array, at + size, at + 2 * size, modulus_at, (pitch, slab, 1), k)
    zx = through_force(array, at + 2 * size, at, modulus_at, (slab, 1, pitch), k)
    return xy[0] + zx[1], yz[0] + xy[1], zx[0] + yz[1]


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
