"""A compiled function gives what the plain one gives, and leaves the same state."""

import collections
import contextlib
import copy
import cProfile
import dataclasses
import datetime
import enum
import functools
import gc
import importlib
import io
import itertools
import logging
import math
import os
import queue
import random
import statistics
import sys
import threading
import time
import types
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.fft
import scipy.integrate
import scipy.interpolate
import scipy.linalg
import scipy.optimize
import scipy.sparse
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose

import autograd_nts as nts
from autograd_nts.core.trees import map_leaves

X = np.array([1.0, 2.0])


def numbers(tree):
    return map_leaves(lambda x: x.tolist() if hasattr(x, "tolist") else x, tree)


def state():
    return types.SimpleNamespace(
        t=0,
        count=0,
        total=nts.zeros(()),
        h=nts.zeros(2),
        pair=(nts.zeros(2), nts.ones(2)),
        last=None,
        history=[],
        table={},
        array=np.zeros(2),
        seen=set(),
        recent=collections.deque(maxlen=2),
        counter=itertools.count(1),
        batches=(n * n for n in range(99)),
        items=iter(range(99)),
        rng=np.random.default_rng(0),
        text=io.StringIO("123456789"),
        queue=queue.SimpleQueue(),
    )


def history_of(run, f, calls=5):
    """All results and, after each call, all state that can be compared."""
    s = state()
    g, found = run(lambda x: f(s, x)), []
    for n in range(calls):
        found.append(numbers(g(nts.tensor(X + n))))
        shown = {k: x for k, x in vars(s).items() if k in [*vars(state())][:9] or k[:3] == "new"}
        found.append((numbers(shown), {*s.seen}, numbers([*s.recent]), s.queue.qsize()))
    return found, next(s.counter), next(s.batches), next(s.items), s.rng.random(), s.text.tell()


def two_lines(s, x):
    t = s.t + 1
    s.t = t
    return x * t


def only_kept(s, x):
    s.total += x.sum()
    s.count += 2


def in_an_array(s, x):
    s.array[0] += 1
    return x * s.array


def looping(s, x):
    for n in s.items:
        return x * n


def tensors_and_counter(s, x):
    s.t += 1
    s.h = s.h + x * s.t
    s.history.append(s.h)
    s.h[0] = 7
    return s.h * 1


def keyed(s, x):
    s.table[len(s.table)] = x * 2


IMPURE = {
    r"s\.t": two_lines,
    r"s\.count": only_kept,
    r"s\.array": in_an_array,
    r"s\.items": looping,
    r"s\.(t|history)": tensors_and_counter,
    r"s\.table": keyed,
    r"s\.history": lambda s, x: s.history.append(1) or x * len(s.history),
    r"s\.(history)": lambda s, x: s.history.append(x.sum()),
    r"s\.seen": lambda s, x: s.seen.add(len(s.seen)),
    r"s\.recent": lambda s, x: s.recent.append(x * 3) or sum(s.recent),
    r"s\.counter": lambda s, x: x * next(s.counter),
    r"s\.batches": lambda s, x: x * next(s.batches),
    r"s\.rng": lambda s, x: x * s.rng.random(),
    r"s\.text": lambda s, x: x * int(s.text.read(1)),
    "SimpleQueue": lambda s, x: s.queue.put(x.shape),
    r"s\.\w": lambda s, x: setattr(s, "t"[:1], getattr(s, "tt"[:1]) + 1) or x * s.t,
}


@pytest.mark.parametrize("culprit", IMPURE)
def test_what_no_trace_can_repeat_runs_plainly_with_one_warning(culprit):
    f = IMPURE[culprit]
    with pytest.warns(RuntimeWarning, match=rf"(?s)plainly.*{culprit}.*at test_same") as caught:
        assert history_of(nts.jit, f) == history_of(lambda g: g, f)
    assert len(caught) == 1
    with pytest.raises(RuntimeError, match=culprit):
        history_of(nts.jit(strict=True), f)


def test_an_object_of_any_class_may_be_returned():
    f = nts.jit(lambda x: types.SimpleNamespace(y=x * 2))
    with pytest.warns(RuntimeWarning, match="returns a new SimpleNamespace"):
        assert [f(X * n).y.tolist() for n in (1, 2, 3)] == [[2, 4], [4, 8], [6, 12]]


