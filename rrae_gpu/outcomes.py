"""What became of one sample, as typed parts, and the one definition of `ok`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from rrae_gpu.config import Config
from rrae_gpu.faults import Failure, Fault, reason_of
from rrae_gpu.problem.grid import place_text
from rrae_gpu.problem.qoi import SCALARS

Record: TypeAlias = dict[str, Any]  # as JSON holds it
Reactions: TypeAlias = dict[str, dict[str, list[float]]]  # by load case and support: its force on the part

VOLUME_ERROR = 1e-3
IMBALANCE = 0.01  # of the loads: a solve leaves far less, and a link that is a hair out of line a little less
OF_A_DRAWING = (
    "peak_stress", "safety_factor", "max_displacement", "mass", "volume_fraction", "compliance", "peak_location",
    "peak_case", "reactions", "displacement_at",
)  # fmt: skip
PLACES = {"peak_stress": "peak_location", "max_displacement": "displacement_location"}  # where each figure is found
ROUNDING = 1e-9  # of a load case's largest reaction
# As made, by dimension. Another mesh of an outline reads a little differently. A surface is checked on a grid, which
# misses the notches and thin edges that are smaller than an element.
STRESS_MARGINS = {2: 0.02, 3: 0.3}


def named_reactions(forces: np.ndarray, cases: list[str], supports: list[str]) -> Reactions:
    """From `(cases, supports, dim)`, which may be padded. What is only rounding becomes zero."""
    forces = np.where(abs(forces) > ROUNDING * abs(forces).max(axis=(1, 2), keepdims=True, initial=0), forces, 0.0)
    return {case: dict(zip(supports, own, strict=False)) for case, own in zip(cases, forces.tolist(), strict=False)}


@dataclass(frozen=True)
class Solve:
    """How far an FE solve can be trusted."""

    is_accurate: bool = True
    cut_cases: tuple[str, ...] = ()  # the load cases without a load path
    case_count: int = 1
    obstacle: str | None = None  # why there was nothing to solve
    imbalance: float = 0.0  # between reactions and loads, as a share of the loads, if it is too large

    def failures(self) -> list[Failure]:
        if self.obstacle:
            return [Failure(Fault.ILL_POSED, self.obstacle)]
        if not self.is_accurate:
            return [Failure(Fault.SOLVE_FAILED, "the FE solve failed")]
        if self.imbalance and not self.cut_cases:
            message = (
                f"the reactions miss the loads by {self.imbalance:.1%}: the part is a mechanism under them. Add a "
                'support, or set joint = "bonded" on a pin that is welded or clamped'
            )
            return [Failure(Fault.UNBALANCED, message)]
        if not self.cut_cases:
            return []
        cases = f" in case {', '.join(map(repr, self.cut_cases))}" if self.case_count > 1 else ""
        return [Failure(Fault.NO_LOAD_PATH, f"no load path{cases}: the load crosses void on its way to the supports")]


@dataclass(frozen=True)
class Figures:
    """Of an FE analysis."""

    compliance: float
    volume_fraction: float
    max_stress: float
    peak_stress: float
    peak_location: list[float]
    peak_case: str
    peak_on_exclusion_rim: bool
    excluded_stress: float
    max_displacement: float
    loose_material: float
    reactions: Reactions
    displacement_location: list[float]
    displacement_at: float | None = None  # at the point of a limit
    mass: float | None = None  # if the material has a density
    safety_factor: float | None = None  # its yield stress over the peak stress, if it has one


@dataclass(frozen=True)
class Optimization:
    iterations: int = 0
    converged: bool = False  # by SIMP's stopping rule
    history: np.ndarray = field(default_factory=lambda: np.zeros((0, 2)))  # compliance and change, by iteration
    broke_down: bool = False  # a solve on the way failed
    volume: float | None = None  # the volume fraction that was asked for
    is_polish: bool = False  # only a few steps were asked for, so it need not converge


@dataclass(frozen=True, kw_only=True)
class AsMade(Mapping[str, Any]):
    """The figures of a design's outline or surface. They can be read as attributes or by their names."""

    reason: str | None
    peak_stress: float | None = None  # None, like all that needs a solve, if the outline could not be analysed
    safety_factor: float | None = None
    max_displacement: float | None = None
    displacement_at: float | None = None
    mass: float | None
    volume: float
    volume_fraction: float
    compliance: float | None = None
    peak_location: list[float] | None = None
    peak_case: str | None = None
    displacement_location: list[float] | None = None
    peak_on_exclusion_rim: bool | None = None
    peak_stress_by_refinement: dict[str, float] | None = None  # by how many times as fine the mesh is there
    reactions: Reactions | None = None
    thinnest_member: float
    smallest_radius: float | None  # of inner corners and holes, if there are any
    loose_pieces: int
    notes: tuple[str, ...] = ()

    @classmethod
    def of_nothing(cls, reason: str) -> AsMade:
        return cls(
            reason=reason,
            mass=None,
            volume=0,
            volume_fraction=0,
            thinnest_member=0,
            smallest_radius=None,
            loose_pieces=0,
        )

    @property
    def ok(self) -> bool:
        return self.reason is None

    @property
    def stress_margin(self) -> float:
        """The share of a limit that the peak stress must stay below it, for the check's own error."""
        return STRESS_MARGINS[len(self.peak_location)] if self.peak_location else 0

    def __getitem__(self, name: str) -> Any:
        return self.ok if name == "ok" else vars(self)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(("ok", *vars(self)))

    def __len__(self) -> int:
        return 1 + len(vars(self))


