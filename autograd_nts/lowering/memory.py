"""Gives every buffer its place: in one that has just died, the caller's array, or the arena."""

from __future__ import annotations

from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping
from math import prod

from ..ir.fourier import may_overwrite
from ..ir.steps import (
    Access,
    Buffer,
    Check,
    Contract,
    Host,
    Jump,
    Loop,
    Step,
    Unsettled,
    aligned,
    copy_loop,
    partners,
)


def _is_copy(step: Step) -> bool:
    return isinstance(step, Loop) and step.is_copy


Home = Callable[[Buffer], Buffer]
Unroll = Callable[[list[Step], Home, Container[Buffer]], list[Step]]  # also takes the state


def lifetimes(
    steps: Iterable[Step], home: Home = lambda x: x
) -> tuple[dict[Buffer, int], dict[Buffer, int]]:
    """The numbers of the first and of the last step that need each buffer.

    One that is needed both inside a loop and outside it lasts for all of the loop.
    """
    born: dict[Buffer, int] = {}
    dies: dict[Buffer, int] = {}
    loops: list[tuple[int, set[Buffer]]] = []  # that have begun, with what they touch
    ended: list[tuple[int, int, set[Buffer]]] = []
    for time, step in enumerate(steps):
        for access in (*step.reads, *step.writes):
            born.setdefault(buffer := home(access.buffer), time)
            dies[buffer] = time
            for _, touched in loops:
                touched.add(buffer)
        if isinstance(step, Jump) and step.back:
            start, touched = loops.pop()
            ended.append((start, time, touched))
        elif isinstance(step, Jump):
            loops.append((time, set()))
    for start, end, touched in ended:
        for buffer in touched:
            if born[buffer] <= start or dies[buffer] > end:
                born[buffer], dies[buffer] = min(born[buffer], start), max(dies[buffer], end)
    return born, dies


