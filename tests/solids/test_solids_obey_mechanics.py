import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import bricks
from support.textbook import distance

import rrae_gpu as rg
from rrae_gpu.solvers import direct, firming
from rrae_gpu.solvers.multigrid.solver import Multigrid

ROLLERS = {axis: {axis: 0, "fix": axis} for axis in "xyz"}


def block(elements, size=1.0, **tables):
    return rg.read_config({"domain": {"elements": elements, "element_size": size}} | tables)


def as_top3d(configs, name):
    grid, volume, radius = name.split("_")
    elements = [int(side) for side in grid.split("x")]
    changes = {"domain.elements": elements, "loads.force.magnitude": elements[2], "optimizer.max_iterations": 200}
    changes |= {"optimizer.volume_fraction": float(volume[1:]), "optimizer.filter_radius": float(radius[1:])}
    return rg.read_config(configs / "top3d.toml", changes)


@pytest.mark.parametrize(
    ("name", "solver", "error"),
    [
        ("13x7x5_v0.4_r2.2", "multigrid", 1e-5),
        ("13x7x5_v0.4_r2.2", "sparse-cg", 1e-5),
        ("24x12x12_v0.2_r1.5", "multigrid", 1e-4),
    ],
)
def test_designs_match_top3d(data, configs, name, solver, error):
    cases, found = np.load(data / "top3d_cases.npz"), rg.optimize(as_top3d(configs, name), solver=solver, device="cpu")
    assert distance(found.density, cases[f"{name}/density"]) < error
    np.testing.assert_allclose(found.histories[0][:, 0], cases[f"{name}/history"], rtol=error)


def test_the_thin_cantilever_matches_top3d_until_rounding_breaks_its_symmetry(data, configs):
    """From there on top3d's own path is set by its rounding: a symmetric problem ends far from symmetric."""
    name, cases = "60x20x4_v0.3_r1.5", np.load(data / "top3d_cases.npz")
    found, density = rg.optimize(as_top3d(configs, name), max_iterations=30, device="cpu"), cases[f"{name}/density"]
    np.testing.assert_allclose(found.histories[0][:, 0], cases[f"{name}/history"][:30], rtol=1e-5)
    assert abs(found.density - found.density[::-1]).max() < 0.01 and abs(density - density[::-1]).max() > 0.4


def random_case(shape, seed):
    rng, nodes = np.random.default_rng(seed), (*np.add(shape, 1), 3)
    held = rng.random(nodes) < 0.02
    held[:, :, 0] = True
    return rng.uniform(0.05, 1, shape), held, rng.normal(size=nodes) * ~held


def assert_is_textbooks(shape, seed, nu, **path):
    density, held, forces = random_case(shape, seed)
    problem = block(shape[::-1], problem="cantilever", material={"poisson_ratio": nu})
    found = rg.analyze(problem, density, supports=held, load=forces, **path)
    moved, compliance, stress = bricks.solve(density, held, forces, nu)
    assert distance(found.displacement, moved) < 1e-6 and distance(found.von_mises, stress) < 1e-6
    assert found.compliance == pytest.approx(compliance, rel=1e-8)


def test_every_path_gives_the_textbooks_solution(path):
    assert_is_textbooks((3, 5, 7), 0, 0.3, **path)


@settings(max_examples=15)
@given(st.tuples(st.integers(1, 11), st.integers(1, 11), st.integers(2, 11)), st.integers(0, 99), st.floats(-0.5, 0.45))
def test_the_multigrid_alone_solves_any_grid(shape, seed, nu):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(direct, "solve_direct", lambda *_: pytest.fail("the kernel stalled"))
        assert_is_textbooks(shape, seed, nu, device="cpu")


@pytest.mark.parametrize(("axis", "face"), [(0, {"x": "right"}), (1, {"y": "top"}), (2, {"z": "front"})])
def test_patch_test(axis, face):
    size, pull = np.array([2.5, 1.5, 3.5]), 6 * np.eye(3)[axis]
    loads = {"pull": face | {"force": pull.tolist()}}
    found = rg.analyze(
        block((5, 3, 7), 0.5, supports=ROLLERS, loads=loads, material={"youngs_modulus": 40}), np.ones((7, 3, 5))
    )
    stress = 6 * size[axis] / size.prod()
    np.testing.assert_allclose(found.von_mises, stress, rtol=1e-7)
    strains = stress / 40 * (1.3 * np.eye(3)[axis] - 0.3)
    np.testing.assert_allclose(found.displacement[-1, 0, -1], strains * size, rtol=1e-7)


@pytest.mark.parametrize(("axis", "inertia"), [(1, 6 * 8**3 / 12), (2, 8 * 6**3 / 12)])
def test_a_slender_beam_bends_as_timoshenkos(axis, inertia):
    tables = {"supports": {"wall": {"x": 0}}, "loads": {"tip": {"x": "right", "force": np.eye(3)[axis].tolist()}}}
    found = rg.analyze(block((160, 16, 12), 0.5, **tables), np.ones((12, 16, 160)))
    assert found.compliance == pytest.approx(80**3 / (3 * inertia) + 80 / (5 / 6 * 48 / 2.6), rel=0.015)


