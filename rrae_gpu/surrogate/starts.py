"""`design` beside other starts: by quality at equal steps, and by the clock at equal quality."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from rrae_gpu.device import to_host
from rrae_gpu.outcomes import Record
from rrae_gpu.results import Result
from rrae_gpu.surrogate import designing, measures
from rrae_gpu.surrogate.baselines import Baselines
from rrae_gpu.surrogate.dataset import Dataset
from rrae_gpu.surrogate.family import Family
from rrae_gpu.surrogate.fresh import VALIDATION, fresh_configs
from rrae_gpu.topopt.checked import optimize_all

MOST_STARTS, RACED = 1024, 16  # test designs on which starts are compared, and new problems that are timed
STEPS = (0, 5, designing.OC_STEPS)
EQUAL = 1.001  # a compliance within this factor of the converged one is as good as any
T = TypeVar("T")


def _timed(function: Callable[[], T]) -> tuple[T, float]:
    """The better of two tries, since the first may compile or allocate."""
    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - start)
    return result, min(seconds)


def race(family: Family, offline_seconds: float) -> Record:
    """Time `design` on new problems against grey starts, each stopped once it is as stiff or has converged."""
    configs = fresh_configs(family.training.config, RACED, VALIDATION)
    if not configs:
        return {}
    made, seconds = _timed(lambda: designing.design(family, configs))
    full = optimize_all(configs, family.backend)
    goals = np.maximum(made.compliance, EQUAL * full.compliance)
    steps = [
        max(1, int(np.append(h[:, 0] <= goal, True).argmax())) for h, goal in zip(full.histories, goals, strict=True)
    ]
    cold_seconds = _timed(lambda: designing.polish(None, configs, family.backend, steps))[1]
    saved = (cold_seconds - seconds) / len(configs)
    return {
        "seconds_per_design": seconds / len(configs),
        "cold_seconds_at_equal_quality": cold_seconds / len(configs),
        "cold_steps_at_equal_quality": float(np.median(steps)),
        "payback_queries": math.ceil(offline_seconds / saved) if saved > 0 and np.isfinite(offline_seconds) else None,
        "grey_steps": None if saved > 0 else max(designing.OC_STEPS, math.ceil(np.mean(steps))),
    }


def score_starts(family: Family, test: Dataset, baselines: Baselines) -> Record:
    """Every start gets the same OC steps, and none falls back to a full optimization."""
    test = test.subset(test.samples["geometry"].spread(MOST_STARTS))
    context, backend = test.context(), family.backend
    configs, compliance = context.configs, to_host(test.take("compliance"))

    def figures(result: Result, steps: int) -> Record:
        return measures.summary(measures.compared(result, compliance, to_host(context.volumes))) | {"most_steps": steps}

    starts = {"surrogate": designing.decode(family, configs)}
    starts |= {
        name: to_host(own) for name, own in baselines.guesses(context.volumes, "volume", "geometry", context).items()
    }
    scores = {}
    for steps in STEPS:
        suffix = "" if steps == designing.OC_STEPS else f" {steps}"
        for name, start in starts.items():
            grey = designing.grey_share(family) if name == "surrogate" else designing.GREY_SHARE
            scores[name + suffix] = figures(designing.after_steps(start, configs, backend, steps, grey), steps)
        if steps:
            scores["cold" + suffix] = figures(designing.polish(None, configs, backend, [steps] * len(test)), steps)
    return scores
