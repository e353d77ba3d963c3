"""`sweep`: optimize a family of designs, store them, and hand them to training."""

from __future__ import annotations

import logging
import math
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from rrae_gpu.config import FEWEST_TO_TRAIN, Config
from rrae_gpu.config_files import CHANGEABLE, Source, read_config
from rrae_gpu.device import Array, has_nvidia_driver, to_host
from rrae_gpu.errors import InputError
from rrae_gpu.formats import pictures
from rrae_gpu.formats.files import write_bytes
from rrae_gpu.memory import free_memory, release_memory
from rrae_gpu.outcomes import Record
from rrae_gpu.overrides import Settings
from rrae_gpu.problem.qoi import line_elements
from rrae_gpu.progress import progress_bar
from rrae_gpu.results import Result
from rrae_gpu.runs.board import Board
from rrae_gpu.runs.cluster import Cluster, stop_if_a_worker_runs_the_script
from rrae_gpu.runs.folder import DESIGNS, METRICS, REPORT, Folder
from rrae_gpu.runs.growing import grown_parameters, keep_designs
from rrae_gpu.runs.members import Columns, member_config, run_members
from rrae_gpu.runs.problems import with_problem_fields
from rrae_gpu.runs.run import Run
from rrae_gpu.runs.sampling import sample
from rrae_gpu.runs.store import FIELDS, Chunk, Parts, as_chunk, read_designs, write_designs
from rrae_gpu.solvers.backend import Backend
from rrae_gpu.solvers.selection import device_for
from rrae_gpu.topopt.jobs import Batch, Progress
from rrae_gpu.topopt.selftest import optimizing_backend

ROUND, ROUND_ELEMENTS = 4096, 100_000_000  # bound the designs whose configs and meshes are in memory together
GROWS = ".grows"  # marks a replacement that holds the old run's designs
WATCHED = 6  # designs that TensorBoard follows
LOG_EVERY = 10  # iterations
MOST_POINTS = 2000  # of a chart over the designs; TensorBoard shows 1,000

log = logging.getLogger(__name__)


class Watcher:
    """Logs a few designs' compliance, change and picture while they are optimized."""

    def __init__(self, board: Board, count: int) -> None:
        self.board = board
        self.logged = dict.fromkeys(np.linspace(0, count - 1, WATCHED).astype(int).tolist(), 0)

    def __call__(self, indices: np.ndarray, batch: Batch) -> None:
        for position in np.flatnonzero(np.isin(indices, list(self.logged))):
            index = int(indices[position])
            done, name, member = int(batch.iterations[position]), f"design {index}", np.array([position])
            least = 1 if batch.progress[position] >= Progress.CONVERGED else LOG_EVERY
            if done >= self.logged[index] + least:
                rows = list(enumerate(batch.history(member)[0].tolist(), 1))[self.logged[index] :]
                self.board.scalars({step: {f"compliance/{name}": c, f"change/{name}": d} for step, (c, d) in rows})
                self.board.image(
                    f"density/{name}", pictures.designs(to_host(batch.density(member)), pictures.TINY)[0], done
                )
                self.logged[index] = done


