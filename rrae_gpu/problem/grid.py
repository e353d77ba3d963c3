"""A regular grid of square elements, in any number of dimensions.

Arrays have x as their last axis and y, which runs downward in them, as the one before; z comes first. Inside the
solvers vectors follow the arrays: component 0 points right and component 1 down. For the user, y points up.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from rrae_gpu.device import Array

AXES = "xyz"


def place_text(point: Iterable[float]) -> str:
    return f"({', '.join(f'{round(at, 12) + 0.0:.5g}' for at in point)})"


@dataclass(frozen=True)
class Grid:
    shape: tuple[int, ...]  # elements along each array axis
    element_size: float
    origin: tuple[float, ...]  # the corner with the least x, y and so on

    @property
    def dim(self) -> int:
        return len(self.shape)

    @property
    def axes(self) -> str:
        return AXES[: self.dim]

    @property
    def node_shape(self) -> tuple[int, ...]:
        return tuple(count + 1 for count in self.shape)

    @property
    def size(self) -> tuple[float, ...]:
        """The lengths along x, y and so on."""
        return tuple(count * self.element_size for count in reversed(self.shape))

    @property
    def signs(self) -> np.ndarray:
        """Turns a `(dim, *nodes)` field between the arrays' directions and the user's."""
        return np.array([-1.0 if axis == "y" else 1.0 for axis in self.axes]).reshape(-1, *[1] * self.dim)

    def coordinates(self, indices: np.ndarray, axis: str) -> np.ndarray:
        """Where the nodes with these array indices lie along `axis`."""
        steps = self.shape[-2] - indices if axis == "y" else indices
        return self.origin[AXES.index(axis)] + steps * self.element_size

    def positions(self, nodes: np.ndarray) -> np.ndarray:
        """The coordinates of nodes given as rows of array indices."""
        columns = zip(nodes.T[::-1], self.axes, strict=True)
        return np.column_stack([self.coordinates(indices, axis) for indices, axis in columns])

    def steps(self, coordinates: np.ndarray, axis: str) -> np.ndarray:
        """How many elements from the origin these coordinates along `axis` lie."""
        return (coordinates - self.origin[AXES.index(axis)]) / self.element_size

    def indices(self, positions: np.ndarray) -> np.ndarray:
        """The inverse of `positions`. Between nodes, the indices are not whole."""
        steps = (positions - np.array(self.origin)) / self.element_size
        steps[:, 1] = self.shape[-2] - steps[:, 1]
        return steps[:, ::-1]

    def elements_at(self, positions: np.ndarray) -> tuple[np.ndarray, ...]:
        """The index of the element that holds each position, or lies nearest to it."""
        return tuple(self.indices(positions).astype(int).clip(0, np.subtract(self.shape, 1)).T)

    def centres(self) -> tuple[np.ndarray, ...]:
        """Each coordinate of the element centres, shaped to broadcast to `shape`."""
        lines = zip(np.indices(self.shape, sparse=True)[::-1], self.axes, strict=True)
        return tuple(self.coordinates(indices + 0.5, axis) for indices, axis in lines)


def indices_of(marked: np.ndarray) -> np.ndarray:
    """`np.argwhere`, which is many times slower on a large grid."""
    return np.column_stack(np.unravel_index(np.flatnonzero(marked != 0), marked.shape))


def _either_neighbour(marked: np.ndarray) -> np.ndarray:
    for axis in range(marked.ndim):
        before = (slice(None),) * axis
        marked = marked[(*before, slice(1, None))] | marked[(*before, slice(None, -1))]
    return marked


def mirror_mean(values: np.ndarray, axes: str) -> np.ndarray:
    """The mean of a field and its mirror images about the middles of these axes."""
    for axis in axes:
        values = (1.0 * values + np.flip(values, -1 - AXES.index(axis))) / 2
    return values


def within(marked: np.ndarray, distance: float) -> np.ndarray:
    """The elements whose centres lie at most `distance` elements from a marked one's."""
    from scipy import ndimage

    return ndimage.distance_transform_edt(~marked) <= distance if marked.any() else marked


def corner_mean(stack: Array) -> Array:
    """From each sample's nodes to its elements, or from its padded elements to its nodes."""
    for axis in range(1, stack.ndim):
        before = (slice(None),) * axis
        stack = (stack[(*before, slice(1, None))] + stack[(*before, slice(None, -1))]) / 2
    return stack


def nodes_of(elements: np.ndarray) -> np.ndarray:
    """The nodes of the marked elements."""
    return _either_neighbour(np.pad(elements, 1))


def elements_of(nodes: np.ndarray) -> np.ndarray:
    """The elements of the marked nodes."""
    return _either_neighbour(nodes)
