"""The `physics` recipe and its rivals."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import rrae_gpu as rg
from rrae_gpu.config import Random
from rrae_gpu.models.layers import Interpolant
from rrae_gpu.models.training import Monitor, seeded
from rrae_gpu.problem.random import random_problem
from rrae_gpu.runs.loading import datasets
from rrae_gpu.surrogate import designing, learning, physics, starts
from rrae_gpu.surrogate.baselines import Baselines
from rrae_gpu.surrogate.context import Context, turned, turned_fields
from rrae_gpu.surrogate.fresh import TRAINING, VALIDATION, fresh_configs
from rrae_gpu.surrogate.scoring import Tally

VARY = {"optimizer.volume_fraction": [0.4, 0.6], "loads.force.y": [0, 8], "loads.force.angle": [-180, 0]}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    settings = {"problem": "cantilever", "domain.elements": [16, 8], "sweep": {"train": 8, "test": 0, "vary": VARY}}
    run = rg.sweep(out=tmp_path_factory.mktemp("loads"), settings=settings, train=False, device="cpu")
    return datasets(run, run.config, preloads=True)[0]


def context_of(data, problems, **optimizer):
    configs = [rg.read_config(problem, {f"optimizer.{k}": v for k, v in optimizer.items()}) for problem in problems]
    return Context(configs, data.config.with_optimizer(**optimizer), data.backend, data.device)


def test_the_default_recipe_has_no_interpolant_and_needs_its_training(run):
    assert run.metrics["recipe"] == "physics"
    assert not any(isinstance(module, Interpolant) for module in run.surrogate.modules())
    for task in ("rrae geometry", "rrae line", "rrae field", "geo2sol field", "sol2geo field"):
        scores = run.metrics["scores"][task]
        assert scores["one_step"]["error"] > 2 * scores["surrogate"]["error"]
        assert scores["interval"][0] < scores["surrogate"]["error"] < scores["interval"][1]


def test_training_through_the_solve_stiffens_designs_for_unseen_problems(data):
    with seeded(0):
        rrae = learning._architecture(data, "physics", {}).rrae("geometry", 2)
    trainer = physics.Trainer(rrae, data, 0, Monitor())
    unseen = data.context_of(fresh_configs(data.config, 16, VALIDATION))
    best = rg.optimize(unseen.configs).compliance

    @torch.no_grad()
    def excess():
        designs = unseen.at_volume(rrae.eval().raw(rrae.at_volume(unseen.volumes), unseen))
        return np.median(rg.analyze(unseen.configs, designs.numpy()).compliance / best - 1)

    trainer.on_samples("designs", 60)
    before = excess()
    trainer.through_the_solve("FE", data.context_of(fresh_configs(data.config, 128, TRAINING)).preloaded(), 150)
    assert excess() < 0.5 * before


@pytest.mark.parametrize("turn", range(8))
def test_turned_fields_are_those_of_the_turned_problem(data, turn):
    problem = random_problem(rg.mbb_beam((9, 6)), Random(), (turn,))
    held = turned(torch.tensor(~problem.mesh.free), turn)
    forces = turned(
        torch.tensor(problem.mesh.forces[0] * np.array([1 - 2 * (turn & 1), 1 - (turn & 2)])[:, None, None]), turn
    )
    held, forces = (own.flip(0) if turn & 4 else own for own in (held, forces))
    rows, columns = held.shape[1] - 1, held.shape[2] - 1
    load = forces.permute(1, 2, 0).numpy()[None] * [1, -1]
    other = rg.mbb_beam((columns, rows)).with_arrays(supports=held.permute(1, 2, 0).numpy(), load=load)
    expected = context_of(data, [other]).fields
    np.testing.assert_allclose(turned_fields(context_of(data, [problem]).fields, turn), expected, atol=5e-3)


def test_a_loads_sign_and_size_leave_the_fields_alone(data):
    context = context_of(data, [rg.cantilever((9, 6), loads={"force": {"magnitude": size}}) for size in (1, -300)])
    np.testing.assert_allclose(context.fields[0], context.fields[1], atol=2e-3)
    assert context.scale_of("field")[1] / context.scale_of("field")[0] == pytest.approx(300)


def test_the_fe_loss_has_the_gradient_of_log_compliance_at_the_exact_volume(data, monkeypatch):
    monkeypatch.setattr(physics, "ROUGH", replace(physics.ROUGH, tolerance=1e-11, least_modulus=0))
    problem = rg.cantilever((8, 6), regions={"hole": {"circle": [4, 3, 1]}})
    context, random = context_of(data, [problem], filter="density", volume_fraction=0.4), np.random.default_rng(0)
    logits, direction = torch.tensor(random.normal(size=(1, 6, 8)), requires_grad=True), random.normal(size=(1, 6, 8))

    def true(step):
        density = context.physical(context.at_volume(logits.detach() + step * torch.tensor(direction)))
        assert density.mean() == pytest.approx(0.4, abs=1e-6)
        return np.log(rg.analyze(problem, density.numpy()).compliance[0])

    physics.log_compliance(context, context.physical(context.at_volume(logits))).backward()
    assert (logits.grad.numpy() * direction).sum() == pytest.approx((true(1e-3) - true(-1e-3)) / 2e-3, rel=2e-3)


def test_the_baselines_are_told_the_problem(data):
    """The same input under each training problem must give that problem's own answer."""
    baselines, context = Baselines(data), data.context()
    for guess in baselines.guesses(data.take("geometry"), "geometry", "field", context).values():
        np.testing.assert_allclose(guess, data.take("field"), atol=5e-3)
    blind = baselines.guesses(context.volumes[[0] * 8], "volume", "geometry", context)["kernel"]
    assert len({design.numpy().round(3).tobytes() for design in blind}) == 8


def test_the_bootstrap_interval_is_that_of_theory():
    """For a mean of n squared normal errors, the root is within 1.96 / sqrt(2 n) of 1."""
    tally = Tally()
    tally.add(1 + np.random.default_rng(0).normal(size=800), np.ones(800))
    low, high = tally.interval("error")
    assert (high - low) / 2 == pytest.approx(1.96 / 40, rel=0.15)


@pytest.mark.parametrize("clock", [(1.0, 2.0), (2.0, 1.0)])
def test_the_clock_chooses_the_start(run, monkeypatch, clock):
    seconds = iter(clock)
    monkeypatch.setattr(starts, "_timed", lambda function: (function(), next(seconds)))
    steps = starts.race(replace(run.family, grey_steps=None), 1.0)["grey_steps"]
    found = designing.design(replace(run.family, grey_steps=steps), [run.config])
    assert (steps is not None) == ("from grey" in str(found.notes)) == (clock[0] > clock[1])


def test_given_steps_are_all_that_is_taken(run):
    alone, few = run.design(0.2, steps=0), run.design(0.2, steps=3)
    assert (alone.iterations, few.iterations) == (None, 3)
    assert few.compliance < alone.compliance
    with pytest.raises(rg.InputError, match="steps"):
        run.design(steps=-1)
