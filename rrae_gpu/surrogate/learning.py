"""Trains a surrogate on a run's training designs."""

from __future__ import annotations

import logging

import numpy as np
import torch

from rrae_gpu.config import FEWEST_TO_TRAIN, Model
from rrae_gpu.errors import InputError
from rrae_gpu.models.fast import MOST_ANCHORS
from rrae_gpu.models.latent_map import LatentMap
from rrae_gpu.models.rrae import relative_error
from rrae_gpu.models.training import Monitor, seeded
from rrae_gpu.problem.qoi import QOIS
from rrae_gpu.surrogate.dataset import Dataset
from rrae_gpu.surrogate.network import Architecture, Surrogate, make_rrae

RRAES = ("geometry", "line", "field")
RANKS = (1, 2, 4, 8, 16, 32)
RANK_SLACK = 1.02  # a smaller rank wins unless its validation error is this many times the best

log = logging.getLogger(__name__)


def _anchors(data: Dataset) -> int:
    return len(data.samples["geometry"].spread(MOST_ANCHORS))


def choose_rank(name: str, data: Dataset, model: Model, monitor: Monitor) -> int:
    """Train each rank without every fifth training design, and judge it on those."""
    is_held_out = np.arange(len(data)) % 5 == 2
    fitted, held_out = data.subset(np.flatnonzero(~is_held_out)), data.subset(np.flatnonzero(is_held_out))
    samples, validation = fitted.samples[name], held_out.samples[name]
    true, errors = validation.take(validation.spread(256)), {}
    for rank in (rank for rank in RANKS if rank < len(fitted)):
        with seeded(model.seed):
            rrae = make_rrae(model.recipe, name, samples.shape, rank, _anchors(fitted)).to(data.device)
        rrae.learn(
            f"{name} at rank {rank}", samples, fitted.tensor(fitted.parameters), model.steps, model.seed, monitor
        )
        with torch.no_grad():
            errors[rank] = relative_error(rrae(true), true).item()
        monitor.scalar(f"{name}/validation error by rank", errors[rank], rank)
    chosen = min(rank for rank, error in errors.items() if error <= RANK_SLACK * min(errors.values()))
    log.info("Chose rank %d for %s: validation error %.2f%%.", chosen, name, 100 * errors[chosen])
    return chosen


def learn(data: Dataset, model: Model, monitor: Monitor) -> Surrogate:
    if len(data) < FEWEST_TO_TRAIN:
        raise InputError(
            f"Training needs at least {FEWEST_TO_TRAIN} usable training designs, and this run has {len(data)}."
        )
    ranks = {name: getattr(model, f"{name}_rank") for name in RRAES}
    ranks = {name: choose_rank(name, data, model, monitor) if rank == "auto" else rank for name, rank in ranks.items()}
    shapes = {name: data.samples[name].shape for name in RRAES}
    keys = list(data.config.sweep.vary)
    with seeded(model.seed):
        surrogate = Surrogate(
            Architecture(recipe=model.recipe, shapes=shapes, ranks=ranks, anchors=_anchors(data), keys=keys)
        )
    surrogate.to(data.device)
    parameters = data.tensor(data.parameters).float()
    for name in RRAES:
        log.info("Training the %s RRAE (%s recipe, rank %d).", name, model.recipe, ranks[name])
        surrogate.rrae(name).learn(name, data.samples[name], parameters, model.steps, model.seed, monitor)

    log.info("Training the latent maps.")
    codes = {name: surrogate.codes(name, samples) for name, samples in data.samples.items()}
    conditions, geometry = surrogate.conditions(parameters), codes["geometry"]
    maps = [("parameters", surrogate.from_parameters, parameters, parameters[:, :0], geometry)]
    for qoi in QOIS:
        for direction, pair in (("direct", (geometry, codes[qoi])), ("inverse", (codes[qoi], geometry))):
            latent_map: LatentMap = getattr(surrogate, direction)[qoi]
            maps.append((f"{direction} {qoi}", latent_map, pair[0], conditions, pair[1]))
    for name, latent_map, inputs, given, targets in maps:
        latent_map.learn(name, inputs, given, targets, model.steps, model.seed, monitor)
    return surrogate
