"""Options that several commands share."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from rrae_gpu.errors import InputError

COMMON = "Common options"
RunArgument = Annotated[Path, Argument(help="A run folder.", show_default=False)]
ConfigArgument = Annotated[Path | None, Argument(help="A TOML config.", show_default=False)]
DesignArgument = Annotated[
    Path, Argument(help="A design or a stack: .npy, .npz, .h5, .mat, .csv, .xlsx or a picture.", show_default=False)
]
Out = Annotated[
    Path,
    Option(
        "--out",
        "-o",
        help="The file to write. Its extension chooses the format, and {name} makes one for each sample.",
        show_default=False,
    ),
]
RunOption = Annotated[Path | None, Option("--run", help="Take the problem from this run.")]
ConfigOption = Annotated[Path | None, Option("--config", help="Take the problem from this config.")]
Problem = Annotated[str | None, Option(help="A preset: mbb or cantilever.")]
Elements = Annotated[str | None, Option(metavar="ACROSSxDOWN", help="The grid, such as 60x20, or 60x20x4 in 3D.")]
Volume = Annotated[float | None, Option(help="The volume fraction of the whole grid.")]
Qoi = Annotated[str, Option(help="max-stress, peak-stress, compliance, line or field.")]
Limits = Annotated[
    list[str] | None,
    Option(
        "--max",
        metavar="Q=LIMIT",
        help="Find the lightest design under this peak-stress, displacement or compliance. Repeatable.",
    ),
]
Tolerance = Annotated[float | None, Option(help="The relative error that is accepted, such as 0.05.")]
Params = Annotated[
    Path | None, Option(metavar="TABLE", help="A spreadsheet: a column per config key, a row per sample.")
]
Variable = Annotated[str | None, Option(help="The array's name in a .npz, .h5 or .mat file, or a workbook's sheet.")]
StackAxis = Annotated[int | None, Option(help="The axis that counts samples: by default the first, or MATLAB's last.")]
Order = Annotated[str | None, Option(help="How a flat design runs: along rows (NumPy) or down columns (MATLAB).")]
Memory = Annotated[str | None, Option(help="Memory for work arrays and training data, such as 8GB.")]
Seed = Annotated[int | None, Option(min=0, help="Seeds everything random.", rich_help_panel=COMMON)]
Set = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Set a config key. Repeatable.", rich_help_panel=COMMON)
]
Device = Annotated[str, Option(help="auto, cpu or cuda.", rich_help_panel=COMMON)]
Solver = Annotated[str, Option(help="auto, multigrid or sparse-cg.", rich_help_panel=COMMON)]
Json = Annotated[bool, Option("--json", help="Print one JSON object on standard output.", rich_help_panel=COMMON)]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is already there.", rich_help_panel=COMMON)]


def pairs(texts: list[str] | None, option: str = "--set") -> dict[str, Any]:
    """KEY=VALUE options. A value is read as TOML, or else taken as text."""
    found = {}
    for text in texts or ():
        key, sign, value = (part.strip() for part in text.partition("="))
        if not (key and sign and value):
            raise InputError(f"{option} takes KEY=VALUE, not '{text}'.")
        if key in found:
            raise InputError(f"{option} names {key} twice.")
        try:
            found[key] = tomllib.loads(f"value = {value}")["value"]
        except tomllib.TOMLDecodeError:
            found[key] = number_or_text(value)
    return found


def number_or_text(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def settings(texts: list[str] | None, shorthands: dict[str, Any]) -> dict[str, Any]:
    given, changes = {key: value for key, value in shorthands.items() if value is not None}, pairs(texts)
    if twice := sorted(given.keys() & changes.keys()):
        raise InputError(f"{twice[0]} is given twice: by --set and by its own option.")
    return given | changes


def problem_source(run: Path | None, config: Path | None, problem: str | None) -> Any:
    if sum(source is not None for source in (run, config, problem)) > 1:
        raise InputError("Give only one of --run, --config and --problem.")
    if run is not None and not run.is_dir():
        raise InputError(f"There is no run folder {run}.")
    return run or config or (problem and {"problem": problem})
