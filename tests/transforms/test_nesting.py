"""Random nestings of transforms, against the algebra of polynomials."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.polynomial import Polynomial

import autograd_nts as nts

X = Polynomial([0, 1])


def with_own_rule(f):
    g = nts.custom_vjp(f)
    g.defvjp(lambda x: (g(x), x), lambda x, dy: (dy * nts.grad(f)(x),))
    return g


def pair(x):
    return x * np.array([1.0, -0.5])


def of_pair(f):
    return lambda x: nts.vmap(f)(pair(x)).sum()


def closing_over(derivative):
    """An inner derivative at `x` of a function that also closes over `x`."""
    return lambda f: lambda x: derivative(lambda y: x * f(y))(x)


def tangent(f):
    return lambda x: nts.jvp(f, (x,), (1.0,))[1]


def columns(f):
    return lambda x: nts.jacobian(lambda v: f(v[0]) * v[1], mode="forward")(pair(x)).sum()


# Each maps a scalar function to another, and does the same to a polynomial.
STEPS = {
    "grad": (nts.grad, Polynomial.deriv),
    "jvp": (tangent, Polynomial.deriv),
    "vjp": (lambda f: lambda x: nts.vjp(f, x)[1](x)[0], lambda p: p.deriv() * X),
    "closed grad": (closing_over(nts.grad), lambda p: p.deriv() * X),
    "closed jvp": (closing_over(tangent), lambda p: p.deriv() * X),
    "jacobian": (columns, lambda p: p - p.deriv() * X / 2),
    "vmap": (of_pair, lambda p: p + p(-X / 2)),
    "jit": (nts.jit, lambda p: p),
    "closed jit": (lambda f: lambda x: nts.jit(lambda y: x * f(y))(x), lambda p: p * X),
    "checkpoint": (nts.checkpoint, lambda p: p),
    "custom_vjp": (with_own_rule, lambda p: p),
}


def check(names):
    f, p = (lambda x: x * x * x * (x * x + 2)), X**5 + 2 * X**3
    for name in names:
        f, p = STEPS[name][0](f), STEPS[name][1](p)
    x = nts.tensor(0.75, requires_grad=True)
    y = f(x)
    assert y.item() == pytest.approx(p(0.75), rel=1e-11)
    y.backward()
    assert x.grad.item() == pytest.approx(p.deriv()(0.75), rel=1e-11)


@settings(max_examples=16)
@given(st.lists(st.sampled_from(sorted(STEPS)), min_size=2, max_size=3))
def test_any_nesting_is_right_and_stays_differentiable(names):
    check(names)


def test_sixth_derivatives_of_a_network_compile_and_share_their_work():
    random = np.random.default_rng(0)
    w, b, v = random.normal(size=(3, 8))

    def f(x):
        return np.tanh(w * x + b) @ v

    # The derivative of a polynomial in tanh is another.
    p = X
    for _ in range(6):
        f, p = nts.grad(f), p.deriv() * (1 - X**2)
    compiled = nts.jit(f)
    assert compiled(0.3).item() == pytest.approx(p(np.tanh(w * 0.3 + b)) * w**6 @ v, rel=1e-9)
    assert [op for _, op in compiled.graph(0.3).nodes(data="op")].count("tanh") == 1
