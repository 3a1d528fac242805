"""Sums of products: `einsum`, and the functions that are cases of it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import reduce
from string import ascii_lowercase, ascii_uppercase
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ...core.tensor import Tensor, as_tensor
from ...ir.windows import Window
from ...names.opcodes import OpCode
from ..arguments import ArrayLike, axes_of, integers
from ..complex.parts import conjugated
from ..creation import asarray, astype, common_dtype
from ..declaration import declare
from ..primitives import Shape, arrange, contract, regroup, view
from ..publishing import public
from ..reduce.basic import reduced
from ..shape.reshape import flatten, moveaxis, stack
from ..shape.views import viewed

__all__ = [
    "cross", "dot", "einsum", "inner", "kron", "matvec", "outer", "tensordot", "vdot", "vecdot",
    "vecmat",
]  # fmt: skip

LETTERS = ascii_uppercase + ascii_lowercase
_TERM = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")


class Factor(NamedTuple):
    """An operand, with a label for each axis."""

    tensor: Tensor
    labels: Shape


def _plain(factor: Factor, sizes: dict[int, int], needed: set[int]) -> Factor:
    """The factor with each label once, less those that it only broadcasts or that nothing needs."""
    x, labels = factor
    own = [*dict.fromkeys(n for n, size in zip(labels, x.shape, strict=True) if size == sizes[n])]
    moves = [tuple((axis, 1) for axis, n in enumerate(labels) if n == label) for label in own]
    x = view(x, **Window.of([sizes[n] for n in own], [0] * x.ndim, moves)._asdict())
    x = reduced(x, "add", [axis for axis, n in enumerate(own) if n not in needed], False)
    return Factor(x, tuple(n for n in own if n in needed))


def _sizes(factors: Sequence[Factor]) -> dict[int, int]:
    sizes: dict[int, int] = {}
    for x, labels in factors:
        own: dict[int, int] = {}
        for label, size in zip(labels, x.shape, strict=True):
            if own.setdefault(label, size) != size:
                raise ValueError(f"a diagonal needs axes of one length: {own[label]} != {size}")
            if sizes.get(label, 1) == 1:
                sizes[label] = size
            elif size not in (1, sizes[label]):
                raise ValueError(f"axes that are paired differ in length: {sizes[label]} != {size}")
    return sizes


def _path(factors: Sequence[Factor], out: Shape, sizes: dict[int, int]) -> Sequence[Shape]:
    """For each turn, the places of the factors to multiply. Their product goes to the end."""
    if len(factors) < 3:
        return [tuple(range(len(factors)))]
    from opt_einsum.paths import auto

    return auto([frozenset(x.labels) for x in factors], frozenset(out), sizes)


def contracted(factors: Sequence[Factor], out: Shape) -> Tensor:
    """The product of all factors, summed over each label that is not in `out`.

    It goes pair by pair, in the order that takes the fewest multiplications.
    """
    sizes, dtype = _sizes(factors), common_dtype(x for x, _ in factors)
    uses = Counter(out)
    for x, labels in factors:
        uses.update({n for n, size in zip(labels, x.shape, strict=True) if size == sizes[n]})
    shared = {label for label, count in uses.items() if count > 1}
    left = [_plain(Factor(astype(x, dtype), labels), sizes, shared) for x, labels in factors]

    def times(a: Factor, b: Factor) -> Factor:
        inside = Counter(a.labels + b.labels)
        kept = tuple(label for label, count in inside.items() if uses[label] > count)
        labels = out if set(kept) == set(out) else kept
        uses.subtract(inside)
        uses.update(labels)
        return Factor(contract(a.tensor, b.tensor, labels=(a.labels, b.labels, labels)), labels)

    for places in _path(left, out, sizes):
        taken = [left.pop(n) for n in sorted(places, reverse=True)]
        left.append(reduce(times, taken[::-1]))
    return arrange(left[0].tensor, [*map(left[0].labels.index, out)])


def _labels(term: str, ndim: int | None, batch: int = 0) -> Shape:
    """A letter's label is its code. Those of an ellipsis count back from −1, so they broadcast."""
    if not (parts := _TERM.fullmatch(term)):
        raise ValueError(f"the subscripts {term!r} may hold only letters and one '...'")
    first, dots, last = parts.groups("")
    spare = batch if ndim is None else ndim - len(first + last)
    if spare < 0 or (spare and not dots):
        wanted = "the axes of '...'" if ndim is None else f"a tensor with {ndim} axes"
        raise ValueError(f"the subscripts {term!r} do not fit {wanted}")
    return (*map(ord, first), *range(-spare, 0), *map(ord, last))


