"""sol2geo: a geometry for a requested response, refined and checked by FE."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from rrae_gpu.config import Config
from rrae_gpu.device import Array, like, to_host
from rrae_gpu.fem.analysis import analyze_stack
from rrae_gpu.fem.figures import assess
from rrae_gpu.fem.model import Accuracy
from rrae_gpu.outcomes import Match
from rrae_gpu.problem.qoi import SCALARS, extract
from rrae_gpu.results import Result
from rrae_gpu.surrogate.family import Family, as_type_of, mismatch
from rrae_gpu.surrogate.refinement import refine

SCALAR_TOLERANCE, ARRAY_TOLERANCE = 0.02, 0.05
RELATIVES = 48  # training designs that stand for the family under one set of conditions


def _respond(family: Family, designs: np.ndarray, qoi: str, configs: Sequence[Config]) -> np.ndarray:
    """A scalar of each design, or NaN without a load path."""
    problems = [config.problem for config in configs]
    found = analyze_stack(problems, designs, family.backend, Accuracy(1e-6))
    return np.where(found.ok, extract(qoi, problems, found.von_mises, found.compliance), np.nan)


def _relatives(family: Family, qoi: str, config: Config) -> tuple[np.ndarray, np.ndarray]:
    """The training designs closest to `config`'s conditions, and their scalar under those conditions."""
    training, columns = family.training, family.surrogate.condition_columns
    if not columns and not family.unlearned(config):
        return np.arange(len(training)), to_host(training.take(qoi))
    positions = training.samples["geometry"].spread(RELATIVES)
    if columns:
        parameters = family.parameters([config])
        positions = training.nearest(parameters, RELATIVES, columns)[0]
    starts = to_host(training.take("geometry", positions))
    return positions, _respond(family, starts, qoi, [config] * len(positions))


def _scalar_starts(
    family: Family, target: Tensor, qoi: str, configs: Sequence[Config]
) -> tuple[Tensor, Tensor, np.ndarray]:
    """Starts, the targets moved into the family's range, and that range.

    Stress is not monotone along the family, so the inverse map can miss where a relative does not.
    """
    by_config = {id(config): config for config in configs}
    relatives = {key: _relatives(family, qoi, config) for key, config in by_config.items()}
    tables = [relatives[id(config)] for config in configs]
    reach = np.array([(np.nanmin(v), np.nanmax(v)) if np.isfinite(v).any() else (0, np.inf) for _, v in tables])
    aim = target.detach().clamp(family.tensor(reach[:, 0]), family.tensor(reach[:, 1]))
    decoded = family.apply(family.surrogate.sol2geo, aim, qoi, configs)
    misses = np.nan_to_num(abs(_respond(family, to_host(decoded), qoi, configs) - to_host(aim)), nan=np.inf)
    for number, (wanted, (positions, values)) in enumerate(zip(to_host(aim), tables, strict=True)):
        distances = np.nan_to_num(abs(values - wanted), nan=np.inf)
        if misses[number] > max(distances.min(), SCALAR_TOLERANCE * wanted):
            decoded[number] = family.training.take("geometry", positions[[distances.argmin()]])[0]
    return decoded, aim, reach


def _trained_range(family: Family, qoi: str) -> np.ndarray:
    """The range of a scalar over the training designs, or of the mean of a line or field."""
    means = family.training.samples[qoi].map(lambda batch: batch.reshape(len(batch), -1).mean(1))
    return np.array([means.min().item(), means.max().item()])


def sol2geo(
    family: Family, targets: Array, qoi: str, configs: Sequence[Config], refines: bool, tolerance: float | None
) -> Result:
    """Without refinement, the density is differentiable in a tensor target."""
    target = aim = family.tensor(targets)
    reach, problems = None, [config.problem for config in configs]
    if refines and qoi in SCALARS:
        density, aim, reach = _scalar_starts(family, target, qoi, configs)
    else:
        density = family.apply(family.surrogate.sol2geo, target, qoi, configs)
    if refines:
        density = refine(density, aim, qoi, problems, family.backend)

    result = assess(configs, to_host(density), family.backend)
    achieved, requested = extract(qoi, problems, result.von_mises, result.compliance), to_host(target)
    if tolerance is None:
        tolerance = SCALAR_TOLERANCE if qoi in SCALARS else ARRAY_TOLERANCE
    if reach is None and (mismatch(achieved, requested) > tolerance).any():
        reach = np.tile(_trained_range(family, qoi), (len(target), 1))
    outcomes = []
    for at, (outcome, config) in enumerate(zip(result.outcomes, configs, strict=True)):
        match = Match(
            qoi, requested[at], achieved[at], tolerance, refines, None if reach is None else reach[at].tolist()
        )
        outcomes.append(replace(outcome, match=match).noting(*family.unlearned(config)))
    regions = family.tensor(result.density) - density.detach()  # what the regions changed
    density = as_type_of(torch.where(regions == 0, density, density.detach() + regions), targets)
    stacks = replace(result.stacks, response=achieved).map(lambda array: like(array, targets))
    return replace(
        result, outcomes=tuple(outcomes), stacks=replace(stacks, density=density), qoi=qoi, tolerance=tolerance
    )
