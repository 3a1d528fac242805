"""The operators that are not made of others, apart from the elementwise ones.

Each gives its nodes, its gradient, and its `batch` rule. That rule gets tensors that all have the
batch as their first axis; with `mixed`, it gets them as they are, after a list of which ones do.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..core.operator import Operator
from ..core.tensor import Tensor
from ..ir.nodes import BOOL, Builder, Node
from ..ir.pairs import converted
from ..ir.windows import Move, Window
from ..names.layouts import Layout
from ..names.opcodes import OpCode
from ..names.opcodes import OpCode as Op
from .declaration import declare
from .promotion import promoted

Shape = tuple[int, ...]
Moves = tuple[Move, ...]


def mixed(rule: Callable[..., Any]) -> Callable[..., Any]:
    """Marks a batch rule that deals with unbatched operands itself."""
    rule.mixed = True  # type: ignore[attr-defined]
    return rule


def _as_they_are(nodes: Sequence[Node], _: Sequence[bool]) -> list[np.dtype]:
    return [node.dtype for node in nodes]


@declare(
    "cast",
    OpCode.GETANDSET_CONVERTDATATYPE,
    primitive=True,
    rule=lambda x, dy, dtype: dy,
    linear=True,
    elementwise=True,
)
def cast(builder: Builder, x: Node, dtype: str, weak: Any) -> Node:
    """`x` in another dtype."""
    return converted(builder, x, np.dtype(dtype))


@declare(
    "relabel",
    OpCode.GETANDSET_RELABEL,
    primitive=True,
    rule=lambda x, dy, layout: dy,
    batch=lambda x, layout: x,
    linear=True,
)
def relabel(builder: Builder, x: Node, layout: Layout) -> Node:
    """The same elements and shape, declared to have another layout."""
    if layout and len(x.shape) != 4:
        raise ValueError(f"the layout {Layout(layout)} is for tensors with 4 axes")
    return x


def _identity(
    name: str, code: OpCode, scalar: Any, doc: str, *slopes: int, **traits: Any
) -> Operator:
    return declare(
        name,
        code,
        like=_as_they_are,
        slopes=slopes,
        lower=scalar,
        doc=doc,
        keeps_weak=True,
        **traits,
    )


stop_gradient = _identity(
    "stop_gradient",
    OpCode.FUNC_STOPGRADIENT,
    lambda _, x: x,
    "`x`, as a constant.",
    differentiable=False,
)
barrier = _identity(
    "barrier",
    OpCode.FUNC_BARRIER,
    Builder.barrier,
    "`x`; what is computed from it is computed anew.",
    1,
)
surrogate = _identity(
    "surrogate",
    OpCode.FUNC_SURROGATE,
    lambda _, x, y: x,
    "The value of `x`, with the derivatives of `y`.",
    0,
    1,
)


select = declare(
    "where",
    Op.MATH_WHERE,
    like=lambda nodes, weak: (BOOL, *promoted(nodes[1:], weak[1:])),
    lower="select",
    rule=lambda condition, x, y, dy: (None, select(condition, dy, 0), select(condition, 0, dy)),
)


@declare("iota", OpCode.GETANDSET_IOTA, primitive=True, differentiable=False)
def iota(builder: Builder, length: int) -> Node:
    """0, 1, 2 ... as int64."""
    return builder.iota(length)


def zeros_for(x: Tensor) -> Tensor:
    return broadcast(cast(0.0, dtype=x.dtype.name), x.shape)


def batched_window(size: int, shape: Shape, starts: Shape, moves: Moves) -> dict[str, Any]:
    shifted = (tuple((axis + 1, step) for axis, step in move) for move in moves)
    return Window.of((size, *shape), (0, *starts), (((0, 1),), *shifted))._asdict()


@declare(
    "view",
    OpCode.MOVEMENT_VIEW,
    primitive=True,
    rule=lambda x, dy, **window: update(zeros_for(x), dy, add=True, **window),
    batch=lambda x, **window: view(x, **batched_window(len(x), **window)),
    linear=True,
)
def view(builder: Builder, x: Node, shape: Shape, starts: Shape, moves: Moves) -> Node:
    """An affine view of `x`; see `Window`."""
    return builder.view(x, Window.of(shape, starts, moves))


def _for_totals(builder: Builder, base: Node, repeats: bool) -> Node:
    """`base`, in a dtype that many terms can be added to. In float16 a sum soon stops growing."""
    return builder.cast(base, "f4") if repeats and base.dtype == np.float16 else base


def _update_rule(base: Tensor, values: Tensor, dy: Tensor, add: bool, **window: Any) -> Any:
    taken = view(dy, **window)
    return dy if add else update(dy, zeros_for(taken), add=False, **window), taken


@declare(
    "update",
    OpCode.MOVEMENT_UPDATE,
    primitive=True,
    rule=_update_rule,
    batch=lambda base, x, add, **window: update(
        base, x, add=add, **batched_window(len(x), **window)
    ),
    linear=True,
)
def update(
    builder: Builder, base: Node, values: Node, shape: Shape, starts: Shape, moves: Moves, add: bool
) -> Node:
    """`base`, with `values` of the view's shape written or added through the view."""
    if values.shape != tuple(shape):
        raise ValueError(f"values of shape {values.shape} do not fit a view of shape {shape}")
    window = Window.of(shape, starts, moves)
    wide = _for_totals(builder, base, add and bool(window.repeats()))
    values = builder.cast(builder.cast(values, base.dtype), wide.dtype)
    return builder.cast(builder.update(wide, values, window, add), base.dtype)


