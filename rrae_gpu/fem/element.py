"""The square bilinear element in plane stress, with unit modulus and thickness."""

from __future__ import annotations

from functools import lru_cache
from itertools import product

import numpy as np

from rrae_gpu.solvers.system import CORNERS, Element

GAUSS_OFFSET = 0.5 / 3**0.5  # from the centre of a unit element


@lru_cache(maxsize=256)
def plane_stress(poisson_ratio: float) -> Element:
    """K = the integral of B^T D B."""
    nu = poisson_ratio
    elasticity = np.array([[1, nu, 0], [nu, 1, 0], [0, 0, (1 - nu) / 2]]) / (1 - nu**2)
    sign_y, sign_x = 2.0 * np.array(CORNERS).T - 1
    stiffness = np.zeros((8, 8))
    for x, y in product((-GAUSS_OFFSET, GAUSS_OFFSET), repeat=2):
        strain = np.zeros((3, 8))
        strain[0, 0::2] = strain[2, 1::2] = sign_x * (0.5 + sign_y * y)
        strain[1, 1::2] = strain[2, 0::2] = sign_y * (0.5 + sign_x * x)
        stiffness += strain.T @ elasticity @ strain / 4
    return Element(stiffness.reshape(4, 2, 4, 2))
