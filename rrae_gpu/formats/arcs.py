"""Closed boundaries with their circular arcs restored, as CAD formats hold them."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import shapely

from rrae_gpu.problem.definition import Problem

CIRCLE_SIDES = 512  # of the polygon that stands for a circle in an outline


@dataclass(frozen=True)
class Loop:
    """A closed boundary: rows of x, y and bulge, the tangent of a quarter of the arc's angle to the next row."""

    vertices: np.ndarray
    circle: tuple[float, float, float] | None  # set if the whole loop is one circle


def _with_arcs(points: np.ndarray, circles: list[tuple[float, float, float]]) -> Loop:
    """Turn the runs of edges that came from a circle back into arcs of at most a quarter turn or so."""
    owners, angles = np.full(len(points), -1), np.zeros(len(points))
    for number, (x, y, radius) in enumerate(circles):
        around = (points[:, 0] - x + 1j * (points[:, 1] - y)) / radius
        is_on = abs(abs(around) - 1) < 2 * (1 - math.cos(math.pi / CIRCLE_SIDES))
        turn = np.angle(np.roll(around, -1) * around.conj())
        is_arc = is_on & np.roll(is_on, -1) & (abs(turn) < 2.1 * math.pi / CIRCLE_SIDES)
        owners[is_arc], angles[is_arc] = number, turn[is_arc]
    is_corner = (owners < 0) | (owners != np.roll(owners, 1)) | (np.arange(len(points)) % (CIRCLE_SIDES // 4) == 0)
    corners = np.flatnonzero(is_corner)
    vertices = np.column_stack([points[corners], np.tan(np.add.reduceat(angles, corners) / 4)])
    return Loop(vertices, circles[owners[0]] if owners[0] >= 0 and (owners == owners[0]).all() else None)


def loops(problem: Problem, part: shapely.MultiPolygon) -> list[Loop]:
    circles = [region.circle for region in problem.regions.values() if region.circle]
    return [
        _with_arcs(shapely.get_coordinates(ring)[:-1], circles) for ring in shapely.get_rings(shapely.get_parts(part))
    ]
