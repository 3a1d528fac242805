"""The CPU's large sorts, by NumPy's vectorised routines. Small ones stay native, in `rows.py`."""

from __future__ import annotations

from functools import partial
from math import prod

import numpy as np

from ..ir.steps import Host, Routine, Shape, Step

MOST_NATIVE = 256  # elements; sorting so many takes as long as a call of Python does
FEW = 2048  # elements, for which NumPy's stable sort is quicker than the passes of `stable_order`


def _keys(x: np.ndarray) -> np.ndarray:
    """Unsigned integers that are in the order of `x`, and equal where it is. The least is 0."""
    if x.dtype.kind == "f":
        x = x + 0  # −0 is 0
        if np.isnan(x.max()):
            x[np.isnan(x)] = np.nan  # whatever their signs were
        x = x.view(f"i{x.itemsize}")
        flips = x >> (8 * x.itemsize - 1)
        x ^= np.bitwise_and(flips, np.iinfo(x.dtype).max, out=flips)
        return np.subtract(x, x.min(), out=x).view(f"u{x.itemsize}")
    return (x - x.min()).view(f"u{x.itemsize}")


def stable_order(x: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """The stable order along the last axis.

    NumPy's quick sorts are not stable. So each key gets its index as its last bits, and those
    numbers are sorted. If a key has to give up bits for that, the few that then tie are mended.
    """
    out = np.empty(x.shape, np.int64) if out is None else out
    if x.size <= FEW or x.itemsize <= 2 or x.size >= 2**31:  # narrow keys get a radix sort
        out[...] = np.argsort(x, kind="stable")
        return out
    keys, length, packed = _keys(x), x.shape[-1], out.view(np.uint64)
    bits = (length - 1).bit_length()
    lost = max(0, int(keys.max()).bit_length() + bits - 64)
    np.right_shift(keys, lost, out=packed)
    packed <<= bits
    packed |= np.arange(length, dtype=np.uint64)
    packed.sort()
    follows: np.ndarray = np.zeros(x.shape, bool)  # one with the same first bits
    if lost:
        np.less(packed[..., 1:] ^ packed[..., :-1], 1 << bits, out=follows[..., 1:])
    packed &= (1 << bits) - 1
    if follows.any():
        order, follows = out.reshape(-1), follows.reshape(-1)
        tied = np.flatnonzero(follows | np.append(follows[1:], False))
        rest = keys.reshape(-1)[tied // length * length + order[tied]] & ((1 << lost) - 1)
        if (follows[tied[1:]] & (rest[1:] < rest[:-1])).any():
            runs = np.cumsum(~follows[tied], dtype=np.uint64)
            order[tied] = order[tied][stable_order(runs << lost | rest)]
    return out


def _argsort(ranks: Shape, x: np.ndarray, out: np.ndarray) -> tuple[()]:
    if ranks:
        out[...] = np.argpartition(x, ranks)
    else:
        stable_order(x, out)
    return ()


def _sort(ranks: Shape, x: np.ndarray, out: np.ndarray) -> tuple[()]:
    out[...] = x
    if len(ranks) == 1:  # for several, NumPy's partition is slower than its sort
        out.partition(ranks[0])
    else:
        out.sort()
    if x.dtype.kind == "f":  # only 0 and −0 show that those are not stable
        bits = x.view(f"i{x.itemsize}")
        if bits.min() == np.iinfo(bits.dtype).min:
            out[out == 0] = x[x == 0]
    return ()


def suits_a_heap(step: Routine) -> bool:
    """Whether only a few of the largest elements are wanted."""
    return isinstance(step.ranks, range) and len(step.ranks) <= max(8, step.sizes[1] // 64)


def by_numpy(step: Step) -> Step:
    """A large sort as a call of Python, which writes to its last operand. Other steps stay."""
    if not (isinstance(step, Routine) and step.sorts and prod(step.sizes) > MOST_NATIVE):
        return step
    if suits_a_heap(step):
        return step
    # How a row is partitioned must not depend on how many others there are.
    ranks = step.ranks if step.sizes[1] > MOST_NATIVE and isinstance(step.ranks, tuple) else ()
    function = partial(_sort if step.name == "sort" else _argsort, ranks)
    operands = tuple((each, step.sizes) for each in (*step.operands, step.out))
    return Host(function, operands, (), origins=step.origins)
