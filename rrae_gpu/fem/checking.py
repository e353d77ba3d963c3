"""`check`: the FE analysis of any design, from an array or a file."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from rrae_gpu.config_files import Source
from rrae_gpu.device import Array, to_host
from rrae_gpu.fem.figures import assess
from rrae_gpu.fem.selftest import analysis_backend
from rrae_gpu.formats.reading import File, PathLike
from rrae_gpu.inputs import Parameters, read_designs
from rrae_gpu.overrides import Settings
from rrae_gpu.results import Result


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
    keys a value for each sample.
    """
    given = read_designs(problem, design, parameters, settings)
    result = assess(given.configs, given.stack, analysis_backend(device, solver, given.stack))
    outcomes, before, after = [], to_host(given.stack), to_host(result.stacks.density)
    for outcome, notes, own, analysed in zip(result.outcomes, given.notes, before, after, strict=True):
        outcome = outcome.noting(*notes)
        if changed := (abs(analysed - own) > 0.5).sum():
            outcome = outcome.noting(f"{changed} elements were filled or emptied to match the config's regions")
        outcomes.append(outcome)
    return replace(result, outcomes=tuple(outcomes), single=given.single)
