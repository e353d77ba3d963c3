"""Kernels: products with K, matrix-free on the fine grid and from stored stencils on coarse ones."""

from __future__ import annotations

from rrae_gpu.kernels.team import Array, Pack, load, single, store
from rrae_gpu.solvers.multigrid.layout import (
    ACROSS, ALONG, COUPLING, DIAGONAL, DIAGONAL_TWIST, PITCH, SIZE, STENCIL, TWIST, plane,
)  # fmt: skip

Coefficients = tuple[float, float, float, float, float]
EAST, SOUTH_WEST = COUPLING, 2 * COUPLING  # within STENCIL


def both(array: Array, at: int, size: int) -> tuple[Pack, Pack]:
    """The two components of a vector, which lie `size` apart."""
    return load(array, at), load(array, at + size)


def store_both(array: Array, at: int, size: int, vector: tuple[Pack, Pack]) -> None:
    store(array, at, vector[0])
    store(array, at + size, vector[1])


def coefficients(info: Array) -> Coefficients:
    return info[ALONG], info[ACROSS], info[DIAGONAL], info[TWIST], info[DIAGONAL_TWIST]


def coefficients32(info: Array) -> Coefficients:
    k = coefficients(info)
    return single(k[0]), single(k[1]), single(k[2]), single(k[3]), single(k[4])


def fine_terms(array: Array, at: int, pitch: int, modulus: Pack) -> tuple[Pack, Pack, Pack, Pack, Pack]:
    """Modulus-weighted differences of one component: along the row and the column, two diagonal sums, twist."""
    centre = load(array, at)
    west = load(array, at - 1) - centre
    east = load(array, at + 1) - centre
    north = load(array, at - pitch) - centre
    south = load(array, at + pitch) - centre
    falling = modulus[0] * (load(array, at - pitch - 1) - centre) + modulus[3] * (load(array, at + pitch + 1) - centre)
    rising = modulus[1] * (load(array, at - pitch + 1) - centre) + modulus[2] * (load(array, at + pitch - 1) - centre)
    row = (modulus[0] + modulus[2]) * west + (modulus[1] + modulus[3]) * east
    column = (modulus[0] + modulus[1]) * north + (modulus[2] + modulus[3]) * south
    twist = (modulus[3] - modulus[1]) * east + (modulus[0] - modulus[2]) * west
    twist += (modulus[2] - modulus[3]) * south + (modulus[1] - modulus[0]) * north
    return row, column, falling + rising, twist, falling - rising


def around(array: Array, at: int, pitch: int) -> tuple[Pack, Pack, Pack, Pack]:
    """The values of a node's four elements."""
    return load(array, at - pitch - 1), load(array, at - pitch), load(array, at - 1), load(array, at)


def fine_force(array: Array, at: int, modulus_at: int, size: int, pitch: int, k: Coefficients) -> tuple[Pack, Pack]:
    """K u at a node. Built from differences, so that translations cost no precision in float32."""
    modulus = around(array, modulus_at, pitch)
    x = fine_terms(array, at, pitch, modulus)
    y = fine_terms(array, at + size, pitch, modulus)
    return (
        k[0] * x[0] + k[1] * x[1] + k[2] * x[2] + k[3] * y[3] + k[4] * y[4],
        k[1] * y[0] + k[0] * y[1] + k[2] * y[2] - k[3] * x[3] + k[4] * x[4],
    )


def ahead(work: Array, block: int, at: int, size: int, step: int, total: Pack) -> tuple[Pack, Pack]:
    """`total` plus the force from the neighbour at `+step`, whose block starts at `block`."""
    x = load(work, at + step)
    y = load(work, at + step + size)
    return (
        total[0] + (load(work, block) * x + load(work, block + size) * y),
        total[1] + (load(work, block + 2 * size) * x + load(work, block + 3 * size) * y),
    )


def behind(work: Array, block: int, at: int, size: int, step: int, total: Pack) -> tuple[Pack, Pack]:
    """The same from the neighbour at `-step`, which stores the block's transpose."""
    x = load(work, at - step)
    y = load(work, at - step + size)
    return (
        total[0] + (load(work, block - step) * x + load(work, block - step + 2 * size) * y),
        total[1] + (load(work, block - step + size) * x + load(work, block - step + 3 * size) * y),
    )


def other_rows(work: Array, stencil: int, at: int, size: int, pitch: int, total: Pack) -> tuple[Pack, Pack]:
    """`total` plus the force from the rows above and below."""
    for k in range(3):
        total = ahead(work, stencil + (SOUTH_WEST + k * COUPLING) * size, at, size, pitch - 1 + k, total)
        total = behind(work, stencil + (SOUTH_WEST + k * COUPLING) * size, at, size, pitch - 1 + k, total)
    return total


def own_row(work: Array, stencil: int, at: int, size: int, total: Pack) -> tuple[Pack, Pack]:
    total = ahead(work, stencil, at, size, 0, total)
    return behind(work, stencil + EAST * size, at, size, 1, ahead(work, stencil + EAST * size, at, size, 1, total))


def entry_at(level: Array, component: int, other: int, down: int, right: int) -> int:
    """Where a coarse grid keeps the entry of K that ties its first node to the one `down` and `right` of it."""
    direction = 3 * down + right
    if direction >= 0:
        return plane(level, STENCIL + COUPLING * direction + 2 * component + other)
    return (
        plane(level, STENCIL)
        + (2 * other + component - COUPLING * direction) * level[SIZE]
        + down * level[PITCH]
        + right
    )
