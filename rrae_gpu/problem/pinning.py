"""Lays pins on their bores, and works out what statics says about them."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

import numpy as np

from rrae_gpu.errors import InputError
from rrae_gpu.problem.grid import AXES, Grid, elements_of, indices_of, nodes_of
from rrae_gpu.problem.motions import held_motions, motions_at, resultant
from rrae_gpu.problem.pins import Pins
from rrae_gpu.problem.regions import Region

SMALLEST_RADIUS = 0.75  # in elements: any smaller, and a node may lie at the centre
WIDEST_GAP = math.radians(40)  # in a bore's wall, where the pin must press
OUT_OF_LINE = 1e-3  # the moment that may act on a part that is free to swing, as a share of load times size
GUIDANCE = 1e-4  # the weight of a load's pin in placing such a part
SINGULAR = 1e-9
WELD = 'If the joint is welded or clamped, set {}.joint = "bonded".'


@dataclass
class Bore:
    """A round hole with a pin in it. Vectors follow the array axes."""

    centre: np.ndarray  # array indices
    nodes: np.ndarray  # (n, dim) array indices, in order round the centre
    normals: np.ndarray
    shares: np.ndarray
    gaps: list[tuple[float, float]]  # the middle and the width of each opening in the wall, as angles
    loads: np.ndarray  # (cases, dim)
    holders: dict[int, str] = field(default_factory=dict)  # the support that holds each component
    across: tuple[int, ...] = (0, 1)  # the components in which those angles are measured
    portion: float = 1.0  # of a load on the whole pin

    @classmethod
    def of(cls, centre: np.ndarray, radius: float, nodes: np.ndarray, loads: np.ndarray) -> Bore:
        """A flat one, measured in elements."""
        down, right = (nodes - centre).T
        order = np.argsort(np.arctan2(down, right), kind="stable")
        angles = np.arctan2(down, right)[order]
        steps = np.diff(angles, append=angles[0] + 2 * math.pi)
        is_gap = steps > max(WIDEST_GAP, 1.5 / radius)
        walls = np.where(is_gap, 0, steps)
        return cls(
            centre=centre,
            nodes=nodes[order],
            normals=np.column_stack([np.cos(angles), np.sin(angles)]),
            shares=(walls + np.roll(walls, 1) + SINGULAR) / (2 * walls.sum() + SINGULAR * len(walls)),
            gaps=list(zip((angles + steps / 2)[is_gap], steps[is_gap], strict=True)),
            loads=loads,
        )

    def drawn_out(self, axis: int, layers: np.ndarray, weights: np.ndarray) -> Bore:
        """A flat one, repeated on these layers of nodes along an array axis. Each has its share of the whole pin."""
        count, shares = len(self.nodes), weights / weights.sum()
        return replace(
            self,
            centre=np.insert(self.centre, axis, shares @ layers),
            nodes=np.insert(np.tile(self.nodes, (len(layers), 1)), axis, np.repeat(layers, count), axis=1),
            normals=np.insert(np.tile(self.normals, (len(layers), 1)), 2 - axis, 0, axis=1),
            shares=np.outer(shares, self.shares).ravel(),
            loads=self.loads.copy(),
            holders={},
            across=tuple(component for component in range(3) if component != 2 - axis),
            portion=float(weights.sum()),
        )

    @property
    def axis(self) -> np.ndarray:
        """Zero for a flat one."""
        return 1.0 * ~np.isin(range(len(self.centre)), self.across)

    @property
    def collar(self) -> np.ndarray:
        """Each node's share of a force along the axis. Its resultant passes through the centre."""
        terms = np.column_stack([np.ones(len(self.nodes)), (self.nodes - self.centre)[:, ::-1][:, self.across]])
        return self.shares * (terms @ np.linalg.pinv(terms.T * self.shares @ terms)[0])

    def hold(self, key: str, fix: str) -> None:
        if self.gaps:
            raise InputError(f"{key} is a pin in a hole that is open on one side. {WELD.format(key)}")
        for axis in fix:
            self.holders.setdefault(AXES.index(axis), key.partition(".")[2])

    def load(self, key: str, case: int, force: np.ndarray) -> None:
        right, down = force[list(self.across)]
        heading = math.atan2(down, right)
        for middle, width in self.gaps if right or down else ():
            if abs(math.remainder(middle - heading, 2 * math.pi)) - width / 2 < (math.pi - WIDEST_GAP) / 2:
                raise InputError(f"{key} is a pin that presses toward an open side of its hole. {WELD.format(key)}")
        self.loads[case] += self.portion * force


