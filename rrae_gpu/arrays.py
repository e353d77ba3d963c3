"""Stacks of samples, and checks on the arrays that users hand in."""

from __future__ import annotations

import math
from typing import TypeVar

import numpy as np

from rrae_gpu.device import Array, is_on_cuda, is_tensor, module_of, to_host
from rrae_gpu.errors import InputError

T = TypeVar("T")
OVERSHOOT = 0.1  # densities this far outside 0..1 are clamped; further out, they are a mistake


def as_array(values: Array, name: str) -> Array:
    if is_tensor(values) or is_on_cuda(values):
        return values
    try:
        array = np.asarray(values.toarray() if hasattr(values, "toarray") else values)
        return array if array.dtype in (np.float32, np.float64) else array.astype(float, casting="same_kind")
    except (TypeError, ValueError):
        raise InputError(f"The {name} must be an array of real numbers, not {values!r:.60}.") from None


def without_channel(array: Array, dim: int = 2) -> Array:
    """A stack of pictures without the axis of one channel that networks give it, first or last."""
    if array.ndim == dim + 2 and array.shape[1] == 1:
        return array[:, 0]
    return array[..., 0] if array.ndim == dim + 2 and array.shape[-1] == 1 else array


def _wrong_shape(found: tuple[int, ...], shape: tuple[int, ...], name: str) -> InputError:
    expected, hint = f"the shape {shape}" if shape else "a number", ""
    if len(shape) > 1:
        expected += " (rows, columns)" if len(shape) == 2 else " (layers, rows, columns)"
        if found[-len(shape) :] == shape[::-1] != shape:
            hint = " It looks transposed."
        elif math.prod(shape) in found:
            hint = " It looks flat: reshape it, along rows or down columns as it was written."
    return InputError(f"The {name} has the shape {found}. Expected {expected}, or a stack of them.{hint}")


def as_stack(values: Array, shape: tuple[int, ...], name: str) -> tuple[Array, bool]:
    """`values` with a leading axis of samples, and whether it was a single sample."""
    array = as_array(values, name)
    if len(shape) > 1:
        array = without_channel(array, len(shape))
    found = tuple(array.shape)
    stack = array[None] if found == shape else array
    if stack.ndim == 0 or tuple(stack.shape[1:]) != shape or len(stack) == 0:
        raise _wrong_shape(found, shape, name)
    refuse_where(~module_of(stack).isfinite(stack), stack, name, "it must be a finite number")
    return stack, found == shape


def refuse_where(is_bad: Array, stack: Array, name: str, rule: str) -> None:
    if not is_bad.any():
        return
    sample, *cell = np.argwhere(to_host(is_bad))[0].tolist()
    axes = ("layer", "row", "column")[-len(cell) :] if len(cell) in (2, 3) else ("position",) * len(cell)
    places = [f"{axis} {at}" for axis, at in zip(axes, cell, strict=True)]
    if len(stack) > 1:
        places.insert(0, f"sample {sample}")
    where = f" at {', '.join(places)} (counting from 0)" if places else ""
    raise InputError(f"The {name} holds {to_host(stack[(sample, *cell)]):g}{where}; {rule}.")


def as_designs(
    values: Array, shape: tuple[int, ...], name: str = "design", overshoot: float = OVERSHOOT
) -> tuple[Array, bool]:
    """`as_stack` for densities, which must lie between 0 and 1, give or take `overshoot`."""
    stack, single = as_stack(values, shape, name)
    refuse_where((stack < -overshoot) | (stack > 1 + overshoot), stack, name, "densities run from 0 to 1")
    return stack, single


def own_axes(stack: Array) -> tuple[int, ...]:
    """Those of one sample."""
    return tuple(range(1, stack.ndim))


def each_of(values: Array, stack: Array) -> Array:
    """One number for each sample, shaped to broadcast against a stack."""
    return values.reshape(-1, *[1] * (stack.ndim - 1))


def one_each(values: list[T], count: int, name: str) -> list[T]:
    """One value for every sample, from a list of one for all or of one for each."""
    if len(values) not in (1, count):
        raise InputError(f"Got {len(values)} {name} for {count} samples. Give one for all, or one for each.")
    return values * (count // len(values))
