"""Each kind of kernel against NumPy."""

import math

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import autograd_nts as nts
from autograd_nts.backends.cuda.launches import Geometry
from autograd_nts.backends.cuda.simulator import Simulator
from autograd_nts.ops.primitives import contract, scatter

from .helpers import DTYPES, extremes, gpu, host, using

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
each_dtype = pytest.mark.parametrize("dtype", DTYPES, ids=str)
EXACT = "add multiply maximum minimum equal not_equal less less_equal"
BY_KIND = {
    "b": f"{EXACT} bitwise_and bitwise_or bitwise_xor invert",
    "f": f"{EXACT} subtract divide negative absolute fmod copysign nextafter floor rint sqrt",
    **dict.fromkeys(
        "iu",
        f"{EXACT} subtract negative absolute floor_divide remainder fmod left_shift right_shift "
        "bitwise_and bitwise_or bitwise_xor invert",
    ),
}
MATHS = (
    "exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh "
    "arccosh arctanh cbrt hypot arctan2 power ceil trunc"
)


def normal(*shape, dtype="float64"):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


def applying(names):
    functions = [getattr(np, name) for name in names.split()]
    return lambda *args: [f(*args[: f.nin]) for f in functions]


def pairs(dtype):
    return [x.ravel() for x in np.meshgrid(extremes(dtype), extremes(dtype))]


@each_dtype
def test_arithmetic_equals_numpys_at_the_extremes(dtype):
    names, args = BY_KIND[dtype.kind], pairs(dtype)
    found = applying(names)(*map(gpu, args))
    for name, x, expected in zip(names.split(), found, applying(names)(*args), strict=True):
        assert_array_equal(host(x), expected, err_msg=name, strict=True)


@pytest.mark.parametrize("dtype", [x for x in DTYPES if x.kind == "f"], ids=str)
def test_maths_functions(dtype):
    args = pairs(dtype)
    found = applying(MATHS)(*map(gpu, args))
    for name, x, expected in zip(MATHS.split(), found, applying(MATHS)(*args), strict=True):
        assert_allclose(host(x), expected, 8 * np.finfo(dtype).eps, err_msg=name, strict=True)


def test_float32_sines_are_accurate_at_every_scale():
    scales = 2.0 ** np.arange(-140, 127)
    x = np.concatenate([scales * 1.2345, -scales * 1.9, np.arange(1, 40) * np.pi / 2]).astype("f4")
    for f in (np.sin, np.cos, np.tan):
        assert_allclose(host(f(gpu(x))), f(x.astype(float)), 6e-7)


@each_dtype
def test_casts(dtype):
    x = extremes(dtype)
    for target in DTYPES:
        undefined = dtype.kind == "f" and target.kind in "iu"
        chosen = x[np.isfinite(x) & (x >= 0)] if undefined else x
        assert_array_equal(host(gpu(chosen).astype(target)), chosen.astype(target), strict=True)


def test_a_users_scalar_function_fuses_and_does_not_raise():
    @nts.extern.register("cuda_log_ratio", derivative=lambda x: -1 / x)
    def log_ratio(x):
        return math.log(2 / x)

    x = np.array([0.0, 0.5, 4.0, -1.0])
    assert_allclose(host(nts.jit(lambda x: log_ratio(x) + 1)(gpu(x))), np.log(2 / x) + 1)


@numba.njit
def scaled_root(x, scale=2.0):
    if x < 0:
        raise ValueError("negative")
    return scale * math.sqrt(x)


def test_a_users_function_may_call_a_helper_that_raises():
    f = nts.extern.register("cuda_root")(lambda x: scaled_root(x) + 1)
    assert_array_equal(host(f(gpu([4.0, 9.0]))), [5, 7])
    with pytest.raises(ValueError, match=r"cuda_root raised .* -3"):
        f(gpu([4.0, -3.0]))


@given(
    st.lists(st.sampled_from([1, 2, 3, 5, 37]), min_size=1, max_size=4).filter(
        lambda shape: math.prod(shape) < 1500
    ),
    st.sampled_from([np.sum, np.max, np.min, np.prod]),
    st.data(),
)
def test_reductions_of_views(shape, reduce, data):
    axes = list(range(len(shape)))
    order, over = data.draw(st.permutations(axes)), data.draw(st.sets(st.sampled_from(axes)))

    def f(x):
        return reduce(x[::-1].transpose(order) * 1.5, axis=tuple(over))

    assert_allclose(host(nts.jit(f)(gpu(normal(*shape)))), f(normal(*shape)), 1e-11, 1e-12)


