"""Solids as closed surfaces of triangles, and the share of each element that they cover."""

from __future__ import annotations

import base64
import zlib
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
from pydantic import field_validator

from rrae_gpu.problem.grid import Grid
from rrae_gpu.schema import Table

MOST_TRIANGLES = 2_000_000
TRIANGLES_AT_ONCE = 100_000
TRIANGLE_BYTES = 36


@dataclass(frozen=True, eq=False)
class Triangles:
    """Seen from outside, each face runs counter-clockwise."""

    vertices: np.ndarray  # (n, 3), in the user's units
    faces: np.ndarray  # (m, 3)

    @property
    def corners(self) -> np.ndarray:
        return self.vertices[self.faces]

    @cached_property
    def bounds(self) -> np.ndarray:
        return np.array([self.vertices.min(axis=0), self.vertices.max(axis=0)])

    @property
    def area_vectors(self) -> np.ndarray:
        """Each face's outward normal times its area."""
        first, second, third = self.corners.swapaxes(0, 1)
        return np.cross(second - first, third - first) / 2

    @property
    def volume(self) -> float:
        return float(((self.vertices[self.faces[:, 0]] - self.vertices[:1]) * self.area_vectors).sum() / 3)


@lru_cache(maxsize=8)
def _decoded(text: str) -> Triangles:
    content = zlib.decompressobj().decompress(base64.b64decode(text), TRIANGLE_BYTES * MOST_TRIANGLES)
    vertices, faces = np.unique(np.frombuffer(content, "<f4").reshape(-1, 3), axis=0, return_inverse=True)
    return Triangles(vertices.astype(float), faces.reshape(-1, 3))


class Surface(Table):
    """An STL file's content, so that a config travels alone."""

    corners: str  # of each triangle in turn: little-endian float32, deflated, in base64

    @field_validator("corners")
    @classmethod
    def _readable(cls, text: str) -> str:
        try:
            is_solid = _decoded(text).volume > 0
        except (ValueError, zlib.error):
            is_solid = False
        if not is_solid:
            raise ValueError("this is not a stored solid. Give the name of an STL file")
        return text

    @classmethod
    def of(cls, triangles: Triangles) -> Self:
        return cls(corners=base64.b64encode(zlib.compress(triangles.corners.astype("<f4").tobytes(), 3)).decode())

    @property
    def triangles(self) -> Triangles:
        return _decoded(self.corners)

    def covers(self, grid: Grid) -> np.ndarray:
        return _covered(self.corners, grid)


@lru_cache(maxsize=8)
def _covered(text: str, grid: Grid) -> np.ndarray:
    return coverage(_decoded(text), grid, 1) > 0.5


def _spread(starts: np.ndarray, ends: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each whole number below `count` in each half-open stretch, with the number of its stretch."""
    first, last = (np.ceil(own).clip(0, count).astype(int) for own in (starts, ends))
    owners = np.repeat(np.arange(len(first)), last - first)
    return owners, np.arange(len(owners)) - (np.cumsum(last - first) - last)[owners]


def _crossings(corners: np.ndarray, across: int, up: int) -> tuple[np.ndarray, ...]:
    """Where rays along z at whole x and y cross the triangles: x, y, z, and 1 on the way in or -1 on the way out.

    Both faces at an edge compute the same bits for it, so no ray slips between them or is counted twice.
    """
    order = corners[..., 1].argsort(axis=1)
    is_same_turn = (order[:, 1] - order[:, 0]) % 3 == 1
    rising = np.take_along_axis(corners, order[..., None], axis=1)
    face, y = _spread(rising[:, 0, 1], rising[:, 2, 1], up)

    def on_edge(start: np.ndarray, end: np.ndarray) -> np.ndarray:
        return start + ((y - start[:, 1]) / (end[:, 1] - start[:, 1]))[:, None] * (end - start)

    low, middle, high = (rising[face, corner] for corner in range(3))
    is_lower = y[:, None] < middle[:, 1:2]
    one, other = on_edge(low, high), on_edge(np.where(is_lower, low, middle), np.where(is_lower, middle, high))
    row, x = _spread(np.minimum(one[:, 0], other[:, 0]), np.maximum(one[:, 0], other[:, 0]), across)
    one, step = one[row], (other - one)[row]
    z = one[:, 2] + (x - one[:, 0]) / step[:, 0] * step[:, 2]
    return x, y[row], z, np.where((step[:, 0] > 0) == is_same_turn[face[row]], -1.0, 1.0)


def coverage(triangles: Triangles, grid: Grid, rays: int) -> np.ndarray:
    """The share of each element within the solid. It is exact along z, and has `rays` squared samples across that."""
    layers, rows, columns = grid.shape
    places = (triangles.vertices - grid.origin) / grid.element_size * (rays, rays, 1) - (0.5, 0.5, 0)
    changes = np.zeros((layers + 2) * rows * columns)
    for start in range(0, len(triangles.faces), TRIANGLES_AT_ONCE):
        x, y, z, signs = _crossings(
            places[triangles.faces[start : start + TRIANGLES_AT_ONCE]], rays * columns, rays * rows
        )
        rest, layer = np.modf(z.clip(0, layers))
        at = (layer.astype(int) * rows + rows - 1 - y // rays) * columns + x // rays
        np.add.at(changes, at, signs * (1 - rest))
        np.add.at(changes, at + rows * columns, signs * rest)
    return (changes.reshape(-1, rows, columns)[:layers].cumsum(axis=0) / rays**2).round(9).clip(0, 1)
