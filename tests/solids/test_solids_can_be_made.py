"""The as-made check of surfaces beside known stresses, and the limits that it holds."""

import numpy as np
import pytest
import trimesh
from scipy import ndimage
from support.notches import NOTCHES, as_checked

import rrae_gpu as rg

BEAM = {"problem": "cantilever", "domain": {"elements": [24, 12, 8]}}


@pytest.mark.parametrize("name", NOTCHES)
def test_a_notch_of_three_elements_is_read_within_a_tenth(name):
    assert 0.95 < as_checked(name, 3) / NOTCHES[name].factor < 1.1


def test_a_round_rod_from_another_program_bends_as_theory_says(tmp_path):
    rod = trimesh.creation.cylinder(4, segment=[(0, 5.2, 4.9), (60, 5.2, 4.9)], sections=96)
    rod.export(tmp_path / "rod.stl")
    tables = {"domain": {"elements": [60, 10, 10]}, "supports": {"wall": {"x": 0}}, "qoi": {"exclusion_radius": 10}}
    tables["loads"] = {"tip": {"x": 60, "y": [3, 7], "z": [3, 7], "force": [0, -3, 4]}}
    made, inertia = rg.check(tables, tmp_path / "rod.stl").outcomes[0].as_made, np.pi * 4**4 / 4
    assert made.peak_stress == pytest.approx(5 * 50 * 4 / inertia, rel=0.05)
    assert made.max_displacement == pytest.approx(5 * 60**3 / (3 * inertia), rel=0.03)
    assert made.reactions["main"]["wall"] == pytest.approx([0, 3, -4], abs=1e-2)


def test_a_sharp_inner_edge_is_named_and_counts_for_more_than_a_round_one(tmp_path):
    def made(**regions):
        tables = BEAM | {"regions": regions, "loads": {"force": {"y": [0, 6]}}}
        return rg.export(tables, np.ones((8, 12, 24)), tmp_path / "part.stl", overwrite=True).as_made

    sharp = made(step={"x": [10, 24], "y": [6, 12]})
    corners = [(13 - 3 * np.sin(turn), 9 - 3 * np.cos(turn)) for turn in np.linspace(0, np.pi / 2, 12)]
    rounded = made(step={"polygon": [*corners, (10, 13), (25, 13), (25, 6)]})
    assert "sharp inner edge at (10" in sharp.notes[-1] and not rounded.notes
    assert sharp.peak_stress > 1.5 * max(rounded.peak_stress, sharp.peak_stress_by_refinement["2"])


def test_a_surface_that_is_cut_or_misplaced_fails(tmp_path):
    def reason(*boxes):
        trimesh.util.concatenate([trimesh.creation.box(bounds=box) for box in boxes]).export(tmp_path / "part.stl")
        return rg.check(BEAM, tmp_path / "part.stl").reason

    assert reason([(0, 0, 0), (24, 12, 8)]) is None
    assert "no load path" in reason([(0, 0, 0), (10, 12, 8)], [(12, 0, 0), (24, 12, 8)])
    assert "material under loads.force" in reason([(0, 3, 0), (24, 12, 8)])
    assert "units" in reason([(0, 0, 0), (240, 120, 80)])


def test_supports_and_loads_from_arrays_are_checked_like_tables(tmp_path):
    held, load = np.zeros((9, 13, 25, 3), bool), np.zeros((9, 13, 25, 3))
    held[:, :, 0], load[:, -1, -1, 1] = True, np.convolve(np.ones(8), [-1, -1]) / 16
    found = [rg.optimize(BEAM, 0.9, **arrays) for arrays in ({}, {"supports": held, "load": load})]
    made = [rg.save(own, tmp_path / "part.stl", overwrite=True).outcomes[0].as_made for own in found]
    assert made[1].reactions["main"]["supports"] == pytest.approx(made[0].reactions["main"]["wall"], abs=1e-4)
    assert made[1].peak_stress == pytest.approx(made[0].peak_stress, rel=1e-3)


def test_limits_symmetry_and_member_size_hold_on_a_finer_check(tmp_path):
    config = BEAM | {"manufacturing": {"symmetry": "z", "min_member": 2.5}, "qoi": {"exclusion_radius": 3}}
    config["limits"] = {"peak_stress": 0.26, "displacement": 20}
    found = rg.save(rg.optimize(config), tmp_path / "part.stl")
    assert found.ok and found.density.mean() < 0.5, found.reason
    assert found.outcomes[0].as_made.peak_stress <= 0.26 * 0.7
    np.testing.assert_allclose(found.density, found.density[::-1], atol=1e-6)
    finer = {"domain.elements": [48, 24, 16], "domain.element_size": 0.5}
    assert rg.check(config, tmp_path / "part.stl", settings=finer).outcomes[0].as_made.peak_stress < 0.26


def unsupported(density, axis):
    """Solid elements with nothing under them or under those beside them. Building goes along `axis`."""
    layers = np.moveaxis(density, axis, 0)
    cross = ndimage.generate_binary_structure(density.ndim - 1, 1)[None]
    return ((layers[1:] > 0.6) & ~ndimage.binary_dilation(layers[:-1] > 0.4, cross)).sum()


@pytest.mark.parametrize(("elements", "direction"), [([60, 24], "y"), ([60, 24], "-y"), ([24, 12, 8], "z")])
def test_under_an_overhang_limit_every_layer_is_supported(tmp_path, elements, direction):
    free = {"problem": "cantilever", "domain": {"elements": elements}, "optimizer": {"projection": True}}
    printed = free | {"manufacturing": {"overhang": 45, "build_direction": direction}}
    designs = [rg.optimize(config, 0.35).density for config in (free, printed)]
    axis = -1 - "xyz".index(direction[-1])
    before, after = (unsupported(np.flip(own, axis) if direction == "y" else own, axis) for own in designs)
    assert before > 0 and after == 0
    failed, passed = (rg.export(printed, own, tmp_path / "part.stl", overwrite=True) for own in designs)
    assert "overhangs" in failed.reason and passed.ok, passed.reason


def test_overhang_joins_a_least_member_size(tmp_path):
    config = {"domain": {"elements": [72, 24]}, "manufacturing": {"overhang": 45, "min_member": 3}}
    found = rg.save(rg.optimize(config, 0.5), tmp_path / "part.dxf")
    assert found.ok, found.reason
    assert found.compliance < 1.4 * rg.optimize({"domain": config["domain"]}, 0.5, projection=True).compliance
