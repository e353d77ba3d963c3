"""A run's scores as rows of text, for the terminal and the report."""

from __future__ import annotations

from dataclasses import dataclass, field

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
STARTS = {"surrogate": "Ours", "nearest": "Nearest design", "kernel": "Kernel regression", "cold": "Grey"}
RIVALS = {
    "one_step": "One step",
    "nearest": "Nearest",
    "kernel": "Kernel",
    "interpolation": "POD interp.",
}


@dataclass(frozen=True)
class Grid:
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""
    marks: dict[tuple[int, int], str] = field(default_factory=dict)  # "good" or "bad", by row and column
    is_words: bool = False


def is_papers_study(config: Config) -> bool:
    ignored = ("model.", "sweep.seed", "optimizer.volume_fraction", "qoi.exclusion_radius", "domain.units")
    return all(key.startswith(ignored) for key in config.differences(read_config()))


def figure(value: float | None, measure: str = "error") -> str:
    """A line that runs through void is all but zero, and its relative error is then of no use as a number."""
    if value is None:
        return ""
    if measure == "r2":
        return f"R² {value:.4f}" if value > -10 else "R² < -10"
    return f"{100 * value:.2f}%" if value < 100 else "> 10000%"


def _best(figures: dict[str, float | None], measure: str) -> str:
    """The first of the best."""
    known = {name: value for name, value in figures.items() if value is not None}
    return (max if measure == "r2" else min)(known, key=known.__getitem__, default="Ours")


def error_table(metrics: Record) -> Grid:
    counts, rows, marks = metrics["designs"], list[list[str]](), dict[tuple[int, int], str]()
    others = [*(["Paper"] if counts["is_papers_study"] else []), *RIVALS.values()]
    header = ["Task", "Ours", "95% interval", "Worst", "Training", *others, "Best"]
    for task, scores in metrics["scores"].items():
        measure, ours = scores["measure"], scores["surrogate"]
        figures = {"Paper": PAPER.get(task)} | {name: scores.get(key, {}).get(measure) for key, name in RIVALS.items()}
        best = _best({"Ours": ours[measure]} | {name: figures[name] for name in others}, measure)
        marks |= {(len(rows), 1): "bad", (len(rows), header.index(best)): "good"}
        interval = " to ".join(figure(end, measure).removeprefix("R² ") or "?" for end in scores.get("interval", ()))
        own = [figure(ours[measure], measure), interval, figure(ours["worst"])]
        own.append(figure(scores.get("training", {}).get(measure), measure))
        rows.append([task.replace("rrae", "RRAE"), *own, *(figure(figures[name], measure) for name in others), best])
    ranks = ", ".join(f"{name} {rank}" for name, rank in metrics["ranks"].items())
    note = "max-stress sits at any point load, and doubles with each refinement of the mesh."
    if shared := counts["test_also_in_training"]:
        note += f" Test designs that are copies of training designs: {shared}."
    return Grid(f"Test errors: {metrics['recipe']} recipe, ranks {ranks}", header, rows, note, marks)


def _fe_cells(figures: Record) -> list[str]:
    errors = figures["compliance_error"]
    compliance = [figure(errors.get("mean")), *(figure(errors[name]) or "no load path" for name in ("median", "p90"))]
    volume = [figure(figures["volume_error"].get("mean_relative")), f"{figures['volume_error']['worst']:.4f}"]
    shares = [figure(figures.get(f"{name}_share")) for name in ("failed", "floating", "no_load_path")]
    return [*compliance, *volume, *shares]


FE_HEADER = ["Compliance: mean", "Median", "90th pct", "Volume: mean", "Worst", "Failed", "Floating", "No load path"]
FE_NOTE = "A design fails if its compliance is over 100% above the converged one's. The mean leaves those out."


def score_table(scores: Record) -> Grid:
    labels = {"designs": "Designs", "best": f"Best of {scores['candidates']}"}
    if simp := scores.get("simp"):
        labels["simp"] = f"SIMP, {simp['steps']} steps in {1000 * simp['seconds']:.3g} ms"
    rows = [[label, *_fe_cells(scores[name])] for name, label in labels.items() if name in scores]
    return Grid(f"Errors on {scores['problems']} test problems", ["", *FE_HEADER], rows, FE_NOTE)


def check_table(metrics: Record) -> Grid:
    rows = [
        [task, figure(scores["response"]["error"]), *_fe_cells(scores["fe"])]
        for task, scores in metrics["scores"].items()
        if "fe" in scores
    ]
    note = "Compliance and volume are compared with those of the test design that the target came from."
    return Grid("FE check of the sol2geo designs", ["Task", "FE response against request", *FE_HEADER], rows, note)


def _race_note(metrics: Record) -> str:
    design = metrics["design"]
    if "seconds_per_design" not in design:
        return ""
    note = (
        f"By the clock, the surrogate's start takes {1000 * design['seconds_per_design']:.1f} ms for a design. A grey "
        f"start takes {1000 * design['cold_seconds_at_equal_quality']:.1f} ms to be as stiff or to converge, with "
        f"{design['cold_steps_at_equal_quality']:.0f} steps at the median. "
    )
    if design.get("grey_steps"):
        return note + f"So `design` takes {design['grey_steps']} steps from grey."
    note += "`design` takes the surrogate's start."
    if design["payback_queries"]:
        note += f" The sweep and the training pay for themselves after {design['payback_queries']:,} designs."
    return note


def _limited_start_table(design: Record) -> Grid:
    rows = []
    for name, own in design["limited_starts"].items():
        extra = [figure(own["extra_material"].get(which)) for which in ("median", "worst")]
        start = STARTS.get(name, "Full optimization")
        rows.append([start, figure(own["passed_share"]), *extra, f"{own['seconds_per_design']:.3g}"])
    note = "Material is that of the designs that pass, above the test design's. `design` optimizes the others in full."
    if design["payback_queries"]:
        note += f" The sweep and the training pay for themselves after {design['payback_queries']:,} designs."
    header = ["Start", "Within limits", "Material: median", "Worst", "Seconds each"]
    return Grid("Designs for new parameters", header, rows, note)


def start_table(metrics: Record) -> Grid:
    if "limited_starts" in metrics["design"]:
        return _limited_start_table(metrics["design"])
    starts = metrics["design"]["starts"]
    rows = [[STARTS[name.split()[0]], str(own["most_steps"]), *_fe_cells(own)] for name, own in starts.items()]
    marks, header = {}, ["Start", "OC steps", *FE_HEADER]
    for steps in {own["most_steps"] for own in starts.values()}:
        medians = {
            name: own["compliance_error"]["median"] for name, own in starts.items() if own["most_steps"] == steps
        }
        for name, mark in ((next(iter(medians)), "bad"), (_best(medians, "error"), "good")):
            if name in starts:
                marks[list(starts).index(name), header.index("Median")] = mark
    return Grid("Designs for new parameters", header, rows, f"{FE_NOTE}\n{_race_note(metrics)}", marks)


def property_table(scores: list[Record]) -> Grid:
    def cells(score: Record, name: str) -> list[str]:
        return ["" if score["r2"][name] is None else f"{score['r2'][name]:.4f}", f"{score['mae'][name]:.4g}"]

    rows = [[score["model"], *cells(score, "stiffness"), *cells(score, "strength")] for score in scores]
    header = ["Model", "Stiffness R²", "Stiffness MAE", "Strength R²", "Strength MAE"]
    return Grid("Stiffness and strength on the test structures", header, rows, "MAE is the mean absolute error.")
