"""Commands that ask a trained run."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import rrae_gpu as rg

from . import options as o
from .designs import check_output, check_outputs
from .output import finish, print_grid, print_json


def geo2sol(
    run: o.RunArgument,
    design: o.DesignArgument,
    out: o.Out,
    qoi: o.Qoi = "field",
    no_check: Annotated[bool, Option("--no-check", help="Give the raw surrogate, without the FE check.")] = False,
    tolerance: o.Tolerance = None,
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
    """Predict a response from geometry. Where FE disagrees, you get the FE answer."""
    check_output(out, overwrite, dimensions=2 if qoi.lower() == "field" else 1, is_design=False)
    result = rg.load(run, device=device, solver=solver).geo2sol(
        rg.File(design, variable, stack_axis, order),
        qoi,
        check=not no_check,
        tolerance=tolerance,
        parameters=params,
        settings=o.pairs(changes),
    )
    finish(rg.save(result, out, overwrite=overwrite, device=device), as_json)


def sol2geo(
    run: o.RunArgument,
    target: Annotated[str, Argument(help="A file of one target or a stack, or a number.", show_default=False)],
    out: o.Out,
    qoi: o.Qoi = "field",
    no_refine: Annotated[bool, Option("--no-refine", help="Give the decoded design as it is.")] = False,
    tolerance: o.Tolerance = None,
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
    """Find a geometry with a given response, refined and checked by FE."""
    check_output(out, overwrite)
    number = o.number_or_text(target)
    wanted = number if isinstance(number, float) else rg.File(Path(target), variable, stack_axis, order)
    result = rg.load(run, device=device, solver=solver).sol2geo(
        wanted, qoi, refine=not no_refine, tolerance=tolerance, parameters=params, settings=o.pairs(changes)
    )
    finish(rg.save(result, out, overwrite=overwrite, device=device, solver=solver), as_json)


def design(
    run: o.RunArgument,
    out: o.Out,
    volume: o.Volume = None,
    limits: o.Limits = None,
    steps: Annotated[int | None, Option(help="At most this many steps after decoding. 0 is the network alone.")] = None,
    config: Annotated[Path | None, Option(help="Design for this problem, with a run of random problems.")] = None,
    params: o.Params = None,
    changes: o.Set = None,
    device: o.Device = "auto",
    solver: o.Solver = "auto",
    as_json: o.Json = False,
    overwrite: o.Overwrite = False,
) -> None:
    """Make a design for new parameters, or find the lightest under a limit."""
    check_outputs(out, overwrite, params, config or run, o.pairs(changes))
    result = rg.load(run, device=device, solver=solver).design(
        volume,
        limits=o.pairs(limits, "--max"),
        steps=steps,
        problem=config,
        parameters=params,
        settings=o.pairs(changes),
    )
    finish(rg.save(result, out, overwrite=overwrite, device=device, solver=solver), as_json)


def generate(
    run: o.RunArgument,
    out: o.Out,
    count: Annotated[int, Option(min=1, help="How many designs.")] = 12,
    between: Annotated[
        tuple[int, int] | None, Option(metavar="A B", help="Follow the latent path between two training designs.")
    ] = None,
    qoi: Annotated[str | None, Option(help="Blend in the latent space of line or field, then run sol2geo.")] = None,
    seed: o.Seed = None,
    device: o.Device = "auto",
    solver: o.Solver = "auto",
    as_json: o.Json = False,
    overwrite: o.Overwrite = False,
) -> None:
    """Make new designs from the latent space, each checked by FE. A .png is a contact sheet."""
    check_output(out, overwrite, count)
    result = rg.load(run, device=device, solver=solver).generate(count, between=between, qoi=qoi, seed=seed or 0)
    finish(rg.save(result, out, overwrite=overwrite, device=device, solver=solver), as_json)


def score(
    designs: Annotated[Path, Argument(help="A design for each test problem, or several sets.", show_default=False)],
    run: Annotated[Path, Option(help="The run whose test designs they are compared with.", show_default=False)],
    seconds: Annotated[float | None, Option(help="What one design took to make. SIMP gets the same time.")] = None,
    variable: o.Variable = None,
    stack_axis: o.StackAxis = None,
    order: o.Order = None,
    device: o.Device = "auto",
    solver: o.Solver = "auto",
    as_json: o.Json = False,
) -> None:
    """Score anyone's designs: compliance error, failures, volume error and floating material."""
    from rrae_gpu.report.tables import score_table

    scores = rg.score(run, rg.File(designs, variable, stack_axis, order), seconds=seconds, device=device, solver=solver)
    if as_json:
        print_json([], scores)
    else:
        print_grid(score_table(scores))


def explore(
    source: Annotated[Path | None, Argument(help="A TOML config, or a run folder.", show_default=False)] = None,
    run: Annotated[Path | None, Option(help="A trained run whose network starts a config's designs.")] = None,
    problem: o.Problem = None,
    elements: o.Elements = None,
    port: Annotated[int, Option(min=0, max=65535, help="The port on 127.0.0.1; 0 takes any free one.")] = 8050,
    changes: o.Set = None,
    device: o.Device = "auto",
    solver: o.Solver = "auto",
) -> None:
    """Edit a part in the browser and watch its design form, or explore a trained run."""
    settings = o.settings(changes, {"problem": problem, "domain.elements": elements})
    rg.explore(source, run=run, settings=settings, port=port, device=device, solver=solver)
