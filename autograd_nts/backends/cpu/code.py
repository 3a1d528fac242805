"""A small language for writing kernels: Python operators on `Value`s append LLVM instructions.

Python's own loops run while the kernel is written, so they unroll; `Function.loop` runs in it.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any, NamedTuple

import numpy as np


class Type(NamedTuple):
    """A scalar, or a vector of `lanes`. `kind` is NumPy's letter, or `p` for a pointer."""

    kind: str
    bits: int
    lanes: int = 0

    def __str__(self) -> str:
        floats = {16: "half", 32: "float", 64: "double"}
        name = {"f": floats.get(self.bits), "p": "ptr"}.get(self.kind) or f"i{self.bits}"
        return f"<{self.lanes} x {name}>" if self.lanes else name

    @staticmethod
    def of(dtype: np.dtype | str) -> Type:
        """How a dtype lies in memory."""
        dtype = np.dtype(dtype)
        return Type(dtype.kind.replace("b", "u"), 8 * dtype.itemsize)

    def times(self, lanes: int) -> Type:
        return self._replace(lanes=lanes)

    @property
    def suffix(self) -> str:
        """The type as the names of LLVM's intrinsics spell it."""
        element = "p0" if self.kind == "p" else f"{'f' if self.kind == 'f' else 'i'}{self.bits}"
        return f"v{self.lanes}{element}" if self.lanes else element


BOOL, BYTE, I32, I64 = Type("b", 1), Type("u", 8), Type("i", 32), Type("i", 64)
F32, F64, POINTER = Type("f", 32), Type("f", 64), Type("p", 64)


def _arithmetic(floating: str, signed: str, unsigned: str = "", swap: bool = False) -> Any:
    def method(self: Value, other: Any) -> Value:
        name = {"f": floating, "i": signed}.get(self.type.kind, unsigned or signed)
        a, b = (self.like(other), self) if swap else (self, self.like(other))
        result = BOOL.times(self.type.lanes) if "cmp" in name else self.type
        return self.function.emit(result, f"{name} {a}, {b.name}")

    return method


