"""A trained run in real Chromium: every figure, note and file belongs to the design that is shown."""

import signal

import numpy as np
import pytest
from support.browsing import download, picture, saved, serving, settle, shown, stroke, type_in

import rrae_gpu as rg

VOLUME = "optimizer.volume_fraction"


@pytest.fixture
def page(visit, trained):
    return visit(trained)


def cut(page):
    stroke(page, "erase", (16, 17), (16, -1))


def assert_is_out_of_date(page):
    assert page.inner_text("#status").startswith("Out of date")
    assert "Checked" not in page.inner_text("#verdict") and "As made" not in page.inner_text("#verdict")
    for selector in ("#compliance", "#stress"):
        assert float(page.locator(selector).evaluate("own => getComputedStyle(own).opacity")) < 0.5


def assert_page_equals_check(page, path=None):
    checked = rg.check(None, path or download(page, "npz"))
    for name in ("compliance", "volume_fraction", "peak_stress"):
        assert shown(page, name) == pytest.approx(getattr(checked, name), rel=1e-9)
    return checked


def test_a_cut_is_out_of_date_while_the_server_is_paused(page, trained):
    assert page.inner_text("#name").startswith("<img") and "Checked by FE" in page.inner_text("#status")
    trained.process.send_signal(signal.SIGSTOP)
    try:
        cut(page)
        assert_is_out_of_date(page)
        assert page.get_attribute("body", "aria-busy") == "true"
    finally:
        trained.process.send_signal(signal.SIGCONT)
    assert not assert_page_equals_check(page).ok and "No load path" in page.inner_text("#status")


def test_a_stopped_server_loses_no_work(visit):
    with serving("--elements", "32x16") as server:
        page = visit(server)
    cut(page)
    settle(page)
    assert_is_out_of_date(page)
    assert "does not answer" in page.inner_text("#status") and page.is_visible("#retry")
    page.click("#downloads [value=npz]")
    settle(page)
    assert "nothing was made" in page.inner_text("#errand")
    with serving("--elements", "32x16", port=server.address.rpartition(":")[2]):
        page.reload()
        settle(page)
        assert "No load path" in page.inner_text("#status")


@pytest.mark.parametrize("action", ["#compares", "#downloads [value=npz]", "#polish"])
def test_what_is_asked_during_a_slow_search_is_about_its_answer(page, run, action):
    held, downloads, wanted = [], [], round(float(run.designs["compliance"][20]), 1)
    page.route("**/inverse", lambda route: held.append(route))
    page.on("download", lambda event: downloads.append(event))
    page.fill("#wanted", str(wanted))
    with page.expect_request("**/inverse"):
        page.click("#inverse button")
    page.click(action)
    assert_is_out_of_date(page)
    held[0].continue_()
    page.locator("#remark", has_text="Polished" if action == "#polish" else f"a compliance of {wanted:g}").wait_for()
    assert shown(page, "compliance") == pytest.approx(wanted, rel=0.1 if action == "#polish" else 0.02)
    if "npz" in action:
        assert_page_equals_check(page, saved(downloads[0] if downloads else page.wait_for_event("download")))
    if action == "#compares":
        assert "% overall" in page.inner_text("#surrogate_error")


def test_work_can_be_undone_and_survives_a_reload_and_a_right_click(page):
    first = shown(page, "compliance")
    stroke(page, "add", (10, 8), (20, 8))
    drawn = shown(page, "compliance")
    stroke(page, "erase", (16, 17), (16, -1), button="right")
    assert shown(page, "compliance") == drawn < first
    page.press("#sliders [type=range]", "ArrowLeft")
    nudged = shown(page, "compliance")
    page.keyboard.press("Control+z")
    assert shown(page, "compliance") == drawn != nudged
    page.reload()
    assert shown(page, "compliance") == drawn
    for button, expected in (("#undo", first), ("#redo", drawn), ("#redo", nudged), ("#reset", first)):
        page.click(button)
        assert shown(page, "compliance") == expected


def test_values_can_be_typed_and_a_fast_drag_skips_to_its_end(page):
    type_in(page, VOLUME, 0.3517)
    assert shown(page, "volume_fraction") == pytest.approx(0.3517, abs=1e-5)
    sent = []
    page.on(
        "request", lambda request: "decode" in request.url and sent.append(request.post_data_json["values"][VOLUME])
    )
    page.locator("#sliders [type=range]").evaluate(
        """slider => { for (let step = 0; step <= 50; step++) {
            slider.value = 0.3 + step * 0.006;
            slider.dispatchEvent(new Event("input"));
        } }"""
    )
    assert shown(page, "volume_fraction") == pytest.approx(0.6, abs=1e-4)
    assert sent == [0.3, 0.6]


def test_a_point_outside_the_trained_designs_says_so(page):
    page.click("#latent", position={"x": 2, "y": 2})
    volume = shown(page, "volume_fraction")
    assert "outside the trained designs, and unpolished" in page.inner_text("#remark")
    assert float(page.input_value(f"[name='{VOLUME}']")) == pytest.approx(volume, abs=1e-4)
    page.click("#latent")
    settle(page)
    assert "Decoded from the map" in page.inner_text("#remark")


def test_the_verdict_as_made_stays_with_its_design(page):
    type_in(page, VOLUME, 0.3)
    settle(page)
    page.locator("#radius").fill("1")
    stroke(page, "add", (31, 15), (31, 15))
    download(page, "stl")
    verdict = page.inner_text("#made")
    assert "loose" in verdict and "bad" in page.get_attribute("#made", "class")
    page.check("#compares")
    download(page, "png")
    assert page.inner_text("#made") == verdict
    cut(page)
    assert page.inner_text("#made") == ""
    page.click("#undo")
    assert page.inner_text("#made") == verdict


def test_a_small_window_is_steady_and_works_by_keyboard(visit, trained):
    page = visit(trained, 1024, 650)
    place, first = page.locator("#design").bounding_box(), shown(page, "compliance")
    page.check("[name=tool][value=erase]")
    plain = picture(page, "design")
    page.keyboard.press("Tab")
    page.focus("#design")
    assert picture(page, "design") != plain  # the brush shows at once
    for _ in range(7):
        page.keyboard.press("ArrowUp")
    page.focus("#polish")
    page.press("#design", "Space")
    assert shown(page, "compliance") > 2 * first  # so it was still at the top edge
    assert np.load(download(page, "npz"))["density"][0, 16] == 0
    cut(page)
    download(page, "dxf")
    assert page.locator("#design").bounding_box() == place
    assert page.evaluate("document.documentElement.scrollHeight <= innerHeight")


def test_a_waiting_polish_and_an_error_go_with_their_design(page, trained):
    first = shown(page, "compliance")
    trained.process.send_signal(signal.SIGSTOP)
    try:
        cut(page)
        for button in ("#polish", "#check", "#undo"):
            page.click(button)
    finally:
        trained.process.send_signal(signal.SIGCONT)
    assert shown(page, "compliance") == first and page.is_enabled("#redo")
    assert page.inner_text("#errand") == page.inner_text("#made") == ""


def test_two_tabs_keep_their_own_work(visit, trained):
    one, other = visit(trained), visit(trained)
    for page, volume in ((one, 0.4), (other, 0.6)):
        type_in(page, VOLUME, volume)
        settle(page)
    one.reload()
    assert shown(one, "volume_fraction") == pytest.approx(0.4, abs=1e-4)
