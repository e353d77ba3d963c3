"""The as-made check: the figures of an outline, from a mesh that follows it. A grey design flatters the part."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import shapely

from rrae_gpu.cad.arcs import as_complex, without_facets
from rrae_gpu.cad.conformity import outside_domain, remarks, too_thin
from rrae_gpu.cad.elasticity import Breakage, Field
from rrae_gpu.cad.measures import facets, inner_radii, thinnest_member
from rrae_gpu.cad.meshing import MeshError
from rrae_gpu.cad.outline import Outline
from rrae_gpu.cad.overhangs import overhangs
from rrae_gpu.cad.places import REACH, ROUNDNESS, TOUCHING, Place, places_of, sorted_pieces
from rrae_gpu.cad.settling import Settled, settle
from rrae_gpu.config import Config
from rrae_gpu.outcomes import IMBALANCE, AsMade, named_reactions
from rrae_gpu.problem.definition import Problem
from rrae_gpu.problem.grid import place_text
from rrae_gpu.problem.limits import hole_at
from rrae_gpu.problem.loops import frozen, shape_of

FACET_REACH = 2.0  # in elements
SIDES = 2048  # of a circle, so that not even the finest mesh feels their corners
COVERED = 0.98  # of a spread load must lie on the part


def _missing(place: Place, part: shapely.Geometry) -> str | None:
    """What the part lacks for a pin, or under a load."""
    if place.pin:
        wall = place.shape.intersection(place.nearby(part.boundary, place.tolerance).buffer(place.tolerance))
        if wall.length < 0.4 * place.shape.length:
            return (
                f"{place.key} finds no bore of radius {place.pin[2]:g} at {place_text(place.pin[:2])}. If the hole "
                "was moved or resized, change its region too"
            )
    elif not place.held:
        near = place.nearby(part, 2 * place.tolerance).buffer(place.tolerance)
        measure = (shapely.get_num_coordinates, shapely.length, shapely.area)[place.dimension]
        if measure(place.shape.intersection(near)) < COVERED * measure(place.shape):
            return f"no load path: the outline leaves out material under {place.key}"
    return None


def _breakage(places: list[Place], part: shapely.Geometry, loaded: np.ndarray, lost: np.ndarray) -> str | None:
    if missing := next(filter(None, (_missing(place, part) for place in places)), None):
        return missing
    if len(lost) and len(loaded):
        key = next(place.key for place in places if place.held and place.touches(lost).any())
        return f"no load path: the piece at {key} is not joined to the part. Add material, or remove that support"
    return None


def _unsettled(problem: Problem, settled: Settled, sharp_corners: np.ndarray) -> str:
    location, size = settled.peaks[-1].location, problem.domain.element_size
    values = ", ".join(f"{peak.stress:.4g}" for peak in settled.peaks[-3:])
    if (np.linalg.norm(sharp_corners - location, axis=1) < size).any():
        advice = "That inner corner is sharp: round it in the drawing, or raise manufacturing.min_radius"
    elif problem.exclusion_radius < size:
        advice = "If a load or support acts at a point or ends there, raise qoi.exclusion_radius"
    else:
        advice = "Add material or a radius there, or spread the load or support that ends there"
    return f"the stress at {place_text(location)} does not settle: finer meshes read {values}. {advice}"


def probe_shares(problem: Problem, field: Field, point: tuple[float, ...]) -> np.ndarray:
    """Each node's share in the displacement at a point; all zero if the part does not reach it."""
    offsets = (field.nodes - point) / problem.domain.element_size
    if hole := hole_at(problem, point):
        x, y, radius = problem.regions[hole].circle or (0, 0, 1)
        around = as_complex(field.nodes) - complex(x, y)
        rim = np.flatnonzero(abs(abs(around) / radius - 1) < ROUNDNESS / 10)
        rim = rim[np.angle(around[rim]).argsort()]
        nodes, shares = rim, abs(np.roll(around[rim], 1) - np.roll(around[rim], -1))
    else:  # a quadratic through the nearest element's nodes
        gaps = shapely.distance(shapely.polygons(offsets[field.elements[:3].T]), shapely.Point(0, 0))
        nodes = field.elements[:, gaps.argmin()][: 6 if gaps.min() <= REACH else 0]
        x, y = offsets[nodes].T
        shares = np.linalg.pinv(np.column_stack([x * 0 + 1, x, y, x * x, x * y, y * y]))[0]
    return np.bincount(nodes, shares / shares.sum() if len(nodes) else None, len(offsets))


