"""The units of length that have a meaning here, and what follows from them in a consistent system."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Length:
    millimetres: float
    dxf: int  # its number in a DXF header
    force: str  # the usual partner


LENGTHS = {
    "um": Length(1e-3, 13, "µN"),
    "mm": Length(1.0, 4, "N"),
    "cm": Length(10.0, 5, "N"),
    "m": Length(1000.0, 6, "N"),
    "in": Length(25.4, 1, "lbf"),
    "ft": Length(304.8, 2, "lbf"),
}
STRESSES = {"N/mm2": "MPa", "N/m2": "Pa", "kN/mm2": "GPa", "kN/m2": "kPa", "µN/um2": "MPa", "lbf/in2": "psi"}
MASSES = {"N s2/mm": "t", "N s2/m": "kg", "kN s2/m": "t", "lbf s2/ft": "slug"}
# Of the figures that results give:
QUANTITIES = {
    "length": (
        "max_displacement",
        "displacement_at",
        "displacement_location",
        "peak_location",
        "thinnest_member",
        "smallest_radius",
    ),
    "stress": ("peak_stress", "max_stress", "excluded_stress", "peak_stress_by_refinement"),
    "force": ("reactions",),
    "energy": ("compliance",),
    "volume": ("volume",),
    "mass": ("mass",),
}
QUANTITY_OF = {name: quantity for quantity, names in QUANTITIES.items() for name in names}


def _plain(units: str) -> str:
    return "in" if units.lower() == "inch" else units.lower()


def length_unit(units: str) -> Length | None:
    return LENGTHS.get(_plain(units))


def unit_names(units: str, force: str | None) -> dict[str, str]:
    """By quantity. Without a unit of force, the usual partner of the length is meant."""
    known = length_unit(units)
    length, force = _plain(units) if known else units, force or (known.force if known else None)
    if not length:
        return {}
    names = {"length": length, "volume": f"{length}3"}
    if force:
        stress, mass = f"{force}/{length}2", f"{force} s2/{length}"
        names |= {"force": force, "stress": STRESSES.get(stress, stress), "energy": f"{force} {length}"}
        names["mass"] = MASSES.get(mass, mass)
    return names
