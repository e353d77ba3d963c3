"""The report's pictures of a trained surrogate: the counterparts of the paper's figures."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from torch import Tensor

from rrae_gpu.arrays import each_of, own_axes
from rrae_gpu.device import to_host
from rrae_gpu.formats import pictures
from rrae_gpu.problem.qoi import QOIS, SCALARS
from rrae_gpu.report import plots
from rrae_gpu.report.common import with_unit
from rrae_gpu.report.page import Card, Exhibit, Section, tiles
from rrae_gpu.surrogate.dataset import Dataset
from rrae_gpu.surrogate.family import Family
from rrae_gpu.surrogate.generation import generate
from rrae_gpu.surrogate.inverse import sol2geo
from rrae_gpu.surrogate.learning import RRAES

EXAMPLES, MOST_POINTS = 3, 400


class Exhibits:
    def __init__(self, family: Family, test: Dataset) -> None:
        self.family, self.surrogate = family, family.surrogate
        splits = {name: data for name, data in (("train", family.training), ("test", test)) if len(data)}
        self.splits = {name: data.subset(data.samples["geometry"].spread(MOST_POINTS)) for name, data in splits.items()}
        self.examples = {
            name: data.subset(np.unique(np.linspace(0.15 * len(data), 0.7 * len(data), EXAMPLES).astype(int)))
            for name, data in splits.items()
        }
        self.headings = [f"{name} design {number}" for name, data in self.examples.items() for number in data.numbers]
        self.codes = {
            split: {name: self.surrogate.codes(name, data) for name in data.samples}
            for split, data in self.splits.items()
        }

    def shown(self, function: Callable[[Dataset], Tensor | np.ndarray]) -> np.ndarray:
        return np.concatenate([to_host(function(data)) for data in self.examples.values()])

    def true(self, name: str) -> np.ndarray:
        return self.shown(lambda data: data.take(name))

    def compare(self, name: str, caption: str, found: dict[str, np.ndarray]) -> Exhibit:
        stacks = {"true": self.true(name), **found}
        if name == "line":
            figure, axes = plots.panels(self.headings)
            for number, axis in enumerate(axes):
                plots.curves(axis, {label: stack[number] for label, stack in stacks.items()})
            plots.legend(axes[0])
            return Exhibit(caption, plots.embedded(figure))
        if name == "geometry":
            rows = {label: tiles(pictures.designs(stack)) for label, stack in stacks.items()}
            cards = [
                Card(heading, {label: row[at] for label, row in rows.items()})
                for at, heading in enumerate(self.headings)
            ]
            return Exhibit(caption, cards=cards)
        return self.compare_stress(caption, stacks)

    def compare_stress(self, caption: str, stacks: dict[str, np.ndarray]) -> Exhibit:
        tops = np.maximum(np.quantile(stacks["true"], 0.99, axis=own_axes(stacks["true"])), 1e-30)
        rows = {
            label: tiles(pictures.stresses(stack / each_of(tops, stack), 1.0, self.true("geometry")))
            for label, stack in stacks.items()
        }
        unit = partial(with_unit, self.family.training.config.problem, quantity="stress")
        cards = [
            Card(
                f"{heading}\nyellow: {unit(top)} or more",
                {f"{label}, up to {unit(stacks[label][at].max())}": row[at] for label, row in rows.items()},
            )
            for at, (heading, top) in enumerate(zip(self.headings, tops, strict=True))
        ]
        scale = "The colours run from black at zero to yellow at the 99th percentile of the true von Mises stress."
        return Exhibit(f"{caption} {scale}", cards=cards)

    def reconstruction(self, name: str, figure: int) -> Exhibit:
        copies = self.shown(lambda data: self.surrogate.rrae(name)(data.take(name), data.context()))
        return self.compare(
            name,
            f"The {name} RRAE at rank {self.surrogate.rrae(name).rank} (the paper's Figure {figure}).",
            {"decoded": copies},
        )

    def forward(self, qoi: str, figure: int) -> Exhibit:
        found = self.shown(lambda data: self.surrogate.geo2sol(data.take("geometry"), qoi, data.context()))
        return self.compare(
            qoi,
            f"The {qoi} from the geometry, before the FE check (the paper's Figure {figure}).",
            {"predicted": found},
        )

    def inverse(self, qoi: str, figure: int) -> Exhibit:
        found = {"decoded": self.shown(lambda data: self.surrogate.sol2geo(data.take(qoi), qoi, data.context()))}
        if qoi == "field":
            configs = [config for data in self.examples.values() for config in data.context().configs]
            found["refined"] = sol2geo(self.family, self.true(qoi), qoi, configs, True, None).density
        return self.compare("geometry", f"The geometry from its {qoi} (the paper's Figure {figure}).", found)

    def mapped(self, direction: str, qoi: str, split: str) -> tuple[Tensor, Tensor]:
        """The true output codes of a latent map, and its own."""
        data, codes = self.splits[split], self.codes[split]
        source, target = ("geometry", qoi) if direction == "direct" else (qoi, "geometry")
        return codes[target], getattr(self.surrogate, direction)[qoi](codes[source], data.context().condition_values)

    def scalars(self) -> Exhibit:
        figure, axes = plots.panels(list(SCALARS))
        for qoi, axis in zip(SCALARS, axes, strict=True):
            decoded = {
                split: [
                    to_host(self.surrogate.decode(qoi, c, data.context())) for c in self.mapped("direct", qoi, split)
                ]
                for split, data in self.splits.items()
            }
            plots.parity(axis, {split: (true, found) for split, (true, found) in decoded.items()})
        plots.legend(axes[0])
        return Exhibit("Scalars from the geometry, before the FE check (the paper's Figure 5).", plots.embedded(figure))

    def fits(self) -> Exhibit:
        maps = [(direction, qoi) for direction in ("direct", "inverse") for qoi in QOIS]
        figure, axes = plots.panels([f"{direction}, {qoi}" for direction, qoi in maps], len(QOIS))
        for (direction, qoi), axis in zip(maps, axes, strict=True):
            pairs = {split: self.mapped(direction, qoi, split) for split in self.splits}
            known = pairs["train"][0]
            mean, spread = known.mean(0), known.std(0).clamp(min=1e-12)
            scaled = {s: [to_host((codes - mean) / spread)[:, :2] for codes in pair] for s, pair in pairs.items()}
            plots.parity(axis, {split: (true, found) for split, (true, found) in scaled.items()})
        plots.legend(axes[0])
        return Exhibit(
            "The latent maps' fitting curves, for up to two standardised code components (the paper's appendix).",
            plots.embedded(figure),
        )

    def latents(self) -> Exhibit:
        figure, axes = plots.panels(
            [f"{name}: {what}" for what in ("codes", "singular values") for name in RRAES], len(RRAES)
        )
        for name, above, below in zip(RRAES, axes, axes[len(RRAES) :], strict=False):
            rrae = self.surrogate.rrae(name)
            for split, data in self.splits.items():
                codes = to_host(self.codes[split][name])
                across, up = (codes[:, 0], codes[:, 1]) if rrae.rank > 1 else (data.parameters[:, 0], codes[:, 0])
                above.plot(across, up, "o", markersize=2.8, color=plots.SPLIT_COLOURS[split], label=split)
            plots.label(above, *(("code 1", "code 2") if rrae.rank > 1 else (self.surrogate.keys[0], "code")))
            values = to_host(rrae.singular_values)[: max(10, rrae.rank + 4)]
            colours = [plots.BLUE if number < rrae.rank else plots.GREY for number in range(len(values))]
            below.scatter(np.arange(1, len(values) + 1), np.log10(np.maximum(values, 1e-9)), s=14, c=colours)
            plots.label(below, "number (kept ones in blue)", "log10")
        plots.legend(axes[0])
        return Exhibit("The latent curves, and the singular values of all training latents.", plots.embedded(figure))

    def new_solution(self) -> Exhibit:
        made = generate(self.family, 1, None, "line", seed=0)
        figure, axes = plots.panels([f"mismatch {made.mismatch[0]:.1%}", "the design that sol2geo made"])
        plots.curves(axes[0], {"requested": made.target[0], "FE of the design": made.response[0]})
        plots.legend(axes[0])
        axes[1].imshow(pictures.designs(made.density)[0], cmap="gray", vmin=0, vmax=255)
        axes[1].set_axis_off()
        return Exhibit(
            "A new line from between two latent points, and the FE check of its design (the paper's Figure 10).",
            plots.embedded(figure),
        )


def surrogate_sections(family: Family, test: Dataset) -> list[Section]:
    show = Exhibits(family, test)
    return [
        Section(
            "Autoencoders",
            "Each sample is encoded to a few numbers, and decoded again.",
            exhibits=[
                show.reconstruction("geometry", 4),
                show.reconstruction("line", 7),
                show.reconstruction("field", 11),
                show.latents(),
            ],
        ),
        Section(
            "geo2sol",
            "Responses predicted from geometry.",
            exhibits=[show.scalars(), show.forward("line", 8), show.forward("field", 12)],
        ),
        Section(
            "sol2geo",
            "Geometries recovered from responses.",
            exhibits=[
                show.inverse("max-stress", 6),
                show.inverse("compliance", 6),
                show.inverse("line", 9),
                show.inverse("field", 13),
                show.new_solution(),
            ],
        ),
        Section("Latent maps", "Each map takes one code to another.", exhibits=[show.fits()]),
    ]
