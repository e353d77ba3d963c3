"""Whether a shape is the part that its config describes, and can be made as that asks."""

from __future__ import annotations

import numpy as np
import shapely
from shapely import affinity

from rrae_gpu.cad.measures import thinner_than
from rrae_gpu.cad.places import region_shape
from rrae_gpu.outcomes import AsMade
from rrae_gpu.problem.definition import Problem
from rrae_gpu.problem.grid import place_text

THIN, MOST_THIN = 0.9, 0.01  # of `min_member`, and of the area that may be thinner than that
SLIVER = 0.5  # in elements, like the next
OVERHANG = 0.5
MOST_FILLED, MOST_ASYMMETRY = 0.5, 0.02  # of a void region, and of the part


def outside_domain(problem: Problem, bounds: np.ndarray) -> str | None:
    """Supports and loads are placed by the domain, so they would act in the wrong places on a larger part."""
    least, greatest = problem.domain.bounds
    if not max(*(least - bounds[0]), *(bounds[1] - greatest)) > OVERHANG * problem.domain.element_size:
        return None
    return (
        f"it runs from {place_text(bounds[0])} to {place_text(bounds[1])}, past the config's domain of "
        f"{place_text(least)} to {place_text(greatest)}. Check the drawing's units and origin, or enlarge the domain"
    )


def too_thin(problem: Problem, part: shapely.Geometry) -> str | None:
    if (width := problem.manufacturing.min_member) is None:
        return None
    thin = thinner_than(part, THIN * width)
    if thin.area <= MOST_THIN * part.area:
        return None
    largest = max(shapely.get_parts(thin), key=shapely.area).representative_point()
    return (
        f"{thin.area / part.area:.1%} of the outline is thinner than manufacturing.min_member = {width:g}, as at "
        f"{place_text(largest.coords[0])}"
    )


def remarks(problem: Problem, part: shapely.Geometry, made: AsMade) -> list[str]:
    """Departures that leave the figures true."""
    wanted, notes = problem.manufacturing, []
    for name, region in problem.regions.items():
        space = region_shape(region, problem.domain)
        if region.fill == "void" and part.intersection(space).area > MOST_FILLED * space.area:
            notes.append(f"the outline has material in regions.{name}, which is void")
    if 0 < (made.smallest_radius or 0) < THIN * (wanted.min_radius or 0):
        notes.append(f"the smallest radius, {made.smallest_radius:.3g}, is under manufacturing.min_radius")
    if made.thinnest_member < max(THIN * (wanted.min_member or 0), SLIVER * problem.domain.element_size):
        notes.append(f"the thinnest member is only {made.thinnest_member:.3g} wide")
    for axis in wanted.symmetry:
        factors, middle = (-1, 1) if axis == "x" else (1, -1), tuple(problem.domain.bounds.mean(axis=0))
        if part.difference(affinity.scale(part, *factors, origin=middle)).area > MOST_ASYMMETRY * part.area:
            notes.append(f"the outline is not symmetric in {axis}")
    return notes
