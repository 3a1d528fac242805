"""NumPy's functions that are written over other operators. NumPy is the oracle."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import autograd_nts as nts

from ...sweeps import sampled

X, Y = np.random.default_rng(0).normal(size=(2, 6))
PICKS = np.array([2, 0, 1, 1, 0, 2])


def changed(write, x, *args, **options):
    write(x := x.reshape(2, 3).copy(), *args, **options)
    return x


TRACEABLE = {
    "polyadd": lambda x, y: (np.polyadd(x[:2], y), np.polysub(x, y[0])),
    "polymul": lambda x, y: np.polymul(x, y[:2]),
    "polydiv": lambda x, y: (*np.polydiv(x[:4], y[:3]), *np.polydiv(x[:1], y[:2])),
    "polydiv by a number": lambda x, y: np.polydiv(x[:2], y[0])[0],
    "polyder": lambda x, y: (np.polyder(x, 2), np.polyint(x, 2, y[:2]), np.polyint(x)),
    "poly": lambda x, y: (np.poly(x[:3]), np.poly(y[:4].reshape(2, 2))),
    "roots": lambda x, y: np.sort(abs(np.roots(x[:4]) - 1j)),
    "polyfit": lambda x, y: np.polyfit(x, y, 2, w=1 + x * x, cov=True),
    "polyfit of columns": lambda x, y: np.polyfit(x[:3], y.reshape(3, 2), 1, cov="unscaled"),
    "polyfit in full": lambda x, y: np.polyfit(x, y, 1, full=True)[:2],
    "piecewise": lambda x, y: np.piecewise(
        x, [x < 0, x > 0.3, x > 0.5], [lambda x, k: k * x, 2, lambda x, k: np.log(x), y[0]], y[1]
    ),
    "piecewise of one": lambda x, y: (
        np.piecewise(x, x > 0, [np.sqrt]),
        np.piecewise(y[0], [y[0] < 0, y[0] > 0], [1, np.exp]),
    ),
    "histogram": lambda x, y: (*np.histogram(x, 3, weights=y), np.histogram(x, 2, (0, 1))[0]),
    "density": lambda x, y: np.histogram(x, np.sort(y), density=True, weights=x * x),
    "histogram2d": lambda x, y: np.histogram2d(x, y, [2, [-9, 0, 1]], density=True, weights=x * x),
    "histogramdd": lambda x, y: np.histogramdd(x.reshape(2, 3), 2)[0],
    "choose": lambda x, y: (
        np.choose(PICKS, [x, 2, y[0]]),
        np.choose(PICKS - 1, [x, y], mode="wrap"),
    ),
    "resize": lambda x, y: (np.resize(x, (2, 5)), np.resize(x, 2), np.resize(x[:0], 2)),
    "put": lambda x, y: changed(np.put, x, [5, 7, 0], y[:2], mode="wrap"),
    "putmask": lambda x, y: changed(np.putmask, x, y > 0, y[:4]),
    "place": lambda x, y: changed(np.place, x, PICKS > 0, y[:3]),
    "apply_over_axes": lambda x, y: np.apply_over_axes(np.max, x.reshape(1, 2, 3), [0, -1]),
    "ediff1d": lambda x, y: np.ediff1d(x.reshape(2, 3), y[:2], 7),
    "unwrap": lambda x, y: (
        np.unwrap(9 * x),
        np.unwrap(x.reshape(3, 2), 0.3, 0, period=0.3 * y[0]),
    ),
    "geomspace": lambda x, y: (
        np.geomspace(x[:2], x[:2] * 9, 4, axis=1),
        np.geomspace(1, y[0], 3, False),
    ),
    "modf": lambda x, y: np.modf(3 * x),
    "frexp": lambda x, y: (*np.frexp(x), np.ldexp(y, PICKS - 1)),
    "lexsort": lambda x, y: y[np.lexsort((x, PICKS))],
    "like": lambda x, y: (
        np.full(2, x[0], like=x) * np.array([x[1], y[1]], like=x) * np.ones(2, like=x)
    ),
}
OTHERS = {
    "extract": lambda x, y: np.extract(y.reshape(2, 3) > 0, x),
    "trim_zeros": lambda x, y: (
        np.trim_zeros(x * PICKS[::-1] * (PICKS < 2), "f"),
        np.trim_zeros(np.pad(x.reshape(2, 3), 1)),
    ),
    "union1d": lambda x, y: (np.union1d(x, y), np.setxor1d(x[:4], x[2:])),
    "intersect1d": lambda x, y: (*np.intersect1d(x, x[PICKS], False, True), np.setdiff1d(x, x[:2])),
    "bins by rule": lambda x, y: np.histogram(x, "sturges"),
    "a piece that is a whole": lambda x, y: np.piecewise(x, [x > 0], [np.cumsum]),
}
CASES = TRACEABLE | OTHERS


def assert_same(found, expected):
    pairs = zip(*(x if isinstance(x, tuple) else (x,) for x in (found, expected)), strict=True)
    for ours, theirs in pairs:
        assert_allclose(ours.numpy(), theirs, 1e-10, 1e-12, strict=True)


@pytest.mark.parametrize("name", CASES)
def test_values(name):
    assert_same(CASES[name](nts.tensor(X), nts.tensor(Y)), CASES[name](X, Y))


@pytest.mark.parametrize("name", sampled(CASES, 6))
def test_gradients(name):
    assert nts.gradcheck(CASES[name], X, Y, order=1)


@pytest.mark.parametrize("name", sampled(TRACEABLE, 7))
def test_under_jit_and_vmap(name):
    assert_same(nts.jit(CASES[name])(X, Y), CASES[name](X, Y))
    batch = nts.vmap(CASES[name], (0, None))(np.stack([-X, X]), Y)
    assert_same(
        tuple(y[1] for y in batch) if isinstance(batch, tuple) else batch[1], CASES[name](X, Y)
    )


def test_a_piece_may_be_undefined_outside_its_place(run):
    slope = run(nts.grad(lambda x: np.piecewise(x, [x > 0], [np.sqrt, np.negative]).sum()))
    assert slope(np.array([-1.0, 0, 4])).tolist() == [-1, -1, 0.25]


def test_a_traced_piece_must_work_on_single_elements():
    with pytest.raises(RuntimeError, match=r"single elements.*np\.where"):
        nts.jit(OTHERS["a piece that is a whole"])(X, Y)


@given(st.sampled_from([16, 32, 64]), st.data())
def test_the_parts_of_any_float_are_exact(bits, data):
    x = np.array(data.draw(st.lists(st.floats(width=bits), min_size=4, max_size=4)), f"float{bits}")
    n = data.draw(st.integers(-40, 40) | st.integers(-3000, 3000))
    with np.errstate(all="ignore"):
        for f in (np.modf, np.frexp, lambda x: [np.ldexp(x, n)]):
            for ours, theirs in zip(f(nts.tensor(x)), f(x), strict=True):
                assert_array_equal(ours.numpy(), theirs, strict=True)


def test_a_fit_of_too_few_points_warns():
    with pytest.warns(np.exceptions.RankWarning):
        np.polyfit(nts.tensor(X[:2]), Y[:2], 3)


@pytest.mark.parametrize(
    ("f", "words"),
    [
        (lambda x: np.roots(x * (PICKS < 2)), "trim_zeros"),
        (lambda x: np.polyfit(x, Y[:3], 1), "one length"),
        (lambda x: np.histogram(x, x), "must not fall"),
        (lambda x: np.histogram(np.log(x)), "must be finite"),
        (lambda x: np.choose(PICKS - 1, [x, x]), "-1 names none"),
        (lambda x: np.geomspace(x, 0), "cannot be 0"),
        (lambda x: np.piecewise(x, [x > 0], [1, 2, 3]), "3 pieces"),
        (lambda x: np.putmask(X.copy(), X > 0, x), "make it a tensor"),
    ],
)
def test_bad_arguments_are_refused(f, words):
    with pytest.raises((IndexError, TypeError, ValueError), match=words):
        f(nts.tensor(X))


def test_vectorize_broadcasts_as_numpys_does():
    def f(a, b, power, scale):
        return (a @ b) ** power * scale, a[0]

    options = {"excluded": {2}, "signature": "(n),(n),()->(),()"}
    a, b, scale = X.reshape(2, 1, 3), Y[:3], Y[:4]
    assert_same(
        nts.vectorize(f, **options)(a, b, 2, scale=scale),
        np.vectorize(f, **options)(a, b, 2, scale=scale),
    )
    assert_same(
        nts.vectorize(nts.grad(np.hypot))(X[:, None], Y), X[:, None] / np.hypot(X[:, None], Y)
    )
