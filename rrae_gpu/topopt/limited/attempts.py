"""A design with its figures on the grid and as made, and how it ranks among others under the same limits."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from rrae_gpu.config import Config
from rrae_gpu.outcomes import AsMade, Outcome, usage

REMESHING = 0.007  # the exported file gets another mesh, on which it should pass too


@dataclass(frozen=True)
class Attempt:
    config: Config
    density: np.ndarray
    on_grid: Outcome
    as_made: AsMade

    @cached_property
    def usages(self) -> dict[str, float]:
        """The share of each limit that is used, on the grid or as made."""
        figures = [own for own in (self.on_grid.figures, self.as_made) if own]
        limits = self.config.limits.by_figure().items()
        return {name: max(usage(own, name, limit) for own in figures) for name, limit in limits}

    @property
    def usage(self) -> float:
        return max(self.usages.values())

    @property
    def passes(self) -> bool:
        limit = self.config.limits.peak_stress
        has_room = limit is None or usage(self.as_made, "peak_stress", limit) <= 1 - REMESHING
        return self.on_grid.ok and self.as_made.ok and self.usage <= 1 and has_room

    @property
    def rank(self) -> tuple[bool, bool, float, float]:
        """The best passes. Else it is whole, and the least over its limits. Among equals it is the lightest."""
        return not self.passes, self.as_made.peak_stress is None, round(max(1, self.usage), 2), self.as_made.volume

    def news(self, step: int) -> str:
        worst = max(self.usages, key=self.usages.__getitem__).replace("_", " ")
        return f"As made, step {step}: volume {self.density.mean():.3f}, {worst} at {self.usage:.0%} of its limit"


Kind = TypeVar("Kind", bound=Attempt)


def best_of(*attempts: Kind) -> Kind:
    return min(attempts, key=lambda attempt: attempt.rank)
