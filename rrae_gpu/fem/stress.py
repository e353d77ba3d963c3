"""Element quantities from nodal displacements. The same lines run on NumPy, CuPy and torch.

Each sample has its own rows of the element; see `Elastic`.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable

import numpy as np

from rrae_gpu.device import Array, module_of, zeros

CACHED_ELEMENTS = 4000  # times samples and cases


def _is_solid_on_host(vectors: Array) -> bool:
    return isinstance(vectors, np.ndarray) and vectors.ndim == 6


def _layer_runs(stack: Array, layers: int) -> list[tuple[int, int]]:
    """A cube has so many values that NumPy does best on a few layers at a time, which stay in the cache."""
    count = max(1, CACHED_ELEMENTS // (math.prod(stack.shape[:2]) * math.prod(stack.shape[4:])))
    return [(start, min(start + count, layers)) for start in range(0, layers, count)]


def applied(rows: Array, vectors: Array) -> Array:
    """Each sample's matrix times the vectors `(samples, cases, components, *elements)`.

    BLAS's threads would fight ours for the cores. So it gets only a solid's single rows, for which it starts none.
    """
    if _is_solid_on_host(vectors):
        return np.moveaxis(rows[:, None, None, None] @ np.moveaxis(vectors, 2, -2), -2, 2)
    flat = vectors.reshape(*vectors.shape[:3], -1)
    product = module_of(vectors).einsum("sij,scje->scie", rows, flat)
    return product.reshape(*product.shape[:3], *vectors.shape[3:])


def _corners(dim: int) -> list[tuple[slice, ...]]:
    return list(itertools.product((slice(None, -1), slice(1, None)), repeat=dim))


def _by_layers(function: Callable[[Array], Array], stack: Array, extra: int) -> Array:
    """`function` gives values for elements, from a `stack` that has `extra` layers more than those."""
    if not _is_solid_on_host(stack):
        return function(stack)
    layers, found = stack.shape[3] - extra, None
    for start, end in _layer_runs(stack, layers):
        part = function(stack[:, :, :, start : end + extra])
        found = np.empty((*part.shape[:-3], layers, *part.shape[-2:]), part.dtype) if found is None else found
        found[..., start:end, :, :] = part
    return found


def strain_modes(displacement: Array, mode_rows: Array) -> Array:
    """From `(samples, cases, dim, *nodes)` to `(samples, cases, modes, *elements)`."""

    def of(nodal: Array) -> Array:
        on_corners = [nodal[(..., *corner)] for corner in _corners(nodal.shape[2])]
        return applied(mode_rows, module_of(nodal).concatenate(on_corners, axis=2))

    return _by_layers(of, displacement, 1)


def forces_of_modes(values: Array, mode_rows: Array) -> Array:
    """The transpose of `strain_modes`, without torch."""
    dim, count = values.ndim - 3, values.shape[3]
    forces = zeros((*values.shape[:2], dim, *(side + 1 for side in values.shape[3:])), values)
    for start, end in _layer_runs(values, count) if _is_solid_on_host(values) else [(0, count)]:
        on_corners, nodal = (
            applied(mode_rows.swapaxes(1, 2), values[:, :, :, start:end]),
            forces[:, :, :, start : end + 1],
        )
        for number, corner in enumerate(_corners(dim)):
            nodal[(..., *corner)] += on_corners[:, :, dim * number : dim * (number + 1)]
    return forces


def mutual_energy(left: Array, right: Array) -> Array:
    """u^T K v for each element with a unit modulus, from the strain modes of u and v."""
    if _is_solid_on_host(left):
        return np.einsum("scm...,scm...->sc...", left, right)
    return (left * right).sum(2)


def von_mises(modes: Array, stress_rows: Array) -> Array:
    """The mean over the Gauss points, for a unit modulus. The gradient at zero stress is zero."""
    xp, points = module_of(modes), stress_rows.shape[1]

    def of(some: Array) -> Array:
        total = 0.0
        for point in range(points):
            parts = applied(stress_rows[:, point], some)
            total = total + xp.sqrt(mutual_energy(parts, parts) + xp.finfo(modes.dtype).tiny)
        return total / points

    return _by_layers(of, modes, 0)
