"""The fast kernels against their plain forms in NumPy, at sizes that reach every edge of a tile."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import autograd_nts as nts
from autograd_nts.backends.cpu.machine import Machine

from ..records.images import convolve

RANDOM = np.random.default_rng(0)
LENGTHS = st.one_of(st.integers(1, 20), st.sampled_from([31, 32, 33, 64, 65, 97, 110, 257, 530]))
DTYPES = st.sampled_from(["float32", "float64"])


@pytest.fixture(params=[1, 3], ids="{} threads".format, autouse=True, scope="module")
def threads(request):
    before = nts.get_num_threads()
    nts.set_num_threads(request.param)
    yield
    nts.set_num_threads(before)


def whole_numbers(*shape, dtype="float32"):
    """Sums of their products are exact, so results must be equal, whatever the order of adding."""
    return RANDOM.integers(-4, 5, shape).astype(dtype)


def assert_exact(f, *arrays):
    np.testing.assert_array_equal(nts.jit(f)(*arrays).numpy(), f(*arrays), strict=True)


@settings(max_examples=120)
@given(LENGTHS, LENGTHS, LENGTHS, st.lists(st.integers(0, 2), min_size=3, max_size=3), DTYPES)
def test_products(rows, depth, columns, forms, dtype):
    def operand(form, *shape):
        stored = [shape, shape[::-1], (shape[0], 2 * shape[1])][form]
        return whole_numbers(*stored, dtype=dtype), [
            lambda x: x,
            np.transpose,
            lambda x: x[:, ::-2],
        ][form]

    (a, left), (b, right) = operand(forms[0], rows, depth), operand(forms[1], depth, columns)
    addend = whole_numbers(*[(), (columns,), (rows, columns)][forms[2]], dtype=dtype)
    assert_exact(lambda a, b, c: left(a) @ right(b) + c, a, b, addend)


@pytest.mark.parametrize("shape", [(20, 9000, 12), (3000, 40, 40), (4, 300, 700)])
def test_products_cut_along_each_axis(shape):
    rows, depth, columns = shape
    a, b, c = whole_numbers(rows, depth), whole_numbers(depth, columns), whole_numbers(columns)
    assert_exact(lambda a, b, c: a @ b + c, a, b, c)


def test_a_sum_of_products_with_shared_and_separate_factors():
    xs, w = whole_numbers(7, 9, 20), whole_numbers(33, 20)

    def f(xs, w):
        hidden = [np.maximum(x @ w.T, 0) for x in xs]
        return sum((h.T @ x for h, x in zip(hidden[1:], xs[1:], strict=True)), hidden[0].T @ xs[0])

    assert_exact(f, xs, w)


def test_batched_products_of_strided_heads():
    def scores(x):
        heads = x.reshape(3, 21, 2, 5, 18).transpose(2, 0, 3, 1, 4)
        return (heads[0] @ heads[1].swapaxes(-1, -2) @ heads[1]).swapaxes(1, 2)

    assert_exact(scores, whole_numbers(3, 21, 180))


@settings(max_examples=60)
@given(st.lists(st.sampled_from([1, 2, 7, 16, 37, 300]), min_size=1, max_size=3), st.data(), DTYPES)
def test_loops_and_reductions(shape, data, dtype):
    axes = tuple(data.draw(st.sets(st.sampled_from(range(len(shape))))))
    order = data.draw(st.permutations(range(len(shape))))
    total = data.draw(st.sampled_from([np.sum, np.max, np.min]))
    shape[0] = min(shape[0], 37) if np.prod(shape) > 1e6 else shape[0]
    x = whole_numbers(*shape, dtype=dtype)
    y = whole_numbers(*x.transpose(order).shape, dtype=dtype)
    assert_exact(lambda x, y: total(x.transpose(order) * y - y[..., :1], axes), x, y)


@pytest.mark.parametrize("width", [1, 5, 40])
def test_gather_scatter_scan_and_sort(width):
    table, index = whole_numbers(5000, width), RANDOM.integers(-5000, 5000, 70_000)
    assert_exact(lambda t, i: np.cumsum(t[i], 1), table, index)
    assert_exact(lambda t: np.argsort(t, 0, stable=True), table)
    counts = np.bincount(index % 5000, minlength=5000)[:, None] * np.ones_like(table)
    np.testing.assert_array_equal(nts.grad(lambda t: t[index].sum())(table).numpy(), counts)


@pytest.mark.parametrize("shape", [(1, 1), (3, 2), (2, 77), (1, 70_001), (9000, 7)])
def test_sorting_is_stable_with_nan_last_however_the_rows_are_cut(shape):
    x = RANDOM.choice([0.0, -0.0, np.nan, -np.inf, *range(30)], shape).astype("float32")
    for dtype in ("float32", "float16", "bool"):
        assert_exact(lambda x: np.argsort(x, stable=True), x.astype(dtype))


def test_a_long_running_sum_keeps_its_digits():
    x = np.full(100_000, 0.1, "float32")
    np.testing.assert_allclose(nts.cumsum(x).numpy(), x.cumsum(dtype=float), 1e-7)


@pytest.mark.parametrize(
    ("channels", "outputs", "options"),
    [(1, 16, {}), (19, 35, {"padding": (2, 1)}), (16, 8, {"stride": (2, 2), "dilation": (1, 2)})],
)
def test_convolution_and_its_adjoints(channels, outputs, options):
    x, w = whole_numbers(7, channels, 13, 12), whole_numbers(outputs, channels, 4, 3)
    expected = convolve(x, w, **options)
    dy = whole_numbers(*expected.shape)

    @nts.jit
    def both_ways(x, w):
        y, pullback = nts.vjp(lambda x, w: nts.conv2d(x, w, **options), x, w)
        return y, *pullback(dy)

    y, dx, dw = both_ways(x, w)
    np.testing.assert_array_equal(y.numpy(), expected)
    # A convolution is linear in each operand: ⟨dy, conv(u, w)⟩ = ⟨dx, u⟩ for every u.
    u, v = whole_numbers(*x.shape, dtype=float), whole_numbers(*w.shape, dtype=float)
    assert (dx.numpy() * u).sum() == (dy * convolve(u, w, **options)).sum()
    assert (dw.numpy() * v).sum() == (dy * convolve(x.astype(float), v, **options)).sum()


def test_results_repeat_bit_for_bit():
    x = RANDOM.normal(size=(4000, 60)).astype("float32")
    f = nts.jit(lambda x: np.tanh(x.T @ x / 100) + np.sum(x, 0) + np.sum(x))
    assert len({f(x).numpy().tobytes() for _ in range(50)}) == 1


def test_the_threads_totals_are_added_when_they_are_long():
    x = whole_numbers(96, 100_000)
    np.testing.assert_array_equal(nts.tensor(x).sum(0), x.sum(0))


@pytest.mark.parametrize("stalls", [False, True])
def test_decaying_moments_keep_every_bit(stalls, monkeypatch):
    monkeypatch.setattr(Machine, "stalls_on_subnormals", stalls)

    def step(p, m, v, g):
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
        return p - 0.01 * m / (np.sqrt(v) + 1e-30), m, v

    sizes = 10.0 ** np.random.default_rng(0).uniform(-46, 0, (4, 500))
    arrays = np.concatenate([sizes, np.ones((4, 500)), -sizes * [[1], [1], [0], [1]]], 1).astype(
        "f4"
    )
    for found, expected in zip(nts.jit(step)(*arrays), step(*arrays), strict=True):
        np.testing.assert_array_equal(found.numpy(), expected, strict=True)
