"""A specimen's sizes, from the block of data above the header of a test machine's export."""

from __future__ import annotations

import math
import re

from rrae_gpu.errors import InputError
from rrae_gpu.formats.sheets import readings
from rrae_gpu.formats.tables import Table, column_name
from rrae_gpu.property_models.units import AREAS, LENGTHS, size_of

DECORATION = re.compile(r"^.*:_?(?=.)|^(specimen|initial|original)_|_?[:=]$|_[a-z]0$")  # as in "Gauge length L0"


class Specimen:
    """Sizes stand in rows such as `Area,10,mm^2`, or in columns with a row of units and one row of values."""

    def __init__(self, table: Table) -> None:
        self.sheet, rows = table.sheet, table.above
        self.entries: dict[str, tuple[int, str, str]] = {}  # by name: the line, the value, and a text with its unit
        for at, (line, cells) in enumerate(rows):
            if len(cells) > 1 and readings(cells[1]):
                self._add(cells[0], line, cells[1], "".join(cells[2:3]))
            elif at + 2 < len(rows) and not any(map(readings, cells + rows[at + 1][1])):
                is_last_row = at + 3 == len(rows) or len(rows[at + 3][1]) < len(cells)  # or it is of several specimens
                for name, unit, value in zip(cells, rows[at + 1][1], rows[at + 2][1], strict=False):
                    if readings(value) and is_last_row:
                        self._add(name, rows[at + 2][0], value, unit)

    def _add(self, name: str, line: int, value: str, unit: str) -> None:
        entry = line, value, f"({unit.strip('([])')})" if unit else name
        self.entries.setdefault(DECORATION.sub("", DECORATION.sub("", column_name(name))), entry)

    def _size(self, pattern: str, units: dict[str, float] = LENGTHS) -> float | None:
        for name, (line, value, unit) in self.entries.items():
            if re.fullmatch(pattern, name):
                if (size := size_of(unit, units)) is None:
                    raise InputError(
                        f"{self.sheet.path}, row {line}: the unit of the {name}, {unit}, is not known. Give --area or "
                        "--gauge-length."
                    )
                return self.sheet.number(value, line, "2") * size or None
        return None

    def gauge_length(self) -> float | None:
        """In mm."""
        return self._size(r"(.*_)?gau?ge_length") or self._size("length")

    def area(self) -> float | None:
        """In square mm, unless the sizes fit several shapes."""
        if area := self._size(r"(cross_section(al)?_)?area|cross_section", AREAS):
            return area
        width, thickness, diameter = self._size("width"), self._size("thickness"), self._size("diameter")
        if width and thickness and not diameter:
            return width * thickness
        is_solid_bar = not (width or thickness or self._size(r"wall_thickness|inner_diameter"))
        return math.pi * diameter**2 / 4 if diameter and is_solid_bar else None