def test_the_warning_names_the_line_that_assigns():
    with pytest.warns(RuntimeWarning, match=r"in a tensor(.|\n)*: s\.t = t$") as caught:
        history_of(nts.jit, two_lines)
    assert caught[0].lineno == two_lines.__code__.co_firstlineno + 2


def test_the_warning_names_the_line_that_assigns_an_item():
    def counting(s, x):
        own = s.table
        own["step"] = own.get("step", 0) + 1

    with pytest.warns(RuntimeWarning, match=r"(?s)s\.table\['step'\].*: own\[.step.\] ="):
        history_of(nts.jit, counting)


def moving(s, x):
    s.h = 0.5 * s.h + x


def shifting(s, x):
    s.last, s.h = s.h, s.h + x
    return s.last * s.h


def paired(s, x):
    a, b = s.pair
    s.pair = a + x, b * 2
    return a - b


def from_nothing(s, x):
    s.last = x if s.last is None else 0.5 * s.last + x
    s.table["sum"] = s.table.get("sum", 0) + x.sum()
    s.new = {"square": x * x}
    return s.last + 1


def one_under_two_names(s, x):
    s.h += 1
    s.h = s.last = s.h * x if s.last is None else s.h + s.last
    return s.h * 1


def descending(s, x):
    w = s.h.requires_grad_() if s.last is None else s.last
    np.sum((w - x) ** 2).backward()
    s.last = (w - 0.25 * w.grad).detach().requires_grad_()


def flag(s, x):
    if s.t == 0:
        s.t = 1
        return x
    return -x


@pytest.mark.parametrize(
    "f", [moving, shifting, paired, from_nothing, one_under_two_names, descending, flag]
)
def test_rebinding_and_setting_up_stay_compiled(f, capsys):
    def printing(s, x):
        print("ran")
        return f(s, x)

    with warnings.catch_warnings(action="error"):
        found = history_of(nts.jit, printing, calls=8)
    assert capsys.readouterr().out.count("ran") <= 2
    assert found == history_of(lambda g: g, f, calls=8)


def test_a_view_may_pass_from_one_variable_to_another():
    def f(s, x):
        s.pair = s.h + x, s.h
        s.h = s.pair[0][::-1]

    assert history_of(nts.jit(strict=True), f, calls=8) == history_of(lambda g: g, f, calls=8)


def test_a_variable_that_is_rebound_is_followed_without_a_new_trace(capsys):
    ema, old = nts.zeros(2), []

    @nts.jit(strict=True)
    def update(x):
        nonlocal ema
        print("traced")
        ema = 0.5 * ema + x

    read = nts.jit(lambda: print("traced") or ema.sum(), strict=True)
    for expected in (3, 4.5, 5.25):
        old.append(ema)
        update(X)
        assert read().item() == expected
    ema = nts.ones(2)
    update(X)
    assert (ema.tolist(), numbers(old)) == ([1.5, 2.5], [[0, 0], [1, 2], [1.5, 3]])
    assert capsys.readouterr().out.count("traced") == 2


def test_a_buffer_may_be_replaced_again_and_again(capsys):
    s = state()
    f = nts.jit(lambda x: print("traced") or s.h.__iadd__(x).sum(), strict=True)
    for n in range(5):
        s.h = nts.full(2, float(n))
        assert (f(X).item(), s.h.tolist()) == (2 * n + 3, [n + 1, n + 2])
    assert capsys.readouterr().out.count("traced") == 2


def test_a_layer_keeps_its_state_and_its_gradient(capsys):
    class Cell(nts.nn.Module):
        def __init__(self):
            super().__init__()
            self.w, self.h = nts.nn.Parameter(2.0), nts.ones(())

        def forward(self, x):
            print("traced")
            self.h = self.w * self.h + x
            return self.h

    cell = Cell()
    compiled = nts.jit(cell, strict=True)
    for _ in range(3):
        compiled(1.0)
    cell.h.backward()  # of w³ + w² + w + 1
    assert (cell.h.item(), cell.w.grad.item()) == (15, 17)
    capsys.readouterr()
    cell.h = nts.zeros(())
    assert compiled(1.0).item() == 1 and not capsys.readouterr().out


