"""Fields as pictures. Black is solid."""

from __future__ import annotations

import io
import math

import numpy as np
from PIL import Image, PngImagePlugin

STRESS_COLOURS = "inferno"


def grey(density: np.ndarray) -> np.ndarray:
    return np.round(255 * (1 - density.clip(0, 1))).astype(np.uint8)


def coloured(stress: np.ndarray, top: float | None = None) -> np.ndarray:
    """By default the scale ends at the 99th percentile, so that a point load does not wash out the rest."""
    from matplotlib import colormaps

    top = top or float(np.quantile(stress, 0.99)) or 1.0
    return colormaps[STRESS_COLOURS]((stress / top).clip(0, 1), bytes=True)[..., :3]


def contact_sheet(tiles: np.ndarray, across: int | None = None) -> np.ndarray:
    """A stack of grey or RGB tiles in rows, with pale lines between them."""
    count, rows, columns = tiles.shape[:3]
    across = across or min(count, math.ceil(math.sqrt(1.5 * count * rows / columns)))
    gap, down = max(1, max(rows, columns) // 40), -(-count // across)
    padding = [(0, down * across - count), (0, gap), (0, gap)] + [(0, 0)] * (tiles.ndim - 3)
    grid = np.pad(tiles, padding, constant_values=215).reshape(
        down, across, rows + gap, columns + gap, *tiles.shape[3:]
    )
    return grid.swapaxes(1, 2).reshape(down * (rows + gap), across * (columns + gap), *tiles.shape[3:])[:-gap, :-gap]


def png(pixels: np.ndarray, texts: dict[str, str] | None = None) -> bytes:
    buffer, chunks = io.BytesIO(), PngImagePlugin.PngInfo()
    for key, text in (texts or {}).items():
        chunks.add_text(key, text)
    Image.fromarray(pixels).save(buffer, "PNG", compress_level=3, pnginfo=chunks)
    return buffer.getvalue()
