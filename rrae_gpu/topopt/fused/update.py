"""Kernels: sensitivities, the optimality criteria update and the SIMP loop, as in top88. See `staged`."""

from __future__ import annotations

from rrae_gpu.kernels.crew import (
    END_PART, FIRST_PART, FIRST_SUM, deposit, gathered, is_leader, part_end, part_start, sync,
)  # fmt: skip
from rrae_gpu.kernels.team import (
    Array, Pack, load, maximum, minimum, spread, sqrt, store, stride, team_max, team_sum, where_positive, whole, wide,
)  # fmt: skip
from rrae_gpu.solvers.multigrid.cg import solve
from rrae_gpu.solvers.multigrid.layout import (
    CASE_PLANES, CASES, COLUMNS, DISPLACEMENT, MODULUS, SIZE, STALENESS, STALLED, plane,
)  # fmt: skip
from rrae_gpu.solvers.multigrid.operators import coefficients, steps_of
from rrae_gpu.topopt.fused.energy import element_energy
from rrae_gpu.topopt.fused.filters import convolve, element_rows, lowered_power, prepare_filter, realise
from rrae_gpu.topopt.fused.layout import (
    BETA, BETA_PERIOD, BETA_SINCE, BUDGET, CAPPED, CEILING, CONVERGED, DENSITY, DESIGN, FILTERS_DENSITY, FINAL_BETA,
    FLOOR, GRADIENT, HIGH, HISTORY, ITERATIONS, LAST_STEP, LEAST_GAIN, LOG_ENTRY_SIZE, LOGGED_CHANGE, LOGGED_COMPLIANCE,
    LOW, MATERIAL, MOST_ITERATIONS, MOVE, MOVE_LIMIT, MULTIPLIER, NEW, NORMALISER, PENALTY, PROGRESS, RUNNING, SLOPE,
    SOLVED, STOP_CHANGE, VOID_MODULUS, VOLUME, VOLUME_GRADIENT, WAITING, field,
)  # fmt: skip
from rrae_gpu.topopt.jobs import (
    BISECTION, FREE_BETA, GAIN_STEPS, LARGEST_MULTIPLIER, NEGLIGIBLE, PROJECTED_VOLUME_ERROR, SMALLEST_DIVISOR,
    SMALLEST_MULTIPLIER,
)  # fmt: skip

LARGE_CHANGE = 0.0625  # after it, the old coarse operators cost more CG steps than new ones take to build


def sensitivities(state: Array, info: Array, level: Array) -> float:
    """Set GRADIENT to minus the filtered compliance gradient, up to a divisor. Returns the compliance."""
    size, steps, k, penalty = level[SIZE], steps_of(level), coefficients(info), info[PENALTY]
    density, gradient, slope = field(info, level, DENSITY), field(info, level, GRADIENT), field(info, level, SLOPE)
    normaliser, volume = field(info, level, NORMALISER), field(info, level, VOLUME_GRADIENT)
    modulus, u, cases = plane(level, MODULUS), plane(level, DISPLACEMENT), level[CASES]
    is_filtered, factor, last = info[FILTERS_DENSITY] > 0, penalty * (1 - info[VOID_MODULUS]), wide(0)
    for part in range(level[FIRST_PART], level[END_PART]):
        compliance = spread(wide(0))
        for i in range(part_start(level, part), part_end(level, part), stride()):
            energy, value = spread(wide(0)), load(state, density + i)
            for load_case in range(cases):
                energy += element_energy(state, u + load_case * CASE_PLANES * size + i, steps, k)
            compliance += load(state, modulus + i) * energy
            weight = value
            if is_filtered:
                weight = load(state, slope + i) * load(state, normaliser + i)
                store(state, volume + i, weight)
            store(state, gradient + i, factor * lowered_power(value, penalty) * energy * weight)
        last = deposit(info, level, FIRST_SUM, part, team_sum(compliance))
    last = gathered(info, level, FIRST_SUM, last, True)
    convolve(state, info, level, gradient, gradient)
    if is_filtered:
        convolve(state, info, level, volume, volume)
    return last


