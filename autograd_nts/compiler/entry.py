"""One trace of a compiled function: whether it fits a call, and how it meets the call's state."""

from __future__ import annotations

import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.dispatch import apply
from ..core.errors import located
from ..core.mode import current
from ..core.numbers import Number, standing_for
from ..core.program import Attrs
from ..core.staging import call_program, stage
from ..core.tensor import Tensor, View, as_value, rebind
from ..core.trace import is_leaf
from ..core.value import Value, value_of
from ..ops.shape.indexing import copyto
from ..runtime.interrupts import uninterrupted
from ..transforms.reverse import reaches
from .guards import Guards
from .native_call import NativeCall, is_plain
from .signature import RUN_TIME, Static, role

Leaves = Sequence[Any]
_TWICE = "which arguments reach it in another way too"


def _double(leaf: Any) -> Tensor:
    """Stands for an argument while tracing, apart from the same tensor if it is closed over too."""
    double = Tensor(as_value(leaf))
    if isinstance(leaf, Tensor):
        double._grad, double._name = leaf._grad, leaf._name
    return double


def _on_doubles(
    function: Callable[[Leaves], Any], leaves: Leaves, doubles: dict[int, Tensor]
) -> Any:
    given = list(leaves)
    for n, double in doubles.items():
        value = as_value(double)
        if value.record and is_leaf(value):
            value.record.owner = weakref.ref(double)
        # An array has no `.grad` or `requires_grad` to keep: only new elements go back to it.
        is_tensor = isinstance(leaves[n], Tensor) and type(leaves[n]) is not Number
        given[n] = double if is_tensor else standing_for(leaves[n], value)
    result = function(given)
    for n, double in doubles.items():
        value = as_value(given[n])
        if isinstance(leaves[n], np.ndarray) and value.data.number != as_value(double).data.number:
            rebind(double, value)
    return result


def _memory(leaf: Any) -> int:
    """Equal for a tensor and its views."""
    while type(leaf) is View and leaf._base is not None:
        leaf = leaf._base
    return id(leaf)


class Aliased(Exception):
    """The arguments at `positions` reach the function in another way too, and it matters."""

    def __init__(self, positions: set[int]) -> None:
        self.positions = positions


def _reached_twice(leaves: Leaves, doubles: Iterable[int]) -> set[int]:
    """The tensor arguments that are passed twice, or that the running trace has met by name."""
    trace: Any = current().trace
    memories = {n: _memory(leaves[n]) for n in doubles if isinstance(leaves[n], Tensor)}
    reached = Counter([*trace.cells, *trace.gradients, *memories.values()])
    return {n for n, memory in memories.items() if reached[memory] > 1}


