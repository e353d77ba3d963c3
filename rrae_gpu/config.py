"""A config: a problem, with the settings for optimizing it, sweeping it and learning from it."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeAlias

import numpy as np
from pydantic import Field, PlainValidator, field_validator, model_validator

from rrae_gpu.errors import InputError
from rrae_gpu.formats.embedding import embed_files
from rrae_gpu.overrides import Settings, Tables, flatten, overridden, split_key
from rrae_gpu.problem.definition import Problem
from rrae_gpu.problem.description import refuse_other_dimension
from rrae_gpu.problem.domain import grid_text
from rrae_gpu.problem.limits import Limits
from rrae_gpu.schema import FORMAT_VERSION, AnyCase, Table, check_version, nearest, refuse_unknown_keys

MOST_DESIGNS = 1_000_000
FEWEST_TO_TRAIN = 3
MOST_RANK = 64
LEAST_VOLUME = 0.005
MOST_RADIUS = {2: 100, 3: 12}  # of the filter, in elements, by dimension
VOLUME = "optimizer.volume_fraction"

Seed = Annotated[int, Field(ge=0, lt=2**32)]


class Optimizer(Table):
    """The defaults are top88's."""

    volume_fraction: Annotated[float, Field(ge=LEAST_VOLUME, le=1)] = 0.5  # of the whole grid, regions included
    filter: Annotated[Literal["sensitivity", "density"], AnyCase] = "sensitivity"
    filter_radius: Annotated[float, Field(gt=0, le=MOST_RADIUS[2])] = 1.5  # in elements
    move_limit: Annotated[float, Field(gt=0, le=1)] = 0.2
    stop_change: Annotated[float, Field(ge=0, lt=1)] = 0.01
    max_iterations: Annotated[int, Field(ge=1, le=100_000)] = 2000
    projection: bool = False
    projection_beta: Annotated[float, Field(ge=1, le=64)] = 32.0  # reached by doubling, from 1
    projection_period: Annotated[int, Field(ge=1)] = 30  # most iterations between two doublings

    @model_validator(mode="before")
    @classmethod
    def _projection_filters_density(cls, values: Any) -> Any:
        return {"filter": "density"} | values if isinstance(values, dict) and values.get("projection") else values

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.projection and self.filter != "density":
            raise ValueError('projection needs filter = "density"')
        if self.stop_change >= self.move_limit:
            raise ValueError("stop_change must be below move_limit, or the first iteration would count as converged")
        return self


def _rank(value: Any) -> int | str:
    if value == "auto":
        return value
    if isinstance(value, int | np.integer) and 1 <= value <= MOST_RANK:
        return int(value)
    raise ValueError(f'expected a rank from 1 to {MOST_RANK}, or "auto", not {value!r:.60}')


Rank: TypeAlias = Annotated[Any, PlainValidator(_rank)]


Count = Annotated[int, Field(ge=1, le=16)]
Share = Annotated[float, Field(ge=0, le=1)]


class Random(Table):
    """The ranges of random problems. Lengths are shares of the domain's shorter side."""

    supports: tuple[Count, Count] = (1, 3)
    loads: tuple[Count, Count] = (1, 3)
    longest_support: Share = 1.0
    point_supports: Share = 0.5  # the share of supports that are single nodes
    inner_loads: Share = 0.0  # the share of loads that may lie anywhere, and not only on the edge
    least_distance: Share = 0.2  # from a load to any support


