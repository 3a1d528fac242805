"""Inputs on which differentiation commonly goes wrong: eagerly and compiled, in both modes.

More of the elementwise kinds are in `ops/test_elementwise_slopes.py`.
"""

import math

import numpy as np
import pytest
from numpy import linalg

import autograd_nts as nts

INF, NAN = math.inf, math.nan
TOLERANCES = {"float64": 1e-14, "float32": 1e-6, "float16": 2e-3}
GAP, ORIGIN = [NAN, 1, 3], [0, 0]
SPOILED = [[NAN, INF], [3, 4]]  # the first row goes unused


def written(key, values):
    y = np.zeros_like(values, shape=2)
    y[key] = values
    return y


def overwritten(x):
    y = np.log(x)
    y[x <= 0] = 0
    return y


def reusing_a_buffer(x):
    buffer = nts.tensor([2, 3], x.dtype)
    y = x * buffer
    buffer[:] = 0
    return y


def doubled(x):
    for _ in range(30):
        x = x + x
    return x


def second_row(f):
    return lambda x: f(x, axis=1)[1]


def squared(root):
    return lambda x: root(x) ** 2


# Each is a function whose results are summed, a point, its gradient, and perhaps its Hessian.
CASES = {
    "unused branch": (lambda x: np.where(x > 0, np.sqrt(x), 3 * x), [-9, 4], [3, 0.25]),
    "unused choice": (lambda x: np.select([x > 0], [1 / x], x), [0, 2], [1, -0.25]),
    "unused element": (lambda x: np.arcsin(x)[1:], [7, 0], [0, 1], [[0, 0], [0, 0]]),
    "overwritten element": (overwritten, [0, 2], [0, 0.5], [[0, 0], [0, -0.25]]),
    "unused norm": (second_row(linalg.norm), SPOILED, [[0, 0], [0.6, 0.8]]),
    "unused std": (second_row(np.std), SPOILED, [[0, 0], [-0.5, 0.5]]),
    "unused prod": (second_row(np.prod), SPOILED, [[0, 0], [4, 3]]),
    "unused cumprod": (second_row(np.cumprod), SPOILED, [[0, 0], [5, 3]]),
    "unused max": (second_row(np.max), SPOILED, [[0, 0], [0, 1]]),
    "unused median": (second_row(np.median), SPOILED, [[0, 0], [0.5, 0.5]]),
    "masked NaN": (lambda x: np.nansum(x**2), [NAN, 3], [0, 6], [[0, 0], [0, 2]]),
    "masked mean": (lambda x: np.mean(x * x, where=x == x), GAP, [0, 1, 3]),
    "masked std": (lambda x: np.std(x, where=x == x), GAP, [0, -0.5, 0.5]),
    "masked max": (lambda x: np.max(x, where=x > 0, initial=3), GAP, [0, 0, 0.5]),
    "nanmean": (lambda x: np.nanmean(x * x), GAP, [0, 1, 3]),
    "nanstd": (np.nanstd, GAP, [0, -0.5, 0.5]),
    "nanprod": (np.nanprod, GAP, [0, 3, 1]),
    "nanmax": (lambda x: np.nanmax(np.sqrt(x)), [-1, 4, 4], [0, 0.125, 0.125]),
    "powers at zero": (lambda x: x ** [0, 1, 2], 0, 1, 2),
    "Vandermonde at zero": (lambda x: np.vander(x, 4), [0], [1], [[2]]),
    "powers of zero": (lambda x: 0**x, 2, 0, 0),
    "kink of a norm": (linalg.norm, ORIGIN, ORIGIN),
    "kink of std": (np.std, [2, 2], ORIGIN),
    "kink of a root": (lambda x: np.sqrt(np.sum(x**2)), ORIGIN, ORIGIN),
    "squared abs": (squared(abs), 0, 0, 2),
    "squared norm": (squared(linalg.norm), ORIGIN, ORIGIN, 2 * np.eye(2)),
    "squared std": (squared(np.std), [2, 2], ORIGIN, [[0.5, -0.5], [-0.5, 0.5]]),
    "squared root": (squared(lambda x: np.sqrt(x @ x)), ORIGIN, ORIGIN, 2 * np.eye(2)),
    "squared power": (squared(lambda x: (x * x) ** np.float32(0.5)), 0, 0, 2),
    "power of a power": (lambda x: (x**x) ** x, 1, 1, 4),
    "scaled root": (squared(lambda x: linalg.norm(x) / 2), ORIGIN, ORIGIN, np.eye(2) / 2),
    "moved root": (squared(lambda x: -(3 * abs(x))[1:, None].T), [0, 0], [0, 0], [[0, 0], [0, 18]]),
    "root times a variable": (squared(lambda x: (x + 3) * abs(x)), 0, 0, 18, 36),
    "norm of roots": (squared(lambda x: linalg.norm(abs(x))), ORIGIN, ORIGIN, 2 * np.eye(2)),
    "norm times norm": (lambda x: linalg.norm(x) * linalg.norm(x), [0], [0], [[2]]),
    "ties": (np.max, [2, 7, 7], [0, 0.5, 0.5]),
    "ties at infinity": (np.min, [-INF, 7, -INF], [0.5, 0, 0.5]),
    "ties in a norm": (lambda x: linalg.norm(x, INF), [-7, 2, 7], [-0.5, 0, 0.5]),
    "ties in a pool": (lambda x: nts.max_pool2d(x[None, None, None], (1, 2)), [7, 7], [0.5, 0.5]),
    "repeated indices": (lambda x: x[[0, 0, 2]], [1, 2, 3], [2, 0, 1]),
    "repeated takes": (lambda x: np.take(x, [-1, 1]).prod(), [5, 3], [0, 6], [[0, 0], [0, 2]]),
    "repeated writes": (lambda x: written([0, 0, 1], x) * [2, 3], [1, 2, 3], [0, 2, 3]),
    "writes from both ends": (lambda x: written([1, -1], x), [1, 2], [0, 1]),
    "zeros in products": (np.prod, [3, 0, 5], [0, 15, 0], [[0, 5, 0], [5, 0, 3], [0, 3, 0]]),
    "two zeros": (np.prod, [0, 0, 5], [0, 0, 0], [[0, 5, 0], [5, 0, 0], [0, 0, 0]]),
    "zeros in cumprod": (np.cumprod, [3, 0, 5], [1, 18, 0], [[0, 6, 0], [6, 0, 3], [0, 3, 0]]),
    "infinite logits": (second_row(nts.logsumexp), [[-INF, -INF], [1, 1]], [[0, 0], [0.5, 0.5]]),
    "infinite softmax": (
        lambda x: nts.softmax(x)[1, 0],
        [[-INF, -INF], [1, 1]],
        [[0, 0], [0.25, -0.25]],
    ),
    "masked logit": (lambda x: nts.log_softmax(x)[1], [-INF, 1, 1], [0, 0.5, -0.5]),
    "overflow": (lambda x: 1 / (1 + np.exp(-x)), -800, 0, 0),
    "no overflow": (lambda x: nts.softplus(x) + nts.silu(x), [-800, 800], [0, 2]),
    "cancellation": (np.tanh, 25, 4 * math.exp(-50), -8 * math.exp(-50)),
    "cancellation in sigmoid": (nts.sigmoid, 50, math.exp(-50), -math.exp(-50)),
    "removable singularity": (np.sinc, 0, 0, -(math.pi**2) / 3),
    "singular matrices": (linalg.det, [[1, 2], [3, 6]], [[6, -3], [-2, 1]]),
    "no axes": (lambda x: np.prod(x) * np.max(x) + np.cumsum(x), 3, 7, 2),
    "no elements": (lambda x: np.sum(x[:0]) + np.prod(x[:0]) + x[:0] @ x[:0], [3], [0], [[0]]),
    "negative strides": (lambda x: np.cumsum(x[::-1], -1), [1, 2, 3], [1, 2, 3]),
    "size 1 in einsum": (lambda x: np.einsum("i,i", x, np.ones(3, x.dtype)), [2], [3]),
    "vanished dependence": (lambda x: 3 * x + 1, 2, 3, 0),
    "nested derivatives": (lambda x: x * nts.grad(lambda y: x * y**2)(x), 2, 24, 24),
    "reused buffer": (reusing_a_buffer, [1, 1], [2, 3]),
    "shared paths": (doubled, 1, 2**30),
}


