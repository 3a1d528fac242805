"""One trace of a compiled function, and how it meets the tensors of a later call."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..core.boundaries import bounded
from ..core.dispatch import apply, replay
from ..core.errors import located
from ..core.lending import containers
from ..core.plan import Plan
from ..core.program import Attrs
from ..core.staging import Staged, call_program
from ..core.tensor import Tensor, as_value
from ..core.trace import is_leaf
from ..core.trees import Static, flatten
from ..core.value import Value, value_of
from ..ir.spec import Spec
from ..ops.shape.indexing import copyto
from ..ops.shape.views import is_view
from ..runtime.interrupts import uninterrupted
from ..transforms.reverse import reaches
from .bindings import Alias, Binding, resolved
from .native_call import NativeCall
from .places import Place
from .recording import Recording
from .rules import rules_in
from .signature import memory_of, role
from .watches import Elements

# The leaves of a call's arguments, and then those that it finds in the places.
Held = Sequence[Any]
Arguments = tuple[tuple[Any, ...], dict[str, Any]]


class Expected(NamedTuple):
    """What a trace assumes of a tensor."""

    kind: type
    spec: Spec
    role: Any
    is_leaf: bool
    hooks: tuple[Any, ...]

    @classmethod
    def of(cls, tensor: Tensor) -> Expected:
        value = tensor._value
        return cls(type(tensor), value.spec, role(value.mask), is_leaf(value), tensor._hooks)


class Entry:
    """A recording that later calls can use, without the tensors and values of its own call.

    A tensor that the function gets only as an argument or from a place may be another next time:
    an empty tensor stands for it, and `positions` says where it is held. Any other is `pinned`.
    """

    used = 0  # when it was last looked up

    def __init__(self, recording: Recording, is_first: bool = False) -> None:
        """What the function changes in place is seldom replaced, and pinning it saves time.

        So the first trace of a signature does that, and any later one does not.
        """
        call, staged = recording.call, recording.staged
        self.structure, self.guards = call.structure, recording.guards
        self.statics = [x for x in call.leaves if isinstance(x, Static)]  # the key has their ids
        self.arguments = len(call.leaves)
        held = [recording.tensors.get(n, leaf) for n, leaf in enumerate(call.leaves)]
        held += [memory_of(leaf) for place in recording.places.found for leaf in place.leaves]
        flagged = (tensor for tensor, _ in staged.flagged)
        changed = {*map(id, (*staged.written, *staged.graded, *staged.cleared, *flagged))}
        self.stateful = bool(changed or staged.afterwards or recording.bindings)
        bound = {id(x.variable) for x in recording.bindings}
        stay = (
            x.leaves for x in recording.places.found if is_first and id(x.variable) not in bound
        )
        self._sort_tensors(
            recording, held, changed, changed & {id(x) for each in stay for x in each}
        )

        stand_ins = {id(held[n]): x for n, x in self.free.items()}
        self.staged = staged = _with_stand_ins(staged, lambda x: stand_ins.get(id(x), x))
        self.changed = {id(stand_ins[x]) if x in stand_ins else x for x in changed}
        self.outer = [
            (x, Expected.of(x))
            for kind, x, _ in staged.captures
            if kind == "tensor" and id(x) not in self.positions
        ]
        read = [(x, value.spec) for kind, x, value in staged.captures if kind == "gradient"]
        self.gradients = [*read, *((tensor, None) for tensor in staged.found_clear)]
        captures = dict(zip(staged.program.inputs, staged.captures, strict=True))
        self.apart = [(captures[a], captures[b]) for a, b in staged.apart]

        # If the function tells tensors apart, it matters which it could reach, used or not.
        reach = recording.reach
        self.compares = recording.tells_tensors_apart
        seen = (x for x in reach.seen.values() if isinstance(x, Tensor) and id(x) not in stand_ins)
        self._others = [*seen] if self.compares else []
        fixed = (x for x, _ in (*self.outer, *self.gradients))
        self.fixed = {*self.changed, *map(id, (*fixed, *self._others))}
        self.arrays = [x.owner for x in self.guards if type(x) is Elements]
        self.places = [*map(_without_tensors, recording.places.found)]
        self.bindings = [Binding(_emptied(x, n is not None), n) for x, n in recording.bindings]
        self.by_operator, self.settings = recording.by_operator, Attrs({"program": staged.program})
        # Arrays and views are not simply given a new value: it is written through them.
        through = any(id(x) in changed for x in recording.doubles.values())
        is_native = NativeCall.serves(staged) and not through
        self.native = NativeCall(staged, bool(self.bindings)) if is_native else None

    def _sort_tensors(
        self, recording: Recording, held: Held, changed: set[int], staying: set[int]
    ) -> None:
        self.expected = {n: Expected.of(x) for n, x in enumerate(held) if isinstance(x, Tensor)}
        self.pinned: dict[int, Tensor] = {}
        self.repeats: dict[int, int] = {}  # positions that hold the same tensor as an earlier one
        self.free: dict[int, Tensor] = {}
        first: dict[int, int] = {}
        names = {id(x.variable.before): x.variable.path.text for x in recording.places.found}
        for n in self.expected:
            if id(held[n]) in staying or recording.places.holds_elsewhere(held[n]):
                self.pinned[n] = held[n]
            elif first.setdefault(id(held[n]), n) != n:
                self.repeats[n] = first[id(held[n])]
            else:
                stand_in = self.free[n] = Tensor(Value(None, held[n].spec))
                stand_in._name = held[n]._name or names.get(id(held[n]))
        self.positions = {id(x): n for n, x in self.free.items()}
        # A later trace can tell these from the variables that hold them too, if it only reads them.
        tied = (*self.pinned, *(n for later, n in self.repeats.items() if later >= self.arguments))
        may_part = (n for n in tied if n < self.arguments and not recording.tells_tensors_apart)
        self.only_read = {n for n in may_part if id(held[n]) not in changed}

    @property
    def doubles(self) -> dict[int, Tensor]:
        """What stands in the program for each array among the arguments."""
        every = {**self.pinned, **self.free}
        return {n: every[self.repeats.get(n, n)] for n in self.expected if n < self.arguments}

    # Whether it fits a call, beyond what `generated.py` tests by itself

    def are_unrelated(self, held: Held) -> bool:
        """Whether no path for a gradient runs outside the trace, between two of its inputs."""
        pairs = ((self.input(*a, held), self.input(*b, held)) for a, b in self.apart)
        return not any(reaches(None, a, b) for a, b in pairs)

    def what_changed(self) -> str | None:
        """The name of a variable that is no longer as it was."""
        return next((x.path.text for x in self.guards if not x.holds()), None)

    # Running it

    def holder(self, tensor: Tensor, held: Held) -> Any:
        """What stands in this call where `tensor` stood in the trace."""
        position = self.positions.get(id(tensor))
        return tensor if position is None else held[position]

    def input(self, kind: str, origin: Any, constant: Value, held: Held) -> Value:
        """The value, in this call, of one of the trace's captures."""
        if self.positions.get(id(origin), -1) >= len(held):
            held = [*held, *self.found()]
        if kind == "tensor":
            return as_value(self.holder(origin, held))
        if kind == "gradient":
            return as_value(self.holder(origin, held)._grad)
        return constant if kind == "value" else value_of(float(origin()))

    def found(self) -> list[Any]:
        """The leaves of what is in the places now."""
        return [memory_of(x) for each in self.places for x in flatten(each.variable.now())[0]]

    def apply(self, arguments: Arguments, held: Held) -> Any:
        """The call as one operator, which the tape and the transforms see."""
        leaves = [self.holder(x, held) for x in self.staged.new_leaves]
        with _as_leaves(leaves) if leaves else nullcontext():
            inputs = [self.input(*capture, held) for capture in self.staged.captures]
            outputs = _outputs(self.settings, inputs, self.by_operator)
        if not self.stateful:
            return self.staged.finish(outputs)
        through = Through(self.staged, lambda x: self.holder(x, held), [*held, *self.arrays])
        with uninterrupted():
            return self.bind(through.finish(outputs), arguments, held)

    def bind(self, given: Any, arguments: Arguments, held: Held) -> Any:
        """Assign the variables, and give the function's own result. `given` has both."""
        if not self.bindings:
            return given
        if Alias in map(type, self.staged.leaves):
            given = resolved(given, lambda tensor: self.holder(tensor, held))
        result, values, _ = given
        in_arguments = any(each.container is not None for each in self.bindings)
        every = [*containers(self.structure, arguments)] if in_arguments else []
        for binding, value in zip(self.bindings, values, strict=True):
            binding.assign(value, every)
        return result


