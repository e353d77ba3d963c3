"""Our beams in other packages. Each loop returns its compliance by iteration, and its seconds."""

import contextlib
import io

import baseline
import numpy as np
from harness import once


def _pymoto_loop(config, domain, force, assemble, solver):
    """Its compliance example: density filter and OC.

    It solves once while the network is built, so one solve of the loop goes untimed.
    """
    import pymoto as pym

    settings, history = config.optimizer, []

    class Record(pym.Module):
        def __call__(self, compliance):
            history.append(float(compliance))
            return compliance

        def _sensitivity(self, gradient):
            return gradient

    x = pym.Signal("x", state=np.full(domain.nel, settings.volume_fraction))
    with pym.Network() as network:
        density = pym.DensityFilter(domain, radius=settings.filter_radius)(x)
        modulus = pym.MathExpression("1e-9 + (1 - 1e-9) * inp0^3")(density)
        u = pym.LinSolve(symmetric=True, positive_definite=True, solver=solver)(assemble(modulus), force)
        compliance = Record()(pym.EinSum("i,i->")(u, force))
    options = {"maxit": settings.max_iterations, "tolx": 0, "tolf": 0, "move": settings.move_limit, "verbosity": 0}
    return history, once(lambda: pym.minimize_oc(x, compliance, network, **options))[1]


def pymoto(config):
    """With PARDISO, which is told that K is symmetric positive definite."""
    import pymoto as pym

    domain = pym.VoxelDomain(*config.problem.domain.elements)
    left, roller, force = domain.nodes[0].ravel(), domain.nodes[-1].ravel()[0], np.zeros(2 * domain.nnodes)
    force[2 * left[-1] + 1] = -1
    assemble = pym.AssembleStiffness(domain, plane="stress", bc=np.append(2 * left, 2 * roller + 1))
    solver = pym.solvers.SolverSparsePardiso(symmetric=True, positive_definite=True)
    return _pymoto_loop(config, domain, force, assemble, solver)


def pymoto_solid(config, grids, smooth_steps):
    """The 3D cantilever with its multigrid CG, at our tolerance."""
    import pymoto as pym

    domain = pym.VoxelDomain(*config.problem.domain.elements)
    force, shares = np.zeros(3 * domain.nnodes), np.convolve(np.ones(domain.nelz), [0.5, 0.5])
    force[3 * domain.nodes[-1, 0] + 1] = -shares / shares.sum()
    assemble = pym.AssembleStiffness(domain, bc=(3 * domain.nodes[0].reshape(-1, 1) + range(3)).ravel())
    levels = [pym.solvers.GeometricMultigrid(domain, smooth_steps=smooth_steps)]
    for _ in range(grids - 2):
        levels[-1].inner_level = pym.solvers.GeometricMultigrid(levels[-1].sub_domain, smooth_steps=smooth_steps)
        levels.append(levels[-1].inner_level)
    return _pymoto_loop(config, domain, force, assemble, pym.solvers.CG(preconditioner=levels[0], tol=1e-6))


def engibench(config):
    """Beams2D, which solves with CHOLMOD. Its own set-up is timed apart and taken off."""
    from engibench.problems.beams2d.v0 import Beams2D

    (across, down), settings, problem = config.problem.domain.elements, config.optimizer, Beams2D()
    options = {"nelx": across, "nely": down, "volfrac": settings.volume_fraction, "rmin": settings.filter_radius}
    set_up = once(lambda: problem.optimize(config=options | {"max_iter": 0}))[1]
    (_, steps), seconds = once(lambda: problem.optimize(config=options | {"max_iter": settings.max_iterations}))
    return [step.obj_values.item() for step in steps], seconds - set_up


def torch_fem_beam(rows, columns):
    """Elements are numbered as in `density.ravel()`. SIMP scales their thickness, as in its own examples."""
    import torch
    from torchfem import Planar
    from torchfem.materials import IsotropicElasticityPlaneStress

    torch.set_default_dtype(torch.float64)
    row, column = np.mgrid[: rows + 1, : columns + 1]
    node = row * (columns + 1) + column
    quads = np.stack([node[1:, :-1], node[1:, 1:], node[:-1, 1:], node[:-1, :-1]], axis=-1).reshape(-1, 4)
    points = torch.tensor(np.stack([column, rows - row], axis=-1).reshape(-1, 2), dtype=torch.float64)
    model = Planar(points, torch.tensor(quads), IsotropicElasticityPlaneStress(E=1.0, nu=0.3))
    model.constraints[node[:, 0], 0] = model.constraints[-1, 1] = True
    model.forces[0, 1] = -1.0
    return model


def torch_fem(config):
    """Its solve and element matrices, inside the baseline's loop."""
    import torch

    def solver(config):
        model = torch_fem_beam(*config.shape)
        stiffness = model.k0()

        def energies(modulus):
            model.thickness = torch.from_numpy(modulus.ravel())
            u = model.solve()[0][model.elements].flatten(1)
            return torch.einsum("ei,eij,ej->e", u, stiffness, u).numpy().reshape(config.shape)

        return energies

    return baseline.simp(config, solver)


def rraes_torch_seconds(designs, steps, device):
    """Training steps of the paper's CNN-RRAE in its authors' library."""
    import RRAEsTorch.config  # noqa: F401  (must come first)
    import torch
    from RRAEsTorch.AE_classes import RRAE_CNN
    from RRAEsTorch.training_classes import RRAE_Trainor_class

    images = torch.from_numpy(designs[:, None])
    network = {"latent_size": 500, "k_max": 2, "height": images.shape[2], "width": images.shape[3], "channels": 1}
    network["kwargs_enc"] = {"width_CNNs": [32, 64, 128]}
    network["kwargs_dec"] = {"width_CNNs": [128, 64, 32], "out_after_mlp": 32}
    plan = {"step_st": [steps], "batch_size_st": [20], "lr_st": [1e-3], "print_every": 1000, "loss_type": "RRAE"}
    with contextlib.redirect_stdout(io.StringIO()):
        trainer = RRAE_Trainor_class(images, RRAE_CNN, **network)
        return once(lambda: trainer.fit(images, images, training_kwargs=plan | {"device": device}))[1]


LOOPS = {"pymoto": pymoto, "engibench": engibench, "torch-fem": torch_fem}