class Value:
    """A number, vector or pointer in a kernel."""

    def __init__(self, function: Function, type: Type, name: str) -> None:
        self.function, self.type, self.name = function, type, name

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    __add__ = __radd__ = _arithmetic("fadd", "add")
    __mul__ = __rmul__ = _arithmetic("fmul", "mul")
    __sub__, __rsub__ = _arithmetic("fsub", "sub"), _arithmetic("fsub", "sub", swap=True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv", ""), _arithmetic("fdiv", "", swap=True)
    __floordiv__ = _arithmetic("", "sdiv", "udiv")  # truncates, as C does
    __mod__ = _arithmetic("frem", "srem", "urem")
    __and__, __or__, __xor__ = _arithmetic("", "and"), _arithmetic("", "or"), _arithmetic("", "xor")
    __lshift__, __rshift__ = _arithmetic("", "shl"), _arithmetic("", "ashr", "lshr")
    __lt__ = _arithmetic("fcmp olt", "icmp slt", "icmp ult")
    __le__ = _arithmetic("fcmp ole", "icmp sle", "icmp ule")
    __gt__ = _arithmetic("fcmp ogt", "icmp sgt", "icmp ugt")
    __ge__ = _arithmetic("fcmp oge", "icmp sge", "icmp uge")
    __eq__, __ne__ = _arithmetic("fcmp oeq", "icmp eq"), _arithmetic("fcmp une", "icmp ne")

    def __neg__(self) -> Value:
        return self.function.emit(self.type, f"fneg {self}") if self.type.kind == "f" else 0 - self

    def __invert__(self) -> Value:
        return self ^ -1

    def __bool__(self) -> bool:
        raise TypeError("a kernel's value is not known while the kernel is written")

    def like(self, other: Any) -> Value:
        """`other`, a Python number or a value, with this value's type."""
        if not isinstance(other, Value):
            return self.function.literal(self.type, other)
        return other.splat(self.type.lanes) if self.type.lanes > other.type.lanes else other

    def splat(self, lanes: int) -> Value:
        vector = self.type.times(lanes)
        first = self.function.emit(vector, f"insertelement {vector} poison, {self}, i32 0")
        return first.shuffle(first, [0] * lanes)

    def shuffle(self, other: Value, picks: Sequence[int]) -> Value:
        """The lanes `picks` of this vector followed by `other`."""
        mask = f"{I32.times(len(picks))} <{', '.join(f'i32 {pick}' for pick in picks)}>"
        text = f"shufflevector {self}, {other}, {mask}"
        return self.function.emit(self.type.times(len(picks)), text)

    def lane(self, index: int) -> Value:
        return self.function.emit(self.type.times(0), f"extractelement {self}, i32 {index}")

    def select(self, yes: Any, no: Any) -> Value:
        """`yes` where this condition holds, else `no`."""
        model = yes if isinstance(yes, Value) else no
        text = f"select {self}, {model.like(yes)}, {model.like(no)}"
        return self.function.emit(model.type, text)

    def min(self, other: Any) -> Value:
        """The smaller one. A NaN in this value stays."""
        return (self > other).select(self.like(other), self)

    def max(self, other: Any) -> Value:
        """The larger one. A NaN in this value stays."""
        return (self < other).select(self.like(other), self)

    def to(self, element: Type) -> Value:
        """The same number in another type."""
        source, target = self.type, element.times(self.type.lanes)
        if target.kind == "b":
            return self != 0
        if str(source) == str(target):
            return Value(self.function, target, self.name)
        if source.kind == "f" and target.kind != "f":
            # Out of range the result is some number, as in C, but never LLVM's poison.
            middle = I32 if target.bits < 32 or target[:2] == I32[:2] else I64
            name = "fptoui" if target[:2] == ("u", 64) else "fptosi"
            whole = self._convert(name, middle)
            return self.function.emit(whole.type, f"freeze {whole}").to(target)
        if source[:2] == F64[:2] and target.bits == 16:
            # Few processors do this in one step, and two would round twice. Rounding the first to
            # an odd number, where it is inexact, keeps the second right.
            single = self.to(F32)
            back, bits = single.to(F64), single.view(I32)
            towards_zero = bits - (back.intrinsic("fabs") > self.intrinsic("fabs")).to(I32)
            inexact = (back < self) | (back > self)
            return inexact.select(towards_zero | 1, bits).view(F32).to(element)
        if source.kind == "f":
            return self._convert("fpext" if source.bits < target.bits else "fptrunc", target)
        if target.kind == "f":
            return self._convert("sitofp" if source.kind == "i" else "uitofp", target)
        widen = "sext" if source.kind == "i" else "zext"
        return self._convert(widen if source.bits < target.bits else "trunc", target)

    def view(self, element: Type) -> Value:
        """The same bits as another type."""
        names = {self.type.kind: "ptrtoint", element.kind: "inttoptr"}
        return self._convert(names.get("p", "bitcast"), element)

    def _convert(self, name: str, element: Type) -> Value:
        target = element.times(self.type.lanes)
        return self.function.emit(target, f"{name} {self} to {target}")

    def intrinsic(self, name: str, *others: Any) -> Value:
        """LLVM's function `name` of this value and `others`."""
        callee = f"llvm.{name}.{self.type.suffix}"
        return self.function.call(self.type, callee, self, *map(self.like, others))

    def any(self) -> Value:
        return self.function.call(BOOL, f"llvm.vector.reduce.or.{self.type.suffix}", self)

    def at(self, index: Value | int, element: Type = BYTE) -> Value:
        """This pointer moved on by `index` elements. A vector of indices gives one of pointers."""
        index = self.function.integer(index)
        text = f"getelementptr {element.times(0)}, {self}, {index}"
        return self.function.emit(POINTER.times(index.type.lanes), text)

    def __getitem__(self, index: Value | int) -> Value:
        """Tables of parameters are int64."""
        return self.at(index, I64).load(I64)

    def __setitem__(self, index: Value | int, value: Value | int) -> None:
        self.at(index, I64).store(self.function.integer(value))

    def load(self, type: Type, mask: Value | None = None) -> Value:
        """What this pointer, or vector of them, points to. Lanes outside `mask` read as 0."""
        function = self.function
        if mask is None and not self.type.lanes:
            return function.emit(type, f"load {type}, {self}, align 1")
        name = "gather" if self.type.lanes else "load"
        callee = f"llvm.masked.{name}.{type.suffix}.{self.type.suffix}"
        return function.call(type, callee, self, *self._masking(mask), function.literal(type, 0))

    def store(self, value: Value, mask: Value | None = None) -> None:
        """Write the lanes of `value` that are in `mask`."""
        if mask is None and not self.type.lanes:
            self.function.line(f"store {value}, {self}, align 1")
        else:
            name = "scatter" if self.type.lanes else "store"
            callee = f"llvm.masked.{name}.{value.type.suffix}.{self.type.suffix}"
            self.function.call(None, callee, value, self, *self._masking(mask))

    def prefetch(self) -> None:
        """Start to bring what this points to into the cache. Any address will do."""
        settings = (self.function.literal(I32, n) for n in (0, 3, 1))
        self.function.call(None, "llvm.prefetch.p0", self, *settings)

    def _masking(self, mask: Value | None) -> tuple[Value, Value]:
        everything = self.function.literal(BOOL.times(self.type.lanes), 1)
        return self.function.literal(I32, 1), everything if mask is None else mask


class Variable:
    """A value that can be assigned again. LLVM keeps it in a register."""

    def __init__(self, initial: Value) -> None:
        self.type, self.place = initial.type, initial.function.stack(initial.type)
        self.set(initial)

    def get(self) -> Value:
        return self.place.load(self.type)

    def set(self, value: Value) -> None:
        self.place.store(value)


class Function:
    """A function being written. It returns an int64, by default 0."""

    def __init__(self, *parameters: Type) -> None:
        self._numbers = count()
        self._declarations: dict[str, str] = {}
        self._stack: list[str] = []
        self._lines: list[str] = []
        self.lanes: Value | None = None  # how many are in use, where a row ends within a vector
        self.args = [Value(self, type, self._name()) for type in parameters]

    def source(self) -> str:
        head = f"define i64 @main({', '.join(map(str, self.args))}) #0 {{"
        tail = 'attributes #0 = { nounwind "no-builtins" "min-legal-vector-width"="512" }'
        lines = [*self._declarations.values(), head, *self._stack, *self._lines, "ret i64 0", "}"]
        weights = [
            f'!{n} = !{{!"branch_weights", i32 {9999**n}, i32 {9999 ** (1 - n)}}}' for n in (0, 1)
        ]
        return "\n".join([*lines, tail, *weights])

    def _name(self) -> str:
        return f"%v{next(self._numbers)}"

    def line(self, text: str) -> None:
        self._lines.append(text)

    def emit(self, type: Type, text: str) -> Value:
        value = Value(self, type, self._name())
        self.line(f"{value.name} = {text}")
        return value

    def literal(self, type: Type, number: float) -> Value:
        if type.kind == "f":
            rounded = float(np.dtype(f"f{type.bits // 8}").type(number))
            text = "0x" + struct.pack(">d", rounded).hex()
        else:
            text = str(int(number) % 2**type.bits)
        return Value(self, type, f"splat ({type.times(0)} {text})" if type.lanes else text)

    def integer(self, number: Value | int) -> Value:
        return number if isinstance(number, Value) else self.literal(I64, number)

    def lane_numbers(self, element: Type, lanes: int) -> Value:
        """The vector 0, 1, 2 ..."""
        text = f"<{', '.join(f'{element} {lane}' for lane in range(lanes))}>"
        return Value(self, element.times(lanes), text)

    def first_lanes(self, number: Value, lanes: int) -> Value:
        """A mask of the first `number` lanes."""
        return self.lane_numbers(I32, lanes) < number.to(I32)

    def stack(self, type: Type, length: int = 1) -> Value:
        """Memory that lasts for the call."""
        pointer = Value(self, POINTER, self._name())
        alignment = ", align 64" if length > 1 else ""
        self._stack.append(f"{pointer.name} = alloca [{length} x {type}]{alignment}")
        return pointer

    def call(self, result: Type | None, callee: str | Value, *args: Value) -> Any:
        """Call a function by name or through a pointer."""
        returns = result or "void"
        if isinstance(callee, str):
            types = ", ".join(str(arg.type) for arg in args)
            self._declarations[callee] = f"declare {returns} @{callee}({types})"
        target = f"@{callee}" if isinstance(callee, str) else callee.name
        text = f"call {returns} {target}({', '.join(map(str, args))})"
        return self.emit(result, text) if result else self.line(text)

    def leave(self, result: Value | int) -> None:
        """Return from the function."""
        self.line(f"ret {self.integer(result)}")
        self._label(self._name())

    def _label(self, name: str) -> None:
        self.line(f"{name[1:]}:")

    @contextmanager
    def when(
        self, condition: Value, then: str | None = None, likely: bool | None = None
    ) -> Iterator[None]:
        """Run the block if `condition` holds, and after it go to the label `then`."""
        body, after = self._name(), self._name()
        weights = "" if likely is None else f", !prof !{int(likely)}"
        self.line(f"br {condition}, label {body}, label {after}{weights}")
        self._label(body)
        yield
        self.line(f"br label {then or after}")
        self._label(after)

    @contextmanager
    def repeat(self, condition: Callable[[], Value]) -> Iterator[None]:
        """Run the block while `condition()` holds."""
        top = self._name()
        self.line(f"br label {top}")
        self._label(top)
        with self.when(condition(), then=top):
            yield

    @contextmanager
    def loop(self, start: Value | int, stop: Value | int, step: Value | int = 1) -> Iterator[Value]:
        """Run the block for each index of `range(start, stop, step)`."""
        counter = Variable(self.integer(start))
        with self.repeat(lambda: counter.get() < stop):
            index = counter.get()
            yield index
            counter.set(index + step)
