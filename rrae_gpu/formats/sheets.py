"""Spreadsheets, from delimited text or a workbook, as rows of cells with their numbers."""

from __future__ import annotations

import csv
import math
import re
import warnings
import zipfile
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from rrae_gpu.errors import InputError
from rrae_gpu.formats.files import reading

MOST_BYTES = 200_000_000
TEXTS, WORKBOOKS = (".csv", ".tsv", ".txt"), (".xlsx", ".xlsm")
SHEETS = (*TEXTS, *WORKBOOKS)
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]
SAMPLE_LINES, SAMPLE_CHARACTERS = 20, 20_000

Row = tuple[int, list[str]]  # the line's number in the file, and its cells
PLAIN_SIGNS = str.maketrans("\N{MINUS SIGN}－．，", "--.,")  # `float` reads full-width digits by itself
# By the decimal mark: a number with its digits in groups of three, or without groups.
NUMBERS = {
    mark: re.compile(rf"[-+]?([1-9]\d{{0,2}}([{group}'\xa0\u202f]\d{{3}})+|\d*)([{mark}]\d*)?(e[-+]?\d+)?", re.I)
    for mark, group in (".,", ",.")
}


def readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that fits it."""
    text = cell.translate(PLAIN_SIGNS).removesuffix("%").rstrip()
    if not re.match(r"[-+]?[.,]?\d", text):
        return {}
    return {
        mark: float(re.sub(rf"[^-+\deE{mark}]", "", text).replace(",", ".")) / (100 if cell.endswith("%") else 1)
        for mark, pattern in NUMBERS.items()
        if pattern.fullmatch(text)
    }


def _separator(lines: list[str], has_header: bool) -> str:
    """Judged on the last lines, since titles stand above. Lists in cells hold other marks than a header does."""
    from clevercsv import Detector

    filled = [line for line in lines if line.strip(" \t;,|")] or [""]
    head, words = "\n".join(filled[:200]), filled[-1].split()
    is_spaced = "\t" not in filled[-1] and len(words) > 1 and all(readings(word) and word[-1] != "," for word in words)
    if has_header:
        marks = [mark for mark in "\t;|," if re.search(rf"[{mark}] *\"?[^\W\d]|[^\W\d][{mark}]", head)]
    else:
        marks = [] if is_spaced else list("\t;|,")
    count = min(SAMPLE_LINES, 2 + SAMPLE_CHARACTERS // (1 + len(filled[-1])))
    dialect = Detector().detect("\n".join(filled[-count:]), delimiters=marks) if marks else None
    return (dialect and dialect.delimiter) or (" " if is_spaced else "\t")


def _text_rows(path: Path, has_header: bool) -> list[Row]:
    import chardet

    content = path.read_bytes()
    encoding = chardet.detect(content, include_encodings=ENCODINGS, max_bytes=MOST_BYTES)["encoding"]
    text = content.decode(str(encoding), errors="replace")
    lines = ["" if line.startswith(("# ", "sep=", "```")) else line for line in re.split(r"\r\n?|\n", text)]
    for number in range(1, len(lines) - 1):
        if lines[number] == '""' and lines[number - 1] and readings(lines[number + 1].strip('"')):  # not a blank row
            raise InputError(f"{path}, row {number + 1}: the cell is empty.")
    csv.field_size_limit(max(MOST_BYTES, csv.field_size_limit()))
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=_separator(lines, has_header), skipinitialspace=True)
    return [(reader.line_num, cells) for cells in reader]


def _workbook_rows(path: Path) -> dict[str, list[Row]]:
    from openpyxl import load_workbook

    with zipfile.ZipFile(path) as archive:
        _refuse_large(path, sum(part.file_size for part in archive.infolist()))
    found = {}
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        for sheet in load_workbook(file, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()
            rows = (["" if value is None else str(value) for value in row] for row in sheet.values)
            found[sheet.title] = list(enumerate(rows, 1))
    return found


def _refuse_large(path: Path, size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(f"{path} is past the limit of {MOST_BYTES // 10**6} MB for a spreadsheet.")


class Sheet:
    """The rows that hold anything, without empty columns at either side."""

    def __init__(self, path: Path, rows: Iterable[Row]) -> None:
        stripped = [(line, [cell.strip() for cell in cells]) for line, cells in rows]
        filled = [(line, cells) for line, cells in stripped if any(cells)]
        margin = min((next(at for at, cell in enumerate(cells) if cell) for _, cells in filled), default=0)
        self.path, self.rows = path, [(line, cells[margin:]) for line, cells in filled]
        for _, cells in self.rows:
            while not cells[-1]:
                cells.pop()

    @cached_property
    def decimal_marks(self) -> set[str]:
        """Those that some cell can only be read with."""
        cells = {cell for _, cells in self.rows for cell in cells if "," in cell}
        if not cells:
            return {"."}
        cells |= {cell for _, cells in self.rows for cell in cells if "." in cell}
        return {mark for found in map(readings, cells) if len(found) == 1 for mark in found}

    def number(self, cell: str, line: int, column: str) -> float:
        found, place = readings(cell), f"{self.path}, row {line}, column {column}"
        if len(set(found.values())) > 1:  # such as 1,200
            marks = self.decimal_marks or ({"."} if "." in cell else set())
            if len(marks) != 1:
                low, high = sorted(found.values(), key=abs)
                raise InputError(f"{place}: '{cell}' could mean {low:g} or {high:g}. Use a decimal point, no grouping.")
            found = {mark: found[mark] for mark in marks}
        value = next(iter(found.values()), math.nan)
        if not math.isfinite(value):
            raise InputError(f"{place}: " + (f"'{cell:.40}' is not a finite number." if cell else "the cell is empty."))
        return value


def read_sheets(path: Path, has_header: bool) -> dict[str, Sheet]:
    """A workbook's sheets that hold anything, by name. A text file has one, named ""."""
    with reading(path):
        _refuse_large(path, path.stat().st_size)
        found = _workbook_rows(path) if path.suffix.lower() in WORKBOOKS else {"": _text_rows(path, has_header)}
    sheets = {name: Sheet(path, rows) for name, rows in found.items()}
    if not any(sheet.rows for sheet in sheets.values()):
        raise InputError(f"{path} is empty.")
    return {name: sheet for name, sheet in sheets.items() if sheet.rows}
