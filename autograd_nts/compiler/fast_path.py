"""A steady call as straight-line Python: a small step is over before loops could check its state.

It tests all that `scan`, `Entry.stale` and `NativeCall.run` would, and then runs the plan.
If a test fails it has changed nothing, and the call goes the long way.
Objects reach the source as numbered names, so none of the user's text is in it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count
from types import CellType
from typing import Any

import numpy as np

from ..core.levels import REQUIRES_GRAD
from ..core.mode import current
from ..core.tensor import Tensor, View
from ..core.trace import is_leaf
from ..core.trees import Tree
from ..core.value import Symbol, Value
from ..ir.steps import Failed
from ..runtime.memory import own_gradients, own_memory
from .entry import Entry
from .native_call import NativeCall
from .signature import RUN_TIME, Static
from .watches import Watch

MISS = object()
FastPath = Callable[[Any, Any, Any], Any]  # of `args`, `kwargs` and the function's lock

_SOURCE = """
def fast_path(args, kwargs, lock):
    if current() != mode:
        return MISS
    {entering}
        try:
            {tests}
        except (AttributeError, LookupError, ValueError):
            return MISS
        {reads}
        try:
            plan.execute({arrays})
        except (Failed, MemoryError) as failure:
            raise plan.explain(failure) from None
    return {result}
"""
_SHARED = (own_memory, own_gradients, is_leaf, Failed, Static, Symbol, Tensor, Value)


class _Writer:
    def __init__(self, entry: Entry, native: NativeCall) -> None:
        self.entry, self.native = entry, native
        self.namespace: dict[str, Any] = {each.__name__: each for each in _SHARED}
        self.namespace.update(MISS=MISS, current=current, mode=current(), plan=native.plan)
        self.numbers = count()
        self.tests: list[str] = []
        self.reads: list[str] = []
        self.leaves: list[str] = []

    def name(self, constant: Any) -> str:
        self.namespace[name := f"c{next(self.numbers)}"] = constant
        return name

    def bound(self, expression: str, lines: list[str]) -> str:
        lines.append(f"{(name := f'x{next(self.numbers)}')} = {expression}")
        return name

    def require(self, *conditions: str) -> None:
        self.tests.append(f"if not ({' and '.join(conditions)}): return MISS")

    def argument(self, x: str, tree: Tree, leaves: Iterator[Any]) -> None:
        if tree.kind is None:
            self.leaves.append(x)
            self.leaf(x, next(leaves))
            return
        self.require(f"type({x}) is {self.name(tree.kind)}")
        items = [f"x{next(self.numbers)}" for _ in tree.children]
        if issubclass(tree.kind, dict):
            self.require(f"tuple({x}) == {self.name(tree.keys)}" if items else f"not {x}")
            self.tests += [f"[{', '.join(items)}] = {x}.values()"] if items else []
        elif issubclass(tree.kind, (list, tuple)):
            self.tests.append(f"[{', '.join(items)}] = {x}")
        else:
            items = [self.bound(f"getattr({x}, {self.name(k)})", self.tests) for k in tree.keys]
        for item, child in zip(items, tree.children, strict=True):
            self.argument(item, child, leaves)

    def leaf(self, x: str, leaf: Any) -> None:
        name = self.name
        if isinstance(leaf, Static):
            same = f"type({x}) is Static and {x}.key == {name(leaf.key)}"
            is_object = leaf.key[0].kind is None and not isinstance(leaf.value, RUN_TIME)
            self.require(f"({x} is {name(leaf.value)} or {same})" if is_object else same)
            return
        self.require(f"type({x}) is {name(type(leaf))}")
        if isinstance(leaf, np.ndarray):
            self.require(f"{x}.shape == {name(leaf.shape)}", f"{x}.dtype == {name(leaf.dtype)}")
        elif isinstance(leaf, Tensor):
            self.holds(x, leaf.spec, leaf._value.mask, "type(v.data) is not Symbol")
            if leaf._value.mask:
                self.require(f"is_leaf(v) is {is_leaf(leaf._value)}")
            if self.entry.stateful:
                memories = [x, f"{x}._base"] if type(leaf) is View else [x]
                self.require(
                    *(f"id({each}) not in {name(self.entry.changed)}" for each in memories)
                )
        elif not isinstance(leaf, RUN_TIME):
            self.require(f"{x} == {name(leaf)}")

    def holds(self, tensor: str, spec: Any, mask: Any, *more: str) -> None:
        first = f"(v := {tensor}._value).spec is {self.name(spec)}"
        self.require(first, f"v.mask == {self.name(mask)}" if mask else "not v.mask", *more)

    def call(self, getter: Any) -> str:
        """A quick expression for `getter()`."""
        if type(getter) is not partial or getter.keywords:
            return f"{self.name(getter)}()"
        function, args = getter.func, [*map(self.name, getter.args)]
        if getter.args and type(getter.args[0]) is CellType:
            return f"{args[0]}.cell_contents"
        owner = getattr(function, "__self__", None)
        if type(owner) is dict and function == owner.get and getter.args[0] in owner:
            return f"{self.name(owner)}[{args[0]}]"
        return f"{self.name(function)}({', '.join(args)})"

    def watch(self, watch: Watch) -> None:
        same = f"{self.call(watch.getter)} is {self.name(watch.value)}"
        self.require(f"({same} or {self.name(watch.holds)}())")

    def state(self) -> None:
        entry, staged, name = self.entry, self.entry.staged, self.name
        if staged.written or staged.graded:
            owned = f"own_memory({name(staged.written)})", f"own_gradients({name(staged.graded)})"
            self.require(*owned[not staged.written : 1 + bool(staged.graded)])
        for tensor, spec in zip(staged.graded, self.native.gradient_specs, strict=True):
            gradient = f"{name(tensor)}._grad"
            self.require(f"type({gradient}) is Tensor")
            self.holds(gradient, spec, 0)
        for tensor, spec, mask in entry.outer:
            self.holds(name(tensor), spec, mask)
        for tensor, held in [*entry.gradients, *((x, None) for x in staged.cleared)]:
            gradient = f"{name(tensor)}._grad"
            self.require(f"{gradient}.spec is {name(held)}" if held else f"{gradient} is None")

    def arrays(self, leaves: Sequence[Any]) -> tuple[list[str], list[str]]:
        """The plan's arguments, as in `NativeCall.run`, and the tensors of its results."""
        native, staged, name = self.native, self.entry.staged, self.name
        state = [self.bound(f"{name(x)}._value.data", self.reads) for x in staged.written]
        arrays = [*state]
        for n, dtype in native.arguments:
            converted = f"{name(np.ascontiguousarray)}({self.leaves[n]}, {name(dtype)})"
            is_tensor = isinstance(leaves[n], Tensor)
            arrays.append(f"{self.leaves[n]}._value.data" if is_tensor else converted)
        arrays += [f"{name(x)}._value.data" for x in native.tensors]
        arrays += [f"{name(x)}._grad._value.data" for x in native.gradients]
        arrays += [f"{name(x.read)}()" for x in native.settings]
        arrays += [*map(name, native.constants), *state]
        arrays += [f"{name(x)}._grad._value.data" for x in staged.graded]
        tensors = []
        for n, allocate in enumerate(native.results):
            arrays.append(f"(r{n} := {name(allocate)}())")
            tensors.append(f"Tensor(Value(r{n}, {name(native.result_specs[n])}))")
        return arrays, tensors


