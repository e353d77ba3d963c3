"""Chooses the device and the solver path. A CUDA path is chosen only after it passes a self-test."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable
from functools import cache

from rrae_gpu.device import cuda_obstacle, has_nvidia_driver
from rrae_gpu.errors import DeviceError, InputError
from rrae_gpu.schema import nearest
from rrae_gpu.solvers.backend import METHODS, Backend

DEVICES = ("auto", "cpu", "cuda")
SOLVERS = ("auto", *METHODS)
SelfTest = Callable[[Backend], str | None]  # returns what went wrong, if anything

log = logging.getLogger(__name__)


@cache
def outcome_of(test: SelfTest, backend: Backend) -> str | None:
    try:
        return test(backend)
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


def choose_backend(test: SelfTest, device: str, solver: str, memory: int | str | None = None) -> Backend:
    """`auto` is multigrid at every size: on one huge design sparse-cg at best draws level, in far more memory."""
    for name, value, choices in (("device", device, DEVICES), ("solver", solver, SOLVERS)):
        if value not in choices:
            raise InputError(f"There is no {name} '{value}'; {nearest(str(value), choices)}")
    solver, size = "multigrid" if solver == "auto" else solver, parse_memory(memory)
    if device == "cuda" or (device == "auto" and has_nvidia_driver()):
        obstacle = cuda_obstacle()
        if obstacle is None:
            if (fault := outcome_of(test, Backend("cuda", solver))) is None:
                return Backend("cuda", solver, size)
            obstacle = f"The {solver} solver failed its self-test on CUDA ({fault})."
        if device == "cuda":
            raise DeviceError(f"CUDA cannot be used. {obstacle}")
        _warn_once(f"This machine has an NVIDIA driver, but the CPU will be used. {obstacle}")
    return Backend("cpu", solver, size)
