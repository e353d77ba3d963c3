"""Each stage of the general loop against finite differences, and the fused kernel against that loop."""

import numpy as np
import pytest
from support import textbook

import rrae_gpu as rg
from rrae_gpu.config import Optimizer
from rrae_gpu.fem import responses
from rrae_gpu.fem.model import Model
from rrae_gpu.solvers import direct
from rrae_gpu.solvers.backend import Backend
from rrae_gpu.solvers.protocol import Solution, Status
from rrae_gpu.topopt.design_map import ConeFilter, DesignMap, project
from rrae_gpu.topopt.fused.batch import FusedBatch
from rrae_gpu.topopt.jobs import Job, Progress
from rrae_gpu.topopt.staged import StagedBatch
from rrae_gpu.topopt.updates import Bounds, Linearised, OptimalityCriteria

CPU = Backend("cpu", "multigrid")
X, STEP, WEIGHTS = np.random.default_rng(0).uniform(0.3, 0.7, (3, 2, 5, 7))
LIFT = {"x": "right", "y": "top", "angle": 60, "magnitude": 3, "case": "up"}
PART = rg.cantilever(
    (7, 5),
    domain={"element_size": 2.0, "thickness": 0.5},
    material={"youngs_modulus": 7, "penalty": 2.5, "poisson_ratio": 0.2},
    loads={"lift": LIFT},
    cases={"up": {"weight": 0.3}},
    regions={"hole": {"x": [4, 6], "y": [4, 6]}, "pad": {"x": [12, 14], "y": [0, 2], "fill": "solid"}},
)


def slope(function):
    """Along STEP, by central differences."""
    return (function(X + 1e-6 * STEP) - function(X - 1e-6 * STEP)) / 2e-6


def test_the_filter_is_the_brute_force_sum_and_has_its_transpose():
    cone = ConeFilter([1.5, 2.6], X)
    for radius, design, forward, backward in zip((1.5, 2.6), X, cone(X), cone.transposed(X), strict=True):
        matrix = textbook.cone_filter(design.shape, radius)
        np.testing.assert_allclose(forward.ravel(), matrix @ design.ravel())
        np.testing.assert_allclose(backward.ravel(), matrix.T @ design.ravel())


@pytest.mark.parametrize("beta", [0, 1, 8, 32])
def test_the_projections_slope(beta):
    betas = np.full(2, beta)
    np.testing.assert_allclose(project(X, betas)[1] * STEP, slope(lambda x: project(x, betas)[0]), rtol=1e-5, atol=1e-9)
    np.testing.assert_allclose(project(np.array([[0, 0.5, 1.0]]), betas[:1])[0], [[0, 0.5, 1]], atol=1e-15)


@pytest.mark.parametrize(("kind", "beta"), [("sensitivity", 0), ("density", 0), ("density", 6)])
@pytest.mark.parametrize("problem", [PART, rg.cantilever((7, 5), manufacturing={"symmetry": "xy", "min_member": 1})])
def test_the_design_maps_pull_back(kind, beta, problem):
    design_map, betas = DesignMap([Job(problem, Optimizer(filter=kind, filter_radius=2.2))] * 2, X), np.full(2, beta)
    gradient = design_map.pull_back(design_map(X, betas), WEIGHTS)
    assert (gradient * STEP).sum() == pytest.approx(slope(lambda x: (WEIGHTS * design_map(x, betas).density).sum()))


@pytest.mark.parametrize(
    ("elements", "wanted"),
    [
        ((7, 5), {"overhang": 45}),
        ((7, 5), {"overhang": 65, "build_direction": "-x"}),
        ((5, 4, 3), {"overhang": 30, "build_direction": "z", "symmetry": "x"}),
        ((5, 4, 3), {"overhang": 45, "min_member": 2}),
    ],
)
def test_the_pull_back_through_a_printer(path, elements, wanted):
    xp, regions = Backend(**path).xp, {"hole": {"x": [2, 3], "y": [1, 2]}}
    design, step, weights = map(xp.asarray, np.random.default_rng(1).uniform(0.3, 0.7, (3, 1, *elements[::-1])))
    job = Job(rg.cantilever(elements, manufacturing=wanted, regions=regions), Optimizer())
    design_map = DesignMap([job], design)
    below, at, above = (design_map(design + size * step, np.array([4]), job.erosion) for size in (-1e-6, 0, 1e-6))
    expected = float((weights * (above.density - below.density)).sum()) / 2e-6
    assert at.printing and float((design_map.pull_back(at, weights) * step).sum()) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("settings", [{}, {"material.density": 0.1, "cases.up.gravity": [1, -2]}])
