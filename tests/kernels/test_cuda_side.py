"""What can be shown about the CUDA path without a GPU, and the tests marked `cuda`, which need one."""

import os
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch
from support import strict_cupy, threads
from support.offline_cuda import compile_offline

import rrae_gpu as rg
from rrae_gpu import dlpack
from rrae_gpu.device import cuda_obstacle, to_host
from rrae_gpu.kernels import cpu
from rrae_gpu.kernels.dimensions import specialised
from rrae_gpu.solvers import direct, selection
from rrae_gpu.solvers.backend import Backend
from rrae_gpu.solvers.multigrid.cg import solve
from rrae_gpu.topopt import simp
from rrae_gpu.topopt.fused.update import optimize_design
from rrae_gpu.topopt.selftest import optimizing_backend

NO_CUDA_TORCH = "needs a CUDA build of torch, and a GPU"
NO_CUPY = 'needs CuPy, but no GPU: pip install -e ".[offline-cuda]"'


@pytest.mark.parametrize(
    ("entry", "dim", "architecture", "most_spilled"),
    [(optimize_design, 2, 75, 256), (optimize_design, 3, 90, 2048)],
)
def test_kernels_compile_within_a_blocks_resources(entry, dim, architecture, most_spilled):
    pytest.importorskip("cupy", minversion="14.3", reason=NO_CUPY)
    from rrae_gpu.kernels.cuda import STATIC_BYTES, THREADS

    build = compile_offline(specialised(entry, dim), architecture)
    assert build.binary.startswith(b"\x7fELF")
    assert 0 < build.registers * THREADS <= 65_536
    assert build.shared_bytes == STATIC_BYTES
    assert build.spilled_bytes <= most_spilled


def few_iterations(elements, **options):
    lift = {"x": "right", "y": "top", "angle": 60, "case": "up"}
    problem = rg.cantilever(elements, loads={"lift": lift}, regions={"hole": {"x": [2, 3], "y": [1, 2]}})
    return rg.optimize(problem, 0.5, device="cpu", **{"max_iterations": 3} | options).density


def on_executor(monkeypatch, launch):
    """Run the SIMP kernel, which includes the solver, through `launch`. The direct solve may not step in."""
    usual = cpu.launch

    def choose(entry, *arrays):
        return (launch if entry.__name__ == "optimize_design" else usual)(entry, *arrays)

    monkeypatch.setattr(cpu, "launch", choose)
    monkeypatch.setattr(direct, "solve_direct", lambda *_: pytest.fail("the kernel stalled"))


@pytest.mark.parametrize(
    ("elements", "options"), [((5, 3), {}), ((5, 3), {"projection": True}), ((4, 3, 1), {"max_iterations": 1})]
)
def test_kernels_on_real_threads_with_barriers(monkeypatch, elements, options):
    expected = few_iterations(elements, **options)
    on_executor(monkeypatch, threads.launch)
    np.testing.assert_allclose(few_iterations(elements, **options), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("elements", "options"),
    [
        ((37, 34), {"max_iterations": 2}),
        ((7, 10), {"projection": True, "projection_period": 1, "move_limit": 0.05}),
        ((9, 7, 5), {"max_iterations": 2}),
    ],
)
def test_the_generated_cuda_source_gives_the_cpus_design_in_any_thread_order_and_memory(
    monkeypatch, generated_kernel, elements, options
):
    monkeypatch.setattr(simp, "MOST_PER_LAUNCH", 1)  # after a small move, a launch starts on the last one's hierarchy
    expected, found = few_iterations(elements, **options), []
    for downward, capacity in ((False, 0), (False, 10**6), (True, 10**6)):
        with monkeypatch.context() as patch:
            patch.setattr(cpu, "near_capacity", lambda capacity=capacity: capacity)
            on_executor(patch, partial(generated_kernel(len(elements)), downward=downward))
            found.append(few_iterations(elements, **options))
    np.testing.assert_array_equal(found[1:], found[:2])
    np.testing.assert_allclose(found[0], expected, atol=1e-5)


def test_the_stand_in_is_strict(stand_in):
    array = stand_in.zeros(3)
    for misuse in (lambda: array + np.ones(3), lambda: np.ones(3) * array, lambda: np.asarray(array)):
        with pytest.raises(TypeError):
            misuse()


def test_the_stand_in_offers_nothing_that_cupy_lacks():
    cupy = pytest.importorskip("cupy", reason=NO_CUPY)
    assert [name for name in strict_cupy.FUNCTIONS if not hasattr(cupy, name)] == []
    assert [name for name in strict_cupy.ATTRIBUTES if not hasattr(cupy.ndarray, name)] == []
    assert hasattr(cupy.cuda.Stream, "from_external")
    assert hasattr(torch.cuda.Stream, "__cuda_stream__")


