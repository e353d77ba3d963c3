"""A run as it lies on disk: its config, its designs and its scores."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path

import numpy as np

from rrae_gpu.config import Config
from rrae_gpu.errors import DamagedFileError, InputError
from rrae_gpu.formats.reading import PathLike
from rrae_gpu.inputs import with_stored_problems
from rrae_gpu.outcomes import Record
from rrae_gpu.runs.folder import DESIGNS, METRICS, SURROGATE, Folder
from rrae_gpu.runs.records import read_json
from rrae_gpu.runs.store import FIGURES, Chunk, read_designs, read_rows
from rrae_gpu.solvers.backend import Backend
from rrae_gpu.topopt.selftest import optimizing_backend


class StoredRun:
    def __init__(self, path: PathLike, backend: Backend, is_auto: bool = False) -> None:
        """If it `is_auto`, the device is not that of `backend`, but is chosen when it is first needed."""
        self.path, self.folder = Path(path), Folder(Path(path).absolute())
        self._backend, self._is_auto = backend, is_auto
        if self.folder.is_swapping:
            with self.folder.locked():
                pass  # taking the lock finishes the swap
        self.config = Folder(self.path).read_config()
        if not (self.folder / DESIGNS).exists():
            raise InputError(f"{self.path} has no {DESIGNS} yet. Run its `sweep` command again to finish it.")
        self.count, self._identity = self.config.sweep.train + self.config.sweep.test, self._designs_identity()
        self.columns = read_designs(self.folder / DESIGNS, self.config.shape, self.count, with_fields=False)
        if missing := {"is_test", *self.config.sweep.vary} - self.columns.keys():
            raise InputError(f"{self.path / DESIGNS} does not match its run: it has no '{missing.pop()}'.")

    def __repr__(self) -> str:
        return f"Run('{self.path}', {self.count} designs)"

    @cached_property
    def backend(self) -> Backend:
        given = self._backend
        return (
            optimizing_backend("auto", given.solver, given.memory, len(self.config.shape)) if self._is_auto else given
        )

    def _designs_identity(self) -> tuple[int, int] | None:
        path = self.folder / DESIGNS
        return (path.stat().st_mtime_ns, path.stat().st_size) if path.exists() else None

    def refuse_if_replaced(self, with_config: bool = False) -> None:
        """What is in memory must not be mixed with the files of another run."""
        if self._designs_identity() != self._identity or (with_config and self.folder.read_config() != self.config):
            raise InputError(f"{self.path} was replaced or changed after it was loaded. Load it again.")

    @cached_property
    def designs(self) -> Chunk:
        """Every dataset of designs.h5, in memory."""
        self.refuse_if_replaced()
        return read_designs(self.folder / DESIGNS, self.config.shape, self.count)

    @property
    def metrics(self) -> Record:
        self.refuse_if_replaced()
        path = self.folder / METRICS
        return read_json(path, "designs", "seconds") if path.exists() else {}

    def sound_metrics(self) -> Record:
        """Damaged metrics count as missing, since they can be computed again."""
        try:
            return self.metrics
        except DamagedFileError:
            return {}

    @property
    def has_models(self) -> bool:
        return (self.folder / SURROGATE).exists()

    def configs(self, rows: np.ndarray) -> list[Config]:
        """Of the designs with these numbers, which must be possible."""
        configs = self.config.varied({key: self.columns[key][rows] for key in self.config.sweep.vary})
        self.refuse_if_replaced()
        return with_stored_problems(configs, self.folder / DESIGNS, rows) if self.config.sweep.is_random else configs

    def records(self) -> list[Record]:
        """Each design's figures and parameters."""
        columns = {name: self.columns[name].tolist() for name in (*FIGURES, "is_test", *self.config.sweep.vary)}
        records = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        return [record | {"reason": record["reason"].decode(errors="ignore") or None} for record in records]


class StoredField:
    """A run's densities or stresses, read from disk as they are asked for. The file is open only meanwhile."""

    def __init__(self, run: StoredRun, name: str) -> None:
        self.run, self.name, self.shape = run, name, (run.count, *run.config.shape)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        self.run.refuse_if_replaced()
        return read_rows(self.run.folder / DESIGNS, self.name, rows)
