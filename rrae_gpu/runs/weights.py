"""Models as safetensors and JSON. The JSON names its weights by their hash, and is written last."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import safetensors.torch
import torch
from torch import Tensor, nn

from rrae_gpu.errors import InputError
from rrae_gpu.formats.files import reading, write_bytes
from rrae_gpu.runs.records import read_json, write_json

M = TypeVar("M", bound=nn.Module)


def _weights_path(path: Path, digest: str) -> Path:
    return path.with_name(f"{path.stem}-{digest[:12]}.safetensors")


def save_tensors(path: Path, tensors: dict[str, Tensor], description: dict[str, Any]) -> None:
    """Whenever this is interrupted, `path` still describes whole weights: the old ones or the new."""
    content = safetensors.torch.save({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()})
    digest = hashlib.sha256(content).hexdigest()
    write_bytes(_weights_path(path, digest), content)
    write_json(path, description | {"sha256": digest})
    for old in set(path.parent.glob(f"{path.stem}-{'[0-9a-f]' * 12}.safetensors")) - {_weights_path(path, digest)}:
        old.unlink()


def load_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    description = read_json(path, "sha256")
    with reading(path):
        weights = _weights_path(path, bytes.fromhex(description["sha256"]).hex())
    with reading(weights):
        content = weights.read_bytes()
        if hashlib.sha256(content).hexdigest() != description["sha256"]:
            raise InputError(f"{weights} is damaged or truncated: its checksum is wrong. Train again with --overwrite.")
        return safetensors.torch.load(content), description


def load_module(path: Path, build: Callable[[dict[str, Any]], M]) -> M:
    """`build` runs without allocating, so a description cannot claim more memory than its weights fill."""
    tensors, description = load_tensors(path)
    with reading(path):
        with torch.device("meta"):
            module = build(description)
        module.load_state_dict(tensors, assign=True)
    return module
