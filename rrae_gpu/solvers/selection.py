"""Chooses the device and the solver path. A CUDA path is chosen only after it passes a self-test."""

from __future__ import annotations

import logging
import math
import re
from collections.abc import Callable
from functools import cache

from rrae_gpu.device import Array, cpu_threads, cuda_obstacle, has_nvidia_driver, is_on_cuda
from rrae_gpu.errors import DeviceError, InputError
from rrae_gpu.schema import nearest
from rrae_gpu.solvers.backend import METHODS, Backend

DEVICES = ("auto", "cpu", "cuda")
SOLVERS = ("auto", *METHODS)
SMALL_PER_CORE = 30_000  # elements
SelfTest = Callable[[Backend, int], str | None]  # of one dimension; returns what went wrong, if anything

log = logging.getLogger(__name__)


@cache
def outcome_of(test: SelfTest, backend: Backend, dim: int) -> str | None:
    try:
        return test(backend, dim)
    except Exception as error:  # compilers, drivers and missing libraries fail in many ways
        return f"{type(error).__name__}: {error}"


@cache
def _warn_once(message: str) -> None:
    log.warning(message)


def parse_memory(memory: int | str | None) -> int | None:
    """Bytes, from a number or from text such as 2GB or 512MiB."""
    if memory is None:
        return None
    match = re.fullmatch(r"(\d+\.?\d*(?:e\+?\d\d?)?)\s*(?:([kmgt])(i?))?b?", str(memory).strip().lower())
    count = float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " ") if match else 0
    if count < 1000:
        raise InputError(f"--memory takes a size with its unit, such as 500MB or 8GB, not '{memory}'.")
    return int(count)


def device_for(device: str, stack_shape: tuple[int, ...], given: Array = None) -> str:
    """Under `auto`, a few small designs stay on the CPU: a core is as fast as a block, and CUDA is slow to start.

    That does not hold if an array that is `given` is on the GPU already.
    """
    if device != "auto" or not has_nvidia_driver() or is_on_cuda(given) or getattr(given, "is_cuda", False):
        return device
    is_small = stack_shape[0] <= cpu_threads() and math.prod(stack_shape) <= SMALL_PER_CORE * cpu_threads()
    return "cpu" if is_small else device


def choose_backend(test: SelfTest, device: str, solver: str, memory: int | str | None, dim: int) -> Backend:
    """`auto` is multigrid at every size: on one huge design sparse-cg at best draws level, in far more memory."""
    for name, value, choices in (("device", device, DEVICES), ("solver", solver, SOLVERS)):
        if value not in choices:
            raise InputError(f"There is no {name} '{value}'; {nearest(str(value), choices)}")
    solver, size = "multigrid" if solver == "auto" else solver, parse_memory(memory)
    if device == "cuda" or (device == "auto" and has_nvidia_driver()):
        obstacle = cuda_obstacle()
        if obstacle is None:
            if (fault := outcome_of(test, Backend("cuda", solver), dim)) is None:
                return Backend("cuda", solver, size)
            obstacle = f"The {solver} solver failed its self-test on CUDA ({fault})."
        if device == "cuda":
            raise DeviceError(f"CUDA cannot be used. {obstacle}")
        _warn_once(f"This machine has an NVIDIA driver, but the CPU will be used. {obstacle}")
    return Backend("cpu", solver, size)
