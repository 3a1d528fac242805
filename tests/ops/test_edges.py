"""Every record that is plain NumPy, again on elements that are tied, not finite, or absent."""

import warnings

import numpy as np
import pytest

from .test_records import RECORDS, assert_same, gradient_of, listed, on_tensors

ELEMENTS = {"tied": [0, -0.0, 1, 1, 2], "infinite": [np.inf, -np.inf, 0, -2], "NaN": [np.nan, 0, 1]}
# LAPACK's answers at such matrices are arbitrary: `tests/linalg` has what is promised there.
# So is which of an FFT's results an infinity spares.
PLAIN = [x for x in RECORDS if not (x.reference or x.name.startswith(("linalg", "fft", "rfft")))]


def variants(arrays):
    random = np.random.default_rng(0)
    for elements in ELEMENTS.values():
        yield [random.choice(elements, x.shape) if x.dtype.kind == "f" else x for x in arrays]
    yield [np.zeros([0 if n == 3 else n for n in x.shape], x.dtype) for x in arrays]


@pytest.mark.parametrize("record", PLAIN, ids=lambda record: record.name)
def test_values_are_numpys_and_finite_ones_have_a_gradient(record):
    for arrays in variants(record.samples()):
        try:
            with warnings.catch_warnings(action="ignore"):
                expected = record.expected(*arrays)
        except (ValueError, IndexError):
            with pytest.raises((ValueError, IndexError)):
                on_tensors(record)(*arrays)
            continue
        assert_same(on_tensors(record)(*arrays), expected, 1e-9)
        if record.differentiable and all(np.isfinite(x).all() for x in arrays + listed(expected)):
            assert not any(np.isnan(x).any() for x in listed(gradient_of(record, arrays)(*arrays)))
