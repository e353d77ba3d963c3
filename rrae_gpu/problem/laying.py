"""Lays a description on its grid, and checks that it can be solved."""

from __future__ import annotations

import math
from functools import reduce

import numpy as np

from rrae_gpu.errors import InputError
from rrae_gpu.problem.description import Description
from rrae_gpu.problem.grid import indices_of, nodes_of
from rrae_gpu.problem.mesh import Mesh, free_motion
from rrae_gpu.problem.tables import Arrays, Attachment, Case, Load, Support

SLACK = 1e-6  # in elements: coordinates this close count as equal


def _held_nodes(start: float, end: float, count: int) -> np.ndarray:
    """The nodes in a stretch of one axis, given in elements, or else the nearest one."""
    nodes = np.arange(count + 1.0)
    inside = (start - SLACK <= nodes) & (nodes <= end + SLACK)
    return 1.0 * (inside if inside.any() else nodes == math.floor((start + end) / 2 + 0.5))


def _load_shares(start: float, end: float, count: int) -> np.ndarray:
    """The integral of each node's hat function over the stretch, or its value at a point."""
    nodes = np.arange(count + 1.0)
    if end - start <= SLACK:
        shares = 1 - abs(nodes - start)
    else:
        offsets = np.clip([start - nodes, end - nodes], -1, 1)
        shares = np.diff(offsets - offsets * abs(offsets) / 2, axis=0)[0] / (end - start)
    return np.where(shares > SLACK / count, shares, 0)


