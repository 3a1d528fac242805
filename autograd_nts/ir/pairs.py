"""Complex arrays among nodes. Each is a real one with a last axis of length 2, as in memory.

A primitive's `lower` sees it in a wrapper that has the complex dtype and the shape that users see.
No wrapper enters a program, so all that comes after this is real.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .nodes import BOOL, Builder, Node, broadcast_shapes
from .steps import Shape
from .windows import Window


def as_complex(x: Node) -> Node:
    """The wrapper for an array of pairs."""
    z = Node()
    z.kind, z.args, z.shape = "complex", (x,), x.shape[:-1]
    z.dtype = np.promote_types(x.dtype, np.complex64)
    return z


def as_real(z: Node) -> Node:
    """The array of pairs in a wrapper. Any other node stays as it is."""
    return z.args[0] if z.kind == "complex" else z


def _place(shape: Shape, which: int) -> Window:
    """Where the real parts lie among the pairs, or with 1 the imaginary ones."""
    return Window.of(shape, (*[0] * len(shape), which), [((n, 1),) for n in range(len(shape))])


def over_pairs(window: Window) -> Window:
    """The view of the pairs that is this view of the complex numbers."""
    shape, starts, moves = window
    return Window.of((*shape, 2), (*starts, 0), (*moves, ((len(starts), 1),)))


def writes_both_parts(first: Node, second: Node) -> bool:
    """Whether these are the two updates that `joined` makes."""
    if not (first.kind == second.kind == "update" and second.args[0] is first):
        return False
    places = [(_place(first.shape[:-1], n), False) for n in range(2)]
    fresh = first.args[0].kind == "empty" and first.shape[-1:] == (2,)
    return fresh and [first.detail, second.detail] == places


def split(builder: Builder, z: Node) -> list[Node]:
    """The real and the imaginary parts. What was just `joined` is never put into pairs."""
    x = as_real(z)
    if x.literal is not None:
        return [builder.full(z.shape, x.literal, x.dtype)] * 2
    if x.kind == "constant" and not z.shape:
        return [builder.full((), each, x.dtype) for each in np.frombuffer(x.detail, x.dtype)]
    if x.args and writes_both_parts(x.args[0], x):
        return [x.args[0].args[1], x.args[1]]
    return [builder.view(x, _place(z.shape, n)) for n in range(2)]


def joined(builder: Builder, real: Node, imaginary: Node) -> Node:
    """The complex numbers with these parts, which have one dtype."""
    shape = broadcast_shapes(real.shape, imaginary.shape)
    parts = [builder.broadcast(x, shape) for x in (real, imaginary)]
    from_pairs = real.kind == "view" and real.args[0].shape == (*shape, 2)
    if from_pairs and split(builder, whole := as_complex(real.args[0])) == parts:
        return whole
    pairs = builder.empty((*shape, 2), real.dtype)
    for n, part in enumerate(parts):
        pairs = builder.update(pairs, part, _place(shape, n))
    return as_complex(pairs)


def converted(builder: Builder, x: Node, dtype: np.dtype) -> Node:
    """`Builder.cast`, from or to a complex dtype too."""
    if x.dtype == dtype or "c" not in (x.dtype.kind, dtype.kind):
        return builder.cast(x, dtype)
    parts = split(builder, x) if x.dtype.kind == "c" else [x, builder.full((), 0, x.dtype)]
    if dtype.kind == "c":
        return joined(builder, *(builder.cast(part, np.finfo(dtype).dtype) for part in parts))
    parts = [builder.cast(part, dtype) for part in parts]
    return builder.map("or", *parts) if dtype == BOOL else parts[0]


@dataclass(frozen=True)
class _OnPairs:
    """A function of complex arrays, as one of their pairs."""

    function: Callable[..., Any]
    operands: tuple[np.dtype, ...]
    results: tuple[np.dtype, ...]

    def __repr__(self) -> str:
        return repr(self.function)

    def __call__(self, *arrays: np.ndarray) -> list[np.ndarray]:
        given = zip(arrays, self.operands, strict=True)
        found = self.function(*(x if x.dtype == t else x.view(t)[..., 0] for x, t in given))
        return [
            np.asarray(y, t)[..., None].view(np.finfo(t).dtype) if t.kind == "c" else y
            for y, t in zip(found, self.results, strict=True)
        ]


def on_host(
    builder: Builder,
    function: Callable[..., Any],
    args: Sequence[Node],
    *results: tuple[Shape, DTypeLike],
) -> list[Node]:
    """`Builder.host`, for complex operands and results too."""
    operands = tuple([x.dtype for x in args])
    dtypes: tuple[np.dtype, ...] = tuple([np.dtype(t) for _, t in results])
    if all(dtype.kind != "c" for dtype in operands + dtypes):
        return builder.host(function, args, *results)
    forms = (
        ((*shape, 2), np.finfo(dtype).dtype) if dtype.kind == "c" else (shape, dtype)
        for (shape, _), dtype in zip(results, dtypes, strict=True)
    )
    found = builder.host(_OnPairs(function, operands, dtypes), [*map(as_real, args)], *forms)
    return [as_complex(x) if t.kind == "c" else x for x, t in zip(found, dtypes, strict=True)]
