"""`read_array`: a sample or a stack from any readable file. The extension picks one of CONTAINERS, IMAGES or SHEETS."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeAlias

import numpy as np

from rrae_gpu.arrays import OVERSHOOT
from rrae_gpu.errors import InputError
from rrae_gpu.formats.containers import CONTAINERS, Entries, as_texts, matlab_name
from rrae_gpu.formats.files import reading
from rrae_gpu.formats.images import IMAGES, averaged_down, read_png_text
from rrae_gpu.formats.matrices import read_matrix
from rrae_gpu.formats.sheets import SHEETS, read_sheets
from rrae_gpu.formats.tables import Table, column_name
from rrae_gpu.schema import nearest

PathLike: TypeAlias = str | os.PathLike[str]
Shape: TypeAlias = tuple[int, ...] | None

DESIGN_NAMES = ("density", "xphys", "x", "rho")
CONFIG_NAME = "rrae_gpu_config"  # of the text in which our files carry their problem
READABLE = (*CONTAINERS, *SHEETS, *IMAGES)
ORDERS = ("rows", "columns")


@dataclass(frozen=True)
class File:
    """An array in a file, where the path alone does not say enough."""

    path: PathLike
    variable: str | None = None  # its name in a .npz, .h5 or .mat file, or a workbook's sheet
    stack_axis: int | None = None  # the axis that counts samples
    order: str | None = None  # of a flat design: along "rows", as in NumPy, or down "columns", as in MATLAB

    @property
    def suffix(self) -> str:
        return Path(self.path).suffix.lower()


def _choose(file: File, shapes: Mapping[str, tuple[int, ...]], usual: tuple[str, ...]) -> str:
    by_lower_case = {name.lower(): name for name in shapes}
    if file.variable is not None and "" not in shapes:
        if file.variable in shapes:
            return file.variable
        if file.variable.lower() not in by_lower_case:
            raise InputError(f"{file.path} has no array '{file.variable}'; {nearest(file.variable, shapes)}")
        return by_lower_case[file.variable.lower()]
    for name in usual:
        if name in by_lower_case:
            return by_lower_case[name]
    if CONFIG_NAME in shapes:
        raise InputError(f"{file.path} holds no '{usual[0]}'. Name one of its arrays with --variable.")
    candidates = [name for name, shape in shapes.items() if sum(side > 1 for side in shape) > 1] or list(shapes)
    if len(candidates) != 1:
        raise InputError(
            f"{file.path} holds {len(candidates)} arrays ({', '.join(candidates):.300}). Name one with --variable."
        )
    return candidates[0]


def _fits(matrix: np.ndarray, shape: Shape, is_density: bool) -> bool:
    """Whether a sheet's matrix can be what is wanted: one sample, or a stack of flat ones."""
    if is_density and matrix.max() > 1 + OVERSHOOT:
        return False
    if shape is None or matrix.shape == shape:
        return True
    size = math.prod(shape)
    return size in (matrix.shape[1], matrix.size) or (size == 1 and len(matrix) == 1)


def _from_sheet(file: File, shape: Shape, usual: tuple[str, ...]) -> np.ndarray:
    """A matrix, or for single numbers the column that has one of the `usual` names."""

    def is_header(cells: list[str]) -> bool:
        return any(column_name(cell) in usual for cell in cells)

    sheets = read_sheets(Path(file.path), has_header=False)
    if shape == () and any(is_header(cells) for sheet in sheets.values() for _, cells in sheet.rows):
        table = Table.read(Path(file.path), is_header)
        return table.numbers(next((name for name in usual if name in table.names), usual[0]))
    sizes = {name: (len(sheet.rows), len(sheet.rows[-1][1])) for name, sheet in sheets.items()}
    fits = partial(_fits, shape=shape, is_density=usual == DESIGN_NAMES)
    return read_matrix(sheets[_choose(file, sizes, usual)], fits)


def _unflattened(array: np.ndarray, file: File, shape: tuple[int, ...]) -> np.ndarray:
    """Fields that were saved as one long row or column each."""
    size = math.prod(shape)
    if array.shape == shape or array.ndim > 2 or size not in array.shape:
        return array
    order = file.order or ("columns" if file.suffix == ".mat" else None)
    if order not in ORDERS:
        raise InputError(
            f"{file.path} holds flat lists of {size} values. Say how they run: --order rows, as NumPy's ravel() "
            "writes them, or --order columns, as MATLAB's x(:) and top88 do."
        )
    flat = array.reshape(-1, size) if array.shape[-1] == size else array.T
    stack = (
        flat.reshape(-1, *shape) if order == "rows" else flat.reshape(-1, *shape[:-2], *shape[:-3:-1]).swapaxes(-1, -2)
    )
    return stack[0] if len(stack) == 1 else stack


