"""The engine bracket from config to STL, and the accuracy of the as-made check of solids."""

import sys

from harness import CONFIGS, command, once

import rrae_gpu as rg

sys.path.append(str(CONFIGS.parent / "tests"))
from support.notches import NOTCHES, as_checked

BEAM = {"problem": "cantilever", "domain": {"elements": [40, 20, 12]}, "qoi": {"exclusion_radius": 3}}
ELBOW = {
    "domain": {"elements": [40, 40, 10]},
    "regions": {"cut": {"x": [16, "right"], "y": [16, "top"]}},
    "supports": {"top": {"x": [0, 16], "y": "top"}},
    "loads": {"tip": {"x": [36, 40], "y": 16, "force": [0, -100, 0]}},
    "qoi": {"exclusion_radius": 3},
}
LIMITED = {
    "beam": BEAM | {"limits": {"peak_stress": 0.12}},
    "printed_beam": BEAM | {"limits": {"peak_stress": 0.15}, "manufacturing": {"overhang": 45}},
    "elbow": ELBOW | {"limits": {"peak_stress": 22}},
    "light_elbow": ELBOW | {"limits": {"peak_stress": 35}},
}


def _limited(tables, device):
    """Its own check, and one that is twice as fine again."""
    found, seconds = once(lambda: rg.optimize(tables, device=device))
    made = rg.save(found, "part.stl", overwrite=True).as_made
    finer = {"domain.elements": [2 * side for side in tables["domain"]["elements"]], "domain.element_size": 0.5}
    limit = tables["limits"]["peak_stress"]
    return {
        "ok": bool(found.ok),
        "seconds": seconds,
        "volume_fraction": made.volume_fraction,
        "share_of_limit": made.peak_stress / limit,
        "finer_share_of_limit": rg.check(tables, "part.stl", settings=finer).peak_stress / limit,
    }


def measure(device):
    figures = {
        "bracket": command(f"optimize {CONFIGS / 'engine-bracket.toml'} --device {device} --out bracket.stl"),
        "bracket_check": command(f"check bracket.stl --config {CONFIGS / 'engine-bracket.toml'} --device {device}"),
    }
    figures["notches"] = {
        name: {radius: as_checked(name, radius) / notch.factor for radius in (2, 3, 4, 6, 8, 12)}
        for name, notch in NOTCHES.items()
    }
    return figures | {name: _limited(tables, device) for name, tables in LIMITED.items()}