class _Builder:
    def __init__(self, problem: Description) -> None:
        self.problem, self.grid, self.arrays = problem, problem.grid, problem.arrays or Arrays()
        self.covered = {name: region.covers(problem.domain) for name, region in problem.regions.items()}
        self.void = self._filled("void")
        self.solid, self.live = self._filled("solid") & ~self.void, nodes_of(~self.void)
        self.free = np.ones((self.grid.dim, *self.grid.node_shape), bool)
        self.forces = np.zeros((len(problem.case_names), *self.free.shape))
        self.nodes: dict[str, np.ndarray] = {}
        self.points: list[np.ndarray] = []
        self.notes: list[str] = []

    def _filled(self, fill: str) -> np.ndarray:
        array = getattr(self.arrays, fill)
        filled = array.dense() != 0 if array else np.zeros(self.grid.shape, bool)
        for name, inside in self.covered.items():
            if not inside.any():
                raise InputError(f"regions.{name} covers no element: it lies outside the domain, or is too small.")
            if self.problem.regions[name].fill == fill:
                filled |= inside
        return filled

    def _spans(self, attachment: Attachment) -> np.ndarray:
        """From and to, along each axis."""
        return np.array([self.problem.domain.span(axis, getattr(attachment, axis)) for axis in self.grid.axes])

    def _shares(self, key: str, attachment: Attachment) -> np.ndarray:
        """Each node's part in a support or load, void or not."""
        if attachment.region is not None:
            inside = self.covered[attachment.region]
            return 1.0 * (nodes_of(inside) & nodes_of(~inside))
        lines, along = [], _load_shares if isinstance(attachment, Load) else _held_nodes
        spans = self._spans(attachment) / self.grid.element_size
        for axis, (start, end), count in zip(self.grid.axes, spans, self.grid.shape[::-1], strict=True):
            if start < -SLACK or end > count + SLACK:
                raise InputError(
                    f"{key} lies outside the domain: {axis} = {getattr(attachment, axis)}, and {axis} runs from 0 to "
                    f"{count * self.grid.element_size:g}."
                )
            line = along(start, end, count)
            lines.append(line[::-1] if axis == "y" else line)
        return reduce(np.multiply.outer, lines[::-1])

    def _place(self, key: str, attachment: Attachment, shares: np.ndarray) -> None:
        if not shares.any():
            raise InputError(f"{key} touches only void. Move it onto the part.")
        self.nodes[key], spans = indices_of(shares), self._spans(attachment)
        if len(self.nodes[key]) == 1:
            self.points.append(self.grid.positions(self.nodes[key])[0])
        elif (spans[:, 0] == spans[:, 1]).all():
            self.points.append(spans[:, 0])

    def add_support(self, key: str, support: Support) -> None:
        shares = self._shares(key, support) * self.live
        self._place(key, support, shares)
        for component, axis in enumerate(self.grid.axes):
            if axis in support.fix:
                self.free[component] &= shares == 0
        slack, place = SLACK * self.grid.element_size, self.grid.positions(self.nodes[key][:1])[0]
        for axis, (start, end), at in zip(self.grid.axes, self._spans(support), place, strict=True):
            if not start - slack <= at <= end + slack:
                self.notes.append(f"{key} lies between nodes at {axis} = {(start + end) / 2:g}, so it acts at {at:g}")

    def add_load(self, key: str, load: Load) -> None:
        asked = self._shares(key, load)
        shares = asked * self.live
        self._place(key, load, shares)
        if (lost := asked.sum() - shares.sum()) > (1 + SLACK) * asked.max():  # more than the grid's rounding
            overhang = f"{lost / asked.sum():.0%} of {key} lies over void"
            if load.over_void == "refuse":
                raise InputError(
                    f'{overhang}. Give it ranges that lie on the part, or set {key}.over_void = "skip" to put the '
                    "whole force on the rest."
                )
            self.notes.append(f"{overhang}, so the rest carries the whole force")
        direction = np.multiply(load.direction, self.grid.signs.ravel())[:, None]
        nodes = (slice(None), *self.nodes[key].T)
        force = direction * shares[nodes[1:]] / shares.sum() * self.free[nodes]
        if not force.any():
            raise InputError(f"{key} acts only in a direction that a support holds, so it loads nothing.")
        self.forces[self.problem.case_names.index(load.case)][nodes] += load.magnitude * force

    def add_lone_nodes(self, marked: np.ndarray) -> None:
        """In an array of supports or loads, a node without a marked neighbour is a point."""
        from scipy import ndimage

        neighbours = ndimage.correlate(marked.astype(int), np.ones((3,) * marked.ndim), mode="constant")
        self.points += list(self.grid.positions(indices_of(marked & (neighbours == 1))))

    def add_supports(self) -> None:
        if self.arrays.supports:
            self.free = np.moveaxis(self.arrays.supports.dense() == 0, -1, 0) | ~self.live
            self.add_lone_nodes(~self.free.all(axis=0))
            return
        for name, support in self.problem.supports.items():
            self.add_support(f"supports.{name}", support)

    def add_loads(self) -> None:
        if self.arrays.load:
            self.forces = np.moveaxis(self.arrays.load.dense(), -1, 1) * self.grid.signs * self.free
            if (self.forces * ~self.live).any():
                raise InputError("The load acts on nodes that touch only void. Move it onto the part.")
            self.add_lone_nodes(np.asarray(self.forces.any(axis=(0, 1))))
        elif any(load.magnitude for load in self.problem.loads.values()):
            for name, load in self.problem.loads.items():
                self.add_load(f"loads.{name}", load)
        else:
            raise InputError("There is no load. Add a [loads.NAME] table with a magnitude other than 0.")
        if not self.forces.any():
            raise InputError("There is no load: the loads cancel each other, or supports hold them.")

    def mesh(self) -> Mesh:
        at = np.flatnonzero(self.forces != 0)
        return Mesh(
            grid=self.grid,
            free=self.free,
            force_at=at,
            force_values=self.forces.flat[at],
            weights=np.array([self.problem.cases.get(name, Case()).weight for name in self.problem.case_names]),
            solid=self.solid,
            void=self.void,
            points=np.reshape(self.points, (-1, self.grid.dim)),
            nodes=self.nodes,
            notes=tuple(self.notes),
        )


def lay(problem: Description, with_loads: bool) -> Mesh:
    """Raises `InputError` if the problem is ill-posed."""
    builder = _Builder(problem)
    builder.add_supports()
    if with_loads:
        builder.add_loads()
    mesh = builder.mesh()
    if motion := free_motion(~mesh.free):
        raise InputError(f"The supports leave a rigid-body motion: the part can {motion}. Add a support.")
    if mesh.void.any() and (motion := mesh.unheld_piece(~mesh.void, joins_at_corners=False)):
        raise InputError(f"Void regions cut a loaded piece off from its supports: it can {motion}.")
    return mesh
