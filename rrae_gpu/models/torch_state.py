"""torch's global switches, which belong to the caller and must not reach our training."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache

import torch

from rrae_gpu.device import R, T, map_on_cores
from rrae_gpu.errors import RraeError, is_out_of_memory


@contextmanager
def torch_defaults() -> Iterator[None]:
    """Gradients on, float32 by default and no autocast, whatever the caller has set. Also a decorator."""
    dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with torch.inference_mode(False), torch.enable_grad(), torch.autocast("cpu", enabled=False):
            yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise RraeError(
            "torch ran out of memory. Give a smaller --memory, or free some; finished work is kept."
        ) from None
    finally:
        torch.set_default_dtype(dtype)


def map_with_one_thread_each(function: Callable[[T], R], items: Sequence[T], threads: int) -> list[R]:
    """`map_on_cores` for torch work. torch's own threads would spin on the cores that the other items need."""
    usual = torch.get_num_threads()

    def alone(item: T) -> R:
        torch.set_num_threads(1)  # for the calling thread
        return function(item)

    try:
        return map_on_cores(alone, items, threads)
    finally:
        torch.set_num_threads(usual)


@cache
def _cpu_has_bfloat16() -> bool:
    from llvmlite.binding import get_host_cpu_features

    return bool(get_host_cpu_features().get("avx512bf16"))


def reduced_precision(module: torch.nn.Module) -> torch.autocast:
    """bfloat16 for a training step on a CPU that has it. Other CPUs emulate it slowly, and launches bound a GPU."""
    device, is_training = next(module.parameters()).device.type, module.training and torch.is_grad_enabled()
    # No cache of cast weights: inside another autocast, even a disabled one, it would outlive the step.
    is_enabled = is_training and device == "cpu" and _cpu_has_bfloat16()
    return torch.autocast(device, torch.bfloat16, enabled=is_enabled, cache_enabled=False)
