"""Moves decoded designs toward their targets, by gradient descent through the FE solve."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from rrae_gpu.arrays import each_of, own_axes
from rrae_gpu.device import as_dtype, cpu_threads
from rrae_gpu.fem import responses
from rrae_gpu.fem.model import Accuracy, Model
from rrae_gpu.models.torch_state import map_with_one_thread_each, torch_defaults
from rrae_gpu.problem.definition import Problem
from rrae_gpu.problem.qoi import extract
from rrae_gpu.progress import progress_bar
from rrae_gpu.solvers.backend import Backend

GROUP_ELEMENTS = {"cpu": 64_000, "cuda": 1_000_000}  # refined together: in a core's cache, or within a GPU's memory
FEWEST_THREADS, THREAD_ELEMENTS = 4, 150_000  # further threads with less work each would only queue for Python's lock


@dataclass(frozen=True)
class Schedule:
    steps: int
    rate: float
    pull: float  # the weight of the squared relative distance from the start
    floor: float  # void is raised to this at first, so that it has a gradient
    tolerance: float  # of the solves on the way; the result is checked at full accuracy


# A field determines the design. A line or a scalar does not, so those stay close to the learned family.
SCHEDULES = {"field": Schedule(60, 0.1, 0.03, 0.02, 3e-3), "line": Schedule(30, 0.015, 0.01, 0.0, 1e-4)}
SCALAR_SCHEDULE = Schedule(30, 0.02, 0.003, 0.0, 1e-4)


class _Distance:
    """The squared distance of each sample from `wanted`, as a share of that."""

    def __init__(self, wanted: Tensor) -> None:
        self.wanted = wanted.reshape(len(wanted), -1)
        self.scale = 1 / self.wanted.square().sum(1).clamp(min=1e-30)

    def __call__(self, found: Tensor) -> Tensor:
        difference = found.reshape(len(found), -1) - self.wanted
        return torch.linalg.vecdot(difference, difference) * self.scale


class _Loss:
    """A field is also compared by its fourth root, under which lightly stressed material counts too."""

    def __init__(self, start: Tensor, target: Tensor, qoi: str, pull: float) -> None:
        self.from_start, self.from_target, self.pull = _Distance(start), _Distance(target), pull
        self.is_field, self.softening = qoi == "field", 1e-3 * each_of(target.reshape(len(target), -1).mean(1), target)
        self.from_root = _Distance(self._root(target) if self.is_field else target)

    def _root(self, stress: Tensor) -> Tensor:
        return (stress + self.softening).sqrt().sqrt()

    def __call__(self, achieved: Tensor, density: Tensor) -> Tensor:
        loss = self.from_target(achieved) + self.pull * self.from_start(density)
        return loss + self.from_root(self._root(achieved)) if self.is_field else loss


class _Descent:
    """torch's functional Adam, since its optimizer classes import the compiler, which outlasts refining a design.

    Each sample's gradient is taken relative to the size of its first one, so that one `eps` suits all of them.
    """

    def __init__(self, start: Tensor) -> None:
        self.mean, self.square, self.count = (
            torch.zeros_like(start),
            torch.zeros_like(start),
            start.new_zeros(()).float(),
        )
        self.size: Tensor | None = None

    def step(self, density: Tensor, gradient: Tensor, rate: float) -> Tensor:
        gradient, moved = gradient.nan_to_num(), density.clone()
        if self.size is None:
            self.size = gradient.abs().mean(own_axes(gradient), keepdim=True).clamp(min=1e-30)
        adam(
            [moved], [gradient / self.size], [self.mean], [self.square], [], [self.count], fused=True, amsgrad=False,
            beta1=0.8, beta2=0.95, lr=rate, weight_decay=0, eps=0.1, maximize=False,
        )  # fmt: skip
        return moved.clamp_(0, 1)


def _accuracy(problems: Sequence[Problem], target: Tensor, tolerance: float) -> Accuracy:
    """float32 is several times as fast. It needs moderate units, and displacements that do not dwarf the strains."""
    shape, sizes = problems[0].shape, [abs(problem.mesh.forces).max() for problem in problems]
    sizes += target.reshape(len(target), -1).amax(1).tolist()
    is_moderate = max(shape) ** 2 / min(shape) <= 3000 and min(sizes) > 1e-9 and max(sizes) < 1e12
    return Accuracy(tolerance, is_series=True, dtype="float32" if is_moderate else "float64")


def _refine_group(
    start: Tensor, target: Tensor, qoi: str, model: Model, advance: Callable[[int], None], stop: threading.Event
) -> tuple[Tensor, Tensor]:
    """The best iterates, and in which samples a solve failed on the way."""
    schedule = SCHEDULES.get(qoi, SCALAR_SCHEDULE)
    loss_of, descent = _Loss(start, target, qoi, schedule.pull), _Descent(start)
    density, best, least = start.clamp(min=schedule.floor), start, start.new_full((len(start),), torch.inf)
    start_norm, has_failed = (
        (start * start).sum(own_axes(start), keepdim=True),
        torch.zeros_like(least, dtype=torch.bool),
    )
    for step in range(1, schedule.steps + 1):
        if stop.is_set():
            break
        state = model.deform(model.with_regions(density.requires_grad_()))
        stress = None if qoi == "compliance" else responses.largest_over_cases(responses.case_von_mises(state))
        compliance = responses.compliance(state) if qoi == "compliance" else None
        loss = loss_of(extract(qoi, model.problems, stress, compliance), density)
        (gradient,), density, loss = torch.autograd.grad(loss.sum(), density), density.detach(), loss.detach()
        with torch.no_grad():
            is_sound = state.is_solved & ~responses.carried_by_void(state).any(1)
        has_failed |= ~state.is_solved | gradient.sum(own_axes(start)).isnan()
        is_better = (loss < least) & is_sound
        best, least = torch.where(each_of(is_better, best), density, best), torch.where(is_better, loss, least)
        density = descent.step(density, gradient, schedule.rate * math.cos(math.pi / 2 * step / schedule.steps) ** 2)
        # Stress is blind to a uniform loss of density, which clamping at 1 causes while the steps are long.
        if qoi == "field" and 2 * step <= schedule.steps:
            overlap = (start * density).sum(own_axes(start), keepdim=True).clamp(min=1e-9)
            density = (density * (start_norm / overlap)).clamp_(0, 1)
        advance(len(start))
    return best, has_failed


@torch_defaults()
def refine(start: Tensor, target: Tensor, qoi: str, problems: Sequence[Problem], backend: Backend) -> Tensor:
    """Adam on the pixels. Each sample keeps its best iterate that has a load path.

    A group keeps its solver from step to step. On a CPU it also keeps its core, so no core waits for another.
    """
    schedule = SCHEDULES.get(qoi, SCALAR_SCHEDULE)
    accuracy = _accuracy(problems, target, schedule.tolerance)
    # Copies, because tensors of inference mode take no gradient.
    start, target = (as_dtype(given.detach(), accuracy.dtype).clone() for given in (start, target))
    worthwhile = max(FEWEST_THREADS, start.numel() // THREAD_ELEMENTS)
    threads, stop = min(cpu_threads(), worthwhile) if backend.device == "cpu" else 1, threading.Event()
    room = backend.room(problems[0].shape, len(problems[0].case_names))
    size = max(1, min(GROUP_ELEMENTS[backend.device] // start[0].numel(), room // threads))
    count = min(len(start), threads * math.ceil(len(start) / (threads * size)))
    groups = [slice(rows[0], rows[-1] + 1) for rows in np.array_split(np.arange(len(start)), count)]

    def job(group: slice) -> Tensor:
        """A GPU takes all steps without a wait. Only a sample on which it stalled starts again, with direct solves."""
        model = Model(problems[group], backend, start, replace(accuracy, may_stall=True), is_one_group=True)
        best, has_failed = _refine_group(start[group], target[group], qoi, model, advance, stop)
        if backend.device == "cuda" and has_failed.any():
            rows = (group.start + has_failed.nonzero()[:, 0]).tolist()
            model = Model([problems[row] for row in rows], backend, start, accuracy, is_one_group=True)
            best = best.clone()
            best[has_failed] = _refine_group(start[rows], target[rows], qoi, model, lambda _: None, stop)[0]
        return best

    with progress_bar("Refining", len(start) * schedule.steps) as advance:
        try:
            return torch.cat(map_with_one_thread_each(job, groups, threads)).double()
        finally:
            stop.set()