def _optimize_here(
    config: Config,
    todo: np.ndarray,
    parameters: Columns,
    backend: Backend,
    keeps: bool,
    store: Callable[[Chunk], None],
    on_launch: Callable[[np.ndarray, Batch], None],
) -> dict[str, Array] | None:
    """With `keeps`, the fields also stay on the device for training, if there is room."""
    shape = (len(todo), *config.shape)
    fits = 8 * math.prod(shape) <= (backend.memory or free_memory(backend.device)) // 4
    kept = {name: backend.xp.zeros(shape, np.float32) for name in FIELDS} if keeps and fits else None

    def deliver(indices: np.ndarray, result: Result) -> None:
        for name, array in (kept or {}).items():
            array[backend.xp.asarray(indices)] = getattr(result.stacks, name)
        store(as_chunk(indices, result))

    size = min(ROUND, ROUND_ELEMENTS // math.prod(config.shape))
    for indices in (todo[start : start + size] for start in range(0, len(todo), size)):
        own = {key: column[indices] for key, column in parameters.items()}
        run_members(config, indices, own, backend, deliver, on_launch)
    release_memory(backend.device)
    return kept


def _make_designs(
    folder: Folder, config: Config, parameters: Columns, backend: Backend, cluster: Cluster | None, keeps: bool
) -> tuple[Record, dict[str, Array] | None]:
    """Write designs.h5. Returns facts for the metrics, and the fields if they are still on the device."""
    started, count = time.perf_counter(), config.sweep.train + config.sweep.test
    parts, board = Parts(folder / "parts", config.shape), Board(folder / "tensorboard")
    todo, kept, used = np.setdiff1d(np.arange(count), parts.finished()), None, str(backend)
    is_resumed = len(todo) < count
    log.info("Optimizing %d designs%s.", len(todo), f" ({count - len(todo)} are done already)" if is_resumed else "")
    with progress_bar("Optimizing", count, count - len(todo)) as advance, parts.flushing():

        def store(chunk: Chunk) -> None:
            parts.add(chunk)
            advance(len(chunk["index"]))

        if cluster:
            used = cluster.optimize(config, todo, parameters, store)
        else:
            log.info("Using %s.", backend)
            watch = Watcher(board, count)
            kept = _optimize_here(config, todo, parameters, backend, keeps and not is_resumed, store, watch)
    columns = {"is_test": np.arange(count) >= config.sweep.train, **parameters}
    chunks = parts.stored()
    if config.sweep.is_random:
        chunks = (with_problem_fields(chunk, config, parameters, backend) for chunk in chunks)
    write_designs(folder / DESIGNS, chunks, config.shape, columns)
    figures, charted = (
        read_designs(folder / DESIGNS, config.shape, count, with_fields=False),
        ("compliance", "iterations"),
    )
    shown = range(0, count, math.ceil(count / MOST_POINTS))
    board.scalars({at: {f"finished/{name}": figures[name][at] for name in charted} for at in shown})
    # A resumed sweep's time covers only part of the designs, so it is not kept.
    return {"backend": used, "seconds": {} if is_resumed else {"optimize": time.perf_counter() - started}}, kept


def _differences(config: Config, folder: Folder) -> list[str]:
    """`over_void` changes no design, but only whether it is refused."""
    return [key for key in config.differences(folder.read_config()) if not key.endswith(".over_void")]


def _is_resumable(folder: Folder, config: Config) -> bool:
    try:
        return not _differences(config, folder)
    except InputError:
        return False


def _with_stored_recipe(config: Config, folder: Folder) -> Config:
    """A config that names no recipe goes on with the run's own."""
    if "recipe" in config.model.model_fields_set or not folder.is_run:
        return config
    return config.changed({"model.recipe": folder.read_config().model.recipe})


def _grows(folder: Folder, config: Config) -> bool:
    if not (folder.is_run and (folder / DESIGNS).exists()):
        return False
    return _differences(config, folder) == ["sweep.train"] and config.sweep.train > folder.read_config().sweep.train


def _growing_site(old: Run, config: Config) -> Folder:
    site = old.folder.replacement
    if not (_is_resumable(site, config) and (site / GROWS).exists()):
        old.folder.discard_replacement()
        keep_designs(old, site, config)
        write_bytes(site / GROWS, b"")
        site.write_config(config)
    return site


def _site(folder: Folder, config: Config, overwrite: bool) -> Folder:
    """Where to build: in the folder itself, or beside what it holds, which then stays until the new run is whole."""
    if folder.is_run and not overwrite:
        if changed := _differences(config, folder):
            advice = "Choose another --out, or pass --overwrite to replace it."
            if all(key.startswith(CHANGEABLE) for key in changed):
                advice = "To keep its designs and change only these, use `rrae-gpu train` with --set and --overwrite."
            raise InputError(f"{folder.path} holds a run with other settings for {', '.join(changed)}. {advice}")
        if DESIGNS not in folder.contents() and (others := {METRICS, REPORT} & set(folder.contents())):
            raise InputError(f"{folder.path} holds {min(others)} without its designs. Pass --overwrite to replace it.")
        return folder
    if _is_resumable(folder.replacement, config) and not (folder.replacement / GROWS).exists():
        return folder.replacement
    folder.discard_replacement()
    site = folder.replacement if overwrite else folder
    site.write_config(config)
    return site


def _with_settings(source: Source, settings: Settings) -> Config:
    """A key that `settings` gives one value is no longer varied, unless they also set what is varied."""
    config = read_config(source, settings)
    fixed = [key for key in config.sweep.vary if key in settings]
    if not fixed or any(key == "sweep" or key.startswith("sweep.vary") for key in settings):
        return config
    if len(fixed) == len(config.sweep.vary):
        raise InputError(f"With {fixed[0]} set to one value, the sweep varies nothing. Set sweep.vary.{fixed[0]}.")
    log.info("The sweep no longer varies %s.", ", ".join(fixed))
    return config.changed({"sweep.vary": {key: ends for key, ends in config.sweep.vary.items() if key not in fixed}})


def _refuse_bad_sweep(config: Config, parameters: Columns, trains: bool) -> None:
    line_elements(config.problem)
    if trains and config.sweep.train < FEWEST_TO_TRAIN:
        raise InputError(f"Training needs at least {FEWEST_TO_TRAIN} designs. Raise sweep.train, or pass --no-train.")
    tried = np.linspace(0, config.sweep.train + config.sweep.test - 1, 200).astype(int)
    if all(isinstance(member_config(config, parameters, at), str) for at in tried):
        raise InputError(f"No design of this sweep is possible. {member_config(config, parameters, 0)}")


def _device_here(config: Config, device: str, trains: bool, scheduler: Any, workers: int | None) -> str:
    """A scheduler may have GPUs where this process has none. Many tiny designs are done before CUDA has started."""
    if scheduler is not None and device == "cuda":
        return "auto"
    size = (1, config.sweep.train + config.sweep.test, *config.shape)
    return device if trains or workers else device_for(device, size)


def sweep(
    config: Source = None,
    out: str | os.PathLike[str] | None = None,
    *,
    train: bool = True,
    settings: Settings | None = None,
    seed: int | None = None,
    overwrite: bool = False,
    device: str = "auto",
    solver: str = "auto",
    memory: int | str | None = None,
    scheduler: Any = None,
    workers: int | None = None,
) -> Run:
    """Optimize every design of a config's sweep, train on them, and score and report the result.

    Without a config, this is the paper's study. Called again, it resumes, and with a larger `sweep.train`
    it grows. `scheduler` is the address of a Dask scheduler or a `distributed.Client`; `workers` starts a local
    cluster instead.
    """
    if workers is not None:
        stop_if_a_worker_runs_the_script()
        if workers < 1 or scheduler is not None:
            raise InputError("Give either --scheduler, or --workers with a number of at least 1.")
    name = Path(config).stem if isinstance(config, str | os.PathLike) else None
    seeds = {} if seed is None else {"sweep.seed": seed, "model.seed": seed}
    config = _with_settings(config, {**(settings or {}), **seeds})
    folder, parameters = Folder(Path(out or f"runs/{name or config.problem.preset}")), sample(config)
    _refuse_bad_sweep(config, parameters, train)
    backend = optimizing_backend(
        _device_here(config, device, train, scheduler, workers), solver, memory, len(config.shape)
    )
    backend.refuse_too_large(config.shape, len(config.problem.case_names))
    cluster = Cluster(scheduler, workers, device, solver, memory) if scheduler is not None or workers else None
    folder.refuse_foreign_files()
    with folder.locked():
        config, kept = config if overwrite else _with_stored_recipe(config, folder), None
        if not overwrite and _grows(folder, config):
            old = Run(folder.path, backend)
            if old.has_models and not train:
                raise InputError(f"Growing {folder.path} would discard its models. Leave out --no-train.")
            parameters, site = grown_parameters(old, config), _growing_site(old, config)
        else:
            site = _site(folder, config, overwrite)
        facts: Record = {}
        if not (site / DESIGNS).exists():
            facts, kept = _make_designs(site, config, parameters, backend, cluster, train)
        site.remove("parts")
        run = Run(site.path, backend)
        run.complete(facts, train, kept)
        if site != folder:
            site.remove(GROWS)
            folder.swap_in_replacement()
            run = Run(folder.path, backend)
    return Run(folder.path, backend, is_auto=True) if device == "auto" and has_nvidia_driver() else run
