"""The optimizer's part of a workspace. It follows the solver's part, in `state` and in `info`."""

from __future__ import annotations

from rrae_gpu.kernels.buffers import Layout
from rrae_gpu.kernels.team import Array, whole
from rrae_gpu.solvers.multigrid import layout as solver
from rrae_gpu.solvers.multigrid.layout import SIZE
from rrae_gpu.topopt.jobs import Progress

PLANES = Layout()  # of elements
DESIGN = PLANES.add()
DENSITY = PLANES.add()
LOW = PLANES.add()  # bounds of the density
HIGH = PLANES.add()
INSIDE = PLANES.add()  # marks real elements
NORMALISER = PLANES.add()  # 1 / the sum of the filter's weights
SLOPE = PLANES.add()  # d(density) / d(filtered design)
GRADIENT = PLANES.add()
VOLUME_GRADIENT = PLANES.add()
FLOOR = PLANES.add()  # bounds of this step
CEILING = PLANES.add()
MOVE = PLANES.add()  # each element's own move limit
LAST_STEP = PLANES.add()
PADDED = PLANES.size  # then the filter's padded copy

PLACES = Layout(after=solver.INFO)
START = PLACES.add()  # where the planes begin in `state`
REACH = PLACES.add()  # the filter's padding
TAP_COUNT = PLACES.add()
HISTORY = PLACES.add()  # where the log begins in `info`

SETTINGS = Layout(after=PLACES)
VOLUME = SETTINGS.add()
PENALTY = SETTINGS.add()
VOID_MODULUS = SETTINGS.add()
MOVE_LIMIT = SETTINGS.add()
FILTERS_DENSITY = SETTINGS.add()
STOP_CHANGE = SETTINGS.add()
LEAST_GAIN = SETTINGS.add()
MOST_ITERATIONS = SETTINGS.add()
FINAL_BETA = SETTINGS.add()
BETA_PERIOD = SETTINGS.add()
BUDGET = SETTINGS.add()  # the most iterations of one launch

COUNTERS = Layout(after=SETTINGS)
PROGRESS = COUNTERS.add()
ITERATIONS = COUNTERS.add()
MULTIPLIER = COUNTERS.add()
BETA = COUNTERS.add()
BETA_SINCE = COUNTERS.add()
MATERIAL = COUNTERS.add()  # the summed density
TAPS = COUNTERS.size  # then the filter's taps, and then the log

TAP = Layout()
TAP_OFFSET = TAP.add()  # in the padded copy
TAP_WEIGHT = TAP.add()
TAP_SIZE = TAP.size

LOG_ENTRY = Layout()
LOGGED_COMPLIANCE = LOG_ENTRY.add()
LOGGED_CHANGE = LOG_ENTRY.add()
LOG_ENTRY_SIZE = LOG_ENTRY.size

# Kernels take plain numbers.
NEW, RUNNING, WAITING, SOLVED = map(int, (Progress.NEW, Progress.RUNNING, Progress.STALLED, Progress.SOLVED))
CONVERGED, CAPPED = int(Progress.CONVERGED), int(Progress.CAPPED)


def field(info: Array, level: Array, number: int) -> int:
    """The index of the first element of one of PLANES."""
    return whole(info[START]) + number * level[SIZE]
