"""A Python loop that `jit` makes a loop again gives what it gives eagerly."""

import random

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_nts as nts
from autograd_nts.core import rolling

from ..sweeps import EVERYTHING

pytestmark = pytest.mark.filterwarnings("ignore:.*nts.scan")
DATA = np.random.default_rng(0).uniform(0.5, 1.5, size=(40, 3))
# Statements of a pass. `a` and `b` are numbers, `v` is a vector, and `past` a list of numbers.
STATEMENTS = [
    "a = np.sin(a) + x[0] * b",
    "a, b = b, np.tanh(a - b)",
    "b = b * 0.5 + float(DATA[i, 0]) * x[1]",
    "a = a * 0.3 + x[i % 6]",
    "a = np.cos(a + x[-1 - i % 5])",
    "v = np.tanh(v * a + x[3:])",
    "v = v * 0.5 + DATA[i] * b",
    "v = np.sin(v + x[i % 3 : i % 3 + 3])",
    "v = np.linalg.solve(np.eye(3) * 4 + np.outer(v, v), v + x[:3])",
    "v[i % 3] = v[(i + 1) % 3] * 0.5 + a",
    "table[i] = v * b",
    "table[i, 1] += np.sin(a)",
    "table[i][1:] = table[i - 1][:2] * 0.5 + b",
    "a = np.tanh(a + table[i - 2].sum())",
    "past.append(a * x[2])",
    "b = np.sin(b + past[-1])",
    "b = np.sin(b + past[-2] * past[-3])",
    "b = np.sin(b + past[-6])",
    "a = np.sin(a + past[len(past) // 2])",
    "a = a * 0.5 + np.where(b > 0, b, x[4] * b * b)",
    "a = np.sin(a * i)",
    "b = np.cos(b) if i % 2 else b * x[5]",
    "a = a + x[0] if i == 9 else a",
    "for j in range(3): a = np.sin(a + v[j])",
    "for j in range(5): b = np.tanh(b * x[j] + 0.1 * j)",
    "b = b - 0.1 * nts.grad(lambda t: np.sin(t * a) * x[1])(b)",
    "v = np.sin(v + np.eye(3) @ pieces[i])",
    "a = a * 0.5 + (v * pieces[-i]).sum()",
    "count = count + (a > b)",
]


def program(seed):
    choose = random.Random(seed)
    lines = ["a, b, v, table = x[0], x[1], x[:3] * 1, np.zeros((40, 3)) * x[0]"]
    lines += ["past, count = [x[n] for n in range(6)], 0"]
    lines += ["pieces = np.split(np.sin(np.outer(DATA[:24, 0], x[:3]).ravel()), 24)"]
    for _ in range(choose.randint(1, 2)):
        lines += [f"for i in range({choose.randint(14, 24)}):"]
        lines += ["    " + each for each in choose.sample(STATEMENTS, choose.randint(1, 4))]
    lines += ["rest = sum(past[::3]) + count * x[0] + np.sin(np.stack(past)).sum()"]
    lines += ["return a * b + (v * v).sum() + (table * DATA).sum() + rest"]
    source, names = "def f(x):\n    " + "\n    ".join(lines), {"np": np, "nts": nts, "DATA": DATA}
    exec(source, names)
    return names["f"]


@pytest.fixture
def loops(monkeypatch):
    """The passes of each loop that is found, with short ones let in."""
    found, scan = [], rolling._Body.scan
    monkeypatch.setattr(rolling, "LEAST_INSTRUCTIONS", 40)
    monkeypatch.setattr(rolling, "LEAST_PASSES", 4)
    monkeypatch.setattr(rolling._Body, "scan", lambda x: found.append(x.run.passes) or scan(x))
    return found


def curvature(f):
    return lambda x: nts.jvp(nts.grad(f), (x,), (np.arange(6.0),))[1]


def batch(f):
    return lambda x: nts.vmap(nts.grad(f))(np.stack([x, -x]))


def twice(f):
    return nts.grad(lambda x: (nts.grad(f)(x) ** 2).sum())


@pytest.mark.parametrize("seed", range(400 if EVERYTHING else 10))
def test_random_loops(loops, seed):
    transform = [nts.grad, curvature, batch, twice, lambda f: f][seed % 5]
    f, x = transform(program(seed)), np.random.default_rng(seed).uniform(-1, 1, 6)
    expected = np.asarray(f(nts.tensor(x)))
    assert_allclose(nts.jit(f)(x), expected, rtol=1e-7, atol=1e-9 * np.abs(expected).max())


def test_the_loop_that_is_compiled_does_not_grow_with_the_passes(loops):
    def fill(x):
        y = np.zeros_like(x)
        for i in range(1, len(x)):
            y[i] = y[i - 1] * 0.5 + x[i]
        return y[-1]

    gradient = nts.jit(nts.grad(fill))(np.ones(60))
    assert_allclose(gradient, [0, *0.5 ** np.arange(58.0, -1, -1)])
    assert loops and min(loops) > 50


def test_a_zero_still_hides_an_infinite_slope(loops):
    def f(x):
        total = 0.0
        for i in range(30):
            total = total + np.where(x[i] > 0, np.sqrt(x[i]), 0)
        return total

    x = np.arange(30.0) % 2 * 4
    assert_allclose(nts.jit(nts.grad(f))(x), x / 16)
    assert loops


def test_state_and_draws_advance_in_every_pass(loops):
    def train(compile):
        nts.random.seed(0)
        w = nts.tensor(np.ones(3), requires_grad=True)
        optimizer = nts.optim.SGD([w], lr=0.05, momentum=0.5)

        def steps():
            for _ in range(20):
                optimizer.zero_grad()
                ((w - nts.random.normal(size=3)) ** 2).sum().backward()
                optimizer.step()

        steps = compile(steps)
        steps(), steps(), steps()
        return w.numpy()

    assert_allclose(train(nts.jit), train(lambda f: f))
    assert loops


def test_a_failure_names_the_line(loops):
    def f(x, places):
        total = 0.0
        for i in range(30):
            total = total + x[places[i]]  # here
        return total

    with pytest.raises(IndexError, match=r"(?s)index 29 .*# here"):
        nts.jit(f)(np.ones(29), np.arange(30))
    assert loops


def test_detect_nan_names_the_line(loops):
    def f(x):
        for _ in range(30):
            x = np.log(x) + 0.9  # here
        return x

    with nts.detect_nan(), pytest.raises(FloatingPointError, match=r"(?s)log.*# here"):
        nts.jit(f)(np.ones(2))
    assert loops
