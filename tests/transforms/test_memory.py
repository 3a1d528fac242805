"""What the transforms keep. NumPy reports its arrays to `tracemalloc`."""

import gc
import math
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import autograd_nts as nts
from autograd_nts.runtime import memory


def peak(f, *args):
    f(*args)  # compiling is not the subject
    memory.pool.make_room(math.inf)  # memory that is reused would not be counted
    tracemalloc.start()
    try:
        with ThreadPoolExecutor(1) as pool:  # a new thread has yet to make its arena
            pool.submit(f, *args).result()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def network(layers, wrap):
    w = np.eye(16)

    def block(h):
        for _ in range(10):
            h = np.tanh(h @ w)
        return h

    def loss(h):
        for _ in range(layers // 10):
            h = wrap(block)(h)
        return h.sum()

    return nts.grad(loss)


def test_checkpoints_keep_a_deep_network_under_a_third_of_its_activations(run):
    x = nts.ones((2048, 16))
    plain, saving = (run(network(100, wrap)) for wrap in (lambda f: f, nts.checkpoint))
    assert np.allclose(plain(x).numpy(), saving(x).numpy())
    activations = 100 * x.size * 8
    assert peak(saving, x) < min(activations / 3, peak(plain, x))


def simulation(steps):
    def f(rates):
        state = np.linspace(0, 1, 20_000) * rates[0]
        for _ in range(steps):
            state = np.sin(state) * rates[1]
        return state

    return f


FORWARD = {
    "jvp": lambda f, x: nts.jvp(f, (x,), (x,)),
    "jvp of jvp": lambda f, x: nts.jvp(lambda x: nts.jvp(f, (x,), (x,))[1], (x,), (x,)),
    "jacobian": lambda f, x: nts.jacobian(f, mode="forward")(x),
    "vmap": lambda f, x: nts.vmap(lambda v: nts.jvp(f, (x,), (v,))[1])(np.eye(2)),
}


@pytest.mark.parametrize("way", FORWARD)
def test_forward_mode_keeps_no_arrays_as_the_program_runs(way):
    short, long = (peak(FORWARD[way], simulation(steps), np.ones(2)) for steps in (4, 40))
    assert long < 1.3 * short


def steps():
    """Functions that each take one step of some kind of training."""
    model = nts.nn.Sequential(nts.nn.Linear(2, 4), nts.nn.Tanh(), nts.nn.Linear(4, 1))
    optimizer, x = nts.optim.Adam(model.parameters()), np.ones((3, 2), "f4")

    def training(loss):
        def step():
            optimizer.zero_grad()
            loss().backward()
            optimizer.step()

        return step

    def total(x):
        return model(x).sum()

    ruled = nts.custom_vjp(np.sin)
    ruled.defvjp(lambda x: (np.sin(x), x), lambda x, dy: (dy * np.cos(x),))
    compiled, saving = nts.jit(total), nts.checkpoint(total)
    physics = training(lambda: (nts.grad(total)(x) ** 2).sum())
    return {
        "eager": training(lambda: total(x)),
        "compiled": nts.jit(training(lambda: total(x))),
        "second order": physics,
        "second order, compiled": nts.jit(physics),
        "through jit": training(lambda: compiled(x)),
        "checkpoint": training(lambda: saving(x)),
        "hvp": lambda: nts.hvp(total, x, x),
        "vmap": lambda: nts.vmap(nts.grad(total))(x),
        "custom_vjp": lambda: (nts.jvp(ruled, (x,), (x,)), nts.grad(ruled)(1.0)),
    }


@pytest.mark.parametrize("kind", steps())
def test_steps_leave_nothing_behind_even_without_the_garbage_collector(kind):
    step = steps()[kind]
    for _ in range(3):
        step()
    gc.freeze()  # so that collecting looks only at what is new
    gc.disable()
    try:
        gc.collect()
        before = sys.getallocatedblocks()
        for _ in range(100):
            step()
        assert gc.collect() == 0  # this also empties Python's free lists
        assert sys.getallocatedblocks() - before < 100
    finally:
        gc.unfreeze()
        gc.enable()


def test_a_scan_keeps_only_its_checkpoints_and_one_stretch(run):
    def loss(x):
        return nts.scan(lambda u, _: (np.sin(u), None), x, length=400, checkpoints=20)[0].sum()

    x = nts.ones(20_000)
    assert peak(run(nts.grad(loss)), x) < 400 / 4 * x.nbytes
