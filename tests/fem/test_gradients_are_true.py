import numpy as np
import pytest
import torch

import rrae_gpu as rg
from rrae_gpu.models.svd import truncate


def random(*shape, seed=0):
    return torch.rand(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


def test_gradcheck_of_the_solve_in_density_and_load(path):
    problem = rg.cantilever((4, 3), domain={"element_size": 2.0, "thickness": 0.5}, material={"youngs_modulus": 7.0})

    def outputs(density, load):
        found = rg.analyze(problem, density, load=load, tolerance=1e-14, **path)
        return found.displacement, found.compliance, found.von_mises

    inputs = (0.4 + 0.5 * random(2, 3, 4)).requires_grad_(), (random(2, 4, 5, 2) - 0.5).requires_grad_()
    assert torch.autograd.gradcheck(outputs, inputs, fast_mode=True, nondet_tol=1e-10 * (path["device"] == "cuda"))


def test_gradcheck_with_a_hole_two_cases_and_a_floor():
    side = {"x": "right", "y": "top", "angle": 10, "magnitude": 3, "case": "side"}
    problem = rg.cantilever((5, 4), loads={"side": side}, regions={"hole": {"x": [2, 3], "y": [1, 2]}})

    def outputs(density):
        found = rg.analyze(problem, density, floor=0.1, tolerance=1e-14)
        return found.compliance, found.von_mises

    assert torch.autograd.gradcheck(outputs, (0.3 + 0.6 * random(4, 5)).requires_grad_())


def test_second_derivatives_are_true():
    def outputs(density):
        found = rg.analyze(rg.mbb_beam((4, 3)), density, tolerance=1e-14)
        return found.compliance, found.von_mises

    assert torch.autograd.gradgradcheck(outputs, (0.4 + 0.5 * random(3, 4)).requires_grad_())


def test_the_gradient_is_finite_at_zero_stress():
    density, load = torch.ones(3, 4, requires_grad=True), torch.zeros(4, 5, 2, requires_grad=True)
    rg.analyze(rg.mbb_beam((4, 3)), density, load=load).von_mises.sum().backward()
    assert density.grad.isfinite().all()
    assert load.grad.isfinite().all()


def test_density_is_clamped_and_a_floor_keeps_void_alive():
    density = torch.ones(4, 6, dtype=torch.float64)
    density[1, 2], density[2, 4] = 0, 1.3
    gradients = [
        torch.autograd.grad(rg.analyze(rg.mbb_beam((6, 4)), density.requires_grad_(), floor=floor).compliance, density)[
            0
        ]
        for floor in (0, 0.05)
    ]
    assert gradients[0][1, 2] == 0 > gradients[1][1, 2]
    assert rg.analyze(rg.mbb_beam((6, 4)), density).density.max() == 1


def test_exactly_solid_elements_have_their_gradient():
    """Compliance is homogeneous of degree -3 in the density."""
    density = torch.ones(4, 6, dtype=torch.float64, requires_grad=True)
    compliance = rg.analyze(rg.mbb_beam((6, 4)), density).compliance
    torch.testing.assert_close(torch.autograd.grad(compliance, density)[0].sum(), -3 * compliance)


def test_each_sample_may_have_its_own_problem():
    problems, density = [rg.mbb_beam((6, 4)), rg.cantilever((6, 4))], 0.5 + 0.5 * random(2, 4, 6)
    expected = [rg.analyze(problem, one.numpy()).compliance for problem, one in zip(problems, density, strict=True)]
    np.testing.assert_allclose(rg.analyze(problems, density).compliance, expected, rtol=1e-10)


@pytest.mark.parametrize("shape", [(9, 5), (5, 9)])
def test_the_truncated_svd_and_its_gradient(shape):
    matrix = random(*shape).requires_grad_()
    left, values, right = torch.linalg.svd(matrix.detach())
    torch.testing.assert_close(truncate(matrix, 2), left[:, :2] * values[:2] @ right[:2])
    assert torch.autograd.gradcheck(lambda m: truncate(m, 2), matrix)


@pytest.mark.parametrize("rank", [0, 1, 2])
def test_the_truncation_has_a_finite_gradient_on_a_rank_deficient_batch(rank):
    matrix = (random(8, rank) @ random(rank, 6, seed=1)).requires_grad_()
    (truncate(matrix, 2) * random(8, 6, seed=2)).sum().backward()
    assert matrix.grad.isfinite().all()


@pytest.mark.parametrize("qoi", ["field", "line", "compliance"])
def test_a_gradient_flows_from_an_fe_loss_back_to_the_target(run, qoi):
    def loss(target):
        return rg.analyze(run.config, run.sol2geo(target, qoi, refine=False).density, floor=0.05).compliance

    target = torch.as_tensor(run.geo2sol(run.designs["density"][26].astype(float), qoi, tolerance=0).response)
    (gradient,) = torch.autograd.grad(loss(target.requires_grad_()), target)
    step = 1e-7 * target.detach() * (0.5 + random(*target.shape))
    difference = (loss(target.detach() + step) - loss(target.detach() - step)) / 2
    assert difference != 0
    assert (gradient * step).sum().item() == pytest.approx(difference.item(), rel=1e-3)


def test_a_failed_adjoint_gives_nan_and_spares_the_others():
    density = (0.5 + 0.5 * random(2, 3, 4)).requires_grad_()
    moved = rg.analyze(rg.mbb_beam((4, 3)), density).displacement
    (gradient,) = torch.autograd.grad(moved, density, torch.tensor([1, torch.inf]).reshape(2, 1, 1, 1).expand_as(moved))
    assert gradient[0].isfinite().all()
    assert gradient[1].isnan().all()


def test_a_loss_on_held_components_has_no_gradient(path):
    density = (0.5 + 0.5 * random(3, 4)).requires_grad_()
    moved = rg.analyze(rg.cantilever((4, 3)), density, **path).displacement
    free, with_held = (
        torch.autograd.grad(own, density, retain_graph=True)[0]
        for own in (moved[0, 4, 1], moved[0, 4, 1] + 1e14 * moved[0, 0, 1])
    )
    torch.testing.assert_close(with_held, free)


def test_a_load_with_cases_of_its_own_weighs_them_in_any_batch():
    two_cases = rg.cantilever((6, 4), loads={"lift": {"x": 6, "y": 4, "case": "up"}})
    load, solid = np.zeros((1, 2, 5, 7, 2)), np.ones((2, 4, 6))
    load[0, :, 0, -1, 1] = 1
    found = rg.analyze([rg.cantilever((6, 4)), two_cases], torch.tensor(solid), load=load).compliance
    assert found[0].item() == pytest.approx(found[1].item())
