"""One kernel source serves planes and solids: a name may stand for another value or function in each."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from types import FunctionType
from typing import Any

from rrae_gpu.kernels.team import bind


@dataclass(frozen=True)
class _Both:
    flat: Any
    solid: Any

    def __add__(self, other: Any) -> _Both:
        return _Both(self.flat + chosen(other, 2), self.solid + chosen(other, 3))

    def __mul__(self, other: Any) -> _Both:
        return _Both(self.flat * chosen(other, 2), self.solid * chosen(other, 3))

    def __sub__(self, other: Any) -> _Both:
        return self + -1 * other

    __radd__, __rmul__ = __add__, __mul__


def by_dimension(flat: Any, solid: Any) -> Any:
    """Numbers can be added, subtracted and multiplied. A kernel sees only the one of its dimension."""
    return _Both(flat, solid)


DIM = by_dimension(2, 3)


def chosen(value: Any, dim: int) -> Any:
    if isinstance(value, _Both):
        return value.flat if dim == 2 else value.solid
    return value


_specialised: dict[int, dict[FunctionType, FunctionType]] = {2: {}, 3: {}}


@cache
def specialised(entry: Any, dim: int) -> Any:
    """A kernel, or a part of one, for one dimension."""
    return bind(entry, lambda function: function, {}, _specialised[dim], lambda value: chosen(value, dim))
