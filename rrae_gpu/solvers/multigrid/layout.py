"""Where the kernels find things.

Each design owns one row of three arrays: `work` (float32), `state` (float64) and `info` (float64 scalars). The first
two are made of *planes*: one value for each node, row after row and layer after layer, with zeros between the rows,
between the layers and around them all, so that a stencil needs no boundary test. A flat grid has one layer. A vector
takes DIM planes. An element shares its index with its first node. `levels` is common to the batch. It has a row for
each grid, and then one for the coarsest grid's copy in near memory.

A node's neighbours lie on *lines*: its own row is line 0, the rows beside it are lines -1 and 1, and the layers beside
it hold lines -4 to -2 and 2 to 4. The coarsest solver cuts a grid into *slices*: rows, or in a solid, layers.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from rrae_gpu.errors import InputError
from rrae_gpu.kernels.buffers import Layout
from rrae_gpu.kernels.crew import CREW, SUMS, cut
from rrae_gpu.kernels.dimensions import DIM, by_dimension, chosen
from rrae_gpu.kernels.team import ALIGN, Array
from rrae_gpu.solvers.smoothing import smoothing_weights
from rrae_gpu.solvers.system import stencil_shape

MEMORY = 2  # past changes of displacement that each load case keeps
MOST_SWEEPS, MOST_LEVELS = 8, 14
MOST_VALUES = 2**31 - 1  # in one design's row of an array, since kernels count in 32 bits
COUPLING = DIM * DIM  # the planes of the block of K between a node and one neighbour
LAST_LINE = by_dimension(1, 4)
LAST_OWN_LINE = by_dimension(0, 1)  # within a node's slice
ELEMENTS_AROUND = by_dimension(4, 8)


@dataclass(frozen=True)
class Tuning:
    """For one device and dimension. Factorising the coarsest grid is one team's work, in operations on packs."""

    factor_work_per_node: int  # of the fine grid
    most_factor_work: int
    fewest_shared: int  # the nodes of the smallest design that a crew works on
    part_size: int


# On an H100, the coarsest grid of 80x80 is best at 11x11, and that of 600x200 or more at about 39x14 or less.
TUNINGS = {
    ("cpu", 2): Tuning(30, 10**9, 16_000, 2048),
    ("cuda", 2): Tuning(3, 64_000, 16_000, 1024),
    ("cpu", 3): Tuning(30, 10**9, 4000, 512),
    ("cuda", 3): Tuning(3, 64_000, 4000, 512),
}

LEVEL = Layout(after=CREW)  # a row of `levels`
LAYERS = LEVEL.add()
ROWS = LEVEL.add()
COLUMNS = LEVEL.add()
SLAB = LEVEL.add()  # from one layer to the next
PITCH = LEVEL.add()  # from one row to the next
SIZE = LEVEL.add()  # from one plane to the next
BASE = LEVEL.add()  # the first node of the first plane
SWEEPS = LEVEL.add()
DEPTH = LEVEL.add()  # the number of grids; this and the following are the same in every row
CASES = LEVEL.add()
SLICES = LEVEL.add()  # of the coarsest grid
SLICE_STEP = LEVEL.add()
SLICE_NODES = LEVEL.add()
SLICE_REACH = LEVEL.add()  # from a node to its furthest neighbour in its slice
BLOCK = LEVEL.add()  # the pitch of the coarsest solver's dense matrices
INVERSES = LEVEL.add()  # where they are in `work`
DENSE = LEVEL.add()  # and where they are factorised in `state`
IS_NEAR = LEVEL.add()  # whether this launch has near memory for the coarsest grid

WORK = Layout()  # planes of `work` on every grid
HALVED_LAYERS = WORK.add(by_dimension(0, 6))  # entries of K on the way to the next grid's stencil
RIGHT_SIDE = WORK.add(DIM)
SOLUTION = WORK.add(DIM)
SPARE = WORK.add(DIM)
SCALE = WORK.add(DIM)  # the smoother's inverse diagonal; zero on held components

COARSE_WORK = Layout(after=WORK)
STENCIL = COARSE_WORK.add((3 * LAST_LINE + 2) * COUPLING)  # toward the node itself, and each neighbour after it
COARSE_PLANES = COARSE_WORK.size
# Before a coarse grid's first plane lie the same entries with their columns not yet halved, on two planes each.
HALVED_ROWS = -6 * (LAST_LINE + 1)

FINE_WORK = Layout(after=WORK)
ENTRIES = FINE_WORK.add(3)  # of K, toward three neighbours across the slices
MODULUS32 = FINE_WORK.add()
FREE = FINE_WORK.add(DIM)
DIRECTION = FINE_WORK.add(DIM)
PAST_FORCES = FINE_WORK.add(MEMORY * DIM)
PAST = FINE_WORK.size  # then MEMORY vectors for each load case

STATE = Layout()  # planes of `state`; those from DISPLACEMENT on repeat for each load case
MODULUS = STATE.add()
DISPLACEMENT = STATE.add(DIM)
FORCE = STATE.add(DIM)
PREVIOUS = STATE.add(DIM)
CASE_PLANES = STATE.size - DISPLACEMENT

