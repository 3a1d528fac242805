"""A derivative is true, or it is not finite; and what nothing depends on adds nothing."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_nts as nts

from ..sweeps import EVERYTHING

INF, NAN = np.inf, np.nan
USUAL = ("reverse", "forward", "jit")


def by_tangents(f):
    def gradient(x):
        units = np.eye(x.size).reshape(-1, *x.shape)
        return np.stack([nts.jvp(f, (x,), (unit,))[1] for unit in units]).reshape(x.shape)

    return gradient


def by_backward(f):
    def gradient(x):
        f(x := nts.tensor(x, requires_grad=True)).backward()
        return x.grad

    return gradient


def batched(f):
    return lambda x: nts.vmap(f)(np.stack([x, x]))[1]


WAYS = {
    "reverse": nts.grad,
    "backward": by_backward,
    "forward": by_tangents,
    "jit": lambda f: nts.jit(nts.grad(f)),
    "jit forward": lambda f: nts.jit(nts.jacobian(f, mode="forward")),
    "of jit": lambda f: nts.grad(nts.jit(f)),
    "forward of jit": lambda f: by_tangents(nts.jit(f)),
    "vmap": lambda f: batched(nts.grad(f)),
    "of vmap": lambda f: nts.grad(batched(f)),
    "jit vmap": lambda f: nts.jit(batched(nts.grad(f))),
    "checkpoint": lambda f: nts.grad(nts.checkpoint(f)),
    "graph": lambda f: lambda x: nts.make_graph(nts.grad(f), x)(x),
}


def cases(table):
    """Each case in reverse, forward and compiled, and in a sample of the other ways."""
    pairs = [(case, way) for case in table for way in WAYS]
    chosen = [x for n, x in enumerate(pairs) if EVERYTHING or n % 5 == 0 or x[1] in USUAL]
    rows = [pytest.param(WAYS[way], *table[case], id=f"{case}-{way}") for case, way in chosen]
    return pytest.mark.parametrize(("way", "f", "x", "true"), rows)


def slopes(way, f, x):
    return way(lambda x: np.sum(f(x)))(np.array(x, float)).numpy()


def assert_true_or_nan(found, true):
    assert_allclose(np.where(np.isnan(found), true, found), true, 1e-12, 1e-300)


def matern(r):
    return (1 + 5**0.5 * r + 5 / 3 * r * r) * np.exp(-(5**0.5) * r)


def distances(x):
    return np.sqrt(((x[:, None] - x) ** 2).sum(-1))


def squared_by_product(w):
    r = np.sqrt(w) * np.array([1, 2])
    return r @ r


LIMITS = {
    "cosine of a root": (lambda x: np.cos(np.sqrt(x)), 0, -0.5),
    "cube of a root": (lambda x: np.cbrt(x) ** 3, 0, 1),
    "saturation": (lambda s: 1 / (1 + 2 / s), 0, 0.5),
    "mixture": (lambda w: nts.logsumexp(np.log(w) + np.array([0, 1])), [0, 1], [1 / np.e, 1]),
    "product": (squared_by_product, [0, 1], [1, 4]),
    "negated by a matrix": (lambda x: np.cos(np.sqrt(x) @ -np.eye(2)), np.zeros((2, 2)), -0.5),
    "a weight of zero": (lambda w: np.cos(np.sqrt((w * np.array([3.0]) ** 2).sum())), [0], -4.5),
}


@cases(LIMITS)
def test_a_computed_zero_against_an_infinity_gives_the_limit_or_nan(way, f, x, true):
    assert_true_or_nan(slopes(way, f, x), true)


SPOILED = np.array([[1, 2], [NAN, INF], [3, 4]])
ROWS = np.array([True, False, True])
MIXED = np.array([[1.0, -2], [-3, 4]])
PULL = np.array([[-1.2, -1.6], [1.2, 1.6]])
IMAGE = np.array([[[[1, 2, 3], [4, 5, NAN]]]])
halved = nts.custom_vjp(lambda x: x / 2)
halved.defvjp(lambda x: (x / 2, None), lambda _, dy: (-dy / -2,))
EXACT = {
    "distances": (distances, [[0, 0], [3, 4]], PULL),
    "kernel": (
        lambda x: matern(distances(x)),
        [[0, 0], [3, 4]],
        PULL * -25 / 3 * (1 + 5**1.5) * np.exp(-(5**1.5)),
    ),
    "scaled norm": (lambda x: np.sqrt(np.sum(x * x / np.array([1, 4]))), [0, 0], [0, 0]),
    "constant factor": (lambda x: np.array([0, 1]) * np.sqrt(x), [0, 4], [0, 0.25]),
    "constant matrix": (
        lambda x: np.sqrt(x) @ np.array([[0.0, 0], [1, -3]]),
        [[0, 4], [0, 1]],
        [[0, -0.5], [0, -1]],
    ),
    "maximum": (lambda x: np.sqrt(np.maximum(x, 0)), [-1, 4], [0, 0.25]),
    "relu": (lambda x: np.sqrt(nts.relu(x)), [-1, 4], [0, 0.25]),
    "masked row": (lambda w: np.where(ROWS, SPOILED @ w, 0), [1, -1], [4, 6]),
    "masked row of a matrix": (
        lambda w: np.where(ROWS[:, None], np.einsum("ij,jk", SPOILED, w) @ MIXED, 0),
        MIXED,
        [[-4, 4], [-6, 6]],
    ),
    "masked roots": (lambda x: (np.sqrt(x) @ MIXED)[1], [[0, -1], [4, 1]], [[0, 0], [-0.25, 0.5]]),
    "masked pixel": (
        lambda w: nts.conv2d(IMAGE, w)[..., 0],
        np.ones((2, 1, 2, 2)),
        np.broadcast_to([[1, 2], [4, 5]], (2, 1, 2, 2)),
    ),
    "masked softmax": (
        lambda x: nts.softmax(np.log(x))[1, 0],
        [[0, -1], [1, 1]],
        [[0, 0], [0.25, -0.25]],
    ),
    "masked system": (
        lambda x: np.linalg.solve(np.stack([MIXED, np.eye(2)]), np.sqrt(x))[1],
        [[[0], [0]], [[1], [4]]],
        [[[0], [0]], [[0.5], [0.25]]],
    ),
    "own rule": (lambda x: halved(np.sqrt(x))[1], [0, 4], [0, 0.125]),
    "overflow": (lambda x: 1 / (1 + np.exp(-x)), -800, 0),
    "overflow in a factor": (lambda b: 1 / (1 + b[0] * np.exp(800 * b[1])) ** 2, [2, 1], [0, 0]),
    "a pole of the data": (lambda k: 1 / (1 + k / np.array([0, 1])), 1, -0.25),
    "an infinite slope": (np.exp, [800, 0], [INF, 1]),
}


@cases(EXACT)
def test_what_nothing_depends_on_adds_nothing(way, f, x, true):
    assert_allclose(slopes(way, f, x), true, 1e-12)


HESSIANS = {
    "default": nts.hessian,
    "jit": lambda f: nts.jit(nts.hessian(f)),
    "forward": lambda f: lambda x: np.stack([nts.hvp(f, x, v) for v in np.eye(x.size)]),
    "reverse": lambda f: (
        lambda x: np.stack([nts.grad(lambda x, n=n: nts.grad(f)(x)[n])(x) for n in range(x.size)])
    ),
}


@pytest.mark.parametrize("way", HESSIANS.values(), ids=HESSIANS)
def test_the_rule_holds_at_second_order(way):
    for norm in (lambda x: np.sqrt((x * x).sum()), np.linalg.norm, lambda x: np.hypot(*x)):
        found = slopes(way, lambda x, norm=norm: matern(norm(x)), [0, 0])
        assert_true_or_nan(found, -5 / 3 * np.eye(2))
    masked = slopes(way, lambda w: np.where(ROWS, (SPOILED @ w) ** 2, 0), [1, 1])
    assert_allclose(masked, [[20, 28], [28, 40]])
    scaled = slopes(way, lambda x: np.array([0, 1]) * -np.sqrt(x), [0, 4])
    assert_allclose(scaled, [[0, 0], [0, 1 / 32]])


def test_a_zero_in_a_seed_is_structural(run):
    x, seed = np.array([0.0, 4]), np.array([0.0, 1])
    assert run(lambda x, v: nts.vjp(np.sqrt, x)[1](v)[0])(x, seed).tolist() == [0, 0.25]
    assert run(lambda x, v: nts.jvp(np.sqrt, (x,), (v,))[1])(x, seed).tolist() == [0, 0.25]
    assert run(nts.jacobian(np.sqrt))(x).tolist() == [[INF, 0], [0, 0.25]]


def test_a_step_that_needs_care_is_taken_once():
    w = nts.tensor([1.0, 1.0], requires_grad=True)
    optimizer = nts.optim.SGD([w], lr=1.0)

    @nts.jit
    def step(data):
        optimizer.zero_grad()
        np.where(ROWS, data @ w, 0).sum().backward()
        optimizer.step()

    for data in [SPOILED, np.nan_to_num(SPOILED, posinf=0)] * 3:
        step(data)
    assert w.tolist() == [1 - 6 * 4, 1 - 6 * 6]


def test_a_rule_that_is_not_linear_is_never_transposed(run):
    clipped = nts.custom_vjp(lambda x: x)
    clipped.defvjp(lambda x: (x, None), lambda _, dy: (np.clip(dy, -1, 1),))
    factors = np.array([0.5, 5, -7])
    for inner in (clipped, nts.jit(clipped)):
        found = run(nts.jacobian(lambda x, inner=inner: inner(x) * factors))(np.ones(1))
        assert found.tolist() == [[0.5], [1], [-1]]
    with nts.kernels.override("floor_grad", lambda _, x, dy: np.clip(dy, -1, 1)):
        found = run(nts.jacobian(lambda x: np.floor(x) * factors))(np.ones(1))
    assert found.tolist() == [[0.5], [1], [-1]]


def test_detect_nan_names_where_a_zero_met_an_infinity(run):
    with pytest.raises(FloatingPointError, match=r"(?s)sqrt_grad.*computed zero"), nts.detect_nan():
        run(nts.grad(lambda x: np.cos(np.sqrt(x))))(0.0)


def test_products_keep_subnormal_numbers(run):
    a = nts.full((32, 32), -45, "float32")
    assert_allclose(run(lambda a: np.log(np.exp(a) @ np.exp(a)))(a), np.log(32) - 90, 1e-6)


# Each takes a library (NumPy or mpmath) and operands that are not negative, and gives such.
UNARY = [
    lambda m, x: m.sqrt(x),
    lambda m, x: m.cbrt(x),
    lambda m, x: x**1.5,
    lambda m, x: x**3,
    lambda m, x: 1 / x,
    lambda m, x: 1 / (1 + x),
    lambda m, x: m.exp(-x),
    lambda m, x: m.log1p(x),
    lambda m, x: m.tanh(x),
    lambda m, x: 1 + m.cos(m.tanh(x)),
    lambda m, x: m.exp(m.log(x) / 2),
    lambda m, x: 0 * m.tanh(x) + 1,
    lambda m, x: np.where(False, -np.log(-x), x) if m is np else x,
    lambda m, x: np.where(True, 2 + 0 * np.tanh(x), np.sqrt(x)) if m is np else mp.mpf(2),
]
BINARY = [lambda x, y: x + y, lambda x, y: x * y, lambda x, y: x / (1 + y)]


def random_function(random, depth):
    if not depth:
        return [lambda m, x: x, lambda m, x: 1 - x][random.integers(2)]
    f = random_function(random, depth - 1)
    if random.random() < 0.7:
        outer = UNARY[random.integers(len(UNARY))]
        return lambda m, x: outer(m, f(m, x))
    g, join = random_function(random, random.integers(depth)), BINARY[random.integers(len(BINARY))]
    return lambda m, x: join(f(m, x), g(m, x))


@pytest.mark.parametrize("seed", range(300 if EVERYTHING else 10))
def test_each_finite_derivative_is_the_one_sided_limit(seed):
    """On the bounds of [0, 1], where the roots and poles are, and between them."""
    random = np.random.default_rng(seed)
    f, x = random_function(random, 4), np.array([0.0, 1, 0.5])
    reverse = lambda f: nts.grad(lambda x: f(x).sum())  # noqa: E731
    forward = lambda f: lambda x: nts.jvp(f, (x,), (np.ones(3),))[1]  # noqa: E731
    derivative = lambda x: f(np, x)  # noqa: E731
    values = derivative(nts.tensor(x)).numpy()
    for order in (1, 2):
        derivative = [reverse, forward][random.integers(2)](derivative)
        found = (nts.jit(derivative) if seed % 2 else derivative)(nts.tensor(x)).numpy()
        for point, value, slope in zip(x, values, found, strict=True):
            if np.isfinite(value) and np.isfinite(slope):
                with mp.workdps(4000):
                    near = mp.mpf(point) + mp.mpf(10) ** -400 * (1 if point < 1 else -1)
                    limit = mp.diff(lambda x: f(mp, x), near, order, h=mp.mpf(10) ** -900)
                assert abs(slope - limit) < 1e-4 * (1 + abs(slope)), (order, point)
