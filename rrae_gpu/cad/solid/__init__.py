"""Solids: the surface of a 3D design, and its as-made check."""
