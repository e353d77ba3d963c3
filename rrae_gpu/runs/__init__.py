"""Run folders: sweeps and imports, their storage, training and resuming, Dask and TensorBoard."""
