"""Element quantities from nodal displacements. The same lines run on NumPy, CuPy and torch.

Each sample has its own rows of the element; see `Elastic`.
"""

from __future__ import annotations

import itertools

from rrae_gpu.device import Array, module_of, zeros


def applied(rows: Array, vectors: Array) -> Array:
    """Each sample's matrix times the vectors `(samples, cases, components, *elements)`."""
    flat = vectors.reshape(*vectors.shape[:3], -1)
    # Not `@`: NumPy would hand that to BLAS, whose threads fight ours for the cores.
    product = module_of(vectors).einsum("sij,scje->scie", rows, flat)
    return product.reshape(*product.shape[:3], *vectors.shape[3:])


def strain_modes(displacement: Array, mode_rows: Array) -> Array:
    """From `(samples, cases, dim, *nodes)` to `(samples, cases, modes, *elements)`."""
    corners = itertools.product((slice(None, -1), slice(1, None)), repeat=displacement.shape[2])
    return applied(mode_rows, module_of(displacement).concatenate([displacement[(..., *c)] for c in corners], axis=2))


def forces_of_modes(values: Array, mode_rows: Array) -> Array:
    """The transpose of `strain_modes`, without torch."""
    dim = values.ndim - 3
    on_corners = applied(mode_rows.swapaxes(1, 2), values)
    forces = zeros((*values.shape[:2], dim, *(side + 1 for side in values.shape[3:])), values)
    for number, corner in enumerate(itertools.product((slice(None, -1), slice(1, None)), repeat=dim)):
        forces[(..., *corner)] += on_corners[:, :, dim * number : dim * (number + 1)]
    return forces


def mutual_energy(left: Array, right: Array) -> Array:
    """u^T K v for each element with a unit modulus, from the strain modes of u and v."""
    return (left * right).sum(2)


def von_mises(modes: Array, stress_rows: Array) -> Array:
    """The mean over the Gauss points, for a unit modulus. The gradient at zero stress is zero."""
    xp, points, total = module_of(modes), stress_rows.shape[1], 0.0
    for point in range(points):
        total = total + xp.sqrt((applied(stress_rows[:, point], modes) ** 2).sum(2) + xp.finfo(modes.dtype).tiny)
    return total / points
