"""Configs without a run, in real Chromium."""

import numpy as np
import pytest
from support.browsing import download, picture, serving, settle, shown, stroke, type_in

import rrae_gpu as rg

LABELS = """() => {
  window.labels = [];
  const draw = CanvasRenderingContext2D.prototype.fillText;
  CanvasRenderingContext2D.prototype.fillText = function (text, x, y, most) {
    const { width } = this.measureText(text);
    labels.push([text, x >= 0 && x + width <= this.canvas.clientWidth && width <= most]);
    draw.call(this, text, x, y, most);
  };
}"""
SURFACE = """() => {
  const { x, y, z, i, j, k, intensity } = document.querySelector(".orbit").data[0];
  const corner = (at) => [x[at], y[at], z[at]], centre = [0, 0, 0];
  let volume = 0;
  i.forEach((first, face) => {
    const [a, b, c] = [first, j[face], k[face]].map(corner);
    const term = (p, q, r) => a[p] * (b[q] * c[r] - b[r] * c[q]);
    const own = (term(0, 1, 2) + term(1, 2, 0) + term(2, 0, 1)) / 6;
    volume += own;
    for (const n of [0, 1, 2]) centre[n] += (own * (a[n] + b[n] + c[n])) / 4;
  });
  return { volume, centre: centre.map((own) => own / volume), front: Math.max(...z), peak: Math.max(...intensity) };
}"""


@pytest.fixture(scope="module")
def bracket(configs):
    with serving(configs / "bolted-bracket.toml", "--elements", "60x32") as server:
        yield server


def labels_after(page, action):
    page.evaluate(LABELS)
    action()
    settle(page)
    return dict(page.evaluate("labels"))


def test_an_edited_part_is_what_its_saved_config_optimizes_to(visit, bracket):
    page = visit(bracket)
    stroke(page, "move", (134, 40), (124, 25))
    stroke(page, "hole", (70, 40), (70, 40))
    settle(page)
    stroke(page, "move", (70, 40), (80, 50))
    type_in(page, "regions.hole_1.circle.2", 7)
    page.select_option("#item", "supports.upper")
    page.press("#design", "ArrowRight")
    type_in(page, "optimizer.volume_fraction", 0.4)
    regions = rg.read_config(download(page, "toml")).problem.regions
    assert [regions[name].circle for name in ("pin", "hole_1", "upper_bolt")] == [
        (124, 25, 6),
        (80, 50, 7),
        (18.5, 64, 5),
    ]
    assert shown(page, "compliance") == pytest.approx(rg.optimize("design.toml").compliance, rel=1e-9)
    page.select_option("#item", "regions.hole_1")
    page.click("#remove")
    assert "hole_1" not in rg.read_config(download(page, "toml")).problem.regions


def test_files_carry_the_values_that_were_set(visit, bracket, cli):
    page = visit(bracket)
    page.select_option("#item", "loads.towing")
    type_in(page, "loads.towing.angle", 65)
    assert cli(f"check {download(page, 'npz')} --json").result["compliance"] == pytest.approx(shown(page, "compliance"))
    made = cli(f"check {download(page, 'dxf')} --config design.toml --json").result
    assert float(page.inner_text("#made").split()[4]) == pytest.approx(made["peak_stress"], rel=0.02)
    assert rg.read_config("design.toml").problem.loads["towing"].angle == 65


def test_cases_units_and_labels_are_shown(visit, bracket):
    page = visit(bracket)
    found = rg.check(None, download(page, "npz"))
    assert page.inner_text("#governing").strip() == f"in {found.peak_case}"
    assert [page.inner_text(f"#{name}").split()[-1] for name in ("peak_stress", "max_displacement", "mass")] == [
        "MPa",
        "mm",
        "kg",
    ]
    worst, other = picture(page, "stress"), ({"hanging", "towing"} - {found.peak_case}).pop()
    labels = labels_after(page, lambda: page.select_option("#case", other))
    assert labels["hanging: 2500 N"] and labels["towing: 4000 N"] and picture(page, "stress") != worst
    stress = rg.analyze(found.configs[0].problem, found.density).case_von_mises[["hanging", "towing"].index(other)]
    assert float(page.inner_text("#peak").split()[1]) == pytest.approx(stress.max(), rel=1e-3)
    width = page.locator("#design").bounding_box()["width"]
    page.select_option("#panels", "design")
    assert page.locator("#design").bounding_box()["width"] > 1.9 * width


def test_an_impossible_edit_is_named_and_can_be_undone(visit, bracket):
    page = visit(bracket)
    first = shown(page, "compliance")
    type_in(page, "optimizer.volume_fraction", 0.01)
    settle(page)
    assert page.inner_text("#status").startswith("Out of date. A volume fraction of 0.01 is impossible")
    page.click("#undo")
    assert shown(page, "compliance") == first
    stroke(page, "hole", (134, 40), (134, 40))
    type_in(page, "regions.hole_1.circle.2", 30)
    page.reload()
    settle(page)
    assert page.inner_text("#status").startswith("Out of date")
    page.select_option("#item", "regions.hole_1")
    page.click("#remove")
    assert shown(page, "compliance") == first


def test_large_numbers_and_limits_are_readable(visit, configs):
    with serving(configs / "bridge.toml", "--elements", "80x20", "--set", "limits.as_made=false") as server:
        page = visit(server)
        labels = labels_after(page, lambda: type_in(page, "optimizer.volume_fraction", 0.45))
        assert all(labels.values()) and any(text.startswith("≥") and "×10" in text for text in labels)
        type_in(page, "limits.compliance", 0)
        settle(page)
        assert "A limit on compliance must be above zero" in page.inner_text("#status")
        type_in(page, "limits.compliance", limit := round(1.5 * shown(page, "compliance")))
        assert 0.9 * limit < shown(page, "compliance") <= limit and shown(page, "volume_fraction") < 0.45


def test_a_solid_is_shown_the_right_way_round_and_can_be_cut(visit):
    with serving("--problem", "cantilever", "--elements", "16x8x6", "--set", "loads.force.z=6") as server:
        page = visit(server)
        stroke(page, "move", (16, 0), (16, 2))
        settle(page)
        stroke(page, "erase", (0, 9.5), (16, 9.5))  # so that it is far from symmetric in y
        found, surface = rg.check(None, download(page, "npz")), page.evaluate(SURFACE)
        assert found.configs[0].problem.loads["force"].y == 2
        centres = np.broadcast_arrays(*found.configs[0].problem.grid.centres())
        assert surface["centre"] == pytest.approx([own[found.density > 0.5].mean() for own in centres], abs=0.25)
        assert surface["volume"] == pytest.approx((found.density > 0.5).sum(), rel=0.2)
        assert surface["peak"] == pytest.approx(found.max_stress, rel=1e-5)
        page.locator(".cut input").fill("0.5")
        assert page.evaluate(SURFACE)["front"] <= 3 < surface["front"]
