"""`RRAE`, for anyone's data."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from rrae_gpu.errors import InputError
from rrae_gpu.models.layers import mlp
from rrae_gpu.models.rrae import Bounds, PlainRRAE
from rrae_gpu.models.samples import Samples
from rrae_gpu.models.torch_state import torch_defaults
from rrae_gpu.models.training import Monitor, Plan, one_cycle, seeded

HIDDEN, STEPS = 128, 2000


class RRAE(PlainRRAE):
    """A Rank Reduction Autoencoder for samples of any `shape`, signed or not. Its codes are `rank` numbers.

    `encoder` takes `(count, *shape)` to `(count, latent_size)`, and `decoder` takes that back. Both see the data
    divided by its root mean square, and are MLPs by default. `bounds` clamps what is decoded, such as `(0, 1)`.
    """

    def __init__(
        self,
        shape: Sequence[int],
        rank: int,
        *,
        encoder: nn.Module | None = None,
        decoder: nn.Module | None = None,
        latent_size: int = 64,
        bounds: Bounds = (None, None),
        batch_size: int = 64,
        learning_rate: float = 3e-3,
        seed: int = 0,
    ) -> None:
        if not 1 <= rank <= min(latent_size, batch_size):
            raise InputError(f"The rank must lie between 1 and both latent_size and batch_size, not {rank}.")
        super().__init__(shape, rank, bounds, latent_size)
        self.batch_size, self.learning_rate, self.seed = batch_size, learning_rate, seed
        widths = [math.prod(shape), HIDDEN, HIDDEN, latent_size]
        with seeded(seed):
            self.encoder = nn.Sequential(nn.Flatten(), mlp(widths, nn.GELU)) if encoder is None else encoder
            self.decoder = mlp(widths[::-1], nn.GELU) if decoder is None else decoder

    def embed(self, samples: Tensor) -> Tensor:
        if tuple(samples.shape[1:]) != self.shape:
            raise InputError(f"Expected a stack of samples of shape {self.shape}, not {tuple(samples.shape)}.")
        latents = self.encoder(samples)
        if latents.shape[1:] != self.basis.shape[:1]:
            raise InputError(
                f"The encoder gives {tuple(latents.shape[1:])} values, and latent_size is {len(self.basis)}."
            )
        return latents

    def expand(self, latents: Tensor) -> Tensor:
        return self.decoder(latents).reshape(-1, *self.shape)

    def plan(self, steps: int | None) -> Plan:
        steps = steps or STEPS
        return Plan(torch.optim.Adam(self.parameters(), self.learning_rate), steps, self.batch_size, one_cycle(steps))

    def encode(self, samples: Tensor, conditions: Any = None) -> Tensor:
        if not self.basis.any():
            raise InputError("This RRAE is not trained yet. Call fit first.")
        return super().encode(samples, conditions)

    @torch_defaults()
    def fit(self, samples: Any, steps: int = STEPS) -> Self:
        """Train on an array or tensor `(count, *shape)`, on the module's device, and then fix the basis."""
        data = torch.as_tensor(samples).detach()
        if not data.isfinite().all() or len(data) <= self.rank or steps < 1:
            raise InputError(f"Training needs more than {self.rank} samples, without NaN or infinity, and a step.")
        with seeded(self.seed):  # for a user's dropout
            self.learn("RRAE", Samples.of(data.to(self.unit.device)), data[:, :0], steps, self.seed, Monitor())
        return self
