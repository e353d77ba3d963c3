"""Sweeps that are killed, run out of disk or memory, or are spread over workers give the same designs."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import h5py
import numpy as np
import pytest

import rrae_gpu as rg
from rrae_gpu.models import training
from rrae_gpu.runs import store, sweeping
from rrae_gpu.runs.folder import Folder
from rrae_gpu.runs.stored import StoredField
from rrae_gpu.solvers import backend
from rrae_gpu.solvers.multigrid.layout import TUNINGS

SETTINGS = {"domain.elements": [36, 18], "sweep.train": 40, "sweep.test": 4}
COMMAND = "sweep --no-train --elements 36x18 --set sweep.train=40 --set sweep.test=4 --out run"


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return rg.sweep(out=tmp_path_factory.mktemp("unbroken"), settings=SETTINGS, train=False, device="cpu")


def assert_same_designs(found, expected):
    assert found.designs.keys() == expected.designs.keys()
    for name, values in expected.designs.items():
        np.testing.assert_array_equal(found.designs[name], values)


def test_the_folder_holds_what_the_interface_promises(unbroken):
    with h5py.File(unbroken.path / "designs.h5") as file:
        assert file.attrs["format_version"] == 4
        assert file["density"].shape == file["von_mises"].shape == (44, 18, 36)
        assert file["converged"][()].all()
        assert file["is_test"][()].tolist() == [False] * 40 + [True] * 4
        np.testing.assert_allclose(file["optimizer.volume_fraction"][:40], np.linspace(0.1, 0.9, 40))
        np.testing.assert_allclose(file["volume_fraction"], file["optimizer.volume_fraction"], atol=1e-3)
        np.testing.assert_allclose(file["compliance"], rg.check(unbroken, file["density"][()]).compliance, rtol=1e-9)
    assert "max_iterations = 2000" in (unbroken.path / "config.toml").read_text()


@pytest.mark.parametrize("stop", [signal.SIGINT, getattr(signal, "SIGKILL", signal.SIGTERM)])
def test_a_stopped_sweep_resumes(cli, unbroken, stop):
    # The child finishes a few designs, and then waits to be stopped.
    script = """
