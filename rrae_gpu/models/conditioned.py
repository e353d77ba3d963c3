"""The `physics` recipe's RRAE, whose decoder also sees the problem that a sample belongs to.

The first latent is tied to the volume fraction. The others are free, and training often hides them, so that the
decoder also draws a good design from the problem and the volume alone.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from rrae_gpu.device import upload
from rrae_gpu.models.layers import Standardiser, mlp
from rrae_gpu.models.rrae import RankReduction
from rrae_gpu.models.svd import pod, truncate
from rrae_gpu.models.torch_state import reduced_precision
from rrae_gpu.models.unet import UNet
from rrae_gpu.schema import Table

CHANNELS = {2: 10, 3: 13}  # of a problem's fields, by dimension
MODES, LATENT_SIZE, HIDDEN = 128, 72, 128
FREE_SIZE = 0.5  # the root mean square of each free direction that the rank leaves room for
INPUT_NOISE = 0.02  # as a share of the first POD coefficient's spread
SPAN = math.sqrt(12)  # of evenly spread values, once they are standardised


class Conditions(Protocol):
    """What a decoder is told about each sample's problem."""

    @property
    def condition_values(self) -> Tensor:
        """`(samples, conditions)`: the varied parameters, without the volume."""

    @property
    def fields(self) -> Tensor:
        """`(samples, channels, *elements)`."""

    def scale_of(self, name: str) -> Tensor:
        """`(samples,)`: how large a quantity is under each problem's load."""

    def physical(self, design: Tensor) -> Tensor:
        """Densities after each problem's regions and filter."""


class Decoding(Table):
    """The decoder's kind and size. A `width` of zero is the dense one."""

    width: int = 0
    levels: int = 0
    patch: int = 1
    resolution: int = 0  # of the dense decoder: how many designs along the one parameter it can tell apart


