"""The arrays that the kernels work in, and the copies in and out of them."""

from __future__ import annotations

import numpy as np

from rrae_gpu.device import Array, is_on_cuda, module_of
from rrae_gpu.kernels.dimensions import chosen
from rrae_gpu.kernels.team import ALIGN
from rrae_gpu.solvers.multigrid import layout
from rrae_gpu.solvers.smoothing import smoothing_weights
from rrae_gpu.solvers.system import System


def stored_axes(shape: tuple[int, ...]) -> list[int]:
    """The order in which a grid's axes are stored.

    The longest comes first, because the coarsest solve costs the cube of a slice. The next longest comes last, where
    it fills the packs.
    """
    longest, *others = sorted(range(len(shape)), key=lambda axis: -shape[axis])
    return [longest, *others[::-1]]


def plan(shape: tuple[int, ...], cases: int, device: str) -> tuple[np.ndarray, int, int]:
    return layout.plan_levels(
        tuple(shape[axis] + 1 for axis in stored_axes(shape)), cases, layout.TUNINGS[device, len(shape)]
    )


class Workspace:
    """One team's arrays for each design of `system`, on its device, with room for a caller's planes and scalars."""

    def __init__(self, system: System, cases: int, extra_state: int = 0, extra_info: int = 0) -> None:
        self.xp, self.is_on_cuda, self.cases = module_of(system.modulus), is_on_cuda(system.modulus), cases
        self.element, count, self.shape = system.elements[0], len(system), system.modulus.shape[1:]
        self.dim, self.axes = len(self.shape), stored_axes(self.shape)
        levels, work_size, state_size = plan(self.shape, cases, "cuda" if self.is_on_cuda else "cpu")
        layout.refuse_past_indices(state_size + extra_state)
        self.fine, self.levels = levels[0].tolist(), levels
        self.work = self._zeros(count, work_size, np.float32)
        self.state = self._zeros(count, state_size + extra_state, np.float64)
        info, stencils = np.zeros((count, layout.INFO.size + extra_info)), [own.stencil for own in system.elements]
        info[:, layout.LARGEST_EIGENVALUE] = [element.largest_eigenvalue for element in system.elements]
        info[:, layout.COUPLINGS : layout.ELEMENT] = [element.couplings for element in system.elements]
        info[:, layout.ELEMENT : layout.ELEMENT + stencils[0].size] = np.reshape(stencils, (count, -1))
        for number, sweeps in enumerate(levels[:-1, layout.SWEEPS].tolist()):
            start = layout.WEIGHTS + number * layout.MOST_SWEEPS
            info[:, start : start + sweeps] = smoothing_weights(number, self.dim)
        self.info = self.xp.asarray(info)
        self.modulus = self.elements(layout.plane(self.fine, layout.MODULUS))
        self.modulus[...] = system.modulus
        for component, view in enumerate(self._vector(self.work, layout.FREE)):
            view[...] = system.free[:, component]
        self.displacements, self.loads = (
            {
                (case, component): view
                for case in range(cases)
                for component, view in enumerate(self._vector(self.state, first + layout.CASE_PLANES * case))
            }
            for first in (layout.DISPLACEMENT, layout.FORCE)
        )

    def _zeros(self, count: int, length: int, dtype: type) -> Array:
        """Rows that start on a cache line."""
        length = layout.aligned(length)
        if self.is_on_cuda:
            return self.xp.zeros((count, length), dtype)
        flat: np.ndarray = np.zeros(count * length + ALIGN, dtype)
        skip = -flat.ctypes.data % 64 // flat.itemsize
        return flat[skip : skip + count * length].reshape(count, length)

    def _nodes(self, array: Array, start: int) -> Array:
        """A `(designs, *nodes)` view of the plane that begins at the index `start`."""
        slices, step, pitch = (self.fine[at] for at in (layout.SLICES, layout.SLICE_STEP, layout.PITCH))
        padded = array[:, start : start + slices * step].reshape(-1, slices, *(step // pitch, pitch)[1 - self.dim :])
        view = padded[(slice(None), *(slice(self.shape[axis] + 1) for axis in self.axes))]
        return view.transpose(0, *(1 + self.axes.index(axis) for axis in range(self.dim)))

    def _vector(self, array: Array, number: int) -> list[Array]:
        """A view of each component. Components run against the axes: x, the first, is along the last."""
        first = chosen(number, self.dim)
        planes = [first + self.axes[::-1].index(axis) for axis in reversed(range(self.dim))]
        return [self._nodes(array, layout.plane(self.fine, own)) for own in planes]

    def elements(self, start: int) -> Array:
        """A `(designs, *elements)` view of the plane of `state` that begins at `start`."""
        return self._nodes(self.state, start)[(slice(None), *[slice(-1)] * self.dim)]

    def set_loads(self, loads: Array) -> None:
        for (case, component), view in self.loads.items():
            view[...] = loads[:, case, component]

    def displacement(self) -> Array:
        found = self.xp.empty((len(self.state), self.cases, self.dim, *(side + 1 for side in self.shape)))
        for (case, component), view in self.displacements.items():
            found[:, case, component] = view
        return found

    def restart(self, displacement: Array | None, members: Array = slice(None)) -> None:
        """Set the displacements, to zero if None, and forget their past changes."""
        for (case, component), view in self.displacements.items():
            view[members] = 0 if displacement is None else displacement[:, case, component]
        self.info[members, layout.STALLED] = 0
        self.info[members, layout.SOLVES] = 0
