"""A run: its designs, its models, and the questions that they answer.

Whatever needs torch is imported where it is used, so that `sweep --no-train` and a bad argument do not wait for it.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rrae_gpu.config import VOLUME, Config
from rrae_gpu.config_files import CHANGEABLE, Source, read_config
from rrae_gpu.device import Array
from rrae_gpu.errors import InputError
from rrae_gpu.formats.reading import File, PathLike
from rrae_gpu.inputs import Parameters, as_targets, carried_configs, configs_for, read_designs, read_parameter_table
from rrae_gpu.outcomes import Record
from rrae_gpu.overrides import Settings
from rrae_gpu.problem.qoi import line_elements, qoi_name, refuse_wide_exclusion
from rrae_gpu.results import Result
from rrae_gpu.runs.folder import METRICS, Folder
from rrae_gpu.runs.records import write_json
from rrae_gpu.runs.stored import StoredRun
from rrae_gpu.solvers.selection import device_for
from rrae_gpu.topopt.optimizing import as_volumes, named, refuse_volume_under_limits, with_limits
from rrae_gpu.topopt.selftest import optimizing_backend

if TYPE_CHECKING:
    from rrae_gpu.runs.torch_dataset import Designs
    from rrae_gpu.surrogate.family import Family
    from rrae_gpu.surrogate.network import Surrogate

MOST_STEPS = 10_000
MOST_GENERATED_ELEMENTS = 250_000_000


def _checked(tolerance: float | None) -> float | None:
    if tolerance is not None and not 0 <= tolerance < math.inf:
        raise InputError(f"The tolerance is a relative error of at least 0, such as 0.05, not {tolerance}.")
    return tolerance


class Run(StoredRun):
    """Made by `sweep`, `import_designs` or `load`.

    Queries take arrays or file paths, one sample or a stack. `settings` changes config keys for all
    samples, and `parameters` gives keys a value for each. A varied key that is given nowhere takes the
    config's own value.
    """

    _on_cpu: Run | None = None  # answers small queries under `auto`
    _is_surrogate_shared = False  # the caller may have changed it, so no copy can answer in its place

    def for_query(self, count: int, given: Array = None, shape: tuple[int, ...] | None = None) -> Run:
        """This run, or under `auto` its twin on the CPU if that is faster for `count` samples."""
        is_small = self._is_auto and device_for("auto", (count, *(shape or self.config.shape)), given) == "cpu"
        if not is_small or self._is_surrogate_shared:
            return self
        if self._on_cpu is None:
            self.refuse_if_replaced(with_config=True)
            self._on_cpu = Run(self.folder.path, replace(self._backend, device="cpu"))
        return self._on_cpu

    @cached_property
    def family(self) -> Family:
        from rrae_gpu.runs.loading import load_family

        return load_family(self)

    @property
    def surrogate(self) -> Surrogate:
        """The RRAEs and latent maps, as a torch module."""
        self._is_surrogate_shared = True
        return self.family.surrogate

    def complete(self, facts: Record, trains: bool, fields: dict[str, Array] | None = None) -> None:
        """Do what is still missing after the designs. The caller holds the folder's lock."""
        from rrae_gpu.runs.reporting import design_counts, write_report

        if not self.sound_metrics():
            metrics = {"designs": design_counts(self), "seconds": {}} | facts
            if not (trains and self.columns["ok"].all()):  # failed designs may stop the training
                write_report(self, metrics)
            write_json(self.folder / METRICS, metrics)
        if trains and not (self.has_models and "recipe" in self.metrics):
            from rrae_gpu.runs.training import train_and_score

            self.family = train_and_score(self, self.config, fields, reuses=self.has_models)

    def train(
        self,
        recipe: str | None = None,
        *,
        settings: Settings | None = None,
        seed: int | None = None,
        overwrite: bool = False,
    ) -> Run:
        """Train, score and report again from the stored designs. Only `model` and `qoi.line` keys can change."""
        from rrae_gpu.runs.training import train_and_score

        shorthands = {"model.recipe": recipe, "model.seed": seed}
        config = self.config.changed({**(settings or {}), **{k: v for k, v in shorthands.items() if v is not None}})
        changed = config.differences(self.config)
        if fixed := [key for key in changed if not key.startswith(CHANGEABLE)]:
            raise InputError(
                f"Training cannot change {fixed[0]}, because the stored designs depend on it. Run a new sweep."
            )
        line_elements(config.problem)
        with self.folder.locked():
            self.refuse_if_replaced(with_config=True)
            if self.has_models and not overwrite and (changed or "recipe" in self.sound_metrics()):
                raise InputError(f"{self.path} already has trained models. Pass --overwrite to replace them.")
            self.complete({}, trains=False)
            self.family = train_and_score(self, config, None, reuses=self.has_models and not overwrite)
            self._on_cpu = None
        return self

    def _base(self, settings: Settings | None, qoi: str | None = None) -> Config:
        """The config for a query, with a number for every varied key."""
        config = self.config.changed(settings)
        if config.shape != self.config.shape:
            raise InputError("A run's models work on its own grid only. Leave domain.elements as it is.")
        numbers = {key: config.number(key) for key in self.config.sweep.vary}
        config = config.changed({key: number for key, number in numbers.items() if number != config.value(key)})
        if qoi == "peak-stress" and config.problem.qoi.exclusion_radius is not None:
            refuse_wide_exclusion(config.problem)
        return config

    def _bases(self, source: Array | PathLike | File, settings: Settings | None, qoi: str) -> list[Config]:
        """One config for all samples of a query, or for random problems each sample's own."""
        if not self.config.sweep.is_random:
            return [self._base(settings, qoi)]
        configs = [config.changed(settings) for config in carried_configs(source)]
        if not configs or configs[0].shape != self.config.shape:
            raise InputError(
                "A run of random problems has none of its own. Give a .npz, .h5 or .mat file on its grid that carries "
                "the problem, as `optimize`, `design` and `check` write them."
            )
        return [config.with_problem(config.problem.replaced(qoi=self.config.problem.qoi)) for config in configs]

    def geo2sol(
        self,
        design: Array | PathLike | File,
        qoi: str = "field",
        *,
        check: bool = True,
        tolerance: float | None = None,
        parameters: Parameters = None,
        settings: Settings | None = None,
    ) -> Result:
        """Predict a quantity from geometry. It is the result's `response`.

        With `check`, every sample also gets an FE solve, whose answer replaces the surrogate's where they
        differ by more than `tolerance`; `source` says which it is. Without it, `response` is differentiable.
        """
        qoi, bases = qoi_name(qoi), self._bases(design, settings, qoi_name(qoi))
        config = bases[0]
        held = {key: config.value(key) for key in settings or {} if key in config.sweep.vary}  # over the file's own
        given = read_designs(bases, design, parameters, held)
        family = self.for_query(len(given.stack), given.stack).family
        from rrae_gpu.surrogate.forward import geo2sol

        result = geo2sol(family, given.stack, qoi, given.configs, check, _checked(tolerance))
        outcomes = tuple(outcome.noting(*notes) for outcome, notes in zip(result.outcomes, given.notes, strict=True))
        return replace(result, outcomes=outcomes, single=given.single)

    def sol2geo(
        self,
        target: Array | float | PathLike | File,
        qoi: str = "field",
        *,
        refine: bool = True,
        tolerance: float | None = None,
        parameters: Parameters = None,
        settings: Settings | None = None,
    ) -> Result:
        """Find a geometry with a given response: the result's `density`, with `response` as FE finds it.

        `ok` is false where `mismatch` is above `tolerance`. Without `refine`, `density` is differentiable.
        """
        qoi, bases = qoi_name(qoi), self._bases(target, settings, qoi_name(qoi))
        stack, single = as_targets(target, qoi, bases[0])
        configs = configs_for(bases, len(stack), parameters, target, settings)
        family = self.for_query(len(stack), stack).family
        from rrae_gpu.surrogate.inverse import sol2geo

        return replace(sol2geo(family, stack, qoi, configs, refine, _checked(tolerance)), single=single)

    def design(
        self,
        volume_fraction: float | Sequence[float] | Array | None = None,
        *,
        limits: Mapping[str, Any] | None = None,
        steps: int | None = None,
        problem: Source = None,
        parameters: Parameters = None,
        settings: Settings | None = None,
    ) -> Result:
        """A near-optimal design for parameters that were never run, or the lightest one under `limits`.

        `steps` bounds the steps after decoding, and 0 is the network alone. A run of random problems
        designs for any `problem`, on any grid.
        """
        if steps is not None and not (isinstance(steps, int | np.integer) and 0 <= steps <= MOST_STEPS):
            raise InputError(f"steps is a whole number from 0 to {MOST_STEPS:,}, not {steps!r:.60}.")
        takes_any_problem, settings = self.for_query(1).family.takes_any_problem, with_limits(settings, limits)
        if takes_any_problem:
            config = read_config(self if problem is None else problem, settings)
        elif problem is None:
            config = self._base(settings)
        else:
            raise InputError(
                'Only a run with sweep.problems = "random" and the physics recipe designs for another problem, and '
                "only if it varies nothing but the optimizer's settings."
            )
        from rrae_gpu.surrogate.designing import design

        columns = read_parameter_table(parameters, config)[0]
        volumes = np.zeros(()) if volume_fraction is None else as_volumes(volume_fraction)
        if volume_fraction is not None:
            columns[VOLUME] = volumes.ravel()
        configs = configs_for([config], max([1, *map(len, columns.values())]), columns, None, settings)
        refuse_volume_under_limits(configs, VOLUME in {*columns, *settings})
        family = self.for_query(len(configs), shape=config.shape).family
        if takes_any_problem:
            family = replace(family, grey_steps=None)  # that timing says nothing about another problem
        result = named(design(family, configs, steps), parameters, config)
        return replace(result, single=parameters is None and volumes.ndim == 0)

    def dataset(self, split: str = "train") -> Designs:
        """A torch `Dataset` of the `train`, `test` or `all` designs, with their stress and their problems' fields."""
        from rrae_gpu.runs.torch_dataset import Designs

        self.refuse_if_replaced()
        return Designs(self, split)

    def score(self, designs: Array | PathLike | File, *, seconds: float | None = None) -> Record:
        """Anyone's designs against the test designs: one for each, in the order of `dataset("test")`, or several sets.

        With the `seconds` that one design took to make, SIMP gets the same time.
        """
        from rrae_gpu.runs.judging import score

        return score(self.for_query(self.config.sweep.test), designs, seconds)

    def generate(
        self, count: int, *, between: tuple[int, int] | None = None, qoi: str | None = None, seed: int = 0
    ) -> Result:
        """New designs from inside the latent hull, or on the straight latent path `between` two of the run's designs.

        With `qoi` as `line` or `field`, the latent space is that quantity's: each new response is the
        result's `target`, and goes through `sol2geo`.
        """
        most, space = MOST_GENERATED_ELEMENTS // math.prod(self.config.shape), qoi_name(qoi) if qoi else "geometry"
        if not (isinstance(count, int | np.integer) and 1 <= count <= most) or seed < 0:
            raise InputError(f"The count must be a whole number from 1 to {most:,}, and the seed at least 0.")
        if between is not None and np.shape(between) != (2,):
            raise InputError(f"between takes the numbers of two designs, not {between!r:.60}.")
        if space not in ("geometry", "line", "field"):
            raise InputError(f"{qoi} has no latent space. Use line or field.")
        family = self.for_query(count).family
        from rrae_gpu.surrogate.generation import generate

        return generate(family, count, between, space, seed)


def load(run: Run | PathLike, *, device: str = "auto", solver: str = "auto", memory: int | str | None = None) -> Run:
    """Open a run folder. `memory` bounds the work arrays and the training data held on the device."""
    if isinstance(run, Run):
        return run
    dim = len(Folder(Path(run)).read_config().shape) if device == "cuda" else 2  # only CUDA is tested first
    return Run(run, optimizing_backend("cpu" if device == "auto" else device, solver, memory, dim), device == "auto")
