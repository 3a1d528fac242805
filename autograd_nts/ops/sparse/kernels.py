"""The operators behind sparse matrices. Their operands are dense: coordinates and values."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from math import prod
from typing import Any

import numpy as np

from ...core.expansion import Specs, Wanted, traced
from ...core.lower import Lowered, Lowering, Roles
from ...core.program import NO_ATTRS, Attrs, Program
from ...core.tensor import Tensor
from ...ir.nodes import Builder, Node
from ...ir.zeros import Care, Role
from ...names.opcodes import OpCode
from ..checks import in_range
from ..complex.parts import takes_complex
from ..creation import astype, zeros
from ..declaration import declare
from ..primitives import Shape, broadcast, gather, iota, mixed, reduce, regroup, scatter
from ..shape.reshape import concatenate
from . import native

# A product goes through the stored values in parts, so that it holds few of their rows at a time.
SMALLEST_PART, MOST_PARTS = 2**18, 32
LEAST_FOR_LOOP = 2**13  # multiplications; fewer do not pay for a step that goes through Python


def _checked(index: Tensor, length: int) -> Tensor:
    """Patterns are valid, but an edited graph can give these operators any integers."""
    return in_range(index, low=0, high=length, message=f"index {{}} is not in range({length})")


def _parts(indices: Tensor, shape: Shape, width: int) -> Iterator[tuple[slice, Tensor, Tensor]]:
    """For each part: its slice of the values, their rows and their columns."""
    count = indices.shape[1]
    step = max(-(-SMALLEST_PART // max(width, 1)), -(-count // MOST_PARTS))
    for start in range(0, max(count, 1), step):
        part = slice(start, start + step)
        yield part, _checked(indices[0, part], shape[0]), _checked(indices[1, part], shape[1])


def as_program(specs: Specs, composed: Any, of: Any, **_: Any) -> Program:
    """What `sparse_loop` computes, in other operators."""
    return traced(partial(composed, **of), specs)[0]


def _lower_either(
    lowering: Lowering, specs: Specs, nodes: Any, roles: Roles, _: Wanted, **settings: Any
) -> Lowered:
    if lowering.rolls and lowering.care is Care.PLAIN:  # which holds only for a plan on the CPU
        role = Role.DERIVATIVE if Role.DERIVATIVE in roles else None
        return [_call(lowering.builder, *nodes, **settings)], (role,)
    return lowering.program(as_program(specs, **settings), nodes, roles)


def _call(builder: Builder, *nodes: Node, loop: Any, of: Attrs, shape: Shape, **_: Any) -> Node:
    return builder.host(_bound(loop, **of), nodes, (shape, nodes[-1].dtype))[0]


_bound = lru_cache(256)(partial)  # equal calls are merged if their function is one object
_on_host = declare(
    "sparse_loop",
    OpCode.MATH_SPARSEMUL,
    lower=_call,
    control=_lower_either,
    doc="The host's `loop`. Where zeros need care, and in an exported file, `composed` stands in.",
)


def _suits_a_loop(indices: Tensor, a: Tensor, b: Tensor) -> bool:
    work = indices.shape[-1] * prod(b.shape[1:])
    on_cpu = all(x.device == "cpu" and x.size for x in (indices, a, b))
    return (
        indices.dtype == np.int32
        and on_cpu
        and work >= LEAST_FOR_LOOP
        and a.dtype == b.dtype in ("f4", "f8")
    )


def _block_diagonal(
    batched: Sequence[bool], operands: Sequence[Tensor], shape: Shape
) -> tuple[int, list[Tensor]]:
    """The size of a batch of matrices, and the operands for one matrix that has them as blocks."""
    size, pairs = len(operands[batched.index(True)]), zip(operands, batched, strict=True)
    indices, *rest = (x if flag else broadcast(x, (size, *x.shape)) for x, flag in pairs)
    blocks = iota(length=size)[:, None]
    moved = [(_checked(indices[:, i], n) + n * blocks).reshape(1, -1) for i, n in enumerate(shape)]
    return size, [concatenate(moved), *(x.reshape(size * x.shape[1], *x.shape[2:]) for x in rest)]


def _matmul_rule(
    indices: Tensor, values: Tensor, x: Tensor, dy: Tensor, rows: int, transposed: bool
) -> Any:
    dvalues = sampled_matmul(indices, x, dy) if transposed else sampled_matmul(indices, dy, x)
    return None, dvalues, sparse_matmul(indices, values, dy, rows=len(x), transposed=not transposed)


@mixed
def _matmul_batch(
    batched: Sequence[bool], *operands: Tensor, rows: int, transposed: bool
) -> Tensor:
    depth, *others = operands[2].shape[batched[2] :]
    if any(batched[:2]):
        size, blocks = _block_diagonal(batched, operands, (rows, depth)[:: 1 - 2 * transposed])
        y = sparse_matmul(*blocks, rows=size * rows, transposed=transposed)
        return y.reshape(size, rows, *others)
    size = len(operands[2])
    columns = operands[2].swapaxes(0, 1).reshape(depth, size * prod(others))
    y = sparse_matmul(*operands[:2], columns, rows=rows, transposed=transposed)
    return y.reshape(rows, size, *others).swapaxes(0, 1)


def _composed_matmul(
    indices: Tensor, values: Tensor, x: Tensor, rows: int, transposed: bool
) -> Tensor:
    dtype, others = np.promote_types(values.dtype, x.dtype), x.shape[1:]
    total = zeros((rows, *others), "f4" if dtype == np.float16 else dtype)
    x, shape = astype(x, total.dtype), (len(x), rows) if transposed else (rows, len(x))
    for part, first, second in _parts(indices, shape, prod(others)):
        target, source = (second, first) if transposed else (first, second)
        terms = values[part, *[None] * len(others)] * gather(x, source)
        total = scatter(total, target, terms, add=True)
    return astype(total, dtype)


@declare("sparse_matmul", OpCode.MATH_SPARSEMUL, rule=_matmul_rule, batch=_matmul_batch)
def sparse_matmul(
    indices: Tensor, values: Tensor, x: Tensor, rows: int, transposed: bool
) -> Tensor:
    """A sparse matrix, or its transpose, times the vector or matrix `x`. It gives `rows` rows."""
    of, shape = Attrs({"rows": rows, "transposed": bool(transposed)}), (rows, *x.shape[1:])
    if (
        rows > 0
        and indices.shape == (2, len(values)) == (2, values.size)
        and _suits_a_loop(indices, values, x)
    ):
        ways = {"loop": native.product, "composed": _composed_matmul}
        return _on_host(indices, values, x, **ways, of=of, shape=shape)
    return _composed_matmul(indices, values, x, **of)


def _sampled_rule(indices: Tensor, a: Tensor, b: Tensor, dy: Tensor) -> Any:
    da = sparse_matmul(indices, dy, b, rows=len(a), transposed=False)
    return None, da, sparse_matmul(indices, dy, a, rows=len(b), transposed=True)


@mixed
def _sampled_batch(batched: Sequence[bool], *operands: Tensor) -> Tensor:
    shape = tuple(x.shape[flag] for x, flag in zip(operands[1:], batched[1:], strict=True))
    size, blocks = _block_diagonal(batched, operands, shape)
    return sampled_matmul(*blocks).reshape(size, operands[0].shape[-1])


def _composed_samples(indices: Tensor, a: Tensor, b: Tensor) -> Tensor:
    sums = [
        reduce(gather(a, rows) * gather(b, columns), combine="add", axes=(1,)[: a.ndim - 1])
        for _, rows, columns in _parts(indices, (len(a), len(b)), prod(a.shape[1:]))
    ]
    return concatenate(sums).reshape(indices.shape[1])


@declare("sampled_matmul", OpCode.MATH_SPARSEMUL, rule=_sampled_rule, batch=_sampled_batch)
def sampled_matmul(indices: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """The elements of `a @ b.T` at `indices`. Vectors count as single columns."""
    single = a.size == len(a) and b.size == len(b) and indices.shape[:-1] == (2,)
    if single and _suits_a_loop(indices, a, b):
        ways = {"loop": native.samples, "composed": _composed_samples}
        return _on_host(indices, a, b, **ways, of=NO_ATTRS, shape=indices.shape[1:])
    return _composed_samples(indices, a, b)


def _composed_take(places: Tensor, values: Tensor) -> Tensor:
    return gather(values, _checked(places, len(values)))


@declare(
    "sparse_take",
    OpCode.MOVEMENT_GATHER,
    rule=lambda places, values, dy: (None, segment_sum(places, dy, length=len(values))),
    batch=lambda places, values: values[iota(length=len(values))[:, None], places],
    linear=True,
)
def take(places: Tensor, values: Tensor) -> Tensor:
    """The elements of the vector `values` at `places`."""
    if places.ndim == values.ndim == 1 and _suits_a_loop(places, values, values):
        ways = {"loop": native.taken, "composed": _composed_take}
        return _on_host(places, values, **ways, of=NO_ATTRS, shape=places.shape)
    return _composed_take(places, values)


@declare("segment_sum", OpCode.REDUCE_REDUCESUM, linear=True)
def segment_sum(places: Tensor, values: Tensor, length: int) -> Tensor:
    """For each of `length` places, the sum of the values that name it."""
    total = zeros(length, np.promote_types(values.dtype, float if values.spec.floating else bool))
    return astype(scatter(total, _checked(places, length), values, add=True), values.dtype)


@declare("sparse_to_dense", OpCode.GETANDSET_TODENSE, linear=True)
def sparse_to_dense(indices: Tensor, values: Tensor, shape: Shape) -> Tensor:
    flat = zeros(shape, values.dtype).flatten()
    places = _checked(indices[0], shape[0]) * shape[1] + _checked(indices[1], shape[1])
    return regroup(scatter(flat, places, values, add=True), shape=shape)


@declare("sparse_sample", OpCode.GETANDSET_TOSPARSE, linear=True)
def sample(indices: Tensor, x: Tensor) -> Tensor:
    """The elements of the matrix `x` at `indices`. An axis of length 1 is broadcast."""
    rows, columns = (0 if n == 1 else indices[axis] for axis, n in enumerate(x.shape))
    return x[rows, columns]


for _operator in (sparse_matmul, sampled_matmul, take, segment_sum, sparse_to_dense, sample):
    takes_complex(_operator)
