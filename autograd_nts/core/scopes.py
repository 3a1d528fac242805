"""Which layer of which model an operator ran in.

A call only notes the layers that are running. Paths are worked out when somebody asks, because one
layer may be held under several names, by several models, or by a list that is never called.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import count, takewhile


class Scope(str):
    """Stands for one module, in a tree like the model's. Its text is the module's class name."""

    __eq__, __ne__, __hash__ = object.__eq__, object.__ne__, object.__hash__
    parent: Scope | None = None  # the latest to take it in
    name = ""  # in that parent

    def __init__(self, kind: str) -> None:
        self.members: dict[str, Scope] = {}

    def hold(self, name: str, member: Scope | None) -> None:
        """Put a member under a name, or with `None` empty the place."""
        if (old := self.members.get(name)) and old.parent is self and old.name == name:
            others = (key for key, x in self.members.items() if x is old and key != name)
            old.name = next(others, "")
            old.parent = self if old.name else None
        if member:
            self.members[name], member.parent, member.name = member, self, name
        else:
            self.members.pop(name, None)
        _paths.cache_clear()

    def lineage(self) -> list[Scope]:
        """The scopes from the outermost down to this one."""
        line = [self]
        while (parent := line[-1].parent) and parent not in line:
            line.append(parent)
        # A layer may keep a reference to its model, which closes a circle.
        return line[line.index(parent) :: -1] if parent else line[::-1]

    @property
    def path(self) -> str:
        return ".".join(each.name for each in self.lineage()[1:])


@lru_cache(16)
def _paths(model: Scope) -> dict[Scope, tuple[str, ...]]:
    """The first path to each scope, in the order of `named_modules`."""
    found: dict[Scope, tuple[str, ...]] = {}
    pending: list[tuple[Scope, tuple[str, ...]]] = [(model, ())]
    while pending:
        scope, path = pending.pop()
        if scope not in found:
            found[scope] = path
            pending += [(x, (*path, name)) for name, x in reversed(scope.members.items())]
    return found


def model_and_path(running: Sequence[str]) -> tuple[Scope | None, tuple[str, ...]]:
    """The model, and the path in it, of the innermost of these scopes and plain names."""
    names = [*takewhile(lambda x: not isinstance(x, Scope), reversed(running))][::-1]
    scopes = [x for x in running if isinstance(x, Scope)]
    for model in (x.lineage()[0] for x in scopes):
        if (path := _paths(model).get(scopes[-1])) is not None:
            return model, (*path, *names)
    return None, tuple(names)


def model_names(models: Iterable[Scope | None], known: Mapping[Scope, str]) -> dict[Scope, str]:
    """What tells several models apart: a `known` name, or else the class's. One needs no name."""
    names: dict[Scope, str] = {}
    taken = set()
    for model in dict.fromkeys(filter(None, models)):
        stem = known.get(model, str(model))
        choices = (f"{stem}_{n}" if n > 1 else stem for n in count(1))
        names[model] = next(x for x in choices if x not in taken)
        taken.add(names[model])
    return names if len(names) > 1 else {}
