"""Compiled functions among threads, signals and processes."""

import multiprocessing
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import autograd_nts as nts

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


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs POSIX timers")
@pytest.mark.parametrize("cleared_outside", [False, True])
def test_ctrl_c_falls_between_whole_steps(cleared_outside):
    weights = [nts.zeros(20_000).requires_grad_() for _ in range(3)]
    optimizer = nts.optim.SGD(weights, lr=1.0)

    @nts.jit
    def step():
        if not cleared_outside:
            optimizer.zero_grad()
        sum((w * w / 1e9 - w).sum() for w in weights).backward()
        optimizer.step()

    step(), optimizer.zero_grad(), step()
    handlers = {
        signal.SIGINT: signal.signal(signal.SIGINT, signal.default_int_handler),
        signal.SIGALRM: signal.signal(
            signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGINT)
        ),
    }
    try:
        for n in range(1, 40):
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, n * 2e-5)
                for _ in range(100_000):
                    if cleared_outside:
                        optimizer.zero_grad()
                    step()
            assert len(np.unique([w.numpy() for w in weights])) == 1
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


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
