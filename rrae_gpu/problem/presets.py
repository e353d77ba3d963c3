"""The standard problems' supports and loads, and how a config's own tables are laid over them."""

from __future__ import annotations

from typing import Any

from rrae_gpu.schema import lookalike, nearest

PRESETS: dict[str, dict[str, dict[str, dict[str, Any]]]] = {
    "mbb": {
        "supports": {"symmetry": {"x": "left", "fix": "x"}, "roller": {"x": "right", "y": "bottom", "fix": "y"}},
        "loads": {"force": {"x": "left", "y": "top"}},
    },
    "cantilever": {
        "supports": {"wall": {"x": "left"}},
        "loads": {"force": {"x": "right", "y": "bottom"}},
    },
}
SOLID_SUPPORTS = {"mbb": {"guide": {"x": "right", "y": "bottom", "fix": "z"}}}  # which a preset adds in 3D
WHOLE_LENGTH = {"x": ("left", "right"), "y": ("bottom", "top")}


def preset_name(values: dict[str, Any]) -> str:
    """The preset that a config names. Without one it is `mbb`, unless the config has supports or loads."""
    if values.get("problem"):
        return str(values["problem"]).lower()
    return "custom" if values.get("supports") or values.get("loads") else "mbb"


def is_fully_placed(entry: dict[str, Any]) -> bool:
    """Whether a support, load or region says where it is without leaving an axis to the default."""
    return {"x", "y"} <= entry.keys() or bool(
        {"region", "circle", "sphere", "polygon", "outline", "mask"} & entry.keys()
    )


def _laid_over(preset: dict[str, Any], own: Any) -> Any:
    if not isinstance(own, dict) or own.get("region"):
        return own
    merged = preset | own
    for axis, whole in WHOLE_LENGTH.items():
        if axis in preset and merged[axis] is None:
            merged[axis] = whole  # TOML has no None, and leaving the key out would bring the preset's back
    return merged


def _refuse_misspelt(kind: str, own: dict[str, Any], presets: dict[str, Any]) -> None:
    for name in (name for name in own.keys() - presets.keys() if isinstance(name, str)):
        meant = lookalike(name, presets.keys() - own.keys())
        is_on_purpose = name[-1:].isdigit() or (isinstance(own[name], dict) and is_fully_placed(own[name]))
        if meant and (meant == name.lower() or not is_on_purpose):
            raise ValueError(
                f"{kind}.{name} would be added beside the preset's own; did you mean '{meant}'? To add one, give it "
                "another name."
            )


def with_preset(values: dict[str, Any]) -> dict[str, Any]:
    """`values` laid over the supports and loads of its preset."""
    name = preset_name(values)
    if name not in (*PRESETS, "custom"):
        raise ValueError(f"problem: there is no preset '{name}'; {nearest(name, PRESETS)}")
    values = {**values, "problem": name}
    for kind, presets in PRESETS.get(name, {}).items():
        own = values.get(kind, {})
        if isinstance(own, dict):
            _refuse_misspelt(kind, own, presets)
            values[kind] = presets | {key: _laid_over(presets.get(key, {}), entry) for key, entry in own.items()}
    return values
