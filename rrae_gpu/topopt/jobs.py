"""One optimization to run, and what every way of running a batch of them offers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Protocol

import numpy as np

from rrae_gpu.config import MOST_RADIUS, Optimizer
from rrae_gpu.device import Array
from rrae_gpu.errors import InputError
from rrae_gpu.problem.definition import Problem
from rrae_gpu.problem.limits import Limits
from rrae_gpu.problem.mesh import Meshes
from rrae_gpu.problem.qoi import refuse_wide_exclusion
from rrae_gpu.solvers.backend import Backend
from rrae_gpu.topopt.footings import with_footings

TOLERANCE = 1e-6  # of the solves inside the loop; at 1e-5, some designs leave top88's path
# Both loops read these. They are NumPy scalars because a kernel would round a plain float to float32 on CUDA.
BISECTION = np.float64(1e-3)  # relative width at which the search for the multiplier stops
LARGEST_MULTIPLIER, SMALLEST_MULTIPLIER = np.float64(1e9 * 2.0**60), np.float64(1e-40)
SMALLEST_DIVISOR = np.float64(1e-3)  # of the sensitivity filter
NEGLIGIBLE = np.float64(1e-300)
PROJECTED_VOLUME_ERROR = np.float64(5e-4)  # allowed at convergence, since projection's constraint is linearised
LIMITED_RADIUS = 3.0  # the least filter radius under limits, where a smaller one lets stress hide in jagged edges
LIMITED_START = 0.6
MEMBER_MARGIN = 1.1  # the grid's rounding takes a little off a member
# Among a solid's many elements, a few go on flipping under projection. So it has also settled if its compliance
# changed by less than this share over so many steps at the final steepness.
LEAST_GAIN, GAIN_STEPS = 5e-4, 20
FREE_BETA = 4  # above this steepness, the move limit shrinks in proportion


NO_LIMITS = Limits()


class Progress(IntEnum):
    NEW = 0
    RUNNING = 1
    STALLED = 2  # waits for a direct solve
    SOLVED = 3  # has had it
    CONVERGED = 4  # this and the following have stopped
    CAPPED = 5
    FAILED = 6


@dataclass(frozen=True)
class Job:
    problem: Problem
    settings: Optimizer
    start: Array | None = None  # a design, on the backend's device; a uniform grey if None
    is_shaped: bool = False  # the start is a design already, which projection's continuation would only blur
    limits: Limits = NO_LIMITS
    is_polish: bool = False  # only `max_iterations` steps were asked for

    @property
    def is_limited(self) -> bool:
        return bool(self.limits.by_figure())

    @property
    def min_member(self) -> float:
        """In elements, or zero."""
        return MEMBER_MARGIN * (self.problem.manufacturing.min_member or 0) / self.problem.domain.element_size

    @property
    def is_plain(self) -> bool:
        """Whether it asks for no more than compliance at a volume, under loads that the design does not change."""
        is_shaped = self.min_member or self.problem.manufacturing.symmetry or self.problem.manufacturing.overhang
        return not (self.is_limited or is_shaped or self.problem.heavy_cases)

    @property
    def is_projected(self) -> bool:
        return (
            self.settings.projection
            or self.is_limited
            or self.min_member > 0
            or bool(self.problem.manufacturing.overhang)
        )

    @property
    def filters_density(self) -> bool:
        return self.is_projected or self.settings.filter == "density"

    @property
    def filter_radius(self) -> float:
        return max(self.settings.filter_radius, self.min_member, LIMITED_RADIUS if self.is_limited else 0)

    @property
    def erosion(self) -> float:
        """The threshold of projection at which a member of `min_member` vanishes."""
        return 0.5 + (self.min_member / self.filter_radius) ** 2 / 4

    @property
    def final_beta(self) -> float:
        """Zero without projection."""
        return self.settings.projection_beta if self.is_projected else 0.0

    @property
    def least_gain(self) -> float:
        """Zero where only the change of the densities counts."""
        return LEAST_GAIN if self.is_projected and self.problem.domain.dim == 3 and self.settings.stop_change else 0.0

    @property
    def first_beta(self) -> float:
        return self.final_beta if self.is_shaped else min(1.0, self.final_beta)

    @cached_property
    def solid(self) -> np.ndarray:
        """The elements that stay solid. Where the outline's details matter, those that it would add are among them."""
        return (
            with_footings(self.problem, self.limits) if self.is_limited or self.min_member else self.problem.mesh.solid
        )

    def uniform_density(self) -> float:
        """The grey that meets the volume. Raises `InputError` if the job is impossible."""
        least, most, volume = self.solid.mean(), 1 - self.problem.mesh.void.mean(), self.settings.volume_fraction
        if self.filter_radius > (widest := MOST_RADIUS[self.problem.domain.dim]):
            raise InputError(f"manufacturing.min_member is past the limit of {int(widest / MEMBER_MARGIN)} elements.")
        if self.is_limited:
            if self.limits.peak_stress:
                refuse_wide_exclusion(self.problem)
            if not (self.solid.any() or self.problem.mesh.loaded.any()):
                raise InputError("Under its own weight alone, the lightest part is none. Add a load or a solid region.")
            if self.min_member and not self.limits.as_made:
                raise InputError("Under limits, manufacturing.min_member is met as made. Leave out limits.as_made.")
            return LIMITED_START
        if not least < volume <= most + 1e-12:
            raise InputError(
                f"A volume fraction of {volume:g} is impossible: with these regions it must be above {least:.4g} "
                f"and at most {most:.4g} of the whole grid."
            )
        return min(1.0, (volume - least) / (most - least))


