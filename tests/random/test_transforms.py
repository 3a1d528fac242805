import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import gammainc, gammaincinv

import autograd_nts as nts
from autograd_nts import random


def draws():
    return random.normal(size=4) + random.poisson(50.0, 4) + random.permutation(4)


def test_jit_draws_afresh_what_eager_mode_draws():
    expected = [draws().numpy() for _ in range(2)]
    nts.seed(0)
    compiled = nts.jit(draws)
    assert_allclose([compiled().numpy() for _ in range(2)], expected, rtol=1e-12)
    assert not np.allclose(*expected)


def test_the_state_resumes_the_stream():
    draws()
    state, expected = random.get_state(), draws().numpy()
    for form in (state, state.numpy(), state.tolist()):
        random.set_state(form)
        assert_array_equal(draws().numpy(), expected)


def test_each_element_of_a_batch_draws_its_own_numbers(run):
    def draw(scale):
        return random.gamma(2.0, scale) + random.normal()

    batched = run(nts.vmap(nts.vmap(draw)))
    assert len(np.unique([batched(np.ones((3, 4))).numpy() for _ in range(2)])) == 24


def test_checkpoint_repeats_the_draws(run):
    noisy = nts.checkpoint(lambda x: np.sum(x * draws()))
    value, gradient = run(nts.value_and_grad(noisy))(np.ones(4))
    assert value.item() == pytest.approx(gradient.sum().item())


@pytest.mark.parametrize("draw", [random.normal, random.gumbel, random.laplace])
def test_draws_are_differentiable_in_location_and_scale(run, draw):
    total = nts.value_and_grad(lambda loc, scale: draw(loc, scale, 5).sum(), (0, 1))
    value, (by_loc, by_scale) = run(total)(1.0, 2.0)
    assert_allclose([by_loc.item(), by_scale.item()], [5, (value.item() - 5) / 2])


def test_gamma_has_a_gradient_in_its_scale_and_keeps_its_quantile_as_its_shape_moves(run):
    value, (by_shape, by_scale) = nts.value_and_grad(run(random.gamma), (0, 1))(3.0, 2.0)
    assert by_scale.item() == pytest.approx(value.item() / 2)
    low, high = 2 * gammaincinv([3 - 1e-5, 3 + 1e-5], gammainc(3, value.item() / 2))
    assert by_shape.item() == pytest.approx((high - low) / 2e-5)


@pytest.mark.parametrize(
    ("draw", "slope"),
    [
        (lambda a: random.standard_gamma(a, 20_000), 1),
        (lambda a: random.beta(a, 1.5, 20_000), 1.5 / 4),
        (lambda a: random.dirichlet(a * np.eye(3)[0] + [0, 1, 0.5], 20_000)[:, 0], 1.5 / 4),
    ],
)
def test_the_mean_slope_of_draws_is_the_slope_of_their_mean(draw, slope):
    assert nts.grad(lambda a: draw(a).mean())(0.5).item() == pytest.approx(slope, rel=0.03)


def test_a_choice_passes_gradients_to_the_chosen():
    value, gradient = nts.value_and_grad(lambda x: random.choice(x, 6).sum())(x := np.arange(4.0))
    assert gradient.sum().item() == 6 and gradient.numpy() @ x == value.item()
