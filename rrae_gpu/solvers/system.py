"""The stiffness matrices of a batch of designs on one grid."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from rrae_gpu.device import Array, module_of, to_host

CORNERS = ((0, 0), (0, 1), (1, 0), (1, 1))  # (row, column) of an element's nodes
STENCIL_SHAPE = (2, 2, 3, 3, 4)


@dataclass(frozen=True, eq=False)
class Element:
    """The matrix of one element with a unit modulus, indexed `[corner, component, corner, component]`."""

    stiffness: np.ndarray

    @cached_property
    def largest_eigenvalue(self) -> float:
        return float(np.linalg.eigvalsh(self.stiffness.reshape(8, 8))[-1])

    @cached_property
    def stencil(self) -> np.ndarray:
        """What each of a node's four elements adds to its row of K.

        Indexed `[component, neighbour's component, 1 + row step, 1 + column step, element]`, with the
        elements in the order of `CORNERS`: above left, above right, below left, below right.
        """
        stencil = np.zeros(STENCIL_SHAPE)
        for (element, (row, column)), (other, (down, right)) in product(enumerate(CORNERS), repeat=2):
            stencil[:, :, row + down, column + right, element] = self.stiffness[3 - element, :, other]
        return stencil


@dataclass(frozen=True)
class System:
    """K = the sum over the elements of modulus times element matrix, for each design."""

    modulus: Array  # (designs, rows, columns)
    free: Array  # (designs, 2, rows + 1, columns + 1); False where a support holds the component
    elements: Sequence[Element]  # one for each design

    def __len__(self) -> int:
        return len(self.elements)

    def __getitem__(self, members: np.ndarray) -> System:
        chosen = module_of(self.modulus).asarray(members)
        return System(self.modulus[chosen], self.free[chosen], [self.elements[member] for member in members])

    def on_host(self) -> System:
        return System(to_host(self.modulus), to_host(self.free), self.elements)
