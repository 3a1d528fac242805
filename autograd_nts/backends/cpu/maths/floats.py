"""What the functions are made of: polynomials, the bits of floats, and calls of C."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from ..code import I32, Type, Value, Variable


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


def limits(x: Value) -> np.finfo:
    return np.finfo(f"f{x.type.bits // 8}")


def integer_type(x: Value) -> Type:
    return Type("i", x.type.bits)


def fma(a: Value, b: Value | float, c: Value | float) -> Value:
    return a.intrinsic("fmuladd", b, c)


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Σ coefficients[i] · xⁱ, as two chains in x² so that they overlap in the processor."""
    if len(coefficients) > 4:
        square = x * x
        odd, even = horner(square, coefficients[1::2]), horner(square, coefficients[::2])
        return fma(odd, x, even)
    return horner(x, coefficients)


def horner(x: Value, coefficients: Sequence[float]) -> Value:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


def power_of_two(n: Value, like: Value) -> Value:
    info = limits(like)
    return ((n + (info.maxexp - 1)) << info.nmant).view(like.type)


def nearest(x: Value, factor: float) -> tuple[Value, Value]:
    """The whole number nearest to a product that is not huge, as a float and as an integer."""
    rounder = x.like(1.5 * 2.0 ** limits(x).nmant)  # adding it leaves that in the low bits
    shifted = fma(x, factor, rounder)
    return shifted - rounder, shifted.view(integer_type(x)) - rounder.view(integer_type(x))


def split(x: Value) -> tuple[Value, Value]:
    """n and f with x = 2ⁿ (1 + f), and 1 + f between √½ and √2."""
    info, integer = limits(x), integer_type(x)
    denormal = x < float(info.tiny)
    bits = denormal.select(x * 2.0**info.nmant, x).view(integer)
    n = (bits - x.like(math.sqrt(0.5)).view(integer)) >> info.nmant
    f = (bits - (n << info.nmant)).view(x.type) - 1
    return n.to(I32).to(x.type) - denormal.select(x.like(info.nmant), 0), f


def parts(x: Value, number: Fraction, count: int = 2) -> list[float]:
    """Floats of the type of `x` whose sum is `number`, to `count` times their precision."""
    found: list[float] = []
    for _ in range(count):
        found.append(float(limits(x).dtype.type(float(number - sum(map(Fraction, found))))))
    return found


def fmod(x: Value, y: Value) -> Value:
    a, b = x.intrinsic("fabs"), y.intrinsic("fabs")
    times = (a / b).intrinsic("trunc")  # one too many, if the division has rounded up
    rest = (-times).intrinsic("fma", b, a)
    result = Variable((rest < 0).select(rest + b, rest).intrinsic("copysign", x))
    hard = ~((times < 2.0 ** limits(x).nmant) & (b < math.inf))
    with x.function.when(hard.any()):
        result.set(hard.select(c_library("fmod", x, y), result.get()))
    return result.get()


def nextafter(x: Value, y: Value) -> Value:
    bits = x.view(integer_type(x))
    moved = ((x < y) == (bits >= 0)).select(bits + 1, bits - 1).view(x.type)
    least = x.like(float(limits(x).smallest_subnormal)).intrinsic("copysign", y)
    return ((x < y) | (x > y)).select((x == 0).select(least, moved), (x == y).select(y, x + y))
