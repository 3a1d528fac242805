"""Code on single numbers, for work so small that a kernel's call would cost more than it does.

Equal expressions are one `Term`, and constants fold as they are built.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .steps import Access, Buffer, Check, Step

BOOL, INDEX = np.dtype(bool), np.dtype(np.int64)
_FOLDS: dict[str, Callable[..., Any]] = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide, "neg": np.negative},
    **{"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "not": np.invert},
    **{name: getattr(np, name) for name in ("equal", "not_equal", "less", "less_equal")},
    **{"maximum": np.maximum, "minimum": np.minimum, "fabs": np.abs, "sqrt": np.sqrt},
}
_TESTS = ("equal", "not_equal", "less", "less_equal")


class Term:
    """A line of code. Its name is one of those in `Scalar`, or else:

    fma      `args[0] * args[1] + args[2]`, which may be rounded once
    read     the element of the buffer `detail` at the offset `args[0]`
    write    stores `args[1]` there, if `args[2]`
    check    fails with the step `detail` if `args[0]`; `args[1]` is the witness
    carried  `args[0]` before the first pass of a loop, and `args[1]` after each
    """

    __slots__ = ("args", "detail", "dtype", "name")

    def __init__(
        self, name: str, dtype: np.dtype, args: Sequence[Term] = (), detail: Any = None
    ) -> None:
        self.name, self.dtype, self.args, self.detail = name, dtype, tuple(args), detail

    @property
    def known(self) -> Any:
        return self.detail if self.name == "literal" else None


@dataclass(eq=False)
class Repeat:
    """Runs its lines for as long as `going`, one of the `carried`, holds."""

    carried: list[Term]
    going: Term
    lines: list[Line]
    length: int | None


Line = Term | Repeat


class Code:
    """Builds lines. With `drops_zeros`, a product with a constant 0 is 0.

    That is wrong if the other factor is not finite, so the check `drops_zeros` fails then.
    """

    def __init__(self, drops_zeros: Check | None) -> None:
        self.lines: list[Line] = []
        self.seen: dict[Any, Term] = {}  # in this block, and in those around it
        self.drops_zeros, self.dropped = drops_zeros, dict[Term, None]()
        self._literals: dict[tuple[np.dtype, bytes], Term] = {}

    def literal(self, value: Any, dtype: np.dtype) -> Term:
        value = np.asarray(value).astype(dtype)[()]
        return self._literals.setdefault(
            (dtype, value.tobytes()), Term("literal", dtype, (), value)
        )

    def line(self, name: str, dtype: np.dtype, args: Sequence[Term], detail: Any = None) -> Term:
        """A line that is never merged with another."""
        self.lines.append(number := Term(name, dtype, args, detail))
        return number

    def __call__(self, name: str, *args: Term, dtype: Any = None, detail: Any = None) -> Term:
        dtype = dtype or (BOOL if name in _TESTS else args[-1].dtype)
        if (key := (name, dtype, detail, *args)) not in self.seen:
            self.seen[key] = self._simplified(name, dtype, args) or self.line(
                name, dtype, args, detail
            )
        return self.seen[key]

    def _simplified(self, name: str, dtype: np.dtype, args: Sequence[Term]) -> Term | None:
        known = [x.known for x in args]
        if name == "cast" and args[0].dtype == dtype:
            return args[0]
        if name == "select":
            return (
                args[1]
                if args[1] is args[2]
                else None
                if known[0] is None
                else args[2 - bool(known[0])]
            )
        if all(x is None for x in known):
            return None
        if all(x is not None for x in known):
            with np.errstate(all="ignore"):
                if name in _FOLDS:
                    return self.literal(_FOLDS[name](*known), dtype)
                if name == "cast" and not (args[0].dtype.kind == "f" and dtype.kind in "iu"):
                    return self.literal(known[0], dtype)
        if name == "fma":
            a, b, c = args
            simple = any(x is not None and x in (0, 1, -1) for x in known[:2]) or known[2] == 0
            return self("add", self("mul", a, b), c) if simple else None
        if len(args) != 2 or name not in ("add", "sub", "mul", "div", "and", "or"):
            return None
        (x, other), constant = (args[::-1], known[0]) if known[1] is None else (args, known[1])
        return self._with_constant(name, x, other, constant, known[1] is not None)

    def _with_constant(
        self, name: str, x: Term, other: Term, constant: Any, second: bool
    ) -> Term | None:
        # Adding +0.0 turns −0.0 into it, which matters to derivatives that are computed with care.
        loose = x.dtype.kind != "f" or self.drops_zeros is not None
        if x.dtype == BOOL and name in ("and", "mul", "or", "add"):
            return x if bool(constant) == (name in ("and", "mul")) else other
        if name in ("add", "sub") and constant == 0 and loose:
            return x if second or name == "add" else self("neg", x)
        if (name == "mul" or (name == "div" and second)) and constant in (1, -1):
            return x if constant == 1 else self("neg", x)
        if name == "mul" and constant == 0 and loose:
            self.dropped.update(dict.fromkeys([x] * (x.dtype.kind == "f")))
            return other
        return None

    @contextmanager
    def block(self, loop: Repeat) -> Iterator[None]:
        """The lines that are built inside are the loop's."""
        self.check_dropped()
        outer, self.lines, self.seen = (self.lines, self.seen), loop.lines, dict(self.seen)
        yield
        self.check_dropped()
        self.lines, self.seen = outer
        self.lines.append(loop)

    def combined(self, name: str, terms: Sequence[Term]) -> Term:
        """In pairs, so that the processor can work on several at once."""
        while len(terms) > 1:
            pairs = [self(name, a, b) for a, b in zip(terms[::2], terms[1::2], strict=False)]
            terms = [*pairs, *terms[2 * len(pairs) :]]
        return terms[0]

    def check(self, step: Check, failed: Term, witness: Term) -> None:
        if failed.known is None or failed.known:
            self.line("check", BOOL, (failed, witness), step)

    def check_dropped(self) -> None:
        """Before a block ends, and before another check that they might have failed."""
        for dtype in dict.fromkeys(x.dtype for x in self.dropped):
            assert self.drops_zeros is not None
            total = self.combined("add", [x for x in self.dropped if x.dtype == dtype])
            spoiled = self.line("sub", dtype, (total, total))
            failed = self("not_equal", spoiled, spoiled)
            self.check(self.drops_zeros, failed, failed)
        self.dropped.clear()


