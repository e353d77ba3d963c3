"""A run's usable designs, as the surrogate sees them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from rrae_gpu.config import Config
from rrae_gpu.models.samples import Samples
from rrae_gpu.problem.qoi import SCALARS, extract, shape_of, stored_name


class Lines:
    """The stress along the config's line, taken from the fields when it is first needed."""

    def __init__(self, config: Config, stress: Samples) -> None:
        self.config, self.stress, self.shape = config, stress, (len(stress), *shape_of("line", config.problem))

    @cached_property
    def values(self) -> Tensor:
        return self.stress.map(lambda batch: extract("line", [self.config.problem], batch, None))

    def __getitem__(self, rows: np.ndarray) -> Tensor:
        return self.values[rows.tolist()]


@dataclass(frozen=True)
class Dataset:
    config: Config
    samples: dict[str, Samples]  # "geometry", and each quantity of interest
    parameters: np.ndarray  # (designs, keys), in the order of `config.sweep.vary`
    numbers: np.ndarray  # each design's position in the run

    @classmethod
    def of(cls, config: Config, density: Samples, stress: Samples, columns: dict[str, np.ndarray]) -> Dataset:
        """`columns` holds the run's per-design figures and parameters, by their stored names."""
        rows = density.rows
        samples = {
            "geometry": density,
            "field": stress,
            "line": Samples(Lines(config, stress), np.arange(len(rows)), density.device),
        }
        for name in SCALARS:
            samples[name] = Samples.of(torch.as_tensor(columns[stored_name(name)][rows], device=density.device))
        return cls(config, samples, np.stack([columns[key][rows] for key in config.sweep.vary], axis=1), rows)

    def __len__(self) -> int:
        return len(self.parameters)

    @property
    def device(self) -> torch.device:
        return self.samples["geometry"].device

    def subset(self, positions: np.ndarray) -> Dataset:
        samples = {name: values.subset(positions) for name, values in self.samples.items()}
        return Dataset(self.config, samples, self.parameters[positions], self.numbers[positions])

    def take(self, name: str, positions: np.ndarray | slice = slice(None)) -> Tensor:
        return self.samples[name].take(positions).double()

    def tensor(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float64, device=self.device)

    def configs(self, parameters: np.ndarray) -> list[Config]:
        return self.config.varied(dict(zip(self.config.sweep.vary, parameters.T, strict=True)))

    def scaled(self, parameters: np.ndarray) -> np.ndarray:
        """Parameters as shares of the range that these designs cover."""
        return (parameters - self.parameters.min(0)) / np.maximum(np.ptp(self.parameters, axis=0), 1e-300)

    def nearest(self, parameters: np.ndarray, count: int = 1, columns: list[int] | slice = slice(None)) -> np.ndarray:
        """For each row of `parameters`, the positions of the `count` designs nearest to it in `columns`."""
        from scipy.spatial import KDTree

        tree = KDTree(self.scaled(self.parameters)[:, columns])
        return tree.query(self.scaled(parameters)[:, columns], list(range(1, min(count, len(self)) + 1)))[1]
