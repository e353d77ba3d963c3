"""Kernels: u^T K u of an element with unit modulus, as a sum over its modes of stretch, shear and hourglass."""

from __future__ import annotations

from rrae_gpu.kernels.dimensions import by_dimension
from rrae_gpu.kernels.team import Array, Pack, load
from rrae_gpu.solvers.multigrid.squares import Coefficients, Steps, Terms


def square_modes(state: Array, x: int, y: int, right: int, down: int) -> Terms:
    """In the plane of two steps, whose components lie at `x` and `y`."""
    top, bottom = load(state, x + right) - load(state, x), load(state, x + down + right) - load(state, x + down)
    west, east = load(state, y + down) - load(state, y), load(state, y + down + right) - load(state, y + right)
    shear = 2.0 * (load(state, x + down) - load(state, x)) + (bottom - top)
    shear += 2.0 * (load(state, y + right) - load(state, y)) + (east - west)
    return top + bottom, west + east, shear, bottom - top, east - west


def energy_of(modes: Terms, k: Coefficients) -> Pack:
    xx, yy, shear, hourglass = modes[0], modes[1], modes[2], modes[3] * modes[3] + modes[4] * modes[4]
    stretch = (k[0] + k[2]) * (xx * xx + yy * yy) - 2 * (k[3] - k[4]) * xx * yy
    return -0.5 * (stretch + (k[1] + k[2]) * shear * shear + (k[0] + k[1]) * hourglass)


def square_energy(state: Array, at: int, steps: Steps, k: Coefficients) -> Pack:
    return energy_of(square_modes(state, at, at + steps[0], 1, steps[1]), k)


def through_energy(state: Array, x: int, y: int, axes: Steps, k: Coefficients) -> Pack:
    """Simpson's rule between two faces; see `Element.couplings`."""
    right, down, deep = axes
    a, b = square_modes(state, x, y, right, down), square_modes(state, x + deep, y + deep, right, down)
    both = a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3], a[4] + b[4]
    return energy_of(a, k) + energy_of(b, k) + energy_of(both, k)


def cube_energy(state: Array, at: int, steps: Steps, k: Coefficients) -> Pack:
    size, pitch, slab = steps
    total = through_energy(state, at, at + size, (1, pitch, slab), k)
    total += through_energy(state, at + size, at + 2 * size, (pitch, slab, 1), k)
    return total + through_energy(state, at + 2 * size, at, (slab, 1, pitch), k)


element_energy = by_dimension(square_energy, cube_energy)
