"""Kernels: a node's vector, as three packs. On a plane the third repeats the second, and the compilers drop it."""

from __future__ import annotations

from rrae_gpu.kernels.dimensions import DIM
from rrae_gpu.kernels.team import Array, Pack, load, narrow, store, store_first, where_positive, widen

Vector = tuple[Pack, Pack, Pack]


def vector(array: Array, at: int, apart: int) -> Vector:
    return load(array, at), load(array, at + apart), load(array, at + (DIM - 1) * apart)


def store_vector(array: Array, at: int, apart: int, value: Vector) -> None:
    store(array, at, value[0])
    store(array, at + apart, value[1])
    if DIM == 3:
        store(array, at + 2 * apart, value[2])


def store_first_vectors(array: Array, at: int, apart: int, value: Vector, count: int) -> None:
    store_first(array, at, value[0], count)
    store_first(array, at + apart, value[1], count)
    if DIM == 3:
        store_first(array, at + 2 * apart, value[2], count)


def uniform(pack: Pack) -> Vector:
    return pack, pack, pack


def plus(a: Vector, b: Vector) -> Vector:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


def minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


def times(a: Vector, b: Vector) -> Vector:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


def scaled(factor: float, a: Vector) -> Vector:
    return factor * a[0], factor * a[1], factor * a[2]


def summed(a: Vector) -> Pack:
    if DIM == 3:
        return a[0] + a[1] + a[2]
    return a[0] + a[1]


def inner(a: Vector, b: Vector) -> Pack:
    return summed(times(a, b))


def masked(test: Vector, a: Vector) -> Vector:
    return where_positive(test[0], a[0]), where_positive(test[1], a[1]), where_positive(test[2], a[2])


def widened(a: Vector) -> Vector:
    return widen(a[0]), widen(a[1]), widen(a[2])


def narrowed(a: Vector) -> Vector:
    return narrow(a[0]), narrow(a[1]), narrow(a[2])
