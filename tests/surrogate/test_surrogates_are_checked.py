"""The queries on a trained run. No answer leaves unchecked, and none is wrong in silence."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from support.textbook import distance
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import rrae_gpu as rg
from rrae_gpu.problem.qoi import QOIS, extract
from rrae_gpu.surrogate import designing
from rrae_gpu.surrogate.refinement import refine

TEST = 26  # a test design
# Of the surrogate alone. The checked answer cannot show them, since FE replaces any larger error.
RAW_ERRORS = {"max-stress": 0.01, "peak-stress": 0.01, "compliance": 0.01, "line": 0.05, "field": 0.1}


def true_response(run, density, qoi):
    found = rg.analyze(run.config, np.asarray(density, float)[None])
    return extract(qoi, [run.config.problem], found.von_mises, found.compliance)[0]


def test_the_surrogate_beats_the_nearest_design_and_refinement_beats_both(run):
    scores = run.metrics["scores"]
    for task in ("rrae geometry", "rrae field", "geo2sol field", "sol2geo field", "sol2geo compliance"):
        assert scores[task]["surrogate"]["error"] < scores[task]["nearest"]["error"]
    assert scores["sol2geo field refined"]["response"]["error"] < 0.5 * scores["sol2geo field"]["response"]["error"]


def test_a_score_is_equation_20_on_the_test_designs(run):
    designs = {name: values[run.designs["is_test"]] for name, values in run.designs.items()}
    error = distance(run.geo2sol(designs["density"], check=False).response, designs["von_mises"])
    assert run.metrics["scores"]["geo2sol field"]["surrogate"]["error"] == pytest.approx(error, rel=1e-4)


def test_the_default_line_is_the_diagonal_and_another_can_be_given():
    field = np.arange(16.0).reshape(1, 4, 4)
    for line, expected in ((None, [0, 5, 10, 15]), ([[0, 0.5], [4, 0.5]], [12, 13, 14, 15])):
        config = rg.read_config({"domain": {"elements": [4, 4]}, "qoi": {"line": line}})
        assert extract("line", [config.problem], field, None)[0].tolist() == expected


@pytest.mark.parametrize("qoi", QOIS)
def test_both_directions_for_every_quantity(cli, run, qoi):
    np.save("design.npy", run.designs["density"][TEST])
    true = true_response(run, np.load("design.npy"), qoi)
    assert cli(f"geo2sol {{}} design.npy --qoi {qoi} --out response.npy", run.path).code == 0
    assert np.load("response.npy").shape == true.shape
    raw = cli(f"geo2sol {{}} design.npy --qoi {qoi} --no-check --out raw.npy", run.path)
    assert (raw.code, distance(np.load("raw.npy"), true) <= RAW_ERRORS[qoi]) == (0, True), distance(
        np.load("raw.npy"), true
    )
    assert distance(np.load("response.npy"), true) <= 0.05
    np.save("target.npy", true)
    outcome = cli(f"sol2geo {{}} target.npy --qoi {qoi} --out found.npy --json", run.path)
    mismatch = distance(true_response(run, np.load("found.npy"), qoi), true)
    assert outcome.code == 0
    assert outcome.result["mismatch"] == pytest.approx(mismatch, abs=1e-6)
    assert mismatch < 0.02


def test_a_notched_design_gets_its_fe_stress(cli, run):
    design = run.designs["density"][TEST].astype(float)
    design[-1, 5:7] = 0
    np.save("notched.npy", design)
    checked = cli("geo2sol {} notched.npy --out checked.npy --json", run.path)
    raw = cli("geo2sol {} notched.npy --out raw.npy --no-check --json", run.path)
    assert (checked.code, checked.result["source"], raw.result["source"]) == (0, "fe", "surrogate")
    assert "FE answer" in checked.err
    assert distance(np.load("checked.npy"), true_response(run, design, "field")) < 1e-8
    assert distance(np.load("raw.npy"), np.load("checked.npy")) > 0.05


def test_the_reported_error_is_the_surrogates_and_decides_the_source(run):
    design = run.designs["density"][TEST]
    true, raw = true_response(run, design, "field"), run.geo2sol(design, check=False).response
    error = max(distance(raw, true), abs(raw - true).max() / np.quantile(true, 0.95))
    for tolerance, source, expected in ((1.01 * error, "surrogate", raw), (0.99 * error, "fe", true)):
        found = run.geo2sol(design, tolerance=tolerance)
        assert (found.source, found.surrogate_error) == (source, pytest.approx(error))
        np.testing.assert_allclose(found.response, expected, rtol=1e-9, atol=1e-12)


def test_a_training_design_gets_the_surrogates_answer(run):
    assert run.geo2sol(run.designs["density"][10]).source == "surrogate"


def test_a_design_from_another_problem_is_said_to_be(run, tmp_path):
    made = rg.save(rg.optimize(run.config, settings={"loads.force.magnitude": 10}), tmp_path / "ten.npz")
    assert "differ in loads.force.magnitude" in run.geo2sol(made.out).notes[-1]


def test_a_cut_design_has_no_load_path(cli, run):
    design = run.designs["density"][TEST].copy()
    design[:, 15:17] = 0
    np.save("cut.npy", design)
    outcome = cli("geo2sol {} cut.npy --out stress.npy", run.path)
    assert outcome.code == 3
    assert "no load path" in outcome.err
    assert Path("stress.npy").exists()


def test_a_target_out_of_reach_gives_the_closest_design_and_the_range(cli, run):
    outcome = cli("sol2geo {} 1 --qoi compliance --out a.npy --json", run.path)
    low, high = outcome.result["reachable_range"]
    assert outcome.code == 3
    assert (low, high) == pytest.approx(run.designs["compliance"][[23, 0]], rel=1e-5)
    assert true_response(run, np.load("a.npy"), "compliance") == pytest.approx(low, rel=0.02)
    assert not run.sol2geo(0.05 * run.designs["von_mises"][TEST]).ok


def test_the_tolerance_decides_whether_a_target_is_met(run):
    target = run.designs["von_mises"][TEST]
    mismatch = run.sol2geo(target, refine=False).mismatch
    assert run.sol2geo(target, refine=False, tolerance=1.01 * mismatch).ok
    assert run.sol2geo(target, refine=False, tolerance=0.99 * mismatch).faults == (rg.Fault.TARGET_MISSED,)


def test_refinement_keeps_no_design_without_a_load_path(run):
    """The target is that of a cut bar, so the best match of all would be cut too."""
    bar, start = rg.cantilever((12, 2), loads={"force": {"y": [0, 2], "angle": 0}}), np.ones((1, 2, 12))
    start[..., 5] = 0.07
    found = refine(torch.tensor(start), torch.tensor([1e7]).double(), "compliance", [bar], run.backend)
    assert found.min() < 0.07
    assert rg.analyze(bar, found).ok


def test_a_start_that_ten_steps_cannot_mend_is_optimized_in_full(run, monkeypatch):
    monkeypatch.setattr(designing, "decode", lambda *_: 1 - run.designs["density"][[0]].astype(float))
    found = run.design(0.3)
    assert "steps were not enough" in found.notes[0]
    assert found.compliance == pytest.approx(rg.optimize(run.config, 0.3).compliance)


def test_a_scalar_target_stays_near_the_family(run):
    found = run.sol2geo(float(run.designs["compliance"][TEST]), "compliance")
    assert found.volume_fraction == pytest.approx(run.designs["volume_fraction"][TEST], abs=0.01)


def test_a_result_does_not_depend_on_its_batch(run):
    stack = run.designs["density"][[3, TEST, 17]]
    alone, together = (run.geo2sol(designs, check=False).response for designs in (stack[1], stack))
    np.testing.assert_allclose(together[1], alone, rtol=1e-6, atol=1e-9)
    targets = run.designs["von_mises"][[3, TEST]]
    np.testing.assert_allclose(run.sol2geo(targets).density[1], run.sol2geo(targets[1]).density, atol=1e-5)


def test_tensors_go_in_and_come_out(run):
    design = torch.tensor(run.designs["density"][TEST], requires_grad=True)
    run.geo2sol(design, "compliance", check=False).response.backward()
    assert design.grad.abs().sum() > 0


def test_design_meets_its_volume_and_nears_the_optimum(run):
    volumes = [0.35, 0.47, 0.62]
    found, best = run.design(volumes), rg.optimize(run.config, volumes)
    np.testing.assert_allclose(found.volume_fraction, volumes, atol=1e-3)
    assert (found.iterations <= 10).all()
    assert (found.compliance <= 1.01 * best.compliance).all()


def test_what_was_never_learned_is_optimized_in_full_or_refused(cli, run):
    outcome = cli("design {} --volume 0.2 --out a.npy --json", run.path)
    assert "outside the trained range" in outcome.err
    assert outcome.result["compliance"] == pytest.approx(rg.optimize(run.config, 0.2).compliance)
    refused = cli("geo2sol {} a.npy --out b.npy --no-check --set loads.force.angle=-45", run.path)
    assert refused.code == 2
    assert "loads.force.angle was not varied" in refused.err


def test_design_under_a_limit(cli, run):
    limit = float(run.designs["compliance"][12])
    found = cli(f"design {{}} --max compliance={limit} --out a.npy --json", run.path).result
    assert max(found["compliance"], found["as_made"]["compliance"]) <= limit
    assert found["volume_fraction"] == pytest.approx(run.designs["volume_fraction"][12], abs=0.02)


def test_generated_designs_are_new_checked_and_seeded(cli, run):
    first, again, other = (run.generate(6, seed=seed) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first.density, again.density)
    assert distance(other.density, first.density) > 0.01
    np.testing.assert_allclose(first.compliance, rg.analyze(run.config, first.density).compliance)
    assert first.ok.all()
    path = run.generate(5, between=(8, 11))
    assert distance(path.density[[0, -1]], run.designs["density"][[8, 11]]) < 0.02
    assert (run.generate(2, qoi="line").mismatch < 0.05).all()
    assert cli("generate {} --count 6 --out sheet.png", run.path).code == 0
    assert np.prod(Image.open("sheet.png").size) > 6 * 32 * 16


def test_the_maps_take_the_load_that_was_varied(tmp_path):
    vary = {"optimizer.volume_fraction": [0.4, 0.6], "loads.force.magnitude": [1, 3]}
    tables = {"domain": {"elements": [16, 8]}, "sweep": {"train": 32, "test": 0, "vary": vary}}
    run = rg.sweep(tables, tmp_path, settings={"model.steps": 60})
    design = run.designs["density"][[5, 5]]
    found = run.geo2sol(design, "compliance", check=False, parameters={"magnitude": [1.4, 2.8]}).response
    assert found[1] / found[0] == pytest.approx(4, rel=0.1)
    rg.save(run.design(0.5, settings={"loads.force.magnitude": 2.0}), tmp_path / "a.npz")
    unit = rg.check(rg.mbb_beam((16, 8)), tmp_path / "a.npz").compliance
    assert rg.check(run, tmp_path / "a.npz").compliance == pytest.approx(4 * unit)


def test_a_seed_reproduces_a_run_and_a_reloaded_model_its_output(run, tmp_path):
    def outputs(name, seed):
        trained = rg.train(
            shutil.copytree(run.path, tmp_path / name), seed=seed, settings={"model.steps": 20}, overwrite=True
        )
        answers = [
            one.geo2sol(run.designs["density"][TEST], check=False).response for one in (trained, rg.load(trained.path))
        ]
        np.testing.assert_array_equal(*answers)
        return answers[0]

    first = outputs("a", 5)
    np.testing.assert_array_equal(outputs("b", 5), first)
    assert not np.array_equal(outputs("c", 6), first)


def test_the_paper_recipe_and_an_automatic_rank(cli):
    small = "--elements 13x9 --set sweep.train=10 --set sweep.test=2 --set model.steps=6"
    outcome = cli(f"sweep {small} --recipe paper --set model.line_rank=auto --out run")
    assert outcome.code == 0
    assert "paper recipe" in outcome.out
    assert f"Chose rank {rg.load('run').metrics['ranks']['line']} for line" in outcome.err


def test_the_report_is_self_contained_and_has_its_baselines(run):
    page = (run.path / "report.html").read_text(encoding="utf-8")
    assert not re.findall(r'(?:src|href)="(?!data:|#)', page)
    assert {int(number) for number in re.findall(r"Figure (\d+)", page)} == set(range(4, 14))
    assert all(word in page for word in ("Nearest", "POD interp.", "Kernel regression", "One step", "By the clock"))
    assert ">Paper<" not in page  # this is not the paper's study


def test_tensorboard_reads_the_logs(run):
    events = EventAccumulator(str(run.path / "tensorboard")).Reload()
    assert {"change/design 0", "geometry/loss", "field/singular value 1"} <= set(events.Tags()["scalars"])
    assert {"density/design 0", "geometry/reconstruction"} <= set(events.Tags()["images"])
    assert len(events.Scalars("compliance/design 0")) == run.designs["iterations"][0]
