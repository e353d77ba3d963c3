"""The package as users get it, and the examples that the docs point to."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

import rrae_gpu as rg
from rrae_gpu.kernels import cpu
from rrae_gpu.kernels.dimensions import specialised
from rrae_gpu.solvers.multigrid import cg
from rrae_gpu.topopt.fused import update

ROOT = Path(__file__).parents[1]


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_an_install_from_a_git_url_runs_outside_the_checkout(tmp_path):
    """pip builds a wheel from the URL and installs that."""
    source, target = tmp_path / "source", tmp_path / "site"
    for name in ("rrae_gpu", "cli"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    for command in ("init", "add .", "-c user.name=test -c user.email=test@example.invalid commit -m all"):
        subprocess.run(["git", *command.split()], cwd=source, check=True, capture_output=True)
    python("-m", "pip", "install", "--no-deps", "--target", target, f"git+{source.as_uri()}")
    assert {path.name for path in target.iterdir() if "dist-info" not in path.name} == {"bin", "rrae_gpu"}
    packaged = {path.relative_to(target) for path in (target / "rrae_gpu").rglob("*")}
    assert {path.relative_to(source) for path in (source / "rrae_gpu").rglob("*")} <= packaged

    for entry in (cg.solve, update.optimize_design):  # lend it the compiled kernels, to save half a minute
        cpu._compile(specialised(entry, 2))
        original = Path(entry.__code__.co_filename)
        copy = target / original.relative_to(Path(rg.__file__).parents[1])
        shutil.copy2(original, copy)
        if (original.parent / "__pycache__").exists():
            shutil.copytree(original.parent / "__pycache__", copy.parent / "__pycache__", dirs_exist_ok=True)
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(target)}}
    script = "import importlib.util as u, rrae_gpu.cli as c; print(u.find_spec('cli'), c.__file__)"
    assert python("-c", script, **options).split() == ["None", str(target / "rrae_gpu/cli/__init__.py")]
    small = "--elements 12x6 --set sweep.train=5 --set sweep.test=1 --set model.steps=3"
    assert "physics recipe" in python(target / "bin/rrae-gpu", "sweep", *small.split(), **options)


def test_commands_import_only_what_they_need(tmp_path):
    script = """
import contextlib, sys
from rrae_gpu.cli.main import main
for command in ("--help", "optimize --elements 12x6 --out a.png --device cpu", "check a.png --device cpu"):
    with contextlib.suppress(SystemExit):
        main(command.split())
    print("loaded", sorted({"numpy", "torch", "matplotlib", "cupy"} & sys.modules.keys()))"""
    lines = [line for line in python("-c", script, cwd=tmp_path).splitlines() if line.startswith("loaded")]
    assert lines == ["loaded []", "loaded ['numpy']", "loaded ['numpy']"]


def test_a_query_does_not_import_torchs_compiler(run, tmp_path):
    script = """
import sys, rrae_gpu as rg
run = rg.load(sys.argv[1])
print(run.sol2geo(run.design(0.5).von_mises).ok, "torch._dynamo" in sys.modules)"""
    assert python("-c", script, str(run.path), cwd=tmp_path).split() == ["True", "False"]


def test_every_public_name_exists_and_is_documented():
    assert [name for name in rg.__all__ if not getattr(rg, name).__doc__] == []


@pytest.mark.parametrize("path", sorted((ROOT / "configs").glob("*.toml")), ids=lambda path: path.stem)
def test_an_example_sweeps_at_a_small_size(path, tmp_path):
    config = rg.read_config(path)
    domain, coarser = config.problem.domain, 2 if config.is_limited else 4  # those have small pins
    small = {"domain.elements": [side // coarser for side in domain.elements]}
    small |= {"domain.element_size": coarser * domain.element_size}
    small |= {"sweep.train": 3, "sweep.test": 1, "optimizer.filter_radius": 1.5}
    if config.is_limited:
        small |= {"limits.as_made": False, "sweep.vary": {"limits.peak_stress": [200, 260]}}
    if "resin" in path.stem:
        small["regions.pad.x"] = [60, 64]
    run = rg.sweep(path, tmp_path / "run", settings=small, train=False)
    assert run.columns["ok"].all(), run.records()
    rg.preview(path, tmp_path / "setup.png")
    assert len(Image.open(tmp_path / "setup.png").getcolors(10**6)) > 10


def test_names_from_a_config_stay_text_in_the_report(tmp_path):
    name = "<script>alert('$x^$')</script>"
    config = {
        "problem": "cantilever",
        "domain": {"elements": [8, 4], "units": name},
        "loads": {name: {"x": 8, "y": 4, "case": name}},
        "sweep": {"train": 4, "test": 1, "vary": {f"loads.{name}.magnitude": [1, 2]}},
        "model": {"steps": 2},
    }
    page = (rg.sweep(config, tmp_path).path / "report.html").read_text(encoding="utf-8")
    assert "<script>alert" not in page
    assert "&lt;script&gt;alert" in page
