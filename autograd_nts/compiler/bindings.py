"""Assignments of tensors to outer names, attributes and items, which each call repeats."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..core.lending import plain_number
from ..core.staging import traced
from ..core.tensor import Tensor, as_value
from ..core.trace import Trace
from ..core.trees import flatten
from ..ops.shape.views import is_view, view_at
from .places import containers_in
from .signature import memory_of
from .watches import SCALARS, Variable, same

IsOuter = Callable[[Any], bool]  # tells whether an object was there before the call


class Binding(NamedTuple):
    variable: Variable
    container: int | None  # if it is an item of a container among the arguments: that one's number

    def assign(self, value: Any, containers: Sequence[Any]) -> None:
        if self.container is None:
            self.variable.write(value)
        elif isinstance(container := containers[self.container], (list, dict)):
            container[self.variable.key] = plain_number(value)
        else:
            object.__setattr__(container, self.variable.key, plain_number(value))


class Alias:
    """Stands for a tensor that has another name too, or with a `place` for a view of one.

    `of` is a tensor from outside, or the number of another leaf of what the program gives.
    """

    def __init__(self, of: Any, place: Any = None) -> None:
        self.of, self.place = of, place

    def with_stand_in(self, stand_in: Callable[[Any], Any]) -> Alias:
        """If another tensor may take the place of a view's base, the view is of that one."""
        if is_view(self.of) and (base := stand_in(self.of._base)) is not self.of._base:
            return Alias(base, self.of._take)
        return Alias(stand_in(self.of), self.place)


def can_repeat(change: Variable, trace: Trace, is_outer: IsOuter) -> bool:
    """Whether the variable got tensors, and nothing else that may differ next time."""
    containers = containers_in(change.now())
    if containers is None or any(is_outer(x) for x in containers if not isinstance(x, tuple)):
        return False
    leaves = flatten(change.now())[0]
    before = [] if containers_in(change.before) is None else flatten(change.before)[0]
    now, was = ([x for x in each if not isinstance(x, Tensor)] for each in (leaves, before))
    if len(was) < len(before) and (len(was) != len(now) or not all(map(same, was, now))):
        return False
    tensors = [x for x in leaves if isinstance(x, Tensor)]
    known = (is_outer(x) or trace.owns(traced(x)) for x in tensors)
    return bool(tensors) and all(known) and all(isinstance(x, SCALARS) for x in now)


def as_outputs(result: Any, values: list[Any], trace: Trace, is_outer: IsOuter) -> Any:
    """What the program is to give: the result, the values to assign, and their views' bases."""
    leaves, structure = flatten((result, values))
    names = Counter(id(memory_of(x)) for x in leaves)
    numbers = {id(x): n for n, x in reversed([*enumerate(leaves)])}
    bases: list[Tensor] = []
    for n in range(len(flatten(result)[0]), len(leaves)):
        if not isinstance(leaf := leaves[n], Tensor):
            continue
        if is_outer(leaf) or numbers[id(leaf)] < n:
            leaves[n] = Alias(leaf if is_outer(leaf) else numbers[id(leaf)])
        elif is_view(leaf) and not getattr(leaf._take, "shifts", ()):
            base = leaf._base
            if not trace.owns(base._value):
                leaves[n] = Alias(base, leaf._take)
            elif names[id(base)] > 1:  # otherwise nobody can tell the view from a copy
                if id(base) not in numbers:
                    numbers[id(base)] = len(leaves) + len(bases)
                    bases.append(base)
                leaves[n] = Alias(numbers[id(base)], leaf._take)
    return *structure.build(leaves), bases


def resolved(given: Any, holder: Callable[[Tensor], Any]) -> Any:
    """What the program gave, with a tensor for each `Alias`."""
    leaves, structure = flatten(given)

    def tensor_for(alias: Alias) -> Tensor:
        tensor = leaves[alias.of] if type(alias.of) is int else holder(alias.of)
        if type(tensor) is Alias:
            tensor = leaves[alias.of] = tensor_for(tensor)
        return (
            view_at(alias.place, tensor, as_value(alias.place(tensor))) if alias.place else tensor
        )

    for n, leaf in enumerate(leaves):
        if type(leaf) is Alias:
            leaves[n] = tensor_for(leaf)
    return structure.build(leaves)
