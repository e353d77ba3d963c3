"""Training's logs and checkpoints in a folder."""

from __future__ import annotations

import hashlib
import logging
from contextlib import suppress
from pathlib import Path

import numpy as np
from torch import Tensor

from rrae_gpu.errors import InputError
from rrae_gpu.formats import pictures
from rrae_gpu.models.training import Monitor
from rrae_gpu.runs.board import Board
from rrae_gpu.runs.folder import Folder
from rrae_gpu.runs.weights import load_tensors, save_tensors

log = logging.getLogger(__name__)


class FolderMonitor(Monitor):
    """Logs to a folder's TensorBoard, and keeps checkpoints there under a hash of the `settings` they belong to."""

    is_watching = True

    def __init__(self, folder: Folder, settings: str) -> None:
        self.checkpoints, self.board = folder / "checkpoints", Board(folder / "tensorboard")
        self.prefix = hashlib.sha256(settings.encode()).hexdigest()[:12]

    def _path(self, name: str) -> Path:
        return self.checkpoints / f"{self.prefix}-{name.replace(' ', '_')}.json"

    def scalar(self, tag: str, value: float, step: int) -> None:
        self.board.scalars({step: {tag: value}})

    def pictures(self, tag: str, originals: np.ndarray, copies: np.ndarray, step: int) -> None:
        """The originals above their copies. A line is drawn as a strip."""
        tiles = np.concatenate([originals, copies]) / max(np.quantile(originals, 0.99), 1e-30)
        tiles = tiles if tiles.ndim > 2 else np.repeat(tiles[:, None], 8, axis=1)
        self.board.image(tag, pictures.contact_sheet(pictures.designs(tiles, pictures.TINY), len(originals)), step)

    def save(self, name: str, tensors: dict[str, Tensor]) -> None:
        save_tensors(self._path(name), tensors, {"name": name})

    def load(self, name: str) -> dict[str, Tensor] | None:
        try:
            return load_tensors(self._path(name))[0] if self._path(name).exists() else None
        except InputError:
            log.warning("The checkpoint of %s is damaged, so its training starts again.", name)
            return None

    def discard(self) -> None:
        """Remove the checkpoints, each description before its weights."""
        for pattern in ("*.json", "*"):
            for path in self.checkpoints.glob(f"{self.prefix}-{pattern}"):
                path.unlink()
        with suppress(OSError):
            self.checkpoints.rmdir()
