"""Kernels: preconditioned conjugate gradients in mixed precision.

Directions and the running residual are float32. The displacement is float64, and so is the true residual
f - K u, which replaces the running one at intervals and alone decides when to stop:
|f - K u| <= TOLERANCE |f| + ROUNDING |E u|. The second term is the floor that float64 allows.
"""

from __future__ import annotations

import numpy as np

from rrae_gpu.kernels.crew import (
    END_PART, FIRST_PART, FIRST_SUM, SECOND_SUM, deposit, end, gathered, is_leader, part_end, part_start, start, sync,
)  # fmt: skip
from rrae_gpu.kernels.dimensions import DIM
from rrae_gpu.kernels.team import Array, load, single, spread, store, stride, team_sum, whole, wide
from rrae_gpu.kernels.vectors import (
    inner, masked, minus, narrowed, plus, scaled, store_vector, summed, times, uniform, vector, widened,
)  # fmt: skip
from rrae_gpu.solvers.multigrid.cycle import v_cycle
from rrae_gpu.solvers.multigrid.hierarchy import build_hierarchy, prepare_fine
from rrae_gpu.solvers.multigrid.layout import (
    CASE_PLANES, CASES, CG_STEPS, COARSE_PLANES, DEPTH, DIRECTION, DISPLACEMENT, FORCE, FREE, MEMORY, MODULUS,
    MODULUS32, PAST, PAST_FORCES, PREVIOUS, RIGHT_SIDE, SCALE, SIZE, SOLUTION, SOLVES, STALENESS, STALLED,
    TOLERANCE, plane,
)  # fmt: skip
from rrae_gpu.solvers.multigrid.near import fetch_coarsest
from rrae_gpu.solvers.multigrid.operators import coefficients, coefficients32, fine_force, steps_of
from rrae_gpu.solvers.protocol import MOST_STEPS, ROUNDING

TRUSTED = np.float64(1e-5)  # how far the running residual may fall before it is replaced
INDEPENDENT = np.float64(1e-24)  # the energy below which a past change is noise
REBUILD_AFTER = 14  # CG steps on one hierarchy


def true_residual(work: Array, state: Array, info: Array, level: Array, load_case: int) -> tuple[float, float]:
    """Store f - K u in RIGHT_SIDE. Returns its squared norm, and the squared norm at which to stop."""
    size, steps, modulus, k = level[SIZE], steps_of(level), plane(level, MODULUS), coefficients(info)
    u, f = plane(level, DISPLACEMENT + CASE_PLANES * load_case), plane(level, FORCE + CASE_PLANES * load_case)
    residual, scale, tolerance = plane(level, RIGHT_SIDE), plane(level, SCALE), info[TOLERANCE]
    last_norm, last_allowed = wide(0), wide(0)
    for part in range(level[FIRST_PART], level[END_PART]):
        norm, allowed = spread(wide(0)), spread(wide(0))
        for i in range(part_start(level, part), part_end(level, part), stride()):
            force, wanted = fine_force(state, u + i, modulus + i, steps, k), vector(state, f + i, size)
            rest = masked(widened(vector(work, scale + i, size)), minus(wanted, force))
            moved, noise = vector(state, u + i, size), ROUNDING * load(state, modulus + i)
            store_vector(work, residual + i, size, narrowed(rest))
            norm += inner(rest, rest)
            allowed += tolerance * tolerance * inner(wanted, wanted) + noise * noise * inner(moved, moved)
        last_norm = deposit(info, level, FIRST_SUM, part, team_sum(norm))
        last_allowed = deposit(info, level, SECOND_SUM, part, team_sum(allowed))
    norm_sum = gathered(info, level, FIRST_SUM, last_norm, True)
    return norm_sum, gathered(info, level, SECOND_SUM, last_allowed, True)


