"""What `jit` tells the user when a function will be slower than it could be. Each is said once."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from ..core.errors import Source, located, text_of, user_call
from ..core.staging import Staged
from .entry import Entry
from .observer import Obstacle
from .signature import Call, describe, difference

MISSES_BEFORE_WARNING = 10
LONG_TRACE = 2000  # operators
MANY_REPEATS = 200


class Retracing(RuntimeWarning, UserWarning):
    """A compiled function is traced again and again."""


class RunsPlainly(RuntimeWarning, UserWarning):
    """No trace can stand for a function's calls."""


class Unrolled(RuntimeWarning, UserWarning):
    """A long Python loop is traced pass by pass."""


def _name(f: Callable[..., Any]) -> str:
    return getattr(f, "__name__", type(f).__name__)


def _source(f: Callable[..., Any], obstacle: Obstacle) -> Source:
    code = getattr(f, "__code__", None)
    return obstacle.source or (
        (code.co_filename, code.co_firstlineno, ()) if code else user_call()[0]
    )


def refusal(f: Callable[..., Any], obstacle: Obstacle, also: Obstacle | None = None) -> Exception:
    """The error for a call that may not run plainly, or with `also` cannot be begun again."""
    what = obstacle.what + (f", and it {also.what}" if also else "")
    message = f"jit cannot compile {_name(f)}, because it {what}. {obstacle.cure}"
    return located(RuntimeError(message), source=_source(f, obstacle))


class Advice:
    def __init__(self, f: Callable[..., Any]) -> None:
        self.f, self.misses = f, 0
        self.given: set[type[Warning]] = set()
        self.latest: dict[str, list[str]] = {}  # the arguments of the last miss, in words

    def _warn(self, kind: type[Warning], message: str, source: Source) -> None:
        if kind not in self.given:
            warnings.warn_explicit(message, kind, *source[:2])
            self.given.add(kind)

    def warn_of_plain_run(self, obstacle: Obstacle, traced: bool) -> None:
        source = _source(self.f, obstacle)
        how = "traces {} at every call" if traced else "runs {} plainly, without compiling"
        message = (
            f"jit {how.format(_name(self.f))}, because it {obstacle.what}. {obstacle.cure}"
            f"\n  at {text_of(source)}"
        )
        self._warn(RunsPlainly, message, source)
        self.given.add(Retracing)

    def count_miss(self, call: Call, alike: Sequence[Entry]) -> None:
        """No trace fits this call. Those that are `alike` have its signature."""
        self.misses += 1
        if self.misses < MISSES_BEFORE_WARNING - 1 or Retracing in self.given:
            return
        before, self.latest = self.latest, describe(self.f, call)
        if self.misses >= MISSES_BEFORE_WARNING:
            variable = next(filter(None, (entry.what_changed() for entry in alike)), None)
            change = (
                variable or difference(before, self.latest) or "a tensor that it uses, or no_grad"
            )
            message = (
                f"jit has traced {_name(self.f)} again and again, and from now on runs new cases "
                f"plainly until they have come often. What changed last: {change}. Pass changing "
                "numbers as float or array arguments, and keep shapes to a few"
            )
            self._warn(Retracing, message, user_call()[0])

    def look_for_long_loop(self, staged: Staged) -> None:
        """A line of a deep network repeats too, but only as often as it has new parameters."""
        instructions = staged.program.instructions
        if len(instructions) < LONG_TRACE:
            return
        lines = ((x.source[:2], x.operator) for x in instructions if x.source and x.cause is None)
        tensors = sum(kind == "tensor" for kind, *_ in staged.captures)
        for (line, _), repeats in Counter(lines).most_common(1):
            if repeats < max(MANY_REPEATS, 4 * tensors):
                return
            source = (*line, ())
            message = (
                f"jit unrolls a Python loop of {_name(self.f)} into {len(instructions)} operators, "
                "which makes the first call slow. nts.scan traces the loop's body once"
                f"\n  at {text_of(source)}"
            )
            self._warn(Unrolled, message, source)
