"""Drives a batch of optimizations to their ends. Each design stops by itself."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

import numpy as np

from rrae_gpu.device import Array, in_background
from rrae_gpu.solvers.backend import Backend
from rrae_gpu.topopt.fused.batch import FusedBatch
from rrae_gpu.topopt.jobs import Batch, Job, Progress, as_stored
from rrae_gpu.topopt.staged import StagedBatch

FAST_PATHS: dict[str, type[Batch]] = {"multigrid": FusedBatch}  # by solver
MOST_PER_LAUNCH = 40
HAND_OVER_SECONDS = 2.0  # finished designs of a group wait this long for others to join them


@dataclass(frozen=True)
class Pace:
    """The size of launches."""

    first_work: int = 2_000_000  # elements times iterations
    seconds: float = 0.25  # Ctrl-C waits for a launch, and a display's watchdog kills one of 2 s


STEADY = Pace()


@dataclass(frozen=True)
class Finished:
    """Designs that have stopped, by their position in the list of jobs."""

    members: list[int]
    density: Array  # on the backend's device, and rounded to float32 as it is stored
    iterations: np.ndarray
    progress: np.ndarray
    history: list[np.ndarray]


def batch_type(job: Job, backend: Backend) -> type[Batch]:
    if job.is_limited:
        from rrae_gpu.topopt.limited.forming import FormingBatch  # imports shapely

        return FormingBatch
    return FAST_PATHS.get(backend.solver, StagedBatch) if job.is_plain else StagedBatch


def _finished(batch: Batch, positions: np.ndarray, members: list[int]) -> Finished:
    density = as_stored(batch.density(positions))
    return Finished(members, density, batch.iterations[positions], batch.progress[positions], batch.history(positions))


def next_budget(budget: int, seconds: float, pace: Pace = STEADY) -> int:
    """The iterations of the next launch, given how long the last took. It grows by steps, since designs harden."""
    return max(1, min(MOST_PER_LAUNCH, 4 * budget, int(budget * pace.seconds / max(seconds, 1e-9))))


def run_jobs(
    jobs: Sequence[Job],
    backend: Backend,
    on_finished: Callable[[Finished], None],
    on_launch: Callable[[list[int], Batch], None] | None = None,
    pace: Pace = STEADY,
) -> None:
    """Optimize `jobs`, which share one grid. On a CPU, the callbacks run in the threads that do the work.

    On CUDA, `on_finished` has a thread of its own, so that the GPU goes on while designs are checked and stored.
    A design's result depends on neither its batch, nor the launch lengths, nor the number of threads.
    """
    shape, handed_over, stop = jobs[0].problem.shape, np.zeros(len(jobs), bool), threading.Event()

    def run_group(kind: type[Batch], of_kind: np.ndarray, group: slice) -> None:
        members = of_kind[group][~handed_over[of_kind[group]]]
        if not len(members):
            return
        batch, since = kind([jobs[member] for member in members], backend), time.monotonic()
        budget = max(1, min(MOST_PER_LAUNCH, pace.first_work // (math.prod(shape) * len(members))))
        while not handed_over[members].all() and not stop.is_set():
            started = time.perf_counter()
            batch.advance(budget)
            budget = next_budget(budget, time.perf_counter() - started, pace)
            if on_launch:
                on_launch(members.tolist(), batch)
            has_stopped = batch.progress >= Progress.CONVERGED
            new = np.flatnonzero(has_stopped & ~handed_over[members])
            if len(new) and (has_stopped.all() or time.monotonic() - since > HAND_OVER_SECONDS):
                hand_over(_finished(batch, new, members[new].tolist()))
                handed_over[members[new]], since = True, time.monotonic()

    kinds, cases = [batch_type(job, backend) for job in jobs], max(len(job.problem.case_names) for job in jobs)
    try:
        with in_background(on_finished) if backend.device == "cuda" else nullcontext(on_finished) as hand_over:
            for kind in dict.fromkeys(kinds):
                of_kind = np.flatnonzero([own is kind for own in kinds])
                backend.groups(len(of_kind), shape, cases).run(partial(run_group, kind, of_kind))
    finally:
        stop.set()
