"""Machines with limits, notebooks, pipes, and torch in whatever state its user has left it."""

import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import rrae_gpu as rg
from rrae_gpu import memory
from rrae_gpu.models import training

BEAM = rg.mbb_beam((6, 4))


@pytest.fixture
def limits(monkeypatch, tmp_path):
    monkeypatch.setattr(memory, "OWN_CGROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "CGROUP_ROOT", tmp_path)
    memory._resident_limits.cache_clear()
    yield
    memory._resident_limits.cache_clear()


@pytest.mark.parametrize(
    ("line", "name"), [("0::/job/step", "job/memory.max"), ("4:memory:/job", "memory/job/memory.limit_in_bytes")]
)
def test_memory_is_sized_from_a_cgroups_limit(limits, tmp_path, line, name):
    (tmp_path / "cgroup").write_text(f"{line}\n")
    (tmp_path / name).parent.mkdir(parents=True)
    (tmp_path / name).write_text("1000\n")
    (tmp_path / "memory.max").write_text("max\n")
    assert memory.free_memory("cpu") == 0


@pytest.mark.parametrize("variable", ["SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU"])
def test_memory_is_sized_from_slurms_limit(limits, monkeypatch, variable):
    monkeypatch.setenv(variable, "1")
    assert memory.free_memory("cpu") == 0


@pytest.mark.skipif(sys.platform != "linux", reason="uses an address-space limit")
def test_memory_is_sized_from_ulimit():
    script = "import resource; resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9))\n"
    script += "from rrae_gpu.memory import free_memory; print(free_memory('cpu'))"
    assert 0 < int(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout) < 10**9


def test_a_local_cluster_leaves_the_environment_as_it_was(monkeypatch, tmp_path):
    pytest.importorskip("distributed")
    monkeypatch.delenv("OMP_NUM_THREADS")
    before = dict(os.environ)
    rg.sweep(BEAM, tmp_path, settings={"sweep.train": 2, "sweep.test": 0}, train=False, workers=1, device="cpu")
    assert dict(os.environ) == before


def test_a_script_without_a_main_guard_is_told_so(tmp_path):
    pytest.importorskip("distributed")
    (tmp_path / "study.py").write_text("import rrae_gpu as rg\nrg.sweep(rg.mbb_beam((6, 4)), train=False, workers=1)")
    done = subprocess.run([sys.executable, "study.py"], cwd=tmp_path, capture_output=True, text=True, timeout=100)
    assert 'under `if __name__ == "__main__":`' in done.stderr.splitlines()[-1]


def test_queries_work_under_inference_mode(run):
    target = run.designs["von_mises"][26]
    with torch.inference_mode():
        loaded = rg.load(run.path)
        found = loaded.sol2geo(torch.tensor(target))
    np.testing.assert_allclose(found.density, run.sol2geo(target).density, atol=1e-6)
    design = torch.tensor(run.designs["density"][3], requires_grad=True)
    loaded.geo2sol(design, "compliance", check=False).response.backward()
    assert design.grad.any()


def test_training_ignores_no_grad_and_the_default_dtype(run, tmp_path):
    def trained(name):
        copy = shutil.copytree(run.path, tmp_path / name)
        return rg.train(copy, settings={"model.steps": 3}, overwrite=True).metrics["scores"]["rrae field"]

    usual = trained("usual")
    torch.set_default_dtype(torch.float64)
    try:
        with torch.no_grad():
            assert trained("other") == usual
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.bool])
def test_tensors_of_any_type_are_checked(dtype):
    assert rg.check(BEAM, torch.ones(4, 6, dtype=dtype)).compliance == rg.check(BEAM, np.ones((4, 6))).compliance


def test_torch_func_grad_equals_backward_and_jacrev_is_refused():
    def stress(density):
        return rg.analyze(BEAM, density).von_mises.sum()

    density = torch.linspace(0.4, 0.9, 24, dtype=torch.float64).reshape(4, 6)
    found = torch.func.grad(stress)(density)
    with pytest.raises(rg.InputError, match=r"torch\.func\.grad"):
        torch.func.jacrev(stress)(density)
    torch.testing.assert_close(found, torch.autograd.grad(stress(density.requires_grad_()), density)[0])


def test_torchs_out_of_memory_error_is_one_message(cli, run, monkeypatch):
    monkeypatch.setattr(training, "progress_bar", lambda *_: torch.empty(2**60, dtype=torch.uint8))
    outcome = cli("train {} --overwrite", shutil.copytree(run.path, "run"))
    assert (outcome.code, "ran out of memory" in outcome.err) == (1, True)


def test_a_pipe_of_any_encoding_takes_the_scores(run):
    command = [sys.executable, "-m", "rrae_gpu.cli", "sweep", run.path / "config.toml", "--out", run.path]
    done = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1251"})
    assert (done.returncode, b"R? 0.9" in done.stdout) == (0, True)


def test_the_explorer_starts_inside_a_running_event_loop(run, monkeypatch):
    uvicorn, served = pytest.importorskip("uvicorn"), []

    async def serve_briefly(self):
        served.append(self.started)

    async def notebook_cell():
        rg.explore(run, port=0)

    monkeypatch.setattr(uvicorn.Server, "main_loop", serve_briefly)
    asyncio.run(notebook_cell())
    assert served == [True]


def test_the_readmes_first_command_installs_cupy():
    root = Path(__file__).parents[1]
    first = (root / "README.md").read_text("utf-8").split("```sh\n")[1]
    assert ',cuda13]"' in first
    assert 'cuda13 = ["cupy-cuda13x' in (root / "pyproject.toml").read_text()
