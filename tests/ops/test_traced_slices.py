"""Slices whose place is known only when the program runs, against NumPy's with Python ints."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import autograd_nts as nts

X = np.arange(96.0).reshape(4, 8, 3)
KEYS = {
    "forwards": lambda i: slice(i, i + 2),
    "backwards": lambda i: slice(i - 1, i),
    "block": lambda k: np.s_[:, k * 2 : (k + 1) * 2],
    "inner axis": lambda i: np.s_[:, i : i + 3],
    "last axis": lambda i: np.s_[..., i : 1 + i],
    "two": lambda i: np.s_[i : i + 2, 2 * i - 1 : 2 * i + 3],
    "step": lambda i: np.s_[1, i : i + 5 : 2],
    "reversed": lambda i: np.s_[None, :, i + 3 : i : -1, 0],
    "from the end": lambda i: np.s_[:, -i - 3 : -i],
    "after an index": lambda i: np.s_[i, i : i + 2],
    "after an array": lambda i: np.s_[[2, 0], i : i + 2],
    "not linear": lambda i: np.s_[:, i * i % 5 : i * i % 5 + 2],
    "empty": lambda i: np.s_[i:i],
}


@pytest.mark.parametrize("name", KEYS)
def test_reading_and_writing(name):
    def f(x, i):
        y = x.copy()
        y[KEYS[name](i)] *= -2
        return x[KEYS[name](i)], y

    places, compiled = np.array([1, 2]), nts.jit(f, strict=True)
    expected = [f(X, int(i)) for i in places]
    for i, pair in zip(places, expected, strict=True):
        for found, wanted in zip(compiled(X, i), pair, strict=True):
            assert_array_equal(found.numpy(), wanted)
    if name in ("inner axis", "two"):
        for n, found in enumerate(nts.vmap(f, (None, 0))(X, places)):
            assert_array_equal(found.numpy(), [pair[n] for pair in expected])


def test_gradients_go_through_the_window():
    def f(x, v, i):
        y = x * 1
        y[i : i + 2] = v**2
        return np.sum(y[i + 1 : i + 3] * [10, 100])

    dx, dv = nts.jit(nts.grad(f, (0, 1)))(np.ones(5), np.array([2.0, 3]), np.int64(1))
    assert (dx.tolist(), dv.tolist()) == ([0, 0, 0, 100, 0], [0, 60])


def test_a_window_and_a_row_are_views():
    def f(x, i):
        window, row = x[i : i + 2], x[i]
        window.T[0] += 100
        row *= 2
        x[:, 1] = -1
        return window.sum() + row.sum()

    found, expected = X.copy(), X.copy()
    assert nts.jit(f)(found, np.int64(1)).item() == f(expected, 1)
    assert_array_equal(found, expected)


def test_bounds_may_come_from_an_outer_trace():
    f = nts.jit(lambda x, i: (lambda j: nts.vmap(lambda row: row[i:j])(x))(i + 2))
    assert_array_equal(f(X, np.int32(3)).numpy(), X[:, 3:5])


def test_a_window_that_leaves_the_array_raises_and_writes_nothing():
    cache = nts.zeros(5)

    @nts.jit
    def write(i):
        cache[i : i + 2] = 1

    for i in (4, 5, -1, -2, -6, 2**63 - 1):
        with pytest.raises(IndexError, match=r"(?s)window of 2 .* length 5.*cache\[i"):
            write(np.int64(i))
    write(np.int64(3))
    assert cache.tolist() == [0, 0, 0, 1, 1]


@pytest.mark.parametrize("key", [lambda i: slice(i), lambda i: slice(i, 2 * i)])
def test_a_length_that_is_not_known_names_the_way_out(key):
    with pytest.raises(RuntimeError, match=r"x\[i : i \+ n\]"):
        nts.jit(lambda x, i: x[key(i)])(X, np.int64(1))
