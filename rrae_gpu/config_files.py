"""Configs from and to text: users' TOML files, the sealed copy in a run, and the copy that a result file carries."""

from __future__ import annotations

import hashlib
import json
import os
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol, TypeAlias, runtime_checkable

import tomli_w

from rrae_gpu.config import Config
from rrae_gpu.errors import InputError
from rrae_gpu.formats.embedding import embed_files
from rrae_gpu.overrides import Settings, Tables, flatten, overridden
from rrae_gpu.problem.definition import Problem

MOST_BYTES = 100_000_000
RUN_CONFIG = "config.toml"
CHANGEABLE = ("model.", "qoi.line", "manufacturing.min_radius")  # a run's stored designs do not depend on these keys
SEAL = "# The designs in this folder belong to these settings. To change them, use a copy. Checksum: "


@runtime_checkable
class HasConfig(Protocol):
    config: Config


Source: TypeAlias = Problem | Config | HasConfig | Settings | str | os.PathLike[str] | None


def read_toml(path: Path) -> Tables:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"{path} is past the limit of {MOST_BYTES // 10**6} MB for a config.")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the config {path}: {error.strerror}.") from None
    except (tomllib.TOMLDecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}") from None


def read_config(source: Source = None, settings: Settings | None = None) -> Config:
    """A config from a TOML file, a run or its folder, a problem, a dict of tables or nothing, validated.

    `settings` replaces single keys, as in `{"loads.tip.y": 20}`.
    """
    if isinstance(source, Config):
        return source.changed(settings)
    if isinstance(source, Problem):
        return Config(problem=source).changed(settings)
    if isinstance(source, str | os.PathLike):
        if Path(source).is_dir():
            return read_run_config(Path(source)).changed(settings)
        tables, folder = read_toml(Path(source)), Path(source).parent
    elif source is None or isinstance(source, Mapping):
        tables, folder = dict(source or {}), Path()
    elif isinstance(source, HasConfig):
        return source.config.changed(settings)
    else:
        raise InputError(f"Expected a problem, a config or the path of one, not {source!r:.60}.")
    return Config.from_tables(embed_files(overridden(tables, settings or {}), folder))


def _checksum(tables: Tables) -> str:
    fixed = sorted((key, value) for key, value in flatten(tables) if not key.startswith((*CHANGEABLE, "domain.units")))
    return hashlib.sha256(json.dumps(fixed).encode()).hexdigest()[:16]


def as_toml(config: Config) -> str:
    """As a user would write it: without the keys that took their defaults."""

    def stated(value: object) -> object:
        if not isinstance(value, dict):
            return value
        return {key: stated(own) for key, own in value.items() if own is not None}

    return tomli_w.dumps({name: stated(table) for name, table in config.given().items() if table})


def sealed_toml(config: Config) -> bytes:
    tables = config.plain()
    return f"{SEAL}{_checksum(tables)}\n{tomli_w.dumps(tables)}".encode()


def is_run_config(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.readline(1000).startswith(SEAL.encode()) or "format_version" in read_toml(path)


def read_run_config(folder: Path) -> Config:
    path = folder / RUN_CONFIG
    if not path.is_file():
        raise InputError(f"{folder} is not a run folder: it has no {RUN_CONFIG}. Make one with `rrae-gpu sweep`.")
    tables = read_toml(path)
    if "model" not in tables or "seed" not in tables["model"]:  # the last key written
        raise InputError(f"{path} is truncated, or is not a run's config.")
    config, first_line = Config.from_tables(tables), path.read_text("utf-8-sig").partition("\n")[0]
    if first_line.startswith(SEAL) and first_line != SEAL + _checksum(tables):
        raise InputError(
            f"{path} was edited, so it no longer describes the run's designs. Undo the edit, or sweep that file "
            "with another --out."
        )
    return config


def configs_to_json(configs: Sequence[Config]) -> str:
    """The first sample's tables, then for each other sample those in which it differs."""
    distinct = {id(config): config for config in configs}
    tables = {key: config.plain() for key, config in distinct.items()}
    first = tables[id(configs[0])]
    others = [tables[id(config)] for config in configs[1:]]
    changes = [{name: own.get(name) for name in own | first if own.get(name) != first.get(name)} for own in others]
    return json.dumps([first, *changes])


def configs_from_json(text: str) -> list[Config]:
    first, *changes = json.loads(text)
    base = Config.from_tables(first)

    def changed(tables: Tables) -> Config:
        is_same_problem = tables.keys().isdisjoint(Problem.known_keys())
        return base.changed(tables) if is_same_problem else Config.from_tables(first | tables)

    return [base, *map(changed, changes)]
