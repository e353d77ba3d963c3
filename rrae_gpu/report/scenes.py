"""Problems and designs as the pages' scripts take them."""

from __future__ import annotations

import base64
import math
from importlib import resources

import numpy as np

from rrae_gpu.formats import pictures
from rrae_gpu.outcomes import Record
from rrae_gpu.problem.definition import Problem
from rrae_gpu.problem.grid import place_text
from rrae_gpu.problem.tables import Load

MOST_MARKERS = {2: 48, 3: 400}  # for one support or load, by dimension
MOST_SHOWN = 500_000  # elements; a report shows a larger design in blocks


def script(name: str) -> str:
    if name == "plotly.js":
        from plotly.offline import get_plotlyjs

        return get_plotlyjs()
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


def encoded(array: np.ndarray) -> str:
    return base64.b64encode(np.asarray(array, "<f4").tobytes()).decode()


def grid_of(problem: Problem, has_stress: bool = True) -> Record:
    grid = problem.grid
    colours = pictures.coloured(np.linspace(0, 1, 256), 1.0).tolist() if has_stress else None
    units = problem.domain.unit_names
    return {"shape": grid.shape, "size": grid.size, "origin": grid.origin, "units": units, "colours": colours}


def force_text(problem: Problem, load: Load) -> str:
    amount = place_text(load.force) if load.force else f"{load.magnitude:g}"
    return f"{amount} {problem.domain.unit_names.get('force', '')}".strip()


def markers_of(problem: Problem) -> list[Record]:
    """The supports and loads."""
    dim, markers = problem.domain.dim, []
    for key, attachment in problem.attachments().items():
        name, points = key.partition(".")[2], problem.grid.positions(problem.mesh.nodes[key])
        some = points[:: math.ceil(len(points) / MOST_MARKERS[dim])]
        marker = {"key": key, "points": some.tolist(), "centre": points.mean(0).tolist()}
        if isinstance(attachment, Load):
            direction = np.sign(attachment.total) * attachment.direction(dim)
            marker |= {"label": f"{name}: {force_text(problem, attachment)}", "direction": direction.tolist()}
        else:
            marker |= {"label": name, "fix": problem.supports[name].fix}
        markers.append(marker)
    return markers


def scale_top(density: np.ndarray, stress: np.ndarray, peak: float) -> float:
    """Where the colours end: at the peak, unless that would wash out the rest."""
    in_solid = stress[density >= 0.5 * density.max()]
    return min(peak, 1.5 * float(np.quantile(in_solid, 0.97)) or peak) or 1.0


def scene_of(problem: Problem, density: np.ndarray, stress: np.ndarray | None = None, **extras: object) -> Record:
    """A design for a report. With `stress`, it needs the scale's `top`, and may have a `peak` to ring."""
    grid, block = grid_of(problem, stress is not None), math.ceil((density.size / MOST_SHOWN) ** (1 / density.ndim))
    if block > 1:
        from skimage.measure import block_reduce

        density = block_reduce(density, block, np.mean)
        stress = None if stress is None else block_reduce(stress, block, np.max)
        size = np.multiply(density.shape[::-1], block * problem.domain.element_size)
        lowered = np.eye(density.ndim)[1] * (size[1] - grid["size"][1])  # the last row is the one that is padded
        grid |= {"shape": density.shape, "size": size.tolist(), "origin": (grid["origin"] - lowered).tolist()}
    fields = {"density": encoded(density), "stress": None if stress is None else encoded(stress)}
    return {"grid": grid, "markers": markers_of(problem), **fields, **extras}
