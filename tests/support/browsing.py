"""The explorer started as a user would start it, and what a user does on its page."""

import re
import subprocess
import sys
import zipfile
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

TO_CANVAS = """async (point) => {
  const { frame } = await import("./drawing.js"), { overview } = await import("./state.js");
  const canvas = document.getElementById("design"), { left, top } = canvas.getBoundingClientRect();
  const [x, y] = frame(canvas, overview.grid).toCanvas(point);
  return [left + x, top + y];
}"""


class Server(NamedTuple):
    address: str
    process: subprocess.Popen


@contextmanager
def serving(*arguments, port=0):
    command = [sys.executable, "-m", "rrae_gpu.cli", "explore", *map(str, arguments), "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Server(re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0], process)
        finally:
            process.kill()


def settle(page):
    page.locator("body[aria-busy=false]").wait_for()
    page.evaluate("new Promise(requestAnimationFrame)")


def shown(page, name):
    settle(page)
    return float(page.locator(f"#{name}").get_attribute("data-value"))


def type_in(page, key, value):
    page.locator(f"input[name='{key}']").first.fill(str(value))
    page.keyboard.press("Enter")


def stroke(page, tool, start, end, steps=8, button="left"):
    """From one place of the part to another."""
    page.check(f"[name=tool][value={tool}]")
    page.mouse.move(*page.evaluate(TO_CANVAS, start))
    page.mouse.down(button=button)
    page.mouse.move(*page.evaluate(TO_CANVAS, end), steps=steps)
    page.mouse.up(button=button)


def saved(download):
    """An archive is unpacked."""
    download.save_as(path := Path(download.suggested_filename))
    if path.suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            archive.extractall()
    return path


def download(page, extension):
    with page.expect_download() as event:
        page.click(f"#downloads [value={extension}]")
    saved(event.value)
    settle(page)
    return f"design.{extension}"


def picture(page, name):
    page.evaluate("new Promise(requestAnimationFrame)")
    return page.evaluate(f"document.getElementById('{name}').toDataURL()")
