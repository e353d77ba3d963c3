"""Lays a description on its grid, and checks that it can be solved."""

from __future__ import annotations

import math
from functools import reduce

import numpy as np

from rrae_gpu.errors import InputError
from rrae_gpu.problem.description import Description
from rrae_gpu.problem.grid import elements_of, indices_of, mirror_mean, nodes_of, place_text
from rrae_gpu.problem.mesh import Hold, Mesh, weight_on_nodes
from rrae_gpu.problem.motions import free_motion
from rrae_gpu.problem.pinning import Bore, Statics, bores_in
from rrae_gpu.problem.tables import Arrays, Attachment, Case, Load, Support

SLACK = 1e-6  # in elements: coordinates this close count as equal
STL_SLACK = 2e-3  # the same where float32 numbers give the bounds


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
        self.covered = {name: region.covers(problem.domain) for name, region in problem.all_regions.items()}
        self.void = self._symmetric(self._filled("void") | problem.domain.outside())
        self.solid, self.live = self._symmetric(self._filled("solid")) & ~self.void, nodes_of(~self.void)
        self.free = np.ones((self.grid.dim, *self.grid.node_shape), bool)
        self.forces = np.zeros((len(problem.case_names), *self.free.shape))
        pulls = np.array([problem.cases.get(name, Case()).pull(self.grid.dim) for name in problem.case_names])
        element_mass = problem.material.mass(problem.domain.element_volume) or 0.0
        self.element_weight = element_mass * pulls * self.grid.signs.ravel()
        self.nodes: dict[str, np.ndarray] = {}
        self.points: list[np.ndarray] = []
        self.notes: list[str] = []
        self.held: dict[str, np.ndarray] = {}  # by support: flat indices into `free`
        self.holes: dict[str, list[Bore]] = {}  # by region
        for key, attachment in problem.attachments().items():
            if problem.is_pin(attachment):
                self._add_bore(key, attachment)

    @property
    def bores(self) -> list[Bore]:
        return [bore for bores in self.holes.values() for bore in bores]

    def _add_bore(self, key: str, attachment: Attachment) -> None:
        """A pin needs a wall, so the elements at its bore are solid."""
        name, rim = str(attachment.region), self._shares(key, attachment) * self.live
        self._place(key, attachment, rim)
        if name in self.holes:
            return
        for other, bores in self.holes.items():
            if any(rim[tuple(bore.nodes.T)].any() for bore in bores):
                raise InputError(f"The pins in regions.{other} and regions.{name} have no wall between them.")
        region, cases = self.problem.regions[name], len(self.forces)
        self.holes[name] = bores_in(key, region, self.covered[name], self.void, self.grid, cases)
        self.solid |= self._mirrored(elements_of(rim > 0)) & ~self.void

    def _mirrored(self, elements: np.ndarray) -> np.ndarray:
        """With their images under the part's symmetry."""
        return mirror_mean(elements, self.problem.manufacturing.symmetry) > 0

    def _symmetric(self, region: np.ndarray) -> np.ndarray:
        """Regions must be symmetric already, but for the elements that their edges cut."""
        whole = self._mirrored(region)
        if (whole != region).any() and len(lacking := indices_of(whole & ~elements_of(nodes_of(region)))):
            place = place_text(self.grid.positions(lacking[len(lacking) // 2][None] + 0.5)[0])
            raise InputError(
                f"manufacturing.symmetry needs symmetric regions, and one has no mirror image at {place}. "
                "Add it there, or leave out the symmetry."
            )
        return whole

    def _filled(self, fill: str) -> np.ndarray:
        array = getattr(self.arrays, fill)
        filled = array.dense() != 0 if array else np.zeros(self.grid.shape, bool)
        for name, region in self.problem.all_regions.items():
            inside = self.covered[name]
            if not inside.any():
                raise InputError(f"regions.{name} covers no element: it lies outside the domain, or is too small.")
            if region.fill == fill:
                filled |= inside
        return filled

    def _spans(self, attachment: Attachment) -> np.ndarray:
        """From and to, along each axis."""
        return np.array([self.problem.domain.span(axis, getattr(attachment, axis)) for axis in self.grid.axes])

    def _shares(self, key: str, attachment: Attachment) -> np.ndarray:
        """Each node's part in a support or load, void or not."""
        if attachment.region is not None:
            inside = self.covered[attachment.region]
            rim = 1.0 * (nodes_of(inside) & nodes_of(~inside))
            return rim * self.live if self.grid.dim == 3 else rim  # a bore runs on through gaps, as in a clevis
        is_rounded = self.grid.dim == 3 and self.problem.domain.outline is not None
        lines, along = [], _load_shares if isinstance(attachment, Load) else _held_nodes
        for axis, span, count in zip(self.grid.axes, self._spans(attachment), self.grid.shape[::-1], strict=True):
            least, greatest = self.problem.domain.span(axis, None)
            slack = (STL_SLACK if is_rounded else SLACK) * self.grid.element_size
            if span[0] < least - slack or span[1] > greatest + slack:
                raise InputError(
                    f"{key} lies outside the domain: {axis} = {getattr(attachment, axis)}, and {axis} runs from "
                    f"{least:g} to {greatest:g}."
                )
            ends = self.grid.steps(span, axis).clip(0, count)
            start, end = np.where(is_rounded & (abs(ends - ends.round()) < STL_SLACK), ends.round(), ends)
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
        elif (spans[:, 0] == spans[:, 1]).sum() == 2:  # in a solid, a line is as singular as a point
            self.points += list(self.grid.positions(self.nodes[key]))

    def _hold(self, name: str, held: np.ndarray) -> None:
        self.free &= ~held
        self.held[name] = np.flatnonzero(held)

    def add_support(self, name: str, support: Support) -> None:
        key = f"supports.{name}"
        if self.problem.is_pin(support):
            for bore in self.holes[str(support.region)]:
                bore.hold(key, support.fix)
            return
        shares = self._shares(key, support) * self.live
        self._place(key, support, shares)
        self._hold(name, np.stack([(shares > 0) & (axis in support.fix) for axis in self.grid.axes]))
        slack, place = SLACK * self.grid.element_size, self.grid.positions(self.nodes[key][:1])[0]
        for axis, (start, end), at in zip(self.grid.axes, self._spans(support), place, strict=True):
            is_on_edge = start == end and start in self.problem.domain.span(axis, None)
            if not (start - slack <= at <= end + slack or is_on_edge):
                self.notes.append(f"{key} lies between nodes at {axis} = {(start + end) / 2:g}, so it acts at {at:g}")

    def _on_the_part(self, key: str, load: Load) -> np.ndarray:
        """The load's shares, without those of nodes that touch only void."""
        asked = self._shares(key, load)
        shares, rounding = asked * self.live, (1 + SLACK) * asked.max()
        self._place(key, load, shares)
        if load.over_void == "refuse" and asked.sum() - shares.sum() > rounding:
            # An edge may run between two rows of nodes. Then the row on the part takes the other's shares.
            across = tuple(np.flatnonzero(np.ptp(self._spans(load), axis=1)[::-1] == 0))
            kept = shares.sum(across, keepdims=True)
            shares = shares * asked.sum(across, keepdims=True) / np.where(kept > 0, kept, 1)
        if (lost := asked.sum() - shares.sum()) > rounding:
            overhang = f"{lost / asked.sum():.0%} of {key} lies over void"
            if load.over_void == "refuse":
                raise InputError(
                    f'{overhang}. Give it ranges that lie on the part, or set {key}.over_void = "skip" to put the '
                    "whole force on the rest."
                )
            self.notes.append(f"{overhang}, so the rest carries the whole force")
        return shares

    def add_load(self, key: str, load: Load) -> None:
        case, direction = (
            self.problem.case_names.index(load.case),
            load.direction(self.grid.dim) * self.grid.signs.ravel(),
        )
        if self.problem.is_pin(load):
            for bore in self.holes[str(load.region)]:
                bore.load(key, case, load.total * direction)
            acts = np.delete(direction, list(bore.holders)).any()
        else:
            shares, nodes = self._on_the_part(key, load), (slice(None), *self.nodes[key].T)
            force = direction[:, None] * shares[nodes[1:]] / shares.sum()
            self.forces[case][nodes] += load.total * force
            acts = (force * self.free[nodes]).any()
        if not acts:
            raise InputError(f"{key} acts only in a direction that a support holds, so it loads nothing.")

    def add_lone_nodes(self, marked: np.ndarray) -> None:
        """In an array of supports or loads, a node with no marked neighbour is a point. In 3D, so is one of a line."""
        from scipy import ndimage

        neighbours = ndimage.correlate(marked.astype(int), np.ones((3,) * marked.ndim), mode="constant")
        self.points += list(self.grid.positions(indices_of(marked & (neighbours <= 3 ** (marked.ndim - 2)))))

    def add_supports(self) -> None:
        if self.arrays.supports:
            self._hold("supports", np.moveaxis(self.arrays.supports.dense() != 0, -1, 0) & self.live)
            self.add_lone_nodes(np.asarray(~self.free.all(axis=0)))
            return
        for name, support in self.problem.supports.items():
            self.add_support(name, support)

    def add_loads(self) -> None:
        if self.arrays.load:
            self.forces = np.moveaxis(self.arrays.load.dense(), -1, 1) * self.grid.signs
            if (self.forces * ~self.live).any():
                raise InputError("The load acts on nodes that touch only void. Move it onto the part.")
            self.add_lone_nodes(np.asarray((self.forces * self.free).any(axis=(0, 1))))
        elif any(load.total for load in self.problem.loads.values()):
            for name, load in self.problem.loads.items():
                self.add_load(f"loads.{name}", load)
        elif not self.element_weight.any():
            raise InputError("There is no load. Add a [loads.NAME] table with a magnitude other than 0.")
        on_pins = [np.delete(bore.loads, list(bore.holders), axis=1).any() for bore in self.bores]
        if not (any(on_pins) or self.element_weight.any() or (self.forces * self.free).any()):
            raise InputError("There is no load: the loads cancel each other, or supports hold them.")

    def _holds(self) -> tuple[Hold, ...]:
        holders = {(pin, at): name for pin, bore in enumerate(self.bores) for at, name in bore.holders.items()}
        return tuple(
            Hold(self.held.get(name, np.zeros(0, int)), tuple(at for at in holders if holders[at] == name))
            for name in self.problem.support_names
        )

    def statics(self) -> Statics | None:
        """Also checks that the part is held, and anchors it where only pins hold it."""
        if not any(bore.holders for bore in self.bores) and (motion := free_motion(~self.free)):
            raise InputError(f"The supports leave a rigid-body motion: the part can {motion}. Add a support.")
        if not self.bores:
            return None
        statics = Statics(self.bores, ~self.free)
        statics.refuse_mechanism(
            self.forces + weight_on_nodes(1.0 * ~self.void[None], self.element_weight[None])[0], self.problem.case_names
        )
        for anchor in statics.anchors:
            self.free[anchor] = False
        return statics

    def mesh(self) -> Mesh:
        at, statics = np.flatnonzero(self.forces != 0), self.statics()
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
            element_weight=self.element_weight if self.element_weight.any() else None,
            holds=self._holds(),
            pins=statics.pins() if statics else None,
            swings=statics is not None and statics.swings.size > 0,
            notes=tuple(self.notes),
        )

    def refuse_cut(self, loaded: np.ndarray) -> None:
        """Each loaded piece needs its own supports. Statics treats the part as one, so pins must share a piece."""
        from scipy import ndimage

        pieces, _ = ndimage.label(~self.void)
        pinned = np.zeros_like(loaded)
        for bore in self.bores:
            pinned[tuple(bore.nodes.T)] |= bool(bore.holders)
        numbers = np.unique(pieces[elements_of(loaded | pinned) & ~self.void])
        if pinned.any() and len(numbers) > 1:
            raise InputError("Void regions cut the part into pieces, so that its pins do not hold all of it.")
        for number in numbers:
            if motion := free_motion(~self.free & nodes_of(pieces == number)):
                raise InputError(f"Void regions cut a loaded piece off from its supports: it can {motion}.")


def lay(problem: Description, with_loads: bool) -> Mesh:
    """Raises `InputError` if the problem is ill-posed."""
    builder = _Builder(problem)
    builder.add_supports()
    if with_loads:
        builder.add_loads()
    mesh = builder.mesh()
    if mesh.void.any():
        builder.refuse_cut(mesh.loaded if mesh.element_weight is None else builder.live)
    return mesh