def _summarised(name: str, value: np.ndarray) -> Record:
    """A scalar as it is; a line or field by its largest value."""
    return {name: float(value)} if value.ndim == 0 else {f"{name}_max": float(value.max())}


@dataclass(frozen=True)
class Prediction:
    """Of geo2sol."""

    value: np.ndarray
    source: str  # "surrogate" or "fe"
    surrogate_error: float | None  # None without the FE check

    def record(self) -> Record:
        record: Record = {"source": self.source, "checked": self.surrogate_error is not None}
        if self.surrogate_error is not None:
            record["surrogate_error"] = self.surrogate_error
        return record | _summarised("value", self.value)


@dataclass(frozen=True)
class Match:
    """Of sol2geo: the response that was requested, and the one that FE finds for the design."""

    qoi: str
    requested: np.ndarray
    achieved: np.ndarray
    tolerance: float
    refined: bool
    reachable_range: list[float] | None  # over the trained family; of the mean, for a line or field

    @cached_property
    def mismatch(self) -> float:
        return float(
            np.linalg.norm(self.achieved - self.requested) / np.maximum(np.linalg.norm(self.requested), 1e-150)
        )

    def failures(self) -> list[Failure]:
        if self.mismatch <= self.tolerance:
            return []
        message = f"missed the target by {self.mismatch:.1%}"
        if self.reachable_range:
            what = self.qoi
            if self.qoi not in SCALARS:
                what = f"the {self.qoi}'s mean stress (requested: {self.requested.mean():.4g})"
            message += "; the reachable range of {} is {:.5g} to {:.5g}".format(what, *self.reachable_range)
        return [Failure(Fault.TARGET_MISSED, message)]

    def record(self) -> Record:
        record = _summarised("requested", self.requested) | _summarised("achieved", self.achieved)
        record |= {"mismatch": self.mismatch, "refined": self.refined}
        return record | ({"reachable_range": self.reachable_range} if self.failures() else {})


@dataclass(frozen=True)
class Estimate:
    """Of the property models."""

    stiffness: float
    strength: float
    model: str
    models: dict[str, dict[str, float]]  # every model's answer
    extrapolations: tuple[str, ...] = ()  # inputs that lie well outside the training data

    def failures(self) -> list[Failure]:
        found = [Failure(Fault.EXTRAPOLATED, message) for message in self.extrapolations]
        if min(self.stiffness, self.strength) <= 0:
            found.append(Failure(Fault.NOT_POSITIVE, "the prediction is not positive"))
        return found

    def record(self) -> Record:
        return {"stiffness": self.stiffness, "strength": self.strength, "model": self.model, "models": self.models}


