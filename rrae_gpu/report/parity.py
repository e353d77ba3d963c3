"""The comparison of the property models."""

from __future__ import annotations

import numpy as np
from matplotlib.figure import Figure

from rrae_gpu.outcomes import Record
from rrae_gpu.report import plots
from rrae_gpu.report.page import Exhibit, Section
from rrae_gpu.report.tables import PROPERTIES, property_table


def parity_figure(stored: Record) -> Figure:
    pairs = [(column, score) for column in range(len(PROPERTIES)) for score in stored["scores"]]
    titles = [f"{score['model']}: {PROPERTIES[column]}" for column, score in pairs]
    figure, axes = plots.panels(titles, len(stored["scores"]))
    for (column, score), axis in zip(pairs, axes, strict=True):
        true, found = (np.array(stored["parity"][key])[:, column] for key in ("true", score["model"]))
        plots.parity(axis, {"test": (true, found)})
    return figure


def property_section(stored: Record) -> Section:
    text = "MLP-1 sees the parameters, MLP-2 the padded nodes, MLP-3 both, and pooled both, in any order and number. "
    text += "{train} structures were used for training, {validation} for validation and {test} for testing.".format(
        **stored["split"]
    )
    if stored["from_run"]:
        text += " Stiffness is load over deflection, and strength is the load at first yield of the thresholded shape."
    exhibit = Exhibit("Parity plots on the test structures.", plots.embedded(parity_figure(stored)))
    return Section("Stiffness and strength", text, [property_table(stored["scores"])], [exhibit])
