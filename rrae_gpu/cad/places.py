"""A problem's regions, supports and loads as exact shapes, which owe nothing to its grid."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely

from rrae_gpu.cad.contour import contour
from rrae_gpu.problem.definition import Problem
from rrae_gpu.problem.domain import Domain, Placed
from rrae_gpu.problem.grid import AXES, Grid
from rrae_gpu.problem.loops import circle_loop, shape_of
from rrae_gpu.problem.regions import Region
from rrae_gpu.problem.tables import Attachment, Load, Support

TOUCHING = 2e-3  # in elements: shapes this close count as joined
ROUNDNESS = 0.02  # of its radius: a drawing's hole may miss the config's circle by this much
REACH = 1.0  # in elements: a point load or support this near to the part acts on it


@dataclass(frozen=True, eq=False)
class Place:
    """Where one support or load acts: points, lines or an area."""

    key: str
    shape: shapely.Geometry
    tolerance: float
    held: tuple[int, ...] = ()  # the components that a support holds
    forces: np.ndarray | None = None  # (cases, 2) of a load in total, or (cases, *nodes, 2) on the grid's nodes
    pin: tuple[float, float, float] | None = None  # its circle
    mirror: int | None = None  # the axis across which a whole edge of rollers mirrors the part

    @property
    def dimension(self) -> int:
        return int(shapely.get_dimensions(self.shape))

    @cached_property
    def edge(self) -> shapely.Geometry:
        return self.shape.boundary if self.dimension == 2 else self.shape

    def nearby(self, shape: shapely.Geometry, distance: float) -> shapely.Geometry:
        """As much of a large shape as can lie within `distance`."""
        return shape.intersection(shapely.box(*np.add(self.shape.bounds, [-distance, -distance, distance, distance])))

    def touches(self, shapes: np.ndarray) -> np.ndarray:
        shapely.prepare(self.shape)
        return shapely.dwithin(self.shape, shapes, self.tolerance)


def design_space(domain: Domain) -> shapely.Geometry:
    return shape_of(domain.outline) if domain.outline else shapely.box(*domain.bounds.ravel())


def _box(placed: Placed, domain: Domain) -> shapely.Geometry:
    """A point, a line or a rectangle."""
    x, y = domain.span("x", placed.x), domain.span("y", placed.y)
    return shapely.multipoints([(across, up) for across in x for up in y]).convex_hull


def region_shape(region: Region, domain: Domain) -> shapely.Geometry:
    if region.circle:
        return shape_of([circle_loop(region.circle)])
    if region.loops:
        return shape_of(region.loops)
    return contour(1.0 * region.pixels(), domain) if region.mask else _box(region, domain)


def allowed_space(problem: Problem) -> shapely.Geometry:
    """The design space without the void regions."""
    voids = [region_shape(region, problem.domain) for region in problem.regions.values() if region.fill == "void"]
    return design_space(problem.domain).difference(shapely.union_all(voids))


def _mirror(support: Support, domain: Domain) -> int | None:
    if support.region is not None or len(support.fix) > 1:
        return None
    axis, other = AXES.index(support.fix), "y" if support.fix == "x" else "x"
    start, end = domain.span(support.fix, getattr(support, support.fix))
    is_whole = domain.span(other, getattr(support, other)) == domain.span(other, None)
    return axis if is_whole and start == end and start in domain.bounds[:, axis] else None


def _of_table(problem: Problem, key: str, attachment: Attachment, allowed: shapely.Geometry) -> Place:
    domain, circle = problem.domain, None
    tolerance = TOUCHING * domain.element_size
    if attachment.region is None:
        shape = _box(attachment, domain)
    else:  # its rim, but not where that only follows the domain's edge
        region = problem.regions[attachment.region]
        inside = shapely.box(*domain.bounds.ravel()).buffer(-tolerance / 2)
        shape, circle = region_shape(region, domain).boundary.intersection(inside), region.circle
    if shapely.get_dimensions(shape) == 0:
        tolerance = REACH * domain.element_size
    else:
        on_the_part = shape.intersection(allowed.buffer(tolerance / 2))
        shape = on_the_part if on_the_part.length > domain.element_size / 2 else shape
    tolerance = max(tolerance, ROUNDNESS * circle[2]) if circle else tolerance
    pin = circle if problem.is_pin(attachment) else None
    if isinstance(attachment, Load):
        forces = np.outer(np.equal(problem.case_names, attachment.case), attachment.direction(2)) * attachment.total
        return Place(key, shape, tolerance, forces=forces, pin=pin)
    assert isinstance(attachment, Support)
    return Place(key, shape, tolerance, tuple(map(AXES.index, attachment.fix)), None, pin, _mirror(attachment, domain))


def _joined(marked: np.ndarray, grid: Grid) -> list[tuple[shapely.Geometry, np.ndarray]]:
    """Marked nodes as areas, as lines and as lone points, each with its nodes. Neighbours are joined."""
    found, taken = [], np.zeros_like(marked)
    for spans in ([(1, 1)], [(0, 1), (1, 0)], [(0, 0)]):
        shapes, covered = [], np.zeros_like(marked)
        for span in spans:
            starts = np.argwhere(np.lib.stride_tricks.sliding_window_view(marked, np.add(span, 1)).all(axis=(2, 3)))
            corners = starts[:, None] + np.array([(0, 0), (0, 1), (1, 1), (1, 0)]) * span
            corners = corners[~taken[corners[..., 0], corners[..., 1]].all(axis=1)]
            covered[corners[..., 0], corners[..., 1]] = True
            shapes += list(
                shapely.convex_hull(shapely.multipoints(grid.positions(corners.reshape(-1, 2)).reshape(-1, 4, 2)))
            )
        if shapes:
            found.append((shapely.union_all(shapes), covered & ~taken))
        taken |= covered
    return found


def _of_arrays(problem: Problem) -> list[Place]:
    arrays, grid, places = problem.arrays, problem.grid, []

    def tolerance(shape: shapely.Geometry) -> float:
        return (TOUCHING if shapely.get_dimensions(shape) else REACH) * grid.element_size

    for axis, held in enumerate(np.moveaxis(arrays.supports.dense(), -1, 0)) if arrays and arrays.supports else ():
        places += [Place("the supports", shape, tolerance(shape), (axis,)) for shape, _ in _joined(held != 0, grid)]
    for case, forces in enumerate(load := arrays.load.dense()) if arrays and arrays.load else ():
        for shape, nodes in _joined(forces.any(axis=-1), grid):
            own = load * (np.arange(len(load)) == case)[:, None, None, None] * nodes[..., None]
            places.append(Place("the load", shape, tolerance(shape), forces=own))
    return places


def places_of(problem: Problem) -> list[Place]:
    allowed = allowed_space(problem)
    places = [_of_table(problem, key, attachment, allowed) for key, attachment in problem.attachments().items()]
    return [place for place in places if place.held or np.any(place.forces)] + _of_arrays(problem)


def sorted_pieces(shape: shapely.Geometry, places: list[Place]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pieces that are loaded, those that hold a support which no loaded piece reaches, and the rest."""
    pieces = shapely.get_parts(shape)
    pieces = pieces[shapely.area(pieces) > 0]
    is_loaded, is_lost = np.zeros(len(pieces), bool), np.zeros(len(pieces), bool)
    for place in (place for place in places if not place.held and len(pieces)):
        if place.dimension:
            is_loaded |= place.touches(pieces)
            continue
        distances = shapely.distance(shapely.get_parts(place.shape)[:, None], pieces)
        is_loaded[distances.argmin(axis=1)[distances.min(axis=1) <= place.tolerance]] = True
    if all(place.held for place in places):  # its weight is the only load
        is_loaded = np.any([place.touches(pieces) for place in places], axis=0)
    for key in {place.key for place in places if place.held}:
        touches = np.any([place.touches(pieces) for place in places if place.key == key], axis=0)
        if not (touches & is_loaded).any():
            is_lost |= touches
    return pieces[is_loaded], pieces[is_lost], pieces[~is_loaded & ~is_lost]