def test_a_torch_without_cuda_gets_a_host_copy(stand_in, monkeypatch):
    monkeypatch.setattr(stand_in.ndarray, "__dlpack_device__", lambda self: (2, 0))  # DLPack's code for CUDA
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert dlpack.to_torch(stand_in.ones(2)).tolist() == [1, 1]


def test_dlpack_shares_memory_both_ways(cupy):
    array = cupy.zeros((2, 3))
    if hasattr(cupy, "RawKernel") and not torch.cuda.is_available():
        pytest.skip(NO_CUDA_TORCH)
    tensor = dlpack.to_torch(array)
    tensor[1, 2] = 7
    assert to_host(array)[1, 2] == 7
    assert dlpack.to_torch(array).data_ptr() == tensor.data_ptr()


def test_dlpack_shares_host_memory_and_survives_negative_strides():
    array = np.arange(6.0).reshape(2, 3)
    assert np.shares_memory(dlpack.from_torch(dlpack.to_torch(array), "cpu"), array)
    assert dlpack.to_torch(array[::-1, ::-1])[0, 0] == 5


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason=NO_CUDA_TORCH)
def test_cuda_tensors_share_memory_and_give_the_cpus_gradient():
    density, gradients = torch.rand(3, 20, 30, dtype=torch.float64) * 0.8 + 0.2, []
    on_gpu = density.cuda()
    assert dlpack.from_torch(on_gpu, "cuda").data.ptr == on_gpu.data_ptr()
    for tensor in (density, on_gpu):
        with torch.cuda.stream(torch.cuda.Stream()):
            found = rg.analyze(rg.mbb_beam((30, 20)), tensor.requires_grad_(), device=tensor.device.type)
            assert found.von_mises.device == tensor.device
            gradients.append(torch.autograd.grad(found.von_mises.square().sum(), tensor)[0].cpu())
    torch.testing.assert_close(*gradients, rtol=1e-6, atol=1e-8)


def test_device_arrays_go_in_and_come_out(cupy, run):
    density = run.designs["density"][:2]
    on_device = rg.load(run.path, device="cuda")
    results = [
        (rg.analyze(run.config, cupy.asarray(density), device="cuda").von_mises, run.designs["von_mises"][:2]),
        (rg.check(run, cupy.asarray(density), device="cuda").von_mises, run.designs["von_mises"][:2]),
        (on_device.geo2sol(cupy.asarray(density)).response, run.geo2sol(density).response),
        (
            on_device.sol2geo(cupy.asarray(run.designs["compliance"][:2]), "compliance", refine=False).density,
            run.sol2geo(run.designs["compliance"][:2], "compliance", refine=False).density,
        ),
    ]
    for found, expected in results:
        assert isinstance(found, cupy.ndarray)
        np.testing.assert_allclose(to_host(found), expected, atol=1e-5)


def test_a_whole_sweep_on_the_device_trains_on_shared_memory(cupy, tmp_path, monkeypatch):
    from rrae_gpu.runs import loading

    handed_over = []
    monkeypatch.setattr(loading, "to_torch", lambda array: handed_over.append(array) or dlpack.to_torch(array))
    settings = {"domain.elements": [16, 8], "sweep.train": 14, "sweep.test": 2, "model.steps": 10}
    found = rg.sweep(out=tmp_path / "cuda", settings=settings, device="cuda")
    expected = rg.sweep(out=tmp_path / "cpu", settings=settings, device="cpu", train=False)
    assert [type(array) for array in handed_over] == [cupy.ndarray] * 2
    assert "CUDA" in found.metrics["backend"]
    np.testing.assert_allclose(found.columns["compliance"], expected.columns["compliance"], rtol=1e-3)
    assert found.design(0.5).ok
    assert len(rg.properties(found, device="cuda").scores) == 4


@pytest.mark.cuda
def test_a_gpus_designs_do_not_depend_on_their_chunks(tmp_path):
    settings = {"domain.elements": [36, 18], "sweep.train": 12, "sweep.test": 2, "model.steps": 3}
    whole = rg.sweep(out=tmp_path / "whole", settings=settings, device="cuda", train=False)
    split = rg.sweep(out=tmp_path / "split", settings=settings, device="cuda", memory="800kB")
    for name in ("density", "von_mises", "iterations"):
        np.testing.assert_array_equal(split.designs[name], whole.designs[name])


def test_doctor_passes_on_every_path(cupy):
    assert [record["ok"] for record in rg.doctor().records] == [True] * 4


