"""What a solver is. Set-up is apart from solving, so that an adjoint or the next design step can reuse it."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol, TypeVar

import numpy as np

from rrae_gpu.device import Array, module_of
from rrae_gpu.solvers.system import System

MOST_STEPS = 600  # of conjugate gradients, before a design counts as stalled
ROUNDING = np.float64(2e-15)  # times |modulus * u|: the smallest residual that float64 allows

State = TypeVar("State")


class Status(IntEnum):
    CONVERGED = 0
    STALLED = 1  # the iteration gave up, and the displacements are unusable
    RESCUED = 2  # by `driver.rescue`
    FAILED = 3  # that failed too; the displacements are zero


@dataclass(frozen=True)
class Solution:
    displacement: Array  # (designs, cases, dim, *nodes)
    status: Array  # of each design; it stays on the device, so that the host need not wait for it

    @classmethod
    def of(cls, displacement: Array, has_converged: Array) -> Solution:
        status = module_of(displacement).where(has_converged, int(Status.CONVERGED), int(Status.STALLED))
        return cls(displacement, status)

    @property
    def is_solved(self) -> Array:
        return (self.status == int(Status.CONVERGED)) | (self.status == int(Status.RESCUED))


class Solver(Protocol[State]):
    """An iterative method for designs that fit in memory together. They must not affect each other."""

    def bytes_per_design(self, shape: tuple[int, ...], cases: int) -> int: ...

    def group_size(self, shape: tuple[int, ...], device: str, most: int, is_kept: bool) -> int:
        """How many designs are best solved together, where memory and the share of a thread allow `most`.

        A state that `is_kept` cannot hand its memory, and so the cache, on to the next group.
        """

    def prepare(self, system: System, cases: int) -> State: ...

    def update(self, state: State, modulus: Array) -> None:
        """Take other moduli, and keep what still serves."""

    def solve(self, state: State, loads: Array, guess: Array | None, tolerance: float) -> Solution:
        """Iterate until |f - K u| <= tolerance |f| + ROUNDING |modulus u|, in the true float64 residual.

        `loads` are shaped like the displacement, of order 1, and zero on held components.
        """
