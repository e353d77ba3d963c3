"""`analyze`: the FE solve in the user's units, for NumPy, CuPy and torch alike."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rrae_gpu.arrays import as_designs, one_each
from rrae_gpu.config_files import Source, read_config
from rrae_gpu.device import Array, is_tensor, like, module_of, to_host
from rrae_gpu.errors import InputError
from rrae_gpu.faults import Fault, reason_of
from rrae_gpu.fem import responses
from rrae_gpu.fem.model import EXACT, TOLERANCE, Accuracy, Deformation, Model
from rrae_gpu.fem.reactions import reactions
from rrae_gpu.fem.selftest import analysis_backend
from rrae_gpu.outcomes import IMBALANCE, Reactions, Solve, named_reactions
from rrae_gpu.problem.definition import Problem
from rrae_gpu.problem.given import as_loads, with_given
from rrae_gpu.problem.mesh import Mesh, refuse_mixed_grids
from rrae_gpu.solvers.backend import Backend

DECODER_OVERSHOOT = 0.5  # further outside 0..1, the values are on another scale
ARRAYS = (
    "density", "displacement", "compliance", "case_compliance", "von_mises", "case_von_mises", "reaction_forces",
    "volume_fraction", "ok",
)  # fmt: skip


@dataclass(frozen=True)
class Analysis:
    """Each array has a leading axis of samples if the density had one, and is of the density's array type."""

    density: Array  # (rows, columns) as analysed: clamped, with the regions filled in
    displacement: Array  # (rows + 1, columns + 1, 2): x right, y up; with a leading axis if there are several cases
    compliance: Array  # the weighted sum over load cases
    case_compliance: Array  # (cases,)
    von_mises: Array  # (rows, columns): the largest over load cases
    case_von_mises: Array  # (cases, rows, columns)
    reaction_forces: Array  # (cases, supports, 2): of each support on the part
    volume_fraction: Array
    ok: Array
    solves: tuple[Solve, ...]
    names: tuple[tuple[list[str], list[str]], ...]  # each sample's load cases and supports

    def _each(self, values: list[Any]) -> Any:
        return values if self.ok.ndim else values[0]

    @property
    def reactions(self) -> Reactions | list[Reactions]:
        """`reaction_forces` as `{case: {support: [fx, fy]}}`."""
        forces = to_host(self.reaction_forces if self.ok.ndim else self.reaction_forces[None])
        return self._each([named_reactions(own, *names) for own, names in zip(forces, self.names, strict=True)])

    @property
    def reason(self) -> Any:
        """Why `ok` is false, or None."""
        return self._each([reason_of(solve.failures()) for solve in self.solves])

    @property
    def faults(self) -> tuple[Fault, ...] | list[tuple[Fault, ...]]:
        return self._each([tuple(failure.fault for failure in solve.failures()) for solve in self.solves])

    def map(self, function: Callable[[Array], Array]) -> Analysis:
        return replace(self, **{name: function(getattr(self, name)) for name in ARRAYS})


def _case_names(state: Deformation, has_own_load: bool) -> list[list[str]]:
    """A load array with cases of its own numbers them."""
    count, names = state.unit_displacement.shape[1], [problem.case_names for problem in state.model.problems]
    return [[str(number) for number in range(count)] if has_own_load and len(own) != count else own for own in names]


def _solves(state: Deformation, case_names: list[list[str]], imbalances: np.ndarray) -> tuple[Solve, ...]:
    """A loose tolerance leaves forces over, at most the residual's sum."""
    allowed = max(IMBALANCE, state.model.accuracy.tolerance * math.sqrt(math.prod(state.model.free.shape[1:])))
    solved, cuts, solves = to_host(state.is_solved), to_host(responses.carried_by_void(state)).tolist(), []
    for names, is_solved, is_cut, imbalance in zip(case_names, solved, cuts, imbalances, strict=True):
        cut = tuple(name for name, cut in zip(names, is_cut, strict=False) if cut)
        solves.append(Solve(bool(is_solved), cut, len(names), imbalance=float(imbalance) if imbalance > allowed else 0))
    return tuple(solves)


def _mesh_or_obstacle(problem: Problem, with_loads: bool) -> Mesh | str:
    try:
        return problem.mesh if with_loads else problem.unloaded_mesh
    except InputError as error:
        return str(error)


def _analyze_group(
    problems: Sequence[Problem], density: Array, backend: Backend, accuracy: Accuracy, floor: float, load: Array | None
) -> Analysis:
    """`density` is a tensor, or an array on the backend's device that fits in memory."""
    laid = [_mesh_or_obstacle(problem, with_loads=load is None) for problem in problems]
    meshes = [Mesh.blank(p.grid) if isinstance(mesh, str) else mesh for p, mesh in zip(problems, laid, strict=True)]
    model = Model(problems, backend, density, accuracy, meshes, is_one_group=not is_tensor(density))
    if load is not None:  # a sample with another number of cases than its problem's weighs them equally
        cases = load.shape[1]
        model.weights = like(
            np.stack([m.weights if len(m.weights) == cases else np.ones(cases) for m in meshes]), density
        )
    state = model.deform(model.physical(density, floor), load)
    stress, compliance, held = responses.case_von_mises(state), responses.compliance(state), reactions(state)
    case_names = _case_names(state, has_own_load=load is not None)
    solves = _solves(state, case_names, held.imbalance)
    is_ill_posed = np.array([isinstance(mesh, str) for mesh in laid])
    if is_ill_posed.any():
        compliance = module_of(compliance).where(like(is_ill_posed, density), np.nan, compliance)
        solves = tuple(Solve(obstacle=m) if isinstance(m, str) else s for m, s in zip(laid, solves, strict=True))
    return Analysis(
        density=state.density,
        displacement=responses.displacement(state),
        compliance=compliance,
        case_compliance=responses.case_compliance(state),
        von_mises=responses.largest_over_cases(stress),
        case_von_mises=stress,
        reaction_forces=held.forces,
        volume_fraction=responses.volume_fraction(state),
        ok=like(np.array([not solve.failures() for solve in solves]), density),
        solves=solves,
        names=tuple(zip(case_names, (problem.support_names for problem in problems), strict=True)),
    )


