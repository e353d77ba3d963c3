"""The property models and the tutorial's bracket, at full size."""

from harness import CONFIGS, once

import rrae_gpu as rg


def _bracket(device):
    found, seconds = once(
        lambda: rg.optimize(CONFIGS / "bolted-bracket.toml", limits={"peak-stress": 120}, device=device)
    )
    made = rg.export(CONFIGS / "bolted-bracket.toml", found.density, "bracket.dxf", device=device)
    return {"seconds": seconds, "grey_peak_stress": made.peak_stress, "as_made": made.as_made}


def measure(device):
    resin = rg.sweep(CONFIGS / "resin-brackets.toml", "resin", train=False, device=device)
    models, seconds = once(lambda: rg.properties(resin, device=device))
    figures = {"properties": {"scores": models.scores, "whole_call_seconds": seconds}}
    figures["properties"] |= {name: models.summary[name] for name in ("best", "split", "seconds")}
    return figures | {"bolted_bracket": _bracket(device)}
