"""Exponentials and logarithms, the hyperbolic functions, and erf."""

from __future__ import annotations

import math

from ..code import Value
from .floats import (
    c_library,
    fma,
    horner,
    limits,
    nearest,
    polynomial,
    power_of_two,
    split,
)

# Sums of floats that are exact to far beyond their own precision.
LN2 = {
    32: (0.693359375, math.log(2) - 0.693359375),
    64: (0.6931471803691238, 1.9082149292705877e-10),
}


def exp_series(r: Value) -> Value:
    """(exp(r) − 1 − r) / r², for |r| up to log(2) / 2."""
    return polynomial(r, [1 / math.factorial(k) for k in range(2, 8 if r.type.bits == 32 else 14)])


def _reduce_exp(x: Value, binary: bool = False) -> tuple[Value, Value]:
    """n and p with exp(x) = 2ⁿ (1 + p); if `binary`, with 2ˣ in place of exp(x)."""
    whole, n = nearest(x, 1 if binary else 1 / math.log(2))
    high, low = LN2[x.type.bits]
    r = (x - whole) * math.log(2) if binary else fma(whole, -low, fma(whole, -high, x))
    return n, fma(r * r, exp_series(r), r)


def exp(x: Value, binary: bool = False) -> Value:
    info, doubling = limits(x), 1 if binary else math.log(2)
    # Underflowing lanes are kept out of the arithmetic: denormals stall some processors.
    vanishes = x < (info.minexp - info.nmant - 1) * doubling
    n, p = _reduce_exp(vanishes.select(0, x.min((info.maxexp + 1) * doubling)), binary)
    half = n >> 1  # two factors, so that neither leaves the range of normal numbers
    first = power_of_two(half, x)
    return vanishes.select(0, fma(p, first, first) * power_of_two(n - half, x))


def exp2(x: Value) -> Value:
    return exp(x, binary=True)


def expm1(x: Value) -> Value:
    info = limits(x)
    n, p = _reduce_exp(x.max(-40).min((info.maxexp + 0.25) * math.log(2)))
    half = power_of_two(n - 1, x)  # 2ⁿ itself may overflow
    return (x.intrinsic("fabs") < float(info.eps) / 4).select(x, fma(p, half, half - 0.5) * 2)


def _decay(x: Value) -> tuple[Value, Value, Value]:
    """4e, e − 1 and 1 / (1 + e) for e = exp(−2|x|). In one loop, tanh and its slope share them."""
    info, exponent = limits(x), x.intrinsic("fabs") * -2
    vanishes = exponent < (info.minexp - info.nmant - 3) * math.log(2)
    n, p = _reduce_exp(vanishes.select(-64, exponent))
    scale = power_of_two(n.intrinsic("smax", -100), x)
    less_one = fma(p, scale, scale - 1)
    first = power_of_two((n >> 1) + 2, x)
    four_times = vanishes.select(0, fma(p, first, first) * power_of_two(n - (n >> 1), x))
    return four_times, less_one, 1 / (less_one + 2)


def tanh(x: Value) -> Value:
    _, less_one, inverse = _decay(x)
    return (less_one * inverse).intrinsic("copysign", x)


def sech2(x: Value) -> Value:
    four_times, _, inverse = _decay(x)
    return four_times * inverse * inverse


def with_ends(x: Value, logarithm: Value) -> Value:
    special = (x == 0).select(-math.inf, (x < 0).select(math.nan, x))
    return ((x > 0) & (x < math.inf)).select(logarithm, special)


def log(x: Value, binary: bool = False) -> Value:
    whole, f = split(x)
    s = f / (f + 2)
    square = s * s
    atanh = [2 / k for k in range(3, 11 if x.type.bits == 32 else 23, 2)]
    near_one = f - s * (f - square * polynomial(square, atanh))
    if binary:
        return with_ends(x, fma(near_one, 1 / math.log(2), whole))
    high, low = LN2[x.type.bits]
    return with_ends(x, fma(whole, high, fma(whole, low, near_one)))


def log2(x: Value) -> Value:
    return log(x, binary=True)


def log1p(x: Value) -> Value:
    rounded = x + 1
    plain = log(rounded)
    corrected = plain + (x - (rounded - 1)) / rounded
    return (rounded == 1).select(x, ((rounded > 0) & (x < math.inf)).select(corrected, plain))


def _quarter_exp(x: Value) -> tuple[Value, Value]:
    """p and q with exp(|x|) / 4 = q (1 + p), which is finite for as long as sinh is."""
    n, p = _reduce_exp(x.intrinsic("fabs").min((limits(x).maxexp + 1.25) * math.log(2)))
    return p, power_of_two(n - 2, x)


def sinh(x: Value) -> Value:
    p, q = _quarter_exp(x)
    less = fma(p, q, q - 0.25)
    result = fma(less / (less + 0.25), 0.5, less + less).intrinsic("copysign", x)
    return (x.intrinsic("fabs") < float(limits(x).eps)).select(x, result)


def cosh(x: Value) -> Value:
    p, q = _quarter_exp(x)
    return fma(quarter := fma(p, q, q), 2, 0.125 / quarter)


def _area(size: Value, less_one: Value) -> Value:
    """`log1p(less_one)`, where that is about twice `size` if they are huge, and may overflow."""
    huge = size > 1 / float(limits(size).eps)
    return log1p(huge.select(size, less_one)) + huge.select(size.like(math.log(2)), 0)


def asinh(x: Value) -> Value:
    size, root = x.intrinsic("fabs"), fma(x, x, 1).intrinsic("sqrt")
    return _area(size, size + x * x / (root + 1)).intrinsic("copysign", x)


def acosh(x: Value) -> Value:
    less = x - 1
    root = fma(less, less, less + less).intrinsic("sqrt")
    return (x < 1).select(math.nan, _area(x, less + root))


def atanh(x: Value) -> Value:
    size = x.intrinsic("fabs")
    return (log1p((size + size) / (1 - size)) * 0.5).intrinsic("copysign", x)


# Chebyshev fits: erf(x) / x in x² for |x| ≤ 1, and log erfc(x) in x − 1 for 1 ≤ x ≤ 4.
_ERF_NEAR = (
    1.12837917, -0.376126267, 0.112835947, -0.026854212, 0.00518908742,
    -0.000801686429, 7.87587506e-05,
)  # fmt: skip
_ERF_FAR = (
    -1.8496055, -2.63896807, -0.843100849, -0.0415904572, 0.0101048603,
    -0.00208173208, 0.000336385926, -3.8454642e-05, 2.63924321e-06, -7.58268197e-08,
)  # fmt: skip


def erf(x: Value) -> Value:
    if x.type.bits == 64:
        return c_library("erf", x)
    size = x.intrinsic("fabs").min(4)
    n, p = _reduce_exp(polynomial(size - 1, _ERF_FAR))
    scale = power_of_two(n, x)
    near = size * horner(size * size, _ERF_NEAR)
    return (size > 1).select(1 - fma(p, scale, scale), near).intrinsic("copysign", x)
