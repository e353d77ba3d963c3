"""A trained surrogate, with the designs that it learned from and the solver that checks it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from rrae_gpu.config import VOLUME, Config
from rrae_gpu.device import Array, is_tensor, like, to_host
from rrae_gpu.dlpack import from_torch, to_torch
from rrae_gpu.solvers.backend import Backend
from rrae_gpu.surrogate.context import Context
from rrae_gpu.surrogate.dataset import Dataset
from rrae_gpu.surrogate.network import Surrogate

DRAWN = ("problem", "supports.", "loads.", "arrays.", "qoi.")  # the keys in which random problems may differ
# Bounds the memory of one pass through a network or the differentiable solve.
BATCH_ELEMENTS = {"cpu": 250_000, "cuda": 1_000_000}


@dataclass(frozen=True)
class Family:
    surrogate: Surrogate
    training: Dataset
    backend: Backend
    grey_steps: int | None = None  # set where that many steps from grey were faster than the surrogate's start

    @property
    def takes_any_problem(self) -> bool:
        is_open = self.training.config.sweep.is_random and self.surrogate.architecture.recipe == "physics"
        return (
            is_open
            and not self.training.config.is_limited
            and all(key.startswith("optimizer.") for key in self.surrogate.keys)
        )

    def tensor(self, array: Array) -> Tensor:
        return to_torch(array).to(self.training.device, torch.float64)

    def parameters(self, configs: Sequence[Config]) -> np.ndarray:
        return np.array([[config.value(key) for key in self.surrogate.keys] for config in configs], float)

    def batches(self, count: int, shape: Sequence[int] | None = None) -> list[slice]:
        size = max(1, BATCH_ELEMENTS[self.training.device.type] // math.prod(shape or self.training.config.shape))
        return [slice(start, start + size) for start in range(0, count, size)]

    def apply(
        self, function: Callable[[Tensor, str, Context], Tensor], values: Tensor, qoi: str, configs: Sequence[Config]
    ) -> Tensor:
        """`Surrogate.geo2sol` or `Surrogate.sol2geo`, in batches. An FE check names the ill-posed problems."""
        configs = [own if own.problem.is_posed else self.training.context(slice(1)).configs[0] for own in configs]
        batches = self.batches(len(values))
        return torch.cat([function(values[batch], qoi, self.training.context_of(configs[batch])) for batch in batches])

    def _is_varied(self, key: str, config: Config) -> bool:
        """Of a list, such as a circle, every item that differs must be."""
        keys = self.surrogate.keys
        if not any(varied.startswith(f"{key}.") for varied in keys):
            return key in keys
        pairs = zip(config.value(key), self.training.config.value(key), strict=True)
        return all(own == trained or f"{key}.{at}" in keys for at, (own, trained) in enumerate(pairs))

    def unlearned(self, config: Config, with_volume: bool = False) -> list[str]:
        """Why `config` lies outside what the surrogate has seen, if it does."""
        keys, reasons = self.surrogate.keys, []
        for key in keys if with_volume else (key for key in keys if key != VOLUME):
            low, high = self.training.config.sweep.vary[key]
            if config.value(key) is None:
                reasons.append(f"{key} is not set, and the run learned it")
            elif not min(low, high) - 1e-9 <= config.value(key) <= max(low, high) + 1e-9:
                reasons.append(f"{key} = {config.value(key):g} is outside the trained range, {low:g} to {high:g}")
        if config is not self.training.config and (with_volume or config.problem is not self.training.config.problem):
            ignored: tuple[str, ...] = (
                ("model.", "sweep.") if with_volume else ("model.", "sweep.", "optimizer.", "limits.")
            )
            if self.takes_any_problem:
                ignored += DRAWN
            changed = (key for key in config.differences(self.training.config) if not key.startswith(ignored))
            reasons += [f"{key} was not varied in this run" for key in changed if not self._is_varied(key, config)]
        return reasons


def as_type_of(tensor: Tensor, model: Array) -> Array:
    """A result in the array library of the input. A tensor keeps its gradient."""
    if is_tensor(model):
        return tensor.to(model.device, model.dtype if model.is_floating_point() else None)
    return like(from_torch(tensor, "cpu" if isinstance(model, np.ndarray) else "cuda"), model)


def mismatch(found: Array, wanted: Array) -> np.ndarray:
    """|found - wanted| / |wanted| for each sample."""
    found, wanted = (to_host(array).reshape(len(array), -1) for array in (found, wanted))
    return np.linalg.norm(found - wanted, axis=1) / np.maximum(np.linalg.norm(wanted, axis=1), 1e-150)