def input_noise(shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    """It keeps the encoder smooth between the training samples."""
    return INPUT_NOISE * random.standard_normal(shape, np.float32)


class DenseDecoder(nn.Module):
    """For one problem with one varied setting. Sine features resolve the jumps of topology along it."""

    frequencies: Tensor

    def __init__(self, shape: Sequence[int], vector: int, resolution: int) -> None:
        super().__init__()
        self.shape, self.resolution = tuple(shape), resolution
        self.register_buffer("frequencies", torch.zeros(HIDDEN // 2))
        self.from_waves, self.from_vector = nn.Linear(HIDDEN, HIDDEN), nn.Linear(vector, HIDDEN)
        self.pixels = nn.Linear(HIDDEN, math.prod(shape))

    @torch.no_grad()
    def start_at(self, level: Tensor) -> None:
        """The highest frequency alternates from design to design. The high ones start weak."""
        count = len(self.frequencies)
        self.frequencies.copy_(math.pi / SPAN * self.resolution / count * (torch.arange(count) + 0.5))
        self.from_waves.weight /= 1 + self.frequencies.repeat(2) / 20
        self.pixels.bias.copy_(level)

    def forward(self, vector: Tensor, position: Tensor) -> Tensor:
        phases = position[:, None] * self.frequencies
        hidden = self.from_waves(torch.cat([phases.sin(), phases.cos()], 1)) + self.from_vector(vector)
        with reduced_precision(self):
            drawn = self.pixels(nn.functional.gelu(hidden))
        return drawn.to(hidden.dtype).unflatten(1, self.shape)


class ConditionedRRAE(RankReduction):
    """The encoder takes a sample's POD coefficients. For stress it takes those of the square root."""

    mean: Tensor
    modes: Tensor
    free_scale: Tensor

    def __init__(
        self, name: str, shape: Sequence[int], rank: int, conditions: int, has_volume: bool, decoding: Decoding
    ) -> None:
        self.is_density = name == "geometry"
        super().__init__(shape, rank, (0, 1) if self.is_density else (0, None), LATENT_SIZE)
        self.name, self.has_volume, self.decoding = name, has_volume, decoding
        self.register_buffer("mean", torch.zeros(math.prod(shape)))
        self.register_buffer("modes", torch.zeros(math.prod(shape), MODES))
        self.register_buffer("free_scale", torch.ones(()))
        self.volume, self.conditions = Standardiser(1), Standardiser(conditions)
        self.encoder = mlp([MODES + conditions, HIDDEN, HIDDEN, LATENT_SIZE], nn.GELU)
        self.decoder: nn.Module
        vector = LATENT_SIZE + conditions
        if not decoding.width:
            self.decoder = DenseDecoder(shape, vector, decoding.resolution)
        elif len(shape) > 1:
            self.decoder = UNet(
                len(shape), CHANNELS[len(shape)], vector, decoding.width, decoding.levels, decoding.patch
            )
        else:
            self.decoder = mlp([vector, HIDDEN, HIDDEN, shape[0]], nn.GELU)

    def size_of(self, conditions: Conditions) -> Tensor:
        """What each sample is divided by."""
        return self.unit * conditions.scale_of(self.name).reshape(-1, *[1] * len(self.shape)).to(self.unit.dtype)

    def _flat(self, samples: Tensor, conditions: Conditions) -> Tensor:
        scaled = (samples.to(self.unit.dtype) / self.size_of(conditions)).flatten(1)
        return scaled if self.is_density else (scaled.clamp(min=0) + 1e-3).sqrt()

    def _values(self, conditions: Conditions) -> Tensor:
        return self.conditions(conditions.condition_values.to(self.unit.dtype))

    def features(self, samples: Tensor, conditions: Conditions) -> Tensor:
        """The encoder's input."""
        return torch.cat([(self._flat(samples, conditions) - self.mean) @ self.modes, self._values(conditions)], dim=1)

    def lift(self, features: Tensor) -> Tensor:
        """The latents. The free ones have a fixed size, so that noise on them cannot be outgrown."""
        latents, tied = self.encoder(features), int(self.has_volume)
        free, size = latents[:, tied:], self.free_scale
        if self.training and torch.is_grad_enabled():
            size = free.square().sum(1).mean().sqrt()
            self.free_scale.lerp_(size.detach(), 0.1)
        return torch.cat([latents[:, :tied], FREE_SIZE * math.sqrt(self.rank - tied) * free / size], dim=1)

    def at_volume(self, volumes: Tensor) -> Tensor:
        """The latents of designs of which nothing else is known."""
        tied = self.volume(volumes[:, None].to(self.unit.dtype)) * self.has_volume
        return nn.functional.pad(tied, (0, LATENT_SIZE - 1))

    def raw(self, latents: Tensor, conditions: Conditions) -> Tensor:
        """Logits of a density, or the inverse softplus of a stress. The floor keeps denormal numbers out."""
        vector = torch.cat([latents, self._values(conditions)], dim=1)
        if isinstance(self.decoder, DenseDecoder):
            drawn = self.decoder(vector, vector[:, 0 if self.has_volume else -1])
        elif isinstance(self.decoder, UNet):
            dtype = self.decoder.head.weight.dtype
            with reduced_precision(self):
                drawn = self.decoder(conditions.fields.to(dtype), vector.to(dtype))
        else:
            drawn = self.decoder(vector)
        return drawn.to(latents.dtype).clamp(min=-30)

    def latents_of(self, samples: Tensor, conditions: Conditions) -> Tensor:
        return self.lift(self.features(samples, conditions))

    def samples_of(self, latents: Tensor, conditions: Conditions) -> Tensor:
        raw = self.raw(latents, conditions)
        if self.is_density:
            return conditions.physical(raw.sigmoid())
        return self.size_of(conditions) * nn.functional.softplus(raw)

    @torch.no_grad()
    def prepare(self, samples: Tensor, conditions: Conditions, volumes: Tensor) -> None:
        """Set the scales and the POD from a share of the training data."""
        self.volume.fit(volumes[:, None])
        if conditions.condition_values.shape[1]:
            self.conditions.fit(conditions.condition_values)
        if not self.is_density:
            self.unit.copy_((samples / self.size_of(conditions)).double().square().mean().sqrt().clamp(min=1e-30))
        flat = self._flat(samples, conditions)
        self.mean, modes = pod(flat, MODES)
        self.modes = modes / ((flat - self.mean) @ modes[:, 0]).std().clamp(min=1e-12)
        if isinstance(self.decoder, DenseDecoder):
            level = (samples / self.size_of(conditions)).mean(0).flatten()
            start = level.clamp(0.02, 0.98).logit() if self.is_density else level.clamp(0.02, 20).expm1().log()
            self.decoder.start_at(start)

    def training_latents(
        self, features: Tensor, volumes: Tensor, shown_share: float, random: np.random.Generator
    ) -> tuple[Tensor, Tensor]:
        """A batch's truncated latents, disturbed or hidden, and the loss that ties the first to the volume."""
        is_dense = isinstance(self.decoder, DenseDecoder)
        features = features + upload(input_noise(features.shape, random), features.device)
        latents, known = self.lift(features), self.at_volume(volumes)
        tie = (latents[:, 0] - known[:, 0]).square().mean().add(1e-8).sqrt() * self.has_volume
        is_tied = torch.arange(LATENT_SIZE, device=latents.device) < self.has_volume
        has_free = self.rank > self.has_volume  # if not, the tied column is all there is, and has rank 1 already
        latents = truncate(torch.where(is_tied, known, latents), self.rank) if has_free else known
        is_shown = random.random((len(latents), 1)) < shown_share
        noise = random.standard_normal(latents.shape) * (0.03 if is_dense else 0.1) * has_free
        if self.has_volume:
            # A dense decoder's volume shifts by part of the designs' spacing, so that it is smooth between them.
            reach = np.where(is_shown[:, 0] | (not self.is_density), 0.7, 0.5)
            spacing = SPAN / self.decoding.resolution if is_dense else 0
            noise[:, 0] = spacing * reach * random.uniform(-1, 1, len(latents))
        shown, disturbance = (upload(own, latents.device).to(latents.dtype) for own in (is_shown, noise))
        return torch.where(is_tied | (shown > 0), latents + disturbance, known), tie
