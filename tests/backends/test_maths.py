"""The vectorised functions, against the C library in a wider type."""

import mpmath
import numpy as np
import pytest
import scipy.special

import autograd_nts as nts

NAMES = (
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "sin", "cos", "tan"),
    *("arcsin", "arccos", "arctan", "sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh"),
)
WIDER = {"float32": np.float64, "float64": np.longdouble}


def whole_range(dtype, count=100_000):
    """Any bit patterns, moderate numbers, and both sides of each place where a method changes."""
    random, info = np.random.default_rng(0), np.finfo(dtype)
    patterns = np.frombuffer(random.bytes(count * info.bits // 8), dtype)
    moderate = [random.uniform(-most, most, count) for most in (1, 5, 110, 1100, 1e6)]
    halves = np.arange(0, 2200) / 2
    turns = np.concatenate([np.arange(2000), random.integers(0, 640_000, count // 10)]) * np.pi / 2
    marks = [0, 2**0.5, 0.5**0.5, 1e6, info.tiny, info.eps, info.eps / 4, info.max, np.inf, np.nan]
    edges = np.concatenate([marks, halves, halves * np.log(2), turns]).astype(dtype)
    near = [edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf)]
    return np.concatenate([patterns, *moderate, *near, *np.negative(near)], dtype=dtype)


def worst_ulps(found, exact):
    rounded = exact.astype(found.dtype)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(found[~finite], rounded[~finite])
    np.testing.assert_array_equal(np.signbit(found[exact == 0]), np.signbit(exact[exact == 0]))
    place = np.spacing(np.nextafter(np.abs(rounded), 0))
    return np.max((np.abs(found - exact) / place)[finite])


@pytest.mark.parametrize("dtype", WIDER)
@pytest.mark.parametrize("name", NAMES)
def test_within_4_ulp_over_the_whole_range(name, dtype):
    with np.errstate(all="ignore"):
        x = whole_range(dtype, 30_000)
        if np.finfo(WIDER[dtype]).bits == np.finfo(dtype).bits:
            pytest.skip("this platform has no wider float")
        exact = getattr(np, name)(x.astype(WIDER[dtype]))
        assert worst_ulps(getattr(nts, name)(x).numpy(), exact) <= 4


@pytest.mark.parametrize("dtype", WIDER)
@pytest.mark.parametrize("name, ulps", [("power", 1.5), ("arctan2", 4), ("hypot", 2), ("fmod", 0)])
def test_functions_of_two_over_the_whole_range(name, ulps, dtype):
    random, info = np.random.default_rng(1), np.finfo(dtype)
    if np.finfo(WIDER[dtype]).bits == info.bits:
        pytest.skip("this platform has no wider float")
    marks = [0, 0.5, 1, 2, 3, info.smallest_subnormal, info.tiny, info.max, np.inf, np.nan]
    edges = np.meshgrid(*[np.array([*marks, *np.negative(marks)], dtype)] * 2)
    with np.errstate(all="ignore"):
        x = whole_range(dtype, 5000)
        in_range = random.uniform(-1.1, 1.1, len(x)) * np.log(info.max) / np.log(abs(x))
        ys = [random.permutation(x), in_range, in_range.round(), x / random.integers(1, 9, len(x))]
        x = np.concatenate([*[x] * len(ys), edges[0].ravel()])
        y = np.concatenate([*ys, edges[1].ravel()], dtype=dtype)
        exact = getattr(np, name)(x.astype(WIDER[dtype]), y.astype(WIDER[dtype]))
        assert worst_ulps(getattr(nts, name)(x, y).numpy(), exact) <= ulps


@pytest.mark.parametrize("dtype", WIDER)
def test_whole_powers_roots_and_logarithms_are_exact(dtype):
    most = 2 ** np.finfo(dtype).nmant
    cases = [(x, n, x**n) for x in range(-200, 200) for n in range(60) if abs(x**n) < most]
    x, n, powers = np.array(cases, dtype).T
    np.testing.assert_array_equal(nts.power(x, n).numpy(), powers)
    np.testing.assert_array_equal(nts.cbrt(powers[n == 3]).numpy(), x[n == 3])
    np.testing.assert_array_equal(nts.log10(powers[x == 10]).numpy(), n[x == 10])


@pytest.mark.parametrize("dtype", WIDER)
def test_the_neighbours_of_wider_floats(dtype):
    with np.errstate(all="ignore"):
        x, goals = whole_range(dtype, 100), np.array([[-np.inf], [-0.0], [1], [np.nan]], dtype)
        assert worst_ulps(nts.nextafter(x, goals).numpy(), np.nextafter(x, goals)) == 0


def test_erf_within_4_ulp_over_the_whole_range():
    with np.errstate(all="ignore"):
        x = whole_range("float32")
        assert worst_ulps(nts.erf(x).numpy(), scipy.special.erf(x.astype(float))) <= 4


def test_sine_keeps_its_digits_where_a_float_is_closest_to_a_multiple_of_pi():
    x = np.array([29 * np.pi / 2, 204551 * np.pi / 2, 1e22])
    with mpmath.workprec(1200):
        exact = np.array([float(mpmath.cos(each)) for each in x])
    np.testing.assert_array_max_ulp(nts.cos(x).numpy(), exact, 4)


@pytest.mark.parametrize("dtype", WIDER)
def test_powers_of_two_are_exact(dtype):
    info = np.finfo(dtype)
    n = np.arange(info.minexp - info.nmant, info.maxexp)
    powers = np.ldexp(np.ones(1, dtype), n)
    np.testing.assert_array_equal(nts.exp2(n.astype(dtype)).numpy(), powers)
    np.testing.assert_array_equal(nts.log2(powers).numpy(), n)


def every_half():
    return np.arange(2**16, dtype=np.uint16).view(np.float16)


def test_float64_is_rounded_to_float16_once():
    halves = np.unique(every_half()[np.isfinite(every_half())]).astype(float)
    ties = np.append((halves[1:] + halves[:-1]) / 2, 65520)
    x = np.concatenate([ties, ties * (1 + 1e-12), ties * (1 - 1e-12), [1e300, -1e-300, np.nan]])
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(nts.astype(x, "f2").numpy(), x.astype("f2"))


def test_fusing_does_not_change_a_float16_result(run):
    def f(x):
        return (x * x + 0.1) / 3 - x

    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(run(f)(nts.tensor(every_half())).numpy(), f(every_half()))


@pytest.mark.parametrize("goal", [-np.inf, 1, np.inf])
def test_the_neighbours_of_every_float16(goal):
    with np.errstate(all="ignore"):
        expected = np.nextafter(every_half(), goal)
    np.testing.assert_array_equal(nts.nextafter(every_half(), goal).numpy(), expected)