def test_the_gradient_of_the_compliance(settings):
    model = Model([rg.read_config(PART, settings).problem] * 2, CPU, X, is_one_group=True)
    gradient = responses.compliance_gradient(model.deform(X))
    expected = slope(lambda x: responses.compliance(model.deform(x)))
    np.testing.assert_allclose((gradient * STEP).sum((1, 2)), expected, rtol=1e-6)


def test_the_update_solves_a_separable_problem():
    """The least sum of w / x with a given sum of x has x in proportion to sqrt(w)."""
    design, move = np.full(X.shape, 0.3), np.full(2, 0.2)
    update, bounds = OptimalityCriteria(design, move), Bounds(0 * X, 1 + 0 * X, move, np.zeros(2, bool))
    for _ in range(5):
        objective = Linearised((WEIGHTS / design).sum((1, 2)), -WEIGHTS / design**2)
        design = update.step(design, objective, Linearised((design - 0.5).sum((1, 2)), 1 + 0 * X), bounds)
    np.testing.assert_allclose(design, 0.5 * WEIGHTS**0.5 / (WEIGHTS**0.5).mean((1, 2), keepdims=True), rtol=1e-3)


SETTINGS = [
    Optimizer(volume_fraction=0.45),
    Optimizer(filter="density", filter_radius=2.2, move_limit=0.1),
    Optimizer(projection=True, projection_period=2, filter_radius=1.8),
    Optimizer(projection=True, projection_beta=5, stop_change=0.05, max_iterations=9),
]


@pytest.mark.parametrize(
    "problem",
    [
        rg.read_config(PART, {"domain.elements": [14, 10]}).problem,
        rg.mbb_beam((9, 14)),
        rg.cantilever((9, 5, 3), loads={"lift": LIFT | {"z": 1}}),
    ],
)
def test_the_fused_kernel_equals_the_general_loop(path, problem):
    jobs, members = [Job(problem, settings) for settings in SETTINGS], np.arange(len(SETTINGS))
    fused, staged = FusedBatch(jobs, Backend(path["device"], "multigrid")), StagedBatch(jobs, Backend(**path))
    for batch in (fused, staged):
        batch.advance(20)
    assert fused.progress.tolist() == staged.progress.tolist()
    assert float(abs(fused.density(members) - staged.density(members)).max()) < 1e-3
    for own, general in zip(fused.history(members), staged.history(members), strict=True):
        np.testing.assert_allclose(own, general, rtol=1e-4, atol=1e-4)


def test_another_update_plugs_into_the_general_loop():
    class Frozen(OptimalityCriteria):
        def step(self, design, objective, constraint, bounds):
            return design

    batch = StagedBatch([Job(rg.mbb_beam((7, 5)), Optimizer())], CPU, update=Frozen)
    batch.advance(5)
    assert (batch.progress.tolist(), batch.iterations.tolist()) == ([Progress.CONVERGED], [1])


@pytest.fixture
def stalling(monkeypatch, path):
    """Every iterative solve inside the optimizer stalls: the kernel's is asked for a residual that is not a number."""
    rg.optimize(rg.mbb_beam((4, 2)), **path)  # the self-test comes first
    monkeypatch.setattr("rrae_gpu.topopt.fused.batch.TOLERANCE", np.nan)
    monkeypatch.setattr("rrae_gpu.topopt.staged.TOLERANCE", np.nan)


def test_an_optimization_whose_solves_stall_goes_on_directly(path, request, monkeypatch):
    expected, calls, solve = rg.optimize(PART, max_iterations=4), [], direct.solve_direct
    request.getfixturevalue("stalling")
    monkeypatch.setattr(direct, "solve_direct", lambda *arguments: calls.append(1) or solve(*arguments))
    found = rg.optimize(PART, max_iterations=4, **path)
    assert len(calls) >= 4
    np.testing.assert_allclose(found.density, expected.density, atol=1e-5)


def test_the_kernel_takes_over_again_after_a_breakdown(monkeypatch):
    calls, solve = [], direct.solve_direct
    monkeypatch.setattr(direct, "solve_direct", lambda *arguments: calls.append(1) or solve(*arguments))
    batch = FusedBatch([Job(rg.mbb_beam((14, 9)), Optimizer())], CPU)
    batch.workspace.displacements[0, 0][...] = np.nan
    for _ in range(4):
        batch.advance(2)
    assert (len(calls), batch.iterations.tolist()) == (1, [6])


def test_an_optimization_whose_direct_solve_fails_too_is_not_ok(path, stalling, monkeypatch):
    monkeypatch.setattr(direct, "solve_direct", lambda _, loads: Solution(0 * loads, np.array([Status.FAILED])))
    found = rg.optimize(PART, **path)
    assert (found.faults, found.iterations, found.converged) == ((rg.Fault.SOLVE_FAILED,), 0, False)
