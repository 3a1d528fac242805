"""Follows each NaN from the operator that made it, and raises if it reaches a result.

A NaN may yet be discarded, so making one is no alarm. Instead each array that holds NaNs has a
trail, which says for each element where its NaN was born. A compiled function is followed one
operator at a time, before it runs.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..backends import backend
from ..core.boundaries import SEED, SETTLE, bounded
from ..core.dispatch import apply
from ..core.errors import located
from ..core.expansion import Specs, Wanted, expand
from ..core.instruments import Instrument, proceed, using
from ..core.mode import current, entering
from ..core.opdef import OpDef
from ..core.plan import Plan
from ..core.program import Attrs, Program, Variable
from ..core.trace import Mode
from ..core.value import Symbol, Value
from ..ir.steps import Shape
from ..ir.zeros import Care
from .passes import one_by_one
from .places import Place, current_place, is_eager

Values = Sequence[Value | None]
CLEAN = np.iinfo(np.int64).max  # in a trail: this element is no NaN
MOST_TOLD_APART = 8  # births that meet in one operator; beyond that the earliest is blamed


_FROM_OUTSIDE = "a NaN came from outside, through no operator"
_ZERO_TIMES_INFINITY = (
    "  If the value is finite, an infinite slope met a computed zero, and the limit is unknown. "
    "Rewrite the formula without the root or pole, keep the argument off that point, or mask the "
    "element with np.where"
)


def _flat(value: Value) -> np.ndarray:
    return backend(value.spec.device).download(value.data).reshape(-1)


def _nans(value: Value | None) -> Any:
    """Which elements are NaN, in the order of memory; or `None` if none is."""
    if not value or not value.spec.floating or value.spec.hollow or type(value.data) is Symbol:
        return None
    found = np.isnan(_flat(value))
    return found if found.any() else None


def _holds_program(setting: Any) -> bool:
    if isinstance(setting, dict):
        return any(map(_holds_program, setting.values()))
    if isinstance(setting, tuple):
        return any(map(_holds_program, setting))
    return isinstance(setting, Program)


def _with_losses(program: Program) -> Program:
    """What a program differentiates counts as a result, as it does in eager mode."""
    read = {x for each in program.instructions for x in each.inputs}
    losses = {each.cause for each in program.instructions} - {None, *read}
    return replace(program, outputs=(*program.outputs, *losses))


@dataclass
class _Call:
    """One operator on real values."""

    operator: OpDef
    attrs: Attrs
    inputs: Values
    wanted: Wanted
    place: Place

    @property
    def specs(self) -> Specs:
        return tuple([x and x.spec for x in self.inputs])

    def run(self, inputs: Values) -> list[Value | None]:
        return apply(self.operator, inputs, self.attrs, self.wanted, source=self.place.source)

    def run_plainly(self) -> Values:
        """The results if no zero beat an infinity or a NaN."""
        with entering(care=Care.PLAIN):
            return self.run(self.inputs)

    def report(self, event: str, value: Value, nans: np.ndarray) -> tuple[str, Place]:
        """Says what happened, with the first of the elements of `value` that are marked."""
        operator, spec = self.operator, value.spec
        title = operator.title(self.specs, self.attrs)
        title += f" ({operator.name})" * (operator.name not in title)
        layer = ".".join(filter(None, self.place.source[2]))
        stage = "backward" if self.place.backward else "forward"
        lines = [f"{title} {event} in the {stage} pass{f' of layer {layer}' * bool(layer)}"]
        lines += [f"  in pass {n} of a loop, counted from 0" for n in self.place.passes]
        if spec.storage is spec.shape:
            index = tuple(map(int, np.unravel_index(nans.argmax(), spec.shape)))
            lines += [f"  {nans.sum()} of the elements of a {spec}, first at index {index}"] * bool(
                index
            )
            if operator.forward.elementwise:
                with suppress(ValueError):  # a gradient may have been summed to a smaller shape
                    given = [np.broadcast_to(x.array(), spec.shape) for x in self.inputs if x]
                    lines.append(f"  operands there: {', '.join(str(x[index]) for x in given)}")
        if event == "made a NaN" and operator.differentiates(self.attrs):
            lines.append(_ZERO_TIMES_INFINITY)
        return "\n".join(lines), self.place


def _alarm(report: tuple[str, Place], sequel: str) -> FloatingPointError:
    text, place = report
    return located(FloatingPointError(f"{text}\n  {sequel}"), source=place.source)


class _Detector(Instrument):
    """Works on values outside any transform, so that nothing it runs is differentiated."""

    def __init__(self, strict: bool) -> None:
        self.strict = strict
        self.births: list[tuple[str, Place]] = []
        # By an array's id: for each element, the number of a birth or `CLEAN`.
        self.trails: dict[int, np.ndarray] = {}
        self.watches: dict[int, weakref.ref[Any]] = {}
        # The earliest birth in each array that no operator has read yet, by its id while it lives.
        self.unread: dict[int, int] = {}
        # One that is freed was a result too, unless it was tested or lay inside a transform.
        self.dropped: list[int] = []
        self.interim: set[int] = set()

    def trail(self, value: Value | None) -> Any:
        return self.trails.get(id(value.data)) if value else None

    def mark(self, data: Any, trail: np.ndarray | None) -> None:
        """Note what has been written to an array."""
        self.interim.discard(key := id(data))
        if trail is None:
            for table in (self.trails, self.watches, self.unread):
                table.pop(key, None)
            return
        trails, unread, dropped, interim = self.trails, self.unread, self.dropped, self.interim

        def forget(_: object) -> None:
            trails.pop(key, None)
            if (birth := unread.pop(key, None)) is not None and key not in interim:
                dropped.append(birth)

        trails[key], unread[key] = trail, int(trail.min())
        self.watches[key] = weakref.ref(data, forget)

    def sound(self, births: Iterable[int], reached: str) -> None:
        """Raise for the earliest of these births, if there is one."""
        if (first := min(births, default=None)) is not None:
            self.unread.clear()  # if the user goes on, the block's end must not raise again
            self.dropped.clear()
            raise _alarm(self.births[first], f"it reached {reached}")

    def receive(self, values: Values) -> None:
        births = [int(trail.min()) for trail in map(self.trail, values) if trail is not None]
        if not births and any(_nans(value) is not None for value in values):
            self.births.append((_FROM_OUTSIDE, current_place()))
            births = [len(self.births) - 1]
        self.sound(births, "a result or a gradient")

    def born(self, call: _Call, event: str, value: Value, nans: np.ndarray) -> int:
        text, place = call.report(event, value, nans)
        self.births.append((_FROM_OUTSIDE if call.operator.name in (SEED, SETTLE) else text, place))
        return len(self.births) - 1

    def operand_trails(self, call: _Call) -> list[Any]:
        trails = [*map(self.trail, call.inputs)]
        for i, value in enumerate(call.inputs):
            if value and trails[i] is None and (nans := _nans(value)) is not None:
                event = f"was given a NaN from outside, in operand {i},"
                trails[i] = np.where(nans, self.born(call, event, value, nans), CLEAN)
        return trails

    def keeping(self, call: _Call, trails: Sequence[Any], birth: int) -> list[Any]:
        """The results' NaNs, if every NaN of the operands that has another birth were 1."""
        inputs = list(call.inputs)
        for i, (value, trail) in enumerate(zip(call.inputs, trails, strict=True)):
            if value and trail is not None:
                cleaned = np.where((trail == CLEAN) | (trail == birth), _flat(value), 1)
                inputs[i] = Value(backend(value.spec.device).upload(cleaned), value.spec)
        try:
            return [*map(_nans, call.run(inputs))]
        except (ValueError, ArithmeticError):  # the ones made a matrix singular, or the like
            return []

    def blame(self, call: _Call, results: Values) -> None:
        """Give a trail to each result that has NaNs."""
        found = [*map(_nans, results)]
        if all(nans is None for nans in found):
            return
        trails = self.operand_trails(call)
        births = sorted({*(n for x in trails if x is not None for n in np.unique(x))} - {CLEAN})
        suspects = births[:MOST_TOLD_APART] if len(births) > 1 else []
        kept = [(birth, dict(enumerate(self.keeping(call, trails, birth)))) for birth in suspects]
        own = dict(enumerate(self.keeping(call, trails, CLEAN) if births else found))
        for i, (value, nans) in enumerate(zip(results, found, strict=True)):
            if not value or nans is None:
                continue
            trail = np.where(nans, births[0] if births else CLEAN, CLEAN)
            for birth, masks in reversed(kept):
                if masks.get(i) is not None:
                    trail[nans & masks[i]] = birth
            if own.get(i) is not None and (new := nans & own[i]).any():
                trail[new] = self.born(call, "made a NaN", value, new)
            self.mark(value.data, trail)

    def refuse(self, call: _Call, results: Values) -> None:
        """Raise for any NaN at all, and wherever a structural zero kept one away."""
        sequel = "strict=True reports it even if it does no harm"
        for i, value in enumerate(call.inputs):
            if value and (nans := _nans(value)) is not None:
                event = f"was given a NaN from outside, in operand {i},"
                raise _alarm(call.report(event, value, nans), sequel)
        for value in filter(None, results):
            if (nans := _nans(value)) is not None:
                raise _alarm(call.report("made a NaN", value, nans), sequel)
        if call.operator.differentiates(call.attrs):
            for value in filter(None, call.run_plainly()):
                if (nans := _nans(value)) is not None:
                    event = "let a zero win over an infinity or a NaN"
                    raise _alarm(call.report(event, value, nans), sequel)

    def step(self, call: _Call) -> Values:
        expansion = expand(call.operator, call.attrs, call.specs)
        if call.operator.control:
            results = one_by_one(
                call.operator, call.attrs, call.inputs, call.wanted, partial(self.inner, call.place)
            )
        elif expansion.program and _holds_program(call.attrs):  # it has lines of the user's own
            program, derives = (
                expansion.pruned(call.wanted),
                call.operator.differentiates(call.attrs),
            )
            first = call.operator.primal_count(len(call.inputs), call.attrs)
            program = bounded(program, program.inputs[first : len(call.inputs)], ends=not derives)
            results = self.follow(program, [*call.inputs, *expansion.constants], call.place)
        else:
            results = call.run(call.inputs)
            (self.refuse if self.strict else self.blame)(call, results)
        floats = {id(x.data) for x in results if x and x.spec.floating}
        for key in {id(x.data) for x in call.inputs if x} - floats:
            if floats:  # the results carry the NaN on, or have discarded it
                self.unread.pop(key, None)
            else:
                self.interim.add(key)
        return results

    def inner(
        self,
        place: Place,
        passes: Shape,
        operator: OpDef,
        inputs: Values,
        wanted: Wanted = None,
        **attrs: Any,
    ) -> Values:
        """An operator inside a loop or a branch."""
        place = place._replace(passes=place.passes + passes)
        return self.step(_Call(operator, Attrs(attrs), inputs, wanted, place))

    def follow(self, program: Program, inputs: Values, place: Place) -> Values:
        """Run a program one operator at a time."""
        values: dict[Variable, Any] = dict(zip(program.inputs, inputs, strict=True))
        last = {x: i for i, each in enumerate(program.instructions) for x in each.inputs}
        last.update(dict.fromkeys(program.outputs, -1))
        for i, instruction in enumerate(program.instructions):
            operator, attrs, operands, outputs, _, _ = instruction
            if operator is None:
                (spec,) = program.specs_of(outputs)
                values[outputs[0]] = spec and Value(program.constant(instruction), spec)
                continue
            wanted = tuple([x is not None for x in outputs]) if None in outputs else None
            args = [None if x is None else values[x] for x in operands]
            results = self.step(_Call(operator, attrs, args, wanted, place.of(instruction)))
            values.update(zip(outputs, results, strict=True))
            for x in operands:
                if last[x] == i:
                    values.pop(x, None)
        return [None if x is None else values[x] for x in program.outputs]

    def execute(self, plan: Plan, arrays: Sequence[Any], rest: Sequence[Instrument]) -> None:
        program, given, eager = plan.program, iter(arrays), is_eager(plan)
        inputs = [spec and Value(next(given), spec) for spec in program.specs_of(program.inputs)]
        first_written = sum(map(bool, inputs))
        done = eager and not self.strict and not plan.overwrites
        if done:  # nearly always there is no NaN, and one run is enough
            proceed(plan, arrays, rest)
            outputs = map(Value, arrays[first_written:], plan.fresh)
            if all(_nans(value) is None for value in (*inputs, *outputs)):
                return
        before, nested = len(self.dropped), current().nested
        with entering(Mode(care=Care.EXACT)):
            whole = program if eager else bounded(_with_losses(program))
            results = self.follow(whole, inputs, current_place())
        del self.dropped[before:]  # those were parts of the program, not results
        if not eager:
            self.receive(results)
        trails = [*map(self.trail, results)]
        for value in filter(None, results):
            if not any(value.data is array for array in arrays):
                self.mark(value.data, None)
        if not done:
            proceed(plan, arrays, rest)
        for pick, trail in zip(plan.picks, trails, strict=False):
            if pick is not None and pick >= first_written:
                self.mark(arrays[pick], trail)
                if nested and trail is not None:
                    self.interim.add(id(arrays[pick]))


@contextmanager
def detect_nan(strict: bool = False) -> Iterator[None]:
    """A block in which a NaN that reaches a result or a gradient raises `FloatingPointError`.

    The error names the operator that made the NaN, its pass, and the user's forward line. A NaN
    that `where` discards is no alarm. With `strict` every NaN is, at once, and so is each place
    where a masked element's zero wins over an infinity or a NaN.
    """
    detector = _Detector(strict)
    with using(detector), entering(care=Care.EXACT):
        yield
    detector.sound([*detector.unread.values(), *detector.dropped], "a result")
