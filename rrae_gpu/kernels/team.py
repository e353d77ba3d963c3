"""The vocabulary of the kernels, and the binder that gives it a meaning on each executor.

A *team* of lanes works on one design. Each lane handles a *pack* of `WIDTH` neighbouring values at a
time. On CUDA a team is a block and a pack is one number. On a CPU a team is one thread and a pack is a
SIMD vector. The definitions here are those of one lane with packs of one; executors replace them by name.

Kernels keep to what both Numba and `cupyx.jit` accept: no slices, keyword calls, chained comparisons or
annotated assignments. A float literal is a float32 on CUDA, so inexact constants are `np.float64` globals.
Every pass over an array ends in `barrier()` or in a team reduction, which includes one.

A GPU waits for each load that follows a store, since the two might overlap. So a pass takes all components
of a node together, and loads before it stores.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any
Pack: TypeAlias = Any

WIDTH = 1
HAS_NEAR = False  # whether a team has fast memory of its own: the shared memory of a block
ALIGN = 16  # the widest pack of any executor; planes are padded to a multiple of it

single: Any = np.float32
wide: Any = np.float64
whole: Any = np.int32
sqrt: Any = np.sqrt
power: Any = np.power
minimum: Any = np.fmin
maximum: Any = np.fmax


def lane() -> int:
    return 0


def lanes() -> int:
    return 1


def row_lanes() -> int:
    """Lanes that share a row in a two-dimensional loop; it divides `lanes()`."""
    return 1


def barrier() -> None:
    pass


def near_singles(work: Array) -> Array:
    """The team's near memory as float32, in place of `work`."""
    return work


def near_doubles(state: Array) -> Array:
    """The same bytes as float64, in place of `state`."""
    return state


def team_sum(mine: Pack) -> float:
    return wide(mine)


def team_max(mine: Pack) -> float:
    return wide(mine)


def column_sum(mine: Pack) -> Pack:
    """In the first row of lanes, the float32 sum over the lanes of each column. Every lane must call it."""
    return mine


def first() -> int:
    return lane() * WIDTH


def stride() -> int:
    return lanes() * WIDTH


def first_row() -> int:
    return lane() // row_lanes()


def row_stride() -> int:
    return lanes() // row_lanes()


def first_column() -> int:
    return lane() % row_lanes() * WIDTH


def column_stride() -> int:
    return row_lanes() * WIDTH


def spread(value: float) -> Pack:
    """A pack that holds `value` throughout."""
    return value


def widen(pack: Pack) -> Pack:
    return wide(pack)


def narrow(pack: Pack) -> Pack:
    return single(pack)


def where_positive(test: Pack, value: Pack) -> Pack:
    """`value` where `test` is above zero, and zero elsewhere."""
    return value if test > 0 else 0


def item(array: Array, at: int) -> float:
    """`array[at]`, without Python's handling of negative indices."""
    return array[at]


def load(array: Array, at: int) -> Pack:
    return array[at]


def prefetch(array: Array, at: int) -> None:
    """A hint that a pack will soon be loaded."""
    return


def load_alternate(array: Array, at: int) -> Pack:
    """Every second value, from `at` on."""
    return array[at]


def load_doubled(array: Array, row: int, column: int) -> Pack:
    """Twice the linear interpolant of the coarse row at `row`, from fine column `column` on."""
    return array[row + (column >> 1)] + array[row + ((column + 1) >> 1)]


def store(array: Array, at: int, pack: Pack) -> None:
    array[at] = pack


def store_first(array: Array, at: int, pack: Pack, count: int) -> None:
    """Store at most `count` values, which is at least one."""
    array[at] = pack


def bind(
    entry: Any,
    compile_function: Callable[[FunctionType], Any],
    words: Mapping[str, Any],
    known: dict[FunctionType, Any] | None = None,
    resolve: Callable[[Any], Any] = lambda value: value,
) -> Any:
    """Copy `entry`, with every function that it reaches compiled and the names in `words` replaced.

    Entries that are given the same `known` share their compiled functions. `resolve` sees every name's value first.
    """
    compiled = {} if known is None else known

    def rebuild(function: FunctionType) -> FunctionType:
        names = {"__name__": function.__module__, "__builtins__": __builtins__}
        for name in set(function.__code__.co_names) & function.__globals__.keys():
            value = resolve(words.get(name, function.__globals__[name]))
            if isinstance(value, FunctionType):
                if value not in compiled:
                    compiled[value] = compile_function(rebuild(value))
                value = compiled[value]
            names[name] = value
        return FunctionType(function.__code__, names, None, None, function.__closure__)

    return rebuild(entry)
