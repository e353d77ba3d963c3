"""Stiffness and strength from a nominal stress-strain curve, after ASTM E111 and the offset method of ASTM E8."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from rrae_gpu.errors import InputError

OFFSET = 0.002
LEVELS = 36  # a stretch starts and ends at one of this many steps of stress
NARROWEST = 6  # steps in a stretch: a sixth of the range, as in test machines' automatic modulus
DOUBT = 3.0  # standard errors by which a stretch must be steeper to count as steeper
SAME_SLOPE = 0.002  # and the share of the slope
FROM_REST = 0.01  # of the top of the elastic range: a curve that starts below it has no preload
LONGEST_TOE = 0.05  # in strain
FRACTURED = 0.5  # of the largest stress


@dataclass(frozen=True)
class Curve:
    """With loading counted positive."""

    strain: np.ndarray
    stress: np.ndarray

    def __getitem__(self, points: slice) -> Curve:
        return Curve(self.strain[points], self.stress[points])


def _fits(curve: Curve, starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each stretch of points: the slope, the scatter about it, and the slope's error for a scatter of 1.

    This is least squares with the points' order as the instrument, so noise in the strain does not flatten it.
    """
    count, order = stops - starts, np.arange(len(curve.strain), dtype=float)

    def total(values: np.ndarray) -> np.ndarray:
        running = np.append(0, values.cumsum())
        return running[stops] - running[starts]

    def covariance(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return total(left * right) - total(left) * total(right) / count

    x, y = curve.strain - curve.strain[0], curve.stress - curve.stress[0]
    with np.errstate(all="ignore"):
        slope = covariance(order, y) / covariance(order, x)
        squares = covariance(y, y) - 2 * slope * covariance(x, y) + slope**2 * covariance(x, x)
        scatter = np.sqrt(squares.clip(0, None) / np.maximum(count - 2, 1))
        return slope, scatter, np.sqrt(covariance(order, order)) / covariance(order, x)


def _noise(curve: Curve, modulus: float) -> float:
    """The standard deviation of the points about the curve, in stress, from their second differences."""
    bends = np.diff(curve.stress - modulus * curve.strain, 2)
    return float(np.median(abs(bends)) / (0.6745 * 6**0.5)) if len(bends) > 4 else 0.0


def _linear_part(curve: Curve, top: float) -> slice:
    """The best-defined stretch below the stress `top` that no other is steeper than. A toe and yielding are flatter."""
    # A point's place is its rank in stress, which noise shifts much less than the first crossing of a level.
    ranked = np.sort(curve.stress)
    ends = np.searchsorted(ranked, np.linspace(ranked[0], top, LEVELS + 1), side="right").clip(1, None)
    low, high = np.triu_indices(LEVELS + 1, NARROWEST)
    starts, stops = np.unique([ends[low] - 1, ends[high]], axis=1)
    slope, scatter, leverage = _fits(curve, starts, stops)
    is_rising = (slope > 0) & (leverage > 0) & np.isfinite(slope * leverage)
    if not is_rising.any():
        raise InputError("the curve has no rising elastic part")
    # A few points can line up by chance, so no stretch counts as smoother than the noise allows.
    noise = _noise(curve[: ends[-1]], float(np.quantile(slope[is_rising], 0.75)))
    error = np.where(is_rising, np.maximum(scatter, noise) * leverage, np.inf)
    least_slope = (1 - SAME_SLOPE) * (slope - DOUBT * error)[is_rising].max()
    error = np.where(is_rising & (slope >= least_slope), error + 1e-6 * top * leverage, np.inf)
    return slice(starts[error.argmin()], stops[error.argmin()])


def _modulus(nominal: Curve, true: Curve, is_from_rest: bool) -> float:
    """Of a linear part. The two measures have the same slope at no load, so the straighter one tells it better."""
    whole = np.array([0]), np.array([len(true.strain)])
    (slope, scatter, _), (true_slope, true_scatter, _) = _fits(nominal, *whole), _fits(true, *whole)
    if is_from_rest and len(np.unique(true.strain)) > 4:
        (curvature, tangent, _), covariance = np.polyfit(true.strain - true.strain[0], true.stress, 2, cov=True)
        if curvature < -2 * DOUBT * np.sqrt(covariance[0, 0]) and tangent > slope:
            return float(tangent)  # it bends from its very origin, so it has no linear part
    return float((true_slope if len(true.strain) > 2 and true_scatter / true_slope < scatter / slope else slope)[0])


def _offset_stress(curve: Curve, linear: slice, modulus: float) -> float:
    """Where the curve first crosses the line that lies 0.2% to the right of its linear part."""
    permanent = curve.strain - curve.stress / modulus
    beyond = (permanent - permanent[linear].mean() - OFFSET)[linear.start :]
    crossings = np.flatnonzero((beyond[:-1] < 0) & (beyond[1:] >= 0))
    if not len(crossings):
        raise InputError("the curve never yields: it stays above the 0.2% offset line, so it has no strength")
    pair = crossings[0] + np.arange(2)
    return float(np.interp(0, beyond[pair], curve.stress[linear.start + pair]))


def _loading(strain: np.ndarray, stress: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The points up to the largest strain or the fracture, with the stress counted positive."""
    end = int(abs(strain).argmax()) + 1
    peak = int(abs(stress[:end]).argmax())
    stress = stress[:end] * np.sign(stress[peak])
    end = peak + int(np.append(stress[peak:] < FRACTURED * stress[peak], True).argmax())
    return strain[:end], stress[:end]


def reduce_curve(strain: np.ndarray, stress: np.ndarray) -> tuple[float, float]:
    """Young's modulus, and the 0.2% offset strength as a true stress.

    The modulus is the slope of the linear part, wherever that starts: a preload or a toe only moves the strain's
    origin, from which the offset is then measured. True stress is s (1 + e) and true strain ln(1 + e), so a
    compression test needs its negative strains. Points after the largest strain or a fracture are ignored.
    """
    strain, stress = np.asarray(strain, float), np.asarray(stress, float)
    if strain.ndim != 1 or strain.shape != stress.shape or len(strain) < 3 or not np.isfinite([strain, stress]).all():
        raise InputError("a curve needs at least three points, each with a finite strain and stress")
    if not np.ptp(strain) or np.ptp(strain) >= 1:
        raise InputError("the curve's strains must be fractions between -1 and 1, not percentages, and not all equal")
    strain, stress = _loading(strain - strain[0], stress)
    direction, peak = np.sign(strain.sum()), int(stress.argmax())
    nominal, true = Curve(direction * strain, stress), Curve(direction * np.log1p(strain), stress * (1 + strain))
    top = stress[peak]
    for _ in range(3):  # the elastic range and the strength depend on each other
        linear = _linear_part(nominal[: peak + 1], top)
        if linear.start > 2 and nominal.strain[linear.start] > LONGEST_TOE:
            with suppress(InputError):  # a foam or lattice is steepest where it densifies, long after it yields
                return reduce_curve(strain[: linear.start], stress[: linear.start])
        modulus = _modulus(nominal[linear], true[linear], linear.start == 0 and abs(stress[0]) <= FROM_REST * top)
        top = _offset_stress(true, linear, modulus)
    return modulus, top
