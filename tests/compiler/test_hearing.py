"""While it traces, `jit` hears all of the user's code, and little of the engine's."""

import gc
import sys
import types

import numpy as np
import pytest

import autograd_nts as nts
from autograd_nts.compiler.budget import NEW_OBJECTS
from autograd_nts.compiler.listening import Listener

X = np.array([1.0, 2.0, 3.0])
setting = types.SimpleNamespace(n=1)


class Operand:
    def __array__(self, dtype=None, copy=None):
        return np.full(3, float(setting.n))


class Index:
    def __index__(self):
        return setting.n


class Scaled(nts.Tensor):
    shape = property(lambda _: (3 * setting.n,))


scaling = nts.custom_vjp(lambda x: x)
scaling.defvjp(lambda x: (x, None), lambda _, dy: (dy * setting.n,))


def hooked(x):
    (y := x * 1).register_hook(lambda dy: dy * setting.n)
    return y.sum()


def written(x):
    y = x * 1
    y[Index()] = 0
    return y


def in_a_loop(x):
    return nts.scan(lambda y, _: (scaling(y), None), x, length=2)[0].sum()


CALLED_BY_THE_ENGINE = {
    "operand": lambda x: x * Operand(),
    "of a ufunc": lambda x: np.add(x, Operand()),
    "in a list": lambda x: nts.stack([x, Operand()]),
    "index": lambda x: x[Index()],
    "bound": lambda x: x[Index() :],
    "write": written,
    "keyword": lambda x: nts.clip(x * 0, min=Operand()),
    "subclass": lambda x: x * nts.shape(Scaled(x._value))[0],
    "function": lambda x: np.apply_along_axis(lambda row: row * setting.n, 0, x),
    "rule": nts.grad(lambda x: scaling(x).sum()),
    "rule, forward": lambda x: nts.jvp(scaling, (x,), (x,))[1],
    "rule in a loop": nts.grad(in_a_loop),
    "rule in a branch": nts.grad(lambda x: nts.cond(x[0] > 0, scaling, np.sin, x).sum()),
    "rule in a batch": lambda x: nts.vmap(nts.grad(in_a_loop))(x),
    "rule in a loop, forward": lambda x: nts.jvp(in_a_loop, (x,), (x,))[1],
    "hook": nts.grad(hooked),
}


@pytest.mark.parametrize("kind", CALLED_BY_THE_ENGINE)
def test_code_that_the_engine_calls_is_followed(kind, monkeypatch):
    f, found = CALLED_BY_THE_ENGINE[kind], []
    compiled = nts.jit(f, strict=True)
    for n in (1, 2):
        monkeypatch.setattr(setting, "n", n)
        found.append(compiled(X).tolist())
        assert found[-1] == f(nts.tensor(X)).tolist()
    assert found[0] != found[1]


def test_a_rule_in_a_loop_may_count():
    def bwd(_, dy):
        s.calls += 1
        return (dy * s.calls,)

    def history(run):
        s.calls, f = 0, run(nts.grad(lambda x: nts.fori_loop(0, 2, lambda _, y: rule(y), x)))
        return [f(1.0).item() for _ in range(4)]

    s, rule = types.SimpleNamespace(), nts.custom_vjp(lambda x: x)
    rule.defvjp(lambda x: (x, None), bwd)
    with pytest.warns(RuntimeWarning, match="rule has effects"):
        assert history(nts.jit) == history(lambda f: f)


def test_code_after_a_failed_operator_is_followed(monkeypatch):
    def n():
        return setting.n

    @nts.jit(strict=True)
    def f(x):
        try:
            return x @ np.ones(2)
        except ValueError:
            return x * n()

    f(X), monkeypatch.setattr(setting, "n", 2)
    assert f(X).tolist() == [2, 4, 6]


@pytest.mark.skipif(sys.gettrace() is not None, reason="the hook does not pause under a debugger")
def test_an_operator_and_its_gradient_make_few_events(monkeypatch):
    def events(passes):
        def f(x):
            for n in range(passes):
                x = np.sin(x) * x[n % 3]
            return x.sum()

        heard.clear()
        nts.jit(nts.grad(f))(X)
        return len(heard)

    heard, hook = [], Listener._hook
    monkeypatch.setattr(Listener, "_hook", lambda *args: heard.append(1) or hook(*args))
    events(3)
    assert 0 < events(23) - events(3) < 20 * 3 * 25


def test_the_garbage_collector_is_set_back():
    before, during = gc.get_threshold(), []
    with pytest.raises(ZeroDivisionError):
        nts.jit(lambda: during.append(gc.get_threshold()[0]) or 1 / 0, assume_constant=[during])()
    assert (during, gc.get_threshold()) == ([NEW_OBJECTS], before)
