"""Trains a surrogate on a run's training designs."""

from __future__ import annotations

import logging

import numpy as np
import torch

from rrae_gpu.config import FEWEST_TO_TRAIN, Model
from rrae_gpu.errors import InputError
from rrae_gpu.models.conditioned import ConditionedRRAE
from rrae_gpu.models.fast import MOST_ANCHORS
from rrae_gpu.models.latent_map import LatentMap
from rrae_gpu.models.rrae import PlainRRAE, RankReduction, relative_error
from rrae_gpu.models.training import Monitor, seeded
from rrae_gpu.problem.qoi import QOIS
from rrae_gpu.surrogate import physics
from rrae_gpu.surrogate.dataset import Dataset
from rrae_gpu.surrogate.network import Architecture, Surrogate

RRAES = ("geometry", "line", "field")
RANKS = (1, 2, 4, 8, 16, 32)
RANK_SLACK = 1.02  # a smaller rank wins unless its validation error is this many times the best

log = logging.getLogger(__name__)


def _architecture(data: Dataset, recipe: str, ranks: dict[str, int]) -> Architecture:
    return Architecture.parse(
        {
            "recipe": recipe,
            "shapes": {name: data.samples[name].shape for name in RRAES},
            "ranks": ranks,
            "anchors": len(data.samples["geometry"].spread(MOST_ANCHORS)),
            "keys": list(data.config.sweep.vary),
            "decoding": physics.decoding_for(data),
        }
    )


def _train(rrae: RankReduction, name: str, title: str, data: Dataset, model: Model, monitor: Monitor) -> Dataset:
    """Returns the data that the later networks learn from."""
    if isinstance(rrae, ConditionedRRAE):
        return physics.train(rrae, title, data, model, monitor)
    assert isinstance(rrae, PlainRRAE)
    rrae.learn(title, data.samples[name], data.tensor(data.parameters).float(), model.steps, model.seed, monitor)
    return data


def choose_rank(name: str, data: Dataset, model: Model, monitor: Monitor) -> int:
    """Train each rank without every fifth training design, and judge it on those."""
    is_held_out = np.arange(len(data)) % 5 == 2
    fitted, held_out = data.subset(np.flatnonzero(~is_held_out)), data.subset(np.flatnonzero(is_held_out))
    judged, errors = held_out.samples[name].spread(256), {}
    true, context = held_out.samples[name].take(judged), held_out.context(judged)
    for rank in (rank for rank in RANKS if rank < len(fitted)):
        with seeded(model.seed):
            rrae = _architecture(fitted, model.recipe, {}).rrae(name, rank).to(data.device)
        _train(rrae, name, f"{name} at rank {rank}", fitted, model, monitor)
        with torch.no_grad():
            errors[rank] = relative_error(rrae(true, context), true).item()
        monitor.scalar(f"{name}/validation error by rank", errors[rank], rank)
    chosen = min(rank for rank, error in errors.items() if error <= RANK_SLACK * min(errors.values()))
    log.info("Chose rank %d for %s: validation error %.2f%%.", chosen, name, 100 * errors[chosen])
    return chosen


def learn(data: Dataset, model: Model, monitor: Monitor) -> Surrogate:
    if len(data) < FEWEST_TO_TRAIN:
        raise InputError(
            f"Training needs at least {FEWEST_TO_TRAIN} usable training designs, and this run has {len(data)}. "
            "Its report.html says why the others failed."
        )
    ranks = {name: getattr(model, f"{name}_rank") for name in RRAES}
    ranks = {name: choose_rank(name, data, model, monitor) if rank == "auto" else rank for name, rank in ranks.items()}
    log.info("Training with the %s recipe, at ranks %s.", model.recipe, ", ".join(f"{n} {r}" for n, r in ranks.items()))
    return _learn_at(ranks, data, model, monitor)


def after_one_step(trained: Surrogate, data: Dataset, model: Model) -> Surrogate:
    """The same networks with a single step of training, which shows what they owe to the rest of it."""
    return _learn_at(trained.architecture.ranks, data, model.model_copy(update={"steps": 1}), Monitor()).for_inference()


def _learn_at(ranks: dict[str, int], data: Dataset, model: Model, monitor: Monitor) -> Surrogate:
    with seeded(model.seed):
        surrogate = Surrogate(_architecture(data, model.recipe, ranks))
    surrogate.to(data.device)
    for name in RRAES:
        data = _train(surrogate.rrae(name), name, name, data, model, monitor)

    codes, parameters = (
        {name: surrogate.codes(name, data) for name in data.samples},
        data.tensor(data.parameters).float(),
    )
    conditions, geometry, maps = parameters[:, surrogate.condition_columns], codes["geometry"], []
    if surrogate.from_parameters is not None:
        maps.append(("parameters", surrogate.from_parameters, parameters, parameters[:, :0], geometry))
    for qoi in QOIS:
        for direction, pair in (("direct", (geometry, codes[qoi])), ("inverse", (codes[qoi], geometry))):
            latent_map: LatentMap = getattr(surrogate, direction)[qoi]
            maps.append((f"{direction} {qoi}", latent_map, pair[0], conditions, pair[1]))
    for name, latent_map, inputs, given, targets in maps:
        latent_map.learn(name, inputs, given, targets, model.steps, model.seed, monitor)
    return surrogate
