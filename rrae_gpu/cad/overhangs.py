"""Whether a shape can be printed without supports, from the normals of its outline or surface."""

from __future__ import annotations

import math

import numpy as np
from scipy.spatial import KDTree

from rrae_gpu.problem.definition import Problem
from rrae_gpu.problem.grid import AXES, elements_of, nodes_of, place_text

SLACK = 10  # degrees: a smoothed staircase wavers by so much
BRIDGED = 1.75  # elements: the crown of an arch is round, and a printer closes it from this far on either side
MOST_HANGING = 0.005  # of the boundary


def _is_bridged(
    centres: np.ndarray, heights: np.ndarray, hangs: np.ndarray, bears: np.ndarray, reach: float
) -> np.ndarray:
    """Which facets hang near a lower one that bears. The underside of a level rod has only higher ones near it."""
    hanging, bearing, found = np.flatnonzero(hangs), np.flatnonzero(bears), np.zeros(len(centres), bool)
    near = KDTree(centres[hanging]).sparse_distance_matrix(KDTree(centres[bearing]), reach, output_type="ndarray")
    above, below = hanging[near["i"]], bearing[near["j"]]
    found[above[heights[above] - heights[below] > 0.2 * near["v"]]] = True
    return found


def overhangs(problem: Problem, centres: np.ndarray, areas: np.ndarray) -> tuple[str | None, list[str]]:
    """Why the shape fails, and notes. Each facet has its centre, and its outward normal times its area or length.

    Facets of the regions and of the design space are the config's own, so they are only noted.
    """
    wanted, grid, mesh = problem.manufacturing, problem.grid, problem.mesh
    if wanted.overhang is None:
        return None, []
    axis, sizes = AXES.index(wanted.build_axis), np.linalg.norm(areas, axis=1)
    heights = wanted.build_sign * (centres[:, axis] - problem.domain.bounds[int(wanted.build_sign < 0), axis])
    downward = -wanted.build_sign * areas[:, axis]
    hangs = (downward > math.sin(math.radians(wanted.overhang + SLACK)) * sizes) & (heights > grid.element_size)
    reach = BRIDGED * grid.element_size + (wanted.min_member or 0) / 2  # thicker members make rounder crowns
    hangs &= ~_is_bridged(centres, heights, hangs, ~hangs & (downward > -0.2 * sizes), reach)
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
