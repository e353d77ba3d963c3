"""Spreads a sweep over Dask workers. Designs travel back over the network, so no file system is shared."""

from __future__ import annotations

import logging
import math
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from rrae_gpu import __version__
from rrae_gpu.config import Config
from rrae_gpu.device import array_module, cpu_threads
from rrae_gpu.errors import InputError, RraeError
from rrae_gpu.runs.members import Columns, run_members
from rrae_gpu.runs.store import Chunk, as_chunk, join
from rrae_gpu.topopt.selftest import optimizing_backend

TASK_ELEMENTS = {"cpu": 64_000, "cuda": 4_000_000}  # for each thread or GPU: about a second of work
CONNECT_SECONDS, WORKER_WAIT_SECONDS = 10, 3600
NO_WORKERS = (
    "The Dask workers did not start. Each one imports the main script, so a script must call sweep under "
    '`if __name__ == "__main__":`.'
)

Choice = tuple[str, str, int | str | None]  # the arguments of `optimizing_backend`

log = logging.getLogger(__name__)


def _distributed() -> Any:
    try:
        import distributed
    except ImportError:
        raise InputError('A cluster needs Dask. Install it with: pip install "dask[distributed]"') from None
    return distributed


def stop_if_a_worker_runs_the_script() -> None:
    """A new worker imports the main script. If that starts a sweep, the worker ends, and its parent says why."""
    if sys.modules.get("__mp_main__", sys.modules["__main__"]) is not sys.modules["__main__"]:
        raise SystemExit(1)


@contextmanager
def _same_environment() -> Iterator[None]:
    """Dask sets OMP_NUM_THREADS=1 and more in this process for its workers to inherit. Training would too."""
    before = dict(os.environ)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


def _local_cluster(workers: int, device: str) -> Any:
    """Workers on loopback. They share the cores, or take one GPU each."""
    distributed = _distributed()
    gpus = array_module(device).cuda.runtime.getDeviceCount() if device == "cuda" else 0
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(gpus)))).split(",")
    specifications = {}
    for number in range(workers):
        variables = {"NUMBA_NUM_THREADS": str(max(1, cpu_threads() // workers))}
        variables |= {"CUDA_VISIBLE_DEVICES": visible[number % gpus]} if gpus else {}
        options = {"nthreads": 1, "memory_limit": 0, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        specifications[number] = {
            "cls": distributed.Nanny,
            "options": options | {"env": variables, "silence_logs": logging.CRITICAL},
        }
    options = {"host": "127.0.0.1", "port": 0, "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    return distributed.SpecCluster(
        specifications, {"cls": distributed.Scheduler, "options": options}, silence_logs=logging.CRITICAL
    )


@contextmanager
def _connect(scheduler: Any, workers: int | None, device: str) -> Iterator[Any]:
    """A client for `scheduler`, which is an address or a client already, or for a new local cluster."""
    distributed = _distributed()
    if isinstance(scheduler, distributed.Client):
        yield scheduler
    elif workers:
        with ExitStack() as stack:
            stack.enter_context(_same_environment())
            try:
                cluster = stack.enter_context(_local_cluster(workers, optimizing_backend(device).device))
            except RuntimeError:
                raise InputError(NO_WORKERS) from None
            yield stack.enter_context(distributed.Client(cluster))
    else:
        try:
            client = distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise InputError(f"Cannot reach the Dask scheduler at {scheduler}: {error}") from None
        with client:
            yield client


def _describe_worker(device: str, solver: str) -> tuple[str, int, str]:
    backend = optimizing_backend(device, solver)
    return (
        __version__,
        TASK_ELEMENTS[backend.device] * (cpu_threads() if backend.device == "cpu" else 1),
        str(backend),
    )


def _work(values: dict[str, Any], indices: np.ndarray, parameters: Columns, choice: Choice) -> Chunk:
    chunks: list[Chunk] = []
    config = Config.from_tables(values)
    run_members(
        config,
        indices,
        parameters,
        optimizing_backend(*choice, len(config.shape)),
        lambda at, result: chunks.append(as_chunk(at, result)),
    )
    return join(chunks)


def _run_on(
    client: Any,
    config: Config,
    indices: np.ndarray,
    parameters: Columns,
    choice: Choice,
    deliver: Callable[[Chunk], None],
) -> str:
    """Deliver each design exactly once; Dask runs a lost worker's task again. Returns a description of the workers."""
    distributed = _distributed()
    try:
        if not client.nthreads():
            log.info("Waiting for a Dask worker to join.")
        client.wait_for_workers(1, timeout=WORKER_WAIT_SECONDS)
        release, elements, backend = client.submit(_describe_worker, *choice[:2], pure=False).result()
        if release != __version__:
            raise InputError(f"The workers have rrae-gpu {release}, and this machine has {__version__}.")
        slots = sum(client.nthreads().values())
        description = f"{len(client.nthreads())} Dask workers, {backend}"
        log.info("Using %s.", description)
        rounds = 1 if "CUDA" in backend else 4  # a GPU needs many designs at once; CPU workers need an even finish
        size = min(elements // math.prod(config.shape), 256 * elements // 64_000, -(-len(indices) // (rounds * slots)))
        size = max(1, size)
        values, groups = config.plain(), (indices[start : start + size] for start in range(0, len(indices), size))
        tasks = (
            client.submit(_work, values, at, {k: v[at] for k, v in parameters.items()}, choice, pure=False)
            for at in groups
        )
        running = distributed.as_completed(list(islice(tasks, 3 * slots)), loop=client.loop)
        for task in running:
            deliver(task.result())
            task.release()
            slots = max(1, sum(client.nthreads().values()))  # workers come and go
            running.update(list(islice(tasks, max(0, 3 * slots - running.count()))))
    except ImportError as error:
        raise InputError(f"A Dask worker cannot import {error.name}. Install rrae-gpu on every worker.") from None
    except (distributed.KilledWorker, distributed.CancelledError, OSError) as error:
        raise RraeError(f"The Dask cluster failed: {error} Finished designs are kept; run the command again.") from None
    return description


@dataclass(frozen=True)
class Cluster:
    """A scheduler's address or client, or a number of local workers, and where each worker is to run."""

    scheduler: Any
    workers: int | None
    device: str
    solver: str
    memory: int | str | None

    def optimize(
        self, config: Config, indices: np.ndarray, parameters: Columns, deliver: Callable[[Chunk], None]
    ) -> str:
        with _connect(self.scheduler, self.workers, self.device) as client:
            return _run_on(client, config, indices, parameters, (self.device, self.solver, self.memory), deliver)
