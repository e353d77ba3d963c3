"""Forms designs on the grid: Adam on the augmented Lagrangian, while the projection grows steeper."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rrae_gpu.device import Array, cast, to_host
from rrae_gpu.fem.model import Accuracy, Model
from rrae_gpu.solvers.backend import Backend
from rrae_gpu.topopt.design_map import DesignMap, per_design
from rrae_gpu.topopt.jobs import Job, Progress, first_design
from rrae_gpu.topopt.limited.borders import border_shares
from rrae_gpu.topopt.limited.lagrangian import NAMES, Lagrangian, Measured

ACCURACY = Accuracy(1e-4, is_series=True, least_modulus=1e-7)
STEPS = 500
EXTRA_STEPS = 300  # at most, for a design that is still over a limit and will not be closed as made
SHAPED = 0.6  # of the way: where a start that is a design already joins
INNER_STEPS = 10  # between updates of the multipliers
BETAS, PENALTIES = (1, 12), (10, 300)  # at the first step and the last
RATE, LAST_RATE, EXTRA_RATE = 0.03, 0.02, 0.15  # the last two as shares of the first
MOMENTUM, MEMORY, FLOOR = 0.8, 0.95, 1e-2
AIM, MET = 0.985, 0.998  # of each limit


class FormingBatch:
    """A design that has stopped stays in the batch, where its solves cost nothing. `tightness` scales all limits."""

    def __init__(self, jobs: Sequence[Job], backend: Backend, tightness: float = 1.0) -> None:
        self.xp, problems = backend.xp, [job.problem for job in jobs]
        self.progress, self.iterations = np.full(len(jobs), Progress.RUNNING), np.zeros(len(jobs), int)
        self.logs: list[list[tuple[float, float]]] = [[] for _ in jobs]
        self.news, self.most_steps = "", np.array([job.settings.max_iterations for job in jobs])
        self.first_share = np.array([SHAPED if job.is_shaped else 0 for job in jobs])
        self.steps = np.round(STEPS * (1 - self.first_share))
        self.steps = np.where([job.is_polish for job in jobs], np.minimum(self.steps, self.most_steps), self.steps)
        self.is_closed_later = np.array([job.limits.as_made for job in jobs])
        self.progress[self.is_closed_later & [job.is_polish for job in jobs]] = (
            Progress.CAPPED
        )  # closing alone polishes
        self.least_extra = np.zeros(len(jobs), int)
        self.worst = np.zeros(len(NAMES))  # of the first design
        self.design = first_design(jobs, backend)
        self.design_map, self.densities = DesignMap(jobs, self.design), self.design.copy()
        self.mean, self.square = 0 * self.design, 0 * self.design
        model = Model(problems, backend, self.design, ACCURACY, is_one_group=True)
        self.lagrangian = Lagrangian(jobs, model, self.design, AIM * tightness)
        if self.lagrangian.has_stress and (self.progress == Progress.RUNNING).any():
            solid = to_host(self.lagrangian.measure(self.design_map.high).stress)
            self.lagrangian.allowed_stress *= self.xp.asarray(np.stack(list(map(border_shares, jobs, solid))))

    def _each(self, values: np.ndarray) -> Array:
        return cast(per_design(values, self.design), self.design)

    def _stop(self, measured: Measured) -> None:
        extra = self.iterations - self.steps
        is_done = self.is_closed_later | (measured.worst.max(axis=1) <= MET) | (extra >= EXTRA_STEPS)
        is_done &= extra >= self.least_extra
        endings = {
            Progress.FAILED: ~to_host(measured.state.is_solved),
            Progress.CONVERGED: is_done,
            Progress.CAPPED: self.iterations >= self.most_steps,
        }
        is_running = self.progress == Progress.RUNNING
        self.progress[is_running] = np.select(list(endings.values()), list(endings), Progress.RUNNING)[is_running]

    def _adam(self, gradient: Array, rates: np.ndarray) -> Array:
        self.mean += (1 - MOMENTUM) * (gradient - self.mean)
        self.square += (1 - MEMORY) * (gradient * gradient - self.square)
        size = self.xp.sqrt(self.square * self._each(1 / (1 - MEMORY ** (self.iterations + 1)))) + FLOOR
        moved = self.design - self._each(rates / (1 - MOMENTUM ** (self.iterations + 1))) * self.mean / size
        return self.xp.minimum(self.xp.maximum(moved, self.design_map.low), self.design_map.high)

    def _iterate(self) -> None:
        done = np.minimum(1, self.iterations / self.steps)
        share = self.first_share + (1 - self.first_share) * done
        beta, penalty = np.interp(share, (0, 1), BETAS), np.exp(np.interp(share, (0, 1), np.log(PENALTIES)))
        mapped = self.design_map(self.design, beta)
        measured, is_running = self.lagrangian.measure(mapped.density), self.progress == Progress.RUNNING
        self.densities = self.xp.where(per_design(is_running, self.design), mapped.density, self.densities)
        self._stop(measured)
        is_running = self.progress == Progress.RUNNING
        if (is_due := is_running & (self.iterations % INNER_STEPS == INNER_STEPS - 1)).any():
            self.lagrangian.raise_multipliers(measured, penalty, is_due)
        gradient, is_solved = self.lagrangian.gradient(measured, penalty)
        self.progress[is_running & ~is_solved] = Progress.FAILED
        is_running &= is_solved
        rates = np.where(done < 1, np.minimum(1, 2.5 * (1 - share) + LAST_RATE), EXTRA_RATE) * RATE / np.sqrt(beta)
        design = self._adam(self.design_map.pull_back(mapped, 1 + gradient), rates * is_running)
        change, self.design = to_host(abs(design - self.design).reshape(len(design), -1).max(axis=1)), design
        for member in np.flatnonzero(is_running):
            self.logs[member].append((measured.compliance[member], change[member]))
        self.iterations += is_running
        self.worst = measured.worst[0]

    def advance(self, budget: int) -> None:
        for _ in range(budget):
            if (self.progress == Progress.RUNNING).any():
                self._iterate()
        volume, name = float(self.densities[0].mean()), NAMES[self.worst.argmax()]
        self.news = f"Step {self.iterations[0]}: volume {volume:.3f}, {name} at {self.worst.max():.0%} of its limit"

    def go_on(self, steps: int) -> None:
        """Further steps at the steepest projection, for designs whose allowed shares have changed."""
        self.least_extra = self.iterations - self.steps + steps
        self.progress[self.progress == Progress.CONVERGED] = Progress.RUNNING
        self.advance(steps + 1)

    def density(self, members: np.ndarray) -> Array:
        return self.densities[self.xp.asarray(members)]

    def history(self, members: np.ndarray) -> list[np.ndarray]:
        return [np.reshape(self.logs[member], (-1, 2)) for member in members]
