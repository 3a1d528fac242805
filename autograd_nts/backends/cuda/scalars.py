"""The lines of a loop's body, as Python expressions that mean the same to numba and to NumPy.

numba widens small integers, and makes float64 of a float32 or a uint64 beside a plain number. So
every literal has a type, and every result is converted back.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...ir.steps import Scalar
from .launches import Writer

HALF, SINGLE = np.dtype(np.float16), np.dtype(np.float32)

_ANY = {
    "equal": "{0} == {1}",
    "not_equal": "{0} != {1}",
    "less": "{0} < {1}",
    "less_equal": "{0} <= {1}",
    "select": "select({0}, {1}, {2})",
}
_BITS = {"and": "{0} & {1}", "or": "{0} | {1}", "xor": "{0} ^ {1}"}
_BOOLS = {
    **_BITS,
    **dict.fromkeys(("add", "maximum"), _BITS["or"]),
    **dict.fromkeys(("mul", "chain", "minimum"), _BITS["and"]),
    "sub": _BITS["xor"],
    "not": "not {0}",
    "fabs": "{0}",
}
_NUMBERS = {"add": "{0} + {1}", "sub": "{0} - {1}", "neg": "-{0}"}
_FLOATS = {
    **_NUMBERS,
    # This product is never fused with a sum. A value must be the same in each kernel that works it
    # out: the gradient of a maximum, for one, looks for the element that equals it.
    "mul": "libdevice.{width}mul_rn({0}, {1})",
    "chain": "select(({0} == {zero}) | ({1} == {zero}), {zero}, libdevice.{width}mul_rn({0}, {1}))",
    "div": "{0} / {1}",
    "sech2": "({T}(1) / libdevice.cosh{suffix}({0})) * ({T}(1) / libdevice.cosh{suffix}({0}))",
    "maximum": "select(({0} > {1}) | ({0} != {0}), {0}, {1})",
    "minimum": "select(({0} < {1}) | ({0} != {0}), {0}, {1})",
}
_WITHIN = "uint64({1}) < uint64({bits})"
_UNSIGNED = {
    **_NUMBERS,
    **_BITS,
    **dict.fromkeys(("mul", "chain"), "{0} * {1}"),
    "neg": "{zero} - {0}",
    "not": "~{0}",
    "fabs": "{0}",
    "maximum": "select({0} > {1}, {0}, {1})",
    "minimum": "select({0} < {1}, {0}, {1})",
    "quotient": "select({1} == {zero}, {zero}, divide({0}, select({1} == {zero}, {T}(1), {1})))",
    "left_shift": f"select({_WITHIN}, {{T}}({{0}} << ({{1}} & {{T}}({{bits}} - 1))), {{zero}})",
    "right_shift": f"select({_WITHIN}, {{T}}({{0}} >> ({{1}} & {{T}}({{bits}} - 1))), {{zero}})",
}
_DIVISOR = "select(({1} == {zero}) | ({1} == {T}(-1)), {T}(1), {1})"  # the lowest / −1 overflows
_SIGNED = {
    **_UNSIGNED,
    "fabs": "select({0} < {zero}, {T}(-{0}), {0})",
    "quotient": f"select({_DIVISOR} == {{1}}, divide({{0}}, {_DIVISOR}), {{T}}({{0}} * {{1}}))",
    "right_shift": f"{{0}} >> select({_WITHIN}, {{1}}, {{T}}({{bits}} - 1))",
}
for _table in (_UNSIGNED, _SIGNED):
    _table["fmod"] = (
        f"select({{1}} == {{zero}}, {{zero}}, {{T}}({{0}} - {_table['quotient']} * {{1}}))"
    )
_BY_KIND = {"b": _BOOLS, "f": _FLOATS, "u": _UNSIGNED, "i": _SIGNED}

# libdevice's float32 sine reduces its argument in float64, which most GPUs are slow at. This does
# it in integers: the whole turns in x / 2π overflow, and only 96 bits of 1 / 2π bear on the rest.
_SINE = """
@device
def sine(x, quarters):
    bits = int64(libdevice.float_as_int(x))
    digits, skipped = uint64(bits & 0x7FFFFF | 0x800000), max(0, (bits >> 23 & 255) - 86)
    a, b = uint64(0), uint64(0x28BE60DB9391054A)
    c, d = uint64(0x7F09D5F47D4D3770), uint64(0x36D8A5664F10E410)
    for limit in (64, 128):
        if skipped >= limit:
            a, b, c = b, c, d
    shift = uint64(skipped & 63)
    high = a << shift | b >> uint64(1) >> uint64(63) - shift
    low = b << shift | c >> uint64(1) >> uint64(63) - shift
    turns = digits * high + (digits * (low >> uint64(32)) >> uint64(32))
    turns = select(bits < 0, uint64(0) - turns, turns)
    whole = int64(turns + uint64(1 << 61) >> uint64(62))
    rest = float32(int64(turns << uint64(2))) * float32(2.0**-65)
    if abs(x) < float32(0.5):
        whole, rest = 0, x * float32(0.3183098861837907)
    whole += quarters
    y = libdevice.cospif(rest) if whole & 1 else libdevice.sinpif(rest)
    if quarters == 0 and abs(x) < float32(2.0**-12):
        return x
    return select(whole & 2 != 0, -y, y) + (x - x)
