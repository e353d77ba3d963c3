"""Designs for parameters that were never run: decode, meet the volume, take a few OC steps, check by FE."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rrae_gpu.arrays import each_of
from rrae_gpu.config import Config
from rrae_gpu.device import to_host
from rrae_gpu.errors import InputError
from rrae_gpu.fem.figures import assess
from rrae_gpu.fem.model import with_regions
from rrae_gpu.outcomes import Outcome
from rrae_gpu.results import Result
from rrae_gpu.solvers.backend import Backend
from rrae_gpu.surrogate.family import Family
from rrae_gpu.topopt.checked import obstacle, optimize_all

OC_STEPS = 10
VOID_FLOOR = 0.01  # OC multiplies densities, so exact zeros could never grow
GREY_SHARE = 0.15  # of a start, so that members which it lacks can still form within a few steps
PHYSICS_GREY_SHARE = 0.05  # that recipe's designs seldom lack a member
STILL_FALLING = 0.01  # a design whose compliance fell by more in its last step is not finished


def meet_volume(density: np.ndarray, config: Config) -> np.ndarray:
    """Shift a design, mostly at its grey edges, until it has the config's volume."""
    mesh, low, high = config.problem.mesh, -50.0, 50.0
    mobility, shifted = 0.02 + 4 * density * (1 - density), density
    for _ in range(26):
        shift = (low + high) / 2
        shifted = with_regions((density + shift * mobility).clip(0, 1), mesh.solid, mesh.void)
        low, high = (shift, high) if shifted.mean() < config.optimizer.volume_fraction else (low, shift)
    return shifted


def decode(family: Family, configs: Sequence[Config]) -> np.ndarray:
    """The networks' designs. An ill-posed problem's is empty."""
    designs, possible = (
        np.zeros((len(configs), *configs[0].shape)),
        np.flatnonzero([c.problem.is_posed for c in configs]),
    )
    for batch in family.batches(len(possible), configs[0].shape):
        context = family.training.context_of([configs[at] for at in possible[batch]])
        designs[possible[batch]] = to_host(family.surrogate.design(context))
    return designs


def at_volume(starts: np.ndarray, configs: Sequence[Config]) -> np.ndarray:
    return np.stack([s if obstacle(c) else meet_volume(s, c) for s, c in zip(starts, configs, strict=True)])


def as_starts(designs: np.ndarray, configs: Sequence[Config], grey: float) -> np.ndarray:
    volumes = np.array([config.optimizer.volume_fraction for config in configs])
    return at_volume((1 - grey) * designs + grey * each_of(volumes, designs), configs)


def polish(starts: np.ndarray | None, configs: Sequence[Config], backend: Backend, steps: Sequence[int]) -> Result:
    """At most `steps` OC steps on each design, from uniform grey if there are no starts."""
    short = [config.with_optimizer(max_iterations=count) for config, count in zip(configs, steps, strict=True)]
    starts = None if starts is None else np.maximum(starts, VOID_FLOOR)
    return optimize_all(short, backend, starts, is_polish=True).with_parts(config=configs)


def after_steps(
    designs: np.ndarray, configs: Sequence[Config], backend: Backend, steps: int, grey: float = GREY_SHARE
) -> Result:
    """Anyone's designs, brought to their volumes, after `steps` OC steps."""
    if steps:
        return polish(as_starts(designs, configs, grey), configs, backend, [steps] * len(configs))
    if reason := next(filter(None, map(obstacle, configs)), None):
        raise InputError(reason)
    return assess(configs, at_volume(designs, configs), backend)


def closed(designs: np.ndarray, configs: Sequence[Config], backend: Backend, steps: int | None = None) -> Result:
    """Anyone's designs, taken on to meet their limits in at most `steps`."""
    if steps == 0 and not configs[0].limits.as_made:
        return assess(configs, designs, backend)
    short = configs if steps is None else [config.with_optimizer(max_iterations=steps) for config in configs]
    return optimize_all(short, backend, designs, is_polish=True).with_parts(config=configs)


def grey_share(family: Family) -> float:
    return PHYSICS_GREY_SHARE if family.surrogate.architecture.recipe == "physics" else GREY_SHARE


def _doubt(family: Family, config: Config, outcome: Outcome) -> str | None:
    """Why a polished design cannot be trusted to be near its optimum, if it cannot."""
    if not (outcome.figures and outcome.optimization):
        return None  # it is impossible, in any number of steps
    if unlearned := family.unlearned(config, with_volume=True):
        return unlearned[0]
    if config.is_limited:
        return None if outcome.ok else "the network's design did not meet the limits"
    if not outcome.ok or outcome.optimization.history[-1, 0] > (1 + STILL_FALLING) * outcome.figures.compliance:
        return f"{family.grey_steps or OC_STEPS} OC steps were not enough"
    return None


def design(family: Family, configs: Sequence[Config], steps: int | None = None) -> Result:
    """Unless `steps` are given, a design that was not learned, or that is left unsettled, is optimized in full."""
    backend, is_limited = family.backend, configs[0].is_limited
    if steps is not None and is_limited:
        return closed(decode(family, configs), configs, backend, steps)
    if steps is not None:
        return after_steps(decode(family, configs), configs, backend, steps, grey_share(family))
    if is_limited and all(unlearned := [family.unlearned(config, with_volume=True) for config in configs]):
        full = optimize_all(configs, backend)
        noted = (
            own.noting(f"optimized in full, because {why[0]}")
            for own, why in zip(full.outcomes, unlearned, strict=True)
        )
        return replace(full, outcomes=tuple(noted))
    if is_limited:
        result = closed(decode(family, configs), configs, backend)
    elif family.grey_steps:
        result = polish(None, configs, backend, [family.grey_steps] * len(configs))
        note = "started from grey, which is faster for this run"
        result = replace(result, outcomes=tuple(outcome.noting(note) for outcome in result.outcomes))
    else:
        result = after_steps(decode(family, configs), configs, backend, OC_STEPS, grey_share(family))
    outcomes = list(result.outcomes)
    doubts = {at: doubt for at, outcome in enumerate(outcomes) if (doubt := _doubt(family, configs[at], outcome))}
    if doubts:
        full = optimize_all([configs[at] for at in doubts], family.backend)
        for (at, doubt), outcome in zip(doubts.items(), full.outcomes, strict=True):
            outcomes[at] = outcome.noting(f"optimized in full, because {doubt}")
        for name, stack in result.stacks.named().items():
            stack[list(doubts)] = getattr(full.stacks, name)
    return replace(result, outcomes=tuple(outcomes))
