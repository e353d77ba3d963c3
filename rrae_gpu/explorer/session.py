"""What the page can ask. Each answer comes from the functions that the commands use."""

from __future__ import annotations

import base64
import binascii
import hashlib
import math
import shutil
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from rrae_gpu.checking import check
from rrae_gpu.config import LEAST_VOLUME, VOLUME, Config
from rrae_gpu.config_files import as_toml
from rrae_gpu.device import to_host
from rrae_gpu.errors import InputError
from rrae_gpu.explorer import queries
from rrae_gpu.explorer.live import Feed
from rrae_gpu.explorer.setups import Setups, Values, items_of
from rrae_gpu.exporting import save
from rrae_gpu.fem.analysis import analyze
from rrae_gpu.formats.writing import DRAWINGS
from rrae_gpu.outcomes import Record
from rrae_gpu.problem.qoi import extract
from rrae_gpu.report.scenes import encoded, grid_of, scale_top
from rrae_gpu.results import Result
from rrae_gpu.solvers.backend import Backend
from rrae_gpu.topopt.checked import obstacle, stream_designs
from rrae_gpu.topopt.jobs import Batch, Progress
from rrae_gpu.topopt.optimizing import START_FLOOR
from rrae_gpu.topopt.simp import Pace

if TYPE_CHECKING:
    from rrae_gpu.explorer.networks import Networks

LIVE = Pace(first_work=60_000, seconds=0.06)
POLISHING_STEPS = 30


def _refuse_impossible(config: Config) -> None:
    if reason := obstacle(config):
        raise InputError(reason)


def _remark(text: str, reason: str | None = None) -> Record:
    return {"text": f"{text} Not met: {reason}." if reason else text, "is_bad": reason is not None}


