"""`Backend`: where things run, and in which groups."""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rrae_gpu.device import array_module, cpu_threads, map_on_cores
from rrae_gpu.errors import InputError, RraeError
from rrae_gpu.memory import free_memory, release_memory
from rrae_gpu.solvers.protocol import Solver

# Imported on first use: SciPy's sparse matrices would slow every short command.
METHODS = {"multigrid": ("multigrid.solver", "Multigrid"), "sparse-cg": ("sparse_cg", "SparseCg")}
# By dimension: loads, stresses and their temporaries.
CALLERS_BYTES_PER_NODE, CALLERS_BYTES_PER_NODE_AND_CASE = {2: 300, 3: 400}, {2: 150, 3: 350}
LARGE = 10**9  # bytes


@dataclass(frozen=True)
class Groups:
    """Covers a batch: with small groups on all cores, or with as many designs as the GPU holds."""

    count: int
    size: int
    threads: int
    all_fit: bool  # whether the work arrays of all groups fit in memory together
    shape: tuple[int, ...]
    device: str

    def run(self, job: Callable[[slice], None]) -> None:
        """A group that runs out of memory is tried again in halves."""

        def attempt(members: slice) -> None:
            try:
                return job(members)
            except MemoryError:
                if members.stop - members.start == 1:
                    grid = "x".join(map(str, self.shape[::-1]))
                    raise RraeError(f"One design of {grid} does not fit in {self.device} memory.") from None
            release_memory(self.device)
            middle = (members.start + members.stop) // 2
            attempt(slice(members.start, middle))
            attempt(slice(middle, members.stop))

        starts = range(0, self.count, self.size)
        map_on_cores(attempt, [slice(start, min(start + self.size, self.count)) for start in starts], self.threads)


@dataclass(frozen=True)
class Backend:
    device: str  # "cpu" or "cuda"
    solver: str  # one of METHODS
    memory: int | None = None  # bytes for work arrays; by default, half of what is free

    def __str__(self) -> str:
        return f"{self.solver} on " + ("CUDA" if self.device == "cuda" else f"the CPU ({cpu_threads()} threads)")

    @property
    def xp(self) -> Any:
        return array_module(self.device)

    @property
    def method(self) -> Solver[Any]:
        module, name = METHODS[self.solver]
        return getattr(importlib.import_module(f"rrae_gpu.solvers.{module}"), name)()

    def _bytes(self, shape: tuple[int, ...], cases: int) -> int:
        per_node = CALLERS_BYTES_PER_NODE[len(shape)] + cases * CALLERS_BYTES_PER_NODE_AND_CASE[len(shape)]
        return self.method.bytes_per_design(shape, cases) + per_node * math.prod(side + 1 for side in shape)

    def room(self, shape: tuple[int, ...], cases: int) -> int:
        """How many designs' work arrays fit in memory together; at least one."""
        return max(1, (self.memory or free_memory(self.device) // 2) // self._bytes(shape, cases))

    def refuse_too_large(self, shape: tuple[int, ...], cases: int) -> None:
        """Before anything is allocated. A system that has promised too much memory ends a process without a word."""
        if (needed := self._bytes(shape, cases)) > LARGE and needed > (free := free_memory(self.device)):
            raise InputError(
                f"One design of {'x'.join(map(str, shape[::-1]))} needs about {needed / 1e9:.1f} GB with "
                f"{self.solver}, and {free / 1e9:.1f} GB of {self.device} memory are free. Use fewer elements or cases."
            )

    def groups(self, count: int, shape: tuple[int, ...], cases: int, are_kept: bool = False) -> Groups:
        if count == 1:
            return Groups(1, 1, 1, True, shape, self.device)
        room = self.room(shape, cases)
        threads = min(room, cpu_threads()) if self.device == "cpu" else 1
        most = min(room // threads, math.ceil(count / threads))
        size = self.method.group_size(shape, self.device, most, are_kept and count <= room)
        return Groups(count, max(1, size), threads, count <= room, shape, self.device)
