"""What a trace assumes of the arguments."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from ..core.levels import REQUIRES_GRAD, Level
from ..core.mode import current
from ..core.numbers import Number
from ..core.tensor import Tensor, as_tensor
from ..core.trace import is_leaf
from ..core.trees import Tree, flatten
from ..core.value import Symbol, Value

RUN_TIME = (np.ndarray, Tensor, float, np.number, np.bool_)
_SCALARS = frozenset((float, *(np.dtype(code).type for code in "?efdgFDGbhilqBHILQ")))
_PLAIN = frozenset((int, bool, str))


class Static:
    """An argument that selects a trace. One that cannot be hashed is known by its identity."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self.leaves, structure = flatten(value)  # kept, so that nothing else takes their ids
        self.key = (structure, *map(_static_key, self.leaves))


_KNOWN = {np.ndarray, Static, *_SCALARS, *_PLAIN}


def _static_key(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype, value.tobytes()
    if isinstance(value, slice):
        return slice, *map(_static_key, (value.start, value.stop, value.step))
    if isinstance(value, Tensor) or type(value).__hash__ is None:
        return id(value)
    return type(value), repr(value) if isinstance(value, (float, np.floating)) else value


def _as_leaf(leaf: Any) -> Any:
    """One leaf of the arguments, as a run-time value, a plain constant or a `Static`."""
    kind = type(leaf)
    if kind in _KNOWN or isinstance(leaf, Tensor):
        return leaf
    if isinstance(leaf, float):
        return float(leaf)
    is_array = hasattr(kind, "__array__") and not isinstance(leaf, (np.generic, type))
    return as_tensor(leaf) if is_array else Static(leaf)


def take_apart(args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[list[Any], Tree]:
    """The leaves of a call's arguments, and the structure of `(args, kwargs)`."""
    leaves, structure = flatten((args, kwargs))
    return [*map(_as_leaf, leaves)], structure


def role(mask: int) -> Any:
    """What a value's levels mean to a trace. Which bits the transforms happen to have does not."""
    if mask <= REQUIRES_GRAD:
        return mask
    transforms = mask & Level.live & ~current().paused & ~REQUIRES_GRAD
    own = mask & REQUIRES_GRAD
    return (own, bool(transforms & Level.reverse)) if transforms else own


def _differentiable(value: Value) -> Any:
    return (value.spec, kind, is_leaf(value)) if (kind := role(value.mask)) else value.spec


def scan(items: Iterable[Any], leaves: list[Any], key: list[Any]) -> None:
    """Add the leaves that `take_apart` would give to `leaves`, and what selects a trace to `key`.

    Every call runs this, so it builds no structure for the usual containers.
    """
    for item in items:
        kind = type(item)
        if kind is Tensor or (kind is not np.ndarray and isinstance(item, Tensor)):
            value = item._value
            if type(value.data) is Symbol:
                raise value.data.trace.unknown(value.spec)
            key.append(_differentiable(value) if value.mask else value.spec)
            if kind is Number:
                key.append(None)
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


def describe(f: Callable[..., Any], structure: Tree, leaves: Sequence[Any]) -> dict[str, list[str]]:
    """Words for each argument's structure and leaves, by the argument's name."""
    code = getattr(f, "__code__", None)
    names = code.co_varnames[hasattr(f, "__self__") : code.co_argcount] if code else ()
    args, kwargs = structure.build(map(_described, leaves))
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
