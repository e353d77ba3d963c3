"""The V-cycles as operators, the order of the discretisation, and the state that solves share."""

import numpy as np
import pytest
import torch

import rrae_gpu as rg
from rrae_gpu.fem import responses
from rrae_gpu.fem.element import element_of
from rrae_gpu.fem.model import Accuracy, Model
from rrae_gpu.kernels.dimensions import specialised
from rrae_gpu.solvers import direct
from rrae_gpu.solvers.assembly import assemble
from rrae_gpu.solvers.backend import Backend
from rrae_gpu.solvers.driver import GroupSolver
from rrae_gpu.solvers.multigrid import layout
from rrae_gpu.solvers.multigrid.cycle import v_cycle
from rrae_gpu.solvers.multigrid.solver import Multigrid
from rrae_gpu.solvers.protocol import Status
from rrae_gpu.solvers.sparse_cg import SparseCg
from rrae_gpu.solvers.system import System

MESH = rg.cantilever((30, 36)).mesh
MODULUS = np.random.default_rng(0).uniform(0.2, 1, (1, 36, 30))
SYSTEM = System(MODULUS, MESH.free[None], [element_of(0.3, 2)])


def kernels_cycle():
    """The kernel's own source, run as plain Python on a hierarchy that a solve has built."""
    workspace = Multigrid().prepare(SYSTEM, 1)
    Multigrid().solve(workspace, MESH.forces[None], None, 1e-3)
    assert len(workspace.levels) > 2

    def cycle(residual):
        sides, solutions = (workspace._vector(workspace.work, own) for own in (layout.RIGHT_SIDE, layout.SOLUTION))
        for view, values in zip(sides, residual.reshape(MESH.free.shape), strict=True):
            view[...] = values
        specialised(v_cycle, 2)(workspace.work[0], workspace.info[0], workspace.levels)
        return np.array(solutions, float).ravel()

    return cycle


@pytest.mark.parametrize("make_cycle", [kernels_cycle, lambda: SparseCg().prepare(SYSTEM, 1)])
def test_a_v_cycle_is_symmetric_and_contracts(make_cycle):
    cycle, matrix = make_cycle(), assemble(SYSTEM)
    a, b = np.random.default_rng(1).standard_normal((2, MESH.free.size)) * MESH.free.ravel()
    of_a, of_b = cycle(a), cycle(b)
    assert b @ of_a == pytest.approx(a @ of_b, abs=1e-5 * (a @ of_a))
    error, energies = of_a, []  # a smooth error, which only the coarse grids can remove
    for _ in range(5):
        energies.append(error @ matrix @ error)
        error = error - cycle(matrix @ error)
    assert np.sqrt(np.divide(energies[1:], energies[:-1])).max() < 0.5


def test_the_energy_converges_at_second_order():
    """A plate with u = 0 round its edge and a smooth body force, whose exact solution is ux = sin(pi x) sin(pi y)."""
    errors = []
    for side in (8, 16, 32):
        x, y = np.pi * np.linspace(0, 1, side + 1), np.pi * np.linspace(1, 0, side + 1)[:, None]
        force = np.pi**2 * np.stack([1.5 * np.sin(x) * np.sin(y), -0.5 * np.cos(x) * np.cos(y)], axis=-1) / side**2
        held = np.pad(np.zeros((side - 1, side - 1, 2), bool), ((1, 1), (1, 1), (0, 0)), constant_values=True)
        plate = {"domain": {"elements": [side, side], "element_size": 1 / side}, "material": {"poisson_ratio": 0}}
        found = rg.analyze(plate, np.ones((side, side)), load=force, supports=held)
        errors.append(abs(found.compliance - 1.5 * np.pi**2 / 4))
    assert np.log2(np.divide(errors[:-1], errors[1:])) == pytest.approx([2, 2], abs=0.1)


