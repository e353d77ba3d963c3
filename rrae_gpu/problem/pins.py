"""Pins on the grid: rigid, frictionless, and pressing on one side of their bores.

A pin is a force on its bore, so the solve stays linear. Statics gives the force of a supporting pin. Where statics
leaves it open, any `redundants` may be added, and the FE model chooses those that keep the pins in place.
In 3D, a force along a pin goes through a collar, which spreads it evenly over the bore.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from rrae_gpu.device import Array, cast, inverses, like, module_of, zeros
from rrae_gpu.problem.motions import moved, resultant

CONTACT_ROUNDS = 4  # of finding the nodes that a pin touches
TRACE = 1e-9  # of a node's stiffness stays where it has lifted off, so that an unloaded pin has an inverse


def _reciprocal(forces: Array) -> Array:
    """Each pin's force over its square, and zero for an unloaded pin."""
    squares = (forces * forces).sum(-1)
    floor = TRACE * squares.sum(-1)[..., None] + module_of(forces).finfo(squares.dtype).tiny
    return forces / (squares + floor)[..., None]


@dataclass(frozen=True)
class Pins:
    """The pins of a batch, padded with zeros. Vectors follow the array axes. It runs on NumPy, CuPy and torch."""

    nodes: Array  # (samples, pins, rim): flat indices of the nodes on each bore
    shares: Array  # shaped alike: of the bore's circumference
    normals: Array  # (samples, pins, rim, dim): away from the centre
    axes: Array  # (samples, pins, dim); zero in 2D
    collars: Array  # shaped like the shares: of a force along the axis
    loads: Array  # (samples, cases, pins, dim)
    motions: Array  # (samples, pins, dim, motions): the rigid-body motions at the centres
    balance: Array  # shaped alike: from the resultant of all loads to the least reactions that balance it
    redundants: Array  # (samples, redundants, pins, dim): reactions that balance each other
    fit: Array  # (samples, motions, pins, dim): from the centres' displacements to the motion that undoes them

    @classmethod
    def joined(cls, members: Sequence[Pins | None], cases: int) -> Pins | None:
        given = {number: pins for number, pins in enumerate(members) if pins}
        if not given:
            return None
        arrays = {}
        for name, model in vars(next(iter(given.values()))).items():
            own = {number: getattr(pins, name)[0] for number, pins in given.items()}
            arrays[name] = np.zeros((len(members), *np.max([a.shape for a in own.values()], axis=0)), model.dtype)
            for number, array in own.items():
                arrays[name][number][tuple(map(slice, array.shape))] = array
        missing = cases - arrays["loads"].shape[1]
        return cls(**arrays | {"loads": np.pad(arrays["loads"], ((0, 0), (0, missing), (0, 0), (0, 0)))})

    def map(self, function: Callable[[Array], Array]) -> Pins:
        return Pins(**{name: function(array) for name, array in vars(self).items()})

    def by_statics(self, applied: Array, loads: Array) -> Array:
        """Each pin's whole force on the part, under `loads` on the pins and nodal forces elsewhere."""
        xp = module_of(applied)
        total = resultant(applied) + xp.einsum("spdm,scpd->scm", self.motions, loads)
        return loads + xp.einsum("spdm,scm->scpd", self.balance, total)

    def _travel(self, forces: Array, springs: Array) -> Array:
        """How far rigid pins move into radial springs, `(samples, cases, pins, rim)`, and so squeeze each."""
        xp, dim = module_of(forces), forces.shape[-1]
        stiffness = xp.einsum("scpn,spni,spnj->scpij", springs, self.normals, self.normals)
        is_padding = (self.shares.sum(2) == 0)[:, None, :, None, None]
        stiffness = stiffness + (self.axes[..., None] * self.axes[..., None, :])[:, None]
        flexibility = inverses(stiffness + is_padding * cast(like(np.eye(dim), forces), forces))
        return xp.einsum("spni,scpi->scpn", self.normals, xp.einsum("scpij,scpj->scpi", flexibility, forces))

    def pressures(self, forces: Array, is_one_sided: bool = True) -> Array:
        """The force on each node of the rims. Its radial part falls off as a cosine. They sum to the pin's exactly."""
        whole = springs = self.shares[:, None] * module_of(forces).ones_like(forces[..., :1])
        for _ in range(CONTACT_ROUNDS if is_one_sided else 0):
            springs = whole * (self._travel(forces, springs) >= 0) + TRACE * whole
        radial = (springs * self._travel(forces, springs))[..., None] * self.normals[:, None]
        return radial + self.collars[:, None, ..., None] * (forces * self.axes[:, None])[..., None, :]

    def changed_pressures(self, forces: Array, change: Array) -> Array:
        """Of a small `change` of the pins' `forces`. Across its force, a pin is taken to pull too."""
        along = (_reciprocal(forces) * change).sum(-1)[..., None]
        return along[..., None] * self.pressures(forces) + self.pressures(change - along * forces, is_one_sided=False)

    def nodal(self, pressures: Array, node_shape: tuple[int, ...]) -> Array:
        """The same forces as a field, `(samples, cases, dim, *nodes)`. No two bores share a node."""
        xp, (count, cases, *_) = module_of(pressures), pressures.shape
        vectors = xp.moveaxis(pressures, 1, 3)
        field = zeros((count, cases, len(node_shape), math.prod(node_shape) + 1), pressures)
        field[self._samples(), :, :, xp.where(self.shares > 0, self.nodes, -1)] = vectors  # padding goes to the end
        return field[..., :-1].reshape(count, cases, -1, *node_shape)

    def _samples(self) -> Array:
        return like(np.arange(len(self.nodes))[:, None, None], self.nodes)

    def in_place(self, displacement: Array, forces: Array) -> Array:
        """The displacement after the rigid motion that brings the supporting pins back to their places.

        Along its force, a pin moves so far as to do the work of its pressure. Across it, it follows its bore's mean.
        """
        xp = module_of(displacement)
        on_rims = displacement.reshape(*displacement.shape[:3], -1)[self._samples(), :, :, self.nodes]
        centres = xp.einsum("spncd,spn->scpd", on_rims, self.shares)
        lag = xp.einsum("scpnd,spncd->scp", self.pressures(forces), on_rims) - (forces * centres).sum(-1)
        centres = centres + _reciprocal(forces) * lag[..., None]
        return moved(displacement, xp.einsum("smpd,scpd->scm", self.fit, centres))
