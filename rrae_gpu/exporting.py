"""`save` and `export`: a result or a design in the format of a file's extension."""

from __future__ import annotations

import json
from dataclasses import fields, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from rrae_gpu.config_files import Source, configs_to_json
from rrae_gpu.device import Array, like, module_of, to_host
from rrae_gpu.errors import InputError
from rrae_gpu.faults import Fault
from rrae_gpu.fem.figures import assess, fingerprint
from rrae_gpu.fem.selftest import analysis_backend
from rrae_gpu.formats.files import atomic, refuse_existing
from rrae_gpu.formats.naming import is_pattern, paths_of
from rrae_gpu.formats.reading import File, PathLike, read_companions
from rrae_gpu.formats.writing import ARRAY_WRITERS, DRAWINGS, MESHES, WHOLE, Content, Kind, check_format, write_mesh
from rrae_gpu.inputs import Parameters, as_file, read_designs
from rrae_gpu.outcomes import AsMade, Figures, Outcome
from rrae_gpu.overrides import Settings
from rrae_gpu.problem.qoi import extract, stored_name
from rrae_gpu.results import Result, Stacks
from rrae_gpu.solvers.backend import Backend

FIGURES = (
    "ok", "reason", *(field.name for field in fields(Figures)), "iterations", "converged", "source", "surrogate_error",
    "mismatch", "name",
)  # fmt: skip
KEPT_STACKS = ("density", "von_mises", "target")
EDITED = 1e-6  # a change of fingerprint that no rounding explains


class NoOutlineError(InputError):
    pass


def _column(values: list[Any]) -> np.ndarray:
    """A sample that lacks the figure gets NaN, or empty text. Reactions become JSON."""
    values = [json.dumps(value) if isinstance(value, dict) else value for value in values]
    known = [value for value in values if value is not None]
    if not known or isinstance(known[0], str):
        return np.array([value or "" for value in values])
    return np.array([np.full(np.shape(known[0]), np.nan) if value is None else value for value in values])


def _beside(result: Result) -> dict[str, np.ndarray]:
    """Each sample's figures and varied parameters."""
    records = [outcome.record | outcome.record.get("parameters", {}) for outcome in result.outcomes]
    parameters = [
        key
        for key in records[0].get("parameters", ())
        if all(isinstance(record.get(key), int | float) for record in records)
    ]
    names = [name for name in FIGURES if any(name in record for record in records)] + parameters
    return {name: _column([record.get(name) for record in records]) for name in names}


def _kind(result: Result, array: str) -> Kind:
    return Kind(None if array == "displacement" else getattr(result.stacks, array).ndim - 1, array == "density")


def _holds_design(result: Result, array: str, suffix: str) -> bool:
    """Whether a picture can be read back as the design."""
    return suffix == ".png" and array == "density" and len(result) == 1 and getattr(result.stacks, array).ndim == 3


def _content(result: Result, array: str, suffix: str) -> Content:
    name = stored_name(result.qoi) if array == "response" and result.qoi else array
    stacks = {name: to_host(getattr(result.stacks, array))}
    if suffix in WHOLE:
        beside = {key: stack for key, stack in result.stacks.named().items() if key in KEPT_STACKS and key != name}
        stacks |= {key: to_host(stack) for key, stack in beside.items()}
        stacks |= {key: column for key, column in _beside(result).items() if key != name}
    if suffix == ".png" and result.stacks.density is not None:  # a solid's stress is drawn on its shape
        stacks.setdefault("density", to_host(result.stacks.density))
    carries = result.configs and (suffix in WHOLE or _holds_design(result, array, suffix))
    return Content(stacks, result.single, configs_to_json(result.configs) if carries else None)


def _write_arrays(path: Path, content: Content) -> None:
    with atomic(path) as temporary:
        ARRAY_WRITERS[temporary.suffix](temporary, content)


