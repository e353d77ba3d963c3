"""Plane stress on quadratic triangles, with rigid frictionless pins that touch their bores without play.

The unknowns are x of every node, then y of every node, then x and y of each pin. The modulus and the thickness are 1.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import shapely
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu
from scipy.spatial import KDTree
from skfem import Basis, BilinearForm, ElementTriP2, LinearForm

from rrae_gpu.cad.meshing import MeshError, Triangles
from rrae_gpu.cad.places import Place
from rrae_gpu.device import map_on_cores
from rrae_gpu.errors import RraeError
from rrae_gpu.problem.definition import Problem
from rrae_gpu.problem.tables import Case

PENALTY = 2e3  # the stiffness of the contact springs round one bore, for each radian
TETHER = 1e-7  # of the weak springs that keep a pin in its bore while it touches nothing
CONTACT_ROUNDS = 40
SETTLED = 1e-4  # of the largest contact force: a spring may be wrong by this much
LEAK = 1e-3  # of the loads: more than this in the weak springs, and a pin has slipped out


Solver = Callable[[np.ndarray], np.ndarray]  # from forces to displacements, with the unknowns last


class Breakage(RraeError):
    """The part cannot carry its loads."""


@dataclass(frozen=True)
class Field:
    """A solved mesh."""

    nodes: np.ndarray  # (n, 2)
    elements: np.ndarray  # (6, m): three vertices, then the middles of the edges 01, 12 and 02
    displacement: np.ndarray  # (cases, n, 2)
    stress: np.ndarray  # (cases, n): von Mises, of the mean over a node's elements
    error: np.ndarray  # (cases, m): the most that an element's own stress differs from that mean
    work: np.ndarray  # (cases,)
    reactions: np.ndarray  # (cases, supports, 2)
    imbalance: float  # the largest force or moment that the reactions leave over, as a share of the loads
    contacts: tuple[np.ndarray, np.ndarray]  # the bores' nodes, and for each case which of them touch
    solvers: list[Callable[[], Solver]]  # make each case's, with its contacts


def stress_tensor(slopes: Any, nu: float) -> list[list[Any]]:
    """From the displacement's gradient, `[component][axis]`, for a unit modulus."""
    (ux, uy), (vx, vy) = slopes
    shear = (uy + vx) / (2 + 2 * nu)
    return [[(ux + nu * vy) / (1 - nu**2), shear], [shear, (vy + nu * ux) / (1 - nu**2)]]


def _von_mises(stress: np.ndarray) -> np.ndarray:
    xx, yy, xy = stress
    return np.sqrt(xx * xx + yy * yy - xx * yy + 3 * xy * xy)


