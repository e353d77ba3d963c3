"""Pins on the grid, and the reactions of every support, against statics and beam theory."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.parts import CRANK, HANGER, LINK, part

import rrae_gpu as rg
from rrae_gpu.fem import model
from rrae_gpu.topopt.fused import batch

GREY = np.random.default_rng(0).uniform(0.4, 1, HANGER.shape)


def solid(config):
    return np.ones(config.shape)


def test_the_cranks_output_pin_carries_what_statics_says(path):
    found = rg.optimize(CRANK, max_iterations=8, **path)
    assert found.reactions["main"] == {"pivot": pytest.approx([3000, 1800]), "out": pytest.approx([0, -1800])}


def test_a_bonded_pivot_takes_a_moment():
    welded = rg.check(CRANK, solid(CRANK), settings={"supports.pivot.joint": "Bonded"})
    assert -1700 < welded.reactions["main"]["out"][1] < -100


def test_a_lever_on_one_pin_is_refused_and_a_link_is_not():
    with pytest.raises(rg.InputError, match=r'mechanism.*supports\.a\.joint = "bonded"'):
        rg.optimize(LINK, settings={"loads.b.angle": 1})
    assert rg.check(LINK, solid(LINK), settings={"loads.b.angle": 90, "supports.a.joint": "bonded"}).ok
    found = rg.check(LINK, solid(LINK))
    assert found.reactions == {"main": {"a": pytest.approx([-20000, 0])}}
    np.testing.assert_allclose(found.displacement, found.displacement[::-1] * [1, -1], atol=1e-8)


def test_a_load_array_that_turns_the_link_is_not_ok():
    load = np.zeros((25, 61, 2))
    load[12, -1] = 1, 0
    assert rg.analyze(LINK, solid(LINK), load=load).ok
    load[12, -1] = 1, 0.1
    turned = rg.analyze(LINK, solid(LINK), load=load)
    assert turned.faults == (rg.Fault.UNBALANCED,)
    assert "bonded" in turned.reason


def test_reactions_that_do_not_balance_are_noticed(monkeypatch):
    solve = model.Model._solve
    monkeypatch.setattr(model.Model, "_solve", lambda *given: (1.05 * solve(*given)[0], solve(*given)[1]))
    assert rg.check(rg.mbb_beam((12, 6)), np.ones((6, 12))).faults == (rg.Fault.UNBALANCED,)


@given(st.floats(0, 360), st.floats(1, 4), st.floats(-0.5, 0.5))
def test_a_pin_only_pushes_and_only_toward_its_load(angle, radius, shift):
    load = {"region": "eye", "angle": angle, "magnitude": 7}
    config = part((14, 12), holes={"eye": (8 + shift, 6, radius)}, supports={"w": {"x": 0}}, loads={"pin": load})
    mesh, direction = config.problem.mesh, np.array(config.problem.loads["pin"].direction(2))
    nodes = mesh.nodes["loads.pin"]
    forces, outward = mesh.forces[0][:, *nodes.T].T * [1, -1], mesh.grid.positions(nodes) - [8 + shift, 6]
    np.testing.assert_allclose(forces.sum(axis=0), 7 * direction, atol=1e-9)
    np.testing.assert_allclose(forces[:, 0] * outward[:, 1], forces[:, 1] * outward[:, 0], atol=1e-9)  # no friction
    assert (forces * outward).sum(axis=1).min() > -1e-6
    assert abs(forces[outward @ direction < -0.3 * radius]).max() < 1e-6


def test_two_loads_on_one_pin_act_as_their_sum():
    parts = {
        "x": {"region": "input", "magnitude": 3, "angle": 0},
        "y": {"region": "input", "magnitude": 4, "angle": 90},
    }
    whole = {"xy": {"region": "input", "magnitude": 5, "angle": np.degrees(np.arctan2(4, 3))}}
    found = [rg.analyze(CRANK.changed({"loads": loads}), solid(CRANK)) for loads in (parts, whole)]
    np.testing.assert_allclose(found[0].von_mises, found[1].von_mises, atol=1e-9)


def test_a_propped_cantilever_puts_three_eighths_on_its_pin(path):
    supports = {"wall": {"x": 0}, "prop": {"region": "eye", "fix": "y"}}
    loads = {"snow": {"y": "top", "x": [0, 200], "magnitude": 80}}
    beam = part((204, 8), holes={"eye": (200, 4, 1.5)}, supports=supports, loads=loads)
    reactions = rg.check(beam, solid(beam), **path).reactions["main"]
    assert reactions["prop"] == pytest.approx([0, 30], rel=0.003)
    assert reactions["wall"] == pytest.approx([0, 50], rel=0.003, abs=1e-6)


def test_a_beam_on_three_pins_puts_five_eighths_on_the_middle_one():
    holes = {name: (x, 4, 1.5) for name, x in (("a", 4), ("b", 204), ("c", 404))}
    supports = {name: {"region": name} for name in holes}
    beam = part((408, 8), holes=holes, supports=supports, loads={"snow": {"y": "top", "x": [4, 404], "magnitude": 16}})
    reactions = rg.check(beam, solid(beam)).reactions["main"]
    assert [reactions[name][1] for name in "abc"] == pytest.approx([3, 10, 3], rel=0.005)


def test_pins_stay_in_place_so_that_the_load_does_all_the_work():
    config = CRANK.changed({"loads": {"tip": {"x": 70, "y": "top", "magnitude": 100, "angle": 30}}})
    found = rg.analyze(config, solid(config))
    assert found.displacement[0, 28] @ config.problem.loads["tip"].direction(2) * 100 == pytest.approx(found.compliance)


def test_a_load_on_a_support_is_part_of_its_reaction():
    shelf = rg.cantilever((6, 4), loads={"force": {"x": None, "y": "top", "magnitude": 12}})
    assert rg.check(shelf, np.ones((4, 6))).reactions == {"main": {"wall": pytest.approx([0, 12])}}


def test_each_member_of_a_mixed_batch_has_its_own_reactions():
    configs = [HANGER, rg.read_config(rg.mbb_beam((18, 12))), HANGER.changed({"regions.eye.circle.2": 2.4})]
    together = rg.analyze(configs, torch.tensor(GREY).expand(3, -1, -1))
    for number, config in enumerate(configs):
        alone = rg.analyze(config, GREY)
        assert float(together.compliance[number]) == pytest.approx(alone.compliance)
        for case, reactions in alone.reactions.items():
            assert together.reactions[number][case] == {name: pytest.approx(own) for name, own in reactions.items()}


@pytest.mark.parametrize("response", ["compliance", "von_mises", "displacement", "reaction_forces"])
def test_gradients_follow_indeterminate_pins(response):
    def of(density):
        return 1e3 * getattr(rg.analyze(HANGER, density), response)

    assert torch.autograd.gradcheck(of, torch.tensor(GREY, requires_grad=True), fast_mode=True, atol=1e-7)


def test_holding_the_pins_forces_for_some_steps_gives_as_stiff_a_design(monkeypatch):
    exact = rg.optimize(HANGER, 0.6, solver="sparse-cg")
    assert rg.optimize(HANGER, 0.6).compliance == pytest.approx(exact.compliance, rel=0.003)
    monkeypatch.setattr(batch, "SHARING_PERIOD", 1)
    np.testing.assert_allclose(rg.optimize(HANGER, 0.6).density, exact.density, atol=2e-3)


def test_a_design_with_indeterminate_pins_does_not_depend_on_its_batch(path):
    other = rg.mbb_beam((18, 12))
    together = rg.optimize([other, HANGER, HANGER], [0.5, 0.6, 0.7], max_iterations=20, **path)
    np.testing.assert_allclose(
        together.density[1], rg.optimize(HANGER, 0.6, max_iterations=20, **path).density, atol=1e-6
    )


def test_a_sweep_can_move_a_pin_and_turn_its_load(tmp_path):
    vary = {"regions.eye.circle.1": [4, 8], "loads.down.angle": [-120, -60]}
    settings = {
        "sweep.vary": vary,
        "sweep.train": 6,
        "sweep.test": 2,
        "model.steps": 3,
        "optimizer.volume_fraction": 0.6,
    }
    run = rg.sweep(HANGER, tmp_path / "run", settings=settings)
    assert run.columns["ok"].all()
    np.testing.assert_allclose(rg.check(run, run.path / "designs.h5").compliance, run.columns["compliance"], rtol=1e-8)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"regions.eye.circle": [15, 6, 0.72]}, "needs elements of at most 0.96"),
        ({"regions.upper.circle": [0, 9, 2]}, "open on one side.*bonded"),
        ({"regions.eye.circle": [15, 0, 2]}, "presses toward an open side"),
        ({"regions.lower.circle": [3, 6.5, 1.3]}, "no wall between them"),
        ({"loads.edge.joint": "pin"}, "a pin needs a round hole"),
        ({"supports.upper.fix": "x", "supports.lower.fix": "x"}, "slide in y"),
        ({"regions.slot": {"y": [5, 7], "x": [0, 7]}, "regions.cut": {"x": [6, 7], "y": [0, 6]}}, "cut the part"),
        ({"loads.down.region": "upper"}, "only in a direction that a support holds"),
    ],
)
def test_a_pin_that_cannot_work_is_named(settings, message):
    with pytest.raises(rg.InputError, match=message):
        rg.check(HANGER, GREY, settings=settings)


def test_a_pin_may_hang_in_an_open_hook():
    assert rg.check(
        HANGER, GREY, settings={"regions.eye.circle": [15, 12, 2], "loads.down.angle": -90, "loads.edge.x": [8, 12]}
    ).ok