class Entry:
    """The trace of `function(leaves)`.

    An argument is taken to be distinct from the others and from what the function closes over.
    Where that matters and is not so, it is `pinned`: the trace is for that very tensor.
    """

    used = 0  # when it last ran the long way
    calls = 0
    fast_path: Any = None

    def __init__(
        self, function: Callable[[Leaves], Any], leaves: Leaves, guards: Guards, pinned: set[int]
    ) -> None:
        varying = (n for n, leaf in enumerate(leaves) if isinstance(leaf, RUN_TIME))
        self.doubles = doubles = {n: _double(leaves[n]) for n in varying if n not in pinned}
        self.positions = {id(double): n for n, double in doubles.items()}
        self.pinned = [(n, leaves[n]) for n in pinned]
        self.statics = [x for x in leaves if isinstance(x, Static)]  # the key has their ids

        def traced() -> Any:
            try:
                return _on_doubles(function, leaves, doubles)
            except Exception:
                if twice := _reached_twice(leaves, doubles):  # the doubles may be at fault
                    raise Aliased(twice) from None
                raise

        staged = stage("jit", traced, live=True)
        self.staged, self.guards = staged, guards.settle(staged)
        self.settings = Attrs({"program": staged.program})

        tensors = [(x, value) for kind, x, value in staged.captures if kind == "tensor"]
        self.outer = [(x, v.spec, role(v.mask)) for x, v in tensors if id(x) not in self.positions]
        read = [(x, value.spec) for kind, x, value in staged.captures if kind == "gradient"]
        self.gradients = [*read, *((tensor, None) for tensor in staged.found_clear)]
        flagged = (tensor for tensor, _ in staged.flagged)
        self.changed = {*map(id, (*staged.written, *staged.graded, *staged.cleared, *flagged))}
        self.stateful = bool(self.changed or staged.afterwards)
        self.changes_arguments = not self.changed.isdisjoint(self.positions)
        self.may_alias = [n for n in doubles if self.stateful and isinstance(leaves[n], Tensor)]
        if aliases := self.aliases(leaves):
            raise Aliased(aliases)

        # Only constants are kept: a reference to state would force a copy at every step.
        staged.captures = [
            (kind, x, value if kind == "value" else Value(None, value.spec))
            for kind, x, value in staged.captures
        ]
        captures = dict(zip(staged.program.inputs, staged.captures, strict=True))
        self.apart = [(captures[a], captures[b]) for a, b in staged.apart]
        for double in doubles.values():
            double._value, double._grad = Value(None, double.spec), None
        self.native = NativeCall(staged, self.positions) if NativeCall.serves(staged) else None

    def aliases(self, leaves: Leaves) -> set[int]:
        """The arguments that reach the function in another way too, and are changed by it."""
        memories = {n: _memory(leaves[n]) for n in self.may_alias}
        if not self.changes_arguments and self.changed.isdisjoint(memories.values()):
            return set()
        outer = {*self.changed, *(id(x) for x, *_ in (*self.outer, *self.gradients))}
        reached = Counter([*outer, *memories.values()])
        changed = {x for n, x in memories.items() if id(self.doubles[n]) in self.changed}
        changed |= self.changed
        return {n for n, x in memories.items() if x in changed and reached[x] > 1}

    def stale(self, leaves: Leaves) -> str | None:
        """What has changed since the trace, if anything."""
        for tensor, spec, assumed in self.outer:
            value = tensor._value
            if value.spec is not spec or (value.mask != assumed and role(value.mask) != assumed):
                return "the shape, dtype or requires_grad of a tensor that it closes over"
        for tensor, expected in self.gradients:
            gradient = self.holder(tensor, leaves)._grad
            if (None if gradient is None else gradient._value.spec) is not expected:
                return "whether a tensor has a .grad"
        for n, tensor in self.pinned:
            if leaves[n] is not tensor:
                return _TWICE
        for n in self.may_alias:
            if self.changes_arguments or type(leaves[n]) is View or id(leaves[n]) in self.changed:
                if self.aliases(leaves):
                    return _TWICE
                break
        for one, other in self.apart:
            if reaches(None, self.input(*one, leaves), self.input(*other, leaves)):
                return _TWICE
        return self.guards.changed()

    def holder(self, tensor: Tensor, leaves: Leaves) -> Any:
        """What stands in this call where `tensor` stood in the trace."""
        position = self.positions.get(id(tensor))
        return tensor if position is None else leaves[position]

    def input(self, kind: str, origin: Any, constant: Value, leaves: Leaves) -> Value:
        """The value, in this call, of one of the trace's captures."""
        if kind == "tensor":
            return as_value(self.holder(origin, leaves))
        if kind == "gradient":
            return as_value(self.holder(origin, leaves)._grad)
        return constant if kind == "value" else value_of(float(origin()))

    def run(self, leaves: Leaves) -> Any:
        """What the function gives for these arguments."""
        staged = self.staged
        if self.native and self.changes_arguments:
            written, graded, cleared = (
                [self.holder(x, leaves) for x in tensors]
                for tensors in (staged.written, staged.graded, staged.cleared)
            )
            if not all(map(is_plain, written)):
                return self._apply(leaves)
            staged = replace(staged, written=written, graded=graded, cleared=cleared)
        return self.native.run(leaves, staged) if self.native else self._apply(leaves)

    def _apply(self, leaves: Leaves) -> Any:
        """The call as one operator, which the tape and the transforms see."""
        staged = self.staged
        inputs = [self.input(*capture, leaves) for capture in staged.captures]
        outputs = apply(call_program, inputs, self.settings)
        if not self.stateful:
            return staged.finish(outputs)
        # Arrays and views are not simply given a new value: it is written through them.
        through: dict[int, tuple[Any, Tensor]] = {}
        for tensor in staged.written:
            if not is_plain(holder := self.holder(tensor, leaves)):
                _check_writable(holder, [*leaves, *self.guards.arrays])
                through[id(tensor)] = holder, Tensor(as_value(holder))

        def place(tensor: Tensor) -> Tensor:
            return through[id(tensor)][1] if id(tensor) in through else self.holder(tensor, leaves)

        with uninterrupted():
            result = staged.finish(outputs, place)
            for holder, tensor in through.values():
                copyto(holder, tensor)
        return result


def _check_writable(holder: Any, leaves: Leaves) -> None:
    if not isinstance(holder, np.ndarray):
        return
    arrays = (leaf for leaf in leaves if isinstance(leaf, np.ndarray))
    if sum(np.shares_memory(holder, each) for each in arrays) > 1:
        message = "the function changes an array that reaches it twice: pass a copy"
        raise located(ValueError(message), "jit")
    if not holder.flags.writeable:
        raise located(ValueError("the function changes an array that is read-only"), "jit")