def multiply(work: Array, info: Array, level: Array, source: int, target: int) -> float:
    """`target` = K `source`. Returns their dot product."""
    size, steps, modulus, scale = level[SIZE], steps_of(level), plane(level, MODULUS32), plane(level, SCALE)
    k, last = coefficients32(info), wide(0)
    for part in range(level[FIRST_PART], level[END_PART]):
        total = spread(single(0))
        for i in range(part_start(level, part), part_end(level, part), stride()):
            force = fine_force(work, source + i, modulus + i, steps, k)
            total += inner(force, vector(work, source + i, size))
            store_vector(work, target + i, size, masked(vector(work, scale + i, size), force))
        last = deposit(info, level, FIRST_SUM, part, team_sum(total))
    return gathered(info, level, FIRST_SUM, last, True)


def dot(work: Array, info: Array, level: Array, left: int, right: int) -> float:
    size, last = level[SIZE], wide(0)
    for part in range(level[FIRST_PART], level[END_PART]):
        totals = uniform(spread(single(0)))
        for i in range(part_start(level, part), part_end(level, part), stride()):
            totals = plus(totals, times(vector(work, left + i, size), vector(work, right + i, size)))
        last = deposit(info, level, FIRST_SUM, part, team_sum(summed(totals)))
    return gathered(info, level, FIRST_SUM, last, True)


def blend(work: Array, level: Array, target: int, keep: float, source: int, add: float) -> None:
    """`target` = keep `target` + add `source`."""
    size, a, b = level[SIZE], single(keep), single(add)
    for i in range(start(level), end(level), stride()):
        old, other = vector(work, target + i, size), vector(work, source + i, size)
        store_vector(work, target + i, size, plus(scaled(a, old), scaled(b, other)))
    sync(level)


def advance(
    work: Array, state: Array, info: Array, level: Array, load_case: int, direction: int, force: int, length: float
) -> float:
    """Move u by `length` along `direction`, whose product with K is `force`. Returns the residual's squared norm."""
    u, residual = plane(level, DISPLACEMENT + CASE_PLANES * load_case), plane(level, RIGHT_SIDE)
    size, step, last = level[SIZE], single(length), wide(0)
    for part in range(level[FIRST_PART], level[END_PART]):
        norm = spread(single(0))
        for i in range(part_start(level, part), part_end(level, part), stride()):
            moved = plus(vector(state, u + i, size), scaled(wide(step), widened(vector(work, direction + i, size))))
            rest = minus(vector(work, residual + i, size), scaled(step, vector(work, force + i, size)))
            store_vector(state, u + i, size, moved)
            store_vector(work, residual + i, size, rest)
            norm += inner(rest, rest)
        last = deposit(info, level, FIRST_SUM, part, team_sum(norm))
    return gathered(info, level, FIRST_SUM, last, True)


def past_change(level: Array, load_case: int, solve_number: int) -> int:
    return plane(level, PAST + DIM * (MEMORY * load_case + solve_number % MEMORY))


def extrapolate(work: Array, state: Array, info: Array, level: Array, load_case: int, solves: int) -> None:
    """Improve the last solution by the best combination of its recent changes, in the energy norm."""
    u, previous = plane(level, DISPLACEMENT + CASE_PLANES * load_case), plane(level, PREVIOUS + CASE_PLANES * load_case)
    size, newest = level[SIZE], past_change(level, load_case, solves)
    for i in range(start(level), end(level), stride()):
        now, before = vector(state, u + i, size), vector(state, previous + i, size)
        store_vector(work, newest + i, size, narrowed(minus(now, before)))
        store_vector(state, previous + i, size, now)
    sync(level)
    for age in range(min(solves, MEMORY)):
        change, force = past_change(level, load_case, solves - age), plane(level, PAST_FORCES + DIM * age)
        for newer in range(age):
            overlap = dot(work, info, level, change, plane(level, PAST_FORCES + DIM * newer))
            blend(work, level, change, wide(1), past_change(level, load_case, solves - newer), -overlap)
        energy = multiply(work, info, level, change, force)
        inverse = 1 / energy if energy > INDEPENDENT else wide(0)
        advance(
            work,
            state,
            info,
            level,
            load_case,
            change,
            force,
            inverse * dot(work, info, level, change, plane(level, RIGHT_SIDE)),
        )
        if age < MEMORY - 1:
            blend(work, level, force, inverse, force, wide(0))


