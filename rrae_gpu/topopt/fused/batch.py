"""Designs that one kernel optimizes together, in the multigrid solver's workspace."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from rrae_gpu.config import Optimizer
from rrae_gpu.device import Array, to_host
from rrae_gpu.fem.element import element_of
from rrae_gpu.fem.model import Accuracy, Model
from rrae_gpu.problem.definition import mbb_beam
from rrae_gpu.problem.mesh import Meshes
from rrae_gpu.solvers.backend import Backend
from rrae_gpu.solvers.driver import rescue
from rrae_gpu.solvers.multigrid import launching
from rrae_gpu.solvers.multigrid import layout as solver_layout
from rrae_gpu.solvers.multigrid.workspace import Workspace, plan, stored_axes
from rrae_gpu.solvers.protocol import Solution
from rrae_gpu.solvers.system import System
from rrae_gpu.topopt.design_map import per_design
from rrae_gpu.topopt.fused import layout
from rrae_gpu.topopt.fused.filters import cone_taps, padded_size
from rrae_gpu.topopt.fused.update import optimize_design
from rrae_gpu.topopt.jobs import TOLERANCE, Job, Progress, first_design, load_scales, widest_move

SHARING_PERIOD = 8  # iterations for which indeterminate pins keep their forces


class FusedBatch:
    def __init__(self, jobs: Sequence[Job], backend: Backend) -> None:
        self.xp, self.jobs, self.backend = backend.xp, jobs, backend
        # The designs of a sweep often share one problem, which the host then lays out and uploads only once.
        _, firsts, which = np.unique([id(job.problem) for job in jobs], return_index=True, return_inverse=True)
        meshes, on_device = Meshes.of([jobs[at].problem.mesh for at in firsts]), self.xp.asarray(which)
        scales, compliance_units = load_scales([jobs[at] for at in firsts], meshes)
        self.scales, self.compliance_unit = scales[which], compliance_units[which]
        self.loads, self.free, solid, void = (
            self.xp.asarray(own)[on_device] for own in (meshes.forces * scales, meshes.free, meshes.solid, meshes.void)
        )
        self.next_sharing = np.array([0 if job.problem.mesh.is_indeterminate else math.inf for job in jobs])
        self.news = ""
        self.elements = [element_of(job.problem.material.poisson_ratio, meshes.grid.dim) for job in jobs]
        self.progress, self.iterations = np.full(len(jobs), Progress.NEW), np.zeros(len(jobs), int)

        shape, cases = meshes.grid.shape, self.loads.shape[1]
        levels, _, solver_state = plan(shape, cases, backend.device)
        reach = math.ceil(max(job.settings.filter_radius for job in jobs)) - 1
        self.start, self.size = solver_state + int(levels[0, solver_layout.BASE]), int(levels[0, solver_layout.SIZE])
        self.log = layout.TAPS + layout.TAP_SIZE * (2 * reach + 1) ** len(shape)
        stored = [shape[axis] for axis in stored_axes(shape)]
        state_size = self.start + layout.PADDED * self.size + padded_size(stored, reach)
        info, own = self._info(jobs, reach, stored), solver_layout.INFO.size
        system = System(self.xp.zeros(solid.shape), self.free, self.elements)
        self.workspace = Workspace(system, cases, state_size - solver_state, info.shape[1] - own)
        self.workspace.info[:, own:] = self.xp.asarray(info[:, own:])
        self.workspace.info[:, solver_layout.TOLERANCE] = TOLERANCE
        self.workspace.set_loads(self.loads)

        moves = widest_move(info[:, layout.MOVE_LIMIT], info[:, layout.BETA])
        self._plane(layout.MOVE)[...] = per_design(moves, solid)
        self._plane(layout.DESIGN)[...] = first_design(jobs, backend)
        self._plane(layout.LOW)[...] = solid
        self._plane(layout.HIGH)[...] = ~void
        self._plane(layout.INSIDE)[...] = 1
        self._plane(layout.VOLUME_GRADIENT)[...] = 1

    def _info(self, jobs: Sequence[Job], reach: int, stored: list[int]) -> np.ndarray:
        most_iterations = max(job.settings.max_iterations for job in jobs)
        info = np.zeros((len(jobs), self.log + layout.LOG_ENTRY_SIZE * most_iterations))
        for row, job in zip(info, jobs, strict=True):
            settings, material = job.settings, job.problem.material
            taps = cone_taps(settings.filter_radius, reach, stored)
            row[layout.TAPS : layout.TAPS + taps.size] = taps.ravel()
            entries = {
                layout.START: self.start,
                layout.REACH: reach,
                layout.TAP_COUNT: len(taps),
                layout.HISTORY: self.log,
                layout.VOLUME: settings.volume_fraction,
                layout.PENALTY: material.penalty,
                layout.VOID_MODULUS: material.void_modulus,
                layout.MOVE_LIMIT: settings.move_limit,
                layout.FILTERS_DENSITY: settings.filter == "density",
                layout.STOP_CHANGE: settings.stop_change,
                layout.LEAST_GAIN: job.least_gain,
                layout.MOST_ITERATIONS: settings.max_iterations,
                layout.FINAL_BETA: job.final_beta,
                layout.BETA: job.first_beta,
                layout.BETA_PERIOD: settings.projection_period,
            }
            row[list(entries)] = list(entries.values())
        return info

    def _plane(self, number: int) -> Array:
        return self.workspace.elements(self.start + number * self.size)

    def density(self, members: np.ndarray) -> Array:
        return self._plane(layout.DENSITY)[self.xp.asarray(members)]

    def history(self, members: np.ndarray) -> list[np.ndarray]:
        end = self.log + layout.LOG_ENTRY_SIZE * int(self.iterations[members].max())
        logs = to_host(self.workspace.info[:, self.log : end][self.xp.asarray(members)])
        return [
            log.reshape(-1, layout.LOG_ENTRY_SIZE)[: self.iterations[member]] * [self.compliance_unit[member], 1]
            for member, log in zip(members, logs, strict=True)
        ]

    def advance(self, budget: int) -> None:
        is_due = (self.iterations >= self.next_sharing) & (self.progress < Progress.CONVERGED)
        if is_due.any():
            self._share_pin_forces(np.flatnonzero(is_due))
        if (self.progress == Progress.STALLED).any():
            self._solve_directly(np.flatnonzero(self.progress == Progress.STALLED))
        self._launch(np.minimum(budget, self.next_sharing - self.iterations))

    def _launch(self, budgets: np.ndarray) -> None:
        info = self.workspace.info
        info[:, layout.BUDGET] = self.xp.asarray(budgets)
        due = np.flatnonzero(self.progress < Progress.CONVERGED)
        launching.run(self.workspace, optimize_design, partial(cuda_example, self.backend, self.workspace.dim), due)
        self.progress, self.iterations = to_host(info[:, layout.PROGRESS : layout.ITERATIONS + 1]).astype(int).T

    def _share_pin_forces(self, members: np.ndarray) -> None:
        """The compliance is nearly least at these forces, so holding them for some steps hardly changes it."""
        if (self.progress == Progress.NEW).any():
            self._launch(np.zeros(len(self.jobs)))  # which sets the moduli
        chosen, problems = self.xp.asarray(members), [self.jobs[member].problem for member in members]
        model = Model(problems, self.backend, self.loads, Accuracy(TOLERANCE), is_one_group=True)
        forces = model.loading(self.workspace.modulus[chosen]).forces * model.free[:, None]
        self.loads[chosen, : forces.shape[1]] = forces * self.xp.asarray(self.scales[members, : forces.shape[1]])
        self.workspace.set_loads(self.loads)
        self.next_sharing[members] += SHARING_PERIOD

    def _solve_directly(self, members: np.ndarray) -> None:
        workspace, chosen = self.workspace, self.xp.asarray(members)
        system, loads = System(workspace.modulus, self.free, self.elements)[members], self.loads[chosen]
        solution = rescue(system, loads, Solution.of(self.xp.zeros(loads.shape), self.xp.zeros(len(members), bool)))
        workspace.restart(solution.displacement, chosen)
        progress = np.where(to_host(solution.is_solved), Progress.SOLVED, Progress.FAILED)
        workspace.info[chosen, layout.PROGRESS] = self.xp.asarray(progress)


def cuda_example(backend: Backend, dim: int) -> Workspace:
    """Two beams that are about to take two steps."""
    beam = mbb_beam(launching.EXAMPLE_SHAPES[dim][::-1])
    jobs = [Job(beam, Optimizer(volume_fraction=volume, projection=True)) for volume in (0.4, 0.6)]
    workspace = FusedBatch(jobs, backend).workspace
    workspace.info[:, layout.BUDGET] = 2
    return workspace
