"""Orders of arrays so large that NumPy's routines make them, and scans of every length."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_nts as nts

SHAPES = [(1, 5000), (7, 600), (900, 5)]


def samples(shape):
    """Distinct numbers, ties, special values, and keys that differ only in their last bits."""
    random = np.random.default_rng(0)
    normal, few = random.normal(size=shape), random.integers(-40, 40, shape)
    special = random.choice([0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1, -1], shape)
    close = np.where(few > 35, normal * 1e300, 1 + few * 2.0**-52)
    wide = np.where(few > 35, random.choice([-(2**63), 2**63 - 1], shape), few)
    narrow = [special.astype("f4"), normal.astype("f2"), few.astype("i1"), few.astype("i4")]
    return [normal, normal.round(1), special, close, wide, wide.astype("u8"), few > 0, *narrow]


@pytest.mark.parametrize("shape", SHAPES)
def test_sorts_are_stable(shape):
    for x in samples(shape):
        order = np.argsort(x, kind="stable")
        assert_array_equal(nts.argsort(x).numpy(), order)
        found, expected = nts.sort(x).numpy(), np.take_along_axis(x, order, 1)
        assert_array_equal(found, expected, strict=True)
        assert_array_equal(np.signbit(found[found == 0]), np.signbit(expected[expected == 0]))


@pytest.mark.parametrize("shape", SHAPES)
def test_topk_takes_the_first_of_equal_elements(shape):
    for x in samples(shape):
        ranks = np.unique(x, return_inverse=True)[1].reshape(shape)
        for k in (0, 1, 4, shape[1] // 70, shape[1] // 5, shape[1]):
            order = np.argsort(-ranks, kind="stable")[:, :k]
            values, indices = nts.topk(x, k)
            assert_array_equal(indices.numpy(), order)
            assert_array_equal(values.numpy(), np.take_along_axis(x, order, 1))


@pytest.mark.parametrize("kth", [3, -2, (1, 4)])
@pytest.mark.parametrize("shape", SHAPES)
def test_partitions(shape, kth):
    for x in samples(shape)[:5]:
        picked = np.take_along_axis(x, nts.argpartition(x, kth).numpy(), 1)
        for found in (nts.partition(x, kth).numpy(), picked):
            for k in np.ravel(kth):
                parts = [np.sort(part) for part in np.split(found, [k, k + 1], 1)]
                assert_array_equal(np.concatenate(parts, 1), np.sort(x))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("f", [np.sort, lambda x: np.partition(x, 3), lambda x: nts.topk(x, 1)[0]])
def test_each_gradient_goes_to_the_element_that_took_the_place(f, shape, run):
    x = samples(shape)[0]
    y, pullback = nts.vjp(run(f), x)
    assert_array_equal(pullback(y)[0].numpy(), np.where(np.isin(x, y.numpy()), x, 0))


def test_a_large_sort_in_a_compiled_loop():
    rows = samples((4, 700))[0]

    def f(rows):
        return nts.scan(lambda total, row: (np.sort(total + row), ()), np.zeros(700), rows)[0]

    expected = np.zeros(700)
    for row in rows:
        expected = np.sort(expected + row)
    assert_array_equal(nts.jit(f)(rows).numpy(), expected)


@pytest.mark.parametrize("length", [0, 1, 2, 3, 8, 37])
def test_accumulating_rows_of_any_length(length):
    x = np.random.default_rng(length).normal(size=(2, length))
    assert_array_equal(nts.maximum.accumulate(x, 1).numpy(), np.maximum.accumulate(x, 1))
    slopes = nts.grad(lambda x: np.logaddexp.accumulate(x, 1).sum())(x)
    shares = np.exp(x[:, None] - np.logaddexp.accumulate(x, 1)[..., None]) * np.tri(length)
    assert_allclose(slopes.numpy(), shares.sum(1))


@pytest.mark.parametrize("length", [2**15, 2**15 + 5])
def test_the_first_extreme_of_long_rows(length):
    x = np.zeros((5, length))
    x[1, -1] = x[2, [-2000, -3]] = x[3, [2047, 2048]] = x[4, 9] = 1
    x[4, [5000, -1]] = np.nan
    assert_array_equal(nts.argmax(x, 1).numpy(), np.argmax(x, 1))
    assert_array_equal(nts.argmax(x.T.copy(), 0).numpy(), np.argmax(x, 1))
    assert_array_equal(nts.argmin(-x, 1, keepdims=True).numpy(), np.argmax(x, 1, keepdims=True))


@pytest.mark.parametrize("equal_nan", [False, True])
def test_distinct_elements(equal_nan):
    for x in samples((7, 600))[:5]:
        found, expected = (f(x, 1, 1, 1, equal_nan=equal_nan) for f in (nts.unique, np.unique))
        for a, b in zip(found, expected, strict=True):
            assert_array_equal(a.numpy(), b, strict=True)
