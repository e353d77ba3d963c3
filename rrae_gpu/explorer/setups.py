"""The numbers of a config that the page may change. Nothing else of a request reaches the config, so no file can."""

from __future__ import annotations

import re
from dataclasses import asdict, dataclass
from typing import TypeAlias

from rrae_gpu.config import VOLUME, Config
from rrae_gpu.errors import InputError
from rrae_gpu.outcomes import Record
from rrae_gpu.overrides import assign
from rrae_gpu.problem.definition import Problem
from rrae_gpu.problem.domain import Domain, Placed
from rrae_gpu.problem.grid import AXES, place_text
from rrae_gpu.problem.regions import Region
from rrae_gpu.problem.tables import Attachment, Load
from rrae_gpu.report.scenes import markers_of

Values: TypeAlias = dict[str, float | None]  # by dotted key; None lifts a limit

NEW_HOLE = re.compile(r"regions\.(hole_\d{1,2})\.circle\.[012]")
KEY_MARKS = set('.["')  # a name with one of these has no dotted key


@dataclass(frozen=True)
class Field:
    key: str
    label: str
    value: float | None
    axis: int | None = None  # along which a drag changes it


def _extent_fields(key: str, placed: Placed, domain: Domain) -> list[Field]:
    fields = []
    for axis, extent in placed.extents.items():
        is_range = isinstance(extent, tuple)
        ends = {".0": (" from", extent[0]), ".1": (" to", extent[1])} if is_range else {"": ("", extent)}
        for suffix, (word, end) in ends.items():
            fields.append(Field(f"{key}.{axis}{suffix}", axis + word, domain.span(axis, end)[0], AXES.index(axis)))
    return fields


def _region_fields(key: str, region: Region, domain: Domain) -> list[Field]:
    """Polygons, outlines and masks stay where they are."""
    if region.polygon or region.outline or region.mask:
        return []
    shape, axes = ("circle", region.across) if region.circle else ("sphere", AXES)
    fields = [
        Field(f"{key}.{shape}.{at}", label, value, AXES.index(label) if label in AXES else None)
        for at, (label, value) in enumerate(zip([*axes, "radius"], region.circle or region.sphere or (), strict=False))
    ]
    return fields + _extent_fields(key, region, domain)


def _attachment_fields(key: str, attachment: Attachment, problem: Problem) -> list[Field]:
    """One on a region moves with it."""
    if name := attachment.region:
        fields = (
            [] if KEY_MARKS & set(name) else _region_fields(f"regions.{name}", problem.regions[name], problem.domain)
        )
    else:
        fields = _extent_fields(key, attachment, problem.domain)
    if not isinstance(attachment, Load):
        return fields
    if attachment.force:
        return fields + [
            Field(f"{key}.force.{at}", f"force {AXES[at]}", own) for at, own in enumerate(attachment.force)
        ]
    return [
        *fields,
        Field(f"{key}.magnitude", "force", attachment.magnitude),
        Field(f"{key}.angle", "angle", attachment.angle),
    ]


def _fields_by_item(problem: Problem) -> dict[str, list[Field]]:
    fields = {key: _attachment_fields(key, own, problem) for key, own in problem.attachments().items()}
    for name, region in problem.regions.items():
        fields[f"regions.{name}"] = _region_fields(f"regions.{name}", region, problem.domain)
    return {key: [] if KEY_MARKS & set(key.partition(".")[2]) else own for key, own in fields.items()}


def items_of(problem: Problem) -> list[Record]:
    """The supports, loads and regions, each with its marker if it has one, and with its numbers."""
    markers = {marker["key"]: marker for marker in markers_of(problem)}
    return [
        {"key": key, "fields": list(map(asdict, fields))} | markers.get(key, {})
        for key, fields in _fields_by_item(problem).items()
    ]


class Setups:
    def __init__(self, base: Config) -> None:
        self.base, limits = base, base.limits.by_figure()
        point = base.limits.point
        displacement = "limits.displacement.max" if point else "limits.displacement"
        label = f"Displacement at {place_text(point)}" if point else "Displacement"
        self.limits = [
            Field("limits.peak_stress", "Peak stress", limits.get("peak_stress")),
            Field(displacement, label, limits.get("displacement_at", limits.get("max_displacement"))),
            Field("limits.compliance", "Compliance", limits.get("compliance")),
        ]
        fields = [*self.limits, *(field for own in _fields_by_item(base.problem).values() for field in own)]
        self.keys = {VOLUME, *base.sweep.vary, *(field.key for field in fields)}

    def _checked(self, key: str, value: float | None) -> float | None:
        limit = next((field for field in self.limits if field.key == key), None)
        if limit and value is not None and value <= 0:
            raise InputError(f"A limit on {limit.label.lower()} must be above zero. Leave it empty for none.")
        if value is None and not limit:
            raise InputError(f"{key} needs a number.")
        is_whole = key in self.base.sweep.vary and type(self.base.value(key)) is int
        return round(value) if is_whole and value is not None else value

    def config(self, values: Values) -> Config:
        tables = self.base.given()
        for key, value in values.items():
            if key not in self.keys:
                if not (hole := NEW_HOLE.fullmatch(key)) or hole[1] in self.base.problem.regions:
                    raise InputError(f"The page cannot change {key!a:.100}.")
                tables.setdefault("regions", {}).setdefault(hole[1], {"circle": [None] * 3})
            assign(tables, key, self._checked(key, value))
        if self.base.limits.point and tables["limits"]["displacement"]["max"] is None:
            del tables["limits"]["displacement"]
        return Config.from_tables(tables)
