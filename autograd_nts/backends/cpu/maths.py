"""Transcendental functions on vectors, without branches, within 4 ulp over their whole range."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from .code import F64, I32, Type, Value, Variable

# Sums of floats that are exact to far beyond their own precision.
_LN2 = {
    32: (0.693359375, math.log(2) - 0.693359375),
    64: (0.6931471803691238, 1.9082149292705877e-10),
}
_PI = Fraction("3.141592653589793238462643383279502884197169399375105820974945")
_LOG10_E = Fraction("0.4342944819032518276511289189166050822944")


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


def _rounded(x: Value, factor: float) -> tuple[Value, Value]:
    """The whole number nearest to a product that is not huge, as a float and as an integer."""
    rounder = x.like(1.5 * 2.0 ** _info(x).nmant)  # adding it leaves that in the low bits
    shifted = _fma(x, factor, rounder)
    return shifted - rounder, shifted.view(_integer(x)) - rounder.view(_integer(x))


def _exp_series(r: Value) -> Value:
    """(exp(r) − 1 − r) / r², for |r| up to log(2) / 2."""
    return _polynomial(r, [1 / math.factorial(k) for k in range(2, 8 if r.type.bits == 32 else 14)])


def _reduce_exp(x: Value, binary: bool = False) -> tuple[Value, Value]:
    """n and p with exp(x) = 2ⁿ (1 + p); if `binary`, with 2ˣ in place of exp(x)."""
    whole, n = _rounded(x, 1 if binary else 1 / math.log(2))
    high, low = _LN2[x.type.bits]
    r = (x - whole) * math.log(2) if binary else _fma(whole, -low, _fma(whole, -high, x))
    return n, _fma(r * r, _exp_series(r), r)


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


def _split(x: Value) -> tuple[Value, Value]:
    """n and f with x = 2ⁿ (1 + f), and 1 + f between √½ and √2."""
    info, integer = _info(x), _integer(x)
    denormal = x < float(info.tiny)
    bits = denormal.select(x * 2.0**info.nmant, x).view(integer)
    n = (bits - x.like(math.sqrt(0.5)).view(integer)) >> info.nmant
    f = (bits - (n << info.nmant)).view(x.type) - 1
    return n.to(I32).to(x.type) - denormal.select(x.like(info.nmant), 0), f


def _with_ends(x: Value, logarithm: Value) -> Value:
    special = (x == 0).select(-math.inf, (x < 0).select(math.nan, x))
    return ((x > 0) & (x < math.inf)).select(logarithm, special)


def log(x: Value, binary: bool = False) -> Value:
    whole, f = _split(x)
    s = f / (f + 2)
    square = s * s
    atanh = [2 / k for k in range(3, 11 if x.type.bits == 32 else 23, 2)]
    near_one = f - s * (f - square * _polynomial(square, atanh))
    if binary:
        return _with_ends(x, _fma(near_one, 1 / math.log(2), whole))
    high, low = _LN2[x.type.bits]
    return _with_ends(x, _fma(whole, high, _fma(whole, low, near_one)))


def log2(x: Value) -> Value:
    return log(x, binary=True)


def log1p(x: Value) -> Value:
    rounded = x + 1
    plain = log(rounded)
    corrected = plain + (x - (rounded - 1)) / rounded
    return (rounded == 1).select(x, ((rounded > 0) & (x < math.inf)).select(corrected, plain))


def _parts(x: Value, number: Fraction, count: int = 2) -> list[float]:
    """Floats of the type of `x` whose sum is `number`, to `count` times their precision."""
    parts: list[float] = []
    for _ in range(count):
        parts.append(float(_info(x).dtype.type(float(number - sum(map(Fraction, parts))))))
    return parts


def _long_sum(large: Value, small: Value) -> tuple[Value, Value]:
    """The sum, and its rounding error."""
    total = large + small
    return total, small - (total - large)


def _long_product(a: Value, b: Value | float) -> tuple[Value, Value]:
    product = a * b
    return product, a.intrinsic("fma", b, -product)


def _long_log(x: Value) -> tuple[Value, Value]:
    """Two floats whose sum is the logarithm of a positive number, with a dozen more bits."""
    whole, f = _split(x)
    divisor, divisor_low = _long_sum(x.like(2), f)
    inverse = 1 / divisor
    s = f * inverse  # the series is 2s + ⅔s³ + ⅖s⁵ ..., whose first two terms need the bits
    s_low = _fma(-s, divisor_low, (-s).intrinsic("fma", divisor, f)) * inverse
    square, square_low = _long_product(s, s)
    cube, cube_low = _long_product(square, s)
    factor, factor_low = _parts(x, Fraction(2, 3))
    second, low = _long_product(cube, factor)
    rest = _polynomial(square, [2 / k for k in range(5, 15 if x.type.bits == 32 else 27, 2)])
    low = _fma(_fma(square_low, s, cube_low), factor, _fma(s_low, _fma(square, 2, 2), low))
    low = _fma(cube, _fma(square, rest, factor_low), low)
    near_one, first_error = _long_sum(s + s, second)
    high, second_error = _long_sum(whole * _LN2[x.type.bits][0], near_one)
    return _long_sum(high, _fma(whole, _LN2[x.type.bits][1], low + (first_error + second_error)))


def log10(x: Value) -> Value:
    """Exact at the powers of 10."""
    (high, low), (factor, factor_low) = _long_log(x), _parts(x, _LOG10_E)
    return _with_ends(x, high.intrinsic("fma", factor, _fma(high, factor_low, low * factor)))


def _single_power(x: Value, y: Value) -> Value:
    """In float64, short series give all the digits that float32 needs."""
    whole, f = (each.to(F64) for each in _split(x))
    s = f / (f + 2)
    logarithm = _fma(s, _polynomial(s * s, [2 / k / math.log(2) for k in range(1, 13, 2)]), whole)
    exponent = (logarithm * y.to(F64)).min(200).max(-200)
    whole, n = _rounded(exponent, 1)
    series = _polynomial(exponent - whole, [math.log(2) ** k / math.factorial(k) for k in range(9)])
    return (series * _power_of_two(n, series)).to(x.type.times(0))


def _double_power(x: Value, y: Value) -> Value:
    info, (logarithm, low) = _info(x), _long_log(x)
    exponent, error = _long_product(y, logarithm)
    vanishes = exponent < (info.minexp - info.nmant - 1) * math.log(2)
    overflows = exponent > (info.maxexp + 1) * math.log(2)
    exponent = (vanishes | overflows).select(0, exponent)
    whole, n = _rounded(exponent, 1 / math.log(2))
    r = _fma(whole, -_LN2[64][0], exponent)
    r, low = _long_sum(r, _fma(whole, -_LN2[64][1], _fma(y, low, error)))
    first, error = _long_sum(x.like(1), r)
    mantissa = first + _fma(r * r, _exp_series(r), _fma(low, first, error))
    result = mantissa * _power_of_two(n >> 1, x) * _power_of_two(n - (n >> 1), x)
    return vanishes.select(0, overflows.select(math.inf, result))


def pow(x: Value, y: Value) -> Value:
    """Within 1.5 ulp, and so much closer for moderate powers that whole ones are exact."""
    size = x.intrinsic("fabs")
    result = Variable((_single_power if x.type.bits == 32 else _double_power)(size, y))
    finite = (size < math.inf) & (y.intrinsic("fabs") < math.inf)
    with x.function.when((~(finite & (x > 0))).any()):
        growth = y * _with_ends(size, size - 1)
        limit = (growth > 0).select(math.inf, (growth < 0).select(0, x.like(math.nan)))
        value = ((size == 1) | (y == 0)).select(1, (finite & (size > 0)).select(result.get(), limit))
        is_whole, is_even = (each.intrinsic("rint") == each for each in (y, y * 0.5))
        value = (is_whole & ~is_even).select(value.intrinsic("copysign", x), value)
        result.set(((x < 0) & (size < math.inf) & ~is_whole).select(math.nan, value))
    return result.get()


def cbrt(x: Value) -> Value:
    size = x.intrinsic("fabs")
    whole, f = _split(size)
    third, n = _rounded(whole, 1 / 3)
    left = _fma(third, -3, whole)  # −1, 0 or 1

    def two_to(power: float) -> Value:
        return (left == 0).select(1, (left > 0).select(x.like(2**power), 2**-power))

    # Newton's method needs no division for the inverse of the root.
    m, r = (f + 1) * two_to(1), _horner(f, (1, -1 / 3, 2 / 9, -14 / 81, 35 / 243)) * two_to(-1 / 3)
    for _ in range(x.type.bits // 32):
        r = _fma(r * (1 / 3), _fma(r * r, r * -m, 1), r)
    root = r * r * m
    root = _fma((root * root).intrinsic("fma", root, -m), r * r * (-1 / 3), root)
    result = (root * _power_of_two(n, x)).intrinsic("copysign", x)
    return ((size > 0) & (size < math.inf)).select(result, x)


def hypot(x: Value, y: Value) -> Value:
    a, b, unit = x.intrinsic("fabs"), y.intrinsic("fabs"), 2.0 ** (_info(x).maxexp * 3 // 4)
    longer, edge = a.max(b), math.sqrt(unit)
    scale, back = (
        (longer > edge).select(1 / n, (longer < 1 / edge).select(n, x.like(1)))
        for n in (unit, 1 / unit)
    )
    root = _fma(a * scale, a * scale, (b * scale) * (b * scale)).intrinsic("sqrt") * back
    return ((a == math.inf) | (b == math.inf)).select(math.inf, root)


def fmod(x: Value, y: Value) -> Value:
    a, b = x.intrinsic("fabs"), y.intrinsic("fabs")
    times = (a / b).intrinsic("trunc")  # one too many, if the division has rounded up
    rest = (-times).intrinsic("fma", b, a)
    result = Variable((rest < 0).select(rest + b, rest).intrinsic("copysign", x))
    hard = ~((times < 2.0 ** _info(x).nmant) & (b < math.inf))
    with x.function.when(hard.any()):
        result.set(hard.select(c_library("fmod", x, y), result.get()))
    return result.get()


def nextafter(x: Value, y: Value) -> Value:
    bits = x.view(_integer(x))
    moved = ((x < y) == (bits >= 0)).select(bits + 1, bits - 1).view(x.type)
    least = x.like(float(_info(x).smallest_subnormal)).intrinsic("copysign", y)
    return ((x < y) | (x > y)).select((x == 0).select(least, moved), (x == y).select(y, x + y))


def _quarter_exp(x: Value) -> tuple[Value, Value]:
    """p and q with exp(|x|) / 4 = q (1 + p), which is finite for as long as sinh is."""
    n, p = _reduce_exp(x.intrinsic("fabs").min((_info(x).maxexp + 1.25) * math.log(2)))
    return p, _power_of_two(n - 2, x)


def sinh(x: Value) -> Value:
    p, q = _quarter_exp(x)
    less = _fma(p, q, q - 0.25)
    result = _fma(less / (less + 0.25), 0.5, less + less).intrinsic("copysign", x)
    return (x.intrinsic("fabs") < float(_info(x).eps)).select(x, result)


def cosh(x: Value) -> Value:
    p, q = _quarter_exp(x)
    return _fma(quarter := _fma(p, q, q), 2, 0.125 / quarter)


def _area(size: Value, less_one: Value) -> Value:
    """`log1p(less_one)`, where that is about twice `size` if they are huge, and may overflow."""
    huge = size > 1 / float(_info(size).eps)
    return log1p(huge.select(size, less_one)) + huge.select(size.like(math.log(2)), 0)


def asinh(x: Value) -> Value:
    size, root = x.intrinsic("fabs"), _fma(x, x, 1).intrinsic("sqrt")
    return _area(size, size + x * x / (root + 1)).intrinsic("copysign", x)


def acosh(x: Value) -> Value:
    less = x - 1
    root = _fma(less, less, less + less).intrinsic("sqrt")
    return (x < 1).select(math.nan, _area(x, less + root))


def atanh(x: Value) -> Value:
    size = x.intrinsic("fabs")
    return (log1p((size + size) / (1 - size)) * 0.5).intrinsic("copysign", x)


def _circular(x: Value, name: str) -> Value:
    turns, quadrant = _rounded(x, 2 / math.pi)
    r = x
    for part in _parts(x, _PI / 2, 3):
        r = turns.intrinsic("fma", -part, r)
    square, terms = r * r, range(1, 6 if x.type.bits == 32 else 9)
    odd = _horner(square, [(-1) ** k / math.factorial(2 * k + 1) for k in terms])
    even = _horner(square, [(-1) ** k / math.factorial(2 * k) for k in terms])
    sine, cosine = _fma(r * square, odd, r), _fma(square, even, 1)
    quadrant = quadrant + 1 if name == "cos" else quadrant
    upright = (quadrant & 1) == 0
    value = upright.select(sine, cosine)
    if name == "tan":
        value = value / upright.select(cosine, -sine)
    else:
        value = ((quadrant & 2) == 0).select(value, -value)
    result = Variable(value if name == "cos" else (x == 0).select(x, value))
    huge = x.intrinsic("fabs") > 1e6  # these need more digits of π
    with x.function.when(huge.any()):
        result.set(huge.select(c_library(name, x), result.get()))
    return result.get()


def sin(x: Value) -> Value:
    return _circular(x, "sin")


def cos(x: Value) -> Value:
    return _circular(x, "cos")


def tan(x: Value) -> Value:
    return _circular(x, "tan")


# Chebyshev fits of (f(x) − x) / x³ in x², for |x| up to tan(π / 8) and up to ½.
_ATAN = {
    32: (-0.333333317, 0.199995363, -0.142638098, 0.107421579, -0.0644671946),
    64: (
        -0.3333333333333333, 0.19999999999995416, -0.14285714284644896, 0.11111111013517383,
        -0.0909090450755384, 0.07692181553432291, -0.06664488411798739, 0.05857949051651406,
        -0.050844051701967326, 0.03920151873355892, -0.019140021905694565,
    ),
}  # fmt: skip
_ASIN = {
    32: (0.166666724, 0.0749885507, 0.0450013801, 0.0265545422, 0.0380850236),
    64: (
        0.16666666666666669, 0.07499999999998433, 0.04464285714635543, 0.030381944138531247,
        0.02237217294214989, 0.017352392720869973, 0.013971212973552933, 0.011479177415184906,
        0.01032281435018578, 0.005457506718640358, 0.01740087944269402, -0.014851887071247204,
        0.028757851367421566,
    ),
}  # fmt: skip


def _turned(angle: Value, share: Fraction) -> Value:
    """`angle + share * π`."""
    high, low = _parts(angle, _PI * share)
    return (angle + low) + high


def _arcsine(x: Value) -> tuple[Value, Value]:
    """Whether |x| is over ½. If so arccos |x| / 2, and if not arcsin |x|."""
    size = x.intrinsic("fabs")
    far = size > 0.5
    square = far.select(_fma(size, -0.5, 0.5), x * x)
    s = far.select(square.intrinsic("sqrt"), size)
    return far, _fma(s * square, _polynomial(square, _ASIN[x.type.bits]), s)


def asin(x: Value) -> Value:
    far, angle = _arcsine(x)
    return far.select(_turned(angle * -2, Fraction(1, 2)), angle).intrinsic("copysign", x)


def acos(x: Value) -> Value:
    far, angle = _arcsine(x)
    outer = (x > 0).select(angle * 2, _turned(angle * -2, Fraction(1)))
    return far.select(outer, _turned(angle.intrinsic("copysign", -x), Fraction(1, 2)))


def _arctangent(rise: Value, run: Value) -> Value:
    """Of the ratio of two sizes."""
    steep = rise > run
    a, b = steep.select(run, rise), steep.select(rise, run)
    middle = (a > b * math.tan(math.pi / 8)) | (a == math.inf)
    half = (b > 1).select(a.like(0.5), 1)  # so that the sum is finite
    t = middle.select((a - b) * half, a) / middle.select(_fma(a, half, b * half), b)
    t = (a == b).select(0, t)  # 0 / 0 and ∞ / ∞ too
    angle = _fma(t * t * t, _polynomial(t * t, _ATAN[a.type.bits]), t)
    angle = middle.select(_turned(angle, Fraction(1, 4)), angle)
    return steep.select(_turned(-angle, Fraction(1, 2)), angle)


def atan(x: Value) -> Value:
    return _arctangent(x.intrinsic("fabs"), x.like(1)).intrinsic("copysign", x)


def atan2(y: Value, x: Value) -> Value:
    angle = _arctangent(y.intrinsic("fabs"), x.intrinsic("fabs"))
    behind = x.view(_integer(x)) < 0
    return behind.select(_turned(-angle, Fraction(1)), angle).intrinsic("copysign", y)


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


FUNCTIONS = (
    *(exp, exp2, expm1, log, log2, log10, log1p, pow, cbrt, hypot, nextafter, erf),
    *(sin, cos, tan, asin, acos, atan, atan2, sinh, cosh, tanh, sech2, asinh, acosh, atanh),
)
