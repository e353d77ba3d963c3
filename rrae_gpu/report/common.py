"""The sections that the reports of runs and of parts share."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from rrae_gpu.problem.definition import Problem
from rrae_gpu.problem.domain import grid_text, size_text
from rrae_gpu.problem.grid import AXES, place_text
from rrae_gpu.problem.tables import Attachment, Load
from rrae_gpu.report.page import Exhibit, Section
from rrae_gpu.report.scenes import array_markers, force_text, scene_of
from rrae_gpu.report.tables import Grid

TERMS = {
    "FE": "Finite elements: a linear elastic solve on the design's grid",
    "Compliance": "The work of the loads. Less is stiffer.",
    "Peak stress": "The largest von Mises stress, away from point loads and point supports",
    "As made": "Of the smooth outline or surface that is exported, on a finer mesh than the design's grid",
    "SIMP": "Solid isotropic material with penalization: the topology optimization, with a density for each element",
    "OC": "Optimality criteria: one step of SIMP",
    "RRAE": "Rank Reduction Autoencoder: a network that encodes a design or its stress to a few numbers, and back",
    "POD": "Proper orthogonal decomposition: the best linear basis of the training designs",
    "geo2sol, sol2geo": "The response predicted from a geometry, and the geometry from a response",
    "The paper": "Rank Reduction AutoEncoders for Mechanical Design: Advancing Novel and Efficient Data-Driven "
    "Topology Optimization",
}


def terms_section(names: Iterable[str] = TERMS) -> Section:
    return Section("Terms", tables=[Grid("", ["", ""], [[name, TERMS[name]] for name in names], is_words=True)])


def with_unit(problem: Problem, value: float | None, quantity: str) -> str:
    if value is None:
        return ""
    unit = problem.domain.unit_names.get(quantity, "")
    value, unit = (1000 * value, "kg") if unit == "t" else (value, unit)
    return f"{float(f'{value:.4g}'):g} {unit}".strip()


def _place(problem: Problem, attachment: Attachment) -> str:
    if attachment.region:
        return f"{'a pin in' if problem.is_pin(attachment) else 'bonded to'} regions.{attachment.region}"
    spans = {axis: dict.fromkeys(problem.domain.span(axis, extent)) for axis, extent in attachment.extents.items()}
    return ", ".join(f"{axis} = " + " to ".join(f"{end:g}" for end in ends) for axis, ends in spans.items())


def _setup_rows(problem: Problem) -> list[list[str]]:
    domain, material, length = problem.domain, problem.material, problem.domain.unit_names.get("length", "")
    size = f"{size_text(np.ptp(domain.bounds, axis=0))} {length}".strip()
    if domain.dim == 2:
        size += f", and {with_unit(problem, domain.thickness, 'length')} thick"
    properties = f"Young's modulus {with_unit(problem, material.youngs_modulus, 'stress')}"
    properties += f", Poisson's ratio {material.poisson_ratio:g}"
    if material.yield_stress:
        properties += f", yield stress {with_unit(problem, material.yield_stress, 'stress')}"
    units = ", ".join(f"{quantity} in {name}" for quantity, name in domain.unit_names.items() if quantity != "mass")
    rows = [
        ["Size", f"{size}, in {grid_text(domain.elements)} elements"],
        ["Units", units or "Any that are consistent: the config names none"],
        ["Material", properties],
    ]
    for key, attachment in problem.attachments().items():
        name, place = key.partition(".")[2], _place(problem, attachment)
        if isinstance(attachment, Load):
            angle = "" if attachment.force else f" at {attachment.angle:g}° from {AXES[0]}"
            rows.append([f"Load {name}", f"{force_text(problem, attachment)}{angle}; {place}; case {attachment.case}"])
        else:
            rows.append([f"Support {name}", f"Fixes {problem.supports[name].fix}; {place}"])
    for marker in array_markers(problem):
        kind = f"Support that fixes {marker['fix']}" if "fix" in marker else f"Load of {marker['label']}"
        rows.append([kind, f"{'At' if len(marker['points']) == 1 else 'Centred on'} {place_text(marker['centre'])}"])
    if problem.regions:
        rows.append(["Regions", ", ".join(f"{name} ({region.fill})" for name, region in problem.regions.items())])
    for name in problem.heavy_cases:
        rows.append([f"Case {name}", f"Its own mass, pulled by {place_text(problem.cases[name].pull(domain.dim))}"])
    if wanted := problem.manufacturing.model_dump(exclude_defaults=True):
        rows.append(["Manufacturing", ", ".join(f"{key} = {value}" for key, value in wanted.items())])
    return rows


def setup_section(problem: Problem, density: np.ndarray, text: str = "") -> Section:
    caption = "Supports are blue and loads red. " + ("Black is solid." if density.ndim == 2 else "Drag to orbit.")
    table = Grid("", ["", ""], _setup_rows(problem), is_words=True)
    return Section("Set-up", text, [table], [Exhibit(caption, scene=scene_of(problem, density))])
