"""A run's scores as rows of text, for the terminal and the report."""

from __future__ import annotations

from dataclasses import dataclass

from rrae_gpu.config import Config
from rrae_gpu.config_files import read_config
from rrae_gpu.outcomes import Record

# Test figures of "Rank Reduction AutoEncoders for Mechanical Design", as relative errors or R².
PAPER = {
    "rrae geometry": 0.0632,
    "rrae line": 0.0398,
    "rrae field": 0.1387,
    "geo2sol max-stress": 0.987,
    "geo2sol line": 0.997,
    "geo2sol field": 0.1159,
    "sol2geo max-stress": 0.2022,
    "sol2geo line": 0.0763,
    "sol2geo field": 0.0780,
}
PROPERTIES = ("stiffness", "strength")
STARTS = {"surrogate": "design (surrogate)", "nearest": "Nearest training design", "cold": "Cold start"}


@dataclass(frozen=True)
class Grid:
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""


def is_papers_study(config: Config) -> bool:
    ignored = ("model.", "sweep.seed", "optimizer.volume_fraction", "qoi.exclusion_radius", "domain.units")
    return all(key.startswith(ignored) for key in config.differences(read_config()))


def figure(value: float | None, measure: str = "error") -> str:
    return "" if value is None else f"R² {value:.4f}" if measure == "r2" else f"{100 * value:.2f}%"


def error_table(metrics: Record) -> Grid:
    counts, rows = metrics["designs"], []
    has_paper = counts["is_papers_study"]
    for task, scores in metrics["scores"].items():
        measure, ours = scores["measure"], scores["surrogate"]
        baselines = [figure(scores[name][measure], measure) for name in ("nearest", "interpolation")]
        paper = [figure(PAPER.get(task), measure)] if has_paper else []
        rows.append(
            [task.replace("rrae", "RRAE"), figure(ours[measure], measure), figure(ours["worst"]), *paper, *baselines]
        )
    ranks = ", ".join(f"{name} {rank}" for name, rank in metrics["ranks"].items())
    note = "max-stress sits at any point load, and doubles with each refinement of the mesh."
    if shared := counts["test_also_in_training"]:
        note += f" {shared} of the {counts['test']} test designs are training designs too."
    header = ["Task", "Ours", "Worst", *(["Paper"] if has_paper else []), "Nearest", "POD interp."]
    return Grid(f"Test errors: {metrics['recipe']} recipe, ranks {ranks}", header, rows, note)


def _fe_cells(figures: Record) -> list[str]:
    compliance = [figure(figures["compliance_error"][name]) for name in ("median", "p90", "worst")]
    shares = [f"{figures[name]:.0%}" for name in ("loose_share", "no_load_path_share")]
    return [*compliance, f"{figures['volume_error']['worst']:.4f}", *shares]


FE_HEADER = [
    "Compliance error: median",
    "90th pct",
    "Worst",
    "Worst volume error",
    "With loose material",
    "No load path",
]


def check_table(metrics: Record) -> Grid:
    rows = [
        [task, figure(scores["response"]["error"]), *_fe_cells(scores["fe"])]
        for task, scores in metrics["scores"].items()
        if "fe" in scores
    ]
    note = "Compliance and volume are compared with those of the test design that the target came from."
    return Grid("FE check of the sol2geo designs", ["Task", "FE response against request", *FE_HEADER], rows, note)


def start_table(metrics: Record) -> Grid:
    design = metrics["design"]
    rows = [
        [STARTS[name], str(figures["most_steps"]), *_fe_cells(figures)] for name, figures in design["starts"].items()
    ]
    note = (
        f"A design takes {1000 * design['seconds_per_design']:.1f} ms. SIMP from a cold start needs "
        f"{design['cold_steps_at_equal_quality']:.0f} steps at the median and "
        f"{1000 * design['cold_seconds_at_equal_quality']:.1f} ms for the same compliance. "
    )
    if design["payback_queries"]:
        note += f"The sweep and the training pay for themselves after {design['payback_queries']:,} queries."
    elif "optimize" in metrics["seconds"]:
        note += "So the surrogate never pays back in time alone."
    else:
        note += "The payback is unknown, because the designs were not timed in one unbroken sweep."
    return Grid("Designs for new parameters", ["Start", "Most OC steps", *FE_HEADER], rows, note)


def property_table(scores: list[Record]) -> Grid:
    def cells(score: Record, name: str) -> list[str]:
        return ["" if score["r2"][name] is None else f"{score['r2'][name]:.4f}", f"{score['mae'][name]:.4g}"]

    rows = [[score["model"], *cells(score, "stiffness"), *cells(score, "strength")] for score in scores]
    header = ["Model", "Stiffness R²", "Stiffness MAE", "Strength R²", "Strength MAE"]
    return Grid("Stiffness and strength on the test structures", header, rows, "MAE is the mean absolute error.")
