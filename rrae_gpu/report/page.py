"""The HTML page. Everything in it is escaped, and every picture and script is embedded."""

from __future__ import annotations

import base64
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import resources

import jinja2
import numpy as np

from rrae_gpu.config import Config
from rrae_gpu.config_files import as_toml
from rrae_gpu.formats import pictures
from rrae_gpu.outcomes import Record
from rrae_gpu.report.scenes import script
from rrae_gpu.report.tables import Grid

TILE_AREA, WIDEST_TILE, TALLEST_TILE = 24_000, 1000, 420  # in pixels


def data_url(content: bytes, kind: str = "png") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


@dataclass(frozen=True)
class Tile:
    source: str
    width: int  # on the page


@dataclass(frozen=True)
class Card:
    """Tiles of one design, each under its label."""

    heading: str
    tiles: dict[str, Tile]
    has_failed: bool = False


@dataclass(frozen=True)
class Exhibit:
    """A plot, some cards, or a scene that a script draws."""

    caption: str
    plot: str = ""
    cards: list[Card] = field(default_factory=list)
    scene: Record | None = None


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    tables: list[Grid] = field(default_factory=list)
    exhibits: list[Exhibit] = field(default_factory=list)
    is_warning: bool = False


def tiles(stack: np.ndarray) -> list[Tile]:
    """An element gets a whole number of pixels, as far as a screen has room."""
    rows, columns = stack.shape[1:3]
    scale = min(max(1, round(math.sqrt(TILE_AREA / (rows * columns)))), WIDEST_TILE / columns, TALLEST_TILE / rows)
    return [Tile(data_url(pictures.png(pixels)), math.ceil(scale * columns)) for pixels in stack]


def render(
    name: str, sections: Sequence[Section], facts: dict[str, str] | None = None, config: Config | None = None
) -> bytes:
    """`facts` are the figures under the title, by what they are."""
    scenes = [exhibit.scene for section in sections for exhibit in section.exhibits if exhibit.scene]
    template = resources.files(__package__).joinpath("report.html.jinja").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    page = environment.from_string(template).render(
        name=name,
        sections=sections,
        facts=facts or {},
        settings=config and as_toml(config),
        library=script("plotly.js") if any(len(scene["grid"]["shape"]) == 3 for scene in scenes) else "",
        scripts=map(script, ("drawing.js", "solid.js", "views.js")) if scenes else (),
    )
    return page.encode()
