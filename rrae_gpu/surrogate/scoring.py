"""Scores a surrogate's predictions on the test designs, beside the baselines and its own untrained self."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch import Tensor

from rrae_gpu.device import to_host
from rrae_gpu.fem.figures import assess
from rrae_gpu.outcomes import Record
from rrae_gpu.problem.qoi import QOIS, SCALARS, extract
from rrae_gpu.surrogate import measures
from rrae_gpu.surrogate.baselines import Baselines
from rrae_gpu.surrogate.context import Context
from rrae_gpu.surrogate.dataset import Dataset
from rrae_gpu.surrogate.family import Family
from rrae_gpu.surrogate.learning import RRAES
from rrae_gpu.surrogate.network import Surrogate
from rrae_gpu.surrogate.refinement import refine

MOST_REFINED, MOST_TRAINING = 64, 256  # designs that are scored
RESAMPLES = 1000
REFINED = "sol2geo field refined"
TASKS = {  # what each is given, and what it answers
    **{f"rrae {name}": (name, name) for name in RRAES},
    **{f"geo2sol {qoi}": ("geometry", qoi) for qoi in QOIS},
    **{f"sol2geo {qoi}": (qoi, "geometry") for qoi in QOIS},
}


def _finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


@dataclass
class Tally:
    """Errors summed batch by batch, so that no prediction has to be kept."""

    rows: list[np.ndarray] = field(default_factory=list)

    def add(self, found: Any, true: Any) -> None:
        found, true = (to_host(array).reshape(len(array), -1) for array in (found, true))
        self.rows.append(
            np.stack([((found - true) ** 2).sum(1), (true**2).sum(1), true.var(1) * true.shape[1], true[:, 0]])
        )

    @staticmethod
    def _of_set(sums: np.ndarray) -> dict[str, Any]:
        """The paper's Eq 20 over the set, and R²: across samples for a scalar, else their mean."""
        errors, norms, variations, values = sums
        r2 = np.mean(1 - errors / variations) if variations.any() else 1 - errors.mean() / values.var()
        return {"error": np.sqrt(errors.sum() / norms.sum()), "r2": r2}

    @np.errstate(all="ignore")
    def figures(self) -> Record:
        sums = np.concatenate(self.rows, axis=1)
        each = np.sqrt(sums[0] / sums[1])
        figures = self._of_set(sums) | {"median": np.median(each), "worst": each.max()}
        return {name: _finite(value) for name, value in figures.items()}

    @np.errstate(all="ignore")
    def interval(self, measure: str) -> list[float | None]:
        """The 95% percentile bootstrap, over the samples."""
        sums, random = np.concatenate(self.rows, axis=1), np.random.default_rng(0)
        draws = [self._of_set(random.choice(sums, sums.shape[1], axis=1))[measure] for _ in range(RESAMPLES)]
        return [_finite(end) for end in np.quantile(draws, [0.025, 0.975])]


def _answer(surrogate: Surrogate, given: Tensor, source: str, target: str, context: Context) -> Tensor:
    if source == target:
        return surrogate.rrae(source)(given, context)
    return (
        surrogate.geo2sol(given, target, context) if source == "geometry" else surrogate.sol2geo(given, source, context)
    )


class Scorer:
    def __init__(self, family: Family, baselines: Baselines) -> None:
        self.family, self.baselines = family, baselines
        self.tallies: dict[str, dict[str, Tally]] = defaultdict(lambda: defaultdict(Tally))
        self.checked: dict[str, list[dict[str, np.ndarray]]] = defaultdict(list)

    def _batches(self, data: Dataset, most: int | None = None) -> Iterator[tuple[Dataset, dict[str, Tensor], Context]]:
        positions = data.samples["geometry"].spread(most) if most else np.arange(len(data))
        for batch in self.family.batches(len(positions)):
            part = data.subset(positions[batch])
            yield part, {name: part.take(name) for name in part.samples}, part.context()

    def _check(self, task: str, made: Tensor, qoi: str, true: dict[str, Tensor], context: Context) -> None:
        """Analyse sol2geo's designs by FE."""
        result, problems = (
            assess(context.configs, to_host(made), self.family.backend),
            [c.problem for c in context.configs],
        )
        self.tallies[task]["response"].add(extract(qoi, problems, result.von_mises, result.compliance), true[qoi])
        columns = measures.compared(result, to_host(true["compliance"]), to_host(true["geometry"].flatten(1).mean(1)))
        self.checked[task].append(columns | {"compliance_error": abs(columns["compliance_error"])})

    def on_training(self) -> None:
        for _, true, context in self._batches(self.family.training, MOST_TRAINING):
            for task, (source, target) in TASKS.items():
                found = _answer(self.family.surrogate, true[source], source, target, context)
                self.tallies[task]["training"].add(found, true[target])

    def on_test(self, test: Dataset, untrained: Surrogate) -> None:
        for part, true, context in self._batches(test):
            for task, (source, target) in TASKS.items():
                answers = self.baselines.guesses(true[source], source, target, context) | {
                    "interpolation": self.baselines.interpolated(part.parameters, target, context),
                    "surrogate": _answer(self.family.surrogate, true[source], source, target, context),
                    "one_step": _answer(untrained, true[source], source, target, context),
                }
                for name, found in answers.items():
                    self.tallies[task][name].add(
                        context.in_regions(found) if target == "geometry" else found, true[target]
                    )
                if task.startswith("sol2geo"):
                    self._check(task, answers["surrogate"], source, true, context)

    def refined(self, test: Dataset) -> None:
        for _, true, context in self._batches(test, MOST_REFINED):
            starts = self.baselines.guesses(true["field"], "field", "geometry", context)
            starts["surrogate"] = self.family.surrogate.sol2geo(true["field"], "field", context)
            for name, start in starts.items():
                problems = [config.problem for config in context.configs]
                made = context.in_regions(refine(start, true["field"], "field", problems, self.family.backend))
                self.tallies[REFINED][name].add(made, true["geometry"])
                if name == "surrogate":
                    self._check(REFINED, made, "field", true, context)

    def scores(self) -> Record:
        scores: Record = {}
        for task, tallies in self.tallies.items():
            measure = "r2" if task.removeprefix("geo2sol ") in (*SCALARS, "line") else "error"
            scores[task] = {name: tally.figures() for name, tally in tallies.items()}
            scores[task] |= {"measure": measure, "interval": tallies["surrogate"].interval(measure)}
        for task, parts in self.checked.items():
            scores[task]["fe"] = measures.summary(measures.joined(parts))
        return scores


def score_tasks(family: Family, test: Dataset, baselines: Baselines, untrained: Surrogate) -> Record:
    """The errors of each RRAE, of geo2sol without its check, and of sol2geo, whose designs all get an FE solve."""
    scorer = Scorer(family, baselines)
    scorer.on_test(test, untrained)
    scorer.on_training()
    scorer.refined(test)
    return scorer.scores()
