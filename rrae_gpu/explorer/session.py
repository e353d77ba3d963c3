"""What the page can ask of a run. Each answer comes from the functions that the commands use."""

from __future__ import annotations

import base64
import binascii
import math
import tempfile
from pathlib import Path

import numpy as np
import shapely

from rrae_gpu.checking import check
from rrae_gpu.config import VOLUME, Config
from rrae_gpu.device import to_host
from rrae_gpu.errors import InputError
from rrae_gpu.exporting import export
from rrae_gpu.formats import pictures
from rrae_gpu.outcomes import Record
from rrae_gpu.problem.definition import Problem
from rrae_gpu.problem.tables import Load
from rrae_gpu.results import Result
from rrae_gpu.runs.run import Run
from rrae_gpu.surrogate import designing
from rrae_gpu.surrogate.family import mismatch

MOST_POINTS, MOST_MARKERS = 2000, 48
Values = dict[str, float]


def _encoded(array: np.ndarray) -> str:
    return base64.b64encode(np.asarray(array, "<f4").tobytes()).decode()


def _markers(problem: Problem) -> list[Record]:
    nodes, markers = problem.mesh.nodes, []
    for key, attachment in problem.attachments().items():
        name, points = key.partition(".")[2], problem.grid.positions(nodes[key])
        marker = {
            "name": name,
            "points": points[:: -(-len(points) // MOST_MARKERS)].tolist(),
            "centre": points.mean(0).tolist(),
        }
        if isinstance(attachment, Load):
            markers.append(marker | {"direction": (np.sign(attachment.total) * attachment.direction(2)).tolist()})
        else:
            markers.append(marker | {"fix": problem.supports[name].fix})
    return markers


class Session:
    """It keeps no state between requests: the page sends its design and parameters each time."""

    def __init__(self, run: Run) -> None:
        self.run, self.family = run, run.family
        self.choice: Record = {"device": run.backend.device, "solver": run.backend.solver}
        training = self.family.training
        self.known = training.subset(np.unique(np.linspace(0, len(training) - 1, MOST_POINTS).astype(int)))
        self.codes = to_host(run.surrogate.codes("geometry", self.known))
        self.plane = np.pad(self.codes, ((0, 0), (0, 1)))[:, :2]

    def overview(self) -> Record:
        config, middle = self.run.config, self.known.nearest(self.known.parameters.mean(0, keepdims=True))[0, 0]
        return {
            "name": self.run.path.resolve().name,
            "shape": config.shape,
            "size": config.problem.domain.size,
            "origin": config.problem.grid.origin,
            "units": config.problem.domain.units,
            "sliders": [
                {
                    "key": key,
                    "low": min(ends),
                    "high": max(ends),
                    "value": value,
                    "whole": type(config.value(key)) is int,
                }
                for (key, ends), value in zip(
                    config.sweep.vary.items(), self.known.parameters[middle].tolist(), strict=True
                )
            ],
            "codes": self.plane.tolist(),
            "hull": shapely.get_coordinates(shapely.multipoints(self.plane).convex_hull).tolist(),
            "colours": pictures.coloured(np.linspace(0, 1, 256), 1.0).tolist(),
        }

    def _config(self, parameters: Values) -> Config:
        vary = self.run.config.sweep.vary
        if parameters.keys() != vary.keys():
            raise InputError(f"The parameters must be exactly {', '.join(vary)}.")
        for key, ends in vary.items():
            if abs(parameters[key] - sum(ends) / 2) > 0.5001 * abs(ends[1] - ends[0]):
                raise InputError(
                    f"{key} = {parameters[key]:g} is outside the run's range, {min(ends):g} to {max(ends):g}."
                )
        return self.run.config.changed(
            {k: round(v) if type(self.run.config.value(k)) is int else v for k, v in parameters.items()}
        )

    def _density(self, text: str) -> np.ndarray:
        shape = self.run.config.shape
        try:
            return np.frombuffer(base64.b64decode(text, validate=True), "<f4").reshape(shape).copy()
        except (binascii.Error, ValueError):
            raise InputError(
                f"The density must be {math.prod(shape)} little-endian float32 values in base64."
            ) from None

    def _view(self, density: np.ndarray, config: Config, compares: bool, query: Result | None = None) -> Record:
        """The FE analysis of a design, rounded as the page will hold it."""
        found = check(config, density.astype(np.float32), **self.choice)
        stack, parameters = self.family.tensor(found.density[None]), self.family.parameters([config])
        context = self.known.context_of([config])
        view = {
            "density": _encoded(found.density),
            "stress": _encoded(found.von_mises),
            "figures": found.records[0],
            "markers": _markers(config.problem),
            "parameters": dict(zip(self.run.surrogate.keys, parameters[0].tolist(), strict=True)),
            "latent": np.append(to_host(self.run.surrogate.encode("geometry", stack, context))[0], 0)[:2].tolist(),
            "query": query and query.records[0],
        }
        if compares:
            predicted = to_host(self.run.surrogate.geo2sol(stack, "field", context))
            view |= {
                "surrogate": _encoded(predicted),
                "surrogate_error": mismatch(predicted, found.von_mises[None]).item(),
            }
        return view

    def from_parameters(self, parameters: Values, compares: bool) -> Record:
        configs = [self._config(parameters)]
        return self._view(designing.at_volume(designing.decode(self.family, configs), configs)[0], configs[0], compares)

    def from_latent(self, point: tuple[float, float], compares: bool) -> Record:
        """The map shows two code components. The others, and the parameters, come from the designs nearby."""
        distances = (((self.plane - point) / np.maximum(np.ptp(self.plane, axis=0), 1e-12)) ** 2).sum(axis=1)
        weights = ((distances.min() + 1e-12) / (distances + 1e-12)) ** 3
        code, parameters = (weights @ values / weights.sum() for values in (self.codes, self.known.parameters))
        code[:2] = point[: len(code)]
        config = self._config(dict(zip(self.run.surrogate.keys, parameters.tolist(), strict=True)))
        density = self.run.surrogate.decode("geometry", self.family.tensor(code[None]), self.known.context_of([config]))
        return self._view(to_host(density)[0], config, compares) | {"latent": point}

    def from_drawing(self, parameters: Values, density: str, compares: bool) -> Record:
        return self._view(self._density(density), self._config(parameters), compares)

    def polished(self, parameters: Values, density: str, steps: int, compares: bool) -> Record:
        """`steps` OC steps at the drawing's own volume."""
        config = self._config(parameters)
        start = check(config, self._density(density), **self.choice)
        same_volume = config.changed({VOLUME: start.volume_fraction})
        result = designing.polish(start.density[None], [same_volume], self.run.backend, [steps])
        return self._view(result.density[0], config, compares, result)

    def inverse(self, parameters: Values, qoi: str, value: float, is_limit: bool, compares: bool) -> Record:
        config = self._config(parameters)
        settings = {key: config.value(key) for key in parameters}
        result = (
            self.run.design(limits={qoi: value}, settings=settings)
            if is_limit
            else self.run.sol2geo(value, qoi, settings=settings)
        )
        if VOLUME in parameters:
            low, high = sorted(config.sweep.vary[VOLUME])
            config = config.changed({VOLUME: min(max(result.volume_fraction, low), high)})
        return self._view(result.density, config, compares, result)

    def file(self, parameters: Values, density: str, extension: str) -> tuple[bytes, Record]:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / f"design.{extension}"
            result = export(self._config(parameters), self._density(density), path, **self.choice)
            return path.read_bytes(), result.records[0]
