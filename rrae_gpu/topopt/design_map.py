"""From the optimizer's variables to physical densities: the cone filter, symmetry, projection, regions and overhang."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from rrae_gpu.device import Array, cast, like, module_of, padded_samples
from rrae_gpu.problem.grid import AXES, elements_of, within
from rrae_gpu.topopt.jobs import SMALLEST_DIVISOR, Job
from rrae_gpu.topopt.overhang import Layer, Printer


def per_design(values: Sequence[float] | np.ndarray, stack: Array) -> Array:
    """One number for each design, shaped to broadcast against a stack of them."""
    return like(np.reshape(values, (-1, *[1] * (stack.ndim - 1))), stack)


def reach_of(radii: Sequence[float]) -> int:
    return math.ceil(max(radii)) - 1


class ConeFilter:
    """H / sum(H), where H holds the weights max(0, radius - distance). Each design has its own radius.

    The sum is over the grid's elements, or over those that are `counted` on a grid padded by `reach_of(radii)`.
    """

    def __init__(self, radii: Sequence[float], stack: Array, counted: np.ndarray | None = None) -> None:
        self.reach, self.shape = reach_of(radii), stack.shape[1:]
        offsets = product(range(-self.reach, self.reach + 1), repeat=stack.ndim - 1)
        self.rings: dict[int, list[tuple[int, ...]]] = {}  # the offsets at each squared distance, which share a weight
        for offset in (offset for offset in offsets if math.hypot(*offset) < max(radii)):
            self.rings.setdefault(sum(step * step for step in offset), []).append(offset)
        self.weights = {
            squared: cast(per_design(np.maximum(0, np.subtract(radii, math.sqrt(squared))), stack), stack)
            for squared in self.rings
        }
        ones = module_of(stack).ones_like(stack)
        total = self._convolve(ones) if counted is None else self._of_padded(cast(like(counted, stack), stack))
        self.normaliser = 1 / module_of(stack).where(total > 0, total, ones)

    def _of_padded(self, padded: Array) -> Array:
        def shifted(offset: tuple[int, ...]) -> Array:
            starts = [self.reach + step for step in offset]
            return padded[(slice(None), *(slice(at, at + side) for at, side in zip(starts, self.shape, strict=True)))]

        total = 0.0
        for squared, (first, *others) in self.rings.items():
            total = total + self.weights[squared] * sum(map(shifted, others), shifted(first))
        return total

    def _convolve(self, values: Array) -> Array:
        return self._of_padded(padded_samples(values, self.reach))

    def __call__(self, values: Array) -> Array:
        return self._convolve(values) * self.normaliser

    def transposed(self, values: Array) -> Array:
        return self._convolve(values * self.normaliser)


def project(values: Array, beta: np.ndarray, threshold: np.ndarray | float = 0.5) -> tuple[Array, Array]:
    """A tanh step that keeps 0 and 1, and its slope. Designs whose `beta` is zero stay as they are."""
    xp, steepness = module_of(values), np.maximum(beta, 1)
    below, above = np.tanh(steepness * threshold), np.tanh(steepness * (1 - threshold))
    middle, below, gain, steepness = (
        cast(per_design(own, values), values) for own in (threshold + 0 * below, below, 1 / (below + above), steepness)
    )
    step = xp.tanh(steepness * (values - middle))
    projected, slope = gain * (below + step), gain * steepness * (1 - step * step)
    if (beta > 0).all():
        return projected, slope
    is_on = per_design(beta > 0, values)
    return xp.where(is_on, projected, values), xp.where(is_on, slope, 1.0)


def _counted(job: Job, reach: int) -> np.ndarray:
    """The elements over which the filter takes its mean, on the padded grid.

    A member along the edge of the space is measured against the void beyond it. That must not erode it where it
    meets a load or a support. Without a least member size, limits let material reach all edges.
    """
    mesh = job.problem.mesh
    if not job.min_member:
        return np.pad(~mesh.void if job.is_limited else np.ones_like(mesh.void), reach)
    joints = np.pad(elements_of(mesh.loaded | mesh.held), reach)
    return np.pad(~mesh.void, reach) | ~within(joints, job.filter_radius)


def _on_plate(job: Job) -> np.ndarray:
    """The layers that need no support. With a least member size, the eroded design is the one that is printed.

    The design itself is then that one, thickened, so it reaches the plate from half a member above it.
    """
    layers = 1 if job.is_limited else max(1, round(job.min_member / 2))
    return Printer(job.problem.manufacturing).first_layers(job.problem.shape, layers)


class Printing(NamedTuple):
    printer: Printer
    is_chosen: Array  # the designs that went through it
    slopes: list[Layer]


@dataclass(frozen=True)
class Mapped:
    design: Array
    filtered: Array
    density: Array
    slope: Array  # d(density) / d(filtered), before printing
    printing: list[Printing]


class DesignMap:
    """`low` and `high` bound each density: both are 1 in a solid region, and 0 in a void one.

    Under the sensitivity filter the density is the design itself, and only the objective's gradient is filtered.
    It runs on NumPy, CuPy and torch, as `stack` does.
    """

    def __init__(self, jobs: Sequence[Job], stack: Array) -> None:
        bounds = [job.solid for job in jobs], [~job.problem.mesh.void for job in jobs]
        self.low, self.high = (cast(like(np.stack(own), stack), stack) for own in bounds)
        radii = [job.filter_radius for job in jobs]
        self.filter = ConeFilter(radii, stack, np.stack([_counted(job, reach_of(radii)) for job in jobs]))
        self.all_filter_density = all(job.filters_density for job in jobs)
        self.filters_density = per_design([job.filters_density for job in jobs], stack)
        mirrors = {
            -1 - at: [axis in job.problem.manufacturing.symmetry for job in jobs] for at, axis in enumerate(AXES)
        }
        self.mirrors = {axis: per_design(own, stack) for axis, own in mirrors.items() if any(own)}
        self.printers = {
            Printer(wanted): np.array([job.problem.manufacturing == wanted for job in jobs])
            for wanted in dict.fromkeys(job.problem.manufacturing for job in jobs)
            if wanted.overhang
        }
        self.printed_at = np.array([0.5 if job.is_limited else job.erosion for job in jobs])
        if self.printers:
            self.on_plate = cast(like(np.stack([_on_plate(job) for job in jobs]), stack), stack)

    def symmetric(self, values: Array) -> Array:
        """The mean with the mirror images. It is its own transpose."""
        xp = module_of(values)
        for axis, is_mirrored in self.mirrors.items():
            values = xp.where(is_mirrored, (values + xp.flip(values, (axis,))) / 2, values)
        return values

    def _by_filter(self, of_density: Array, of_sensitivity: Array) -> Array:
        if self.all_filter_density:
            return of_density
        return module_of(of_density).where(self.filters_density, of_density, of_sensitivity)

    def __call__(self, design: Array, beta: np.ndarray, threshold: np.ndarray | float = 0.5) -> Mapped:
        return self.projected(design, self.symmetric(self.filter(design)), beta, threshold)

    def projected(self, design: Array, filtered: Array, beta: np.ndarray, threshold: np.ndarray | float) -> Mapped:
        density, slope = project(filtered, beta, threshold)
        is_free = self.high - self.low
        density = self._by_filter(self.low + is_free * density, self.symmetric(design))
        printing = []
        for printer, has_it in self.printers.items():
            if (chosen := has_it & (threshold == self.printed_at)).any():
                printed, slopes = printer.printed(density, 1 - is_free * (1 - self.on_plate), 1 - self.high)
                printing.append(Printing(printer, per_design(chosen, density), slopes))
                density = module_of(density).where(printing[-1].is_chosen, printed, density)
        return Mapped(design, filtered, density, slope * is_free, printing)

    def pull_back(self, mapped: Mapped, gradient: Array) -> Array:
        """From a response's gradient in the density to its gradient in the design."""
        for printer, is_chosen, slopes in mapped.printing:
            gradient = module_of(gradient).where(is_chosen, printer.pull_back(slopes, gradient), gradient)
        return self._by_filter(
            self.filter.transposed(self.symmetric(gradient * mapped.slope)), self.symmetric(gradient)
        )

    def smoothed(self, mapped: Mapped, gradient: Array) -> Array:
        """The sensitivity filter, for the designs that use it."""
        if self.all_filter_density:
            return gradient
        filtered = self.filter(mapped.design * gradient) / module_of(gradient).maximum(mapped.design, SMALLEST_DIVISOR)
        return self._by_filter(gradient, self.symmetric(filtered))