@pytest.mark.parametrize("broken", [solve, optimize_design])
@pytest.mark.parametrize("fault", [None, RuntimeError("NVRTC cannot build it")])
def test_auto_takes_cuda_only_after_its_self_test(stand_in, monkeypatch, caplog, broken, fault):
    monkeypatch.setattr(selection, "has_nvidia_driver", lambda: True)
    assert optimizing_backend() == Backend("cuda", "multigrid")
    selection.outcome_of.cache_clear()
    selection._warn_once.cache_clear()
    cuda = sys.modules["rrae_gpu.kernels.cuda"]

    def launch(entry, *arrays, usual=cuda.launch):
        if entry.__name__ != broken.__name__:
            usual(entry, *arrays)
        elif fault:
            raise fault

    monkeypatch.setattr(cuda, "launch", launch)
    monkeypatch.setattr(selection, "SMALL_PER_CORE", 0)
    found = rg.optimize(rg.mbb_beam((12, 6)))
    assert (found.ok, found.backend) == (True, Backend("cpu", "multigrid"))
    assert "failed its self-test" in caplog.text
    with pytest.raises(rg.DeviceError, match="self-test"):
        optimizing_backend("cuda")


def test_auto_keeps_a_few_small_designs_on_the_cpu(stand_in, monkeypatch):
    monkeypatch.setattr(selection, "has_nvidia_driver", lambda: True)
    monkeypatch.setattr(selection, "cpu_threads", lambda: 2)
    beam, grey = rg.mbb_beam((12, 6)), np.full((6, 12), 0.5)
    found = [rg.optimize(beam, [0.5] * 2), rg.check(beam, grey), rg.optimize(beam, [0.5] * 3)]
    found += [rg.check(beam, stand_in.asarray(grey)), rg.check(None, np.ones((200, 400)))]
    assert [own.backend.device for own in found] == ["cpu", "cpu", "cuda", "cuda", "cuda"]


@pytest.fixture
def launches(stand_in, monkeypatch):
    """The kernels that are launched on a machine with a GPU and two cores."""
    cuda, seen = sys.modules["rrae_gpu.kernels.cuda"], []
    for module in ("solvers.selection", "runs.sweeping"):
        monkeypatch.setattr(f"rrae_gpu.{module}.has_nvidia_driver", lambda: True)
    monkeypatch.setattr(selection, "cpu_threads", lambda: 2)
    monkeypatch.setattr(cuda, "launch", lambda *given, launch=cuda.launch: seen.append(given[0]) or launch(*given))
    return seen


def test_auto_answers_small_queries_without_starting_cuda(run, launches, stand_in):
    loaded, designs = rg.load(run.path), run.designs["density"][:3]
    loaded.geo2sol(designs[0]), loaded.design([0.4, 0.5]), loaded.generate(2)
    loaded.sol2geo(run.designs["von_mises"][0], refine=False)
    assert launches == []
    for query in (lambda: loaded.geo2sol(designs), lambda: loaded.geo2sol(stand_in.asarray(designs[0]))):
        launches.clear(), query()
        assert launches


def test_small_queries_use_the_networks_as_they_are_now(launches, tmp_path):
    settings = {"domain.elements": [16, 8], "sweep.train": 8, "sweep.test": 0, "model.steps": 2}
    rg.sweep(out=tmp_path / "run", settings=settings, train=False)
    assert launches == []
    run, answers = rg.sweep(out=tmp_path / "run", settings=settings), []
    assert launches
    for change in (lambda: None, lambda: run.train(seed=1, overwrite=True), lambda: run.surrogate.apply(dampen)):
        change()
        answers.append(run.geo2sol(np.ones((8, 16)), check=False).response)
    assert not np.allclose(answers[0], answers[1])
    assert not np.allclose(answers[1], answers[2])


def dampen(module):
    for weights in module.parameters(recurse=False):
        weights.data *= 0.5


def test_a_gpu_without_cupy_is_told_the_install_command(cli, monkeypatch):
    monkeypatch.setattr(selection, "has_nvidia_driver", lambda: True)
    monkeypatch.setattr(selection, "SMALL_PER_CORE", 0)
    monkeypatch.setitem(sys.modules, "cupy", None)
    command = "optimize --elements 12x6 --json --out"
    refused = cli(f"{command} a.npy --device cuda")
    assert refused.code == 2
    assert "pip install" in refused.err
    ran = cli(f"{command} b.npy")
    assert "CPU" in ran.json["backend"]
    assert "pip install" in ran.err


def test_cupy_without_a_driver_is_named(cli):
    pytest.importorskip("cupy", reason=NO_CUPY)
    if cuda_obstacle() is None:
        pytest.skip("this machine has a GPU")
    refused = cli("optimize --elements 12x6 --out a.npy --device cuda")
    assert refused.code == 2
    assert "driver" in refused.err
    assert [record["ok"] for record in cli("doctor --json").json["results"]] == [True, True, None, None]


def test_a_cpu_without_wide_vectors_gets_the_same_solve(tmp_path):
    script = "from rrae_gpu.fem.selftest import *; from rrae_gpu.kernels.simd import WIDTH\n"
    script += "print(WIDTH, solves_exactly(Backend('cpu', 'multigrid'), 2))"
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["8", "None"]
