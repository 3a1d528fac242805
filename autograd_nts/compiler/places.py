"""Variables that hold tensors. Each call finds the tensors there anew, as it does its arguments.

So a variable may be given another tensor of the same shape, by the function or between calls, at
no cost. That is safe only for a tensor to which nothing else leads.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from ..core.tensor import Tensor
from ..core.trees import Tree, flatten, parts
from ..ops.shape.views import is_view
from .observer import Observer
from .watches import SCALARS, Variable, Watch

MOST_PARTS = 4096


class Place(NamedTuple):
    variable: Variable
    structure: Tree
    leaves: list[Any]


def containers_in(value: Any) -> list[Any] | None:
    """`None` unless `flatten` can take the value apart, and `build` make its like."""
    found, pending = dict[int, Any](), [value]
    for _ in range(MOST_PARTS):
        if not pending:
            return [*found.values()]
        item = pending.pop()
        if (id(item) in found and not isinstance(item, tuple)) or hasattr(type(item), "tocoo"):
            break
        if item is not None and (inner := parts(item)):
            if not all(isinstance(key, SCALARS) for key in inner[0]):
                break
            found[id(item)] = item
            pending += inner[1]
    return None


class Places:
    """Splits the watches of a trace into the places that are `found`, and other `guards`."""

    def __init__(
        self,
        observer: Observer,
        watches: Iterable[Watch],
        bound: Collection[Watch],
        edited: Collection[int],
    ) -> None:
        """The function has assigned the `bound` variables. `edited` has the ids of their owners."""
        self._observer, self._edited = observer, edited
        self.found: list[Place] = []
        self.guards: list[Watch] = []
        self._variables: set[tuple[int, Any]] = set()
        self._inside: set[int] = set()  # the containers and views in those
        for watch in watches:
            if id(watch.owner) in self._inside:
                continue
            if isinstance(watch, Variable) and self._takes(watch, watch in bound):
                self._variables.add((id(watch.owner), watch.key))
            else:
                self.guards.append(watch)

    def _takes(self, variable: Variable, is_bound: bool) -> bool:
        value, observer = variable.before, self._observer
        if isinstance(value, SCALARS) and not is_bound:
            return False
        containers = self._own_containers(value)
        is_named = variable.space is not variable.owner and not observer.reads_any
        if is_bound and is_named and variable.path.word not in observer.read:
            self._inside.update(map(id, containers or ()))  # nobody looks at what was there
            return True
        if containers is None:
            return False
        leaves, structure = flatten(value)
        tensors = [x for x in leaves if isinstance(x, Tensor)]
        has_others = len(tensors) < len(leaves) or any(x.kept for x in structure.nodes())
        if not tensors or (has_others and not is_bound):
            return False
        views = [x for x in tensors if is_view(x) and len(observer.reach.holders[id(x)]) == 1]
        self._inside.update(map(id, (*containers, *views)))
        self.found.append(Place(variable, structure, leaves))
        return True

    def _own_containers(self, value: Any) -> list[Any] | None:
        """The containers in a value, if they are unchanged and nothing else leads to them."""
        reach, containers = self._observer.reach, containers_in(value)
        for each in map(id, (value, *(containers or ()))):
            is_shared = len(reach.holders[each]) > 1 and not isinstance(
                reach.seen.get(each), Tensor
            )
            if is_shared or each in self._edited or each in reach.constant:
                return None
        return containers

    def holds_elsewhere(self, tensor: Tensor) -> bool:
        """Whether the code, or the engine, can get at a tensor other than through these places."""
        holders = self._observer.reach.holders.get(id(tensor), ())
        return any(x not in self._variables and x[0] not in self._inside for x in holders)
