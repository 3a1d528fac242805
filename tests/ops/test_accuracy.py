"""The elementwise functions and activations, and three derivatives of each, at every size."""

import mpmath as mp
import numpy as np
import pytest

import autograd_nts as nts
from autograd_nts.nn import functional as F
from autograd_nts.ops.network import activations

from ..accuracy import POSITIVE, REAL, Case, above, among, either, faults, shares, signed, sizes
from ..sweeps import EVERYTHING, sampled

UNIT, PAIR = (signed(shares),), {"domains": (REAL, REAL), "points": 200}
POWER = 256  # ulps: rounding the exponent less 1 costs up to log(x) / 2 of them


def sigmoid(x):
    return 1 / (1 + mp.exp(-x))


def softplus(x):
    return max(x, 0) + mp.log1p(mp.exp(-abs(x)))


def tanh(x):
    return mp.tanh(max(-5000, min(x, 5000)))


def normal_cdf(x):
    return mp.ncdf(max(-100, min(x, 100)))


def tanh_gelu(x):
    return x * sigmoid(mp.sqrt(8 / mp.pi) * (x + mp.mpf("0.044715") * max(-99, min(x, 99)) ** 3))


def tanhshrink(x):
    with mp.extraprec(max(0, -2 * mp.mag(x))):
        return x - tanh(x)


def elu(x, alpha=1):
    return x if x > 0 else alpha * mp.expm1(x)


def power(y):
    return Case(lambda x: x**y, lambda x: x**y, (REAL if y == int(y) else POSITIVE,), POWER)


CASES = {
    **{x: Case(getattr(np, x), getattr(mp, x)) for x in ("exp", "expm1", "sin", "cos", "tan")},
    **{x: Case(getattr(np, x), getattr(mp, x)) for x in ("sinh", "cosh", "atan", "asinh")},
    **{x: Case(getattr(np, x), getattr(mp, x), UNIT) for x in ("asin", "acos", "atanh")},
    **{x: Case(getattr(np, x), getattr(mp, x), (POSITIVE,)) for x in ("log", "log10", "sqrt")},
    "acosh": Case(np.acosh, mp.acosh, (above(1),)),
    "tanh": Case(np.tanh, tanh),
    "exp2": Case(np.exp2, lambda x: mp.exp(x * mp.ln2)),
    "log2": Case(np.log2, lambda x: mp.log(x, 2), (POSITIVE,)),
    "log1p": Case(np.log1p, mp.log1p, (either(POSITIVE, *UNIT),)),
    "cbrt": Case(np.cbrt, lambda x: mp.sign(x) * mp.cbrt(abs(x))),
    "reciprocal": Case(np.reciprocal, lambda x: 1 / x),
    "square": Case(np.square, lambda x: x * x),
    "sinc": Case(np.sinc, mp.sincpi, (either(signed(sizes(0, 1e5)), sizes(1e17)),)),
    "deg2rad": Case(np.deg2rad, mp.radians),
    **{f"x ** {y}": power(y) for y in (-12, -2.5, -2, -1, -0.5, 0.3, 1.5, 3, 4, 7)},
    "power": Case(
        np.power, mp.power, (POSITIVE, either(signed(sizes(0, 1e4)), among(1, 2, 3))), POWER
    ),
    "multiply": Case(np.multiply, lambda x, y: x * y, **PAIR),
    "divide": Case(np.divide, lambda x, y: x / y, **PAIR),
    "hypot": Case(np.hypot, mp.hypot, **PAIR),
    "atan2": Case(np.atan2, mp.atan2, **PAIR),
    "logaddexp": Case(np.logaddexp, lambda x, y: max(x, y) + softplus(-abs(x - y)), **PAIR),
    "logaddexp2": Case(
        np.logaddexp2, lambda x, y: max(x, y) + softplus(-abs(x - y) * mp.ln2) / mp.ln2, **PAIR
    ),
    "sigmoid": Case(nts.sigmoid, sigmoid),
    "softplus": Case(nts.softplus, softplus),
    "logsigmoid": Case(F.logsigmoid, lambda x: -softplus(-x)),
    "silu": Case(nts.silu, lambda x: x * sigmoid(x)),
    "gelu": Case(nts.gelu, lambda x: x * normal_cdf(x)),
    "gelu by tanh": Case(lambda x: nts.gelu(x, "tanh"), tanh_gelu),
    "mish": Case(F.mish, lambda x: x * tanh(softplus(x))),
    "elu": Case(F.elu, elu),
    "celu": Case(lambda x: F.celu(x, 0.5), lambda x: elu(2 * x) / 2),
    "softsign": Case(activations.softsign, lambda x: x / (1 + abs(x))),
    "tanhshrink": Case(activations.tanh_shrink, tanhshrink),
    "hardswish": Case(F.hardswish, lambda x: x * max(0, min(x + 3, 6)) / 6),
    "hardsigmoid": Case(F.hardsigmoid, lambda x: max(0, min(x + 3, 6)) / mp.mpf(6)),
    "leaky_relu": Case(lambda x: F.leaky_relu(x, 0.25), lambda x: max(x, x / 4)),
}


@pytest.mark.parametrize(
    ("name", "dtype"), sampled([(x, dtype) for x in CASES for dtype in ("f4", "f8")], 13)
)
def test_finite_derivatives_are_true(name, dtype):
    modes = ("reverse", "forward")[: 1 + EVERYTHING]
    assert list(faults(name, CASES[name], dtype, modes)) == []


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_fixed_powers_keep_the_special_values_of_c(dtype):
    x = np.array([-np.inf, -2, -1, -0.0, 0, 0.25, 1, 4, np.inf, np.nan], dtype)
    exponents = [-7, -6, -2.5, -1.5, -0.5, 1.5, 2.5, 5, 6.0]
    for y, found in zip(exponents, nts.jit(lambda x: [x**n for n in exponents])(x), strict=True):
        with np.errstate(all="ignore"):
            expected = np.power(x, np.full_like(x, y))
        np.testing.assert_array_equal(found.numpy(), expected, strict=True)
        assert (np.signbit(found.numpy()) == np.signbit(expected))[expected == 0].all()
