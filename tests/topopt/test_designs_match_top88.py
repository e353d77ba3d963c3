"""Optimized designs against outside results, and the optimizer's own promises."""

import numpy as np
import pytest
from support import textbook
from support.textbook import distance

import rrae_gpu as rg
from rrae_gpu.solvers.backend import Backend
from rrae_gpu.topopt import simp


def test_the_papers_120_designs(data):
    top88 = np.load(data / "top88_sweep.npz")
    found = rg.optimize(volume_fraction=top88["volume_fraction"])
    np.testing.assert_allclose(found.compliance, top88["compliance"], rtol=1e-3)
    np.testing.assert_array_equal(found.iterations, top88["iterations"])
    assert found.ok.all()
    assert max(map(distance, found.density[top88["kept"]], top88["density"])) < 0.01


def test_stored_designs_give_their_compliance_and_stress(data, path):
    top88 = np.load(data / "top88_sweep.npz")
    found = rg.check(None, top88["density"], **path)
    np.testing.assert_allclose(found.compliance, top88["compliance"][top88["kept"]], rtol=1e-6)
    assert max(map(distance, found.von_mises, top88["von_mises"])) < 1e-4


def names(cases):
    return sorted({key.split("/")[0] for key in cases})


def assert_case_matches(cases, name, **path):
    preset, elements, volume, radius, kind = name.split("_")
    config = {"problem": preset, "domain": {"elements": elements}}
    found = rg.optimize(config, float(volume[1:]), filter=kind, filter_radius=float(radius[1:]), **path)
    history = cases[f"{name}/history"]
    assert distance(found.density, cases[f"{name}/density"]) < 0.01
    assert found.histories[0][-1, 0] == pytest.approx(history[-1], rel=1e-3)
    assert found.iterations == pytest.approx(len(history), rel=0.02)


@pytest.mark.parametrize("number", range(8))
def test_other_grids_filters_and_supports(data, number):
    cases = np.load(data / "top88_cases.npz")
    assert_case_matches(cases, names(cases)[number])


def test_every_path_follows_top88(data, path):
    cases = np.load(data / "top88_cases.npz")
    work = {name: cases[f"{name}/density"].size * len(cases[f"{name}/history"]) for name in names(cases)}
    assert_case_matches(cases, min(work, key=work.get), **path)


def test_two_load_cases_reach_topoptlabs_compliance():
    lift = {"x": "right", "y": "top", "angle": 90, "case": "up"}
    found = rg.optimize(rg.cantilever((60, 20), loads={"lift": lift}), 0.5, filter_radius=2.4)
    assert found.histories[0][-1, 0] == pytest.approx(510.373, abs=1e-3)


@pytest.mark.parametrize("kind", ["sensitivity", "density"])
@pytest.mark.parametrize("shape", [(3, 7), (7, 3)])
def test_both_filters_equal_a_brute_force_sum(path, shape, kind):
    start = np.random.default_rng(0).uniform(0.3, 0.7, shape)
    found = rg.optimize(
        rg.mbb_beam(shape[::-1]), 0.5, start=start, filter=kind, filter_radius=2.3, max_iterations=1, **path
    )
    np.testing.assert_allclose(found.density, textbook.oc_step(start, 0.5, 2.3, kind), atol=1e-5)


def test_the_step_next_to_a_hole_follows_finite_differences_and_meets_the_volume(path):
    problem = rg.mbb_beam((12, 8), regions={"hole": {"x": [4, 7], "y": [3, 6]}})
    void, start = np.zeros((8, 12), bool), np.random.default_rng(1).uniform(0.4, 0.6, (8, 12))
    void[2:5, 4:7] = True
    options = {"filter": "density", "filter_radius": 2.0, **path}
    step = rg.optimize(problem, 0.45, start=start, max_iterations=1, **options)
    np.testing.assert_allclose(step.density, textbook.oc_step(start, 0.45, 2.0, "density", void), atol=1e-5)
    final = rg.optimize(problem, 0.45, **options)
    assert final.volume_fraction == pytest.approx(0.45, abs=5e-4)
    assert not final.density[void].any()


@pytest.mark.parametrize("modulus", [1, 2.1e11])
@pytest.mark.parametrize("force", [1e-6, 1, 1e6])
def test_results_scale_exactly_with_load_and_modulus(force, modulus):
    unit = rg.optimize(rg.mbb_beam((30, 10)), 0.5)
    problem = rg.mbb_beam((30, 10), loads={"force": {"magnitude": force}}, material={"youngs_modulus": modulus})
    scaled = rg.optimize(problem, 0.5)
    np.testing.assert_array_equal(scaled.density, unit.density)
    assert scaled.compliance == pytest.approx(unit.compliance * force**2 / modulus, rel=1e-10)
    np.testing.assert_allclose(scaled.von_mises, unit.von_mises * force, rtol=1e-8, atol=1e-12 * force)


