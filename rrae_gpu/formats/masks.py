"""Regions given as picture or array files."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from rrae_gpu.errors import InputError
from rrae_gpu.formats.reading import File, read_array
from rrae_gpu.problem.tables import Domain

DETAIL = 4  # a mask keeps this many pixels per element, enough for the as-made check


def _rows_of_text(path: Path, shape: tuple[int, ...]) -> list[str]:
    pixels = read_array(File(path)) > 0.5
    if pixels.ndim != 2:
        raise InputError(f"The mask {path} must be one picture, not an array of shape {pixels.shape}.")
    for axis, (have, elements) in enumerate(zip(pixels.shape, shape, strict=True)):
        keep = min(have, DETAIL * elements)
        pixels = pixels.take(((np.arange(keep) + 0.5) * have / keep).astype(int), axis)
    return ["".join(row) for row in np.where(pixels, "#", ".")]


def embed_masks(tables: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Replace mask file names in `tables` with the pixels, so that a config travels without its images."""
    regions = tables.get("regions")
    for region in regions.values() if isinstance(regions, dict) else ():
        if isinstance(region, dict) and isinstance(region.get("mask"), str):
            domain = Domain.parse(tables.get("domain", {}))
            region["mask"] = _rows_of_text(folder / region["mask"], domain.grid.shape)
    return tables