@declare("einsum", OpCode.MATH_EINSUM)
def _einsum(*operands: Tensor, equation: str) -> Tensor:
    inputs, arrow, output = equation.partition("->")
    if len(terms := inputs.split(",")) != len(operands):
        raise ValueError(f"{equation!r} names {len(terms)} operands, not {len(operands)}")
    factors = [Factor(x, _labels(term, x.ndim)) for x, term in zip(operands, terms, strict=True)]
    counts = Counter(label for _, labels in factors for label in labels)
    if not arrow:
        output = "..." + "".join(sorted(chr(n) for n in counts if n > 0 and counts[n] == 1))
    out = _labels(output, None, -min([0, *counts]))
    if len(set(out)) < len(out) or not set(out) <= counts.keys():
        raise ValueError(
            f"each letter of the result {output!r} must be an operand's, and stand once"
        )
    return contracted(factors, out)


def _only_moves(equation: str) -> bool:
    """Whether the equation of one operand sums over nothing."""
    term, arrow, output = equation.replace(".", "").partition("->")
    return len(set(term)) == len(output if arrow else term)


def _rearranged(twin: np.ndarray, equation: str) -> np.ndarray:
    return np.einsum(equation, twin)


def _spelled(sublist: Iterable[Any]) -> str:
    labels = [*sublist]
    if not all(n is ... or 0 <= n < len(LETTERS) for n in labels):
        raise ValueError(f"the labels {labels} must be from 0 to {len(LETTERS) - 1}")
    return "".join("..." if n is ... else LETTERS[n] for n in labels)


@public
def einsum(*args: Any, dtype: DTypeLike | None = None, optimize: Any = True) -> Tensor:
    """Einstein's sum, in either of NumPy's notations. It chooses the order of the products."""
    if args and isinstance(args[0], str):
        equation, operands = args[0].replace(" ", ""), args[1:]
    else:
        equation, operands = ",".join(map(_spelled, args[1::2])), args[:-1:2]
        if len(args) % 2:
            equation += f"->{_spelled(args[-1])}"
    operands = operands if dtype is None else tuple(asarray(x, dtype) for x in operands)
    result = _einsum(*operands, equation=equation)
    if len(operands) == 1 and dtype is None and result.ndim and _only_moves(equation):
        return viewed(result, operands[0], _rearranged, equation)
    return result


def _paired(x: Tensor, y: Tensor, first: Shape, second: Shape) -> Tensor:
    """The sum of products over the axes `first` of `x` and `second` of `y`."""
    first, second = axes_of(first, x.ndim), axes_of(second, y.ndim)
    if (ours := [x.shape[n] for n in first]) != (theirs := [y.shape[n] for n in second]):
        lengths = " != ".join(str(each[0] if len(each) == 1 else each) for each in (ours, theirs))
        raise ValueError(f"cannot multiply {x.shape} by {y.shape}: {lengths}")
    left = tuple(range(x.ndim))
    right = tuple(first[second.index(n)] if n in second else x.ndim + n for n in range(y.ndim))
    out = tuple(label for label in left + right if label not in first)
    return contracted([Factor(x, left), Factor(y, right)], out)


_tensordot = declare("tensordot", OpCode.MATH_TENSORDOT)(_paired)


@public
def tensordot(x: ArrayLike, y: ArrayLike, axes: Any = 2) -> Tensor:
    """Sums products over the last `axes` of `x` and the first of `y`, or over two lists of axes."""
    if not isinstance(axes, Iterable):
        axes = range(-axes, 0), range(axes)
    first, second = map(integers, axes)
    return _tensordot(x, y, first=first, second=second)


