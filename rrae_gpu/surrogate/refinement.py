"""Moves decoded designs toward their targets, by gradient descent through the FE solve."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.optim.adam import adam

from rrae_gpu.fem import responses
from rrae_gpu.fem.model import Accuracy, Model
from rrae_gpu.models.torch_state import torch_defaults
from rrae_gpu.problem.definition import Problem
from rrae_gpu.problem.qoi import extract
from rrae_gpu.progress import progress_bar
from rrae_gpu.solvers.backend import Backend

ON_THE_WAY = Accuracy(1e-3, is_series=True)  # the result is checked at full accuracy
EPS = 0.1


@dataclass(frozen=True)
class Schedule:
    steps: int
    rate: float
    pull: float  # the weight of the squared relative distance from the start
    floor: float  # void is raised to this at first, so that it has a gradient


# A field determines the design. A line or a scalar does not, so those stay close to the learned family.
SCHEDULES = {"field": Schedule(60, 0.1, 0.03, 0.02), "line": Schedule(30, 0.015, 0.01, 0.0)}
SCALAR_SCHEDULE = Schedule(30, 0.02, 0.003, 0.0)


class _Distance:
    """The squared distance of each sample from `wanted`, as a share of that."""

    def __init__(self, wanted: Tensor) -> None:
        self.wanted = wanted.reshape(len(wanted), -1)
        self.scale = 1 / self.wanted.square().sum(1).clamp(min=1e-200)

    def __call__(self, found: Tensor) -> Tensor:
        difference = found.reshape(len(found), -1) - self.wanted
        return torch.linalg.vecdot(difference, difference) * self.scale


class _Loss:
    """A field is also compared by its fourth root, under which lightly stressed material counts too."""

    def __init__(self, start: Tensor, target: Tensor, qoi: str, pull: float) -> None:
        self.from_start, self.from_target, self.pull = _Distance(start), _Distance(target), pull
        self.softening = 1e-3 * target.mean((1, 2), keepdim=True) if qoi == "field" else None
        self.from_root = None if self.softening is None else _Distance((target + self.softening).sqrt().sqrt())

    def __call__(self, achieved: Tensor, density: Tensor) -> Tensor:
        loss = self.from_target(achieved) + self.pull * self.from_start(density)
        return loss + self.from_root((achieved + self.softening).sqrt().sqrt()) if self.from_root else loss


class _Descent:
    """torch's functional Adam, since its optimizer classes import the compiler, which outlasts refining a design.

    Each sample's gradient is taken relative to its own typical size, so that one `eps` suits all of them.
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
        size = gradient.abs().mean((1, 2), keepdim=True).clamp(min=1e-30)
        self.size = size if self.size is None else self.size.lerp(size, LERP)
        adam(
            [moved], [gradient / self.size], [self.mean], [self.square], [], [self.count], fused=True, amsgrad=False,
            beta1=0.8, beta2=0.95, lr=rate, weight_decay=0, eps=EPS, maximize=False,
        )  # fmt: skip
        return moved.clamp_(0, 1)


LERP = 0.0


@torch_defaults()
def refine(start: Tensor, target: Tensor, qoi: str, problems: Sequence[Problem], backend: Backend) -> Tensor:
    """Adam on the pixels of all designs at once. Each sample keeps its best iterate that has a load path."""
    schedule = SCHEDULES.get(qoi, SCALAR_SCHEDULE)
    start, target = start.detach().clone(), target.detach().clone()  # tensors of inference mode take no gradient
    model, loss_of = Model(problems, backend, start, ON_THE_WAY), _Loss(start, target, qoi, schedule.pull)
    density, best, least = start.clamp(min=schedule.floor), start, torch.full_like(start[:, 0, 0], torch.inf)
    descent, start_norm = _Descent(start), (start * start).sum((1, 2), keepdim=True)
    with progress_bar("Refining", schedule.steps) as advance:
        for step in range(1, schedule.steps + 1):
            state = model.deform(model.with_regions(density.requires_grad_()))
            stress = None if qoi == "compliance" else responses.largest_over_cases(responses.case_von_mises(state))
            compliance = responses.compliance(state) if qoi == "compliance" else None
            loss = loss_of(extract(qoi, problems, stress, compliance), density)
            (gradient,), density, loss = torch.autograd.grad(loss.sum(), density), density.detach(), loss.detach()
            with torch.no_grad():
                is_sound = state.is_solved & ~responses.carried_by_void(state).any(axis=1)
            is_better = (loss < least) & torch.from_numpy(is_sound).to(loss.device)
            best, least = torch.where(is_better[:, None, None], density, best), torch.where(is_better, loss, least)
            density = descent.step(
                density, gradient, schedule.rate * math.cos(math.pi / 2 * step / schedule.steps) ** 2
            )
            # Stress is blind to a uniform loss of density, which clamping at 1 causes while the steps are long.
            if qoi == "field" and 2 * step <= schedule.steps:
                overlap = (start * density).sum((1, 2), keepdim=True).clamp(min=1e-9)
                density = (density * (start_norm / overlap)).clamp_(0, 1)
            advance(1)
    return best
