"""Products and margins at the sizes at which their methods change."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_nts as nts


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("lengths", [(3000, 5), (40, 700), (300, 300)])
def test_long_convolutions_and_their_gradients(lengths, mode):
    random = np.random.default_rng(0)
    x, y = (random.normal(size=n) for n in lengths)
    found, pullback = nts.vjp(lambda x, y: np.convolve(x, y, mode), x, y)
    assert_allclose(found.numpy(), np.convolve(x, y, mode), atol=1e-11)
    weights, dx, dy = (random.normal(size=len(each)) for each in (found, x, y))
    slopes = [each.numpy() for each in pullback(weights)]
    assert_allclose(slopes[0] @ dx, weights @ np.convolve(dx, y, mode))
    assert_allclose(slopes[1] @ dy, weights @ np.convolve(x, dy, mode))
    x[1] = y[-2] = np.inf
    with np.errstate(invalid="ignore"):
        assert_allclose(nts.convolve(x, y, mode).numpy(), np.convolve(x, y, mode), atol=1e-11)


@pytest.mark.parametrize("mode", ["edge", "reflect", "symmetric", "wrap"])
@pytest.mark.parametrize("widths", [[(0, 0), (2, 1), (3, 18)], [(1, 1)] * 3, [(3, 0)] * 3])
def test_margins_that_copy(widths, mode):
    places = np.arange(2 * 3 * 19).reshape(2, 3, 19)
    sources = np.pad(places, widths, mode)
    found, pullback = nts.vjp(lambda x: np.pad(x, widths, mode), places * 1.0)
    assert_array_equal(found.numpy(), sources)
    weights = np.random.default_rng(0).normal(size=sources.shape)
    assert_allclose(pullback(weights)[0].numpy().ravel(), np.bincount(sources.flat, weights.flat))


def test_einsum_takes_the_cheapest_order():
    a, b, c = (np.random.default_rng(0).normal(size=n) for n in [(3, 200), (200, 200), (200, 90)])
    f = nts.jit(lambda a, b, c: np.einsum("jk,kl,ij->il", b, c, a))
    assert_allclose(f(a, b, c).numpy(), a @ b @ c, atol=1e-10)
    with nts.profile() as profile:
        f(a, b, c)
    assert profile.flops == 2 * 3 * 200 * (200 + 90)


@pytest.mark.parametrize("shifts", [(1, -2, 7, 3), (0, 3, 0, -1)])
def test_rolling_many_axes_at_once(shifts):
    x, axes = np.arange(120.0).reshape(2, 3, 4, 5), (0, 1, 2, 3)
    found, pullback = nts.vjp(lambda x: np.roll(x, shifts, axes), x)
    assert_array_equal(found.numpy(), np.roll(x, shifts, axes))
    assert_array_equal(pullback(found)[0].numpy(), x)


@pytest.mark.parametrize("mode", ["constant", "linear_ramp", "maximum"])
def test_margins_of_a_large_array(mode):
    x, widths = np.random.default_rng(0).normal(size=(3, 150, 151)), [(0, 1), (2, 0), (1, 3)]
    assert_allclose(nts.pad(x, widths, mode).numpy(), np.pad(x, widths, mode), atol=1e-12)


def test_the_gradient_of_a_large_arrays_constant_margins():
    x = np.ones((300, 300))
    dx, value = nts.grad(lambda x, c: np.pad(x, 1, constant_values=c).sum(), (0, 1))(x, 2.0)
    assert_array_equal(dx.numpy(), x)
    assert value == 302**2 - 300**2
