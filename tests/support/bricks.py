"""A sparse FE solve of bricks, written from the textbook. It shares no code with the package. y points up."""

import itertools

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)))  # x, y, z
GAUSS_POINTS = CORNERS / np.sqrt(3)


def elasticity(nu):
    lame, shear = nu / (1 + nu) / (1 - 2 * nu), 0.5 / (1 + nu)
    return np.diag([2 * shear] * 3 + [shear] * 3) + np.pad(np.full((3, 3), lame), (0, 3))


def strain_matrix(point):
    factors = 1 + CORNERS * point
    slopes = CORNERS * factors.prod(axis=1, keepdims=True) / factors / 4
    return np.hstack([[[x, 0, 0], [0, y, 0], [0, 0, z], [y, x, 0], [0, z, y], [z, 0, x]] for x, y, z in slopes])


def solve(density, held, forces, nu=0.3):
    """Displacement, compliance and von Mises stress. `held` and `forces` are (*nodes, 3)."""
    modulus, dof = 1e-9 + (1 - 1e-9) * density.ravel() ** 3, np.arange(forces.size).reshape(forces.shape)
    layer, row, column = np.indices(density.shape).reshape(3, -1)
    dofs = np.hstack([dof[layer + (z > 0), row + (y < 0), column + (x > 0)] for x, y, z in CORNERS])
    brick = sum(strain_matrix(p).T @ elasticity(nu) @ strain_matrix(p) for p in GAUSS_POINTS) / 8
    places = dofs.repeat(24, axis=1).ravel(), np.tile(dofs, 24).ravel()
    matrix, free = sparse.csr_array((np.outer(modulus, brick).ravel(), places)), ~held.ravel()
    u = np.zeros(forces.size)
    u[free] = spsolve(matrix[free][:, free], forces.ravel()[free])
    x, y, z, *shear = np.stack([elasticity(nu) @ strain_matrix(p) @ u[dofs].T * modulus for p in GAUSS_POINTS], axis=1)
    stress = np.sqrt(((x - y) ** 2 + (y - z) ** 2 + (z - x) ** 2) / 2 + 3 * np.square(shear).sum(0)).mean(0)
    return u.reshape(forces.shape), forces.ravel() @ u, stress.reshape(density.shape)
