"""A small U-Net, which draws one field from a problem's fields and a vector. It works on any grid."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

WIDTHS = (1, 2, 3, 4, 5)  # of each level, as multiples of the first


class _Block(nn.Module):
    """Two convolutions, with the vector added between them."""

    def __init__(self, inputs: int, outputs: int, vector: int) -> None:
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs))
        self.second = nn.Sequential(nn.Conv2d(outputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs))
        self.shift = nn.Linear(vector, outputs)

    def forward(self, maps: Tensor, vector: Tensor) -> Tensor:
        maps = functional.silu(self.first(maps) + self.shift(vector)[..., None, None])
        return functional.silu(maps + self.second(maps))


class UNet(nn.Module):
    """With a `patch` above 1, squares of that many elements a side are one position of the first level."""

    def __init__(self, channels: int, vector: int, width: int, levels: int, patch: int) -> None:
        super().__init__()
        self.patch, widths = patch, [width * multiple for multiple in WIDTHS[:levels]]
        entering = [channels * patch**2, *widths]
        self.down = nn.ModuleList(_Block(a, b, vector) for a, b in zip(entering, widths, strict=False))
        self.up = nn.ModuleList(_Block(a + b, b, vector) for a, b in zip(widths[::-1], widths[-2::-1], strict=False))
        self.head = nn.Conv2d(width, patch**2, 1)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, fields: Tensor, vector: Tensor) -> Tensor:
        rows, columns = fields.shape[2:]
        maps = functional.pad(fields, (0, -columns % self.patch, 0, -rows % self.patch))
        maps, skips = functional.pixel_unshuffle(maps, self.patch).contiguous(memory_format=torch.channels_last), []
        for level, block in enumerate(self.down):
            maps = block(functional.avg_pool2d(maps, 2, ceil_mode=True) if level else maps, vector)
            skips.append(maps)
        for block, skip in zip(self.up, skips[-2::-1], strict=True):
            maps = block(torch.cat([functional.interpolate(maps, size=skip.shape[2:]), skip], dim=1), vector)
        return functional.pixel_shuffle(self.head(maps), self.patch)[:, 0, :rows, :columns]
