import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_nts as nts
from autograd_nts import nn

from ..graph.examples import line_with

X = np.array([4.0, -1.0, 0.0])


def alarm(f, *args, strict=False):
    with pytest.raises(FloatingPointError) as caught, nts.detect_nan(strict):
        f(*map(nts.asarray, args))
    return str(caught.value)


def at(text, function):
    return f"at test_nans.py:{line_with(text, function)}: "


def logarithm(x):
    y = np.log(x)
    return np.sum(np.tanh(y) * 2)


def masked(x):
    return np.sum(np.where(x > 0, np.sqrt(x), 3 * x))


TRANSFORMS = {
    "plain": lambda f: f,
    "grad": nts.grad,
    "vmap": nts.vmap,
    "hessian": nts.hessian,
    "jvp": lambda f: lambda x: nts.jvp(f, (x,), (x,)),
    "checkpoint": lambda f: nts.grad(nts.checkpoint(f)),
    "grad of jit": lambda f: nts.grad(nts.jit(f)),
    "graph": lambda f: nts.make_graph(f, X),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_forward_nan_names_its_operator_and_line(run, name):
    message = alarm(run(TRANSFORMS[name](logarithm)), X)
    assert message.startswith("M_LOG (log) made a NaN in the forward pass")
    assert at("np.log", logarithm) in message


def test_the_message_shows_the_element_and_its_operands(run):
    message = alarm(run(logarithm), X)
    assert "first at index (1,)" in message and "operands there: -1.0" in message


def test_a_backward_nan_names_the_forward_line(run):
    def f(x):
        y = x @ np.array([[1.0, 1.0], [1.0, 1.0]])
        return np.sum(np.sqrt(y) * np.array([1, -1]))

    def through_backward(x):
        f(x.requires_grad_()).backward()
        return x.grad

    for function in (nts.grad(f), through_backward):
        message = alarm(run(function), [0.0, 0.0])  # the product meets ∞ − ∞
        assert message.startswith("M_MATRIXMUL (matmul_v2_grad) made a NaN in the backward pass")
        assert at("x @", f) in message


def test_a_discarded_nan_is_no_alarm_unless_strict(run):
    with nts.detect_nan():
        assert run(masked)(nts.tensor(X)).item() == -1
        assert_allclose(run(nts.grad(masked))(X).numpy(), [0.25, 3, 3])
        assert run(np.nansum)(nts.tensor([np.nan, 2.0])).item() == 2
    message = alarm(run(masked), X, strict=True)
    assert message.startswith("M_SQRT (sqrt) made a NaN") and at("sqrt", masked) in message


def test_a_nan_that_goes_nowhere_is_no_alarm(run):
    def unused(x):
        np.sqrt(x)
        return np.sum(x)

    with nts.detect_nan():
        assert run(lambda x: np.where(np.log(x) > 0, x, 0))(nts.tensor(X)).tolist() == [4, 0, 0]
        assert run(nts.grad(unused))(X).tolist() == [1, 1, 1]


def test_the_nan_that_arrives_is_blamed_and_not_the_first(run):
    def f(x):
        harmless = np.sqrt(x)
        both = harmless + np.log(x - 5)
        return np.where(x >= 0, both, 0)

    assert at("np.log", f) in alarm(run(f), X)


def test_strict_reports_where_a_zero_won(run):
    def f(x):
        root = np.sqrt(x)
        return np.sum(np.where(x > 0, root, 0))

    with nts.detect_nan():
        run(nts.grad(f))(np.zeros(3))
    with nts.detect_nan(strict=True):
        run(nts.grad(f))(np.ones(3))
    message = alarm(run(nts.grad(f)), np.zeros(3), strict=True)
    assert "(sqrt_grad) let a zero win over an infinity or a NaN in the backward pass" in message
    assert at("np.sqrt", f) in message


def test_a_nan_from_outside_is_told_apart(run):
    assert "M_EXP (exp) was given a NaN from outside" in alarm(run(np.exp), [np.nan, 1.0])
    broken = nts.custom_vjp(lambda x: x)
    broken.defvjp(lambda x: (x, None), lambda *_: (np.nan,))
    assert "a NaN came from outside" in alarm(run(nts.grad(broken)), 1.0)


def test_an_alarm_leaves_the_model_as_it_was(run):
    model = nn.Sequential(nn.Linear(3, 1))
    optimizer = nts.optim.SGD(model.parameters(), lr=0.1)

    @run
    def step(x):
        optimizer.zero_grad()
        model(x).sum().backward()
        optimizer.step()

    step(nts.tensor([X], "float32"))  # compiled before the block, and watched all the same
    before = model[0].weight.numpy()
    assert "of layer 0" in alarm(step, np.float32([[np.nan, 0, 0]]))
    assert_array_equal(model[0].weight.numpy(), before)
    with nts.detect_nan():
        step(nts.tensor([X], "float32"))
    assert_allclose(model[0].weight.numpy(), before - 0.1 * X, rtol=1e-6)


def test_watching_changes_no_random_draw(run):
    f = run(lambda x: nts.dropout(x) + nts.random.normal(size=3))
    nts.seed(1)
    expected = [f(X).numpy(), f(X).numpy()]
    nts.seed(1)
    with nts.detect_nan():
        assert_array_equal([f(X).numpy(), f(X).numpy()], expected)


def test_nothing_is_watched_after_the_block(run):
    alarm(f := run(logarithm), X)
    assert np.isnan(f(nts.tensor(X)).item())


def test_a_nan_in_a_loop_names_its_pass(run):
    def f(x):
        def step(c, y):
            root = np.sqrt(c - y)
            return c + 0 * y, root

        return nts.scan(step, x, np.arange(5.0))[1].sum()

    assert "in pass 3 of a loop" in (message := alarm(run(f), 2.5))
    assert at("np.sqrt", f) in message
    slope = run(nts.grad(lambda x: nts.fori_loop(0, 3, lambda i, c: c * np.cos(np.sqrt(x - i)), x)))
    assert "in pass 2 of a loop" in (message := alarm(slope, 2.0))
    assert "backward" in message
