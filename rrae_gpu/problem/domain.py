"""The design space and its grid, and places within it. y points up, and z toward the viewer."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Annotated, Any, Self, TypeAlias

import numpy as np
from pydantic import Field, PlainValidator, field_validator, model_validator

from rrae_gpu.problem.grid import AXES, Grid
from rrae_gpu.problem.loops import Loops, as_loops, bounds_of, contains
from rrae_gpu.problem.surfaces import Surface
from rrae_gpu.problem.units import unit_names
from rrae_gpu.schema import Positive, Table

# By dimension:
MOST_ELEMENTS = {2: 4_000_000, 3: 31_000_000}
LONGEST_SIDE = {2: 10_000, 3: 2000}
OUTLINE_ELEMENTS = {2: 100, 3: 64}  # along the longest side of an outline for which no grid is given

EDGES = {
    "x": {"left": 0.0, "middle": 0.5, "right": 1.0},
    "y": {"bottom": 0.0, "middle": 0.5, "top": 1.0},
    "z": {"back": 0.0, "middle": 0.5, "front": 1.0},
}


def _position(value: Any) -> float | str:
    if isinstance(value, str) and value.lower() in EDGES["x"] | EDGES["y"] | EDGES["z"]:
        return value.lower()
    if isinstance(value, int | float | np.number) and math.isfinite(value):
        return float(value)
    raise ValueError(
        f"expected a number, [from, to], or left, right, bottom, top, back, front or middle, not {value!r:.60}"
    )


def _extent(value: Any) -> Any:
    if isinstance(value, list | tuple) and len(value) == 2:
        return tuple(map(_position, value))
    return None if value is None else _position(value)


Extent: TypeAlias = Annotated[Any, PlainValidator(_extent)]


def _outline(value: Any) -> Loops | Surface | None:
    if value is None or isinstance(value, Surface):
        return value
    return Surface.parse(value) if isinstance(value, dict) else as_loops(value)


Outline: TypeAlias = Annotated[Any, PlainValidator(_outline)]  # loops in 2D, and a surface in 3D


def grid_text(elements: Iterable[int]) -> str:
    return "x".join(map(str, elements))


def size_text(lengths: Iterable[float]) -> str:
    return " by ".join(f"{length:g}" for length in lengths)


class Domain(Table):
    """The design space: the whole grid, or what an `outline` encloses."""

    elements: tuple[Annotated[int, Field(ge=1)], ...] = (80, 80)  # across, down, and in 3D, deep
    element_size: Positive = 1.0
    units: str = ""
    force_units: str | None = None
    thickness: Positive = 1.0
    outline: Outline = None

    @model_validator(mode="wrap")
    @classmethod
    def _grid_follows_the_outline(cls, values: Any, validate: Any) -> Self:
        """What is derived does not count as given, so that it follows a later change."""
        domain = validate(values)
        if domain.outline is None or not isinstance(values, dict):
            return domain
        lengths = np.ptp(domain.bounds, axis=0)
        if "elements" in values and len(lengths) != domain.dim:
            kind = "an STL file" if domain.dim == 3 else "a DXF file or corners"
            raise ValueError(f"the outline is {len(lengths)}D, and a {domain.dim}D grid needs {kind}")
        derived: dict[str, Any] = {}
        if "element_size" not in values:
            counts = domain.elements if "elements" in values else OUTLINE_ELEMENTS[len(lengths)]
            derived["element_size"] = max(lengths / counts)
        size = derived.get("element_size", domain.element_size)
        if isinstance(domain.outline, Surface) and max(lengths) < size:
            raise ValueError(f"the STL is only {size_text(lengths)}, less than one element. Check the file's units")
        fitting = tuple(max(1, round(length / size)) for length in lengths)
        if "elements" not in values:
            derived["elements"] = fitting
        elif domain.elements != fitting:
            raise ValueError(
                f"the outline is {size_text(lengths)}, which takes {grid_text(fitting)} elements of {size:g}. "
                "Give only domain.element_size."
            )
        domain = validate(values | derived)
        domain.model_fields_set.difference_update(derived)
        return domain

    @field_validator("elements", mode="before")
    @classmethod
    def _across_by_down(cls, value: Any) -> Any:
        counts = value.lower().split("x") if isinstance(value, str) else value
        if not hasattr(counts, "__len__") or len(counts) not in (2, 3):
            raise ValueError(
                f"expected the elements across and down, such as 60x20, or 60x20x4 in 3D, not {value!r:.60}"
            )
        return counts

    @field_validator("elements")
    @classmethod
    def _within_limits(cls, value: tuple[int, ...]) -> tuple[int, ...]:
        most, longest = MOST_ELEMENTS[len(value)], LONGEST_SIDE[len(value)]
        if math.prod(value) > most or max(value) > longest:
            raise ValueError(f"{grid_text(value)} is past the limit of {most:,} elements and {longest:,} a side")
        return value

    @property
    def dim(self) -> int:
        return len(self.elements)

    @property
    def element_depth(self) -> float:
        return self.thickness if self.dim == 2 else self.element_size

    @property
    def element_volume(self) -> float:
        return self.element_size**2 * self.element_depth

    @property
    def bounds(self) -> np.ndarray:
        """The least and the greatest coordinates. Those of an outline lie within a quarter element of the grid's."""
        if isinstance(self.outline, Surface):
            return self.outline.triangles.bounds
        return bounds_of(self.outline) if self.outline else np.array([(0.0,) * self.dim, self.size])

    @property
    def grid(self) -> Grid:
        origin = (0.0,) * self.dim
        if self.outline:  # about the same middle, which symmetry needs
            spare = (np.ptp(self.bounds, axis=0) / self.element_size - self.elements).round(9) * self.element_size
            origin = tuple((self.bounds[0] + spare / 2).tolist())
        return Grid(self.elements[::-1], self.element_size, origin)

    @property
    def size(self) -> tuple[float, ...]:
        return self.grid.size

    @property
    def unit_names(self) -> dict[str, str]:
        return unit_names(self.units, self.force_units)

    def span(self, axis: str, extent: Extent) -> tuple[float, float]:
        """An extent as `(from, to)`. None is the whole length."""
        least, greatest = self.bounds[:, AXES.index(axis)].tolist()
        if extent is None:
            return least, greatest
        ends = extent if isinstance(extent, tuple) else (extent,)
        numbers = [least + EDGES[axis][end] * (greatest - least) if isinstance(end, str) else end for end in ends]
        return min(numbers), max(numbers)

    def outside(self) -> np.ndarray:
        """The elements whose centres the outline leaves out."""
        if isinstance(self.outline, Surface):
            return ~self.outline.covers(self.grid)
        return ~contains(self.outline, *self.grid.centres()) if self.outline else np.zeros(self.grid.shape, bool)


class Placed(Table):
    x: Extent = None
    y: Extent = None
    z: Extent = None

    @model_validator(mode="after")
    def _edges_on_their_axis(self) -> Self:
        for axis, extent in self.extents.items():
            for end in extent if isinstance(extent, tuple) else (extent,):
                if isinstance(end, str) and end not in EDGES[axis]:
                    raise ValueError(f"{axis} cannot be '{end}'; its names are {', '.join(EDGES[axis])}")
        return self

    @property
    def extents(self) -> dict[str, Extent]:
        """Those that are given."""
        return {axis: getattr(self, axis) for axis in AXES if getattr(self, axis) is not None}
