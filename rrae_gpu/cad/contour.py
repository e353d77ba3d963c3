"""The smooth 0.5 contour of values on a grid, as polygons in the user's units."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import Any

import contourpy
import numpy as np
import shapely
from scipy import ndimage

from rrae_gpu.problem.domain import Domain

SAMPLES = 32  # points for each cell of a line's length, while it is smoothed
BLURS, LAST_BLUR = (1.5, 2.5), 0.7  # cells; the first two for graded edges, and for staircases of black and white
MOST_SHIFT = 0.4  # cells
KEPT_TURN, KEPT_LENGTH = math.radians(0.6), 0.5  # between the points that are kept: an angle, or cells


def _blurred(points: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian blur round a closed line, with a second pass that gives back what the first one shrinks."""
    gain = ndimage.fourier_gaussian(np.ones(len(points)), sigma)
    return np.fft.ifft(np.fft.fft(points) * gain * (2 - gain))


def _ironed(line: np.ndarray, size: float, blur: float, is_closed: bool) -> np.ndarray:
    """Iron the cells' staircase out of a line. No point moves by much over MOST_SHIFT, and open ends stay."""
    along = np.append(0, np.hypot(*np.diff(line, axis=0).T).cumsum())
    count = max(64, math.ceil(SAMPLES * along[-1] / size))
    points = np.interp(np.linspace(0, along[-1], count + 1), along, line[:, 0] + 1j * line[:, 1])
    chord = np.linspace(points[0], points[-1], count + 1)
    # An open line is mirrored through its ends, so that a straight one stays straight.
    wave = points[:-1] - chord[:-1] if is_closed else np.append(points - chord, (chord - points)[-2:0:-1])
    step = _blurred(wave, min(blur * SAMPLES, count / 12)) - wave
    step *= MOST_SHIFT * size / np.maximum(abs(step), MOST_SHIFT * size)
    wave = _blurred(wave + step, min(LAST_BLUR * SAMPLES, count / 12))
    points = chord + np.append(wave, wave[0])[: count + 1]
    steps = np.diff(points)
    effort = np.maximum(abs(np.angle(steps[1:] * steps[:-1].conj())) / KEPT_TURN, 1 / (KEPT_LENGTH * SAMPLES))
    is_kept = np.concatenate([[True], np.diff(np.floor(effort.cumsum()), prepend=0) > 0, [not is_closed]])
    return np.column_stack([points.real, points.imag])[is_kept]


def _smoothed(ring: np.ndarray, domain: Domain, size: float, blur: float) -> np.ndarray:
    """Smooth a ring between its contacts with the domain's edges. Smoothing the density would erase thin members."""
    least, greatest = domain.bounds
    contacts = np.flatnonzero(np.minimum(ring - least, greatest - ring)[:-1].min(axis=1) < 1e-6 * size)
    if not len(contacts):
        return _ironed(ring, size, blur, is_closed=True)
    twice = np.concatenate([ring[:-1], ring])
    parts = []
    for start, end in pairwise([*contacts, contacts[0] + len(ring) - 1]):
        line = twice[start : end + 1]
        parts.append(line[:1])
        if len(line) > 2:
            parts.append(_ironed(line, size, blur, is_closed=False)[1:-1])
    return np.concatenate(parts)


def _blur_for(values: np.ndarray) -> float:
    """Grey cells tell where the edge runs within them, so a graded edge needs less smoothing than a staircase."""
    jumps = np.concatenate([abs(np.diff(values, axis=axis))[np.diff(values > 0.5, axis=axis)] for axis in (0, 1)])
    return float(np.interp((jumps > 0.9).sum() / max(1, len(jumps)), (0.3, 0.7), BLURS))


def contour(values: np.ndarray, domain: Domain) -> shapely.Geometry:
    """Where a smooth interpolant of cell values, stretched over the domain, is above 0.5."""
    zoom = 4 if values.size <= 250_000 else 1
    fine = np.pad(ndimage.zoom(values[::-1], zoom, order=3, mode="nearest", grid_mode=True), 1, mode="edge")
    axes = []
    for count, first, length, (least, greatest) in zip(
        fine.shape[::-1], domain.grid.origin, domain.size, domain.bounds.T, strict=True
    ):
        centres = first + (np.arange(count - 2) + 0.5) / (count - 2) * length
        axes.append(np.concatenate([[least], centres.clip(least, greatest), [greatest]]))
    filled: Any = contourpy.contour_generator(axes[0], axes[1], fine, fill_type="OuterOffset").filled(0.5, np.inf)
    size, blur = domain.size[0] / values.shape[1], _blur_for(values)
    rings = [
        [_smoothed(ring, domain, size, blur) for ring in np.split(outer, cuts[1:-1])]
        for outer, cuts in zip(*filled, strict=True)
    ]
    polygons = [shapely.Polygon(ring[0], ring[1:]) for ring in rings]
    whole = shapely.union_all(shapely.make_valid(polygons, method="structure", keep_collapsed=False))
    return whole.simplify(1e-7 * domain.element_size)