@dataclasses.dataclass
class Box:
    t: object
    w: object


@pytest.mark.filterwarnings("ignore:jit runs")
@pytest.mark.parametrize("start", [0, 0.0, nts.zeros(())], ids=["int", "float", "tensor"])
@pytest.mark.parametrize("weight", [X, nts.tensor(X)], ids=["array", "tensor"])
def test_changes_to_the_containers_among_the_arguments_reach_the_caller(start, weight):
    @nts.jit
    def f(state, box, log, out):
        state["t"] = state["t"] + 1
        box.t = box.t + 2
        out["y"] = state["w"] * state["t"] + box.w * box.t
        if log is not None:
            log.append(out["y"].sum())

    for log in (None, []):
        state, box, outs = {"t": start, "w": weight}, Box(start, weight), [{} for _ in range(4)]
        for out in outs:
            f(state, box, log, out)
        assert (state["t"], box.t, type(box.t) is type(start)) == (
            4,
            8,
            type(start) is not nts.Tensor,
        )
        assert state["w"] is weight and box.w is weight
        assert [out["y"].tolist() for out in outs] == [[3 * n, 6 * n] for n in (1, 2, 3, 4)]
        assert log is None or numbers(log) == [9, 18, 27, 36]


@pytest.mark.filterwarnings("ignore:jit runs")
def test_a_container_may_be_an_argument_and_closed_over_too():
    params = {"w": nts.ones(2)}

    @nts.jit
    def f(given):
        params["w"] = params["w"] * 2
        return given["w"].sum()

    assert [f(params).item() for _ in range(3)] == [4, 8, 16]


def test_a_tensor_argument_keeps_its_identity():
    a, b, c = (nts.ones(()) for _ in range(3))
    rates = {a: 2.0, b: 3.0}
    by_key = nts.jit(lambda p: p * rates.get(p, 5.0), strict=True)
    by_is = nts.jit(lambda p: p * (7 if p is a else 1), strict=True)
    assert [by_key(x).item() for x in (c, a, b, c, a)] == [5, 2, 3, 5, 2]
    assert [by_is(x).item() for x in (c, a, b, a)] == [1, 7, 1, 7]


def test_an_argument_may_come_from_a_list_that_the_function_names(capsys):
    data = [nts.full(2, float(n)) for n in range(20)]
    f = nts.jit(lambda x: print("traced") or x.sum() / len(data), strict=True)
    assert_allclose([f(x).item() for x in data], np.arange(20) / 10)
    assert capsys.readouterr().out.count("traced") == 2


@pytest.mark.parametrize("fails", ["while tracing", "while running"])
def test_a_call_that_raises_changes_nothing(fails):
    s = state()
    before = s.h

    @nts.jit
    def f(i):
        s.h = s.h + 1
        s.t += 1
        s.history.append(s.h)
        s.array[0] = s.rng.random()
        return s.h[i] if fails == "while running" else s.h[9]

    with pytest.raises(IndexError):
        f(np.int64(9))
    assert s.h is before and (s.t, s.history, s.array.any()) == (0, [], False)
    assert s.rng.random() == state().rng.random()


def test_graph_leaves_the_state_alone():
    s = state()
    graph = nts.jit(lambda x: tensors_and_counter(s, x)).graph(X)
    assert len(graph) and (s.t, s.history, s.h.tolist()) == (0, [], [0, 0])


# What the function reads


def test_another_packages_object_is_followed():
    p, spline = np.polynomial.Polynomial([1.0, 2]), scipy.interpolate.CubicSpline([0, 1], [0, 1])
    matrix = scipy.sparse.csr_array(np.eye(2))
    f = nts.jit(lambda x: np.sum(x @ matrix) * p(2.0) * spline(1.0), strict=True)
    assert f(X).item() == 15
    p.coef[1] = 3
    assert f(X).item() == 21
    p.coef = np.array([2.0])
    assert f(X).item() == 6
    spline.c *= 2
    assert f(X).item() == 12
    matrix.data[0] = 4
    assert f(X).item() == 24


