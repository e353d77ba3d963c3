"""A sweep that gets more training designs keeps those it has, and its test set."""

from __future__ import annotations

import heapq
import math
from itertools import pairwise

import numpy as np

from rrae_gpu.config import Config
from rrae_gpu.errors import InputError
from rrae_gpu.formats.files import write_bytes
from rrae_gpu.runs.folder import PROPERTIES, Folder
from rrae_gpu.runs.members import Columns
from rrae_gpu.runs.sampling import is_even, sample
from rrae_gpu.runs.store import FIELDS, FIGURES, FLUSH_BYTES, Parts
from rrae_gpu.runs.stored import StoredField, StoredRun


def _midpoints(values: np.ndarray, ends: tuple[float, float], count: int) -> np.ndarray:
    """Halve the widest gap, again and again."""
    gaps, added = [(low - high, low, high) for low, high in pairwise(np.union1d(values, ends))], []
    heapq.heapify(gaps)
    for _ in range(count):
        width, low, high = heapq.heappop(gaps)
        added.append((low + high) / 2)
        heapq.heappush(gaps, (width / 2, low, added[-1]))
        heapq.heappush(gaps, (width / 2, added[-1], high))
    return np.sort(added)


def grown_parameters(old: StoredRun, config: Config) -> Columns:
    """The old training designs, the new ones, and then the test designs."""
    if not old.columns["iterations"].any():
        raise InputError(f"{old.path} holds imported designs, which a sweep cannot add to. Choose another --out.")
    added = {key: column[old.count :] for key, column in sample(config).items()}
    if is_even(config):
        ((key, ends),) = config.sweep.vary.items()
        middles = _midpoints(old.columns[key], ends, len(added[key]))
        added[key] = middles.round() if type(config.value(key)) is int else middles
    return {key: np.insert(old.columns[key], old.config.sweep.train, column) for key, column in added.items()}


def keep_designs(old: StoredRun, site: Folder, config: Config) -> None:
    """Write the old designs as finished parts of the new sweep, which also keeps the property models."""
    for path in (old.folder / PROPERTIES).parent.glob("properties*"):
        write_bytes(site / f"models/{path.name}", path.read_bytes())
    parts, size = Parts(site / "parts", config.shape), max(1, FLUSH_BYTES // (8 * math.prod(config.shape)))
    moved = np.arange(old.count) + old.columns["is_test"] * (config.sweep.train - old.config.sweep.train)
    for rows in (np.arange(start, min(start + size, old.count)) for start in range(0, old.count, size)):
        fields = {name: StoredField(old, name)[rows] for name in FIELDS}
        parts.add(fields | {name: old.columns[name][rows] for name in FIGURES} | {"index": moved[rows]})
        parts.flush()
