"""Compiled functions among threads, signals and processes."""

import contextlib
import gc
import io
import multiprocessing
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import autograd_nts as nts
from autograd_nts.core.hearing import ears
from autograd_nts.core.instruments import Instrument, using
from autograd_nts.core.levels import Level
from autograd_nts.core.locks import claims
from autograd_nts.core.mode import current
from autograd_nts.core.trace import Mode

from ..processes import run_python


@pytest.fixture
def pool():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(4) as threads:
        yield threads
    sys.setswitchinterval(interval)


@nts.jit
def slope(x):
    return nts.grad(lambda x: np.sum(x @ x))(x).sum()


def slope_at(n, size=160):
    """Large enough to release the GIL and to be shared among the workers."""
    return slope(np.full((size, size), float(n))).item() / (2 * size**3)


def test_threads_share_a_pure_function(pool):
    assert [*pool.map(slope_at, range(40), [160, 170] * 20)] == [*range(40)]


def test_calls_of_a_stateful_function_run_one_at_a_time(pool):
    count = nts.zeros(30_000)

    @nts.jit
    def advance(_):
        count[...] += 1
        return count.mean()

    found = pool.map(advance, [None] * 200)
    assert sorted(each.item() for each in found) == [*range(1, 201)]


def test_threads_keep_their_transforms_and_modes_apart(pool):
    w = nts.tensor(1.0, requires_grad=True)

    def work(n):
        if n % 4 == 0:
            with nts.no_grad():
                return float(w * 6 * n)
        assert (w * 2).requires_grad
        first = nts.grad(lambda x: x * x * x)
        second = [
            nts.grad(first),
            nts.jit(nts.grad(first)),
            lambda x: nts.jvp(first, [x], [1.0])[1],
        ]
        return float(second[n % 4 - 1](float(n)))

    assert [*pool.map(work, range(120))] == [6 * n for n in range(120)]


@pytest.mark.parametrize("cleared_outside", [False, True])
def test_ctrl_c_falls_between_whole_steps(ctrl_c, cleared_outside):
    weights = [nts.zeros(20_000).requires_grad_() for _ in range(3)]
    optimizer = nts.optim.SGD(weights, lr=1.0)

    @nts.jit
    def step():
        if not cleared_outside:
            optimizer.zero_grad()
        sum((w * w / 1e9 - w).sum() for w in weights).backward()
        optimizer.step()

    step(), optimizer.zero_grad(), step()
    for n in range(1, 40):
        with pytest.raises(KeyboardInterrupt):
            ctrl_c(n * 2e-5)
            for _ in range(100_000):
                if cleared_outside:
                    optimizer.zero_grad()
                step()
        assert len(np.unique([w.numpy() for w in weights])) == 1


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["fork", "spawn"] if hasattr(os, "fork") else ["spawn"])
def test_it_works_in_a_child_process(method):
    assert slope_at(1) == 1
    with multiprocessing.get_context(method).Pool(1) as children:
        assert children.starmap_async(slope_at, [(2, 160), (3, 150)]).get(300) == [2, 3]
        for f, expected in [(slope, 2), (nts.jit(np.negative), [[-1]])]:
            assert children.apply_async(f, [np.ones((1, 1))]).get(300).tolist() == expected


SCRIPT = """
import autograd_nts as nts
from autograd_nts.backends.cpu import loader
compiled, compile = [], loader._compile
loader._compile = lambda *args: compiled.append(args) or compile(*args)
print(nts.jit(nts.grad(lambda x: x * x))(3.0).item(), bool(compiled))
"""


def test_a_cache_may_be_shared_damaged_or_impossible_to_write(tmp_path, pool):
    def compiles(folder):
        value, compiled = run_python("-c", SCRIPT, NTS_CACHE_DIR=str(folder)).split()
        assert value == "6.0"
        return compiled == "True"

    assert any([*pool.map(compiles, [tmp_path] * 2)])
    first, *others = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert not compiles(tmp_path)
    first.write_bytes(first.read_bytes()[:-9] + b"scrambled")
    for path in others:
        os.truncate(path, 10)
    assert compiles(tmp_path)
    assert not compiles(tmp_path)
    assert compiles(first / "below a file")  # permissions would not stop root


@pytest.mark.parametrize("way", ["eager", "one function", "a function each"])
def test_threads_that_write_different_rows_lose_nothing(pool, way):
    table = nts.zeros((4, 6000))

    def add(row):
        table[row] += 1

    shared = nts.jit(add)

    def work(row):
        f = {"eager": add, "one function": shared, "a function each": nts.jit(add)}[way]
        for _ in range(100):
            f(row)

    [*pool.map(work, range(4))]
    assert np.unique(table.numpy()).tolist() == [100]


def test_threads_that_add_to_one_gradient_or_rebind_one_name_lose_nothing(pool, run):
    w, total = nts.ones(30_000).requires_grad_(), nts.zeros(30_000)
    [*pool.map(run(lambda _: (w * 2).sum().backward()), [None] * 200)]
    assert np.unique(w.grad.numpy()).tolist() == [400]

    @nts.jit
    def rebind(_):
        nonlocal total
        total = total + 1

    [*pool.map(rebind, [None] * 200)]
    assert np.unique(total.numpy()).tolist() == [200]


