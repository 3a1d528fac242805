"""Nested lists, tuples, named tuples, dicts and dataclasses, as flat lists of their leaves."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .errors import located
from .hooks import hooks
from .tensor import Tensor


class Static:
    """A value that is part of a structure. One that cannot be hashed is known by its identity."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self.leaves, structure = flatten(value)  # kept, so that nothing else takes their ids
        self.key = (structure, *map(_static_key, self.leaves))

    def __eq__(self, other: object) -> bool:
        return type(other) is Static and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)


def _static_key(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype, value.tobytes()
    if isinstance(value, slice):
        return slice, *map(_static_key, (value.start, value.stop, value.step))
    if isinstance(value, Tensor) or type(value).__hash__ is None:
        return id(value)
    return type(value), repr(value) if isinstance(value, (float, complex, np.inexact)) else value


class Tree(NamedTuple):
    """A container's structure. A leaf has no `kind`; `None` is a container of nothing."""

    kind: Any = None
    keys: tuple[Any, ...] = ()
    children: tuple[Tree, ...] = ()
    kept: Static | None = None  # what else it takes: a dataclass's other attributes, or a factory

    def build(self, leaves: Iterable[Any]) -> Any:
        """The container of this structure that holds `leaves`."""
        return self._build(iter(leaves))

    def _build(self, leaves: Iterator[Any]) -> Any:
        kind = self.kind
        if kind is None:
            return next(leaves)
        items = [next(leaves) if x is LEAF else x._build(leaves) for x in self.children]
        if kind is tuple or kind is list:
            return kind(items)
        if issubclass(kind, dict):
            plain = dict(zip(self.keys, items))  # noqa: B905  (keywords are slow)
            return plain if kind is dict else kind(*self.kept.value if self.kept else (), plain)
        if kind is type(None):
            return None
        if issubclass(kind, (list, tuple)):
            return kind(*items) if hasattr(kind, "_fields") else kind(items)
        instance = object.__new__(kind)  # __post_init__ has run already, on the original
        for key, item in zip(self.keys, items, strict=True):
            object.__setattr__(instance, key, item)
        if self.kept:
            vars(instance).update(self.kept.value)
        return instance

    def __str__(self) -> str:
        if self.kind in (None, type(None)):
            return "None" if self.kind else "*"
        items = [str(child) for child in self.children]
        if self.keys:
            items = [f"{key!r}: {item}" for key, item in zip(self.keys, items, strict=True)]
        opening, closing = _BRACKETS.get(self.kind) or (f"{self.kind.__name__}(", ")")
        return opening + ", ".join(items) + closing

    def nodes(self) -> Iterator[Tree]:
        """This structure and those of all containers in it."""
        if self.kind is not None:
            yield self
        for child in self.children:
            yield from child.nodes()


LEAF = Tree()
_BRACKETS = {tuple: ("(", ")"), list: ("[", "]"), dict: ("{", "}")}
_ARRAYS = (Tensor, np.ndarray)
_CONTAINERS = (list, tuple, dict, type(None))


def parts(value: Any) -> tuple[tuple[Any, ...], Iterable[Any]] | None:
    """A container's keys and items, or `None` for a leaf."""
    if value is None or isinstance(value, (list, tuple)):
        return (), value or ()
    if isinstance(value, dict):
        return tuple(value), value.values()
    if hasattr(type(value), "__dataclass_fields__"):
        keys = tuple(field.name for field in dataclasses.fields(value))
        return keys, [getattr(value, key) for key in keys]
    return None


def _holds_tensor(value: Any) -> bool:
    if isinstance(value, (list, tuple, dict)):
        return any(map(_holds_tensor, value.values() if isinstance(value, dict) else value))
    return isinstance(value, Tensor)


def _collect(value: Any, leaves: list[Any], fields_only: bool) -> Tree:
    if type(value) in _ARRAYS:
        leaves.append(value)
        return LEAF
    if type(value).__module__.startswith("scipy.sparse") and hasattr(value, "tocoo"):
        value = hooks.as_sparse(value)  # a sparse tensor is a container of its values
    if (found := parts(value)) is None:
        leaves.append(value)
        return LEAF
    (keys, items), kind, kept = found, type(value), None
    if isinstance(value, defaultdict):
        kept = Static((value.default_factory,))
    elif not isinstance(value, _CONTAINERS) and len(getattr(value, "__dict__", ())):
        others = {name: x for name, x in vars(value).items() if name not in keys}
        more = {name: x for name, x in others.items() if not fields_only and _holds_tensor(x)}
        keys, items = (*keys, *more), [*items, *more.values()]
        if len(more) < len(others):
            kept = _kept({name: x for name, x in others.items() if name not in more})
    return Tree(kind, keys, tuple([_collect(item, leaves, fields_only) for item in items]), kept)


def _kept(attributes: dict[str, Any]) -> Static:
    """They are not taken apart, since one may lead back to its owner."""
    kept = Static(None)
    kept.value, kept.key = attributes, (*attributes, *map(_static_key, attributes.values()))
    return kept


def flatten(value: Any, fields_only: bool = False) -> tuple[list[Any], Tree]:
    """The leaves, and the structure that puts them together again.

    A dataclass's attribute that is no field is kept as it is. If it holds tensors it counts as a
    field, unless `fields_only`.
    """
    leaves: list[Any] = []
    return leaves, _collect(value, leaves, fields_only)


def leaves_like(tree: Tree, value: Any, spread: bool = False) -> list[Any]:
    """The parts of `value` that stand where `tree` has leaves. Dicts are matched by key.

    With `spread`, a leaf or `None` in `value` stands for all the leaves below that place.
    """
    if tree.kind is None:
        return [value]
    found = parts(value)
    if spread and (found is None or value is None):
        return [leaf for child in tree.children for leaf in leaves_like(child, value, spread)]
    keys, items = (found[0], list(found[1])) if found else ((), [])
    if type(value) is tree.kind and not isinstance(value, _CONTAINERS):
        keys, items = tree.keys, [getattr(value, key, None) for key in tree.keys]
    if found is None or len(items) != len(tree.children) or set(keys) != set(tree.keys):
        raise located(ValueError(f"expected the structure {tree}, but got {flatten(value)[1]}"))
    if keys:
        items = [*map(dict(zip(keys, items, strict=True)).get, tree.keys)]
    pairs = zip(tree.children, items, strict=True)
    return [leaf for child, item in pairs for leaf in leaves_like(child, item, spread)]


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """The same containers, with `function` of each leaf."""
    leaves, tree = flatten(value)
    return tree.build(map(function, leaves))
