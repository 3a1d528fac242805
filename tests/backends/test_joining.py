"""Loops whose carries are large arrays, which their bodies mix and swap, give NumPy's numbers."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import autograd_nts as nts

from .test_kernels import whole_numbers

NEXTS = [
    lambda a, b, c: a,
    lambda a, b, c: b,
    lambda a, b, c: c,
    lambda a, b, c: np.clip(2 * a - b, -9, 9),
    lambda a, b, c: np.sign(b * c + 1) + a[0, 0] % 2,
    lambda a, b, c: np.roll(c, 1, 0) - np.sign(a),
    lambda a, b, c: b.T * 1,
    lambda a, b, c: np.sign(np.pad(a[1:, 1:] - a[:-1, :-1], (0, 1)) + c),
]


@settings(max_examples=20)
@given(st.tuples(*[st.sampled_from(NEXTS)] * 4))
def test_random_bodies(functions):
    def step(carry, _):
        *carry, kept = (f(*carry) for f in functions)
        return tuple(carry), kept

    carry = start = tuple(whole_numbers(3, 24, 24))
    found, stack = nts.jit(lambda start: nts.scan(step, start, length=5))(start)
    for row in stack:
        carry, kept = step(carry, None)
        np.testing.assert_array_equal(row.numpy(), kept)
    np.testing.assert_array_equal([x.numpy() for x in found], carry)
