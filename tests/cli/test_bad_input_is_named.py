"""Each mistake gets one message that names its cause, exit code 2, and leaves no file behind."""

import io
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

import rrae_gpu as rg

GRID = "[domain]\nelements = [12, 6]\n"
WALL = '[supports.wall]\nx = 0\nfix = "xy"\n'
TIP = "[loads.tip]\nx = 12\ny = 3\n"


def assert_refused(outcome, *causes):
    assert outcome.code == 2
    assert not outcome.out
    for cause in causes:
        assert cause in outcome.err


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (WALL, "There is no load"),
        (WALL + TIP + "magnitude = 0", "There is no load"),
        (WALL + "[loads.tip]\nx = 0\ny = 3", "loads.tip acts only in a direction that a support holds"),
        (WALL + TIP + "[regions.gap]\nx = [10, 12]", "loads.tip touches only void"),
        (WALL + TIP + "[regions.gap]\nx = [0, 2]", "supports.wall touches only void"),
        (WALL + TIP + "[regions.gap]\nx = [5, 7]", "cut a loaded piece off"),
        (TIP, "rigid-body motion"),
        (WALL.replace("xy", "x") + TIP, "slide in y"),
        (WALL + "y = 0\n" + TIP, "rotate"),
        (WALL + TIP.replace("12", "13"), "loads.tip lies outside the domain"),
        (WALL + "y = [-2, 3]\n" + TIP, "supports.wall lies outside the domain"),
        (WALL + TIP + "[regions.far]\ncircle = [50, 50, 2]", "regions.far covers no element"),
        (WALL + '[loads.pin]\nregion = "bolts"\n[regions.bolt]\ncircle = [6, 3, 2]', "did you mean 'bolt'"),
        (WALL + TIP + "[cases.wind]\nweight = 2", "no load has case = 'wind'"),
        ("[optimizer]\nvolume_fracton = 0.4", "did you mean 'volume_fraction'"),
        ("[optimiser]\nvolume_fraction = 0.4", "did you mean 'optimizer'"),
        ("[optimizer]\nvolume_fraction = 40", "optimizer.volume_fraction"),
        ("[optimizer]\nvolume_fraction = nan", "optimizer.volume_fraction"),
        ('[optimizer]\nfilter = "sensitivity"\nprojection = true', 'needs filter = "density"'),
        ('[regions.logo]\nmask = "missing.png"', "no file"),
        ("[material\n", "not valid TOML"),
    ],
)
def test_a_bad_config(cli, text, cause):
    Path("part.toml").write_text(GRID + text)
    assert_refused(cli("optimize part.toml --out a.npy"), cause)
    assert [path.name for path in Path().iterdir()] == ["part.toml"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("optimize --out a.npy --elements 60", "such as 60x20"),
        ("optimize --out a.npy --elements 0x5", "domain.elements"),
        ("optimize --out a.npy --problem mbbb", "did you mean 'mbb'"),
        ("optimize --out a.npy --filter blur", "optimizer.filter"),
        ("optimize --out a.npy --solver multigird", "did you mean 'multigrid'"),
        ("optimize --out a.npy --set penalty", "KEY=VALUE"),
        ("optimize --out a.npy --max max-stress=3", "Limit peak-stress"),
        ("optimize --out a.npy --max compliance=-1", "limits.compliance"),
        ("optimize --out a.npy --max compliance=9 --volume 0.5", "Leave out --volume"),
        ("optimize --out a.docx", ".npy"),
        ("optimize missing.toml --out a.npy", "missing.toml"),
        ("check missing.npy", "no file missing.npy"),
        ("check a.npy --problem mbb --config a.toml", "only one"),
        ("sweep --set optimizer.volume_fraction=0.4", "varies nothing"),
        ("import a.npy --out run", "--config or --problem"),
        ("train nowhere", "not a run folder"),
        ("sweep --memory lots", "--memory"),
        ("sweep --set sweep.train=2000000", "sweep.train"),
        ("sweep --set sweep.vary.loads.tip.y=[0,1]", "no config key"),
        ("sweep --set sweep.vary.model.seed=[0,1]", "cannot be varied"),
        ("sweep --workers 2 --scheduler tcp://127.0.0.1:1", "either"),
    ],
)
def test_a_bad_option(cli, command, cause):
    assert_refused(cli(command), cause)
    assert not list(Path().iterdir())


