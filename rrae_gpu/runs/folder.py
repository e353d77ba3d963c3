"""The run folder: its files, its lock, and how a new run takes an old one's place."""

from __future__ import annotations

import errno
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rrae_gpu.config import Config
from rrae_gpu.config_files import RUN_CONFIG, is_run_config, read_run_config, sealed_toml
from rrae_gpu.errors import InputError, RraeError
from rrae_gpu.formats.files import UNFINISHED, write_bytes, writing

DESIGNS, METRICS, REPORT = "designs.h5", "metrics.json", "report.html"
SURROGATE, PROPERTIES = "models/surrogate.json", "models/properties.json"
# In the order of deletion, so that a folder emptied halfway never looks finished.
CONTENTS = (METRICS, REPORT, "models", "checkpoints", DESIGNS, "parts", "preview.png", "tensorboard", RUN_CONFIG)
HASH = "[0-9a-f]" * 12
OWN_FILES = {
    "models": ("surrogate.json", "properties.json", f"*-{HASH}.safetensors"),
    "checkpoints": (f"{HASH}-*.json", f"{HASH}-*.safetensors"),
    "parts": (f"part-{HASH}*.h5",),
    "tensorboard": ("events.out.tfevents.*",),
}
# The subfolder of a replacement is renamed as it goes, so that any later process can finish an interrupted swap.
BUILDING, WHOLE, MOVING = ".replacement", ".replacement-whole", ".replacement-moving"


@dataclass(frozen=True)
class Folder:
    path: Path

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    @property
    def name(self) -> str:
        path = self.path.resolve()
        return path.parent.name if path.name == BUILDING else path.name

    @property
    def is_run(self) -> bool:
        return is_run_config(self / RUN_CONFIG)

    def contents(self) -> list[str]:
        """The names in it that a run would use."""
        return [name for name in CONTENTS if (self / name).exists()]

    def read_config(self) -> Config:
        return read_run_config(self.path)

    def write_config(self, config: Config) -> None:
        write_bytes(self / RUN_CONFIG, sealed_toml(config))

    def remove(self, *names: str) -> None:
        """Subfolders lose only the files that a run writes there."""
        for name in names:
            if name not in OWN_FILES:
                (self / name).unlink(missing_ok=True)
                continue
            for path in [path for pattern in OWN_FILES[name] for path in sorted((self / name).glob(pattern))]:
                path.unlink()
            with suppress(OSError):
                (self / name).rmdir()

    def refuse_foreign_files(self) -> None:
        """A new run must not take the place of files that some other program wrote."""
        if self.path.is_file():
            raise InputError(f"{self.path} is a file. A run needs a folder.")
        if not (self.is_run or self.is_swapping) and (found := self.contents()):
            raise InputError(f"{self.path} is not a run folder, and already holds {found[0]}. Choose another --out.")

    @property
    def replacement(self) -> Folder:
        """Where a new run is built while the old one stays."""
        return Folder(self / BUILDING)

    def discard_replacement(self) -> None:
        if self.replacement.path.exists():
            self.replacement.remove(RUN_CONFIG)  # first, so that what is left is never resumed
            shutil.rmtree(self.replacement.path)

    @property
    def is_swapping(self) -> bool:
        return (self / WHOLE).exists() or (self / MOVING).exists()

    def swap_in_replacement(self) -> None:
        with writing(self / RUN_CONFIG):
            self.replacement.path.rename(self / WHOLE)
            self._finish_swap()

    def _finish_swap(self) -> None:
        if (self / WHOLE).exists():
            self.remove(*CONTENTS)
            (self / WHOLE).rename(self / MOVING)
        if (self / MOVING).exists():
            for path in [path for path in (self / MOVING).rglob("*") if path.is_file()]:
                target = self.path / path.relative_to(self / MOVING)
                target.parent.mkdir(exist_ok=True)
                shutil.move(path, target)
            shutil.rmtree(self / MOVING)

    def _acquired_lock(self) -> Any:
        from filelock import FileLock, SoftFileLock

        lock: Any = FileLock(self / ".lock", timeout=0)
        try:
            lock.acquire()
        except OSError as error:
            if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
                raise
            lock = SoftFileLock(self / ".lock-file", timeout=0)  # on a file system without locks
            lock.acquire()
        return lock

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Where the file system has locks, a killed process leaves none behind."""
        from filelock import Timeout

        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = self._acquired_lock()
        except Timeout as timeout:
            raise InputError(
                f"Another process is writing {self.path}. Wait for it, or choose another folder. If that process was "
                f"killed, this file system cannot tell: delete {timeout.lock_file} and run the command again."
            ) from None
        except OSError as error:
            raise RraeError(f"Cannot write {self.path}: {error.strerror}.") from None
        try:
            self._finish_swap()
            for root in (self.path, self.replacement.path):
                for folder in (root, *(root / name for name in OWN_FILES)):
                    for leftover in folder.glob(f"{UNFINISHED}*"):
                        leftover.unlink()
            yield
        finally:
            lock.release()
