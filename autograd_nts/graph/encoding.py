"""The values that a graph file can hold: operators' settings, and notes."""

from __future__ import annotations

import struct
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from math import isfinite
from typing import Any

import numpy as np

from ..core.hooks import hooks
from ..core.operator import Operator, operator_named
from ..core.program import Attrs, Instruction, Program
from ..interop import json_codec
from ..interop.json_codec import Keys, Tagged
from ..ir.spec import Spec, supported
from ..kernels.registry import BACKENDS, DTYPES
from ..names.aliases import FLUID, split_order
from ..names.layouts import Layout

_F8 = struct.Struct(">d")
MOST_DERIVATIVES = 12  # in one operator's name; the work to check it grows exponentially with them


def _simplified(value: Any, _: Keys) -> Any:
    kind = type(value)
    if kind is tuple or (kind is float and isfinite(value)):
        return value
    for tag, (kinds, content, _reader) in _TAGS.items():
        if isinstance(value, kinds):
            return Tagged(tag, content(value))
    for base in (dict, list):
        if isinstance(value, base):
            return base(value)
    raise ValueError(f"a file cannot hold {kind.__name__}, only data: loading runs no code")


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
    """A registered operator. Whatever the name, only our own modules are imported."""
    expect(name, "an operator's name", str)
    stem, derivatives = name, 0
    while derivatives <= MOST_DERIVATIVES:
        stem, order = split_order(stem, FLUID)
        if not order and not stem.endswith("_jvp"):
            with suppress(LookupError):
                return operator_named(name)
            hooks.declare_all()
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
    """A checkpoint's body as version 1 holds it. Only types are checked here."""
    specs, inputs, listed, outputs = parts
    instructions = [Instruction(*each) for each in listed]
    for each in instructions:
        expect(each.operator, "an instruction's operator", Operator, type(None))
        expect(each.attrs, "an instruction's settings", Attrs)
    for spec in specs:
        expect(spec, "a variable's spec", Spec)
    return Program(specs, inputs, tuple(instructions), outputs)


def _scalar(parts: Any) -> np.generic:
    (number,) = np.frombuffer(expect(parts[1], "a scalar", bytes), dtype_named(parts[0]))
    return number


# For each tag: its types, a value's content in the file, and the value for such content.
_TAGS: dict[str, tuple[Any, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "scalar": ((np.number, np.bool_), lambda x: (x.dtype.name, x.tobytes()), _scalar),
    "float": (float, lambda x: _F8.pack(x).hex(), lambda x: _F8.unpack(bytes.fromhex(x))[0]),
    "complex": (complex, lambda x: (x.real, x.imag), lambda parts: complex(*parts)),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "attrs": (Attrs, lambda attrs: tuple(attrs.items()), lambda pairs: Attrs(dict(pairs))),
    "tensor": (type(...), lambda _: None, lambda _: ...),
    "layout": (Layout, lambda layout: layout.name, Layout.parse),
    "dtype": (np.dtype, lambda dtype: supported(dtype).name, dtype_named),
    "operator": (Operator, lambda operator: operator.name, operator_from),
    "spec": (Spec, spec_parts, spec_from),
}
encode = partial(json_codec.encode, tuple, _simplified)
decode = partial(
    json_codec.decode, tuple, {"program": _program} | {k: x[2] for k, x in _TAGS.items()}
)
