"""The checks that every operator must pass."""

import numpy as np
import pytest

import autograd_nts as nts

from ..records import all_records
from ..sweeps import sampled

RECORDS = all_records()
TOLERANCES = {"float64": 1e-9, "float32": 2e-4, "float16": 1e-2}


def each(*needs, share=1):
    chosen = [record for record in RECORDS if all(getattr(record, need) for need in needs)]
    return pytest.mark.parametrize("record", sampled(chosen, share), ids=lambda record: record.name)


def listed(result):
    results = result if isinstance(result, (tuple, list)) else [result]
    return [x.numpy() if isinstance(x, nts.Tensor) else np.asarray(x) for x in results]


def assert_same(found, expected, tolerance):
    for a, b in zip(listed(found), listed(expected), strict=True):
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance, strict=True)


def on_tensors(record):
    return lambda *args: record.function(*map(nts.asarray, args))


def gradient_of(record, arrays):
    """The gradient, for all float arguments, of a scalar that depends on every float result."""

    def scalar(*args):
        result = on_tensors(record)(*args)
        results = result if isinstance(result, (tuple, list)) else [result]
        return sum(np.sum(np.sin(y)) for y in results if y.dtype.kind == "f")

    return nts.grad(scalar, tuple(i for i, x in enumerate(arrays) if x.dtype.kind == "f"))


@each()
def test_value_matches_the_reference(record):
    for dtype in record.dtypes:
        arrays = record.samples(dtype)
        assert_same(on_tensors(record)(*arrays), record.expected(*arrays), TOLERANCES[dtype])


@each("differentiable")
def test_the_gradient_matches_finite_differences(record):
    assert nts.gradcheck(on_tensors(record), *record.samples(), order=1, forward=False)


@each("differentiable", share=5)
def test_both_modes_match_finite_differences_to_second_order(record):
    assert nts.gradcheck(on_tensors(record), *record.samples())


@each()
def test_jit_agrees_with_eager_or_refuses(record):
    arrays, function = record.samples(), on_tensors(record)
    if not record.traceable:
        with pytest.raises(RuntimeError, match="depends on the data"):
            nts.jit(function)(*arrays)
        return
    assert_same(nts.jit(function)(*arrays), function(*arrays), 1e-12)
    if record.differentiable:
        gradient = gradient_of(record, arrays)
        assert_same(nts.jit(gradient)(*arrays), gradient(*arrays), 1e-10)


@each("traceable", share=2)
def test_vmap_agrees_with_a_loop(record):
    draws = [record.samples(draw=n) for n in range(2)]
    functions = [on_tensors(record), *[gradient_of(record, draws[0])] * record.differentiable]
    # Every argument batched, and then only the last.
    for first in sorted({0, len(draws[0]) - 1}) if draws[0] else ():
        calls = [draws[0][:first] + draw[first:] for draw in draws]
        batch = [x if i < first else np.stack([x, draws[1][i]]) for i, x in enumerate(draws[0])]
        axes = tuple(None if i < first else 0 for i in range(len(batch)))
        for function in functions:
            looped = zip(*(listed(function(*call)) for call in calls), strict=True)
            assert_same(nts.vmap(function, axes)(*batch), [*map(np.stack, looped)], 1e-10)
