"""Closes the loop on the part as made where its edge cannot be moved freely: in 3D, and under a limit on overhang.

The design is formed on, and wherever the check finds too much, the grid is allowed that much less.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from rrae_gpu.cad.making import Shape
from rrae_gpu.config import Config
from rrae_gpu.device import to_host
from rrae_gpu.fem.figures import assess
from rrae_gpu.outcomes import usage
from rrae_gpu.solvers.backend import Backend
from rrae_gpu.topopt.jobs import Job, as_stored
from rrae_gpu.topopt.limited.attempts import Attempt, best_of
from rrae_gpu.topopt.limited.forming import STEPS, FormingBatch
from rrae_gpu.topopt.limited.lagrangian import COMPLIANCE, DISPLACEMENT

ROUNDS, STEPS_EACH = 6, 50
AIM = 0.95  # of the stress limit
WHOLE_AIM = 0.985  # of the others
LEAST_SHARE = 0.6  # in one round
THICKENINGS = (0.25, 0.5, 1.0)  # in elements
COLUMNS = {"max_displacement": DISPLACEMENT, "displacement_at": DISPLACEMENT, "compliance": COMPLIANCE}


@dataclass(frozen=True)
class Round(Attempt):
    stress: np.ndarray | None  # as made, for each case and element

    @classmethod
    def of(cls, config: Config, density: np.ndarray, backend: Backend) -> Round:
        density = as_stored(density)
        found = Shape.of(config, density).examine(backend)
        return cls(config, density, assess([config], density[None], backend).outcomes[0], found.as_made, found.stress)


def _largest_nearby(stress: np.ndarray) -> np.ndarray:
    return ndimage.maximum_filter(stress, (1, *[3] * (stress.ndim - 1)))


def _tighten(batch: FormingBatch, last: Round) -> None:
    lagrangian, limits = batch.lagrangian, last.config.limits.by_figure()
    measured = lagrangian.measure(batch.densities)
    for name in limits.keys() & COLUMNS.keys():
        if (used := last.usages[name]) > 1:
            share = max(LEAST_SHARE, WHOLE_AIM / used) * measured.worst[0, COLUMNS[name]]
            lagrangian.allowed[0, COLUMNS[name]] = min(share, lagrangian.allowed[0, COLUMNS[name]])
    if "peak_stress" in limits and last.stress is not None:
        used = last.stress / last.stress.max() * usage(last.as_made, "peak_stress", limits["peak_stress"])
        shares = (AIM / _largest_nearby(used).clip(AIM)).clip(LEAST_SHARE)
        allowed, on_grid = to_host(lagrangian.allowed_stress)[0], _largest_nearby(to_host(measured.stress)[0])
        allowed = np.where(shares < 1, shares * on_grid.clip(LEAST_SHARE * allowed, allowed), allowed)
        lagrangian.allowed_stress[0] = batch.xp.asarray(allowed)


def _thickened(job: Job, density: np.ndarray, elements: float) -> np.ndarray:
    grown = ndimage.grey_dilation(density, footprint=ndimage.generate_binary_structure(density.ndim, 1))
    return np.minimum(grown, density + elements * grown) * ~job.problem.mesh.void


def close(
    job: Job, config: Config, density: np.ndarray, backend: Backend, tell: Callable[[str], None]
) -> tuple[Attempt, int]:
    """The best design found from a formed one, and the further steps that it took. A last resort is to thicken it."""
    best, steps = Round.of(config, density, backend), 0
    if not (best.passes or job.is_polish):
        batch, last = FormingBatch([replace(job, start=backend.xp.asarray(density), is_shaped=True)], backend), best
        for number in range(ROUNDS):
            _tighten(batch, last)
            batch.go_on(STEPS_EACH) if number else batch.advance(STEPS + 1)
            last = Round.of(config, to_host(batch.densities)[0], backend)
            best, steps = best_of(best, last), int(batch.iterations[0])
            tell(last.news(number + 1))
            if last.passes or last.stress is None:
                break
    thin = best.density
    for elements in THICKENINGS:
        if not best.passes:
            best = best_of(best, Round.of(config, _thickened(job, thin, elements), backend))
    return best, steps
