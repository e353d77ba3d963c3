"""The smoother's schedule, which both multigrid cycles follow."""

from __future__ import annotations

from functools import cache

import numpy as np

# By dimension. Sweeps before and after the coarse correction: coarser grids are cheap, and get more.
SWEEPS = {2: (2, 2, 4, 6), 3: (1, 2, 8)}
LOWEST = {2: 0.55, 3: 0.15}  # the diagonals that bound a solid's spectrum overstate it by more


@cache
def smoothing_weights(level: int, dim: int) -> tuple[float, ...]:
    """Chebyshev's Jacobi step sizes, which damp the upper part of a spectrum within 0..1, more of it with more sweeps.

    In 3D short and long steps take turns, since several long ones in a row would swell float32's rounding.
    """
    sweeps = SWEEPS[dim][min(level, len(SWEEPS[dim]) - 1)]
    lowest, order = LOWEST[dim] / sweeps**1.5, np.arange(sweeps)
    if dim == 3:
        order = np.column_stack([order, order[::-1]]).ravel()[:sweeps]
    return tuple((2 / (1 + lowest + (1 - lowest) * np.cos(np.pi * (order + 0.5) / sweeps))).tolist())
