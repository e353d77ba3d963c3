"""`design` under limits beside other starts and a full optimization: how often it passes, its mass, and its time."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from functools import partial

import numpy as np

from rrae_gpu.device import to_host
from rrae_gpu.outcomes import Record
from rrae_gpu.results import Result
from rrae_gpu.surrogate import designing
from rrae_gpu.surrogate.baselines import Baselines
from rrae_gpu.surrogate.dataset import Dataset
from rrae_gpu.surrogate.family import Family
from rrae_gpu.topopt.checked import optimize_all

MOST_DESIGNS = 16


def score_limited_starts(family: Family, test: Dataset, baselines: Baselines, offline_seconds: float) -> Record:
    """Every start gets the same steps, and none falls back. Material is compared with the test design's."""
    test = test.subset(test.samples["geometry"].spread(MOST_DESIGNS))
    context, backend, volumes = test.context(), family.backend, to_host(test.take("geometry").flatten(1).mean(1))
    configs = context.configs

    def measured(make: Callable[[], Result]) -> Record:
        started, result = time.perf_counter(), make()
        excess = (result.volume_fraction / volumes - 1)[result.ok]
        return {
            "passed_share": float(result.ok.mean()),
            "extra_material": {"median": float(np.median(excess)), "worst": float(excess.max())} if len(excess) else {},
            "seconds_per_design": (time.perf_counter() - started) / len(configs),
        }

    starts = {
        name: to_host(own) for name, own in baselines.guesses(context.volumes, "volume", "geometry", context).items()
    }
    starts = {"surrogate": designing.decode(family, configs), **starts}
    scores = {name: measured(partial(designing.closed, own, configs, backend)) for name, own in starts.items()}
    scores["full"] = measured(partial(optimize_all, configs, backend))
    ours, full = scores["surrogate"], scores["full"]["seconds_per_design"]
    seconds = ours["seconds_per_design"] + (1 - ours["passed_share"]) * full  # a design that fails is made in full
    is_repaid = seconds < full and math.isfinite(offline_seconds)
    return {
        "limited_starts": scores,
        "payback_queries": math.ceil(offline_seconds / (full - seconds)) if is_repaid else None,
    }
