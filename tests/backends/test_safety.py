"""Large arrays, Ctrl-C and Python threads must not crash a process or change a result."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_array_equal

import autograd_nts as nts

from ..processes import run_python


def test_kernels_load_beside_a_large_array():
    script = """
import numpy as np, autograd_nts as nts
from autograd_nts import nn
images = np.zeros((1_030_000, 1, 28, 28), "float32")  # 3 GiB of addresses, never touched
layers = nn.Conv2d(1, 8, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(1352, 10)
model = nn.Sequential(*layers)
optimizer = nts.optim.Adam(model.parameters())
def step(x):
    optimizer.zero_grad()
    (loss := nts.cross_entropy(model(x), np.zeros(32, int))).backward()
    optimizer.step()
    return loss
print(step(images[:32]).item() > nts.jit(step)(images[:32]).item())
"""
    assert run_python("-c", script).strip() == "True"


CTRL_C = """
import gc, math, signal, sys, numpy as np, autograd_nts as nts
signal.signal(signal.SIGINT, signal.default_int_handler)
lost = []
sys.unraisablehook = lost.append

def press(frame, event, _):
    "In each destructor and callback of llvmlite's and numba's."
    code = frame.f_code
    theirs = "llvmlite" in code.co_filename or "numba" in code.co_filename
    if event == "call" and theirs and code.co_name.startswith(("__del__", "_raw_object_cache")):
        signal.raise_signal(signal.SIGINT)

def check(f, expected):
    x = nts.tensor([1.0, 2.0])
    try:
        sys.setprofile(press)
        f(x)
    except KeyboardInterrupt:
        gc.collect()
        print(not lost)
    sys.setprofile(None)
    print(np.allclose(f(x).numpy(), expected))

check(np.exp, np.exp([1, 2]))
check(np.cumsum, [1, 3])
twice = nts.extern.register("twice", derivative=lambda x: 2)(lambda x: 2 * x)
gc.collect()
check(twice, [2, 4])
"""


def test_ctrl_c_while_compiling_is_raised_afterwards(tmp_path):
    assert run_python("-c", CTRL_C, NTS_CACHE_DIR=tmp_path).split() == ["True"] * 6


def test_threads_do_not_share_temporary_memory():
    """Without the GIL, even the shortest kernels of two threads run at the same time."""

    def wrong_results(seed):
        x = np.random.default_rng(seed).normal(size=(8, 30))
        tensor, expected = nts.tensor(x), scipy.special.softmax(x, -1)
        results = [nts.softmax(tensor, -1) for _ in range(3000)]
        return np.count_nonzero(abs(np.array([y.numpy() for y in results]) - expected) > 1e-14)

    with ThreadPoolExecutor(4) as threads:
        assert [*threads.map(wrong_results, range(4))] == [0] * 4


HOLDERS = {
    "detached": lambda x: x.detach(),
    "copy": lambda x: x.copy(),
    "reshaped copy": lambda x: x.reshape(2, -1).copy(),
    "array": lambda x: x.numpy(),
    "slice of an array": lambda x: np.asarray(x)[1:],
    "tape": lambda x: nts.vjp(lambda w: w * x, np.ones(x.shape))[1],
}


@pytest.mark.parametrize("size", [4, 20_000], ids=["plain", "pooled"])
@pytest.mark.parametrize("elsewhere", [False, True], ids=["this thread", "another thread"])
@pytest.mark.parametrize("holder", HOLDERS)
def test_memory_is_written_in_place_only_when_nothing_else_sees_it(holder, elsewhere, size, run):
    """Without the GIL, another thread's references are counted apart."""
    x = nts.ones(size) * 1

    @run
    def advance():
        x[...] += 1

    advance(), advance()
    with ThreadPoolExecutor(1) as other:
        held = other.submit(HOLDERS[holder], x).result() if elsewhere else HOLDERS[holder](x)
        advance()
    assert_array_equal(np.asarray(held(np.ones(size))[0] if callable(held) else held), 3)
    assert_array_equal(x.numpy(), 4)


def test_memory_that_nothing_else_sees_is_written_in_place(run):
    x = nts.zeros(100) * 1
    write = run(lambda: x.__setitem__(0, x[0] + 1))
    write(), write()
    gc.collect()
    memory = weakref.ref(x._value.data)
    write()
    assert memory() is x._value.data and x[0].item() == 3