class Through:
    """Makes a trace's changes where `holder` says. Those to arrays and views go through them."""

    def __init__(self, staged: Staged, holder: Callable[[Tensor], Any], others: Held) -> None:
        self.staged, self.holder = staged, holder
        self.twins: dict[int, tuple[Any, Tensor]] = {}
        for tensor in staged.written:
            if isinstance(target := holder(tensor), np.ndarray):
                check_writable(target, others)
            if isinstance(target, np.ndarray) or is_view(target):
                self.twins[id(tensor)] = target, Tensor(as_value(target))

    def place(self, tensor: Tensor) -> Tensor:
        return self.twins[id(tensor)][1] if id(tensor) in self.twins else self.holder(tensor)

    def finish(self, outputs: Sequence[Any]) -> Any:
        result = self.staged.finish(outputs, self.place)
        for target, twin in self.twins.values():
            copyto(target, twin)
        return result


def check_writable(array: np.ndarray, others: Held) -> None:
    if sum(np.shares_memory(array, x) for x in others if isinstance(x, np.ndarray)) > 1:
        message = "the function changes an array that reaches it twice: pass a copy"
        raise located(ValueError(message), "jit")
    if not array.flags.writeable:
        raise located(ValueError("the function changes an array that is read-only"), "jit")


def run_once(recording: Recording) -> Any:
    """The call that was traced. Python's state has changed already; now its tensors get values."""
    staged, leaves = recording.staged, recording.call.leaves
    holders = {id(double): leaves[n] for n, double in recording.doubles.items()}
    arrays = [x for x in recording.reach.seen.values() if isinstance(x, np.ndarray)]
    through = Through(staged, lambda x: holders.get(id(x), x), [*leaves, *arrays])
    with _as_leaves([holders.get(id(x), x) for x in staged.new_leaves]):
        leaf_values = {id(x): as_value(holders.get(id(x), x)) for x in staged.new_leaves}
        inputs = [leaf_values.get(id(x), value) for _, x, value in staged.captures]
        if any(staged.differentiable):
            outputs = _outputs(
                Attrs({"program": staged.program}), inputs, bool(rules_in(staged.program))
            )
        else:  # the same kernels as a later trace will have
            plan = Plan(staged.program)
            outputs = [*map(Value, plan.run([x.data for x in inputs]), plan.specs)]  # type: ignore[arg-type]
    with uninterrupted():
        recording.commit()
        through.finish(outputs)
        recording.lent.give_back()
    return recording.result