def _arranged(array: np.ndarray, file: File, shape: Shape) -> np.ndarray:
    """Put the stack's axis first. MATLAB has it last, and stores lines and numbers as matrices."""
    dimensions = 2 if shape is None else len(shape)
    if file.stack_axis is not None:
        if not -array.ndim <= file.stack_axis < array.ndim:
            raise InputError(f"--stack-axis {file.stack_axis} does not exist in an array of shape {array.shape}.")
        is_one = array.shape == shape or (shape is None and array.ndim == 2)
        return array if is_one else np.moveaxis(array, file.stack_axis, 0)
    if shape is not None and dimensions < 2 and array.ndim == 2 and 1 in array.shape:
        return array.reshape(shape) if array.size == math.prod(shape) else array.ravel()
    if (
        file.suffix == ".mat" and dimensions == 2 and array.ndim == 4 and array.shape[2] == 1
    ):  # its images are (rows, columns, 1, N)
        array = array[:, :, 0]
    if array.ndim == dimensions + 1:
        fits_first, fits_last = array.shape[1:] == shape, array.shape[:-1] == shape
        is_last = (fits_last or not fits_first) if file.suffix == ".mat" else (fits_last and not fits_first)
        if is_last:
            return np.moveaxis(array, -1, 0)
    return array


def _with_layers_first(array: np.ndarray, file: File, shape: tuple[int, ...]) -> np.ndarray:
    """top3d's solids are (rows, columns, layers). On a cube, only the user can say whether a foreign file's is."""
    if array.shape[:3] != (*shape[1:], shape[0]) or file.stack_axis == 0:
        return array
    if len(set(shape)) == 1 and file.order is None and read_config_text(file) is None:
        raise InputError(
            f"{file.path} holds a cube, so its shape does not show its axes. Pass --order rows for (layers, rows, "
            "columns), or --order columns for (rows, columns, layers), as top3d has them."
        )
    return np.moveaxis(array, 2, 0) if len(set(shape)) > 1 or file.order == "columns" else array


def read_array(file: File, shape: Shape = None, usual: tuple[str, ...] = DESIGN_NAMES) -> np.ndarray:
    """One sample or a stack of them. `shape` is one sample's, if known; `usual` lists the names to look for."""
    path = Path(file.path)
    with reading(path):
        if file.suffix in IMAGES:
            if usual != DESIGN_NAMES:
                raise InputError(f"{path} is a picture, which holds only densities. Use .npy, .npz, .h5, .mat or .csv.")
            if shape and len(shape) == 3:
                raise InputError(f"{path} is a picture, which is for 2D only. Use .npy, .npz, .h5 or .mat.")
            density = IMAGES[file.suffix](path)
            return averaged_down(density, shape) if shape else density
        if file.suffix in SHEETS:
            array = _from_sheet(file, shape, usual)
        elif file.suffix in CONTAINERS:
            with CONTAINERS[file.suffix](path) as entries:
                shapes = {name: entry.shape for name, entry in entries.items()}
                array = entries[_choose(file, shapes, usual)].numbers(path)
        else:
            raise InputError(f"Cannot read {path}: the known extensions are {', '.join(READABLE)}.")
    if file.suffix == ".mat" and shape is not None and len(shape) == 3:
        array = _with_layers_first(array, file, shape)
    array = _arranged(array, file, shape)
    if shape is not None and len(shape) > 1:
        array = _unflattened(array, file, shape)
    return np.array(array, order="C", copy=None)


def read_config_text(file: File) -> str | None:
    """The configs that rrae-gpu wrote into the file, if it did."""
    path = Path(file.path)
    with reading(path):
        if file.suffix == ".png":
            return read_png_text(path, CONFIG_NAME)
        if file.suffix not in CONTAINERS:
            return None
        with CONTAINERS[file.suffix](path) as entries:
            return as_texts(entries[CONFIG_NAME].load(path)).item() if CONFIG_NAME in entries else None


def read_parameters(file: File, keys: list[str]) -> dict[str, np.ndarray]:
    """The values of those `keys` that a file holds beside its designs."""
    if not keys or file.suffix not in CONTAINERS:
        return {}
    path = Path(file.path)
    with reading(path), CONTAINERS[file.suffix](path) as entries:
        named = {matlab_name(name): entry for name, entry in entries.items()}
        return {key: named[matlab_name(key)].numbers(path).ravel() for key in keys if matlab_name(key) in named}


def _per_sample(entries: Entries, name: str, file: File, count: int, shape: tuple[int, ...]) -> np.ndarray:
    array = entries[name].load(Path(file.path))
    if array.dtype.kind not in "biuf":
        array = as_texts(array)
    if file.suffix == ".mat" and count > 1:
        array = np.moveaxis(array, -1, 0)
    if array.size == count * math.prod(shape):
        return array.reshape(count, *shape)
    return array.reshape(count) if array.size == count else array.reshape(count, -1)


def read_companions(file: File, count: int, shape: tuple[int, ...]) -> dict[str, np.ndarray]:
    """What rrae-gpu stores beside `count` designs: their stress, figures and parameters."""
    if file.suffix not in CONTAINERS:
        return {}
    with reading(Path(file.path)), CONTAINERS[file.suffix](Path(file.path)) as entries:
        if not {"density", "von_mises"} <= entries.keys() and CONFIG_NAME not in entries:
            return {}
        sizes = (count, count * len(shape), count * math.prod(shape))  # numbers, places and fields
        names = [name for name, entry in entries.items() if math.prod(entry.shape) in sizes]
        return {
            name: _per_sample(entries, name, file, count, shape)
            for name in names
            if name not in ("density", CONFIG_NAME)
        }
