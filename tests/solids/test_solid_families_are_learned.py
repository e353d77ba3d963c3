import numpy as np
import pytest
import torch

import rrae_gpu as rg
from rrae_gpu.models.torch_state import reduced_precision
from rrae_gpu.models.unet import UNet

FAMILY = {
    "problem": "cantilever",
    "domain": {"elements": [12, 6, 4]},
    "loads": {"force": {"y": 3}},
    "sweep": {"train": 12, "test": 3, "vary": {"optimizer.volume_fraction": [0.3, 0.6], "loads.force.y": [0, 6]}},
    "model": {"steps": 30},
}


@pytest.fixture(scope="module")
def solids(tmp_path_factory):
    return rg.sweep(FAMILY, tmp_path_factory.mktemp("runs") / "solids", device="cpu")


def test_a_family_is_swept_learned_queried_and_reported(solids):
    density, stress = solids.designs["density"][-1], solids.designs["von_mises"][-1]
    assert density.shape == (4, 6, 12) and solids.columns["ok"].all()
    own = {"loads.force.y": solids.columns["loads.force.y"][-1]}
    predicted = solids.geo2sol(density, tolerance=1e-3, settings=own)
    assert predicted.source == "fe" and predicted.response == pytest.approx(stress, abs=1e-5)
    found = solids.sol2geo(stress, qoi="field", settings=own)
    assert np.linalg.norm(rg.check(found.configs[0], found.density).von_mises - stress) < 0.15 * np.linalg.norm(stress)
    designed = solids.design(0.45, settings={"loads.force.y": 2})
    assert designed.ok and designed.compliance < 1.03 * rg.optimize(designed.configs[0]).compliance
    assert solids.dataset("test")[0]["density"].shape[-3:] == density.shape
    assert "data:image/png" in (solids.path / "report.html").read_text()


def test_a_run_grows_on_dask_workers_and_keeps_its_designs(solids, tmp_path):
    rg.sweep(FAMILY, tmp_path / "run", settings={"sweep.train": 4}, train=False)
    grown = rg.sweep(FAMILY, tmp_path / "run", train=False, workers=1)
    order = [np.argsort(run.columns["loads.force.y"]) for run in (grown, solids)]
    np.testing.assert_allclose(grown.designs["density"][order[0]], solids.designs["density"][order[1]], atol=1e-5)


def test_imported_solids_keep_their_stress(solids, tmp_path):
    run = rg.import_designs(None, solids.path / "designs.h5", tmp_path / "run")
    assert sorted(run.columns["peak_stress"]) == pytest.approx(sorted(solids.columns["peak_stress"]), rel=1e-5)


@pytest.mark.parametrize("layers", [2, 3, 4])
def test_reduced_precision_keeps_the_gradients_of_a_thin_solid(layers):
    torch.manual_seed(0)
    net, inputs = UNet(3, 13, 4, 32, 2, 1), (torch.randn(16, 13, layers, 4, 8), torch.randn(16, 4))
    exact = torch.autograd.grad(net(*inputs).square().sum(), list(net.parameters()))
    for _ in range(3):
        with reduced_precision(net):
            drawn = net(*inputs)
        found = torch.autograd.grad(drawn.float().square().sum(), list(net.parameters()))
        assert max((own - true).norm() / true.norm() for own, true in zip(found, exact, strict=True)) < 0.1
