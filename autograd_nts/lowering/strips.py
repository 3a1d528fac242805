"""Runs a chain of steps on a few rows of the batch at a time.

The values in between then stay in one core's cache, and threads meet once for the chain and not
once for each step. Sums over the batch are kept in parts, and added up after the chain.
"""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from math import gcd, prod
from typing import Any

import numpy as np

from ..ir.steps import (
    COUNTER,
    Access,
    Buffer,
    Contract,
    Loop,
    Schedule,
    Step,
    Strips,
    sum_loop,
    total_loop,
)
from .chains import Chain, chains, cuts_rows, period, sums_over
from .layouts import VECTOR
from .memory import lifetimes, plan_memory
from .packing import pack_shared

BYTES_PER_THREAD = 50_000  # that a chain's steps hand on; less is not worth a hand-over
LONG_STEP = 64 * 1024  # bytes a thread, from which on whole steps could keep more cores busy
CACHE_BYTES = 384 * 1024  # of a strip's values, to leave the weights room in a second-level cache
LEAST_ROWS, GOOD_ROWS = 8, 64  # of a strip's products, which reuse a weight once for each row
UNLIMITED = 2**62

Cuts = Sequence[tuple[Any, int]]  # loops and products, each with its axis along the batch


def _division(
    chain: Chain, private: Mapping[Buffer, int], units: int, cores: int
) -> tuple[int, int] | None:
    """The units in a strip and the number of threads, or `None` if whole steps are faster."""
    cuts: Cuts = list(chain.inside.items())
    accesses = [(x, axis) for step, axis in cuts for x in (*step.reads, *step.writes)]
    handed_on = sum(x.buffer.nbytes for x, _ in accesses if x.buffer in private)
    written = {x.buffer for step, _ in cuts for x in step.writes}
    shared = {x.buffer for x, axis in accesses if not x.strides[axis]}
    weights = sum(buffer.nbytes for buffer in shared - written)
    sums = sum(buffer.nbytes for buffer in shared & written)
    sums -= sum(step.writes[0].buffer.nbytes for step in chain.continued)
    work = sum(prod(step.shape) for step, _ in cuts)
    products = [(x, axis) for x, axis in cuts if isinstance(x, Contract)]
    limits = [_rows(*cut) for cut in products if prod(cut[0].shape) * len(products) * 8 > work]
    lengthwise = 2 * sum(prod(x.shape) for x, axis in cuts if cuts_rows(x, axis)) > work
    limits += [units // 2] * lengthwise
    rows = min(limits, default=UNLIMITED)  # a slight product may as well run badly
    # Every thread reads all the weights, and writes sums of its own that are read again.
    threads = min(cores, units, rows // LEAST_ROWS, handed_on // max(1, weights + 2 * sums))
    threads = min(threads, handed_on // BYTES_PER_THREAD)
    if not threads or (threads < cores and handed_on > threads * len(cuts) * LONG_STEP):
        return None
    good_rows = GOOD_ROWS * (1 if weights + sums < 2 * CACHE_BYTES else 4)  # they come from afar
    count = min(_most_alive(private, cuts) // CACHE_BYTES + 1, rows // good_rows, units)
    loops = (step.writes[-1] for step, _ in cuts if isinstance(step, Loop))
    parts = sum(x.buffer.nbytes for x in loops if x.buffer in shared)  # each strip has its own
    count = min(count, handed_on // (1 + 8 * parts))
    count = -(-max(1, count) // threads) * threads
    near = -(-units // count)

    def cost(height: int) -> tuple[int, int]:
        """The units of the busiest thread."""
        return -(-units // (height * threads)) * height, abs(height - near)

    heights = range(-(-2 * near // 3), near + 1)
    height = min([n for n in heights if lengthwise and not n % VECTOR] or heights, key=cost)
    return (height, threads) if count > 1 else None


class _Cutter:
    """Cuts one chain, whose axes all fall into `units` equal parts, into strips of `height`.

    `private` has the buffers that only the chain uses, each with its period.
    """

    def __init__(
        self, chain: Chain, private: Mapping[Buffer, int], units: int, height: int, threads: int
    ) -> None:
        self.chain, self.private, self.units, self.height = chain, private, units, height
        self.count = -(-units // height)
        self.threads = min(threads, self.count)
        self.before = [x for x in chain.steps if x not in chain.inside and x not in chain.after]
        self.totals: dict[Access, Loop] = {}  # by the parts that each adds up
        self.parts: dict[Buffer, Access] = {}  # by the buffer of their total
        self.arguments: dict[Access, Buffer] = {}

    def steps(self) -> list[Step]:
        """The steps that stand for the chain."""
        cuts: Cuts = list(self.chain.inside.items())
        for cut in cuts:
            self._keep_in_parts(*cut)
        packed = pack_shared([cut[0] for cut in cuts if _shares_right(*cut)], times=self.count)
        self.before += [copy for steps in packed.values() for copy in steps[:-1]]
        cuts = [(packed.get(step, [step])[-1], axis) for step, axis in cuts]
        schedules = []
        for units in filter(None, (self.height, self.units % self.height)):
            buffers = {x: Buffer(x.dtype, x.size * units // self.units) for x in self.private}
            steps = [self._strip(*cut, units, buffers) for cut in cuts]
            schedules.append(Schedule(*plan_memory(steps, {}), len(self.arguments)))
        written = {self.parts.get(x.buffer, x).buffer for step, _ in cuts for x in step.writes}
        strips = Strips(tuple(schedules), self.count, self.threads, tuple(self.arguments), written)
        return [*self.before, strips, *self.totals.values(), *self.chain.after]

    def _keep_in_parts(self, step: Any, axis: int) -> None:
        """A loop's reduction gets a part for each strip, and a product's one for each thread."""
        out = step.writes[-1].buffer
        if step.writes[-1].strides[axis]:
            return
        if isinstance(step, Loop):
            dtype = np.dtype(np.float32) if out.dtype == np.float16 else out.dtype
            memory, combine = Buffer(dtype, self.count * out.size), step.stores[-1].combine
            assert combine is not None
            parts = self.parts[out] = Access(memory, 0, (out.size, 0))
            source, target = Access(memory, 0, (out.size, 1)), Access(out, 0, (1,))
            self.totals[parts] = total_loop(source, (self.count, out.size), target, combine)
        elif step in self.chain.continued:
            parts = self.parts[out] = self.parts[step.addend.buffer]
            self.totals[parts] = self.totals[parts].with_accesses(
                lambda x: x._replace(buffer=out) if x.buffer is step.addend.buffer else x
            )
        else:
            memory = Buffer(out.dtype, self.threads * out.size)
            parts = self.parts[out] = Access(memory, 0, (0, out.size))
            self.before.append(sum_loop([], (memory.size,), Access(memory, 0, (1,))))
            terms = [Access(memory, n * out.size, step.out.strides) for n in range(self.threads)]
            terms += [step.addend] if step.addend else []
            self.totals[parts] = sum_loop(terms, step.out_shape, step.out)

    def _strip(self, step: Any, axis: int, units: int, buffers: Mapping[Buffer, Buffer]) -> Step:
        """The step on the first strip. What lies outside the chain becomes an argument."""
        length = step.shape[axis] // self.units

        def moved(access: Access) -> Access:
            buffer, offset, strides = access
            if buffer is COUNTER:
                return access
            if run := self.private.get(buffer):
                shrunk = run * units // self.units
                strides = tuple(n if n % run else n // run * shrunk for n in strides)
                return Access(buffers[buffer], offset // run * shrunk + offset % run, strides)
            moves = (strides[axis] * length * self.height, 0)
            outer = self.parts.get(buffer) or Access(buffer, 0, moves)
            inner = Buffer(outer.buffer.dtype, outer.buffer.size, argument=len(self.arguments))
            return access._replace(buffer=self.arguments.setdefault(outer, inner))

        shape = (*step.shape[:axis], length * units, *step.shape[axis + 1 :])
        adding = replace(step, addend=step.out) if sums_over(step, axis) else step
        return replace(adding.with_accesses(moved), shape=shape)


def _rows(step: Contract, axis: int) -> int:
    """How many rows of a product lie along the batch. Products within a row set no limit."""
    role = step.roles[axis]
    lengths = (n for n, each in zip(step.shape, step.roles, strict=True) if each == role)
    return UNLIMITED if role == "b" else prod(lengths)


def _shares_right(step: Step, axis: int) -> bool:
    return isinstance(step, Contract) and not step.right.strides[axis]


def _most_alive(buffers: Mapping[Buffer, int], cuts: Cuts) -> int:
    """The most bytes of these buffers that the steps need at one time."""
    born, dies = lifetimes(step for step, _ in cuts)
    changes = [0] * (len(cuts) + 1)
    for buffer in buffers:
        changes[born[buffer]] += buffer.nbytes
        changes[dies[buffer] + 1] -= buffer.nbytes
    return int(np.cumsum(changes).max())


def in_strips(
    steps: list[Step],
    users: Mapping[Buffer, Sequence[Step]],
    state: Container[Buffer],
    threads: int,
) -> list[Step]:
    """The same work, with each chain that gains by it cut into strips.

    `state` takes the place of an input. The steps that write it stay whole, to work in place.
    """
    if len(steps) < 3 or sum(x.buffer.nbytes for s in steps for x in s.writes) < BYTES_PER_THREAD:
        return steps
    result: list[Step] = []
    for chain in chains(steps, users, state):
        cuts: Cuts = list(chain.inside.items())
        units = gcd(*(step.shape[axis] for step, axis in cuts))
        periods = {x.buffer: period(x, s.shape, axis) for s, axis in cuts for x in s.writes}
        private = {
            buffer: run
            for buffer, run in periods.items()
            if run and buffer.is_temporary and all(user in chain.inside for user in users[buffer])
        }
        # Copies alone, such as a concatenation's, work in place only while they are whole.
        computes = not all(isinstance(step, Loop) and step.is_copy for step in chain.inside)
        division = _division(chain, private, units, threads) if computes else None
        result += _Cutter(chain, private, units, *division).steps() if division else chain.steps
    return result
