"""torch's global switches, which belong to the caller and must not reach our training."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import torch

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
