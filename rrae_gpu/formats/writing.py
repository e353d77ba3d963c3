"""Writes arrays and meshes. The extension picks one of ARRAY_WRITERS, MESHES or DRAWINGS."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rrae_gpu.errors import InputError
from rrae_gpu.formats.containers import create_hdf5, matlab_name
from rrae_gpu.formats.images import SHOWS_SOLID, SHOWS_STRESS
from rrae_gpu.formats.reading import CONFIG_NAME
from rrae_gpu.problem.grid import Grid
from rrae_gpu.schema import FORMAT_VERSION

MESHES, DRAWINGS = (".vtu", ".vtk"), (".svg", ".dxf", ".stl")
FLAT = (".csv", ".svg", ".dxf")
WHOLE = (".npz", ".h5", ".hdf5", ".mat")  # the formats with room for every array and figure


@dataclass(frozen=True)
class Content:
    stacks: dict[str, np.ndarray]  # the main one first; formats with room for only one take that
    single: bool  # one sample, to be written without the axis of samples
    config: str | None  # as JSON

    @property
    def main(self) -> np.ndarray:
        stack = next(iter(self.stacks.values()))
        return stack[0] if self.single else stack

    def named(self) -> dict[str, np.ndarray]:
        arrays = {name: np.asarray(stack[0]) if self.single else stack for name, stack in self.stacks.items()}
        return arrays | ({CONFIG_NAME: np.array(self.config.encode())} if self.config else {})


def _write_npy(path: Path, content: Content) -> None:
    np.save(path, content.main)


def _write_npz(path: Path, content: Content) -> None:
    np.savez(path, allow_pickle=False, **content.named())


def _write_hdf5(path: Path, content: Content) -> None:
    with create_hdf5(path) as file:
        file.attrs["format_version"] = FORMAT_VERSION
        for name, array in content.named().items():
            file[name] = np.char.encode(array) if array.dtype.kind == "U" else array


def _write_matlab(path: Path, content: Content) -> None:
    from scipy.io import savemat

    variables = {}
    for name, array in content.named().items():
        if array.dtype.kind in "SU":  # as cells, which may differ in length
            array = array.astype(str).astype(object)
        variables[matlab_name(name)] = np.moveaxis(array, 0, -1) if array.ndim and not content.single else array
    savemat(path, variables, do_compression=True)


def _write_csv(path: Path, content: Content) -> None:
    values = content.main[0] if content.main.ndim == 3 else np.atleast_1d(content.main)  # a stack of one field
    np.savetxt(path, values, fmt="%.17g", delimiter=",")


def _write_png(path: Path, content: Content) -> None:
    from rrae_gpu.formats import pictures

    name, stack = next(iter(content.stacks.items()))
    pixels = pictures.LARGE if len(stack) == 1 else pictures.SMALL
    if name == "density":
        tiles = pictures.designs(stack, pixels)
    else:
        tiles = pictures.stresses(stack, None, content.stacks.get("density"), pixels)
    texts = {CONFIG_NAME: content.config} if content.config and len(stack) == 1 else {}
    texts |= {} if name == "density" else {SHOWS_STRESS: name}
    texts |= {SHOWS_SOLID: name} if stack.ndim == 4 else {}
    path.write_bytes(pictures.png(pictures.contact_sheet(tiles), texts))


ARRAY_WRITERS: dict[str, Callable[[Path, Content], None]] = {
    ".npy": _write_npy,
    ".npz": _write_npz,
    ".h5": _write_hdf5,
    ".hdf5": _write_hdf5,
    ".mat": _write_matlab,
    ".csv": _write_csv,
    ".png": _write_png,
}


def write_mesh(path: Path, grid: Grid, density: np.ndarray, stress: np.ndarray, displacement: np.ndarray) -> None:
    """Quadrilaterals or hexahedra in the user's units, for ParaView."""
    import meshio

    points = np.pad(grid.positions(np.argwhere(np.ones(grid.node_shape))), ((0, 0), (0, 3 - grid.dim)))
    node = np.arange(len(points)).reshape(grid.node_shape)
    kind, cells = "quad", np.stack([node[..., 1:, :-1], node[..., 1:, 1:], node[..., :-1, 1:], node[..., :-1, :-1]], -1)
    if grid.dim == 3:
        kind, cells = "hexahedron", np.concatenate([cells[:-1], cells[1:]], axis=-1)
    moves = np.pad(displacement.reshape(-1, len(points), grid.dim), ((0, 0), (0, 0), (0, 3 - grid.dim)))
    names = ["displacement"] + [f"displacement_{number + 1}" for number in range(1, len(moves))]
    on_nodes, on_cells = (
        dict(zip(names, moves, strict=True)),
        {"density": [density.ravel()], "von_mises": [stress.ravel()]},
    )
    meshio.Mesh(points, [(kind, cells.reshape(density.size, -1))], point_data=on_nodes, cell_data=on_cells).write(path)


@dataclass(frozen=True)
class Kind:
    """What one sample is."""

    dimensions: int | None  # None for a field of vectors
    is_design: bool = False

    @property
    def formats(self) -> list[str]:
        if self.dimensions is None:
            return [".npy", *WHOLE]
        if self.dimensions < 2:
            return [suffix for suffix in ARRAY_WRITERS if suffix != ".png"]
        every = [*ARRAY_WRITERS, *MESHES, *(DRAWINGS if self.is_design else ())]
        return [suffix for suffix in every if self.dimensions == 2 or suffix not in FLAT]


def check_format(path: Path, count: int, kind: Kind) -> None:
    """Refuse, before any work, a file that cannot hold `count` samples of this kind."""
    suffix = path.suffix.lower()
    if suffix not in kind.formats:
        reason = f"a {suffix} file is for 2D only, and " if kind.dimensions == 3 and suffix in FLAT else ""
        raise InputError(f"Cannot write {path}: {reason}this result can be written as {', '.join(kind.formats)}.")
    if count > 1 and kind.dimensions in (2, 3) and suffix in (".csv", *MESHES, *DRAWINGS):
        raise InputError(
            f"A {suffix} file holds one design, and there are {count}. Use .npy, .npz, .h5 or .mat, pick one, or "
            f"write a file for each, as in parts/{{name}}{suffix}."
        )
