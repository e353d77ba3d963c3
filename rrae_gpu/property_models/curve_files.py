"""Stress-strain curves from the files that test machines export."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rrae_gpu.errors import InputError
from rrae_gpu.formats.reading import PathLike
from rrae_gpu.formats.tables import Table, column_name
from rrae_gpu.property_models.specimen import Specimen
from rrae_gpu.property_models.units import FORCES, LENGTHS, STRAINS, STRESSES, size_of, strain_scale, unit_of
from rrae_gpu.schema import nearest

WORDS = {
    "strain": r"strain|dehnung|stauchung",
    "stress": r"stress|spannung",
    "load": r"load|force|kraft",
    "extension": r"extension|extensometer|elongation|displacement|travel|stroke|crosshead|weg",
}


def _holds(header: str, quantity: str) -> bool:
    """Brackets are left out: "Tensile strain (Extension)" is a strain."""
    name = re.sub(r"\(.*|\[.*", "", header.lower())
    if quantity == "strain" and _holds(header, "extension") and unit_of(header, STRAINS):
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

    def _area(self) -> float:
        if area := self.options.area or Specimen(self.table).area():
            return area
        raise InputError(f"{self.path} holds loads, and no clear area to turn them into stresses. Give --area.")

    def _size_of(self, header: str, known: dict[str, float]) -> float:
        if (size := size_of(header, known)) is None:
            raise InputError(
                f"In {self.path}, the unit of '{header}' is not known. The known ones: {', '.join(known)}."
            )
        return size

    def strain(self) -> np.ndarray:
        name = self.options.strain_column
        at = self._named(name) if name else self._column("strain", "--strain-column")
        at = self._column("extension", "--strain-column") if at is None else at
        if at is None:
            raise InputError(f"{self.path} has no column of strain or extension. Name it with --strain-column.")
        header, values = self.table.headers[at], self.table.numbers(at)
        if "compress" in header.lower() and values.mean() > values[0]:  # machines count it positive
            values = -values
        unit, is_strain = unit_of(header, LENGTHS), _holds(header, "strain") or unit_of(header, STRAINS)
        if not unit and (is_strain or not (_holds(header, "extension") or self.options.gauge_length)):
            values = values * strain_scale(header)
            return np.expm1(values) if self._is_true(at) else values
        if self.options.gauge_length:
            return values / self.options.gauge_length
        if length := Specimen(self.table).gauge_length():
            return values * self._size_of(header, LENGTHS) / length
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
        elif not unit_of(self.table.headers[at], FORCES):
            values = self.table.numbers(at)
            return values / (1 + strain) if self._is_true(at) else values, unit_of(self.table.headers[at], STRESSES)
        if at is None:
            raise InputError(f"{self.path} has no column of stress or load. Give --stress-column or --load-column.")
        header, values = self.table.headers[at], self.table.numbers(at)
        if unit := unit_of(header, STRESSES):  # Zwick calls it a force even so
            return values, unit
        return values * self._size_of(header, FORCES) / self._area(), "mpa" if unit_of(header, FORCES) else None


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
