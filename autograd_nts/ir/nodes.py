"""Array expressions in a dozen primitives. Equal expressions are one node, simplified as built."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import reduce as fold
from itertools import combinations, islice, starmap
from math import isfinite, prod
from operator import or_
from typing import Any, final

import numpy as np
from numpy.typing import DTypeLike

from .steps import Ranks, Shape, identity
from .windows import Window

BOOL, INDEX, SINGLE = np.dtype(bool), np.dtype(np.int64), np.dtype(np.float32)
MOST_PIECES = 8  # that are checked for covering an array
MOST_REPEATS = 4  # times its size, that values may take while they wait to be added to an array
_FALLIBLE = ("check", "host", "loop")
_TESTS = {"equal", "not_equal", "less", "less_equal"}
_FOLDS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "neg": np.negative,
    "cast": lambda x: x,
}


@final
class Node:
    """One array. `number` is its place in the order of building, which is the running order."""

    __slots__ = ("args", "detail", "dtype", "kind", "number", "origin", "scope", "shape")

    kind: str
    args: tuple[Node, ...]
    detail: Any
    shape: Shape
    dtype: np.dtype
    number: int
    origin: Any
    scope: int  # a bit for each loop that it lies in; see `regions.py`

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def literal(self) -> Any:
        """The number that fills this array, if it is known."""
        source = self.args[0] if self.kind == "view" else self
        if source.kind == "constant" and not source.shape:
            return np.frombuffer(source.detail, source.dtype)[0]
        return None


def broadcast_shapes(*shapes: Shape) -> Shape:
    """NumPy's rule, for shapes of any size."""
    result: list[int] = []
    for shape in shapes:
        result[:0] = [1] * (len(shape) - len(result))
        for axis, length in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = length
            elif length not in (1, result[axis]):
                listed = " and ".join(map(str, shapes))
                raise ValueError(f"cannot broadcast {listed}: {result[axis]} != {length}")
    return tuple(result)


