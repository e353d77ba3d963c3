"""The same problem on a grid of half the element size."""

from __future__ import annotations

import numpy as np

from rrae_gpu.problem.definition import Problem
from rrae_gpu.problem.tables import Manufacturing


def _between(values: np.ndarray, axis: int, is_force: bool) -> np.ndarray:
    """A new node between two held ones is held. One between two loaded ones takes a quarter of each one's force."""
    old = np.moveaxis(values, axis, 0)
    new, are_joined = np.zeros((2 * len(old) - 1, *old.shape[1:])), (old[:-1] != 0) & (old[1:] != 0)
    new[::2], new[1::2] = old, are_joined
    if is_force:
        new[1::2] = are_joined * (old[:-1] + old[1:]) / 4
        new[:-1:2] -= are_joined * old[:-1] / 4
        new[2::2] -= are_joined * old[1:] / 4
    return np.moveaxis(new, 0, axis)


def refined(problem: Problem) -> Problem:
    domain, arrays = problem.domain, {}
    finer = domain.model_copy(
        update={"elements": tuple(2 * count for count in domain.elements), "element_size": domain.element_size / 2}
    )
    for name, given in problem.arrays or ():
        if given:
            values = given.dense()
            for axis in range(3):
                if name in ("solid", "void"):
                    values = values.repeat(2, axis)
                else:
                    values = _between(values, axis - 4, name == "load")
            arrays[name] = values
    fine = problem.replaced(domain=finer, manufacturing=Manufacturing(), arrays=None)
    return fine.with_arrays(**arrays) if arrays else fine
