"""The HTML page. Everything in it is escaped, and every picture is embedded."""

from __future__ import annotations

import base64
from dataclasses import dataclass, field
from importlib import resources

import jinja2
import numpy as np
import tomli_w

from rrae_gpu.config import Config
from rrae_gpu.formats import pictures
from rrae_gpu.outcomes import Record
from rrae_gpu.report.tables import Grid, check_table, error_table, start_table


def data_url(content: bytes, kind: str = "png") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


@dataclass(frozen=True)
class Exhibit:
    """A plot, or rows of labelled tiles under column headings."""

    caption: str
    plot: str = ""
    columns: list[str] = field(default_factory=list)
    rows: dict[str, list[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    tables: list[Grid] = field(default_factory=list)
    exhibits: list[Exhibit] = field(default_factory=list)


def tiles(stack: np.ndarray) -> list[str]:
    return [data_url(pictures.png(pixels)) for pixels in stack]


def render(
    name: str,
    sections: list[Section],
    config: Config | None = None,
    metrics: Record | None = None,
    gallery: np.ndarray | None = None,
) -> str:
    if metrics and "scores" in metrics:
        text = (
            "Errors are |X − X̃| / |X| over the whole test set, unless marked R². Worst is the largest error of one "
            "sample. Training is our error on training designs, and One step that of the same networks after one "
            "step of training. Nearest and Kernel regression get our inputs and our refinement. POD interpolation "
            "knows each test design's parameters."
        )
        sections = [
            Section("Scores", text, [error_table(metrics), check_table(metrics), start_table(metrics)]),
            *sections,
        ]
    template = resources.files(__package__).joinpath("report.html.jinja").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return environment.from_string(template).render(
        name=name,
        sections=sections,
        config=config,
        settings=config and tomli_w.dumps(config.plain()),
        metrics=metrics,
        gallery=[] if gallery is None else tiles(pictures.designs(gallery)),
    )
