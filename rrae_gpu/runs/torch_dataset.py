"""A run's designs, for a user's own networks."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from rrae_gpu.errors import InputError
from rrae_gpu.runs.problems import as_fields
from rrae_gpu.runs.store import FIELDS, problem_shapes
from rrae_gpu.runs.stored import StoredField, StoredRun

SPLITS = {"train": [False], "test": [True], "all": [False, True]}


class Designs(torch.utils.data.Dataset):
    """The `ok` designs of a split, read from disk as they are asked for. Each is a dict of float32 tensors."""

    def __init__(self, run: StoredRun, split: str) -> None:
        if split not in SPLITS:
            raise InputError(f"The split is train, test or all, not {split!r:.60}.")
        self.run = StoredRun(run.folder.path, run.backend)  # without the networks, for a loader's workers
        self.numbers = np.flatnonzero(run.columns["ok"] & np.isin(run.columns["is_test"], SPLITS[split]))

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, position: int) -> dict[str, Tensor]:
        run, rows = self.run, self.numbers[[position]]
        arrays = {name: StoredField(run, name)[rows] for name in FIELDS}
        if run.config.sweep.is_random:
            arrays |= {name: StoredField(run, name)[rows] for name in problem_shapes(run.config.shape)}
        else:
            arrays |= as_fields([run.configs(rows)[0].problem], arrays["density"], run.backend)
            arrays["load"] = arrays["load"][:, 0] if arrays["load"].shape[1] == 1 else arrays["load"]
        arrays |= {name: run.columns[name][rows] for name in ("compliance", "volume_fraction")}
        arrays["parameters"] = np.stack([run.columns[key][rows] for key in run.config.sweep.vary], axis=1)
        return {name: torch.tensor(values[0], dtype=torch.float32) for name, values in arrays.items()}
