"""`save_report`: one page on one part."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.tri import Triangulation

from rrae_gpu.cad.making import Shape
from rrae_gpu.cad.solid.as_made import Examined
from rrae_gpu.config import Config
from rrae_gpu.device import to_host
from rrae_gpu.errors import InputError
from rrae_gpu.exporting import refuse_edited
from rrae_gpu.fem.selftest import analysis_backend
from rrae_gpu.formats.files import refuse_existing, write_bytes
from rrae_gpu.formats.pictures import STRESS_COLOURS
from rrae_gpu.formats.reading import PathLike
from rrae_gpu.outcomes import AsMade, Figures, Outcome, usage
from rrae_gpu.problem.definition import Problem
from rrae_gpu.problem.grid import AXES, place_text
from rrae_gpu.problem.units import QUANTITY_OF
from rrae_gpu.report import plots
from rrae_gpu.report.common import setup_section, terms_section, with_unit
from rrae_gpu.report.page import Exhibit, Section, render
from rrae_gpu.report.scenes import scale_top, scene_of
from rrae_gpu.report.tables import Grid
from rrae_gpu.results import Result

NAMES = {
    "peak_stress": "Peak stress",
    "safety_factor": "Safety factor against yield",
    "max_displacement": "Largest displacement",
    "displacement_at": "Displacement at the limit's point",
    "compliance": "Compliance",
    "mass": "Mass",
    "volume_fraction": "Volume fraction",
    "thinnest_member": "Thinnest member",
}


def _shown(problem: Problem, figures: Figures | AsMade, name: str) -> str:
    if isinstance(figures, AsMade) and not figures.volume:
        return ""
    return with_unit(problem, getattr(figures, name, None), QUANTITY_OF.get(name, ""))


def _figure_table(problem: Problem, made: AsMade, on_grid: Figures) -> Grid:
    rows = [[label, _shown(problem, made, name), _shown(problem, on_grid, name)] for name, label in NAMES.items()]
    rows.insert(
        1, ["Its place", *(place_text(own.peak_location) if own.peak_location else "" for own in (made, on_grid))]
    )
    rows.insert(2, ["Governing load case", made.peak_case or "", on_grid.peak_case])
    note = "Judge the part by its figures as made. The model is linear, and says nothing of buckling or fatigue."
    return Grid("Figures", ["", "As made", "On the grid"], [row for row in rows if any(row[1:])], note)


def _limit_table(config: Config, made: AsMade, on_grid: Figures) -> Grid:
    problem, rows, marks = config.problem, list[list[str]](), {}
    for name, limit in config.limits.by_figure().items():
        margin = 1 - max(usage(figures, name, limit) for figures in (made, on_grid))
        is_known = getattr(made, name) is not None
        marks[len(rows), 4] = "good" if is_known and margin >= 0 else "bad"
        values = (_shown(problem, figures, name) for figures in (made, on_grid))
        rows.append(
            [
                NAMES[name],
                with_unit(problem, limit, QUANTITY_OF[name]),
                *values,
                f"{margin:+.1%}" if is_known else "unknown",
            ]
        )
    note = "The margin is the share of what is allowed that the worse of the two leaves."
    if config.limits.peak_stress and made.stress_margin:
        note += f" As made, the stress is allowed {made.stress_margin:.0%} less than its limit, for the check's error."
    return Grid("Limits", ["", "Limit", "As made", "On the grid", "Margin"], rows, note, marks)


def _reaction_section(problem: Problem, made: AsMade, on_grid: Figures) -> Section:
    rows = [
        [case, support, *(with_unit(problem, part, "force") for part in force)]
        for case, supports in (made.reactions or on_grid.reactions).items()
        for support, force in supports.items()
    ]
    text = f"The force of each support on the part, {'as made' if made.reactions else 'on the grid'}."
    return Section("Reactions", text, [Grid("", ["Load case", "Support", *AXES[: problem.domain.dim]], rows)])


def _meshed_stress(problem: Problem, found: Examined) -> str:
    """Of an outline, on the last mesh of its check."""
    assert found.settled and found.as_made.peak_location
    field, (width, height) = found.settled.field, problem.domain.size
    figure = Figure((9, np.clip(1 + 7 * height / width, 2, 5)), dpi=120, layout="compressed")
    axis, stress = figure.subplots(), (field.stress * found.settled.shares).max(axis=0)
    triangles = field.elements[[[0, 3, 5], [1, 4, 3], [2, 5, 4], [3, 4, 5]]].transpose(0, 2, 1).reshape(-1, 3)
    mesh = Triangulation(field.nodes[:, 0], field.nodes[:, 1], triangles)
    colours = axis.tripcolor(mesh, stress, shading="gouraud", cmap=STRESS_COLOURS, vmin=0)
    axis.plot(*found.as_made.peak_location, "o", markersize=12, markerfacecolor="none", color="#12b5cb", clip_on=False)
    axis.set_aspect("equal")
    units = problem.domain.unit_names
    plots.label(axis, *(f"{name} ({units['length']})" if units else name for name in "xy"))
    figure.colorbar(colours).set_label(units.get("stress", ""), parse_math=False)
    return plots.embedded(figure)


def _stress_exhibit(result: Result, found: Examined, on_grid: Figures) -> Exhibit:
    problem, density = result.configs[0].problem, to_host(result.stacks.density)[0]
    if found.settled:
        caption = "Von Mises stress as made, the largest over the load cases. The ring marks its peak. "
        caption += "It is faded out round point loads and the ends of held edges, where it has no finite value."
        return Exhibit(caption, _meshed_stress(problem, found))
    if found.stress is not None:
        caption = "Von Mises stress as made, the largest in each element and over the load cases. Drag to orbit."
        return Exhibit(caption, scene=scene_of(problem, density, found.stress.max(axis=0), top=found.stress.max()))
    stress = to_host(result.stacks.von_mises)[0]
    top = scale_top(density, stress, on_grid.peak_stress)
    caption = "Von Mises stress on the grid only, because the part could not be analysed as made."
    return Exhibit(caption, scene=scene_of(problem, density, stress, top=top, peak=on_grid.peak_location))


def _convergence_sections(outcome: Outcome) -> list[Section]:
    optimization = outcome.optimization
    if not (optimization and len(optimization.history)):
        return []
    figure, axes = plots.panels(["Compliance on the grid", "Largest change of a density"])
    for axis, values in zip(axes, optimization.history.T, strict=True):
        axis.semilogy(np.arange(1, len(values) + 1), values.clip(1e-300), color=plots.BLUE)
        plots.label(axis, "iteration")
    text = f"{'Converged' if optimization.converged else 'Stopped'} after {optimization.iterations} iterations."
    if closing := optimization.iterations - len(optimization.history):
        text += f" The last {closing} were spent on the limits as made, and are not drawn."
    return [Section("Convergence", text, exhibits=[Exhibit("", plots.embedded(figure))])]


def _verdict(config: Config, outcome: Outcome, made: AsMade, on_grid: Figures) -> Section:
    """A part that yields is `ok` unless a limit says otherwise, but its report does not call it passed."""
    record, tables = outcome.record, [_figure_table(config.problem, made, on_grid)]
    summary = "It bears its loads, and its outline or surface is sound. No limits were set"
    if config.limits.by_figure():
        tables.insert(0, _limit_table(config, made, on_grid))
        summary = "It meets every limit, on the grid and as made"
    title = "Passed" if config.limits.by_figure() else "Checked"
    if has_yielded := made.safety_factor is not None and made.safety_factor < 1:
        title, summary = "Yields", f"Its safety factor is only {made.safety_factor:.3g}"
    text = "\n".join(f"{own[0].upper()}{own[1:]}." for own in (record["reason"] or summary, *record["notes"]))
    return Section(title if outcome.ok else "Failed", text, tables, is_warning=has_yielded or not outcome.ok)


def save_report(
    result: Result,
    out: PathLike,
    *,
    title: str | None = None,
    overwrite: bool = False,
    device: str = "auto",
    solver: str = "auto",
) -> Result:
    """Write one page on a design: its set-up, stress as made, limits, reactions and convergence.

    Returns the result with `as_made`, which then counts toward `ok`.
    """
    is_one_design = isinstance(result, Result) and len(result) == 1 and result.stacks.von_mises is not None
    if not (is_one_design and (on_grid := result.outcomes[0].figures)):
        raise InputError("A report is of one design with its FE results, from optimize or check. Of several, pick one.")
    if (path := Path(out)).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"Cannot write {path}: a report is an .html file.")
    refuse_existing(path, overwrite)
    refuse_edited(result)
    config, density = result.configs[0], to_host(result.stacks.density)[0]
    found = Shape.of(config, density).examine(analysis_backend(device, solver, density[None]))
    problem, made = config.problem, found.as_made
    outcome = replace(result.outcomes[0], as_made=made)
    sections = [
        replace(_verdict(config, outcome, made, on_grid), exhibits=[_stress_exhibit(result, found, on_grid)]),
        setup_section(problem, density),
        _reaction_section(problem, made, on_grid),
        *_convergence_sections(outcome),
        terms_section(("As made", "Peak stress", "Compliance")),
    ]
    headline = ("peak_stress", "safety_factor", "max_displacement", "mass", "volume_fraction")
    facts = {f"{NAMES[name].lower()}, as made": _shown(problem, made, name) for name in headline if made[name]}
    write_bytes(path, render(title or path.stem, sections, facts, config))
    return replace(result, outcomes=(outcome,))
