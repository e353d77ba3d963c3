"""Regions and design spaces that are given as files."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from rrae_gpu.errors import InputError
from rrae_gpu.formats.dxf import read_dxf
from rrae_gpu.formats.reading import File, read_array
from rrae_gpu.formats.stl import read_stl
from rrae_gpu.problem.domain import Domain
from rrae_gpu.problem.loops import as_circle
from rrae_gpu.problem.surfaces import Surface

DETAIL = 4  # a mask keeps this many pixels per element, enough for the as-made check


def _rows_of_text(path: Path, shape: tuple[int, ...]) -> list[str]:
    pixels = read_array(File(path)) > 0.5
    if pixels.ndim != 2:
        raise InputError(f"The mask {path} must be one picture, not an array of shape {pixels.shape}.")
    for axis, (have, elements) in enumerate(zip(pixels.shape, shape, strict=True)):
        keep = min(have, DETAIL * elements)
        pixels = pixels.take(((np.arange(keep) + 0.5) * have / keep).astype(int), axis)
    return ["".join(row) for row in np.where(pixels, "#", ".")]


def _embed_outline(table: Any, folder: Path, units: Any) -> None:
    if isinstance(table, dict) and isinstance(table.get("outline"), str | Path):
        path = folder / table["outline"]
        is_solid = path.suffix.lower() == ".stl"
        table["outline"] = Surface.of(read_stl(path)).model_dump() if is_solid else read_dxf(path, str(units))


def embed_files(tables: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Replace the names of files in `tables` with their contents, so that a config travels alone."""
    domain, regions = tables.get("domain", {}), tables.get("regions")
    units = domain.get("units", "") if isinstance(domain, dict) else ""
    _embed_outline(domain, folder, units)
    for region in regions.values() if isinstance(regions, dict) else ():
        if not isinstance(region, dict):
            continue
        if isinstance(region.get("mask"), str):
            region["mask"] = _rows_of_text(folder / region["mask"], Domain.parse(domain).grid.shape[-2:])
        if isinstance(region.get("outline"), str | Path):
            _embed_outline(region, folder, units)
            is_one_loop = isinstance(region["outline"], tuple) and len(region["outline"]) == 1
            if is_one_loop and (circle := as_circle(region["outline"][0])) and "circle" not in region:
                region["circle"] = circle  # so that it can take a pin
                del region["outline"]
    return tables