def _outputs(settings: Attrs, inputs: Sequence[Value], by_operator: bool) -> list[Any]:
    if by_operator:
        return replay(bounded(settings["program"].pruned()), inputs)
    return apply(call_program, inputs, settings)


@contextmanager
def _as_leaves(tensors: Sequence[Tensor]) -> Iterator[None]:
    """The tensors require gradients from now on, unless the block fails."""
    try:
        for tensor in tensors:
            tensor.requires_grad_()
        yield
    except BaseException:
        for tensor in tensors:
            tensor.requires_grad_(False)
        raise


def _with_stand_ins(staged: Staged, stand_in: Callable[[Any], Any]) -> Staged:
    """Of the values only constants are kept: one of state would force a copy at every step."""
    names = ("written", "graded", "cleared", "found_clear", "new_leaves")
    lists: Any = {name: [*map(stand_in, getattr(staged, name))] for name in names}
    return replace(
        staged,
        captures=[
            (kind, stand_in(x), value if kind == "value" else Value(None, value.spec))
            for kind, x, value in staged.captures
        ],
        flagged=[(stand_in(x), flag) for x, flag in staged.flagged],
        leaves=[x.with_stand_in(stand_in) if type(x) is Alias else x for x in staged.leaves],
        guards={},
        **lists,
    )


def _emptied(variable: Any, wholly: bool = False) -> Any:
    """The place without what it held, and `wholly` without what it is a part of."""
    twin = copy(variable)
    twin.before = None
    if wholly:
        twin.owner = twin.space = None
    return twin


def _without_tensors(place: Place) -> Place:
    """Of a tensor only the class stays among the leaves, and of a view where it lies."""
    kinds = (
        x._take if is_view(x) else Tensor if isinstance(x, Tensor) else x for x in place.leaves
    )
    return Place(_emptied(place.variable), place.structure, [*kinds])
