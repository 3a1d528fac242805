"""Traces one call, and finds out whether the trace can stand for later ones."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from enum import Enum
from typing import Any

import numpy as np

from ..core.lending import Lent, containers
from ..core.levels import REQUIRES_GRAD
from ..core.mode import current
from ..core.numbers import standing_for
from ..core.staging import Staged, outliving, stage, traced
from ..core.tape import history
from ..core.tensor import Tensor, as_value, rebind
from ..core.trace import Trace, is_leaf
from ..core.trees import Static, flatten
from ..ops.shape.views import is_view
from .bindings import Binding, as_outputs, can_repeat
from .libraries import Trust, trust_in
from .observer import Observer, Obstacle
from .places import Places
from .reachable import parts_of
from .rules import guards_of_rules, rules_in, rules_in_derivatives
from .signature import RUN_TIME, Call, memory_of
from .watches import SCALARS, Keys, Path, Reading, Variable, Watch, same


class Unfaithful(Exception):
    """The trace is wrong even for its own call."""

    def __init__(self, what: str, cure: str = "Let it reach the function one way only") -> None:
        self.obstacle = Obstacle(what, cure, None)


class Recording:
    """The trace of `f` for one call. With `obstacles` it serves that call alone.

    Tensors among the arguments are passed as they are. Arrays, numbers and views get `doubles`, and
    so do the constant tensors at the positions `apart`.
    """

    staged: Staged
    places: Places

    def __init__(
        self, f: Callable[..., Any], call: Call, constant: Sequence[Any], apart: Collection[int]
    ) -> None:
        self.f, self.call, self.constant = f, call, constant
        self.observer = Observer(constant)
        self.reach = self.observer.reach
        data = {n: x for n, x in enumerate(call.leaves) if isinstance(x, RUN_TIME)}
        self.doubles = {n: _double(x) for n, x in data.items() if _needs_double(x, n in apart)}
        self.tensors: dict[int, Any] = data | self.doubles
        self.obstacles: list[Obstacle] = []
        self.effects: list[Obstacle] = []  # the obstacles that cannot be undone
        self.changed_arguments: set[int | str] = set()  # in ways that are obstacles
        self.bindings: list[Binding] = []
        self.guards: list[Watch] = []
        self.by_operator = False  # whether the tape must see each operator of the program
        self.result: Any = None  # if there are obstacles; its tensors are among `staged.kept`
        self._watches: list[Watch] = []
        self._changes: list[Watch] | None = None
        self._containers: dict[int, tuple[int, list[Watch]]] = {}  # of the arguments, by `id`

    def run(self, ignoring_obstacles: bool = False) -> None:
        self.staged = stage("jit", lambda: self._traced(ignoring_obstacles), live=True)
        self._check_doubles()
        if self.obstacles:
            return
        edited = {*self._containers, *(id(each.owner) for each in self._changed())}
        bound = {each.variable for each in self.bindings}
        self.places = Places(self.observer, self.observer.guards(self._watches), bound, edited)
        program, is_differentiable = self.staged.program, any(self.staged.differentiable)
        if (own := guards_of_rules(rules_in_derivatives(program), self.constant)) is None:
            what = "differentiates a body whose gradient rule has effects, or reads an outer tensor"
            raise Unfaithful(what, "Let the rule compute from its arguments alone")
        later = guards_of_rules(rules_in(program) if is_differentiable else [], self.constant)
        self.guards += self.places.guards + own + (later or [])
        self.by_operator = later is None

    def undo(self) -> None:
        """Put Python's state back as it was, so far as that can be done."""
        for watch in reversed(self._changed()):
            watch.undo()
        self.commit()

    def commit(self) -> None:
        """Leave Python's state as it is from now on."""
        self._changes = []

    def growth(self) -> list[Obstacle]:
        """The outer containers that got new keys. If each call adds some, no trace serves twice."""
        grown = (x for x in self._changed() if type(x) is Keys)
        outer = (x for x in grown if id(x.owner) not in self._containers)
        return [self.observer.obstacle(x)._replace(first_use=True) for x in outer]

    @property
    def tells_tensors_apart(self) -> bool:
        """Whether it may matter which tensor the function gets, and not only what that holds."""
        return self.observer.compares_identity or self.reach.has_tensor_keys

    # While tracing

    def _traced(self, ignoring_obstacles: bool) -> Any:
        trace: Any = current().trace
        result = self._call()
        self.effects = [Obstacle.outside(*each) for each in trace.unrepeatable]
        self.effects += self.observer.effects()
        self.obstacles += self.effects
        self._sort_changes(trace)
        values = [each.variable.now() for each in self.bindings]
        self._check_result(result)
        self._check_handed_out(trace, result, values)
        if ignoring_obstacles:
            self.obstacles = []
        if self.obstacles:
            trace.keeps, self.result = True, result
            return None
        return as_outputs(result, values, trace, self._is_outer) if values else result

    def _call(self) -> Any:
        leaves = self.call.leaves
        given = [x.value if isinstance(x, Static) else x for x in leaves]
        for n, double in self.doubles.items():
            # An array has no `.grad` or `requires_grad` to keep: only new elements go back to it.
            is_tensor = isinstance(leaves[n], Tensor)
            given[n] = double if is_tensor else standing_for(leaves[n], as_value(double))
        each = iter(given)
        self.lent = Lent((self.call.args, self.call.kwargs), lambda _: next(each))
        self._watch_arguments()
        args, kwargs = self.lent.copy
        with self.observer.listening():
            result = self.f(*args, **kwargs)
        for n, double in self.doubles.items():
            new = as_value(given[n])
            if (
                isinstance(leaves[n], np.ndarray)
                and new.data.number != as_value(double).data.number
            ):
                rebind(double, new)
        return result

    def _watch_arguments(self) -> None:
        call, reach = self.call, self.reach
        reach.add(Path(getattr(self.f, "__name__", "the function")), self.f)
        for name, leaf in zip(call.names(self.f), call.leaves, strict=True):
            if isinstance(leaf, Static):
                reach.add(Path(name, name), leaf.value)
            elif isinstance(leaf, Tensor) and leaf._hooks:
                reach.add(Path(name, name), leaf._hooks)
        for node in call.structure.nodes():
            reach.add(Path("an argument"), (node.kind, node.kept and node.kept.value))
        names, every = call.container_names(self.f), containers(call.structure, self.lent.copy)
        for n, (name, container) in enumerate(zip(names, every, strict=True)):
            path = Path(name, name.partition("[")[0].partition(".")[0])
            self._containers.setdefault(id(container), (n, parts_of(path, container)))

    def _is_outer(self, value: Any) -> bool:
        is_argument = any(value is x for x in self.tensors.values())
        return is_argument or id(value) in self._containers or id(value) in self.reach.seen

    def _changed(self) -> list[Watch]:
        if self._changes is None:
            self._watches = self.observer.watches()
            given = (
                part for _, own in self._containers.values() for x in own for part in x.parts()
            )
            self._changes = [x for x in (*self._watches, *given) if not x.holds()]
        return self._changes

    def _sort_changes(self, trace: Trace) -> None:
        """Each change to Python's state is a binding or an obstacle."""
        for key, (getter, before) in trace.guards.items():
            self.guards.append(guard := Reading(Path(str(key[0])), getter))
            if not same(guard.before, before):
                self.obstacles.append(self.observer.obstacle(guard)._replace(first_use=True))
        for change in self._changed():
            number, _ = self._containers.get(id(change.owner), (None, None))
            is_reached = (
                number is not None and id(self.lent.original(change.owner)) in self.reach.seen
            )
            if is_reached or id(change.owner) in self.lent.copied:
                raise Unfaithful(f"changes {change.path.text}, which reaches it in two ways")
            if isinstance(change, Variable) and can_repeat(change, trace, self._is_outer):
                self.bindings.append(Binding(change, number))
            elif not isinstance(change, Keys):  # which only follows from new variables
                self.obstacles.append(self.observer.obstacle(change))
                if number is not None:
                    self.changed_arguments.add(self.call.argument_of(number))

    def _check_result(self, result: Any) -> None:
        leaves, structure = flatten(result)
        for kept in (node.kept.value for node in structure.nodes() if node.kept):
            leaves += kept.values() if isinstance(kept, dict) else ()
        for leaf in leaves:
            if not (isinstance(leaf, Tensor) or _is_value(leaf) or id(leaf) in self.reach.seen):
                cure = "Return tensors in lists, tuples, dicts or dataclasses"
                self.obstacles.append(Obstacle(f"returns a new {type(leaf).__name__}", cure, None))

    def _check_handed_out(self, trace: Trace, result: Any, values: list[Any]) -> None:
        """The tensors that the call makes must be to the caller what they are to the function."""
        alive = outliving(trace) if self.obstacles else flatten((result, values))[0]
        alive = [x for x in alive if isinstance(x, Tensor) and trace.owns(traced(x))]
        if any(x._grad is not None for x in alive):
            self.obstacles.append(Obstacle.outside("hands out a new tensor with a .grad", None))
        bases = {id(x._base) for x in flatten(values)[0] if is_view(x)}
        if not bases.isdisjoint(map(id, self.doubles.values())):
            raise Unfaithful("keeps a view of an argument that is a view", "Keep a .copy() of it")
        # The tape will have the call as one record, which leads only to leaves among its inputs.
        late = (x.after for x in trace.cells.values() if not x.starts_as_leaf and not x.before.mask)
        new = {x.record for x in (*late, *map(traced, alive)) if is_leaf(x)} - {*trace.origins}
        for record in history(map(as_value, alive), REQUIRES_GRAD) if new else ():
            if not record.released and any(x and x.record in new for x in record.inputs):
                what = "makes a tensor require gradients, and hands out what follows from it"
                raise Unfaithful(what, "Make that tensor beforehand")

    def _check_doubles(self) -> None:
        """A double does not follow a change to the memory that it stands for, nor the reverse."""
        leaves, changed = self.call.leaves, {*map(id, self.staged.written)}
        pairs = ((double, leaves[n]) for n, double in self.doubles.items())
        memories = {id(double): id(memory_of(x)) for double, x in pairs if isinstance(x, Tensor)}
        used = (id(x) for kind, x, _ in self.staged.captures if kind == "tensor")
        reached = Counter([*used, *memories.values()])
        changed |= {memory for double, memory in memories.items() if double in changed}
        if any(x in changed and reached[x] > 1 for x in memories.values()):
            raise Unfaithful("changes a tensor that is an argument, and reaches it another way too")


def _needs_double(leaf: Any, is_apart: bool) -> bool:
    return not isinstance(leaf, Tensor) or is_view(leaf) or (is_apart and not leaf._value.mask)


def _double(leaf: Any) -> Tensor:
    if not isinstance(leaf, Tensor):
        return Tensor(as_value(leaf))
    double = standing_for(leaf, as_value(leaf))
    double._grad, double._name = leaf._grad, leaf._name
    return double


def _is_value(leaf: Any) -> bool:
    """Whether every call may give this very object, or for an array a copy."""
    kind = type(leaf)
    is_immutable = kind.__hash__ not in (None, object.__hash__)
    is_known = isinstance(leaf, (*SCALARS, np.ndarray, type, slice, Enum)) or leaf is ...
    return is_known or (is_immutable and trust_in(kind.__module__) is not Trust.USER)
