"""Densities from picture files. Black is solid, and transparent is void."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np

from rrae_gpu.errors import InputError
from rrae_gpu.formats.containers import MOST_VALUES

MOST_PIXELS = 64_000_000
SHOWS_STRESS = "rrae_gpu_stress"  # marks our PNG files that do
SHOWS_SOLID = "rrae_gpu_solid"
LUMA = (0.299, 0.587, 0.114)


def _refuse_large(path: Path, height: int, width: int, pages: int = 1) -> None:
    if height * width > MOST_PIXELS or height * width * pages > MOST_VALUES:
        raise InputError(
            f"{path} claims {width}x{height} pixels on {pages} pages, past the limit of {MOST_PIXELS:,} a picture "
            f"and {MOST_VALUES:,} a file."
        )


def _white(levels: np.ndarray) -> float:
    """The usual full scale that holds the values. A wide or floating type does not tell its own."""
    brightest, scales = levels.max(), (1, 255, 4095, 65535, 2**31 - 1, 2**32 - 1)
    white = next((scale for scale in scales if brightest <= 1.1 * scale), 1)
    if levels.dtype != np.uint8 and white > 1 and brightest < white / 4:
        raise InputError(f"The picture's values reach {brightest:g}, so its white is unclear. Scale them to 0..1.")
    return white


def read_with_pillow(path: Path) -> np.ndarray:
    from PIL import Image, ImageOps

    with warnings.catch_warnings(action="ignore"), Image.open(path) as opened:
        _refuse_large(path, opened.height, opened.width)
        if SHOWS_STRESS in opened.info:
            raise InputError(f"{path} is a picture of stress, not a design.")
        if SHOWS_SOLID in opened.info:
            raise InputError(
                f"{path} is a view of a 3D design, which cannot be read back. Use .npy, .npz, .h5 or .mat."
            )
        if getattr(opened, "is_animated", False) and opened.format != "MPO":  # which only adds a camera's preview
            raise InputError(f"{path} is an animation. Save its frames as a TIFF stack, or as one file each.")
        picture = ImageOps.exif_transpose(opened)
    if picture.mode.startswith("I"):
        levels = np.asarray(picture)
        return (1 - levels / _white(levels)) * (levels != picture.info.get("transparency", -1))
    grey, alpha = np.moveaxis(np.asarray(picture.convert("RGBA").convert("LA")), -1, 0)
    return (1 - grey / _white(grey)) * (alpha / 255)


def read_tiff(path: Path) -> np.ndarray:
    """Several pages are a stack."""
    import tifffile

    kinds = tifffile.PHOTOMETRIC
    with tifffile.TiffFile(path) as file:
        pages = [page.aspage() for page in file.pages]
        pages = [page for page in pages if not page.is_reduced]  # thumbnails
        page = pages[0]
        _refuse_large(path, page.imagelength, page.imagewidth, len(pages) * page.samplesperpixel * page.imagedepth)
        if len({other.shape for other in pages}) > 1:
            raise InputError(f"The pages of {path} differ in size.")
        is_plain = page.photometric in (kinds.MINISBLACK, kinds.MINISWHITE, kinds.RGB)
        if not is_plain or page.tags.valueof("Orientation", 1) != 1:
            if len(pages) > 1:
                raise InputError(f"{path} is a stack in a palette, in CMYK or turned. Save it upright, in grey or RGB.")
            return read_with_pillow(path)
        # Planes, depth and pages all count samples; the last axis holds colours.
        levels = np.stack([other.asarray(squeeze=False) for other in pages])
    has_colours = page.photometric == kinds.RGB or tifffile.EXTRASAMPLE.UNASSALPHA in page.extrasamples
    if has_colours and page.planarconfig == tifffile.PLANARCONFIG.SEPARATE:
        levels = levels.swapaxes(1, -1)
    levels = levels.reshape(-1, *levels.shape[-3:])
    is_packed = page.bitspersample not in (8, 16, 32, 64)
    colours = 3 if page.photometric == kinds.RGB else 1
    light = levels[..., :colours] / (2**page.bitspersample - 1 if is_packed else _white(levels[..., :colours]))
    grey = light @ LUMA if colours == 3 else light[..., 0]
    density = grey if page.photometric == kinds.MINISWHITE else 1 - grey
    if levels.shape[-1] > colours:
        density = density * levels[..., colours] / _white(levels[..., colours])
    return density[0] if len(density) == 1 else density


def averaged_down(density: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A larger picture, or stack, in the proportions of the grid `shape`, on that grid. Others stay as they are."""
    from PIL import Image

    height, width = density.shape[-2:]
    if height <= shape[0] or not math.isclose(width / height, shape[1] / shape[0], rel_tol=0.01):
        return density
    pages = [Image.fromarray(page.astype(np.float32)) for page in density.reshape(-1, height, width)]
    smaller = np.array([page.resize((shape[1], shape[0]), Image.Resampling.BOX) for page in pages], float)
    return smaller.reshape(*density.shape[:-2], *shape)


def read_png_text(path: Path, key: str) -> str | None:
    from PIL import Image

    with warnings.catch_warnings(action="ignore"), Image.open(path) as opened:
        return opened.info.get(key)


IMAGES: dict[str, Callable[[Path], np.ndarray]] = {
    ".png": read_with_pillow,
    ".bmp": read_with_pillow,
    ".jpg": read_with_pillow,
    ".jpeg": read_with_pillow,
    ".tif": read_tiff,
    ".tiff": read_tiff,
}
