"""Settings and other Python values as JSON, exactly. Reading them builds data, and calls nothing.

A tuple is a JSON array. Any other value that JSON lacks is an object with one key, its tag.
"""

from __future__ import annotations

import struct
from collections.abc import Callable
from math import isfinite
from typing import Any

import numpy as np

from ..core.operator import Operator, operator_named
from ..core.program import Attrs, Instruction, Program
from ..ir.spec import Spec, supported
from ..kernels.registry import BACKENDS, DTYPES
from ..names.aliases import FLUID, split_order
from ..names.layouts import Layout
from .nodes import as_source

MOST_DERIVATIVES = 12  # in one operator's name; the work to check it grows exponentially with them


def encode(value: Any) -> Any:
    """`value` as JSON's types, or a `ValueError` if it is not plain data."""
    kind = type(value)
    if value is None or kind in (bool, int, str):
        return value
    if kind is float:
        return value if isfinite(value) else {"float": struct.pack(">d", value).hex()}
    if kind in (tuple, Instruction):
        return [*map(encode, value)]
    for tag, (kinds, parts, _) in _TAGS.items():
        if isinstance(value, kinds):
            return {tag: encode(parts(value))}
    raise ValueError(f"a file cannot hold {kind.__name__}, only data: loading runs no code")


def decode(value: Any) -> Any:
    if type(value) is list:
        return tuple(map(decode, value))
    if type(value) is not dict:
        return value
    if len(value) != 1 or (tag := next(iter(value))) not in _TAGS:
        raise ValueError(f"unknown kind of value, with the keys {list(value)[:3]}")
    return _TAGS[tag][2](decode(value[tag]))


def expect(value: Any, what: str, *kinds: type) -> Any:
    """`value`, if it has one of these very types."""
    if type(value) not in kinds:
        raise ValueError(f"{what} must be {kinds[0].__name__}, not {type(value).__name__}")
    return value


def dtype_named(name: Any) -> np.dtype:
    if name not in DTYPES:
        raise ValueError(f"unknown dtype {name!r}")
    return np.dtype(name)


def operator_from(name: Any) -> Operator:
    """A registered operator. No module is imported, whatever the name."""
    expect(name, "an operator's name", str)
    stem, derivatives = name, 0
    while derivatives <= MOST_DERIVATIVES:
        stem, order = split_order(stem, FLUID)
        if not order and not stem.endswith("_jvp"):
            try:
                return operator_named(name)
            except LookupError as error:
                raise ValueError(f"the operator {name!r} is not registered ({error})") from None
        stem, derivatives = stem if order else stem.removesuffix("_jvp"), derivatives + (order or 1)
    raise ValueError(
        f"the operator {name[:60]!r} is a derivative of order above {MOST_DERIVATIVES}"
    )


def spec_from(parts: Any) -> Spec:
    shape, dtype, layout, device, *flags = parts
    if any(type(n) is not int or n < 0 for n in expect(shape, "a shape", tuple)):
        raise ValueError(f"{shape} is not a shape")
    layout = Layout.parse(layout)
    if device not in BACKENDS or (
        layout in (Layout.NHWC, Layout.NCHW, Layout.MKLDNN) and len(shape) != 4
    ):
        raise ValueError(
            f"no tensor of shape {shape} has the layout {layout} and device {device!r}"
        )
    return Spec(shape, dtype_named(dtype), layout, device, *map(bool, flags))


def spec_parts(spec: Spec) -> tuple[Any, ...]:
    flags = (spec.weak, spec.hollow) if spec.hollow else (True,) * spec.weak
    return spec.shape, spec.dtype.name, spec.layout.name, spec.device, *flags


def _program(parts: Any) -> Program:
    """Its operators are checked, and its specs worked out anew, when its node is."""
    specs, inputs, listed, outputs = parts
    instructions = [Instruction(*each) for each in listed]
    for i, each in enumerate(instructions):
        expect(each.operator, "an instruction's operator", Operator, type(None))
        expect(each.attrs, "an instruction's settings", Attrs)
        if each.source:
            file, line, scope = each.source
            source = as_source(f"{file}:{line}", ".".join(scope))
            instructions[i] = each._replace(source=source)
    for spec in specs:
        expect(spec, "a variable's spec", Spec)
    return Program(specs, inputs, tuple(instructions), outputs)


def _scalar(parts: Any) -> np.generic:
    (number,) = np.frombuffer(expect(parts[1], "a scalar", bytes), dtype_named(parts[0]))
    return number


def _pairs(mapping: Any) -> tuple[Any, ...]:
    return tuple(mapping.items())


# Each tag's types, a value's parts, and the value for such parts.
_TAGS: dict[str, tuple[Any, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "float": ((), float, lambda digits: struct.unpack(">d", bytes.fromhex(digits))[0]),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "list": (list, tuple, list),
    "attrs": (Attrs, _pairs, lambda pairs: Attrs(dict(pairs))),
    "dict": (dict, _pairs, dict),
    "tensor": (type(...), lambda _: None, lambda _: ...),
    "layout": (Layout, lambda layout: layout.name, Layout.parse),
    "dtype": (np.dtype, lambda dtype: supported(dtype).name, dtype_named),
    "scalar": ((np.number, np.bool_), lambda x: (x.dtype.name, x.tobytes()), _scalar),
    "operator": (Operator, lambda operator: operator.name, operator_from),
    "spec": (Spec, spec_parts, spec_from),
    "program": (Program, lambda p: (p.specs, p.inputs, p.instructions, p.outputs), _program),
}
