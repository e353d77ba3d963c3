"""geo2sol: the response of a geometry, from the surrogate where FE agrees and from FE elsewhere."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from rrae_gpu.config import Config
from rrae_gpu.device import Array, to_host, unit_clipped
from rrae_gpu.errors import InputError
from rrae_gpu.fem.figures import assess
from rrae_gpu.outcomes import Outcome, Prediction
from rrae_gpu.problem.qoi import extract
from rrae_gpu.results import Result, Stacks
from rrae_gpu.surrogate.family import Family, as_type_of, mismatch

SCALAR_TOLERANCE, ARRAY_TOLERANCE = 0.01, 0.05


def prediction_error(predicted: np.ndarray, true: np.ndarray) -> np.ndarray:
    """The relative L2 error, or the worst cell's error over the 95th percentile of the stress if that is more.

    The second term sees a notch, which hardly moves a norm over the whole field.
    """
    predicted, true = predicted.reshape(len(true), -1), true.reshape(len(true), -1)
    local = abs(predicted - true).max(axis=1) / np.maximum(np.quantile(true, 0.95, axis=1), 1e-150)
    return np.maximum(mismatch(predicted, true), local)


def geo2sol(
    family: Family, designs: Array, qoi: str, configs: Sequence[Config], check: bool, tolerance: float | None
) -> Result:
    predicted = family.apply(family.surrogate.geo2sol, unit_clipped(family.tensor(designs)), qoi, configs)
    if not check:
        for config in {id(config): config for config in configs}.values():
            _ = config.problem.mesh  # refuses an ill-posed one
            if reasons := family.unlearned(config):
                raise InputError(f"The surrogate cannot answer without the FE check: {reasons[0]}.")
        pairs = zip(configs, to_host(predicted), strict=True)
        unchecked = tuple(Outcome(config, prediction=Prediction(value, "surrogate", None)) for config, value in pairs)
        return Result(unchecked, Stacks(response=as_type_of(predicted, designs)), qoi=qoi)

    result = assess(configs, designs, family.backend)
    true = extract(qoi, [config.problem for config in configs], to_host(result.von_mises), result.compliance)
    if tolerance is None:
        tolerance = SCALAR_TOLERANCE if true.ndim == 1 else ARRAY_TOLERANCE
    errors = prediction_error(to_host(predicted), true)
    is_trusted = (errors <= tolerance) & result.ok
    mask = family.tensor(is_trusted).reshape(-1, *[1] * (true.ndim - 1)) > 0
    response, outcomes = torch.where(mask, predicted, family.tensor(true)), []
    for outcome, trusted, error, value in zip(result.outcomes, is_trusted, errors, to_host(response), strict=True):
        if error > tolerance:
            note = f"the surrogate is off by {error:.1%} (tolerance {tolerance:.1%}), so this is the FE answer"
            outcome = outcome.noting(note)
        outcomes.append(replace(outcome, prediction=Prediction(value, "surrogate" if trusted else "fe", float(error))))
    result = result.with_stacks(response=as_type_of(response, designs), prediction=as_type_of(predicted, designs))
    return replace(result, outcomes=tuple(outcomes), qoi=qoi, tolerance=tolerance)
