"""The user's table of structures: one row each, with parameters, nodes, and properties or a curve."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from rrae_gpu.errors import InputError
from rrae_gpu.formats.reading import READABLE, File, read_array
from rrae_gpu.formats.sheets import SHEETS, read_sheets
from rrae_gpu.formats.tables import Table, column_name
from rrae_gpu.property_models.curve_files import CurveOptions, read_with_unit
from rrae_gpu.property_models.curves import reduce_curve
from rrae_gpu.property_models.structures import TARGETS, Structures
from rrae_gpu.property_models.units import STRESSES, strain_scale

RESERVED = ("", "name", "id", "nodes", "curve", "strain", "stress", *TARGETS)


def _numbers(table: Table, line: int, column: str, cell: str) -> np.ndarray:
    """A list in one cell. Commas separate too, unless the file has decimal commas."""
    is_decimal = "," in table.sheet.decimal_marks and "." not in cell
    words = re.split(r"[\s;|()\[\]]+|,(?!\d)" if is_decimal else r"[\s;|()\[\],]+", cell)
    return np.array([table.sheet.number(word, line, f"'{column}'") for word in words if word])


def _beside(table: Table, cell: str) -> Path:
    return table.sheet.path.parent / cell.replace("\\", "/")


def _names_x_and_y(cells: list[str]) -> bool:
    return {"x", "y"} <= set(map(column_name, cells))


def _node_file(path: Path) -> np.ndarray:
    """Columns named x and y, or just two columns."""
    if path.suffix.lower() in SHEETS:
        sheets = read_sheets(path, has_header=True).values()
        if any(_names_x_and_y(cells) for sheet in sheets for _, cells in sheet.rows):
            table = Table.read(path, _names_x_and_y)
            return np.column_stack([table.numbers("x"), table.numbers("y")])
    return read_array(File(path), usual=("nodes",))


def _nodes(table: Table, line: int, cell: str) -> np.ndarray:
    if cell.lower().endswith(READABLE):
        points = _node_file(_beside(table, cell))
    else:
        groups = [_numbers(table, line, "nodes", group) for group in re.split(r"[;|)\]]", cell)]
        groups = [group for group in groups if group.size]
        is_paired = all(group.size == 2 for group in groups) or (len(groups) == 1 and groups[0].size % 2 == 0)
        points = np.concatenate(groups).reshape(-1, 2) if groups and is_paired else np.zeros(0)
    if points.ndim != 2 or points.shape[1] != 2 or not np.isfinite(points).all():
        raise InputError(
            f"{table.sheet.path}, row {line}, column 'nodes': expected pairs of x and y, such as '0 0; 1 2.5', or a "
            "file of two columns, or with columns named x and y."
        )
    return points.astype(float)


def _curves_in_files(table: Table, options: CurveOptions) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """In the first stated unit of stress. Columns `area` and `gauge_length` give each row its own."""
    sizes, first_unit = {name: table.numbers(name) for name in ("area", "gauge_length") if name in table.names}, None
    for row, cell in enumerate(table.texts("curve")):
        own = replace(options, **{name: values[row] for name, values in sizes.items() if not getattr(options, name)})
        strain, stress, unit = read_with_unit(_beside(table, cell), own)
        first_unit = first_unit or unit
        yield strain, stress * (STRESSES[unit] / STRESSES[first_unit] if unit and first_unit else 1)


def _curves_in_cells(table: Table) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    scale = strain_scale(table.headers[table.position("strain")])
    for (line, _), strain, stress in zip(table.rows, table.texts("strain"), table.texts("stress"), strict=True):
        yield scale * _numbers(table, line, "strain", strain), _numbers(table, line, "stress", stress)


def _targets(table: Table, options: CurveOptions) -> np.ndarray:
    if set(TARGETS) <= set(table.names) or not {"curve", "strain", "stress"} & set(table.names):
        return np.column_stack([table.numbers(name) for name in TARGETS])
    found, curves = [], _curves_in_files(table, options) if "curve" in table.names else _curves_in_cells(table)
    for (line, _), curve in zip(table.rows, curves, strict=True):
        try:
            found.append(reduce_curve(*curve))
        except InputError as error:
            raise InputError(f"{table.sheet.path}, row {line}: {error}.") from None
    return np.array(found)


def names_structures(cells: list[str], parameters: list[str]) -> bool:
    """Whether a row is the header of such a table."""
    words = {"nodes", *(column_name(name).rpartition(".")[2] for name in parameters)}
    return any(column_name(cell).rpartition(".")[2] in words for cell in cells)


def _all_nodes(table: Table) -> list[np.ndarray]:
    return [_nodes(table, line, cell) for (line, _), cell in zip(table.rows, table.texts("nodes"), strict=True)]


def read_training_table(path: Path, options: CurveOptions) -> Structures:
    """Every other column of numbers is a parameter."""
    table = Table.read(path, lambda cells: names_structures(cells, []))
    nodes, targets = _all_nodes(table), _targets(table, options)
    names = [name for name in table.names if name not in RESERVED and table.has_numbers(name)]
    if not names:
        raise InputError(f"{path} has no column of generation parameters.")
    return Structures(names, np.column_stack([table.numbers(name) for name in names]), nodes, targets)


def read_query_table(path: Path, names: list[str], needs_nodes: bool) -> Structures:
    table = Table.read(path, lambda cells: names_structures(cells, names))
    nodes = _all_nodes(table) if needs_nodes else [np.zeros((0, 2))] * len(table.rows)
    return Structures(names, np.column_stack([table.numbers(table.find(n)) for n in names]), nodes, np.zeros((0, 2)))