class Builder:
    """Makes the nodes of one program. `origin` is noted on each, for errors and listings."""

    def __init__(self) -> None:
        self._nodes: dict[tuple[Any, ...], Node] = {}
        self.origin: Any = None
        self.scopes = 0  # the bits that loops have taken
        self.pinned = 0  # the loops that may make no pass, and so must keep what can fail

    def _node(
        self,
        kind: str,
        args: Sequence[Node],
        detail: Any,
        shape: Shape,
        dtype: np.dtype,
        scope: int = 0,
    ) -> Node:
        if 0 in shape:
            kind, args, detail, scope = "empty", (), None, 0
        scope |= self.pinned if kind in _FALLIBLE else 0
        key = (kind, args := tuple(args), detail, shape, dtype, scope)
        node = self._nodes.get(key)
        if node is None:
            node = self._nodes[key] = Node()
            node.kind, node.args, node.detail, node.shape, node.dtype = kind, args, *key[2:5]
            node.scope = fold(or_, [x.scope for x in args], scope) if self.scopes else 0
            node.number, node.origin = len(self._nodes), self.origin
        return node

    def input(self, position: int, shape: Shape, dtype: np.dtype) -> Node:
        return self._node("input", (), position, shape, dtype)

    def constant(self, array: np.ndarray) -> Node:
        if array.dtype.kind == "c":
            array = np.stack([array.real, array.imag], -1)
        # Bytes tell 0.0 from −0.0, and find a NaN equal to itself.
        return self._node("constant", (), array.tobytes(), array.shape, array.dtype)

    def full(self, shape: Shape, value: Any, dtype: DTypeLike) -> Node:
        with np.errstate(all="ignore"):
            return self.broadcast(self.constant(np.asarray(value).astype(dtype)), shape)

    def empty(self, shape: Shape, dtype: np.dtype) -> Node:
        """An array whose every element `update` is about to write."""
        return self._node("empty", (), None, shape, dtype)

    def iota(self, length: int) -> Node:
        return self._node("iota", (), None, (length,), INDEX)

    def barrier(self, x: Node) -> Node:
        """`x`, though what is computed from it is never merged with what is computed from `x`."""
        return self._node("barrier", (x,), None, x.shape, x.dtype)

    @property
    def count(self) -> int:
        return len(self._nodes)

    def since(self, count: int) -> list[Node]:
        """The nodes that were built after there were so many."""
        return [*islice(reversed(self._nodes.values()), len(self._nodes) - count)][::-1]

    def new_scope(self) -> int:
        self.scopes = 2 * self.scopes + 1
        return (self.scopes + 1) // 2

    def variable(self, scope: int, name: Any, shape: Shape, dtype: np.dtype) -> Node:
        return self._node("variable", (), name, shape, dtype, scope)

    def loop(self, region: Any, operands: Sequence[Node]) -> Node:
        return self._node("loop", operands, region, (), BOOL)

    def loop_result(self, loop: Node, which: Any, shape: Shape, dtype: np.dtype) -> Node:
        return self._node("loop_result", (loop,), which, shape, dtype)

    def view(self, x: Node, window: Window) -> Node:
        if not window.fits(x.shape):
            raise ValueError(f"the view {window} does not lie within the shape {x.shape}")
        if x.kind == "view":
            x, window = x.args[0], window.within(x.detail)
        if window.shape == x.shape and window == Window.broadcasting(x.shape, x.shape):
            return x
        return self._node("view", (x,), window, window.shape, x.dtype)

    def broadcast(self, x: Node, shape: Shape) -> Node:
        if x.shape == shape:
            return x
        if broadcast_shapes(x.shape, shape) != shape:
            raise ValueError(f"cannot broadcast {x.shape} to {shape}")
        return self.view(x, Window.broadcasting(x.shape, shape))

    def transpose(self, x: Node, axes: Sequence[int | None]) -> Node:
        return self.view(x, Window.arranging(x.shape, axes))

    def reshape(self, x: Node, shape: Shape) -> Node:
        if prod(shape) != x.size or min(shape, default=0) < 0:
            raise ValueError(f"cannot reshape {x.shape} to {shape}")
        if x.literal is not None:
            return self.full(shape, x.literal, x.dtype)
        if x.kind == "reshape":
            x = x.args[0]
        if [n for n in shape if n != 1] == [n for n in x.shape if n != 1]:
            axes = (axis for axis, length in enumerate(x.shape) if length != 1)
            return self.transpose(x, [None if length == 1 else next(axes) for length in shape])
        return self._node("reshape", (x,), None, shape, x.dtype)

    def cast(self, x: Node, dtype: DTypeLike) -> Node:
        return x if x.dtype == dtype else self.map("cast", x, dtype=np.dtype(dtype))

    def _unbroadcast(self, x: Node) -> Node:
        """`x` with length 1 on the axes along which it only repeats."""
        if x.kind != "view":
            return x
        window: Window = x.detail
        shape = [n if move else 1 for n, move in zip(x.shape, window.moves, strict=True)]
        leading = next((axis for axis, length in enumerate(shape) if length > 1), len(shape))
        small = Window(tuple(shape[leading:]), window.starts, window.moves[leading:])
        if x.args[0].size == prod(shape) and x.args[0].shape == tuple(shape):
            small = window._replace(shape=tuple(shape))
        return self.view(x.args[0], small)

    def map(
        self, name: str, *operands: Node | float, dtype: np.dtype | None = None, detail: Any = None
    ) -> Node:
        """The scalar instruction `name` on each element.

        Operands broadcast, and share a dtype. Python's numbers take that of the last node.
        """
        last = next(x for x in reversed(operands) if isinstance(x, Node))
        args = tuple([x if isinstance(x, Node) else self.full((), x, last.dtype) for x in operands])
        dtype = dtype or (BOOL if name in _TESTS else args[-1].dtype)
        shape = broadcast_shapes(*(arg.shape for arg in args))
        if 0 in shape:
            return self.empty(shape, dtype)
        if name == "add" and (merged := self._add_in_place(*args) or self._add_unturned(*args)):
            return merged
        # Whatever is the same along an axis is computed once.
        args = tuple(map(self._unbroadcast, args))
        literals = [arg.literal for arg in args]
        if name == "chain" and any(each is not None and isfinite(each) for each in literals):
            if 0 in literals:
                return self.full(shape, 0, dtype)
            name = "mul"
        if name in _FOLDS and all(each is not None for each in literals):
            with np.errstate(all="ignore"):
                return self.full(shape, _FOLDS[name](*literals), dtype)
        if name == "select" and literals[0] is not None:
            return self.broadcast(args[1] if literals[0] else args[2], shape)
        if name in ("mul", "div") and literals[1] == 1:
            return self.broadcast(args[0], shape)
        if name == "mul" and literals[0] == 1:
            return self.broadcast(args[1], shape)
        if name in ("add", "mul", "chain"):
            args = tuple(sorted(args, key=lambda arg: arg.number))
        own = broadcast_shapes(*(arg.shape for arg in args))
        own = shape if prod(own) == prod(shape) else own  # a view in between would end the loop
        return self.broadcast(self._node("map", args, (name, detail), own, dtype), shape)

    def _add_in_place(self, a: Node, b: Node) -> Node | None:
        """Adding the gradient of a slice touches only the slice."""
        for whole, part in ((a, b), (b, a)):
            inner = part.args[0] if part.kind == "reshape" else part
            if inner.kind not in ("update", "scatter") or whole.shape != part.shape:
                continue
            if inner.args[0].literal == 0 and (inner.kind == "update" or inner.detail):
                base = self.reshape(whole, inner.shape)
                if inner.kind == "update":
                    total = self.update(base, inner.args[1], inner.detail[0], add=True)
                else:
                    total = self.scatter(base, inner.args[1], inner.args[2], add=True)
                return self.reshape(total, whole.shape)
        return None

    def _add_unturned(self, a: Node, b: Node) -> Node | None:
        """Transposed terms are added first, so that they can share a loop or a product."""
        if not (a.kind == b.kind == "view" and a.detail == b.detail):
            return None
        (x,), (y,) = a.args, b.args
        if x.shape == y.shape and a.detail.inverse(x.shape):
            return self.view(self.map("add", x, y), a.detail)
        return None

    def reduce(self, combine: str, x: Node, axes: Iterable[int]) -> Node:
        """`add`, `mul`, `maximum` or `minimum` over `axes`, which stay with length 1."""
        axes = tuple(axis for axis in sorted(axes) if x.shape[axis] != 1)
        shape = tuple(1 if axis in axes else length for axis, length in enumerate(x.shape))
        if not x.size:
            return self.full(shape, identity(combine, x.dtype), x.dtype)
        if x.kind == "view" and axes:  # totals that are alike are computed once
            repeats = (not move and axis not in axes for axis, move in enumerate(x.detail.moves))
            own = tuple(1 if alike else n for n, alike in zip(x.shape, repeats, strict=True))
            if own != x.shape:
                each = self.view(x.args[0], x.detail._replace(shape=own))
                return self.broadcast(self.reduce(combine, each, axes), shape)
        over_passes = x.kind == "loop_result" and combine == "add" and axes[:1] == (0,)
        if over_passes and (total := x.args[0].detail.summed(x)):
            return self.reshape(self.reduce(combine, total, [n - 1 for n in axes[1:]]), shape)
        return self._node("reduce", (x,), (combine, axes), shape, x.dtype) if axes else x

    def contract(self, a: Node, b: Node, labels: tuple[Shape, Shape, Shape]) -> Node:
        """An einsum of two operands, in which every label stands in two or three of the places."""
        left, right, out = labels
        sizes = dict(zip(left, a.shape, strict=True))
        for label, length in zip(right, b.shape, strict=True):
            if sizes.setdefault(label, length) != length:
                raise ValueError(f"cannot contract {a.shape} with {b.shape}")
        summed = [label for label in sizes if label not in out]
        counts = [sum(label in each for each in labels) for label in {*sizes, *out}]
        if min(counts, default=2) < 2 or any(len(set(each)) < len(each) for each in labels):
            raise ValueError(f"each label must stand once in two or three of {labels}")
        shape = tuple(sizes[label] for label in out)
        if a.dtype == np.float16:
            product = self.contract(self.cast(a, SINGLE), self.cast(b, SINGLE), labels)
            return self.cast(product, a.dtype)
        groups = (summed, set(left) - set(right), set(right) - set(left))
        if a.dtype.kind == "f" and all(prod(sizes[n] for n in group) > 1 for group in groups):
            return self._node("contract", (a, b), labels, shape, a.dtype)
        # With a vector on either side there is nothing to reuse in registers: a loop is faster.
        order = (*out, *(label for label in summed if sizes[label] != 1))
        factors = (
            self.transpose(x, [own.index(label) if label in own else None for label in order])
            for x, own in ((a, left), (b, right))
        )
        total = self.reduce("add", self.map("mul", *factors), range(len(out), len(order)))
        return self.reshape(total, shape)

    def update(self, base: Node, values: Node, window: Window, add: bool = False) -> Node:
        """`base`, with `values` written or added through `window`. Only adding may repeat."""
        if not window.fits(base.shape):
            raise ValueError(f"the view {window} does not lie within the shape {base.shape}")
        values = self.broadcast(values, window.shape)
        if not values.size:
            return base
        if repeats := window.repeats():
            if not add:
                raise ValueError(f"cannot write through {window}: it repeats elements")
            return self._add_through_repeats(base, values, window, repeats[0])
        if (pieces := _pieces_beside(base, window)) is not None:
            add = False
            if pieces and values.size + sum(x.args[1].size for x in pieces) == base.size:
                base = self.empty(base.shape, base.dtype)  # no zero is left
                for piece in pieces:
                    base = self.update(base, piece.args[1], piece.detail[0])
        if not add and values.size == base.size:
            if inverse := window.inverse(base.shape):
                return self.view(values, inverse)
            base = self.empty(base.shape, base.dtype)
        return self._node("update", (base, values), (window, add), base.shape, base.dtype)

    def _add_through_repeats(self, base: Node, values: Node, window: Window, axis: int) -> Node:
        shape = (*window.shape[:axis], 1, *window.shape[axis + 1 :])
        whole = Window.broadcasting(window.shape, window.shape)
        if not window.moves[axis]:
            axes = [i for i, move in enumerate(window.moves) if not move]
            total = self.reduce("add", values, axes)
            return self.update(base, total, Window.of(total.shape, *window[1:]), add=True)
        for index in range(window.shape[axis]):
            starts = [index * (i == axis) for i in range(len(shape))]
            part = Window.of(shape, starts, whole.moves)
            large = values.size > MOST_REPEATS * base.size
            taken = self._slice(values, axis, index) if large else self.view(values, part)
            base = self.update(base, taken, part.within(window), add=True)
        return base

    def _slice(self, x: Node, axis: int, index: int) -> Node:
        """One index along an axis. Of a product, only that part is ever computed."""
        if x.kind == "contract":
            label = x.detail[2][axis]
            a, b = (
                self._slice(arg, own.index(label), index) if label in own else arg
                for arg, own in zip(x.args, x.detail, strict=False)
            )
            return self.contract(a, b, x.detail)
        shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        starts = [index * (i == axis) for i in range(len(shape))]
        return self.view(x, Window.of(shape, starts, [((i, 1),) for i in range(len(shape))]))

    def gather(self, table: Node, index: Node) -> Node:
        """The rows of `table` that the int64 `index` names."""
        shape = index.shape + table.shape[1:]
        if not table.size:
            return self.full(shape, 0, table.dtype)
        if table.kind == "view" and not table.detail.moves[0] and not index.shape:  # rows are alike
            window = table.detail
            return self.view(table.args[0], Window(shape, window.starts, window.moves[1:]))
        return self._node("gather", (table, self.cast(index, INDEX)), None, shape, table.dtype)

    def scatter(self, base: Node, index: Node, values: Node, add: bool) -> Node:
        """`base`, with `values` written or added to the rows that `index` names."""
        values = self.broadcast(self.cast(values, base.dtype), index.shape + base.shape[1:])
        if not values.size:
            return base
        args = (base, self.cast(index, INDEX), values)
        return self._node("scatter", args, add, base.shape, base.dtype)

    def mix(self, x: Node, weights: Node, index: np.ndarray, starts: np.ndarray, axis: int) -> Node:
        """A sparse matrix, stored by rows, times each line of `x` along `axis`; see `Routine`."""
        if weights.shape != index.shape or not ((index >= 0) & (index < x.shape[axis])).all():
            raise ValueError(f"the weights do not fit axis {axis} of {x.shape}")
        wide = np.dtype({"?": "u1", "e": "f4"}.get(x.dtype.char, x.dtype.name))
        places = (self.constant(each.astype(INDEX)) for each in (index, starts))
        args = (self.cast(x, wide), self.cast(weights, wide), *places)
        shape = (*x.shape[:axis], len(starts) - 1, *x.shape[axis + 1 :])
        return self.cast(self._node("mix", args, axis, shape, wide), x.dtype)

    def along_rows(self, name: str, x: Node, ranks: Ranks = ()) -> Node:
        """`cumsum`, `cumprod`, `sort` or `argsort` along the last axis; see `Routine`."""
        if not x.shape:
            raise ValueError("the operand needs at least one axis")
        if ranks and not 0 <= min(ranks) <= max(ranks) < x.shape[-1]:
            raise ValueError(f"the places {ranks} are not among {x.shape[-1]}")
        dtype = INDEX if name == "argsort" else x.dtype
        if x.dtype.char in "?e":  # numba has no arithmetic in these
            wide = self.cast(x, INDEX if x.dtype == BOOL else SINGLE)
            return self.cast(self.along_rows(name, wide, ranks), dtype)
        return self._node("rows", (x,), (name, ranks), x.shape, dtype)

    def check(self, x: Node, failed: Node, witness: Node, error: type, message: str) -> Node:
        """`x`, once the scalar `failed` has proved false. `{}` in `message` is the `witness`."""
        if failed.literal is not None and not failed.literal:
            return x
        args = (x, self.reshape(self.cast(failed, BOOL), ()), self.reshape(witness, ()))
        return self._node("check", args, (error, message), x.shape, x.dtype)

    def host(
        self, function: Callable[..., Any], args: Sequence[Node], *results: tuple[Shape, DTypeLike]
    ) -> list[Node]:
        """The results of a Python function from NumPy arrays to a tuple of them."""
        typed = tuple((shape, np.dtype(dtype)) for shape, dtype in results)
        call = self._node("host", args, (function, typed), (), BOOL)
        return [self._node("result", (call,), i, *each) for i, each in enumerate(typed)]

    def lapack(self, name: str, batch: Shape, args: Sequence[Node], written: Shape) -> list[Node]:
        """What the routine `name` makes of those of its arguments whose places are `written`.

        An argument's leading axes are those of the `batch`, or 1 or missing if all calls share it.
        """
        call = self._node("lapack", args, (name, batch, written), (), BOOL)
        outs = enumerate(args[i] for i in written)
        return [self._node("result", (call,), i, x.shape, x.dtype) for i, x in outs]


def _pieces_beside(base: Node, window: Window) -> list[Node] | None:
    """The updates that made `base` from zeros, if `window` and all of theirs lie apart."""
    pieces: list[Node] = []
    while base.kind == "update" and not base.detail[1] and len(pieces) < MOST_PIECES:
        pieces.insert(0, base)
        base = base.args[0]
    windows = [window, *(piece.detail[0] for piece in pieces)]
    return (
        pieces
        if base.literal == 0 and all(starmap(Window.avoids, combinations(windows, 2)))
        else None
    )
