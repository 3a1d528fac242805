"""An entry's call as straight-line Python: a small step is over before loops could check its state.

`run` tests all that the trace assumes, and then makes the call. `shortcut` does the same for
arguments just like those of the traced call, and saves taking them apart. Where a test fails,
nothing has changed, and the result is `MISS`.

Objects reach the source as numbered names, so none of the user's text is in it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count
from sys import getrefcount
from typing import Any, NamedTuple

import numpy as np

from ..core.labels import Labelled
from ..core.lending import is_container
from ..core.levels import REQUIRES_GRAD
from ..core.locks import await_writers, claims, exclusively
from ..core.mode import current
from ..core.tensor import Number, Tensor, View
from ..core.trace import is_leaf
from ..core.trees import LEAF, Static, Tree, flatten
from ..core.value import Symbol, Value
from ..ir.steps import Failed
from ..ops.shape import views
from ..runtime.memory import _ALONE as ALONE
from .entry import Entry, Expected
from .native_call import NativeCall, Setting, take_ownership
from .signature import RUN_TIME, Call, memory_of, role
from .watches import same

MISS = object()
Shortcut = Callable[[Any, Any], Any]  # of `args` and `kwargs`

_FUNCTION = """
def {name}({parameters}):
    try:
        {tests}
    except (AttributeError, LookupError, ValueError):
        return MISS
    v = None  # a value that is held would not be written in place
    {action}
