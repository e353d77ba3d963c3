"""`[limits]`: what a design may not exceed. With any of them, the least material is sought."""

from __future__ import annotations

from functools import reduce
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Discriminator, Tag

from rrae_gpu.errors import InputError
from rrae_gpu.problem.definition import Problem
from rrae_gpu.problem.grid import AXES, nodes_of, place_text
from rrae_gpu.problem.tables import Vector
from rrae_gpu.schema import Positive, Table


def _number(value: Any) -> Any:
    """NumPy's and torch's scalars are numbers. True is not, although pydantic would take it for 1."""
    if isinstance(value, bool):
        raise ValueError(f"expected a positive number, not {value}")
    return value.item() if getattr(value, "ndim", None) == 0 else value


Limit = Annotated[Positive, BeforeValidator(_number)]


class AtPoint(Table):
    at: Vector
    max: Limit


def _kind(value: Any) -> str:
    return "[point]" if isinstance(value, dict | AtPoint) else "[largest]"


Displacement = Annotated[Annotated[Limit, Tag("[largest]")] | Annotated[AtPoint, Tag("[point]")], Discriminator(_kind)]


class Limits(Table):
    peak_stress: Limit | None = None
    displacement: Displacement | None = None
    compliance: Limit | None = None
    as_made: bool = True  # whether the outline must meet them too, and not only the design on the grid

    @property
    def point(self) -> tuple[float, ...] | None:
        return self.displacement.at if isinstance(self.displacement, AtPoint) else None

    def by_figure(self) -> dict[str, float]:
        """Those that are set, by the names of the figures that they bound."""
        found = {"peak_stress": self.peak_stress, "compliance": self.compliance}
        if isinstance(self.displacement, AtPoint):
            found["displacement_at"] = self.displacement.max
        else:
            found["max_displacement"] = self.displacement
        return {name: limit for name, limit in found.items() if limit is not None}


def hole_at(problem: Problem, point: tuple[float, ...]) -> str | None:
    """The round hole that a point lies in. Its displacement is then the mean of that hole's rim."""
    for name, region in problem.regions.items():
        if region.circle and region.is_round_hole:
            place, (x, y, radius) = dict(zip(AXES, point, strict=False)), region.circle
            spans = {axis: problem.domain.span(axis, extent) for axis, extent in region.extents.items()}
            is_level = all(start <= place[axis] <= end for axis, (start, end) in spans.items())
            if is_level and np.hypot(place[region.across[0]] - x, place[region.across[1]] - y) < radius:
                return name
    return None


def probe(problem: Problem, point: tuple[float, ...]) -> np.ndarray:
    """Each node's share in the displacement at a point."""
    grid, live = problem.grid, nodes_of(~problem.mesh.void)
    if hole := hole_at(problem, point):
        inside = problem.regions[hole].covers(problem.domain)
        shares = 1.0 * (nodes_of(inside) & live)
    else:
        places = zip(grid.node_shape, grid.indices(np.array([point]))[0], strict=True)
        shares = reduce(np.multiply.outer, [(1 - abs(np.arange(count) - at)).clip(0) for count, at in places]) * live
    if shares.sum() < 0.49:
        raise InputError(f"limits.displacement.at, {place_text(point)}, lies outside the part's space.")
    return shares / shares.sum()