@pytest.mark.parametrize(
    "read",
    [
        lambda: os.environ.get("SCALE", "1"),
        lambda: os.getenv("SCALE", "1"),
        lambda: dict(os.environ).get("SCALE", "1"),
        lambda: os.environ["SCALE"] if "SCALE" in os.environ else 1,  # noqa: SIM401
    ],
)
def test_the_environment_is_followed(read, monkeypatch):
    monkeypatch.delenv("SCALE", raising=False)
    f = nts.jit(lambda x: x * float(read()), strict=True)
    assert f(1.0).item() == 1
    for scale in (2, 3):
        monkeypatch.setenv("SCALE", str(scale))
        assert f(1.0).item() == scale


def test_names_and_code_may_come_later():
    cfg = types.SimpleNamespace(NULL_WEIGHT=1.0, unguessable=1.0)
    scope = {"cfg": cfg}
    source = (
        "class Scale:\n def __mul__(self, x): return x\n"
        "scale = Scale()\n"
        "def helper(k=1.0): return k\n"
        "def f(x):\n"
        " name = ''.join(reversed('elbasseugnu'))\n"
        " return scale * x * abs(cfg.NULL_WEIGHT) * getattr(cfg, name) * helper()"
    )
    exec(source, scope)
    changes = [
        lambda: setattr(cfg, "NULL_WEIGHT", 2.0),
        lambda: setattr(cfg, "unguessable", 2.0),
        lambda: scope.update(abs=lambda x: 2 * x),
        lambda: setattr(scope["Scale"], "__mul__", lambda _, x: 2 * x),
        lambda: setattr(scope["helper"], "__defaults__", (2.0,)),
        lambda: setattr(scope["helper"], "__code__", (lambda k: 2 * k).__code__),
    ]
    f = nts.jit(scope["f"], strict=True)
    for n, change in enumerate(changes):
        assert f(1.0).item() == f(1.0).item() == 2**n
        change()
    assert f(1.0).item() == 64


