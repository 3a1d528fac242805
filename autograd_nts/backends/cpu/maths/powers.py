"""Powers and roots. Some need a logarithm that has more digits than its float."""

from __future__ import annotations

import math
from fractions import Fraction

from ..code import F64, Value, Variable
from .exponentials import LN2, exp_series, with_ends
from .floats import (
    fma,
    horner,
    limits,
    nearest,
    parts,
    polynomial,
    power_of_two,
    split,
)

_LOG10_E = Fraction("0.4342944819032518276511289189166050822944")


def _long_sum(large: Value, small: Value) -> tuple[Value, Value]:
    """The sum, and its rounding error."""
    total = large + small
    return total, small - (total - large)


def _long_product(a: Value, b: Value | float) -> tuple[Value, Value]:
    product = a * b
    return product, a.intrinsic("fma", b, -product)


def _long_log(x: Value) -> tuple[Value, Value]:
    """Two floats whose sum is the logarithm of a positive number, with a dozen more bits."""
    whole, f = split(x)
    divisor, divisor_low = _long_sum(x.like(2), f)
    inverse = 1 / divisor
    s = f * inverse  # the series is 2s + ⅔s³ + ⅖s⁵ ..., whose first two terms need the bits
    s_low = fma(-s, divisor_low, (-s).intrinsic("fma", divisor, f)) * inverse
    square, square_low = _long_product(s, s)
    cube, cube_low = _long_product(square, s)
    factor, factor_low = parts(x, Fraction(2, 3))
    second, low = _long_product(cube, factor)
    rest = polynomial(square, [2 / k for k in range(5, 15 if x.type.bits == 32 else 27, 2)])
    low = fma(fma(square_low, s, cube_low), factor, fma(s_low, fma(square, 2, 2), low))
    low = fma(cube, fma(square, rest, factor_low), low)
    near_one, first_error = _long_sum(s + s, second)
    high, second_error = _long_sum(whole * LN2[x.type.bits][0], near_one)
    return _long_sum(high, fma(whole, LN2[x.type.bits][1], low + (first_error + second_error)))


def log10(x: Value) -> Value:
    """Exact at the powers of 10."""
    (high, low), (factor, factor_low) = _long_log(x), parts(x, _LOG10_E)
    return with_ends(x, high.intrinsic("fma", factor, fma(high, factor_low, low * factor)))


def _single_power(x: Value, y: Value) -> Value:
    """In float64, short series give all the digits that float32 needs."""
    whole, f = (each.to(F64) for each in split(x))
    s = f / (f + 2)
    logarithm = fma(s, polynomial(s * s, [2 / k / math.log(2) for k in range(1, 13, 2)]), whole)
    exponent = (logarithm * y.to(F64)).min(200).max(-200)
    whole, n = nearest(exponent, 1)
    series = polynomial(exponent - whole, [math.log(2) ** k / math.factorial(k) for k in range(9)])
    return (series * power_of_two(n, series)).to(x.type.times(0))


def _double_power(x: Value, y: Value) -> Value:
    info, (logarithm, low) = limits(x), _long_log(x)
    exponent, error = _long_product(y, logarithm)
    vanishes = exponent < (info.minexp - info.nmant - 1) * math.log(2)
    overflows = exponent > (info.maxexp + 1) * math.log(2)
    exponent = (vanishes | overflows).select(0, exponent)
    whole, n = nearest(exponent, 1 / math.log(2))
    r = fma(whole, -LN2[64][0], exponent)
    r, low = _long_sum(r, fma(whole, -LN2[64][1], fma(y, low, error)))
    first, error = _long_sum(x.like(1), r)
    mantissa = first + fma(r * r, exp_series(r), fma(low, first, error))
    result = mantissa * power_of_two(n >> 1, x) * power_of_two(n - (n >> 1), x)
    return vanishes.select(0, overflows.select(math.inf, result))


def pow(x: Value, y: Value) -> Value:
    """Within 1.5 ulp, and so much closer for moderate powers that whole ones are exact."""
    size = x.intrinsic("fabs")
    result = Variable((_single_power if x.type.bits == 32 else _double_power)(size, y))
    finite = (size < math.inf) & (y.intrinsic("fabs") < math.inf)
    with x.function.when((~(finite & (x > 0))).any()):
        growth = y * with_ends(size, size - 1)
        limit = (growth > 0).select(math.inf, (growth < 0).select(0, x.like(math.nan)))
        value = ((size == 1) | (y == 0)).select(
            1, (finite & (size > 0)).select(result.get(), limit)
        )
        is_whole, is_even = (each.intrinsic("rint") == each for each in (y, y * 0.5))
        value = (is_whole & ~is_even).select(value.intrinsic("copysign", x), value)
        result.set(((x < 0) & (size < math.inf) & ~is_whole).select(math.nan, value))
    return result.get()


def cbrt(x: Value) -> Value:
    size = x.intrinsic("fabs")
    whole, f = split(size)
    third, n = nearest(whole, 1 / 3)
    left = fma(third, -3, whole)  # −1, 0 or 1

    def two_to(power: float) -> Value:
        return (left == 0).select(1, (left > 0).select(x.like(2**power), 2**-power))

    # Newton's method needs no division for the inverse of the root.
    m, r = (f + 1) * two_to(1), horner(f, (1, -1 / 3, 2 / 9, -14 / 81, 35 / 243)) * two_to(-1 / 3)
    for _ in range(x.type.bits // 32):
        r = fma(r * (1 / 3), fma(r * r, r * -m, 1), r)
    root = r * r * m
    root = fma((root * root).intrinsic("fma", root, -m), r * r * (-1 / 3), root)
    result = (root * power_of_two(n, x)).intrinsic("copysign", x)
    return ((size > 0) & (size < math.inf)).select(result, x)


def hypot(x: Value, y: Value) -> Value:
    a, b, unit = x.intrinsic("fabs"), y.intrinsic("fabs"), 2.0 ** (limits(x).maxexp * 3 // 4)
    longer, edge = a.max(b), math.sqrt(unit)
    scale, back = (
        (longer > edge).select(1 / n, (longer < 1 / edge).select(n, x.like(1)))
        for n in (unit, 1 / unit)
    )
    root = fma(a * scale, a * scale, (b * scale) * (b * scale)).intrinsic("sqrt") * back
    return ((a == math.inf) | (b == math.inf)).select(math.inf, root)
