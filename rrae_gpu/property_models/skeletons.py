"""Optimized designs as structures: skeleton nodes, stiffness, and the load at first yield."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from skimage.morphology import skeletonize

from rrae_gpu.fem.analysis import analyze_stack
from rrae_gpu.fem.model import Accuracy
from rrae_gpu.problem.definition import Problem
from rrae_gpu.problem.qoi import clearance, counted_stress
from rrae_gpu.solvers.backend import Backend

RING = ((0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0))


def skeleton_nodes(problem: Problem, density: np.ndarray) -> np.ndarray:
    """x and y of the joints and ends of the thresholded design's skeleton."""
    skeleton, (rows, columns) = skeletonize(density > 0.5), density.shape
    padded = np.pad(skeleton, 1)
    ring = np.stack([padded[row : row + rows, column : column + columns] for row, column in RING])
    branches = (ring & ~np.roll(ring, 1, axis=0)).sum(axis=0)
    is_node = skeleton & ((branches != 2) | (ring.sum(axis=0) > 3))
    clusters, count = ndimage.label(is_node, np.ones((3, 3)))
    x, y = np.broadcast_arrays(*problem.grid.centres())
    labels = clusters[is_node] - 1
    sums = [np.bincount(labels, axis[is_node], count) for axis in (x, y)]
    return np.column_stack(sums) / np.bincount(labels, minlength=count)[:, None]


def stiffness_and_strength(problems: Sequence[Problem], density: np.ndarray, backend: Backend) -> np.ndarray:
    """For each design, the least over its load cases. NaN where the thresholded shape has no load path.

    A case's load is the sum of its magnitudes, and its deflection the one that does the same work.
    """
    grey, crisp = (
        analyze_stack(problems, stack, backend, Accuracy(1e-7)) for stack in (density, 1.0 * (density > 0.5))
    )
    found = np.full((len(problems), 2), np.nan)
    for number in np.flatnonzero(grey.ok & crisp.ok).tolist():
        problem = problems[number]
        magnitudes = dict.fromkeys(problem.case_names, 0.0)
        for load in problem.loads.values():
            magnitudes[load.case] += abs(load.total)
        loads, work = np.array(list(magnitudes.values())), grey.case_compliance[number]
        peak = counted_stress(crisp.case_von_mises[number], clearance(problem) > 0).max(axis=(1, 2))
        acts = (work > 0) & (peak > 0)
        if acts.any():
            found[number] = (
                min(loads[acts] ** 2 / work[acts]),
                min(loads[acts] * (problem.material.yield_stress or 1.0) / peak[acts]),
            )
    return found