def _keep_design(result: Result, path: Path) -> Path:
    """Write an optimized design beside the CAD file that cannot stand for it, under a name that is free."""
    names = (f"{path.stem}{f'-{number}' if number > 1 else ''}.npz" for number in count(1))
    kept = next(path.with_name(name) for name in names if not path.with_name(name).exists())
    _write_arrays(kept, _content(result, "density", kept.suffix))
    return kept


def _write_drawing(result: Result, path: Path, backend: Backend) -> Result:
    from rrae_gpu.cad.making import Shape  # imports shapely

    outcome, density = result.outcomes[0], to_host(result.stacks.density)[0]
    part = Shape.of(result.configs[0], density)
    if part.is_empty:
        kept = f" It is kept in {_keep_design(result, path)}." if outcome.optimization else ""
        raise NoOutlineError(
            f"The design has no outline: its density reaches only {density.max():.2f}, and the outline is at 0.5.{kept}"
        )
    with atomic(path) as temporary:
        part.write(temporary)
    made = outcome.as_made or part.as_made(backend)
    if outcome.optimization and not made.ok:
        outcome = outcome.noting(f"the design itself is kept in {_keep_design(result, path)}")
    return replace(result, outcomes=(replace(outcome, as_made=made),))


def _in_grey_levels(result: Result, backend: Backend) -> Result:
    """A PNG holds 256 levels. Every figure belongs to the design that is written, so analyse that one."""
    rounded = assess(result.configs, np.round(255 * to_host(result.stacks.density)) / 255, backend)
    stacks, outcome = rounded.stacks.named(), result.outcomes[0]
    (own,) = rounded.outcomes
    outcome = replace(outcome, solve=own.solve, figures=own.figures, fingerprint=own.fingerprint)
    if outcome.as_made:
        from rrae_gpu.cad.making import Shape  # imports shapely

        outcome = replace(outcome, as_made=Shape.of(result.configs[0], stacks["density"][0]).as_made(backend))
    if outcome.match:
        problems = [result.configs[0].problem]
        stacks["response"] = extract(outcome.match.qoi, problems, rounded.von_mises, rounded.compliance)
        outcome = replace(outcome, match=replace(outcome.match, achieved=stacks["response"][0]))
    result = replace(result, outcomes=(outcome,))
    return result.with_stacks(**{name: like(stack, result.stacks.density) for name, stack in stacks.items()})


def refuse_edited(result: Result) -> None:
    for outcome, density in zip(result.outcomes, to_host(result.stacks.density), strict=True):
        if outcome.fingerprint is not None and abs(fingerprint(density) - outcome.fingerprint) > EDITED:
            raise InputError("The result's density was edited, so its figures are stale. Give the array to export.")


def _save_each(result: Result, pattern: Path, array: str, overwrite: bool, device: str, solver: str) -> Result:
    """No file is written if one of them exists. A sample that has nothing to write does not stop the others."""
    paths, parts = paths_of(pattern, [outcome.name for outcome in result.outcomes]), []
    for path in paths:
        check_format(path, 1, _kind(result, array))
        refuse_existing(path, overwrite)
    for number, path in enumerate(paths):
        part = result.pick(number)
        if Fault.ILL_POSED not in part.outcomes[0].faults:
            try:
                part = save(part, path, array, overwrite=overwrite, device=device, solver=solver).with_parts(
                    file=[str(path)]
                )
            except NoOutlineError as error:
                part = part.with_parts(as_made=[AsMade.of_nothing(str(error))])
        parts.append(part)
    stacks = {
        name: module_of(own).concatenate([getattr(part.stacks, name) for part in parts])
        for name, own in result.stacks.named().items()
    }
    return replace(result, outcomes=tuple(part.outcomes[0] for part in parts), stacks=Stacks(**stacks), out=pattern)


