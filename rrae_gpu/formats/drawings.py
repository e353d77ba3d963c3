"""An outline as SVG, DXF or an extruded STL, to scale."""

from __future__ import annotations

import math
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import shapely

from rrae_gpu.problem.domain import Domain
from rrae_gpu.problem.loops import Loops, as_circle, shape_of
from rrae_gpu.problem.units import length_unit


def _path_data(loop: np.ndarray) -> str:
    """`loop` has its y turned down, as in SVG, which also turns each arc's direction round."""
    steps = [f"M{loop[0, 0]:.9g} {loop[0, 1]:.9g}"]
    for (x, y, bulge), (to_x, to_y, _) in zip(loop, np.roll(loop, -1, axis=0), strict=True):
        radius = math.hypot(to_x - x, to_y - y) * (1 + bulge**2) / (4 * abs(bulge)) if bulge else 0
        steps.append((f"A{radius:.9g} {radius:.9g} 0 0 {int(bulge < 0)} " if bulge else "L") + f"{to_x:.9g} {to_y:.9g}")
    return " ".join(steps) + " Z"


def write_svg(path: Path, domain: Domain, loops: Loops) -> None:
    (left, bottom), (right, top) = domain.bounds
    width, height, unit = right - left, top - bottom, length_unit(domain.units)
    size = {
        name: f"{length * unit.millimetres:.9g}mm" if unit else f"{length:.9g}"
        for name, length in (("width", width), ("height", height))
    }
    root = ElementTree.Element(
        "svg", {"xmlns": "http://www.w3.org/2000/svg", **size, "viewBox": f"0 0 {width:.9g} {height:.9g}"}
    )
    data = " ".join(_path_data(np.multiply(loop, (1, -1, 1)) + np.array([-left, top, 0])) for loop in loops)
    ElementTree.SubElement(root, "path", {"d": data, "fill": "black", "fill-rule": "evenodd"})
    ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)


def write_dxf(path: Path, domain: Domain, loops: Loops) -> None:
    from ezdxf.filemanagement import new

    unit = length_unit(domain.units)
    drawing = new(units=unit.dxf if unit else 0)
    for loop in loops:
        if circle := as_circle(loop):
            drawing.modelspace().add_circle(circle[:2], circle[2])
        else:
            drawing.modelspace().add_lwpolyline(loop, format="xyb", close=True)
    drawing.saveas(path)


def write_stl(path: Path, domain: Domain, loops: Loops) -> None:
    """STL stores float32 corners, so the outline is first snapped to a grid that float32 can tell apart."""
    from trimesh.creation import extrude_triangulation

    grid = 2.0 ** math.floor(math.log2(abs(domain.bounds).max()) - 21)
    # Rings that touch in a point would share an edge between four faces. A hair's erosion parts them.
    parted = shapely.set_precision(shape_of(loops).buffer(-4 * grid, join_style="mitre"), grid)
    triangles = shapely.orient_polygons(shapely.get_parts(shapely.constrained_delaunay_triangles(parted)))
    corners = shapely.get_coordinates(triangles).reshape(-1, 4, 2)[:, :3].reshape(-1, 2)
    vertices, faces = np.unique(corners, axis=0, return_inverse=True)
    extrude_triangulation(vertices, faces.reshape(-1, 3), domain.thickness, process=False).export(path)


WRITERS = {".svg": write_svg, ".dxf": write_dxf, ".stl": write_stl}
