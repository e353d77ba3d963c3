"""A dense FE solve and filters, written from the textbook. They share no code with the package. y points up."""

import itertools

import numpy as np
import scipy.linalg

CORNERS = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
GAUSS_POINTS = CORNERS / np.sqrt(np.longdouble(3))


def elasticity(nu):
    return np.array([[1, nu, 0], [nu, 1, 0], [0, 0, (1 - nu) / 2]]) / (1 - nu**2)


def strain_matrix(point):
    slopes = CORNERS * (1 + CORNERS[:, ::-1] * point[::-1]) / 2
    return np.hstack([[[dx, 0], [0, dy], [dy, dx]] for dx, dy in slopes])


def element_matrix(nu):
    return sum(strain_matrix(p).T @ elasticity(nu) @ strain_matrix(p) for p in GAUSS_POINTS) / 4


def element_dofs(rows, columns):
    dof = np.arange(2 * (rows + 1) * (columns + 1)).reshape(rows + 1, columns + 1, 2)
    return np.concatenate([dof[1:, :-1], dof[1:, 1:], dof[:-1, 1:], dof[:-1, :-1]], axis=-1).reshape(-1, 8)


def solve(density, held, forces, nu=0.3):
    """Displacement, compliance and von Mises stress. `held` and `forces` are (rows + 1, columns + 1, 2)."""
    modulus, dofs = 1e-9 + (1 - 1e-9) * density.ravel() ** 3, element_dofs(*density.shape)
    matrix, free = np.zeros((forces.size, forces.size), np.longdouble), ~held.ravel()
    np.add.at(matrix, (dofs[:, :, None], dofs[:, None, :]), modulus[:, None, None] * element_matrix(nu))
    u = np.zeros(forces.size)
    rounded = scipy.linalg.lu_factor(matrix[np.ix_(free, free)].astype(float))
    for _ in range(3):  # residuals in long double, or a floating piece would cost three digits
        u[free] += scipy.linalg.lu_solve(rounded, (forces.ravel() - matrix @ u)[free].astype(float))
    x, y, shear = np.stack([elasticity(nu) @ strain_matrix(p) @ u[dofs].T * modulus for p in GAUSS_POINTS], axis=1)
    stress = np.sqrt(x**2 + y**2 - x * y + 3 * shear**2).mean(0)
    return u.reshape(forces.shape), forces.ravel() @ u, stress.reshape(density.shape).astype(float)


def mbb(rows, columns):
    held, forces = np.zeros((rows + 1, columns + 1, 2), bool), np.zeros((rows + 1, columns + 1, 2))
    held[:, 0, 0] = held[-1, -1, 1] = True
    forces[0, 0, 1] = -1
    return held, forces


def cone_filter(shape, radius):
    """Row-normalised weights, as a brute-force sum over all pairs of elements."""
    cells = np.array(list(itertools.product(*map(range, shape))))
    weights = np.maximum(0, radius - np.linalg.norm(cells[:, None] - cells, axis=-1))
    return weights / weights.sum(1, keepdims=True)


def oc_step(design, volume, radius, kind, void=None):
    """One OC step on the MBB beam, with the gradient from central differences. Returns the physical density."""
    shape, weights = design.shape, cone_filter(design.shape, radius)
    live = np.ones(design.size) if void is None else 1.0 * ~void.ravel()
    x = design.ravel() * live

    def physical(values):
        return live * (weights @ values if kind == "density" else values)

    def slope(function):
        return np.array([function(x + step) - function(x - step) for step in 1e-5 * np.eye(x.size)]) / 2e-5

    gain = -slope(lambda values: solve(physical(values).reshape(shape), *mbb(*shape))[1])
    gain = gain if kind == "density" else weights @ (x * gain) / np.maximum(x, 1e-3)
    cost, low, high = np.maximum(slope(lambda values: physical(values).sum()), 1e-30), 0, 1e9
    while high - low > 1e-3 * (high + low):
        middle = (low + high) / 2
        new = np.clip(x * np.sqrt(gain.clip(0) / cost / middle), np.maximum(x - 0.2, 0), np.minimum(x + 0.2, 1))
        low, high = (middle, high) if physical(new).mean() > volume else (low, middle)
    return physical(new).reshape(shape)


def distance(found, true):
    return np.linalg.norm(np.asarray(found) - true) / np.linalg.norm(true)