"""
_CIRCULAR = {"sin": "sine({0}, 0)", "cos": "sine({0}, 1)", "tan": "sine({0}, 0) / sine({0}, 1)"}


def register_type(dtype: np.dtype) -> np.dtype:
    """The type that a dtype is computed in."""
    return SINGLE if dtype == HALF else dtype


def stored_type(dtype: np.dtype) -> str:
    """The type that a dtype lies in memory as."""
    return {"bool": "uint8", "float16": "uint16"}.get(dtype.name, dtype.name)


def loaded(element: str, dtype: np.dtype) -> str:
    """The value of an element in memory."""
    return {"bool": "({} != uint8(0))", "float16": "from_half({})"}.get(dtype.name, "{}").format(
        element
    )


def stored(value: str, dtype: np.dtype) -> str:
    """The element in memory for a value."""
    return f"{'to_half' if dtype == HALF else stored_type(dtype)}({value})"


def literal(number: float, dtype: np.dtype) -> str:
    if dtype.kind == "b":
        return f"(uint8({int(number)}) != uint8(0))"
    return f"{register_type(dtype)}({float(number) if dtype.kind == 'f' else int(number)})"


def instruction(name: str, dtype: np.dtype, *args: str) -> str:
    """An arithmetic instruction, or a function of C's maths library, with a result of `dtype`."""
    if name in _ANY:
        return _ANY[name].format(*args)
    dtype = register_type(dtype)
    width, suffix = ("f", "f") if dtype == SINGLE else ("d", "")
    template = _BY_KIND[dtype.kind].get(name)
    if template is None:
        if dtype.kind != "f" or not name.isidentifier():
            raise TypeError(f"{name} is not defined for {dtype} on CUDA")
        return f"libdevice.{name}{suffix}({', '.join(args)})"
    zero, bits = literal(0, dtype), 8 * dtype.itemsize
    text = template.format(*args, T=dtype, zero=zero, bits=bits, width=width, suffix=suffix)
    return f"{dtype}({text})" if dtype.kind in "iu" else text


def accumulate(i: int, value: str, combine: str, dtype: np.dtype) -> str:
    """One line that takes `value` into `total<i>`. A float32 sum is Kahan's, with `excess<i>`."""
    total, excess = f"total{i}", f"excess{i}"
    if (combine, dtype) != ("add", SINGLE):
        return f"{total} = {instruction(combine, dtype, total, value)}"
    # Once the total is infinite, the correction would only turn it into NaN.
    return (
        f"term = {value} - {excess}; after = {total} + term; error = (after - {total}) - term; "
        f"{excess} = select(error - error == float32(0), error, float32(0)); {total} = after"
    )


def _cast(x: str, source: np.dtype, target: np.dtype) -> str:
    if target.kind == "b":
        return f"{x} != {literal(0, source)}"
    if target == HALF:
        return f"from_half(to_half({x if source.kind == 'f' else f'float32({x})'}))"
    if source.kind == "f" and target.kind != "f":  # defined outside the range too, unlike numba's
        wide = "float" if register_type(source) == SINGLE else "double"
        x = f"libdevice.{wide}2{'u' * (target == np.uint64)}ll_rz({x})"
    return f"{target}({x})"


def expression(line: Scalar, body: Sequence[Scalar], writer: Writer) -> str:
    """The value of any line but a load. Line n is in the variable `vn`."""
    args, dtype = [f"v{n}" for n in line.args], register_type(line.dtype)
    if line.name == "literal":
        return literal(line.detail, dtype)
    if line.name == "cast":
        return _cast(args[0], body[line.args[0]].dtype, line.dtype)
    if line.name == "user":
        writer.functions.append(line.detail)
        value = f"{dtype}(user{len(writer.functions) - 1}(({', '.join(args)},)))"
    elif line.name in _CIRCULAR and dtype == SINGLE:
        writer.helpers[_SINE] = None
        value = _CIRCULAR[line.name].format(*args)
    else:
        value = instruction(line.name, dtype, *args)
    return _cast(value, dtype, HALF) if line.dtype == HALF else value
