"""A stored run's data and networks, in torch."""

from __future__ import annotations

import logging
import math

import numpy as np
import torch

from rrae_gpu.config import Config
from rrae_gpu.device import Array
from rrae_gpu.dlpack import to_torch
from rrae_gpu.errors import InputError
from rrae_gpu.memory import free_memory
from rrae_gpu.models.samples import Samples
from rrae_gpu.models.torch_state import torch_defaults
from rrae_gpu.runs.folder import SURROGATE
from rrae_gpu.runs.store import FIELDS
from rrae_gpu.runs.stored import StoredField, StoredRun
from rrae_gpu.runs.weights import load_module
from rrae_gpu.solvers.backend import Backend
from rrae_gpu.surrogate.dataset import Dataset
from rrae_gpu.surrogate.family import Family
from rrae_gpu.surrogate.network import Architecture, Surrogate

log = logging.getLogger(__name__)


def torch_device(backend: Backend) -> torch.device:
    if backend.device == "cuda" and not torch.cuda.is_available():
        log.warning("This build of torch has no CUDA, so the networks run on the CPU.")
    return torch.device("cuda" if backend.device == "cuda" and torch.cuda.is_available() else "cpu")


def datasets(
    run: StoredRun, config: Config, fields: dict[str, Array] | None = None, preloads: bool = False
) -> tuple[Dataset, Dataset]:
    """The usable training and test designs. `fields` are shared through DLPack; others are read from disk."""
    device = torch_device(run.backend)
    sources = {name: to_torch(fields[name]) if fields else StoredField(run, name) for name in FIELDS}
    size = 8 * run.count * math.prod(config.shape)
    if preloads and not fields and size <= (run.backend.memory or free_memory(device.type)) // 4:
        everything = np.arange(run.count)
        sources = {name: Samples(own, everything, device).map(lambda batch: batch) for name, own in sources.items()}

    def configs_of(rows: np.ndarray) -> list[Config]:
        """`config` may have another line than the run's."""
        configs = run.configs(rows)
        if config.problem.qoi == run.config.problem.qoi:
            return configs
        return [own.with_problem(own.problem.replaced(qoi=config.problem.qoi)) for own in configs]

    def part(is_test: bool) -> Dataset:
        rows = np.flatnonzero(run.columns["ok"] & (run.columns["is_test"] == is_test))
        density, stress = (Samples(sources[name], rows, device) for name in FIELDS)
        return Dataset.of(config, run.backend, density, stress, run.columns, configs_of)

    return (part(False).preloaded(), part(True).preloaded()) if preloads else (part(False), part(True))


@torch_defaults()
def load_family(run: StoredRun, training: Dataset | None = None) -> Family:
    run.refuse_if_replaced(with_config=True)
    if not run.has_models:
        raise InputError(f"{run.path} has no trained models. Train them with: rrae-gpu train {run.path}")
    surrogate = load_module(
        run.folder / SURROGATE, lambda stored: Surrogate(Architecture.parse(stored["architecture"]))
    )
    grey_steps = run.sound_metrics().get("design", {}).get("grey_steps")
    training = training or datasets(run, run.config)[0]
    return Family(surrogate.to(training.device).for_inference(), training, run.backend, grey_steps)