def _displacement_at(problem: Problem, field: Field, point: tuple[float, ...]) -> float | None:
    shares = probe_shares(problem, field, point)
    return float(np.linalg.norm(shares @ field.displacement, axis=1).max()) if shares.any() else None


def _with_figures(made: AsMade, config: Config, settled: Settled) -> AsMade:
    problem, point, field, peak = config.problem, config.limits.point, settled.field, settled.peaks[-1]
    moves = np.linalg.norm(field.displacement, axis=2).max(axis=0)
    return replace(
        made,
        thinnest_member=min(made.thinnest_member, settled.narrowest_hold),
        peak_stress=peak.stress,
        safety_factor=problem.material.safety_factor(peak.stress),
        max_displacement=float(moves.max()),
        displacement_location=field.nodes[moves.argmax()].tolist(),
        displacement_at=_displacement_at(problem, field, point) if point else None,
        compliance=float(field.work @ problem.mesh.weights),
        peak_location=peak.location.tolist(),
        peak_case=problem.case_names[peak.case],
        peak_on_exclusion_rim=peak.is_on_rim,
        peak_stress_by_refinement={str(2**level): own.stress for level, own in enumerate(settled.peaks)},
        reactions=named_reactions(field.reactions, problem.case_names, problem.support_names),
    )


def examine(config: Config, outline: Outline) -> tuple[AsMade, Settled | None]:
    """The outline's own figures, and the solved mesh if there is one."""
    problem = config.problem
    domain, places, size = problem.domain, places_of(problem), problem.domain.element_size
    loops = frozen(without_facets(np.array(loop), FACET_REACH * size) for loop in outline.loops)
    part = shape_of(loops, SIDES)
    if not part.is_empty and not part.boundary.is_simple:  # rings that touch in a point would carry load there
        part = part.buffer(-TOUCHING * size / 8, join_style="mitre")
    loaded, lost, loose = sorted_pieces(part, places)
    body, notes = shapely.MultiPolygon(list(loaded)), list(outline.notes)
    radii = inner_radii(loops, part, size)
    sharp_corners = radii[radii[:, 2] == 0, :2]
    if len(sharp_corners):
        notes.append(f"sharp inner corners: {len(sharp_corners)}, as at {place_text(sharp_corners[0])}")
    if len(loose):
        notes.append(f"pieces of the outline that are not joined to the part: {len(loose)}")
    made = AsMade(
        reason=outside_domain(problem, np.reshape(part.bounds, (2, 2))) or _breakage(places, part, loaded, lost),
        mass=problem.material.mass(part.area * domain.thickness),
        volume=part.area * domain.thickness,
        volume_fraction=part.area / np.ptp(domain.bounds, axis=0).prod().item(),
        thinnest_member=thinnest_member(part, size),
        smallest_radius=float(radii[:, 2].min()) if len(radii) else None,
        loose_pieces=outline.left_out + len(loose),
        notes=tuple(notes),
    )
    if made.reason:
        return made, None
    sharp_corners = sharp_corners[shapely.dwithin(body, shapely.points(sharp_corners), TOUCHING * size)]
    try:
        settled = settle(problem, body, places, sharp_corners)
    except Breakage as error:
        return replace(made, reason=str(error)), None
    except MeshError as error:
        return replace(made, reason=f"it cannot be checked: {error}"), None
    if settled.field.imbalance > IMBALANCE:
        return replace(made, reason=f"the reactions miss the loads by {settled.field.imbalance:.1%}"), None
    made = _with_figures(made, config, settled)
    made = replace(made, notes=(*made.notes, *remarks(problem, part, made)))
    if not settled.has_settled:
        return replace(made, reason=_unsettled(problem, settled, sharp_corners), safety_factor=None), settled
    if config.limits.point and made.displacement_at is None:
        reason = f"the part does not reach limits.displacement.at = {place_text(config.limits.point)}. Load it there"
        return replace(made, reason=reason), settled
    hanging, notes = overhangs(problem, *facets(part, size))
    return replace(made, reason=too_thin(problem, part) or hanging, notes=(*made.notes, *notes)), settled


def as_made(config: Config, outline: Outline) -> AsMade:
    return examine(config, outline)[0]
