"""Applies an operator to values: runs it or traces it, and tells the levels that are watching."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..backends.steps import Failed
from .errors import Source, user_line
from .expansion import Cache, Customised, Specs, Wanted, as_results, expand, explaining
from .mode import Level, Mode, current, entering
from .operator import Operator
from .plan import Plan, single
from .program import NO_ATTRS, Attrs, Program, Variable
from .tensor import Tensor, as_value
from .trace import Trace
from .value import Record, Symbol, Value

Values = Sequence[Value | None]

_plans = Cache(4096)


def apply(
    operator: Operator,
    inputs: Values,
    attrs: Attrs = NO_ATTRS,
    wanted: Wanted = None,
    cause: Record | None = None,
    source: Source | None = None,
    donated: int | None = None,
) -> list[Any]:
    """The operator's results; those that are not `wanted`, or are zero gradients, are `None`.

    `cause` is the record that a gradient belongs to. The first result may be written over the
    input at `donated`, which nothing else may refer to.
    """
    mode = current()
    if mode.trace is not None:
        return _trace(mode.trace, mode, operator, inputs, attrs, wanted, cause, source)
    mask, arrays, key = 0, [], [operator, attrs.key, wanted, donated]
    for value in inputs:
        if value is None:
            key.append(None)
        else:
            if type(data := value.data) is Symbol:
                raise data.trace.unknown(value.spec)
            arrays.append(data)
            key.append(value.spec)
            mask |= value.mask
    plan = _plans.get(signature := tuple(key))
    if plan is None:
        plan = _plans.keep(
            signature, _plan(operator, attrs, signature[4:], wanted, donated, source)
        )
    results: list[Any]
    if plan is Customised:
        results = _interpret(operator, inputs, attrs, wanted)
    elif plan.simple and donated is None:  # nearly every call, so spelled out
        spec = plan.simple
        try:
            data = plan.backend.empty(spec.storage, spec.dtype)
            plan.execute(*arrays, data)
        except (Failed, MemoryError) as failure:
            raise plan.explain(failure) from None
        results = [None] * len(plan.specs)
        results[plan.place] = Value(data, spec)
    else:
        given = [] if donated is None or plan.picks[0] != len(arrays) else [inputs[donated].data]  # type: ignore[union-attr]
        outputs = zip(plan.run(arrays, given), plan.specs, strict=True)
        results = [spec and Value(data, spec) for data, spec in outputs]
    if mask := mask & Level.live & ~mode.paused:
        _differentiate(operator, inputs, attrs, results, mask, cause, source)
    return results


def _plan(
    operator: Operator,
    attrs: Attrs,
    specs: Specs,
    wanted: Wanted,
    donated: int | None,
    source: Source | None,
) -> Any:
    try:
        with explaining(operator, attrs, specs, source):
            overwrites = {} if donated is None else {0: sum(map(bool, specs[:donated]))}
            return Plan(single(operator, attrs, specs, wanted), overwrites, share=True)
    except Customised:
        return Customised


def _interpret(operator: Operator, inputs: Values, attrs: Attrs, wanted: Wanted) -> list[Any]:
    """Call the kernel as the Python function that it is."""
    specs = tuple([value and value.spec for value in inputs])
    with entering(Mode(paused=-1)), explaining(operator, attrs, specs):
        tensors = [value and Tensor(value.without(-1)) for value in inputs]
        results = as_results(operator.kernel(specs)(*tensors, **attrs))
        if len(results) != (count := operator.result_count(len(inputs), attrs)):
            raise ValueError(f"the kernel gave {len(results)} results in place of {count}")
    return [
        x and x.without(-1) if wanted is None or wanted[i] else None for i, x in enumerate(results)
    ]


def _trace(
    trace: Trace,
    mode: Mode,
    operator: Operator,
    inputs: Values,
    attrs: Attrs,
    wanted: Wanted,
    cause: Record | None,
    source: Source | None,
) -> list[Any]:
    inputs = [value and trace.lift(value) for value in inputs]
    specs = tuple([value and value.spec for value in inputs])
    if trace.kernel and not source:  # errors will name the operator that the user called
        expansion = expand(operator, attrs, specs, trace.for_eager)
    else:
        source = source or user_line()
        with explaining(operator, attrs, specs, source):
            expansion = expand(operator, attrs, specs, trace.for_eager)
    trace.customised |= expansion.customised
    outputs = [x if wanted is None or wanted[i] else None for i, x in enumerate(expansion.results)]
    position = cause.position if cause and cause.trace is trace.identity else None
    symbols = trace.emit(operator, attrs, inputs, outputs, mode, source, position)
    results = [spec and Value(symbol, spec) for symbol, spec in zip(symbols, outputs, strict=True)]
    mask = 0
    for value in filter(None, inputs):
        mask |= value.mask
    mask &= Level.live & ~mode.paused
    if mask and (
        record := _differentiate(operator, inputs, attrs, results, mask, cause, source or NOWHERE)
    ):
        record.trace, record.position = trace.identity, next(filter(None, symbols)).number
    return results


NOWHERE: Any = ()  # the source of what a kernel does inside


def _differentiate(
    operator: Operator,
    inputs: Values,
    attrs: Attrs,
    results: Values,
    mask: int,
    cause: Record | None,
    source: Source | None,
) -> Record | None:
    """Put the application on the tape, and carry tangents through it."""
    if not operator.differentiable:
        return None
    record = None
    if mask & Level.reverse:
        saved = tuple([x and x.hollowed() for x in inputs] if operator.linear else inputs)
        specs = tuple([value and value.spec for value in results])
        record = Record(
            operator, attrs, saved, specs, user_line() if source is None else source, cause
        )
    used = False
    for index, value in enumerate(results):
        if value is not None and value.spec.floating:
            value.mask, value.record, value.index, used = mask, record, index, True
    if used and mask & ~Level.reverse:
        for level in Level.forward:
            if mask & level.bit:
                _carry_tangents(level, operator, inputs, attrs, results, source)
    return record if used else None


def _carry_tangents(
    level: Level,
    operator: Operator,
    inputs: Values,
    attrs: Attrs,
    results: Values,
    source: Source | None,
) -> None:
    tangents = [x.tangents.get(level) if x and x.tangents else None for x in inputs]
    if not any(tangents):
        return
    settings = Attrs({"operands": len(inputs), "of": attrs})
    wanted = tuple([bool(value and value.spec.floating) for value in results])
    with entering(paused=current().paused | -level.bit):  # only older levels see a tangent's making
        carried = apply(operator.tangent, [*inputs, *tangents], settings, wanted, source=source)
    for value, tangent in zip(results, carried, strict=True):
        if value and tangent:
            value.tangents = {**(value.tangents or {}), level: tangent}


def call(operator: Operator, operands: Sequence[Any], settings: dict[str, Any]) -> Any:
    """`apply`, on what users pass and get."""
    if current().trace is None:
        inputs = [
            x._value if type(x) is Tensor else None if x is None else as_value(x) for x in operands
        ]
    else:
        inputs = [None if x is None else as_value(x) for x in operands]
    attrs = Attrs(settings) if settings else NO_ATTRS
    results = apply(operator, inputs, attrs)
    if operator.several:
        return tuple([value and Tensor(value) for value in results])
    (result,) = results
    if operator.squared and (result.mask or type(result.data) is Symbol):
        result.root_of = operator.squared, [x and x.without(0) for x in inputs], attrs
    return Tensor(result)


Operator.call = call


def replay(program: Program, inputs: Values) -> list[Value | None]:
    """Apply a program's operators one by one, to these inputs."""
    values: dict[Variable, Any] = dict(zip(program.inputs, inputs, strict=True))
    for instruction in program.instructions:
        operator, attrs, operands, outputs, source, _ = instruction
        values[None] = None
        if operator is None:
            values[outputs[0]] = Value(program.constant(instruction), program.specs[outputs[0]])  # type: ignore[index]
            continue
        wanted = tuple([x is not None for x in outputs]) if None in outputs else None
        results = apply(operator, [values[x] for x in operands], attrs, wanted, source=source)
        values.update(zip(outputs, results, strict=True))
    return [None if x is None else values[x] for x in program.outputs]