def iterate(work: Array, state: Array, info: Array, levels: Array, load_case: int, norm: float, allowed: float) -> int:
    """Take CG steps until the true residual is small enough. Returns their number, or -1 after a stall.

    Rounding makes the V-cycle vary a little between steps, most on slender parts. So each direction is made
    conjugate to the last one explicitly (flexible CG), where the textbook formula would stagnate.
    """
    level = levels[0]
    residual, smoothed = plane(level, RIGHT_SIDE), plane(level, SOLUTION)
    direction, force = plane(level, DIRECTION), plane(level, PAST_FORCES)
    last, replace_at = wide(0), max(allowed, TRUSTED * TRUSTED * norm)
    fetch_coarsest(work, levels)
    for step in range(MOST_STEPS):
        v_cycle(work, info, levels)
        product = dot(work, info, level, residual, smoothed)
        keep = -dot(work, info, level, smoothed, force) / last if last > 0 else wide(0)
        blend(work, level, direction, keep, smoothed, wide(1))
        energy = multiply(work, info, level, direction, force)
        if not (product > 0 and energy > 0):
            break
        last, running = energy, advance(work, state, info, level, load_case, direction, force, product / energy)
        if running <= replace_at:
            norm, allowed = true_residual(work, state, info, level, load_case)
            if norm <= allowed:
                return step + 1
            replace_at = max(allowed, TRUSTED * TRUSTED * norm)
            if norm > 4 * running:  # the directions no longer belong to this residual
                last = wide(0)
    sync(level)
    return -1


def wipe(work: Array, state: Array, levels: Array, load_case: int) -> None:
    """A solve that broke down may have left NaNs in its displacement, and in any float32 plane but the supports."""
    fine, zero = levels[0], spread(wide(0))
    for i in range(start(fine), end(fine), stride()):
        store_vector(state, plane(fine, DISPLACEMENT + CASE_PLANES * load_case) + i, fine[SIZE], uniform(zero))
    for number in range(levels[0, DEPTH]):
        level = levels[number]
        for own in range(whole(COARSE_PLANES) if number > 0 else whole(PAST + DIM * MEMORY * level[CASES])):
            if number > 0 or own < FREE or own >= FREE + DIM:
                for i in range(start(level), end(level), stride()):
                    store(work, plane(level, own) + i, spread(single(0)))


def solve(work: Array, state: Array, info: Array, levels: Array) -> None:
    """Solve every load case, starting from the stored displacements. Sets STALLED if one fails.

    Coarse operators of an earlier design still make a valid preconditioner, so they are rebuilt only once
    they have served `REBUILD_AFTER` steps.
    """
    level = levels[0]
    solves, staleness, total, stalled = whole(info[SOLVES]), whole(info[STALENESS]), 0, 0
    is_current = staleness > 0 and staleness < REBUILD_AFTER
    prepare_fine(work, state, info, level)
    for load_case in range(level[CASES]):
        norm, allowed = true_residual(work, state, info, level, load_case)
        if not norm <= allowed:
            if not is_current:
                build_hierarchy(work, state, info, levels)
                is_current, staleness = True, whole(0)
            if solves > 0:
                extrapolate(work, state, info, level, load_case, solves)
            steps = iterate(work, state, info, levels, load_case, norm, allowed)
            if steps < 0:
                wipe(work, state, levels, load_case)
                stalled = 1
                break
            total += steps
    sync(level)
    if is_leader(level):
        info[SOLVES], info[STALENESS] = solves + 1, (1 - stalled) * (staleness + total)
        info[CG_STEPS] += total
        info[STALLED] = stalled
    sync(level)
