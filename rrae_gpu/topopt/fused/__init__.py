"""The fast path: design map, compliance and OC update fused with the solve into one kernel."""
