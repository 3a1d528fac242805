"""Sums over all pairs of points give NumPy's numbers, and never store the pairs' differences."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import autograd_nts as nts

from .test_kernels import threads, whole_numbers  # noqa: F401  (a fixture)


def sums(x, y, w):
    """In whole numbers, so that no order of adding changes them."""
    gaps = x[:, None] - y
    squares = (gaps * gaps).sum(-1)
    pulls = np.where(squares > 4, 1, squares)[..., None] * gaps
    mixed = np.einsum("nkj,ij->nki", gaps, w)
    totals = pulls.sum(0), pulls.sum(1), np.abs(gaps).max(-1), (mixed * gaps).sum((0, 2))
    return *totals, np.broadcast_to(squares[..., None], gaps.shape).sum(0), pulls[..., 0]


@settings(max_examples=8)
@given(
    st.sampled_from([7, 50, 333]), st.sampled_from([3, 64, 201]), st.sampled_from([2, 3, 10, 20])
)
def test_any_sizes(n, k, d):
    arrays = whole_numbers(n, d), whole_numbers(k, d), whole_numbers(d, d)
    for found, expected in zip(nts.jit(sums)(*arrays), sums(*arrays), strict=True):
        np.testing.assert_array_equal(found.numpy(), expected, strict=True)


@pytest.mark.parametrize("d", [3, 40])
def test_a_gradient_needs_less_memory_than_the_differences(d):
    x = np.random.default_rng(0).normal(size=(1500, d))
    compiled = nts.jit(nts.grad(lambda x: np.exp(-((x[:, None] - x) ** 2).sum(-1) / d).sum()))
    tracemalloc.start()
    found = compiled(x).numpy()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(x) * x.nbytes / 8
    squares = (x * x).sum(1)
    weights = np.exp(-(squares[:, None] + squares - 2 * x @ x.T) / d)
    expected = -4 / d * (weights.sum(1)[:, None] * x - weights @ x)
    np.testing.assert_allclose(found, expected, atol=1e-9)
