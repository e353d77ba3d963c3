"""A drawing of a problem: its regions, supports and loads, over a design if there is one."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from rrae_gpu.config_files import Source, read_config
from rrae_gpu.errors import InputError
from rrae_gpu.formats import pictures
from rrae_gpu.formats.files import atomic, refuse_existing
from rrae_gpu.formats.reading import PathLike
from rrae_gpu.overrides import Settings
from rrae_gpu.problem.definition import Problem
from rrae_gpu.problem.grid import AXES
from rrae_gpu.problem.tables import Load
from rrae_gpu.report.plots import BLUE
from rrae_gpu.report.scenes import force_text

LOAD_COLOURS = ("#d62728", "#e0761b", "#8c3fb3", "#1a8a5a")
MARKERS = {"x": ">", "y": "^"}  # of a support that fixes only that axis
VIEWS = {2: ("xy",), 3: ("xy", "zy", "xz")}  # the axes that run across and up each
MOST_MARKERS = 60


def _shade(problem: Problem, density: np.ndarray | None, view: str) -> np.ndarray:
    """With the view's second axis running up. A solid is seen through, as in an X-ray."""
    mesh = problem.mesh
    shade = np.where(mesh.void, 0, np.where(mesh.solid, 1, 0.2 if density is None else density))[..., ::-1, :]
    shade = np.moveaxis(shade, [-1 - AXES.index(axis) for axis in view], [-1, -2])
    return shade if shade.ndim == 2 else (shade.mean(axis=0) + shade.max(axis=0)) / 2


def _load_text(problem: Problem, name: str, load: Load) -> str:
    case = f" (case {load.case})" if len(problem.case_names) > 1 else ""
    return f"load {name}: {force_text(problem, load)}{case}"


def _draw_view(axis: Any, problem: Problem, density: np.ndarray | None, view: str) -> None:
    grid, shown = problem.grid, [AXES.index(name) for name in view]
    (left, bottom), (right, top) = np.take(grid.origin, shown), np.add(grid.origin, grid.size)[shown]
    arrow, extent = 0.12 * max(grid.size), (left, right, bottom, top)
    axis.imshow(
        _shade(problem, density, view), "gray_r", vmin=0, vmax=1, extent=extent, origin="lower", interpolation="nearest"
    )
    axis.plot([left, right, right, left, left], [bottom, bottom, top, top, bottom], color="grey", linewidth=0.6)
    for key, attachment in problem.attachments().items():
        name, points = key.partition(".")[2], np.unique(grid.positions(problem.mesh.nodes[key])[:, shown], axis=0)
        label = name + (" (pin)" if problem.is_pin(attachment) else "")
        if isinstance(attachment, Load):
            colour = LOAD_COLOURS[problem.case_names.index(attachment.case) % len(LOAD_COLOURS)]
            axis.plot(*points.T, ".", markersize=5, color=colour, label=_load_text(problem, label, attachment))
            step = arrow * np.sign(attachment.total) * attachment.direction(grid.dim)[shown]
            if step.any():
                axis.arrow(*points.mean(0), *step, width=arrow / 30, color=colour, length_includes_head=True, zorder=3)
        else:
            fix, points = problem.supports[name].fix, points[:: -(-len(points) // MOST_MARKERS ** (grid.dim - 1))]
            axis.plot(*points.T, MARKERS.get(fix, "s"), markersize=5, color=BLUE, label=f"support {label}: fixes {fix}")
    axis.set(xlim=(left - 1.1 * arrow, right + 1.1 * arrow), ylim=(bottom - 1.1 * arrow, top + 1.1 * arrow))
    units = f" ({problem.domain.units})" if problem.domain.units else ""
    axis.set_xlabel(view[0] + units, parse_math=False)  # names are text, whatever signs they hold
    axis.set_ylabel(view[1] + units, parse_math=False)


def draw_setup(problem: Problem, density: np.ndarray | None = None) -> Figure:
    """A solid is shown from the front, from the side and from above, and as a lit body."""
    lengths = np.add(problem.domain.size, 0.3 * max(problem.domain.size))
    if len(lengths) == 2:
        figure = Figure(
            (9, 1.6 + 6.2 * min(1.0, 0.15 + problem.shape[0] / problem.shape[1])), dpi=120, layout="constrained"
        )
        axes = [figure.subplots()]
    else:
        figure = Figure((10, 9), dpi=120, layout="constrained")
        *axes, body = figure.subplots(2, 2, width_ratios=list(lengths[::2]), height_ratios=list(lengths[1:])).flat
        body.imshow(pictures.designs((1.0 * ~problem.mesh.void if density is None else density)[None], 500)[0])
        body.set_axis_off()
    for axis, view in zip(axes, VIEWS[len(lengths)], strict=True):
        _draw_view(axis, problem, density, view)
    if len(lengths) == 3:
        axes[2].invert_yaxis()  # seen from above, z runs toward the bottom
    legend = figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    for label in legend.get_texts():
        label.set_parse_math(False)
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