INFO = Layout(after=SUMS)
TOLERANCE = INFO.add()
STALLED = INFO.add()
SOLVES = INFO.add()  # in one series, whose past changes are kept
CG_STEPS = INFO.add()
STALENESS = INFO.add()  # CG steps on the present hierarchy; zero asks for a new one
LARGEST_EIGENVALUE = INFO.add()
COUPLINGS = INFO.add(5)  # `Element.couplings`
ELEMENT = INFO.add(math.prod(stencil_shape(3)))  # `Element.stencil`
WEIGHTS = INFO.add(MOST_SWEEPS * MOST_LEVELS)  # the smoother's step sizes on each grid


def stencil_at(component: int, other: int, line: int, right: int) -> int:
    """Where `info` holds what a node's elements add to one entry of K."""
    return ELEMENT + ELEMENTS_AROUND * (
        ((component * DIM + other) * (2 * LAST_LINE + 1) + LAST_LINE + line) * 3 + right + 1
    )


def line_step(line: int, pitch: int, slab: int) -> int:
    """From a node to its neighbour in the same column of a line."""
    if DIM == 2:
        return line * pitch
    return ((line + 4) // 3 - 1) * slab + ((line + 4) % 3 - 1) * pitch


def layer_and_row(number: int, rows: int) -> tuple[int, int]:
    """Of a row that is numbered through all layers."""
    if DIM == 2:
        return 0 * number, number
    return number // rows, number % rows


def plane(level: Array, number: int) -> int:
    """The index of a plane's first node."""
    return level[BASE] + number * level[SIZE]


def aligned(count: int) -> int:
    return -(-count // ALIGN) * ALIGN


def _grid(nodes: tuple[int, ...]) -> dict[int, int]:
    """The fields that follow from a grid's nodes along each axis. Its BASE counts from the start of its planes."""
    layers, rows, columns = (1, *nodes)[-3:]
    pitch = 2 * (columns // 2 + 1)
    slab = pitch * 2 * (rows // 2 + 1) if len(nodes) == 3 else 0
    slices = (layers, slab, rows * pitch, pitch + 1) if slab else (rows, pitch, columns, 1)
    margin = aligned(slab + pitch + 2)
    size = aligned(slices[0] * slices[1]) + 2 * margin + 2 * ALIGN
    if size // ALIGN % 2 == 0:
        size += ALIGN  # an odd number of cache lines spreads planes over the sets
    fields = {LAYERS: layers, ROWS: rows, COLUMNS: columns, SLAB: slab, PITCH: pitch, SIZE: size, BASE: margin}
    return fields | dict(zip((SLICES, SLICE_STEP, SLICE_NODES, SLICE_REACH), slices, strict=True))


@lru_cache(maxsize=32)
def plan_levels(nodes: tuple[int, ...], cases: int, tuning: Tuning) -> tuple[np.ndarray, int, int]:
    """`levels` for a grid of nodes whose first axis is the longest, and the lengths of `work` and `state`."""
    grids: list[dict[int, int]] = []
    dim, used, budget = len(nodes), 0, min(tuning.factor_work_per_node * math.prod(nodes), tuning.most_factor_work)
    is_large, is_last = math.prod(nodes) >= tuning.fewest_shared, False
    while not is_last:
        grid, planes = _grid(nodes), chosen(COARSE_PLANES if grids else PAST + MEMORY * DIM * cases, dim)
        count, unknowns = aligned(grid[SLICES] * grid[SLICE_STEP]), dim * grid[SLICE_NODES]
        is_cheap = max(nodes[1:]) <= 4 or grid[SLICES] * unknowns**2 * aligned(unknowns) / ALIGN <= budget
        is_last = bool(grids) and is_cheap
        parts = cut(count, tuning.part_size if is_large and not is_last else count)
        used -= chosen(HALVED_ROWS, dim) * grid[SIZE] if grids else 0
        grids.append(grid | parts | {BASE: used + grid[BASE]})
        used += grid[SIZE] * planes + grid[BASE]
        nodes = tuple(side // 2 + 1 for side in nodes)
    block, dense = aligned(unknowns), plane(grids[0], chosen(DISPLACEMENT + CASE_PLANES * cases, dim))
    common = {DEPTH: len(grids), CASES: cases, BLOCK: block, INVERSES: used, DENSE: dense, IS_NEAR: 0}
    filled = [grid | common | {SWEEPS: len(smoothing_weights(number, dim))} for number, grid in enumerate(grids)]
    work_size, origin = used + (grid[SLICES] * unknowns + 2) * block, plane(filled[-1], chosen(RIGHT_SIDE, dim))
    refuse_past_indices(max(work_size, dense))
    near = {BASE: filled[-1][BASE] - origin, INVERSES: used - origin, DENSE: (work_size - origin) // 2}
    levels = np.array([[level[at] for at in range(LEVEL.size)] for level in (*filled, filled[-1] | near)], np.int32)
    return levels, work_size, dense + dense_size(levels[-1])


def refuse_past_indices(values: int) -> None:
    if values > MOST_VALUES:
        raise InputError(
            f"With its load cases, this grid is {values / MOST_VALUES:.2f} times the solver's limit. Use a coarser one."
        )


def dimension_of(level: Array) -> int:
    return 3 if level[SLAB] else 2


def dense_size(level: Array) -> int:
    """The float64 values in which the coarsest grid is factorised."""
    return int((2 * (dimension_of(level) * level[SLICE_NODES] + level[SLICE_REACH]) + 6) * level[BLOCK])


def near_bytes(levels: np.ndarray) -> int:
    return 8 * (int(levels[-1, DENSE]) + dense_size(levels[-1]))
