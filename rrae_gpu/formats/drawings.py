"""An outline as SVG, DXF or an extruded STL, to scale."""

from __future__ import annotations

import math
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import shapely

from rrae_gpu.formats.arcs import Loop, loops
from rrae_gpu.problem.definition import Problem

# Millimetres in each unit, and its number in a DXF header.
UNITS = {
    "um": (1e-3, 13),
    "mm": (1.0, 4),
    "cm": (10.0, 5),
    "m": (1000.0, 6),
    "in": (25.4, 1),
    "inch": (25.4, 1),
    "ft": (304.8, 2),
}


def _path_data(loop: Loop, height: float) -> str:
    """SVG's y points down, which also turns each arc's direction round."""
    steps = [f"M{loop.vertices[0, 0]:.9g} {height - loop.vertices[0, 1]:.9g}"]
    for (x, y, bulge), (to_x, to_y, _) in zip(loop.vertices, np.roll(loop.vertices, -1, axis=0), strict=True):
        radius = math.hypot(to_x - x, to_y - y) * (1 + bulge**2) / (4 * abs(bulge)) if bulge else 0
        steps.append(
            (f"A{radius:.9g} {radius:.9g} 0 0 {int(bulge < 0)} " if bulge else "L") + f"{to_x:.9g} {height - to_y:.9g}"
        )
    return " ".join(steps) + " Z"


def write_svg(path: Path, problem: Problem, part: shapely.MultiPolygon) -> None:
    (width, height), unit = problem.domain.size, UNITS.get(problem.domain.units.lower())
    size = {
        name: f"{length * unit[0]:.9g}mm" if unit else f"{length:.9g}"
        for name, length in (("width", width), ("height", height))
    }
    root = ElementTree.Element(
        "svg", {"xmlns": "http://www.w3.org/2000/svg", **size, "viewBox": f"0 0 {width:.9g} {height:.9g}"}
    )
    data = " ".join(_path_data(loop, height) for loop in loops(problem, part))
    ElementTree.SubElement(root, "path", {"d": data, "fill": "black", "fill-rule": "evenodd"})
    ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)


def write_dxf(path: Path, problem: Problem, part: shapely.MultiPolygon) -> None:
    from ezdxf.filemanagement import new

    drawing = new(units=UNITS.get(problem.domain.units.lower(), (0, 0))[1])
    for loop in loops(problem, part):
        if loop.circle:
            drawing.modelspace().add_circle(loop.circle[:2], loop.circle[2])
        else:
            drawing.modelspace().add_lwpolyline(loop.vertices.tolist(), format="xyb", close=True)
    drawing.saveas(path)


def write_stl(path: Path, problem: Problem, part: shapely.MultiPolygon) -> None:
    """STL stores float32 corners, so the outline is first snapped to a grid that float32 can tell apart."""
    from trimesh.creation import extrude_triangulation

    grid = 2.0 ** math.floor(math.log2(max(problem.domain.size)) - 21)
    # Rings that touch in a point would share an edge between four faces. A hair's erosion parts them.
    parted = shapely.set_precision(part.buffer(-4 * grid, join_style="mitre"), grid)
    triangles = shapely.orient_polygons(shapely.get_parts(shapely.constrained_delaunay_triangles(parted)))
    corners = shapely.get_coordinates(triangles).reshape(-1, 4, 2)[:, :3].reshape(-1, 2)
    vertices, faces = np.unique(corners, axis=0, return_inverse=True)
    extrude_triangulation(vertices, faces.reshape(-1, 3), problem.domain.thickness, process=False).export(path)


WRITERS = {".svg": write_svg, ".dxf": write_dxf, ".stl": write_stl}
