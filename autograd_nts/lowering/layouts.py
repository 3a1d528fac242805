"""In what order the axes of an array should lie."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from math import prod
from typing import NamedTuple

from ..ir.nodes import Node
from ..ir.steps import COUNTER, Access, Shape, dense_strides, merge_axes

FEW_COLUMNS = 4  # would leave most of a vector empty
VECTOR, LONG_ROW, LARGE_LOOP = 16, 48, 2**12  # elements


def best_order(shape: Shape, accesses: Sequence[Access]) -> list[int]:
    """The order of axes, slowest first, that suits most of the accesses."""
    axes = [axis for axis, length in enumerate(shape) if length > 1]
    votes = Counter(
        tuple(sorted(axes, key=lambda axis: -abs(each.strides[axis])))
        for each in accesses
        if all(each.strides[axis] for axis in axes)
    )
    best = max(votes, key=lambda order: (votes[order], order == tuple(axes)), default=axes)
    return [*(axis for axis in range(len(shape)) if shape[axis] == 1), *best]


def loop_order(shape: Shape, accesses: Sequence[Access], reduced: Shape) -> list[int]:
    """`best_order`, but a long axis takes the place of a last one that would waste the vectors.

    Points in space are then kept as a row for each coordinate. If no operand is as large as the
    loop, all are quickly turned, and so a wider axis gives way too: most readily a summed one.
    """
    order = best_order(shape, accesses)
    long = max(reversed(order), key=lambda axis: min(shape[axis], LONG_ROW), default=0)
    if prod(shape) < LARGE_LOOP // 8 or shape[long] < VECTOR:
        return order
    totals = dense_strides(tuple(1 if a in reduced else n for a, n in enumerate(shape)), order)
    strides = [tuple(each[a] for a in order) for each in (totals, *(x.strides for x in accesses))]
    width = merge_axes(tuple(shape[axis] for axis in order), strides)[0][-1]
    gaps = [abs(x.strides[long]) for x in accesses if not is_repeated(x, shape)]
    is_free = not gaps and prod(shape) >= LARGE_LOOP and shape[long] >= LONG_ROW
    least = (LONG_ROW if order[-1] in reduced else VECTOR) if is_free else FEW_COLUMNS + 1
    if width < least and max(gaps, default=0) < LONG_ROW:
        order.append(order.pop(order.index(long)))
    return order


def is_repeated(access: Access, shape: Shape) -> bool:
    """Whether a loop reads each element many times."""
    return prod(n for n, step in zip(shape, access.strides, strict=True) if not step) > FEW_COLUMNS


def reshaped(access: Access, old: Shape, new: Shape) -> Access | None:
    """The same memory under a new shape, if strides can express it."""
    lengths, (steps,) = merge_axes(old, [access.strides])
    runs, strides = list(zip(lengths, steps, strict=True)), []
    for length in reversed(new):
        if length == 1:
            strides.append(0)
            continue
        run, step = runs.pop()
        if run % length:
            return None
        strides.append(step)
        runs += [(run // length, step * length)] * (run > length)
    return access._replace(strides=tuple(reversed(strides)))


def storage_of(node: Node) -> Node:
    """The node whose elements, in C order, are this one's."""
    while node.kind in ("reshape", "view"):
        source = node.args[0]
        if node.kind == "view":
            seen = node.detail.apply(Access(COUNTER, 0, dense_strides(source.shape)))
            if node.size != source.size or seen.strides != dense_strides(node.shape):
                break
        node = source
    return node


def home_of(result: Node) -> tuple[Node, Shape]:
    """The node to write into a result's memory, and the strides that put the result in C order."""
    node = storage_of(result)
    if node.kind == "view" and (inverse := node.detail.inverse(node.args[0].shape)):
        _, offset, strides = inverse.apply(Access(COUNTER, 0, dense_strides(node.shape)))
        if not offset:
            return node.args[0], strides
    return node, dense_strides(node.shape)


class Factor(NamedTuple):
    labels: Shape
    strides: Shape


def rows_and_columns(
    left: Factor, right: Factor, out: Shape, sizes: Mapping[int, int], wish: Shape | None
) -> tuple[list[int], list[int]]:
    """The labels of a product's result, slowest first. Vectors run along the columns.

    These belong to one factor alone. They are the last of `out`, unless they are few, or unless the
    strides that are wished for make others last, and those are as quick to read.
    """

    def own(label: int) -> Factor | None:
        factors = [factor for factor in (left, right) if label in factor.labels]
        return factors[0] if len(factors) == 1 and sizes[label] > 1 else None

    def last_run(labels: Sequence[int]) -> list[int]:
        owned = list(filter(own, labels))
        start = max(i for i, label in enumerate(owned) if own(label) is not own(owned[-1]))
        return owned[start + 1 :]

    def width(columns: list[int]) -> int:
        return prod(sizes[label] for label in columns)

    def contiguous(columns: list[int]) -> bool:
        strides = dict(zip(*own(columns[0]) or (), strict=True))
        return tuple(map(strides.get, columns)) == dense_strides(tuple(sizes[n] for n in columns))

    order = list(out)
    if wish:
        wished = sorted(out, key=lambda label: -wish[out.index(label)])
        order = wished if contiguous(last_run(wished)) else order
    columns = last_run(order)
    others = last_run(sorted(order, key=lambda label: own(label) is not own(columns[0])))
    if (width(columns) <= FEW_COLUMNS and width(others) > 2 * FEW_COLUMNS) or (
        width(columns) < VECTOR and width(others) >= LARGE_LOOP // VECTOR and contiguous(others)
    ):
        columns = others
    return [label for label in order if label not in columns], columns