def bores_in(key: str, hole: Region, inside: np.ndarray, void: np.ndarray, grid: Grid, cases: int) -> list[Bore]:
    """One in 2D. In 3D, each half of the pin's length is one, so that the pin also resists tilting.

    It bears on those layers of elements in which its wall is fullest.
    """
    x, y, radius = hole.circle or (0, 0, 0)
    if radius < SMALLEST_RADIUS * grid.element_size:
        raise InputError(
            f"{key}: a pin of radius {radius:g} needs elements of at most {radius / SMALLEST_RADIUS:.3g}. "
            f"Use a finer grid. {WELD.format(key)}"
        )
    position, loads = np.insert([x, y], AXES.index(hole.along), 0)[: grid.dim], np.zeros((cases, grid.dim))
    centre, radius = grid.indices(position[None])[0], radius / grid.element_size
    if grid.dim == 2:
        return [Bore.of(centre, radius, indices_of(nodes_of(inside) & nodes_of(~void)), loads)]
    axis = 2 - AXES.index(hole.along)
    inside, is_live = np.moveaxis(inside, axis, 0), np.moveaxis(~void, axis, 0)
    section = inside.max(axis=0)
    ring = nodes_of(section)
    walls = is_live & (elements_of(ring) & ~section) & inside.any(axis=(1, 2), keepdims=True)
    rims = np.array([ring & nodes_of(wall) for wall in walls])
    fullest = rims[rims.sum(axis=(1, 2)).argmax()]
    if not fullest.any():
        raise InputError(f"{key} is a pin in a hole without a wall. Move it onto the part.")
    weights = np.convolve((rims == fullest).all(axis=(1, 2)), [1.0, 1.0])
    flat = Bore.of(np.delete(centre, axis), radius, indices_of(fullest), loads)
    return [flat.drawn_out(axis, own, weights[own] / weights.sum()) for own in np.array_split(weights.nonzero()[0], 2)]


def _null_space(matrix: np.ndarray) -> np.ndarray:
    """Orthonormal columns that `matrix` takes to zero."""
    _, values, vectors = np.linalg.svd(np.linalg.qr(matrix, mode="r"))
    return vectors[(values > SINGULAR).sum() :].T


def _anchors(bores: list[Bore], loose: np.ndarray, node_shape: tuple[int, ...]) -> list[tuple[int, ...]]:
    """One component to hold for each `loose` motion, as far apart as may be. Balanced forces leave them unloaded."""
    nodes = np.concatenate([bore.nodes for bore in bores])
    rows, anchors = (motions_at(nodes, node_shape) @ loose).reshape(len(nodes) * len(node_shape), -1), []
    for _ in range(loose.shape[1]):
        best = int((rows * rows).sum(axis=1).round(9).argmax())
        rows = rows - np.outer(rows @ rows[best], rows[best]) / (rows[best] @ rows[best])
        node, component = divmod(best, len(node_shape))
        anchors.append((component, *nodes[node].tolist()))
    return anchors


class Statics:
    """Of the `bores` of a part whose other supports hold the components `held`."""

    def __init__(self, bores: list[Bore], held: np.ndarray) -> None:
        self.bores, self.node_shape, self.dim = bores, held.shape[1:], len(held)
        self.is_held = np.array([[component in bore.holders for component in range(self.dim)] for bore in bores])
        self.motions = motions_at(np.array([bore.centre for bore in bores]), self.node_shape)
        self.loose = _null_space(held_motions(held))  # the motions that only pins can stop
        self.stops = self.motions[self.is_held] @ self.loose
        self.swings = self.loose @ _null_space(self.stops)
        self.anchors = _anchors(bores, self.loose, self.node_shape)
        self.loads = np.stack([bore.loads for bore in bores], axis=1)

    def refuse_mechanism(self, applied: np.ndarray, case_names: list[str]) -> None:
        """A part may be free to swing only if no load turns it, as a link between two pins is."""
        if not self.swings.size:
            return
        name = next(name for bore in self.bores for name in bore.holders.values())
        advice = f"Add a support. {WELD.format(f'supports.{name}')}"
        for component, axis in enumerate(AXES[: self.dim]):
            if np.linalg.norm(self.swings[component]) > 1 - SINGULAR:
                raise InputError(
                    f"The supports leave a rigid-body motion: the part can slide in {axis}. Add a support."
                )
        total = resultant(applied[None])[0] + np.einsum("pdm,cpd->cm", self.motions, self.loads)
        sizes = abs(applied).reshape(len(applied), -1).sum(axis=1) + abs(self.loads).sum(axis=(1, 2))
        for case, work, size in zip(case_names, abs(total @ self.swings).max(axis=1), sizes, strict=True):
            if work > OUT_OF_LINE * size / 2:
                which = f" of case '{case}'" if len(case_names) > 1 else ""
                raise InputError(f"The part is a mechanism: the loads{which} turn it about its pins. {advice}")

    def pins(self) -> Pins:
        def on_rims(values: list[np.ndarray]) -> np.ndarray:
            padded = np.zeros((len(values), max(map(len, values)), *values[0].shape[1:]), values[0].dtype)
            for row, own in zip(padded, values, strict=True):
                row[: len(own)] = own
            return padded

        balance, free_reactions = np.zeros(self.motions.shape), _null_space(self.stops.T).T
        balance[self.is_held] = -np.linalg.pinv(self.stops.T, SINGULAR) @ self.loose.T
        redundants = np.zeros((len(free_reactions), *self.is_held.shape))
        redundants[:, self.is_held] = free_reactions
        weights = np.where(self.is_held, 1.0, GUIDANCE).ravel()
        weighted = weights[:, None] * self.motions.reshape(len(weights), -1) @ self.loose
        pins = Pins(
            nodes=on_rims([np.ravel_multi_index(tuple(bore.nodes.T), self.node_shape) for bore in self.bores]),
            shares=on_rims([bore.shares for bore in self.bores]),
            normals=on_rims([bore.normals for bore in self.bores]),
            axes=np.array([bore.axis for bore in self.bores]),
            collars=on_rims([bore.collar for bore in self.bores]),
            loads=self.loads,
            motions=self.motions,
            balance=balance,
            redundants=redundants,
            fit=(-self.loose @ np.linalg.pinv(weighted, SINGULAR) * weights).reshape(-1, *self.is_held.shape),
        )
        return pins.map(lambda array: array[None])
