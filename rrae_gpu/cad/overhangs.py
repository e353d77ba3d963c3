"""Whether a shape can be printed without supports, from the normals of its outline or surface."""

from __future__ import annotations

import math

import numpy as np

from rrae_gpu.problem.definition import Problem
from rrae_gpu.problem.grid import AXES, elements_of, nodes_of, place_text

SLACK = 10  # degrees: a smoothed staircase wavers by so much
MOST_HANGING = 0.03  # of the boundary: the crowns of arches are round, and a printer bridges them


def overhangs(problem: Problem, centres: np.ndarray, areas: np.ndarray) -> tuple[str | None, list[str]]:
    """Why the shape fails, and notes. Each facet has its centre, and its outward normal times its area or length.

    Facets of the regions and of the design space are the config's own, so they are only noted.
    """
    wanted, grid, mesh = problem.manufacturing, problem.grid, problem.mesh
    if wanted.overhang is None:
        return None, []
    axis, sizes = AXES.index(wanted.build_axis), np.linalg.norm(areas, axis=1)
    heights = wanted.build_sign * (centres[:, axis] - problem.domain.bounds[int(wanted.build_sign < 0), axis])
    hangs = -wanted.build_sign * areas[:, axis] > math.sin(math.radians(wanted.overhang + SLACK)) * sizes
    hangs &= heights > grid.element_size
    is_given = elements_of(nodes_of(mesh.void | mesh.solid) | mesh.loaded)[grid.elements_at(centres)]
    own, given = (sizes[hangs & chosen].sum() / sizes.sum() for chosen in (~is_given, is_given))
    notes = (
        [f"{given:.1%} of the boundary overhangs at regions and loads, and needs support there"]
        if given > 0.005
        else []
    )
    if own <= MOST_HANGING:
        return None, notes
    places = centres[hangs & ~is_given]
    return (
        f"{own:.1%} of the boundary overhangs by more than manufacturing.overhang = {wanted.overhang:g}, as at "
        f"{place_text(places[len(places) // 2])}"
    ), notes
