"""The explorer's server, started as a user would start it, and its page in real Chromium."""

import base64
import http.client
import re
import shutil
import socket
import subprocess
import sys

import numpy as np
import pytest
import trimesh

import rrae_gpu as rg

httpx = pytest.importorskip("httpx")
VOLUME = "optimizer.volume_fraction"
NAME = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def address(run, tmp_path_factory):
    folder = shutil.copytree(run.path, tmp_path_factory.mktemp("served") / (NAME if sys.platform != "win32" else "run"))
    command = [sys.executable, "-m", "rrae_gpu.cli", "explore", folder, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=folder) as server:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0]
        finally:
            server.terminate()


@pytest.fixture
def client(address):
    with httpx.Client(base_url=address, trust_env=False, timeout=60) as opened:
        yield opened


@pytest.mark.parametrize(
    ("route", "body", "status"),
    [
        ("parameters", {"parameters": {VOLUME: 5}}, 400),
        ("parameters", {"parameters": {"material.penalty": 2}}, 400),
        ("parameters", {"parameters": {VOLUME: "much"}}, 422),
        ("latent", {"point": [0]}, 422),
        ("drawing", {"parameters": {VOLUME: 0.5}, "density": "AAAA"}, 400),
        ("drawing", {"parameters": {VOLUME: 0.5}, "density": base64.b64encode(b"\xff" * 2048).decode()}, 400),
        ("download", {"parameters": {VOLUME: 0.5}, "density": "", "extension": "../x"}, 422),
        ("inverse", {"parameters": {VOLUME: 0.5}, "qoi": "compliance", "value": -1}, 422),
        ("drawing", {"parameters": {VOLUME: 0.5}, "density": "A" * 100_000}, 413),
    ],
)
def test_a_bad_request_gets_a_clear_reply_and_the_server_goes_on(client, route, body, status):
    reply = client.post(f"/api/{route}", json=body)
    assert reply.status_code == status
    assert len(reply.json()["detail"]) > 10
    assert client.post("/api/parameters", json={"parameters": {VOLUME: 0.5}}).json()["figures"]["ok"]


def test_foreign_hosts_origins_and_paths_are_refused(client, address):
    assert client.get("/", headers={"Host": "example.invalid"}).status_code == 403
    assert client.post("/api/latent", json={}, headers={"Origin": "http://example.invalid"}).status_code == 403
    for path in ("/config.toml", "/../app.py", "/session.py", "/docs"):
        connection = http.client.HTTPConnection(address.removeprefix("http://"))
        connection.request("GET", path)
        assert connection.getresponse().status == 404
        connection.close()


def test_a_port_in_use_is_named(cli, run):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        outcome = cli(f"explore {{}} --port {port}", run.path)
    assert outcome.code == 2
    assert f"Port {port} is already in use" in outcome.err


@pytest.fixture
def page(address):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium on the PATH")
    with playwright.sync_playwright() as driver, driver.chromium.launch(executable_path=chromium) as browser:
        page, problems = browser.new_page(viewport={"width": 1280, "height": 720}), []
        page.on("pageerror", problems.append)
        page.on("request", lambda request: address in request.url or problems.append(request.url))
        page.goto(address)
        settle(page)
        yield page
        assert problems == []


def settle(page):
    page.locator("body[aria-busy=false]").wait_for()


def shown(page, name):
    settle(page)
    return float(page.locator(f"#{name}").get_attribute("data-value"))


def drag(page, selector, start, end, steps=25):
    box = page.locator(selector).bounding_box()
    (x, y), (to_x, to_y) = ((box["x"] + a * box["width"], box["y"] + b * box["height"]) for a, b in (start, end))
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(to_x, to_y, steps=steps)
    page.mouse.up()
    settle(page)


def download(page, extension):
    with page.expect_download() as event:
        page.click(f"#downloads [value={extension}]")
    event.value.save_as(f"design.{extension}")
    return f"design.{extension}"


def assert_page_equals_check(page, cli, run):
    checked = cli(f"check {download(page, 'npy')} --run {{}} --json", run.path).result
    for name in ("compliance", "volume_fraction", "peak_stress"):
        assert shown(page, name) == pytest.approx(checked[name], rel=1e-9)
        assert float(page.inner_text(f"#{name}")) == pytest.approx(checked[name], rel=1e-3)
    return checked


def test_a_session_by_mouse(page, cli, run):
    assert page.inner_text("#name") in (NAME, "run")
    drag(page, "#sliders input", (0.5, 0.5), (0.9, 0.5))
    assert shown(page, "volume_fraction") == pytest.approx(float(page.input_value("#sliders input")), abs=1e-4)
    assert assert_page_equals_check(page, cli, run)["volume_fraction"] > 0.6

    drag(page, "#design", (0.5, 0.02), (0.5, 0.98))
    assert "no load path" in page.inner_text("#status")
    assert not assert_page_equals_check(page, cli, run)["ok"]

    wanted = round(float(run.designs["compliance"][9]), 1)
    page.fill("#wanted", str(wanted))
    page.click("#inverse button")
    assert shown(page, "compliance") == pytest.approx(wanted, rel=0.02)
    assert f"Requested {wanted:g}, achieved" in page.inner_text("#answer")
    assert_page_equals_check(page, cli, run)

    solid = trimesh.load(download(page, "stl"))
    assert solid.is_volume
    assert solid.volume == pytest.approx(rg.export(run, np.load("design.npy"), "own.stl").as_made["volume"], rel=1e-3)


def test_a_session_by_keyboard_in_a_laptop_window(page):
    def press(selector, *keys):
        page.focus(selector)
        for key in keys:
            page.keyboard.press(key)
        return shown(page, "compliance")

    first = shown(page, "compliance")
    assert press("#sliders input", "End") < first
    moved = press("#latent", "ArrowLeft", "ArrowLeft")
    erased = press("#design", "ArrowUp", "ArrowUp", "ArrowUp", "ArrowUp", "ArrowUp", "Space")
    assert erased > moved
    frames = []
    page.on("request", lambda request: frames.append(request.url))
    assert press("#polish", "Enter") < erased
    assert re.fullmatch(r"Polished with \d+ OC steps", page.inner_text("#status"))
    assert len(frames) > 3
    press("#compares", "Space")
    page.locator("#error").wait_for()
    assert page.evaluate("document.documentElement.scrollHeight <= innerHeight")


def test_a_fast_drag_drops_stale_requests_and_ends_on_its_last_position(page):
    sent = []
    page.on("request", lambda request: sent.append(request.post_data_json["parameters"][VOLUME]))
    page.locator("#sliders input").evaluate(
        """slider => { for (let step = 0; step <= 50; step++) {
            slider.value = 0.3 + step * 0.006;
            slider.dispatchEvent(new Event("input"));
        } }"""
    )
    assert shown(page, "volume_fraction") == pytest.approx(0.6, abs=1e-4)
    assert sent == pytest.approx([0.3, 0.6])
