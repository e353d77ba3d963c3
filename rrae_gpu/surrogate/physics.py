"""Trains the `physics` recipe's RRAEs: on the designs, and then through the FE solve on problems never optimized."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rrae_gpu.arrays import each_of, own_axes
from rrae_gpu.config import Model as Settings
from rrae_gpu.device import upload
from rrae_gpu.fem import responses
from rrae_gpu.fem.model import Accuracy, Model
from rrae_gpu.models.conditioned import CHANNELS, ConditionedRRAE, Decoding, DenseDecoder, input_noise
from rrae_gpu.models.replay import Replayable
from rrae_gpu.models.rrae import relative_error
from rrae_gpu.models.training import Loss, Monitor, Plan, fit, one_cycle
from rrae_gpu.models.unet import UNet
from rrae_gpu.surrogate.context import Context, is_one_problem, turned
from rrae_gpu.surrogate.dataset import MOST_FIELD_VALUES, Dataset
from rrae_gpu.surrogate.fresh import TRAINING, fresh_configs
from rrae_gpu.surrogate.made import count_to_make, with_made_designs

MOST_FOR_MODES = 1024  # training samples
MOST_FRESH = 8192  # problems that the FE stage draws from
BETAS = (0.9, 0.98)
TIE = 0.1  # the weight of the first latent's distance from the volume
BATCH, UNET_BATCH = 128, 16
MOST_ELEMENTS_BY_PATCH = {2: (2000, 16_000), 3: (500, 16_000)}  # by dimension, for patches of 1 and 2
ROUGH = Accuracy(1e-3, least_modulus=1e-4, may_stall=True)  # enough for a gradient


@dataclass(frozen=True)
class Effort:
    """The steps of each stage."""

    geometry: int
    physics: int  # through the FE solve
    field: int
    line: int
    encoder: int = 1500

    def bounded(self, steps: int | None) -> Effort:
        """`model.steps` sets the longest stage, and the others keep their proportions."""
        if steps is None:
            return self
        longest = max(self.geometry, self.physics)
        return Effort(**{name: min(steps, math.ceil(steps * own / longest)) for name, own in vars(self).items()})


def decoding_for(data: Dataset) -> Decoding:
    if len(data.config.sweep.vary) == 1 and is_one_problem(data.config):
        return Decoding(resolution=min(len(data), 128))
    size = math.prod(data.config.shape)
    patch = 2 ** sum(size > most for most in MOST_ELEMENTS_BY_PATCH[len(data.config.shape)])
    levels = min(5, max(2, math.ceil(math.log2(max(data.config.shape) / patch / 3))))
    return Decoding(width=16 * min(patch, 2), levels=levels, patch=patch)


def effort_for(data: Dataset, decoding: Decoding) -> Effort:
    """A U-Net trains for longer on more designs. Random problems are for `design`, so their stress gets little."""
    if not decoding.width:
        return Effort(geometry=500, physics=20, field=400, line=500)
    count = max(32, int(np.sum(data.numbers >= 0)))
    if data.config.is_limited:
        return Effort(min(25 * count, 8000), 0, min(6 * count, 3000), min(8 * count, 3000))
    if data.config.sweep.is_random:
        return Effort(min(3 * count, 8000), min(25 * count, round(240 * count**0.5)), min(3 * count, 800), 500)
    through_fe = min(33 * count, round(520 * count**0.5))
    return Effort(min(3 * count, 8000), through_fe, min(6 * count, 3000), min(8 * count, 3000))


def _plan(rrae: ConditionedRRAE, steps: int, batch: int, share: float = 1.0) -> Plan:
    """`share` multiplies the learning rates."""
    groups: list[dict[str, Any]] = [{"params": rrae.encoder.parameters(), "lr": share * 3e-3}]
    if isinstance(rrae.decoder, DenseDecoder):
        hidden = [*rrae.decoder.from_waves.parameters(), *rrae.decoder.from_vector.parameters()]
        groups.append({"params": hidden, "lr": share * 1e-2, "weight_decay": 0})
        groups.append({"params": rrae.decoder.pixels.parameters(), "lr": share * 5e-2, "weight_decay": 0})
    else:
        groups.append({"params": rrae.decoder.parameters(), "lr": share * 8e-3})
    return Plan(torch.optim.AdamW(groups, betas=BETAS, weight_decay=0.02, fused=True), steps, batch, one_cycle(steps))


def log_compliance(context: Context, density: Tensor) -> Tensor:
    """Its mean over a batch, with the gradient that SIMP would follow, so that SIMP's optima are the network's too.

    Without the problem's own filter on that gradient, a network would win by checkerboards.
    """
    with torch.no_grad():
        model = Model([config.problem for config in context.configs], context.backend, density.detach(), ROUGH)
        state = model.deform(density.double())
        compliance = responses.compliance(state).clamp(min=1e-300)
        gradient = (responses.compliance_gradient(state) / each_of(compliance, density)).to(density.dtype)
        if not context.filters_density:
            weight = density.clamp(min=0.01)
            gradient = context.cone(density)(weight * gradient) / weight
    return (
        compliance.log().to(density.dtype) + (gradient * (density - density.detach())).sum(own_axes(density))
    ).mean()


def _volumes(data: Dataset) -> Tensor:
    return data.samples["geometry"].map(lambda batch: batch.mean(own_axes(batch)))


class Trainer:
    """Of one RRAE on one kind of sample."""

    def __init__(self, rrae: ConditionedRRAE, data: Dataset, seed: int, monitor: Monitor) -> None:
        self.rrae, self.seed, self.monitor = rrae, seed, monitor
        some = data.subset(data.samples[rrae.name].spread(MOST_FOR_MODES))
        rrae.prepare(some.samples[rrae.name].take(), some.context(), _volumes(some))
        self.use(data)

    @torch.no_grad()
    def use(self, data: Dataset) -> None:
        self.data, self.samples, self.volumes = data, data.samples[self.rrae.name], _volumes(data)
        batches = self.samples.batches()
        self.features = torch.cat([self.rrae.features(self.samples.take(b), data.context(b)) for b in batches])

    def _latents(self, positions: np.ndarray, random: np.random.Generator) -> tuple[Tensor, Tensor]:
        """The geometry of random problems is mostly asked for with the free latents hidden."""
        shown = 0.3 if self.data.config.sweep.is_random and self.rrae.is_density else 0.5
        rows = upload(positions, self.data.device)
        return self.rrae.training_latents(self.features[rows], self.volumes[rows], shown, random)

    def _drawn(self, latents: Tensor, context: Context, random: np.random.Generator) -> Tensor:
        """Random problems are as likely in any mirror image, so the decoder gets them in all."""
        if not self.data.config.sweep.is_random or len(self.rrae.shape) == 1:
            return self.rrae.raw(latents, context)
        turn = int(random.integers(8))
        return turned(self.rrae.raw(latents, context.turned(turn)), turn, back=True)

    def _error(self, raw: Tensor, context: Context, positions: np.ndarray) -> Tensor:
        true = self.samples.take(positions)
        if not self.rrae.is_density:
            return relative_error(functional.softplus(raw), true / self.rrae.size_of(context))
        if not context.filters_density:
            return functional.binary_cross_entropy_with_logits(raw, true)
        return functional.binary_cross_entropy(context.physical(raw.sigmoid()).clamp(1e-5, 1 - 1e-5), true.clamp(0, 1))

    def _fit(self, name: str, loss_of: Loss, plan: Plan) -> None:
        shown = self.samples.spread(16)
        log = self.rrae.logger(name, self.samples.take(shown), self.data.context(shown), self.monitor)
        fit(name, self.rrae.train(), loss_of, len(self.data), plan, self.seed, self.monitor, log)

    def on_samples(self, name: str, steps: int) -> None:
        def loss_of(positions: np.ndarray, random: np.random.Generator) -> Tensor:
            context = self.data.context(positions)
            latents, tie = self._latents(positions, random)
            return self._error(self._drawn(latents, context, random), context, positions) + TIE * tie

        self._fit(name, loss_of, _plan(self.rrae, steps, UNET_BATCH if isinstance(self.rrae.decoder, UNet) else BATCH))

    def on_volumes(self, name: str, steps: int) -> None:
        """At rank 1 the only latent is the tied one, so the encoder can go on alone, in much cheaper steps."""
        wanted = self.rrae.at_volume(self.volumes)[:, 0]

        def draw(positions: np.ndarray, random: np.random.Generator) -> list[np.ndarray]:
            return [positions, input_noise((len(positions), self.features.shape[1]), random)]

        def loss_on(rows: Tensor, noise: Tensor) -> Tensor:
            found = self.rrae.encoder(self.features[rows] + noise)[:, 0]
            return (found - wanted[rows]).square().mean().add(1e-8).sqrt()

        optimizer = torch.optim.Adam(self.rrae.encoder.parameters(), 1e-2, betas=BETAS, fused=True)
        plan = Plan(optimizer, steps, BATCH, one_cycle(steps))
        fit(name, self.rrae.encoder, Replayable(draw, loss_on), len(self.data), plan, self.seed, self.monitor)

    def through_the_solve(self, name: str, fresh: Context, steps: int) -> None:
        """Each step also sees some designs, which keep the free latents meaningful."""
        is_dense = isinstance(self.rrae.decoder, DenseDecoder)
        known = 4 if self.data.config.sweep.is_random else 6
        # A dense decoder's designs are near their optima already, and only need a nudge.
        designs, count, weight, share = (BATCH, 8, 0.01, 0.01) if is_dense else (known, UNET_BATCH - known, 3.0, 0.7)

        def loss_of(positions: np.ndarray, random: np.random.Generator) -> Tensor:
            known, unknown = self.data.context(positions), fresh[random.integers(len(fresh), size=count)]
            latents, tie = self._latents(positions, random)
            latents = torch.cat([latents, self.rrae.at_volume(unknown.volumes)])
            raw = self._drawn(latents, known + unknown, random)
            density = unknown.physical(unknown.at_volume(raw[len(known) :]))
            error = self._error(raw[: len(known)], known, positions) + TIE * tie
            return error + weight * log_compliance(unknown, density)

        self._fit(name, loss_of, _plan(self.rrae, steps, designs, share))

    def finish(self) -> None:
        self.rrae.eval()
        with torch.no_grad():
            self.rrae.fix_basis(self.rrae.lift(self.features).split(4096))


def _train_through_the_solve(trainer: Trainer, title: str, steps: int, model: Settings) -> None:
    """Made designs join after a share of the steps, once the decoder's are sound."""
    data, most = (
        trainer.data,
        min(MOST_FRESH, MOST_FIELD_VALUES // (CHANNELS[len(trainer.rrae.shape)] * math.prod(trainer.rrae.shape))),
    )
    if not (fresh := fresh_configs(data.config, min(most, 4 * steps), TRAINING)):
        return
    pool = data.context_of(fresh).preloaded()
    if count := count_to_make(data, model):
        first = math.ceil(steps / 6)
        trainer.through_the_solve(f"{title} first through FE", pool, first)
        trainer.use(with_made_designs(data, trainer.rrae.eval(), count, model.seed))
        steps = max(1, steps - first)
    trainer.through_the_solve(f"{title} through FE", pool, steps)


def train(rrae: ConditionedRRAE, title: str, data: Dataset, model: Settings, monitor: Monitor) -> Dataset:
    """Returns `data` with any designs that were made on the way."""
    effort, trainer = effort_for(data, rrae.decoding).bounded(model.steps), Trainer(rrae, data, model.seed, monitor)
    trainer.on_samples(title, getattr(effort, rrae.name))
    if rrae.is_density and not data.config.is_limited:  # that stage seeks the least compliance at a volume
        _train_through_the_solve(trainer, title, effort.physics, model)
    if rrae.rank == 1 and rrae.has_volume:
        trainer.on_volumes(f"{title} encoder", effort.encoder)
    trainer.finish()
    return trainer.data
