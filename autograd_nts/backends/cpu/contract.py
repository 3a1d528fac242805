"""Cuts a product among threads and into blocks for the caches, and picks its tiles."""

from __future__ import annotations

from itertools import cycle
from math import prod

from ...ir.steps import Access, Contract, dense_strides, sum_loop
from . import loops
from .calls import Call, Workspace, shares
from .machine import host
from .tiles import Form, kernel_of

BLOCK_BYTES = 192 * 1024  # of `left`, which stays in the second-level cache while panels pass
PRODUCTS_PER_THREAD = 100_000
MANY_PANELS = 24  # among so many, one that is partly empty matters little


def _table(step: Contract, access: Access, role: str, workspace: Workspace) -> int:
    """The address of an operand's offsets in bytes, for each index in one role."""
    lengths, strides = step.along(access, role)
    return workspace.table(lengths, tuple(n * access.buffer.dtype.itemsize for n in strides))


def _even(length: int, most: int, unit: int) -> int:
    """The size, a multiple of `unit`, of the fewest equal blocks of about `most` or less."""
    blocks = -(-length // most)
    return -(-length // (blocks * unit)) * unit


def _spans(step: Contract, rows: int, columns: int) -> list[tuple[Form, range]]:
    """The columns that the widest tiles cover, and those that are left for narrower ones."""
    dtype, widest = step.out.buffer.dtype, host().registers // 8
    packing = next((role for role in "nk" if step.along(step.right, role)[1] == (1,)), "")
    lanes = host().vector_bytes // dtype.itemsize
    needed = -(-columns // lanes)
    whole, rest = divmod(needed, widest)
    # With few rows, the columns may be the batch, which should not pick the kernel.
    if not rest or (rows <= 4 and needed > 1) or whole >= MANY_PANELS:
        return [(Form(dtype, widest, packing), range(columns))]
    edge = whole * widest * lanes
    spans = [(Form(dtype, widest, packing), range(edge))] if whole else []
    return [*spans, (Form(dtype, rest, packing), range(edge, columns))]


def _cut(sizes: dict[str, int], threads: int, width: int) -> str:
    """The role to cut among the threads: the one that repeats or adds the least work."""
    batches, rows, columns, depth = (sizes[role] for role in "bmnk")

    def time(role: str) -> float:
        pieces = shares(sizes[role], threads, {"m": 2, "n": width}.get(role, 1))
        longest = max(length for _, length in pieces) / sizes[role]
        # In products: each thread packs all of `right`, or reads all of `left` from another core's
        # cache and leaves parts of rows in its own, or stores a partial result.
        extra = {
            "m": 6 * depth * columns,
            "n": 6 * rows * depth + 8 * rows * columns,
            "k": 48 * rows * columns,
        }
        meeting = 3e4 if role == "k" else 0
        return batches * (longest * rows * columns * depth + extra.get(role, 0)) + meeting

    return min("bmnk", key=time)


def calls(step: Contract, workspace: Workspace) -> list[Call]:
    """Cut the product among the threads. Partial sums over the depth are added by a loop."""
    sizes = {role: prod(step.along(step.out, role)[0]) for role in "bmnk"}
    spans = _spans(step, sizes["m"], sizes["n"])
    width = spans[0][0].width
    products = prod(sizes.values()) // sizes["n"] * max(sizes["n"], width)
    threads = min(workspace.threads, products // PRODUCTS_PER_THREAD)
    cut = _cut(sizes, threads, width) if threads > 1 else "b"
    outs, finish = [step.out], []
    if cut == "k" and (count := min(threads, sizes["k"])) > 1:
        shape = step.out_shape
        memory = workspace.scratch(step.out.buffer.dtype, count * prod(shape))
        outs = [Access(memory.buffer, n * prod(shape), dense_strides(shape)) for n in range(count)]
        finish = loops.calls(sum_loop(outs, shape, step.out), workspace)
    found = []
    for form, columns in spans:
        role = "m" if cut == "n" and len(columns) <= form.width else cut
        whole = {**{each: range(n) for each, n in sizes.items()}, "n": columns}
        pieces = shares(len(whole[role]), threads, {"m": 2, "n": width}.get(role, 1))
        tasks = [
            _task(step, form, {**whole, role: whole[role][start:][:length]}, out, workspace)
            for (start, length), out in zip(pieces, cycle(outs), strict=False)
        ]
        found.append(Call(kernel_of(form), tasks))
    return found + finish


def _task(
    step: Contract, form: Form, part: dict[str, range], out: Access, workspace: Workspace
) -> list[int]:
    """The kernel's parameters for a range of each role."""
    addend, column = step.addend or out, part["n"].start
    depth = _even(len(part["k"]), form.depth, form.lanes)
    most_rows = max(48, BLOCK_BYTES // (depth * form.dtype.itemsize))
    task = [*map(len, part.values()), _even(len(part["m"]), most_rows, form.heights[0]), depth]
    task.append(step.addend is not None and not part["k"].start)
    task.append(_unpacked_stride(step, form, len(part["m"])))
    task += [*workspace.pointer(step.left), *workspace.pointer(step.right)]
    task += [*workspace.pointer(out, column), *workspace.pointer(addend, column)]
    tables = [(each, "b") for each in (step.left, step.right, out, addend)]
    tables += [(each, "m") for each in (step.left, out, addend)]
    tables += [(step.left, "k"), (step.right, "k"), (step.right, "n")]
    for access, role in tables:
        task += [0, _table(step, access, role, workspace) + 8 * part[role].start]
    return task


def _unpacked_stride(step: Contract, form: Form, rows: int) -> int:
    """The bytes between the rows of `right` if tiles should read it where it lies, or else 0."""
    strides = step.along(step.right, "k")[1]
    if form.packing != "n" or len(strides) != 1:
        return 0
    stride = strides[0] * form.dtype.itemsize
    # Rows that lie a large power of two apart would push each other out of the cache.
    most_tiles = 2 if stride % 512 == 0 else 12
    is_panel = stride == form.width * form.dtype.itemsize
    return stride if is_panel or rows <= most_tiles * form.heights[0] else 0
