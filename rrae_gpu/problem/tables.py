"""The tables that describe a problem, in the user's units. The origin is at the bottom left, and y points up."""

from __future__ import annotations

import math
from typing import Annotated, Any, Literal, Self, TypeAlias

import numpy as np
from pydantic import Field, PlainValidator, field_validator, model_validator

from rrae_gpu.problem.grid import Grid
from rrae_gpu.schema import AnyCase, Positive, Table

MOST_ELEMENTS = 4_000_000
LONGEST_SIDE = 10_000
MOST_CASES = 16

EDGES = {"x": {"left": 0.0, "middle": 0.5, "right": 1.0}, "y": {"bottom": 0.0, "middle": 0.5, "top": 1.0}}


def _position(value: Any) -> float | str:
    if isinstance(value, str) and value.lower() in EDGES["x"] | EDGES["y"]:
        return value.lower()
    if isinstance(value, int | float | np.number) and math.isfinite(value):
        return float(value)
    raise ValueError(f"expected a number, [from, to], or left, right, bottom, top or middle, not {value!r:.60}")


def _extent(value: Any) -> Any:
    if isinstance(value, list | tuple) and len(value) == 2:
        return tuple(map(_position, value))
    return None if value is None else _position(value)


Extent: TypeAlias = Annotated[Any, PlainValidator(_extent)]


class Domain(Table):
    elements: tuple[Annotated[int, Field(ge=1)], Annotated[int, Field(ge=1)]] = (80, 80)  # across, down
    element_size: Positive = 1.0
    units: str = ""
    thickness: Positive = 1.0

    @field_validator("elements", mode="before")
    @classmethod
    def _across_by_down(cls, value: Any) -> Any:
        pair = value.lower().split("x") if isinstance(value, str) else value
        if not hasattr(pair, "__len__") or len(pair) != 2:
            raise ValueError(f"expected the elements across and down, such as 60x20, not {value!r:.60}")
        return pair

    @field_validator("elements")
    @classmethod
    def _within_limits(cls, value: tuple[int, int]) -> tuple[int, int]:
        if math.prod(value) > MOST_ELEMENTS or max(value) > LONGEST_SIDE:
            raise ValueError(
                f"{value[0]}x{value[1]} is past the limit of {MOST_ELEMENTS:,} elements and {LONGEST_SIDE:,} a side"
            )
        return value

    @property
    def grid(self) -> Grid:
        return Grid(self.elements[::-1], self.element_size)

    @property
    def size(self) -> tuple[float, ...]:
        return self.grid.size

    def span(self, axis: str, extent: Extent) -> tuple[float, float]:
        """An extent as `(from, to)`. None is the whole length."""
        length = self.size["xy".index(axis)]
        if extent is None:
            return 0.0, length
        ends = extent if isinstance(extent, tuple) else (extent,)
        numbers = [EDGES[axis][end] * length if isinstance(end, str) else end for end in ends]
        return min(numbers), max(numbers)


class Material(Table):
    """The SIMP law: modulus = youngs_modulus (void_modulus + density^penalty (1 - void_modulus))."""

    youngs_modulus: Positive = 1.0
    poisson_ratio: Annotated[float, Field(gt=-0.9, le=0.5)] = 0.3
    yield_stress: Positive = 1.0
    penalty: Annotated[float, Field(ge=1, le=8)] = 3.0
    void_modulus: Annotated[float, Field(ge=1e-12, le=1e-3)] = 1e-9


class Placed(Table):
    x: Extent = None
    y: Extent = None

    @model_validator(mode="after")
    def _edges_on_their_axis(self) -> Self:
        for axis, extent in (("x", self.x), ("y", self.y)):
            for end in extent if isinstance(extent, tuple) else (extent,):
                if isinstance(end, str) and end not in EDGES[axis]:
                    raise ValueError(f"{axis} cannot be '{end}'; its names are {', '.join(EDGES[axis])}")
        return self

    @property
    def has_coordinates(self) -> bool:
        return self.x is not None or self.y is not None


