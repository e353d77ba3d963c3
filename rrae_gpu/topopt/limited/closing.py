"""Closes the loop on the part as made: moves a design's edge until its outline just meets the limits.

The design is then the depth of each element within the edge, and its density the share of it that is covered. Each
step linearises the as-made figures in smooth moves of the edge, and takes the lightest move that meets the limits.
Every step is checked as an export would be, and the best is kept.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import ndimage, optimize, sparse

from rrae_gpu.cad.places import allowed_space
from rrae_gpu.config import Config
from rrae_gpu.device import to_host
from rrae_gpu.problem.grid import mirror_mean
from rrae_gpu.solvers.backend import Backend
from rrae_gpu.topopt.jobs import Job
from rrae_gpu.topopt.limited.attempts import best_of
from rrae_gpu.topopt.limited.edges import Edge
from rrae_gpu.topopt.limited.forming import STEPS, FormingBatch
from rrae_gpu.topopt.limited.trials import Constraints, Trial

FREE_STEPS, POLISHING_STEPS = 9, 3  # in which the edge retreats freely: after forming, and from a network's design
LANDING_STEPS, MOST_LANDING_STEPS = 3, 15  # in which it mostly grows; more are taken until a trial passes
RETREAT = 0.15  # of its reach, while landing
AIM, TIGHTENING = 0.968, 0.995  # of the limits, and for each further step
PENALTY = 3000  # on the square of a limit's excess, in elements of area
# In elements:
FIRST_REACH, LEAST_REACH, MOST_REACH = 0.4, 0.08, 0.8  # of one move
THINNEST = 1.5  # the contour cannot follow a thinner member
ROUNDING = 1.5  # the radius of the tightest notch; the outline follows a tighter one erratically
BEHIND, AHEAD = 0.2, 0.4  # how far the depths may differ from the outline's
IDLE = 0.03  # of the peak stress: a member with less may wither away
HOPELESS, TIGHTER = 1.3, 0.7  # the usage from which a limit counts as out of reach, and a second try's share of it
Tell = Callable[[str], None]


class Mover:
    """Keeps, for each element, the depth, how far the edge may move there, and a margin where steps fell short."""

    def __init__(self, job: Job, trial: Trial) -> None:
        self.job, self.problem, self.space = job, job.problem, allowed_space(job.problem)
        self.depths, self.reaches = self._depths_of(trial), np.full(job.problem.shape, FIRST_REACH)
        self.last_move, self.margins = np.zeros(job.problem.shape), np.zeros(job.problem.shape)

    def _depths_of(self, trial: Trial) -> np.ndarray:
        radius = ROUNDING * self.problem.domain.element_size
        rounded = trial.edge.part.simplify(0.002 * radius).buffer(radius, quad_segs=32).buffer(-radius, quad_segs=32)
        return Edge(self.problem, rounded.intersection(self.space)).depths()

    def density(self) -> np.ndarray:
        depths = mirror_mean(self.depths, self.problem.manufacturing.symmetry)
        return np.where(self.job.solid, 1, (0.5 + depths).clip(0, 1) * ~self.problem.mesh.void)

    def _least_moves(self, trial: Trial, moves: sparse.csr_array) -> np.ndarray:
        """Members keep their least width, and the edge does not retreat where it could only jump."""
        edge, width = trial.edge, max(THINNEST, self.job.min_member)
        elements = self.problem.grid.elements_at(edge.tree.data)
        least = (width - edge.widths(width + 2 * MOST_REACH + 1)) / 2
        least = np.where(edge.is_near_border, least.clip(0), least)
        least[ndimage.maximum_filter(trial.stress, 5)[elements] < IDLE * (trial.as_made.peak_stress or 0)] = -np.inf
        least = np.where(ndimage.binary_dilation(self.job.solid)[elements], least.clip(0), least)
        entries, found = moves.tocoo(), np.full(moves.shape[1], -np.inf)
        is_strong = entries.data > 0.5 * moves.max(axis=0).toarray().ravel()[entries.col]
        np.maximum.at(found, entries.col[is_strong], least[entries.row[is_strong]])
        return found.clip(None, FIRST_REACH)

    def learn(self, constraints: Constraints) -> None:
        """Where the last step left the stress over its limit, the next aims lower."""
        over = np.zeros(self.problem.shape)
        np.maximum.at(over, constraints.elements, constraints.stress.max(axis=0) - 0.988)
        self.margins = 0.9 * self.margins + 0.5 * ndimage.maximum_filter(over.clip(0, 0.06), 5)

    def step(self, constraints: Constraints, aim: float, retreat: float) -> None:
        trial, edge = constraints.trial, constraints.trial.edge
        moves = edge.moves()
        values, slopes, areas = constraints.linearised(moves, self.margins)
        reach = self.reaches[self.problem.grid.elements_at(edge.tree.data)] @ moves / moves.sum(axis=0)
        low = np.maximum(-retreat * reach, self._least_moves(trial, moves))
        amounts = _lightest_move(
            areas / edge.size**2 / edge.spacing, np.log(values.clip(1e-9) / aim), slopes, low, reach
        )
        move, actual = (moves @ amounts)[edge.nearest_free[1]].reshape(self.problem.shape), self._depths_of(trial)
        self.depths = self.depths.clip(actual - BEHIND, actual + AHEAD) + move
        factors = np.select([move * self.last_move < 0, abs(move) > self.reaches / 2], [0.5, 1.25], 1.0)
        self.reaches = (self.reaches * ndimage.gaussian_filter(factors, 1)).clip(LEAST_REACH, MOST_REACH)
        self.last_move = move


def _lightest_move(
    costs: np.ndarray, excess: np.ndarray, slopes: np.ndarray, low: np.ndarray, reach: np.ndarray
) -> np.ndarray:
    high = np.maximum(low, reach)
    may_exceed = excess + slopes.clip(0) @ high + slopes.clip(None, 0) @ low > 0
    excess, slopes = excess[may_exceed], slopes[may_exceed]

    def merit(amounts: np.ndarray) -> tuple[float, np.ndarray]:
        over = excess + slopes @ amounts
        over, of_over = over[over > 0], slopes[over > 0]
        value = costs @ amounts + amounts @ (amounts / reach) / 2 + PENALTY / 2 * over @ over
        return value, costs + amounts / reach + PENALTY * over @ of_over

    bounds = optimize.Bounds(low, high)
    return optimize.minimize(merit, low.clip(0), jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 300}).x


def _first_trials(job: Job, config: Config, density: np.ndarray, backend: Backend) -> list[Trial]:
    """Grey members may be needed, so a root of the density, which keeps them, is tried too."""
    trials = [Trial.of(config, density, backend)]
    for power in (0.5, 0.25):
        is_wanted = power == 0.5 and not (trials[0].passes or job.is_polish)
        if is_wanted or not any(trial.settled for trial in trials):
            trials.append(Trial.of(config, density**power, backend))
    return trials


def _closed(job: Job, config: Config, density: np.ndarray, backend: Backend, tell: Tell) -> tuple[Trial, int]:
    """The best trial, and the number of steps."""
    trials = _first_trials(job, config, density, backend)
    best = best_of(*trials)
    trial = min(trials, key=lambda own: (own.settled is None, own.as_made.volume * max(1, own.usage) ** 0.25))
    is_all_done = best.passes and not (job.limits.peak_stress or job.min_member or job.is_polish)  # the grid was right
    if trial.settled is None or not trial.edge.is_free.any() or is_all_done:
        return best, 0
    free_steps, mover, step = POLISHING_STEPS if job.is_polish else FREE_STEPS, Mover(job, trial), 0
    most_steps = min(free_steps + MOST_LANDING_STEPS, job.settings.max_iterations)
    while step < most_steps and not (step >= free_steps + LANDING_STEPS and best.passes):
        trial, step = Trial.of(config, mover.density(), backend), step + 1
        best = best_of(best, trial)
        tell(trial.news(step))
        if trial.settled is None or not trial.edge.is_free.any():
            break
        constraints, extra = Constraints(trial, trial.settled), max(0, step + 1 - free_steps - LANDING_STEPS)
        if step > 2:
            mover.learn(constraints)
        if step < most_steps and not (extra and best.passes):
            mover.step(constraints, AIM * TIGHTENING**extra, 1 if step < free_steps else RETREAT)
    return best, step


def _again(job: Job, config: Config, tightness: float, backend: Backend, tell: Tell) -> tuple[Trial, int]:
    batch = FormingBatch([replace(job, start=None, is_shaped=False)], backend, tightness)
    batch.advance(STEPS + 1)
    found, steps = _closed(job, config, to_host(batch.densities)[0], backend, tell)
    return found, int(batch.iterations[0]) + steps


def close(job: Job, config: Config, density: np.ndarray, backend: Backend, tell: Tell) -> tuple[Trial, int]:
    """The best design found from a formed one, and the further steps that it took.

    If that fails narrowly, a design is formed under tighter limits. If it fails by far, the stress limit gave the
    optimizer no lead, and one just out of reach finds a closer design.
    """
    best, steps = _closed(job, config, density, backend, tell)
    if best.passes or job.is_polish:
        return best, steps
    best = best_of(best, Trial.of(config, 1.0 * ~job.problem.mesh.void, backend))
    if best.settled and best.usage < HOPELESS:
        second, more = _again(job, config, TIGHTER, backend, tell)
    elif best.settled and job.limits.peak_stress and best.usages["peak_stress"] == best.usage:
        eased = config.changed({"limits.peak_stress": TIGHTER * best.usage * job.limits.peak_stress})
        second, more = _again(replace(job, limits=eased.limits), eased, 1.0, backend, tell)
        second = Trial.of(config, second.density, backend)
    else:
        return best, steps
    return best_of(best, second), steps + more