@each_dtype
def test_reductions_scans_and_sorting_in_every_dtype(dtype):
    x = np.random.default_rng(0).choice(extremes(dtype), (3, 70))
    finite = np.nan_to_num(x, posinf=2, neginf=-2).round() if dtype.kind == "f" else x
    for f, data in [(np.max, x), (np.min, finite), (np.sum, finite), (np.cumsum, finite)]:
        assert_array_equal(host(f(gpu(data), axis=1)), f(data, axis=1), strict=True)
    assert_array_equal(host(np.argsort(gpu(x))), np.argsort(x, kind="stable"))


def test_float32_sums_keep_their_digits_and_their_infinities():
    x = np.full(20_000, 0.1, "f4")
    assert_allclose(host(gpu(x).sum()), x.sum(dtype=float), 2e-7)
    assert_allclose(host(gpu(x).cumsum()), x.cumsum(dtype=float), 3e-7)
    assert host(gpu([1, np.inf, *range(50)], dtype="f4").sum()) == np.inf


def test_a_running_product_stays_zero():
    x = np.array([0, *[1e30] * 80], "f4")
    assert_array_equal(host(np.cumprod(gpu(x))), 0)


@given(st.lists(st.sampled_from([0.0, -0.0, 1.0, 2.0, np.nan, -np.inf]), min_size=1, max_size=40))
def test_sorting_is_stable_with_nan_last(x):
    assert_array_equal(host(np.argsort(gpu(x))), np.argsort(x, kind="stable"))


def test_resizing_and_selecting():
    x = np.random.default_rng(0).normal(size=(1, 2, 3, 5))

    def total(x):
        return np.sum(nts.nn.functional.interpolate(x, (4, 2), mode="bicubic") ** 2)

    assert_allclose(host(nts.grad(total)(gpu(x))), nts.grad(total)(x).numpy())
    assert_array_equal(host(nts.topk(gpu(x), 2).values), np.sort(x)[..., :-3:-1])
    assert_array_equal(host(np.partition(gpu(x), 2))[..., 2], np.median(x, -1))


@each_dtype
def test_gather_and_scatter(dtype):
    random = np.random.default_rng(0)
    table, values = (random.integers(0, 4, (rows, 3)).astype(dtype) for rows in (6, 11))
    index = random.integers(0, 5, 11)
    assert_array_equal(host(gpu(table)[gpu(index)]), table[index], strict=True)
    written, added = table.copy(), table.copy()
    written[index] = values
    np.add.at(added, index, values)
    for add, expected in enumerate([written, added]):
        found = scatter(gpu(table), gpu(index), gpu(values), add=bool(add))
        assert_array_equal(host(found), expected, strict=True)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("m", "k", "n"), [(2, 2, 2), (5, 17, 7), (19, 9, 18), (3, 150, 4)])
def test_products_with_a_bias_and_transposed_operands(m, k, n, dtype):
    a, b, bias = normal(m, k, dtype=dtype), normal(k, n, dtype=dtype), normal(n, dtype=dtype)
    tolerance = 200 * np.finfo(dtype).eps
    direct = nts.jit(lambda a, b, bias: a @ b + bias)(gpu(a), gpu(b), gpu(bias))
    assert_allclose(host(direct), a @ b + bias, atol=tolerance)
    turned = nts.jit(lambda a, b: a.T[::-1] @ b.T)(gpu(a.T), gpu(b.T))
    assert_allclose(host(turned), a[::-1] @ b, atol=tolerance)


def test_a_product_with_several_axes_in_each_role():
    a, b = normal(2, 3, 9, 2, 2, 8), normal(8, 2, 3, 2, 9, 2)
    labels = ((0, 1, 2, 3, 4, 5), (5, 4, 6, 0, 2, 7), (4, 3, 0, 1, 7, 6))
    expected = np.einsum(a, labels[0], b, labels[1], labels[2])
    assert_allclose(host(contract(gpu(a), gpu(b), labels=labels)), expected, atol=1e-12)


def test_kernels_with_the_blocks_of_a_real_gpu():
    a, b = normal(9, 20), normal(20, 3)
    with using(Simulator(Geometry(256, 2))):
        assert_allclose(host(gpu(a) @ gpu(b)), a @ b, atol=1e-12)
        for axis in (0, 1):
            assert_allclose(host(gpu(a).sum(axis)), a.sum(axis), atol=1e-12)


def test_random_numbers_equal_the_cpus(run):
    def draws(device):
        nts.seed(3)
        drop = run(lambda x: nts.dropout(x, 0.5) + nts.random.random(20))
        return [drop(nts.tensor(np.ones(20), device=device)).numpy() for _ in range(3)]

    found = draws("cuda")
    assert_array_equal(found, draws("cpu"))
    assert not np.array_equal(found[1], found[2])
