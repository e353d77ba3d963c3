"""Every shell and Python example of the manual, unchanged and in its order. Two groups of pages run side by side."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import typer
from rrae_gpu.cli.main import app

import rrae_gpu as rg

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Servers have their own tests, and the benchmarks make and check the engine bracket at full size.
LEFT_OUT = ("explore", "--scheduler", "engine.stl")
ON_PARTS = ("limits", "properties", "solids", "tutorial")  # these use no file of the other pages


def examples():
    """The pages' Python blocks, and their `rrae-gpu` commands. Installing and benchmarking are left out."""
    for page in PAGES:
        group = pytest.mark.xdist_group("parts" if page.stem in ON_PARTS else "runs")
        for language, text in re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S):
            if language == "python":
                yield pytest.param(["-c", text], id=f"{page.stem}: Python", marks=group)
                continue
            for command in re.findall(r"(?:^|&& )rrae-gpu (.*)", text, re.M):
                words = shlex.split(command, comments=True)
                if not set(words) & set(LEFT_OUT):
                    yield pytest.param(
                        ["-m", "rrae_gpu.cli", *words], id=f"{page.stem}: {' '.join(words)}", marks=group
                    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """With the files that the pages ask their reader to bring."""
    folder, random = tmp_path_factory.mktemp("manual"), np.random.default_rng(0)
    shutil.copytree(ROOT / "configs", folder / "configs")
    (folder / "designs").mkdir()
    for number, design in enumerate(rg.optimize(rg.mbb_beam((30, 10)), np.linspace(0.3, 0.7, 10)).density):
        np.save(folder / f"designs/{number}.npy", design)
    rows = [f"{a},{b},0 0; 2 1.5; 4 0,{200 * a * b},{10 * b}" for a, b in random.uniform([4, 0.8], [5, 1], (40, 2))]
    for name, lines in (("structures.csv", rows), ("new.csv", rows[:3])):
        (folder / name).write_text("\n".join(["cell_size,wall,nodes,stiffness,strength", *lines]))
    (folder / "specimen.csv").write_text("Extension,Load\n(mm),(N)\n0,0\n0.05,700\n0.15,2100\n0.5,2200")
    return folder


@pytest.mark.manual
@pytest.mark.parametrize("arguments", list(examples()))
def test_an_example_runs(folder, arguments):
    done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("arguments", [case for case in examples() if case.values[0][0] == "-m"])
def test_a_commands_options_exist(arguments):
    name, *words = arguments[2:]
    assert typer.main.get_command(app).commands[name].make_context(name, words).params
