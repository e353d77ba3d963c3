"""`data/run-v*` were written in each format version. Every later release must read them, with the same answers."""

import json
import shutil

import h5py
import numpy as np
import pytest

import rrae_gpu as rg


@pytest.fixture
def folder(data, tmp_path):
    return shutil.copytree(data / "run-v1", tmp_path / "run")


def use(folder):
    run = rg.load(folder)
    return run.designs, run.metrics, run.geo2sol(run.designs["density"][-1], check=False), rg.properties(folder)


def test_version_1_opens_whole(folder):
    designs, metrics, predicted, properties = use(folder)
    stored = metrics["scores"]["geo2sol field"]["surrogate"]["error"]  # of the one test design
    error = np.linalg.norm(predicted.response - designs["von_mises"][-1]) / np.linalg.norm(designs["von_mises"][-1])
    assert error == pytest.approx(stored, rel=1e-4)
    np.testing.assert_allclose(rg.check(folder, designs["density"]).compliance, designs["compliance"], rtol=1e-8)
    found = properties.predict(designs["density"], model="pooled").stiffness
    assert abs(found / properties.stored["parity"]["pooled"][0][0] - 1).min() < 1e-3


def test_version_1_resumes_and_trains_again(folder):
    before = rg.load(folder).designs
    tables = {"domain": {"elements": [8, 4]}, "model": {"steps": 60}}
    tables["sweep"] = {"train": 11, "test": 1, "vary": {"optimizer.volume_fraction": [0.6, 0.9]}}
    run = rg.sweep(tables, folder).train(settings={"model.steps": 2}, overwrite=True)
    np.testing.assert_array_equal(rg.load(folder).designs["density"], before["density"])
    assert run.design(0.7).ok


def test_version_2_with_random_problems_and_the_physics_recipe_answers_as_it_did(data):
    run = rg.load(data / "run-v2-random")
    predicted, true = run.geo2sol(run.path / "designs.h5", check=False).response[-1], run.designs["von_mises"][-1]
    stored = run.metrics["scores"]["geo2sol field"]["surrogate"]["error"]
    assert np.linalg.norm(predicted - true) / np.linalg.norm(true) == pytest.approx(stored, rel=1e-3)


@pytest.mark.parametrize("name", ["run-v1-overhang", "run-v2"])
def test_a_run_with_a_load_over_void_gives_its_stored_compliance(data, name):
    run = rg.load(data / name)
    assert run.config.problem.loads["force"].over_void == "skip"
    np.testing.assert_allclose(rg.check(run, run.designs["density"]).compliance, run.columns["compliance"], rtol=1e-8)


def test_version_3_keeps_its_pins_and_limits(data):
    run = rg.load(data / "run-v3")
    assert run.config.problem.loads["rod"].joint != "bonded" and run.config.limits.peak_stress == 200
    found = rg.check(run, run.designs["density"])
    np.testing.assert_allclose(found.compliance, run.columns["compliance"], rtol=1e-6)


def test_version_4_keeps_its_solids_and_answers_as_it_did(data):
    run = rg.load(data / "run-v4")
    assert run.config.shape == (3, 4, 6) and run.config.problem.manufacturing.overhang == 50
    np.testing.assert_allclose(rg.check(run, run.designs["density"]).compliance, run.columns["compliance"], rtol=1e-6)
    predicted, true = run.geo2sol(run.designs["density"][-1], check=False).response, run.designs["von_mises"][-1]
    stored = run.metrics["scores"]["geo2sol field"]["surrogate"]["error"]
    assert np.linalg.norm(predicted - true) / np.linalg.norm(true) == pytest.approx(stored, rel=1e-3)


def test_joints_of_version_2_stay_bonded(data):
    run = rg.load(data / "run-v2-bores")
    assert (run.config.problem.supports["pivot"].joint, run.config.problem.loads["rod"].joint) == ("bonded", "bonded")
    found = rg.check(run, run.designs["density"])
    np.testing.assert_allclose(found.compliance, run.columns["compliance"], rtol=1e-8)
    assert found.safety_factor is None  # its yield stress of 1 was only the default


@pytest.mark.parametrize(
    "pattern",
    ["config.toml", "designs.h5", "metrics.json", "models/surrogate.json", "models/surrogate-*", "models/properties-*"],
)
def test_a_truncated_file_is_named(folder, pattern):
    (path,) = folder.glob(pattern)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(rg.InputError, match=path.name):
        use(folder)


def test_a_flipped_bit_in_a_design_is_noticed(folder):
    with h5py.File(folder / "designs.h5") as file:
        offset = file["density"].id.get_chunk_info(2).byte_offset
    content = bytearray((folder / "designs.h5").read_bytes())
    content[offset + 9] ^= 1
    (folder / "designs.h5").write_bytes(content)
    with pytest.raises(rg.InputError, match="damaged"):
        use(folder)


@pytest.mark.parametrize("name", ["config.toml", "designs.h5", "metrics.json", "models/surrogate.json"])
def test_a_newer_version_asks_for_an_upgrade(folder, name):
    path = folder / name
    if name.endswith(".h5"):
        with h5py.File(path, "r+") as file:
            file.attrs["format_version"] = 99
    elif name.endswith(".json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    else:
        path.write_text(path.read_text().replace("format_version = 1", "format_version = 99"))
    with pytest.raises(rg.InputError, match="Upgrade rrae-gpu"):
        use(folder)


def test_a_run_holds_only_formats_that_cannot_carry_code(run):
    names = [path.name for path in run.path.rglob("*") if path.is_file() and "tfevents" not in path.name]
    assert {name.rpartition(".")[2] for name in names} <= {"toml", "h5", "json", "safetensors", "html", "lock"}
