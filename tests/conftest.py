import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

os.environ.setdefault("OMP_NUM_THREADS", "1")  # the test processes already fill the cores

import hypothesis
import pytest
from rrae_gpu.cli.main import main
from support import strict_cupy

import rrae_gpu as rg
from rrae_gpu.device import cuda_obstacle
from rrae_gpu.solvers.selection import outcome_of
from rrae_gpu.surrogate import starts

hypothesis.settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=hypothesis.HealthCheck,
)
hypothesis.settings.load_profile("quick")

SOLVERS = ("multigrid", "sparse-cg")
SMALL = {"domain.elements": [32, 16], "sweep.train": 24, "sweep.test": 5}


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and (obstacle := cuda_obstacle()):
        pytest.skip(obstacle)


@pytest.fixture(scope="session", autouse=True)
def steady_clock():
    """On grids this small the race between the network's start and grey is close. Here the network always wins."""

    def race(*arguments):
        seconds = iter([1.0, 2.0])
        with mock.patch.object(starts, "_timed", lambda function: (function(), next(seconds))):
            return starts.race(*arguments)

    with mock.patch("rrae_gpu.runs.training.race", race):
        yield


@pytest.fixture
def stand_in(monkeypatch):
    outcome_of.cache_clear()
    yield strict_cupy.install(monkeypatch)
    outcome_of.cache_clear()


@pytest.fixture(params=["stand-in", pytest.param("gpu", marks=pytest.mark.cuda)])
def cupy(request):
    """The strict stand-in, and CuPy itself where there is a GPU."""
    if request.param == "gpu":
        return pytest.importorskip("cupy")
    if cuda_obstacle() is None:
        pytest.skip("this machine has a GPU")
    return request.getfixturevalue("stand_in")


@pytest.fixture(
    params=[
        pytest.param((kind, solver), id=f"{kind}-{solver}", marks=[pytest.mark.cuda] * (kind == "gpu"))
        for kind in ("cpu", "stand-in", "gpu")
        for solver in SOLVERS
    ]
)
def path(request):
    """Every device and solver, as keyword arguments."""
    kind, solver = request.param
    if kind == "stand-in":
        request.getfixturevalue("stand_in")
    return {"device": "cpu" if kind == "cpu" else "cuda", "solver": solver}


@pytest.fixture(scope="session")
def data():
    return Path(__file__).parent / "data"


@pytest.fixture(scope="session")
def configs():
    return Path(__file__).parents[1] / "configs"


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """A small trained run over the volume fraction. Tests must not change its folder."""
    settings = SMALL | {"sweep.vary": {"optimizer.volume_fraction": [0.3, 0.7]}}
    return rg.sweep(out=tmp_path_factory.mktemp("runs") / "beam", settings=settings, device="cpu")


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium on the PATH")
    with playwright.sync_playwright() as driver, driver.chromium.launch(executable_path=chromium) as launched:
        yield launched


@pytest.fixture
def new_page(browser):
    """Opens an address. A script's error fails the test, and so does a request to anywhere else."""
    problems, context = [], browser.new_context()

    def opened(address, width, height):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": height})
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("request", lambda own: own.url.startswith((address, "data:", "blob:")) or problems.append(own.url))
        page.goto(address)
        return page

    yield opened
    context.close()
    assert problems == []


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def result(self):
        (only,) = self.json["results"]
        return only


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command in a scratch folder. An uncaught error, which would be a traceback, fails the test."""
    monkeypatch.chdir(tmp_path)

    def call(text, *paths):
        capsys.readouterr()
        remaining = iter(paths)
        with pytest.raises(SystemExit) as stop:
            main([str(next(remaining)) if word == "{}" else word for word in text.split()])
        return Outcome(stop.value.code, *capsys.readouterr())

    return call
