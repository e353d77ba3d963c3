"""The test that a CUDA solver must pass before it analyses anything."""

from __future__ import annotations

import numpy as np

from rrae_gpu.device import Array, is_tensor, to_host
from rrae_gpu.fem.element import element_of
from rrae_gpu.problem.definition import mbb_beam
from rrae_gpu.problem.mesh import Meshes
from rrae_gpu.solvers.backend import Backend
from rrae_gpu.solvers.selection import choose_backend, device_for
from rrae_gpu.solvers.system import System

TEST_GRIDS = {2: (37, 22), 3: (9, 6, 5)}


def solves_exactly(backend: Backend, dim: int) -> str | None:
    """Solve two tiny designs without the direct fallback, and compare with it."""
    from rrae_gpu.solvers.direct import solve_direct  # imports SciPy's sparse solvers

    meshes, xp, method = Meshes.of([mbb_beam(TEST_GRIDS[dim]).mesh] * 2), backend.xp, backend.method
    modulus, loads = np.random.default_rng(0).uniform(0.01, 1, meshes.solid.shape), xp.asarray(meshes.forces)
    system = System(xp.asarray(modulus), xp.asarray(meshes.free), [element_of(0.3, dim), element_of(0.2, dim)])
    found = method.solve(method.prepare(system, 1), loads, None, 1e-10)
    exact = np.concatenate([solve_direct(system[np.array([n])], meshes.forces[[n]]).displacement for n in range(2)])
    difference = np.linalg.norm(to_host(found.displacement) - exact) / np.linalg.norm(exact)
    return None if difference < 1e-7 and found.is_solved.all() else f"its result is off by {difference:.1e}"


def analysis_backend(device: str = "auto", solver: str = "auto", stack: Array = None) -> Backend:
    """Under `auto`, a `stack` of tensors on the CPU stays there, and so does a small one of NumPy."""
    if device == "auto" and is_tensor(stack) and not stack.is_cuda:
        device = "cpu"
    elif isinstance(stack, np.ndarray):
        device = device_for(device, stack.shape)
    return choose_backend(solves_exactly, device, solver, None, 2 if stack is None else stack.ndim - 1)
