"""How much memory this process may still take, and what running out of it looks like."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from rrae_gpu.device import array_module

OWN_CGROUPS, CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def _cgroup_limits() -> Iterator[int]:
    """The limits of this process's control groups and of their parents, in version 2 or 1."""
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers in ("", "memory"):
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            for folder in (Path(group), *Path(group).parents):
                with suppress(OSError, ValueError):  # no file, or "max"
                    yield int((CGROUP_ROOT / controllers / folder.relative_to("/") / name).read_text())


@cache
def _resident_limits() -> list[int]:
    """Of a container or a SLURM job. SLURM states its own in MiB."""
    limits = list(_cgroup_limits())
    per_cpu = int(os.environ.get("SLURM_MEM_PER_CPU", 0)) * int(os.environ.get("SLURM_CPUS_ON_NODE", 1))
    if mebibytes := int(os.environ.get("SLURM_MEM_PER_NODE", per_cpu)):
        limits.append(mebibytes << 20)
    return limits


def free_memory(device: str) -> int:
    """Bytes that can still be allocated, under the tightest limit."""
    if device == "cuda":
        cupy = array_module(device)
        return cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes()
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available, *(limit - used.rss for limit in _resident_limits())]
    if sys.platform == "linux" and (address_space := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        room.append(address_space - used.vms)
    return max(0, min(room))


def release_memory(device: str) -> None:
    """Hand CuPy's cached blocks back, so that torch, which has its own pool, can use them."""
    if device == "cuda":
        array_module(device).get_default_memory_pool().free_all_blocks()
