"""Problems and designs as the pages' scripts take them."""

from __future__ import annotations

import base64
import math
from importlib import resources

import numpy as np

from rrae_gpu.formats import pictures
from rrae_gpu.outcomes import Record
from rrae_gpu.problem.definition import Problem
from rrae_gpu.problem.grid import AXES, place_text
from rrae_gpu.problem.tables import Load

MOST_MARKERS = {2: 48, 3: 400}  # for one support or load, by dimension
MOST_PATCHES = 16  # of an array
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


def _marker(problem: Problem, key: str, nodes: np.ndarray, **extras: object) -> Record:
    points = problem.grid.positions(nodes)
    some = points[:: math.ceil(len(points) / MOST_MARKERS[problem.domain.dim])]
    return {"key": key, "points": some.tolist(), "centre": points.mean(0).tolist(), **extras}


def _patches(is_chosen: np.ndarray) -> list[np.ndarray]:
    """The nodes of the first few patches."""
    from scipy import ndimage

    numbers, count = ndimage.label(is_chosen)
    return [np.argwhere(numbers == number + 1) for number in range(min(count, MOST_PATCHES))]


def array_markers(problem: Problem) -> list[Record]:
    """Of supports and loads that were given as arrays, as those of stored random problems are."""
    arrays, unit, markers = problem.arrays, problem.domain.unit_names.get("force", ""), []
    if arrays and arrays.supports:
        held = arrays.supports.dense() != 0
        for kind in np.unique(held[held.any(axis=-1)], axis=0):
            fix = "".join(axis for axis, is_held in zip(AXES, kind, strict=False) if is_held)
            markers += [_marker(problem, "", own, label=fix, fix=fix) for own in _patches((held == kind).all(axis=-1))]
    for forces in arrays.load.dense() if arrays and arrays.load else ():
        for nodes in _patches(forces.any(axis=-1)):
            total = forces[tuple(nodes.T)].sum(axis=0)
            direction = (total / (np.linalg.norm(total) or 1)).tolist()
            markers.append(
                _marker(problem, "", nodes, label=f"{place_text(total)} {unit}".strip(), direction=direction)
            )
    return markers


def markers_of(problem: Problem) -> list[Record]:
    """The supports and loads."""
    markers = []
    for key, attachment in problem.attachments().items():
        name, nodes = key.partition(".")[2], problem.mesh.nodes[key]
        if isinstance(attachment, Load):
            direction = (np.sign(attachment.total) * attachment.direction(problem.domain.dim)).tolist()
            label = f"{name}: {force_text(problem, attachment)}"
            markers.append(_marker(problem, key, nodes, label=label, direction=direction))
        else:
            markers.append(_marker(problem, key, nodes, label=name, fix=problem.supports[name].fix))
    return markers + array_markers(problem)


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
