"""Kernels: K u at a node of a solid grid, as a sum over its 26 neighbours.

Reflections and turns map a cube's matrix onto itself, so every neighbour at a face, an edge or a corner has the same
few entries, with signs. One function serves each kind. A `Frame` turns the axes, so that its third is the special one.
"""

from __future__ import annotations

import numpy as np

from rrae_gpu.kernels.team import Array, Pack, load, spread
from rrae_gpu.kernels.vectors import Vector, uniform, vector
from rrae_gpu.solvers.multigrid.squares import Coefficients, Four, Steps, around

TWO = np.float32(2)  # a plain number would widen float32 coefficients
Frame = tuple[Steps, Steps, Vector]  # where the node's components lie, the step along each axis, and the node's value


def relative(array: Array, frame: Frame, right: int, down: int, deep: int) -> Vector:
    """How far a neighbour has moved beyond the node."""
    (x, y, z), steps, centre = frame
    step = right * steps[0] + down * steps[1] + deep * steps[2]
    return load(array, x + step) - centre[0], load(array, y + step) - centre[1], load(array, z + step) - centre[2]


def signed(sign: int, pack: Pack) -> Pack:
    return pack if sign > 0 else -pack


def plus_corner(
    total: Vector, moved: Vector, modulus: Pack, right: int, down: int, deep: int, k: Coefficients
) -> Vector:
    own, shared = (TWO * k[2] - k[4]) * modulus, k[4] * modulus
    stretch = signed(right, moved[0]) + signed(down, moved[1]) + signed(deep, moved[2])
    return (
        total[0] + own * moved[0] + signed(right, shared) * stretch,
        total[1] + own * moved[1] + signed(down, shared) * stretch,
        total[2] + own * moved[2] + signed(deep, shared) * stretch,
    )


def plus_corners(total: Vector, array: Array, frame: Frame, moduli: Four, deep: int, k: Coefficients) -> Vector:
    total = plus_corner(total, relative(array, frame, -1, -1, deep), moduli[0], -1, -1, deep, k)
    total = plus_corner(total, relative(array, frame, 1, -1, deep), moduli[1], 1, -1, deep, k)
    total = plus_corner(total, relative(array, frame, -1, 1, deep), moduli[2], -1, 1, deep, k)
    return plus_corner(total, relative(array, frame, 1, 1, deep), moduli[3], 1, 1, deep, k)


def plus_edge(total: Vector, moved: Vector, near: Pack, far: Pack, right: int, down: int, k: Coefficients) -> Vector:
    """From a neighbour across the third axis, which shares two elements with the node."""
    (x, y, z), both, tilt = moved, near + far, k[3] * (far - near)
    own, twist = (k[0] + TWO * k[2]) * both, signed(right * down, TWO * k[4] * both)
    return (
        total[0] + own * x + twist * y + signed(right, tilt) * z,
        total[1] + own * y + twist * x + signed(down, tilt) * z,
        total[2] + TWO * k[1] * both * z - tilt * (signed(right, x) + signed(down, y)),
    )


def plus_face(total: Vector, moved: Vector, moduli: Four, deep: int, k: Coefficients) -> Vector:
    """From a neighbour along the third axis, which shares four."""
    x, y, z = moved
    upper, lower = moduli[1] - moduli[0], moduli[3] - moduli[2]
    above, below = moduli[0] + moduli[1], moduli[2] + moduli[3]
    rightward, downward = signed(deep, TWO * k[3] * (upper + lower)), signed(deep, TWO * k[3] * (below - above))
    own, twist = (k[1] - k[0] - k[2]) * (above + below), k[4] * (upper - lower)
    return (
        total[0] + own * x + twist * y - rightward * z,
        total[1] + own * y + twist * x - downward * z,
        total[2] + TWO * TWO * k[0] * (above + below) * z + rightward * x + downward * y,
    )


def edges_and_faces(array: Array, frame: Frame, near: Four, far: Four, k: Coefficients) -> Vector:
    total = plus_face(uniform(spread(k[0] - k[0])), relative(array, frame, 0, 0, -1), near, -1, k)
    total = plus_face(total, relative(array, frame, 0, 0, 1), far, 1, k)
    total = plus_edge(total, relative(array, frame, -1, -1, 0), near[0], far[0], -1, -1, k)
    total = plus_edge(total, relative(array, frame, 1, -1, 0), near[1], far[1], 1, -1, k)
    total = plus_edge(total, relative(array, frame, -1, 1, 0), near[2], far[2], -1, 1, k)
    return plus_edge(total, relative(array, frame, 1, 1, 0), near[3], far[3], 1, 1, k)


def turned(frame: Frame) -> Frame:
    """With y, z and x in the places of x, y and z."""
    at, steps, centre = frame
    return (at[1], at[2], at[0]), (steps[1], steps[2], steps[0]), (centre[1], centre[2], centre[0])


def turned_moduli(near: Four, far: Four) -> tuple[Four, Four]:
    return (near[0], near[2], far[0], far[2]), (near[1], near[3], far[1], far[3])


def cubes_force(array: Array, at: int, modulus_at: int, steps: Steps, k: Coefficients) -> Vector:
    size, pitch, slab = steps
    frame = (at, at + size, at + 2 * size), (1, pitch, slab), vector(array, at, size)
    near, far = around(array, modulus_at - slab, pitch), around(array, modulus_at, pitch)
    total = edges_and_faces(array, frame, near, far, k)
    total = plus_corners(plus_corners(total, array, frame, near, -1, k), array, frame, far, 1, k)
    near, far = turned_moduli(near, far)
    yzx = edges_and_faces(array, turned(frame), near, far, k)
    near, far = turned_moduli(near, far)
    zxy = edges_and_faces(array, turned(turned(frame)), near, far, k)
    return total[0] + yzx[2] + zxy[1], total[1] + yzx[0] + zxy[2], total[2] + yzx[1] + zxy[0]
