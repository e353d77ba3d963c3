import torch

from rrae_gpu.models import paper, torch_state
from rrae_gpu.models.torch_state import torch_defaults


def test_a_training_step_in_bfloat16_sees_the_current_weights(monkeypatch):
    monkeypatch.setattr(torch_state, "_cpu_has_bfloat16", lambda: True)
    rrae, samples = paper.PaperRRAE((8, 8), 1, True), torch.ones(2, 8, 8)
    with torch_defaults():
        assert rrae.embed(samples).any()
        with torch.no_grad():
            for weights in rrae.parameters():
                weights.zero_()
        assert not rrae.embed(samples).any()
