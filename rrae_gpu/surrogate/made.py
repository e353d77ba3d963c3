"""More pairs of geometry and stress for a small run, which its geometry decoder and the FE solve make."""

from __future__ import annotations

import math

import numpy as np
import torch

from rrae_gpu.config import Model
from rrae_gpu.device import to_host
from rrae_gpu.models.conditioned import ConditionedRRAE
from rrae_gpu.surrogate.context import is_one_problem
from rrae_gpu.surrogate.dataset import Dataset
from rrae_gpu.surrogate.designing import OC_STEPS, after_steps
from rrae_gpu.surrogate.fresh import MADE, fresh_configs

MOST_PAIRS, MOST_ELEMENTS, BATCH = 4096, 8_000_000, 64
LENDERS = 8  # the nearest training designs, one of which lends its free latents


def count_to_make(data: Dataset, model: Model) -> int:
    if is_one_problem(data.config):
        return 0
    most = max(0, min(MOST_PAIRS, MOST_ELEMENTS // math.prod(data.config.shape), 16 * len(data)) - len(data))
    return most if model.steps is None else min(most, 4 * model.steps)


@torch.no_grad()
def with_made_designs(data: Dataset, rrae: ConditionedRRAE, count: int, seed: int) -> Dataset:
    """Each new problem is decoded with the free latents of a training design near it, and gets a few OC steps.

    On a few hundred designs of several problems, the RRAEs and the maps would only learn them by heart.
    """
    if not (configs := fresh_configs(data.config, count, MADE)):
        return data
    context, random = data.context_of(configs).preloaded(), np.random.default_rng(seed)
    near = data.nearest(to_host(context.parameters), LENDERS)
    lenders, designs = near[np.arange(len(near)), random.integers(near.shape[1], size=len(near))], []
    for batch in (slice(start, start + BATCH) for start in range(0, len(context), BATCH)):
        own, lender = context[batch], data.subset(lenders[batch])
        latents = rrae.latents_of(lender.samples["geometry"].take(), lender.context())
        latents[:, : rrae.has_volume] = rrae.at_volume(own.volumes)[:, : rrae.has_volume]
        designs.append(to_host(rrae.samples_of(latents, own)))
    made = after_steps(np.concatenate(designs), configs, data.backend, OC_STEPS)
    kept = np.flatnonzero(made.ok)
    if not len(kept):
        return data
    return data.extended(
        context[kept], *(data.tensor(own[kept]) for own in (made.density, made.von_mises, made.compliance))
    )
