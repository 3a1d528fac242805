"""Shapes that keep changing, and long loops."""

import warnings

import numpy as np
import pytest

import autograd_nts as nts
from autograd_nts.compiler import budget, jit

pytestmark = pytest.mark.filterwarnings("ignore:jit has traced")


@pytest.fixture
def counted(monkeypatch):
    """A compiled function, and how each of the calls that reached its Python came there.

    On its clock, a trace takes as long as two plain calls.
    """
    ways, clock = [], [0]
    for module in (budget, jit):
        monkeypatch.setattr(module, "perf_counter", lambda: clock[0])

    @nts.jit(assume_constant=[ways, clock])
    def f(x, n):
        ways.append("traced" if "traced" in repr(x) else "plain")
        clock[0] += 2 if ways[0] == "traced" else 1
        return x * n

    def call(n):
        ways.clear()
        assert f(np.ones(()), n).item() == n
        return ways[0] if ways else "compiled"

    return call


def test_after_the_first_few_a_signature_is_traced_when_it_keeps_returning(counted):
    assert [counted(n) for n in range(20)] == ["traced"] * 10 + ["plain"] * 10
    assert [counted(15) for _ in range(4)] == ["plain", "plain", "traced", "compiled"]
    assert counted(0) == "compiled"


def test_a_cycle_that_is_too_long_to_keep_pushes_nothing_out(counted, monkeypatch):
    monkeypatch.setattr(jit, "MOST_TRACES", 12)
    rounds = [[counted(n) for n in range(16)] for _ in range(9)]
    assert all(each == ["compiled"] * 12 + ["plain"] * 4 for each in rounds[4:])
    assert [counted(99) for _ in range(5)] == [*["plain"] * 3, "traced", "compiled"]


def test_fewer_traces_are_free_where_each_compiles_a_loop(capsys):
    @nts.jit
    def total(xs):
        print(repr(xs))
        return nts.scan(lambda total, x: (total + x, None), 0.0, xs)[0]

    assert [total(np.ones(n)).item() for n in range(1, 8)] == [*range(1, 8)]
    assert capsys.readouterr().out.count("traced") == 5


def test_strict_always_traces():
    f = nts.jit(lambda x, n: repr(x), strict=True)
    assert all("traced" in f(1.0, n) for n in range(15))


def test_a_plain_call_changes_an_array_in_place():
    @nts.jit
    def f(x, n):
        x += n

    total = np.zeros(2)
    for n in range(15):
        f(total, n)
    assert total.tolist() == [105, 105]


def test_a_long_loop_points_to_scan_and_a_deep_network_does_not():
    def loop(x):
        for _ in range(1100):
            x = np.sin(x) + 1
        return x.shape

    def deep(x):
        for w in weights:
            x = np.tanh(x * w) + x
        return x.shape

    weights = [nts.ones(()) for _ in range(700)]
    with pytest.warns(RuntimeWarning, match=r"(?s)nts\.scan.*np\.sin\(x\)") as caught:
        f = nts.jit(loop)
        f(1.0), f(np.ones(2))
    assert len(caught) == 1
    with warnings.catch_warnings(action="error"):
        nts.jit(deep)(1.0)
