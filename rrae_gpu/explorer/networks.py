"""What a trained run adds to the page: starts, and on its own family the latent map and the surrogate."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import shapely

from rrae_gpu.config import VOLUME, Config
from rrae_gpu.device import to_host
from rrae_gpu.errors import InputError
from rrae_gpu.explorer.setups import Values
from rrae_gpu.outcomes import Record
from rrae_gpu.runs.run import Run
from rrae_gpu.surrogate import designing

MOST_POINTS = 2000
NEAR_HULL = 0.02  # of the map's sides


class Networks:
    def __init__(self, run: Run, config: Config) -> None:
        self.run, self.family, self.surrogate = run, run.family, run.surrogate
        training = self.family.training
        if config.shape != run.config.shape and not (self.family.takes_any_problem and len(config.shape) == 2):
            raise InputError(f"{run.path} is of another grid. Only a run of random problems starts any 2D config.")
        self.known = training.subset(np.unique(np.linspace(0, len(training) - 1, MOST_POINTS).astype(int)))
        self.is_explored = config == run.config

    @cached_property
    def codes(self) -> np.ndarray:
        return to_host(self.surrogate.codes("geometry", self.known))

    @property
    def plane(self) -> np.ndarray:
        return np.pad(self.codes, ((0, 0), (0, 1)))[:, :2]

    def overview(self) -> Record:
        middle = self.known.parameters[self.known.nearest(self.known.parameters.mean(0, keepdims=True))[0, 0]]
        config, sliders = self.run.config, []
        for (key, ends), value in zip(config.sweep.vary.items(), middle.tolist(), strict=True):
            is_whole = type(config.value(key)) is int
            sliders.append(
                {"key": key, "low": min(ends), "high": max(ends), "value": float(f"{value:.4g}"), "whole": is_whole}
            )
        hull = shapely.get_coordinates(shapely.multipoints(self.plane).convex_hull)
        return {
            "sliders": sliders,
            "codes": self.plane.tolist(),
            "hull": hull.tolist(),
            "inverts": not config.sweep.is_random,
        }

    def design(self, config: Config) -> np.ndarray | None:
        """None where the network has not learned such a problem, since its design would only mislead."""
        is_limited = bool(config.limits.by_figure())
        is_open = self.family.takes_any_problem and not is_limited
        if not is_open and self.family.unlearned(config, with_volume=True):
            return None
        decoded = designing.decode(self.family, [config])
        return (decoded if is_limited else designing.at_volume(decoded, [config]))[0]

    def start(self, config: Config) -> np.ndarray | None:
        if (design := self.design(config)) is None or config.limits.by_figure():
            return design
        return designing.as_starts(design[None], [config], designing.grey_share(self.family))[0]

    def near(self, point: tuple[float, float]) -> tuple[np.ndarray, Values, bool]:
        """A whole code, the parameters, and whether the point lies among the trained designs.

        The map shows two components of a code. The others, and the parameters, come from the designs nearby.
        """
        offsets = (self.plane - point) / np.maximum(np.ptp(self.plane, axis=0), np.ptp(self.plane) * 1e-9 + 1e-30)
        offsets[:, self.codes.shape[1] :] = 0
        distances = (offsets**2).sum(axis=1)
        weights = ((distances.min() + 1e-12) / (distances + 1e-12)) ** 3
        code, parameters = (weights @ values / weights.sum() for values in (self.codes, self.known.parameters))
        code[:2] = point[: len(code)]
        is_inside = shapely.multipoints(offsets).convex_hull.distance(shapely.Point(0, 0)) <= NEAR_HULL
        return code, dict(zip(self.surrogate.keys, parameters.tolist(), strict=True)), is_inside

    def decoded(self, code: np.ndarray, config: Config) -> np.ndarray:
        context = self.known.context_of([config])
        return to_host(self.surrogate.decode("geometry", self.family.tensor(code[None]), context))[0]

    def with_response(self, qoi: str, value: float, config: Config) -> tuple[np.ndarray, Record, Values]:
        """`sol2geo` at the config's parameters: the design, its record and those parameters."""
        values = {key: config.number(key) for key in self.surrogate.keys if key != VOLUME}
        found = self.run.sol2geo(value, qoi, settings=values)
        return found.density, found.records[0], dict(values)

    def describe(self, density: np.ndarray, config: Config, compares: bool) -> tuple[list[float], np.ndarray | None]:
        """A design's place on the map, and the surrogate's stress."""
        if any(not isinstance(config.value(key), int | float) for key in self.surrogate.keys):
            config = config.changed({key: config.number(key) for key in self.surrogate.keys})
        stack, context = self.family.tensor(density[None]), self.known.context_of([config])
        place = np.append(to_host(self.surrogate.encode("geometry", stack, context))[0], 0)[:2].tolist()
        return place, to_host(self.surrogate.geo2sol(stack, "field", context))[0] if compares else None
