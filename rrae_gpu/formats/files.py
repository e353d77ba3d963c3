"""Files that are written whole or not at all, and read with a clear message if that fails."""

from __future__ import annotations

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rrae_gpu.errors import DamagedFileError, InputError, RraeError

UNFINISHED = ".unfinished-"


def refuse_existing(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give a file name.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} already exists. Pass --overwrite to replace it.")
    parent = next(folder for folder in path.absolute().parents if folder.exists())
    if not (parent.is_dir() and os.access(parent, os.W_OK)):
        raise InputError(f"Cannot write {path}: {parent} is not a writable folder.")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Make the folder of `path`, and name the file if the disk is full or refuses."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise RraeError(f"Cannot write {path}: {os.strerror(error.errno) if error.errno else error}.") from None


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a temporary path with the same extension, which replaces `path` once it is safely on disk."""
    temporary = path.with_name(f"{UNFINISHED}{uuid.uuid4().hex[:12]}{path.suffix.lower()}")
    with writing(path):
        try:
            yield temporary
            with temporary.open("r+b") as file:
                os.fsync(file.fileno())
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic(path) as temporary:
        temporary.write_bytes(content)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a parser raises on a bad file into a message that names it."""
    if not path.is_file():
        raise InputError(f"{path} is a folder, not a file." if path.is_dir() else f"There is no file {path}.")
    try:
        yield
    except (RraeError, MemoryError):
        raise
    except PermissionError:
        raise InputError(f"Cannot read {path}: permission denied.") from None
    except Exception as error:  # each library has its own errors for a damaged file
        detail = str(error).splitlines()[0][:200] if str(error) else type(error).__name__
        raise DamagedFileError(
            f"Cannot read {path}: it is damaged, truncated or not a {path.suffix} file ({detail})."
        ) from None
