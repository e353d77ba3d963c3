"""What the networks are told about a batch's problems, and the way from their output to physical densities."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rrae_gpu.arrays import each_of, own_axes
from rrae_gpu.config import VOLUME, Config
from rrae_gpu.device import upload
from rrae_gpu.fem import responses
from rrae_gpu.fem.model import Accuracy, Model
from rrae_gpu.problem.definition import Problem
from rrae_gpu.solvers.backend import Backend
from rrae_gpu.topopt.design_map import ConeFilter

GROUP_ELEMENTS = 500_000
FLIPS_SIGN, SWAP_SIGN, SUPPORTS = slice(3, 6, 2), slice(2, 6, 3), slice(7, 9)  # the channels that `turned` changes


def _flat_products(mean: Tensor, stretch: Tensor, shear: Tensor) -> list[Tensor]:
    return [stretch * mean, shear * mean, (stretch**2 - shear**2) / 2, stretch * shear]


def _solid_products(first: Tensor, second: Tensor, xy: Tensor, xz: Tensor, yz: Tensor) -> list[Tensor]:
    """The square of the stress deviator, whose principal directions are the stress's own."""
    xx, yy, zz = first / 3**0.5 + second, first / 3**0.5 - second, -2 * first / 3**0.5
    rows = (xx, xy, xz), (xy, yy, yz), (xz, yz, zz)
    pairs = combinations_with_replacement(rows, 2)
    return [(one[0] * other[0] + one[1] * other[1] + one[2] * other[2]) / 2 for one, other in pairs]


@torch.no_grad()
def problem_fields(problems: Sequence[Problem], backend: Backend, device: torch.device) -> dict[str, Tensor]:
    """From one solve of each solid part: `fields`, and its typical `stress` and its `compliance`.

    The stresses enter as products, summed over the load cases, so that a load's sign and size drop out.
    """
    template = torch.ones((len(problems), *problems[0].shape), dtype=torch.float64, device=device)
    model = Model(problems, backend, template, Accuracy(1e-6))
    state = model.deform(model.with_regions(template))
    weights = model.weights / model.weights.sum(1, keepdim=True)
    parts = (responses.case_stress_parts(state) * weights.sqrt()[(..., *[None] * template.ndim)]).unbind(2)
    square = torch.stack([part * part for part in parts]).sum(0).sum(1)
    typical, is_flat = square.sqrt().mean(own_axes(square), keepdim=True), template.ndim == 3
    share, products = square / typical**2, (_flat_products if is_flat else _solid_products)(*parts)
    directions = [2 * product.sum(1) / (square + 1e-8 * typical**2) for product in products]
    nodes = torch.cat([(state.loading.forces * model.free[:, None]).abs().sum((1, 2))[:, None] > 0, ~model.free], dim=1)
    marks = (functional.max_pool2d if is_flat else functional.max_pool3d)(nodes.double(), 2, stride=1)
    regions = model.solid.double() - model.void.double()
    fields = torch.stack([(share + 1e-4).log() / 3, share.sqrt().clamp(max=32) / 4, *directions], dim=1)
    fields = torch.cat([fields, marks, regions[:, None]], dim=1)
    return {"fields": fields.half(), "stress": typical.flatten(), "compliance": responses.compliance(state)}


def turned_fields(fields: Tensor, turn: int) -> Tensor:
    """The fields of the same problems after `turned`."""
    fields = turned(fields, turn).clone()
    if bool(turn & 1) != bool(turn & 2):
        fields[:, FLIPS_SIGN] *= -1
    if turn & 4:
        fields[:, SWAP_SIGN] *= -1
        fields[:, SUPPORTS] = fields[:, SUPPORTS].flip(1)
    return fields


def turned(values: Tensor, turn: int, back: bool = False) -> Tensor:
    """One of a rectangle's eight images: the bits of `turn` mirror x, mirror y, and then transpose."""
    flips = [-axis for axis in (1, 2) if turn & axis]
    if back:
        return (values.mT if turn & 4 else values).flip(flips)
    return values.flip(flips).mT if turn & 4 else values.flip(flips)


def is_one_problem(run: Config) -> bool:
    return not run.sweep.is_random and all(key.startswith(("optimizer.", "limits.")) for key in run.sweep.vary)


