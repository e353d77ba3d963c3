"""The as-made check. A grey design flatters the part, so its outline is meshed again, more finely."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
import shapely

from rrae_gpu.config import Config
from rrae_gpu.errors import RraeError
from rrae_gpu.faults import reason_of
from rrae_gpu.fem.figures import assess
from rrae_gpu.fem.model import Accuracy
from rrae_gpu.outcomes import AsMade, Figures
from rrae_gpu.problem.definition import Problem
from rrae_gpu.problem.grid import indices_of, nodes_of
from rrae_gpu.problem.tables import LONGEST_SIDE, MOST_ELEMENTS
from rrae_gpu.solvers.backend import Backend

REFINEMENTS = (2, 4)


def thinnest_member(part: shapely.MultiPolygon, element_size: float) -> float:
    """The smallest width at which eroding the part breaks a member or removes a piece."""

    def topology(width: float) -> tuple[int, int]:
        pieces = shapely.get_parts(part.buffer(-width / 2, quad_segs=4))
        pieces = pieces[shapely.area(pieces) > 0]
        return len(pieces), int(shapely.get_num_interior_rings(pieces).sum())

    if part.is_empty:
        return 0.0
    intact, low, high = topology(0), 0.0, element_size / 4
    while topology(high) == intact:
        low, high = high, 1.3 * high
    for _ in range(6):
        middle = (low + high) / 2
        low, high = (middle, high) if topology(middle) == intact else (low, middle)
    return high


def loose_pieces(problem: Problem, part: shapely.MultiPolygon) -> int:
    """Pieces that no load acts on."""
    loaded = shapely.multipoints(problem.grid.positions(indices_of(problem.mesh.loaded)))
    return int((~shapely.dwithin(shapely.get_parts(part), loaded, problem.domain.element_size)).sum())


def _breakage(problem: Problem, material: np.ndarray) -> str | None:
    """Found without a solve, which on a broken part would stall and fall to the direct solver."""
    mesh = problem.mesh
    material = (material | mesh.solid) & ~mesh.void
    if (mesh.loaded & ~nodes_of(material)).any():
        return "no load path: the outline leaves out material under a load"
    if mesh.unheld_piece(material, joins_at_corners=True):
        return "no load path: the outline breaks between a load and its supports"
    return None


def _remeshed(config: Config, part: shapely.MultiPolygon, factor: int, backend: Backend) -> Figures | str:
    """The figures on a finer mesh, or why there are none."""
    fine = config.problem.refined(factor)
    material = shapely.contains_xy(part, *fine.grid.centres())
    try:
        if breakage := _breakage(fine, material):
            return breakage
        (outcome,) = assess([config.with_problem(fine)], material[None].astype(float), backend, Accuracy(1e-7)).outcomes
    except RraeError as error:
        return f"it cannot be checked on a mesh {factor} times as fine: {error}"
    return outcome.figures if outcome.figures and outcome.ok else str(reason_of(outcome.failures))


def as_made(config: Config, part: shapely.MultiPolygon, backend: Backend) -> AsMade:
    """The outline's own figures. Compliance and peak stress are the worst over the finer meshes."""
    shapely.prepare(part)
    problem, domain = config.problem, config.problem.domain
    geometry = AsMade(
        reason=None,
        volume=part.area * domain.thickness,
        volume_fraction=part.area / math.prod(domain.size),
        thinnest_member=thinnest_member(part, domain.element_size),
        loose_pieces=loose_pieces(problem, part),
    )
    most = min(math.sqrt(MOST_ELEMENTS / math.prod(domain.elements)), LONGEST_SIDE / max(domain.elements))
    meshes: dict[str, Figures] = {}
    for factor in [factor for factor in REFINEMENTS if factor <= most] or [1]:
        figures = _remeshed(config, part, factor, backend)
        if isinstance(figures, str):
            return replace(geometry, reason=figures)
        meshes[str(factor)] = figures
    worst = max(meshes.values(), key=lambda figures: figures.peak_stress)
    return replace(
        geometry,
        compliance=max(figures.compliance for figures in meshes.values()),
        peak_stress=worst.peak_stress,
        peak_location=worst.peak_location,
        peak_case=worst.peak_case,
        peak_on_exclusion_rim=worst.peak_on_exclusion_rim,
        peak_stress_by_refinement={factor: figures.peak_stress for factor, figures in meshes.items()},
    )
