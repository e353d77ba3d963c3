"""All of a run's RRAEs and latent maps, as one differentiable torch module."""

from __future__ import annotations

from typing import Literal

import torch
from torch import Tensor, nn

from rrae_gpu.config import VOLUME
from rrae_gpu.models.fast import FastRRAE
from rrae_gpu.models.latent_map import LatentMap
from rrae_gpu.models.paper import PaperRRAE
from rrae_gpu.models.rrae import RRAE
from rrae_gpu.models.samples import Samples
from rrae_gpu.problem.qoi import QOIS, SCALARS
from rrae_gpu.schema import Table


class Architecture(Table):
    """What it takes to build the networks again."""

    recipe: Literal["fast", "paper"]
    shapes: dict[str, tuple[int, ...]]  # of "geometry", "line" and "field"
    ranks: dict[str, int]
    anchors: int  # training samples that the interpolants pass through
    keys: list[str]  # the sweep's parameters


def make_rrae(recipe: str, name: str, shape: tuple[int, ...], rank: int, anchors: int) -> RRAE:
    is_density = name == "geometry"
    return FastRRAE(shape, rank, is_density, anchors) if recipe == "fast" else PaperRRAE(shape, rank, is_density)


class Surrogate(nn.Module):
    """The methods take and return stacks. `parameters` is `(samples, keys)`, in the order of `keys`.

    The maps see every parameter except the volume fraction, which the geometry shows by itself.
    """

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture, self.keys = architecture, architecture.keys
        recipe, ranks, anchors = architecture.recipe, architecture.ranks, architecture.anchors
        self.rraes = nn.ModuleDict(
            {name: make_rrae(recipe, name, shape, ranks[name], anchors) for name, shape in architecture.shapes.items()}
        )
        self.condition_columns = [column for column, key in enumerate(self.keys) if key != VOLUME]
        count, geometry = len(self.condition_columns), ranks["geometry"]
        self.direct = nn.ModuleDict({q: LatentMap(recipe, geometry, count, ranks.get(q, 1), anchors) for q in QOIS})
        self.inverse = nn.ModuleDict({q: LatentMap(recipe, ranks.get(q, 1), count, geometry, anchors) for q in QOIS})
        self.from_parameters = LatentMap(recipe, len(self.keys), 0, geometry, anchors)

    def rrae(self, name: str) -> RRAE:
        rrae = self.rraes[name]
        assert isinstance(rrae, RRAE)
        return rrae

    def encode(self, name: str, values: Tensor) -> Tensor:
        """The code of a geometry or a quantity. A scalar is its own code; `fast` takes its logarithm."""
        if name not in SCALARS:
            return self.rrae(name).encode(values)
        return (values.clamp(min=1e-30).log() if self.architecture.recipe == "fast" else values)[:, None]

    def decode(self, name: str, codes: Tensor) -> Tensor:
        if name not in SCALARS:
            return self.rrae(name).decode(codes)
        return (codes.clamp(max=80).exp() if self.architecture.recipe == "fast" else codes)[:, 0]

    def codes(self, name: str, samples: Samples) -> Tensor:
        """`encode`, batch by batch, for data that may not fit in memory."""
        return samples.map(lambda batch: self.encode(name, batch.to(self.rrae("geometry").unit.dtype)))

    def conditions(self, parameters: Tensor) -> Tensor:
        return parameters[:, self.condition_columns]

    def geo2sol(self, density: Tensor, qoi: str, parameters: Tensor) -> Tensor:
        return self.decode(qoi, self.direct[qoi](self.encode("geometry", density), self.conditions(parameters)))

    def sol2geo(self, target: Tensor, qoi: str, parameters: Tensor) -> Tensor:
        return self.decode("geometry", self.inverse[qoi](self.encode(qoi, target), self.conditions(parameters)))

    def design(self, parameters: Tensor) -> Tensor:
        return self.decode("geometry", self.from_parameters(parameters, parameters[:, :0]))

    def for_inference(self) -> Surrogate:
        """Frozen, and in float64, so that a sample's result does not depend on its batch."""
        return self.eval().requires_grad_(False).to(torch.float64)
