"""The figures that an engineer reads off an analysis."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rrae_gpu.config import Config
from rrae_gpu.device import Array, is_on_cuda, like, to_host
from rrae_gpu.fem.analysis import Analysis, analyze_stack
from rrae_gpu.fem.model import EXACT, Accuracy
from rrae_gpu.outcomes import Figures, Outcome, named_reactions
from rrae_gpu.problem.definition import Problem
from rrae_gpu.problem.grid import elements_of, nodes_of
from rrae_gpu.problem.limits import probe
from rrae_gpu.problem.qoi import clearance, counted_stress
from rrae_gpu.results import Result, Stacks
from rrae_gpu.solvers.backend import Backend

JOINED_ABOVE = 0.1  # of the largest density: material this dense still ties a piece to the part


def attached(problem: Problem, density: np.ndarray) -> np.ndarray:
    """The elements that material joins to a load."""
    from scipy import ndimage

    pieces, count = ndimage.label(density > JOINED_ABOVE * density.max(), np.ones((3,) * density.ndim))
    is_loaded = np.zeros(count + 1, bool)
    is_loaded[pieces[elements_of(problem.mesh.roots)]] = True
    is_loaded[0] = False
    return is_loaded[pieces]


def fingerprint(density: np.ndarray) -> float:
    """A mean with uneven weights, which changes when a design is edited, flipped or moved."""
    total = density
    for side in reversed(density.shape):
        total = np.einsum("...i,i", total, 1 + np.sqrt(np.arange(side) / side)) / side
    return float(total)


def _largest_displacement(problem: Problem, part: np.ndarray, displacement: np.ndarray) -> tuple[float, list[float]]:
    """And where it is. Over the nodes of the part and those under a load: void and loose specks move freely."""
    squares = np.einsum("...i,...i->...", displacement, displacement).max(axis=0) * (
        nodes_of(part) | problem.mesh.loaded
    )
    node = np.unravel_index(squares.argmax(), squares.shape)
    return float(np.sqrt(squares[node])), problem.grid.positions(np.array([node]))[0].tolist()


def _displacement_at(config: Config, displacement: np.ndarray) -> float | None:
    if config.limits.point is None:
        return None
    shares = probe(config.problem, config.limits.point)
    moved = np.einsum("n,cnd->cd", shares.ravel(), displacement.reshape(-1, shares.size, shares.ndim))
    return float(np.linalg.norm(moved, axis=1).max())


def _describe(config: Config, analysis: Analysis, number: int, gaps: dict[int, np.ndarray]) -> Outcome:
    """`gaps` keeps the last problem's clearance, which the next sample often shares."""
    problem, domain, solve = config.problem, config.problem.domain, analysis.solves[number]
    if solve.obstacle:
        return Outcome(config, solve)
    if id(problem) not in gaps:
        gaps.clear()
        gaps[id(problem)] = clearance(problem)
    density, stress, gap = analysis.density[number], analysis.case_von_mises[number], gaps[id(problem)]
    counted = counted_stress(stress[None], gap > 0)[0]
    case, *element = np.unravel_index(counted.argmax(), counted.shape)
    is_attached, solid = attached(problem, density), density > 0.5
    part = is_attached & (density >= 0.5 * density.max())
    largest, location = _largest_displacement(problem, part, analysis.displacement[number])
    figures = Figures(
        compliance=float(analysis.compliance[number]),
        volume_fraction=float(analysis.volume_fraction[number]),
        max_stress=float(stress.max()),
        peak_stress=float(counted.max()),
        peak_location=problem.grid.positions(np.add([element], 0.5))[0].tolist(),
        peak_case=problem.case_names[case],
        peak_on_exclusion_rim=bool(gap[tuple(element)] <= domain.element_size),
        excluded_stress=float((stress * (gap <= 0)).max()),
        max_displacement=largest,
        displacement_location=location,
        displacement_at=_displacement_at(config, analysis.displacement[number]),
        loose_material=float((solid & ~is_attached).sum() / max(1, solid.sum())),
        reactions=named_reactions(analysis.reaction_forces[number], *analysis.names[number]),
        mass=problem.material.mass(float(density.sum()) * domain.element_volume),
        safety_factor=problem.material.safety_factor(float(counted.max())),
    )
    notes = list(problem.mesh.notes)
    if figures.loose_material > 0:
        notes.append(f"loose material: {figures.loose_material:.2%} of the solid is not joined to the part")
    if gap[tuple(element)] <= 0 < figures.max_stress:
        notes.append("qoi.exclusion_radius covers all loaded material, so nothing is excluded from the peak stress")
    return Outcome(config, solve, figures, fingerprint=fingerprint(density), notes=tuple(notes))


def assess(configs: Sequence[Config], density: Array, backend: Backend, accuracy: Accuracy = EXACT) -> Result:
    """Analyse a stack and describe it. The arrays are of the stack's type, and carry no gradient."""
    problems = [config.problem for config in configs]
    analysis = analyze_stack(problems, density if is_on_cuda(density) else to_host(density), backend, accuracy)
    displacement = analysis.displacement if analysis.displacement.shape[1] > 1 else analysis.displacement[:, 0]
    stacks = Stacks(analysis.density, analysis.von_mises, displacement).map(lambda array: like(array, density))
    on_host = analysis.map(to_host)
    gaps: dict[int, np.ndarray] = {}
    outcomes = tuple(_describe(config, on_host, number, gaps) for number, config in enumerate(configs))
    return Result(outcomes, stacks, backend=backend)
