"""The circular functions and their inverses."""

from __future__ import annotations

import math
from fractions import Fraction

from ..code import Value, Variable
from .floats import (
    c_library,
    fma,
    horner,
    integer_type,
    nearest,
    parts,
    polynomial,
)

_PI = Fraction("3.141592653589793238462643383279502884197169399375105820974945")


def _circular(x: Value, name: str) -> Value:
    turns, quadrant = nearest(x, 2 / math.pi)
    r = x
    for part in parts(x, _PI / 2, 3):
        r = turns.intrinsic("fma", -part, r)
    square, terms = r * r, range(1, 6 if x.type.bits == 32 else 9)
    odd = horner(square, [(-1) ** k / math.factorial(2 * k + 1) for k in terms])
    even = horner(square, [(-1) ** k / math.factorial(2 * k) for k in terms])
    sine, cosine = fma(r * square, odd, r), fma(square, even, 1)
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
    high, low = parts(angle, _PI * share)
    return (angle + low) + high


def _arcsine(x: Value) -> tuple[Value, Value]:
    """Whether |x| is over ½. If so arccos |x| / 2, and if not arcsin |x|."""
    size = x.intrinsic("fabs")
    far = size > 0.5
    square = far.select(fma(size, -0.5, 0.5), x * x)
    s = far.select(square.intrinsic("sqrt"), size)
    return far, fma(s * square, polynomial(square, _ASIN[x.type.bits]), s)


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
    t = middle.select((a - b) * half, a) / middle.select(fma(a, half, b * half), b)
    t = (a == b).select(0, t)  # 0 / 0 and ∞ / ∞ too
    angle = fma(t * t * t, polynomial(t * t, _ATAN[a.type.bits]), t)
    angle = middle.select(_turned(angle, Fraction(1, 4)), angle)
    return steep.select(_turned(-angle, Fraction(1, 2)), angle)


def atan(x: Value) -> Value:
    return _arctangent(x.intrinsic("fabs"), x.like(1)).intrinsic("copysign", x)


def atan2(y: Value, x: Value) -> Value:
    angle = _arctangent(y.intrinsic("fabs"), x.intrinsic("fabs"))
    behind = x.view(integer_type(x)) < 0
    return behind.select(_turned(-angle, Fraction(1)), angle).intrinsic("copysign", y)
