"""Random programs, on which eager mode, `jit`, NumPy and finite differences must agree.

A program is a list of steps. Each makes a new value from any earlier ones, so values are shared,
and some change an earlier value in place. `NTS_SWEEP=all` runs more of them.
"""

from string import ascii_lowercase

import numpy as np
import pytest

import autograd_nts as nts

from ..sweeps import EVERYTHING

COUNT = 2000 if EVERYTHING else 8
MOST_ELEMENTS = 400_000


def any_axis(random, x):
    return int(random.integers(x.ndim))


def any_key(random, x):
    """Slices and ints, and at times one array of indices with repeats."""
    key = []
    for length in x.shape:
        start, stop = sorted(random.integers(length + 1, size=2).tolist())
        choices = [
            np.s_[:],
            np.s_[::-1],
            np.s_[::2],
            np.s_[start : max(stop, start + 1)],
            start - 1,
        ]
        key.append(choices[random.integers(5)] if start < length else np.s_[:])
    if x.ndim and random.random() < 0.3:
        axis = any_axis(random, x)
        key[axis] = random.integers(-x.shape[axis], x.shape[axis], size=random.integers(1, 5))
    return (*key, ...)


def view(random, x, _):
    order, key, axis = random.permutation(x.ndim).tolist(), any_key(random, x), any_axis(random, x)
    factor = int(np.gcd(x.size, random.integers(1, 7)))
    return [
        lambda x, _: np.transpose(x, order),
        lambda x, _: x[key],
        lambda x, _: x[key],
        lambda x, _: x.reshape(factor, -1),
        lambda x, _: np.expand_dims(x, axis),
        lambda x, _: np.broadcast_to(x, (2, *x.shape)) * 1,
        lambda x, _: np.diagonal(x, 0, axis, -1) * 1,
        lambda x, _: np.lib.stride_tricks.sliding_window_view(x, 2, axis) * 1,
    ]


def movement(random, x, _):
    axis = any_axis(random, x)
    index = random.integers(x.shape[axis], size=x.shape)
    return [
        lambda x, y: np.concatenate([x, y, x], axis),
        lambda x, y: np.stack([x, y], axis),
        lambda x, _: np.pad(x, (1, 0), constant_values=0.5),
        lambda x, _: np.roll(x, 1, axis),
        lambda x, _: np.repeat(x, 2, axis),
        lambda x, _: np.take_along_axis(x, index, axis),
        lambda x, _: np.tril(x),
    ]


def elementwise(random, x, _):
    mask = random.random(x.shape[-1:]) < 0.5
    return [
        lambda x, y: x + y,
        lambda x, y: x * y,
        lambda x, y: x - 0.5 * y,
        lambda x, y: x / (2 + y * y),
        lambda x, y: np.where(mask, x, y),
        lambda x, _: np.tanh(x),
        lambda x, _: np.exp(-x * x),
    ]


def reduction(random, x, _):
    axes, axis = tuple(np.flatnonzero(random.random(x.ndim) < 0.5).tolist()), any_axis(random, x)
    keep = bool(random.integers(2))
    return [
        lambda x, _: np.sum(x, axes, keepdims=keep),
        lambda x, _: np.mean(x, axes, keepdims=keep),
        lambda x, _: x - np.mean(x, axes, keepdims=True),
        lambda x, _: np.max(x, axes, keepdims=keep),
        lambda x, _: np.var(x, axes, keepdims=keep),
        lambda x, _: np.prod(1 + np.sin(x) / x.shape[axis], axis, keepdims=keep),
        lambda x, _: np.cumsum(x, axis),
        lambda x, _: np.sort(x, axis),
    ]


def contraction(random, x, y):
    left, right = ascii_lowercase[: x.ndim], ""
    for n, length in enumerate(y.shape):
        partners = [a for a, size in zip(left, x.shape, strict=True) if size == length]
        right += (
            random.choice(partners) if partners and random.random() < 0.7 else chr(ord("n") + n)
        )
    kept = [
        a
        for a in dict.fromkeys(left + right)
        if random.random() < 0.9 - 0.7 * (a in left and a in right)
    ]
    lengths = dict(zip(left + right, x.shape + y.shape, strict=True))
    if np.prod([*lengths.values()], dtype=float) > 50 * MOST_ELEMENTS:
        return [lambda x, _: x]
    equation = f"{left},{right}->{''.join(random.permutation(kept))}"
    return [lambda x, y: np.einsum(equation, x, y)]


