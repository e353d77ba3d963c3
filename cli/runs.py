"""Commands that make or train a run."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import rrae_gpu as rg
from rrae_gpu.errors import InputError

from . import options as o
from .output import finish, finish_run, print_grid, print_json

Recipe = Annotated[str | None, Option(help="physics, fast or paper.")]


def sweep(
    config: o.ConfigArgument = None,
    out: Annotated[Path | None, Option("--out", "-o", help="The run folder: runs/NAME by default.")] = None,
    no_train: Annotated[bool, Option("--no-train", help="Stop after the designs.")] = False,
    problem: o.Problem = None,
    elements: o.Elements = None,
    recipe: Recipe = None,
    memory: o.Memory = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Optimize on this Dask cluster.")] = None,
    workers: Annotated[
        int | None, Option(min=1, max=1024, help="Optimize on a local Dask cluster of this size.")
    ] = None,
    seed: o.Seed = None,
    changes: o.Set = None,
    device: o.Device = "auto",
    solver: o.Solver = "auto",
    as_json: o.Json = False,
    overwrite: o.Overwrite = False,
) -> None:
    """Optimize a family of designs, train, check and report. With no config, the paper's study. Resumes."""
    settings = o.settings(changes, {"problem": problem, "domain.elements": elements, "model.recipe": recipe})
    run = rg.sweep(
        config,
        out,
        train=not no_train,
        settings=settings,
        seed=seed,
        overwrite=overwrite,
        device=device,
        solver=solver,
        memory=memory,
        scheduler=scheduler,
        workers=workers,
    )
    finish_run(run, as_json)


def train(
    run: o.RunArgument,
    recipe: Recipe = None,
    memory: o.Memory = None,
    seed: o.Seed = None,
    changes: o.Set = None,
    device: o.Device = "auto",
    solver: o.Solver = "auto",
    as_json: o.Json = False,
    overwrite: o.Overwrite = False,
) -> None:
    """Train a run's models from its stored designs."""
    opened = rg.load(run, device=device, solver=solver, memory=memory)
    finish_run(opened.train(recipe, settings=o.pairs(changes), seed=seed, overwrite=overwrite), as_json)


def import_designs(
    files: Annotated[list[Path], Argument(help="Design files, or folders of them.", show_default=False)],
    out: Annotated[Path, Option("--out", "-o", help="The run folder to make.", show_default=False)],
    config: o.ConfigOption = None,
    problem: o.Problem = None,
    elements: o.Elements = None,
    params: o.Params = None,
    variable: o.Variable = None,
    stack_axis: o.StackAxis = None,
    order: o.Order = None,
    as_is: Annotated[
        bool, Option("--as-is", help="Accept designs that look turned, or made for another problem.")
    ] = False,
    test_share: Annotated[float, Option(help="The share of the designs held out for testing.")] = 0.2,
    seed: o.Seed = None,
    changes: o.Set = None,
    device: o.Device = "auto",
    solver: o.Solver = "auto",
    as_json: o.Json = False,
    overwrite: o.Overwrite = False,
) -> None:
    """Make a run from your own designs."""
    if (config is None) == (problem is None):
        raise InputError("import needs the designs' supports and loads. Give either --config or --problem.")
    run = rg.import_designs(
        o.problem_source(None, config, problem),
        files,
        out,
        parameters=params,
        variable=variable,
        stack_axis=stack_axis,
        order=order,
        as_is=as_is,
        test_share=test_share,
        seed=seed or 0,
        settings=o.settings(changes, {"domain.elements": elements}),
        overwrite=overwrite,
        device=device,
        solver=solver,
    )
    finish_run(run, as_json)


def properties(
    source: Annotated[Path, Argument(help="A run folder, or a CSV table of structures.", show_default=False)],
    predict: Annotated[
        Path | None, Option(metavar="FILE", help="Predict for a table of structures, or for designs.")
    ] = None,
    model: Annotated[str | None, Option(help="Predict with this model alone: mlp-1, mlp-2, mlp-3 or pooled.")] = None,
    out: Annotated[
        Path | None, Option("--out", "-o", help="The folder for a table's models: TABLE.properties by default.")
    ] = None,
    params: o.Params = None,
    strain_column: Annotated[str | None, Option(help="The curves' column of strain or extension.")] = None,
    stress_column: Annotated[str | None, Option(help="The curves' column of stress.")] = None,
    load_column: Annotated[str | None, Option(help="The curves' column of load, in place of a stress.")] = None,
    area: Annotated[float | None, Option(help="The cross-section that carries the load, in square mm.")] = None,
    gauge_length: Annotated[float | None, Option(help="Turns an extension into a strain; in its unit.")] = None,
    seed: o.Seed = None,
    device: o.Device = "auto",
    solver: o.Solver = "auto",
    as_json: o.Json = False,
    overwrite: o.Overwrite = False,
) -> None:
    """Train MLPs that predict stiffness and strength, or reuse the saved ones."""
    from rrae_gpu.report.tables import property_table

    models = rg.properties(
        source,
        out=out,
        strain_column=strain_column,
        stress_column=stress_column,
        load_column=load_column,
        area=area,
        gauge_length=gauge_length,
        seed=seed,
        overwrite=overwrite,
        device=device,
        solver=solver,
    )
    if predict:
        finish(models.predict(predict, model=model, parameters=params), as_json)
    elif as_json:
        print_json(models.scores, models.summary)
    else:
        print_grid(property_table(models.scores))
        print(f"\nReport: {models.summary['report']}")
