import numpy as np
import pytest
import torch
from pytorch_optimizer import AdaBelief as OutsideAdaBelief
from torch import nn

import rrae_gpu as rg
from rrae_gpu.models import training
from rrae_gpu.models.adabelief import AdaBelief
from rrae_gpu.models.latent_map import LatentMap
from rrae_gpu.models.paper import PaperRRAE
from rrae_gpu.models.samples import Samples
from rrae_gpu.models.training import Monitor, Plan, fit, seeded


def test_adabelief_takes_the_steps_of_an_outside_one():
    def descend(make):
        weights = torch.linspace(-1, 2, 7, dtype=torch.float64).requires_grad_()
        optimizer = make([weights], lr=0.05)
        for _ in range(30):
            optimizer.zero_grad()
            (weights.sin() + weights**4).sum().backward()
            optimizer.step()
        return weights

    torch.testing.assert_close(descend(AdaBelief), descend(OutsideAdaBelief))


def test_the_cnn_has_the_layers_of_table_1_and_three_stages():
    model = PaperRRAE((80, 80), 2, True)
    shapes = [tuple(layer.weight.shape[:2]) for layer in model.modules() if hasattr(layer, "weight")]
    assert shapes == [(32, 1), (64, 32), (128, 64), (32, 128), (128, 64), (64, 32), (500, 12800), (3200, 500), (1, 32)]
    plan = model.plan(None)
    assert (plan.steps, plan.batch_size) == (10_500, 20)
    assert [plan.rate(step) for step in (3499, 3500, 7000)] == pytest.approx([1, 0.1, 0.01])


def test_the_papers_line_rrae_learns_a_curve_at_rank_one():
    lines = torch.sin(torch.linspace(1, 2, 20)[:, None] * torch.linspace(0, 3, 15)) + 1.5
    with seeded(0):
        model = PaperRRAE((15,), 1, False)
    model.learn("line", Samples.of(lines), torch.zeros(20, 1), 3000, 0, Monitor())
    left_by_one_pod_mode = torch.linalg.svdvals(lines - lines.mean(0))[1:].norm()
    assert (model(lines) - lines).norm() < 0.5 * left_by_one_pod_mode


def test_the_papers_latent_map_learns_at_any_scale():
    codes = 1e4 + 100 * torch.linspace(0, 1, 50)[:, None]
    targets = 1e-3 * ((codes - 1e4) / 100) ** 2
    with seeded(0):
        latent_map = LatentMap("paper", 1, 0, 1, 50)
    latent_map.learn("map", codes, codes[:, :0], targets, 600, 0, Monitor())
    assert (latent_map(codes, codes[:, :0]) - targets).norm() < 0.05 * targets.norm()


@pytest.mark.parametrize("optimizer", [torch.optim.Adam, torch.optim.NAdam, AdaBelief])
def test_resumed_training_takes_the_same_steps(monkeypatch, optimizer):
    class Keeper(Monitor):
        kept = None

        def save(self, name, tensors):
            self.kept = {key: tensor.clone() for key, tensor in tensors.items()}

        def load(self, name):
            return self.kept

    def train(monitor, stop_at=None):
        def loss_of(positions, random):
            return (model(inputs[positions]) - random.random()).square().mean()

        def after_step(step, is_logged):
            if step == stop_at:
                raise KeyboardInterrupt

        with seeded(0):
            model, inputs = nn.Linear(3, 2), torch.randn(10, 3)
        plan = Plan(optimizer(model.parameters(), 0.1), 20, 4, training.one_cycle(20))
        fit("model", model, loss_of, 10, plan, 0, monitor, after_step)
        return model.weight

    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", -1)
    keeper = Keeper()
    with pytest.raises(KeyboardInterrupt):
        train(keeper, stop_at=9)
    assert keeper.kept["step"] == 8
    assert torch.equal(train(keeper), train(Monitor()))


def test_divergence_is_named():
    model = nn.Linear(1, 1)
    with pytest.raises(rg.RraeError, match="diverged"):
        fit(
            "model",
            model,
            lambda *_: model.bias.sum() * np.inf,
            1,
            Plan(AdaBelief([model.bias], 1), 2, 1),
            0,
            Monitor(),
        )
