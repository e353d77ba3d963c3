"""Stiffness and strength from a nominal stress-strain curve, after ASTM E111 and the offset method of ASTM E8."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from rrae_gpu.errors import InputError

OFFSET = 0.002
LEVELS = 36  # a stretch starts and ends at one of this many steps of stress
NARROWEST = 6  # steps in a stretch: a sixth of the range, as in test machines' automatic modulus
CONFIDENCE = 0.9995  # one-sided, of the bound by which stretches are compared
FROM_REST = 0.01  # of the top of the elastic range: a curve that starts below it has no preload


@dataclass(frozen=True)
class Line:
    """stress = modulus (strain - origin), fitted to the points from `first` to `last`."""

    modulus: float
    origin: float
    error: float  # the standard error of the modulus
    first: int
    last: int


def _fit(strain: np.ndarray, stress: np.ndarray, first: int, last: int) -> Line | None:
    """Least squares, with the points' order as the instrument: noise in the strain then leaves the slope unbiased."""
    x, y = strain[first : last + 1], stress[first : last + 1]
    order = np.arange(len(x)) - (len(x) - 1) / 2
    if order @ x <= 0 or order @ y <= 0:
        return None
    modulus = (order @ y) / (order @ x)
    origin = x.mean() - y.mean() / modulus
    residual = y - modulus * (x - origin)
    error = np.sqrt(residual @ residual / max(1, len(x) - 2) * (order @ order)) / (order @ x)
    return Line(float(modulus), float(origin), float(error), first, last)


def _linear_part(strain: np.ndarray, stress: np.ndarray, top: float) -> Line:
    """The stretch below the stress `top` that is steepest beyond doubt. A toe and yielding are both flatter."""
    from scipy.special import stdtrit

    # A point's place is its rank in stress, which noise shifts much less than the first crossing of a level.
    ranked = np.sort(stress)
    ends = np.searchsorted(ranked, np.linspace(ranked[0], top, LEVELS + 1), side="right").clip(1, None) - 1
    stretches = {(int(ends[a]), int(ends[b])) for a, b in combinations(range(LEVELS + 1), 2) if b - a >= NARROWEST}
    lines = [line for first, last in sorted(stretches) if last > first and (line := _fit(strain, stress, first, last))]
    if not lines:
        raise InputError("the curve has no rising elastic part")
    fewest = max(2, min(5, (ends[-1] + 1) // 2))  # a handful of points is a curve drawn through its corners
    lines = [line for line in lines if line.last - line.first + 1 >= fewest] or lines
    return max(
        lines, key=lambda line: line.modulus - stdtrit(max(1, line.last - line.first - 1), CONFIDENCE) * line.error
    )


def _tangent_at_rest(strain: np.ndarray, stress: np.ndarray, line: Line, top: float) -> Line:
    """A curve that bends from its very origin has no linear part, so its modulus is the initial tangent."""
    if line.first > 0 or abs(stress[0]) > FROM_REST * top or len(np.unique(strain[: line.last + 1])) < 5:
        return line
    (curvature, slope, _), covariance = np.polyfit(
        strain[: line.last + 1] - strain[0], stress[: line.last + 1], 2, cov=True
    )
    if curvature < -10 * np.sqrt(covariance[0, 0]):
        return Line(float(slope), float(strain[0] - stress[0] / slope), line.error, line.first, line.last)
    return line


def _offset_stress(strain: np.ndarray, stress: np.ndarray, line: Line) -> float | None:
    """Where the curve first crosses the line that lies 0.2% to the right of the elastic one."""
    above = (stress - line.modulus * (strain - line.origin - OFFSET))[line.first :]
    crossings = np.flatnonzero((above[:-1] > 0) & (above[1:] <= 0))
    if not len(crossings):
        return None
    pair = np.array([crossings[0] + 1, crossings[0]])
    return float(np.interp(0, above[pair], stress[line.first + pair]))


def _true_curve(strain: np.ndarray, stress: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With loading counted positive, up to the largest strain."""
    stress = stress * np.sign(stress[abs(stress).argmax()]) * (1 + strain)
    strain = np.log1p(strain)
    strain = strain * np.sign(strain[stress.argmax()] - strain[0])
    end = int(strain.argmax()) + 1
    return strain[:end], stress[:end]


def reduce_curve(strain: np.ndarray, stress: np.ndarray) -> tuple[float, float]:
    """Young's modulus and the 0.2% offset strength of the true curve.

    True stress is s (1 + e) and logarithmic strain is ln(1 + e), so a compression test needs its negative
    strains. The modulus is the slope of the linear part, wherever that starts: a preload or a toe only moves the
    strain's origin, from which the offset is then measured.
    """
    strain, stress = np.asarray(strain, float), np.asarray(stress, float)
    if strain.ndim != 1 or strain.shape != stress.shape or len(strain) < 3 or not np.isfinite([strain, stress]).all():
        raise InputError("a curve needs at least three points, each with a finite strain and stress")
    if not np.ptp(strain) or abs(strain).max() >= 1:
        raise InputError("the curve's strains must be fractions between -1 and 1, not percentages, and not all equal")
    strain, stress = _true_curve(strain, stress)
    peak, top = int(stress.argmax()) + 1, stress.max()
    for _ in range(3):  # the elastic range and the strength depend on each other
        line = _linear_part(strain[:peak], stress[:peak], top)
        line = _tangent_at_rest(strain, stress, line, top)
        strength = _offset_stress(strain, stress, line)
        if strength is None:
            raise InputError("the curve never yields: it stays above the 0.2% offset line, so it has no strength")
        top = strength
    return line.modulus, top
