"""Containers that a function gets with other leaves in them, and whose changes reach the caller."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from operator import is_
from typing import Any

import numpy as np

from .tensor import Tensor
from .trees import Tree, flatten, parts

Contents = list[Any] | dict[Any, Any]


def contents(container: Any) -> Contents:
    """A copy of a list or a dict, or the attributes of a dataclass."""
    if isinstance(container, (list, dict)):
        return list(container) if isinstance(container, list) else dict(container)
    keys, items = parts(container) or ((), ())
    return dict(zip(keys, items, strict=True)) | getattr(container, "__dict__", {})


def refill(container: Any, new: Contents) -> None:
    """The reverse of `contents`."""
    if isinstance(container, list):
        container[:] = new
    elif isinstance(container, dict):
        if [*container] != [*new][: len(container)]:
            container.clear()
        for key in new:
            container[key] = new[key]
    elif isinstance(new, dict):
        for name in contents(container).keys() - new.keys():  # type: ignore[union-attr]
            object.__delattr__(container, name)
        for name, item in new.items():
            object.__setattr__(container, name, item)


def same_contents(a: Contents, b: Contents) -> bool:
    if isinstance(a, dict) and isinstance(b, dict):
        return [*a] == [*b] and all(map(is_, a.values(), b.values()))
    return len(a) == len(b) and all(map(is_, a, b))


def items_in(tree: Tree, container: Any) -> list[Any]:
    """The items of a container, in the order of its structure's children."""
    if isinstance(container, (list, tuple, dict)):
        return [*(container.values() if isinstance(container, dict) else container)]
    return [getattr(container, key) for key in tree.keys]


def is_container(tree: Tree) -> bool:
    """A sparse matrix is taken apart too, but it is one value, and may be SciPy's."""
    return tree.kind not in (None, type(None)) and not hasattr(tree.kind, "tocoo")


def containers(tree: Tree, value: Any) -> Iterator[Any]:
    """The containers of a value of this structure, outermost first."""
    if is_container(tree):
        yield value
        for child, item in zip(tree.children, items_in(tree, value), strict=True):
            yield from containers(child, item)


class Lent:
    """`copy` is `value` with `convert` of each leaf. What needs no change is not copied."""

    def __init__(self, value: Any, convert: Callable[[Any], Any]) -> None:
        self._copies: list[tuple[Any, Any, Contents]] = []
        self.copied: dict[int, Any] = {}  # by the `id` of the original
        self._originals: dict[int, tuple[Any, Any]] = {}  # by the `id` of the stand-in, and that
        leaves, tree = flatten(value)
        self.copy = self._lend(tree, value, iter(leaves), convert)

    def _lend(self, tree: Tree, value: Any, leaves: Iterator[Any], convert: Any) -> Any:
        if tree.kind is None:
            new = convert(next(leaves))
        elif not is_container(tree):
            new = tree.build(map(convert, leaves))
        else:
            old = items_in(tree, value)
            pairs = zip(tree.children, old, strict=True)
            items = [self._lend(child, item, leaves, convert) for child, item in pairs]
            if all(map(is_, old, items)):
                return value
            if id(value) in self.copied:
                return self.copied[id(value)]
            new = tree._replace(children=(Tree(),) * len(items)).build(items)
            self.copied[id(value)] = new
            if not isinstance(value, tuple):
                self._copies.append((value, new, contents(new)))
        self._originals[id(new)] = value, new
        return new

    def original(self, item: Any) -> Any:
        """What the caller is to see for a part of the copy."""
        return self._originals[id(item)][0] if id(item) in self._originals else plain_number(item)

    def give_back(self) -> None:
        """Make the changes to the copies in the caller's containers."""
        for original, copy, before in self._copies:
            if not same_contents(before, now := contents(copy)):
                restored = map(self.original, now.values() if isinstance(now, dict) else now)
                is_dict = isinstance(now, dict)
                refill(original, dict(zip(now, restored, strict=True)) if is_dict else [*restored])


def plain_number(item: Any) -> Any:
    """What was computed from Python's numbers alone, as one of those."""
    value = item._value if isinstance(item, Tensor) else None
    is_known = value and value.spec.weak and not value.mask and type(value.data) is np.ndarray
    return item.item() if is_known else item
