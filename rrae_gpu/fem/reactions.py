"""The forces of the supports on the part, and the check that they balance the loads."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from rrae_gpu.device import Array, cast, like, module_of, to_host
from rrae_gpu.fem.model import Deformation
from rrae_gpu.problem.motions import motions_at, resultant
from rrae_gpu.solvers.system import corners


@dataclass(frozen=True)
class Reactions:
    forces: Array  # (samples, cases, supports, dim), with y up; differentiable with torch
    imbalance: np.ndarray  # of each sample: the largest force or moment left over, as a share of the loads


def _on_held_nodes(state: Deformation, nodes: np.ndarray) -> Array:
    """K u - f, `(samples, cases, dim, nodes)`, at these flat indices."""
    moved, forces, shape = state.unit_displacement, state.loading.forces, state.density.shape[1:]
    xp, dim, places = module_of(moved), len(shape), np.array(np.unravel_index(nodes, forces.shape[3:]))
    steps = np.array(corners(dim))
    elements = places - steps[:, :, None]  # in which the node is each corner
    exists = ((elements >= 0) & (elements < np.reshape(shape, (-1, 1)))).all(axis=1)
    at = like(np.ravel_multi_index(tuple(elements.swapaxes(0, 1)), shape, mode="clip"), moved)
    moduli = state.modulus.reshape(len(moved), -1)[:, at] * like(exists, moved)
    around = np.ravel_multi_index(
        tuple(np.moveaxis(elements + steps[:, None, :, None], 2, 0)), forces.shape[3:], mode="clip"
    )
    rows = state.model.mode_rows.reshape(len(moved), -1, 2**dim, dim)
    on_corners = moved.reshape(*moved.shape[:3], -1)[..., like(around, moved)]
    strained = xp.einsum("smjd,scdjkn->scmkn", rows, on_corners) * moduli[:, None, None]
    return (
        xp.einsum("smkd,scmkn->scdn", rows, strained) - forces.reshape(*forces.shape[:3], -1)[..., like(nodes, moved)]
    )


def reactions(state: Deformation) -> Reactions:
    """Supports that hold the same component share its force equally."""
    model, loading, grid = state.model, state.loading, state.model.meshes[0].grid
    xp, meshes, node_count = module_of(loading.forces), model.meshes, math.prod(grid.node_shape)
    is_held = np.array([~mesh.free.reshape(grid.dim, -1) & bool(mesh.holds) for mesh in meshes])
    nodes, supports = np.flatnonzero(is_held.any(axis=(0, 1))), max(len(mesh.holds) for mesh in meshes)
    owners = np.zeros((len(meshes), supports, grid.dim, len(nodes)))
    pin_owners = np.zeros((len(meshes), supports, *(model.pins.loads.shape[2:] if model.pins else ())))
    for number, mesh in enumerate(meshes):
        for support, hold in enumerate(mesh.holds):
            owners[number, support, hold.at // node_count, np.searchsorted(nodes, hold.at % node_count)] = 1
            for pin, component in hold.pin_components:
                pin_owners[number, support, pin, component] = 1
    is_support, on_nodes = owners.sum(axis=1) > 0, _on_held_nodes(state, nodes)
    owners /= np.maximum(owners.sum(axis=1, keepdims=True), 1)
    forces = xp.einsum("sudn,scdn->scud", cast(like(owners, on_nodes), on_nodes), on_nodes)
    if model.pins:
        of_pins = loading.on_pins - loading.pin_loads
        forces = forces + xp.einsum("supd,scpd->scud", cast(like(pin_owners, on_nodes), on_nodes), of_pins)

    found, motions = (
        to_host(on_nodes),
        motions_at(np.column_stack(np.unravel_index(nodes, grid.node_shape)), grid.node_shape),
    )
    rest = to_host(resultant(loading.forces)) + np.einsum("scdn,ndm->scm", found * is_support[:, None], motions)
    on_anchors = abs(found * (is_held[..., nodes] & ~is_support)[:, None]).max(axis=(2, 3), initial=0)
    sizes = to_host(abs(loading.forces).reshape(*rest.shape[:2], -1).sum(2))
    imbalance = np.maximum(abs(rest).max(axis=2), on_anchors) / np.where(sizes > 0, sizes, 1)
    return Reactions(forces * model.signs.reshape(-1), imbalance.max(axis=1))
