"""How the figures of a solved mesh change as its nodes move. The pins keep touching where they do."""

from __future__ import annotations

from itertools import product

import numpy as np
from scipy import sparse
from skfem import Basis, MeshTri2

from rrae_gpu.cad.elasticity import Body, Field, stress_tensor
from rrae_gpu.device import map_on_cores, spare_cores
from rrae_gpu.problem.tables import Case

AXES = (0, 1)
SOLVED_TOGETHER = 32  # moves; more would fall out of the cache


def _at_points(basis: Basis, values: list[np.ndarray]) -> sparse.csr_array:
    """From the nodes to a basis's points, given each shape function's `values` there."""
    stack = np.array(values)
    points = np.broadcast_to(np.arange(stack[0].size).reshape(stack.shape[1:]), stack.shape)
    nodes = np.broadcast_to(basis.element_dofs[..., None], stack.shape)
    return sparse.csr_array((stack.ravel(), (points.ravel(), nodes.ravel())), (stack[0].size, basis.N))


def _gradients(basis: Basis) -> list[sparse.csr_array]:
    return [_at_points(basis, [own[0].grad[axis] for own in basis.basis]) for axis in AXES]


def _scaled(values: np.ndarray, rows: sparse.csr_array) -> sparse.csr_array:
    return sparse.diags_array(values) @ rows


def _following(mesh: MeshTri2) -> sparse.csr_array:
    """From the moves of the outline's nodes to those of all. Edges that lead inward stay straight."""
    is_on = np.zeros(mesh.nvertices + mesh.nfacets)
    is_on[mesh.boundary_nodes()] = is_on[mesh.nvertices + mesh.boundary_facets()] = 1
    middles = np.tile(mesh.nvertices + np.arange(mesh.nfacets), 2)
    halves = sparse.csr_array(((1 - is_on[middles]) / 2, (middles, mesh.facets.ravel())), (len(is_on),) * 2)
    return (sparse.eye_array(len(is_on)) + halves) @ sparse.diags_array(is_on)


class Sensitivity:
    """`motions` are x and y of each node's move, as `(nodes, moves)` matrices. Derivatives are along each move.

    Only the rows of the nodes on the outline count.
    """

    def __init__(self, body: Body, field: Field, motions: list[sparse.csr_array]) -> None:
        motions = [_following(body.mesh) @ motion for motion in motions]
        self.body, self.field, self.motions, self.nu = body, field, motions, body.problem.material.poisson_ratio
        self.weights, self.slopes = body.basis.dx.ravel(), _gradients(body.basis)
        self.stretch = [[slope @ motion for slope in self.slopes] for motion in motions]
        self.growth = _scaled(self.weights, self.stretch[0][0] + self.stretch[1][1])
        owners = body.elements.T.ravel()
        means = sparse.csr_array((1 / np.bincount(owners)[owners], (owners, np.arange(len(owners)))))
        self.nodal_slopes = [means @ slope for slope in _gradients(body.at_nodes)]

    @property
    def area(self) -> np.ndarray:
        return self.growth.sum(axis=0)

    def of_case(self, case: int) -> tuple[np.ndarray, np.ndarray]:
        """Of the displacement, `(2, nodes, moves)`, and of the load's work."""
        body, problem, moved = self.body, self.body.problem, self.field.displacement[case].T
        slopes = [[slope @ own for slope in self.slopes] for own in moved]
        stress, stiffness = stress_tensor(slopes, self.nu), problem.material.youngs_modulus * problem.domain.thickness
        carried = [[sum(_scaled(slopes[i][k], self.stretch[k][j]) for k in AXES) for j in AXES] for i in AXES]
        lost, forces = stress_tensor(carried, self.nu), np.zeros((body.size, self.growth.shape[1]))
        on_nodes = forces[: 2 * body.count].reshape(2, body.count, -1)
        for i, j in product(AXES, AXES):
            flux = lost[i][j] + sum(_scaled(stress[i][k], self.stretch[j][k]) for k in AXES)
            on_nodes[i] += (
                self.slopes[j].T @ (_scaled(self.weights, flux) - _scaled(stress[i][j], self.growth))
            ).toarray()
        of_weight = 0.0
        if problem.heavy_cases:
            pull = problem.cases.get(problem.case_names[case], Case()).pull(2)
            shapes = _at_points(body.basis, [np.asarray(own[0]) for own in body.basis.basis])
            masses = (shapes.T @ self.growth).toarray() * problem.material.mass(problem.domain.thickness)
            on_nodes += pull[:, None, None] * masses / stiffness
            of_weight = pull @ moved @ masses
        groups = [forces.T[start : start + SOLVED_TOGETHER] for start in range(0, forces.shape[1], SOLVED_TOGETHER)]
        change = np.concatenate(map_on_cores(self.field.solvers[case](), groups, spare_cores())).T
        return change[: 2 * body.count].reshape(on_nodes.shape), body.forces[case] @ change + of_weight

    def of_stress(self, case: int, change: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """Of the logarithm of von Mises' stress at these nodes, given the `change` of the displacement."""
        slopes = [own[nodes] for own in self.nodal_slopes]
        now = [[(slope @ own)[:, None] for slope in slopes] for own in self.field.displacement[case].T]
        stretch = [[(slope @ motion).toarray() for slope in slopes] for motion in self.motions]
        rates = [[slopes[j] @ change[i] - sum(now[i][k] * stretch[k][j] for k in AXES) for j in AXES] for i in AXES]
        ((xx, xy), (_, yy)), ((dxx, dxy), (_, dyy)) = stress_tensor(now, self.nu), stress_tensor(rates, self.nu)
        square = xx * xx + yy * yy - xx * yy + 3 * xy * xy
        return ((xx - yy / 2) * dxx + (yy - xx / 2) * dyy + 3 * xy * dxy) / square.clip(1e-300)
