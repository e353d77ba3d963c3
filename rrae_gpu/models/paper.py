"""The `paper` recipe's RRAEs: Table 1's CNN for fields, Table 3's MLP for lines, and Table 2's training."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from rrae_gpu.models.adabelief import AdaBelief
from rrae_gpu.models.layers import mlp
from rrae_gpu.models.rrae import PlainRRAE
from rrae_gpu.models.torch_state import reduced_precision
from rrae_gpu.models.training import Plan

LATENT_SIZE, STEPS, BATCH_SIZE = 500, 10_500, 20


class _Upsample(nn.ConvTranspose2d):
    """Adds its bias separately, because oneDNN's own bias gradient is slow for transposed convolutions."""

    def forward(self, inputs: Tensor, output_size: list[int] | None = None) -> Tensor:
        assert self.bias is not None
        outputs = nn.functional.conv_transpose2d(inputs, self.weight, None, stride=2, padding=1, output_padding=1)
        return outputs.add_(self.bias.to(outputs.dtype)[:, None, None])


class PaperRRAE(PlainRRAE):
    """On other grids than 80x80, the decoder draws the next multiple of 8 and crops it."""

    def __init__(self, shape: Sequence[int], rank: int, is_density: bool) -> None:
        super().__init__(shape, rank, (0, 1) if is_density else (0, None), LATENT_SIZE)
        if len(shape) == 1:
            self.encoder = mlp([shape[0], 64, LATENT_SIZE], nn.ReLU)
            self.decoder = mlp([LATENT_SIZE, *[64] * 6, shape[0]], nn.ReLU)
            return
        rows, columns = (-(-side // 8) for side in shape)
        down = [nn.Conv2d(a, b, 3, stride=2, padding=1) for a, b in pairwise((1, 32, 64, 128))]
        up = [_Upsample(a, b, 3) for a, b in pairwise((32, 128, 64, 32))]
        self.down = nn.Sequential(*(layer for convolution in down for layer in (convolution, nn.ReLU(inplace=True))))
        self.up = nn.Sequential(*(layer for convolution in up for layer in (convolution, nn.ReLU(inplace=True))))
        self.encoder = mlp([128 * rows * columns, LATENT_SIZE], nn.ReLU)
        self.decoder = mlp([LATENT_SIZE, 32 * rows * columns], nn.ReLU)
        self.coarse_shape = (rows, columns, 32)
        self.mix = nn.Linear(32, 1)  # the final 1x1 convolution
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def embed(self, samples: Tensor) -> Tensor:
        if len(self.shape) == 1:
            return self.encoder(samples)
        with reduced_precision(self):
            return self.encoder(self.down(samples[:, None]).permute(0, 2, 3, 1).flatten(1)).to(samples.dtype)

    def expand(self, latents: Tensor) -> Tensor:
        if len(self.shape) == 1:
            return self.decoder(latents)
        with reduced_precision(self):
            coarse = self.decoder(latents).unflatten(1, self.coarse_shape).permute(0, 3, 1, 2)
            drawn = self.mix(self.up(coarse).permute(0, 2, 3, 1))
        return drawn[:, : self.shape[0], : self.shape[1], 0].to(latents.dtype)

    def plan(self, steps: int | None) -> Plan:
        total = steps or STEPS
        return Plan(AdaBelief(self.parameters(), 1e-3), total, BATCH_SIZE, lambda step: 0.1 ** (3 * step // total))
