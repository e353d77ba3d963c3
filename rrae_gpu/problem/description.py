"""A problem's tables together, and the checks between them."""

from __future__ import annotations

from typing import Any, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from rrae_gpu.problem.domain import Domain
from rrae_gpu.problem.grid import AXES, Grid
from rrae_gpu.problem.presets import SOLID_SUPPORTS, with_preset
from rrae_gpu.problem.regions import Region
from rrae_gpu.problem.tables import (
    MOST_CASES,
    Arrays,
    Attachment,
    Case,
    Load,
    Manufacturing,
    Material,
    Qoi,
    Support,
)  # fmt: skip
from rrae_gpu.schema import Table, lookalike, nearest

MOST_SOLID_POISSON_RATIO = 0.49
NOT_SOLID = "The grid is 2D: give domain.elements a third number"


def refuse_other_dimension(key: str, vector: tuple[float, ...] | None, dim: int) -> None:
    if vector and len(vector) != dim:
        raise ValueError(f"{key} has {len(vector)} numbers, and the grid is {dim}D")


class Description(Table):
    preset: str = Field("mbb", alias="problem")
    domain: Domain = Domain()
    material: Material = Material()
    supports: dict[str, Support] = {}
    loads: dict[str, Load] = {}
    cases: dict[str, Case] = {}
    regions: dict[str, Region] = {}
    manufacturing: Manufacturing = Manufacturing()
    qoi: Qoi = Qoi()
    arrays: Arrays | None = None

    @model_validator(mode="before")
    @classmethod
    def _preset(cls, values: Any) -> Any:
        return with_preset(values) if isinstance(values, dict) else values

    @field_validator("supports")
    @classmethod
    def _supports_follow_the_grid(cls, supports: dict[str, Support], info: ValidationInfo) -> dict[str, Support]:
        """What is derived does not count as given, so that it follows a later change of the grid."""
        dim = info.data.get("domain", Domain()).dim
        added = SOLID_SUPPORTS.get(info.data.get("preset", ""), {}) if dim == 3 else {}
        followed = supports | {name: Support.parse(own) for name, own in added.items() if name not in supports}
        for name, support in followed.items():
            if "fix" not in support.model_fields_set:
                followed[name] = support.model_copy(update={"fix": AXES[:dim]})
                followed[name].model_fields_set.remove("fix")
        return followed

    @model_validator(mode="after")
    def _one_dimension(self) -> Self:
        vectors = {f"loads.{name}.force": load.force for name, load in self.loads.items()}
        vectors |= {f"qoi.line.{number}": end for number, end in enumerate(self.qoi.line or ())}
        for name, case in self.cases.items():
            vectors |= {f"cases.{name}.gravity": case.gravity, f"cases.{name}.acceleration": case.acceleration}
        for key, vector in vectors.items():
            refuse_other_dimension(key, vector, self.domain.dim)
        if self.domain.dim == 3:
            self._refuse_flat_keys()
        elif keys := self._solid_keys():
            raise ValueError(f"{keys[0]} is for 3D. {NOT_SOLID}")
        return self

    def _solid_keys(self) -> list[str]:
        places = {**self.attachments(), **{f"regions.{name}": region for name, region in self.regions.items()}}
        keys = [f"{key}.z" for key, place in places.items() if place.z is not None]
        for name, region in self.regions.items():
            uses = {"sphere": region.sphere, "axis": region.along != "z", "outline as an STL": region.surface}
            keys += [f"regions.{name}.{key}" for key, is_used in uses.items() if is_used]
        letters = {f"supports.{name}.fix": support.fix for name, support in self.supports.items()}
        letters["manufacturing.symmetry"] = self.manufacturing.symmetry
        letters["manufacturing.build_direction"] = self.manufacturing.build_axis
        return keys + [f"z in {key}" for key, own in letters.items() if "z" in own]

    def _refuse_flat_keys(self) -> None:
        if self.domain.thickness != 1:
            raise ValueError("domain.thickness is for 2D only: a 3D part is as deep as its grid")
        if self.manufacturing.min_radius is not None:
            raise ValueError("manufacturing.min_radius is for 2D only: a solid's inner corners are not rounded to size")
        if masks := [name for name, region in self.regions.items() if region.mask]:
            raise ValueError(f"regions.{masks[0]}.mask is for 2D only: in 3D, give a polygon or an outline")
        if self.material.poisson_ratio > MOST_SOLID_POISSON_RATIO:
            raise ValueError(f"material.poisson_ratio may be at most {MOST_SOLID_POISSON_RATIO} in 3D")

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        for key, attachment in self.attachments().items():
            if attachment.region is not None and attachment.region not in self.regions:
                hint = nearest(attachment.region, self.regions) if self.regions else "the config has no regions."
                raise ValueError(f"{key}: there is no region '{attachment.region}'; {hint}")
            if attachment.joint == "pin" and not self.is_pin(attachment):
                raise ValueError(f"{key}: a pin needs a round hole, which is a region with a circle that is void")
        return self

    @model_validator(mode="after")
    def _arrays_fit(self) -> Self:
        if self.arrays:
            vectors = (*self.grid.node_shape, self.grid.dim)
            cases = self.arrays.load.shape[:1] if self.arrays.load else ()
            shapes = {"supports": vectors, "load": (*cases, *vectors), "solid": self.shape, "void": self.shape}
            for name, array in self.arrays:
                if array and array.shape != shapes[name]:
                    raise ValueError(f"arrays.{name} has the shape {array.shape}, and this grid needs {shapes[name]}")
            if cases > (MOST_CASES,):
                raise ValueError(f"load: {cases[0]} load cases are past the limit of {MOST_CASES}")
        return self

    @model_validator(mode="after")
    def _cases_exist(self) -> Self:
        if unused := sorted(self.cases.keys() - {load.case for load in self.loads.values()} - {*self.heavy_cases}):
            raise ValueError(f"cases.{unused[0]}: no load has case = '{unused[0]}'")
        loaded = {load.case for load in self.loads.values()}
        for name in self.cases.keys() - loaded:
            if (meant := lookalike(name, loaded)) and not name[-1:].isdigit():
                raise ValueError(f"cases.{name} would be a case of its own, without loads; did you mean '{meant}'?")
        if self.heavy_cases and self.material.density is None:
            raise ValueError(f"cases.{self.heavy_cases[0]}: gravity and acceleration need material.density")
        if len(self.case_names) > MOST_CASES:
            raise ValueError(f"loads: {len(self.case_names)} load cases are past the limit of {MOST_CASES}")
        return self

    def attachments(self) -> dict[str, Attachment]:
        """Supports and loads by their config key, without those that arrays replace."""
        found: dict[str, Attachment] = {}
        if not (self.arrays and self.arrays.supports):
            found |= {f"supports.{name}": support for name, support in self.supports.items()}
        if not (self.arrays and self.arrays.load):
            found |= {f"loads.{name}": load for name, load in self.loads.items()}
        return found

    def is_pin(self, attachment: Attachment) -> bool:
        is_on_hole = attachment.region is not None and self.regions[attachment.region].is_round_hole
        return is_on_hole and attachment.joint != "bonded"

    @property
    def heavy_cases(self) -> list[str]:
        """Those in which the part's own mass may be a load."""
        return [name for name, case in self.cases.items() if case.gravity or case.acceleration]

    @property
    def all_regions(self) -> dict[str, Region]:
        """With the boss of each hole that has a `wall`."""
        bosses = {f"{name}.wall": region.boss(region.wall) for name, region in self.regions.items() if region.wall}
        return self.regions | bosses

    @property
    def support_names(self) -> list[str]:
        """An array of supports counts as one."""
        return ["supports"] if self.arrays and self.arrays.supports else list(self.supports)

    @property
    def case_names(self) -> list[str]:
        """A load array with another number of cases than the tables numbers its own from 0."""
        names = list(dict.fromkeys([*(load.case for load in self.loads.values()), *self.heavy_cases])) or ["main"]
        count = self.arrays.load.shape[0] if self.arrays and self.arrays.load else len(names)
        return names if count == len(names) else [str(number) for number in range(count)]

    @property
    def grid(self) -> Grid:
        return self.domain.grid

    @property
    def shape(self) -> tuple[int, ...]:
        return self.domain.elements[::-1]
