"""Single FE solves of 20 optimized designs: both paths beside a stock CG, and gradients beside torch-fem."""

import importlib
from functools import partial

import numpy as np
import peers
from harness import process_per_core, version, warm

import rrae_gpu as rg
from rrae_gpu.device import array_module, cpu_threads
from rrae_gpu.fem.element import element_of
from rrae_gpu.problem.mesh import Meshes
from rrae_gpu.solvers.assembly import assemble
from rrae_gpu.solvers.backend import Backend
from rrae_gpu.solvers.driver import BatchSolver
from rrae_gpu.solvers.system import System

COUNT, TOLERANCE = 20, 1e-6


def _stock_cg(system, loads, device):
    """One Jacobi-preconditioned `cg` call on the whole stack."""
    sparse = importlib.import_module("cupyx.scipy.sparse" if device == "cuda" else "scipy.sparse")
    cg, matrix = importlib.import_module(f"{sparse.__name__}.linalg").cg, assemble(system)
    diagonal = matrix.diagonal()
    jacobi = sparse.diags((diagonal > 0) / diagonal.clip(1e-300, None)).tocsr()
    return cg(matrix, loads.ravel(), rtol=TOLERANCE, maxiter=5000, M=jacobi)[0].reshape(loads.shape)


def _forward(beam, density, device):
    meshes, xp, elements = Meshes.of([beam.mesh] * COUNT), array_module(device), [element_of(0.3, 2)] * COUNT
    system, loads = System(xp.asarray(1e-9 + density**3), xp.asarray(meshes.free), elements), xp.asarray(meshes.forces)

    def solved_by(name):
        solver = BatchSolver(Backend(device, name), meshes.free, elements, keeps_state=False, may_stall=False)
        return solver.solve(system.modulus, loads, TOLERANCE).displacement

    solvers = {name: partial(solved_by, name) for name in ("multigrid", "sparse-cg")}
    figures, matrix = {}, assemble(system)
    for name, solve in (solvers | {"stock cg": lambda: _stock_cg(system, loads, device)}).items():
        found, seconds = warm(solve, 21 if name == "multigrid" else 1, device)
        residual = (matrix @ found.ravel() - loads.ravel()).reshape(COUNT, -1)
        figures[name] = {"ms": 1000 * seconds, "largest_residual": float(xp.linalg.norm(residual, axis=1).max())}
    return figures


def _loss(displacement, density):
    """The solid's squared displacement. The compliance would be too easy: its adjoint comes free."""
    return (displacement[..., :-1, :-1, :].square().sum(-1) * (density > 0.5)).sum()


def _torch_fem_gradients(designs):
    import torch

    model = peers.torch_fem_beam(*designs.shape[1:])

    def gradient(design):
        density = torch.tensor(design, requires_grad=True)
        model.thickness = (1e-9 + (1 - 1e-9) * density**3).ravel()
        _loss(model.solve(differentiable_parameters=density)[0].reshape(len(design) + 1, -1, 2), density).backward()
        return density.grad.numpy()

    return warm(lambda: np.array([gradient(design) for design in designs]))


def _gradients(beam, designs, device):
    import torch

    def gradient():
        density = torch.tensor(designs, device=device, requires_grad=True)
        _loss(rg.analyze(beam, density).displacement, density).backward()
        return density.grad.cpu().numpy()

    ours, seconds = warm(gradient, 61)  # as long as the peer runs, so that a busy moment cannot set the median
    figures = {"ms": 1000 * seconds}
    if version("torch-fem"):
        with process_per_core() as pool:
            parts = pool.map(_torch_fem_gradients, np.array_split(designs, min(COUNT, cpu_threads())), 1)
        theirs = np.concatenate([part for part, _ in parts])
        figures["torch_fem_ms"] = 1000 * max(seconds for _, seconds in parts)
        figures["gradient_difference"] = np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)
    return figures


def measure(device):
    beam = rg.mbb_beam()
    designs = rg.optimize(beam, np.linspace(0.1, 0.9, COUNT), device=device).density
    return {"forward": _forward(beam, designs, device), "forward_and_backward": _gradients(beam, designs, device)}