class Sweep(Table):
    train: Annotated[int, Field(ge=1, le=MOST_DESIGNS)] = 100
    test: Annotated[int, Field(ge=0, le=MOST_DESIGNS)] = 20
    seed: Seed = 0  # of the Sobol points
    vary: dict[str, tuple[float, float]] = {VOLUME: (0.1, 0.9)}
    problems: Annotated[Literal["fixed", "random"], AnyCase] = "fixed"
    random: Random = Random()

    @property
    def is_random(self) -> bool:
        return self.problems == "random"

    @model_validator(mode="before")
    @classmethod
    def _random_volumes(cls, values: Any) -> Any:
        """Nearly solid designs tell little about their problems."""
        is_random = isinstance(values, dict) and str(values.get("problems")).lower() == "random"
        return {"vary": {VOLUME: (0.15, 0.5)}} | values if is_random else values

    @model_validator(mode="after")
    def _random_ranges_are_used(self) -> Self:
        if self.random != Random() and not self.is_random:
            raise ValueError('[sweep.random] has no effect without sweep.problems = "random"')
        return self

    @field_validator("vary", mode="before")
    @classmethod
    def _dotted_keys(cls, value: Any) -> Any:
        return dict(flatten(value)) if isinstance(value, dict) else value

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if self.train + self.test > MOST_DESIGNS:
            raise ValueError(f"{self.train + self.test:,} designs are past the limit of {MOST_DESIGNS:,}")
        if not self.vary:
            raise ValueError("vary needs at least one key")
        return self


class Model(Table):
    recipe: Annotated[Literal["physics", "fast", "paper"], AnyCase] = "physics"
    geometry_rank: Rank = 2
    line_rank: Rank = 1
    field_rank: Rank = 1
    steps: Annotated[int, Field(ge=1, le=10_000_000)] | None = None  # for each RRAE; the recipe's own if None
    seed: Seed = 0


def _with_default(entries: Any, key: str, value: str, needs: str = "") -> Any:
    """Tables of supports or loads in which `key` has another default, if they have the key `needs`."""
    if not isinstance(entries, dict):
        return entries
    return {
        name: {key: value} | entry if isinstance(entry, dict) and (not needs or needs in entry) else entry
        for name, entry in entries.items()
    }


def _migrated(tables: Tables) -> Tables:
    """In format version 1, a load that lay partly over void moved onto the rest.

    Up to version 2, every joint was bonded, and a yield stress of 1 stood for none.
    """
    version = tables.get("format_version", FORMAT_VERSION)
    if not isinstance(version, int):
        raise InputError(f"format_version must be a whole number, not {version!r:.60}.")
    check_version(version, "The config")
    tables = {name: table for name, table in tables.items() if name != "format_version"}
    if version == 1 and tables.get("regions") and "loads" in tables:
        tables["loads"] = _with_default(tables["loads"], "over_void", "skip")
    if version <= 2:
        for kind in tables.keys() & {"supports", "loads"}:
            tables[kind] = _with_default(tables[kind], "joint", "bonded", needs="region")
        if isinstance(material := tables.get("material"), dict) and material.get("yield_stress") == 1:
            tables["material"] = material | {"yield_stress": None}
    return tables


def _children(value: Any) -> dict[str, Any]:
    if isinstance(value, tuple):
        return {str(number): item for number, item in enumerate(value)}
    return dict(value) if isinstance(value, dict | Table) else {}


