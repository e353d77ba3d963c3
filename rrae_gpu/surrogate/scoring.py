"""Scores a surrogate on the test designs, beside two baselines that learn nothing."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rrae_gpu.device import to_host
from rrae_gpu.faults import Fault
from rrae_gpu.models.fast import MOST_ANCHORS
from rrae_gpu.models.layers import Interpolant, squared_distances
from rrae_gpu.outcomes import Record
from rrae_gpu.problem.qoi import QOIS, SCALARS
from rrae_gpu.surrogate import designing
from rrae_gpu.surrogate.dataset import Dataset
from rrae_gpu.surrogate.family import Family
from rrae_gpu.surrogate.inverse import sol2geo
from rrae_gpu.surrogate.learning import RRAES

MOST_STARTS = 128  # test designs on which the warm starts are compared
COLD_STEPS = 100


@dataclass
class Tally:
    """Errors summed batch by batch, so that no prediction has to be kept."""

    errors: list[np.ndarray] = field(default_factory=list)
    norms: list[np.ndarray] = field(default_factory=list)
    variations: list[np.ndarray] = field(default_factory=list)
    values: list[np.ndarray] = field(default_factory=list)

    def add(self, found: Any, true: Any) -> None:
        found, true = (to_host(array).reshape(len(array), -1) for array in (found, true))
        self.errors.append(((found - true) ** 2).sum(1))
        self.norms.append((true**2).sum(1))
        self.variations.append(true.var(1) * true.shape[1])
        self.values.append(true[:, 0])

    def figures(self) -> Record:
        """The paper's Eq 20 over the set, the worst sample, and R²: across samples for a scalar, else their mean."""
        errors, norms, variations, values = map(np.concatenate, (self.errors, self.norms, self.variations, self.values))
        with np.errstate(all="ignore"):
            r2 = np.mean(1 - errors / variations) if variations.any() else 1 - errors.mean() / values.var()
            figures = {"error": np.sqrt(errors.sum() / norms.sum()), "worst": np.sqrt((errors / norms).max()), "r2": r2}
        return {name: float(value) if np.isfinite(value) else None for name, value in figures.items()}


class Baselines:
    """The training design whose input is nearest, and POD coefficients interpolated over the true parameters.

    With every mode kept, the second is the same as interpolating the samples themselves.
    """

    def __init__(self, training: Dataset) -> None:
        self.known = training.subset(training.samples["geometry"].spread(4 * MOST_ANCHORS))
        self.values = {name: self.known.take(name) for name in self.known.samples}
        points = self.known.tensor(self.known.scaled(self.known.parameters))
        self.blend = Interpolant(len(points), points.shape[1], len(points)).to(points.device, torch.float64)
        self.blend.fit(points, torch.eye(len(points), device=points.device), rounding=0)

    def nearest(self, given: Tensor, source: str, target: str) -> Tensor:
        known = self.values[source]
        return self.values[target][
            squared_distances(given.reshape(len(given), -1), known.reshape(len(known), -1)).argmin(1)
        ]

    def interpolated(self, parameters: np.ndarray, target: str) -> Tensor:
        return torch.tensordot(self.blend(self.known.tensor(self.known.scaled(parameters))), self.values[target], 1)


def _spread(values: np.ndarray) -> Record:
    values = np.nan_to_num(values, nan=1e30)
    return {"median": float(np.median(values)), "p90": float(np.quantile(values, 0.9)), "worst": float(values.max())}


def _fe_figures(records: list[Record], test: Dataset, signed: bool = False) -> Record:
    """How the FE results of made designs compare with the test designs that they stand for."""
    column = {
        name: np.array([r[name] for r in records], float)
        for name in ("compliance", "volume_fraction", "loose_material")
    }
    excess = column["compliance"] / to_host(test.take("compliance")) - 1
    volumes = to_host(test.samples["geometry"].map(lambda batch: batch.mean((1, 2))))
    return {
        "compliance_error": _spread(excess if signed else abs(excess)),
        "volume_error": _spread(abs(column["volume_fraction"] - volumes)),
        "loose_share": float(np.mean(column["loose_material"] > 0)),
        "no_load_path_share": float(np.mean([Fault.NO_LOAD_PATH in r["faults"] for r in records])),
    }


