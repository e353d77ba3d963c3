"""A run's usable designs, as the surrogate sees them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from rrae_gpu.config import Config
from rrae_gpu.device import to_host, upload
from rrae_gpu.models.conditioned import CHANNELS
from rrae_gpu.models.samples import Samples
from rrae_gpu.problem.qoi import SCALARS, extract, shape_of, stored_name
from rrae_gpu.solvers.backend import Backend
from rrae_gpu.surrogate.context import Context

MOST_FIELD_VALUES = 500_000_000  # in float16; beyond it, a batch's fields are computed when it is used


class Lines:
    """The stress along the config's line, taken from the fields when it is first needed."""

    def __init__(self, config: Config, stress: Samples) -> None:
        self.config, self.stress, self.shape = config, stress, (len(stress), *shape_of("line", config.problem))

    @cached_property
    def values(self) -> Tensor:
        return self.stress.map(lambda batch: extract("line", [self.config.problem], batch, None))

    def __getitem__(self, rows: np.ndarray) -> Tensor:
        return self.values[upload(rows, self.values.device)]


@dataclass(frozen=True)
class Dataset:
    config: Config
    backend: Backend
    samples: dict[str, Samples]  # "geometry", and each quantity of interest
    parameters: np.ndarray  # (designs, keys), in the order of `config.sweep.vary`
    numbers: np.ndarray  # each design's position in the run
    configs_of: Callable[[np.ndarray], list[Config]]  # by those numbers
    whole: Context | None = None  # of all designs, once it is preloaded

    @classmethod
    def of(
        cls,
        config: Config,
        backend: Backend,
        density: Samples,
        stress: Samples,
        columns: dict[str, np.ndarray],
        configs_of: Callable[[np.ndarray], list[Config]],
    ) -> Dataset:
        """`columns` holds the run's per-design figures and parameters, by their stored names."""
        rows, lines = density.rows, Samples(Lines(config, stress), np.arange(len(density)), density.device)
        samples = {"geometry": density, "field": stress, "line": lines}
        for name in SCALARS:
            samples[name] = Samples.of(torch.as_tensor(columns[stored_name(name)][rows], device=density.device))
        parameters = np.stack([columns[key][rows] for key in config.sweep.vary], axis=1)
        return cls(config, backend, samples, parameters, rows, configs_of)

    def __len__(self) -> int:
        return len(self.parameters)

    @property
    def device(self) -> torch.device:
        return self.samples["geometry"].device

    def context_of(self, configs: Sequence[Config]) -> Context:
        return Context(configs, self.config, self.backend, self.device)

    def context(self, positions: np.ndarray | slice = slice(None)) -> Context:
        return self.whole[positions] if self.whole else self.context_of(self.configs_of(self.numbers[positions]))

    def preloaded(self) -> Dataset:
        """With its problems' fields on the device, if there is room."""
        if len(self) * CHANNELS[len(self.config.shape)] * math.prod(self.config.shape) > MOST_FIELD_VALUES or not len(
            self
        ):
            return self
        return replace(self, whole=self.context().preloaded())

    def extended(self, context: Context, density: Tensor, stress: Tensor, compliance: Tensor) -> Dataset:
        """With further designs, which the run does not store. All of them are then in memory."""
        problems, samples = [config.problem for config in context.configs], {}
        for name, own in self.samples.items():
            added = density if name == "geometry" else extract(name, problems, stress, compliance)
            samples[name] = Samples.of(torch.cat([own.take(), added.float()]))
        whole = self.context().preloaded() + context.preloaded()
        numbers = np.append(self.numbers, np.full(len(context), -1))
        return replace(self, samples=samples, parameters=to_host(whole.parameters), numbers=numbers, whole=whole)

    def subset(self, positions: np.ndarray) -> Dataset:
        return replace(
            self,
            samples={name: values.subset(positions) for name, values in self.samples.items()},
            parameters=self.parameters[positions],
            numbers=self.numbers[positions],
            whole=self.whole and self.whole[positions],
        )

    def take(self, name: str, positions: np.ndarray | slice = slice(None)) -> Tensor:
        return self.samples[name].take(positions).double()

    def tensor(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float64, device=self.device)

    def configs(self, parameters: np.ndarray, like: np.ndarray) -> list[Config]:
        """For new parameters. Random problems are those of the designs at the positions `like`."""
        configs = self.config.varied(dict(zip(self.config.sweep.vary, parameters.T, strict=True)))
        if not self.config.sweep.is_random:
            return configs
        return list(map(Config.with_problem, configs, [own.problem for own in self.context(like).configs]))

    def scaled(self, parameters: np.ndarray) -> np.ndarray:
        """Parameters as shares of the range that these designs cover."""
        return (parameters - self.parameters.min(0)) / np.maximum(np.ptp(self.parameters, axis=0), 1e-300)

    def nearest(self, parameters: np.ndarray, count: int = 1, columns: list[int] | slice = slice(None)) -> np.ndarray:
        """For each row of `parameters`, the positions of the `count` designs nearest to it in `columns`."""
        from scipy.spatial import KDTree

        tree = KDTree(self.scaled(self.parameters)[:, columns])
        return tree.query(self.scaled(parameters)[:, columns], list(range(1, min(count, len(self)) + 1)))[1]
