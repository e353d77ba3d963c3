"""What a printer would build of a design: in each layer, only what the layer before it supports.

This is the filter of "An additive manufacturing filter for topology optimization of print-ready designs". The support
reaches one element further sideways as often as the angle allows, so any angle works without blurring.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from rrae_gpu.device import Array, module_of, padded_samples
from rrae_gpu.problem.grid import AXES
from rrae_gpu.problem.tables import Manufacturing

POWER = 40  # of the smooth maximum
ROUNDING = 1e-4  # of the smooth minimum, squared
FLOOR = 1e-3  # keeps the powers from underflowing


def _with_neighbours(layer: Array, reach: int) -> Array:
    """The sum over each element and those beside it, taken `reach` times. It is its own transpose."""
    for _ in range(reach):
        padded, inner = padded_samples(layer, 1), [slice(None), *[slice(1, -1)] * (layer.ndim - 1)]
        for axis in range(1, layer.ndim):
            for side in (slice(None, -2), slice(2, None)):
                layer = layer + padded[(*inner[:axis], side, *inner[axis + 1 :])]
    return layer


@dataclass(frozen=True)
class Layer:
    """The slopes of one printed layer."""

    of_own: Array  # in the design there
    of_total: Array  # in the sum of its support's powers
    of_support: Array  # of those powers, in the layer before


class Printer:
    """For designs with one set of `[manufacturing]` keys. The regions stay as they are, and void ones give support."""

    def __init__(self, wanted: Manufacturing) -> None:
        self.axis, self.slope = -1 - AXES.index(wanted.build_axis), math.tan(math.radians(wanted.overhang or 0))
        self.is_reversed = (wanted.build_sign < 0) != (wanted.build_axis == "y")

    def _layers(self, stack: Array) -> list[Array]:
        layers = list(module_of(stack).moveaxis(stack, self.axis, 0))
        return layers[::-1] if self.is_reversed else layers

    def _stacked(self, layers: list[Array]) -> Array:
        return module_of(layers[0]).stack(layers[::-1] if self.is_reversed else layers, self.axis)

    def first_layers(self, shape: tuple[int, ...], count: int) -> np.ndarray:
        """Which elements lie within `count` of the plate."""
        numbers = np.indices(shape)[self.axis]
        return (shape[self.axis] - 1 - numbers if self.is_reversed else numbers) < count

    def _reach(self, number: int) -> int:
        return math.floor(number * self.slope + 1e-9) - math.floor((number - 1) * self.slope + 1e-9)

    def printed(self, density: Array, is_given: Array, is_void: Array) -> tuple[Array, list[Layer]]:
        """`is_given` is 1 in all regions, and `is_void` in the void ones."""
        designs, given, voids = map(self._layers, (density, is_given, is_void))
        layers, slopes = designs[:1], []
        for number in range(1, len(designs)):
            reach, own, below = self._reach(number), designs[number], layers[-1] + voids[number - 1] + FLOOR
            root = POWER - reach * math.log2(2 * own.ndim - 1)  # so that an even grey of 0.5 stays that
            powers = below**POWER
            total = _with_neighbours(powers, reach)
            support = total ** (1 / root)
            gap = own - support
            distance = (gap * gap + ROUNDING) ** 0.5
            lost, share = (gap + distance - ROUNDING**0.5) / 2, (1 - given[number]) * (1 + gap / distance) / 2
            layers.append((own - (1 - given[number]) * lost).clip(0, 1))
            slopes.append(Layer(1 - share, share * support / (root * total), POWER * powers / below))
        return self._stacked(layers), slopes

    def pull_back(self, slopes: list[Layer], gradient: Array) -> Array:
        gradients, carried = self._layers(gradient), 0.0
        for number in range(len(slopes), 0, -1):
            layer, total = slopes[number - 1], gradients[number] + carried
            gradients[number] = total * layer.of_own
            carried = _with_neighbours(total * layer.of_total, self._reach(number)) * layer.of_support
        gradients[0] = gradients[0] + carried
        return self._stacked(gradients)
