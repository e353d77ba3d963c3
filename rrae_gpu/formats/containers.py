"""Files of named arrays: .npy, .npz, .h5 and .mat. Nothing is unpickled, and sizes are checked first."""

from __future__ import annotations

import hashlib
import io
import math
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from rrae_gpu.errors import InputError

MOST_VALUES = 250_000_000
LONGEST_MATLAB_NAME = 63


@dataclass(frozen=True)
class Entry:
    """An array in a file, not yet read."""

    shape: tuple[int, ...]
    read: Callable[[], np.ndarray]

    def load(self, path: Path) -> np.ndarray:
        if math.prod(self.shape) > MOST_VALUES:
            raise InputError(
                f"{path} claims an array of shape {self.shape}, past the limit of {MOST_VALUES:,} values a file."
            )
        return np.asarray(self.read())

    def numbers(self, path: Path) -> np.ndarray:
        array = self.load(path)
        if array.dtype.kind not in "biuf":
            raise InputError(f"{path} holds {array.dtype} values, not real numbers.")
        return array.astype(np.float32 if array.dtype == np.float32 else np.float64, copy=False)


Entries = dict[str, Entry]


def as_texts(array: np.ndarray) -> np.ndarray:
    """Strings from bytes, or from the cells in which MATLAB keeps them."""
    texts = [item.decode() if isinstance(item, bytes) else "".join(np.ravel(item)) for item in array.ravel().tolist()]
    return np.array(texts).reshape(array.shape)


def matlab_name(key: str) -> str:
    """MATLAB allows only ASCII letters, digits and underscores in a name, and not many."""
    name = re.sub(r"\W", lambda sign: f"u{ord(sign[0]):04x}", key.replace(".", "_"), flags=re.ASCII)
    if len(name) > LONGEST_MATLAB_NAME:
        return name[: LONGEST_MATLAB_NAME - 8] + hashlib.sha256(name.encode()).hexdigest()[:8]
    return name


def _numpy_entry(open_file: Callable[[], IO[bytes]]) -> Entry:
    def read() -> np.ndarray:
        with open_file() as file:
            return np.lib.format.read_array(file, allow_pickle=False)

    with open_file() as file:
        is_old = np.lib.format.read_magic(file) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if is_old else np.lib.format.read_array_header_2_0
        return Entry(read_header(file)[0], read)


@contextmanager
def npy_entries(path: Path) -> Iterator[Entries]:
    yield {"": _numpy_entry(lambda: path.open("rb"))}


@contextmanager
def npz_entries(path: Path) -> Iterator[Entries]:
    with zipfile.ZipFile(path) as archive:
        entries = {name.removesuffix(".npy"): _numpy_entry(partial(archive.open, name)) for name in archive.namelist()}
        if {"format", "shape", "data"} <= entries.keys():  # from SciPy's save_npz
            from scipy.sparse import load_npz

            shape = tuple(int(side) for side in entries["shape"].load(path))
            entries = {"": Entry(shape, lambda: load_npz(path).toarray())}
        yield entries


@contextmanager
def open_hdf5(path: Path) -> Iterator[Any]:
    """Through a Python file, so that it does not matter who else has it open, or with which locks."""
    import h5py

    with path.open("rb") as raw, h5py.File(raw, "r") as file:
        yield file


class _Unfailing(io.FileIO):
    """Keeps a write's error for later. HDF5 cannot close a file whose writes fail, and then crashes at exit."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        view = memoryview(data).cast("B")
        try:
            rest = view
            while rest and not self.error:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error
        return len(view)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = error
            return size or 0


@contextmanager
def create_hdf5(path: Path, **options: Any) -> Iterator[Any]:
    import h5py

    with _Unfailing(path, "w+") as raw:
        try:
            with h5py.File(raw, "w", **options) as file:
                yield file
        finally:
            if raw.error:
                raise raw.error


def own_datasets(file: Any) -> dict[str, Any]:
    """The datasets whose values are stored in the HDF5 file itself. Links to other files are not followed."""
    import h5py

    found = {}

    def visit(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and not (item.is_virtual or item.external) and item.shape is not None:
            found[name] = item

    file.visititems(visit)
    return found


def _read_dataset(dataset: Any) -> np.ndarray:
    if dataset.size and not dataset.id.get_storage_size():
        raise ValueError(f"its array of shape {dataset.shape} holds no data")
    return dataset[()]


@contextmanager
def hdf5_entries(path: Path) -> Iterator[Entries]:
    with open_hdf5(path) as file:
        yield {name: Entry(data.shape, partial(_read_dataset, data)) for name, data in own_datasets(file).items()}


def _sparse_entry(path: Path, parts: Entries, name: str, rows: int) -> Entry:
    """MATLAB's compressed columns."""
    from scipy.sparse import csc_array

    def read() -> np.ndarray:
        data, indices, pointers = (parts[f"{name}/{part}"].load(path).ravel() for part in ("data", "ir", "jc"))
        matrix = csc_array((data, indices.astype(np.int64), pointers.astype(np.int64)), shape)
        matrix.check_format()
        return matrix.toarray()

    shape = (rows, math.prod(parts[f"{name}/jc"].shape) - 1)
    return Entry(shape, read)


@contextmanager
def _new_matlab_entries(path: Path) -> Iterator[Entries]:
    """Version 7.3 is HDF5 with the axes reversed."""

    def transposed(dataset: Any) -> np.ndarray:
        return _read_dataset(dataset).T

    with open_hdf5(path) as file:
        datasets = {name: data for name, data in own_datasets(file).items() if not name.startswith("#")}
        parts = {name: Entry(data.shape[::-1], partial(transposed, data)) for name, data in datasets.items()}
        entries = {}
        for name, dataset in datasets.items():
            if (rows := dataset.parent.attrs.get("MATLAB_sparse")) is None:
                entries[name] = parts[name]
            else:
                group = name.rpartition("/")[0]
                entries[group] = _sparse_entry(path, parts, group, int(np.ravel(rows)[0]))
        yield entries


@contextmanager
def _old_matlab_entries(path: Path) -> Iterator[Entries]:
    from scipy.io import loadmat, whosmat

    def variable(name: str) -> np.ndarray:
        found = loadmat(path, variable_names=[name], spmatrix=False)[name]
        return found.toarray() if hasattr(found, "toarray") else found

    yield {name: Entry(shape, partial(variable, name)) for name, shape, _ in whosmat(path)}


def matlab_entries(path: Path) -> AbstractContextManager[Entries]:
    import h5py

    return _new_matlab_entries(path) if h5py.is_hdf5(path) else _old_matlab_entries(path)


CONTAINERS: dict[str, Callable[[Path], AbstractContextManager[Entries]]] = {
    ".npy": npy_entries,
    ".npz": npz_entries,
    ".h5": hdf5_entries,
    ".hdf5": hdf5_entries,
    ".mat": matlab_entries,
}
