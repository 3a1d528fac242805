"""What a trace assumes of the arguments."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..core.mode import REQUIRES_GRAD, Level, current
from ..core.tensor import Tensor, as_tensor
from ..core.trace import is_leaf
from ..core.trees import Tree, flatten
from ..core.value import Symbol

RUN_TIME = (np.ndarray, Tensor, float)
_PLAIN = frozenset((int, bool, str, type(None)))


class Static:
    """An argument that selects a trace. One that cannot be hashed is known by its identity."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self.leaves, structure = flatten(value)  # kept, so that nothing else takes their ids
        self.key = (structure, *map(_static_key, self.leaves))

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Static) and self.key == other.key


def _static_key(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype, value.tobytes()
    if isinstance(value, Tensor) or type(value).__hash__ is None:
        return id(value)
    return type(value), repr(value) if isinstance(value, (float, np.floating)) else value


def as_leaf(leaf: Any) -> Any:
    """One leaf of the arguments, as a run-time value, a plain constant or a `Static`."""
    kind = type(leaf)
    if kind in RUN_TIME or kind in _PLAIN or isinstance(leaf, (Tensor, Static)):
        return leaf
    if isinstance(leaf, (np.number, np.bool_)):
        return np.asarray(leaf)
    is_array = hasattr(kind, "__array__") and not isinstance(leaf, np.generic)
    return as_tensor(leaf) if is_array else Static(leaf)


def role(mask: int) -> Any:
    """What a value's levels mean to a trace. Which bits the transforms happen to have does not."""
    if mask <= REQUIRES_GRAD:
        return mask
    transforms = mask & Level.live & ~current().paused & ~REQUIRES_GRAD
    own = mask & REQUIRES_GRAD
    return (own, bool(transforms & Level.reverse)) if transforms else own


def signature(leaf: Any) -> Any:
    """What a trace assumes of a leaf."""
    if (kind := type(leaf)) is np.ndarray:
        return leaf.shape, leaf.dtype
    if isinstance(leaf, Tensor):
        value = leaf._value
        if type(value.data) is Symbol:
            raise value.data.trace.unknown(value.spec)
        return (value.spec, role(value.mask), is_leaf(value)) if value.mask else value.spec
    return kind if kind is float else (kind, leaf)


def _described(assumed: Any) -> str:
    match assumed:
        case (tuple() as shape, dtype):
            return f"{dtype}[{','.join(map(str, shape))}]"
        case (type(), leaf):
            return repr(leaf.value if isinstance(leaf, Static) else leaf)
        case (spec, _, _):
            return f"a differentiable {spec} tensor"
    return "a float" if assumed is float else f"a {assumed} tensor"


def difference(
    f: Callable[..., Any], structure: Tree | None, old: Sequence[Any], new: Sequence[Any]
) -> str | None:
    """Words for the first difference between two lists of signatures."""
    code = getattr(f, "__code__", None)
    names = code.co_varnames[: code.co_argcount] if code else ()
    numbers = range(len(new))
    args, kwargs = (numbers, {}) if structure is None else structure.build(numbers)
    named = [(f"{n} ({names[n]})" if n < len(names) else n, x) for n, x in enumerate(args)]
    for name, argument in (*named, *kwargs.items()):
        for n in flatten(argument)[0]:
            if old[n] != new[n]:
                return f"argument {name}, from {_described(old[n])} to {_described(new[n])}"
    return None
