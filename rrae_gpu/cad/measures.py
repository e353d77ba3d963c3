"""What a shape asks of the workshop: its thinnest member, and its inner corners."""

from __future__ import annotations

import math

import numpy as np
import shapely

from rrae_gpu.cad.arcs import as_complex
from rrae_gpu.problem.loops import Loops

SHARP = math.radians(4)  # a slighter kink is within the accuracy of a drawing


def thinnest_member(part: shapely.Geometry, element_size: float) -> float:
    """The smallest width at which eroding the part breaks a member or removes a piece."""
    part = part.simplify(0.01 * element_size)

    def topology(width: float) -> tuple[int, int]:
        pieces = shapely.get_parts(part.buffer(-width / 2, quad_segs=4))
        pieces = pieces[shapely.area(pieces) > 0]
        return len(pieces), int(shapely.get_num_interior_rings(pieces).sum())

    if part.is_empty:
        return 0.0
    intact, low, high = topology(0), 0.0, element_size / 4
    while topology(high) == intact:
        low, high = high, 1.3 * high
    for _ in range(6):
        middle = (low + high) / 2
        low, high = (middle, high) if topology(middle) == intact else (low, middle)
    return high


def thinner_than(part: shapely.Geometry, width: float) -> shapely.Geometry:
    """What no disc of this width reaches within the part, without the tips of its corners."""
    part = part.simplify(0.002 * width)
    thin = shapely.get_parts(part.difference(part.buffer(-width / 2).buffer(1.01 * width / 2)))
    return shapely.union_all(thin[shapely.area(thin) > (width / 2) ** 2])


def facets(part: shapely.Geometry, longest: float) -> tuple[np.ndarray, np.ndarray]:
    """The middle of each stretch of the outline, and its outward normal times its length."""
    rings = shapely.get_rings(shapely.get_parts(shapely.orient_polygons(part.segmentize(longest))))
    points, ring = shapely.get_coordinates(rings, return_index=True)
    steps = np.diff(points, axis=0)[np.diff(ring) == 0]
    return points[:-1][np.diff(ring) == 0] + steps / 2, steps[:, ::-1] * (1, -1)


def inner_radii(loops: Loops, part: shapely.Geometry, element_size: float) -> np.ndarray:
    """Rows of x, y and radius: the concave arcs of `part`, and with a radius of zero its sharp inner corners."""
    found = [np.zeros((0, 3))]
    shapely.prepare(part)
    for loop in map(np.array, loops):
        starts, half_turns = as_complex(loop), 2 * np.arctan(loop[:, 2])
        chords = np.roll(starts, -1) - starts
        middles, longest = starts + chords * (1 - 1j * loop[:, 2]) / 2, abs(chords).argmax()
        probe = middles[longest] + 1e-3j * min(element_size, abs(chords[longest])) * np.sign(chords[longest])
        if not shapely.dwithin(part, shapely.Point(probe.real, probe.imag), 2e-3 * element_size):
            continue
        side = 1 if shapely.contains_xy(part, probe.real, probe.imag) else -1  # 1 with material on the left
        kinks = np.angle(chords * np.exp(-1j * half_turns) * np.roll(chords * np.exp(1j * half_turns), 1).conj())
        corners = starts[(side * kinks < -SHARP) & (side * kinks > SHARP - math.pi)]  # a cusp of material is outer
        is_concave = side * half_turns < -SHARP / 2
        radii = abs(chords[is_concave] / (2 * np.sin(half_turns[is_concave])))
        found.append(np.column_stack([corners.real, corners.imag, np.zeros(len(corners))]))
        found.append(np.column_stack([middles[is_concave].real, middles[is_concave].imag, radii]))
    return np.concatenate(found)