@pytest.mark.parametrize("value", [np.nan, np.inf, 255, -0.5])
def test_a_bad_density_is_named_by_its_cell(cli, value):
    design = np.ones((2, 4, 6))
    design[1, 2, 5] = value
    np.save("a.npy", design)
    assert_refused(cli("check a.npy"), "sample 1, row 2, column 5")


def test_a_drawing_needs_a_problem(cli):
    np.save("a.npy", np.ones((4, 6)))
    assert_refused(cli("export a.npy --out a.stl"), "--config")


def test_a_wrong_shape_says_what_was_expected(cli, run):
    np.save("a.npy", np.ones((32, 16)))
    assert_refused(cli("geo2sol {} a.npy --out b.npy", run.path), "(16, 32)", "transposed")
    np.save("a.npy", np.ones(31))
    assert_refused(cli("sol2geo {} a.npy --qoi line --out b.npy", run.path), "(32,)")
    assert_refused(cli("sol2geo {} 3 --qoi stres --out b.npy", run.path), "did you mean")


def test_a_run_without_models_says_what_to_do(cli):
    cli("sweep --no-train --elements 8x4 --set sweep.train=3 --set sweep.test=0 --out run")
    for command in ("design run --volume 0.5 --out a.npy", "generate run --out a.npy", "explore --run run"):
        assert_refused(cli(command), "rrae-gpu train run")


def test_nothing_is_replaced_without_overwrite(cli, run):
    Path("a.npy").write_text("mine")
    Path("folder").mkdir()
    Path("folder/report.html").write_text("mine")
    assert_refused(cli("optimize --elements 8x4 --out a.npy"), "--overwrite")
    assert_refused(cli("train {}", run.path), "--overwrite")
    assert_refused(cli("sweep --out folder --overwrite"), "not a run folder")
    assert Path("a.npy").read_text() == Path("folder/report.html").read_text() == "mine"
    assert cli("optimize --elements 8x4 --out a.npy --overwrite").code == 0
    assert np.load("a.npy").shape == (4, 8)


def test_a_pickle_is_never_loaded(cli):
    class Trap:
        def __reduce__(self):
            return Path.touch, (Path("sprung"),)

    np.save("a.npy", np.array([[Trap()] * 2] * 2))
    assert_refused(cli("check a.npy"), "a.npy")
    assert not Path("sprung").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="uses an address-space limit")
@pytest.mark.parametrize(
    "command", ["optimize --elements 100000x100000 --out a.npy", "check huge.npy", "check huge.h5", "check huge.png"]
)
def test_huge_claims_are_refused_before_allocating(tmp_path, command):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (10**5, 10**5)})
    (tmp_path / "huge.npy").write_bytes(header.getvalue())
    with h5py.File(tmp_path / "huge.h5", "w") as file:
        file.create_dataset("density", (10**5, 10**5), float, chunks=True)
    Image.new("1", (9000, 9000)).save(tmp_path / "huge.png")
    script = "import resource; resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9,) * 2)\n"
    script += "from rrae_gpu.cli.main import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", script, *command.split()], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 2
    assert "past the limit" in done.stderr


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: rg.analyze(3, np.ones((2, 2))), "Expected a problem"),
        (lambda: rg.analyze(rg.mbb_beam((2, 2)), [["a", "b"]] * 2), "real numbers"),
        (lambda: rg.analyze([rg.mbb_beam((2, 2))] * 2, np.ones((3, 2, 2))), "2 problems for 3 samples"),
        (lambda: rg.optimize([rg.mbb_beam((4, 2)), rg.mbb_beam((2, 4))], 0.5), "same number of elements"),
        (lambda: rg.optimize(rg.mbb_beam((4, 2)), 0.5, settings={"optimizer.radius": 2}), "filter_radius"),
    ],
)
def test_bad_arguments(call, cause):
    with pytest.raises(rg.InputError, match=cause):
        call()
