"""Least member size, symmetry, self-weight, families of parts, and a user's own objective."""

from pathlib import Path

import ezdxf
import numpy as np
import pytest
import torch
from support.parts import HANGER, part

import rrae_gpu as rg
from rrae_gpu.formats.dxf import read_dxf
from rrae_gpu.problem.loops import shape_of

STEEL = {"youngs_modulus": 210e3, "density": 7.85e-9}
LUG = """
domain = { elements = [30, 20], element_size = 2, units = "mm" }
regions.eye = { circle = [50, 20, 4], wall = 4 }
supports.wall = { x = "left" }
loads.rod = { region = "eye" }
"""


def thin_share(path, width):
    shape = shape_of(read_dxf(path, ""))
    return 1 - shape.buffer(-width / 2).buffer(width / 2).area / shape.area


@pytest.mark.parametrize("goal", [{"volume_fraction": 0.4}, {"limits": {"peak_stress": 1.1}}])
def test_no_member_is_thinner_than_asked(tmp_path, goal):
    beam = rg.cantilever((60, 30))
    assert rg.save(rg.optimize(beam, **goal, settings={"manufacturing.min_member": 4}), tmp_path / "a.dxf").ok
    assert thin_share(tmp_path / "a.dxf", 3.6) < 0.01


def test_an_outline_with_thinner_members_is_not_ok(tmp_path):
    beam = rg.cantilever((60, 30))
    found = rg.export(
        beam, rg.optimize(beam, 0.4).density, tmp_path / "a.dxf", settings={"manufacturing.min_member": 4}
    )
    assert thin_share(tmp_path / "a.dxf", 3.6) > 0.1
    assert "thinner than manufacturing.min_member = 4, as at (" in found.reason


@pytest.mark.parametrize("symmetry", ["x", "y", "xy"])
@pytest.mark.parametrize("kind", ["sensitivity", "density"])
def test_a_symmetric_design_equals_its_mirror_image(symmetry, kind):
    found = rg.optimize(rg.cantilever((15, 10), manufacturing={"symmetry": symmetry}), 0.6, filter=kind)
    assert found.ok
    for axis, name in ((1, "x"), (0, "y")):
        assert np.array_equal(found.density, np.flip(found.density, axis)) == (name in symmetry)


def test_symmetry_and_member_size_run_on_every_device(path):
    beam = rg.cantilever((15, 10), manufacturing={"symmetry": "y", "min_member": 2})
    found, expected = (rg.optimize(beam, 0.6, max_iterations=8, **own).density for own in (path, {"device": "cpu"}))
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_symmetric_design_under_limits_equals_its_mirror_image():
    found = rg.optimize(rg.cantilever((30, 16), manufacturing={"symmetry": "y"}), limits={"peak_stress": 1.2})
    assert found.ok
    np.testing.assert_array_equal(found.density, found.density[::-1])


@pytest.mark.parametrize("case", [{"gravity": [0, -9810]}, {"acceleration": [0, 9810]}])
def test_a_beam_sags_under_its_own_weight_as_theory_says(tmp_path, path, case):
    beam = part((400, 10), 2.0, 5.0, material=STEEL, supports={"wall": {"x": 0}}, cases={"main": case})
    found, weight = rg.export(beam, np.ones(beam.shape), tmp_path / "a.dxf", **path), 7.85e-9 * 9810 * 800 * 20 * 5
    sag = weight * 800**3 / (8 * 210e3 * 5 * 20**3 / 12)
    assert -found.displacement[5, -1, 1] == pytest.approx(sag, rel=0.006)  # bilinear elements are a little stiff
    assert found.as_made.max_displacement == pytest.approx(sag, rel=0.002)
    for reactions in (found.reactions, found.as_made.reactions):
        assert reactions == {"main": {"wall": pytest.approx([0, weight], abs=1e-5)}}


