"""The 0.5 outline of a design as polygons in the user's units, with boxes and circles kept exact."""

from __future__ import annotations

import math
from functools import partial
from itertools import pairwise
from typing import Any

import contourpy
import numpy as np
import shapely
from scipy import ndimage

from rrae_gpu.formats.arcs import CIRCLE_SIDES
from rrae_gpu.problem.definition import Problem
from rrae_gpu.problem.tables import Domain, Region

SMALLEST_AREA = 0.25  # in elements; smaller pieces and holes are artefacts of the contouring


def _exact_shape(region: Region, domain: Domain) -> shapely.Geometry:
    if region.circle:
        return shapely.Point(region.circle[:2]).buffer(region.circle[2], quad_segs=CIRCLE_SIDES // 4)
    (left, right), (bottom, top) = domain.span("x", region.x), domain.span("y", region.y)
    return shapely.box(left, bottom, right, top)


def _ironed(line: np.ndarray, size: float, is_closed: bool) -> np.ndarray:
    """Iron the cells' staircase out of a line. No point moves by more than 0.4 cells, and open ends stay."""
    along = np.append(0, np.hypot(*np.diff(line, axis=0).T).cumsum())
    count = max(8, math.ceil(4 * along[-1] / size))
    points = np.column_stack([np.interp(np.linspace(0, along[-1], count + 1), along, axis) for axis in line.T])
    margin = 0 if is_closed else 80  # mirrored through the ends, so that a straight line stays straight
    points = points[:-1] if is_closed else np.pad(points, ((margin, margin), (0, 0)), "reflect", reflect_type="odd")
    blur = partial(ndimage.gaussian_filter1d, sigma=min(10, count / 12), axis=0, mode="wrap")
    once = blur(points)
    step = 2 * once - blur(once) - points  # a second pass gives back what the first one shrinks
    step *= 0.4 * size / np.maximum(np.hypot(*step.T), 0.4 * size)[:, None]
    return (points + step)[margin : len(points) - margin]


def _smoothed(ring: np.ndarray, domain: Domain, size: float) -> np.ndarray:
    """Smooth a ring between its contacts with the domain's edges. Smoothing the density would erase thin members."""
    contacts = np.flatnonzero(np.minimum(ring, np.subtract(domain.size, ring))[:-1].min(axis=1) < 1e-6 * size)
    if not len(contacts):
        return _ironed(ring, size, is_closed=True)
    twice = np.concatenate([ring[:-1], ring])
    parts = []
    for start, end in pairwise([*contacts, contacts[0] + len(ring) - 1]):
        line = twice[start : end + 1]
        parts.append(line[:1])
        if len(line) > 2:
            parts.append(_ironed(line, size, is_closed=False)[1:-1])
    return np.concatenate(parts)


def _contour(values: np.ndarray, domain: Domain) -> shapely.Geometry:
    """Where a smooth interpolant of cell values, stretched over the domain, is above 0.5."""
    zoom = 4 if values.size <= 250_000 else 1
    fine = np.pad(ndimage.zoom(values[::-1], zoom, order=3, mode="nearest", grid_mode=True), 1, mode="edge")
    x, y = (
        ((np.arange(count) - 0.5) / (count - 2)).clip(0, 1) * length
        for count, length in zip(fine.shape[::-1], domain.size, strict=True)
    )
    filled: Any = contourpy.contour_generator(x, y, fine, fill_type="OuterOffset").filled(0.5, np.inf)
    size = domain.size[0] / values.shape[1]
    rings = [
        [_smoothed(ring, domain, size) for ring in np.split(outer, cuts[1:-1])]
        for outer, cuts in zip(*filled, strict=True)
    ]
    polygons = [shapely.Polygon(ring[0], ring[1:]) for ring in rings]
    return shapely.union_all(shapely.make_valid(polygons, method="structure", keep_collapsed=False)).simplify(
        0.01 * domain.element_size
    )


def outline(problem: Problem, density: np.ndarray) -> shapely.MultiPolygon:
    domain, regions = problem.domain, problem.regions.values()
    covered = np.any([region.covers(domain) for region in regions] or [np.zeros(density.shape)], axis=0)
    if covered.any() and not covered.all():
        # Continue the design into the regions, so that their staircases leave no trace beside their true edges.
        density = density[tuple(ndimage.distance_transform_edt(covered, return_distances=False, return_indices=True))]
    part = _contour(density.astype(float), domain)
    for region in sorted(regions, key=lambda region: region.fill == "void"):
        shape = _contour(1.0 * region.pixels(), domain) if region.mask else _exact_shape(region, domain)
        part = part.union(shape) if region.fill == "solid" else part.difference(shape)
    smallest = SMALLEST_AREA * domain.element_size**2
    pieces = [
        shapely.Polygon(piece.exterior, [hole for hole in piece.interiors if shapely.Polygon(hole).area > smallest])
        for piece in shapely.get_parts(part.intersection(shapely.box(0, 0, *domain.size)))
        if piece.area > smallest
    ]
    return shapely.orient_polygons(shapely.MultiPolygon(pieces))