@dataclass(frozen=True)
class Outcome:
    """Each part is None where it does not apply."""

    config: Config | None = None  # with this sample's parameters set
    solve: Solve | None = None
    figures: Figures | None = None
    optimization: Optimization | None = None
    as_made: AsMade | None = None
    prediction: Prediction | None = None
    match: Match | None = None
    estimate: Estimate | None = None
    latent: list[float] | None = None
    fingerprint: float | None = None  # of the density that was analysed
    converted_volume: float | None = None  # of a design that was only converted to another format
    name: str | None = None  # of its row in a table
    file: str | None = None  # if it was written to one of its own
    notes: tuple[str, ...] = ()

    def noting(self, *notes: str) -> Outcome:
        return replace(self, notes=(*self.notes, *notes)) if notes else self

    @cached_property
    def failures(self) -> tuple[Failure, ...]:
        """Every way in which the sample falls short. This alone decides `ok`."""
        found = self._solve_failures()
        if self.optimization and self.figures:
            found += _optimization_failures(self.optimization, self.figures)
        if found and self.optimization and self.config and (advice := _advice(self.config, found)):
            found[-1] = replace(found[-1], message=f"{found[-1].message}. {advice}")
        if self.as_made and self.as_made.reason:
            found.append(Failure(Fault.FAILS_AS_MADE, f"as made, {self.as_made.reason}"))
        found += self._limit_failures()
        for part in (self.match, self.estimate):
            found += part.failures() if part else []
        return tuple(found)

    @property
    def ok(self) -> bool:
        return not self.failures

    @property
    def faults(self) -> tuple[Fault, ...]:
        return tuple(failure.fault for failure in self.failures)

    def _solve_failures(self) -> list[Failure]:
        found = self.solve.failures() if self.solve else []
        if self.optimization and self.solve and 0 < len(self.solve.cut_cases) < self.solve.case_count:
            advice = (
                f". A weak case is worth little material: raise cases.{self.solve.cut_cases[0]}.weight, by about the "
                "square of the ratio of the loads"
            )
            return [replace(found[0], message=found[0].message + advice)]
        return found

    def _limit_failures(self) -> list[Failure]:
        """Each limit is named once, by its figure as made if that exceeds it."""
        is_query = self.prediction or self.match  # about a response, whatever the limits
        found, is_sought = [], self.optimization is not None and not self.optimization.is_polish
        for name, limit in self.config.limits.by_figure().items() if self.config and not is_query else ():
            for figures in (self.as_made, self.figures):
                if figures and usage(figures, name, limit) > 1:
                    found.append(Failure(Fault.LIMIT_EXCEEDED, _exceeded(figures, name, limit, is_sought)))
                    break
        return found

    @cached_property
    def record(self) -> Record:
        """Every figure by its name, as `--json` prints it. Where nothing was checked, there is no `ok`."""
        record: Record = {}
        if self.solve or self.estimate or self.as_made:
            record |= {"ok": self.ok, "reason": reason_of(self.failures), "faults": self.faults}
        if self.figures:
            record |= {name: value for name, value in vars(self.figures).items() if value is not None}
        elif self.solve and self.solve.obstacle:
            record |= {"compliance": None, "volume_fraction": None}
        elif self.as_made:  # a drawing has no other figures
            record |= {name: self.as_made[name] for name in OF_A_DRAWING if self.as_made[name] is not None}
        if self.converted_volume is not None:
            record["volume_fraction"] = self.converted_volume
        if self.optimization:
            record |= {"iterations": self.optimization.iterations, "converged": self.optimization.converged}
        for part in (self.prediction, self.match, self.estimate):
            record |= part.record() if part else {}
        optional = {
            "parameters": self.config and self.config.parameters(),
            "limits": (self.config and self.config.limits.by_figure()) or None,
            "as_made": self.as_made and dict(self.as_made),
            "latent": self.latent,
            "name": self.name,
            "file": self.file,
        }
        notes = [*(self.as_made.notes if self.as_made else ()), *self.notes]
        if (best := self.as_made or self.figures) and (best.safety_factor or 1) < 1:
            notes.append("the peak stress is above material.yield_stress")
        return record | {name: value for name, value in optional.items() if value is not None} | {"notes": notes}


def usage(figures: Figures | AsMade, name: str, limit: float) -> float:
    """A figure as a share of what its limit allows, or zero if it is unknown."""
    margin = figures.stress_margin if name == "peak_stress" and isinstance(figures, AsMade) else 0
    return (getattr(figures, name) or 0) / (limit * (1 - margin))


def _exceeded(figures: Figures | AsMade, name: str, limit: float, is_sought: bool) -> str:
    value, place = getattr(figures, name), getattr(figures, PLACES.get(name, ""), None)
    message = f"{'as made, ' * isinstance(figures, AsMade)}{name.replace('_at', '').replace('_', ' ')} is {value:.5g}"
    if place:
        message += f" at {place_text(place)}"
    if value <= limit:
        return f"{message}, within {STRESS_MARGINS[len(place or ())]:.0%} of its limit of {limit:.5g}"
    message += f", over its limit of {limit:.5g}"
    if not is_sought:
        return message
    advice = "Give that place more room or a larger radius" if name == "peak_stress" else "Give the part more room"
    return f"{message}. This is the closest design found. {advice}, thicken the part, or raise the limit"


def _advice(config: Config, failures: list[Failure]) -> str | None:
    """On the settings that are known to make an optimization fail."""
    problem, faults = config.problem, {failure.fault for failure in failures}
    if Fault.ILL_POSED in faults:
        return None
    if problem.heavy_cases and not (problem.mesh.loaded.any() or problem.mesh.solid.any()):
        return "With only its own weight to carry, the part wants to vanish. Add a load, or a solid region"
    if Fault.NO_LOAD_PATH in faults and problem.manufacturing.min_member:
        return "Members as thick as manufacturing.min_member may need more volume"
    return None


def _optimization_failures(optimization: Optimization, figures: Figures) -> list[Failure]:
    found, asked, volume = [], optimization.volume, figures.volume_fraction
    if optimization.broke_down:
        found.append(Failure(Fault.SOLVE_FAILED, f"the FE solve failed after {optimization.iterations} iterations"))
    elif not (optimization.converged or optimization.is_polish):
        found.append(Failure(Fault.NOT_CONVERGED, f"not converged after {optimization.iterations} iterations"))
    if asked is not None and abs(volume - asked) > VOLUME_ERROR:
        message = f"the volume fraction is {volume:.4g}, not {asked:.4g}"
        if optimization.converged and volume < asked:
            message += ": all that can carry load is full, and the rest is held or lies in the filter's blur round void"
        elif optimization.converged:
            message += ": the solid regions, with the filter's blur round them, already take more"
        found.append(Failure(Fault.VOLUME_MISSED, message))
    return found