def test_nothing_is_torn_beside_a_running_step(pool, run):
    weights = [nts.zeros(100_000).requires_grad_() for _ in range(3)]
    optimizer, running = nts.optim.SGD(weights, lr=1.0), [True]

    @run
    def step():
        optimizer.zero_grad()
        sum(w.sum() for w in weights).backward()
        optimizer.step()

    def train():
        while running:
            step()

    step()
    training = pool.submit(train)
    try:
        for _ in range(20):
            nts.save(weights, file := io.BytesIO())
            saved = np.array([x.numpy() for x in nts.load(io.BytesIO(file.getvalue()))])
            assert np.ptp(saved) == np.ptp(weights[0].numpy()) == 0
            assert np.ptp((weights[1] * 1).numpy()) == 0
    finally:
        running.clear()
        training.result()


@pytest.fixture
def ctrl_c():
    """Gives a function that presses Ctrl-C after so many seconds."""
    if not hasattr(signal, "setitimer"):
        pytest.skip("needs POSIX timers")
    handler = signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGINT))
    interrupt = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield partial(signal.setitimer, signal.ITIMER_REAL)
    signal.signal(signal.SIGALRM, handler), signal.signal(signal.SIGINT, interrupt)


def test_ctrl_c_never_parts_pythons_changes_from_the_plans(ctrl_c):
    w, table, count = nts.zeros(20_000).requires_grad_(), nts.ones(2), nts.zeros(())
    optimizer = nts.optim.SGD([w], lr=1.0)
    schedule = nts.optim.lr_scheduler.StepLR(optimizer, 1, gamma=1.0)

    @nts.jit
    def step(i):
        nonlocal count
        (-w.sum() * table[i]).backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        count = count + 1

    step(np.int64(0)), step(np.int64(0))
    for n in range(1, 300):
        with pytest.raises(KeyboardInterrupt):
            ctrl_c(n * 1e-6)
            for _ in range(100_000):
                step(np.int64(0))
        assert w.numpy()[0] == count.item() == schedule.last_epoch


def switch_modes():
    with nts.no_grad():
        pass


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize(
    ("work", "unit"),
    [
        (switch_modes, 1e-7),
        (lambda: nts.grad(lambda x: x)(1.0), 1e-6),
        (lambda: nts.jvp(lambda x: x, (1.0,), (1.0,)), 1e-6),
        (lambda: nts.jit(nts.grad(lambda x: x * x)).graph(1.0), 1e-5),
    ],
    ids=["no_grad", "grad", "jvp", "jit"],
)
def test_ctrl_c_leaves_no_mode_switched_on(ctrl_c, work, unit):
    work()
    callbacks = gc.callbacks.copy()
    for n in range(1, 400):
        with contextlib.suppress(KeyboardInterrupt):
            ctrl_c(n * unit)
            for _ in range(300):  # Python drops one that strikes in a weak reference's callback
                work()
            ctrl_c(0)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
        assert (gc.callbacks, ears.open, ears.paused) == (callbacks, False, False)
        assert (current(), Level.live, Level.forward, claims) == (Mode(), 1, (), {})
        assert sys.getprofile() is None
    with ThreadPoolExecutor(1) as other:  # no lock is left held
        assert other.submit(Level.lock.acquire, timeout=5).result()
        other.submit(Level.lock.release)


def test_ctrl_c_ends_a_long_loop_and_the_step_changes_nothing(ctrl_c):
    w = nts.ones(2).requires_grad_()
    optimizer = nts.optim.SGD([w], lr=1.0)
    schedule = nts.optim.lr_scheduler.StepLR(optimizer, 1, gamma=1.0)

    @nts.jit(strict=True)
    def step(limit):
        w.sum().backward()
        optimizer.step(), optimizer.zero_grad(), schedule.step()
        return nts.while_loop(lambda x: x < limit, lambda x: x + np.sin(x) + 2, limit * 0)

    step(9.0)
    with pytest.raises(KeyboardInterrupt):
        ctrl_c(0.05)
        step(1e11)
    assert (w.tolist(), w.grad, schedule.last_epoch) == ([0, 0], None, 1)


def test_ctrl_c_is_not_held_back_while_a_plan_runs():
    w, seen = nts.ones(2).requires_grad_(), []
    schedule = nts.optim.lr_scheduler.StepLR(nts.optim.SGD([w], lr=1.0), 1)
    step = nts.jit(lambda: (w.sum().backward(), schedule.step()))
    step()
    w.grad = None

    class Interrupting(Instrument):
        def execute(self, *_):
            signal.raise_signal(signal.SIGINT)
            seen.append("went on")

    with pytest.raises(KeyboardInterrupt), using(Interrupting()):
        step()
    assert (seen, w.grad, schedule.last_epoch) == ([], None, 1)


def test_no_python_runs_when_the_engines_objects_die():
    """An exception in a finaliser is dropped, and so would a Ctrl-C be."""
    f, called = nts.jit(lambda x: (x * 2).to("cpu")), []
    y = f(nts.ones((3, 1, 7, 1, 11)).to("cpu")), nts.tensor(np.ones((1, 13, 1, 17)))
    gc.collect()
    try:
        sys.setprofile(lambda frame, event, _: event == "call" and called.append(frame.f_code))
        del f, y
        gc.collect()
    finally:
        sys.setprofile(None)
    assert [x.co_name for x in called if x.co_name in ("remove", "_remove")] == []