@declare(
    "regroup",
    OpCode.SHAPE_RESHAPE,
    primitive=True,
    rule=lambda x, dy, shape: regroup(dy, shape=x.shape),
    batch=lambda x, shape: regroup(x, shape=(len(x), *shape)),
    linear=True,
)
def regroup(builder: Builder, x: Node, shape: Shape) -> Node:
    """The same elements, in C order, in another shape."""
    return builder.reshape(x, tuple(shape))


def broadcast(x: Tensor, shape: Shape) -> Tensor:
    """`x`, repeated to `shape` by NumPy's rule."""
    if x.shape == shape:
        return x
    if x.ndim > len(shape) or any(
        a not in (1, b) for a, b in zip(x.shape[::-1], shape[::-1], strict=False)
    ):
        raise ValueError(f"cannot broadcast {x.shape} to {shape}")
    return view(x, **Window.broadcasting(x.shape, shape)._asdict())


def arrange(x: Tensor, axes: Sequence[int | None]) -> Tensor:
    """`x` with its axes in this order. `None` is a new one."""
    return view(x, **Window.arranging(x.shape, axes)._asdict())


def _reduce_rule(x: Tensor, dy: Tensor, combine: str, axes: Shape) -> Tensor:
    if combine == "add":
        return broadcast(dy, x.shape)
    if combine == "mul":
        raise NotImplementedError("a product is differentiated by the rule of reduce_prod")
    # Ties share the gradient equally. A NaN is the extreme, as it is the result.
    wins = (x == reduce(x, combine=combine, axes=axes)) | (x != x)
    ties = reduce(wins.astype(np.promote_types(dy.dtype, "f4")), combine="add", axes=axes)
    return select(wins, dy / ties, 0)


@declare(
    "reduce",
    OpCode.REDUCE_REDUCESUM,
    primitive=True,
    rule=_reduce_rule,
    batch=lambda x, combine, axes: reduce(x, combine=combine, axes=tuple(n + 1 for n in axes)),
)
def reduce(builder: Builder, x: Node, combine: str, axes: Shape) -> Node:
    """`add`, `mul`, `maximum` or `minimum` over `axes`, which stay with length 1."""
    if combine not in ("add", "mul", "maximum", "minimum") or not set(axes) <= {
        *range(len(x.shape))
    }:
        raise ValueError(f"cannot reduce by {combine!r} over the axes {axes}")
    return builder.reduce(combine, x, set(axes))


def _contract_rule(a: Tensor, b: Tensor, dy: Tensor, labels: tuple[Shape, Shape, Shape]) -> Any:
    left, right, out = labels
    return contract(dy, b, labels=(out, right, left)), contract(a, dy, labels=(left, out, right))


@mixed
def _contract_batch(
    batched: Sequence[bool], a: Tensor, b: Tensor, labels: Sequence[Shape]
) -> Tensor:
    new = max((label for each in labels for label in each), default=0) + 1
    pairs = zip((*batched, True), labels, strict=True)
    return contract(a, b, labels=tuple((new, *each) if has else each for has, each in pairs))


@declare(
    "contract", OpCode.MATH_CONTRACT, primitive=True, rule=_contract_rule, batch=_contract_batch
)
def contract(builder: Builder, a: Node, b: Node, labels: tuple[Shape, Shape, Shape]) -> Node:
    """An einsum of two operands. `labels` are integers, for `a`, `b` and the result.

    Each stands once in two or three of them. The result's last axes are the ones to vectorise.
    """
    dtype = np.promote_types(a.dtype, b.dtype)
    return builder.contract(builder.cast(a, dtype), builder.cast(b, dtype), labels)


