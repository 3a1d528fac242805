"""Records a function's operators as a program, in place of running them.

A tensor from outside is neither read nor written while tracing. Its first use makes it an input,
and what is assigned to it is kept here, for the tracer to turn into an output.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..ir.spec import Spec
from ..ir.zeros import Care
from .errors import Source, located
from .exits import other_spelling
from .levels import REQUIRES_GRAD, Level
from .opdef import DECLARED, OpDef
from .program import NO_ATTRS, Attrs, Instruction, Program, Variable
from .value import Record, Symbol, Value, value_of

Holder = Any  # a tensor: the class is built on this module


class Mode(NamedTuple):
    trace: Trace | None = None
    paused: int = 0  # the levels that take no notice of operators
    nested: bool = False  # whether a transform encloses this code
    stopped: bool = False  # whether `no_grad` began inside the trace
    care: Care = Care.WARY  # of eager gradients and tangents; a backward pass chooses its own
    in_rule: bool = False  # whether this code is a gradient rule of the user's


class TracingError(RuntimeError, TypeError):
    """Python asked for the elements of a tensor that is being traced, or was."""


@dataclass(eq=False)
class Cell:
    """What the trace has seen of, and done to, a tensor or a tensor's `.grad`."""

    tensor: Holder
    before: Any  # a value; for a gradient, a tensor's value or `None`; or `UNREAD`
    after: Any  # a value; for a gradient, a tensor or `None`
    starts_as_leaf: bool = False  # whether it was given `requires_grad` before any use


UNREAD: Any = object()


def is_leaf(value: Value) -> bool:
    """Whether `backward` collects this value's gradient in a tensor's `.grad`."""
    return bool(value.mask & REQUIRES_GRAD and value.record and value.record.owner)