def test_an_installed_packages_variables_are_followed(tmp_path, monkeypatch):
    (tmp_path / "some_package.py").write_text("SCALE = 2\ndef scale():\n    return SCALE\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "some_package", raising=False)
    f = nts.jit(lambda x: x * importlib.import_module("some_package").scale(), strict=True)
    assert f(1.0).item() == 2
    sys.modules["some_package"].SCALE = 3
    assert f(1.0).item() == 3


def test_a_cache_is_followed():
    scale, local = [2.0], threading.local()
    local.k = 1

    @functools.cache
    def table(n):
        return nts.ones(n) * scale[0]

    f = nts.jit(lambda x: np.sum(x * table(2)) * local.k, strict=True)
    assert [f(X).item() for _ in range(3)] == [6] * 3
    scale[0] = 3.0
    assert f(X).item() == 6
    table.cache_clear()
    table(2)
    assert f(X).item() == 9
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(lambda: setattr(local, "k", 2) or f(X).item()).result() == 18


OUTSIDE = {
    "open": lambda path: float(path.read_text()),
    "loadtxt": lambda path: np.loadtxt(path),
    "fromfile": lambda path: np.fromfile(path, sep=" ")[0],
    "read_csv": lambda path: pd.read_csv(path, header=None).iloc[0, 0],
    "stat": lambda path: os.path.getsize(path),
    "thread": lambda path: ThreadPoolExecutor(1).submit(os.path.getsize, path).result(),
}


@pytest.mark.parametrize("way", OUTSIDE)
def test_a_file_is_read_at_every_call(way, tmp_path):
    path, read = tmp_path / "scale", OUTSIDE[way]
    f = nts.jit(lambda x: x * read(path))
    with pytest.warns(RuntimeWarning, match="plainly"):
        for n in range(1, 5):
            path.write_text(str(n).zfill(n))
            assert f(1.0).item() == n


def test_a_checkpoint_is_read_and_written_at_every_call(tmp_path):
    path = tmp_path / "state.safetensors"
    nts.save({"x": nts.zeros(2)}, path)
    add = nts.jit(lambda x: nts.save({"x": nts.load(path)["x"] + x}, path))
    read = nts.jit(nts.vmap(lambda x: x * nts.load(path)["x"][0]))
    with pytest.warns(RuntimeWarning, match="because it reads a file"):
        for n in range(1, 5):
            add(X)
            assert read(X).tolist() == [n, 2 * n]


class One:
    v = 1


class Two:
    v = 2


def with_other():
    (s := One()).other = 0
    return s


# What is made, how it gives 1, and a change after which it gives 2.
UNUSUAL = {
    "class": (One, lambda s: s.v, lambda s: setattr(s, "__class__", Two)),
    "dict": (One, lambda s: s.v, lambda s: setattr(s, "__dict__", {"v": 2})),
    "exchange": (with_other, lambda s: s.v, lambda s: (delattr(s, "other"), setattr(s, "v", 2))),
    "local": (threading.local, lambda s: getattr(s, "v", 1), lambda s: setattr(s, "v", 2)),
    "record": (lambda: np.ones(1, [("v", "f8")])[0], lambda s: s["v"], lambda s: s.base.fill(2)),
    "name": (lambda: pd.Series(X, name=1), lambda s: s.name, lambda s: setattr(s, "name", 2)),
    "attrs": (lambda: pd.Series(X), lambda s: s.attrs.get("v", 1), lambda s: s.attrs.update(v=2)),
}


@pytest.mark.parametrize("kind", UNUSUAL)
def test_an_unusual_change_is_followed(kind):
    make, read, change = UNUSUAL[kind]
    s = make()
    f = nts.jit(lambda x: x * read(s), strict=True)
    assert [f(1.0).item() for _ in range(3)] == [1, 1, 1]
    change(s)
    assert f(1.0).item() == 2


def test_a_variable_among_the_builtins_is_followed(monkeypatch):
    f = nts.jit(eval("lambda x: x * SOME_SCALE", {}), strict=True)
    for n in (1, 2):
        monkeypatch.setattr("builtins.SOME_SCALE", n, raising=False)
        assert f(1.0).item() == n


CLOCK = functools.partial(time.perf_counter_ns)


@pytest.mark.parametrize(
    "now",
    [
        lambda: time.perf_counter_ns(),
        lambda: CLOCK(),
        lambda: datetime.datetime.now().microsecond,
        lambda: pd.Timestamp.now().microsecond,
    ],
)
def test_the_clock_is_read_at_every_call(now):
    f = nts.jit(lambda x: x * now())
    with pytest.warns(RuntimeWarning, match="plainly"):
        assert len({f(1.0).item() for _ in range(4)}) == 4


@pytest.mark.filterwarnings("ignore:jit runs")
@pytest.mark.parametrize("module", [np.random, random])
def test_seeding_inside_happens_at_every_call(module):
    def f(x):
        module.seed(3)
        return x * module.random()

    expected, compiled = (f(1.0), module.random()), nts.jit(f)
    for _ in range(4):
        f(1.0)
        compiled(1.0)
        module.random()
        assert (compiled(1.0).item(), module.random()) == expected


@pytest.mark.filterwarnings("ignore:jit runs")
def test_batches_rates_and_layers_may_be_made_inside():
    def losses(run):
        nts.seed(0)
        rows = nts.data.batches(np.arange(12.0), batch_size=2)
        batches, w = itertools.chain(rows, rows), nts.nn.Parameter(1.0)
        optimizer = nts.optim.SGD([w], lr=0.5)

        @run
        def step():
            noise = nts.random.normal()
            optimizer.zero_grad()
            (w * (next(batches).sum() + noise)).backward()
            optimizer.step()
            optimizer.lr /= 2
            return w * nts.nn.Linear(1, 1).weight.detach().sum()

        return [step().item() for _ in range(8)], optimizer.lr

    found, expected = losses(nts.jit), losses(lambda f: f)
    assert_allclose(found[0], expected[0], rtol=1e-6)
    assert found[1] == expected[1] == 2**-9


@pytest.mark.filterwarnings("ignore:jit runs")
def test_a_parameter_that_is_made_on_first_use_gets_its_gradient():
    s = state()

    @nts.jit
    def f(x):
        if s.last is None:
            s.last = nts.nn.Parameter(np.ones(2))
        return np.sum(s.last * x)

    for n in (1, 2, 3):
        f(X).backward()
        assert s.last.grad.tolist() == [n, 2 * n]


def test_assume_constant_skips_the_watch():
    table, calls = np.ones(2), itertools.count()
    f = nts.jit(
        lambda x: x * table * (next(calls) + 1) + 0 * time.time(),
        strict=True,
        assume_constant=[table, calls, time.time],
    )
    assert f(X).tolist() == [1, 2]
    table[0] = 5
    assert f(X).tolist() == [1, 2]
    assert nts.jit(lambda x: f(x), strict=True)(X).tolist() == [10, 4]
    with pytest.raises(TypeError, match=r"\[x\]"):
        nts.jit(np.sin, assume_constant=table)


# Ordinary programs


class Colour(enum.Enum):
    RED = 2


@dataclasses.dataclass(frozen=True)
class Settings:
    scale: float = 2.0
    colour: Colour = Colour.RED


@functools.lru_cache(8)
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


@contextlib.contextmanager
def block():
    yield 2


@functools.singledispatch
def two(_):
    return 2


SETTINGS, LOG, LOCK = Settings(), logging.getLogger(__name__), threading.Lock()
SPLINE = scipy.interpolate.CubicSpline([0, 1, 2, 3], [0, 1, 4, 9])
LINE = scipy.interpolate.interp1d([0, 1], [0, 4])
LAW, FRAME = scipy.stats.norm(1, 2), pd.DataFrame({"a": [1.0, 3.0]})
Pair = collections.namedtuple("Pair", "a b")


def within(manager):
    with manager as given:
        return given if given == 2 else 2


ORDINARY = {
    "math": lambda: math.sqrt(math.pi) + statistics.mean([1, 2]),
    "numpy": lambda: np.linalg.inv(np.eye(2) * 2).sum() + np.fft.fft(X).real[0] + np.pad(X, 1)[1],
    "polynomials": lambda: np.polynomial.legendre.leggauss(3)[1][0] + np.poly1d([1, 2])(3),
    "special": lambda: (
        scipy.special.gamma(2.5) + scipy.special.logsumexp(X) + scipy.special.comb(4, 2)
    ),
    "linalg": lambda: scipy.linalg.expm(np.eye(2))[0, 0] + scipy.linalg.solve(np.eye(2), X)[0],
    "stats": lambda: scipy.stats.t.ppf(0.9, 3) + LAW.cdf(0.5),
    "fft": lambda: scipy.fft.dct(X)[0],
    "quad": lambda: scipy.integrate.quad(lambda t: t, 0, 1)[0],
    "brentq": lambda: scipy.optimize.brentq(lambda t: t - 0.5, 0, 1),
    "spline": lambda: SPLINE(1.5) + SPLINE.derivative()(1.0) + LINE(0.5),
    "pandas": lambda: FRAME["a"].mean() + FRAME.to_numpy().sum(),
    "enum": lambda: Colour.RED.value * (SETTINGS.colour is Colour.RED) * Colour(2).value,
    "dataclass": lambda: dataclasses.replace(SETTINGS, scale=3.0).scale + Settings().scale,
    "asdict": lambda: dataclasses.asdict(SETTINGS)["scale"] + copy.deepcopy(SETTINGS).scale,
    "itertools": lambda: sum(a * b for a, b in itertools.product(range(3), itertools.repeat(2, 2))),
    "collections": lambda: collections.Counter("aab")["a"] + Pair(1, 2).b,
    "cache": lambda: fibonacci(12) + two(1),
    "logging": lambda: LOG.error("traced %s", X) or print(X, file=sys.stderr) or 2,
    "warning": lambda: warnings.warn("traced", DeprecationWarning, 1) or 2,
    "blocks": lambda: within(block()) + within(np.errstate(all="ignore")) + within(LOCK),
    "generator": lambda: np.random.default_rng(0).normal() + random.Random(0).random(),
    "legacy": lambda: np.random.RandomState(0).rand() + scipy.stats.norm.rvs(random_state=0),
    "text": lambda: len(f"{SETTINGS} {X} {Path('a') / 'b'}".split()),
}


@pytest.mark.filterwarnings("ignore:traced")
@pytest.mark.parametrize("kind", ORDINARY)
def test_an_ordinary_program_stays_compiled(kind):
    traces, constant = [], ORDINARY[kind]
    f = nts.jit(lambda x: traces.append(1) or x * constant(), strict=True, assume_constant=[traces])
    found = []
    for _ in range(4):
        found.append(f(1.0).item())
        np.random.rand(), LOG.debug("between")
    assert found == [constant()] * 4
    assert len(traces) <= 1 + (kind in ("cache", "asdict"))


def test_the_garbage_collector_is_no_part_of_the_function(monkeypatch):
    gc.callbacks.append(timing := lambda *_: time.time())
    monkeypatch.setattr("autograd_nts.compiler.budget.NEW_OBJECTS", 0)
    count = 20_000
    try:
        assert nts.jit(lambda x: x * len([[] for _ in range(count)]), strict=True)(1.0) == count
    finally:
        gc.callbacks.remove(timing)


def test_a_call_that_is_traced_for_once_has_the_same_gradients():
    log = []
    f = nts.jit(lambda x: log.append(1) or nts.grad(lambda x: np.nansum(x**2))(x))
    assert f(np.array([np.nan, 3])).tolist() == [0, 6]


def test_a_profiler_goes_on_after_a_trace():
    def after():
        pass

    with cProfile.Profile() as profiler:
        nts.jit(lambda x: x * 2, strict=True)(X)
        after()
    assert after.__code__ in [each.code for each in profiler.getstats()]


# Models and optimisers


class Momentum(nts.optim.Optimizer):
    def step(self):
        with nts.no_grad():
            for group in self.param_groups:
                for p in group["params"]:
                    own = self.state[p]
                    if not own:
                        own["step"], own["sum"] = nts.zeros(()), nts.zeros_like(p)
                    own["step"] += 1
                    own["sum"] = 0.5 * own["sum"] + p.grad
                    p -= group["lr"] * own["sum"] / own["step"]


def test_a_users_optimiser_makes_its_state_on_the_first_step(capsys):
    w, expected, total = nts.nn.Parameter(X), X, 0
    optimizer = Momentum([w], {"lr": 0.1})

    @nts.jit(strict=True)
    def step():
        print("traced")
        optimizer.zero_grad()
        np.sum(w * w).backward()
        optimizer.step()

    for n in range(1, 6):
        step()
        total = 0.5 * total + 2 * expected
        expected = expected - 0.1 * total / n
    assert_allclose(w.numpy(), expected)
    assert capsys.readouterr().out.count("traced") == 2


def test_a_compiled_model_is_still_the_model():
    model = nts.nn.Sequential(nts.nn.Linear(2, 2), nts.nn.Dropout(1.0))
    compiled, x = nts.jit(model), np.ones((1, 2), "f4")
    assert not compiled(x).any()
    assert compiled.eval() is compiled and not model.training and not compiled.training
    assert compiled(x).tolist() == model(x).tolist()
    assert [*map(id, compiled.parameters())] == [*map(id, model.parameters())]
    assert compiled[0] is model[0] and len(compiled) == 2 and nts.jit(model[0])
    assert compiled.state_dict().keys() == model.state_dict().keys()
    assert copy.deepcopy(compiled)(x).tolist() == model(x).tolist()
    outer = nts.nn.Sequential(compiled)
    assert [*outer.state_dict()] == ["0.0.weight", "0.0.bias"]
    assert not nts.jit(outer.train(), strict=True)(x).any()


def test_a_layers_setting_is_followed_when_it_changes_in_place():
    size = [1, 1]
    f = nts.jit(nts.nn.AdaptiveAvgPool2d(size), strict=True)
    assert f(np.ones((1, 1, 4, 4))).shape == (1, 1, 1, 1)
    size[0] = 2
    assert f(np.ones((1, 1, 4, 4))).shape == (1, 1, 2, 1)
