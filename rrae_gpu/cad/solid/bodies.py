"""A 3D problem's design space and regions as exact bodies, which owe nothing to its grid."""

from __future__ import annotations

import numpy as np
import shapely
from manifold3d import CrossSection, Manifold, Mesh64

from rrae_gpu.problem.domain import Domain
from rrae_gpu.problem.grid import AXES
from rrae_gpu.problem.loops import circle_loop, shape_of
from rrae_gpu.problem.regions import Region
from rrae_gpu.problem.surfaces import Triangles

SIDES = 128  # of a circle


def body_of(triangles: Triangles) -> Manifold:
    vertices, faces = np.ascontiguousarray(triangles.vertices, float), np.ascontiguousarray(triangles.faces, np.uint64)
    return Manifold(Mesh64(vertices, faces))


def triangles_of(body: Manifold) -> Triangles:
    mesh = body.to_mesh64()
    return Triangles(np.array(mesh.vert_properties), np.array(mesh.tri_verts, int))


def _box(bounds: np.ndarray) -> Manifold:
    return Manifold.cube(tuple(bounds[1] - bounds[0])).translate(tuple(bounds[0]))


def design_space(domain: Domain) -> Manifold:
    return body_of(domain.outline.triangles) if domain.outline else _box(domain.bounds)


def _reach(region: Region, domain: Domain) -> np.ndarray:
    """The region's ranges. One that ends at the domain's side goes on beyond it, so that no skin is left there."""
    spans, beyond = np.array([domain.span(axis, getattr(region, axis)) for axis in AXES]).T, np.array([[-1], [1]])
    is_at_side = beyond * (spans - domain.bounds) > -1e-3 * domain.element_size
    return spans + is_at_side * beyond * domain.element_size


def region_body(region: Region, domain: Domain) -> Manifold:
    if region.sphere:
        return Manifold.sphere(region.sphere[3], SIDES).translate(region.sphere[:3])
    if region.surface:
        return body_of(region.surface.triangles)
    if not (region.circle or region.loops):
        return _box(_reach(region, domain))
    shape = shapely.orient_polygons(shape_of([circle_loop(region.circle)] if region.circle else region.loops, SIDES))
    section = CrossSection([shapely.get_coordinates(ring)[:-1] for ring in shapely.get_rings(shapely.get_parts(shape))])
    start, end = _reach(region, domain)[:, AXES.index(region.along)]
    turn = np.eye(3, 4)[[(region.across + region.along).index(axis) for axis in AXES]]
    return Manifold.extrude(section, end - start).translate((0, 0, start)).transform(turn)