class Trace:
    """One recording. `purpose` names the transform, for errors."""

    def __init__(self, purpose: str, outer: Mode, live: bool = False) -> None:
        self.purpose, self.outer = purpose, outer
        self.live = live  # whether the program will run again, on the state of that time
        self.open = True
        self.compute: Callable[[int], Value | None] | None = None  # gives a variable on demand
        self.identity = object()
        self.kernel = False  # whether it traces an operator's kernel, not the user's lines
        self.for_eager = False  # whether users' kernels must be left to run on real tensors
        self.customised = False  # whether it has met one
        self.specs: list[Spec] = []
        self.instructions: list[Instruction] = []
        self.labels: dict[int, str] = {}
        # Inputs beyond the arguments: each variable, and its origin as (kind, object, outer value).
        self.captures: list[tuple[int, str, Any, Value]] = []
        self.cells: dict[int, Cell] = {}
        self.gradients: dict[int, Cell] = {}
        self.tensors: list[Callable[[], Holder | None]] = []  # weakly, all that were made in it
        self.keeps = False  # whether those that outlive the function are to get their elements
        self.unrepeatable: list[tuple[str, Source]] = []  # what no program can do again, and where
        self.rewrites: list[Callable[[Program], Program]] = []  # for a program to be differentiated
        self.affine: Any = None  # what `ops.shape.bounds` has worked out
        self.guards: dict[Any, tuple[Callable[[], Any], Any]] = {}
        self.origins: dict[Record, Value] = {}  # the tape ends at an input: what lies behind it
        self.apart: set[tuple[Any, Any]] = set()  # inputs: the first is no function of the second
        self.afterwards: list[Callable[[], Any]] = []  # Python to run after each run of the program
        self._lifted: dict[Any, Value] = {}
        self._thawed: dict[Symbol, int] = {}
        self._replaced: dict[Symbol, Value] = {}  # whose place on the tape a frozen symbol took

    def close(self) -> None:
        """Drop what points back at the trace, so that it is freed without the garbage collector."""
        self.open = False
        vars(self).update(
            {name: type(x)() for name, x in vars(self).items() if type(x) in (list, dict, set)}
        )
        self.outer, self.compute, self.affine = Mode(), None, None

    def elements(self, symbol: Symbol, spec: Spec) -> np.ndarray:
        """What a traced value holds, if that can be known."""
        value = symbol.constant or (self.compute and self.compute(symbol.number))
        if value is None:
            raise self.unknown(spec)
        return value.array()

    def unknown(self, spec: Spec) -> Exception:
        """The error for asking what a traced value holds."""
        if not self.open:
            return located(
                TracingError(
                    f"this {spec} tensor was made while {self.purpose} traced a function, and has "
                    "no elements outside it: return it from the function, do not keep it"
                )
            )
        cure = other_spelling() or (
            "branch with nts.cond or nts.where, loop with nts.while_loop, join with nts.asarray, "
            "index a tensor in place of a NumPy array, return the tensor, or make the argument "
            "static"
        )
        return located(
            TracingError(
                f"the elements of this {spec} tensor are not known while {self.purpose} traces the "
                f"function, so Python control flow and conversions cannot use them: {cure}"
            )
        )

    def variable(self, spec: Spec, frozen: bool = False) -> Symbol:
        self.specs.append(spec)
        return Symbol(self, len(self.specs) - 1, frozen)

    def stand_in(self, value: Value, tensor: Holder | None = None) -> Value:
        """A new input that is differentiable as `value` is. `tensor` is the one that holds it."""
        proxy = Value(self.variable(value.spec), value.spec)
        if mask := value.mask & Level.live:
            proxy.mask, proxy.record = mask, Record(None, None, (), (value.spec,))
            proxy.record.trace, proxy.record.position = self.identity, proxy.data.number
            self.origins[proxy.record] = value
            if value.record and mask & REQUIRES_GRAD:
                proxy.record.owner = value.record.owner
        if tensor is not None and tensor._name is not None:
            self.labels[proxy.data.number] = tensor._name
        return proxy

    def _capture(self, kind: str, origin: Any, value: Value, tensor: Holder | None = None) -> Value:
        if type(value.data) is Symbol and not value.data.trace.open:
            raise value.data.trace.unknown(value.spec)
        proxy = self.stand_in(value, tensor)
        self.captures.append((proxy.data.number, kind, origin, value))
        return proxy

    def owns(self, value: Value) -> bool:
        return type(value.data) is Symbol and value.data.trace is self

    def lift(self, value: Value) -> Value:
        """The trace's own value for any value. A plain scalar becomes a constant instruction."""
        if type(value.data) is Symbol and value.data.trace is self:
            return value
        known = type(value.data) is not Symbol and not value.mask & Level.live
        scalar = known and not value.spec.shape and not value.spec.hollow
        # A loop makes its `np.eye(3)` anew in each pass.
        small = known and value.spec.size <= 256 and not (value.mask or self.compute)
        by_content = scalar or (small and type(value.data) is np.ndarray)
        key = (value.spec, value.array().tobytes()) if by_content else value
        if key not in self._lifted:
            # Floats may differ at each call, and a program that serves one would be compiled anew.
            passing = self.compute and self.outer.trace is None and value.spec.floating
            if scalar and not passing:
                proxy = Value(self.variable(value.spec), value.spec)
                attrs = Attrs({"value": value.array().tobytes()})
                self.instructions.append(Instruction(None, attrs, (), (proxy.data.number,)))
            else:
                proxy = self._capture("value", None, value)
            proxy.data.constant = value if known else None
            self._lifted[key] = proxy
        return self._lifted[key]

    def setting(self, key: Any, getter: Callable[[], float]) -> Value:
        """A Python number that each run of the program reads anew."""
        if self.unrepeatable or (not self.live and self.outer.trace is None):
            return self.lift(value_of(float(getter())))
        if key not in self._lifted:
            outer = self.outer.trace
            value = outer.setting(key, getter) if outer else value_of(float(getter()))
            self._lifted[key] = self._capture("setting", getter, value)
        return self._lifted[key]

    def guard(self, key: Any, getter: Callable[[], Any]) -> None:
        """Keep the program only as long as `getter()` gives what it gave at first.

        `key` is a tuple that tells guards apart. Its first item names the variable for the user.
        """
        if key not in self.guards:
            self.guards[key] = getter, getter()
        if self.outer.trace:
            self.outer.trace.guard(key, getter)

    def read(self, tensor: Holder) -> Value:
        value = tensor._value
        if self.owns(value):
            return value
        if (cell := self.cells.get(id(tensor))) is None:
            outer = self.outer.trace.read(tensor) if self.outer.trace else value
            proxy = self._capture("tensor", tensor, outer, tensor)
            cell = self.cells[id(tensor)] = Cell(tensor, proxy, proxy)
        return cell.after

    def write(self, tensor: Holder, value: Value) -> None:
        old, new = self.read(tensor), self.lift(value)
        cell = self.cells.get(id(tensor))
        # These changes are not operators, yet the program must have the tape's derivatives.
        if old.record and new.record is old.record and new.index == old.index:
            new = new if new.data is old.data else self.frozen(new, replacing=old)
        elif cell and is_leaf(new) and is_leaf(cell.before) and new.data is old.data:
            new = self.frozen(new, replacing=cell.before)
        elif old.mask & ~new.mask & REQUIRES_GRAD and not self.outer.nested:
            new = self.frozen(new) if new.data is old.data else new
        if cell and old is cell.before and is_leaf(new) and not old.mask and new.data is old.data:
            cell.starts_as_leaf = not any(old.data.number in x.inputs for x in self.instructions)
        if cell:
            cell.after = new
        else:
            tensor._value = new

    def frozen(self, value: Value, replacing: Value | None = None) -> Value:
        """`value`, which the program takes as a constant, or as having another's derivatives."""
        twin = value.without(0)
        twin.data = Symbol(self, value.data.number, frozen=True)
        twin.data.constant = value.data.constant
        if replacing:
            self._replaced[twin.data] = self._replaced.get(replacing.data, replacing)
        return twin

    def read_gradient(self, tensor: Holder) -> Holder | None:
        if self.owns(tensor._value):
            return tensor._grad
        if (cell := self.gradients.get(id(tensor))) is None:
            outer = self.outer.trace
            held = outer.read_gradient(tensor) if outer else tensor._grad
            cell = self.gradients[id(tensor)] = Cell(tensor, None, None)
            if held is not None:
                value = outer.read(held) if outer else held._value
                cell.before = self._capture("gradient", tensor, value)
                cell.after = held.holding(cell.before)
        return cell.after

    def write_gradient(self, tensor: Holder, gradient: Holder | None) -> None:
        if gradient is not None:
            gradient = gradient.holding(self.read(gradient))
        if self.owns(tensor._value):
            tensor._grad = gradient
        else:
            self.gradients.setdefault(id(tensor), Cell(tensor, UNREAD, None)).after = gradient

    def number(self, value: Value | None, frozen: bool = False) -> Variable:
        """A value's variable. What `no_grad` computed passes `stop_gradient` on its way out."""
        if value is None:
            return None
        symbol = self.lift(value).data
        if frozen or not symbol.frozen:
            return symbol.number
        if symbol not in self._thawed:
            former = self._replaced.get(symbol)
            operator = DECLARED["surrogate" if former else "stop_gradient"]
            inputs = (symbol.number, self.number(former)) if former else (symbol.number,)
            thawed = self._thawed[symbol] = self.variable(value.spec).number
            self.instructions.append(Instruction(operator, NO_ATTRS, inputs, (thawed,)))
        return self._thawed[symbol]

    def emit(
        self,
        operator: OpDef,
        attrs: Attrs,
        inputs: Sequence[Value | None],
        specs: Sequence[Spec | None],
        mode: Mode,
        source: Source | None,
        cause: Variable,
    ) -> list[Symbol | None]:
        """Append an instruction on the trace's own values, and give the symbols of its results."""
        # If no transform is outside, only `requires_grad` could differentiate the program.
        frozen = mode.stopped or bool(mode.paused & REQUIRES_GRAD and not self.outer.nested)
        numbers = tuple(
            [x and (self.number(x, frozen) if x.data.frozen else x.data.number) for x in inputs]
        )
        symbols = [spec and self.variable(spec, frozen and spec.floating) for spec in specs]
        outputs = tuple([symbol and symbol.number for symbol in symbols])
        if any(symbols):
            self.instructions.append(Instruction(operator, attrs, numbers, outputs, source, cause))
        return symbols

    def program(
        self, arguments: Iterable[Value | None], results: Iterable[Value | None]
    ) -> Program:
        """The program from the arguments, followed by the captures, to the results."""
        outputs = tuple(map(self.number, results))
        inputs = (*map(self.number, arguments), *(number for number, *_ in self.captures))
        return Program(tuple(self.specs), inputs, tuple(self.instructions), outputs)
