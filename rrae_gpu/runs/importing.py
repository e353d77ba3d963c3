"""`import_designs`: a run from the user's own designs."""

from __future__ import annotations

import logging
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from rrae_gpu.arrays import as_designs, own_axes
from rrae_gpu.config import VOLUME, Config
from rrae_gpu.config_files import Source
from rrae_gpu.device import Array, to_host
from rrae_gpu.errors import InputError
from rrae_gpu.fem.analysis import analyze_stack
from rrae_gpu.fem.figures import assess
from rrae_gpu.fem.model import Accuracy
from rrae_gpu.formats.files import atomic
from rrae_gpu.formats.reading import READABLE, File, PathLike, read_parameters
from rrae_gpu.inputs import (
    Parameters,
    as_file,
    carried_configs,
    load_array,
    problem_differences,
    read_designs,
    read_parameter_table,
)
from rrae_gpu.outcomes import Optimization
from rrae_gpu.overrides import Settings
from rrae_gpu.problem.domain import grid_text
from rrae_gpu.problem.qoi import line_elements
from rrae_gpu.progress import progress_bar
from rrae_gpu.runs.folder import DESIGNS, Folder
from rrae_gpu.runs.run import Run
from rrae_gpu.runs.sampling import check_variable
from rrae_gpu.runs.store import Chunk, as_chunk, write_designs
from rrae_gpu.solvers.backend import Backend
from rrae_gpu.solvers.selection import device_for
from rrae_gpu.topopt.selftest import optimizing_backend

CHUNK_ELEMENTS = 1_000_000
TURNED_STIFFER = 3.0
TURNS: dict[str, Any] = {
    "flipped top to bottom": partial(np.flip, axis=-2),
    "flipped left to right": partial(np.flip, axis=-1),
    "transposed": np.transpose,
}
VOLUME_MISMATCH = 0.05

log = logging.getLogger(__name__)


def _natural_order(path: Path) -> list[Any]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", path.name.lower())]


def _sources(designs: Any, options: File, table: Parameters) -> list[Any]:
    """Files and arrays. A folder stands for the files in it, with design2 before design10."""
    is_list = isinstance(designs, list | tuple) and all(as_file(item) or hasattr(item, "shape") for item in designs)
    sources, skipped = [], Path(table).resolve() if isinstance(table, str | Path) else None
    for item in designs if is_list else [designs]:
        if (file := as_file(item)) is None:
            sources.append(item)
            continue
        file = replace(options, **{name: value for name, value in vars(file).items() if value is not None})
        paths = [Path(file.path)]
        if paths[0].is_dir():  # without hidden files, and the locks that Excel leaves
            paths = [p for p in paths[0].iterdir() if p.suffix.lower() in READABLE and p.name[0] not in ".~"]
        sources += [replace(file, path=path) for path in sorted(paths, key=_natural_order) if path.resolve() != skipped]
    if not sources:
        raise InputError(f"Found no design files. The known extensions are {', '.join(READABLE)}.")
    return sources


def _read(source: Any, config: Config) -> np.ndarray:
    name = f"design in {source.path}" if isinstance(source, File) else "design"
    stack, _ = as_designs(load_array(source, config.shape, name), config.shape, name)
    return to_host(stack).clip(0, 1).astype(np.float32)


def _columns(
    parameters: Parameters, config: Config, sources: list[Any], stacks: list[np.ndarray]
) -> dict[str, np.ndarray]:
    """The table's parameters, those stored beside the designs, and each design's own volume fraction."""
    columns, names = read_parameter_table(parameters, config)
    count = sum(map(len, stacks))
    if names is not None:
        rows: dict[str, list[int]] = {}
        for row, name in enumerate(names):
            stem = Path(name).stem if Path(name).suffix.lower() in READABLE else name
            rows.setdefault(stem.lower(), []).append(row)
        order = []
        for source, stack in zip(sources, stacks, strict=True):
            found = rows.get(Path(source.path).stem.lower(), []) if isinstance(source, File) else []
            if len(found) != len(stack):
                origin = getattr(source, "path", "an array")
                raise InputError(f"{parameters} has {len(found)} rows for {origin}, which holds {len(stack)}.")
            order += found
        columns = {key: column[order] for key, column in columns.items()}
    keys = [key for key in config.sweep.vary if key != VOLUME and key not in columns]
    stored = [read_parameters(s, keys) if isinstance(s, File) else {} for s in sources]
    columns |= {
        key: np.concatenate([found[key] for found in stored]) for key in keys if all(key in found for found in stored)
    }
    for key, column in columns.items():
        check_variable(config, key)
        if len(column) != count:
            raise InputError(f"There are {len(column)} values of {key} for {count} designs.")
    volumes = np.concatenate([stack.mean(axis=own_axes(stack), dtype=float) for stack in stacks]).clip(0.005, 1)
    if VOLUME in columns and (gaps := abs(columns[VOLUME] - volumes)).max() > VOLUME_MISMATCH:
        at = gaps.argmax()
        raise InputError(
            f"Design {at} has a volume fraction of {volumes[at]:.3g}, and its row says {columns[VOLUME][at]:.3g}. "
            "Check the order of the rows, or leave out that column: the volume is measured from the design."
        )
    if VOLUME not in columns and (not columns or (np.ptp(volumes) > 0.01 and not config.is_limited)):
        columns[VOLUME] = volumes
    return columns


