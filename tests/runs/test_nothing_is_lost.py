"""Slips that must cost the user no data, and must not end in a plausible wrong answer."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import rrae_gpu as rg

TINY = "--elements 12x6 --set sweep.train=4 --set sweep.test=1"


def test_a_run_deletes_only_its_own_files(cli):
    assert cli(f"sweep {TINY} --no-train --out project").code == 0
    theirs = [Path("project", folder, "bracket.step") for folder in ("models", "parts", "checkpoints")]
    for path in theirs:
        path.parent.mkdir()
        path.write_text("mine")
    assert cli(f"sweep {TINY} --set model.steps=2 --out project --overwrite").code == 0
    assert [path.read_text() for path in theirs] == ["mine"] * 3


def test_a_sweep_too_small_to_train_is_refused_before_it_replaces_a_run(cli):
    cli(f"sweep {TINY} --no-train --out run")
    assert cli("sweep --set sweep.train=2 --out run --overwrite").code == 2
    assert rg.load("run").count == 5


def test_an_edit_to_a_runs_config_is_noticed(cli, run):
    config = shutil.copytree(run.path, Path("run")) / "config.toml"
    config.write_text(config.read_text().replace("magnitude = 1.0", "magnitude = 3.0"))
    for command in ("sweep run/config.toml --out run", "design run --out a.npy"):
        outcome = cli(command)
        assert (outcome.code, "was edited" in outcome.err) == (2, True)
    assert cli("optimize run/config.toml --out a.npy").code == 0


def test_other_model_settings_point_to_train(cli):
    cli(f"sweep {TINY} --no-train --out run")
    assert "rrae-gpu train" in cli(f"sweep {TINY} --recipe paper --out run").err


def test_parameters_and_stress_survive_a_chain_of_conversions(cli):
    Path("part.toml").write_text(
        'problem = "mbb"\n[domain]\nelements = [12, 6]\n[sweep.vary]\n"loads.force.x" = [0, 9]'
    )
    made = cli("optimize part.toml --set loads.force.x=7 --out a.npz --json").result
    for source, target in (("a.npz", "b.mat"), ("b.mat", "c.h5"), ("c.h5", "d.npz")):
        assert cli(f"export {source} --out {target}").code == 0
    checked = cli("check d.npz --config part.toml --json").result
    assert checked["parameters"] == {"loads.force.x": 7}
    assert checked["compliance"] == pytest.approx(made["compliance"], rel=1e-9)
    np.testing.assert_array_equal(np.load("d.npz")["von_mises"], np.load("a.npz")["von_mises"])


@pytest.mark.parametrize("check", [True, False])
def test_saving_a_prediction_writes_the_prediction(run, tmp_path, check):
    found = rg.save(run.geo2sol(run.designs["density"][3], "line", check=check), tmp_path / "line.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "line.npy"), found.response)
    with pytest.raises(rg.InputError, match="no array 'stress'"):
        rg.save(found, tmp_path / "other.npy", "stress")


@pytest.mark.parametrize(
    "options", ["--max compliance=100 --max compliance=200", "--volume 0.3 --set optimizer.volume_fraction=0.6"]
)
def test_two_values_for_one_setting_are_refused(cli, options):
    outcome = cli(f"optimize {options} --out a.npy")
    assert (outcome.code, "twice" in outcome.err) == (2, True)


def test_an_import_that_makes_no_sense_is_refused(run, tmp_path):
    designs, volumes = run.designs["density"][:24], run.designs["volume_fraction"][:24]
    with pytest.raises(rg.InputError, match="solid is 1 or black"):
        rg.import_designs(None, 1 - designs, tmp_path / "inverted")
    with pytest.raises(rg.InputError, match="order of the rows"):
        rg.import_designs(None, designs, tmp_path / "reversed", parameters={"volume": volumes[::-1]})
    assert list(tmp_path.iterdir()) == []
