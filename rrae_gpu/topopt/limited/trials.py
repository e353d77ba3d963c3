"""A 2D design with its solved outline, and its limits as linear constraints on moves of its edge."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from rrae_gpu.cad.as_made import examine, probe_shares
from rrae_gpu.cad.outline import Outline, outline
from rrae_gpu.cad.sensitivity import Sensitivity
from rrae_gpu.cad.settling import Settled
from rrae_gpu.config import Config
from rrae_gpu.fem.figures import assess
from rrae_gpu.outcomes import usage
from rrae_gpu.problem.loops import shape_of
from rrae_gpu.problem.qoi import clearance
from rrae_gpu.solvers.backend import Backend
from rrae_gpu.topopt.jobs import as_stored
from rrae_gpu.topopt.limited.attempts import Attempt
from rrae_gpu.topopt.limited.edges import Edge

NEAR = 0.5  # of a limit: a lower stress cannot reach it in one move
MOST_ROWS = 2000  # for each load case
GRID_MARGIN = 1.01  # the grid's stress follows the outline's only roughly
Rows = tuple[np.ndarray, np.ndarray]  # shares of limits, and the derivatives of their logarithms


@dataclass(frozen=True)
class Trial(Attempt):
    stress: np.ndarray  # on the grid
    drawn: Outline
    settled: Settled | None  # None if the outline is broken

    @classmethod
    def of(cls, config: Config, density: np.ndarray, backend: Backend) -> Trial:
        density = as_stored(density)
        result, drawn = assess([config], density[None], backend), outline(config.problem, density)
        made, settled = examine(config, drawn)
        return cls(config, density, result.outcomes[0], made, result.von_mises[0], drawn, settled)

    @cached_property
    def edge(self) -> Edge:
        return Edge(self.config.problem, shape_of(self.drawn.loops))


class Constraints:
    """Of a trial whose outline is whole."""

    def __init__(self, trial: Trial, settled: Settled) -> None:
        self.trial, self.settled, self.field, self.problem = trial, settled, settled.field, trial.config.problem
        self.elements = self.problem.grid.elements_at(self.field.nodes)

    @cached_property
    def stress(self) -> np.ndarray:
        """`(cases, nodes)`, as shares of the limit. The nearest node also answers for each element of the grid."""
        trial, field, peak, limit = self.trial, self.field, self.settled.peaks[-1], self.trial.config.limits.peak_stress
        if limit is None:
            return np.zeros(field.stress.shape)
        tree, stress = KDTree(field.nodes), field.stress * self.settled.shares
        stress[peak.case, tree.query(peak.location)[1]] = peak.stress
        stress *= usage(trial.as_made, "peak_stress", limit) / peak.stress
        on_grid = GRID_MARGIN * (trial.stress * (clearance(self.problem) > 0)).ravel() / limit
        nodes = tree.query(trial.edge.centres[on_grid > NEAR])[1]
        np.maximum.at(stress, (field.stress[:, nodes].argmax(axis=0), nodes), on_grid[on_grid > NEAR])
        return stress

    def _sensitivity(self, moves: sparse.csr_array) -> Sensitivity:
        edge = self.trial.edge
        nearest = edge.tree.query(self.field.nodes)[1]
        outward = edge.size * edge.normals[nearest]
        motions = [sparse.diags_array(own) @ moves[nearest] for own in (outward.real, outward.imag)]
        return Sensitivity(self.settled.body, self.field, motions)

    def _hottest(self, stress: np.ndarray) -> np.ndarray:
        """One node in each element of the grid."""
        order = np.argsort(-stress)
        firsts = np.unique(np.ravel_multi_index(self.elements, self.problem.shape)[order], return_index=True)[1]
        nodes = order[np.sort(firsts)][:MOST_ROWS]
        return nodes[stress[nodes] > NEAR]

    def _displacement(self, name: str, case: int, change: np.ndarray) -> Rows:
        moved = self.field.displacement[case]
        if point := self.trial.config.limits.point:
            shares = probe_shares(self.problem, self.field, point)
            moved, change = (shares @ moved)[None], (shares @ change)[:, None]
        else:  # some of the fifth that move most
            nodes = np.argsort(-(moved * moved).sum(axis=1))[: len(moved) // 5 : max(1, len(moved) // 500)]
            moved, change = moved[nodes], change[:, nodes]
        squares = (moved * moved).sum(axis=1).clip(1e-300)
        values = np.sqrt(squares) / self.trial.as_made[name] * self.trial.usages[name]
        return values, np.einsum("nd,dnp->np", moved, change) / squares[:, None]

    def linearised(self, moves: sparse.csr_array, margins: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The `Rows` of all limits, and the area that each move adds. `margins` raise the stress on each element."""
        trial, sensitivity, of_work = self.trial, self._sensitivity(moves), np.zeros(moves.shape[1])
        rows: list[Rows] = [(np.zeros(0), np.zeros((0, moves.shape[1])))]
        for case, stress in enumerate(self.stress * (1 + margins[self.elements])):
            change, work = sensitivity.of_case(case)
            of_work += self.problem.mesh.weights[case] * work
            if len(nodes := self._hottest(stress)):
                rows.append((stress[nodes], sensitivity.of_stress(case, change, nodes)))
            for name in trial.usages.keys() & {"max_displacement", "displacement_at"}:
                rows += [self._displacement(name, case, change)] if trial.as_made[name] else []
        if "compliance" in trial.usages:
            rows.append((np.array([trial.usages["compliance"]]), of_work[None] / trial.as_made["compliance"]))
        values, slopes = map(np.concatenate, zip(*rows, strict=True))
        return values, slopes, sensitivity.area
