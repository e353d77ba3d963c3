"""Data sets: over random problems, grown later, read through torch, and used to score anyone's designs."""

import shutil
from dataclasses import replace

import hypothesis
import numpy as np
import pytest
import torch
from hypothesis import strategies

import rrae_gpu as rg
from rrae_gpu.config import Random
from rrae_gpu.problem.random import random_problem
from rrae_gpu.runs import sweeping
from rrae_gpu.surrogate.measures import has_floating_material

VOLUME = "optimizer.volume_fraction"
RANDOM = {"domain.elements": [16, 16], "sweep.problems": "random", "sweep.train": 12, "sweep.test": 4}
SWEEPS = {
    "even": {"domain.elements": [12, 6], "sweep.train": 7, "sweep.test": 3, "sweep.vary": {VOLUME: [0.4, 0.7]}},
    "sobol": {"domain.elements": [12, 6], "sweep.train": 7, "sweep.test": 3}
    | {"sweep.vary": {VOLUME: [0.4, 0.7], "loads.force.angle": [-120, -60]}},
    "random": RANDOM,
}


@pytest.fixture(scope="module")
def random_run(tmp_path_factory):
    return rg.sweep(out=tmp_path_factory.mktemp("random"), settings=RANDOM | {"model.steps": 5}, device="cpu")


@hypothesis.given(strategies.integers(0, 10**6), strategies.integers(6, 20), strategies.integers(6, 20))
def test_a_random_problem_is_well_posed_and_repeats(seed, across, down):
    base = rg.mbb_beam((across, down))
    problem = random_problem(base, Random(), (seed,))
    found = rg.analyze(problem, np.ones((down, across)))
    assert found.ok
    assert 0 < found.compliance < 1e5
    assert problem == random_problem(base, Random(), (seed,)) != random_problem(base, Random(), (seed + 1,))


def test_the_stored_fields_are_the_problem_that_was_solved(random_run):
    stored, grid = random_run.designs, {"domain": {"elements": [16, 16]}}
    assert len({load.tobytes() for load in stored["load"]}) == 16
    for density, energy in ((np.ones((16, 16, 16)), "solid_strain_energy"), (stored["density"], "strain_energy")):
        found = rg.analyze(grid, density, supports=stored["supports"] > 0, load=stored["load"])
        np.testing.assert_allclose(stored[energy].sum((1, 2)), found.compliance / 2, rtol=1e-4)
    np.testing.assert_allclose(found.compliance, stored["compliance"], rtol=1e-4)
    np.testing.assert_allclose(rg.check(None, random_run.path / "designs.h5").compliance, found.compliance, rtol=1e-6)


@pytest.mark.parametrize("name", ["run", "random_run"])
def test_a_dataset_holds_what_it_takes_to_solve_each_design_again(request, name):
    run = request.getfixturevalue(name)
    assert len(run.dataset("train")) + len(run.dataset("test")) == len(run.dataset("all")) == run.columns["ok"].sum()
    batch = next(iter(torch.utils.data.DataLoader(run.dataset("test"), batch_size=3)))
    grid = {"problem": "cantilever", "domain": {"elements": run.config.shape[::-1]}}
    found = rg.analyze(grid, batch["density"].double(), supports=batch["supports"] > 0, load=batch["load"].double())
    np.testing.assert_allclose(found.compliance, batch["compliance"], rtol=1e-4)
    np.testing.assert_allclose(2 * batch["strain_energy"].sum((1, 2)), batch["compliance"], rtol=1e-4)
    with pytest.raises(rg.InputError, match="train, test or all"):
        run.dataset("validation")


def test_only_a_random_run_designs_for_another_problem_and_grid(cli, run, random_run, configs):
    other = configs / "cantilever.toml"
    outcome = cli("design {} --config {} --volume 0.4 --steps 0 --out a.npy --json", random_run.path, other)
    assert np.load("a.npy").mean() == pytest.approx(0.4, abs=1e-4)
    assert outcome.result["compliance"] == pytest.approx(rg.check(other, np.load("a.npy")).compliance)
    refused = cli("design {} --config {} --out b.npy", run.path, other)
    assert (refused.code, "random" in refused.err) == (2, True)


