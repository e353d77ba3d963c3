"""A drawing of a problem: its regions, supports and loads, over a design if there is one."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from rrae_gpu.config_files import Source, read_config
from rrae_gpu.errors import InputError
from rrae_gpu.formats.files import atomic, refuse_existing
from rrae_gpu.formats.reading import PathLike
from rrae_gpu.overrides import Settings
from rrae_gpu.problem.definition import Problem
from rrae_gpu.problem.tables import Load
from rrae_gpu.report.plots import BLUE

LOAD_COLOURS = ("#d62728", "#e0761b", "#8c3fb3", "#1a8a5a")
MARKERS = {"x": ">", "y": "^", "xy": "s"}


def draw_setup(problem: Problem, density: np.ndarray | None = None) -> Figure:
    mesh, (width, height), (left, bottom) = problem.mesh, problem.domain.size, problem.grid.origin
    right, top = left + width, bottom + height
    figure = Figure((9, 1.6 + 6.2 * min(1.0, 0.15 + height / width)), dpi=120, layout="constrained")
    axis, arrow = figure.subplots(), 0.12 * max(width, height)
    shade = np.where(mesh.void, 0, np.where(mesh.solid, 1, 0.2 if density is None else density))
    axis.imshow(shade, cmap="gray_r", vmin=0, vmax=1, extent=(left, right, bottom, top), interpolation="nearest")
    axis.plot([left, right, right, left, left], [bottom, bottom, top, top, bottom], color="grey", linewidth=0.6)
    for key, attachment in problem.attachments().items():
        name, points = key.partition(".")[2], mesh.grid.positions(mesh.nodes[key])
        name += " (pin)" if problem.is_pin(attachment) else ""
        if isinstance(attachment, Load):
            colour = LOAD_COLOURS[problem.case_names.index(attachment.case) % len(LOAD_COLOURS)]
            case = f" (case {attachment.case})" if len(problem.case_names) > 1 else ""
            text = f"load {name}: {attachment.magnitude:g}{case}"
            axis.plot(*points.T, ".", markersize=5, color=colour, label=text)
            start, step = points.mean(0), arrow * np.sign(attachment.total) * attachment.direction(2)
            axis.arrow(*start, *step, width=arrow / 30, color=colour, length_includes_head=True, zorder=3)
        else:
            fix = problem.supports[key.partition(".")[2]].fix
            axis.plot(
                *points[:: -(-len(points) // 60)].T,
                MARKERS[fix],
                markersize=5,
                color=BLUE,
                label=f"support {name}: fixes {fix}",
            )
    axis.set(xlim=(left - 1.1 * arrow, right + 1.1 * arrow), ylim=(bottom - 1.1 * arrow, top + 1.1 * arrow))
    units = f" ({problem.domain.units})" if problem.domain.units else ""
    texts = [
        axis.set_xlabel(f"x{units}"),
        axis.set_ylabel(f"y{units}"),
        *figure.legend(loc="outside lower center", ncols=2, frameon=False).get_texts(),
    ]
    for label in texts:
        label.set_parse_math(False)  # names are text, whatever signs they hold
    return figure


def preview(problem: Source, out: PathLike, *, settings: Settings | None = None, overwrite: bool = False) -> None:
    """Draw a problem's supports, loads and regions into a PNG, SVG or PDF file, without solving it."""
    path = Path(out)
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"Cannot write {path}: a preview is a .png, .svg or .pdf file.")
    refuse_existing(path, overwrite)
    figure = draw_setup(read_config(problem, settings).problem)
    with atomic(path) as temporary:
        figure.savefig(temporary)
