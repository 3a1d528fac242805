"""Chains of steps that run strip by strip give what NumPy gives for the whole batch."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import autograd_nts as nts
from autograd_nts.backends import cpu
from autograd_nts.backends.cpu import strips as walker

from .test_kernels import threads, whole_numbers  # noqa: F401  (a fixture)

WIDTH = 24
# Each keeps the shape, and whole numbers small. The later ones mix the rows of the batch.
LAYERS = [
    lambda x, w: np.clip(x @ w, -3, 3),
    lambda x, w: np.clip(x @ w.T + w[0], -3, 3),
    lambda x, w: x - x.max(1, keepdims=True) + 2,
    lambda x, w: np.concatenate([x[:, 5:], -x[:, :5]], 1),
    lambda x, w: np.sign(x.reshape(-1, 4, 6) @ w[:6, :6]).swapaxes(1, 2).reshape(x.shape),
    lambda x, w: np.sign(np.stack([x, -x, x]) @ w).sum(0),
    lambda x, w: np.sign(w @ x.T).T,
    lambda x, w: np.sign(x[:, :2] @ w[:2] + (x @ w[:, :3]).sum(1, keepdims=True)),
    lambda x, w: np.sign(x + np.arange(len(x), dtype="f4")[:, None] % 3 - 1),
    lambda x, w: np.sign(x - np.sign(x.sum(0))),
    lambda x, w: x[::-1] * -1,
    lambda x, w: np.sign(x + np.roll(x, 1, 0)),
    lambda x, w: np.sign(x @ np.sign(x.T @ x)),
    lambda x, w: np.sign(np.cumsum(x, 1)),
]


def network(layers):
    def f(x, w):
        total, middle = w * 2, x
        for number, layer in enumerate(layers):
            y = LAYERS[layer](x, w)
            total, x = total + x.T @ y, y
            middle = y if number == 1 else middle
        return total, middle, x.sum(0), x.max(), (x * middle).sum(1)

    return f


@settings(max_examples=25)
@given(
    st.lists(st.integers(0, len(LAYERS) - 1), min_size=3, max_size=7),
    st.sampled_from([192, 1000, 4099]),
)
def test_random_networks(layers, rows):
    f, arrays = network(layers), (whole_numbers(rows, WIDTH), whole_numbers(WIDTH, WIDTH))
    for found, expected in zip(nts.jit(f)(*arrays), f(*arrays), strict=True):
        np.testing.assert_array_equal(found.numpy(), expected, strict=True)


@pytest.mark.parametrize("rows", [2048, 3001])
def test_a_train_step_is_one_chain(rows, monkeypatch):
    seen, calls = [], walker.calls
    monkeypatch.setattr(
        walker, "calls", lambda step, *rest: seen.append(step) or calls(step, *rest)
    )
    random = np.random.default_rng(rows)
    x, labels = random.normal(size=(rows, 40)), random.integers(10, size=rows)
    first, second = random.normal(size=(40, 50)) / 6, random.normal(size=(50, 10))

    def loss(first, second, x, labels):
        return nts.cross_entropy(np.tanh(x @ first) @ second, labels)

    found = nts.jit(nts.grad(loss, (0, 1)))(first, second, x, labels)
    hidden = np.tanh(x @ first)
    chances = np.exp(hidden @ second)
    slope = (chances / chances.sum(1, keepdims=True) - np.eye(10)[labels]) / rows
    expected = x.T @ (slope @ second.T * (1 - hidden**2)), hidden.T @ slope
    assert len(seen) == 1
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a.numpy(), b, rtol=1e-9, atol=1e-13)


@pytest.mark.parametrize("dtype", ["float32", "int64", "int16"])
@pytest.mark.parametrize("shape", [(1, 8, 8), (1, 333, 205), (5, 9, 31), (40, 50, 17), (2, 3, 70)])
def test_transposing_copies(shape, dtype):
    x = np.arange(np.prod(shape)).reshape(shape).astype(dtype)
    for axes in ((0, 2, 1), (2, 1, 0), (2, 0, 1)):
        found = nts.jit(lambda x, axes=axes: x[::-1].transpose(axes))(x)
        np.testing.assert_array_equal(found.numpy(), x[::-1].transpose(axes), strict=True)


def test_a_train_step_writes_its_state_in_place(monkeypatch):
    seen, prepare = [], cpu.prepare
    monkeypatch.setattr(cpu, "prepare", lambda each: seen.append(each) or prepare(each))
    layer, frozen = nts.nn.Linear(500, 400), nts.nn.Linear(400, 2)
    optimizer = nts.optim.Adam(layer.parameters())

    @nts.jit
    def step(x):
        optimizer.zero_grad(), frozen.zero_grad()
        frozen(layer(x)).sum().backward()
        optimizer.step()

    for _ in range(3):
        step(np.ones((8, 500), "f4"))
    assert seen[-1].arena < layer.weight.nbytes


def test_a_short_batch_of_sequences_is_cut_and_not_the_residual_stream(monkeypatch):
    seen, calls = [], walker.calls
    monkeypatch.setattr(
        walker, "calls", lambda step, *rest: seen.append(step) or calls(step, *rest)
    )

    def f(x, w):
        for _ in range(4):
            x = x + np.sign(x @ w) @ w.T
            x = np.sign(x - x.max(1, keepdims=True) + 9)
        return x

    arrays = whole_numbers(12, 64, 128), whole_numbers(128, 96)
    np.testing.assert_array_equal(nts.jit(f)(*arrays).numpy(), f(*arrays))
    assert [len(each.schedules[0].steps) >= 16 for each in seen] == [True]
