"""Fused elementwise loops and reductions.

The body is compiled in, with the number of axes and which operands move together along which.
Lengths, strides and the division of the work among threads are in the table.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from ...ir.steps import (
    COUNTER,
    Access,
    Loop,
    Scalar,
    Shape,
    dense_strides,
    identity,
    merge_axes,
    pieces,
    total_loop,
)
from .launches import Geometry, Kernel, Launch, Workspace, Writer
from .scalars import (
    accumulate,
    expression,
    instruction,
    literal,
    loaded,
    register_type,
    stored,
    stored_type,
)

WARP = 32
ITEMS_PER_THREAD = 8  # a reduction is not spread more thinly


class Form(NamedTuple):
    """All that is compiled into a loop's kernel. A walk is a set of strides that operands share."""

    operands: tuple[tuple[np.dtype | None, int], ...]  # dtype (a counter has none) and walk
    walks: tuple[tuple[int, ...], ...]  # the axes along which each moves
    body: tuple[Scalar, ...]
    stores: tuple[tuple[int, str | None], ...]  # of the last operands
    kept: int  # so many axes come first
    reduced: int


def _coordinates(index: str, axes: range) -> Iterator[str]:
    """Splits a flat index. The slowest axis takes what is left, so one axis needs no division."""
    for axis in reversed(axes[1:]):
        yield f"q{axis} = divide({index}, length{axis})"
        yield f"i{axis} = {index} - q{axis} * length{axis}"
        index = f"q{axis}"
    if axes:
        yield f"i{axes[0]} = {index}"


def _offset(form: Form, walk: int) -> str:
    return " + ".join(f"i{axis} * stride{walk}_{axis}" for axis in form.walks[walk]) or "0"


def _body(form: Form, writer: Writer) -> Iterator[str]:
    """One index: every line, and the stores that are not reductions."""
    first_store = len(form.operands) - len(form.stores)
    yield from (f"at{walk} = {_offset(form, walk)}" for walk in range(len(form.walks)))
    for n, line in enumerate(form.body):
        if line.name != "load":
            yield f"v{n} = {expression(line, form.body, writer)}"
            continue
        dtype, walk = form.operands[i := line.detail]
        yield f"v{n} = " + (
            f"p{i} + at{walk}" if dtype is None else loaded(f"p{i}[at{walk}]", dtype)
        )
    for i, (n, combine) in enumerate(form.stores, first_store):
        dtype, walk = form.operands[i]
        if dtype is not None and not combine:
            yield f"p{i}[at{walk}] = {stored(f'v{n}', dtype)}"


def _reduce(form: Form, writer: Writer) -> None:
    """`lanes` threads of a block, `gap` apart, share each result. So may `parts` blocks."""
    threads, first_store = writer.threads, len(form.operands) - len(form.stores)
    totals = [
        (i, n, combine, register_type(form.body[n].dtype))
        for i, (n, combine) in enumerate(form.stores, first_store)
        if combine
    ]
    writer.numbers("depth", "lanes", "gap", "parts", "tasks")
    for i, *_, dtype in totals:
        writer.add(f"shared{i} = cuda.shared.array({threads}, {stored_type(dtype)})")
    writer.add("""
        row = divide(thread, gap)
        bundle = divide(row, lanes)
        lane = row - bundle * lanes
        task = int64(cuda.blockIdx.x)
        while task < tasks:
    """)
    writer.add(f"""
        group = divide(task, parts)
        part = task - group * parts
        item = group * divide({threads}, lanes) + thread - (row - bundle) * gap
        step = select(item < count, part * lanes + lane, depth)
    """, 1)  # fmt: skip
    writer.add(_coordinates("item", range(form.kept)), 1)
    for i, _, combine, dtype in totals:
        writer.add(f"total{i} = {literal(identity(combine, dtype), dtype)}", 1)
        writer.add(f"excess{i} = float32(0)", 1)
    writer.add("while step < depth:", 1)
    writer.add(_coordinates("step", range(form.kept, form.kept + form.reduced)), 2)
    writer.add(_body(form, writer), 2)
    for i, n, combine, dtype in totals:
        writer.add(accumulate(i, f"v{n}", combine, dtype), 2)
    writer.add("step += parts * lanes", 2)
    # Each round, the upper half of the lanes hands over. No place is written twice in one task.
    writer.add(
        ["half = lanes >> 1", "while half > 0:", "    if (lane >= half) & (lane < 2 * half):"], 1
    )
    writer.add((f"shared{i}[thread] = {stored(f'total{i}', dtype)}" for i, *_, dtype in totals), 3)
    writer.add(["cuda.syncthreads()", "if lane < half:"], 2)
    for i, _, combine, dtype in totals:
        writer.add(f"other{i} = {loaded(f'shared{i}[thread + half * gap]', dtype)}", 3)
        writer.add(f"total{i} = {instruction(combine, dtype, f'total{i}', f'other{i}')}", 3)
    writer.add("half >>= 1", 2)
    writer.add(["cuda.syncthreads()", "if (lane == 0) & (item < count):"], 1)
    for i, *_ in totals:
        target, walk = form.operands[i]
        assert target is not None
        writer.add(f"p{i}[part * count + {_offset(form, walk)}] = {stored(f'total{i}', target)}", 2)
    writer.add("task += int64(cuda.gridDim.x)", 1)


