"""An ONNX graph under construction, and values in it that Python's operators work on."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

from ...ir.steps import Shape

Branch = Callable[["Sheet"], Sequence["Wire"]]  # writes an inner graph, and gives its results
_TESTS = ("Equal", "Less", "LessOrEqual", "IsNaN", "IsInf")


class Names:
    """Hands out names, each once in a whole model."""

    def __init__(self) -> None:
        self.taken: set[str] = set()
        self.uses: Counter[str] = Counter()

    def new(self, wish: str) -> str:
        name = wish = wish.encode(errors="replace").decode()
        while name in self.taken:
            self.uses[wish] += 1
            name = f"{wish}_{self.uses[wish]}"
        self.taken.add(name)
        return name


class Sheet:
    """The nodes of one graph. That of a loop's body or a branch has an `outer` one."""

    def __init__(self, outer: Sheet | None = None) -> None:
        self.names: Names = outer.names if outer else Names()
        self.path = ""  # what the names of new nodes start with
        self.signed: bool = bool(outer and outer.signed)  # whether zeros must keep their signs
        self.nodes: list[onnx.NodeProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self._constants: dict[tuple[Any, ...], Wire] = {}

    def input(self, name: str, dtype: DTypeLike, shape: Shape) -> Wire:
        wire = Wire(self, self.names.new(name), np.dtype(dtype))
        self.inputs.append(wire.described(shape))
        return wire

    def constant(self, value: Any, dtype: DTypeLike | None = None) -> Wire:
        with np.errstate(over="ignore"):
            array = np.asarray(value, dtype)
        if (key := (array.dtype, array.shape, array.tobytes())) not in self._constants:
            content = numpy_helper.from_array(array)
            (self._constants[key],) = self.node("Constant", [], [array.dtype], value=content)
        return self._constants[key]

    def node(
        self, kind: str, inputs: Sequence[Wire | None], dtypes: Sequence[DTypeLike], **attrs: Any
    ) -> list[Wire]:
        name = self.names.new(f"{self.path}/{kind}")
        wires = [
            Wire(self, self.names.new(f"{name}:{n}"), np.dtype(x)) for n, x in enumerate(dtypes)
        ]
        names = [x.name if x else "" for x in inputs]
        self.nodes.append(helper.make_node(kind, names, [x.name for x in wires], name, **attrs))
        return wires

    def rename(self, wire: Wire, name: str) -> Wire:
        """The value under a name that the caller has taken. The latest node gets that name too."""
        latest = self.nodes[-1] if self.nodes else None
        if not latest or latest.op_type == "Constant" or [*latest.output] != [wire.name]:
            (wire,) = self.node("Identity", [wire], [wire.dtype])
        self.nodes[-1].name = name + "".join(self.nodes[-1].name.partition(": ")[1:])  # a message
        self.nodes[-1].output[0] = wire.name = name
        return wire

    def graph(
        self,
        title: str,
        outputs: Sequence[Wire],
        shapes: Sequence[Shape],
        names: Sequence[str] = (),
    ) -> onnx.GraphProto:
        """With the nodes that the outputs need. Each must be a value of its own, made here."""
        ends = []
        for wire, name in zip_longest(outputs, names):
            own = wire if len(names) == 1 else wire.on(self).op("Identity")
            ends.append(self.rename(own, name) if name else own)
        needed, kept = {x.name for x in ends}, []
        for node in reversed(self.nodes):
            if not needed.isdisjoint(node.output):
                kept.append(node)
                needed.update(_reads(node))
        return helper.make_graph(
            kept[::-1], title, self.inputs, [*map(Wire.described, ends, shapes)]
        )


def _reads(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    yield from (name for x in node.attribute for each in x.g.node for name in _reads(each))


def _binary(kind: str, swapped: bool = False) -> Any:
    def method(self: Wire, other: Any) -> Wire:
        return self.like(other).op(kind, self) if swapped else self.op(kind, other)

    return method


@dataclass(eq=False)
class Wire:
    """A value. What is computed from it goes onto its `sheet`."""

    sheet: Sheet
    name: str
    dtype: np.dtype

    def described(self, shape: Shape | None) -> onnx.ValueInfoProto:
        kind = helper.np_dtype_to_tensor_dtype(self.dtype)
        return helper.make_tensor_value_info(self.name, kind, shape)

    def on(self, sheet: Sheet) -> Wire:
        """The same value, for use in an inner graph."""
        return Wire(sheet, self.name, self.dtype)

    def like(self, other: Any) -> Wire:
        """A number in this value's dtype, or a sequence as int64."""
        if isinstance(other, Wire):
            return other
        return self.sheet.constant(other, self.dtype if np.isscalar(other) else np.int64)

    def op(self, kind: str, *others: Any, **attrs: Any) -> Wire:
        inputs = [self, *(None if x is None else self.like(x) for x in others)]
        return self.sheet.node(kind, inputs, [bool if kind in _TESTS else self.dtype], **attrs)[0]

    def to(self, dtype: DTypeLike) -> Wire:
        if self.dtype == dtype:
            return self
        code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self.sheet.node("Cast", [self], [dtype], to=code)[0]

    def reshape(self, shape: Sequence[int]) -> Wire:
        return self.op("Reshape", shape, **{"allowzero": 1} if 0 in shape else {})

    def pick(self, x: Any, y: Any) -> Wire:
        """`x` where this condition holds, and elsewhere `y`. One of them may be a number."""
        known = x if isinstance(x, Wire) else y
        return self.sheet.node("Where", [self, known.like(x), known.like(y)], [known.dtype])[0]

    def branch(self, then: Branch, otherwise: Branch, shapes: Sequence[Shape]) -> list[Wire]:
        """The results of one function if this condition holds, and else of the other."""
        graphs = {}
        for name, branch in (("then_branch", then), ("else_branch", otherwise)):
            ends = branch(inner := Sheet(self.sheet))
            graphs[name] = inner.graph(name, ends, shapes)
        return self.sheet.node("If", [self], [x.dtype for x in ends], **graphs)

    equals, __lt__, __le__ = map(_binary, ("Equal", "Less", "LessOrEqual"))
    __gt__, __ge__ = _binary("Less", True), _binary("LessOrEqual", True)
    __add__, __sub__, __mul__, __truediv__ = map(_binary, ("Add", "Sub", "Mul", "Div"))
    __radd__, __rsub__, __rmul__, __rtruediv__ = (
        _binary(x, True) for x in ("Add", "Sub", "Mul", "Div")
    )
    __and__, __or__, __xor__ = map(_binary, ("And", "Or", "Xor"))

    def __invert__(self) -> Wire:
        return self.op("Not")

    def __neg__(self) -> Wire:
        return self.op("Neg")

    def __abs__(self) -> Wire:
        return self.op("Abs")
