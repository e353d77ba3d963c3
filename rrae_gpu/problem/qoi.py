"""The quantities of interest, taken from an analysis. They are differentiable if it is."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from rrae_gpu.device import Array, like, module_of
from rrae_gpu.errors import InputError
from rrae_gpu.problem.definition import Problem
from rrae_gpu.problem.domain import size_text
from rrae_gpu.schema import nearest

SCALARS = ("max-stress", "peak-stress", "compliance")
QOIS = (*SCALARS, "line", "field")
VOID_STRESS = 1e-4  # of the largest stress: no loaded material has less at its peak


def qoi_name(name: str) -> str:
    known = name.strip().lower().replace("_", "-")
    if known not in QOIS:
        raise InputError(f"There is no quantity '{name}'; {nearest(name, QOIS)}")
    return known


def stored_name(qoi: str) -> str:
    """What results and files call a quantity."""
    return "von_mises" if qoi == "field" else qoi.replace("-", "_")


def clearance(problem: Problem) -> np.ndarray:
    """How far each element's centre lies outside the circles round point loads and point supports.

    In 3D those are spheres, and lines have them too. From two elements on, it may be infinite.
    """
    grid, radius, nearest_squared = problem.grid, problem.exclusion_radius, np.full(problem.shape, np.inf)
    centres, reach = grid.centres()[::-1], radius / grid.element_size + 3
    for point, indices in zip(problem.mesh.points, grid.indices(problem.mesh.points), strict=True):
        near = tuple(
            slice(max(0, int(at - reach)), int(min(side, at + reach)))
            for at, side in zip(indices, grid.shape, strict=True)
        )
        offsets = [own.ravel()[window] - at for own, window, at in zip(centres, near, point[::-1], strict=True)]
        nearest_squared[near] = np.minimum(nearest_squared[near], sum(own**2 for own in np.ix_(*offsets)[::-1]))
    return np.sqrt(nearest_squared) - radius


def refuse_wide_exclusion(problem: Problem) -> None:
    """A peak stress is worth judging only if most of the part counts toward it."""
    excluded = (clearance(problem) <= 0)[~problem.mesh.void].mean()
    if excluded > 0.5:
        size = size_text(problem.domain.size)
        raise InputError(
            f"qoi.exclusion_radius = {problem.exclusion_radius:g} covers {excluded:.0%} of the part, which is {size}, "
            "so too little is left to judge its peak stress. It is a length in the config's units: make it smaller."
        )


def counted_stress(stress: Array, is_clear: Array) -> Array:
    """A stack of fields without their excluded elements. Where that would leave only void, nothing is excluded."""
    xp, counted, axes = module_of(stress), stress * is_clear, tuple(range(1, stress.ndim))
    is_left = xp.amax(counted, axes, keepdims=True) >= VOID_STRESS * xp.amax(stress, axes, keepdims=True)
    return xp.where(is_left, counted, stress)


def line_elements(problem: Problem) -> tuple[np.ndarray, ...]:
    """The array indices along the line: one element for each step of its longest extent."""
    grid, size = problem.grid, np.array(problem.domain.size)
    is_y = np.arange(grid.dim) == 1
    ends = np.subtract(problem.qoi.line, grid.origin) if problem.qoi.line else np.array([size * is_y, size * ~is_y])
    ends = ends / grid.element_size
    if (ends < -1e-6).any() or (ends > np.add(problem.domain.elements, 1e-6)).any():
        raise InputError(f"qoi.line has a point outside the domain, which is {size_text(size)}.")
    count = max(1, math.ceil(abs(ends[1] - ends[0]).max() - 1e-6))
    steps = ends[0] + (np.arange(count)[:, None] + 0.5) / count * (ends[1] - ends[0])
    indices = np.where(is_y, grid.shape[-2] - steps, steps)[:, ::-1]
    return tuple(indices.astype(int).clip(0, np.subtract(grid.shape, 1)).T)


def shape_of(qoi: str, problem: Problem) -> tuple[int, ...]:
    if qoi == "line":
        return line_elements(problem)[0].shape
    return problem.shape if qoi == "field" else ()


def extract(qoi: str, problems: Sequence[Problem], stress: Array, compliance: Array) -> Array:
    """One quantity, for a stack of von Mises fields and their compliances."""
    if qoi == "compliance":
        return compliance
    if qoi == "field":
        return stress
    if qoi == "line":
        return stress[(slice(None), *(like(own, stress) for own in line_elements(problems[0])))]
    if qoi == "peak-stress":
        stress = counted_stress(stress, like(np.stack([clearance(problem) > 0 for problem in problems]), stress))
    return module_of(stress).amax(stress, tuple(range(1, stress.ndim)))
