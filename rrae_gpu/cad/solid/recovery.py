"""The stress on a surface that cuts through a grid.

An element's stress is most accurate at its centre. So a plane is fitted to the centres' stresses round each surface
element, weighted by their shares of material, and read where the surface passes.
"""

from __future__ import annotations

from itertools import product

import numpy as np
from scipy import sparse

from rrae_gpu.fem.element import Elastic
from rrae_gpu.problem.grid import indices_of
from rrae_gpu.solvers.system import corners

AROUND = np.array(list(product((-1, 0, 1), repeat=3)))
FACES = AROUND[abs(AROUND).sum(axis=1) == 1]
NEARNESS = 0.25 ** abs(AROUND).sum(axis=1)
DAMPING = 1e-3  # of the plane's slopes, which a member of one element leaves open
AT_ONCE = 500  # elements: too few for BLAS to start its threads


def _fit(shares: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """From `(points, AROUND)` of material, the weight of each neighbour's stress at each point's offset."""
    terms, weights = np.column_stack([np.ones(len(AROUND)), AROUND]), shares**2 * NEARNESS
    normal = (weights @ (terms[:, :, None] * terms[:, None]).reshape(-1, 16)).reshape(-1, 4, 4)
    wanted = np.column_stack([np.ones(len(offsets)), offsets])[..., None]
    return weights * (np.linalg.solve(normal + DAMPING * np.diag([0, 1, 1, 1]), wanted)[..., 0] @ terms.T)


class Recovery:
    """`places` are array indices: one for each element that is at least half full, on the surface if that is near."""

    def __init__(self, shares: np.ndarray) -> None:
        padded = np.pad(shares, 1)
        strides = np.array(padded.strides) // padded.itemsize
        self.elements, numbers = indices_of(shares > 0), np.zeros(padded.size, np.int32)
        numbers[(self.elements + 1) @ strides] = np.arange(len(self.elements))
        own = indices_of(shares >= 0.5)
        at = (own + 1) @ strides
        beside = padded.flat[at[:, None] + FACES @ strides]
        self.is_on_surface = beside.min(axis=1) < 0.5
        offsets = (
            FACES[beside.argmin(axis=1)] * (self.is_on_surface * (padded.flat[at] + beside.min(axis=1) - 0.5))[:, None]
        )
        self.places, self.own, self.shares = own + 0.5 + offsets, numbers[at], shares[shares > 0]
        around, offsets = at[self.is_on_surface, None] + AROUND @ strides, offsets[self.is_on_surface]
        weights, rows = _fit(padded.flat[around], offsets), len(AROUND) * np.arange(len(around) + 1)
        self.fit = sparse.csr_array((weights.ravel(), numbers[around].ravel(), rows), (len(around), len(self.elements)))

    def stress_and_energy(self, displacement: np.ndarray, element: Elastic) -> tuple[np.ndarray, float]:
        """Von Mises' stress at the places, and u^T K u, from one case's `(3, *nodes)`, for a unit modulus and size."""
        nodes, flat, rows = (
            displacement.shape[1:],
            displacement.reshape(3, -1).T.copy(),
            element.stress_rows.mean(axis=0),
        )
        firsts, steps = (np.ravel_multi_index(np.transpose(own), nodes) for own in (self.elements, corners(3)))
        parts, energy = np.empty((len(firsts), len(rows))), 0.0
        for some in (slice(start, start + AT_ONCE) for start in range(0, len(firsts), AT_ONCE)):
            modes = flat[firsts[some, None] + steps].reshape(-1, 24) @ element.mode_rows.T
            parts[some], energy = modes @ rows.T, energy + self.shares[some] @ (modes * modes).sum(axis=1)
        found = parts[self.own]
        found[self.is_on_surface] = self.fit @ parts
        return np.sqrt((found * found).sum(axis=1)), energy
