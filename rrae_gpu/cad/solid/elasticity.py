"""Solves a solid on a grid that cuts through it. Each element is as stiff as the share of it that is covered."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from rrae_gpu.cad.elasticity import Breakage
from rrae_gpu.cad.peaks import OF_A_POINT, OF_AN_END
from rrae_gpu.cad.solid.recovery import Recovery
from rrae_gpu.device import to_host
from rrae_gpu.fem import responses
from rrae_gpu.fem.element import element_of
from rrae_gpu.fem.model import Accuracy, Model
from rrae_gpu.fem.reactions import reactions
from rrae_gpu.problem.definition import Problem
from rrae_gpu.problem.grid import indices_of, nodes_of
from rrae_gpu.problem.tables import Load
from rrae_gpu.solvers.backend import Backend

ACCURACY = Accuracy(1e-5)
VOID_MODULUS = 1e-7
TOUCHED, COVERED = (
    0.2,
    0.95,
)  # an element this full bears on its nodes, and so many of a load's or a pin's must be borne


@dataclass(frozen=True)
class Solved:
    places: np.ndarray  # (n, 3): in the part and on its surface
    stress: np.ndarray  # (cases, n): as far as it counts
    is_faded: np.ndarray  # (n,)
    displacement: np.ndarray  # (cases, *nodes, 3)
    compliance: float
    reactions: np.ndarray
    imbalance: float


def refuse_missing_material(problem: Problem, shares: np.ndarray) -> None:
    mesh, is_borne = problem.mesh, nodes_of(shares > TOUCHED)
    for key, attachment in problem.attachments().items():
        borne = is_borne[tuple(mesh.nodes[key].T)].mean()
        if problem.is_pin(attachment) and borne < 0.5:
            raise Breakage(f"{key} finds no bore. If the hole was moved or resized, change its region too")
        if isinstance(attachment, Load) and attachment.total and borne < COVERED:
            raise Breakage(f"no load path: the surface leaves out material under {key}")


def _counted_shares(problem: Problem, places: np.ndarray, radius: float) -> np.ndarray:
    """Stress fades toward points, lines and clamps, where elasticity has no finite one; see `peaks.Circle`."""
    mesh, shares = problem.mesh, np.ones(len(places))
    clamped = problem.grid.positions(indices_of(~mesh.free.any(axis=0) & mesh.held))
    for centres, power in ((mesh.points, OF_A_POINT), (clamped, OF_AN_END)):
        if len(centres) and radius:
            distances = KDTree(centres).query(places, distance_upper_bound=radius)[0]
            shares = np.minimum(shares, (distances / radius).clip(0, 1) ** power)
    return shares


def solve(problem: Problem, shares: np.ndarray, exclusion_radius: float, backend: Backend) -> Solved:
    """The regions place the supports and loads, and `shares` alone say where there is material."""
    grid, nowhere = problem.grid, np.zeros(problem.shape, bool)
    linear = problem.replaced(material=problem.material.model_copy(update={"penalty": 1, "void_modulus": VOID_MODULUS}))
    density, mesh = backend.xp.asarray(shares[None]), replace(problem.mesh, solid=nowhere, void=nowhere)
    state = Model([linear], backend, density, ACCURACY, [mesh], is_one_group=True).deform(density)
    if not state.is_solved.all():
        raise Breakage("its FE solve failed, as it does when there is no load path")
    recovery, element = Recovery(shares), element_of(problem.material.poisson_ratio, 3)
    works, stresses = to_host(responses.case_compliance(state) * state.model.stiffness.item())[0], []
    for name, moved, work in zip(problem.case_names, to_host(state.unit_displacement)[0], works, strict=True):
        stress, energy = recovery.stress_and_energy(moved, element)
        if energy < 0.5 * work:
            case = f" in case '{name}'" if len(works) > 1 else ""
            raise Breakage(f"no load path{case}: the surface does not join the load to the supports")
        stresses.append(stress / grid.element_size**2)
    places, held = grid.positions(recovery.places), reactions(state)
    counted = _counted_shares(problem, places, exclusion_radius)
    return Solved(
        places=places,
        stress=np.array(stresses) * counted,
        is_faded=counted < 1,
        displacement=to_host(responses.displacement(state))[0],
        compliance=responses.compliance(state).item(),
        reactions=to_host(held.forces)[0],
        imbalance=held.imbalance.item(),
    )
