"""Members of a family that were never optimized. They cost one FE solve each, and no design."""

from __future__ import annotations

import numpy as np

from rrae_gpu.config import Config
from rrae_gpu.errors import InputError
from rrae_gpu.problem.random import random_problem
from rrae_gpu.topopt.checked import obstacle

TRAINING, VALIDATION, MADE = 1, 2, 3  # streams of random numbers, apart from each other and from the sweep's own


def fresh_configs(config: Config, count: int, stream: int) -> list[Config]:
    """Uniformly random ones, without those that are impossible."""
    sweep, found = config.sweep, []
    shares = np.random.default_rng([sweep.seed, stream]).random((count, len(sweep.vary)))
    for number, row in enumerate(shares.tolist()):
        values = {
            key: low + share * (high - low) for share, (key, (low, high)) in zip(row, sweep.vary.items(), strict=True)
        }
        try:
            member = config.changed(
                {key: round(v) if type(config.value(key)) is int else v for key, v in values.items()}
            )
            if sweep.is_random:
                member = member.with_problem(random_problem(member.problem, sweep.random, (sweep.seed, stream, number)))
        except InputError:
            continue
        if obstacle(member) is None:
            found.append(member)
    return found
