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
PLATE = {
    "domain": {"elements": [32, 12, 32]},
    "supports": {f"{x}_{z}": {"x": [x, x + 4], "y": 0, "z": [z, z + 4]} for x in (0, 28) for z in (0, 28)},
    "loads": {"top": {"x": [10, 18], "y": "top", "z": [12, 20], "force": [20, -100, 0]}},
    "qoi": {"exclusion_radius": 3},
}
LUG = {
    "domain": {"elements": [44, 20, 10]},
    "regions": {"bore": {"circle": [35, 10, 3.5], "wall": 3}},
    "supports": {"wall": {"x": 0}},
    "loads": {"pin": {"region": "bore", "force": [50, -100, 0]}},
    "qoi": {"exclusion_radius": 3},
}
LIMITED = {  # the margin was chosen on other designs of the first three problems
    "beam": BEAM | {"limits": {"peak_stress": 0.17}},
    "printed_beam": BEAM | {"limits": {"peak_stress": 0.2}, "manufacturing": {"overhang": 45}},
    "elbow": ELBOW | {"limits": {"peak_stress": 32}},
    "plate": PLATE | {"limits": {"peak_stress": 6}},
    "lug": LUG | {"limits": {"peak_stress": 18}},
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