class Body:
    def __init__(self, problem: Problem, places: list[Place], triangles: Triangles) -> None:
        self.problem, self.places, self.triangles, self.mesh = problem, places, triangles, triangles.mesh
        self.basis = Basis(self.mesh, ElementTriP2(), intorder=4)
        self.nodes, self.elements, self.count = self.mesh.doflocs.T, self.basis.element_dofs, self.basis.N
        self.points = shapely.points(self.nodes)
        self.pins = list(dict.fromkeys(place.pin for place in places if place.pin))
        self.size, self.weights = 2 * (self.count + len(self.pins)), [self._weights(place) for place in places]
        self.forces, self.owners = self._forces(), self._owners()
        self.is_free = self.owners.sum(axis=0) == 0
        self.motions = self._rigid_motions()
        self._add_contact()
        self._secure()

    def _weights(self, place: Place) -> np.ndarray:
        """The integral of each node's shape function over the place."""
        if place.dimension == 0:
            distances, nearest = KDTree(self.nodes).query(shapely.get_coordinates(place.shape))
            return np.bincount(nearest, distances <= place.tolerance, self.count)
        is_on = place.touches(self.points)
        if place.dimension == 2:  # vertices weigh nothing, but are held too
            areas = self.basis.dx.sum(axis=1) * is_on[self.elements].all(axis=0)
            return np.bincount(self.elements.ravel(), np.outer([1e-12] * 3 + [1 / 3] * 3, areas).ravel(), self.count)
        edges = self.triangles.curve_edges
        nodes = np.vstack([self.mesh.facets[:, edges], self.mesh.nvertices + edges])
        lengths = np.linalg.norm(self.nodes[nodes[:2]] - self.nodes[nodes[2]], axis=2).sum(axis=0) * is_on[nodes].all(0)
        return np.bincount(nodes.ravel(), np.outer([1 / 6, 1 / 6, 2 / 3], lengths).ravel(), self.count)

    def _pin_unknown(self, pin: tuple[float, float, float], axis: int) -> int:
        return 2 * (self.count + self.pins.index(pin)) + axis

    def _from_grid(self, forces: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Each force on a node of the grid, spread over its hat function."""
        grid, spread, carriers = self.problem.grid, np.zeros((len(forces), 2, self.count)), np.flatnonzero(weights)
        for node in np.argwhere(forces.any(axis=(0, 3))):
            offsets = abs(self.nodes[carriers] - grid.positions(node[None])) / grid.element_size
            shares = weights[carriers] * (1 - offsets).clip(0).prod(axis=1)
            if not shares.any():
                raise Breakage("no load path: the outline leaves out material under a load")
            spread[:, :, carriers] += forces[:, node[0], node[1], :, None] * shares / shares.sum()
        return spread

    def _forces(self) -> np.ndarray:
        forces, problem = np.zeros((len(self.problem.case_names), self.size)), self.problem
        if problem.heavy_cases:
            masses = LinearForm(lambda v, _: v).assemble(self.basis) * problem.material.mass(problem.domain.thickness)
            pulls = [problem.cases.get(name, Case()).pull(2) for name in problem.case_names]
            forces[:, : 2 * self.count] = np.kron(pulls, masses)
        for place, weights in zip(self.places, self.weights, strict=True):
            if place.forces is None:
                continue
            if not weights.any():
                raise Breakage(f"no load path: the outline leaves out the material under {place.key}")
            if place.pin:
                forces[:, self._pin_unknown(place.pin, 0) + np.arange(2)] += place.forces
            elif place.forces.ndim == 2:
                forces[:, : 2 * self.count] += np.kron(place.forces, weights / weights.sum())
            else:
                forces[:, : 2 * self.count] += self._from_grid(place.forces, weights).reshape(len(forces), -1)
        return forces

    def _owners(self) -> np.ndarray:
        """`(supports, unknowns)`: each one's share in holding each."""
        keys = list(dict.fromkeys(place.key for place in self.places if place.held))
        owners = np.zeros((len(keys), self.size))
        for place, weights in zip(self.places, self.weights, strict=True):
            for axis in place.held if weights.any() else ():
                held = self._pin_unknown(place.pin, axis) if place.pin else axis * self.count + np.flatnonzero(weights)
                owners[keys.index(place.key), held] = 1
        return owners / np.maximum(owners.sum(axis=0), 1)

    def _add_contact(self) -> None:
        """`slips` give x, then y, of the bores' nodes relative to their pins, and `gaps` the radial part of that."""
        rims = {place.pin: weights for place, weights in zip(self.places, self.weights, strict=True) if place.pin}
        self.pin_of, self.rim = np.nonzero(np.reshape([rims[pin] for pin in self.pins], (-1, self.count)))
        circles = np.reshape(self.pins, (-1, 3))[self.pin_of]
        self.arcs = sum(rims.values(), np.zeros(self.count))[self.rim] / circles[:, 2]
        unit, outward = sparse.eye_array(self.size, format="csr"), self.nodes[self.rim] - circles[:, :2]
        slips = [unit[axis * self.count + self.rim] - unit[2 * (self.count + self.pin_of) + axis] for axis in (0, 1)]
        normals = outward / np.linalg.norm(outward, axis=1, keepdims=True)
        self.gaps = slips[0].multiply(normals[:, :1]) + slips[1].multiply(normals[:, 1:])
        self.tethers = sum(slip.T @ sparse.diags_array(TETHER * self.arcs) @ slip for slip in slips)

    def _rigid_motions(self) -> np.ndarray:
        """`(unknowns, 3)`: two slides and a turn."""
        places = np.vstack([self.nodes, np.reshape(self.pins, (-1, 3))[:, :2]])
        x, y = ((places - self.nodes.mean(axis=0)) / np.ptp(self.nodes, axis=0).max()).T
        ones, zeros = np.ones(len(x)), np.zeros(len(x))
        motions = np.stack([np.column_stack([ones, zeros, -y]), np.column_stack([zeros, ones, x])])
        return np.vstack([*motions[:, : self.count], motions[:, self.count :].swapaxes(0, 1).reshape(-1, 3)])

    def _secure(self) -> None:
        """Every piece must be held. A link that is free to swing is held at one point, which no load then presses."""
        links = (np.tile(self.elements[0], 6), self.elements.ravel())
        count, pieces = connected_components(
            sparse.coo_array((np.ones(len(links[0])), links), (self.count,) * 2), False
        )
        of_pins = np.full(len(self.pins), -1)
        of_pins[self.pin_of] = pieces[self.rim]
        self.is_free[2 * self.count :] &= np.repeat(of_pins >= 0, 2)
        pieces = np.concatenate([pieces, pieces, np.repeat(of_pins, 2)])
        for piece in range(count):
            held = self.motions[~self.is_free & (pieces == piece)]
            _, values, vectors = np.linalg.svd(held.T @ held)
            rank = int((values > 1e-14 * max(values[0], 1)).sum())
            if rank == 2 and count == 1 and self.problem.mesh.swings:
                preference = np.where(np.arange(self.size) < 2 * self.count, 1, 100)  # for the other pin
                self.is_free[(abs(self.motions @ vectors[2]) * preference).argmax()] = False
            elif rank < 3:
                raise Breakage("no load path: the outline breaks between a load and its supports")

    def _stiffness(self) -> sparse.csr_array:
        def product(first: int, second: int) -> sparse.csr_array:
            return BilinearForm(lambda u, v, _: u.grad[second] * v.grad[first]).assemble(self.basis)

        nu, xx, yy, xy = self.problem.material.poisson_ratio, product(0, 0), product(1, 1), product(0, 1)
        shear, pins = (1 - nu) / 2, sparse.csr_array((2 * len(self.pins),) * 2)
        mixed = nu * xy + shear * xy.T
        blocks = [[xx + shear * yy, mixed, None], [mixed.T, yy + shear * xx, None], [None, None, pins]]
        return sparse.block_array(blocks, format="csr") / (1 - nu**2)

    def _solver(self, matrix: sparse.csr_array) -> Solver:
        free = matrix[self.is_free][:, self.is_free].tocsc()
        factor = splu(free, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})

        def solve(forces: np.ndarray) -> np.ndarray:
            found = np.zeros(forces.shape)
            found[..., self.is_free] = factor.solve(forces[..., self.is_free].T).T
            return found

        return solve

    def _in_contact(self, stiffness: sparse.csr_array, forces: np.ndarray, touches: np.ndarray) -> tuple:
        """Springs that pull are dropped, and those that would push are put back, until neither is left."""
        for _ in range(CONTACT_ROUNDS):
            matrix = (
                stiffness + self.tethers + self.gaps.T @ sparse.diags_array(PENALTY * self.arcs * touches) @ self.gaps
            )
            moved = self._solver(matrix)(forces)
            pushes = -PENALTY * self.arcs * (self.gaps @ moved)
            if abs(pushes * (touches != (pushes > 0))).max() <= SETTLED * abs(forces).sum():
                if abs(self.tethers @ moved)[: 2 * self.count].sum() > LEAK * abs(forces).sum():
                    break
                # Not the factor itself: SuperLU frees one only in the thread that made it.
                return moved, matrix @ moved - forces, touches, partial(self._solver, matrix)
            touches = pushes > 0
        raise Breakage("no load path: a pin finds no wall to press on")

    @cached_property
    def at_nodes(self) -> Basis:
        """The shape functions at each element's own nodes."""
        nodes = self.basis.elem.doflocs.T
        basis = Basis(self.mesh, self.basis.elem, quadrature=(nodes, np.ones(6)))
        turning = np.sign(basis.mapping.detDF(nodes))
        if (turning != turning[:, :1]).any():
            raise MeshError("it has a feature too fine to mesh")
        return basis

    def _stresses(self, displacement: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For `(cases, 2, nodes)`."""
        of_shapes = np.array([own[0].grad for own in self.at_nodes.basis])
        slopes = np.einsum("cdim,ijmn->djcnm", displacement[:, :, self.elements], of_shapes, optimize=True)
        (xx, xy), (_, yy) = stress_tensor(slopes, self.problem.material.poisson_ratio)
        own = np.array([xx, yy, xy])
        sums = [np.bincount(self.elements.ravel(), values) for values in own.reshape(-1, self.elements.size)]
        mean = np.reshape(sums, (*own.shape[:2], -1)) / np.bincount(self.elements.ravel())
        return _von_mises(mean), _von_mises(own - mean[:, :, self.elements]).max(axis=1)

    def solve(self, coarser: Field | None = None) -> Field:
        """In the user's units. The contact starts from that on a `coarser` mesh."""
        stiffness, touches = self._stiffness(), np.ones((len(self.forces), len(self.rim)), bool)
        if self.pins:
            if coarser:
                touches = coarser.contacts[1][:, KDTree(coarser.contacts[0]).query(self.nodes[self.rim])[1]]
            cases = map_on_cores(
                lambda own: self._in_contact(stiffness, *own), list(zip(self.forces, touches, strict=True))
            )
            *arrays, solvers = zip(*cases, strict=True)
            moved, held, touches = map(np.array, arrays)
        else:
            solver = self._solver(stiffness)
            moved, solvers = solver(self.forces), (lambda: solver,) * len(self.forces)
            held = moved @ stiffness - self.forces
        moved /= self.problem.domain.thickness
        rest = (self.forces + held * self.owners.any(axis=0)) @ self.motions
        on_nodes, modulus = moved[:, : 2 * self.count].reshape(-1, 2, self.count), self.problem.material.youngs_modulus
        stress, error = self._stresses(on_nodes)
        return Field(
            nodes=self.nodes,
            elements=self.elements,
            displacement=on_nodes.swapaxes(1, 2) / modulus,
            stress=stress,
            error=error,
            work=(moved * self.forces).sum(axis=1) / modulus,
            reactions=np.einsum("cu,su,ud->csd", held, self.owners, self.motions[:, :2]),
            imbalance=float((abs(rest).max(axis=1) / abs(self.forces).sum(axis=1).clip(1e-300)).max()),
            contacts=(self.nodes[self.rim], touches),
            solvers=list(solvers),
        )