def test_a_square_bar_twists_as_saint_venants():
    z, y = np.meshgrid(np.arange(-8, 9.0), np.arange(8, -9.0, -1), indexing="ij")
    load = np.zeros((17, 17, 97, 3))
    load[:, :, -1, 1], load[:, :, -1, 2] = -z, y
    found = rg.analyze(rg.cantilever((96, 16, 16)), np.ones((16, 16, 96)), load=load / (y * y + z * z).sum())
    turns = found.displacement[8, 0, :, 2] / 8
    assert (turns[60] - turns[36]) / 24 == pytest.approx(2.6 / (0.1406 * 16**4), rel=0.01)


def test_gradcheck():
    tables = {"problem": "cantilever", "material": {"density": 0.1}, "cases": {"side": {"gravity": [0, 0, -1]}}}
    density = torch.rand(2, 2, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0)) * 0.6 + 0.3

    def responses(values):
        found = rg.analyze(block((3, 2, 2), 0.7, **tables), values, tolerance=1e-12)
        return found.compliance, found.von_mises, found.displacement

    assert torch.autograd.gradcheck(responses, density.requires_grad_(), atol=1e-5, rtol=1e-5, fast_mode=True)


def test_a_hanging_bar_bears_its_own_weight():
    tables = {"supports": {"top": {"y": "top"}}, "material": {"density": 3, "poisson_ratio": 0}}
    found = rg.analyze(block((2, 20, 3), 0.5, cases={"main": {"gravity": [0, -2, 0]}}, **tables), np.ones((3, 20, 2)))
    assert found.reactions["main"]["top"] == pytest.approx([0, 6 * 15, 0], abs=1e-5)
    assert found.displacement[0, -1, 0, 1] == pytest.approx(-6 * 10**2 / 2)


@pytest.mark.parametrize("axes", ["xyz", "yzx", "zxy"])
def test_a_beam_on_two_pins_obeys_statics_along_any_axis(axes):
    long, high, deep = axes
    order = sorted([long, high])

    def bore(at):
        return {"circle": [{long: at, high: 5}[axis] for axis in order] + [2], "axis": deep}

    push = [{long: 0, high: -8, deep: 0}[axis] for axis in "xyz"]
    config = block(
        elements := [{long: 32, high: 10, deep: 4}[axis] for axis in "xyz"],
        regions={"a": bore(4), "b": bore(28), "c": bore(10)},
        supports={"a": {"region": "a"}, "b": {"region": "b", "fix": high}},
        loads={"c": {"region": "c", "force": push}},
    )
    found = rg.analyze(config, np.ones(elements[::-1]))
    assert found.ok
    np.testing.assert_allclose(list(found.reactions["main"].values()), np.outer([-0.75, -0.25], push), atol=1e-4)


def test_a_batch_equals_its_members_on_every_path(path):
    problem, options = rg.cantilever((7, 4, 3)), {"max_iterations": 3, "projection": True}
    found = rg.optimize(problem, [0.3, 0.5], **options, **path).density
    np.testing.assert_allclose(found[1], rg.optimize(problem, 0.5, **options, device="cpu").density, atol=1e-5)


@pytest.mark.parametrize("solver", ["multigrid", "sparse-cg"])
def test_a_projected_solid_stops_once_its_compliance_is_level(solver):
    options = {"projection": True, "projection_beta": 4, "stop_change": 1e-9, "device": "cpu", "solver": solver}
    found = rg.optimize(rg.cantilever((8, 4, 3)), 0.4, **options)
    compliance, change = found.histories[0].T
    assert found.ok and change[-1] > 1e-9
    assert abs(compliance[-21] / compliance[-1] - 1) < 5e-4 <= abs(compliance[-22] / compliance[-2] - 1)


@pytest.mark.parametrize("is_cut", [False, True])
def test_a_stalled_solid_is_solved_with_firmer_void(monkeypatch, is_cut):
    density, solve = np.zeros((6, 8, 16)), Multigrid.solve
    density[:, 4:], density[2:4, :2, 5:8] = 1, 1  # a beam, and a loose piece
    density[:, :, 9] *= not is_cut
    expected, calls = rg.check(rg.cantilever((16, 8, 6)), density, solver="sparse-cg"), []

    def stalls_once(self, *arguments):
        calls.append(solution := solve(self, *arguments))
        solution.status[:] = firming.Status.STALLED if len(calls) == 1 else solution.status
        return solution

    monkeypatch.setattr(Multigrid, "solve", stalls_once)
    monkeypatch.setattr("rrae_gpu.solvers.driver.MOST_DIRECT_WORK", 0)
    found = rg.check(rg.cantilever((16, 8, 6)), density, device="cpu")
    assert len(calls) > 2 and found.reason == expected.reason
    assert found.compliance == pytest.approx(expected.compliance, rel=0.1 if is_cut else 1e-4)