@dataclass(frozen=True)
class Context:
    """Each sample's config. A tensor is computed on first use, and a part of a context takes along its rows of it."""

    configs: Sequence[Config]
    run: Config
    backend: Backend
    device: torch.device
    known: dict[str, Tensor] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.configs)

    def __getitem__(self, positions: slice | np.ndarray) -> Context:
        rows = np.arange(len(self))[positions]
        chosen = upload(rows, self.device)
        known = {name: values[chosen] for name, values in self.known.items()}
        return replace(self, configs=[self.configs[row] for row in rows], known=known)

    def __add__(self, other: Context) -> Context:
        names = self.known.keys() & other.known.keys()
        known = {name: torch.cat([self.known[name], other.known[name]]) for name in names}
        return replace(self, configs=[*self.configs, *other.configs], known=known)

    def _numbers(self, values: list) -> Tensor:
        return upload(np.array(values, float), self.device)

    @property
    def parameters(self) -> Tensor:
        """`(samples, keys)`, in the order of the run's varied keys."""
        if "parameters" not in self.known:
            rows = [[config.value(key) for key in self.run.sweep.vary] for config in self.configs]
            self.known["parameters"] = self._numbers(rows)
        return self.known["parameters"]

    @property
    def volumes(self) -> Tensor:
        return self._numbers([config.optimizer.volume_fraction for config in self.configs])

    @property
    def condition_values(self) -> Tensor:
        """The parameters without the volume, which a geometry shows by itself."""
        columns = np.flatnonzero([key != VOLUME for key in self.run.sweep.vary])
        return self.parameters[:, upload(columns, self.device)]

    def _of_solid_part(self, name: str) -> Tensor:
        if name not in self.known:
            distinct = {id(config.problem): config.problem for config in self.configs}
            problems, size = list(distinct.values()), max(1, GROUP_ELEMENTS // math.prod(self.configs[0].shape))
            groups = [problems[start : start + size] for start in range(0, len(problems), size)]
            parts = [problem_fields(group, self.backend, self.device) for group in groups]
            positions = {key: position for position, key in enumerate(distinct)}
            rows = upload([positions[id(config.problem)] for config in self.configs], self.device)
            self.known.update({key: torch.cat([part[key] for part in parts])[rows] for key in parts[0]})
        return self.known[name]

    @property
    def fields(self) -> Tensor:
        return self._of_solid_part("fields")

    def scale_of(self, name: str) -> Tensor:
        """The size of a quantity in each solid part, where a run has several problems."""
        if name == "geometry" or is_one_problem(self.run):
            return torch.ones(len(self), dtype=torch.float64, device=self.device)
        return self._of_solid_part("compliance" if name == "compliance" else "stress")

    def preloaded(self) -> Context:
        """With everything computed, so that its parts only pick rows."""
        _ = self.parameters, self.scale_of("field")
        return self

    def turned(self, turn: int) -> Context:
        return replace(self, known=self.known | {"fields": turned_fields(self.fields, turn)})

    @cached_property
    def regions(self) -> Tensor:
        """1 in solid regions, and -1 in void ones."""
        meshes = [config.problem.mesh for config in self.configs]
        return upload([mesh.solid.astype(np.int8) - mesh.void for mesh in meshes], self.device)

    def cone(self, stack: Tensor) -> ConeFilter:
        """The filter that the networks were trained under, whatever a query's own is."""
        configs = self.configs if "optimizer.filter_radius" in self.run.sweep.vary else [self.run] * len(self)
        return ConeFilter([config.optimizer.filter_radius for config in configs], stack)

    @property
    def filters_density(self) -> bool:
        """Under projection the networks draw the crisp density itself, as they do under the sensitivity filter."""
        settings = self.run.optimizer
        is_crisp = settings.projection or self.run.is_limited or self.run.problem.manufacturing.min_member
        return settings.filter == "density" and not is_crisp

    def in_regions(self, values: Tensor) -> Tensor:
        return torch.where(self.regions == 0, values, (self.regions > 0).to(values.dtype))

    def physical(self, design: Tensor) -> Tensor:
        design = self.in_regions(design)
        return self.in_regions(self.cone(design)(design)) if self.filters_density else design

    def at_volume(self, logits: Tensor) -> Tensor:
        """Designs whose physical densities have the configs' volumes. One Newton step carries the shift's gradient."""
        with torch.no_grad():
            cost = (self.regions == 0).to(logits.dtype)
            if self.filters_density:
                cost = cost * self.cone(logits).transposed(cost)
            wanted = self.volumes.to(logits.dtype) - self.physical(torch.zeros_like(logits)).mean(own_axes(logits))
            shift, width = torch.zeros_like(wanted), 32.0
            for _ in range(16):
                width /= 2
                shift += (
                    width
                    * (wanted - (cost * (logits + each_of(shift, logits)).sigmoid()).mean(own_axes(logits))).sign()
                )
        design = (logits + each_of(shift, logits)).sigmoid()
        slope = (cost * design * (1 - design)).detach().mean(own_axes(logits)).clamp(min=1e-3)
        shift = shift + ((wanted - (cost * design).mean(own_axes(logits))) / slope).clamp(-1, 1)
        return self.in_regions((logits + each_of(shift, logits)).sigmoid())
