import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import autograd_nts as nts

X = np.array([0.5, 1.0, 2.0])


@nts.custom_vjp
def airy(x):
    """Ai and its slope. Since Ai″ = x Ai, the rule needs nothing but the function itself."""
    return nts.pure_callback(lambda x: special.airy(x)[:2], (x, x), x)


def _forward(x):
    results = airy(x)
    return results, (x, *results)


airy.defvjp(_forward, lambda saved, d: (d[0] * saved[2] + d[1] * saved[0] * saved[1],))


def test_nested_arguments_and_results(run):
    def outside(pair, how, times, scale):
        assert all(type(x) is np.ndarray for x in pair)
        return {"n": len(how), "y": getattr(np, how)(*pair) * times * scale}

    def f(x):
        like = {"y": x.astype("float32"), "n": 0}
        return nts.pure_callback(outside, like, (x, X), "hypot", 2, scale=0.5)

    found = run(f)(nts.asarray(X))
    assert (found["n"].item(), found["y"].dtype) == (5, "float32")
    assert_allclose(found["y"], np.sqrt(2) * X, 1e-6)


def test_it_runs_at_each_compiled_call_on_copies():
    kept = []

    def spoiling(x):
        kept.append(x)
        x *= 2
        return x

    f = nts.jit(lambda x: nts.pure_callback(spoiling, x, x + 1) + (x + 1))
    assert_allclose([f(X), f(2 * X)], [3 * (X + 1), 3 * (2 * X + 1)])
    assert_allclose(kept, [2 * (X + 1), 2 * (2 * X + 1)])


def test_in_a_batch_and_in_a_loop():
    def centred(x, shift):
        return nts.pure_callback(lambda x, s: x - x.mean() + s, x, x, shift)

    rows = np.outer([1, 2], X)
    expected = rows - rows.mean(1, keepdims=True) + 1
    assert_allclose(nts.vmap(centred, (0, None))(rows, 1.0), expected)
    assert_allclose(nts.scan(lambda c, x: (c, centred(x, c)), 1.0, rows)[1], expected)


def test_with_a_rule_it_has_every_derivative(run):
    def ai(x):
        return airy(x)[0]

    value, slope, *_ = special.airy(X)
    assert_allclose(run(nts.vmap(nts.grad(ai)))(X), slope)
    assert_allclose(run(nts.grad(nts.grad(ai)))(2.0), 2 * value[2])
    assert_allclose(run(lambda x: nts.jvp(ai, (x,), (X,))[1])(X), X * slope)


def test_without_a_rule_a_derivative_raises(run):
    def f(x):
        return nts.pure_callback(np.sin, x, x)

    for derivative in (nts.grad(f), lambda x: nts.jvp(f, (x,), (1.0,))):
        with pytest.raises(NotImplementedError, match=r"sin has no derivative.*custom_vjp"):
            run(derivative)(1.0)
    assert_allclose(run(nts.grad(lambda x: x * f(nts.stop_gradient(x))))(1.0), np.sin(1))


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (np.sum, r"shape \(\) as its result.*shape \(3,\)"),
        (lambda x: x * 1j, "complex128"),
        (lambda x: None, "object"),
    ],
)
def test_a_result_that_does_not_fit_raises(run, f, message):
    with pytest.raises(ValueError, match=message):
        run(lambda x: nts.pure_callback(f, x, x))(X)


def test_an_error_comes_through_and_changes_nothing():
    total = nts.zeros(3)

    @nts.jit
    def step(x):
        total[...] += 1
        return nts.pure_callback(lambda x: {1.0: x}[x[1].item()], x, x)

    step(X)
    with pytest.raises(KeyError):
        step(2 * X)
    assert total.tolist() == [1, 1, 1]