class Session:
    """It keeps no design between requests: the page sends its own, and its changes to the config, each time."""

    def __init__(self, name: str, config: Config, backend: Backend, networks: Networks | None) -> None:
        self.name, self.base, self.backend, self.networks = name, config, backend, networks
        self.setups, self.explored = Setups(config), networks if networks and networks.is_explored else None
        self.choice: Record = {"device": backend.device, "solver": backend.solver}

    def overview(self) -> Record:
        problem, volume = self.base.problem, self.base.optimizer.volume_fraction
        found = self.explored.overview() if self.explored else {"sliders": []}
        if VOLUME not in [slider["key"] for slider in found["sliders"]]:
            found["sliders"].insert(0, {"key": VOLUME, "low": 0.05, "high": 1, "value": volume})
        return found | {
            "name": self.name,
            "identity": hashlib.sha256(f"{self.name} {bool(self.explored)} {self.base.plain()}".encode()).hexdigest(),
            "grid": grid_of(problem),
            "bounds": problem.domain.bounds.tolist(),
            "cases": problem.case_names,
            "limits": list(map(asdict, self.setups.limits)),
            "regions": list(problem.regions),
            "items": items_of(problem) if problem.is_posed else [],
        }

    def _trained(self) -> Networks:
        if not self.explored:
            raise InputError("That needs a trained run. Start the explorer on its folder.")
        return self.explored

    def _checked(self, query: queries.Drawing) -> Result:
        try:
            density = np.frombuffer(base64.b64decode(query.density, validate=True), "<f4").reshape(self.base.shape)
        except (binascii.Error, ValueError):
            count = math.prod(self.base.shape)
            raise InputError(f"The density must be {count} little-endian float32 values in base64.") from None
        return check(self.setups.config(query.values), density.copy(), **self.choice)

    def _case_stress(self, config: Config, density: np.ndarray, case: str) -> tuple[np.ndarray, float]:
        """And its peak."""
        if case not in config.problem.case_names:
            raise InputError(f"There is no load case {case!a:.100}.")
        stress = analyze(config.problem, density, **self.choice).case_von_mises[config.problem.case_names.index(case)]
        return stress, extract("peak-stress", [config.problem], stress[None], None).item()

    def _view(self, found: Result, query: queries.Setup) -> Record:
        config, figures = found.configs[0], found.records[0]
        view: Record = {"density": encoded(found.density), "figures": figures, "items": items_of(config.problem)}
        stress, peak = found.von_mises, found.peak_stress
        if query.case is not None:
            stress, peak = self._case_stress(config, found.density, query.case)
        view |= {"stress": encoded(stress), "peak": peak, "top": scale_top(found.density, stress, peak)}
        if self.explored:
            view["latent"], predicted = self.explored.describe(found.density, config, query.compares)
            if predicted is not None:
                error = predicted - found.von_mises
                view |= {"surrogate": encoded(predicted), "error": encoded(abs(error))}
                view["surrogate_error"] = float(np.linalg.norm(error) / (np.linalg.norm(found.von_mises) or 1))
        return view | {"case": query.case, "compares": query.compares}

    def _view_of(self, density: np.ndarray, config: Config, query: queries.Setup) -> Record:
        """The FE analysis of a design, rounded as the page will hold it."""
        return self._view(check(config, density.astype(np.float32), **self.choice), query)

    def _at_own_volume(self, density: np.ndarray, values: Values, query: queries.Setup) -> Record:
        """For a design that no volume was asked of. The page takes on its `values`."""
        view = self._view_of(density, self.setups.config(values), query)
        return view | {"values": values | {VOLUME: max(LEAST_VOLUME, round(view["figures"]["volume_fraction"], 4))}}

    def _formed(
        self, config: Config, query: queries.Setup, feed: Feed, start: np.ndarray | None, is_polish: bool
    ) -> tuple[Record, Result]:
        """As `optimize` does it, with frames on the way."""
        _refuse_impossible(config)
        results: list[Result] = []

        def on_launch(members: list[int], batch: Batch) -> None:
            feed.tell(batch.news or f"Step {batch.iterations[0]}")
            if batch.progress[0] < Progress.CONVERGED or config.limits.by_figure():
                feed.offer(lambda: self._view_of(to_host(batch.density(np.array([0])))[0], config, query))

        feed.tell("Setting up")
        starts = None if start is None else start[None].clip(START_FLOOR, 1)
        stream_designs(
            [config], self.backend, lambda _, own: results.append(own), starts, on_launch, is_polish, feed.tell, LIVE
        )
        found = results[0].pick(0)
        return self._view_of(to_host(found.density), config, query) | {"made": found.records[0].get("as_made")}, found

    def optimized(self, query: queries.Setup, feed: Feed) -> Record:
        config = self.setups.config(query.values)
        _refuse_impossible(config)
        start = self.networks.start(config) if self.networks else None
        view, found = self._formed(config, query, feed, start, is_polish=False)
        origin = "grey" if start is None else "the network's design"
        return view | {"remark": _remark(f"Optimized in {found.iterations} steps from {origin}.", found.reason)}

    def decoded(self, query: queries.Setup, feed: Feed) -> Record:
        """The network's own design, or where it has none, an optimized one."""
        config = self.setups.config(query.values)
        _refuse_impossible(config)
        if not self.explored or (density := self.explored.design(config)) is None:
            return self.optimized(query, feed)
        return self._view_of(density, config, query) | {"remark": _remark("The network's design, unpolished.")}

    def polished(self, query: queries.Drawing, feed: Feed) -> Record:
        """At the drawing's own volume, or toward its limits."""
        start = self._checked(query)
        if start.volume_fraction < LEAST_VOLUME:
            raise InputError("There is nothing to polish. Add material, or press Optimize.")
        values = query.values | {VOLUME: round(start.volume_fraction, 4)}
        config = self.setups.config(values).with_optimizer(max_iterations=POLISHING_STEPS)
        view, found = self._formed(config, query, feed, start.density, is_polish=True)
        return view | {"values": values, "remark": _remark(f"Polished in {found.iterations} steps.", found.reason)}

    def drawn(self, query: queries.Drawing) -> Record:
        return self._view(self._checked(query), query)

    def from_latent(self, query: queries.Latent) -> Record:
        code, values, is_inside = self._trained().near(query.point)
        view = self._at_own_volume(self._trained().decoded(code, self.setups.config(values)), values, query)
        text = (
            "Decoded from the map, and unpolished."
            if is_inside
            else "This point is outside the trained designs, and unpolished."
        )
        return view | {"latent": query.point, "remark": {"text": text, "is_bad": not is_inside}}

    def inverse(self, query: queries.Inverse) -> Record:
        name = query.qoi.replace("-", " ")
        if not 0 < query.value < 1e30:
            raise InputError(f"The {name} that is wanted must be above zero.")
        density, record, values = self._trained().with_response(
            query.qoi, query.value, self.setups.config(query.values)
        )
        view = self._at_own_volume(density, values, query)
        text = f"Requested a {name} of {query.value:.5g}, achieved {view['figures'][name.replace(' ', '_')]:.5g}."
        return view | {"remark": _remark(text, record["reason"])}

    def file(self, query: queries.Download) -> Record:
        """A file that cannot carry its problem comes in an archive with its config."""
        found, suffix = self._checked(query), f".{query.extension}"
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "files", f"design{suffix}")
            path.parent.mkdir()
            if suffix in (".toml", ".vtu", *DRAWINGS):
                path.with_suffix(".toml").write_text(as_toml(found.configs[0]), encoding="utf-8")
            if suffix == ".html":
                from rrae_gpu.report.part import save_report  # imports Matplotlib

                found = save_report(found, path, title=self.name, **self.choice)
            elif suffix != ".toml":
                found = save(found, path, **self.choice)
            if len(list(path.parent.iterdir())) > 1:
                path = Path(shutil.make_archive(f"{folder}/design-{query.extension}", "zip", path.parent))
            content = base64.b64encode(path.read_bytes()).decode()
        return {"name": path.name, "content": content, "made": found.records[0].get("as_made")}

    def as_made(self, query: queries.Drawing) -> Record:
        from rrae_gpu.cad.making import Shape  # imports shapely

        found = self._checked(query)
        return {"made": dict(Shape.of(found.configs[0], found.density).as_made(self.backend))}
