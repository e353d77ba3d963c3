"""The units of test machines' exports, in mm, N and MPa, by their spelling in lower case."""

from __future__ import annotations

import re

STRAINS = {"%": 1e-2, "pct": 1e-2, "percent": 1e-2} | dict.fromkeys(("mm/m", "‰", "me"), 1e-3)
STRAINS |= dict.fromkeys(("um/m", "ue", "ppm", "microstrain"), 1e-6)
LENGTHS = {"mm": 1.0, "um": 1e-3, "cm": 10.0, "m": 1e3} | dict.fromkeys(("in", "inch", "inches"), 25.4)
AREAS = {spelling: size**2 for name, size in LENGTHS.items() for spelling in (f"{name}2", f"sq{name}")}
FORCES = {"n": 1.0, "dan": 10.0, "kn": 1e3, "kgf": 9.80665, "kg": 9.80665, "gf": 9.80665e-3, "kip": 4448.2216}
FORCES |= dict.fromkeys(("lbf", "lb", "lbs"), 4.4482216)
STRESSES = {"mpa": 1.0, "n/mm2": 1.0, "pa": 1e-6, "kpa": 1e-3, "gpa": 1e3, "psi": 6.894757e-3, "ksi": 6.894757}
SPELLINGS = str.maketrans({"µ": "u", "μ": "u", "ε": "e", "²": "2", "^": "", " ": "", ".": ""})
BRACKETS = re.compile(r"[(\[]([^()[\]]*)[)\]]$")


def unit_of(header: str, known: dict[str, float]) -> str | None:
    """A header's last bracket or word, if that is one of the `known` units."""
    last = BRACKETS.search(header) or re.search(r"([^\s_%]+|%)$", re.sub(r"\s*/\s+", " ", header))
    unit = last[1].lower().translate(SPELLINGS) if last else ""
    return unit if unit in known else None


def size_of(header: str, known: dict[str, float]) -> float | None:
    """Of a header's unit: 1 if it states none, and None if it states one that is not `known`."""
    if unit := unit_of(header, known):
        return known[unit]
    return None if BRACKETS.search(header) else 1.0


def strain_scale(header: str) -> float:
    return STRAINS.get(unit_of(header, STRAINS) or "", 0.01 if "percent" in header.lower() else 1.0)