def prepare_step(state: Array, info: Array, level: Array) -> float:
    """Turn GRADIENT into the design that a multiplier of 1 would give, and bound the step.

    Returns the value that sum(VOLUME_GRADIENT * new design) must reach. The constraint is linear in the
    design, so this is exact, except under projection.
    """
    design, gradient = field(info, level, DESIGN), field(info, level, GRADIENT)
    low, high, move = field(info, level, LOW), field(info, level, HIGH), field(info, level, MOVE)
    floor_at, ceiling_at = field(info, level, FLOOR), field(info, level, CEILING)
    normaliser, volume = field(info, level, NORMALISER), field(info, level, VOLUME_GRADIENT)
    is_filtered, last = info[FILTERS_DENSITY] > 0, wide(0)
    for part in range(level[FIRST_PART], level[END_PART]):
        used = spread(wide(0))
        for i in range(part_start(level, part), part_end(level, part), stride()):
            x, limit, cost = load(state, design + i), load(state, move + i), load(state, volume + i)
            if is_filtered:
                ratio = load(state, gradient + i) / maximum(cost, NEGLIGIBLE)
            else:
                ratio = load(state, gradient + i) * load(state, normaliser + i) / maximum(x, SMALLEST_DIVISOR)
            store(state, gradient + i, x * sqrt(maximum(ratio, 0.0)))
            store(state, floor_at + i, maximum(x - limit, load(state, low + i)))
            store(state, ceiling_at + i, minimum(x + limit, load(state, high + i)))
            used += cost * x
        last = deposit(info, level, FIRST_SUM, part, team_sum(used))
    last = gathered(info, level, FIRST_SUM, last, True)
    return last + info[VOLUME] * element_rows(level) * (level[COLUMNS] - 1) - info[MATERIAL]


def step_planes(info: Array, level: Array) -> tuple[int, int, int]:
    return field(info, level, GRADIENT), field(info, level, FLOOR), field(info, level, CEILING)


def proposal(state: Array, planes: tuple[int, int, int], i: int, scale: Pack) -> Pack:
    return minimum(maximum(scale * load(state, planes[0] + i), load(state, planes[1] + i)), load(state, planes[2] + i))


def material_at(state: Array, info: Array, level: Array, multiplier: float) -> float:
    planes, volume = step_planes(info, level), field(info, level, VOLUME_GRADIENT)
    scale, last = sqrt(spread(1 / multiplier)), wide(0)
    for part in range(level[FIRST_PART], level[END_PART]):
        total = spread(wide(0))
        for i in range(part_start(level, part), part_end(level, part), stride()):
            total += load(state, volume + i) * proposal(state, planes, i, scale)
        last = deposit(info, level, FIRST_SUM, part, team_sum(total))
    return gathered(info, level, FIRST_SUM, last, True)


def find_multiplier(state: Array, info: Array, level: Array, target: float) -> float:
    """top88's bisection, step for step. The volume falls as the multiplier grows, so two trials around the
    last multiplier settle most steps without a pass over the design."""
    heavy, light = wide(0), LARGEST_MULTIPLIER
    for side in range(2):
        trial = info[MULTIPLIER] * (0.9921875 + side / 64)
        if heavy < trial and trial < light:
            if material_at(state, info, level, trial) > target:
                heavy = trial
            else:
                light = trial
    lower, upper, middle = wide(0), LARGEST_MULTIPLIER, wide(1)
    while upper - lower > BISECTION * (upper + lower) and upper > SMALLEST_MULTIPLIER:
        middle = 0.5 * (upper + lower)
        is_heavy = middle <= heavy
        if heavy < middle and middle < light:
            is_heavy = material_at(state, info, level, middle) > target
        if is_heavy:
            lower = middle
        else:
            upper = middle
    sync(level)
    return middle


def widest_move(info: Array) -> float:
    return info[MOVE_LIMIT] * min(wide(1), FREE_BETA / max(info[BETA], wide(1)))


