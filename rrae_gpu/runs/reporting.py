"""Gathers what a run's report shows, and writes it."""

from __future__ import annotations

import logging
import math
from collections.abc import Sequence

import numpy as np

from rrae_gpu.errors import DamagedFileError
from rrae_gpu.formats.files import write_bytes
from rrae_gpu.outcomes import Record
from rrae_gpu.report.page import Section, render
from rrae_gpu.report.tables import is_papers_study
from rrae_gpu.runs.folder import PROPERTIES, REPORT
from rrae_gpu.runs.records import read_json
from rrae_gpu.runs.stored import StoredField, StoredRun

GALLERY, MOST_NAMED = 24, 50
SAME = 0.01  # two designs are copies if no element differs by more
SKETCH, GROUP_ELEMENTS = 8, 2_000_000  # random projections that find a design's likely copy

log = logging.getLogger(__name__)


def _copies(run: StoredRun) -> int:
    """Test designs that equal a training design, whatever their parameters."""
    from scipy.spatial import KDTree

    columns, stored = run.columns, StoredField(run, "density")
    training, test = (np.flatnonzero(columns["ok"] & (columns["is_test"] == is_test)) for is_test in (False, True))
    if not (len(training) and len(test)):
        return 0
    size = max(1, GROUP_ELEMENTS // math.prod(run.config.shape))
    directions = np.random.default_rng(0).standard_normal((math.prod(run.config.shape), SKETCH), np.float32)

    def sketches(rows: np.ndarray) -> np.ndarray:
        groups = (stored[rows[start : start + size]] for start in range(0, len(rows), size))
        return np.concatenate([np.einsum("se,ek->sk", group.reshape(len(group), -1), directions) for group in groups])

    nearest = training[KDTree(sketches(training)).query(sketches(test))[1]]
    return sum(bool(np.ptp(stored[np.array(pair)], axis=0).max() <= SAME) for pair in zip(test, nearest, strict=True))


def design_counts(run: StoredRun) -> Record:
    columns, is_test = run.columns, run.columns["is_test"]
    failed = np.flatnonzero(~columns["ok"])
    return {
        "train": int((~is_test).sum()),
        "test": int(is_test.sum()),
        "test_also_in_training": _copies(run),
        "iterations": int(columns["iterations"].sum()),
        "left_out": len(failed),
        "reasons": {str(at): columns["reason"][at].decode(errors="ignore") for at in failed[:MOST_NAMED]},
        "is_papers_study": is_papers_study(run.config) and bool(columns["iterations"].all()),
    }


def write_report(run: StoredRun, metrics: Record, surrogate_sections: Sequence[Section] = ()) -> None:
    shown = np.unique(np.linspace(0, run.config.sweep.train - 1, GALLERY).astype(int))
    gallery, sections = StoredField(run, "density")[shown], list(surrogate_sections)
    if (run.folder / PROPERTIES).exists():
        from rrae_gpu.report.parity import property_section  # imports Matplotlib

        try:
            sections.append(property_section(read_json(run.folder / PROPERTIES, "scores", "parity")))
        except DamagedFileError as error:
            log.warning("The report leaves out the property models. %s", error)
    write_bytes(run.folder / REPORT, render(run.folder.name, sections, run.config, metrics, gallery).encode())
