"""The tables that describe a problem beside its domain and regions, in the user's units. y points up."""

from __future__ import annotations

import math
from typing import Annotated, Any, Literal, Self, TypeAlias

import numpy as np
from pydantic import AfterValidator, Field, model_serializer, model_validator

from rrae_gpu.problem.domain import Placed
from rrae_gpu.problem.grid import AXES
from rrae_gpu.schema import AnyCase, Positive, Table

MOST_CASES = 16


def _axes(letters: str) -> str:
    if not set(letters) <= set(AXES) or len(set(letters)) < len(letters):
        raise ValueError(f"expected some of the letters x, y and z, such as 'xy', not {letters!r:.60}")
    return letters


def _two_or_three(values: tuple[float, ...]) -> tuple[float, ...]:
    if len(values) not in (2, 3):
        raise ValueError(f"expected [x, y], or [x, y, z] in 3D, not {len(values)} numbers")
    return values


Axes: TypeAlias = Annotated[str, AnyCase, AfterValidator(_axes)]
Signed: TypeAlias = Annotated[float, Field(ge=-1e30, le=1e30)]
Vector: TypeAlias = Annotated[tuple[Signed, ...], AfterValidator(_two_or_three)]


class Material(Table):
    """The SIMP law: modulus = youngs_modulus (void_modulus + density^penalty (1 - void_modulus))."""

    youngs_modulus: Positive = 1.0
    poisson_ratio: Annotated[float, Field(gt=-0.9, le=0.5)] = 0.3
    yield_stress: Positive | None = None
    density: Positive | None = None  # mass per volume
    penalty: Annotated[float, Field(ge=1, le=8)] = 3.0
    void_modulus: Annotated[float, Field(ge=1e-12, le=1e-3)] = 1e-9

    def mass(self, volume: float) -> float | None:
        return self.density * volume if self.density else None

    def safety_factor(self, stress: float) -> float | None:
        return self.yield_stress / stress if self.yield_stress and stress > 0 else None


class Attachment(Placed):
    """A point, edge or area given by `x`, `y` and `z`, or the rim of a `region`."""

    region: str | None = None
    joint: Annotated[Literal["pin", "bonded"], AnyCase] | None = None  # if None, a pin on a round hole

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if bool(self.extents) == (self.region is not None):
            raise ValueError("give either x and y, and z in 3D (some may be left out), or a region")
        return self


class Support(Attachment):
    fix: Annotated[Axes, Field(min_length=1)] = AXES  # a problem keeps only its own axes of this default


class Load(Attachment):
    magnitude: Signed = 1.0  # the total
    angle: float = -90.0  # degrees counter-clockwise from +x
    force: Vector | None = None  # in place of those two
    case: str = "main"
    over_void: Annotated[Literal["refuse", "skip"], AnyCase] = "refuse"  # with "skip", the rest takes the total

    @model_validator(mode="after")
    def _one_force(self) -> Self:
        if self.force and self.model_fields_set & {"magnitude", "angle"}:
            raise ValueError("give either force, or magnitude and angle")
        return self

    @model_serializer(mode="wrap")
    def _without_unused(self, serialize: Any) -> dict[str, Any]:
        return {key: own for key, own in serialize(self).items() if not (self.force and key in ("magnitude", "angle"))}

    @property
    def total(self) -> float:
        """Along `direction`."""
        return math.hypot(*self.force) if self.force else self.magnitude

    def direction(self, dim: int) -> np.ndarray:
        """Rounded, so that a vertical load has no horizontal part at all."""
        if self.force and self.total:
            return np.divide(self.force, self.total)
        turn = math.radians(self.angle)
        return np.array([round(math.cos(turn), 14), round(math.sin(turn), 14), 0.0][:dim])


class Case(Table):
    weight: Positive = 1.0
    gravity: Vector | None = None
    acceleration: Vector | None = None  # of the part, whose inertia acts against it

    def pull(self, dim: int) -> np.ndarray:
        """The force on a unit of mass."""
        return np.subtract(self.gravity or (0,) * dim, self.acceleration or (0,) * dim)


class Manufacturing(Table):
    min_radius: Annotated[float, Field(ge=0)] | None = None  # of inner corners and holes; one element if None
    min_member: Positive | None = None
    symmetry: Axes = ""  # those that are mirrored about their middle
    overhang: Annotated[float, Field(ge=15, le=75)] | None = None  # degrees from the direction of building
    build_direction: Annotated[Literal["x", "y", "z", "-x", "-y", "-z"], AnyCase] | None = None  # y if None

    @model_validator(mode="after")
    def _can_be_printed(self) -> Self:
        if self.build_direction and not self.overhang:
            raise ValueError("build_direction has no effect without overhang")
        if self.overhang and self.build_axis in self.symmetry:
            raise ValueError(f"a part that is built along {self.build_axis} cannot also be symmetric in it")
        return self

    @property
    def build_axis(self) -> str:
        return (self.build_direction or "y")[-1]

    @property
    def build_sign(self) -> int:
        return -1 if str(self.build_direction).startswith("-") else 1


class Qoi(Table):
    """Where the quantities of interest are taken."""

    exclusion_radius: Annotated[float, Field(ge=0)] | None = None  # a length; three elements if None
    line: tuple[Vector, Vector] | None = None  # from the top left, at the back, to the opposite corner if None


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
