"""Runs the benchmarks side by side, and writes the figures with the hardware and versions."""

import importlib

from harness import main

SUITES = (
    "throughput",
    "features",
    "solves",
    "training",
    "commands",
    "scaling",
    "crews",
    "explorer",
    "limits",
    "accuracy",
    "parts",
    "solids",
    "solid_parts",
)

if __name__ == "__main__":
    main({name: importlib.import_module(name).measure for name in SUITES})