def _refuse_turned(density: np.ndarray, configs: list[Config], backend: Backend) -> None:
    """Transposed or flipped designs raise no shape error, but are far softer than they should be."""
    chosen = np.unique(np.linspace(0, len(density) - 1, 5).astype(int))
    problems = [configs[at].problem for at in chosen]

    def compliance(stack: np.ndarray) -> np.ndarray:
        return analyze_stack(problems, stack, backend, Accuracy(1e-6)).compliance

    own = compliance(density[chosen])
    turned = {name: np.stack([turn(density[at]) for at in chosen]) for name, turn in TURNS.items()}
    gains = {name: np.median(own / compliance(s)) for name, s in turned.items() if s.shape[1:] == density.shape[1:]}
    best = max(gains, key=gains.__getitem__)
    if gains[best] > TURNED_STIFFER:
        raise InputError(
            f"The designs are {gains[best]:.0f} times as stiff when {best}. Row 0 must be the top, and column 0 the "
            "left. If they are meant as they are, pass --as-is."
        )


def _refuse_other_problems(sources: list[Any], stacks: list[np.ndarray], configs: list[Config]) -> None:
    """Our own files say what they were made for."""
    remaining = iter(configs)
    for source, stack in zip(sources, stacks, strict=True):
        for carried, config in zip(carried_configs(source), list(islice(remaining, len(stack))), strict=False):
            if keys := [key for key in problem_differences(carried, config) if not key.startswith("qoi.")]:
                raise InputError(
                    f"{source.path} was made for another problem: they differ in {', '.join(keys):.200}. Give the "
                    "values that differ with --params. To analyse it under this problem, pass --as-is."
                )


def _analysed(density: np.ndarray, configs: list[Config], backend: Backend) -> list[Chunk]:
    count, size, chunks = len(density), max(1, CHUNK_ELEMENTS // math.prod(density.shape[1:])), []
    with progress_bar("Analysing", count) as advance:
        for start in range(0, count, size):
            result = assess(configs[start : start + size], density[start : start + size], backend)
            result = result.with_parts(optimization=[Optimization(converged=True)] * len(result))
            chunks.append(as_chunk(range(start, start + len(result)), result))
            advance(len(result))
    reasons = [reason.decode(errors="ignore") for chunk in chunks for reason in chunk["reason"] if reason]
    if 2 * len(reasons) > count:
        raise InputError(
            f"{len(reasons)} of the {count} designs fail their FE check ({reasons[0]}). Check the grid and "
            "--stack-axis, that row 0 is the top, that solid is 1 or black, and the supports and loads."
        )
    return chunks


def _refuse_occupied(folder: Folder, overwrite: bool) -> None:
    folder.refuse_foreign_files()
    if folder.contents() and not overwrite:
        raise InputError(f"{folder.path} already holds {folder.contents()[0]}. Pass --overwrite to replace its run.")


def import_designs(
    problem: Source,
    designs: Array | PathLike | File | Sequence[Array | PathLike | File],
    out: PathLike,
    *,
    parameters: Parameters = None,
    variable: str | None = None,
    stack_axis: int | None = None,
    order: str | None = None,
    as_is: bool = False,
    test_share: float = 0.2,
    seed: int = 0,
    settings: Settings | None = None,
    overwrite: bool = False,
    device: str = "auto",
    solver: str = "auto",
) -> Run:
    """Make a run that `train` accepts from arrays, files or folders of designs, computing their stress.

    `parameters` is a dict of columns or a CSV file, headed by config keys, with a row for each design, in
    order or matched by a `file` column. A seeded random `test_share` of the designs is held out. Designs
    that are far stiffer when flipped or transposed, or made for another problem, are refused, unless they are
    meant `as_is`.
    """
    from rrae_gpu.report.setup import draw_setup  # imports Matplotlib

    folder, sources = Folder(Path(out)), _sources(designs, File("", variable, stack_axis, order), parameters)
    _refuse_occupied(folder, overwrite)
    if folder.path.resolve() in [Path(source.path).resolve().parent for source in sources if isinstance(source, File)]:
        raise InputError(f"{folder.path} holds the designs to import. Give the run a folder of its own.")
    if not 0 <= test_share < 1:
        raise InputError(f"The test share must be at least 0 and below 1, not {test_share}.")
    config = read_designs(problem, sources[0], None, settings).base
    line_elements(config.problem)
    stacks = [_read(source, config) for source in sources]
    columns, density = _columns(parameters, config, sources, stacks), np.concatenate(stacks)
    count, configs = len(density), config.varied(columns)
    if not as_is:
        _refuse_other_problems(sources, stacks, configs)
    tests = min(count - 1, round(test_share * count))
    ranges = {key: [column.min().item(), column.max().item()] for key, column in columns.items()}
    config = config.changed({"sweep": {"train": count - tests, "test": tests, "seed": seed, "vary": ranges}})
    is_test = np.random.default_rng(seed).permutation(count) < tests
    backend = optimizing_backend(device_for(device, density.shape), solver, dim=len(config.shape))
    log.info("Read %d designs of %s elements.", count, grid_text(config.problem.domain.elements))
    chunks = _analysed(density, configs, backend)
    if not as_is:
        _refuse_turned(density, configs, backend)
    with folder.locked():
        _refuse_occupied(folder, overwrite)
        folder.discard_replacement()
        site = folder.replacement
        write_designs(site / DESIGNS, chunks, config.shape, {"is_test": is_test, **columns})
        site.write_config(config)
        shown = int(np.concatenate([chunk["ok"] for chunk in chunks]).argmax())
        with atomic(site / "preview.png") as temporary:
            draw_setup(configs[shown].problem, density[shown]).savefig(temporary)
        Run(site.path, backend).complete({"backend": str(backend)}, trains=False)
        folder.swap_in_replacement()
        return Run(folder.path, backend, is_auto=device == "auto")
