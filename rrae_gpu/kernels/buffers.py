"""Declares what a kernel's flat array holds, so that every offset is derived and none is numbered by hand."""

from __future__ import annotations


class Layout:
    """Hands out consecutive places, counted in planes or in numbers. Kernels see the offsets as constants."""

    def __init__(self, after: Layout | None = None) -> None:
        """Several layouts `after` one are alternatives for the space behind it."""
        self.size: int = after.size if after else 0

    def add(self, count: int = 1) -> int:
        """The offset of `count` new places."""
        self.size += count
        return self.size - count
