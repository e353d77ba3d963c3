"""New designs from points of a latent space that lie between training designs."""

from __future__ import annotations

import numpy as np

from rrae_gpu.device import to_host
from rrae_gpu.errors import InputError
from rrae_gpu.fem.figures import assess
from rrae_gpu.results import Result
from rrae_gpu.surrogate.family import Family
from rrae_gpu.surrogate.inverse import sol2geo


def _between_neighbours(family: Family, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Random convex weights on groups of neighbours. Far from the designs, the hull holds only ghostly blends."""
    training, random = family.training, np.random.default_rng(seed)
    centres = training.parameters[random.integers(len(training), size=count)]
    corners = training.nearest(centres, len(family.surrogate.keys) + 1)
    return corners, random.dirichlet(np.full(corners.shape[1], 2.0), count)


def _along_path(family: Family, count: int, ends: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    numbers = family.training.numbers.tolist()
    for end in ends:
        if end not in numbers:
            raise InputError(
                f"Design {end} is not a usable training design; those run from {numbers[0]} to {numbers[-1]}."
            )
    share = np.linspace(0, 1, count) if count > 1 else np.array([0.5])
    return np.tile([numbers.index(end) for end in ends], (count, 1)), np.stack([1 - share, share], axis=1)


def generate(family: Family, count: int, between: tuple[int, int] | None, space: str, seed: int) -> Result:
    """Blend codes in the latent space of the geometry, and decode them.

    In the space of `line` or `field`, the blend is a new response. It goes through sol2geo, and the record
    compares it with the FE response of the design that comes out: the paper's Figure 10.
    """
    training, surrogate = family.training, family.surrogate
    corners, weights = _along_path(family, count, between) if between else _between_neighbours(family, count, seed)
    used, where = np.unique(corners, return_inverse=True)
    known = to_host(surrogate.codes(space, training.subset(used)))
    codes = np.einsum("nk,nkr->nr", weights, known[where.reshape(corners.shape)])
    configs = training.configs(np.einsum("nk,nkp->np", weights, training.parameters[corners]), corners[:, 0])
    parts = [
        surrogate.decode(space, family.tensor(codes[b]), training.context_of(configs[b])) for b in family.batches(count)
    ]
    decoded = np.concatenate([to_host(part) for part in parts])
    if space == "geometry":
        result = assess(configs, decoded, family.backend)
    else:
        result = sol2geo(family, decoded, space, configs, True, None).with_stacks(target=decoded)
    return result.with_parts(latent=codes.tolist())