def score_tasks(family: Family, test: Dataset) -> Record:
    """The errors of each RRAE, of geo2sol without its check, and of sol2geo, whose designs all get an FE solve."""
    surrogate, baselines = family.surrogate, Baselines(family.training)
    tallies: dict[str, dict[str, Tally]] = {}
    checked: dict[str, list[Record]] = {}

    def add(task: str, source: str, target: str, found: Any) -> None:
        guesses = {
            "surrogate": found,
            "nearest": baselines.nearest(true[source], source, target),
            "interpolation": baselines.interpolated(test.parameters[batch], target),
        }
        for name, guess in guesses.items():
            tallies.setdefault(task, {}).setdefault(name, Tally()).add(guess, true[target])

    for batch in family.batches(len(test)):
        true, configs = {name: test.take(name, batch) for name in test.samples}, test.configs(test.parameters[batch])
        for name in RRAES:
            add(f"rrae {name}", name, name, surrogate.rrae(name)(true[name]))
        for qoi in QOIS:
            add(f"geo2sol {qoi}", "geometry", qoi, family.apply(surrogate.geo2sol, true["geometry"], qoi, configs))
        for qoi, refines in [*((qoi, False) for qoi in QOIS), ("field", True)]:
            result = sol2geo(family, true[qoi], qoi, configs, refines, None)
            task = f"sol2geo {qoi} refined" if refines else f"sol2geo {qoi}"
            add(task, qoi, "geometry", result.density)
            checked.setdefault(task, []).extend(result.records)
            tallies[task].setdefault("response", Tally()).add(result.response, true[qoi])
    scores: Record = {task: {name: tally.figures() for name, tally in parts.items()} for task, parts in tallies.items()}
    for task, records in checked.items():
        scores[task]["fe"] = _fe_figures(records, test)
    for task, parts in scores.items():
        parts["measure"] = "r2" if task.split()[0] == "geo2sol" and task.split()[1] in (*SCALARS, "line") else "error"
    return scores


def _timed(function: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def score_starts(family: Family, test: Dataset, offline_seconds: float) -> Record:
    """`design` beside two other starts, and the number of queries after which the run has paid for itself.

    The payback compares with cold starts that stop as soon as they are as stiff as `design`'s result, or
    within 0.1% of the converged one.
    """
    test = test.subset(test.samples["geometry"].spread(MOST_STARTS))
    configs, training = test.configs(test.parameters), family.training
    polish = partial(designing.polish, configs=configs, backend=family.backend, steps=[designing.OC_STEPS] * len(test))
    nearest = to_host(training.take("geometry", training.nearest(test.parameters)[:, 0]))
    others = {"nearest": polish(designing.as_starts(nearest, configs)), "cold": polish(None)}
    made, seconds = _timed(lambda: designing.design(family, configs))
    results = {"surrogate": made, **others}
    quality = np.maximum(made.compliance, 1.001 * to_host(test.take("compliance")))
    histories = polish(None, steps=[COLD_STEPS] * len(test)).histories
    steps = [max(1, int(np.append(h[:, 0] <= goal, True).argmax())) for h, goal in zip(histories, quality, strict=True)]
    cold_seconds = _timed(lambda: polish(None, steps=steps))[1]
    saved = (cold_seconds - seconds) / len(test)
    return {
        "starts": {
            name: _fe_figures(result.records, test, signed=True) | {"most_steps": int(result.iterations.max())}
            for name, result in results.items()
        },
        "seconds_per_design": seconds / len(test),
        "cold_seconds_at_equal_quality": cold_seconds / len(test),
        "cold_steps_at_equal_quality": float(np.median(steps)),
        "payback_queries": int(np.ceil(offline_seconds / saved))
        if saved > 0 and np.isfinite(offline_seconds)
        else None,
    }