def test_random_problems_cannot_vary_a_load(tmp_path):
    with pytest.raises(rg.InputError, match="draw their own"):
        rg.sweep(out=tmp_path, settings=RANDOM | {"sweep.vary": {"loads.force.angle": [0, 90]}})


@pytest.mark.parametrize("kind", SWEEPS)
def test_a_sweep_grows_without_optimizing_anything_twice(tmp_path, monkeypatch, kind):
    settings, optimized, run_members = SWEEPS[kind], [], sweeping.run_members
    before = rg.sweep(out=tmp_path, settings=settings, train=False).designs
    monkeypatch.setattr(sweeping, "run_members", lambda *given: (optimized.extend(given[1]), run_members(*given)))
    count = settings["sweep.train"]
    for added in (3, 8):
        after = rg.sweep(out=tmp_path, settings=settings | {"sweep.train": count + added}, train=False).designs
        for name, values in before.items():
            np.testing.assert_array_equal(np.delete(after[name], range(count, count + added), axis=0), values)
    assert optimized == list(range(count, count + 8))
    assert len({*after[VOLUME][count : count + 8]} - {*before[VOLUME]}) == 8
    np.testing.assert_allclose(rg.check(None, tmp_path / "designs.h5").compliance, after["compliance"], rtol=1e-4)
    with pytest.raises(rg.InputError, match=r"other settings for sweep\.train"):
        rg.sweep(out=tmp_path, settings=settings, train=False)


@pytest.mark.parametrize("overwrite", [False, True])
def test_an_interrupted_growth_leaves_the_run_and_mixes_with_no_other(tmp_path, monkeypatch, overwrite):
    before, larger = rg.sweep(out=tmp_path, settings=SWEEPS["even"], train=False).designs, {"sweep.train": 9}
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(sweeping, "write_designs", lambda *_: 1 / 0)
        rg.sweep(out=tmp_path, settings=SWEEPS["even"] | larger, train=False)
    np.testing.assert_array_equal(rg.load(tmp_path).designs["density"], before["density"])
    after = rg.sweep(out=tmp_path, settings=SWEEPS["even"] | larger, train=False, overwrite=overwrite).designs
    np.testing.assert_allclose(after["volume_fraction"], after[VOLUME], atol=1e-3)
    assert np.array_equal(after[VOLUME][:7], before[VOLUME][:7]) != overwrite


def test_a_stored_run_resumes_with_its_own_recipe(tmp_path):
    rg.sweep(out=tmp_path, settings=SWEEPS["even"] | {"model.recipe": "fast"}, train=False)
    assert rg.sweep(out=tmp_path, settings=SWEEPS["even"], train=False).config.model.recipe == "fast"


def test_copies_are_counted_by_designs_and_not_by_parameters(tmp_path):
    """The size of a single load does not change the design."""
    settings = SWEEPS["even"] | {"sweep.vary": {"loads.force.magnitude": [1, 1.5]}}
    assert rg.sweep(out=tmp_path / "a", settings=settings, train=False).metrics["designs"]["test_also_in_training"] == 3
    run = rg.sweep(out=tmp_path / "b", settings=SWEEPS["even"], train=False)
    assert run.metrics["designs"]["test_also_in_training"] == 2  # the two ends


def test_score_gives_known_figures_for_known_designs(cli, run):
    true = run.designs["density"][run.designs["is_test"]].astype(float)
    softer, cut = 0.9 * true, true.copy()
    cut[:2, :, 15:17] = 0
    figures = run.score(softer)["designs"]
    assert figures["compliance_error"]["median"] == pytest.approx(0.9**-3 - 1, rel=1e-4)
    assert figures["volume_error"]["mean_relative"] == pytest.approx(0.1, abs=2e-3)
    figures = run.score(cut)["designs"]
    assert (figures["failed_share"], figures["floating_share"]) == (pytest.approx(0.4), pytest.approx(0.4))
    assert figures["compliance_error"]["mean"] == pytest.approx(0, abs=1e-4)
    np.save("sets.npy", np.stack([softer, cut]))
    scores = cli("score sets.npy --run {} --seconds 1e-9 --json", run.path).json
    assert scores["best"]["compliance_error"]["mean"] == pytest.approx(0.4 * (0.9**-3 - 1), rel=1e-3)
    assert (scores["candidates"], scores["best"]["failed_share"], scores["simp"]["steps"]) == (2, 0, 1)
    assert run.score(true, seconds=1e3)["simp"]["compliance_error"]["worst"] == pytest.approx(0, abs=1e-6)
    assert "Best of 2" in cli("score sets.npy --run {}", run.path).out
    with pytest.raises(rg.InputError, match="4 designs for the run's 5"):
        run.score(true[:4])


