"""For a solid on which the iteration stalls, and which is too large to solve directly.

Loose pieces in very soft void cause such stalls. So it is solved with ever softer voids, as far as that works,
and the last two answers are extrapolated to its own void.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from rrae_gpu.device import Array, module_of, to_host
from rrae_gpu.solvers.multigrid.solver import Multigrid
from rrae_gpu.solvers.protocol import Solution, Status
from rrae_gpu.solvers.system import System

FIRMER = (1e-3, 1e-4, 1e-5)  # what is added to every modulus, as a share of the largest
TOLERANCE = 1e-6
CARRIED, CUT = 1.02, 2  # of the two compliances: below the one ratio the material bears the load, above the other void


def solve_firmed(system: System, loads: Array) -> Solution:
    """One design. Where material bears the load, the compliance is good to about 5e-4. Where void does, it is rough."""
    xp, method, moved = module_of(loads), Multigrid(), list[Array]()
    scale, largest = float(abs(loads).max()), float(system.modulus.max())
    failed = Solution(xp.zeros(loads.shape), xp.asarray([int(Status.FAILED)]))
    for share in FIRMER:
        state = method.prepare(replace(system, modulus=system.modulus + share * largest), loads.shape[1])
        solution = method.solve(state, loads / scale, moved[-1] if moved else None, TOLERANCE)
        if not solution.is_solved.all():
            break
        moved.append(solution.displacement)
    if len(moved) < 2:
        return failed
    firm, soft = (to_host((own * loads).reshape(loads.shape[1], -1).sum(axis=1)) for own in moved[-2:])
    is_carried, is_cut = soft <= CARRIED * firm, soft > CUT * firm
    if not (is_carried.all() or is_cut.any()):
        return failed
    before, last = FIRMER[len(moved) - 2 : len(moved)]
    own = max(float(system.modulus.min()) / largest, 1e-12)
    onward = np.where(is_cut, (1 / min(own, last) - 1 / last) / (1 / last - 1 / before), last / (before - last))
    displacement = moved[-1] + xp.asarray(onward.reshape(1, -1, 1, 1, 1, 1)) * (moved[-1] - moved[-2])
    return Solution(scale * displacement, xp.asarray([int(Status.RESCUED)]))