"""
_SHARED = (
    *(await_writers, exclusively, flatten, getrefcount, is_leaf, role, same),
    *(memory_of, take_ownership, Failed, Static, Symbol, Tensor, Value),
)


def missing(*_: Any) -> Any:
    """The shortcut of a trace that has none."""
    return MISS


class _Source:
    """Functions that are being written, and the objects that they name."""

    def __init__(self) -> None:
        self.namespace: dict[str, Any] = {each.__name__: each for each in _SHARED}
        self.namespace.update(__name__=__name__, MISS=MISS, claims=claims, current=current)
        self.numbers = count()
        self.tests: list[str] = []

    def name(self, constant: Any) -> str:
        self.namespace[name := f"c{id(constant)}"] = constant
        return name

    def variable(self) -> str:
        return f"x{next(self.numbers)}"

    def require(self, *conditions: str) -> None:
        self.tests.append(f"if not ({' and '.join(conditions)}): return MISS")

    def unpack(self, x: str, tree: Tree) -> Iterator[str]:
        """Test that `x` has this structure, and give the variables that then hold its leaves."""
        if tree.kind is None:
            yield x
            return
        items = [self.variable() for _ in tree.children]
        listed = f"[{', '.join(items)}]"
        is_dataclass = is_container(tree) and not issubclass(tree.kind, (dict, list, tuple))
        if tree.kept or is_dataclass or hasattr(tree.kind, "tocoo"):
            items = [
                self.variable()
                for node in tree.nodes()
                for each in node.children
                if each.kind is None
            ]
            self.require(f"(v := flatten({x}))[1] == {self.name(tree)}")
            self.tests.append(f"[{', '.join(items)}] = v[0]")
            yield from items
            return
        if x not in ("args", "kwargs"):
            self.require(f"type({x}) is {self.name(tree.kind)}")
        if issubclass(tree.kind, dict):
            self.require(f"tuple({x}) == {self.name(tree.keys)}" if items else f"not {x}")
            self.tests += [f"{listed} = {x}.values()"] if items else []
        elif is_container(tree):
            self.tests.append(f"{listed} = {x}")
        for item, child in zip(items, tree.children, strict=True):
            yield from self.unpack(item, child)

    def function(
        self, name: str, parameters: Sequence[str], tests: Sequence[str], action: Sequence[str]
    ) -> Any:
        text = _FUNCTION.format(
            name=name,
            parameters=", ".join(parameters),
            tests="\n        ".join(tests or ["pass"]),
            action="\n    ".join(action),
        )
        exec(compile(text, __file__ + " (generated)", "exec"), self.namespace)
        return self.namespace.pop(name)  # left there, it would be a cycle


class Code(NamedTuple):
    run: Callable[..., Any]  # of `args`, `kwargs` and their leaves
    shortcut: Shortcut


class _Run(_Source):
    """Writes what `run` and `shortcut` share."""

    def __init__(self, entry: Entry, call: Call) -> None:
        super().__init__()
        self.entry, self.leaves, self.nested = entry, call.leaves, current().nested
        self.held = [self.variable() for _ in call.leaves]

    def tensor(self, tensor: Any) -> str:
        """The variable or the name of what stands in this call for a tensor of the trace."""
        position = self.entry.positions.get(id(tensor))
        return self.name(tensor) if position is None else self.held[position]

    def is_array(self, tensor: Any) -> bool:
        position = self.entry.positions.get(id(tensor), len(self.leaves))
        return position < len(self.leaves) and not isinstance(self.leaves[position], Tensor)

    def listed(self, tensors: Sequence[Any]) -> str:
        if any(id(x) in self.entry.positions for x in tensors):
            return f"[{', '.join(map(self.tensor, tensors))}]"
        return self.name(tensors)

    def expect(self, x: str, expected: Expected, *more: str) -> None:
        wanted = self.name(expected.role)
        levels = f"role(v.mask) == {wanted}"
        if type(expected.role) is int:
            levels = (
                f"(v.mask == {wanted} or {levels})"
                if expected.role
                else f"(not v.mask or {levels})"
            )
        self.require(f"(v := {x}._value).spec is {self.name(expected.spec)}", levels, *more)

    def test_places(self) -> None:
        for variable, structure, leaves in self.entry.places:
            self.tests.append(f"{(x := self.variable())} = {variable.expression(self.name)}")
            for y, leaf in zip([*self.unpack(x, structure)], leaves, strict=True):
                self.held.append(y)
                if isinstance(leaf, views.Place):
                    self.require(
                        f"{y}._take is {self.name(leaf)}", f"({y} := {y}._base) is not None"
                    )
                elif leaf is not Tensor:
                    self.require(f"same({y}, {self.name(leaf)})")

    def test_tensors(self) -> None:
        entry, name = self.entry, self.name
        outer = {id(x) for x, _ in entry.outer}
        for n, expected in entry.expected.items():
            x = self.held[n]
            if n in entry.repeats:
                self.require(f"{x} is {self.held[entry.repeats[n]]}")
            elif n in entry.pinned:
                self.require(f"{x} is {name(entry.pinned[n])}")
                if n >= entry.arguments and id(entry.pinned[n]) not in outer:
                    self.require(f"{x}._value.spec is {name(expected.spec)}")
            elif n >= entry.arguments:
                self.require(f"type({x}) is {name(expected.kind)}")
                if expected.kind is View:  # that has parted from its base
                    self.require(f"{x}._base is None")
                leaf = [f"is_leaf(v) is {expected.is_leaf}"] if expected.role else []
                self.expect(x, expected, "type(v.data) is not Symbol", *leaf)
            if expected.is_leaf and n in entry.free:
                self.require(f"{x}._hooks is {name(expected.hooks)}")
        for tensor, expected in entry.outer:
            hooks = [f"{name(tensor)}._hooks is {name(expected.hooks)}"] if expected.is_leaf else []
            self.expect(name(tensor), expected, *hooks)
        for tensor, spec in entry.gradients:
            if not self.is_array(tensor):
                gradient = f"{self.tensor(tensor)}._grad"
                self.require(
                    f"{gradient}._value.spec is {name(spec)}" if spec else f"{gradient} is None"
                )

    def test_aliases(self) -> None:
        """The trace took the free tensors to share no memory that it changes."""
        entry, held = self.entry, f"[{', '.join(self.held)}]"
        free = {n: x for n, x in entry.free.items() if not self.is_array(x)}
        alone: list[str] = []  # those that must be no other
        others: list[str] = []
        for n, stand_in in free.items():
            is_view = n < entry.arguments and type(self.leaves[n]) is View
            memory = f"id(memory_of({self.held[n]}))" if is_view else f"id({self.held[n]})"
            (alone if entry.compares or id(stand_in) in entry.changed else others).append(memory)
        if len(alone) == 1:
            self.require(f"(v := {alone[0]}) not in {self.name(entry.fixed)}")
        elif alone:
            self.require(f"len(v := {{{', '.join(alone)}}}) == {len(alone)}")
            self.require(f"v.isdisjoint({self.name(entry.fixed)})")
        for memory in others:
            if not entry.changed.issubset(entry.positions):
                self.require(f"{memory} not in {self.name(entry.changed)}")
            if alone:
                self.require(f"{memory} {'!=' if len(alone) == 1 else 'not in'} v")
        if entry.apart:
            self.require(f"{self.name(entry.are_unrelated)}({held})")

    def array_of(self, kind: str, origin: Any, constant: Value) -> str:
        if kind == "value":
            return self.name(constant.data)
        if kind == "setting":
            return f"{self.name(Setting(origin).read)}()"
        if self.is_array(origin):
            convert, dtype = self.name(np.ascontiguousarray), self.name(origin.dtype)
            return f"{convert}({self.tensor(origin)}, {dtype})"
        return f"{self.tensor(origin)}{'._grad' * (kind == 'gradient')}._value.data"

    def prepare_state(self, native: NativeCall) -> tuple[list[str], list[str]]:
        """Lines that make the state's memory ready for writing, and expressions for that memory."""
        staged, lines = self.entry.staged, ["new = ()"]
        written = [*map(self.tensor, staged.written)]
        if written:
            owned = " and ".join(map(_owns, written))
            lines.append(f"if not ({owned}): take_ownership({self.listed(staged.written)})")
        gradients = [self.variable() for _ in staged.graded]
        if staged.graded or staged.cleared:
            ready = [f"{self.tensor(x)}._grad is None" for x in staged.cleared]
            sources = [f"{self.tensor(x)}._grad" for x in staged.graded]
            for x, spec in zip(sources, native.gradient_specs, strict=True):
                ready += f"type({x}) is Tensor", f"getrefcount({x}) == {ALONE}", _owns(x)
                ready += f"{x}._value.spec is {self.name(spec)}", f"not {x}._value.mask"
            listed = f"[{', '.join(gradients)}]"
            reused = ", ".join(f"{x}._value.data" for x in sources)
            owners = f"{self.listed(staged.graded)}, {self.listed(staged.cleared)}"
            lines.append(f"if {' and '.join(ready)}: {listed} = [{reused}]")
            lines.append(f"else: {listed}, new = {self.name(native.gradients)}({owners})")
        return lines, [*(f"{x}._value.data" for x in written), *gradients]

    def result(self, native: NativeCall) -> str:
        staged, name = self.entry.staged, self.name
        pairs = enumerate(zip(staged.makers, native.result_specs, strict=True))
        tensors = [f"{name(new)}(Value(r{n}, {name(spec)}))" for n, (new, spec) in pairs]
        if staged.structure is LEAF and tensors:
            return tensors[0]
        if staged.structure == flatten(tuple(tensors))[1] and len(tensors) == len(staged.leaves):
            return f"({''.join(x + ', ' for x in tensors)})"
        if not staged.leaves and staged.structure.kind is type(None):
            return "None"
        build = staged.structure.build if len(tensors) == len(staged.leaves) else staged.result
        return f"{name(build)}([{', '.join(tensors)}])"

    def returning(self, native: NativeCall, result: str) -> list[str]:
        """For one tensor, spelling out its constructor saves a tenth of the smallest call."""
        staged, name = self.entry.staged, self.name
        if staged.structure is not LEAF or staged.makers not in ([Tensor], [Number]):
            return [f"return {result}"]
        return [
            f"v = {name(object.__new__)}({name(staged.makers[0])})",
            f"v._value = Value(r0, {name(native.result_specs[0])})",
            "v._grad = v._name = None; v._hooks = (); return v",
        ]

    def native_action(self, native: NativeCall) -> list[str]:
        entry, name = self.entry, self.name
        plan, held = name(native.plan), f"[{', '.join(self.held)}]"
        lines, state = self.prepare_state(native) if entry.stateful else ([], [])
        arrays = [*(self.array_of(*capture) for capture in entry.staged.captures), *state]
        arrays += [f"(r{n} := {name(new)}())" for n, new in enumerate(native.allocators)]
        arrays += [name(np.zeros((), np.int64))] * native.flagged  # one that nobody reads
        lines.append(f"arrays = ({''.join(x + ', ' for x in arrays)})")
        others = "len(claims) > 1" if entry.stateful else "claims"
        lines.append(f"if {others}: await_writers(arrays)")
        result = self.result(native)
        finish = f"{name(partial)}({name(entry.bind)}, {result}, (args, kwargs), {held})"
        commit = f"return {name(native.run)}(arrays, new, {finish})"
        if native.commits:
            lines.append(commit)
        else:
            lines += [f"if new: {commit}"] if entry.staged.graded or entry.staged.cleared else []
            lines += [f"{plan}.execute(*arrays)", *self.returning(native, result)]
        return [
            "try:",
            *(f"    {line}" for line in lines),
            f"except (Failed, MemoryError) as failure: raise {plan}.explain(failure) from None",
        ]

    def body(self) -> tuple[list[str], list[str]]:
        """The tests of the state, and the lines that make the call."""
        entry = self.entry
        for guard in entry.guards:
            self.require(guard.test(self.name))
        self.test_places()
        self.test_tensors()
        self.test_aliases()
        tests, self.tests = self.tests, []
        if entry.native:
            return tests, self.native_action(entry.native)
        return tests, [f"return {self.name(entry.apply)}((args, kwargs), [{', '.join(self.held)}])"]

    def claimed(self, token: Tensor) -> str:
        """An expression for the tensors that the call changes."""
        entry, staged, count = self.entry, self.entry.staged, len(self.leaves)
        changed = [
            x for x in (*staged.written, *staged.graded, *staged.cleared) if not self.is_array(x)
        ]
        outer = self.name([token, *(x for x in changed if id(x) not in entry.positions)])
        own = {entry.positions[id(x)] for x in changed if id(x) in entry.positions}
        found = [f"memory_of({self.held[n]})" for n in own if n < count]
        found += [f"*{self.name(entry.found)}()"] if any(n >= count for n in own) else []
        return f"[*{outer}, {', '.join(found)}]" if found else outer


