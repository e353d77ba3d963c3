"""The base of every settings table: strict, immutable, and with errors that name the key."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection, Iterable
from functools import cache
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from rrae_gpu.errors import InputError

FORMAT_VERSION = 4  # of every stored file


def _lower_case(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


Positive = Annotated[float, Field(ge=1e-30, le=1e30)]
AnyCase = BeforeValidator(_lower_case)


def lookalike(word: str, choices: Iterable[str], likeness: float = 0.75) -> str | None:
    """The choice that `word` may be a misspelling of."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(word.lower(), by_lower_case, n=1, cutoff=likeness)
    return by_lower_case[matches[0]] if matches else None


def nearest(word: str, choices: Iterable[str]) -> str:
    """A hint for a misspelt name."""
    choices = list(choices)
    match = lookalike(word, choices, 0.5)
    return f"did you mean '{match}'?" if match else f"the choices are {', '.join(choices):.300}."


def refuse_unknown_keys(keys: Iterable[Any], known: Collection[str]) -> None:
    for key in keys:
        if key not in known:
            raise InputError(f"unknown key '{key}'; {nearest(str(key), known)}")


def check_version(version: int, source: object) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{source} has format version {version}, and this release reads up to {FORMAT_VERSION}. Upgrade rrae-gpu."
        )


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True, serialize_by_alias=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        if isinstance(values, dict):
            refuse_unknown_keys(values, cls.known_keys())
        return values

    @classmethod
    @cache
    def known_keys(cls) -> tuple[str, ...]:
        return tuple(field.alias or name for name, field in cls.model_fields.items())

    @classmethod
    def parse(cls, values: dict[str, Any]) -> Self:
        """Validate `values`, or raise an `InputError` for the first thing wrong with them."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            key = ".".join(str(part) for part in first["loc"] if "[" not in str(part))
            message = first["msg"].removeprefix("Value error, ")
            message = re.sub(r"[\d.]{12,}$", lambda digits: f"{float(digits[0]):g}", message)
            if first["type"] not in ("value_error", "missing"):
                message += f", not {first['input']!r:.60}"
            raise InputError(f"{key}: {message}" if key else message) from None
