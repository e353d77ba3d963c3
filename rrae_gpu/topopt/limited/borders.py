"""What the grid misses at the bores and inner corners of a part's space, as measured on the solid part."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from rrae_gpu.cad.as_made import examine
from rrae_gpu.cad.outline import outline
from rrae_gpu.config import Config
from rrae_gpu.problem.loops import shape_of
from rrae_gpu.topopt.jobs import Job
from rrae_gpu.topopt.limited.edges import Edge

HOLLOW = 0.02  # the curvature, for each element of length, from which a border counts
MATTERS = 0.3  # of the largest stress on such borders
SAFETY, LEAST_SHARE = 0.92, 0.2
SOLID_SHARE = 0.58  # everywhere in 3D, for the check's margin and for what a surface bears beyond its elements' mean


def border_shares(job: Job, stress: np.ndarray) -> np.ndarray:
    """For each case and element, the share of the limit that the grid may use, so that the outline meets it there.

    `stress` is the solid part's on the grid, as a share of the limit.
    """
    problem, shares = job.problem, np.ones(stress.shape)
    if not (job.limits.peak_stress and job.limits.as_made):
        return shares
    if problem.domain.dim == 3:
        return SOLID_SHARE * shares
    if not problem.mesh.void.any():
        return shares
    drawn = outline(problem, 1.0 * ~problem.mesh.void)
    if (settled := examine(Config(problem=problem), drawn)[1]) is None:
        return shares
    edge, nodes = Edge(problem, shape_of(drawn.loops)), settled.body.mesh.boundary_nodes()
    is_hollow = edge.curvatures()[edge.tree.query(settled.field.nodes[nodes])[1]] < -HOLLOW
    nodes = nodes[is_hollow & (settled.shares[nodes] == 1)]
    rows, columns = problem.grid.elements_at(settled.field.nodes[nodes])
    for own, as_made, on_grid in zip(shares, settled.field.stress[:, nodes], stress, strict=False):
        matters = as_made > MATTERS * as_made.max(initial=0)
        nearby = ndimage.maximum_filter(on_grid, 5)[rows[matters], columns[matters]] * job.limits.peak_stress
        np.minimum.at(own, (rows[matters], columns[matters]), SAFETY * nearby / as_made[matters])
    return ndimage.minimum_filter(shares, (1, 3, 3)).clip(LEAST_SHARE, 1)
