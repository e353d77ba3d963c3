"""The test that CUDA must pass before it optimizes anything."""

from __future__ import annotations

import numpy as np

from rrae_gpu.config import Optimizer
from rrae_gpu.device import to_host
from rrae_gpu.fem.selftest import solves_exactly
from rrae_gpu.problem.definition import mbb_beam
from rrae_gpu.solvers.backend import Backend
from rrae_gpu.solvers.selection import choose_backend
from rrae_gpu.topopt.jobs import Job
from rrae_gpu.topopt.simp import batch_type

STEPS, TEST_GRIDS = 3, {2: (20, 8), 3: (8, 4, 3)}


def _few_iterations(backend: Backend, dim: int) -> np.ndarray:
    job = Job(mbb_beam(TEST_GRIDS[dim]), Optimizer())
    batch = batch_type(job, backend)([job], backend)
    batch.advance(STEPS)
    return to_host(batch.density(np.array([0])))


def optimizes_exactly(backend: Backend, dim: int) -> str | None:
    """The solver's own test, then a few iterations against the general loop on the CPU, which needs no kernel."""
    if fault := solves_exactly(backend, dim):
        return fault
    difference = abs(_few_iterations(backend, dim) - _few_iterations(Backend("cpu", "sparse-cg"), dim)).max()
    return None if difference < 1e-3 else f"its densities are off by {difference:.1e}"


def optimizing_backend(
    device: str = "auto", solver: str = "auto", memory: int | str | None = None, dim: int = 2
) -> Backend:
    return choose_backend(optimizes_exactly, device, solver, memory, dim)
