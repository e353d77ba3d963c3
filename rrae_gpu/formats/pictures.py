"""Fields as pictures. On a plane, black is solid. A 3D design is drawn as a lit body."""

from __future__ import annotations

import io
import math

import numpy as np
from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

STRESS_COLOURS = "inferno"
TINY, SMALL, LARGE = 96, 240, 900  # pixels along the longer side of a solid's picture
METAL = np.array([200, 212, 228])
SHOWN_STRESS = 0.1  # of the scale: without its design, a solid's stress is drawn where it is above this


def grey(density: np.ndarray) -> np.ndarray:
    return np.round(255 * (1 - density.clip(0, 1))).astype(np.uint8)


def coloured(stress: np.ndarray, top: float | None = None) -> np.ndarray:
    """By default the scale ends at the 99th percentile, so that a point load does not wash out the rest."""
    from matplotlib import colormaps

    top = top or float(np.quantile(stress, 0.99)) or 1.0
    return colormaps[STRESS_COLOURS]((stress / top).clip(0, 1), bytes=True)[..., :3]


def _lit(colours: np.ndarray, brightness: np.ndarray) -> np.ndarray:
    return np.where(brightness[..., None] > 0, colours * brightness[..., None], 255).astype(np.uint8)


def designs(stack: np.ndarray, pixels: int = SMALL) -> np.ndarray:
    """A tile for each design. A solid that is grey throughout is drawn where it is densest."""
    if stack.ndim == 3:
        return grey(stack)
    from rrae_gpu.formats.rendering import rendered  # imports SciPy

    return np.stack([_lit(METAL, rendered(_shape(own), None, pixels)[0]) for own in stack])


def _shape(density: np.ndarray) -> np.ndarray:
    return density / np.clip(density.max(), 1e-9, 1)


def _with_scale(tile: np.ndarray, top: float) -> np.ndarray:
    picture = Image.fromarray(np.pad(tile, ((0, 56), (0, 0), (0, 0)), constant_values=255))
    left, width, y, font = tile.shape[1] // 6, 2 * tile.shape[1] // 3, len(tile) + 8, ImageFont.load_default(16)
    picture.paste(Image.fromarray(coloured(np.tile(np.linspace(0, 1, width), (14, 1)), 1.0)), (left, y))
    for x, text in ((left, "0"), (left + width, f"{top:.3g} or more")):
        ImageDraw.Draw(picture).text((x, y + 20), text, "black", font, "ma")
    return np.asarray(picture)


def stresses(
    stack: np.ndarray, top: float | None = None, density: np.ndarray | None = None, pixels: int = SMALL
) -> np.ndarray:
    """A tile for each field, on one scale. A large one of a solid shows that scale."""
    if stack.ndim == 3:
        return coloured(stack, top)
    from rrae_gpu.formats.rendering import rendered  # imports SciPy

    counted = stack if density is None else stack[density >= 0.5 * density.max()]
    top, tiles = top or float(np.quantile(counted, 0.99)) or 1.0, []
    for number, stress in enumerate(stack):
        shape = (stress / (2 * SHOWN_STRESS * top)).clip(0, 1) if density is None else _shape(density[number])
        brightness, shown = rendered(shape, stress, pixels)
        tile = _lit(coloured(shown, top), np.where(brightness > 0, 0.45 + 0.55 * brightness, 0))
        tiles.append(_with_scale(tile, top) if pixels == LARGE else tile)
    return np.stack(tiles)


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
