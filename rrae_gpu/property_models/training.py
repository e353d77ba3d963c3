"""`properties`: trains and stores the stiffness and strength models."""

from __future__ import annotations

import io
import logging
import math
import time
from pathlib import Path

import numpy as np
from PIL import Image

from rrae_gpu.errors import InputError
from rrae_gpu.fem.selftest import analysis_backend
from rrae_gpu.formats.files import write_bytes
from rrae_gpu.formats.reading import PathLike
from rrae_gpu.models.torch_state import torch_defaults
from rrae_gpu.models.training import seeded
from rrae_gpu.outcomes import Record
from rrae_gpu.property_models.curve_files import CurveOptions
from rrae_gpu.property_models.networks import MODELS, PropertyModels, padding_for
from rrae_gpu.property_models.predicting import Properties
from rrae_gpu.property_models.skeletons import skeleton_nodes, stiffness_and_strength
from rrae_gpu.property_models.structures import MOST_NODES, TARGETS, Structures
from rrae_gpu.property_models.table import read_training_table
from rrae_gpu.report import plots
from rrae_gpu.report.page import render
from rrae_gpu.report.parity import parity_figure, property_section
from rrae_gpu.runs.folder import PROPERTIES, REPORT, Folder
from rrae_gpu.runs.loading import torch_device
from rrae_gpu.runs.monitor import FolderMonitor
from rrae_gpu.runs.records import read_json
from rrae_gpu.runs.run import Run
from rrae_gpu.runs.stored import StoredField
from rrae_gpu.runs.training import report_again
from rrae_gpu.runs.weights import save_tensors
from rrae_gpu.solvers.backend import Backend

FEWEST_STRUCTURES, MOST_PLOTTED, CHUNK_ELEMENTS = 10, 500, 1_000_000

log = logging.getLogger(__name__)


