"""Reads and writes a solid's surface. An STL file has no unit, so its numbers are in the config's."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from rrae_gpu.errors import InputError
from rrae_gpu.formats.files import reading
from rrae_gpu.problem.surfaces import MOST_TRIANGLES, Triangles

MOST_BYTES = 300_000_000


def read_stl(path: Path) -> Triangles:
    """Binary or text. Faces that point inward are turned round."""
    import trimesh

    with reading(path):
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"{path} is past the limit of {MOST_BYTES // 10**6} MB. Export it more coarsely.")
        corners = trimesh.load_mesh(path, "stl", process=False).triangles
        if not len(corners) or not np.isfinite(corners).all():
            raise ValueError("it holds no triangles with finite corners")
    if len(corners) > MOST_TRIANGLES:
        raise InputError(f"{path} is past the limit of {MOST_TRIANGLES:,} triangles. Export it more coarsely.")
    vertices, faces = np.unique(corners.astype(np.float32).reshape(-1, 3) + 0, axis=0, return_inverse=True)
    faces = faces.reshape(-1, 3)
    mesh = trimesh.Trimesh(vertices, faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)], process=False)
    edges, counts = np.unique(mesh.edges_sorted @ (len(vertices), 1), return_counts=True)
    if not len(edges) or (counts % 2).any():
        place = vertices[edges[(counts % 2).argmax()] // len(vertices)] if len(edges) else vertices[0]
        raise InputError(
            "{} is not a closed surface: it is open at ({:g}, {:g}, {:g}). Export a solid body.".format(path, *place)
        )
    if not mesh.is_winding_consistent:
        trimesh.repair.fix_normals(mesh, multibody=True)
    found = Triangles(np.array(mesh.vertices), np.array(mesh.faces))
    if found.volume == 0:
        raise InputError(f"{path} encloses no volume. Export a solid body.")
    return found if found.volume > 0 else Triangles(found.vertices, found.faces[:, ::-1])


def write_stl(path: Path, triangles: Triangles) -> None:
    import trimesh

    trimesh.Trimesh(triangles.vertices, triangles.faces, process=False).export(path, "stl")
