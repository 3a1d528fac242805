"""What a trace assumes of the arguments."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np

from ..core.labels import Labelled, same_labels
from ..core.lending import is_container
from ..core.levels import REQUIRES_GRAD, Level
from ..core.mode import current
from ..core.numbers import standing_for
from ..core.tensor import Number, Tensor, View, as_tensor, as_value
from ..core.trace import is_leaf
from ..core.trees import LEAF, Static, Tree, flatten
from ..core.value import Symbol, Value

RUN_TIME = (np.ndarray, Tensor, float, complex, np.number, np.bool_)
_SCALARS = frozenset((float, complex, *(np.dtype(code).type for code in "?efdgFDGbhilqBHILQ")))
_PLAIN = frozenset((int, bool, str))
_KNOWN = {np.ndarray, Static, *_SCALARS, *_PLAIN}


def _as_leaf(leaf: Any) -> Any:
    """One leaf of the arguments, as a run-time value, a plain constant or a `Static`."""
    kind = type(leaf)
    if kind in _KNOWN or isinstance(leaf, Tensor):
        return leaf
    if isinstance(leaf, float):
        return float(leaf)
    is_array = hasattr(kind, "__array__") and not isinstance(leaf, (np.generic, type))
    return standing_for(leaf, as_value(leaf)) if is_array else Static(leaf)


def as_argument(leaf: Any) -> Any:
    """What the function gets for a leaf, when it is not traced on its own."""
    if isinstance(leaf := _as_leaf(leaf), Static):
        return leaf.value
    is_data = isinstance(leaf, RUN_TIME) and not isinstance(leaf, Tensor)
    return standing_for(leaf, as_value(as_tensor(leaf))) if is_data else leaf


def memory_of(tensor: Any) -> Any:
    """The tensor that owns the elements."""
    return tensor._base if type(tensor) is View and tensor._base is not None else tensor


def role(mask: int) -> Any:
    """What a value's levels mean to a trace. Which bits the transforms happen to have does not."""
    if mask <= REQUIRES_GRAD:
        return mask
    transforms = mask & Level.live & ~current().paused & ~REQUIRES_GRAD
    own = mask & REQUIRES_GRAD
    return (own, bool(transforms & Level.reverse)) if transforms else own


def _differentiable(value: Value) -> Any:
    return (value.spec, kind, is_leaf(value)) if (kind := role(value.mask)) else value.spec


def _anonymous(leaves: list[Any], key: list[Any]) -> None:
    """A trace of tables depends on which of their labels are the same, not on what those are."""
    known: list[Any] = []
    for n, leaf in enumerate(leaves):
        if type(leaf) is Labelled:
            labels = []
            for own in leaf._labels:
                known += [] if own is None or any(same_labels(own, x) for x in known) else [own]
                labels.append(next((n for n, x in enumerate(known) if same_labels(own, x)), None))
            leaves[n] = Labelled(
                tuple([x if x is None else _Label(x) for x in labels]), leaf._value
            )
            key.append(tuple(labels))


@cache
class _Label:
    """Stands for the labels of an axis of an argument."""

    def __init__(self, number: int) -> None:
        self.number = number


def scan(items: Iterable[Any], leaves: list[Any], key: list[Any]) -> None:
    """Add the leaves of the arguments to `leaves`, and what selects a trace to `key`.

    It builds no structure for the usual containers.
    """
    for item in items:
        kind = type(item)
        if kind is Tensor or (kind is not np.ndarray and isinstance(item, Tensor)):
            value = item._value
            if type(value.data) is Symbol:
                raise value.data.trace.unknown(value.spec)
            key.append(_differentiable(value) if value.mask else value.spec)
            if kind is Number or kind is Labelled or (kind is View and item._base is not None):
                key.append(kind)
        elif kind is np.ndarray:
            key += item.shape, item.dtype
        elif kind is dict:
            key += dict, tuple(item)
            scan(item.values(), leaves, key)
            continue
        elif kind is tuple or kind is list:
            key += kind, len(item)
            scan(item, leaves, key)
            continue
        elif kind in _SCALARS:
            key.append(kind)
        elif kind in _PLAIN or kind is Static:
            key += kind, item.key if kind is Static else item
        else:
            inner, structure = flatten(item)
            key.append(structure)
            scan(map(_as_leaf, inner), leaves, key)
            continue
        leaves.append(item)


