"""Gathers what a run's report shows, and writes it."""

from __future__ import annotations

import logging
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rrae_gpu.errors import DamagedFileError
from rrae_gpu.formats import pictures
from rrae_gpu.formats.files import write_bytes
from rrae_gpu.outcomes import Record
from rrae_gpu.problem.domain import grid_text
from rrae_gpu.report.common import setup_section, terms_section
from rrae_gpu.report.page import Card, Exhibit, Section, render, tiles
from rrae_gpu.report.scenes import scale_top, scene_of
from rrae_gpu.report.tables import Grid, check_table, error_table, is_papers_study, start_table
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


def _facts(run: StoredRun, metrics: Record) -> dict[str, str]:
    is_ok, is_test = run.columns["ok"], run.columns["is_test"]
    facts = {"usable training and test designs": f"{(is_ok & ~is_test).sum()} + {(is_ok & is_test).sum()}"}
    if not is_ok.all():
        facts["failed designs"] = str((~is_ok).sum())
    facts["elements"] = grid_text(run.config.problem.domain.elements)
    facts |= {f"to {stage}": f"{seconds:.1f} s" for stage, seconds in metrics["seconds"].items()}
    return facts | ({"solver": metrics["backend"]} if "backend" in metrics else {})


def _parameters(run: StoredRun, number: int) -> list[str]:
    return [f"{key.partition('.')[2]} = {run.columns[key][number]:.4g}" for key in run.config.sweep.vary]


def _spread(numbers: np.ndarray, most: int) -> np.ndarray:
    return numbers[np.unique(np.linspace(0, len(numbers) - 1, min(most, len(numbers))).astype(int))]


def _example_sections(run: StoredRun) -> list[Section]:
    """The set-up of a design from the middle of the run, and in 3D its stress."""
    if not len(usable := np.flatnonzero(run.columns["ok"])):
        problem = run.config.problem
        return (
            [setup_section(problem, 0.3 * ~problem.mesh.void, "As the config states it.")] if problem.is_posed else []
        )
    chosen = usable[[len(usable) // 2]]
    problem, (density,) = run.configs(chosen)[0].problem, StoredField(run, "density")[chosen]
    section = setup_section(problem, density, f"Of design {chosen[0]}, with {', '.join(_parameters(run, chosen[0]))}.")
    if density.ndim == 2:
        return [section]
    (stress,) = StoredField(run, "von_mises")[chosen]
    scene = scene_of(
        problem, density, stress, top=scale_top(density, stress, float(run.columns["peak_stress"][chosen[0]]))
    )
    caption = "Its von Mises stress on the grid. Supports are blue and loads red. Drag to orbit."
    return [replace(section, exhibits=[Exhibit(caption, scene=scene)])]


def _gallery(run: StoredRun) -> Section:
    is_ok, sweep = run.columns["ok"], run.config.sweep
    shown = np.union1d(_spread(np.flatnonzero(is_ok), GALLERY), _spread(np.flatnonzero(~is_ok), GALLERY // 3))
    cards = []
    for number, tile in zip(shown, tiles(pictures.designs(StoredField(run, "density")[shown])), strict=True):
        title = f"Design {number}" if is_ok[number] else f"Design {number} failed"
        cards.append(Card("\n".join([title, *_parameters(run, number)]), {"": tile}, not is_ok[number]))
    ranges = [f"{key} from {low:g} to {high:g}" for key, (low, high) in sweep.vary.items()]
    if sweep.is_random:
        ranges.insert(0, "the supports and loads, at random")
    exhibit = Exhibit(f"{len(shown)} of the {run.count} designs.", cards=cards)
    return Section("Designs", f"The run varies {'; '.join(ranges)}.", exhibits=[exhibit])


def _failure_sections(run: StoredRun) -> list[Section]:
    failed, by_reason = np.flatnonzero(~run.columns["ok"]), defaultdict(list)
    if not len(failed):
        return []
    for number in failed:
        by_reason[run.columns["reason"][number].decode(errors="ignore")].append(str(number))
    text = f"{len(failed)} of the {run.count} designs failed. They are left out of training, scoring and the counts."
    rows = [[reason, ", ".join(numbers)] for reason, numbers in by_reason.items()]
    return [Section("Failed designs", text, [Grid("", ["Reason", "Designs"], rows, is_words=True)], is_warning=True)]


def _score_sections(metrics: Record) -> list[Section]:
    if "scores" not in metrics:
        return []
    text = (
        "Errors are |X − X̃| / |X| over the whole test set, unless marked R². The best of a row is bold, and ours is "
        "red where it loses. Worst is the largest error of one sample. Training is our error on training designs, "
        "and One step that of the same networks after one step of training. Nearest and Kernel regression get our "
        "inputs and our refinement. POD interpolation knows each test design's parameters."
    )
    return [Section("Scores", text, [error_table(metrics), check_table(metrics), start_table(metrics)])]


def write_report(run: StoredRun, metrics: Record, surrogate_sections: Sequence[Section] = ()) -> None:
    sections = [*_failure_sections(run), *_example_sections(run), _gallery(run), *_score_sections(metrics)]
    sections += surrogate_sections
    if (run.folder / PROPERTIES).exists():
        from rrae_gpu.report.parity import property_section  # imports Matplotlib

        try:
            sections.append(property_section(read_json(run.folder / PROPERTIES, "scores", "parity")))
        except DamagedFileError as error:
            log.warning("The report leaves out the property models. %s", error)
    page = render(run.folder.name, [*sections, terms_section()], _facts(run, metrics), run.config)
    write_bytes(run.folder / REPORT, page)
