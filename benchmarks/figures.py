"""Draws the pictures in docs/images: the plot of a result file, and real output of the product."""

import json
import sys
from pathlib import Path

import numpy as np
from harness import CONFIGS
from matplotlib.figure import Figure

import rrae_gpu as rg
from rrae_gpu.formats import pictures
from rrae_gpu.report.plots import BLUE, GREY

IMAGES = CONFIGS.parent / "docs" / "images"
NAMES = {"multigrid": "rrae-gpu", "baseline": "banded Cholesky", "engibench": "EngiBench", "pymoto": "pyMOTO"}


def bars(axis, values, title, unit):
    drawn = axis.barh(list(values), list(values.values()), color=[GREY if "ms" in unit else BLUE] * len(values))
    drawn[0].set_color(BLUE)
    axis.bar_label(drawn, fmt=lambda value: f"{value:.2g}" if value < 100 else f"{value:.0f}", padding=3)
    axis.set(title=title, xlabel=unit, xlim=(0, 1.12 * max(values.values())))
    axis.spines[["top", "right"]].set_visible(False)
    axis.invert_yaxis()


def speed(results):
    figure = Figure((11, 4.6), dpi=110, layout="constrained")
    left, right = figure.subplots(1, 2)
    peers = results["throughput"]["peers"]
    times = {NAMES.get(name, name): row["ms_per_iteration"] for name, row in peers.items() if name != "sparse-cg"}
    bars(left, dict(sorted(times.items(), key=lambda item: item[1])), "One SIMP iteration, 80x80", "ms")
    gains = {name: row["speed_up"] for name, row in results["features"].items() if name != "machine"}
    bars(right, gains, "Against banded Cholesky", "times as fast")
    figure.savefig(IMAGES / "speed.png")


def designs_and_stress(name, found, across, zoom):
    density, stress = found.stacks.density, found.stacks.von_mises
    colours = np.stack([pictures.coloured(field) for field in stress])
    on_white = (255 + density[..., None] * (colours - 255.0)).astype(np.uint8)
    tiles = np.concatenate([pictures.grey(density)[..., None].repeat(3, -1), on_white])
    (IMAGES / name).write_bytes(pictures.png(pictures.contact_sheet(tiles, across).repeat(zoom, 0).repeat(zoom, 1)))


if __name__ == "__main__":
    speed(json.loads(Path(sys.argv[1]).read_text()))
    designs_and_stress("designs.png", rg.optimize(None, np.linspace(0.15, 0.65, 6)), 6, 2)
    bracket = CONFIGS / "bolted-bracket.toml"
    designs_and_stress("bracket.png", rg.optimize(bracket, limits={"peak-stress": 120}), 2, 4)
    rg.preview(bracket, IMAGES / "bracket-setup.png", overwrite=True)
    engine = CONFIGS / "engine-bracket.toml"
    rg.preview(engine, IMAGES / "engine-bracket-setup.png", overwrite=True)
    rg.save(rg.optimize(engine), IMAGES / "engine-bracket.png", "von_mises", overwrite=True)
