"""One CG step of the CPU kernels against one core's arithmetic and cache bandwidth."""

import numpy as np
from harness import warm
from threadpoolctl import threadpool_limits

import rrae_gpu as rg
from rrae_gpu.fem.element import element_of
from rrae_gpu.kernels import crew
from rrae_gpu.solvers.multigrid import cg, launching, layout
from rrae_gpu.solvers.multigrid.workspace import Workspace
from rrae_gpu.solvers.system import System

# Per node, counted from the kernels: floating-point operations, and bytes of the planes read and written.
FINE_SWEEP, COARSE_SWEEP, TRANSFERS, CG_VECTORS = (92, 36), (80, 112), (20, 68), (110, 124)


def _counts(levels):
    total = np.multiply(CG_VECTORS, levels[0, crew.COUNT])
    for number, level in enumerate(levels[:-1]):
        sweeps = 2 * level[layout.SWEEPS] * np.array(COARSE_SWEEP if number else FINE_SWEEP)
        total += (sweeps + TRANSFERS) * level[crew.COUNT]
    entries = (2 * levels[-1, layout.ROWS] - 1) * (2 * levels[-1, layout.COLUMNS]) ** 2
    return total + entries * np.array([2, 4])


def measure(device):
    beam = rg.mbb_beam()
    density = rg.optimize(beam, [0.3], device="cpu").density
    workspace = Workspace(System(1e-9 + density**3, beam.mesh.free[None], [element_of(0.3, 2)]), cases=1)
    workspace.set_loads(beam.mesh.forces[None])
    workspace.info[:, layout.TOLERANCE] = 1e-11

    def solve():
        workspace.restart(None)
        workspace.info[:, [layout.CG_STEPS, layout.STALENESS]] = 0
        launching.run(workspace, cg.solve, example=None)

    step = warm(solve, 200)[1] / workspace.info[0, layout.CG_STEPS]
    operations, traffic = _counts(workspace.levels[:-1])
    matrix, vectors = np.ones((1024, 1024), np.float32), np.ones((2, 80_000), np.float32)
    with threadpool_limits(1):
        product = warm(lambda: matrix @ matrix, 9)[1]
    copy = warm(lambda: [np.copyto(vectors[0], vectors[1]) for _ in range(1000)], 9)[1] / 1000
    return {
        "microseconds_per_cg_step": 1e6 * step,
        "gflops": operations / step / 1e9,
        "matrix_product_gflops": 2 * 1024**3 / product / 1e9,
        "gigabytes_per_second": traffic / step / 1e9,
        "cache_copy_gigabytes_per_second": vectors.nbytes / copy / 1e9,
    }
