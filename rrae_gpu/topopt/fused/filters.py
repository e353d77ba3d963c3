"""Kernels: the cone filter, the Heaviside projection, and the path from design to modulus."""

from __future__ import annotations

import math

import numpy as np

from rrae_gpu.kernels.crew import (
    END_PART, FIRST_PART, FIRST_SUM, deposit, end, gathered, part_end, part_start, row_end, row_start, start, sync,
)  # fmt: skip
from rrae_gpu.kernels.dimensions import DIM
from rrae_gpu.kernels.team import (
    ALIGN, Array, Pack, column_stride, first_column, item, load, maximum, minimum, power, row_stride, spread, store,
    store_first, stride, team_sum, where_positive, whole, wide,
)  # fmt: skip
from rrae_gpu.solvers.multigrid.layout import COLUMNS, LAYERS, MODULUS, PITCH, ROWS, SLAB, layer_and_row, plane
from rrae_gpu.topopt.fused.layout import (
    BETA, DENSITY, DESIGN, FILTERS_DENSITY, HIGH, INSIDE, LOW, NORMALISER, PADDED, PENALTY, REACH, SLOPE, TAP_COUNT,
    TAP_OFFSET, TAP_SIZE, TAP_WEIGHT, TAPS, VOID_MODULUS, field,
)  # fmt: skip
from rrae_gpu.topopt.jobs import NEGLIGIBLE


def cone_taps(radius: float, reach: int, shape: list[int]) -> np.ndarray:
    """`(offset, weight)` of the weights max(0, radius - distance), on a stored `shape` that is padded by `reach`."""
    steps = np.indices([2 * reach + 1] * len(shape)) - reach
    weight, offset = radius - np.hypot.reduce(steps), 0
    for step, side in zip(steps, shape, strict=True):
        offset = offset * (side + reach) + step
    return np.stack([offset, weight], axis=-1)[weight > 0]


def padded_size(shape: list[int], reach: int) -> int:
    return (shape[0] + 2 * reach + 2) * math.prod(side + reach for side in shape[1:]) + 2 * ALIGN


def element_rows(level: Array) -> int:
    """Through all layers."""
    return (level[LAYERS] - (DIM - 2)) * (level[ROWS] - 1)


def convolve(state: Array, info: Array, level: Array, source: int, target: int) -> None:
    """`target` = H `source`, where H holds the cone's weights. The two may be the same plane."""
    rows, columns, count, reach = level[ROWS] - 1, level[COLUMNS] - 1, element_rows(level), whole(info[REACH])
    pitch, slab = columns + reach, (DIM - 2) * (rows + reach) * (columns + reach)
    padded, taps = field(info, level, PADDED) + reach * (slab + pitch + 1), whole(info[TAP_COUNT])
    for number in range(row_start(level, count), row_end(level, count), row_stride()):
        layer, row = layer_and_row(number, rows)
        own, copy = source + layer * level[SLAB] + row * level[PITCH], padded + layer * slab + row * pitch
        for column in range(first_column(), columns, column_stride()):
            store_first(state, copy + column, load(state, own + column), columns - column)
    sync(level)
    for number in range(row_start(level, count), row_end(level, count), row_stride()):
        layer, row = layer_and_row(number, rows)
        own, copy = target + layer * level[SLAB] + row * level[PITCH], padded + layer * slab + row * pitch
        for column in range(first_column(), columns, column_stride()):
            at, total = copy + column, spread(wide(0))
            for tap in range(taps):
                entry = TAPS + TAP_SIZE * tap
                total += item(info, entry + TAP_WEIGHT) * load(state, at + whole(item(info, entry + TAP_OFFSET)))
            store_first(state, own + column, total, columns - column)
    sync(level)


def prepare_filter(state: Array, info: Array, level: Array) -> None:
    normaliser = field(info, level, NORMALISER)
    convolve(state, info, level, field(info, level, INSIDE), normaliser)
    for i in range(start(level), end(level), stride()):
        total = load(state, normaliser + i)
        store(state, normaliser + i, where_positive(total, 1.0 / maximum(total, NEGLIGIBLE)))
    sync(level)


def tanh(x: Pack) -> Pack:
    """For |x| <= 64, to about 1e-9: exp(2x) is a Taylor polynomial at 2x / 2048, squared eleven times."""
    y = x / 1024.0
    grown = 1.0 + y * (720.0 + y * (360.0 + y * (120.0 + y * (30.0 + y * (6.0 + y))))) / 720.0
    for _ in range(11):
        grown = grown * grown
    return (grown - 1.0) / (grown + 1.0)


def lowered_power(density: Pack, penalty: float) -> Pack:
    """density^(penalty - 1)."""
    if penalty == 3:
        return density * density
    return power(density, penalty - 1)


def realise(state: Array, info: Array, level: Array) -> float:
    """Filter and project the design into DENSITY and SLOPE, and set the moduli. Returns the summed density."""
    design, density, slope = field(info, level, DESIGN), field(info, level, DENSITY), field(info, level, SLOPE)
    low, high, inside = field(info, level, LOW), field(info, level, HIGH), field(info, level, INSIDE)
    normaliser, modulus = field(info, level, NORMALISER), plane(level, MODULUS)
    is_filtered, beta, penalty, void_modulus = info[FILTERS_DENSITY] > 0, info[BETA], info[PENALTY], info[VOID_MODULUS]
    if is_filtered:
        convolve(state, info, level, design, density)
    gain, last = 0.5 / tanh(spread(max(beta, wide(1)) / 2)), wide(0)
    for part in range(level[FIRST_PART], level[END_PART]):
        material = spread(wide(0))
        for i in range(part_start(level, part), part_end(level, part), stride()):
            value, lowest, highest = load(state, design + i), load(state, low + i), load(state, high + i)
            if is_filtered:
                value, rate = load(state, density + i) * load(state, normaliser + i), highest - lowest
                if beta > 0:
                    step = tanh(beta * (value - 0.5))
                    value, rate = 0.5 + gain * step, rate * gain * beta * (1.0 - step * step)
                value = minimum(maximum(value, lowest), highest)
                store(state, slope + i, rate)
            store(state, density + i, value)
            powered = (1 - void_modulus) * value * lowered_power(value, penalty)
            store(state, modulus + i, load(state, inside + i) * (void_modulus + powered))
            material += value
        last = deposit(info, level, FIRST_SUM, part, team_sum(material))
    return gathered(info, level, FIRST_SUM, last, True)
