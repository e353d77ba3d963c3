"""Supports, loads and regions that a caller gives as arrays: one for all samples, or one for each."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rrae_gpu.arrays import as_array, as_stack, one_each, refuse_where
from rrae_gpu.device import Array, to_host
from rrae_gpu.problem.definition import Problem


def as_loads(load: Array, problems: Sequence[Problem]) -> Array:
    """`(samples, cases, *nodes, dim)`. With fewer axes than that, the problems tell the number of cases."""
    grid, load = problems[0].grid, as_array(load, "load")
    one_case = (*grid.node_shape, grid.dim)
    cases = max(len(problem.case_names) for problem in problems)
    if load.ndim == len(one_case) + 2:
        return as_stack(load, (load.shape[1], *one_case), "load")[0]
    return as_stack(load, (cases, *one_case) if cases > 1 else one_case, "load")[0].reshape(-1, cases, *one_case)


def _as_marks(values: Array, shape: tuple[int, ...], name: str) -> np.ndarray:
    stack = to_host(as_stack(values, shape, f"{name} array")[0])
    refuse_where((stack != 0) & (stack != 1), stack, f"{name} array", "it must be true or false")
    return stack


def given_stacks(
    problems: Sequence[Problem],
    supports: Array | None = None,
    load: Array | None = None,
    solid: Array | None = None,
    void: Array | None = None,
) -> dict[str, np.ndarray]:
    """Those arrays that are given, each checked and with an axis of samples."""
    grid, stacks = problems[0].grid, {}
    if supports is not None:
        stacks["supports"] = _as_marks(supports, (*grid.node_shape, grid.dim), "supports")
    if load is not None:
        stacks["load"] = to_host(as_loads(load, problems))
    for name, marks in (("solid", solid), ("void", void)):
        if marks is not None:
            stacks[name] = _as_marks(marks, grid.shape, name)
    return stacks


def with_given(problems: list[Problem], **arrays: Array | None) -> list[Problem]:
    """Each sample's problem with its arrays. Samples that share both also share the result, and so its mesh."""
    stacks = given_stacks(problems, **arrays)
    if not stacks:
        return problems
    rows = [one_each(list(range(len(stack))), len(problems), f"{name} arrays") for name, stack in stacks.items()]
    made: dict[tuple[int, ...], Problem] = {}
    keys = [(id(problem), *own) for problem, *own in zip(problems, *rows, strict=True)]
    for problem, key in zip(problems, keys, strict=True):
        if key not in made:
            made[key] = problem.with_arrays(
                **{name: stacks[name][at] for name, at in zip(stacks, key[1:], strict=True)}
            )
    return [made[key] for key in keys]
