"""Reductions where the usual formula cancels, overflows or adds up in too narrow a type."""

import math

import mpmath as mp
import numpy as np
import pytest

import autograd_nts as nts
from autograd_nts.nn import functional as F


def log_total(*x):
    return mp.log(sum(map(mp.exp, x)))


BESIDE_A_WINNER = {
    "log_softmax": (lambda x: nts.log_softmax(x)[0], lambda *x: x[0] - log_total(*x)),
    "a loser's": (lambda x: nts.log_softmax(x)[1], lambda *x: x[1] - log_total(*x)),
    "softmax": (lambda x: nts.softmax(x)[0], lambda *x: mp.exp(x[0] - log_total(*x))),
    "logsumexp": (nts.logsumexp, log_total),
    "right label": (lambda x: nts.cross_entropy(x[None], [0]), lambda *x: log_total(*x) - x[0]),
    "wrong label": (lambda x: nts.cross_entropy(x[None], [2]), lambda *x: log_total(*x) - x[2]),
    "probabilities": (
        lambda x: nts.cross_entropy(x[None], np.eye(3, dtype=x.dtype)[:1]),
        lambda *x: log_total(*x) - x[0],
    ),
}


@pytest.mark.parametrize(("f", "exact"), BESIDE_A_WINNER.values(), ids=BESIDE_A_WINNER)
def test_a_winner_does_not_swamp_the_others(f, exact):
    def everything(x):
        return [f(x), nts.grad(f)(x), nts.jacobian(f, mode="forward")(x), nts.hessian(f)(x)]

    compiled, units = nts.jit(everything), np.eye(3, dtype=int)
    for point in ([0, -42, -45], [0, 0, -42]):
        with mp.workdps(60):
            gradient = [mp.diff(exact, point, tuple(a)) for a in units]
            hessian = [[mp.diff(exact, point, tuple(a + b)) for a in units] for b in units]
            expected = [exact(*point), gradient, gradient, hessian]
        for ours, theirs in zip(compiled(np.array(point, float)), expected, strict=True):
            # Between tied winners, a second derivative is the difference of ordinary numbers.
            np.testing.assert_allclose(ours, np.array(theirs, float), 1e-13, 1e-16 * (not point[1]))


def test_the_gradient_beside_a_winner_in_float32():
    gradient = nts.grad(lambda x: nts.log_softmax(x)[0])(np.float32([42, 0]))
    np.testing.assert_allclose(gradient, [math.exp(-42), -math.exp(-42)], 1e-6)


ROW, WEIGHTS = np.array([3.0, -1, 0.5, -4]), np.array([1, -2, 0.5, 3], "f4")
# Each function, and the power of a factor in its operand that comes out of it.
SCALE_FREE = {
    "layer_norm": (lambda x: nts.layer_norm(x, eps=0), 0),
    "rms_norm": (lambda x: nts.rms_norm(x, eps=0), 0),
    "batch_norm": (lambda x: F.batch_norm(x[:, None], None, None, training=True, eps=0)[:, 0], 0),
    "std": (np.std, 1),
    "nanstd": (lambda x: np.nanstd(x, ddof=1), 1),
    "corrcoef": (lambda x: np.corrcoef(x, WEIGHTS, dtype=x.dtype)[0, 1], 0),
}


@pytest.mark.parametrize(("dtype", "factor"), [("f4", 1e25), ("f8", 1e200)])
@pytest.mark.parametrize(("f", "power"), SCALE_FREE.values(), ids=SCALE_FREE)
def test_squares_neither_overflow_nor_vanish(f, power, dtype, factor):
    both = nts.jit(nts.value_and_grad(lambda x: (f(x) * WEIGHTS).sum()))
    value, gradient = (x.numpy().astype(float) for x in both(ROW.astype(dtype)))
    for scale in (factor, 1 / factor):
        found = both((ROW * scale).astype(dtype))
        np.testing.assert_allclose(found[0], value * scale**power, 1e-5)
        np.testing.assert_allclose(found[1], gradient * scale ** (power - 1), 1e-5)


def test_norms_with_the_usual_eps_at_any_size():
    x = np.float32([[1e25, -1e25], [1e30, 1e30], [1e-30, -1e-30]])
    small = 1e-30 / math.sqrt(1e-5)
    np.testing.assert_allclose(nts.layer_norm(x), [[1, -1], [0, 0], [small, -small]], 1e-6)


def test_a_mean_of_float16_squares():
    assert nts.mse_loss(np.float16([400, 0, 0, 0]), np.zeros(4, "f2")).item() == 40_000


REPEATED = {
    "index": lambda x: x[np.zeros(5000, int)],
    "embedding": lambda x: nts.embedding(np.zeros(5000, int), x[:, None]),
    "take": lambda x: np.take(x, np.zeros(5000, int)),
    "repeat": lambda x: np.repeat(x, [5000]),
    "pad": lambda x: np.pad(x, (0, 4999), "wrap"),
}


@pytest.mark.parametrize("f", REPEATED.values(), ids=REPEATED)
def test_float16_gradients_that_gather_add_up_in_a_wider_type(f):
    gradient = nts.grad(lambda x: (f(x) * 0.125).sum())(np.ones(1, "f2"))
    np.testing.assert_array_equal(gradient, np.float16([625]), strict=True)


def test_float16_gradients_that_slide_add_up_in_a_wider_type():
    cotangent = np.ones((9, 9), "f2")
    cotangent[:, [0, -1]] = 2048, -2048  # in float16, 2048 + 1 is 2048
    _, pull = nts.vjp(lambda x: nts.sliding_window_view(x, 9), np.ones(17, "f2"))
    assert pull(cotangent)[0][8].item() == 7


X = np.array([[2.0, -3, 5], [1.5, 4, -2]])


@pytest.mark.parametrize(
    ("ufunc", "key", "operands"),
    [
        (np.maximum, [1, 0, 1], [np.array([[3.0], [0], [9]])]),
        (np.divide, np.s_[:, [2, -1, 0]], [2.0]),
        (np.arctan2, ([0, 1, 0], [1, 1, 1]), [np.array([1.0, -2, 3])]),
        (np.cos, [0, 0], []),
        (np.multiply, X > 1.7, [3.0]),
        (np.minimum, np.s_[1, 1:], [0.0]),
        (np.multiply, [], [3.0]),
    ],
)
def test_every_ufunc_has_at(ufunc, key, operands):
    ours, theirs = nts.tensor(X), X.copy()
    for each in (ours, theirs):
        ufunc.at(each, key, *operands)
    np.testing.assert_allclose(ours, theirs, 1e-15, strict=True)


def test_the_gradient_of_a_product_at_repeated_indices(run):
    def f(x):
        y = nts.ones(2)
        np.multiply.at(y, [0, 0, 1], x)
        return y.sum()

    assert run(nts.grad(f))(np.array([2.0, 0, 5])).tolist() == [0, 2, 1]


def test_at_refuses_to_round():
    with pytest.raises(TypeError, match="cannot divide in a tensor of int64"):
        np.divide.at(nts.tensor([1, 2]), [0], 2)
