import numpy as np
import pytest
import torch
from support.textbook import distance

import rrae_gpu as rg


def waves(shifts):
    return 50 * np.sin(np.linspace(0, 6, 32) + shifts[:, None])


def test_signed_data_on_a_curve_fits_rank_one_where_pod_needs_two():
    known, unseen = waves(np.linspace(0, 3, 40)), waves(np.linspace(0.1, 2.9, 7))
    rrae = rg.RRAE([32], rank=1).fit(known, steps=400)
    with torch.no_grad():
        codes = rrae.encode(unseen)
        assert codes.shape == (7, 1)
        assert distance(rrae.decode(codes).numpy(), unseen) < 0.05
        again = rg.RRAE([32], rank=1, seed=5)
        again.load_state_dict(rrae.state_dict())
        assert torch.equal(again(unseen), rrae(unseen))
    mode = np.linalg.svd(known)[2][:1]
    assert distance(unseen @ mode.T @ mode, unseen) > 0.5


def test_a_linear_encoder_and_decoder_reach_the_truncated_svd():
    data = np.random.default_rng(0).normal(size=(60, 5)) * [5, 3, 1, 0.5, 0.2]
    encoder, decoder = torch.nn.Linear(5, 4, bias=False), torch.nn.Linear(4, 5, bias=False)
    rrae = rg.RRAE([5], 2, encoder=encoder, decoder=decoder, latent_size=4, learning_rate=0.05).fit(data, steps=400)
    values = np.linalg.svd(data)[1]
    assert distance(rrae(data).detach().numpy(), data) == pytest.approx(
        np.hypot.reduce(values[2:]) / np.hypot.reduce(values), rel=0.01
    )


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: rg.RRAE([4], 0), "rank"),
        (lambda: rg.RRAE([4], 1).encode(np.ones((2, 4))), "not trained"),
        (lambda: rg.RRAE([4], 1).fit(np.ones((5, 3))), "shape"),
        (lambda: rg.RRAE([4], 1).fit(np.full((5, 4), np.nan)), "NaN"),
        (lambda: rg.RRAE([4], 1, encoder=torch.nn.Linear(4, 3)).fit(np.ones((5, 4))), "latent_size"),
    ],
)
def test_a_mistake_is_named(call, cause):
    with pytest.raises(rg.InputError, match=cause):
        call()
