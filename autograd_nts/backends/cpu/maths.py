"""Transcendental functions on vectors, without branches, within 4 ulp over their whole range."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from .code import F64, I32, Type, Value, Variable

# Sums of floats that are exact to far beyond their own precision.
_LN2 = {
    32: (0.693359375, math.log(2) - 0.693359375),
    64: (0.6931471803691238, 1.9082149292705877e-10),
}
_HALF_PI = (math.pi / 2, 6.123233995736766e-17, -1.4973849048591698e-33)


def per_lane(name: str, *args: Value) -> Value:
    """Call a scalar function of the C library, or one of the user's, on each lane in use."""
    function, type = args[0].function, args[0].type
    places = [function.stack(arg.type) for arg in args]
    for place, arg in zip(places, args, strict=True):
        place.store(arg)
    element = type.times(0)
    with function.loop(0, type.lanes if function.lanes is None else function.lanes) as lane:
        scalars = [place.at(lane, element).load(element) for place in places]
        places[0].at(lane, element).store(function.call(element, name, *scalars))
    return places[0].load(type)


def c_library(name: str, *args: Value) -> Value:
    return per_lane(name + "f" * (args[0].type.bits == 32), *args)


def _info(x: Value) -> np.finfo:
    return np.finfo(f"f{x.type.bits // 8}")


def _integer(x: Value) -> Type:
    return Type("i", x.type.bits)


