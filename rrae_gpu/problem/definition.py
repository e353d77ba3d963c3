"""`Problem`: a description that lays itself on its grid once."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from rrae_gpu.errors import InputError
from rrae_gpu.problem.description import Description
from rrae_gpu.problem.domain import grid_text
from rrae_gpu.problem.laying import lay
from rrae_gpu.problem.mesh import Mesh
from rrae_gpu.problem.tables import Arrays, Sparse


class Problem(Description):
    """Everything that an FE analysis needs besides the density. It is immutable."""

    @cached_property
    def mesh(self) -> Mesh:
        """The problem as arrays. Raises `InputError` if it is ill-posed."""
        return lay(self, with_loads=True)

    @cached_property
    def unloaded_mesh(self) -> Mesh:
        """For a caller that brings its own forces."""
        return lay(self, with_loads=False)

    @property
    def is_posed(self) -> bool:
        try:
            _ = self.mesh
        except InputError:
            return False
        return True

    @property
    def exclusion_radius(self) -> float:
        radius = self.qoi.exclusion_radius
        return 3 * self.domain.element_size if radius is None else radius

    @property
    def min_radius(self) -> float:
        radius = self.manufacturing.min_radius
        return self.domain.element_size if radius is None else radius

    @property
    def title(self) -> str:
        """Enough to tell at a glance which problem was solved."""
        names = ", ".join(key.partition(".")[2] for key in self.attachments())
        kind = "given as arrays" if self.arrays else self.preset
        return f"{kind}, {grid_text(self.domain.elements)} elements" + (f" ({names})" if names else "")

    def __eq__(self, other: object) -> bool:
        """pydantic's own would also compare the cached meshes."""
        return isinstance(other, Problem) and all(getattr(self, n) == getattr(other, n) for n in Problem.model_fields)

    def replaced(self, **tables: Any) -> Problem:
        """A copy with other tables. pydantic's own copy would keep the old mesh."""
        own = {"problem" if name == "preset" else name: getattr(self, name) for name in self.model_fields_set}
        return Problem.parse(own | tables)

    def with_arrays(self, **arrays: np.ndarray) -> Problem:
        """A copy with `supports`, `load`, `solid` or `void` as arrays; see `Arrays`."""
        given = {name: Sparse.of(array) for name, array in arrays.items()}
        return self.replaced(arrays=Arrays.parse(dict(self.arrays or {}) | given))


def mbb_beam(elements: tuple[int, ...] = (80, 80), **tables: Any) -> Problem:
    """Half an MBB beam: a unit load down at the top left, symmetry on the left, a roller at the bottom right."""
    return _preset_problem("mbb", elements, tables)


def cantilever(elements: tuple[int, ...] = (80, 80), **tables: Any) -> Problem:
    """A beam clamped on the left, with a unit load down at the bottom right. In 3D, it is spread along that edge."""
    return _preset_problem("cantilever", elements, tables)


def _preset_problem(name: str, elements: tuple[int, ...], tables: dict[str, Any]) -> Problem:
    return Problem.parse({**tables, "problem": name, "domain": {"elements": elements, **tables.get("domain", {})}})
