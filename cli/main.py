"""The `rrae-gpu` program."""

import atexit
import gc
import io
import logging
import sys
from typing import Annotated

import typer

import rrae_gpu as rg
from rrae_gpu.errors import RraeError, is_out_of_memory

from . import designs, queries, runs
from . import options as o
from .output import print_figures, print_json, print_table

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"rrae-gpu {rg.__version__}")
        raise typer.Exit


@app.callback()
def root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Batched topology optimization, and surrogates whose every answer is checked by FE.

    Exit codes: 0 done, 2 bad input, 3 a result failed its check or missed its target, 1 anything else.
    """


def doctor(as_json: o.Json = False) -> None:
    """Show versions and devices, and test every solver path."""
    result = rg.doctor()
    if as_json:
        print_json(result.records, result.summary)
    else:
        print_figures(result.summary)
        print()
        verdicts = {True: "passed", False: "FAILED", None: "not available"}
        print_table(
            ["solver path", "self-test"],
            [[f"{r['solver']} on {r['device']}", verdicts[r["ok"]]] for r in result.records],
        )
        for reason in dict.fromkeys(record["reason"] for record in result.records if record["reason"]):
            print(reason)
    if any(record["ok"] is False for record in result.records):
        raise typer.Exit(1)


for command in (
    runs.sweep, designs.optimize, designs.check, runs.train, queries.geo2sol, queries.sol2geo, queries.design,
    queries.generate, queries.score, runs.import_designs, designs.export, runs.properties, queries.explore, doctor,
):  # fmt: skip
    app.command(command.__name__.removesuffix("_designs"))(command)


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Known failures end in one line on standard error."""
    # Full collections over the libraries' objects, while importing and at exit, cost a third of a short command.
    gc.set_threshold(*gc.get_threshold()[:2], 100)
    atexit.register(gc.freeze)
    log, handler = logging.getLogger("rrae_gpu"), logging.StreamHandler(sys.stderr)
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a pipe's encoding may lack a sign such as the 2 of R²
    try:
        app(arguments, prog_name="rrae-gpu")
    except (RraeError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(getattr(error, "exit_code", 1))
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        print(f"Error: out of memory. {error!s:.200}", file=sys.stderr)
        sys.exit(1)
    finally:
        log.removeHandler(handler)
