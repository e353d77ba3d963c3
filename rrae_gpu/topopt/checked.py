"""Runs SIMP on a list of configs, and checks every design by FE."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from rrae_gpu.config import Config
from rrae_gpu.device import to_host
from rrae_gpu.errors import InputError
from rrae_gpu.fem.figures import assess
from rrae_gpu.outcomes import Optimization, Outcome, Solve
from rrae_gpu.progress import progress_bar
from rrae_gpu.results import Result, Stacks
from rrae_gpu.solvers.backend import Backend
from rrae_gpu.topopt.jobs import Batch, Job, Progress
from rrae_gpu.topopt.simp import Finished, run_jobs

GREY = 0.5  # of the mean of 4 x (1 - x), as a share of a uniform design's: a greyer start has no shape yet


def obstacle(config: Config) -> str | None:
    """Why a config cannot be optimized, if it cannot."""
    try:
        Job(config.problem, config.optimizer).uniform_density()
    except InputError as error:
        return str(error)
    return None


def impossible(config: Config | None, reason: str) -> Outcome:
    return Outcome(config, Solve(obstacle=reason), optimization=Optimization())


def _job(config: Config, start: np.ndarray | None, backend: Backend, is_polish: bool) -> Job:
    if start is None:
        return Job(config.problem, config.optimizer)
    is_shaped = is_polish or (start * (1 - start)).mean() < GREY * start.mean() * (1 - start.mean())
    return Job(config.problem, config.optimizer, backend.xp.asarray(start), bool(is_shaped))


def stream_designs(
    configs: Sequence[Config],
    backend: Backend,
    deliver: Callable[[list[int], Result], None],
    starts: np.ndarray | None = None,
    on_launch: Callable[[list[int], Batch], None] | None = None,
    is_polish: bool = False,
) -> None:
    """Hand `deliver` the positions and results of designs as they finish, with arrays on the backend's device."""
    jobs = [_job(c, None if starts is None else starts[number], backend, is_polish) for number, c in enumerate(configs)]

    def check(finished: Finished) -> None:
        own = [configs[member] for member in finished.members]
        optimizations = [
            Optimization(
                iterations=int(finished.iterations[at]),
                converged=bool(finished.progress[at] == Progress.CONVERGED),
                history=finished.history[at],
                broke_down=bool(finished.progress[at] == Progress.FAILED),
                volume=config.optimizer.volume_fraction,
                is_polish=is_polish,
            )
            for at, config in enumerate(own)
        ]
        deliver(finished.members, assess(own, finished.density, backend).with_parts(optimization=optimizations))

    run_jobs(jobs, backend, check, on_launch)


def optimize_all(
    configs: Sequence[Config], backend: Backend, starts: np.ndarray | None = None, is_polish: bool = False
) -> Result:
    """All designs, on the host. An impossible member is named in its outcome and left empty."""
    reasons = [obstacle(config) for config in configs]
    possible = [number for number, reason in enumerate(reasons) if reason is None]
    if not possible:
        raise InputError(str(reasons[0]))
    grid, count = configs[0].problem.grid, len(configs)
    cases, vectors = max(len(config.problem.case_names) for config in configs), (*grid.node_shape, grid.dim)
    density, stress = np.zeros((count, *grid.shape)), np.zeros((count, *grid.shape))
    displacement = np.zeros((count, cases, *vectors))
    outcomes = [impossible(config, str(reason)) for config, reason in zip(configs, reasons, strict=True)]

    def collect(members: list[int], part: Result) -> None:
        numbers = [possible[member] for member in members]
        density[numbers], stress[numbers] = to_host(part.density), to_host(part.von_mises)
        moved = to_host(part.displacement).reshape(len(numbers), -1, *vectors)
        displacement[numbers, : moved.shape[1]] = moved
        for number, outcome in zip(numbers, part.outcomes, strict=True):
            outcomes[number] = outcome
        advance(len(members))

    with progress_bar("Optimizing", len(possible)) as advance:
        own_starts = None if starts is None else starts[possible]
        stream_designs([configs[number] for number in possible], backend, collect, own_starts, is_polish=is_polish)
    stacks = Stacks(density, stress, displacement if cases > 1 else displacement[:, 0])
    return Result(tuple(outcomes), stacks, backend=backend)
