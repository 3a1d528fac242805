"""Derivatives of the elementwise functions where they are hard to get right."""

import math
from functools import partial

import mpmath as mp
import numpy as np
import pytest
import scipy.special as special

import autograd_nts as nts
from autograd_nts.core.operator import operator_named

INF, NAN = math.inf, math.nan


def reverse(f):
    return lambda x: nts.vjp(f, x)[1](np.ones_like(x))[0]


def forward(f):
    return lambda x: nts.jvp(f, (x,), (np.ones_like(x),))[1]


@pytest.fixture(params=[(reverse, nts.jit), (forward, partial)], ids=["reverse-jit", "forward"])
def slopes(request):
    """The first derivatives of an elementwise function, as an array with a row for each order."""
    mode, run = request.param

    def compute(f, x, orders=1):
        derivatives = [f := mode(f) for _ in range(orders)]
        return run(lambda x: np.stack([d(x) for d in derivatives]))(nts.asarray(x)).numpy()

    return compute


CASES = {
    "unused logarithm": (lambda x: np.where(x > 0, x * np.log(x), 0), [0, 1], [[0, 1], [0, 1]]),
    "masked out": (lambda x: np.divide(1, x, where=x != 0), [0, 2], [[0, -0.25], [0, 0.25]]),
    "replaced NaN": (lambda x: np.nan_to_num(x**2), [NAN, 3, INF], [[0, 6, 0], [0, 2, 0]]),
    "ignored NaN": (lambda x: np.fmax(np.sqrt(x), 1), [-1, 4, 1], [[0, 0.25, 0.25]]),
    "powers at zero": (lambda x: x ** [0, 1, 2], [0, 0, 0], [[0, 1, 0], [0, 0, 2], [0, 0, 0]]),
    "fixed powers at zero": (lambda x: x**0 + x**1 + x**2 + x**5, [0], [[1], [2], [0]]),
    "powers of zero": (lambda x: 0**x, [2, 0], [[0, 0], [0, 0]]),
    "overflow": (lambda x: 1 / (1 + np.exp(-x)), [-800, 800], [[0, 0], [0, 0]]),
    "overflow under a root": (lambda x: 1 / np.sqrt(1 + np.exp(x)), [1600], [[0]]),
    "no overflow": (lambda x: np.logaddexp(0, x), [-INF, 800, INF], [[0, 1, 1], [0, 0, 0]]),
    "equal infinities": (lambda x: np.logaddexp2(x, -INF), [-INF, 0], [[0.5, 1]]),
    "removable": (np.sinc, [0], [[0], [-(math.pi**2) / 3], [0], [math.pi**4 / 5]]),
    "xlogy": (lambda y: special.xlogy(0, y), [0, 2], [[0, 0], [0, 0]]),
    "abs": (np.abs, [0, -0.0, -INF], [[0, 0, -1], [0, 0, 0]]),
    "hypot": (lambda x: np.hypot(x, x), [0, 5e-324, 1.7e308, -INF], [np.r_[0, 1, 1, -1] * 2**0.5]),
    "arctan2": (lambda y: np.arctan2(y, [0, 1e-200, 1e200]), [0, 0, 0], [[0, 1e200, 1e-200]]),
    "ties": (lambda x: np.maximum(x, 0) + 4 * np.minimum(x, 1), [0, 1], [[4.5, 3]]),
    "clip": (lambda x: np.clip(x, 0, 1), [-1, 0, 1, 2], [[0, 1, 1, 0]]),
    "clip's bounds": (lambda x: np.clip(1, x, x + 1), [-1, 0, 1, 2], [[1, 0, 0, 1]]),
    "steps": (lambda x: np.floor(x) + np.sign(x) + np.round(x, 1) + x // 2, [0, 2], [[0, 0]]),
    "remainder": (lambda y: 1 % y + 100 * np.fmod(1, y), [0.1, -0.3], [[-909, 304]]),
    "poles": (lambda x: np.log(x) + np.sqrt(x) + np.cbrt(x), [0, -0.0], [[INF, INF]]),
    "ends of a density": (lambda x: special.gammainc(2, x), [0, INF], [[0, 0], [1, 0]]),
}


@pytest.mark.parametrize(("f", "x", "expected"), CASES.values(), ids=CASES)
def test_hard_case(slopes, f, x, expected):
    np.testing.assert_allclose(slopes(f, np.array(x, float), len(expected)), expected, rtol=1e-14)


@pytest.mark.parametrize("mode", [reverse, forward])
def test_an_overflow_is_never_hidden_by_a_zero_slope(mode):
    growing = [np.log, np.log1p, np.log2, np.log10, np.sqrt, np.cbrt, np.arcsinh, np.arccosh]
    growing += [lambda x: x**0.3, lambda x: special.xlogy(1, x), special.digamma]
    derivatives = [mode(lambda x, f=f: f(1 + np.exp(x))) for f in growing]
    found = nts.jit(lambda x: [each(x) for each in derivatives])(np.array(800.0))
    assert all(math.isnan(each.item()) for each in found)


SQUARES = {
    "** 2": lambda root, x: root(x) ** 2,
    "** 2.0": lambda root, x: root(x) ** 2.0,
    "** array": lambda root, x: root(x) ** np.array(2.0),
    "square": lambda root, x: np.square(root(x)),
    "float_power": lambda root, x: np.float_power(root(x), 2),
    "itself": lambda root, x: (r := root(x)) * r,
    "its twin": lambda root, x: root(x) * root(x),
}
ROOTS = (np.abs, np.fabs, lambda x: np.hypot(x, 0), np.sqrt)


@pytest.mark.parametrize("square", SQUARES.values(), ids=SQUARES)
def test_a_squared_root_is_smooth_however_it_is_written(square):
    found = [nts.grad(nts.grad(partial(square, root)))(np.zeros(())).item() for root in ROOTS]
    assert found == [2, 2, 2, 0]


def test_a_squared_root_is_smooth_in_every_mode(slopes):
    def f(x):
        return np.abs(x) ** 2 + 10 * np.square(np.hypot(x, x)) + np.sqrt(x) * np.sqrt(x)

    assert slopes(f, np.zeros(1), 2).tolist() == [[1], [42]]


def test_only_even_powers_lose_the_root(slopes):
    found = slopes(lambda x: np.sqrt(x) ** np.array([2, 4, 3, 0]), np.zeros(4), 2)
    np.testing.assert_array_equal(found[:, [0, 1, 3]], [[1, 0, 0], [0, 2, 0]])
    assert found[0, 2] == 0 or np.isnan(found[0, 2])


def test_different_roots_are_not_a_square():
    gradient = nts.grad(lambda x, y: np.sqrt(x) * np.sqrt(y), (0, 1))(0.0, 4.0)
    assert [each.item() for each in gradient] == [INF, 0]
    assert nts.grad(lambda x: np.sqrt(x) * np.sqrt(x.detach()))(0.0).item() == 0


def test_a_squared_root_has_its_own_gradient():
    root = np.sqrt(nts.tensor([0.0, 9.0], requires_grad=True))
    assert nts.gradients(np.sum(root**2), [root])[0].tolist() == [0, 6]


def test_a_root_under_no_grad_stays_a_constant(run):
    def f(x):
        with nts.no_grad():
            root = np.sqrt(x)
        return root**2 + 3 * x

    x = nts.tensor(0.0, requires_grad=True)
    run(f)(x).backward()
    assert x.grad.item() == 3


# Each function, mpmath's, and points in its domain: tiny, huge, and next to a pole or a root.
SMOOTH = {
    "log1p": (np.log1p, mp.log1p, [-1 + 2**-20, 1e-30, 1e15]),
    "log2": (np.log2, lambda x: mp.log(x, 2), [1e-15, 1, 1e15]),
    "sqrt": (np.sqrt, mp.sqrt, [1e-20, 2, 1e20]),
    "cbrt": (np.cbrt, mp.cbrt, [1e-15, 2, 1e15]),
    "expm1": (np.expm1, mp.expm1, [-80, 1e-30, 80]),
    "tan": (np.tan, mp.tan, [1e-30, 1.5707, 1e10]),
    "tanh": (np.tanh, mp.tanh, [-40, 1e-30, 9]),
    "cosh": (np.cosh, mp.cosh, [-80, 1e-30, 1]),
    "arcsin": (np.arcsin, mp.asin, [-1 + 2**-20, 1e-30, 0.5]),
    "arccos": (np.arccos, mp.acos, [1 - 2**-20, 1e-30, 0.5]),
    "arctan": (np.arctan, mp.atan, [-1e8, 1e-30, 1]),
    "arcsinh": (np.arcsinh, mp.asinh, [-1e30, 1e-30, 1e15]),
    "arccosh": (np.arccosh, mp.acosh, [1 + 2**-20, 1e15, 1e30]),
    "arctanh": (np.arctanh, mp.atanh, [-1 + 2**-20, 1e-30, 0.5]),
    "hypot": (lambda x: np.hypot(x, 2), lambda x: mp.hypot(x, 2), [1e-30, 1e8, -1e30]),
    "arctan2": (lambda x: np.arctan2(2, x), lambda x: mp.atan2(2, x), [1e-30, 1e8, -1e10]),
    "logaddexp": (lambda x: np.logaddexp(x, 0), lambda x: mp.log1p(mp.exp(x)), [-70, 0, 70]),
    "sinc": (np.sinc, mp.sincpi, [1e-30, 0.47, 1000.25]),
    "erfc": (special.erfc, mp.erfc, [-8, 1e-30, 8]),
    "ndtr": (special.ndtr, mp.ncdf, [-12, 1e-30, 12]),
    "logit": (special.logit, lambda x: mp.log(x / (1 - x)), [1e-15, 0.3, 1 - 2**-20]),
    "gammaln": (special.gammaln, lambda x: mp.log(abs(mp.gamma(x))), [-2.25, 1e-15, 1e15]),
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("f", "exact", "points"), SMOOTH.values(), ids=SMOOTH)
def test_two_derivatives_keep_their_digits(f, exact, points, dtype):
    x, info = np.array(points, dtype), np.finfo(dtype)
    found = nts.jit(lambda x: [forward(f)(x), reverse(reverse(f))(x)])(x)
    for order, ours in enumerate(found, 1):
        with mp.workprec(600):
            expected = np.array([mp.diff(exact, float(each), order) for each in x], float)
        np.testing.assert_allclose(ours.numpy(), expected, 16 * info.eps, info.tiny)
        assert ours.dtype == dtype


def test_the_reciprocal_of_gamma_is_smooth_at_its_poles():
    np.testing.assert_allclose(reverse(special.rgamma)(np.array([0.0, -1, -2])).numpy(), [1, -1, 2])


@pytest.mark.parametrize("mode", [reverse, forward])
def test_a_bessel_function_has_a_slope_in_its_order(mode):
    slope = mode(lambda order: special.jv(order, 2.0))(np.zeros(1))
    np.testing.assert_allclose(slope.numpy(), np.pi / 2 * special.y0(2.0), 1e-13)


def test_float16_slopes_are_computed_in_float32():
    x = np.array([300, 0.01], "f2")  # 300² overflows float16
    expected = (1 / (1 + x.astype(float) ** 2)).astype("f2")
    np.testing.assert_array_equal(reverse(np.arctan)(x).numpy(), expected, strict=True)


@pytest.mark.parametrize("order", [3, 8, 16])
def test_high_derivatives_of_sinc_agree_on_both_sides_of_the_series(order):
    x = np.array([0.01, 0.99, 1.01, 3]) * (1 + order / 2) / np.pi
    with mp.workprec(200):
        exact = [float(mp.diff(mp.sincpi, each, order)) for each in x]
    np.testing.assert_allclose(operator_named("sinc")(x, order=order).numpy(), exact, rtol=1e-10)