@pytest.mark.parametrize("response", ["compliance", "case_compliance", "von_mises", "displacement", "reaction_forces"])
def test_gradients_follow_the_weight(response):
    heavy = HANGER.changed({"material.density": 0.01, "cases.two.gravity": [1, -2]})
    density = torch.tensor(np.random.default_rng(0).uniform(0.08, 1, heavy.shape), requires_grad=True)
    assert torch.autograd.gradcheck(lambda own: getattr(rg.analyze(heavy, own), response), density, fast_mode=True)


def test_under_its_own_weight_a_span_becomes_an_arch():
    supports = {"a": {"x": 0, "y": 0}, "b": {"x": "right", "y": 0}}
    span = part((30, 12), material=STEEL, supports=supports, cases={"main": {"gravity": [0, -9810]}})
    found = rg.optimize(span, 0.3)
    assert found.ok
    assert found.density[-3:, 12:18].max() < 0.1 < 0.9 < found.density[:7, 15].max()
    assert found.max_displacement < rg.check(span, np.ones(span.shape)).max_displacement


def test_a_table_gives_a_drawing_for_each_row_with_its_boss_moved_too(cli):
    Path("lug.toml").write_text(LUG)
    Path("rows.csv").write_text("Name;regions.eye.circle.1\nlow;12\n../high;28\n;20\nlost;90\n")
    outcome = cli("optimize lug.toml --params rows.csv --out parts/{name}.dxf --json")
    assert (outcome.code, [own["ok"] for own in outcome.json["results"]]) == (3, [True, True, True, False])
    assert sorted(path.name for path in Path("parts").iterdir()) == ["2.dxf", "_._high.dxf", "low.dxf"]
    for own, height in zip(outcome.json["results"], (12, 28, 20), strict=False):
        assert [circle.dxf.center.vec2 for circle in ezdxf.readfile(own["file"]).query("CIRCLE")] == [(50, height)]
        assert shape_of(read_dxf(Path(own["file"]), "")).bounds[2] == pytest.approx(58, abs=0.01)
        assert own["as_made"]["peak_stress"] > 0
    assert "low.dxf already exists" in cli("optimize lug.toml --params rows.csv --out parts/{name}.dxf").err
    assert "parts/{name}.dxf" in cli("optimize lug.toml --params rows.csv --out one.dxf").err
    Path("rows.csv").write_text("name,magnitude (kN)\na,2\n")
    assert "is in kN, and the config in N" in cli("optimize lug.toml --params rows.csv --out other/{name}.stl").err
    Path("rows.csv").write_text("name,volume\nPart,0.4\npart,0.5\n")
    assert "would share one file" in cli("optimize lug.toml --params rows.csv --out other/{name}.stl").err


def test_the_design_map_is_the_optimizers_and_is_differentiable():
    config = rg.read_config(rg.cantilever((9, 6), manufacturing={"symmetry": "y"}), {"optimizer.filter_radius": 2.2})
    design = torch.tensor(np.random.default_rng(0).uniform(0.1, 0.9, (2, 6, 9)), requires_grad=True)
    assert torch.autograd.gradcheck(lambda own: rg.density_of(config, own, 4), design, fast_mode=True)
    density = rg.density_of(config, design, 4).detach().numpy()
    np.testing.assert_allclose(density[1], rg.density_of(config, design[1].detach().numpy(), 4))
    np.testing.assert_array_equal(density, density[:, ::-1])
    assert density.std() > 1.5 * rg.density_of(config, design.detach().numpy()).std()
    in_regions = rg.density_of(HANGER, np.full(HANGER.shape, 0.5))
    assert (in_regions[HANGER.problem.mesh.void].max(), in_regions[HANGER.problem.mesh.solid].min()) == (0, 1)


def test_a_part_with_only_its_own_weight_is_told_why_it_fails():
    tables = {"domain": {"elements": [20, 10]}, "supports": {"wall": {"x": 0}}, "material": {"density": 1}}
    found = rg.optimize(tables | {"cases": {"main": {"gravity": [0, -1]}}}, 0.3, max_iterations=20)
    assert "only its own weight" in found.reason