def take_step(state: Array, info: Array, level: Array, multiplier: float) -> float:
    """Update the design, and return its largest change.

    A steep projection makes plain OC oscillate, so there an element's move limit halves when it turns
    round, and recovers slowly.
    """
    planes, design = step_planes(info, level), field(info, level, DESIGN)
    move, last_step, beta = field(info, level, MOVE), field(info, level, LAST_STEP), info[BETA]
    widest = widest_move(info)
    scale, last = sqrt(spread(1 / multiplier)), wide(0)
    for part in range(level[FIRST_PART], level[END_PART]):
        change = spread(wide(0))
        for i in range(part_start(level, part), part_end(level, part), stride()):
            value = proposal(state, planes, i, scale)
            step = value - load(state, design + i)
            store(state, design + i, value)
            change = maximum(change, maximum(step, 0.0 - step))
            if beta > 0:
                growth = 1.125 - where_positive(0.0 - step * load(state, last_step + i), spread(wide(0.625)))
                store(state, move + i, minimum(maximum(growth * load(state, move + i), widest / 64), widest))
                store(state, last_step + i, step)
        last = deposit(info, level, FIRST_SUM, part, team_max(change))
    return gathered(info, level, FIRST_SUM, last, False)


def update(state: Array, info: Array, level: Array) -> int:
    """One OC step from solved displacements, with its log entry and continuation. Returns the new status."""
    compliance = sensitivities(state, info, level)
    multiplier = find_multiplier(state, info, level, prepare_step(state, info, level))
    done, beta, since = whole(info[ITERATIONS]) + 1, info[BETA], info[BETA_SINCE]
    # A design that moves at its limit has not settled, however small projection has made that limit.
    stop_change = min(info[STOP_CHANGE], 0.5 * widest_move(info)) if beta > 0 else info[STOP_CHANGE]
    change = take_step(state, info, level, multiplier)
    is_settled, is_last, is_steepest = change <= stop_change, done >= info[MOST_ITERATIONS], beta >= info[FINAL_BETA]
    entry = whole(info[HISTORY]) + LOG_ENTRY_SIZE * (done - 1)
    if is_steepest and done - since > GAIN_STEPS:
        gain = info[entry - GAIN_STEPS * LOG_ENTRY_SIZE + LOGGED_COMPLIANCE] - compliance
        is_settled = is_settled or max(gain, -gain) < info[LEAST_GAIN] * compliance
    if is_leader(level):
        info[entry + LOGGED_COMPLIANCE], info[entry + LOGGED_CHANGE] = compliance, change
        info[ITERATIONS], info[MULTIPLIER] = done, multiplier
        if change > LARGE_CHANGE:
            info[STALENESS] = 0
        if not (is_steepest or is_last) and (is_settled or done - since >= info[BETA_PERIOD]):
            info[BETA], info[BETA_SINCE] = min(2 * beta, info[FINAL_BETA]), done
    sync(level)
    material = realise(state, info, level)
    if is_leader(level):
        info[MATERIAL] = material
    sync(level)
    error = material / (element_rows(level) * (level[COLUMNS] - 1)) - info[VOLUME]
    if is_settled and is_steepest and (beta == 0 or max(error, -error) <= PROJECTED_VOLUME_ERROR):
        return CONVERGED
    return CAPPED if is_last else RUNNING


def optimize_design(work: Array, state: Array, info: Array, levels: Array) -> None:
    """Take up to BUDGET iterations, and stop early at convergence or when the solve stalls."""
    level, status = levels[0], whole(info[PROGRESS])
    if status == NEW:
        prepare_filter(state, info, level)
        material = realise(state, info, level)
        if is_leader(level):
            info[MATERIAL] = material
        status = RUNNING
    sync(level)
    for _ in range(whole(info[BUDGET])):
        if status == RUNNING:
            solve(work, state, info, levels)
            status = WAITING if info[STALLED] > 0 else SOLVED
        if status != SOLVED:
            break
        status = update(state, info, level)
    sync(level)
    if is_leader(level):
        info[PROGRESS] = status
