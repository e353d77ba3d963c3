"""A matrix of numbers in a sheet, between its titles and its row and column numbers."""

from __future__ import annotations

import re
from collections.abc import Callable

import numpy as np

from rrae_gpu.errors import InputError
from rrae_gpu.formats.sheets import Row, Sheet, readings

NOT_A_WORD = re.compile(
    r"#[A-Z]|[-+.]?\d\S*$|\w+ [-+]?\d+[.,]\d+$|(?i:n/?a|nan|null|none|[-+]?inf)$"
)  # a value that went wrong


def _is_title(cells: list[str], width: int) -> bool:
    """Text alone, or a label with fewer values than the rows below."""
    if any(NOT_A_WORD.match(cell) and not readings(cell) for cell in cells) and len(cells) == width:
        return False
    return not any(map(readings, cells)) or (len(cells) < width and bool(cells[0]) and not readings(cells[0]))


def _counts_up(cells: list[str]) -> bool:
    values = [readings(cell).get(".") for cell in cells]
    return values in (list(range(len(cells))), list(range(1, len(cells) + 1)))


def _values(sheet: Sheet, rows: list[Row], columns: range) -> np.ndarray:
    padded = [(line, cells + [""] * (columns.stop - len(cells))) for line, cells in rows]
    return np.array([[sheet.number(cells[at], line, str(at + 1)) for at in columns] for line, cells in padded])


def read_matrix(sheet: Sheet, fits: Callable[[np.ndarray], bool]) -> np.ndarray:
    """A first row or column that counts up is dropped only if the matrix `fits` without it, and not with it."""
    rows, width = sheet.rows, len(sheet.rows[-1][1])
    first = next((at for at, (_, cells) in enumerate(rows) if not _is_title(cells, width)), None)
    if first is None:
        raise InputError(f"{sheet.path} holds no rows of numbers.")
    rows = rows[first:]
    (line, top), width = rows[0], max(len(cells) for _, cells in rows)
    if len(rows) > 1 and width > 1 and not top[0] and _counts_up(top[1:]):  # an empty corner, as pandas writes it
        return _values(sheet, rows[1:], range(1, width))
    matrix = _values(sheet, rows, range(width))
    has_column_numbers = len(rows) > 1 and width > 1 and _counts_up(top)
    has_row_numbers = len(rows) > 1 and width > 1 and _counts_up([cells[0] for _, cells in rows])
    if has_column_numbers and fits(matrix[1:]) and not (width < 3 and fits(matrix)):
        if fits(matrix):
            raise InputError(
                f"{sheet.path}, row {line} counts up, so it could be a header or values. Delete it, or save as .npy."
            )
        return matrix[1:]
    if fits(matrix):
        return matrix
    if has_row_numbers and fits(matrix[:, 1:]):
        return matrix[:, 1:]
    has_both = has_column_numbers and _counts_up([cells[0] for _, cells in rows[1:]])
    return matrix[1:, 1:] if has_both and fits(matrix[1:, 1:]) else matrix