def test_floating_material_is_more_or_less_than_one_piece():
    assert not has_floating_material(np.eye(4))
    assert has_floating_material(np.diag([1, 0.5, 1, 1]))
    assert has_floating_material(np.zeros((4, 4)))


def test_a_trained_run_is_not_grown_without_training(run, tmp_path):
    copy = shutil.copytree(run.path, tmp_path / "copy")
    with pytest.raises(rg.InputError, match="discard its models"):
        rg.sweep(run.config, copy, settings={"sweep.train": 30}, train=False)


def test_optimize_takes_a_row_for_each_design(cli, tmp_path):
    (tmp_path / "rows.csv").write_text("volume,angle\n0.4,-90\n0.6,-45\n")
    found = cli("optimize --elements 12x6 --params rows.csv --out a.npz --json").json["results"]
    alone = rg.optimize(rg.mbb_beam((12, 6)), 0.6, settings={"loads.force.angle": -45})
    assert [record["volume_fraction"] for record in found] == pytest.approx([0.4, 0.6], abs=1e-3)
    assert found[1]["compliance"] == pytest.approx(alone.compliance)


def test_an_ill_posed_sample_fails_alone(tmp_path):
    run = rg.sweep(out=tmp_path, settings=SWEEPS["sobol"] | {"sweep.test": 0, "model.steps": 1})
    found = run.geo2sol(np.ones((2, 6, 12)), parameters={"loads.force.magnitude": [1, 0]})
    assert found.faults == [(), (rg.Fault.ILL_POSED,)]


def test_a_random_run_answers_for_each_samples_own_problem(random_run):
    path, stored = random_run.path / "designs.h5", random_run.designs
    found = random_run.geo2sol(path, "compliance", tolerance=0)
    np.testing.assert_allclose(found.response, stored["compliance"], rtol=1e-4)
    made = random_run.sol2geo(path, refine=False)
    assert [outcome.config.problem for outcome in made.outcomes] == [own.config.problem for own in found.outcomes]
    with pytest.raises(rg.InputError, match="none of its own"):
        random_run.geo2sol(stored["density"])
    with pytest.raises(rg.InputError, match="random"):
        rg.properties(random_run)


def test_another_problem_never_takes_the_runs_grey_start(random_run, monkeypatch):
    monkeypatch.setattr(random_run, "family", replace(random_run.family, grey_steps=12))
    found = random_run.design(0.5, problem=rg.cantilever((16, 8)), settings={"optimizer.projection": True})
    assert "from grey" not in str(found.notes)


def test_another_grid_is_optimized_in_full_and_other_loads_are_learned(random_run):
    found = random_run.design(0.5, problem=rg.cantilever((20, 8)))
    assert "domain.elements was not varied" in found.notes[0]
    assert found.compliance == pytest.approx(rg.optimize(rg.cantilever((20, 8)), 0.5).compliance)
    assert not random_run.family.unlearned(rg.read_config(rg.cantilever((16, 16))), with_volume=True)


def test_growing_keeps_the_property_models(data, tmp_path):
    folder = shutil.copytree(data / "run-v1", tmp_path / "run")
    before = rg.properties(folder).stored
    rg.sweep(folder, folder, settings={"sweep.train": 12})
    assert (rg.load(folder).count, rg.properties(folder).stored) == (13, before)


def test_a_setting_without_effect_is_refused():
    with pytest.raises(rg.InputError, match="no effect"):
        rg.read_config(None, {"sweep.random.loads": [2, 2]})
    with pytest.raises(rg.InputError, match="given twice"):
        rg.optimize(None, 0.4, parameters={"volume": [0.3, 0.6]})
