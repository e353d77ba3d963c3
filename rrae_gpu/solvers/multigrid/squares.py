"""Kernels: K u at a node of a flat grid."""

from __future__ import annotations

from rrae_gpu.kernels.team import Array, Pack, load
from rrae_gpu.kernels.vectors import Vector

Coefficients = tuple[float, float, float, float, float]  # `Element.couplings`
Steps = tuple[int, int, int]  # to the next component, row and layer
Four = tuple[Pack, Pack, Pack, Pack]
Terms = tuple[Pack, Pack, Pack, Pack, Pack]


def fine_terms(array: Array, at: int, pitch: int, modulus: Four) -> Terms:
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


def around(array: Array, at: int, pitch: int) -> Four:
    """The values of a node's four elements in one layer."""
    return load(array, at - pitch - 1), load(array, at - pitch), load(array, at - 1), load(array, at)


def squares_force(array: Array, at: int, modulus_at: int, steps: Steps, k: Coefficients) -> Vector:
    modulus = around(array, modulus_at, steps[1])
    x, y = fine_terms(array, at, steps[1], modulus), fine_terms(array, at + steps[0], steps[1], modulus)
    down = k[1] * y[0] + k[0] * y[1] + k[2] * y[2] - k[3] * x[3] + k[4] * x[4]
    return k[0] * x[0] + k[1] * x[1] + k[2] * x[2] + k[3] * y[3] + k[4] * y[4], down, down