def _join(parts: list[Analysis]) -> Analysis:
    """Samples with fewer load cases or supports than others get zeros for the rest."""
    xp = module_of(parts[0].density)

    def joined(arrays: list[Array]) -> Array:
        missing = np.max([array.shape for array in arrays], axis=0) - [array.shape for array in arrays]
        missing[:, 0] = 0
        widths = [[(0, count) for count in own] for own in missing.tolist()]
        return xp.concatenate(list(map(xp.pad, arrays, widths)) if missing.any() else arrays)

    return Analysis(
        **{name: joined([getattr(part, name) for part in parts]) for name in ARRAYS},
        solves=tuple(solve for part in parts for solve in part.solves),
        names=tuple(names for part in parts for names in part.names),
    )


def analyze_stack(
    problems: Sequence[Problem],
    density: Array,
    backend: Backend,
    accuracy: Accuracy = EXACT,
    floor: float = 0.0,
    load: Array | None = None,
) -> Analysis:
    """Analyse a stack of any length. The displacement always has its axis of load cases.

    An ill-posed problem is named in its sample's `solves`. If all are ill-posed, that is an `InputError`.
    """
    backend.refuse_too_large(problems[0].shape, len(problems[0].case_names))
    if all(isinstance(_mesh_or_obstacle(problem, load is None), str) for problem in problems):
        raise InputError(str(_mesh_or_obstacle(problems[0], load is None)))
    if is_tensor(density):
        return _analyze_group(problems, density, backend, accuracy, floor, load)
    parts = {}

    def on_device(array: Array) -> Array:
        return backend.xp.asarray(to_host(array) if backend.device == "cpu" else array)

    def job(group: slice) -> None:
        forces = None if load is None else on_device(load[group])
        found = _analyze_group(problems[group], on_device(density[group]), backend, accuracy, floor, forces)
        parts[group.start] = found.map(lambda array: like(array, density))

    cases = max(len(problem.case_names) for problem in problems) if load is None else load.shape[1]
    backend.groups(len(density), problems[0].shape, cases).run(job)
    return parts[0] if len(parts) == 1 else _join([parts[start] for start in sorted(parts)])


def analyze(
    problem: Source | Sequence[Source],
    density: Array,
    *,
    load: Array | None = None,
    supports: Array | None = None,
    solid: Array | None = None,
    void: Array | None = None,
    floor: float = 0.0,
    tolerance: float = TOLERANCE,
    device: str = "auto",
    solver: str = "auto",
) -> Analysis:
    """Solve K(density) u = f, for one design `(rows, columns)` or a stack, under one problem or one each.

    With torch tensors, the results are differentiable in `density` and `load`. The density is clamped to
    0..1, then mapped to `floor`..1; a floor keeps the gradient alive in void. The true residual is at most
    `tolerance` times the load, or as small as float64 allows. A sample that is ill-posed or has no load path
    gets `ok` false and a `reason`.

    Each of these is one array for all samples, or a stack: `load`, nodal forces shaped like the displacement,
    and `supports`, shaped alike and true where a component is held, replace the problem's own. `solid` and
    `void`, shaped like a design, add to its regions.
    """
    sources: Sequence[Any] = problem if isinstance(problem, list | tuple) else [problem]
    listed = [source if isinstance(source, Problem) else read_config(source).problem for source in sources]
    if not listed:
        raise InputError("analyze needs a problem, such as mbb_beam() or read_config(path), or a list of them.")
    if not (0 <= floor < 1 and 0 < tolerance < 1):
        raise InputError(f"floor and tolerance must lie between 0 and 1, not {floor} and {tolerance}.")
    refuse_mixed_grids([item.shape for item in listed])
    stack, single = as_designs(density, listed[0].shape, overshoot=DECODER_OVERSHOOT)
    if is_tensor(load) and not is_tensor(stack):
        stack = like(stack, load)
    problems = with_given(one_each(listed, len(stack), "problems"), supports=supports, solid=solid, void=void)
    if load is not None:
        load = as_loads(load, listed)
        one_each(list(range(len(load))), len(stack), "loads")
        load = load.to(stack.device) if is_tensor(load) else like(load, stack)
        load = module_of(stack).broadcast_to(load, (len(stack), *load.shape[1:]))
    backend = analysis_backend(device, solver, stack)
    found = analyze_stack(problems, stack, backend, Accuracy(tolerance), floor, load)
    if found.displacement.shape[1] == 1:
        found = replace(found, displacement=found.displacement[:, 0])
    return found.map(lambda array: array[0]) if single else found