def _fma(a: Value, b: Value | float, c: Value | float) -> Value:
    return a.intrinsic("fmuladd", b, c)


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Σ coefficients[i] · xⁱ, as two chains in x² so that they overlap in the processor."""
    if len(coefficients) > 4:
        square = x * x
        odd, even = _horner(square, coefficients[1::2]), _horner(square, coefficients[::2])
        return _fma(odd, x, even)
    return _horner(x, coefficients)


def _horner(x: Value, coefficients: Sequence[float]) -> Value:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = _fma(total, x, coefficient)
    return total


def _power_of_two(n: Value, like: Value) -> Value:
    info = _info(like)
    return ((n + (info.maxexp - 1)) << info.nmant).view(like.type)


def _reduce_exp(x: Value, binary: bool = False) -> tuple[Value, Value]:
    """n and p with exp(x) = 2ⁿ (1 + p); if `binary`, with 2ˣ in place of exp(x)."""
    # Adding this number rounds to a whole number, and leaves it in the low bits.
    rounder = x.like(1.5 * 2.0 ** _info(x).nmant)
    shifted = x + rounder if binary else _fma(x, 1 / math.log(2), rounder)
    whole = shifted - rounder
    high, low = _LN2[x.type.bits]
    r = (x - whole) * math.log(2) if binary else _fma(whole, -low, _fma(whole, -high, x))
    taylor = [1 / math.factorial(k) for k in range(2, 8 if x.type.bits == 32 else 14)]
    n = shifted.view(_integer(x)) - rounder.view(_integer(x))
    return n, _fma(r * r, _polynomial(r, taylor), r)


def exp(x: Value, binary: bool = False) -> Value:
    info, doubling = _info(x), 1 if binary else math.log(2)
    # Underflowing lanes are kept out of the arithmetic: denormals stall some processors.
    vanishes = x < (info.minexp - info.nmant - 1) * doubling
    n, p = _reduce_exp(vanishes.select(0, x.min((info.maxexp + 1) * doubling)), binary)
    half = n >> 1  # two factors, so that neither leaves the range of normal numbers
    first = _power_of_two(half, x)
    return vanishes.select(0, _fma(p, first, first) * _power_of_two(n - half, x))


def exp2(x: Value) -> Value:
    return exp(x, binary=True)


def expm1(x: Value) -> Value:
    info = _info(x)
    n, p = _reduce_exp(x.max(-40).min((info.maxexp + 0.25) * math.log(2)))
    half = _power_of_two(n - 1, x)  # 2ⁿ itself may overflow
    return (x.intrinsic("fabs") < float(info.eps) / 4).select(x, _fma(p, half, half - 0.5) * 2)


def _decay(x: Value) -> tuple[Value, Value, Value]:
    """4e, e − 1 and 1 / (1 + e) for e = exp(−2|x|). In one loop, tanh and its slope share them."""
    info, exponent = _info(x), x.intrinsic("fabs") * -2
    vanishes = exponent < (info.minexp - info.nmant - 3) * math.log(2)
    n, p = _reduce_exp(vanishes.select(-64, exponent))
    scale = _power_of_two(n.intrinsic("smax", -100), x)
    less_one = _fma(p, scale, scale - 1)
    first = _power_of_two((n >> 1) + 2, x)
    four_times = vanishes.select(0, _fma(p, first, first) * _power_of_two(n - (n >> 1), x))
    return four_times, less_one, 1 / (less_one + 2)


def tanh(x: Value) -> Value:
    _, less_one, inverse = _decay(x)
    return (less_one * inverse).intrinsic("copysign", x)


def sech2(x: Value) -> Value:
    four_times, _, inverse = _decay(x)
    return four_times * inverse * inverse


def log(x: Value, binary: bool = False) -> Value:
    info, integer = _info(x), _integer(x)
    denormal = x < float(info.tiny)
    bits = denormal.select(x * 2.0**info.nmant, x).view(integer)
    # x = 2ⁿ (1 + f), with 1 + f between √½ and √2
    n = (bits - x.like(math.sqrt(0.5)).view(integer)) >> info.nmant
    f = (bits - (n << info.nmant)).view(x.type) - 1
    whole = n.to(I32).to(x.type) - denormal.select(x.like(info.nmant), 0)
    s = f / (f + 2)
    square = s * s
    atanh = [2 / k for k in range(3, 11 if x.type.bits == 32 else 23, 2)]
    near_one = f - s * (f - square * _polynomial(square, atanh))
    if binary:
        result = _fma(near_one, 1 / math.log(2), whole)
    else:
        high, low = _LN2[x.type.bits]
        result = _fma(whole, high, _fma(whole, low, near_one))
    special = (x == 0).select(-math.inf, (x < 0).select(math.nan, x))
    return ((x > 0) & (x < math.inf)).select(result, special)


def log2(x: Value) -> Value:
    return log(x, binary=True)


def log1p(x: Value) -> Value:
    rounded = x + 1
    plain = log(rounded)
    corrected = plain + (x - (rounded - 1)) / rounded
    return (rounded == 1).select(x, ((rounded > 0) & (x < math.inf)).select(corrected, plain))


def _sine(x: Value, quarter_turns: int, name: str) -> Value:
    wide = x.to(F64)
    turns = (wide * (2 / math.pi)).intrinsic("rint")
    for part in _HALF_PI[: 2 if x.type.bits == 32 else 3]:
        wide = turns.intrinsic("fma", -part, wide)
    r, quadrant = wide.to(x.type), turns.to(I32) + quarter_turns
    square, terms = r * r, range(1, 6 if x.type.bits == 32 else 9)
    odd = _horner(square, [(-1) ** k / math.factorial(2 * k + 1) for k in terms])
    even = _horner(square, [(-1) ** k / math.factorial(2 * k) for k in terms])
    value = ((quadrant & 1) == 0).select(_fma(r * square, odd, r), _fma(square, even, 1))
    value = ((quadrant & 2) == 0).select(value, -value)
    result = Variable(value if quarter_turns else (x == 0).select(x, value))
    huge = x.intrinsic("fabs") > 1e6  # these need more digits of π
    with x.function.when(huge.any()):
        result.set(huge.select(c_library(name, x), result.get()))
    return result.get()


def sin(x: Value) -> Value:
    return _sine(x, 0, "sin")


def cos(x: Value) -> Value:
    return _sine(x, 1, "cos")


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
    n, p = _reduce_exp(_polynomial(size - 1, _ERF_FAR))
    scale = _power_of_two(n, x)
    near = size * _horner(size * size, _ERF_NEAR)
    return (size > 1).select(1 - _fma(p, scale, scale), near).intrinsic("copysign", x)
