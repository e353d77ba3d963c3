"""The `sparse-cg` path: multigrid-preconditioned CG on one block-diagonal matrix, in float64.

Step sizes and stopping are per design, so designs do not affect each other. The stopping rule is that of
the tuned kernels: the true residual must reach |f - K u| <= tolerance |f| + ROUNDING |E u|.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import lru_cache, partial, reduce
from typing import Any

import numpy as np
import scipy.sparse

from rrae_gpu.device import Array, like, module_of
from rrae_gpu.solvers.assembly import assemble, block_diagonal
from rrae_gpu.solvers.protocol import MOST_STEPS, ROUNDING, Solution
from rrae_gpu.solvers.smoothing import smoothing_weights
from rrae_gpu.solvers.system import System

COARSEST_NODES = 128
BYTES_PER_NODE = {2: 2600, 3: 14_000}  # by dimension
# On a CPU a larger matrix falls out of the cache. cuSPARSE's products are reported to fail on several million rows.
GROUP_NODES = {"cpu": 30_000, "cuda": 2_000_000}
SHIFT = 1e-12  # supports can make coarse basis functions dependent


@lru_cache(maxsize=16)
def _interpolation(nodes: tuple[int, ...]) -> Any:
    def linear(count: int) -> Any:
        fine = np.arange(count)
        at = (np.tile(fine, 2), np.concatenate([fine // 2, (fine + 1) // 2]))
        return scipy.sparse.csr_matrix((np.full(2 * count, 0.5), at))

    component = reduce(partial(scipy.sparse.kron, format="csr"), map(linear, nodes))
    return scipy.sparse.block_diag([component] * len(nodes), format="csr")


class VCycle:
    """Galerkin coarse grids, Chebyshev-weighted l1 Jacobi smoothing, and dense inverses on the coarsest grid."""

    def __init__(self, system: System) -> None:
        self.system, self.transfers, xp = system, [], module_of(system.modulus)
        nodes = system.free.shape[2:]
        while math.prod(nodes) > COARSEST_NODES:
            single = _interpolation(nodes)
            parts = (single, single.T.tocsr())
            self.transfers.append([block_diagonal(p, xp.tile(xp.asarray(p.data), (len(system), 1))) for p in parts])
            nodes = tuple(side // 2 + 1 for side in nodes)
        self.build(system.modulus)

    def build(self, modulus: Array) -> None:
        self.system, self.levels = replace(self.system, modulus=modulus.astype(np.float64)), []
        self.matrix = matrix = assemble(self.system)
        xp, count = module_of(modulus), len(self.system)
        for prolong, restrict in self.transfers:
            sums = abs(matrix) @ xp.ones(matrix.shape[0])
            self.levels.append((matrix, (sums > 0) / xp.maximum(sums, 1e-300), prolong, restrict))
            matrix = restrict @ (matrix @ prolong)
        size, entries = matrix.shape[0] // count, matrix.tocoo()
        dense = xp.zeros((count, size, size))
        dense[entries.row // size, entries.row % size, entries.col % size] = entries.data
        diagonal = matrix.diagonal().reshape(count, size)
        scale = (diagonal > 0) / xp.sqrt(xp.maximum(diagonal, 1e-300))
        scales = scale[:, :, None] * scale[:, None, :]
        self.inverse = xp.linalg.inv(dense * scales + SHIFT * xp.eye(size)) * scales

    def __call__(self, right_side: Array, number: int = 0) -> Array:
        if number == len(self.levels):
            return (self.inverse @ right_side.reshape(len(self.inverse), -1, 1)).ravel()
        matrix, scale, prolong, restrict = self.levels[number]
        weights = smoothing_weights(number, self.system.elements[0].dim)
        x = weights[0] * scale * right_side
        for weight in weights[1:]:
            x += weight * scale * (right_side - matrix @ x)
        x += (scale > 0) * (prolong @ self(restrict @ (right_side - matrix @ x), number + 1))
        for weight in reversed(weights):
            x += weight * scale * (right_side - matrix @ x)
        return x


def _dot(left: Array, right: Array) -> Array:
    return (left * right).sum(axis=1, keepdims=True)


def _conjugate_gradients(cycle: VCycle, f: Array, u: Array, modulus: Array, tolerance: float) -> Array:
    """Improve `u`, with one row per design, in place. Returns which rows meet the stopping rule."""
    xp = module_of(f)

    def multiply(vectors: Array) -> Array:
        return (cycle.matrix @ vectors.ravel()).reshape(f.shape)

    wanted, steps = tolerance**2 * _dot(f, f), 0
    broken = xp.zeros(wanted.shape, bool)
    while True:  # each round starts from the true residual
        residual = f - multiply(u)
        norm, allowed = _dot(residual, residual), wanted + ROUNDING**2 * _dot(modulus * u, modulus * u)
        active = (norm > allowed) & ~broken
        if steps >= MOST_STEPS or not active.any():
            return (norm <= allowed)[:, 0]
        direction, last = xp.zeros(f.shape), xp.ones(norm.shape)
        while steps < MOST_STEPS and active.any():
            smoothed = cycle(residual.ravel()).reshape(f.shape)
            product = _dot(residual, smoothed)
            direction = xp.where(active, smoothed + product / last * direction, 0)
            force = multiply(direction)
            energy = _dot(direction, force)
            broken |= active & ~((product > 0) & (energy > 0))
            active &= ~broken
            length = xp.where(active, product, 0) / xp.where(active, energy, 1)
            u += length * direction
            residual -= length * force
            last, steps = xp.where(active, product, 1), steps + 1
            active &= _dot(residual, residual) > allowed


class SparseCg:
    def bytes_per_design(self, shape: tuple[int, ...], cases: int) -> int:
        return BYTES_PER_NODE[len(shape)] * math.prod(side + 1 for side in shape)

    def group_size(self, shape: tuple[int, ...], device: str, most: int, is_kept: bool) -> int:
        return min(most, GROUP_NODES[device] * BYTES_PER_NODE[2] // self.bytes_per_design(shape, 1))

    def prepare(self, system: System, cases: int) -> VCycle:
        return VCycle(system)

    def update(self, state: VCycle, modulus: Array) -> None:
        state.build(modulus)

    def solve(self, state: VCycle, loads: Array, guess: Array | None, tolerance: float) -> Solution:
        xp, (count, _, dim, *_) = module_of(loads), loads.shape
        modulus = xp.tile(xp.pad(state.system.modulus, [(0, 0)] + [(0, 1)] * dim).reshape(count, -1), (1, dim))
        displacement, solved = xp.empty(loads.shape), like(np.ones(count, bool), loads)
        for case in range(loads.shape[1]):
            f = loads[:, case].reshape(count, -1)
            u = xp.zeros(f.shape) if guess is None else guess[:, case].reshape(count, -1).copy()
            solved &= _conjugate_gradients(state, f, u, modulus, tolerance)
            displacement[:, case] = u.reshape(count, *loads.shape[2:])
        return Solution.of(displacement, solved)
