"""Points at which derivatives often go wrong, in both modes, eagerly and compiled."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_nts as nts

NAN, INF = np.nan, np.inf


def forward(f):
    return nts.jacobian(f, mode="forward")


@pytest.fixture(params=[nts.jacobian, forward], ids=["reverse", "forward"])
def derivative(request):
    return request.param


def last_write_wins(x):
    y = np.zeros_like(x, shape=2)
    y[[0, 0, 1]] = x
    return y * [2, 3]


def doubled(x):
    for _ in range(30):
        x = x + x
    return x


def reused_buffer(x):
    buffer = np.array([3.0, 4])
    y = x * buffer
    buffer[:] = 0
    return y


# The function, the point, and the derivatives of its sum from the first order up.
CASES = {
    "unused branch": (lambda x: np.where(x > 0, np.sqrt(x), 3 * x), [-9, 4], [3, 0.25]),
    "masked NaN": (lambda x: np.nansum(x**2), [NAN, 3], [0, 6]),
    "powers at zero": (lambda x: x ** np.arange(3), 0, 1, 2, 0),
    "powers of zero": (lambda x: 0**x, 2, 0, 0),
    "kink": (np.linalg.norm, [0, 0], [0, 0]),
    "squared kink": (lambda x: abs(x) ** 2, 0, 0, 2),
    "squared norm": (lambda x: np.linalg.norm(x) ** 2, [0, 0], [0, 0], [[2, 0], [0, 2]]),
    "ties": (np.max, [2, 7, 7], [0, 0.5, 0.5]),
    "repeated indices": (lambda x: x[[0, 0, 2]], [1, 2, 3], [2, 0, 1]),
    "repeated writes": (last_write_wins, [1, 2, 3], [0, 2, 3]),
    "zeros in products": (np.prod, [3, 0, 5], [0, 15, 0], [[0, 5, 0], [5, 0, 3], [0, 3, 0]]),
    "infinite logits": (
        lambda x: nts.logsumexp(x, axis=1)[1],
        [[-INF, -INF], [1, 1]],
        [[0, 0], [0.5, 0.5]],
    ),
    "overflow": (lambda x: 1 / (1 + np.exp(-x)), -800, 0),
    "cancellation": (np.tanh, 25, 4 * np.exp(-50)),
    "removable singularity": (np.sinc, 0, 0, -(np.pi**2) / 3),
    "singular matrix": (np.linalg.det, [[1, 2], [3, 6]], [[6, -3], [-2, 1]]),
    "empty": (np.sin, [], []),
    "vanished dependence": (lambda x: 3 * x + 1, 5, 3, 0, 0),
    "nested derivatives": (lambda x: x * nts.grad(lambda y: x * y**2)(x), 2, 24),
    "nested tangents": (lambda x: x * nts.jvp(lambda y: x * y**2, (x,), (1.0,))[1], 2, 24),
    "reused buffer": (reused_buffer, [1, 1], [3, 4]),
    "shared paths": (doubled, 1, 2**30),
}


@pytest.mark.parametrize("case", CASES)
def test_the_derivatives_are_right(case, derivative, run):
    f, point, *orders = CASES[case]

    def g(x):
        return np.sum(f(x))

    for expected in orders:
        g = derivative(g)
        assert_allclose(run(g)(np.array(point, float)).numpy(), expected, 1e-12, 1e-30)


def test_a_value_that_overflows_never_has_slope_zero(derivative, run):
    slope = run(derivative(lambda x: np.log(1 + np.exp(x))))(800.0).item()
    assert slope == 1 or np.isnan(slope)