class _Plan:
    """Buffers that share memory are merged into one of them, their `home`."""

    def __init__(self, steps: list[Step]) -> None:
        self.steps = steps
        self.merged: dict[Buffer, Buffer] = {}
        self.born, self.dies = lifetimes(steps)

    def home(self, buffer: Buffer) -> Buffer:
        path = []
        while buffer in self.merged:
            path.append(buffer)
            buffer = self.merged[buffer]
        self.merged.update(dict.fromkeys(path, buffer))
        return buffer

    def can_replace(self, old: Buffer, new: Buffer, time: int) -> bool:
        """Whether step `time` reads each element of `old` only as it writes that one of `new`."""
        step = self.steps[time]
        if isinstance(step, Loop) and prod(step.shape) == new.size:
            targets = [s.access for s in step.stores if not s.combine]
        elif isinstance(step, Contract):
            factors = (self.home(each.buffer) for each in (step.left, step.right))
            targets = [] if old in factors else [step.out]
        elif may_overwrite(step):
            targets = [*step.writes]
        else:
            return False
        written = {each[1:] for each in targets if self.home(each.buffer) is new}
        read = {each[1:] for each in step.reads if self.home(each.buffer) is old}
        return (
            (old.dtype, old.size) == (new.dtype, new.size) and len(written) == 1 and read == written
        )

    def work_in_place(self) -> None:
        for time, step in enumerate(self.steps):
            able = isinstance(step, (Loop, Contract)) or may_overwrite(step)
            written = [each.buffer for each in step.writes] * able
            for new in written:
                if self.born[new] < time or not (new.is_temporary or _is_copy(step)):
                    continue
                for old in (self.home(each.buffer) for each in step.reads):
                    dead = old.is_temporary and self.dies[old] == time and old is not new
                    if dead and old not in written and self.can_replace(old, new, time):
                        self.merged[old], self.born[new] = new, self.born[old]
                        break

    def carry_in_place(self) -> None:
        """A carry's next value is written over it, where nothing reads it afterwards."""
        jumps = partners(self.steps)
        for end, start in sorted(x for x in jumps.items() if x[0] > x[1]):
            last: dict[Buffer, int] = {}  # reads; that in an inner loop counts as at its end
            time = start + 1
            while time < end:
                stop = jumps.get(time, time)
                last.update(
                    {
                        self.home(x.buffer): stop
                        for step in self.steps[time : stop + 1]
                        for x in step.reads
                    }
                )
                time = stop + 1
            for old, new in (map(self.home, pair) for pair in self.steps[end].carries):  # type: ignore[attr-defined]
                if old is new or not new.is_temporary or (born := self.born[new]) <= start:
                    continue
                read = last.get(old, start)
                if read < born or (read == born and self.can_replace(old, new, born)):
                    self.merged[new] = old

    def protect(self, overwrites: Mapping[Buffer, Buffer | None]) -> list[Step]:
        """Move to the arena each result that would be written too early, and copy it at the end."""
        fallible = [t for t, step in enumerate(self.steps) if isinstance(step, (Check, Host, Jump))]
        # An alarm only has the run repeated, and that writes anew whatever it does not read.
        final = [t for t in fallible if getattr(self.steps[t], "error", None) is not Unsettled]
        copies: list[Step] = []
        for new, old in overwrites.items():
            if (time := self.born.get(new)) is None:
                continue
            last_read = self.dies.get(old, -1) if old else -1
            clear = last_read < time or (
                old is not None and last_read == time and self.can_replace(old, new, time)
            )
            if clear and time > max((fallible if old else final)[-1:], default=-1):
                if old:
                    self.merged[old] = new
                continue
            given = Buffer(new.dtype, new.size, argument=new.argument)
            new.argument, self.dies[new] = None, len(self.steps)
            copies.append(copy_loop(Access(new, 0, (1,)), Access(given, 0, (1,)), (new.size,)))
            copies[-1].origins = self.steps[time].origins
        return copies

    def is_idle(self, step: Step) -> bool:
        """Whether the step copies a buffer onto itself."""
        return _is_copy(step) and (
            self.home(step.reads[0].buffer) is self.home(step.writes[0].buffer)
            and step.reads[0][1:] == step.writes[0][1:]
        )

    def allocate(self) -> int:
        arena = _Arena()
        events: dict[int, list[tuple[bool, Buffer]]] = defaultdict(list)
        for buffer in self.born:
            if buffer.is_temporary and buffer not in self.merged:
                events[2 * self.born[buffer]].append((True, buffer))
                events[2 * self.dies[buffer] + 1].append((False, buffer))
        for time in sorted(events):
            for takes, buffer in events[time]:
                size = aligned(buffer.nbytes)
                if takes:
                    buffer.start = arena.take(size)
                else:
                    arena.release(buffer.start, size)
        for buffer in list(self.merged):
            home = self.home(buffer)
            buffer.argument, buffer.start = home.argument, home.start
        return arena.size


class _Arena:
    """Best fit among the gaps, which are kept in order and joined when they touch."""

    def __init__(self) -> None:
        self.size = 0
        self.gaps: list[tuple[int, int]] = []

    def take(self, size: int) -> int:
        fitting = [
            (stop - start, i) for i, (start, stop) in enumerate(self.gaps) if stop - start >= size
        ]
        if fitting:
            _, i = min(fitting)
            start, stop = self.gaps[i]
            self.gaps[i : i + 1] = [(start + size, stop)] * (stop - start > size)
            return start
        start = self.gaps.pop()[0] if self.gaps and self.gaps[-1][1] == self.size else self.size
        self.size = start + size
        return start

    def release(self, start: int, size: int) -> None:
        stop, i = start + size, bisect(self.gaps, (start, start))
        if i < len(self.gaps) and self.gaps[i][0] == stop:
            stop = self.gaps.pop(i)[1]
        if i and self.gaps[i - 1][1] == start:
            i -= 1
            start = self.gaps.pop(i)[0]
        self.gaps.insert(i, (start, stop))


def plan_memory(
    steps: list[Step], overwrites: Mapping[Buffer, Buffer | None], unroll: Unroll | None = None
) -> tuple[list[Step], int]:
    """Place the steps' buffers. Gives the steps that are still needed, and the arena's size."""
    plan = _Plan(steps)
    plan.work_in_place()
    plan.carry_in_place()
    copies = plan.protect(overwrites)
    needed = [step for step in steps if not plan.is_idle(step)] + copies
    if unroll:
        state = {x for x in overwrites if not x.is_temporary} | {x.writes[0].buffer for x in copies}
        needed = unroll(needed, plan.home, state)
    plan.born, plan.dies = lifetimes(needed, plan.home)
    return needed, plan.allocate()
