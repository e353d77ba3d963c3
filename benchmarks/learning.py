"""The scores of the learned models, as medians over seeds. Runs that are already in the folder are used as they are.

Usage: python benchmarks/learning.py STUDY ... [--seeds N] [--runs FOLDER] [--device cuda] [--out FILE]
"""

import argparse
import json
import shutil
import statistics
from pathlib import Path

import rrae_gpu as rg

CONFIGS = Path(__file__).resolve().parents[1] / "configs"
STUDIES = {
    "paper": (None, "physics"),
    "paper-fast": (None, "fast"),
    "five": (CONFIGS / "five-parameters.toml", "physics"),
    "solid": (CONFIGS / "solid-cantilevers.toml", "physics"),
    "random": (CONFIGS / "random-problems.toml", "physics"),
}


def median(values):
    """Of nested records, leaf by leaf."""
    if isinstance(values[0], dict):
        return {key: median([value[key] for value in values]) for key in values[0]}
    if all(isinstance(value, int | float) for value in values):
        return float(f"{statistics.median(values):.5g}")
    return values[0] if isinstance(values[0], str) or len(values) == 1 else values


def metrics(study, seed, folder, device):
    config, recipe = STUDIES[study]
    path = folder / f"{study}-{seed}"
    if not path.exists():
        designs = rg.sweep(config, folder / study, train=False, device=device)
        rg.train(shutil.copytree(designs.path, path), recipe, seed=seed, device=device)
    stored = rg.load(path).metrics
    return {name: stored[name] for name in ("ranks", "scores", "design")}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="+", choices=STUDIES)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--runs", type=Path, default=Path("runs/learning"))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--out", type=Path, default=Path("learning.json"))
    options = parser.parse_args()
    results = json.loads(options.out.read_text()) if options.out.exists() else {}
    for study in options.studies:
        found = [metrics(study, seed, options.runs, options.device) for seed in range(options.seeds)]
        results[study] = {"seeds": options.seeds} | median(found)
        options.out.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
