"""Named columns in a sheet."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import numpy as np

from rrae_gpu.errors import InputError
from rrae_gpu.formats.sheets import Row, Sheet, read_sheets, readings
from rrae_gpu.schema import nearest

UNIT = re.compile(
    r"(?!n/?a$|nan|none|null|inf)[\[(]?(-|%|‰|°?[^\W\d]{0,12}(\^?2)?([/ ][^\W\d]{1,3}(\^?2)?)?)[\])]?", re.I
)
FOOTER = re.compile(r"\W*end( of \w+)?\W*", re.I)
SUMMARY = re.compile(r"(grand |sub)?totals?:?|sum:?|mean:?|average:?|st(d\.?|andard) ?dev.*", re.I)


def column_name(header: str) -> str:
    """A header without its letter case, unit in brackets, or choice of word separator."""
    return re.sub(r"[\s_-]+", "_", re.sub(r"\s*(\([^()]*\)|\[(?!\d+\])[^][]*\])$", "", header.strip()).lower())


def _has_numbers(row: Row) -> bool:
    return any(map(readings, row[1]))


def _header_of(sheet: Sheet, is_header: Callable[[list[str]], bool]) -> int | None:
    """Of the rows that could be the header, the one with most rows of numbers right below it."""
    rows = sheet.rows
    texts = [at for at, row in enumerate(rows) if not _has_numbers(row)]
    candidates = [at for at in texts if is_header(rows[at][1])]

    def length(at: int) -> tuple[int, int]:
        below = takewhile(lambda row: len(row[1]) <= len(rows[at][1]), rows[at + 1 :])
        return min((text for text in texts if text > at + 1), default=len(rows)) - at if any(below) else 0, at

    best = max(candidates, key=length, default=None)
    if best is not None and len(same := [rows[at][0] for at in candidates if rows[at][1] == rows[best][1]]) > 1:
        raise InputError(f"{sheet.path} has the same header in rows {same[0]} and {same[1]}. Keep one table to a file.")
    return best


@dataclass(frozen=True)
class Table:
    """Errors name a row by its line in the file."""

    sheet: Sheet
    headers: list[str]  # as written, followed by their units if those have a row of their own
    names: list[str]
    rows: list[Row]
    above: list[Row]  # titles, or a block of specimen data

    @classmethod
    def read(cls, path: Path, is_header: Callable[[list[str]], bool]) -> Table:
        """`is_header` tells from a row's cells whether it names the columns that the caller needs."""
        sheets = read_sheets(path, has_header=True)
        headers = {name: _header_of(sheet, is_header) for name, sheet in sheets.items()}
        found = {name: header for name, header in headers.items() if header is not None}
        if len(found) > 1:
            raise InputError(f"{path} has such a table on the sheets {', '.join(found)}. Keep one table to a file.")
        for name, header in found.items():
            return cls._at(sheets[name], header)
        sheet = next(iter(sheets.values()))  # the first of its widest rows serves to say which column is missing
        return cls._at(sheet, int(np.argmax([len(cells) for _, cells in sheet.rows])))

    @classmethod
    def _at(cls, sheet: Sheet, header: int) -> Table:
        (line, headers), rows = sheet.rows[header], sheet.rows[header + 1 :]
        width, names = len(headers), [column_name(cell) for cell in headers]
        if _has_numbers(sheet.rows[header]):
            raise InputError(
                f"{sheet.path}, row {line}: expected a header above it with a name for each of its {width} columns."
            )
        if width > 1 and rows and FOOTER.fullmatch(" ".join(rows[-1][1])):
            rows = rows[:-1]
        for line, cells in rows:
            if len(cells) > width:
                raise InputError(f"{sheet.path}, row {line} has {len(cells)} cells, and its header names {width}.")
            if SUMMARY.fullmatch(label := next(filter(None, cells))):
                raise InputError(f"{sheet.path}, row {line}: '{label}' looks like a summary of other rows. Delete it.")
        rows = [(line, cells + [""] * (width - len(cells))) for line, cells in rows]
        if rows and not _has_numbers(rows[0]) and all(map(UNIT.fullmatch, rows[0][1])):
            units = [f" ({unit.strip('([])')})" if unit else "" for unit in rows.pop(0)[1]]
            headers = [header + unit for header, unit in zip(headers, units, strict=True)]
        if not rows:
            raise InputError(f"{sheet.path} has no rows below its header.")
        return cls(sheet, headers, names, rows, sheet.rows[:header])

    def find(self, key: str) -> str:
        """The column for a dotted key: the whole key, or its longest ending that is a column."""
        parts = column_name(key).split(".")
        endings = [".".join(parts[start:]) for start in range(len(parts))]
        return next((ending for ending in endings if ending in self.names), endings[0])

    def position(self, name: str) -> int:
        if name not in self.names:
            hint = nearest(name, filter(None, self.names))
            raise InputError(
                f"{self.sheet.path}: the header above row {self.rows[0][0]} has no column '{name}'; {hint}"
            )
        if self.names.count(name) > 1:
            raise InputError(f"{self.sheet.path} has the column '{name}' twice.")
        return self.names.index(name)

    def texts(self, name: str) -> list[str]:
        at = self.position(name)
        for line, cells in self.rows:
            if not cells[at]:
                raise InputError(f"{self.sheet.path}, row {line}, column '{name}': the cell is empty.")
        return [cells[at] for _, cells in self.rows]

    def numbers(self, column: str | int) -> np.ndarray:
        at = column if isinstance(column, int) else self.position(column)
        return np.array([self.sheet.number(cells[at], line, f"'{self.names[at]}'") for line, cells in self.rows])

    def has_numbers(self, name: str) -> bool:
        columns = [at for at, own in enumerate(self.names) if own == name]
        return any(readings(cells[at]) for _, cells in self.rows for at in columns)
