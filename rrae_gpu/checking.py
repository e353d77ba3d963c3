"""`check`: the FE analysis of any design, from an array or a file, or the as-made check of a drawing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from rrae_gpu.config_files import Source, read_config
from rrae_gpu.device import Array, to_host
from rrae_gpu.errors import InputError
from rrae_gpu.fem.figures import assess
from rrae_gpu.fem.selftest import analysis_backend
from rrae_gpu.formats.reading import File, PathLike
from rrae_gpu.inputs import Parameters, as_file, configs_for, read_designs, states_grid
from rrae_gpu.outcomes import Outcome
from rrae_gpu.overrides import Settings
from rrae_gpu.results import Result


def _check_drawing(
    problem: Source | Sequence[Source],
    path: Path,
    parameters: Parameters,
    settings: Settings | None,
    device: str,
    solver: str,
) -> Result:
    from rrae_gpu.cad.making import Shape  # imports shapely

    if isinstance(problem, list | tuple):
        raise InputError("A drawing is checked under one problem at a time.")
    config = configs_for([read_config(problem, settings)], 1, parameters, None, settings)[0]  # type: ignore[arg-type]
    if (problem is None and not settings) or (config.problem.preset != "custom" and not states_grid(config)):
        raise InputError(f"{path} holds no supports or loads. Give --config or --run, or --problem with --elements.")
    _ = config.problem.mesh  # refuses an ill-posed one
    shape, backend = Shape.read(config, path), analysis_backend(device, solver, np.broadcast_to(0, (1, *config.shape)))
    return Result((Outcome(config, as_made=shape.as_made(backend)),), single=True)


def check(
    problem: Source | Sequence[Source],
    design: Array | PathLike | File,
    *,
    parameters: Parameters = None,
    settings: Settings | None = None,
    device: str = "auto",
    solver: str = "auto",
) -> Result:
    """The FE analysis of a design or a stack, with its stress figures, load path and loose material.

    `problem` is a problem, a config, a run or the path of one, or a list with one for each design. None means
    the problem that the design's file carries, or else a half-MBB beam on its grid. `parameters` gives config
    keys a value for each sample. A DXF file, or in 3D an STL file, gets the as-made check.
    """
    if (file := as_file(design)) and file.suffix in (".dxf", ".stl"):
        return _check_drawing(problem, Path(file.path), parameters, settings, device, solver)
    given = read_designs(problem, design, parameters, settings)
    result = assess(given.configs, given.stack, analysis_backend(device, solver, given.stack))
    outcomes, before, after = [], to_host(given.stack), to_host(result.stacks.density)
    for outcome, notes, own, analysed in zip(result.outcomes, given.notes, before, after, strict=True):
        outcome = outcome.noting(*notes)
        if changed := (abs(analysed - own) > 0.5).sum():
            outcome = outcome.noting(f"{changed} elements were filled or emptied to match the config's regions")
        outcomes.append(outcome)
    return replace(result, outcomes=tuple(outcomes), single=given.single)
