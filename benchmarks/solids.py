"""A 3D iteration beside pyMOTO's and beside 2D, and the memory of large grids."""

import statistics

import peers
from harness import command, version, warm

import rrae_gpu as rg

ITERATIONS, TURNS = 30, 2
PEER_SETTINGS = ((4, 2), (4, 5))  # its grids and smoothing steps: the fastest found, and its default steps


def _cantilever(elements, iterations=ITERATIONS):
    optimizer = {"filter": "density", "volume_fraction": 0.3, "max_iterations": iterations}
    return rg.read_config({"problem": "cantilever", "domain": {"elements": elements}, "optimizer": optimizer})


def _iteration(config, device, repeats=3):
    """The history, and the seconds of the whole call, with its set-up and last check, for each iteration."""
    found, seconds = warm(lambda: rg.optimize(config, device=device), repeats)
    return found.histories[0][:, 0], seconds / found.iterations


def _beside_pymoto(device):
    config, ours, theirs = _cantilever([64, 32, 32]), [], {}
    for settings in PEER_SETTINGS * TURNS:
        history, seconds = _iteration(config, device)
        ours.append(seconds)
        other, seconds = peers.pymoto_solid(config, *settings)
        theirs.setdefault(settings, []).append(seconds / (len(other) - 1))
    return {
        "ms": 1000 * statistics.median(ours),
        "pymoto_ms": {"{} grids, {} steps".format(*key): 1000 * min(own) for key, own in theirs.items()},
        "first_compliance_difference": abs(other[0] / history[0] - 1),
        "last_compliance_difference": abs(other[ITERATIONS - 1] / history[-1] - 1),
    }


def measure(device):
    grids = ([256, 256], [64, 32, 32], [61, 37, 29], [128, 64, 64])
    figures = {"ms": {"x".join(map(str, own)): 1000 * _iteration(_cantilever(own), device)[1] for own in grids}}
    if version("pymoto"):
        figures["beside_pymoto"] = _beside_pymoto(device)
    for grid in ("160x80x80", "320x160x160" if device == "cpu" else "496x248x244"):
        options = f"--elements {grid} --volume 0.3 --set optimizer.max_iterations=10 --device {device} --out {grid}.npy"
        figures[grid] = command(f"optimize --problem cantilever {options}", codes=(3,))
    return figures
