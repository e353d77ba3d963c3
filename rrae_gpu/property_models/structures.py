"""A set of structures: the input of the property models."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass

import numpy as np

TARGETS = ("stiffness", "strength")
MOST_NODES = 20_000


@dataclass(frozen=True)
class Structures:
    names: list[str]  # of the generation parameters
    parameters: np.ndarray  # (structures, names)
    nodes: list[np.ndarray]  # for each structure, (nodes, 2): x and y
    targets: np.ndarray  # (structures, 2), in the order of TARGETS; empty where they are to be predicted

    def __len__(self) -> int:
        return len(self.nodes)

    def fingerprint(self) -> str:
        parts = (self.parameters, self.targets, np.array([len(nodes) for nodes in self.nodes]), *self.nodes)
        return hashlib.sha256(b"".join(np.asarray(part, float).tobytes() for part in parts)).hexdigest()