def run_structures(run: Run) -> Structures:
    """A run's usable designs whose thresholded shape has a load path."""
    if run.config.sweep.is_random:
        raise InputError("Stiffness and strength are learned under one kind of load, and this run's loads are random.")
    rows, keys = np.flatnonzero(run.columns["ok"]), list(run.config.sweep.vary)
    stored = StoredField(run, "density")
    nodes: list[np.ndarray] = []
    found, size = [np.zeros((0, 2))], max(1, CHUNK_ELEMENTS // math.prod(run.config.shape))
    for at in (rows[start : start + size] for start in range(0, len(rows), size)):
        problems = [config.problem for config in run.configs(at)]
        density = stored[at]
        found.append(stiffness_and_strength(problems, density, run.backend))
        nodes += map(skeleton_nodes, problems, density)
    targets = np.concatenate(found)
    kept = np.flatnonzero(np.isfinite(targets).all(axis=1))
    if len(kept) < len(rows):
        log.warning("%d designs are left out, because their thresholded shape has no load path.", len(rows) - len(kept))
    parameters = np.column_stack([run.columns[key][rows[kept]] for key in keys])
    return Structures(keys, parameters, [nodes[at] for at in kept], targets[kept])


def _score(kind: str, found: np.ndarray, true: np.ndarray, validation_loss: float) -> Record:
    variance, squared = true.var(axis=0), ((found - true) ** 2).mean(axis=0)
    r2 = [
        1 - error / spread if spread > 0 else None
        for error, spread in zip(squared.tolist(), variance.tolist(), strict=True)
    ]
    mae = abs(found - true).mean(axis=0).tolist()
    return {
        "model": kind,
        "r2": dict(zip(TARGETS, r2, strict=True)),
        "mae": dict(zip(TARGETS, mae, strict=True)),
        "validation_loss": validation_loss,
    }


def _train(folder: Folder, data: Structures, seed: int, backend: Backend, from_run: bool) -> None:
    if len(data) < FEWEST_STRUCTURES:
        raise InputError(f"Training needs at least {FEWEST_STRUCTURES} structures, and there are {len(data)}.")
    if (most := max(map(len, data.nodes))) > MOST_NODES:
        raise InputError(f"A structure has {most:,} nodes, past the limit of {MOST_NODES:,}.")
    tenth, started = round(len(data) / 10), time.perf_counter()
    test, validation, train = np.split(np.random.default_rng(seed).permutation(len(data)), [tenth, 2 * tenth])
    monitor = FolderMonitor(folder, f"{data.fingerprint()} {seed}")
    with seeded(seed):
        models = PropertyModels(len(data.names), padding_for(data.nodes)).to(torch_device(backend))
    log.info("Training four property models on %d structures.", len(train))
    losses = models.learn(data.parameters, data.nodes, data.targets, train, validation, seed, monitor)
    found = {kind: models.predict(kind, data.parameters[test], [data.nodes[at] for at in test]) for kind in MODELS}
    stored: Record = {
        "names": data.names,
        "ranges": np.stack([data.parameters.min(0), data.parameters.max(0)], axis=1).tolist(),
        "padding": models.padding,
        "best": min(losses, key=losses.__getitem__),
        "seed": seed,
        "fingerprint": data.fingerprint(),
        "from_run": from_run,
        "split": {"train": len(train), "validation": len(validation), "test": len(test)},
        "seconds": time.perf_counter() - started,
        "scores": [_score(kind, found[kind], data.targets[test], losses[kind]) for kind in MODELS],
        "parity": {
            key: values[:MOST_PLOTTED].tolist() for key, values in {"true": data.targets[test], **found}.items()
        },
    }
    figures = {
        f"{s['model']}/test {kind} {name}": s[kind][name]
        for s in stored["scores"]
        for kind in ("r2", "mae")
        for name in TARGETS
    }
    monitor.board.scalars({0: {tag: value for tag, value in figures.items() if value is not None}})
    monitor.board.image("properties/parity", np.asarray(Image.open(io.BytesIO(plots.as_png(parity_figure(stored))))), 0)
    save_tensors(folder / PROPERTIES, models.state_dict(), stored)
    monitor.discard()


def _train_on_run(run: Run, seed: int, backend: Backend) -> None:
    with run.folder.locked():
        run.refuse_if_replaced(with_config=True)
        _train(run.folder, run_structures(run), seed, backend, from_run=True)
        run.complete({}, trains=False)
        report_again(run)


def _train_on_table(folder: Folder, table: Structures, title: str, seed: int, backend: Backend) -> None:
    if folder.is_run or (not (folder / PROPERTIES).exists() and (folder / REPORT).exists()):
        raise InputError(f"{folder.path} already holds other results. Choose another --out.")
    with folder.locked():
        _train(folder, table, seed, backend, from_run=False)
        write_bytes(folder / REPORT, render(title, [property_section(read_json(folder / PROPERTIES))]))


@torch_defaults()
def properties(
    source: Run | PathLike,
    *,
    out: PathLike | None = None,
    strain_column: str | None = None,
    stress_column: str | None = None,
    load_column: str | None = None,
    area: float | None = None,
    gauge_length: float | None = None,
    seed: int | None = None,
    overwrite: bool = False,
    device: str = "auto",
    solver: str = "auto",
) -> Properties:
    """Train the four stiffness and strength models on a run or a CSV table, or reuse the saved ones.

    A run keeps them in its own folder. A table's go to `out`, by default `TABLE.properties` beside it; that
    folder can be the `source` later. `strain_column` to `gauge_length` are for its curves, as in `read_curve`.
    """
    backend, path = analysis_backend(device, solver), source.path if isinstance(source, Run) else Path(source)
    options = CurveOptions(strain_column, stress_column, load_column, area, gauge_length)
    if path.is_dir() and Folder(path).is_run and len(Folder(path).read_config().shape) == 3:
        raise InputError("The stiffness and strength models are for 2D only.")
    table = None if path.is_dir() else read_training_table(path, options)
    if out is not None and table is None:
        raise InputError("--out is for a table's models. A run keeps them in its own folder.")
    folder = Folder(path if table is None else Path(out or path.with_suffix(".properties")))
    if (folder / PROPERTIES).exists() and not overwrite:
        saved = Properties(folder, backend)
        if seed not in (None, saved.stored["seed"]) or (table and table.fingerprint() != saved.stored["fingerprint"]):
            raise InputError(
                f"{folder.path} holds models from other data or another seed. Pass --overwrite to replace them."
            )
        return saved
    if table:
        _train_on_table(folder, table, path.name, seed or 0, backend)
    else:
        _train_on_run(source if isinstance(source, Run) else Run(path, backend), seed or 0, backend)
    return Properties(folder, backend)
