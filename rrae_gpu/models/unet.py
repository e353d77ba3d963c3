"""A small U-Net, which draws one field from a problem's fields and a vector. It works on any grid."""

from __future__ import annotations

from contextlib import nullcontext

import torch
from torch import Tensor, nn
from torch.nn import functional

WIDTHS = (1, 2, 3, 4, 5)  # of each level, as multiples of the first
# By dimension:
CONVOLUTIONS, NORMS = {2: nn.Conv2d, 3: nn.Conv3d}, {2: nn.BatchNorm2d, 3: nn.BatchNorm3d}
LAYOUTS = {2: torch.channels_last, 3: torch.channels_last_3d}


def pooled(maps: Tensor, side: int) -> Tensor:
    """The mean over squares or cubes. Those at the far sides may be smaller."""
    if maps.ndim == 4:
        return functional.avg_pool2d(maps, side, ceil_mode=True)
    return functional.avg_pool3d(maps, [min(side, count) for count in maps.shape[2:]], ceil_mode=True)


def _in_patches(maps: Tensor, patch: int) -> Tensor:
    """Each patch's elements become channels, as in `pixel_unshuffle`."""
    sides, dim = maps.shape[2:], maps.ndim - 2
    maps = functional.pad(maps, [width for side in reversed(sides) for width in (0, -side % patch)])
    split = maps.reshape(*maps.shape[:2], *(count for side in maps.shape[2:] for count in (side // patch, patch)))
    return split.permute(0, 1, *range(3, 2 * dim + 2, 2), *range(2, 2 * dim + 2, 2)).flatten(1, 1 + dim)


def _from_patches(maps: Tensor, patch: int) -> Tensor:
    """The inverse of that, for one channel, which is dropped."""
    sides, dim = maps.shape[2:], maps.ndim - 2
    split = maps.unflatten(1, [patch] * dim).permute(
        0, *(at for axis in range(dim) for at in (1 + dim + axis, 1 + axis))
    )
    return split.reshape(len(maps), *(side * patch for side in sides))


class _Block(nn.Module):
    """Two convolutions, with the vector added between them."""

    def __init__(self, dim: int, inputs: int, outputs: int, vector: int) -> None:
        super().__init__()
        self.first, self.second = (
            nn.Sequential(CONVOLUTIONS[dim](count, outputs, 3, padding=1, bias=False), NORMS[dim](outputs))
            for count in (inputs, outputs)
        )
        self.shift = nn.Linear(vector, outputs)

    def forward(self, maps: Tensor, vector: Tensor) -> Tensor:
        # In bfloat16, torch 2.13 gives a CPU's convolution of exactly two layers an arbitrary gradient.
        is_unsafe = maps.ndim == 5 and maps.shape[2] == 2
        with torch.autocast("cpu", enabled=False) if is_unsafe else nullcontext():
            maps = maps.to(vector.dtype) if is_unsafe else maps
            maps = functional.silu(self.first(maps) + self.shift(vector)[(..., *[None] * (maps.ndim - 2))])
            return functional.silu(maps + self.second(maps))


class UNet(nn.Module):
    """With a `patch` above 1, squares or cubes of that many elements a side are one position of the first level."""

    def __init__(self, dim: int, channels: int, vector: int, width: int, levels: int, patch: int) -> None:
        super().__init__()
        self.patch, self.layout, widths = patch, LAYOUTS[dim], [width * multiple for multiple in WIDTHS[:levels]]
        entering, leaving = [channels * patch**dim, *widths], zip(widths[::-1], widths[-2::-1], strict=False)
        self.down = nn.ModuleList(_Block(dim, a, b, vector) for a, b in zip(entering, widths, strict=False))
        self.up = nn.ModuleList(_Block(dim, a + b, b, vector) for a, b in leaving)
        self.head = CONVOLUTIONS[dim](width, patch**dim, 1)
        self.to(memory_format=self.layout)  # type: ignore[call-overload]

    def forward(self, fields: Tensor, vector: Tensor) -> Tensor:
        maps, skips = _in_patches(fields, self.patch).contiguous(memory_format=self.layout), []
        for level, block in enumerate(self.down):
            maps = block(pooled(maps, 2) if level else maps, vector)
            skips.append(maps)
        for block, skip in zip(self.up, skips[-2::-1], strict=True):
            maps = block(torch.cat([functional.interpolate(maps, size=skip.shape[2:]), skip], dim=1), vector)
        return _from_patches(self.head(maps), self.patch)[(slice(None), *map(slice, fields.shape[2:]))]