class Batch(Protocol):
    """Jobs on one grid that fit in memory together. A design's result does not depend on the others."""

    progress: np.ndarray
    iterations: np.ndarray
    news: str  # of the first design, for a progress bar

    def __init__(self, jobs: Sequence[Job], backend: Backend) -> None: ...

    def advance(self, budget: int) -> None:
        """Take up to `budget` iterations on every design that has not stopped."""

    def density(self, members: np.ndarray) -> Array:
        """The current physical densities."""

    def history(self, members: np.ndarray) -> list[np.ndarray]:
        """For each design and iteration: the compliance before the update, and the largest change of the design."""


def as_stored(density: Array) -> Array:
    """In float32, and without denormal numbers, which are slow."""
    return (density * (density > 1e-30)).astype(np.float32, order="C")


def widest_move(move_limit: np.ndarray, beta: np.ndarray) -> np.ndarray:
    return move_limit * FREE_BETA / np.maximum(beta, FREE_BETA)


def first_design(jobs: Sequence[Job], backend: Backend) -> Array:
    xp, shape = backend.xp, jobs[0].problem.shape
    greys = [job.uniform_density() if job.start is None else 0.0 for job in jobs]
    design = xp.asarray(np.reshape(greys, (-1, *[1] * len(shape)))) * xp.ones(shape)
    for member, job in enumerate(jobs):
        if job.start is not None:
            design[member] = job.start
    solid, void = np.stack([job.solid for job in jobs]), np.stack([job.problem.mesh.void for job in jobs])
    return xp.minimum(xp.maximum(design, xp.asarray(solid)), xp.asarray(~void))


def load_scales(jobs: Sequence[Job], meshes: Meshes) -> tuple[np.ndarray, np.ndarray]:
    """Factors that give the forces a total of 1 and the weighted compliance, and the unit of that compliance.

    Optimizing in these units makes a design independent of the size of its loads and of its modulus. In 3D the largest
    nodal force is 1, as in top3d, whose search for the multiplier is then followed step for step.
    """
    count, cases = meshes.weights.shape
    forces, weights = meshes.forces.reshape(count, cases, meshes.grid.dim, -1), np.sqrt(meshes.weights)
    sizes = np.sqrt((forces * forces).sum(axis=2))
    total = ((sizes.sum(axis=2) if meshes.grid.dim == 2 else sizes.max(axis=2)) * weights).max(axis=1)
    stiffness = [job.problem.material.youngs_modulus * job.problem.domain.element_depth for job in jobs]
    return (weights / total[:, None]).reshape(count, cases, 1, *[1] * meshes.grid.dim), total**2 / stiffness
