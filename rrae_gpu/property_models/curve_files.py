"""Stress-strain curves from the files that test machines export."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rrae_gpu.errors import InputError
from rrae_gpu.formats.reading import PathLike
from rrae_gpu.formats.sheets import readings
from rrae_gpu.formats.tables import Table, column_name
from rrae_gpu.schema import nearest

WORDS = {
    "strain": r"strain|dehnung|stauchung",
    "stress": r"stress|spannung",
    "load": r"load|force|kraft",
    "extension": r"extension|extensometer|elongation|displacement|travel|stroke|crosshead|weg",
}
# In mm, N and MPa, by the unit in lower case.
STRAINS = {"%": 1e-2, "pct": 1e-2, "percent": 1e-2, "mm/m": 1e-3, "um/m": 1e-6, "ue": 1e-6, "microstrain": 1e-6}
LENGTHS = {"mm": 1.0, "um": 1e-3, "cm": 10.0, "m": 1e3, "in": 25.4}
AREAS = {f"{name}2": size**2 for name, size in LENGTHS.items()}
FORCES = {"n": 1.0, "kn": 1e3, "kgf": 9.80665, "lbf": 4.4482216, "lb": 4.4482216, "kip": 4448.2216}
STRESSES = {"mpa": 1.0, "n/mm2": 1.0, "pa": 1e-6, "kpa": 1e-3, "gpa": 1e3, "psi": 6.894757e-3, "ksi": 6.894757}
SPELLINGS = str.maketrans({"µ": "u", "μ": "u", "ε": "e", "²": "2", "^": "", " ": ""})


def _unit(text: str, known: dict[str, float]) -> str | None:
    """The last bracket or word of a header, or a cell that holds only a unit, if it is one of those `known`."""
    last = re.search(r"([^\s_()[\]]+?|%)[)\]]?$", re.sub(r"\s*/\s+", " ", text.strip()).replace("%", " %"))
    unit = last[1].lower().translate(SPELLINGS) if last else ""
    return unit if unit in known else None


def strain_scale(header: str) -> float:
    return STRAINS.get(_unit(header, STRAINS) or "", 1.0)


def _holds(header: str, quantity: str) -> bool:
    """Brackets are left out: "Tensile strain (Extension)" is a strain."""
    name = re.sub(r"\(.*|\[.*", "", header.lower())
    if quantity == "strain" and _holds(header, "extension") and _unit(header, STRAINS):
        return True  # an elongation in percent
    return bool(re.search(WORDS[quantity], name)) and not re.search(r"rate|speed|[\s_]at[\s_]", name)


@dataclass(frozen=True)
class CurveOptions:
    """How to read a curve whose file does not say it all. Lengths are in mm, or the unit of the extension."""

    strain_column: str | None = None
    stress_column: str | None = None
    load_column: str | None = None
    area: float | None = None
    gauge_length: float | None = None

    def __post_init__(self) -> None:
        if self.stress_column and self.load_column:
            raise InputError("Give either --stress-column, or --load-column with the area.")
        for name, value in (("area", self.area), ("gauge length", self.gauge_length)):
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"The {name} must be a positive number, not {value}.")


class _Export:
    def __init__(self, path: Path, options: CurveOptions) -> None:
        self.path, self.options = path, options
        self.table = Table.read(path, self._is_header)

    def _is_header(self, cells: list[str]) -> bool:
        named = (self.options.strain_column, self.options.stress_column, self.options.load_column)
        if any(column_name(name) == column_name(cell) for name in filter(None, named) for cell in cells):
            return True
        has = {quantity: any(_holds(cell, quantity) for cell in cells) for quantity in WORDS}
        return (has["strain"] or has["extension"]) and (has["stress"] or has["load"])

    def _named(self, name: str) -> int:
        """By its whole header, or by the start of just one."""
        headers = [re.sub(r"[\s_]+", " ", text.strip().lower()) for text in (name, *self.table.headers)]
        wanted = headers.pop(0)
        found = [at for at, own in enumerate(self.table.names) if own == column_name(name)]
        if len(found) != 1:
            found = [at for at, header in enumerate(headers) if header.startswith(wanted)]
        if len(found) != 1:
            raise InputError(f"{self.path} has no single column '{name}'; {nearest(name, self.table.headers)}")
        return found[0]

    def _column(self, quantity: str, option: str) -> int | None:
        """Among several, the one with the plain name, or the one that is not of true values."""
        table = self.table
        found = [at for at, header in enumerate(table.headers) if _holds(header, quantity)]
        found = [at for at in found if table.names[at] == quantity] or found
        found = [at for at in found if not self._is_true(at)] or found
        if len(found) > 1:
            names = " or ".join(f"'{table.headers[at]}'" for at in found)
            raise InputError(f"In {self.path}, the {quantity} could be {names}. Choose with {option}.")
        return found[0] if found else None

    def _is_true(self, column: int) -> bool:
        return bool(re.match(r"true|log|wahre", self.table.names[column]))

    def _specimen(self, label: str, units: dict[str, float]) -> float | None:
        """A size in the block above the header, on a row such as `Area,10,mm^2`."""
        for line, (name, *rest) in self.table.above:
            own = re.sub(r"^(specimen|initial|original)_|_?[:=]$", "", column_name(name))
            if rest and readings(rest[0]) and re.fullmatch(label, own):
                unit = _unit(rest[1] if len(rest) > 1 else name, units)
                return self.table.sheet.number(rest[0], line, "2") * units.get(unit or "", 1.0) or None
        return None

    def _area(self) -> float:
        width, thickness = self._specimen("width", LENGTHS), self._specimen("thickness", LENGTHS)
        diameter = self._specimen("diameter", LENGTHS)
        area = self.options.area or self._specimen(r"(cross_section(al)?_)?area|cross_section", AREAS)
        area = area or (width * thickness if width and thickness else diameter and math.pi * diameter**2 / 4)
        if not area:
            raise InputError(f"{self.path} holds loads, and no area to turn them into stresses. Give --area.")
        return area

    def strain(self) -> np.ndarray:
        name = self.options.strain_column
        at = self._named(name) if name else self._column("strain", "--strain-column")
        at = self._column("extension", "--strain-column") if at is None else at
        if at is None:
            raise InputError(f"{self.path} has no column of strain or extension. Name it with --strain-column.")
        header, values = self.table.headers[at], self.table.numbers(at)
        unit, is_strain = _unit(header, LENGTHS), _holds(header, "strain") or _unit(header, STRAINS)
        if not unit and (is_strain or not (_holds(header, "extension") or self.options.gauge_length)):
            values = values * strain_scale(header)
            return np.expm1(values) if self._is_true(at) else values
        if self.options.gauge_length:
            return values / self.options.gauge_length
        if length := self._specimen(r"(gau?ge_)?length", LENGTHS):
            return values * LENGTHS.get(unit or "", 1.0) / length
        raise InputError(f"In {self.path}, '{header}' is a length. Give --gauge-length to turn it into a strain.")

    def stress(self, strain: np.ndarray) -> tuple[np.ndarray, str | None]:
        """With its unit, if that is known."""
        options, at = self.options, None
        if not options.load_column:
            at = (
                self._named(options.stress_column)
                if options.stress_column
                else self._column("stress", "--stress-column")
            )
        if at is None:
            at = self._named(options.load_column) if options.load_column else self._column("load", "--load-column")
        elif not _unit(self.table.headers[at], FORCES):
            values = self.table.numbers(at)
            return values / (1 + strain) if self._is_true(at) else values, _unit(self.table.headers[at], STRESSES)
        if at is None:
            raise InputError(f"{self.path} has no column of stress or load. Give --stress-column or --load-column.")
        header, values = self.table.headers[at], self.table.numbers(at)
        if unit := _unit(header, STRESSES):  # Zwick calls it a force even so
            return values, unit
        unit = _unit(header, FORCES)
        return values * FORCES.get(unit or "", 1.0) / self._area(), "mpa" if unit else None


def read_with_unit(path: Path, options: CurveOptions) -> tuple[np.ndarray, np.ndarray, str | None]:
    export = _Export(path, options)
    strain = export.strain()
    return strain, *export.stress(strain)


def read_curve(
    path: PathLike,
    *,
    strain_column: str | None = None,
    stress_column: str | None = None,
    load_column: str | None = None,
    area: float | None = None,
    gauge_length: float | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Nominal strain, as a fraction, and nominal stress from a test machine's export, ready for `reduce_curve`.

    The columns are found by their names unless they are given. A load in a known unit is divided by `area`, in
    mm², and gives MPa. An extension is divided by `gauge_length`, in its own unit. Both default to the file's
    block of specimen data.
    """
    return read_with_unit(Path(path), CurveOptions(strain_column, stress_column, load_column, area, gauge_length))[:2]
