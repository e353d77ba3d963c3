"""Commands on designs, which need no trained models."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import rrae_gpu as rg
from rrae_gpu.errors import InputError
from rrae_gpu.formats.naming import is_pattern

from . import options as o
from .output import finish, print_json


def check_output(out: Path, overwrite: bool, count: int = 1, dimensions: int = 2, is_design: bool = True) -> None:
    """Refuse a bad output file before the work, not after it."""
    from rrae_gpu.formats.files import refuse_existing
    from rrae_gpu.formats.writing import Kind, check_format

    check_format(out, 1 if is_pattern(out) else count, Kind(dimensions, is_design))
    refuse_existing(out, overwrite)


def check_outputs(out: Path, overwrite: bool, table: Path | None, source: Any, settings: dict[str, Any]) -> None:
    """The same for one design, or for one for each row of a table."""
    from rrae_gpu.formats.naming import paths_of
    from rrae_gpu.inputs import read_names

    config = rg.read_config(source, settings)
    names = read_names(table, config) if table else [None]
    check_output(out, overwrite, len(names), len(config.shape))
    for path in paths_of(out, names) if is_pattern(out) else ():
        check_output(path, overwrite)


def _report_paths(out: Path, overwrite: bool, table: Path | None, config: Any) -> list[Path]:
    from rrae_gpu.formats.files import refuse_existing
    from rrae_gpu.formats.naming import paths_of
    from rrae_gpu.inputs import read_names

    names, page = read_names(table, config) if table else [None], out.with_suffix(".html")
    if len(names) > 1 and not is_pattern(out):
        raise InputError("A report is of one part. Give each its own file, as in --out parts/{name}.npz.")
    paths = paths_of(page, names) if is_pattern(out) else [page]
    for path in paths:
        refuse_existing(path, overwrite)
    return paths


def optimize(
    out: o.Out,
    config: o.ConfigArgument = None,
    problem: o.Problem = None,
    elements: o.Elements = None,
    volume: o.Volume = None,
    filter: Annotated[str | None, Option(help="sensitivity or density.")] = None,
    filter_radius: Annotated[float | None, Option(help="In elements.")] = None,
    limits: o.Limits = None,
    start: Annotated[Path | None, Option(help="Start from the design in this file.")] = None,
    params: o.Params = None,
    preview: Annotated[bool, Option("--preview", help="Draw the set-up into --out, without solving.")] = False,
    report: Annotated[bool, Option("--report", help="Also write a page on the part beside --out, as .html.")] = False,
    changes: o.Set = None,
    device: o.Device = "auto",
    solver: o.Solver = "auto",
    as_json: o.Json = False,
    overwrite: o.Overwrite = False,
) -> None:
    """Optimize a design, or one for each row of a table, or find the lightest under limits."""
    optimizer: dict[str, Any] = {"volume_fraction": volume, "filter": filter, "filter_radius": filter_radius}
    shorthands = {"problem": problem, "domain.elements": elements} | {f"optimizer.{k}": v for k, v in optimizer.items()}
    settings = o.settings(changes, shorthands)
    if preview:
        rg.preview(config, out, settings=settings, overwrite=overwrite)
        return print_json([], {"out": str(out)}) if as_json else print(f"Wrote {out}.")
    check_outputs(out, overwrite, params, config, settings)
    reports = _report_paths(out, overwrite, params, rg.read_config(config, settings)) if report else []
    result = rg.optimize(
        config,
        limits=o.pairs(limits, "--max"),
        start=start,
        parameters=params,
        settings=settings,
        device=device,
        solver=solver,
    )
    result = rg.save(result, out, overwrite=overwrite, device=device, solver=solver)
    outcomes = list(result.outcomes)
    for number, path in enumerate(reports):
        if outcomes[number].figures:
            reported = rg.save_report(result.pick(number), path, overwrite=overwrite, device=device, solver=solver)
            outcomes[number] = reported.outcomes[0].noting(f"the report is {path}")
    finish(replace(result, outcomes=tuple(outcomes)), as_json)


def check(
    design: o.DesignArgument,
    run: o.RunOption = None,
    config: o.ConfigOption = None,
    problem: o.Problem = None,
    elements: o.Elements = None,
    out: Annotated[Path | None, Option("--out", "-o", help="Write the von Mises stress field here.")] = None,
    params: o.Params = None,
    variable: o.Variable = None,
    stack_axis: o.StackAxis = None,
    order: o.Order = None,
    changes: o.Set = None,
    device: o.Device = "auto",
    solver: o.Solver = "auto",
    as_json: o.Json = False,
    overwrite: o.Overwrite = False,
) -> None:
    """Analyse any design by FE, or a DXF or STL as made. The problem defaults to the file's own, or a half-MBB beam."""
    if out and design.suffix.lower() in (".dxf", ".stl"):
        raise InputError("The check of a CAD file has no grid to write its stress on. Leave out --out.")
    if out:
        check_output(out, overwrite, is_design=False)
    source, settings = o.problem_source(run, config, problem), o.settings(changes, {"domain.elements": elements})
    result = rg.check(
        source,
        rg.File(design, variable, stack_axis, order),
        parameters=params,
        settings=settings,
        device=device,
        solver=solver,
    )
    finish(rg.save(result, out, "von_mises", overwrite=overwrite, device=device) if out else result, as_json)


def export(
    design: o.DesignArgument,
    out: o.Out,
    run: o.RunOption = None,
    config: o.ConfigOption = None,
    problem: o.Problem = None,
    elements: o.Elements = None,
    index: Annotated[int | None, Option(help="Pick one design of a stack, counting from 0.")] = None,
    params: o.Params = None,
    variable: o.Variable = None,
    stack_axis: o.StackAxis = None,
    order: o.Order = None,
    changes: o.Set = None,
    device: o.Device = "auto",
    solver: o.Solver = "auto",
    as_json: o.Json = False,
    overwrite: o.Overwrite = False,
) -> None:
    """Convert a design: arrays, PNG, VTK, or SVG, DXF and STL with an as-made check."""
    source, file = o.problem_source(run, config, problem), rg.File(design, variable, stack_axis, order)
    result = rg.export(
        source,
        file,
        out,
        index=index,
        parameters=params,
        settings=o.settings(changes, {"domain.elements": elements}),
        overwrite=overwrite,
        device=device,
        solver=solver,
    )
    finish(result, as_json)
