"""Pictures of solids, by casting rays through their grids. They need no display and no graphics card."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

YAW, PITCH = np.radians(32), np.radians(24)  # of the eye, to the right of the z axis and above it
LIGHT = np.array([-0.35, 0.55, 0.76])  # as the eye sees it: right, up and toward it
STEP, HALVINGS = 0.6, 4  # in elements, along a ray


def _view() -> np.ndarray:
    """The eye's right, up and backward directions, in array axes."""
    toward = np.array([np.sin(YAW) * np.cos(PITCH), np.sin(PITCH), np.cos(YAW) * np.cos(PITCH)])
    right = np.array([np.cos(YAW), 0, -np.sin(YAW)])
    return np.array([right, np.cross(toward, right), toward])[:, ::-1] * (1, -1, 1)


def _sampled(values: np.ndarray, points: np.ndarray) -> np.ndarray:
    return ndimage.map_coordinates(values, points.T, order=1, mode="nearest")


def _first_hits(values: np.ndarray, starts: np.ndarray, ray: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which rays reach a value of 0.5, and where. Each leaps as far as it is from the solid."""
    room = ndimage.distance_transform_edt(values < 0.5).astype(np.float32)
    crossings = (np.array([np.zeros(3), np.subtract(values.shape, 1)])[:, None] - starts) / ray
    depths, ends = crossings.min(axis=0).max(axis=1), crossings.max(axis=0).min(axis=1)
    active, has_hit = np.flatnonzero(depths < ends), np.zeros(len(starts), bool)
    while len(active):
        points = starts[active] + depths[active, None] * ray
        leaps = room[tuple(points.round().astype(int).T)] - 2
        is_inside = leaps < 0
        is_inside[is_inside] = _sampled(values, points[is_inside]) >= 0.5
        has_hit[active[is_inside]] = True
        depths[active] += ~is_inside * leaps.clip(STEP)
        active = active[~is_inside & (depths[active] < ends[active])]
    points = starts[has_hit] + (depths[has_hit, None] - STEP / 2) * ray
    for halving in range(HALVINGS):
        points += np.where(_sampled(values, points) < 0.5, STEP, -STEP)[:, None] / 2 ** (halving + 2) * ray
    return has_hit, points


def rendered(density: np.ndarray, field: np.ndarray | None, pixels: int) -> tuple[np.ndarray, np.ndarray]:
    """The solid above a density of 0.5, `pixels` long on the picture's longer side.

    Returns each pixel's brightness, which is zero for the background, and the `field` in the material there.
    """
    view, values = _view(), np.pad(density.astype(np.float32), 1)
    extents = abs(view[:2]) @ np.add(density.shape, 2)
    across, up = (
        np.arange(0.5, length * pixels / extents.max()) * extents.max() / pixels - length / 2 for length in extents
    )
    starts = np.subtract(values.shape, 1) / 2 + across[:, None] * view[0] - up[:, None, None] * view[1]
    brightness, shown = np.zeros(starts.shape[:2]), np.zeros(starts.shape[:2])
    if values.max() < 0.5:
        return brightness, shown
    has_hit, points = _first_hits(values, starts.reshape(-1, 3), -view[2])
    smooth = ndimage.gaussian_filter(values, 0.6)
    normals = -np.column_stack([_sampled(slope, points) for slope in np.gradient(smooth)])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-9)
    nearness = 0.5 + (points - np.divide(values.shape, 2)) @ view[2] / (abs(view[2]) @ values.shape)
    brightness.flat[has_hit] = (0.35 + 0.65 * (normals @ (LIGHT @ view)).clip(0)) * (0.75 + 0.25 * nearness)
    if field is not None:
        is_solid = 1.0 * (values >= 0.5)
        shown.flat[has_hit] = _sampled(np.pad(field, 1) * is_solid, points) / _sampled(is_solid, points).clip(1e-3)
    return brightness, shown