def _flat_rows(table: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
    """A batch of tables as one, and a batch of indices into that."""
    size, rows, *rest = table.shape
    first = regroup(iota(length=size) * rows, shape=(size, *[1] * (index.ndim - 1)))
    return regroup(table, shape=(size * rows, *rest)), index + first


@mixed
def _gather_batch(batched: Sequence[bool], table: Tensor, index: Tensor) -> Tensor:
    if not batched[0]:
        return gather(table, index)
    return gather(
        *_flat_rows(table, index if batched[1] else arrange(index, [None, *range(index.ndim)]))
    )


@declare(
    "gather_rows",
    OpCode.MOVEMENT_GATHER,
    primitive=True,
    rule=lambda table, index, dy: scatter(zeros_for(table), index, dy, add=True),
    batch=_gather_batch,
    linear=True,
)
def gather(builder: Builder, table: Node, index: Node) -> Node:
    """The rows of `table` at `index`, which `in_range` must have checked."""
    return builder.gather(table, index)


def _scatter_rule(
    base: Tensor, index: Tensor, values: Tensor, dy: Tensor, add: bool, unique: bool = False
) -> Any:
    taken = gather(dy, index)
    if add:
        return dy, None, taken
    if not unique:  # of several writes to a row, only the last is seen
        turns = regroup(iota(length=index.size), shape=index.shape)
        last = gather(scatter(zeros_for(iota(length=len(base))), index, turns, add=False), index)
        seen = regroup(last == turns, shape=index.shape + (1,) * (base.ndim - 1))
        taken = select(seen, taken, 0)
    return scatter(dy, index, zeros_for(taken), add=False, unique=unique), None, taken


@declare(
    "scatter_rows",
    OpCode.MOVEMENT_SCATTER,
    primitive=True,
    rule=_scatter_rule,
    batch=lambda base, i, x, **how: regroup(
        scatter(*_flat_rows(base, i), x, **how), shape=base.shape
    ),
    linear=True,
)
def scatter(
    builder: Builder, base: Node, index: Node, values: Node, add: bool, unique: bool = False
) -> Node:
    """`base`, with `values` written or added to its rows at `index`, checked as for `gather`."""
    if values.shape != index.shape + base.shape[1:] or not base.shape:
        raise ValueError(f"values of shape {values.shape} do not fit the rows that are named")
    wide = _for_totals(builder, base, add and not unique and index.size > 1)
    return builder.cast(builder.scatter(wide, index, values, add), base.dtype)


def _reversed_rows(x: Tensor) -> Tensor:
    return x[..., ::-1]


@declare(
    "cumsum_rows",
    OpCode.REDUCE_CUMSUM,
    primitive=True,
    rule=lambda x, dy: _reversed_rows(cumsum_rows(_reversed_rows(dy))),
    batch=lambda x: cumsum_rows(x),
    linear=True,
)
def cumsum_rows(builder: Builder, x: Node) -> Node:
    """Running sums along the last axis."""
    return builder.along_rows("cumsum", x)


@declare(
    "argsort_rows",
    OpCode.SORT_ARGSORT,
    primitive=True,
    batch=lambda x, **parts: argsort_rows(x, **parts),
    differentiable=False,
)
def argsort_rows(builder: Builder, x: Node, ranks: Shape = (), last: int = 0) -> Node:
    """The stable ascending order of each row, with NaN last.

    With `ranks`, any order that partitions it at those places. With `last`, only so many indices.
    """
    if not last:
        return builder.along_rows("argsort", x, tuple(ranks))
    *batch, length = x.shape
    order = builder.along_rows("argsort", x, range(length - last, length))
    moves = [((axis, 1),) for axis in range(len(x.shape))]
    return builder.view(order, Window.of((*batch, last), [*[0] * len(batch), length - last], moves))


@declare(
    "sort_rows",
    OpCode.SORT_SORT,
    primitive=True,
    batch=lambda x, ranks=(): sort_rows(x, ranks=ranks),
    differentiable=False,
)
def sort_rows(builder: Builder, x: Node, ranks: Shape = ()) -> Node:
    """Each row in ascending order, as a constant. With `ranks`, partitioned at those places."""
    return builder.along_rows("sort", x, tuple(ranks))
