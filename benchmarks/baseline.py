"""The baseline: SIMP in NumPy, with LAPACK's banded Cholesky and one `bincount` to assemble the band."""

import time

import numpy as np
from scipy import ndimage
from scipy.linalg import solveh_banded

from rrae_gpu.fem.element import element_of
from rrae_gpu.solvers.system import corners


def banded_solver(config):
    """A function from element moduli to the elements' weighted energies per unit modulus."""
    mesh, (rows, columns) = config.problem.mesh, config.shape
    node = np.arange((rows + 1) * (columns + 1))  # along the short side first, for the narrowest band
    node = node.reshape(rows + 1, -1) if columns <= rows else node.reshape(-1, rows + 1).T
    dof = 2 * node + np.arange(2)[:, None, None]
    element = np.stack([dof[k, r : r + rows, c : c + columns].ravel() for r, c in corners(2) for k in (0, 1)], axis=1)
    free, forces = np.zeros(dof.size, bool), np.zeros((dof.size, len(mesh.weights)), order="F")
    free[dof], forces[dof] = mesh.free, np.moveaxis(mesh.forces, 0, -1) * np.sqrt(mesh.weights)
    stiffness = element_of(config.problem.material.poisson_ratio, 2).stiffness.reshape(8, 8)
    first, second = np.nonzero(element[0][:, None] >= element[0])
    below, column = element[:, first], element[:, second]
    width = int((below - column).max()) + 1
    place, entries = (column * width + below - column).ravel(), stiffness[first, second] * (free[below] & free[column])
    scale = config.problem.material.youngs_modulus * config.problem.domain.thickness

    def energies(modulus):
        band = np.bincount(place, (modulus.reshape(-1, 1) * entries).ravel(), dof.size * width).reshape(-1, width)
        band[~free, 0] = 1
        u = solveh_banded(band.T, forces, lower=True, overwrite_ab=True, check_finite=False).T[:, element]
        return ((u @ stiffness) * u).sum(axis=(0, 2)).reshape(rows, columns) / scale

    return energies


def simp(config, solver=banded_solver):
    """top88's loop. Returns the compliance of each iteration, and the seconds of the loop without its set-up.

    A projection stays at its first steepness, 1, which costs the same per iteration as any other.
    """
    mesh, settings, material, energies = config.problem.mesh, config.optimizer, config.problem.material, solver(config)
    reach = int(np.ceil(settings.filter_radius)) - 1
    cone = np.maximum(0, settings.filter_radius - np.hypot(*np.mgrid[-reach : reach + 1, -reach : reach + 1]))
    low, high = 1.0 * mesh.solid, 1.0 * ~mesh.void
    x = np.clip((settings.volume_fraction - low.mean()) / (high - low).mean(), low, high)

    def blur(values):
        return ndimage.correlate(values, cone, mode="constant")

    sums, history, started = blur(np.ones_like(x)), [], time.perf_counter()
    for _ in range(settings.max_iterations):
        density, slope = x, high - low
        if settings.filter == "density":
            density = blur(x) / sums
            if settings.projection:
                step, gain = np.tanh(density - 0.5), 0.5 / np.tanh(0.5)
                density, slope = 0.5 + gain * step, slope * gain * (1 - step**2)
            density = density.clip(low, high)
        lowered = (1 - material.void_modulus) * density ** (material.penalty - 1)
        modulus = material.void_modulus + lowered * density
        energy = energies(modulus)
        history.append(float((modulus * energy).sum()))
        gain, cost = material.penalty * lowered * energy, np.ones_like(x)
        if settings.filter == "density":
            gain, cost = blur(gain * slope / sums), np.maximum(blur(slope / sums), 1e-300)
        else:
            gain = blur(x * gain) / sums / np.maximum(x, 1e-3)
        target = (cost * x).sum() + settings.volume_fraction * x.size - density.sum()
        ideal, lower, upper = x * np.sqrt(gain.clip(0) / cost), 0, 1e9
        floor, ceiling = np.maximum(x - settings.move_limit, low), np.minimum(x + settings.move_limit, high)
        while upper - lower > 1e-3 * (upper + lower):
            middle = (lower + upper) / 2
            new = np.minimum(np.maximum(ideal * middle**-0.5, floor), ceiling)
            lower, upper = (middle, upper) if np.vdot(cost, new) > target else (lower, middle)
        change, x = abs(new - x).max(), new
        if change <= settings.stop_change:
            break
    return history, time.perf_counter() - started
