"""The float64 direct solve on the host, for designs on which an iterative solve stalls."""

from __future__ import annotations

import numpy as np
from scipy.sparse.linalg import splu

from rrae_gpu.device import Array, like, to_host
from rrae_gpu.solvers.assembly import assemble
from rrae_gpu.solvers.protocol import Solution, Status
from rrae_gpu.solvers.system import System

BACKWARD_ERROR = 1e-12


def _solve_free(matrix: Array, forces: np.ndarray) -> np.ndarray | None:
    try:
        factor = splu(matrix, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    except (RuntimeError, MemoryError):  # singular to working precision, or too large
        return None
    found = factor.solve(forces)
    residual = np.linalg.norm(forces - matrix @ found, axis=0)
    scale = np.linalg.norm(abs(matrix) @ abs(found) + abs(forces), axis=0)
    is_accurate = np.all(residual <= BACKWARD_ERROR * scale) and np.all((forces * found).sum(axis=0) >= 0)
    return found if is_accurate else None


def solve_direct(system: System, loads: Array) -> Solution:
    """One design. It is solved if |f - K u| <= BACKWARD_ERROR (|K| |u| + |f|).

    The backward error is the test, because a design without a load path has no small residual in float64.
    """
    system = system.on_host()
    free = system.free.ravel()
    forces = to_host(loads).reshape(-1, free.size)
    found, displacement = (
        _solve_free(assemble(system)[free][:, free].tocsc(), forces[:, free].T),
        np.zeros(forces.shape),
    )
    if found is not None:
        displacement[:, free] = found.T
    status = Status.FAILED if found is None else Status.RESCUED
    return Solution(like(displacement.reshape(loads.shape), loads), like(np.array([status]), loads))