class Config(Table):
    """Every table of the TOML file. It is immutable; `changed` makes copies."""

    problem: Problem
    limits: Limits = Limits()
    optimizer: Optimizer = Optimizer()
    sweep: Sweep = Sweep()
    model: Model = Model()

    @model_validator(mode="before")
    @classmethod
    def _ranks_follow_the_sweep(cls, values: dict[str, Any]) -> Any:
        """The paper's ranks suit one parameter. Several need more room."""
        sweep, model = values.get("sweep"), values.get("model", {})
        vary = sweep.get("vary") if isinstance(sweep, dict) else None
        count = len(dict(flatten(vary))) if isinstance(vary, dict) else 1
        if isinstance(sweep, dict) and str(sweep.get("problems")).lower() == "random":
            count += 2
        if isinstance(model, dict) and count > 1:
            ranks = dict.fromkeys(("geometry_rank", "line_rank", "field_rank"), min(MOST_RANK, 2 * count + 2))
            return values | {"model": ranks | model}
        return values

    @model_validator(mode="after")
    def _suits_the_dimension(self) -> Self:
        dim = self.problem.domain.dim
        refuse_other_dimension("limits.displacement.at", self.limits.point, dim)
        if self.optimizer.filter_radius > MOST_RADIUS[dim]:
            raise ValueError(f"optimizer.filter_radius is past the limit of {MOST_RADIUS[dim]} elements in {dim}D")
        if dim == 3 and self.sweep.is_random:
            raise ValueError('sweep.problems = "random" is for 2D only: in 3D, vary the loads in [sweep.vary]')
        if dim == 3 and self.model.recipe == "paper":
            raise ValueError('model.recipe = "paper" is for 2D only: in 3D, use "physics" or "fast"')
        return self

    @classmethod
    def from_tables(cls, tables: Tables) -> Config:
        """From tables as TOML holds them, where the problem's stand beside the others. No file is read."""
        tables = _migrated(tables)
        refuse_unknown_keys(tables, [*Problem.known_keys(), *cls.known_keys()])
        problem = Problem.parse({name: tables.pop(name) for name in Problem.known_keys() if name in tables})
        return cls.parse(tables | {"problem": problem})

    @property
    def shape(self) -> tuple[int, ...]:
        return self.problem.shape

    @property
    def is_limited(self) -> bool:
        return bool(self.limits.by_figure()) or any(key.startswith("limits.") for key in self.sweep.vary)

    @property
    def title(self) -> str:
        """Of the sweep's problems."""
        grid = grid_text(self.problem.domain.elements)
        return f"random supports and loads, {grid} elements" if self.sweep.is_random else self.problem.title

    def given(self) -> Tables:
        """The tables without the keys that took their defaults."""
        tables = self.model_dump(mode="json", exclude_unset=True)
        return tables.pop("problem") | tables

    def plain(self) -> Tables:
        """Every setting, as TOML holds it."""
        tables = self.model_dump(mode="json", exclude_none=True)
        return {"format_version": FORMAT_VERSION} | tables.pop("problem") | tables

    def changed(self, settings: Settings | None) -> Config:
        """A copy with the dotted keys of `settings` replaced. An untouched problem is shared, with its mesh."""
        if not settings:
            return self
        if all(split_key(key)[0] in ("limits", "optimizer", "sweep", "model") for key in settings):
            tables = self.model_dump(mode="json", exclude_unset=True, exclude={"problem"})
            return Config.parse(overridden(tables, settings) | {"problem": self.problem})
        return Config.from_tables(embed_files(overridden(self.given(), settings), Path()))

    def varied(self, parameters: Mapping[str, Any]) -> list[Config]:
        """One copy for each row of `parameters`, which holds a column of values for each key."""
        rows = list(zip(*(np.ravel(column).tolist() for column in parameters.values()), strict=True))
        made = {row: self.changed(dict(zip(parameters, row, strict=True))) for row in set(rows)}
        return [made[row] for row in rows]

    def with_problem(self, problem: Problem) -> Config:
        return self.model_copy(update={"problem": problem})

    def with_optimizer(self, **settings: Any) -> Config:
        """A copy with other `[optimizer]` settings, which must be valid."""
        return self.model_copy(update={"optimizer": self.optimizer.model_copy(update=settings)})

    def value(self, key: str) -> Any:
        """The setting at a dotted key. A list's items are numbered from 0: `regions.bolt.circle.2`."""
        found: Any = dict(self.problem) | dict(self) | {"problem": self.problem.preset}
        for part in split_key(key):
            options = _children(found)
            if part not in options:
                hint = nearest(part, options) if options else "it is too long."
                raise InputError(f"There is no config key '{key}'; {hint}")
            found = options[part]
        return found

    def number(self, key: str) -> float:
        """A varied key's own value. Where that is no single number, the middle of its range."""
        value, axis = self.value(key), next((part for part in split_key(key)[2:] if part in ("x", "y", "z")), None)
        if isinstance(value, str) and axis:
            return self.problem.domain.span(axis, value)[0]
        return value if isinstance(value, int | float) else sum(self.sweep.vary[key]) / 2

    def parameters(self) -> dict[str, Any]:
        """The values of the varied keys, but for the volume, which a design shows by itself."""
        return {key: self.value(key) for key in self.sweep.vary if key != VOLUME}

    def differences(self, other: Config) -> list[str]:
        mine, theirs = dict(flatten(self.plain())), dict(flatten(other.plain()))
        return sorted(key for key in mine.keys() | theirs.keys() if mine.get(key) != theirs.get(key))
