"""In Chromium: from a slider move to its drawn FE stress, and from a drag to its first and its settled design."""

import shutil
import sys

import numpy as np
from harness import CONFIGS

import rrae_gpu as rg

sys.path.append(str(CONFIGS.parent / "tests"))
from support.browsing import TO_CANVAS, serving, settle

# Times each input event: to the frame that draws its first figures, and to the one after the page has settled.
WATCH = """async (kind) => {
  const { state, isCurrent } = await import("./state.js"), usual = state.onChange;
  let timing = null;
  window.times = [];
  addEventListener(kind, ({ timeStamp }) => times.push((timing = { start: timeStamp })), true);
  state.onChange = () => {
    usual();
    const own = timing, stamp = (name) => requestAnimationFrame(() => (own[name] ??= performance.now() - own.start));
    if (own && isCurrent()) stamp("first");
    if (own && isCurrent() && state.news === null) stamp("settled");
  };
}"""
DRAGS = {
    "cantilever": (("--problem", "cantilever", "--elements", "120x64"), (120, 0), ((70, 0), (120, 64))),
    "bracket": ((CONFIGS / "bolted-bracket.toml",), (134, 40), ((90, 15), (135, 65))),
}


def _summary(page, names):
    times = [own for own in page.evaluate("times") if "settled" in own]
    return {"count": len(times)} | {
        f"{name}_{which}_ms": np.quantile([own[name] for own in times], share)
        for name in names
        for which, share in (("median", 0.5), ("p90", 0.9))
    }


def _slides(page):
    page.evaluate(WATCH, "input")
    for move in range(100):
        page.locator("#sliders [type=range]").fill(f"{0.1 + 0.8 * (0.618 * move % 1):.3f}".rstrip("0"))
        settle(page)
    return _summary(page, ["first"])


def _drags(page, start, area):
    """The load is held, and moved to 30 random places."""
    page.mouse.move(*page.evaluate(TO_CANVAS, start))
    page.mouse.down()
    page.evaluate(WATCH, "pointermove")
    for place in np.random.default_rng(0).uniform(*area, (30, 2)):
        page.mouse.move(*page.evaluate(TO_CANVAS, place.tolist()))
        settle(page)
    return _summary(page, ["first", "settled"])


def measure(device):
    from playwright.sync_api import sync_playwright

    rg.sweep(out="run", device=device)
    cases = {"slider": (("run",), _slides)}
    cases |= {name: (own[0], lambda page, own=own: _drags(page, *own[1:])) for name, own in DRAGS.items()}
    with sync_playwright() as driver:
        browser, figures = driver.chromium.launch(executable_path=shutil.which("chromium")), {}
        for name, (arguments, act) in cases.items():
            with serving(*arguments, "--device", device) as server, browser.new_page() as page:
                page.goto(server.address)
                settle(page)
                figures[name] = act(page)
    return figures
