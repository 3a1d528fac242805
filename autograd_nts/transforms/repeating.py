"""One trace of a body stands for all its passes. That is true only if a second one is the same."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import starmap, zip_longest
from typing import Any

from ..core.errors import located
from ..core.mode import current
from ..core.program import Program, Variable, programs_among
from ..core.staging import Staged
from ..core.trace import TracingError
from ..core.value import Symbol, Value

_PACKAGE = __name__.partition(".")[0]
_MESSAGE = (
    "the body does something else each time its Python runs, and it does not run for each pass. "
    "Put counters and variables that it assigns in the carry, or change a tensor in place with "
    "`x[...] = ...`. Draw with nts.random, and use np.zeros in place of np.empty"
)


def needs_check(body: Callable[..., Any]) -> bool:
    """The engine's own bodies are trusted, and an outer loop's check covers those inside it."""
    trace = current().trace
    while trace and trace.purpose not in ("scan", "while_loop", "fori_loop"):
        trace = trace.outer.trace
    return not trace and str(getattr(body, "__module__", "")).partition(".")[0] != _PACKAGE


def _plain(setting: Any) -> Any:
    """Without the functions and other objects, which a body may well make anew."""
    if type(setting) is tuple:
        return [*map(_plain, setting)]
    return repr(setting) if isinstance(setting, (int, float, str, bytes)) else None


def _outline(program: Program, captured: Sequence[Value] = ()) -> Iterator[Any]:
    """The settings and the known operands of what the results need, in order."""
    known: dict[Variable, Any] = dict(zip(program.inputs[::-1], captured[::-1], strict=False))
    for each in program.pruned().instructions:
        if each.operator is None:
            known[each.outputs[0]] = each.attrs["value"]
            continue
        yield _plain(tuple(each.attrs.values()))
        yield from map(known.get, each.inputs)
        for inner in programs_among(each.attrs):
            yield from _outline(inner)
    yield from map(known.get, program.outputs)


def _differ(a: Any, b: Any) -> bool:
    if not (isinstance(a, Value) and isinstance(b, Value)):
        return bool(a != b)
    known = a.data is not b.data and Symbol not in (type(a.data), type(b.data))
    return known and a.array().tobytes() != b.array().tobytes()


def check_repeats(purpose: str, first: Staged, again: Callable[[], Staged]) -> None:
    try:
        second = again()
    except TracingError as error:  # it has read a tensor that the first trace left behind
        raise located(TracingError(_MESSAGE), purpose) from error
    outlines = (_outline(x.program, x.captured) for x in (first, second))
    if any(starmap(_differ, zip_longest(*outlines, fillvalue=...))):
        raise located(TracingError(_MESSAGE), purpose)
