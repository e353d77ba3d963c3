"""The general loop, on any solver: design map, then responses, then update. `fused` is its fast equal."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from rrae_gpu.device import Array, to_host
from rrae_gpu.fem import responses
from rrae_gpu.fem.model import Accuracy, Deformation, Model
from rrae_gpu.problem.mesh import Meshes
from rrae_gpu.solvers.backend import Backend
from rrae_gpu.topopt.design_map import DesignMap, Mapped, per_design
from rrae_gpu.topopt.jobs import (
    GAIN_STEPS,
    PROJECTED_VOLUME_ERROR,
    TOLERANCE,
    Job,
    Progress,
    first_design,
    load_scales,
    widest_move,
)
from rrae_gpu.topopt.updates import Bounds, Linearised, OptimalityCriteria, Update, total


class StagedBatch:
    """Minimises compliance at a volume. Only the `running` designs are in its stages.

    With a least member size, it is the compliance of an eroded design, to which a thinner member adds nothing.
    """

    def __init__(self, jobs: Sequence[Job], backend: Backend, update: type[Update] = OptimalityCriteria) -> None:
        self.news = ""
        self.jobs, self.backend = jobs, backend
        meshes = Meshes.of([job.problem.mesh for job in jobs])
        self.progress, self.iterations = np.full(len(jobs), Progress.RUNNING), np.zeros(len(jobs), int)
        self.logs: list[list[tuple[float, float]]] = [[] for _ in jobs]
        self.compliance_unit = load_scales(jobs, meshes)[1]
        self.beta, self.beta_since = np.array([job.first_beta for job in jobs]), np.zeros(len(jobs), int)
        self.designs = first_design(jobs, backend)
        self.displacements = backend.xp.zeros(meshes.applied.shape)
        self._set_stages(np.arange(len(jobs)))
        self.densities = self.mapped.density.copy()
        self.update = update(self.designs, self._bounds().move)

    def _set_stages(self, running: np.ndarray) -> None:
        self.running, self.on_device = running, self.backend.xp.asarray(running)
        jobs = [self.jobs[member] for member in running]
        self.model = Model(
            [job.problem for job in jobs], self.backend, self.designs, Accuracy(TOLERANCE), is_one_group=True
        )
        self.design_map = DesignMap(jobs, self.designs[self.on_device])
        self.erosion = np.array([job.erosion for job in jobs])
        self.is_heavy = np.array([bool(job.problem.heavy_cases) for job in jobs])
        self.mapped = self.design_map(self.designs[self.on_device], self.beta[running])

    def _setting(self, name: str) -> np.ndarray:
        return np.array([getattr(self.jobs[member].settings, name) for member in self.running])

    def _bounds(self) -> Bounds:
        beta = self.beta[self.running]
        move = widest_move(self._setting("move_limit"), beta)
        return Bounds(self.design_map.low, self.design_map.high, move, (beta > 0) | self.is_heavy)

    def _objective(self, state: Deformation, mapped: Mapped) -> Linearised:
        unit = self.compliance_unit[self.running]
        gradient = self.design_map.pull_back(
            mapped, responses.compliance_gradient(state) / per_design(unit, state.density)
        )
        return Linearised(to_host(responses.compliance(state)) / unit, self.design_map.smoothed(mapped, gradient))

    def _excess_material(self, mapped: Mapped) -> np.ndarray:
        """In elements."""
        return total(mapped.density) - self._setting("volume_fraction") * math.prod(mapped.density.shape[1:])

    def _constraint(self, mapped: Mapped) -> Linearised:
        gradient = self.design_map.pull_back(mapped, self.backend.xp.ones(mapped.density.shape))
        return Linearised(self._excess_material(mapped), gradient)

    def _with_credit(self, objective: Linearised, constraint: Linearised, mapped: Mapped) -> Linearised:
        """Under its own weight, material may do harm, and OC would leave it out. A credit for it moves no optimum."""
        if not self.is_heavy.any():
            return objective
        size = total(abs(objective.gradient) * mapped.design) / total(constraint.gradient * mapped.design).clip(1e-300)
        credit = per_design(self.is_heavy * size, mapped.design) * constraint.gradient
        return Linearised(objective.value, objective.gradient - credit)

    def _iterate(self) -> None:
        running, cases, old, bounds = self.running, self.model.weights.shape[1], self.mapped, self._bounds()
        eroded = old
        if (self.erosion > 0.5).any():
            eroded = self.design_map.projected(old.design, old.filtered, self.beta[running], self.erosion)
        state = self.model.deform(eroded.density, guess=self.displacements[self.on_device, :cases])
        self.displacements[self.on_device, :cases] = state.unit_displacement
        objective = self._objective(state, eroded)
        constraint = self._constraint(old)
        design = self.update.step(old.design, self._with_credit(objective, constraint, old), constraint, bounds)
        is_solved = to_host(state.is_solved)
        design = self.backend.xp.where(per_design(is_solved, design), design, old.design)
        change = to_host(abs(design - old.design).reshape(len(running), -1).max(axis=1))
        self.iterations[running] += is_solved
        for at in np.flatnonzero(is_solved):
            self.logs[running[at]].append((objective.value[at] * self.compliance_unit[running[at]], change[at]))

        # A design that moves at its limit has not settled, however small projection has made that limit.
        is_settled = (change <= self._setting("stop_change")) & ~(bounds.is_damped & (2 * change > bounds.move))
        is_settled |= [self._has_levelled(member) for member in running]
        is_last = self.iterations[running] >= self._setting("max_iterations")
        is_steepest = self._continue_projection(is_settled, is_last)
        self.mapped = self.design_map(design, self.beta[running])
        self.designs[self.on_device], self.densities[self.on_device] = design, self.mapped.density
        volume_error = abs(self._excess_material(self.mapped)) / math.prod(design.shape[1:])
        has_converged = is_settled & is_steepest & (~bounds.is_damped | (volume_error <= PROJECTED_VOLUME_ERROR))
        endings = {Progress.FAILED: ~is_solved, Progress.CONVERGED: has_converged, Progress.CAPPED: is_last}
        self.progress[running] = np.select(list(endings.values()), list(endings), Progress.RUNNING)

    def _has_levelled(self, member: int) -> bool:
        job, log = self.jobs[member], self.logs[member]
        if self.beta[member] < job.final_beta or len(log) - self.beta_since[member] <= GAIN_STEPS:
            return False
        return abs(log[-1 - GAIN_STEPS][0] - log[-1][0]) < job.least_gain * log[-1][0]

    def _continue_projection(self, is_settled: np.ndarray, is_last: np.ndarray) -> np.ndarray:
        """Double the steepness where it is due. Returns which designs took their step at the final one."""
        running, final = self.running, np.array([self.jobs[member].final_beta for member in self.running])
        is_steepest = self.beta[running] >= final
        is_due = is_settled | (
            self.iterations[running] - self.beta_since[running] >= self._setting("projection_period")
        )
        doubled = is_due & ~is_steepest & ~is_last
        self.beta[running[doubled]] = np.minimum(2 * self.beta[running], final)[doubled]
        self.beta_since[running[doubled]] = self.iterations[running[doubled]]
        return is_steepest

    def advance(self, budget: int) -> None:
        for _ in range(budget):
            still = np.flatnonzero(self.progress[self.running] == Progress.RUNNING)
            if not len(still):
                return
            if len(still) < len(self.running):
                self.update.keep(still)
                self._set_stages(self.running[still])
            self._iterate()

    def density(self, members: np.ndarray) -> Array:
        return self.densities[self.backend.xp.asarray(members)]

    def history(self, members: np.ndarray) -> list[np.ndarray]:
        return [np.reshape(self.logs[member], (-1, 2)) for member in members]