@lru_cache(4096)
def _kernel(form: Form, threads: int) -> Kernel:
    writer = Writer(threads)
    writer.numbers("count", *(f"length{axis}" for axis in range(form.kept + form.reduced)))
    writer.numbers(*(f"stride{n}_{axis}" for n, walk in enumerate(form.walks) for axis in walk))
    for i, (dtype, _) in enumerate(form.operands):
        if dtype is None:
            writer.numbers(f"p{i}")
        else:
            writer.pointer(f"p{i}", stored_type(dtype))
    if any(combine for _, combine in form.stores):
        _reduce(form, writer)
    else:
        writer.for_each("count", [*_coordinates("item", range(form.kept)), *_body(form, writer)])
    return writer.kernel()


def _sharing(count: int, depth: int, across: bool, geometry: Geometry) -> tuple[int, int, int]:
    """`lanes`, `gap` and `parts`, such that neighbouring threads read neighbouring elements."""
    threads, blocks = geometry

    def covering(n: int) -> int:
        return min(threads, 1 << (n - 1).bit_length())

    wanted = min(pieces(threads * blocks, count), pieces(depth, min(ITEMS_PER_THREAD, threads)))
    if across:
        lanes = covering(max(wanted, min(depth, WARP)))
    else:
        lanes = min(covering(wanted), threads // covering(min(count, WARP)))
    return lanes, 1 if across else threads // lanes, max(1, wanted // lanes)


def total_of_parts(parts: Access, number: int, out: Access, shape: Shape, combine: str) -> Loop:
    """The loop that combines `number` gapless arrays of `shape`, which lie one after another."""
    source = parts._replace(strides=(prod(shape), *dense_strides(shape)))
    return total_loop(source, (number, *shape), out, combine)


def _merged(
    step: Loop, accesses: Sequence[Access], axes: Sequence[int]
) -> tuple[Shape, list[Shape]]:
    strides = [tuple(each.strides[axis] for axis in axes) for each in accesses]
    return merge_axes(tuple(step.shape[axis] for axis in axes), strides)


def launches(step: Loop, workspace: Workspace, split: bool = True) -> list[Launch]:
    """The loop's kernel and, where blocks have shared a result, those that combine their parts."""
    geometry, accesses = workspace.geometry, [*step.reads, *step.writes]
    axes = [axis for axis, length in enumerate(step.shape) if length > 1]
    kept, outer = _merged(step, accesses, [axis for axis in axes if axis not in step.reduced])
    reduced, inner = _merged(step, accesses, [axis for axis in axes if axis in step.reduced])
    count, depth, after = prod(kept), prod(reduced), []
    blocks, sharing = geometry.blocks_for(count), []
    if any(store.combine for store in step.stores):
        lanes, gap, parts = _sharing(
            count, depth, bool(axes) and axes[-1] in step.reduced, geometry
        )
        parts = parts if split else 1
        tasks = pieces(count, geometry.threads // lanes) * parts
        blocks, sharing = min(tasks, geometry.blocks), [depth, lanes, gap, parts, tasks]
        for i, (out, _, combine) in enumerate(step.stores, len(step.loads)):
            if combine and parts > 1:
                accesses[i] = workspace.scratch(register_type(out.buffer.dtype), parts * count)
                final = total_of_parts(
                    accesses[i], parts, out._replace(strides=outer[i]), kept, combine
                )
                after += launches(final, workspace, split=False)
                outer[i] = dense_strides(kept)
    strides = [(*a, *b) for a, b in zip(outer, inner, strict=True)]
    walks = list(dict.fromkeys(strides))
    form = Form(
        tuple(
            (None if access.buffer is COUNTER else access.buffer.dtype, walks.index(walk))
            for access, walk in zip(accesses, strides, strict=True)
        ),
        tuple(tuple(axis for axis, stride in enumerate(walk) if stride) for walk in walks),
        step.body,
        tuple(store[1:] for store in step.stores),
        len(kept),
        len(reduced),
    )
    table = [count, *kept, *reduced, *(stride for walk in walks for stride in walk if stride)]
    for access in accesses:
        table += [access.offset] if access.buffer is COUNTER else workspace.pointers(access)
    return [Launch(_kernel(form, geometry.threads), blocks, table + sharing), *after]
