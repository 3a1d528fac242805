"""Values and dtypes of the elementwise functions at the edges, against NumPy and SciPy."""

import math

import mpmath
import numpy as np
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st

import autograd_nts as nts
from autograd_nts.core.hooks import FUNCTIONS
from autograd_nts.ops.elementwise import scipy_special as hosted

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

UFUNCS = {name: f for name, f in FUNCTIONS.items() if hasattr(f, "nin") and f.__name__ == name}
COMPILED = [name for name in UFUNCS if name not in hosted.__all__]  # SciPy computes the others
NUMPY = [getattr(np, name) for name in COMPILED if hasattr(np, name)]
UNARY = [*(f for f in NUMPY if f.nin == 1), np.round, np.nan_to_num, np.angle, np.isposinf]
BINARY = [*(f for f in NUMPY if f.nin == 2), np.isclose]
SCIPY = [getattr(scipy.special, name) for name in COMPILED if not hasattr(np, name)]
EITHER_ZERO = (np.maximum, np.minimum, np.fmax, np.fmin, np.nextafter)  # NumPy's loops differ


def edges(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        return np.array([n for n in (0, 1, 2, 7, 64, most, -1, -7, least) if n >= least], dtype)
    info = np.finfo(dtype)
    small = [0, info.smallest_subnormal, info.tiny, info.eps, 0.1, 0.5]
    sizes = np.array([*small, 1, 2, 2.5, 3, 100, 1000, info.max**0.5 * 2, info.max, np.inf], dtype)
    return np.concatenate([sizes, -sizes, np.array([np.nan], dtype)])


def assert_agrees(function, found, expected):
    found, expected = found.numpy(), np.asarray(expected)
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(found, expected, function.__name__, strict=True)
        return
    info = np.finfo(expected.dtype)
    close = {"rtol": 8 * info.eps, "atol": 2 * info.smallest_subnormal, "strict": True}
    np.testing.assert_allclose(found, expected, err_msg=function.__name__, **close)
    if function not in EITHER_ZERO:
        assert (np.signbit(found) == np.signbit(expected))[expected == 0].all(), function.__name__


def check(functions, *operands):
    """All the functions are compiled together, which is several times quicker than one by one."""
    tensors = [nts.tensor(x) if isinstance(x, np.ndarray) else x for x in operands]
    expected = {}
    for f in functions:
        try:
            expected[f] = f(*operands)
        except (TypeError, ValueError, OverflowError) as error:
            kind = next(k for k in (TypeError, OverflowError, ValueError) if isinstance(error, k))
            with pytest.raises(kind):
                f(*tensors)
    results = nts.jit(lambda: [f(*tensors) for f in expected])()
    for (f, theirs), ours in zip(expected.items(), results, strict=True):
        for pair in zip(ours, theirs, strict=True) if type(theirs) is tuple else [(ours, theirs)]:
            assert_agrees(f, *pair)


@pytest.mark.parametrize("dtype", ["?", "i1", "u8", "f2", "f4", "f8"])
def test_one_operand(dtype):
    integral = np.dtype(dtype).kind != "f"  # NumPy's 1 / 0 for integers depends on the processor
    check([f for f in UNARY if not (integral and f is np.reciprocal)], edges(dtype))


@pytest.mark.parametrize("pair", ["? ?", "i1 i1", "u1 u1", "i8 u8", "f2 f2", "f4 i1", "f8 f8"])
def test_two_operands(pair):
    first, second = pair.split()
    check(BINARY, edges(first)[:, None], edges(second))


@pytest.mark.parametrize(("dtype", "scalar"), [("u1", -1), ("i1", 300), ("f4", 0.1)])
def test_a_python_scalar_takes_the_other_dtype_or_raises(dtype, scalar):
    check([f for f in BINARY if not f.__name__.startswith("logical")], edges(dtype), scalar)


def test_empty_operands():
    check(UNARY, np.ones((0, 3), "f4"))
    check(BINARY, np.ones((2, 0), "i4"), np.ones(1, "i4"))


def test_an_integer_out_of_range_is_named(run):
    with pytest.raises(OverflowError, match=r"(?s)integer 300 is out of range for int8.*x \+ 300"):
        run(lambda x: x + 300)(nts.ones(2, "i1"))


@given(st.integers(-(2**63), 2**63 - 1), st.integers(0, 2**64 - 1))
def test_signed_and_unsigned_are_compared_exactly(a, b):
    for b in (b, abs(a), abs(a) + 1):  # noqa: B020
        x, y = nts.tensor(a, "i8"), nts.tensor(b, "u8")
        found = [(x < y).item(), (y <= x).item(), (x == y).item(), (y > a).item()]
        assert found == [a < b, b <= a, a == b, b > a]


@given(st.floats(-1e300, 1e300), st.floats(1e-5, 1e300), st.sampled_from([1, -1]))
def test_divmod_is_pythons(a, b, sign):
    assert tuple(x.item() for x in divmod(nts.tensor(a), sign * b)) == divmod(a, sign * b)


@pytest.mark.parametrize("dtype", ["i4", "f4", "f8"])
@pytest.mark.parametrize("function", SCIPY, ids=lambda f: f.__name__)
def test_special_functions(function, dtype):
    x = edges(dtype)
    x = x[~((x != 0) & (np.abs(x) < 1e-308))]  # there SciPy's gammaln overflows, wrongly
    if function.__name__ in ("kl_div", "pseudo_huber"):  # and so do SciPy's quotients in these
        x = x[~((np.abs(np.log10(np.abs(x * 1.0))) > 18) & np.isfinite(1 / x) & np.isfinite(x))]
    operands = [x] if function.nin == 1 else [x[:, None], x]
    expected = function(*operands)
    info, found = np.finfo(expected.dtype), function(*map(nts.tensor, operands)).numpy()
    np.testing.assert_allclose(found, expected, 32 * info.eps, info.tiny, strict=True)


@pytest.mark.parametrize("order", [0, 1, 2, 100])
def test_polygamma(order):
    x = np.array([-7.3, -0.25, 0.1, 1, 2.5, 9.9, 33, 150, 1000])
    with mpmath.workprec(200):
        exact = [float(mpmath.psi(order, each)) for each in x]
    np.testing.assert_allclose(nts.polygamma(order, x).numpy(), exact, rtol=1e-15 * (order + 10))


@pytest.mark.parametrize("order", [-1, 101])
def test_polygamma_refuses_other_orders(order):
    with pytest.raises(ValueError, match="from 0 to 100"):
        nts.polygamma(order, 1.0)


@pytest.mark.parametrize("decimals", [-2, 1])
@pytest.mark.parametrize("x", [np.array([0.25, -0.35, 150, 250, np.inf]), np.array([150, -251])])
def test_round_to_decimals(x, decimals):
    assert_agrees(np.round, nts.tensor(x).round(decimals), x.round(decimals))


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [
        *[("f4", None, 0.5), ("f4", 2, -2), ("f4", math.nan, None), ("u8", 1, None)],
        *[("i1", -1000, 1000), ("i1", 200.5, None), ("i1", None, np.int16(-200)), ("?", 5, None)],
    ],
)
def test_clip(dtype, low, high):
    x = edges(dtype)
    assert_agrees(np.maximum, np.clip(nts.tensor(x), low, high), np.clip(x, low, high))


def test_sinc_and_the_complex_functions_of_reals():
    check([np.sinc, np.real, np.imag, np.isreal, np.iscomplex, np.fix], edges("f8"))
