"""Runs SIMP on a list of configs, and checks every design by FE."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from rrae_gpu.config import Config
from rrae_gpu.device import map_on_cores, one_blas_thread, to_host
from rrae_gpu.errors import InputError
from rrae_gpu.fem.figures import assess
from rrae_gpu.outcomes import AsMade, Optimization, Outcome, Solve
from rrae_gpu.progress import progress_bar
from rrae_gpu.results import Result, Stacks
from rrae_gpu.solvers.backend import Backend
from rrae_gpu.topopt.jobs import Batch, Job, Progress
from rrae_gpu.topopt.simp import STEADY, Finished, Pace, run_jobs

GREY = 0.5  # of the mean of 4 x (1 - x), as a share of a uniform design's: a greyer start has no shape yet


def obstacle(config: Config) -> str | None:
    """Why a config cannot be optimized, if it cannot."""
    try:
        Job(config.problem, config.optimizer, limits=config.limits).uniform_density()
    except InputError as error:
        return str(error)
    return None


def impossible(config: Config | None, reason: str) -> Outcome:
    return Outcome(config, Solve(obstacle=reason), optimization=Optimization())


def _job(config: Config, start: np.ndarray | None, backend: Backend, is_polish: bool) -> Job:
    if start is None:
        return Job(config.problem, config.optimizer, None, False, config.limits, is_polish)
    is_shaped = is_polish or (start * (1 - start)).mean() < GREY * start.mean() * (1 - start.mean())
    return Job(config.problem, config.optimizer, backend.xp.asarray(start), bool(is_shaped), config.limits, is_polish)


def _closed(result: Result, jobs: list[Job], backend: Backend, tell: Callable[[str], None]) -> Result:
    """Designs under limits are taken on until their outlines or surfaces meet them. That runs on the host's cores."""
    due = [
        at for at, job in enumerate(jobs) if job.is_limited and job.limits.as_made and _is_formed(result.outcomes[at])
    ]
    if not due:
        return result
    from rrae_gpu.topopt.limited import closing, tightening  # import shapely

    def one(at: int) -> tuple[np.ndarray, AsMade, int]:
        has_free_edge = density[at].ndim == 2 and not jobs[at].problem.manufacturing.overhang
        close = closing.close if has_free_edge else tightening.close
        best, steps = close(jobs[at], result.configs[at], density[at], backend, tell)
        return best.density, best.as_made, steps

    density, optimizations = to_host(result.density).copy(), [outcome.optimization for outcome in result.outcomes]
    made: list[AsMade | None] = [None] * len(jobs)
    for at, (own, made[at], steps) in zip(
        due, map_on_cores(one, due, 1 if backend.device == "cpu" else None), strict=True
    ):
        density[at], old = own, optimizations[at] or Optimization()
        optimizations[at] = replace(old, iterations=old.iterations + steps)
    found = assess(result.configs, backend.xp.asarray(density), backend)
    notes = [outcome.notes for outcome in found.outcomes]
    for at in due:
        if (density[at] + jobs[at].problem.mesh.void).min() == 1:
            notes[at] += ("no lighter design than the solid part was found. A limit on compliance too may lead to one",)
    return found.with_parts(optimization=optimizations, as_made=made, notes=notes)


def _is_formed(outcome: Outcome) -> bool:
    return outcome.optimization is not None and (outcome.optimization.converged or outcome.optimization.is_polish)


def stream_designs(
    configs: Sequence[Config],
    backend: Backend,
    deliver: Callable[[list[int], Result], None],
    starts: np.ndarray | None = None,
    on_launch: Callable[[list[int], Batch], None] | None = None,
    is_polish: bool = False,
    tell: Callable[[str], None] = lambda news: None,
    pace: Pace = STEADY,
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
                volume=None if config.limits.by_figure() else config.optimizer.volume_fraction,
                is_polish=is_polish,
            )
            for at, config in enumerate(own)
        ]
        result = assess(own, finished.density, backend).with_parts(optimization=optimizations)
        deliver(finished.members, _closed(result, [jobs[member] for member in finished.members], backend, tell))

    def launched(members: list[int], batch: Batch) -> None:
        if batch.news:
            tell(batch.news)
        if on_launch:
            on_launch(members, batch)

    with one_blas_thread() if any(job.is_limited and job.limits.as_made for job in jobs) else nullcontext():
        run_jobs(jobs, backend, check, launched, pace)


def optimize_all(
    configs: Sequence[Config], backend: Backend, starts: np.ndarray | None = None, is_polish: bool = False
) -> Result:
    """All designs, on the host. An impossible member is named in its outcome and left empty."""
    backend.refuse_too_large(configs[0].shape, len(configs[0].problem.case_names))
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
        members = [configs[number] for number in possible]
        stream_designs(members, backend, collect, own_starts, None, is_polish, lambda news: advance(0, news))
    stacks = Stacks(density, stress, displacement if cases > 1 else displacement[:, 0])
    return Result(tuple(outcomes), stacks, backend=backend)
