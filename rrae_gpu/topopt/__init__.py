"""Batched SIMP topology optimization: design map, then responses, then update. `fused` does all three in a kernel."""
