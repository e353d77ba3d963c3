"""Prints results as text or JSON."""

import json
import math
import sys
from typing import Any

import typer

from rrae_gpu.problem.units import QUANTITY_OF

FAILED = 3
MOST_ROWS = 30
COLUMNS = (
    "value", "value_max", "source", "requested", "achieved", "requested_max", "achieved_max", "mismatch", "compliance",
    "volume_fraction", "mass", "peak_stress", "safety_factor", "iterations", "stiffness", "strength", "ok",
)  # fmt: skip
FIRST = ("ok", "peak_stress", "safety_factor", "max_displacement", "mass", "volume_fraction", "compliance")


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_json(records: list[dict[str, Any]], summary: dict[str, Any]) -> None:
    print(json.dumps(_finite({**summary, "results": records})))


def text(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list | tuple):
        return ", ".join(map(text, value))
    return "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)


def print_table(header: list[str], rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for row in (header, ["-" * width for width in widths], *rows):
        print("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip())


def print_grid(grid: Any) -> None:
    print(f"\n{grid.title}")
    print_table(grid.header, grid.rows)
    print(grid.note)


def print_figures(
    figures: dict[str, Any], units: dict[str, str] | None = None, indent: str = "", unit: str = ""
) -> None:
    """Each figure has the unit of its quantity, or else the `unit` of the table that it stands in."""
    for key, value in figures.items():
        is_users = "." in key or unit
        name, own = key if is_users else key.replace("_", " "), unit or (units or {}).get(QUANTITY_OF.get(key, ""), "")
        if isinstance(value, dict) and value:
            print(f"{indent}{name}")
            print_figures(value, units, f"{indent}  ", own)
        elif (unit or key not in ("notes", "reason", "faults")) and value not in (None, {}):
            in_kilograms = f" ({1000 * value:.4g} kg)" if own == "t" else ""
            print(f"{indent}{name:<{26 - len(indent)}} {text(value)} {own}{in_kilograms}".rstrip())


def _print_design(record: dict[str, Any], units: dict[str, str]) -> None:
    """The figures of the part as made come first, since they are the ones to judge it by."""
    if "peak_stress" in record and not record.keys() & {"value", "value_max", "mismatch"}:
        record = {name: record[name] for name in FIRST if name in record} | record
    if "as_made" not in record:
        return print_figures(record, units)
    made = {name: value for name, value in record["as_made"].items() if name != "ok"}
    beside = {name: record[name] for name in ("ok", "name", "file", "limits", "parameters") if name in record}
    on_grid = {name: value for name, value in record.items() if name not in (*beside, "as_made")}
    print_figures(beside | {"as_made": made, "on_the_grid": on_grid if "max_stress" in record else None}, units)


def _print_samples(records: list[dict[str, Any]], units: dict[str, str]) -> None:
    records = [
        record | {name: value for name, value in record.get("as_made", {}).items() if name != "ok"}
        for record in records
    ]
    keys = [key for key in COLUMNS if any(record.get(key) is not None for record in records)]
    rows = [
        [record.get("name", str(number)), *(text(record.get(key)) for key in keys)]
        for number, record in enumerate(records[:MOST_ROWS])
    ]
    own = [units.get(QUANTITY_OF.get(key, "")) for key in keys]
    titles = [key.replace("_", " ") + (f" ({unit})" if unit else "") for key, unit in zip(keys, own, strict=True)]
    print_table(["sample", *titles], rows)
    if any("as_made" in record for record in records):
        print("These figures are of the parts as made.")
    if len(records) > MOST_ROWS:
        print(f"... and {len(records) - MOST_ROWS} more; --json lists them all.")


def _print_remarks(records: list[dict[str, Any]]) -> None:
    failures, notes = [], []
    for number, record in enumerate(records):
        sample = f" (sample {record.get('name', number)})" if len(records) > 1 else ""
        if record.get("reason"):
            failures.append(f"Failed{sample}: {record['reason']}")
        notes += [f"Note{sample}: {note}" for note in record["notes"]]
    remarks = failures + notes
    for remark in remarks[:MOST_ROWS]:
        print(remark, file=sys.stderr)
    if len(remarks) > MOST_ROWS:
        print(f"... and {len(remarks) - MOST_ROWS} more.", file=sys.stderr)


def finish(result: Any, as_json: bool) -> None:
    """Print a result, and exit with code 3 if a sample is not ok."""
    records, summary = result.records, result.summary
    if as_json:
        print_json(records, summary)
    else:
        if len(records) == 1:
            _print_design(records[0], result.units)
        else:
            _print_samples(records, result.units)
        for key, wording in (("problem", "Problem: {}."), ("backend", "Solved with {}."), ("out", "Wrote {}.")):
            if key in summary:
                print(wording.format(summary[key]))
    sys.stdout.flush()
    _print_remarks(records)
    if not all(outcome.ok for outcome in result.outcomes):
        raise typer.Exit(FAILED)


def finish_run(run: Any, as_json: bool) -> None:
    """Print a run, and exit with code 3 if none of its designs is ok."""
    if as_json:
        print_json(run.records(), {"out": str(run.path), "problem": run.config.title, **run.metrics})
    else:
        _print_run(run, run.metrics)
    if not run.columns["ok"].any():
        raise typer.Exit(FAILED)


def _print_run(run: Any, metrics: dict[str, Any]) -> None:
    from rrae_gpu.report.tables import error_table, figure, start_table

    counts = metrics["designs"]
    backend = f", with {metrics['backend']}" if "backend" in metrics else ""
    print(f"Problem: {run.config.title}.")
    print(f"{counts['train']} training and {counts['test']} test designs{backend}")
    if metrics["seconds"]:
        print("Seconds: " + ", ".join(f"{stage} {seconds:.1f}" for stage, seconds in metrics["seconds"].items()))
    if counts["left_out"]:
        print(f"{counts['left_out']} designs are left out of training:")
        for index, reason in list(counts["reasons"].items())[:MOST_ROWS]:
            print(f"  design {index}: {reason}")
    if "scores" in metrics:
        print_grid(error_table(metrics))
        mismatch = metrics["scores"]["sol2geo field refined"]["response"]["error"]
        print(f"The FE stress of the refined designs is within {figure(mismatch)} of the request.")
        print_grid(start_table(metrics))
    print(f"\nReport: {run.path / 'report.html'}")
    if (run.path / "preview.png").exists():
        print(f"A design under its supports and loads: {run.path / 'preview.png'}")
