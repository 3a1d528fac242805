"""Finds the chains of steps in which each row of the batch goes its own way.

Nothing tells us which axis is the batch. It is the one that can be followed, from step to step,
through the most work.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import starmap
from math import prod
from typing import Any

from ..ir.steps import COUNTER, Access, Buffer, Check, Contract, Host, Loop, Shape, Step

Cuttable = Loop | Contract
NARROW = 4  # elements a row; a step on labels or masks is no reason to begin or end a chain
SHORT, LONG = 8, 2**14


def period(access: Access, shape: Shape, axis: int) -> int | None:
    """The length of the runs into which a buffer falls, if `axis` goes through each in order.

    Steps with the same period meet the same elements in the same fraction of their axes.
    """
    stride = access.strides[axis]
    run = stride * shape[axis]
    if stride <= 0 or access.buffer.size % run:
        return None
    low = high = access.offset % run
    for other, (length, move) in enumerate(zip(shape, access.strides, strict=True)):
        if other != axis and move % run:
            low, high = low + min(0, move) * (length - 1), high + max(0, move) * (length - 1)
    return run if low >= 0 and high < stride else None


def _can_cut(step: Cuttable, axis: int) -> bool:
    if isinstance(step, Contract) and step.roles[axis] == "n" and step.roles.index("n") != axis:
        return False  # the columns would no longer be contiguous
    if any(each.buffer is COUNTER and each.strides[axis] for each in step.reads):
        return False
    return all(not each.strides[axis] or period(each, step.shape, axis) for each in step.writes)


def batch_axes(steps: Sequence[Step], state: Container[Buffer]) -> dict[Step, int]:
    """The batch's axis in each step that has one, and that does not write `state`.

    Axes are linked through the buffers that they share, the largest first, but never so that two
    of one step meet: the rows and the columns of a table of pairs stay apart.
    """
    written = {access.buffer for step in steps for access in step.writes}
    cuts = [
        (step, axis)
        for step in steps
        if isinstance(step, Cuttable) and not any(x.buffer in state for x in step.writes)
        for axis, length in enumerate(step.shape)
        if length > 1 and _can_cut(step, axis)
    ]
    followed: dict[tuple[Step, int], dict[Step, int]] = {cut: dict([cut]) for cut in cuts}
    sharing: dict[tuple[Buffer, int], list[tuple[Step, int]]] = defaultdict(list)
    for step, axis in cuts:
        for access in (*step.reads, *step.writes):
            if access.buffer in written and (run := period(access, step.shape, axis)):
                sharing[access.buffer, run].append((step, axis))
    for key in sorted(sharing, key=lambda key: -key[0].size):
        for cut in sharing[key]:
            few, many = sorted((followed[cut], followed[sharing[key][0]]), key=len)
            if few is not many and not any(step in many for step in few):
                many.update(few)
                followed.update(dict.fromkeys(few.items(), many))

    classes = {id(x): x for x in followed.values()}.values()
    return max(classes, key=lambda axes: sum(starmap(_worth, axes.items())), default={})


def _worth(step: Any, axis: int) -> float:
    """A step's work. It counts for less if its strips would be thin, or would cut its vectors."""
    if isinstance(step, Contract):
        length = prod(step.along(step.out, step.roles[axis])[0])
    else:
        length = step.shape[axis] if cuts_rows(step, axis) else prod(step.shape[:-1])
    return prod(step.shape) * length / (length + SHORT) * (1 - cuts_rows(step, axis) / 10)


def cuts_rows(step: Step, axis: int) -> bool:
    """Whether the step is a loop whose vectors run along the axis."""
    return isinstance(step, Loop) and axis == len(step.shape) - 1


def sums_over(step: Step, axis: int) -> bool:
    """Whether the step is a product that sums over the axis."""
    return isinstance(step, Contract) and step.roles[axis] == "k"


@dataclass
class Chain:
    """Steps that can run strip by strip, and those around them that cannot.

    `steps` lists them all in their first order. `continued` has the products that sum over the
    batch and add to the result of another such.
    """

    steps: list[Step] = field(default_factory=list)
    inside: dict[Step, int] = field(default_factory=dict)
    after: dict[Step, None] = field(default_factory=dict)
    continued: set[Step] = field(default_factory=set)


def chains(
    steps: Sequence[Step], users: Mapping[Buffer, Sequence[Step]], state: Container[Buffer]
) -> Iterator[Chain]:
    """The steps in runs, each as long as no row needs anything of another."""
    axes, chain = batch_axes(steps, state), Chain()
    writers: dict[Buffer | None, list[Step]] = defaultdict(list)  # `None` orders those that fail

    def periods(step: Step, buffer: Buffer | None) -> set[int | None]:
        assert isinstance(step, Cuttable)
        accesses = (each for each in (*step.reads, *step.writes) if each.buffer is buffer)
        return {period(each, step.shape, axes[step]) for each in accesses}

    def continues(step: Step, writer: Step, buffer: Buffer | None) -> bool:
        if not (sums_over(step, axes[step]) and sums_over(writer, axes[writer])):
            return False
        assert isinstance(step, Contract) and buffer is not None
        alone = buffer.is_temporary and len(users[buffer]) == 2
        fits = buffer.size == step.out.buffer.size
        return alone and fits and step.addend == step.out._replace(buffer=buffer)

    def follows(step: Step, writer: Step, buffer: Buffer | None) -> bool:
        if writer in chain.after or step not in axes:
            return False
        shared = periods(step, buffer) | periods(writer, buffer)
        return (len(shared) == 1 and None not in shared) or continues(step, writer, buffer)

    for step in steps:
        turn: list[Buffer | None] = [None] * isinstance(step, Check | Host)
        needs = [
            (writer, buffer)
            for buffer in (*(each.buffer for each in (*step.reads, *step.writes)), *turn)
            for writer in writers[buffer][-2:]
            if writer in chain.inside or writer in chain.after
        ]
        wide = (
            isinstance(step, Cuttable)
            and step in axes
            and prod(step.shape) > min(NARROW * step.shape[axes[step]], LONG)
        )
        if not all(follows(step, *need) for need in needs):
            if wide:
                yield chain
                chain = Chain(inside={step: axes[step]})
            else:
                chain.after[step] = None
        elif needs or wide:
            chain.inside[step] = axes[step]
            if any(continues(step, *need) for need in needs):
                chain.continued.add(step)
        chain.steps.append(step)
        for buffer in (*(each.buffer for each in step.writes), *turn):
            writers[buffer].append(step)
    yield chain
