"""Random eager programs that write in place, drop tensors and call `backward` as they go.

Eager mode reuses memory that nothing refers to, which these programs try to catch out. The oracle
is the same program on complex arrays: a tiny imaginary part carries an exact derivative through all
of NumPy's views and writes. `NTS_SWEEP=all` runs more of them.
"""

import numpy as np
import pytest

import autograd_nts as nts

from .test_programs import COUNT, any_key

MAKING = """
x[k]; x[k]; x[k]; x.T; x.reshape(-1); x[None]; x.copy(); +x; x + y; x - y; x + x; x * y; np.sin(x)
x.astype(x.dtype); np.where(mask, x, y); x.sum(0, keepdims=True); np.zeros_like(x); np.roll(x, 0)
np.sum(x, ()); x.flatten(); np.sqrt(2 + np.sin(x)); x**2; x[k] + x[k]; np.append(x, y); x @ y.T
"""
WRITING = """
x[k] = y; x[k] = y.mean(); x[k] = +x[other]; x[k] = 0.5; x[k] += y; x[k] *= np.cos(x[k]); x += y
x *= np.cos(y); x[...] = y; np.copyto(x, y); x[mask] = y.mean(); x[mask] *= 0.5; x[0] = x[-1]
np.add.at(x, k, y.mean()); np.sin(y, out=x); x[k][...] = y.mean(); x[...] = x[::-1]; x[k] = c[k]
"""
OTHER = "loss(x, c); loss(x, c); del values[i]; del values[i]; nudge(x, k); nudge(y, ...)"
LINES = [
    [f"values.append({x})" for x in MAKING.strip().replace("\n", "; ").split("; ")],
    WRITING.strip().replace("\n", "; ").split("; "),
    OTHER.split("; "),
]


def nudge(x, key):
    """As an optimiser's step does, this changes the elements and not their derivatives."""
    with nts.no_grad():
        x[key] += 0.25


def execute(steps, leaves, loss):
    values = [x * 1 for x in leaves]
    for line, names, i, j in steps:
        own = {"np": np, "values": values, "i": i, "loss": loss, "nudge": nudge}
        exec(line, {**own, **names, "x": values[i], "y": [*leaves, *values][j]})
    return values


def in_c_order(x):
    """Whether NumPy will share memory as tensors do, which are never made in another order."""
    return (x if x.base is None else x.base).flags.c_contiguous


def random_steps(random, inputs):
    steps, values = [], inputs
    while len(steps) < 20:
        i, j = max(random.integers(len(values), size=2)), random.integers(len(values) + 2)
        x = values[i]
        names = {"k": any_key(random, x), "other": any_key(random, x)}
        names.update(mask=random.random(x.shape) < 0.5, c=random.normal(size=x.shape))
        step = (random.choice(LINES[random.choice(3, p=[0.35, 0.4, 0.25])]), names, i, j)
        try:
            tried = execute([*steps, step], [x + 0j for x in inputs], lambda *_: None)
        except (ValueError, IndexError):
            continue
        small = (0 < x.ndim < 4 and x.size < 2000 and abs(x).max() < 30 for x in tried)
        if tried and all(small) and all(map(in_c_order, tried)):
            steps.append(step)
            values = tried
    ends = [("loss(x, c)", {"c": random.normal(size=x.shape)}, i, 0) for i, x in enumerate(values)]
    return steps + ends[-3:]


def along(gradients, direction):
    return sum(np.sum(x * v) for x, v in zip(gradients, direction, strict=True) if x is not None)


@pytest.mark.parametrize("seed", range(COUNT))
def test_random_program(seed):
    random = np.random.default_rng(seed)
    # The tape drops what it does not need of a large operand, and keeps a small one.
    inputs, direction = random.normal(size=(2, 2, *[(3, 3), (9, 9), (70,)][seed % 3]))
    steps, slopes, found = random_steps(random, list(inputs)), [], []
    expected = execute(
        steps, inputs + 1e-30j * direction, lambda x, c: slopes.append(np.sum(x * c).imag * 1e30)
    )
    leaves = [nts.tensor(x, requires_grad=True) for x in inputs]

    def loss(x, weights):
        if x.requires_grad:
            x.backward(weights, retain_graph=True, create_graph=bool(seed % 2))
        found.append([None if leaf.grad is None else leaf.grad.copy() for leaf in leaves])

    for ours, theirs in zip(execute(steps, leaves, loss), expected, strict=True):
        np.testing.assert_allclose(ours.numpy(), theirs.real, atol=1e-9)
    with nts.no_grad():
        totals = [float(along(gradients, direction)) for gradients in found]
    np.testing.assert_allclose(totals, np.cumsum(slopes), atol=1e-9)