@declare("dot", OpCode.MATH_DOT)
def _dot(x: Tensor, y: Tensor) -> Tensor:
    return _paired(x, y, (-1,), (max(y.ndim - 2, 0),)) if x.ndim and y.ndim else x * y


@public
def dot(x: ArrayLike, y: ArrayLike) -> Tensor:
    """Sums products over the last axis of `x` and the last but one of `y`, or its only one."""
    return _dot(x, y)


@public
def inner(x: ArrayLike, y: ArrayLike, /) -> Tensor:
    """Sums products over the last axes of both."""
    x, y = as_tensor(x), as_tensor(y)
    return tensordot(x, y, (-1, -1)) if x.ndim and y.ndim else x * y


@public
def vdot(x: ArrayLike, y: ArrayLike, /) -> Tensor:
    """The dot product of all elements, each in a row. Those of `x` are conjugated."""
    return dot(conjugated(flatten(x)), flatten(y))


@declare("outer", OpCode.MATH_OUTER)
def _outer(x: Tensor, y: Tensor) -> Tensor:
    return regroup(x, shape=(x.size, 1)) * flatten(y)


@public
def outer(x: ArrayLike, y: ArrayLike) -> Tensor:
    """The matrix of each element of `x` times each element of `y`."""
    return _outer(x, y)


@public
def vecdot(x: ArrayLike, y: ArrayLike, /, *, axis: int = -1) -> Tensor:
    """Dot products of the vectors along `axis`. The other axes broadcast."""
    x, y = (as_tensor(z) if axis == -1 else moveaxis(z, axis, -1) for z in (x, y))
    if x.shape[-1:] != y.shape[-1:]:
        raise ValueError(f"the vectors of {x.shape} and {y.shape} differ in length")
    return einsum("...i,...i->...", conjugated(x), y)


@public
def matvec(matrices: ArrayLike, vectors: ArrayLike, /) -> Tensor:
    """Each matrix times its vector. The other axes broadcast."""
    return (as_tensor(matrices) @ as_tensor(vectors)[..., None])[..., 0]


@public
def vecmat(vectors: ArrayLike, matrices: ArrayLike, /) -> Tensor:
    """Each vector times its matrix. The other axes broadcast."""
    return (conjugated(vectors)[..., None, :] @ as_tensor(matrices))[..., 0, :]


@declare("kron", OpCode.MATH_KRON)
def _kron(x: Tensor, y: Tensor) -> Tensor:
    ndim = max(x.ndim, y.ndim)
    blocks, block = ((1,) * (ndim - z.ndim) + z.shape for z in (x, y))
    x = regroup(x, shape=tuple(n for length in blocks for n in (length, 1)))
    y = regroup(y, shape=tuple(n for length in block for n in (1, length)))
    return regroup(x * y, shape=tuple(m * n for m, n in zip(blocks, block, strict=True)))


@public
def kron(x: ArrayLike, y: ArrayLike) -> Tensor:
    """The Kronecker product: a block of `y` times each element of `x`."""
    return _kron(x, y)


@declare("cross", OpCode.MATH_CROSS)
def _cross(x: Tensor, y: Tensor, axes: Shape) -> Tensor:
    x, y = moveaxis(x, axes[0], 0), moveaxis(y, axes[1], 0)
    if not {len(x), len(y)} <= {2, 3}:
        raise ValueError(f"needs vectors of 2 or 3 elements, not {len(x)} and {len(y)}")
    a: list[Any] = [*x, 0]
    b: list[Any] = [*y, 0]
    parts = [a[i] * b[j] - a[j] * b[i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return parts[2] if len(x) == len(y) == 2 else stack(parts, axes[2])


@public
def cross(
    x: ArrayLike,
    y: ArrayLike,
    axisa: int = -1,
    axisb: int = -1,
    axisc: int = -1,
    axis: int | None = None,
) -> Tensor:
    """Cross products of the vectors along an axis of each. Two plane vectors give a number."""
    return _cross(x, y, axes=(axisa, axisb, axisc) if axis is None else (axis,) * 3)
