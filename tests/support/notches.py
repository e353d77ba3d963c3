"""Notches whose stress is known, in an eighth of a block under a tension of 1."""

from typing import NamedTuple

import numpy as np

import rrae_gpu as rg
from rrae_gpu.cad.making import Shape
from rrae_gpu.fem.selftest import analysis_backend


class Notch(NamedTuple):
    shape: str
    sides: tuple[float, float, float]  # in radii
    factor: float  # of von Mises' stress


NOTCHES = {
    # Howland's strip, with a hole of a fifth of its width. The plate is thin.
    "hole": Notch("circle", (10, 5, 0), 3.14),
    # Southwell and Gough's cavity: 2.045 along the pull and 0.136 round the equator.
    "cavity": Notch("sphere", (6, 6, 6), 1.981),
}


def as_checked(name, radius):
    notch = NOTCHES[name]
    elements = [max(1, round(side * radius)) for side in notch.sides]
    tables = {"domain": {"elements": elements}, "supports": {axis: {axis: 0, "fix": axis} for axis in "xyz"}}
    tables["regions"] = {"notch": {notch.shape: [0] * (2 if notch.shape == "circle" else 3) + [radius]}}
    tables["loads"] = {"pull": {"x": "right", "force": [elements[1] * elements[2], 0, 0]}}
    density = np.ones(elements[::-1])
    return Shape.of(rg.read_config(tables), density).as_made(analysis_backend("cpu", "auto", density)).peak_stress