def missing(*_: Any) -> Any:
    """The fast path of a trace that has none."""
    return MISS


def fast_path(entry: Entry, structure: Tree, leaves: Sequence[Any]) -> FastPath:
    """For calls just like this one, which `entry` fits."""
    native, staged = entry.native, entry.staged
    unusual = entry.changes_arguments or entry.pinned or entry.apart or current().nested
    if unusual or not native or not native.atomic:
        return missing
    if any(id(tensor) in entry.positions for tensor, _ in entry.gradients):
        return missing
    if any(isinstance(x, Tensor) and x._value.mask > REQUIRES_GRAD for x in leaves):
        return missing  # what a transform's bit means changes
    writer, each = _Writer(entry, native), iter(leaves)
    for name, tree in zip(("args", "kwargs"), structure.children, strict=True):
        writer.argument(name, tree, each)
    for watch in entry.guards.watches:
        writer.watch(watch)
    writer.state()
    arrays, tensors = writer.arrays(leaves)
    build = writer.name(staged.structure.build if native.only_tensors else staged.result)
    source = _SOURCE.format(
        entering="with lock:" if entry.stateful else "if True:",
        tests=("\n" + " " * 12).join(writer.tests),
        reads=("\n" + " " * 8).join(writer.reads),
        arrays=", ".join(arrays),
        result=tensors[0] if native.single else f"{build}([{', '.join(tensors)}])",
    )
    exec(compile(source, __file__ + " (generated)", "exec"), writer.namespace)
    return writer.namespace.pop("fast_path")  # left there, it would be a cycle
