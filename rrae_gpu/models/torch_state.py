"""torch's global switches, which belong to the caller and must not reach our training."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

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
