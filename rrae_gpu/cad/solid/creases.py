"""Sharp inner edges, as where a part wraps round a void box. Elasticity has no finite stress there.

It rises as a power of the distance, so a grid that reads it says more about its own size than about the part.
"""

from __future__ import annotations

import numpy as np
import trimesh
from scipy.spatial import KDTree

from rrae_gpu.problem.surfaces import Triangles

# Williams' exponents, by the angle in degrees through which the surface turns. Under the first, it counts as a curve.
TURNS, EXPONENTS = (35, 60, 90, 180), (0.28, 0.38, 0.46, 0.5)
CLOSER = 4  # times as close to the edge as the grid reads
SPACING, REACH, FEWEST = 0.2, 0.7, 4  # points along the edges, in elements; fewer within reach are only a nick
SLIVER = 0.005  # elements: the normal of a thinner triangle is mostly rounding


def crease_factors(triangles: Triangles, places: np.ndarray, size: float) -> np.ndarray:
    """By how much the stress at each place would rise closer to a sharp inner edge. It is 1 away from those."""
    mesh = trimesh.Trimesh(triangles.vertices, triangles.faces, process=False)
    turns, corners = np.degrees(mesh.face_adjacency_angles), triangles.vertices[mesh.face_adjacency_edges.T]
    lengths = np.linalg.norm(corners[1] - corners[0], axis=1)
    has_normals = 2 * mesh.area_faces[mesh.face_adjacency].min(axis=1) > SLIVER * size * lengths
    is_sharp = (turns > TURNS[0]) & ~mesh.face_adjacency_convex & has_normals
    if not is_sharp.any():
        return np.ones(len(places))
    (starts, ends), lengths = corners[:, is_sharp], lengths[is_sharp]
    reached = np.cumsum(lengths)
    along = np.arange(0, reached[-1], SPACING * size)
    edge = np.searchsorted(reached, along, "right")
    points = ends[edge] + ((reached[edge] - along) / lengths[edge])[:, None] * (starts - ends)[edge]
    nearest = KDTree(points).query(places, FEWEST, distance_upper_bound=REACH * size)[1]
    exponents = np.append(np.interp(turns[is_sharp][edge], TURNS, EXPONENTS), 0)  # the last is for no neighbour
    return CLOSER ** exponents[nearest].min(axis=1)
