"""A case is a function of a module, ours or SciPy's, and of float arrays."""

import warnings
from importlib import import_module

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_nts as nts
from autograd_nts.core.trees import flatten

from ..sweeps import sampled

random = np.random.default_rng(0)


def normal(*shape):
    return random.normal(size=shape)


def case(name, f, *arrays):
    return pytest.param(f, [np.asarray(x, float) for x in arrays], id=name)


def some(cases, share):
    return pytest.mark.parametrize(("f", "arrays"), sampled(cases, share))


def assert_same(found, expected, tolerance=1e-10):
    for a, b in zip(flatten(found)[0], flatten(expected)[0], strict=True):
        a, b = (x.numpy() if isinstance(x, nts.Tensor) else np.asarray(x) for x in (a, b))
        assert a.shape == b.shape
        assert_allclose(a, b, tolerance, tolerance)


def ours(module, f):
    return lambda *arrays: f(import_module(f"autograd_nts.scipy.{module}"), *arrays)


def check_value(module, f, arrays, tolerance=1e-10):
    with warnings.catch_warnings(action="ignore"):
        expected = f(import_module(f"scipy.{module}"), *arrays)
    assert_same(ours(module, f)(*map(nts.asarray, arrays)), expected, tolerance)


def check_transforms(module, f, arrays, **tolerances):
    """Both modes to second order, and a batch of gradients under `jit`."""
    f = ours(module, f)
    assert nts.gradcheck(f, *arrays, **tolerances)

    def scalar(*args):
        results = map(nts.asarray, flatten(f(*args))[0])
        return sum(np.sin(y).sum() for y in results if y.dtype.kind == "f")

    both = nts.value_and_grad(scalar, tuple(range(len(arrays))))
    batch = [np.stack([x, 1.01 * x]) for x in arrays]
    looped = zip(*(flatten(both(*(x[n] for x in batch)))[0] for n in range(2)), strict=True)
    assert_same(nts.jit(nts.vmap(both))(*batch), [*map(np.stack, looped)], 1e-7)
