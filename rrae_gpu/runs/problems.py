"""The problem of each of a run's designs, and the fields in which a random sweep stores them."""

from __future__ import annotations

import numpy as np

from rrae_gpu.config import Config
from rrae_gpu.device import to_host
from rrae_gpu.fem import responses
from rrae_gpu.fem.model import Model
from rrae_gpu.problem.definition import Problem
from rrae_gpu.runs.members import Columns, member_config
from rrae_gpu.runs.store import Chunk, problem_shapes
from rrae_gpu.solvers.backend import Backend

GROUP = 64  # designs


def as_fields(problems: list[Problem], density: np.ndarray, backend: Backend) -> Chunk:
    """Supports and loads as `analyze` takes them, and the strain energy of the design and of the solid part."""
    on_device = backend.xp.asarray(density, float)
    model, meshes = Model(problems, backend, on_device), [problem.mesh for problem in problems]
    fields = {
        "supports": np.stack([np.moveaxis(~mesh.free, 0, -1) for mesh in meshes]),
        "load": np.moveaxis(to_host(model.applied * model.free[:, None]), 2, -1) * problems[0].grid.signs.ravel(),
    }
    for name, own in (("strain_energy", on_device), ("solid_strain_energy", backend.xp.ones_like(on_device))):
        fields[name] = to_host(responses.case_strain_energy(model.deform(model.with_regions(own))).sum(1))
    return fields


def with_problem_fields(chunk: Chunk, config: Config, parameters: Columns, backend: Backend) -> Chunk:
    """A chunk of a random sweep with its problems. Those of an impossible design stay zero."""
    count = len(chunk["index"])
    fields = {name: np.zeros((count, *shape), np.float32) for name, shape in problem_shapes(config.shape).items()}
    for start in range(0, count, GROUP):
        members = {
            at: member_config(config, parameters, chunk["index"][at]) for at in range(count)[start : start + GROUP]
        }
        if problems := {at: member.problem for at, member in members.items() if isinstance(member, Config)}:
            rows = list(problems)
            for name, values in as_fields(list(problems.values()), chunk["density"][rows], backend).items():
                fields[name][rows] = values.reshape(len(rows), *fields[name].shape[1:])
    return chunk | fields
