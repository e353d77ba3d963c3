"""The stiffness matrices of a batch, as one block-diagonal sparse matrix on SciPy or CuPy."""

from __future__ import annotations

import importlib
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np
import scipy.sparse

from rrae_gpu.device import Array, is_on_cuda, like, module_of
from rrae_gpu.solvers.system import CORNERS, System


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
def _pattern(rows: int, columns: int) -> tuple[Any, np.ndarray]:
    """K's sparsity for a grid of nodes, and where each entry stands in `(2, 2, 3, 3, rows, columns)`."""
    component, row, column, other, down, right = np.ix_(*map(np.arange, (2, rows, columns, 2, 3, 3)))
    to_row, to_column = row + down - 1, column + right - 1
    source = ((((component * 2 + other) * 3 + down) * 3 + right) * rows + row) * columns + column
    exists = np.broadcast_to((to_row >= 0) & (to_row < rows) & (to_column >= 0) & (to_column < columns), source.shape)
    target = np.broadcast_to((other * rows + to_row) * columns + to_column, source.shape)[exists]
    pointers = np.append(0, exists.reshape(-1, 18).sum(axis=1).cumsum())
    return scipy.sparse.csr_matrix((np.ones(len(target), bool), target, pointers)), source[exists]


def assemble(system: System) -> Any:
    """K, with unknowns ordered by design, component, row and column. Held components have empty rows and columns."""
    xp = module_of(system.modulus)
    count, _, rows, columns = system.free.shape
    modulus = xp.pad(system.modulus, ((0, 0), (1, 1), (1, 1)))
    around = xp.stack([modulus[:, r : r + rows, c : c + columns] for r, c in CORNERS], axis=1)
    stencils = np.stack([element.stencil.reshape(36, 4) for element in system.elements])
    entries = (like(stencils, modulus) @ around.reshape(count, 4, -1)).reshape(count, 2, 2, 3, 3, rows, columns)
    free = xp.pad(system.free, ((0, 0), (0, 0), (1, 1), (1, 1)))
    for down, right in product(range(3), repeat=2):
        neighbour = free[:, None, :, down : down + rows, right : right + columns]
        entries[:, :, :, down, right] *= system.free[:, :, None] & neighbour
    pattern, source = _pattern(rows, columns)
    return block_diagonal(pattern, xp.take(entries.reshape(count, -1), xp.asarray(source), axis=1))
