"""The stiffness matrices of a batch of designs on one grid."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from rrae_gpu.device import Array, module_of, to_host


def corners(dim: int) -> list[tuple[int, ...]]:
    """The array indices of an element's nodes."""
    return list(product((0, 1), repeat=dim))


def stencil_shape(dim: int) -> tuple[int, ...]:
    return (dim, dim, *[3] * dim, 2**dim)


@dataclass(frozen=True, eq=False)
class Element:
    """The matrix of one element with a unit modulus, indexed `[corner, component, corner, component]`."""

    stiffness: np.ndarray

    @property
    def dim(self) -> int:
        return self.stiffness.shape[1]

    @cached_property
    def largest_eigenvalue(self) -> float:
        return float(np.linalg.eigvalsh(self.stiffness.reshape(self.dim * 2**self.dim, -1))[-1])

    @cached_property
    def stencil(self) -> np.ndarray:
        """What each of a node's elements adds to its row of K.

        Indexed `[component, neighbour's component, 1 + the step along each array axis, element]`, with the
        elements in the order of `corners`. On a plane: above left, above right, below left, below right.
        """
        stencil = np.zeros(stencil_shape(self.dim))
        for (element, place), (other, step) in product(enumerate(corners(self.dim)), repeat=2):
            stencil[(..., *np.add(place, step), element)] = self.stiffness[-1 - element, :, other]
        return stencil

    @cached_property
    def couplings(self) -> tuple[float, ...]:
        """The five distinct entries of an isotropic square: along, across, diagonal, twist and diagonal twist.

        A cube's energy is a sum over the three planes, of one square's energy integrated through the third axis.
        These are a sixth of that square's, so that the two faces' displacements are weighted by 2 and 1.
        """
        x, y = self.stiffness[0, 0].T[:2]
        if self.dim == 2:
            return x[1], x[2], x[3], y[1], y[3]
        return x[1] / 4, x[6] / 2, x[7] / 2, y[1] / 2, y[3] / 2


@dataclass(frozen=True)
class System:
    """K = the sum over the elements of modulus times element matrix, for each design."""

    modulus: Array  # (designs, *elements)
    free: Array  # (designs, dim, *nodes); False where a support holds the component
    elements: Sequence[Element]  # one for each design

    def __len__(self) -> int:
        return len(self.elements)

    def __getitem__(self, members: np.ndarray) -> System:
        chosen = module_of(self.modulus).asarray(members)
        return System(self.modulus[chosen], self.free[chosen], [self.elements[member] for member in members])

    def on_host(self) -> System:
        return System(to_host(self.modulus), to_host(self.free), self.elements)
