"""Chooses how a kernel runs on a workspace: with a team or a crew for each design, and with or without near memory."""

from __future__ import annotations

import importlib
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rrae_gpu.device import to_host
from rrae_gpu.kernels import crew
from rrae_gpu.kernels.dimensions import specialised
from rrae_gpu.solvers.multigrid import layout
from rrae_gpu.solvers.multigrid.workspace import Workspace

Kernel = Callable[..., None]
Example = Callable[[], Workspace]  # of two designs
EXAMPLE_SHAPES = {2: (127, 129), 3: (15, 17, 19)}  # about the smallest designs that a crew works on
EXAMPLE_MEMBERS = 3

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Mode:
    is_crew: bool
    is_near: bool

    def __str__(self) -> str:
        blocks = "several blocks for each design" if self.is_crew else "one block for each design"
        return f"{blocks} with the coarsest grid in {'shared' if self.is_near else 'global'} memory"


PLAIN = Mode(is_crew=False, is_near=False)
faults: dict[tuple[Kernel, Mode], str | None] = {}  # of the modes that have been tested on CUDA


def _executor(workspace: Workspace) -> Any:
    return importlib.import_module("rrae_gpu.kernels." + ("cuda" if workspace.is_on_cuda else "cpu"))


def _launch(workspace: Workspace, kernel: Kernel, mode: Mode, designs: np.ndarray, members: int) -> None:
    levels, executor = workspace.levels.copy(), _executor(workspace)
    levels[:, layout.IS_NEAR] = mode.is_near
    near_bytes = layout.near_bytes(levels) if mode.is_near else 0
    launch, tables = executor.launch, levels
    if mode.is_crew:
        launch, tables = executor.launch_crews, crew.shared(levels, members, designs)
    launch(kernel, workspace.work, workspace.state, workspace.info, workspace.xp.asarray(tables), near_bytes)


def _fault(kernel: Kernel, example: Example, mode: Mode) -> str | None:
    """What goes wrong when a kernel runs in this mode in place of the plain one, if anything."""
    plain, tried, designs = example(), example(), np.arange(2)
    _launch(plain, kernel, PLAIN, designs, 1)
    try:
        _launch(tried, kernel, mode, designs, EXAMPLE_MEMBERS)
        expected, found = to_host(plain.displacement()), to_host(tried.displacement())
    except Exception as error:  # compilers and drivers fail in many ways
        return f"{type(error).__name__}: {error}"
    difference = np.linalg.norm(found - expected) / np.linalg.norm(expected)
    if not difference < 1e-5:
        return f"its result is off by {difference:.1e}"
    # CG mends what a broken coarse solve spoils, but takes longer.
    steps, usual = (float(own.info[:, layout.CG_STEPS].sum()) for own in (tried, plain))
    return None if steps <= 1.1 * usual else f"it took {steps:.0f} CG steps, not {usual:.0f}"


def _passes(kernel: Kernel, example: Example, mode: Mode) -> bool:
    if (kernel, mode) not in faults:
        fault = faults[kernel, mode] = _fault(kernel, example, mode)
        if fault:
            log.warning("A slower path is used, since %s failed its self-test (%s).", mode, fault)
    return faults[kernel, mode] is None


def run(workspace: Workspace, kernel: Kernel, example: Example, due: np.ndarray | None = None) -> None:
    """Run `kernel` on every design, or at least on those that are `due`.

    On CUDA, any mode but the plain one must first pass a test on the small workspace that `example` makes.
    """
    kernel, executor, parts = specialised(kernel, workspace.dim), _executor(workspace), workspace.fine[crew.PARTS]
    due = np.arange(len(workspace.work)) if due is None else due
    members = executor.crew_size(parts, len(due)) if parts > 1 and len(due) else 1
    fits_near = layout.near_bytes(workspace.levels) <= executor.near_capacity()
    for is_crew in (True, False) if members > 1 else (False,):
        for is_near in (True, False) if fits_near else (False,):
            mode = Mode(is_crew, is_near)
            if mode == PLAIN or not workspace.is_on_cuda or _passes(kernel, example, mode):
                return _launch(workspace, kernel, mode, due, members)
