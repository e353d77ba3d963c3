"""`[regions]`: shapes that stay void or solid."""

from __future__ import annotations

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from rrae_gpu.problem.domain import Domain, Outline, Placed
from rrae_gpu.problem.grid import AXES
from rrae_gpu.problem.loops import Loops, as_loops, contains
from rrae_gpu.problem.surfaces import Surface
from rrae_gpu.schema import AnyCase, Positive


class Region(Placed):
    """A box, a circle `(x, y, radius)`, a polygon, a drawing's outline or a mask; in 3D also a sphere or a surface.

    A mask is stretched over the domain. It has rows of text, with # for inside. In 3D, a flat shape is drawn out along
    its `axis`, over that axis' range if it has one. Its two coordinates are those of the other axes.
    """

    circle: tuple[float, float, Positive] | None = None
    sphere: tuple[float, float, float, Positive] | None = None
    polygon: tuple[tuple[float, float], ...] | None = None
    outline: Outline = None
    mask: tuple[Annotated[str, Field(pattern=r"^[#.]+$")], ...] | None = None
    axis: Annotated[Literal["x", "y", "z"], AnyCase] | None = None  # z if None
    fill: Annotated[Literal["void", "solid"], AnyCase] = "void"
    wall: Positive | None = None  # of a solid boss round a hole

    @model_validator(mode="after")
    def _one_shape(self) -> Self:
        is_flat = bool(self.circle or self.polygon or (self.outline and not self.surface))
        is_box = bool(self.extents.keys() - {self.along} if is_flat else self.extents)
        if (
            is_box + sum(own is not None for own in (self.circle, self.sphere, self.polygon, self.outline, self.mask))
            != 1
        ):
            raise ValueError(
                "give exactly one shape: ranges of x, y and z, a circle, a sphere, a polygon, an outline or a mask"
            )
        if self.axis and not is_flat:
            raise ValueError("axis is the direction in which a circle, a polygon or a drawing is drawn out")
        if self.wall and not self.is_round_hole:
            raise ValueError("wall is the boss round a hole, so it needs a circle that is void")
        if self.polygon is not None:
            as_loops(self.polygon)
        if self.mask is not None and len({len(row) for row in self.mask}) != 1:
            raise ValueError("the mask's rows must all have one length")
        return self

    @property
    def along(self) -> str:
        return self.axis or "z"

    @property
    def across(self) -> str:
        """The axes of a flat shape's two coordinates."""
        return AXES.replace(self.along, "")

    @property
    def surface(self) -> Surface | None:
        return self.outline if isinstance(self.outline, Surface) else None

    @property
    def loops(self) -> Loops | None:
        if self.polygon:
            return as_loops(self.polygon)
        return None if self.surface else self.outline

    @property
    def is_round_hole(self) -> bool:
        return self.circle is not None and self.fill == "void"

    def boss(self, wall: float) -> Region:
        """The solid round a hole."""
        x, y, radius = self.circle or (0, 0, 0)
        return self.model_copy(update={"circle": (x, y, radius + wall), "fill": "solid", "wall": None})

    def pixels(self) -> np.ndarray:
        rows = self.mask or ()
        return np.frombuffer("".join(rows).encode(), np.uint8).reshape(len(rows), -1) == ord("#")

    def _in_shape(self, domain: Domain, centres: dict[str, np.ndarray]) -> np.ndarray | bool:
        x, y = (centres[axis] for axis in self.across)
        if self.circle:
            return np.hypot(x - self.circle[0], y - self.circle[1]) <= self.circle[2]
        if self.sphere:
            return (
                sum((own - at) ** 2 for own, at in zip(centres.values(), self.sphere, strict=False))
                <= self.sphere[3] ** 2
            )
        if self.surface:
            return self.surface.covers(domain.grid)
        if self.loops:
            return contains(self.loops, x, y)
        if self.mask:
            pixels, (width, height), (left, bottom) = self.pixels(), domain.size, domain.grid.origin
            rows, columns = (1 - (y - bottom) / height) * pixels.shape[0], (x - left) / width * pixels.shape[1]
            return pixels[rows.astype(int), columns.astype(int)]
        return True

    def covers(self, domain: Domain) -> np.ndarray:
        """The elements whose centres lie in the region."""
        centres = dict(zip(AXES, domain.grid.centres(), strict=False))
        inside = self._in_shape(domain, centres)
        for axis, extent in self.extents.items():
            start, end = domain.span(axis, extent)
            inside = inside & (start <= centres[axis]) & (centres[axis] <= end)
        return np.broadcast_to(inside, domain.grid.shape)