class Call:
    """The arguments of one call, taken apart. Calls with the same `key` can share a trace."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.args, self.kwargs, mode = args, kwargs, current()
        self.leaves: list[Any] = []
        key: list[Any] = [mode.paused & REQUIRES_GRAD, mode.nested, len(args)]
        scan((*args, kwargs) if kwargs else args, self.leaves, key)
        if Labelled in map(type, self.leaves):
            _anonymous(self.leaves, key)
        self.key = tuple(key)

    @cached_property
    def structure(self) -> Tree:
        return flatten((self.args, self.kwargs))[1]

    def _paths(self, f: Callable[..., Any]) -> Iterator[tuple[str, Tree]]:
        """How the user knows each argument and its parts, outermost first."""
        (positional, named), names = self.structure.children, _parameters(f)
        numbered = (names[n] if n < len(names) else f"args[{n}]" for n in range(len(self.args)))
        yield "args", self.structure
        for whole, own in ((positional, numbered), (named, named.keys)):
            yield "args", whole
            for name, tree in zip(own, whole.children, strict=True):
                yield from _parts(name, tree)

    def argument_of(self, container: int) -> int | str:
        """The position or the name of the argument in which the container of this number lies."""
        owners: list[Any] = [None]  # the first is the pair of `args` and `kwargs`
        every_key = range(len(self.args)), self.kwargs
        for whole, keys in zip(self.structure.children, every_key, strict=True):
            owners.append(None)
            for key, tree in zip(keys, whole.children, strict=True):
                owners += [key for _, part in _parts("", tree) if is_container(part)]
        return owners[container]

    def names(self, f: Callable[..., Any]) -> list[str]:
        return [name for name, tree in self._paths(f) if tree.kind is None]

    def container_names(self, f: Callable[..., Any]) -> list[str]:
        return [name for name, tree in self._paths(f) if is_container(tree)]


def _parts(name: str, tree: Tree) -> Iterator[tuple[str, Tree]]:
    yield name, tree
    for n, child in enumerate(tree.children if is_container(tree) else ()):
        key = tree.keys[n] if tree.keys else n
        is_item = issubclass(tree.kind, (dict, list, tuple))
        yield from _parts(f"{name}[{key!r}]" if is_item else f"{name}.{key}", child)
    if tree.kind and not is_container(tree):
        yield from ((name, LEAF) for x in tree.nodes() for y in x.children if y.kind is None)


def _parameters(f: Callable[..., Any]) -> Sequence[str]:
    code = getattr(f, "__code__", None)
    return code.co_varnames[hasattr(f, "__self__") : code.co_argcount] if code else ()


def _described(leaf: Any) -> str:
    if isinstance(leaf, np.ndarray):
        return f"{leaf.dtype}[{','.join(map(str, leaf.shape))}]"
    if isinstance(leaf, Tensor):
        return f"a {'differentiable ' if leaf.requires_grad else ''}{leaf.spec} tensor"
    if isinstance(leaf, Static):
        plain = isinstance(leaf.value, (float, int, str, tuple, np.generic))
        kind = type(leaf.value).__name__
        return repr(leaf.value)[:60] if plain else f"{kind} {hash(leaf.key) % 2**32:#x}"
    return f"a {type(leaf).__name__}" if type(leaf) in _SCALARS else repr(leaf)[:60]


def describe(f: Callable[..., Any], call: Call) -> dict[str, list[str]]:
    """Words for each argument's structure and leaves, by the argument's name."""
    names = _parameters(f)
    args, kwargs = call.structure.build(map(_described, call.leaves))
    named = {f"{n} ({names[n]})" if n < len(names) else str(n): x for n, x in enumerate(args)}
    flat = ((name, *flatten(argument)) for name, argument in (named | kwargs).items())
    return {name: [str(tree)[:60], *words] for name, words, tree in flat}


def difference(old: dict[str, list[str]], new: dict[str, list[str]]) -> str | None:
    """The first difference between two calls, as `describe` gave them."""
    for name in new | old:
        for before, now in zip(
            old.get(name, ["nothing"]), new.get(name, ["nothing"]), strict=False
        ):
            if before != now:
                return f"argument {name}, from {before} to {now}"
    return None
