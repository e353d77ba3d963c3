"""The isotropic elements, with unit modulus and size: a bilinear square in plane stress, and a trilinear cube.

Their unknowns are ordered by corner, as in `corners`, and then by component. Strains and stresses list the normal
components, and then the shears: xy, or xy, xz and yz.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations, product

import numpy as np

from rrae_gpu.solvers.system import Element, corners

GAUSS_OFFSET = 0.5 / 3**0.5  # from the centre
# The length of VON_MISES[dim] @ stress is von Mises' stress.
VON_MISES = {
    2: np.array([[1, 1, 0], [3**0.5, -(3**0.5), 0], [0, 0, 2 * 3**0.5]]) / 2,
    3: np.vstack([np.array([[1, 1, -2, 0, 0, 0], [3**0.5, -(3**0.5), 0, 0, 0, 0]]) / 2, 3**0.5 * np.eye(6)[3:]]),
}


@dataclass(frozen=True, eq=False)
class Elastic(Element):
    mode_rows: np.ndarray  # (modes, unknowns): R with K = R^T R. It gives the modes of strain, without rigid motion.
    stress_rows: np.ndarray  # (points, parts, modes): from those modes to VON_MISES @ stress at each Gauss point
    stress_weights: np.ndarray  # (modes,): of the modes' squares, in the mean square of von Mises' stress


def _strain_matrix(point: tuple[float, ...]) -> np.ndarray:
    """B at a point, measured from the centre."""
    dim = len(point)
    signs = 2.0 * np.array(corners(dim)).T[::-1] - 1
    hats = 0.5 + signs * np.array(point)[:, None]
    slopes = [signs[axis] * np.delete(hats, axis, 0).prod(axis=0) for axis in range(dim)]
    pairs = [*((axis, axis) for axis in range(dim)), *combinations(range(dim), 2)]
    strain = np.zeros((len(pairs), 2**dim, dim))
    for row, (a, b) in zip(strain, pairs, strict=True):
        row[:, a], row[:, b] = slopes[b], slopes[a]
    return strain.reshape(len(pairs), -1)


def _elasticity(nu: float, dim: int) -> np.ndarray:
    if dim == 2:
        return np.array([[1, nu, 0], [nu, 1, 0], [0, 0, (1 - nu) / 2]]) / (1 - nu**2)
    is_normal = np.arange(6) < 3
    return (np.diag(np.where(is_normal, 1, 0.5)) + nu / (1 - 2 * nu) * np.outer(is_normal, is_normal)) / (1 + nu)


@lru_cache(maxsize=256)
def element_of(poisson_ratio: float, dim: int) -> Elastic:
    """K = the integral of B^T D B."""
    elasticity, rigid_motions = _elasticity(poisson_ratio, dim), dim * (dim + 1) // 2
    strains = [_strain_matrix(point) for point in product((-GAUSS_OFFSET, GAUSS_OFFSET), repeat=dim)]
    stiffness = np.sum([strain.T @ elasticity @ strain / len(strains) for strain in strains], axis=0)
    values, modes = np.linalg.eigh(stiffness)
    mode_rows = (modes[:, rigid_motions:] * np.sqrt(values[rigid_motions:])).T
    stress_rows = VON_MISES[dim] @ elasticity @ np.array(strains) @ np.linalg.pinv(mode_rows)
    weights, turn = np.linalg.eigh(np.einsum("pij,pik->jk", stress_rows, stress_rows) / len(strains))
    return Elastic(stiffness.reshape(2**dim, dim, 2**dim, dim), turn.T @ mode_rows, stress_rows @ turn, weights)