def derivatives(f, mode, count):
    found = [lambda x: np.sum(f(x))]
    for _ in range(count):
        found.append(nts.jacobian(found[-1], mode=mode))
    return lambda x: [each(x) for each in found[1:]]


def check(run, mode, dtype, f, x, *expected):
    found = run(derivatives(f, mode, len(expected)))(np.array(x, dtype))
    for ours, exact in zip(found, expected, strict=True):
        exact = np.array(exact, dtype)
        np.testing.assert_allclose(
            ours.numpy(), exact, TOLERANCES[dtype], equal_nan=False, strict=True
        )


@pytest.mark.parametrize("mode", ["reverse", "forward"])
@pytest.mark.parametrize("case", CASES)
def test_hard_case(run, mode, case):
    check(run, mode, "float64", *CASES[case])


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize(
    "case", ["unused branch", "masked NaN", "scaled root", "ties", "overflow", "infinite logits"]
)
def test_hard_case_in_fewer_bits(case, dtype):
    check(nts.jit, "reverse", dtype, *CASES[case])


@pytest.mark.parametrize("mode", ["reverse", "forward"])
def test_a_value_that_overflows_does_not_get_slope_zero(run, mode):
    (slope,) = run(derivatives(lambda x: np.log(1 + np.exp(x)), mode, 1))(np.array(800.0))
    assert slope.item() == 1 or math.isnan(slope.item())


@pytest.mark.parametrize(
    "mean",
    [
        lambda x: np.mean(x, axis=0),
        lambda x: np.nanmean(x.T, axis=1),
        lambda x: np.cumsum(x, 0)[-1] / len(x),
        lambda x: linalg.norm(x, axis=0) / math.sqrt(len(x)),
        lambda x: nts.grad(lambda bias: np.sum(bias * x))(x[0]) / len(x),
    ],
)
def test_long_float32_sums_keep_their_digits(run, mean):
    found = run(mean)(nts.full((10**6, 2), 0.1, "float32"))
    np.testing.assert_allclose(found.numpy(), np.float32([0.1, 0.1]), 1e-6, strict=True)


def test_a_root_scaled_many_times_needs_no_recursion():
    def deep(x):
        y = abs(x)
        for _ in range(1500):
            y = -y
        return y**2

    assert nts.grad(deep)(3.0).item() == 6


def test_depth_needs_no_recursion(run):
    def deep(x):
        for _ in range(1500):  # the tape is three times as deep as Python's stack may be
            x = x + 1e-6 * x
        return x

    assert run(nts.grad(deep))(1.0).item() == pytest.approx((1 + 1e-6) ** 1500, 1e-12)
