"""The lines of a loop's body, as ONNX operators.

ONNX Runtime has many operators for only some dtypes. So narrow dtypes are widened, and float64 gets
formulas, which keep its precision, in place of the functions that exist only for float32.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from math import factorial, inf, log, pi, sqrt

import numpy as np
from scipy.special import erfcx

from .wires import Wire

Formula = Callable[..., Wire]


def _plain(kind: str, **attrs: object) -> Formula:
    return lambda x, *rest: x.op(kind, *rest, **attrs)


def _polynomial(x: Wire, coefficients: Sequence[float]) -> Wire:
    total = x.like(coefficients[-1])
    for each in coefficients[-2::-1]:
        total = total * x + each
    return total


def _is_negative(x: Wire) -> Wire:
    return (x < 0) | (1 / x < 0)


def _copysign(x: Wire, sign: Wire) -> Wire:
    return abs(x) * _is_negative(sign).pick(-1, sign.like(1))


def _trunc(x: Wire) -> Wire:
    return _copysign(abs(x).op("Floor"), x)


def _round(x: Wire) -> Wire:
    """Halves go away from zero."""
    whole = _trunc(x)
    return (abs(x - whole) >= 0.5).pick(whole + x.op("Sign"), whole)


def _log1p(x: Wire) -> Wire:
    """The quotient undoes the rounding of `1 + x`."""
    kept = (rounded := x + 1) - 1
    return (kept.equals(0) | x.equals(inf)).pick(x, rounded.op("Log") * (x / kept))


def _expm1(x: Wire) -> Wire:
    series = x * _polynomial(x, [1 / factorial(n) for n in range(1, 15)])
    return (abs(x) < 0.3).pick(series, x.op("Exp") - 1)


def _hypot(x: Wire, y: Wire) -> Wire:
    small, large = (abs(x).op(kind, abs(y)) for kind in ("Min", "Max"))
    ratio = large.equals(0).pick(0, small / large)
    return (x.op("IsInf") | y.op("IsInf")).pick(inf, large * (ratio * ratio + 1).op("Sqrt"))


def _atan(x: Wire) -> Wire:
    if x.dtype == np.float32:
        return x.op("Atan")
    large = abs(x) > 1
    t = large.pick(1 / x, x)
    for _ in range(2):  # each halves the angle
        t = t / ((t * t + 1).op("Sqrt") + 1)
    angle = t * _polynomial(t * t, [4 * (-1) ** n / (2 * n + 1) for n in range(12)])
    return large.pick(x.op("Sign") * (pi / 2) - angle, angle)


def _atan2(y: Wire, x: Wire) -> Wire:
    diagonal = abs(y).equals(abs(x)).pick(abs(y).op("Sign"), abs(y / x))
    return _copysign(_is_negative(x).pick(pi - (angle := _atan(diagonal)), angle), y)


def _half_exp(x: Wire) -> Wire:
    """`exp(|x|) / 2`, which overflows later."""
    root = (abs(x) * 0.5).op("Exp")
    return root * 0.5 * root


def _sinh(x: Wire) -> Wire:
    return (abs(x) < 20).pick((_expm1(x) - _expm1(-x)) * 0.5, _copysign(_half_exp(x), x))


def _asinh(x: Wire) -> Wire:
    near = _log1p(abs(x) + x * x / ((x * x + 1).op("Sqrt") + 1))
    return _copysign((abs(x) < 1e9).pick(near, abs(x).op("Log") + log(2)), x)


def _acosh(x: Wire) -> Wire:
    near = _log1p(x - 1 + (x - 1).op("Sqrt") * (x + 1).op("Sqrt"))
    return (x < 1e9).pick(near, x.op("Log") + log(2))


def _sech2(x: Wire) -> Wire:
    small = (abs(x) * -2).op("Exp")
    return small * 4 / ((small + 1) * (small + 1))


@cache
def _erfcx_coefficients() -> list[float]:
    """Of `(x + 4) exp(x²) erfc(x)` for x ≥ 0, as a polynomial in `(x − 4) / (x + 4)`."""
    fit = np.polynomial.chebyshev.chebinterpolate(
        lambda t: 8 / (1 - t) * erfcx(4 * (1 + t) / (1 - t)), 24
    )
    return np.polynomial.chebyshev.cheb2poly(fit).tolist()


def _erfc(x: Wire) -> Wire:
    wide = x.to(np.float64)
    inverse = 1 / (abs(wide) + 4)
    tail = (
        (-(wide * wide)).op("Exp") * inverse * _polynomial(1 - inverse * 8, _erfcx_coefficients())
    )
    return (wide < 0).pick(2 - tail, tail).to(x.dtype)


def _erf(x: Wire) -> Wire:
    terms = [2 / sqrt(pi) * (-1) ** n / (factorial(n) * (2 * n + 1)) for n in range(13)]
    return (abs(x) < 0.5).pick(x * _polynomial(x * x, terms), _copysign(1 - _erfc(abs(x)), x))


def _for_doubles(kind: str, formula: Formula) -> Formula:
    return lambda x: formula(x) if x.dtype == np.float64 else x.op(kind)


_NUMBERS: dict[str, Formula] = {
    **{name: _plain(name.title()) for name in ("add", "sub", "mul", "div", "equal", "less")},
    "less_equal": _plain("LessOrEqual"),
    "not_equal": lambda x, y: ~x.equals(y),
    "fabs": abs,
}
_FLOATS: dict[str, Formula] = {
    **_NUMBERS,
    **{x: _plain(x.title()) for x in ("neg", "sqrt", "exp", "log", "sin", "cos", "tanh", "pow")},
    **{"floor": _plain("Floor"), "ceil": _plain("Ceil"), "rint": _plain("Round")},
    **{"maximum": _plain("Max"), "minimum": _plain("Min"), "fmod": _plain("Mod", fmod=1)},
    **{f.__name__[1:]: f for f in (_copysign, _trunc, _round, _log1p, _expm1, _hypot)},
    **{f.__name__[1:]: f for f in (_atan, _atan2, _sech2, _erfc)},
    "select": Wire.pick,
    "chain": lambda x, y: (x.equals(0) | y.equals(0)).pick(0, x * y),
    "exp2": lambda x: x.like(2).op("Pow", x),
    "log2": lambda x: x.op("Log") / log(2),
    "log10": lambda x: x.op("Log") / log(10),
    "cbrt": lambda x: _copysign(abs(x).op("Pow", 1 / 3), x),
    "tan": _for_doubles("Tan", lambda x: x.op("Sin") / x.op("Cos")),
    "asin": _for_doubles("Asin", lambda x: _atan(x / ((1 - x) * (1 + x)).op("Sqrt"))),
    "acos": _for_doubles("Acos", lambda x: 2 * _atan(((1 - x) / (1 + x)).op("Sqrt"))),
    "sinh": _for_doubles("Sinh", _sinh),
    "cosh": _for_doubles("Cosh", lambda x: (half := _half_exp(x)) + 0.25 / half),
    "asinh": _for_doubles("Asinh", _asinh),
    "acosh": _for_doubles("Acosh", _acosh),
    "atanh": _for_doubles("Atanh", lambda x: (_log1p(x) - _log1p(-x)) * 0.5),
    "erf": _for_doubles("Erf", _erf),
}


def _choose(condition: Wire, x: Wire, y: Wire) -> Wire:
    return condition.pick(x.to(np.int64), y.to(np.int64)).to(x.dtype)


def _quotient(x: Wire, y: Wire) -> Wire:
    """Dividing by 0, or the lowest integer by −1, would stop the runtime."""
    awkward = y.equals(0) | y.equals(-1) if y.dtype.kind == "i" else y.equals(0)
    return _choose(awkward, x * y, x / _choose(awkward, y.like(1), y))


def _shift(direction: str, x: Wire, by: Wire) -> Wire:
    """ONNX shifts only unsigned numbers. Inverting a negative one twice shifts ones in."""
    inverts = direction == "RIGHT" and x.dtype.kind == "i"
    mask = (0 - (x < 0).to(x.dtype) if inverts else x.like(0)).to("u8")
    moved = x.to("u8").op("BitwiseXor", mask).op("BitShift", by.to("u8"), direction=direction)
    return _choose(by.to("u8") < 64, moved, moved.like(0)).op("BitwiseXor", mask).to(x.dtype)


_INTEGERS: dict[str, Formula] = {
    **_NUMBERS,
    **{name: _plain(f"Bitwise{name.title()}") for name in ("and", "or", "xor", "not")},
    "neg": lambda x: 0 - x,
    "chain": _plain("Mul"),
    "select": _choose,
    "maximum": lambda x, y: _choose(x < y, y, x),
    "minimum": lambda x, y: _choose(x < y, x, y),
    "quotient": _quotient,
    "fmod": lambda x, y: _choose(y.equals(0), y, x - _quotient(x, y) * y),
    "left_shift": partial(_shift, "LEFT"),
    "right_shift": partial(_shift, "RIGHT"),
}
_BOOLS: dict[str, Formula] = {name: _plain(name.title()) for name in ("and", "or", "xor", "not")}


def widened(x: Wire) -> Wire:
    """In a dtype that runtimes have arithmetic for."""
    if x.dtype.kind == "f":
        return x.to(np.promote_types(x.dtype, np.float32))
    return x if x.dtype.name in ("int32", "uint64") else x.to(np.int64)


def computed(name: str, args: Sequence[Wire], dtype: np.dtype) -> Wire | None:
    """The line `name`, if ONNX can express it."""
    kind = args[-1].dtype.kind
    if name == "cast":
        return args[0].to(dtype)
    if kind == "b" and name in _BOOLS:
        return _BOOLS[name](*args)
    if formula := (_FLOATS if kind == "f" else _INTEGERS).get(name):
        conditions = int(name == "select")
        return formula(*args[:conditions], *map(widened, args[conditions:])).to(dtype)
    return None
