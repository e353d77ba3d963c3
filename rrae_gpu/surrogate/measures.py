"""How good made designs are beside converged ones, by the measures that are usual for learned optimizers."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from rrae_gpu.device import to_host
from rrae_gpu.faults import Fault
from rrae_gpu.outcomes import Record
from rrae_gpu.results import Result

FAILURE = 1.0  # a design fails if its compliance is this far above the converged one's


def has_floating_material(design: np.ndarray) -> bool:
    """As in TopoDiff: above a density of 0.5, the elements are not exactly one piece. Corners connect."""
    return ndimage.label(design > 0.5, np.ones((3,) * design.ndim))[1] != 1


def compared(result: Result, compliance: np.ndarray, volumes: np.ndarray) -> dict[str, np.ndarray]:
    """A column for each measure. The compliance error is infinite without a load path."""
    records = result.records
    found = {
        name: np.array([r.get(name) for r in records], float)
        for name in ("compliance", "volume_fraction", "loose_material")
    }
    is_broken = np.array([Fault.NO_LOAD_PATH in record["faults"] for record in records])
    return {
        "compliance_error": np.where(
            is_broken | np.isnan(found["compliance"]), np.inf, found["compliance"] / compliance - 1
        ),
        "volume_error": abs(found["volume_fraction"] - volumes),
        "relative_volume_error": abs(found["volume_fraction"] / volumes - 1),
        "loose": found["loose_material"] > 0,
        "floating": np.array([has_floating_material(design) for design in to_host(result.stacks.density)]),
        "no_load_path": is_broken,
    }


def joined(parts: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _spread(values: np.ndarray) -> Record:
    """None stands for infinity."""
    quantiles = np.quantile(values, [0.5, 0.9, 1], method="higher")
    quantiles[0] = np.median(values)
    return {
        name: float(q) if np.isfinite(q) else None
        for name, q in zip(("median", "p90", "worst"), quantiles, strict=True)
    }


def summary(columns: dict[str, np.ndarray]) -> Record:
    """The mean leaves out the failures, one of which would swamp it. The median counts them."""
    errors = columns["compliance_error"]
    kept = errors[errors <= FAILURE]
    return {
        "compliance_error": _spread(errors) | {"mean": float(kept.mean()) if len(kept) else None},
        "failed_share": 1 - len(kept) / len(errors),
        "volume_error": _spread(columns["volume_error"])
        | {"mean_relative": float(columns["relative_volume_error"].mean())},
        **{f"{name}_share": float(columns[name].mean()) for name in ("floating", "loose", "no_load_path")},
    }
