"""`Properties`: saved stiffness and strength models, and their predictions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rrae_gpu.config import VOLUME
from rrae_gpu.device import Array, to_host
from rrae_gpu.errors import InputError
from rrae_gpu.fem.analysis import analyze_stack
from rrae_gpu.fem.model import Accuracy
from rrae_gpu.formats.reading import PathLike
from rrae_gpu.formats.sheets import SHEETS, read_sheets
from rrae_gpu.inputs import Parameters, read_designs
from rrae_gpu.outcomes import Estimate, Outcome, Solve
from rrae_gpu.property_models.networks import MODELS, PropertyModels
from rrae_gpu.property_models.skeletons import skeleton_nodes
from rrae_gpu.property_models.structures import TARGETS
from rrae_gpu.property_models.table import names_structures, read_query_table
from rrae_gpu.results import Result
from rrae_gpu.runs.folder import PROPERTIES, REPORT, Folder
from rrae_gpu.runs.records import read_json
from rrae_gpu.runs.weights import load_module
from rrae_gpu.schema import nearest
from rrae_gpu.solvers.backend import Backend

FAR = 6  # standard deviations
NEARLY_INSIDE, WELL_OUTSIDE = 0.01, 0.1  # shares of a parameter's trained range
KEYS = ("scores", "parity", "names", "padding", "ranges", "best", "seed", "fingerprint", "split", "from_run")


class Properties:
    """Saved property models. `scores` holds each one's test `r2` and `mae`, and `best` is chosen on validation data."""

    def __init__(self, folder: Folder, backend: Backend) -> None:
        self.backend = backend
        self.folder, self.stored = folder, read_json(folder / PROPERTIES, *KEYS)
        self.scores, self.names, self.best = (self.stored[key] for key in ("scores", "names", "best"))
        self.models = load_module(folder / PROPERTIES, lambda s: PropertyModels(len(s["names"]), s["padding"])).double()
        self.summary = {key: self.stored[key] for key in ("best", "names", "padding", "split", "seconds")}
        self.summary["report"] = str(folder / REPORT)

    def _is_table(self, source: Any) -> bool:
        if not (self.stored["from_run"] and isinstance(source, str | Path)):
            return not self.stored["from_run"]
        if Path(source).suffix.lower() not in SHEETS:
            return False
        sheets = read_sheets(Path(source), has_header=True).values()
        return any(names_structures(cells, self.names) for sheet in sheets for _, cells in sheet.rows)

    def _from_designs(
        self, source: Any, parameters: Parameters
    ) -> tuple[np.ndarray, list[np.ndarray], Sequence[Solve]]:
        given = read_designs(self.folder.path, source, parameters, None)
        stack, problems = to_host(given.stack), [config.problem for config in given.configs]
        values = [
            [density.mean() if key == VOLUME else config.number(key) for key in self.names]
            for config, density in zip(given.configs, stack, strict=True)
        ]
        solves = analyze_stack(problems, stack, self.backend, Accuracy(1e-6)).solves
        return np.array(values, float), list(map(skeleton_nodes, problems, stack)), solves

    def _from_arrays(self, parameters: Any, nodes: Sequence[Any]) -> tuple[np.ndarray, list[np.ndarray]]:
        try:
            columns = (
                [parameters[name] for name in self.names] if isinstance(parameters, Mapping) else to_host(parameters).T
            )
            values = np.array([to_host(column) for column in columns], float).T.reshape(len(nodes), len(self.names))
            points = [to_host(one).astype(float).reshape(len(one), 2) for one in nodes]
            if np.isfinite(values).all() and np.isfinite(np.concatenate(points)).all():
                return values, points
        except (KeyError, TypeError, ValueError):
            pass
        raise InputError(f"Give a list of (n, 2) node arrays, and for each a finite value of {', '.join(self.names)}.")

    def _outcome(self, values: np.ndarray, nodes: np.ndarray, found: dict[str, np.ndarray]) -> Outcome:
        """`found` holds the models' answers, the preferred one first. They are NaN where the nodes do not fit."""
        answers = {
            k: dict(zip(TARGETS, own.tolist(), strict=True)) for k, own in found.items() if np.isfinite(own).all()
        }
        refusal = f"it has {len(nodes)} nodes, and the padding holds {self.models.padding}"
        if not answers:
            raise InputError(f"{next(iter(found))} refuses a structure: {refusal}. Use the pooled model.")
        notes = [f"{kind} refuses this structure: {refusal}" for kind in found if kind not in answers]
        chosen, scaling, extrapolations = next(iter(answers)), self.models.coordinates, []
        for name, value, (low, high) in zip(self.names, values, self.stored["ranges"], strict=True):
            outside, message = max(low - value, value - high), f"{name} = {value:g} is outside the trained range"
            if outside > WELL_OUTSIDE * (high - low) + 1e-9 * abs(high):
                extrapolations.append(f"{message}, {low:g} to {high:g}")
            elif outside > NEARLY_INSIDE * (high - low):
                notes.append(f"{message}, {low:g} to {high:g}")
        if chosen != "mlp-1" and (abs(nodes - scaling.mean.item()) > FAR * scaling.deviation.item()).any():
            extrapolations.append("its nodes lie far outside those of the training structures; check their units")
        stiffness, strength = answers[chosen].values()
        return Outcome(
            estimate=Estimate(stiffness, strength, chosen, answers, tuple(extrapolations)), notes=tuple(notes)
        )

    def predict(
        self,
        source: Array | PathLike | None = None,
        *,
        parameters: Array | Parameters = None,
        nodes: Sequence[Array] | None = None,
        model: str | None = None,
    ) -> Result:
        """`stiffness` and `strength` by `model`, or by the best one that has room for the structure.

        Give a CSV table as `source`, or `parameters` and `nodes`. Models of a run also take designs.
        """
        if model is not None and (model := model.lower()) not in MODELS:
            raise InputError(f"There is no model '{model}'; {nearest(model, MODELS)}")
        solves: Sequence[Solve] = ()
        if source is None:
            values, points = self._from_arrays(parameters, [] if nodes is None else nodes)
        elif self._is_table(source):
            table = read_query_table(Path(source), self.names, needs_nodes=model != "mlp-1")
            values, points = table.parameters, table.nodes
        else:
            values, points, solves = self._from_designs(source, parameters)
        ranked = [score["model"] for score in sorted(self.scores, key=lambda score: score["validation_loss"])]
        found = {kind: self.models.predict(kind, values, points) for kind in ([model] if model else ranked)}
        outcomes = [
            self._outcome(values[at], points[at], {kind: own[at] for kind, own in found.items()})
            for at in range(len(values))
        ]
        result = Result(tuple(outcomes))
        return result.with_parts(solve=solves) if solves else result
