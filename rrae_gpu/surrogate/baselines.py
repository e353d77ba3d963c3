"""Predictors without a network. They are given all that the surrogate is given."""

from __future__ import annotations

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from rrae_gpu.models.layers import Interpolant, squared_distances
from rrae_gpu.models.unet import pooled
from rrae_gpu.problem.qoi import SCALARS
from rrae_gpu.surrogate.context import Context, is_one_problem
from rrae_gpu.surrogate.dataset import Dataset

MOST_KNOWN = 2048  # training designs
WEIGHTS = (0.1, 1.0, 10.0)  # of the distance between problems, against that between inputs
MOST_CELLS = 1200  # that a problem's fields are averaged down to
RIDGE = 1e-4


def _scaled(name: str, values: Tensor, context: Context) -> Tensor:
    flat = values.reshape(len(values), -1) / context.scale_of(name)[:, None]
    return flat.clamp(min=1e-30).log() if name in SCALARS else flat


def _nearest_weights(distances: Tensor) -> Tensor:
    return one_hot(distances.argmin(1), distances.shape[1]).double()


def _kernel(distances: Tensor) -> Tensor:
    return (-distances.sqrt()).exp()


class Baselines:
    """`nearest` returns the closest training design's answer, and `kernel` is ridge regression with a Laplace kernel.

    Each weighs problems against inputs so that its leave-one-out error on the training designs is least.
    """

    def __init__(self, training: Dataset) -> None:
        self.known = training.subset(training.samples["geometry"].spread(MOST_KNOWN))
        self.context, self.identity = self.known.context(), self.known.tensor(np.eye(len(self.known)))
        self.values = {name: _scaled(name, self.known.take(name), self.context) for name in self.known.samples}
        self.values["volume"] = self.context.volumes[:, None]
        self.problems = self._problems(self.context)
        self.between = {name: squared_distances(own, own) for name, own in (self.values | self.problems).items()}
        self.spreads = {name: distances.mean().clamp(min=1e-300) for name, distances in self.between.items()}
        points = self.known.tensor(self.known.scaled(self.known.parameters))
        self.blend = Interpolant(len(points), points.shape[1], len(points)).to(points.device, torch.float64)
        self.blend.fit(points, self.identity, rounding=0)
        self.fits: dict[tuple[str, str], tuple[float, float, Tensor]] = {}

    def _problems(self, context: Context) -> dict[str, Tensor]:
        deviation = (
            self.context.condition_values.std(0).clamp(min=1e-300) if self.context.condition_values.numel() else 1
        )
        problems = {"parameters": context.condition_values / deviation}
        if not is_one_problem(context.run):
            side = math.ceil((math.prod(context.run.shape) / MOST_CELLS) ** (1 / len(context.run.shape)))
            problems["fields"] = pooled(context.fields.float(), side).flatten(1).double()
        return problems

    def _distances(self, parts: dict[str, Tensor], source: str, weight: float) -> Tensor:
        return parts[source] / self.spreads[source] + weight * sum(parts[n] / self.spreads[n] for n in self.problems)

    def _fit(self, source: str, target: str) -> tuple[float, float, Tensor]:
        """The weight for `nearest`, the weight for `kernel`, and the inverse of that kernel's matrix."""
        centred, nearest, kernels = self.values[target] - self.values[target].mean(0), {}, {}
        gram = centred @ centred.T
        for weight in WEIGHTS:
            distances = self._distances(self.between, source, weight)
            others = distances.clone().fill_diagonal_(torch.inf).argmin(1)
            nearest[weight] = self.between[target].gather(1, others[:, None]).sum().item()
            inverse = torch.linalg.inv(_kernel(distances) + RIDGE * self.identity)
            left_out = inverse / inverse.diagonal()[:, None]
            kernels[weight] = ((left_out @ gram) * left_out).sum().item(), inverse
        best = min(WEIGHTS, key=lambda weight: kernels[weight][0])
        return min(WEIGHTS, key=nearest.__getitem__), best, kernels[best][1]

    def _blended(self, weights: Tensor, target: str, context: Context) -> Tensor:
        mean = self.values[target].mean(0)
        flat = mean + weights @ (self.values[target] - mean)
        flat = (flat.exp() if target in SCALARS else flat) * context.scale_of(target)[:, None]
        return flat.reshape(len(flat), *self.known.samples[target].shape).clamp(0, 1 if target == "geometry" else None)

    def guesses(self, given: Tensor, source: str, target: str, context: Context) -> dict[str, Tensor]:
        """`source` is a kind of sample, or "volume". An autoencoder gets no kernel, which could copy its input."""
        if (source, target) not in self.fits:
            self.fits[source, target] = self._fit(source, target)
        for_nearest, for_kernel, inverse = self.fits[source, target]
        inputs = {source: given[:, None] if source == "volume" else _scaled(source, given, context)}
        known = self.values | self.problems
        parts = {name: squared_distances(own, known[name]) for name, own in (inputs | self._problems(context)).items()}
        weights = {"nearest": _nearest_weights(self._distances(parts, source, for_nearest))}
        if source != target:
            weights["kernel"] = _kernel(self._distances(parts, source, for_kernel)) @ inverse
        return {name: self._blended(own, target, context) for name, own in weights.items()}

    def interpolated(self, parameters: np.ndarray, target: str, context: Context) -> Tensor:
        """Knows the true parameters, the volume too. It equals interpolating the coefficients of a full POD."""
        return self._blended(self.blend(self.known.tensor(self.known.scaled(parameters))), target, context)
