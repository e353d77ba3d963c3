import re
from html import unescape
from pathlib import Path

import numpy as np
import pytest
from support.parts import CRANK

import rrae_gpu as rg
from rrae_gpu.report.tables import error_table

SMALL = {"problem": "cantilever", "domain": {"elements": [12, 6], "units": "mm", "element_size": 2.5}}
SIZES = "[...document.querySelectorAll('.card img')].map(own => [own.width / own.naturalWidth, own.height])"


def words(path):
    page = re.sub(r"<(script|style).*?</\1>", "", Path(path).read_text("utf-8"), flags=re.S)
    return " ".join(unescape(re.sub("<[^>]*>", " ", page)).split())


def test_a_dask_runs_report_has_its_set_up_and_names_every_failure(tmp_path):
    tables = SMALL | {"regions": {"pad": {"x": [0, 15], "fill": "solid"}}}
    tables["sweep"] = {"train": 120, "test": 2, "vary": {"optimizer.volume_fraction": [0.05, 0.9]}}
    run = rg.sweep(tables, tmp_path / "run", train=False, workers=1)
    text, failed = words(run.path / "report.html"), np.flatnonzero(~run.columns["ok"])
    assert len(failed) > 50 and f"{run.columns['ok'][:120].sum()} + 1 usable" in text
    for record, number in ((run.records()[number], number) for number in failed):
        assert re.search(rf"{re.escape(record['reason'])} [\d, ]*\b{number}\b", text)
    assert "Design 0 failed volume_fraction = 0.05" in text and "Design 121 volume_fraction = 0.9" in text
    for wanted in ("30 by 15 mm", "stress in MPa", "Support wall Fixes xy; x = 0", "Load force 1 N at -90°"):
        assert wanted in text


def test_a_sweep_whose_designs_all_fail_says_why(cli):
    found = cli("sweep --elements 12x6 --set sweep.train=4 --set optimizer.max_iterations=2 --out run")
    assert found.code == 2 and "report.html" in found.err
    assert "not converged after 2 iterations 0, 1, 2, 3" in words("run/report.html")


def test_stress_pictures_give_their_true_peaks_and_terms_are_spelt_out(run):
    text = words(run.path / "report.html")
    number, top, peak = re.search(r"train design (\d+) yellow: (\S+) or more true, up to (\S+)", text).groups()
    assert float(top) < float(peak) == pytest.approx(run.designs["von_mises"][int(number)].max(), rel=1e-3)
    for term in ("Rank Reduction Autoencoder", "Proper orthogonal", "Optimality criteria", "for Mechanical Design"):
        assert term in text


def test_a_row_that_loses_is_marked_so(run):
    metrics = run.metrics
    for task, measure, ours, theirs in (("geo2sol field", "error", 0.5, 0.0), ("geo2sol compliance", "r2", 2.0, 1.0)):
        metrics["scores"][task]["surrogate"][measure], metrics["scores"][task]["kernel"][measure] = ours, theirs
    table = error_table(metrics)
    lost, won = (list(metrics["scores"]).index(task) for task in ("geo2sol field", "geo2sol compliance"))
    assert (table.rows[lost][-1], table.marks[lost, 1]) == ("Kernel", "bad")
    assert (table.rows[won][-1], table.marks[won, 1]) == ("Ours", "good")


@pytest.mark.parametrize("elements", [[180, 30], [30, 90]])
def test_pictures_have_a_pixel_for_each_element_and_fit_the_screen(new_page, tmp_path, elements):
    tables = {"problem": "cantilever", "domain": {"elements": elements}, "sweep": {"train": 2, "test": 0}}
    run = rg.sweep(tables, tmp_path / "run", settings={"optimizer.stop_change": 0.1}, train=False)
    scales, heights = np.transpose(new_page((run.path / "report.html").as_uri(), 1280, 720).evaluate(SIZES))
    assert scales.min() >= 1 and heights.max() < 500


def test_nothing_scrolls_sideways_on_a_phone(new_page, run):
    page = new_page((run.path / "report.html").as_uri(), 360, 700)
    page.locator("canvas").wait_for()
    assert page.evaluate("[...document.querySelectorAll('*')].every(own => own.getBoundingClientRect().right <= 360)")


def test_a_parts_report_has_its_limits_reactions_and_convergence(tmp_path):
    found = rg.optimize(CRANK)
    limits = {"limits.peak_stress": 100, "limits.displacement": 5}
    judged = rg.save_report(rg.check(CRANK, found.density, settings=limits), tmp_path / "judged.html")
    made, text = judged.as_made, words(tmp_path / "judged.html")
    assert not judged.ok and "Failed As made, peak stress is" in text
    assert f"100 MPa {made.peak_stress:.4g} MPa {found.peak_stress:.4g} MPa {1 - made.peak_stress / 98:+.1%}" in text
    assert "main pivot 3000 N 1800 N" in text and "main out 0 N -1800 N" in text
    rg.save_report(found, tmp_path / "found.html")
    assert f"Converged after {found.iterations} iterations" in words(tmp_path / "found.html")
    with pytest.raises(rg.InputError, match="exists"):
        rg.save_report(found, tmp_path / "found.html")


def test_a_solids_report_draws_its_stress_without_the_internet(cli, new_page):
    command = "optimize --problem cantilever --elements 16x8x6 --out part.npz --report --json"
    made = cli(command).result["as_made"]
    page = new_page(Path("part.html").resolve().as_uri(), 1280, 720)
    page.locator(".orbit canvas").first.wait_for()
    assert page.evaluate("document.querySelector('.orbit').data[0].cmax") == pytest.approx(made["peak_stress"])
    Path("part.npz").unlink()
    assert "part.html" in cli(command).err and not Path("part.npz").exists()


def test_a_part_that_yields_is_not_called_passed(tmp_path):
    found = rg.optimize(SMALL | {"material": {"yield_stress": 0.01}})
    assert rg.save_report(found, tmp_path / "part.html").ok
    assert "Yields Its safety factor is only" in words(tmp_path / "part.html")


def test_a_random_runs_report_has_its_examples_supports_and_loads(tmp_path):
    run = rg.sweep(SMALL | {"sweep": {"problems": "random", "train": 3, "test": 0}}, tmp_path / "run", train=False)
    text = words(run.path / "report.html")
    assert "Support that fixes" in text and re.search(r"Load of \(.*?\) N (At|Centred on) \(", text)