import time
from rrae_gpu.runs import store
from rrae_gpu.cli.main import main
store.FLUSH_SECONDS, add = 0.2, store.Parts.add
store.Parts.add = lambda self, chunk: (add(self, chunk), time.sleep(0.3))
main()"""
    arguments = [sys.executable, "-c", script, *COMMAND.split(), "--device", "cpu"]
    child = subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True)
    while len(list(Path("run/parts").glob("part-*"))) < 2 and child.poll() is None:
        time.sleep(0.02)
    assert "Another process" in cli(COMMAND).err
    child.send_signal(stop)
    assert "Traceback" not in child.communicate()[1]
    assert "are done already" in cli(f"{COMMAND} --device cpu").err
    assert_same_designs(rg.load("run"), unbroken)
    assert not list(Path("run").rglob("part*"))


@pytest.mark.parametrize("writes", [0, 1, 2, 3, 4])
def test_a_full_disk_is_named_and_the_sweep_resumes(cli, monkeypatch, unbroken, writes):
    remaining = iter(range(writes))

    def fsync(descriptor):
        if next(remaining, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        outcome = cli(f"{COMMAND} --device cpu")
    assert outcome.code == 1
    assert "No space left" in outcome.err
    assert cli(f"{COMMAND} --device cpu").code == 0
    assert_same_designs(rg.load("run"), unbroken)
    assert not list(Path("run").rglob(".unfinished*"))


def test_interrupted_training_resumes_to_the_same_models(tmp_path, monkeypatch, unbroken):
    def train(name):
        return rg.train(tmp_path / name, settings={"model.steps": 12}, device="cpu")

    def count(optimizer_step):
        def step(self, *arguments):
            taken.append(1)
            if len(taken) == stop_at:
                raise KeyboardInterrupt
            return optimizer_step(self, *arguments)

        return step

    for name in ("whole", "broken"):
        shutil.copytree(unbroken.path, tmp_path / name)
    monkeypatch.setattr(training.torch.optim.Adam, "step", count(training.torch.optim.Adam.step))
    taken, stop_at = [], None
    expected, total = train("whole").surrogate.state_dict(), len(taken)
    taken, stop_at = [], 20
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(training, "CHECKPOINT_SECONDS", -1)
        train("broken")
    found = train("broken").surrogate.state_dict()
    assert len(taken) == total + 1
    assert all(found[name].equal(values) for name, values in expected.items())


def test_a_finished_sweep_only_prints_and_a_changed_one_is_refused(cli, unbroken):
    shutil.copytree(unbroken.path, "run")
    before = Path("run/designs.h5").stat().st_mtime_ns
    assert len(cli(f"{COMMAND} --json").json["results"]) == 44
    refused = cli(f"{COMMAND} --set material.penalty=4 --set optimizer.filter_radius=2")
    assert refused.code == 2
    assert "material.penalty, optimizer.filter_radius" in refused.err
    assert Path("run/designs.h5").stat().st_mtime_ns == before


def test_one_writer_at_a_time(unbroken):
    with Folder(unbroken.path).locked(), pytest.raises(rg.InputError, match="Another process"):
        rg.train(unbroken.path)


def test_designs_depend_on_neither_chunks_nor_threads(tmp_path, monkeypatch, unbroken):
    monkeypatch.setattr(sweeping, "ROUND", 7)
    monkeypatch.setattr(store, "FLUSH_BYTES", 50_000)
    monkeypatch.setattr(backend, "cpu_threads", lambda: 5)
    assert_same_designs(rg.sweep(out=tmp_path, settings=SETTINGS, train=False, device="cpu"), unbroken)


def test_a_sweep_larger_than_the_devices_memory_is_split_and_trains_from_disk(
    tmp_path, stand_in, monkeypatch, unbroken
):
    from rrae_gpu.runs import loading

    monkeypatch.setitem(TUNINGS, ("cuda", 2), TUNINGS["cpu", 2])  # for the same bits
    sizes, cuda = [], sys.modules["rrae_gpu.kernels.cuda"]
    monkeypatch.setattr(cuda, "launch", lambda *a, launch=cuda.launch: sizes.append(len(a[1])) or launch(*a))
    rg.optimize(rg.mbb_beam((2, 2)), device="cuda")  # the self-test
    sizes.clear()
    monkeypatch.setattr(loading, "to_torch", None)
    run = rg.sweep(out=tmp_path, settings=SETTINGS | {"model.steps": 3}, device="cuda", memory="800kB")
    assert max(sizes) == 1
    assert isinstance(run.family.training.samples["geometry"].source, StoredField)
    assert_same_designs(run, unbroken)


def test_bad_members_are_marked_and_left_out_of_training(cli):
    Path("part.toml").write_text(
        "[domain]\nelements = [12, 6]\n[regions.block]\nx = [0, 4]\nfill = 'solid'\n[sweep]\ntrain = 9\ntest = 0"
    )
    outcome = cli("sweep part.toml --set model.steps=3")
    assert outcome.code == 0
    assert "design 0: A volume fraction of 0.1 is impossible" in outcome.out
    assert rg.load("runs/part").family.training.numbers.tolist() == [3, 4, 5, 6, 7, 8]


def test_a_killed_dask_worker_costs_no_design(tmp_path, monkeypatch, unbroken):
    distributed, psutil = pytest.importorskip("distributed"), pytest.importorskip("psutil")
    delivered, add, once = [], store.Parts.add, threading.Lock()

    def add_and_kill(self, chunk):
        delivered.extend(chunk["index"].tolist())
        add(self, chunk)
        if once.acquire(blocking=False):
            psutil.Process(next(iter(client.run(os.getpid).values()))).kill()

    monkeypatch.setattr(store.Parts, "add", add_and_kill)
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        run = rg.sweep(out=tmp_path, settings=SETTINGS, train=False, scheduler=client, device="cpu")
    assert sorted(delivered) == list(range(44))
    assert_same_designs(run, unbroken)


def test_workers_start_a_local_cluster(cli, unbroken):
    pytest.importorskip("distributed")
    assert "2 Dask workers" in cli(f"{COMMAND} --workers 2 --device cpu --json").json["backend"]
    assert_same_designs(rg.load("run"), unbroken)
