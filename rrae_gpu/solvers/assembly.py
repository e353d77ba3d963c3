"""The stiffness matrices of a batch, as one block-diagonal sparse matrix on SciPy or CuPy."""

from __future__ import annotations

import importlib
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np
import scipy.sparse

from rrae_gpu.device import Array, is_on_cuda, like, module_of, padded_samples
from rrae_gpu.solvers.system import System, corners


def block_diagonal(pattern: Any, data: Array) -> Any:
    """One block per row of `data`, each with the sparsity of the SciPy CSR matrix `pattern`."""
    xp, count = module_of(data), len(data)
    sparse = importlib.import_module("cupyx.scipy.sparse") if is_on_cuda(data) else scipy.sparse
    blocks = xp.arange(count, dtype=np.int32)[:, None]
    indices = xp.asarray(pattern.indices) + blocks * pattern.shape[1]
    pointers = xp.zeros(count * pattern.shape[0] + 1, np.int32)
    pointers[1:] = (xp.asarray(pattern.indptr[1:]) + blocks * pattern.nnz).ravel()
    shape = (count * pattern.shape[0], count * pattern.shape[1])
    return sparse.csr_matrix((data.ravel(), indices.ravel(), pointers), shape=shape)


@lru_cache(maxsize=2)
def _pattern(nodes: tuple[int, ...]) -> tuple[Any, np.ndarray]:
    """K's sparsity for a grid of nodes, and where each entry stands in `(dim, dim, *steps, *nodes)`."""
    dim, steps = len(nodes), (3,) * len(nodes)
    component, *axes = np.ix_(*map(np.arange, (dim, *nodes, dim, *steps)))
    place, other, step = axes[:dim], axes[dim], axes[dim + 1 :]
    source = np.ravel_multi_index((component, other, *step, *place), (dim, dim, *steps, *nodes))
    neighbour, exists = [at + by - 1 for at, by in zip(place, step, strict=True)], np.ones(source.shape, bool)
    for at, count in zip(neighbour, nodes, strict=True):
        exists &= (at >= 0) & (at < count)
    target = np.broadcast_to(np.ravel_multi_index((other, *neighbour), (dim, *nodes), mode="clip"), source.shape)
    pointers = np.append(0, exists.reshape(-1, dim * 3**dim).sum(axis=1).cumsum())
    return scipy.sparse.csr_matrix((np.ones(pointers[-1], bool), target[exists], pointers)), source[exists]


def assemble(system: System) -> Any:
    """K, with unknowns ordered by design, component and node. Held components have empty rows and columns."""
    xp = module_of(system.modulus)
    count, dim, *nodes = system.free.shape

    def shifted(padded: Array, starts: tuple[int, ...]) -> Array:
        return padded[(..., *(slice(start, start + side) for start, side in zip(starts, nodes, strict=True)))]

    modulus = padded_samples(system.modulus, 1)
    around = xp.stack([shifted(modulus, corner) for corner in corners(dim)], axis=1).reshape(count, 2**dim, -1)
    stencils = np.stack([element.stencil.reshape(-1, 2**dim) for element in system.elements])
    entries = (like(stencils, modulus) @ around).reshape(count, dim, dim, -1, *nodes)
    free = xp.pad(system.free, [(0, 0)] * 2 + [(1, 1)] * dim)
    for number, step in enumerate(product(range(3), repeat=dim)):
        entries[:, :, :, number] *= system.free[:, :, None] & shifted(free, step)[:, None]
    pattern, source = _pattern(tuple(nodes))
    return block_diagonal(pattern, xp.take(entries.reshape(count, -1), xp.asarray(source), axis=1))
