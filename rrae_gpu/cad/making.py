"""A design as it would be made, in either dimension: an outline or a surface, with its file and its check."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rrae_gpu.cad import as_made as flat
from rrae_gpu.cad.outline import Outline, outline
from rrae_gpu.cad.solid.as_made import Examined, examine, largest_by_element
from rrae_gpu.cad.solid.surface import Skin, surface
from rrae_gpu.config import Config
from rrae_gpu.errors import InputError
from rrae_gpu.formats import drawings, stl
from rrae_gpu.formats.dxf import read_dxf
from rrae_gpu.outcomes import AsMade
from rrae_gpu.solvers.backend import Backend

CHECKED_FILES = {2: ".dxf", 3: ".stl"}


@dataclass(frozen=True)
class Shape:
    config: Config
    boundary: Outline | Skin

    @classmethod
    def of(cls, config: Config, density: np.ndarray) -> Shape:
        return cls(config, (outline if density.ndim == 2 else surface)(config.problem, density))

    @classmethod
    def read(cls, config: Config, path: Path) -> Shape:
        domain = config.problem.domain
        if path.suffix.lower() != CHECKED_FILES[domain.dim]:
            raise InputError(
                f"The problem is {domain.dim}D, so its part is checked from a {CHECKED_FILES[domain.dim]} file."
            )
        return cls(config, Outline(read_dxf(path, domain.units)) if domain.dim == 2 else Skin(stl.read_stl(path)))

    @property
    def is_empty(self) -> bool:
        return not len(self.boundary.loops if isinstance(self.boundary, Outline) else self.boundary.triangles.faces)

    def write(self, path: Path) -> None:
        if isinstance(self.boundary, Outline):
            drawings.WRITERS[path.suffix](path, self.config.problem.domain, self.boundary.loops)
        else:
            stl.write_stl(path, self.boundary.triangles)

    def examine(self, backend: Backend) -> Examined:
        if isinstance(self.boundary, Skin):
            return examine(self.config, self.boundary, backend)
        made, settled = flat.examine(self.config, self.boundary)
        if settled is None:
            return Examined(made)
        stress = settled.field.stress * settled.shares
        return Examined(made, largest_by_element(self.config.problem, settled.field.nodes, stress), settled)

    def as_made(self, backend: Backend) -> AsMade:
        return self.examine(backend).as_made
