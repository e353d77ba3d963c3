"""Arrays to tensors and back, sharing their memory through DLPack."""

from __future__ import annotations

import numpy as np
import torch

from rrae_gpu.device import Array, array_module, cupy_to_torch, is_on_cuda, is_tensor


def to_torch(array: Array) -> torch.Tensor:
    """A tensor that shares the memory of a contiguous NumPy or CuPy array, through DLPack."""
    if is_tensor(array):
        return array
    if is_on_cuda(array):
        return cupy_to_torch(array)
    # DLPack cannot carry negative strides. NumPy calls some reversed axes contiguous, if their length is 1.
    host = np.require(array, requirements=["C", "W"])
    return torch.from_dlpack(host.copy() if min(host.strides, default=0) < 0 else host)


def from_torch(tensor: torch.Tensor, device: str) -> Array:
    """A NumPy or CuPy array on `device`. It shares the tensor's memory if that is there already."""
    tensor = tensor.detach().contiguous()
    if tensor.is_cuda and device == "cuda":
        return array_module(device).from_dlpack(tensor)
    return array_module(device).asarray(np.from_dlpack(tensor.cpu()))
