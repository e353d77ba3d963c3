"""`optimize`: one design, a batch of them, or the lightest under limits."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rrae_gpu.arrays import as_array, as_designs, one_each
from rrae_gpu.config import VOLUME, Config
from rrae_gpu.config_files import Source, read_config
from rrae_gpu.device import Array, is_on_cuda, is_tensor, like, to_host
from rrae_gpu.errors import InputError
from rrae_gpu.formats.reading import File, PathLike
from rrae_gpu.inputs import Parameters, carried_configs, configs_for, load_array, read_names, read_parameter_table
from rrae_gpu.overrides import Settings
from rrae_gpu.problem.given import given_stacks, with_given
from rrae_gpu.problem.mesh import refuse_mixed_grids
from rrae_gpu.results import Result
from rrae_gpu.solvers.selection import device_for
from rrae_gpu.topopt.checked import optimize_all
from rrae_gpu.topopt.selftest import optimizing_backend

START_FLOOR = 0.05  # OC multiplies densities, so a warm start's exact zeros could never grow


def _configs(problem: Source | Sequence[Source], start: Any, settings: Settings) -> list[Config]:
    """Without a problem, the start's file may carry one."""
    sources: list[Any] = list(problem) if isinstance(problem, list | tuple) else [problem]
    if problem is None and "problem" not in settings:
        sources = [config.problem for config in carried_configs(start)] or sources
    if not sources:
        raise InputError("optimize needs at least one problem.")
    configs = [read_config(source, settings) for source in sources]
    refuse_mixed_grids([config.shape for config in configs])
    return configs


def as_volumes(volume_fraction: float | Sequence[float] | Array) -> np.ndarray:
    volumes = to_host(as_array(volume_fraction, "volume fraction"))
    if volumes.ndim > 1 or not volumes.size:
        raise InputError("The volume fraction must be a number, or a list of numbers.")
    return volumes


def with_limits(settings: Settings | None, limits: Mapping[str, Any] | None) -> dict[str, Any]:
    """`settings` with the keys of `[limits]` that `limits` names, in any letter case, and with - for _."""
    changes = dict(settings or {})
    for name, limit in (limits or {}).items():
        key = "limits." + name.strip().lower().replace("-", "_").replace("max_displacement", "displacement")
        if key == "limits.max_stress":
            raise InputError(
                "max-stress grows without bound at a point load as the mesh is refined. Limit peak-stress."
            )
        if key in changes:
            raise InputError(f"The limit on {name} is given twice.")
        changes[key] = limit
    return changes


def refuse_volume_under_limits(configs: Sequence[Config], has_volume: bool) -> None:
    if has_volume and any(config.limits.by_figure() for config in configs):
        raise InputError("Limits find the volume by themselves. Leave out --volume, or the limits.")


def named(result: Result, parameters: Parameters, config: Config) -> Result:
    """With the names of a table's rows."""
    names = read_names(parameters, config)
    return result.with_parts(name=names) if len(names) == len(result) else result


def optimize(
    problem: Source | Sequence[Source] = None,
    volume_fraction: float | Sequence[float] | Array | None = None,
    *,
    limits: Mapping[str, Any] | None = None,
    start: Array | PathLike | File | None = None,
    parameters: Parameters = None,
    load: Array | None = None,
    supports: Array | None = None,
    solid: Array | None = None,
    void: Array | None = None,
    filter: str | None = None,
    filter_radius: float | None = None,
    move_limit: float | None = None,
    stop_change: float | None = None,
    max_iterations: int | None = None,
    projection: bool | None = None,
    projection_beta: float | None = None,
    projection_period: int | None = None,
    settings: Settings | None = None,
    device: str = "auto",
    solver: str = "auto",
) -> Result:
    """Minimise compliance at a volume, or material under limits.

    Lists of problems, volumes, starts or arrays run as one batch. So do the rows of `parameters`: a table's
    path, or a column of values for each config key.

    `problem` is a problem, a config or its path; by default the one that the `start` file carries, or the 80x80
    half-MBB beam. `load`, `supports`, `solid` and `void` are as in `analyze`. `filter` to `projection_period` are
    the `[optimizer]` settings. `limits`, such as `{"peak-stress": 120}`, add to the config's, and are met both
    on the grid and as made. A design that is impossible, stops at the iteration cap, misses its
    volume or a limit, or has no load path gets `ok` false and a `reason`.
    """
    own = {
        "filter": filter,
        "filter_radius": filter_radius,
        "move_limit": move_limit,
        "stop_change": stop_change,
        "max_iterations": max_iterations,
        "projection": projection,
        "projection_beta": projection_beta,
        "projection_period": projection_period,
    }
    changes = {**(settings or {}), **{f"optimizer.{key}": value for key, value in own.items() if value is not None}}
    changes = with_limits(changes, limits)
    configs = _configs(problem, start, changes)
    if columns := read_parameter_table(parameters, configs[0])[0]:
        if twice := columns.keys() & {*changes, *([] if volume_fraction is None else [VOLUME])}:
            raise InputError(f"{min(twice)} is given twice: in the table of parameters, and by itself.")
        configs = configs_for(configs, max(len(configs), *map(len, columns.values())), columns, None, changes)
        refuse_mixed_grids([config.shape for config in configs])
    refuse_volume_under_limits(configs, volume_fraction is not None or VOLUME in {*changes, *columns})
    volumes = np.zeros(()) if volume_fraction is None else as_volumes(volume_fraction)
    starts, single = None, not isinstance(problem, list | tuple) and volumes.ndim == 0 and not columns
    if start is not None:
        stack, is_one = as_designs(load_array(start, configs[0].shape, "start"), configs[0].shape, "start")
        starts, single = to_host(stack).clip(START_FLOOR, 1), single and is_one
    arrays = given_stacks([config.problem for config in configs], supports, load, solid, void)
    count = max(len(configs), volumes.size, 0 if starts is None else len(starts), *map(len, arrays.values()))
    configs = one_each(configs, count, "problems")
    if arrays:
        configs = list(map(Config.with_problem, configs, with_given([config.problem for config in configs], **arrays)))
    given = (start, volume_fraction, load, supports, solid, void)
    template = next((array for array in given if is_tensor(array) or is_on_cuda(array)), None)
    backend = optimizing_backend(
        device_for(device, (count, *configs[0].shape), template), solver, dim=len(configs[0].shape)
    )
    if volume_fraction is not None:
        wanted = one_each(volumes.ravel().tolist(), count, "volumes")
        configs = [config.changed({VOLUME: volume}) for config, volume in zip(configs, wanted, strict=True)]
    starts = None if starts is None else np.stack(one_each(list(starts), count, "starts"))
    result = replace(
        named(optimize_all(configs, backend, starts), parameters, configs[0]), single=single and count == 1
    )
    return result if template is None else replace(result, stacks=result.stacks.map(lambda own: like(own, template)))