def test_a_member_grows_back_through_exact_zeros(path):
    beam = rg.mbb_beam((30, 10))
    best = rg.optimize(beam, 0.5)
    start = best.density.copy()
    start[:, 12:17] = 0
    found = rg.optimize(beam, 0.5, start=start, **path)
    assert found.ok
    assert found.compliance < 1.05 * best.compliance


def test_a_capped_run_is_marked_and_its_figures_are_its_own(path):
    found = rg.optimize(rg.mbb_beam((20, 10)), 0.4, max_iterations=3, **path)
    assert (found.iterations, found.converged, found.ok) == (3, False, False)
    assert "not converged" in found.reason
    assert found.compliance == pytest.approx(textbook.solve(found.density, *textbook.mbb(10, 20))[1], rel=1e-8)


def test_a_batch_of_different_problems_equals_its_members(path):
    second_case = {"lift": {"x": "right", "y": "top", "angle": 90, "case": "up"}}
    problems = [rg.mbb_beam((18, 9)), rg.cantilever((18, 9), loads=second_case), rg.cantilever((18, 9))]
    together = rg.optimize(problems, [0.3, 0.5, 0.6], max_iterations=25, **path)
    for number, volume in enumerate([0.3, 0.5, 0.6]):
        alone = rg.optimize(problems[number], volume, max_iterations=25, **path)
        is_bitwise = path != {"device": "cuda", "solver": "sparse-cg"}  # cuSPARSE chooses its order of summation
        np.testing.assert_allclose(together.density[number], alone.density, rtol=0, atol=0 if is_bitwise else 1e-5)


def test_an_impossible_member_is_named_and_the_others_finish(path):
    problem = rg.mbb_beam((16, 8), regions={"block": {"x": [0, 8], "fill": "solid"}})
    found = rg.optimize(problem, [0.7, 0.3, 0.8], **path)
    assert found.ok.tolist() == [True, False, True]
    assert "0.3 is impossible" in found.reason[1]
    assert (found.density[0, :, :8] == 1).all()


def test_a_design_does_not_depend_on_the_length_of_a_launch(monkeypatch):
    usual = rg.optimize(rg.mbb_beam((30, 12)), 0.4)
    monkeypatch.setattr(simp, "MOST_PER_LAUNCH", 1)
    np.testing.assert_array_equal(rg.optimize(rg.mbb_beam((30, 12)), 0.4).density, usual.density)


def test_projection_gives_a_crisp_design_at_its_volume(path):
    def greyness(result):
        return (4 * result.density * (1 - result.density)).mean()

    problem, options = rg.cantilever((24, 12)), {"filter": "density", "filter_radius": 2.0}
    crisp = rg.optimize(problem, 0.5, projection=True, **options, **path)
    assert crisp.ok
    assert crisp.volume_fraction == pytest.approx(0.5, abs=5e-4)
    assert greyness(crisp) < 0.06 < 0.25 < greyness(rg.optimize(problem, 0.5, **options))


@pytest.mark.parametrize(
    "change",
    [
        {"optimizer.move_limit": 0.05},
        {"optimizer.stop_change": 0.1},
        {"optimizer.projection_beta": 2},
        {"optimizer.projection_period": 3},
        {"material.penalty": 2.5},
        {"material.void_modulus": 1e-3},
        {"material.poisson_ratio": 0.1},
    ],
)
def test_every_setting_has_an_effect(change):
    usual, other = (rg.optimize(rg.mbb_beam((20, 8)), projection=True, settings=s) for s in ({}, change))
    assert other.histories[0][:, 0].sum() != pytest.approx(usual.histories[0][:, 0].sum(), rel=1e-4)


def test_a_group_that_runs_out_of_memory_is_split(stand_in, monkeypatch):
    sizes, make = [], simp.FusedBatch

    def batch(jobs, backend):
        sizes.append(len(jobs))
        if len(jobs) > 2:
            raise MemoryError
        return make(jobs, backend)

    volumes, beam = np.linspace(0.3, 0.7, 7), rg.mbb_beam((12, 6))
    expected = rg.optimize(beam, volumes, device="cpu").density
    rg.optimize(beam, device="cuda")  # the self-test comes first
    monkeypatch.setitem(simp.FAST_PATHS, "multigrid", batch)
    np.testing.assert_array_equal(rg.optimize(beam, volumes, device="cuda").density, expected)
    assert sizes == [7, 3, 1, 2, 4, 2, 2]


def test_one_design_that_does_not_fit_is_named():
    def job(group):
        raise MemoryError

    with pytest.raises(rg.RraeError, match="30x20 does not fit"):
        Backend("cpu", "multigrid").groups(1, (20, 30), 1).run(job)