class Attachment(Placed):
    """A point, edge or area given by `x` and `y`, or the rim of a `region`."""

    region: str | None = None

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if self.has_coordinates == (self.region is not None):
            raise ValueError("give either x and y (one may be left out), or a region")
        return self


class Support(Attachment):
    fix: Annotated[Literal["x", "y", "xy"], AnyCase] = "xy"


class Load(Attachment):
    magnitude: Annotated[float, Field(ge=-1e30, le=1e30)] = 1.0  # the total
    angle: float = -90.0  # degrees counter-clockwise from +x
    case: str = "main"
    over_void: Annotated[Literal["refuse", "skip"], AnyCase] = "refuse"  # with "skip", the rest takes the total

    @property
    def direction(self) -> tuple[float, float]:
        """Rounded, so that a vertical load has no horizontal part at all."""
        return round(math.cos(math.radians(self.angle)), 14), round(math.sin(math.radians(self.angle)), 14)


class Case(Table):
    weight: Positive = 1.0


class Region(Placed):
    """A box, a circle `(x, y, radius)`, or a mask stretched over the domain: rows of text with # for inside."""

    circle: tuple[float, float, Positive] | None = None
    mask: tuple[Annotated[str, Field(pattern=r"^[#.]+$")], ...] | None = None
    fill: Annotated[Literal["void", "solid"], AnyCase] = "void"

    @model_validator(mode="after")
    def _one_shape(self) -> Self:
        if self.has_coordinates + (self.circle is not None) + (self.mask is not None) != 1:
            raise ValueError("give exactly one shape: x and y ranges, a circle or a mask")
        if self.mask is not None and len({len(row) for row in self.mask}) != 1:
            raise ValueError("the mask's rows must all have one length")
        return self

    def pixels(self) -> np.ndarray:
        rows = self.mask or ()
        return np.frombuffer("".join(rows).encode(), np.uint8).reshape(len(rows), -1) == ord("#")

    def covers(self, domain: Domain) -> np.ndarray:
        """The elements whose centres lie in the region."""
        x, y = domain.grid.centres()
        if self.circle:
            return np.hypot(x - self.circle[0], y - self.circle[1]) <= self.circle[2]
        if self.mask:
            pixels, (width, height) = self.pixels(), domain.size
            return pixels[((1 - y / height) * pixels.shape[0]).astype(int), (x / width * pixels.shape[1]).astype(int)]
        (left, right), (bottom, top) = domain.span("x", self.x), domain.span("y", self.y)
        return (left <= x) & (x <= right) & (bottom <= y) & (y <= top)


class Qoi(Table):
    """Where the quantities of interest are taken."""

    exclusion_radius: Annotated[float, Field(ge=0)] | None = None  # a length; three elements if None
    line: tuple[tuple[float, float], tuple[float, float]] | None = None  # top left to bottom right if None


class Sparse(Table):
    """An array as its entries other than zero, so that a problem made from arrays can be stored and sent."""

    shape: tuple[Annotated[int, Field(ge=1)], ...]
    at: tuple[Annotated[int, Field(ge=0)], ...]  # flat indices
    values: tuple[float, ...]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(self.at) != len(self.values) or max(self.at, default=0) >= math.prod(self.shape):
            raise ValueError("the indices do not match the values and the shape")
        return self

    @classmethod
    def of(cls, array: np.ndarray) -> Self:
        at = np.flatnonzero(array)
        return cls(shape=array.shape, at=tuple(at.tolist()), values=tuple(array.flat[at].astype(float).tolist()))

    def dense(self) -> np.ndarray:
        array = np.zeros(self.shape)
        array.flat[list(self.at)] = self.values
        return array


class Arrays(Table):
    """`supports` and `load` take the place of those tables. `solid` and `void` add to the regions."""

    supports: Sparse | None = None  # (*nodes, dim): the components that are held
    load: Sparse | None = None  # (cases, *nodes, dim): nodal forces, with y up
    solid: Sparse | None = None  # of the elements
    void: Sparse | None = None