def save(
    result: Result,
    out: PathLike,
    array: str | None = None,
    *,
    overwrite: bool = False,
    device: str = "auto",
    solver: str = "auto",
) -> Result:
    """Write a result's design, the response of `geo2sol`, or the array that is named.

    Returns the result for the file as written: a CAD format adds `as_made`, and a PNG rounds the design. A .npz,
    .h5 or .mat file also gets the stress, every figure, `ok`, `reason` and the problem. With `{name}` in `out`, each
    sample gets a file of its own, under the name of its row in a table, or its number.
    """
    if not isinstance(result, Result):
        raise InputError(f"save takes a Result, not a {type(result).__name__}. For a plain design, use export.")
    array, stacks = array or ("response" if result.outcomes[0].prediction else "density"), result.stacks.named()
    if array not in stacks:
        raise InputError(f"This result has no array '{array}'. It has: {', '.join(stacks) or 'none'}.")
    path, suffix = Path(out), Path(out).suffix.lower()
    if is_pattern(path):
        return _save_each(result, path, array, overwrite, device, solver)
    check_format(path, len(result), _kind(result, array))
    refuse_existing(path, overwrite)
    if array == "density":
        refuse_edited(result)
    if suffix in DRAWINGS:
        if not result.configs:
            raise InputError(f"A {suffix} file needs the part's scale and loads. Give export a problem.")
        result = _write_drawing(result, path, analysis_backend(device, solver, stacks["density"]))
    elif suffix in MESHES:
        if "displacement" not in stacks:
            raise InputError("A VTK file needs the FE results. Leave out --no-check.")
        arrays = [to_host(stacks[name])[0] for name in ("density", "von_mises", "displacement")]
        with atomic(path) as temporary:
            write_mesh(temporary, result.configs[0].problem.grid, *arrays)
    else:
        if _holds_design(result, array, suffix) and result.outcomes[0].figures:
            result = _in_grey_levels(result, analysis_backend(device, solver, stacks["density"]))
        _write_arrays(path, _content(result, array, suffix))
    return replace(result, out=path)


def export(
    problem: Source,
    design: Array | PathLike | File,
    out: PathLike,
    *,
    index: int | None = None,
    parameters: Parameters = None,
    settings: Settings | None = None,
    overwrite: bool = False,
    device: str = "auto",
    solver: str = "auto",
) -> Result:
    """Convert a design, by the extension of `out`. `index` picks one design of a stack.

    VTK and CAD files need a problem, for the scale and the FE results. With None, it is the one that the design's
    file carries.
    """
    path, file = Path(out), as_file(design)
    suffix, given = path.suffix.lower(), read_designs(problem, design, parameters, settings)
    if index is not None and not 0 <= index < len(given.stack):
        raise InputError(f"There is no design {index}: the stack runs from 0 to {len(given.stack) - 1}.")
    chosen, single = slice(None) if index is None else slice(index, index + 1), given.single or index is not None
    stack, configs = given.stack[chosen], given.configs[chosen]
    check_format(path, 1 if is_pattern(path) else len(stack), Kind(stack.ndim - 1, is_design=True))
    refuse_existing(path, overwrite)
    if suffix not in ARRAY_WRITERS or is_pattern(path):
        if not (given.has_problem or settings):
            raise InputError(f"A {suffix} file needs the part's scale and loads. Give --run, --config or --problem.")
        result = assess(configs, stack, analysis_backend(device, solver, stack))
        noted = tuple(own.noting(*notes) for own, notes in zip(result.outcomes, given.notes[chosen], strict=True))
        result = replace(result, outcomes=noted, single=single)
        return save(result, path, overwrite=overwrite, device=device, solver=solver)
    density = to_host(stack).clip(0, 1)
    outcomes = tuple(
        Outcome(config if given.has_problem else None, converted_volume=volume)
        for config, volume in zip(configs, density.reshape(len(density), -1).mean(1).tolist(), strict=True)
    )
    result = Result(outcomes, Stacks(density), single, out=path)
    content = _content(result, "density", suffix)
    is_as_stored = (
        file and (file.variable or "density") == "density" and not (settings or parameters or any(given.notes))
    )
    if file and suffix in WHOLE and is_as_stored:  # so its figures still hold
        companions = read_companions(file, len(given.stack), configs[0].shape)
        content = replace(content, stacks=content.stacks | {name: own[chosen] for name, own in companions.items()})
    _write_arrays(path, content)
    return result
