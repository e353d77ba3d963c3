"""The Rank Reduction Autoencoder: encode, keep the leading singular directions of the latents, decode."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from rrae_gpu.models.samples import Samples
from rrae_gpu.models.svd import principal_axes, truncate
from rrae_gpu.models.training import Monitor, Plan, fit

Bounds: TypeAlias = tuple[float | None, float | None]  # of the decoded values


def relative_error(found: Tensor, true: Tensor) -> Tensor:
    """|X - X~| / |X| over the whole batch: the paper's loss."""
    return (found - true).norm() / true.norm().clamp(min=1e-30)


class RankReduction(nn.Module):
    """What every RRAE has. While training, each batch's latents are truncated by their own SVD. Afterwards one SVD
    of all training latents fixes `basis`, so that a sample's code does not depend on its batch.

    `conditions` are what a recipe is told about the samples besides their values, if anything.
    """

    basis: Tensor
    singular_values: Tensor
    unit: Tensor

    def __init__(self, shape: Sequence[int], rank: int, bounds: Bounds, latent_size: int) -> None:
        super().__init__()
        self.shape, self.rank, self.bounds = tuple(shape), rank, bounds
        self.register_buffer("basis", torch.zeros(latent_size, rank))
        self.register_buffer("singular_values", torch.zeros(latent_size))
        self.register_buffer("unit", torch.ones(()))

    def latents_of(self, samples: Tensor, conditions: Any) -> Tensor:
        raise NotImplementedError

    def samples_of(self, latents: Tensor, conditions: Any) -> Tensor:
        raise NotImplementedError

    def encode(self, samples: Tensor, conditions: Any = None) -> Tensor:
        """`(count, *shape)` to codes `(count, rank)`."""
        return self.latents_of(torch.as_tensor(samples).to(self.unit), conditions) @ self.basis

    def decode(self, codes: Tensor, conditions: Any = None) -> Tensor:
        """Codes `(count, rank)` to `(count, *shape)`."""
        samples = self.samples_of(torch.as_tensor(codes).to(self.unit) @ self.basis.T, conditions)
        return samples if self.bounds == (None, None) else samples.clamp(*self.bounds)

    def forward(self, samples: Tensor, conditions: Any = None) -> Tensor:
        return self.decode(self.encode(samples, conditions), conditions)

    @torch.no_grad()
    def fix_basis(self, latents: Iterable[Tensor]) -> None:
        """From all training latents, batch by batch."""
        gram = torch.zeros(len(self.basis), len(self.basis), dtype=torch.float64, device=self.basis.device)
        for batch in latents:
            gram += batch.double().T @ batch.double()
        values, basis = principal_axes(gram, self.rank)
        self.singular_values.copy_(values)
        self.basis.copy_(basis)

    def logger(self, name: str, shown: Tensor, conditions: Any, monitor: Monitor) -> Callable[[int, bool], None]:
        """For `fit`: logs the singular values of the `shown` samples' latents, and pictures of some."""

        @torch.no_grad()
        def log(step: int, is_logged: bool) -> None:
            if is_logged and monitor.is_watching:
                latents = self.eval().latents_of(shown, conditions)
                for number, value in enumerate(torch.linalg.svdvals(latents)[: min(8, self.rank + 2)].tolist()):
                    monitor.scalar(f"{name}/singular value {number + 1}", value, step)
                copies = self.samples_of(truncate(latents, self.rank), conditions)
                monitor.pictures(f"{name}/reconstruction", shown[1::5].cpu().numpy(), copies[1::5].cpu().numpy(), step)
                self.train()

        return log


class PlainRRAE(RankReduction):
    """Without conditions. A recipe supplies the encoder, the decoder and the plan, which see data divided by `unit`."""

    def embed(self, samples: Tensor) -> Tensor:
        raise NotImplementedError

    def expand(self, latents: Tensor) -> Tensor:
        raise NotImplementedError

    def plan(self, steps: int | None) -> Plan:
        raise NotImplementedError

    def prepare(self, samples: Samples, parameters: Tensor) -> None:
        """Set what is computed from the data before training."""

    def training_pair(
        self, samples: Samples, positions: np.ndarray, random: np.random.Generator
    ) -> tuple[Tensor, Tensor]:
        """A batch's reconstruction through its own truncated SVD, and the batch."""
        batch = samples.take(positions) / self.unit
        return self.expand(truncate(self.embed(batch), self.rank)), batch

    def finish(self, samples: Samples) -> None:
        """Set what is computed from the data once the basis is fixed."""

    def latents_of(self, samples: Tensor, conditions: None) -> Tensor:
        return self.embed(samples / self.unit)

    def samples_of(self, latents: Tensor, conditions: None) -> Tensor:
        return self.unit * self.expand(latents)

    def learn(
        self, name: str, samples: Samples, parameters: Tensor, steps: int | None, seed: int, monitor: Monitor
    ) -> None:
        """Train on `samples`. `parameters` holds the sweep's values for each, as `(count, keys)`."""
        with torch.no_grad():
            if self.bounds != (0, 1):
                self.unit.copy_(samples.take(samples.spread(256)).double().square().mean().sqrt().clamp(min=1e-30))
            self.prepare(samples, parameters)

        def loss_of(positions: np.ndarray, random: np.random.Generator) -> Tensor:
            return relative_error(*self.training_pair(samples, positions, random))

        log = self.logger(name, samples.take(samples.spread(16)), None, monitor)
        fit(name, self.train(), loss_of, len(samples), self.plan(steps), seed, monitor, log)
        with torch.no_grad():
            self.eval().fix_basis(self.latents_of(samples.take(batch), None) for batch in samples.batches())
            self.finish(samples)
