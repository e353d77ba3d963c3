"""`doctor`: versions, devices, and a self-test of every solver path."""

from __future__ import annotations

import platform
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib import metadata

from rrae_gpu.device import array_module, cpu_threads, cuda_obstacle, has_nvidia_driver
from rrae_gpu.outcomes import Record
from rrae_gpu.solvers.backend import METHODS, Backend
from rrae_gpu.solvers.selection import outcome_of
from rrae_gpu.topopt.selftest import optimizes_exactly, optimizing_backend

PACKAGES = ("rrae-gpu", "numpy", "scipy", "numba", "torch", "cupy-cuda12x", "cupy-cuda13x", "cupy", "distributed")


@dataclass(frozen=True)
class PathTest:
    device: str
    solver: str
    ok: bool | None  # None where the device is absent
    reason: str | None


@dataclass(frozen=True)
class Diagnosis:
    """What `doctor` found."""

    paths: tuple[PathTest, ...]
    versions: dict[str, str]
    cpu_threads: int
    nvidia_driver: bool
    gpus: list[str]
    auto: str  # the path that `--device auto` takes

    @property
    def ok(self) -> list[bool | None]:
        return [path.ok for path in self.paths]

    @property
    def records(self) -> list[Record]:
        return [dict(vars(path)) for path in self.paths]

    @property
    def summary(self) -> Record:
        return {name: value for name, value in vars(self).items() if name != "paths"}


def _versions() -> dict[str, str]:
    found = {"python": platform.python_version(), "system": platform.platform()}
    return found | {name: package.version for name in PACKAGES for package in metadata.distributions(name=name)}


def _tested(device: str) -> list[PathTest]:
    def fault_of(backend: Backend) -> str | None:
        flat, solid = (outcome_of(optimizes_exactly, backend, dim) for dim in (2, 3))
        return flat or (solid and f"in 3D, {solid}")

    faults = {solver: fault_of(Backend(device, solver)) for solver in METHODS}
    return [PathTest(device, solver, fault is None, fault) for solver, fault in faults.items()]


def doctor() -> Diagnosis:
    """Solve and optimize a tiny 2D and 3D problem on each device with each solver, and check the answers."""
    obstacle, gpus = cuda_obstacle(), []
    if obstacle:
        paths = _tested("cpu") + [PathTest("cuda", solver, None, obstacle) for solver in METHODS]
    else:
        with ThreadPoolExecutor(1) as pool:  # the first time, each device's kernels take a while to compile
            on_cpu, on_cuda = pool.submit(_tested, "cpu"), _tested("cuda")
        paths = on_cpu.result() + on_cuda
        runtime = array_module("cuda").cuda.runtime
        gpus = [runtime.getDeviceProperties(number)["name"].decode() for number in range(runtime.getDeviceCount())]
    return Diagnosis(tuple(paths), _versions(), cpu_threads(), has_nvidia_driver(), gpus, str(optimizing_backend()))
