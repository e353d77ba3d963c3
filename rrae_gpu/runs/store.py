"""designs.h5, and the parts that hold finished designs until a sweep is complete."""

from __future__ import annotations

import io
import logging
import threading
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import h5py
import numpy as np

from rrae_gpu.device import to_host
from rrae_gpu.errors import DamagedFileError, InputError, RraeError
from rrae_gpu.formats.containers import create_hdf5, open_hdf5, own_datasets
from rrae_gpu.formats.files import atomic, reading, write_bytes
from rrae_gpu.results import Result
from rrae_gpu.schema import FORMAT_VERSION, check_version

Chunk: TypeAlias = dict[str, np.ndarray]  # FIELDS and FIGURES of some designs, and their "index" in the run
FIELDS = ("density", "von_mises")
FIGURES: dict[str, Any] = {
    "compliance": float,
    "volume_fraction": float,
    "max_stress": float,
    "peak_stress": float,
    "loose_material": float,
    "iterations": np.int64,
    "converged": bool,
    "ok": bool,
    "reason": "S240",
}
FLUSH_SECONDS, FLUSH_BYTES = 4.0, 32_000_000
LAYOUT = "v110"  # of HDF5: this one has checksums on its metadata too
MOST_COMPRESSION = 2000

log = logging.getLogger(__name__)


def problem_shapes(shape: tuple[int, ...]) -> dict[str, tuple[int, ...]]:
    """Of the fields that a random sweep adds for each design."""
    vectors = (*(side + 1 for side in shape), len(shape))
    return {"supports": vectors, "load": vectors, "strain_energy": shape, "solid_strain_energy": shape}


def as_chunk(indices: Iterable[int], result: Result) -> Chunk:
    chunk = {name: to_host(getattr(result.stacks, name)).astype(np.float32) for name in FIELDS}
    for name, kind in FIGURES.items():
        values = [outcome.record.get(name) for outcome in result.outcomes]
        chunk[name] = np.array([(value or "").encode() for value in values] if name == "reason" else values, kind)
    return chunk | {"index": np.fromiter(indices, np.int64)}


def join(chunks: list[Chunk]) -> Chunk:
    return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}


def _create(file: Any, name: str, shape: tuple[int, ...], dtype: Any) -> Any:
    """With a checksum on each design, so that damage is noticed. Nodal fields are nearly all zero."""
    chunks, compression = (1, *shape[1:]) if shape[1:] else shape, "gzip" if name in ("supports", "load") else None
    return file.create_dataset(name, shape, dtype, chunks=chunks, fletcher32=True, compression=compression)


@contextmanager
def open_designs(path: Path, shape: tuple[int, ...], count: int | None = None) -> Iterator[dict[str, Any]]:
    """The datasets of designs.h5 or of a part, checked against the run's config."""
    with ExitStack() as stack:
        with reading(path):
            file = stack.enter_context(open_hdf5(path))
            check_version(file.attrs["format_version"], path)
            datasets = own_datasets(file)
            count = count or len(datasets["index"])
            shapes = dict.fromkeys(FIELDS, shape) | problem_shapes(shape)
            for name in {*FIELDS, *FIGURES, *datasets}:
                dataset, expected = datasets[name], (count, *shapes.get(name, ()))
                if dataset.shape != expected or dataset.id.get_storage_size() < dataset.nbytes // MOST_COMPRESSION:
                    raise InputError(f"{path} does not match its run: '{name}' should hold values of shape {expected}.")
        yield datasets


def read_designs(path: Path, shape: tuple[int, ...], count: int | None = None, with_fields: bool = True) -> Chunk:
    with open_designs(path, shape, count) as datasets, reading(path):
        return {name: dataset[()] for name, dataset in datasets.items() if with_fields or dataset.ndim == 1}


def read_rows(path: Path, name: str, rows: np.ndarray) -> np.ndarray:
    with reading(path), open_hdf5(path) as file:
        dataset = file[name]
        found = np.empty((len(rows), *dataset.shape[1:]), np.float32)
        for position, row in enumerate(rows.tolist()):
            found[position] = dataset[row]
    return found


def write_designs(path: Path, chunks: Iterable[Chunk], shape: tuple[int, ...], columns: Chunk) -> None:
    """Write `chunks`, in any order, beside `columns`: `is_test` and the parameters."""
    count = len(columns["is_test"])
    figures, is_written = {name: np.zeros(count, kind) for name, kind in FIGURES.items()}, np.zeros(count, bool)
    with atomic(path) as temporary, create_hdf5(temporary, libver=LAYOUT) as file:
        file.attrs["format_version"] = FORMAT_VERSION
        fields = {name: _create(file, name, (count, *shape), np.float32) for name in FIELDS}
        for chunk in chunks:
            for name in (name for name in problem_shapes(shape) if name in chunk and name not in fields):
                fields[name] = _create(file, name, (count, *chunk[name].shape[1:]), np.float32)
            is_written[chunk["index"]] = True
            for name, values in figures.items():
                values[chunk["index"]] = chunk[name]
            for name, dataset in fields.items():
                for index, design in zip(chunk["index"].tolist(), chunk[name], strict=True):
                    dataset[index] = design
        if not is_written.all():
            raise InputError(f"Design {is_written.argmin()} is missing from {path.parent}. Run the command again.")
        for name, values in (figures | columns).items():
            _create(file, name, values.shape, values.dtype)[...] = values


class Parts:
    """Collects finished designs from any thread, and writes them out every few seconds."""

    def __init__(self, folder: Path, shape: tuple[int, ...]) -> None:
        self.folder, self.shape, self.lock = folder, shape, threading.Lock()
        self.waiting: list[Chunk] = []
        self.waiting_bytes, self.has_failed = 0, False

    def stored(self) -> Iterator[Chunk]:
        return (read_designs(path, self.shape) for path in sorted(self.folder.glob("part-*.h5")))

    def finished(self) -> list[int]:
        """The designs on disk. A damaged part is deleted, so that its designs are made again."""
        indices = []
        for path in sorted(self.folder.glob("part-*.h5")):
            try:
                indices += read_designs(path, self.shape)["index"].tolist()
            except DamagedFileError:
                log.warning("%s is damaged, so its designs are optimized again.", path)
                path.unlink()
        return indices

    def add(self, chunk: Chunk) -> None:
        with self.lock:
            self.waiting.append(chunk)
            self.waiting_bytes += 2 * chunk["density"].nbytes
        if self.waiting_bytes > FLUSH_BYTES or self.has_failed:
            self.flush()

    @contextmanager
    def flushing(self) -> Iterator[None]:
        """Flush on a timer, and on the way out, whatever the reason."""
        stop = threading.Event()

        def keep_flushing() -> None:
            while not stop.wait(FLUSH_SECONDS):
                try:
                    self.flush()
                except RraeError:
                    self.has_failed = True  # the next `add` tries again, and raises where it stops the sweep

        threading.Thread(target=keep_flushing, daemon=True).start()
        try:
            yield
        finally:
            stop.set()
            self.flush()

    def flush(self) -> None:
        with self.lock:
            if not self.waiting:
                return
            buffer = io.BytesIO()
            with h5py.File(buffer, "w", libver=LAYOUT) as file:
                file.attrs["format_version"] = FORMAT_VERSION
                for name, values in join(self.waiting).items():
                    _create(file, name, values.shape, values.dtype)[...] = values
            write_bytes(self.folder / f"part-{uuid.uuid4().hex}.h5", buffer.getvalue())
            self.waiting, self.waiting_bytes, self.has_failed = [], 0, False
