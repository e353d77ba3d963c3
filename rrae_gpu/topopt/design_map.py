"""From the optimizer's variables to physical densities: the cone filter, the projection and the regions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from rrae_gpu.config import Optimizer
from rrae_gpu.device import Array, cast, like, module_of, padded_samples
from rrae_gpu.topopt.jobs import SMALLEST_DIVISOR


def per_design(values: Sequence[float] | np.ndarray, stack: Array) -> Array:
    """One number for each design, shaped to broadcast against a stack of them."""
    return like(np.reshape(values, (-1, *[1] * (stack.ndim - 1))), stack)


class ConeFilter:
    """H / sum(H), where H holds the weights max(0, radius - distance). Each design has its own radius."""

    def __init__(self, radii: Sequence[float], stack: Array) -> None:
        self.reach = math.ceil(max(radii)) - 1
        offsets = product(range(-self.reach, self.reach + 1), repeat=stack.ndim - 1)
        weights = {offset: np.maximum(0, np.subtract(radii, math.hypot(*offset))) for offset in offsets}
        self.taps = {
            offset: cast(per_design(weight, stack), stack) for offset, weight in weights.items() if weight.any()
        }
        self.normaliser = 1 / self._convolve(module_of(stack).ones_like(stack))

    def _convolve(self, values: Array) -> Array:
        padded = padded_samples(values, self.reach)
        total = 0.0
        for offset, weight in self.taps.items():
            starts = [self.reach + step for step in offset]
            window = [slice(start, start + side) for start, side in zip(starts, values.shape[1:], strict=True)]
            total = total + weight * padded[(slice(None), *window)]
        return total

    def __call__(self, values: Array) -> Array:
        return self._convolve(values) * self.normaliser

    def transposed(self, values: Array) -> Array:
        return self._convolve(values * self.normaliser)


def project(values: Array, beta: np.ndarray) -> tuple[Array, Array]:
    """A tanh step at 0.5 that keeps 0 and 1, and its slope. Designs whose `beta` is zero stay as they are."""
    xp, is_on, steepness = module_of(values), per_design(beta > 0, values), per_design(np.maximum(beta, 1), values)
    gain, step = 0.5 / xp.tanh(steepness / 2), xp.tanh(steepness * (values - 0.5))
    return xp.where(is_on, 0.5 + gain * step, values), xp.where(is_on, gain * steepness * (1 - step * step), 1.0)


@dataclass(frozen=True)
class Mapped:
    design: Array
    density: Array
    slope: Array  # d(density) / d(filtered design)


class DesignMap:
    """`low` and `high` bound each density: both are 1 in a solid region, and 0 in a void one.

    Under the sensitivity filter the density is the design itself, and only the objective's gradient is filtered.
    """

    def __init__(self, settings: Sequence[Optimizer], low: Array, high: Array) -> None:
        self.low, self.high = low, high
        self.filter = ConeFilter([own.filter_radius for own in settings], low)
        self.filters_density = per_design([own.filter == "density" for own in settings], low)

    def __call__(self, design: Array, beta: np.ndarray) -> Mapped:
        xp = module_of(design)
        density, slope = project(self.filter(design), beta)
        density = xp.where(self.filters_density, xp.minimum(xp.maximum(density, self.low), self.high), design)
        return Mapped(design, density, slope * (self.high - self.low))

    def pull_back(self, mapped: Mapped, gradient: Array) -> Array:
        """From a response's gradient in the density to its gradient in the design."""
        return module_of(gradient).where(
            self.filters_density, self.filter.transposed(gradient * mapped.slope), gradient
        )

    def smoothed(self, mapped: Mapped, gradient: Array) -> Array:
        """The sensitivity filter, for the designs that use it."""
        xp = module_of(gradient)
        filtered = self.filter(mapped.design * gradient) / xp.maximum(mapped.design, SMALLEST_DIVISOR)
        return xp.where(self.filters_density, gradient, filtered)