def test_the_adjoint_reuses_the_forward_solves_set_up(path, monkeypatch):
    rg.analyze(rg.mbb_beam((3, 3)), np.ones((3, 3)), **path)  # the self-test comes first
    method, calls = type(Backend(**path).method), []
    for name in ("prepare", "update", "solve"):
        function = getattr(method, name)
        monkeypatch.setattr(method, name, lambda *a, name=name, function=function: calls.append(name) or function(*a))
    density = torch.tensor(MODULUS, requires_grad=True)
    rg.analyze(rg.cantilever((30, 36)), density, **path).von_mises.sum().backward()
    assert calls == ["prepare", "solve", "solve"]


@pytest.mark.parametrize("change", [0.01, 0.8])
def test_a_reused_state_solves_the_new_design_exactly(path, change):
    backend, other = Backend(**path), MODULUS * np.random.default_rng(2).uniform(1 - change, 1, MODULUS.shape)
    solver, loads = GroupSolver(backend, SYSTEM.free, SYSTEM.elements), backend.xp.asarray(MESH.forces[None])
    for modulus in (MODULUS, other, MODULUS):
        found = solver.solve(backend.xp.asarray(modulus), loads, 1e-11, series="forward")
        exact = direct.solve_direct(System(modulus, SYSTEM.free, SYSTEM.elements), loads).displacement
        assert found.status.tolist() == [Status.CONVERGED]
        assert float(abs(found.displacement - exact).max()) < 1e-8 * float(abs(exact).max())


def test_a_series_starts_from_its_last_displacement():
    solver, steps = GroupSolver(Backend("cpu", "multigrid"), SYSTEM.free, SYSTEM.elements), []
    for modulus, series in ((MODULUS, "a"), (1.00001 * MODULUS, "a"), (1.00002 * MODULUS, "b")):
        solver.solve(modulus, MESH.forces[None], 1e-6, series=series)
        steps.append(solver.state.info[0, layout.CG_STEPS] - sum(steps))
    assert 0 < 2 * steps[1] < min(steps[0], steps[2])


def test_the_direct_solve_reports_a_singular_system():
    singular = System(0 * MODULUS, SYSTEM.free, SYSTEM.elements)
    assert direct.solve_direct(singular, MESH.forces[None]).status.tolist() == [Status.FAILED]


def test_the_direct_solve_checks_its_answer(monkeypatch):
    factorise = direct.splu
    monkeypatch.setattr(direct, "splu", lambda matrix, **options: factorise(1.0001 * matrix, **options))
    assert direct.solve_direct(SYSTEM, MESH.forces[None]).status.tolist() == [Status.FAILED]


def test_a_model_takes_new_designs_and_still_differentiates_old_ones():
    problem, backend = rg.cantilever((30, 36)), Backend("cpu", "multigrid")
    designs = [torch.tensor(np.concatenate([own, own]), requires_grad=True) for own in (MODULUS, MODULUS[:, ::-1])]
    model = Model([problem] * 2, backend, designs[0], Accuracy(is_series=True))
    losses = [responses.case_von_mises(model.deform(design)).sum() for design in designs]
    for design, loss in zip(designs, losses, strict=True):
        expected = torch.autograd.grad(rg.analyze(problem, design).von_mises.sum(), design)
        torch.testing.assert_close(torch.autograd.grad(loss, design), expected, rtol=1e-6, atol=1e-8)


def test_a_workspace_recovers_from_a_solve_that_broke_down():
    method, loads = Multigrid(), MESH.forces[None]
    state = method.prepare(SYSTEM, 1)
    assert method.solve(state, np.nan * loads, None, 1e-8).status.tolist() == [Status.STALLED]
    assert method.solve(state, loads, None, 1e-8).status.tolist() == [Status.CONVERGED]
    for size in np.logspace(17, 21, 9):  # of a guess whose residual overflows float32 in one place or another
        method.solve(state, loads, size * np.random.default_rng(0).random(loads.shape) * SYSTEM.free, 1e-8)
        assert method.solve(state, loads, None, 1e-8).status.tolist() == [Status.CONVERGED]
