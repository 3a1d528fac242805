"""The lines of a loop's body, as vector instructions."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from ...ir.steps import Scalar
from . import maths
from .code import BOOL, F32, F64, Type, Value
from .loader import user_symbol


def register_type(dtype: np.dtype) -> Type:
    """The type that a dtype is computed in."""
    return BOOL if dtype.kind == "b" else F32 if dtype == np.float16 else Type.of(dtype)


def _extreme(beats: Callable[[Value, Value], Value], a: Value, b: Value) -> Value:
    choice = beats(a, b).select(a, b)
    return (a != a).select(a, choice) if a.type.kind == "f" else choice


def _safe_divisor(b: Value) -> Value:
    """Dividing by 0, or the lowest integer by −1, would stop the process."""
    return ((b == 0) | (b == -1) if b.type.kind == "i" else b == 0).select(1, b)


def _quotient(a: Value, b: Value) -> Value:
    quotient = (b == 0).select(0, a // _safe_divisor(b))
    return (b == -1).select(-a, quotient) if a.type.kind == "i" else quotient


def _shift(a: Value, by: Value, left: bool) -> Value:
    bits = a.type.bits
    within = by.to(Type("u", bits)) < bits
    shifted = a << (by & (bits - 1)) if left else a >> within.select(by, bits - 1)
    return shifted if a.type.kind == "i" and not left else within.select(shifted, 0)


def _absolute(x: Value) -> Value:
    return x.intrinsic("fabs") if x.type.kind == "f" else (x < 0).select(-x, x)


INSTRUCTIONS: dict[str, Callable[..., Value]] = {
    "add": lambda a, b: a | b if a.type.kind == "b" else a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: a / b,
    "neg": lambda x: -x,
    "chain": lambda a, b: ((a != 0) & (b != 0)).select(a * b, 0),
    "quotient": _quotient,
    "fmod": lambda a, b: maths.fmod(a, b) if a.type.kind == "f" else a % _safe_divisor(b),
    "maximum": partial(_extreme, lambda a, b: a > b),
    "minimum": partial(_extreme, lambda a, b: a < b),
    "fabs": _absolute,
    "equal": lambda a, b: a == b,
    "not_equal": lambda a, b: a != b,
    "less": lambda a, b: a < b,
    "less_equal": lambda a, b: a <= b,
    "select": Value.select,
    "and": lambda a, b: a & b,
    "or": lambda a, b: a | b,
    "xor": lambda a, b: a ^ b,
    "not": lambda x: ~x,
    "left_shift": partial(_shift, left=True),
    "right_shift": partial(_shift, left=False),
    **{
        name: partial(lambda name, x, *rest: x.intrinsic(name, *rest), name)
        for name in ("sqrt", "floor", "ceil", "trunc", "rint", "round", "copysign")
    },
    **{f.__name__: f for f in maths.FUNCTIONS},
}


def _to_half(x: Value) -> Value:
    """`x` rounded to float16, as a float32."""
    return (x if x.type.kind == "f" else x.to(F32)).to(Type("f", 16)).to(F32)


def compute(line: Scalar, args: list[Value]) -> Value:
    """The value of any line but a load or a literal."""
    type, half = register_type(line.dtype), line.dtype == np.float16
    if line.name == "cast":
        return _to_half(args[0]) if half else args[0].to(type)
    if line.name == "user":
        name = f"float{type.bits}"
        result = maths.per_lane(user_symbol(line.detail, name, (name,) * len(args)), *args)
    else:
        result = INSTRUCTIONS.get(line.name, partial(maths.c_library, line.name))(*args)
    # Rounding every line makes a result the same however the operators are fused.
    return _to_half(result) if half else result


def compute_widely(line: Scalar, args: list[Value]) -> Value:
    """The same number, by way of float64, in which float32's subnormal numbers are ordinary."""
    if line.name in ("mul", "div", "sqrt") and line.dtype == np.float32:
        return INSTRUCTIONS[line.name](*(x.to(F64) for x in args)).to(F32)
    return compute(line, args)


def is_tiny(x: Value) -> Value:
    """Whether a float32 is so near 0, without being 0, that its products may be subnormal."""
    return (x.view(Type("u", 32)) << 1) - 1 < (127 - 100) << 24