def update(random, x, _):
    key = any_key(random, x)

    def assigned(x, y):
        x[key] = np.sin(x[key] + y.mean())
        return x

    def added(x, y):
        x[key] += np.cos(y)
        return x

    def scaled(x, y):
        x *= np.cos(y)
        return x

    def shifted(x, _):
        x = x.copy()
        x[1:] = x[:-1]
        return x

    return [assigned, added, scaled, shifted]


KINDS = [view, view, movement, elementwise, elementwise, reduction, contraction, update]


def advance(values, step):
    function, i, j = step
    result = function(values[i], values[j])
    values.append(result if result.ndim else result.reshape(1).copy())


def random_program(random, inputs):
    """Draws steps, and keeps those that NumPy can run and that stay in bounds."""
    steps, wanted = [], random.integers(4, 12)

    def values_of(steps, *args):
        values = [x * 1 for x in args]
        for step in steps:
            advance(values, step)
        return values

    values = values_of([], *inputs)
    while len(steps) < wanted:
        i, j = (max(random.integers(len(values), size=2)) for _ in range(2))
        choices = KINDS[random.integers(len(KINDS))](random, values[i], values[j])
        step = (choices[random.integers(len(choices))], i, j)
        try:
            if values[i].size * values[j].size > MOST_ELEMENTS:
                both = np.broadcast_shapes(values[i].shape, values[j].shape)
                step = step if np.prod(both) <= MOST_ELEMENTS else (step[0], i, i)
        except ValueError:
            pass
        try:
            tried = values_of([*steps, step], *inputs)
        except (ValueError, IndexError):
            continue
        if tried[-1].size <= MOST_ELEMENTS and tried[-1].ndim < 6 and abs(tried[-1]).max() < 1e3:
            steps.append(step)
            values = tried
    return lambda *args: values_of(steps, *args)[-3:]


def close(found, expected, tolerance):
    for a, b in zip(found, expected, strict=True):
        scale = tolerance * (1 + np.abs(np.asarray(b)).max())
        np.testing.assert_allclose(np.asarray(a), np.asarray(b), 0, scale, strict=True)


@pytest.mark.parametrize("seed", range(COUNT))
def test_random_program(seed):
    random = np.random.default_rng(seed)
    # Every fourth is large enough for threads and for whole vectors with a remainder.
    a, b, c = random.choice([1, 2, 3, 4, 5] if seed % 4 else [17, 48, 67], 3).tolist()
    inputs = [random.normal(size=shape) for shape in ((a, b, c), (b, c), (c,))]
    f = random_program(random, inputs)
    expected = f(*inputs)
    weights = [random.normal(size=y.shape) for y in expected]
    steps = [random.normal(size=x.shape) for x in inputs]

    def everything(*args):
        results, pullback = nts.vjp(f, *args)
        return results, pullback(weights), nts.jvp(f, args, steps)[1]

    eager, compiled = everything(*inputs), nts.jit(everything)(*inputs)
    close(eager[0], expected, 1e-10)
    close(nts.jit(f)(*inputs), expected, 1e-10)
    for found, wanted in zip(compiled, eager, strict=True):
        close(found, wanted, 1e-9)

    def along(vectors, others):
        return sum(np.vdot(np.asarray(x), y) for x, y in zip(vectors, others, strict=True))

    def slopes(h):
        above, below = (
            f(*(x + t * v for x, v in zip(inputs, steps, strict=True))) for t in (h, -h)
        )
        return [(high - low) / (2 * h) for high, low in zip(above, below, strict=True)]

    # A sort of many elements has kinks close together, and a long sum drowns a short step.
    for tangent, short, long in zip(eager[2], slopes(1e-9), slopes(1e-6), strict=True):
        error = np.minimum(abs(tangent.numpy() - short), abs(tangent.numpy() - long))
        assert np.mean(error > 1e-3 * (1 + np.abs(short).max())) < 1e-3
    assert along(eager[1], steps) == pytest.approx(along(eager[2], weights), rel=1e-8, abs=1e-8)
