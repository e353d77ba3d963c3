"""Gathers what a run's report shows, and writes it."""

from __future__ import annotations

import logging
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

log = logging.getLogger(__name__)


def design_counts(run: StoredRun) -> Record:
    columns = run.columns
    rows, is_test = np.stack([columns[key] for key in run.config.sweep.vary], axis=1).round(12), columns["is_test"]
    training = set(map(tuple, rows[~is_test].tolist()))
    failed = np.flatnonzero(~columns["ok"])
    return {
        "train": int((~is_test).sum()),
        "test": int(is_test.sum()),
        "test_also_in_training": sum(tuple(row) in training for row in rows[is_test].tolist()),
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
