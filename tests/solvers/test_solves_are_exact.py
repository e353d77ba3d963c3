"""The FE solve against a dense one, against mechanics, and on designs that break iterative solvers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import textbook
from support.textbook import distance

import rrae_gpu as rg
from rrae_gpu.fem.element import element_of
from rrae_gpu.solvers import direct
from rrae_gpu.solvers.backend import Backend
from rrae_gpu.solvers.multigrid import layout
from rrae_gpu.solvers.multigrid.solver import Multigrid
from rrae_gpu.solvers.protocol import Solution, Status
from rrae_gpu.solvers.system import System


def test_the_element_has_exactly_three_rigid_motions():
    values = np.linalg.eigvalsh(element_of(0.3, 2).stiffness.reshape(8, 8))
    assert abs(values[:3]).max() < 1e-14
    assert values[3] > 0.1


@pytest.mark.parametrize("shape", [(1, 1), (3, 7), (7, 3), (13, 23), (31, 17), (5, 45)])
def test_a_solve_equals_the_dense_one(path, shape):
    density = np.random.default_rng(0).uniform(0.05, 1, shape)
    found = rg.analyze(rg.mbb_beam(shape[::-1]), density, **path)
    displacement, compliance, stress = textbook.solve(density, *textbook.mbb(*shape))
    assert distance(found.displacement, displacement) < 1e-8
    assert found.compliance == pytest.approx(compliance, rel=1e-8)
    assert distance(found.von_mises, stress) < 1e-8


def test_a_uniform_pull_gives_a_uniform_stress(path):
    problem = rg.read_config(
        {
            "domain": {"elements": [9, 5], "element_size": 2.0, "thickness": 3.0},
            "material": {"youngs_modulus": 1000, "poisson_ratio": 0.25},
            "supports": {"wall": {"x": 0, "fix": "x"}, "pin": {"x": 0, "y": 0, "fix": "y"}},
            "loads": {"pull": {"x": 18, "magnitude": 600, "angle": 0}},
        }
    )
    found = rg.analyze(problem, np.ones((5, 9)), **path)
    np.testing.assert_allclose(found.von_mises, 600 / (10 * 3), rtol=1e-9)
    np.testing.assert_allclose(found.displacement[0, -1], [0.02 * 18, -0.25 * 0.02 * 10], rtol=1e-9)


def test_a_slender_cantilever_follows_beam_theory():
    length, depth, width, modulus, force = 800.0, 40.0, 10.0, 210e3, 500.0
    problem = rg.cantilever(
        (400, 20),
        domain={"element_size": 2.0, "thickness": width},
        material={"youngs_modulus": modulus},
        loads={"force": {"y": [0, depth], "magnitude": force}},
    )
    found, inertia = rg.analyze(problem, np.ones((20, 400))), width * depth**3 / 12
    timoshenko = force * length**3 / (3 * modulus * inertia) + 1.2 * force * length * 2.6 / (modulus * width * depth)
    assert -found.displacement[10, -1, 1] == pytest.approx(timoshenko, rel=3e-3)
    assert found.von_mises[0, 200] == pytest.approx(force * (length - 401) * 19 / inertia, rel=5e-3)


def test_a_load_between_nodes_is_shared_and_a_support_snaps():
    mesh = rg.mbb_beam((8, 4), loads={"force": {"x": 2.25}}, supports={"roller": {"x": 6.6}}).mesh
    np.testing.assert_allclose(mesh.forces[0, 1, 0, 2:4], [0.75, 0.25])
    assert np.argwhere(~mesh.free[1]).tolist() == [[4, 7]]


def test_load_cases_add_by_weight_and_their_stress_is_the_largest(path):
    loads = {"side": {"x": "right", "y": "top", "angle": 0, "magnitude": 5, "case": "wind"}}
    density = np.random.default_rng(1).uniform(0.2, 1, (6, 10))
    both = rg.check(rg.cantilever((10, 6), loads=loads, cases={"wind": {"weight": 0.25}}), density, **path)
    main = rg.analyze(rg.cantilever((10, 6)), density)
    wind = rg.analyze(rg.cantilever((10, 6), loads={"force": loads["side"]}), density)
    assert both.compliance == pytest.approx(main.compliance + 0.25 * wind.compliance, rel=1e-9)
    np.testing.assert_allclose(both.von_mises, np.maximum(main.von_mises, wind.von_mises), rtol=1e-7)
    assert both.peak_case == "wind"


def test_awkward_designs_give_their_stored_compliance(path, data):
    stored = np.load(data / "awkward_designs.npz")
    names = sorted({key.split("/")[0] for key in stored})
    found = rg.check(None, np.stack([stored[f"{name}/density"] for name in names]), **path)
    for name, record in zip(names, found.records, strict=True):
        assert record["compliance"] == pytest.approx(stored[f"{name}/compliance"], rel=1e-4 if name == "cut" else 1e-6)
    by_name = dict(zip(names, found.records, strict=True))
    assert "no load path" in by_name["cut"]["reason"]
    assert by_name["floating_island"]["ok"]
    assert by_name["floating_island"]["loose_material"] > 0.01


def test_a_bad_design_leaves_its_batch_alone(path):
    designs = np.random.default_rng(2).uniform(0.1, 1, (3, 12, 20))
    designs[1, :, 8:11] = 0
    together = rg.analyze(rg.mbb_beam((20, 12)), designs, **path)
    assert together.ok.tolist() == [True, False, True]
    for number in (0, 2):
        alone = rg.analyze(rg.mbb_beam((20, 12)), designs[number], **path)
        # cuSPARSE's order of summation may depend on the size of the matrix.
        limit = 1e-9 if path == {"device": "cuda", "solver": "sparse-cg"} else 1e-12
        np.testing.assert_allclose(together.displacement[number], alone.displacement, rtol=limit, atol=limit)


def test_a_stalled_design_is_solved_directly(path, monkeypatch):
    def stall(self, state, loads, guess, tolerance):
        return Solution(loads * np.nan, np.full(len(loads), Status.STALLED))

    rg.analyze(rg.mbb_beam((3, 3)), np.ones((3, 3)), **path)  # the self-test comes first
    monkeypatch.setattr(type(Backend(**path).method), "solve", stall)
    density = np.random.default_rng(3).uniform(0.1, 1, (5, 8))
    found = rg.analyze(rg.mbb_beam((8, 5)), density, **path)
    assert found.compliance == pytest.approx(textbook.solve(density, *textbook.mbb(5, 8))[1], rel=1e-10)


@pytest.mark.parametrize("side", [32, 101, 256])
def test_the_number_of_steps_does_not_grow_with_the_grid(side):
    mesh = rg.cantilever((side, side)).mesh
    workspace = Multigrid().prepare(System(np.ones((1, side, side)), mesh.free[None], [element_of(0.3, 2)]), 1)
    Multigrid().solve(workspace, mesh.forces[None], None, 1e-8)
    assert 0 < workspace.info[0, layout.CG_STEPS] <= 14


def test_the_coarsest_grids_inverses_are_symmetric_as_cg_needs():
    mesh, modulus = rg.mbb_beam((150, 150)).mesh, np.random.default_rng(0).uniform(0.01, 1, (1, 150, 150))
    workspace = Multigrid().prepare(System(modulus, mesh.free[None], [element_of(0.3, 2)]), 1)
    Multigrid().solve(workspace, mesh.forces[None], None, 1e-8)
    level = workspace.levels[-2]
    rows, count, block = level[layout.ROWS], 2 * level[layout.COLUMNS], level[layout.BLOCK]
    stored = workspace.work[0, level[layout.INVERSES] :][: rows * count * block]
    inverses = stored.reshape(rows, count, block)[..., :count]
    assert inverses.any()
    np.testing.assert_allclose(inverses, inverses.swapaxes(1, 2), rtol=2e-7, atol=1e-13)


@st.composite
def random_problems(draw):
    across, down = draw(st.integers(1, 22)), draw(st.integers(1, 22))

    def place():
        x, y = (st.floats(0, side) | st.tuples(st.floats(0, side), st.floats(0, side)) for side in (across, down))
        return {"x": draw(x), "y": draw(y)}

    supports = {f"s{n}": place() | {"fix": draw(st.sampled_from(["x", "y", "xy"]))} for n in range(3)}
    loads = {f"l{n}": place() | {"angle": draw(st.floats(-180, 180))} for n in range(draw(st.integers(1, 2)))}
    material = {"poisson_ratio": draw(st.floats(-0.5, 0.49))}
    values = np.random.default_rng(draw(st.integers(0, 999))).random((down, across))
    density = draw(st.sampled_from([values, values**4, 1.0 * (values > 0.25), 1.0 * (values > 0.6), 0 * values]))
    return {"domain": {"elements": [across, down]}, "material": material, "supports": supports, "loads": loads}, density


@settings(max_examples=120)
@given(random_problems(), st.sampled_from(["multigrid", "sparse-cg"]))
def test_any_problem_agrees_with_the_dense_solve_or_is_named(drawn, solver):
    tables, density = drawn
    try:
        problem = rg.read_config(tables).problem
        found = rg.analyze(problem, density, solver=solver)
    except rg.InputError as error:
        assert any(cause in str(error) for cause in ("rigid-body", "loads nothing", "no load"))
        return
    mesh = problem.mesh
    held, forces = np.moveaxis(~mesh.free, 0, -1), np.moveaxis(mesh.forces[0], 0, -1) * [1, -1]
    compliance = textbook.solve(density, held, forces, problem.material.poisson_ratio)[1]
    assert np.isfinite(found.von_mises).all()
    assert found.ok or "no load path" in found.reason
    # Without a load path, float64 leaves both solves only a few digits.
    assert found.compliance == pytest.approx(compliance, rel=1e-6 if found.ok else 1e-3)


@pytest.mark.parametrize("elements", [(400, 40), (600, 20), (1000, 100)])
@pytest.mark.parametrize("preset", [rg.mbb_beam, rg.cantilever])
def test_long_grids_need_no_direct_solve(monkeypatch, preset, elements):
    """A uniform grey is the hard case, because every node's rounding error has the same sign."""
    monkeypatch.setattr(direct, "solve_direct", lambda *_: pytest.fail("the solve stalled"))
    assert rg.optimize(preset(elements), [0.3, 0.4], max_iterations=3).iterations.tolist() == [3, 3]
