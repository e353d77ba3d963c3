"""An old run stays until its replacement is whole, wherever the replacing stops."""

import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import filelock
import h5py
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import rrae_gpu as rg

TINY = "sweep --no-train --device cpu --elements 12x6 --set sweep.test=1 --out run"
OLD, NEW = f"{TINY} --set sweep.train=4", f"{TINY} --set sweep.train=6 --overwrite"


def files():
    return {path: path.read_bytes() for path in Path("run").iterdir() if path.is_file() and path.name != ".lock"}


class Killed(BaseException):
    pass


@pytest.mark.parametrize("command", [NEW, "import designs.npy --problem mbb --out run --overwrite"])
def test_a_kill_at_any_change_of_the_disk_leaves_one_whole_run(cli, monkeypatch, command):
    np.save("designs.npy", np.linspace(0.4, 1, 7)[:, None, None] * np.ones((6, 12)))
    cli(OLD)
    shutil.move("run", "old")
    counts, remaining = [], iter(())

    def mortal(function):
        def call(*arguments, **options):
            if next(remaining, None) is None:
                raise Killed
            return function(*arguments, **options)

        return call

    for changes in range(100):
        shutil.rmtree("run", ignore_errors=True)
        shutil.copytree("old", "run")
        remaining = iter(range(changes))
        try:
            with monkeypatch.context() as patch:
                for name in ("rename", "replace", "rmdir"):
                    patch.setattr(os, name, mortal(getattr(os, name)))
                cli(command)
            break
        except Killed:
            run = rg.load("run")
            assert len(run.designs["density"]) == run.metrics["designs"]["train"] + run.metrics["designs"]["test"]
            assert Path("run/report.html").exists()
            counts.append(run.count)
    assert counts == sorted(counts)
    assert set(counts) == {5, 7}
    assert not list(Path("run").glob(".replacement*"))


def test_an_interrupted_replacement_resumes(cli, monkeypatch):
    from rrae_gpu.runs import sweeping

    def full_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    cli(OLD)
    before = files()
    with monkeypatch.context() as patch:
        patch.setattr(sweeping, "write_designs", full_disk)
        assert cli(NEW).code == 1
    assert files() == before
    next(Path("run").rglob("part-*")).with_name("part-0123456789ab.h5").write_bytes(b"damaged")
    assert "(7 are done already)" in cli(NEW).err
    assert rg.load("run").count == 7


@pytest.mark.parametrize("command", [NEW, "import run/designs.h5 --problem mbb --out other --overwrite"])
def test_all_input_is_checked_first(cli, command):
    cli(OLD)
    before, outcome = files(), cli(f"{command} --set qoi.line=[[0,0],[99,0]]")
    assert (outcome.code, "qoi.line" in outcome.err, "Optimizing" in outcome.err) == (2, True, False)
    assert files() == before


@pytest.mark.parametrize("command", ["import old/designs.h5 --problem mbb --out run", OLD])
def test_a_users_copy_of_a_config_is_no_licence_to_write(cli, command):
    cli(OLD)
    shutil.move("run", "old")
    Path("run").mkdir()
    shutil.copy("old/config.toml", "run")
    Path("run/report.html").write_text("mine")
    before = files()
    assert cli(command).code == 2
    assert files() == before


def test_a_loaded_run_notices_that_its_folder_was_replaced(cli):
    cli(OLD)
    run = rg.load("run")
    cli(NEW)
    for use in (run.train, lambda: run.designs, lambda: rg.properties(run)):
        with pytest.raises(rg.InputError, match="Load it again"):
            use()
    assert rg.load("run").count == 7


@pytest.mark.skipif(sys.platform != "linux", reason="uses a limit on the size of files")
@pytest.mark.parametrize("command", [NEW, "export designs.npy --out a.h5"])
def test_a_disk_that_fills_within_hdf5_ends_in_exit_code_1(cli, command):
    cli(OLD)
    np.save("designs.npy", np.ones((300, 6, 12)))
    script = """
import resource
from rrae_gpu.formats import containers
from rrae_gpu.cli.main import main
def limited(path, mode, make=containers._Unfailing):
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
    return make(path, mode)
containers._Unfailing = limited
main()"""
    done = subprocess.run([sys.executable, "-c", script, *command.split()], capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].endswith(".h5: File too large.")
    assert rg.load("run").count == 5


@pytest.mark.parametrize("name", ["metrics.json", "models/surrogate.json", "models/properties.json"])
def test_an_empty_file_does_not_block_training_again(cli, name):
    cli(OLD)
    Path("run/models").mkdir()
    Path("run", name).write_text("")
    assert "scores" in cli("train run --overwrite --set model.steps=2 --json").json


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_a_run_opens_while_h5py_has_its_designs_open(cli, mode):
    cli(OLD)
    with h5py.File("run/designs.h5", "r") as file:
        np.testing.assert_array_equal(rg.load("run").designs["density"], file["density"])
    with h5py.File("mine.h5", "w") as file:
        file["density"] = np.ones((4, 6))
    with h5py.File("mine.h5", mode):
        assert cli("check mine.h5").code == 0


def test_without_flock_a_killed_run_says_how_to_go_on(cli, monkeypatch):
    def no_locks(*_, **__):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(filelock.FileLock, "acquire", no_locks)
    assert cli(OLD).code == 0
    Path("run/.lock-file").write_text("12345\nanother-node\n")
    assert "delete run/.lock-file" in cli(NEW).err
    Path("run/.lock-file").unlink()
    assert cli(NEW).code == 0


def test_tensorboard_gets_every_finished_design_in_order(run):
    points = EventAccumulator(str(run.path / "tensorboard")).Reload().Scalars("finished/compliance")
    assert [point.step for point in points] == list(range(run.count))
    np.testing.assert_allclose([point.value for point in points], run.columns["compliance"], rtol=1e-6)