def without_dead(lines: list[Line]) -> list[Line]:
    """The lines that a `write` or a `check` needs."""
    loops: dict[Term, list[Repeat]] = {}  # around each line
    pending: list[Term] = []

    def visit(lines: list[Line], around: list[Repeat]) -> None:
        for line in lines:
            if isinstance(line, Repeat):
                loops.update(dict.fromkeys(line.carried, inside := [*around, line]))
                visit(line.lines, inside)
            elif line.name in ("write", "check"):
                loops[line] = around
                pending.append(line)

    visit(lines, [])
    needed: set[Term] = set()
    while pending:
        if (number := pending.pop()) not in needed:
            needed.add(number)
            pending += [*number.args, *(loop.going for loop in loops.get(number, ()))]

    def kept(lines: list[Line]) -> list[Line]:
        return [
            replace(x, carried=[*filter(needed.__contains__, x.carried)], lines=kept(x.lines))
            if isinstance(x, Repeat)
            else x
            for x in lines
            if (x.going if isinstance(x, Repeat) else x) in needed
        ]

    return kept(lines)


def every_term(lines: Iterable[Line]) -> Iterator[Term]:
    for line in lines:
        if isinstance(line, Repeat):
            yield from line.carried
            yield from every_term(line.lines)
        else:
            yield line


@dataclass(eq=False)
class Unrolled(Step):
    """Small steps as one function, with their values in registers. Only the CPU gets these.

    With an `index`, the lines run for each of `count` values of it, in any order. `private` buffers
    have no place in the arena: each such run needs them anew.
    """

    lines: list[Line]
    private: set[Buffer]
    work: int  # a rough count of instructions
    index: Term | None = None
    count: int = 1

    def _touched(self, name: str) -> list[Access]:
        found = dict.fromkeys(x.detail for x in every_term(self.lines) if x.name == name)
        return [Access(buffer, 0, ()) for buffer in found if buffer not in self.private]

    @cached_property
    def reads(self) -> Sequence[Access]:
        return self._touched("read")

    @cached_property
    def writes(self) -> Sequence[Access]:
        return self._touched("write")

    @cached_property
    def checks(self) -> list[Check]:
        return [*dict.fromkeys(x.detail for x in every_term(self.lines) if x.name == "check")]

    @cached_property
    def loops(self) -> bool:
        return self.index is not None or any(isinstance(x, Repeat) for x in self.lines)
