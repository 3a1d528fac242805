"""Slices at a traced place, such as `x[i : i + n]`.

The length decides the result's shape, so it must follow from how the two bounds were computed. Each
traced integer is written as a sum of multiples of unknowns, and the unknowns must cancel.
"""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from ...core.errors import located
from ...core.program import Instruction, Variable
from ...core.tensor import Number, Tensor, as_tensor, as_value
from ...core.trace import Trace, TracingError
from ...core.value import Symbol
from ..checks import in_range
from ..primitives import Shape, cast, select

Form = frozenset[
    tuple[int, int]
]  # pairs of an unknown and its factor; the unknown 0 is the number 1
_SUMS = {
    "elementwise_add": (1, 1),
    "elementwise_sub": (1, -1),
    "negative": (-1,),
    **dict.fromkeys(("positive", "copy", "cast", "stop_gradient"), (1,)),
}
_unknowns = count(1)


def _sum(*terms: tuple[int, Form]) -> Form:
    total = Counter[int]()
    for factor, form in terms:
        total.update({unknown: factor * n for unknown, n in form})
    return frozenset([pair for pair in total.items() if pair[1]])


def _constant(number: int) -> Form:
    return _sum((number, frozenset([(0, 1)])))


def _number(form: Form) -> int | None:
    return None if any(unknown for unknown, _ in form) else dict(form).get(0, 0)


class _Forms:
    """The forms of a trace's variables. What is computed in the same way is the same unknown."""

    def __init__(self, trace: Trace) -> None:
        self.trace, self.captured, self.done = trace, 0, 0
        self.forms: dict[Variable, Form] = {}
        self.unknowns: dict[Any, Form] = {}

    def unknown(self, key: Any) -> Form:
        return self.unknowns.setdefault(key, frozenset([(next(_unknowns), 1)]))

    def of(self, variable: Variable) -> Form:
        return self.forms[variable] if variable in self.forms else self.unknown(variable)

    def catch_up(self) -> None:
        trace = self.trace
        for number, _, _, value in trace.captures[self.captured :]:
            if type(value.data) is Symbol:
                self.forms[number] = _form(value.data)
        for each in trace.instructions[self.done :]:
            for n, output in enumerate(each.outputs):
                if output is not None:
                    self.forms[output] = self.result(each, n)
        self.captured, self.done = len(trace.captures), len(trace.instructions)

    def result(self, instruction: Instruction, n: int) -> Form:
        op, attrs, inputs, outputs, *_ = instruction
        specs = [self.trace.specs[x] for x in (outputs[n], *inputs) if x is not None]
        forms = [*map(self.of, inputs)]
        if all(spec.dtype.kind in "iu" and not spec.shape for spec in specs):
            if op is None:
                return _constant(np.frombuffer(attrs["value"], specs[0].dtype).item())
            if op.name in _SUMS:
                return _sum(*zip(_SUMS[op.name], forms, strict=True))
            for a, b in (forms, forms[::-1]) if op.name == "elementwise_mul" else ():
                if (factor := _number(a)) is not None:
                    return _sum((factor, b))
        return self.unknown((op, attrs, specs[0], n, *forms))


def _form(symbol: Any) -> Form:
    forms = symbol.trace.affine = symbol.trace.affine or _Forms(symbol.trace)
    forms.catch_up()
    return forms.of(symbol.number)


def _is_traced(x: Any) -> bool:
    """Whether it is one integer that Python cannot read."""
    if not (isinstance(x, Tensor) and x.dtype.kind in "iu" and not x.shape):
        return False
    try:
        operator.index(x)
    except TracingError:
        return True
    return False


def _window(item: slice, length: int, axis: int) -> tuple[slice, Tensor | int]:
    """The same slice at the start of the axis, and how far from there it lies."""
    step = 1 if item.step is None else operator.index(item.step)
    span = None
    if item.start is not None and item.stop is not None:
        start, stop = as_tensor(item.start), as_tensor(item.stop)
        span = _number(_sum((1, _form(as_value(stop).data)), (-1, _form(as_value(start).data))))
    if span is None:
        message = (
            "the length of this slice is not known while tracing: write x[i : i + n] with a "
            "Python int n, or choose with nts.where"
        )
        raise located(TracingError(message))
    if not (taken := range(0, span, step)):
        return slice(0, 0), 0
    reach = abs(taken[-1])  # from its first element to its last
    if reach >= length:
        raise located(IndexError(f"a window of {reach + 1} leaves axis {axis}, of length {length}"))
    # As in NumPy, negative bounds count from the end. A window has both, or it leaves the array.
    start = cast(start, dtype="int64")
    from_end = (start < 0) & (start + span < 0) & (start >= -length)
    low = 0 if step > 0 else -span
    high = length - reach if step > 0 else length
    first = select(from_end, start + length, start)
    message = f"a window of {reach + 1} that starts at {{}} leaves axis {axis}, of length {length}"
    first = in_range(first, low=low, high=high, message=message)
    return (
        (slice(0, reach + 1, step), first)
        if step > 0
        else (slice(reach, None, step), first - reach)
    )


class TracedKey(NamedTuple):
    """A key as two: `first` takes the traced parts at the start of their axes; then `rest`."""

    first: tuple[Any, ...]
    shifts: Mapping[int, Callable[[], Tensor]]  # how far along each axis `first` really lies
    rest: tuple[Any, ...]
    has_window: bool


def traced_key(shape: Shape, key: Any) -> TracedKey | None:
    """The parts of a key that takes a view at a traced place."""
    items = list(key) if isinstance(key, tuple) else [key]
    windows = [type(x) is slice and (_is_traced(x.start) or _is_traced(x.stop)) for x in items]
    if not any(windows) and not any(type(x) is Number and _is_traced(x) for x in items):
        return None
    taken = [0 if item is ... else _axes_taken(item) for item in items]
    if sum(taken) > len(shape) or sum(item is ... for item in items) > 1:
        raise located(IndexError(f"too many indices for shape {shape}"))
    axis, first, shifts = 0, [slice(None)] * len(shape), {}
    for n, item in enumerate(items):
        if windows[n]:
            (first[axis], shift), items[n] = _window(item, shape[axis], axis), slice(None)
            shifts[axis] = partial(as_tensor, shift)
        elif type(item) is Number and _is_traced(item) and shape[axis]:
            first[axis], items[n] = slice(1), 0
            shifts[axis] = partial(wrapped, item, shape[axis], axis)
        axis += len(shape) - sum(taken) if item is ... else taken[n]
    return TracedKey((*first, ...), shifts, tuple(items), any(windows))


def _axes_taken(item: Any) -> int:
    if item is None or isinstance(item, (slice, int, str)):
        return int(item is not None)
    return np.ndim(item) if as_tensor(item).dtype == bool else 1


def wrapped(index: Tensor, length: int, axis: int) -> Tensor:
    """Indices along an axis, checked, and with the negative ones counted from its end."""
    message = f"index {{}} is out of range for axis {axis}, of length {length}"
    index = in_range(index, low=-length, high=length, message=message)
    return select(index < 0, index + length, index)
