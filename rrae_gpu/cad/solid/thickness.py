"""A solid's thin members, found by rolling a ball through it on a grid. Widths are in that grid's elements."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from rrae_gpu.problem.grid import within

GROWTH = 1.2  # from one width that is tried to the next
CORNERS = 0.87  # of a ball's diameter: from its centre to a square corner that it sits in


class Thickness:
    def __init__(self, shares: np.ndarray) -> None:
        (box,) = ndimage.find_objects((shares >= 0.5).astype(np.int8))
        self.corner, self.is_solid = np.array([side.start - 1 for side in box]), np.pad(shares[box] >= 0.5, 1)
        self.widths = 2 * ndimage.distance_transform_edt(self.is_solid) - 0.5  # of the largest ball round each centre

    def thinner_than(self, width: float) -> np.ndarray:
        """The array indices of what no ball of this width comes near, which spares edges and corners."""
        return np.argwhere(self.is_solid & ~within(self.widths >= width, CORNERS * width + 1)) + self.corner

    def thinnest(self) -> float:
        """The first width at which a ball misses as much as a cube of that width."""
        width = 1.5
        while width < self.widths.max() and len(self.thinner_than(GROWTH * width)) < (GROWTH * width) ** 3:
            width = max(GROWTH * width, self.widths[self.widths > width].min())
        return float(width)
