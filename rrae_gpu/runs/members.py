"""Optimizes some of a sweep's designs. This is the work that a Dask worker does, too."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from rrae_gpu.config import Config
from rrae_gpu.errors import InputError
from rrae_gpu.problem.random import random_problem
from rrae_gpu.results import Result, Stacks
from rrae_gpu.solvers.backend import Backend
from rrae_gpu.topopt.checked import impossible, obstacle, stream_designs
from rrae_gpu.topopt.jobs import Batch

Columns = dict[str, np.ndarray]
DRAW = "draw"  # the column that numbers the problems of a random sweep


def member_config(config: Config, parameters: Columns, position: int) -> Config | str:
    """One design's config, or the reason why it is impossible."""
    try:
        member = config.changed({key: parameters[key][position] for key in config.sweep.vary})
        if config.sweep.is_random:
            seed = (config.sweep.seed, 0, int(parameters[DRAW][position]))
            member = member.with_problem(random_problem(member.problem, config.sweep.random, seed))
    except InputError as error:
        return str(error)
    return obstacle(member) or member


def run_members(
    config: Config,
    indices: np.ndarray,
    parameters: Columns,
    backend: Backend,
    deliver: Callable[[np.ndarray, Result], None],
    on_launch: Callable[[np.ndarray, Batch], None] | None = None,
) -> None:
    """`parameters` has one value for each of `indices`. The callbacks get indices of the run."""
    members = [member_config(config, parameters, position) for position in range(len(indices))]
    empty = backend.xp.zeros((1, *config.shape))
    for index, member in zip(indices, members, strict=True):
        if isinstance(member, str):
            deliver(np.array([index]), Result((impossible(None, member),), Stacks(empty, empty)))
    possible = indices[[isinstance(member, Config) for member in members]]
    if len(possible):
        stream_designs(
            [member for member in members if isinstance(member, Config)],
            backend,
            lambda positions, result: deliver(possible[positions], result),
            on_launch=(lambda positions, batch: on_launch(possible[positions], batch)) if on_launch else None,
        )
