"""`custom_vjp`. The rules here are wrong on purpose, so that it shows whether they are used."""

import numpy as np
import pytest

import autograd_nts as nts

X = np.array([1.0, 2])


def custom(f, fwd, bwd, **options):
    function = nts.custom_vjp(f, **options)
    function.defvjp(fwd, bwd)
    return function


# Its value is x², but its slope 5x³.
odd = custom(lambda x: x * x, lambda x: (odd(x), x**3), lambda cube, dy: (5 * cube * dy,))


def tangent(f):
    return lambda x: nts.jvp(f, (x,), (np.ones_like(x),))[1]


def slope(f):
    return nts.grad(lambda x: f(x).sum())


def diagonal(f):
    return lambda x: nts.jacobian(f, mode="forward")(x).sum(0)


@pytest.mark.parametrize("stage", [lambda f: f, nts.jit, nts.vmap, nts.checkpoint])
@pytest.mark.parametrize("inner", [slope, tangent, diagonal])
def test_every_derivative_follows_the_rule(stage, inner):
    assert stage(odd)(X).tolist() == [1, 4]
    assert inner(stage(odd))(X).tolist() == [5, 40]
    for outer in (slope, tangent):
        assert outer(stage(inner(odd)))(X).tolist() == [15, 60]


def test_backward_follows_the_rule(run):
    x = nts.tensor(X, requires_grad=True)
    run(odd)(x).sum().backward()
    assert x.grad.tolist() == [5, 40]


def test_containers_fixed_arguments_and_missing_gradients(run):
    def f(name, pair, scale=2.0):
        return {"sum": (pair[0] + pair[1]) * scale, "unused": pair[0]}

    def bwd(name, scale, dy):
        return (dy["sum"] * len(name) + dy["unused"], None), scale

    g = custom(f, lambda *args: (f(*args), args[2]), bwd, nondiff_argnums=(0,))
    found = run(nts.grad(lambda pair: g("abc", pair=pair)["sum"]))((1.0, 1.0))
    assert [each.item() for each in found] == [3, 0]


def test_eagerly_the_rule_may_leave_for_numpy():
    def fwd(x):
        return np.sinh(x.numpy()), np.cosh(x.numpy())

    f = custom(np.sinh, fwd, lambda cosh, dy: (np.asarray(cosh) * dy.numpy(),))
    assert nts.grad(f)(1.0).item() == np.cosh(1)
    assert nts.gradcheck(f, X, order=1, forward=False)
    with pytest.raises(RuntimeError, match="jvp traces"):
        nts.jvp(f, (1.0,), (1.0,))


@pytest.mark.parametrize("derivative", [slope, tangent])
def test_a_variable_that_the_rule_reads_is_followed(derivative, run):
    factor = 2
    f = run(derivative(custom(lambda x: x, lambda x: (x, None), lambda _, dy: (factor * dy,))))
    assert f(X).tolist() == [2, 2]
    factor = 3
    assert f(X).tolist() == [3, 3]


@pytest.mark.parametrize(
    ("fwd", "bwd", "words"),
    [
        (None, None, "defvjp"),
        (lambda x: x, None, "pair"),
        (lambda x: (x, None), lambda _, dy: dy, "tuple"),
        (lambda x: (x, None), lambda _, dy: (dy[:1],), r"shape \(1,\)"),
    ],
)
def test_a_malformed_rule_is_refused(fwd, bwd, words):
    with pytest.raises((TypeError, ValueError, RuntimeError), match=words):
        slope(custom(lambda x: x, fwd, bwd))(X)


@pytest.mark.parametrize("stage", [lambda f: f, nts.jit])
def test_a_gradient_is_never_lost_through_a_closure(stage):
    def f(w):
        scaled = custom(lambda x: w * x, lambda x: (w * x, None), lambda _, dy: (w * dy,))
        return scaled(2 * w)

    with pytest.raises(ValueError, match="make that an argument"):
        nts.grad(stage(f))(3.0)