def _owns(tensor: str) -> str:
    """A quick form of `own_memory([tensor])`."""
    counts = f"getrefcount({tensor}._value) + getrefcount({tensor}._value.data)"
    return f"{counts} == {2 * ALONE} and {tensor}._value.__weakref__ is None"


def _test_leaf(source: _Source, x: str, leaf: Any) -> None:
    name = source.name
    if isinstance(leaf, Static):
        equal = f"type({x}) is Static and {x}.key == {name(leaf.key)}"
        is_object = leaf.key[0].kind is None and not isinstance(leaf.value, RUN_TIME)
        source.require(f"({x} is {name(leaf.value)} or {equal})" if is_object else equal)
        return
    source.require(f"type({x}) is {name(type(leaf))}")
    if isinstance(leaf, np.ndarray):
        source.require(f"{x}.shape == {name(leaf.shape)}", f"{x}.dtype == {name(leaf.dtype)}")
    elif isinstance(leaf, Tensor):
        value = leaf._value
        levels = (
            ["v.mask == 1", f"is_leaf(v) is {is_leaf(value)}"] if value.mask else ["not v.mask"]
        )
        source.require(
            f"(v := {x}._value).spec is {name(value.spec)}", *levels, "type(v.data) is not Symbol"
        )
        if type(leaf) is View:
            source.require(f"({x}._base is None) is {leaf._base is None}")
    elif not isinstance(leaf, RUN_TIME):
        source.require(f"{x} == {name(leaf)}")


def generate(entry: Entry, call: Call, token: Tensor) -> Code:
    """For calls with the same key as this one. Those that change state claim `token` too."""
    source = _Run(entry, call)
    parameters = ["args", "kwargs", *source.held]
    tests, action = source.body()
    run = source.function("run", parameters, tests, action)
    if entry.stateful:
        arguments = ", ".join([source.claimed(token), source.name(run), *parameters])
        tests, action = [], [f"return exclusively({arguments})"]
        run = source.function("claiming", parameters, tests, action)
    # What a transform's bit means changes, and labels are compared anew.
    tensors = [x for x in call.leaves if isinstance(x, Tensor)]
    if source.nested or any(x._value.mask > REQUIRES_GRAD or type(x) is Labelled for x in tensors):
        return Code(run, missing)
    source.require(f"current() == {source.name(current())}")
    pairs = zip(("args", "kwargs"), call.structure.children, strict=True)
    given = [x for name, tree in pairs for x in source.unpack(name, tree)]
    for x, leaf, parameter in zip(given, call.leaves, parameters[2:], strict=True):
        _test_leaf(source, x, leaf)
        source.tests.append(f"{parameter} = {x}")
    return Code(run, source.function("shortcut", parameters[:2], source.tests + tests, action))
