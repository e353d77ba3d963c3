"""Changes a config's tables by dotted keys, and refuses changes that would describe another part than the one meant."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from rrae_gpu.errors import InputError
from rrae_gpu.problem.description import Description
from rrae_gpu.problem.domain import Domain, grid_text
from rrae_gpu.problem.presets import PRESETS, is_fully_placed, preset_name
from rrae_gpu.schema import lookalike, nearest

Settings: TypeAlias = Mapping[str, Any]
Tables: TypeAlias = dict[str, Any]

EXAMPLES = {"supports": '{x = 0, fix = "xy"}', "loads": '{x = 10, y = "top"}', "regions": "{circle = [10, 10, 4]}"}
LENGTH = re.compile(r"\.(x|y|z|circle|sphere|polygon|outline|line|exclusion_radius|min_radius|min_member|at)(\.\d)?$")
PROPORTIONS = 1e-9  # relative


def flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def split_key(key: str) -> list[str]:
    """The keys of `sweep.vary` hold dots themselves."""
    parts = re.sub(r"\[(\d+)\]", r".\1", key.strip()).replace('"', "").split(".")
    if parts[:2] == ["sweep", "vary"] and len(parts) > 2:
        return [*parts[:2], ".".join(parts[2:])]
    return parts


def assign(tables: Tables, key: str, value: Any) -> None:
    *path, last = split_key(key)
    table: Any = tables
    try:
        for part in path:
            table = table[int(part)] if isinstance(table, list) else table.setdefault(part, {})
        value = value.tolist() if hasattr(value, "tolist") else copy.deepcopy(value)
        table[int(last) if isinstance(table, list) else last] = value
    except (AttributeError, TypeError, ValueError, IndexError):
        raise InputError(f"There is no config key '{key}'.") from None


def _names(tables: Tables, kind: str) -> list[str]:
    own = tables.get(kind)
    return [*PRESETS.get(preset_name(tables), {}).get(kind, ()), *(own if isinstance(own, dict) else ())]


def _refuse_accidental_entries(before: Tables, after: Tables, settings: Settings) -> None:
    """A misspelt name would add a support, load or region, and leave the one meant as it was."""
    paths = [split_key(key) for key in settings]
    for kind, name, *_ in (path for path in paths if len(path) > 2 and path[0] in EXAMPLES):
        known = list(dict.fromkeys(_names(before | {"problem": after["problem"]}, kind)))
        if name in known or [kind] in paths or [kind, name] in paths:
            continue
        if lookalike(name, known) or (known and not is_fully_placed(after[kind][name])):
            raise InputError(
                f"There is no {kind}.{name}; {nearest(name, known)} To add one, give its whole table, such as "
                f"--set '{kind}.{name}={EXAMPLES[kind]}'."
            )


def _has_lengths(tables: Tables) -> bool:
    """Whether anything depends on the domain's size. A preset alone does not."""
    domain = Domain.parse(tables.get("domain", {}))
    extents = [value for key, value in flatten(tables) if LENGTH.search(key) and value is not None]
    ends = [end for extent in extents for end in (extent if isinstance(extent, list | tuple) else [extent])]
    return domain.element_size != 1 or bool(domain.units) or any(end and not isinstance(end, str) for end in ends)


def _keep_the_part(before: Tables, after: Tables) -> None:
    """Another grid is the same part, more finely or coarsely meshed. Without a grid, a config has no size yet."""
    if isinstance(before.get("domain"), dict) and "outline" in before["domain"]:
        after["domain"].pop("element_size", None)  # the outline gives the size
        return
    if "elements" not in before.get("domain", {}) or not _has_lengths(before):
        return
    old, new = (Description.parse({"domain": tables["domain"]}).domain for tables in (before, after))
    if old.elements == new.elements:
        return
    if old.dim != new.dim:
        raise InputError(f"The config's part is {old.dim}D, so it does not fit {grid_text(new.elements)} elements.")
    sizes = [length / count for length, count in zip(old.size, new.elements, strict=True)]
    if max(sizes) > (1 + PROPORTIONS) * min(sizes):
        raise InputError(
            f"{grid_text(new.elements)} elements have other proportions than the config's "
            f"{grid_text(old.elements)}, so its supports, loads and regions would not fit. Keep the "
            "proportions, or set domain.element_size too."
        )
    after["domain"]["element_size"] = sizes[0]


def overridden(tables: Tables, settings: Settings) -> Tables:
    """A copy of `tables` with the dotted keys of `settings` replaced."""
    changed: Tables = copy.deepcopy(tables) | {"problem": preset_name(tables)}
    for key, value in settings.items():
        assign(changed, key, value)
    if tables.get("problem") and tables.get("supports") and preset_name(changed) != preset_name(tables):
        raise InputError(
            f"The config is the problem '{preset_name(tables)}', whose supports would be added to those of "
            f"'{preset_name(changed)}'. Give only one of the two."
        )
    _refuse_accidental_entries(tables, changed, settings)
    if "domain.element_size" not in settings and any(key.startswith("domain.elements") for key in settings):
        _keep_the_part(tables, changed)
    elif "domain.element_size" in settings and "outline" in changed["domain"] and "domain.elements" not in settings:
        changed["domain"].pop("elements", None)
    return changed
