"""Applies an operator to values: runs it or traces it, and tells the levels that are watching."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

from ..ir.steps import Failed
from ..ir.zeros import Care
from .boundaries import InRule
from .devices import mixes_devices, refuse_mixing
from .eager import Prepared, interpret, prepared
from .errors import Source, user_line, user_site
from .expansion import Cache, Specs, Wanted, expand, explaining
from .hearing import are_plain, ears, unheard
from .hooks import hooks
from .levels import Level
from .locks import await_writers, claims
from .mode import current
from .numbers import NUMBERS
from .opdef import OpDef
from .program import NO_ATTRS, Attrs, Program, Variable
from .roots import SQUARES, mark_root
from .tensor import Number, Tensor, as_value
from .trace import Mode, Trace
from .value import Record, Symbol, Value, hollowed

Values = Sequence[Value | None]
_FILLING = frozenset(("fill_constant", "fill_any_like"))
_COPYING = frozenset(("copy", "cast", "stop_gradient", "to_device", "relabel"))


def apply(
    operator: OpDef,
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
        args = mode.trace, mode, operator, inputs, attrs, wanted, cause, source
        return unheard(_trace, *args) if ears.open else _trace(*args)
    key: list[Any] = [
        operator,
        attrs.key,
        wanted,
        donated,
        operator.may_differentiate and mode.care,
    ]
    mask, arrays = 0, []
    for value in inputs:
        if value is None:
            key.append(None)
        else:
            if type(data := value.data) is Symbol:
                raise data.trace.unknown(value.spec)
            arrays.append(data)
            key.append(value.spec)
            mask |= value.mask
    if (ready := prepared.get(signature := tuple(key))) is None:
        if mixes_devices(specs := signature[5:]):
            refuse_mixing(operator, inputs)
            signature += ("mixed",)  # so that the next call is checked too
        ready = prepared.get(signature) or prepared.keep(
            signature,
            Prepared(operator, attrs, wanted, donated, specs, source, (), key[4] or Care.PLAIN),
        )
    if claims:
        await_writers(arrays)
    if ready.plan is None:
        results = interpret(operator, inputs, attrs, wanted)
    else:
        ready.run(arrays)
        results = [spec and Value(arrays[pick], spec) for pick, spec in ready.outputs]
    if mask and (mask := mask & Level.live & ~mode.paused):
        _differentiate(operator, inputs, attrs, results, mask, cause, source, ready)
    return results


_results = Cache()


def _result_specs(
    trace: Trace, operator: OpDef, attrs: Attrs, inputs: Values, source: Source | None
) -> Specs:
    """They do not depend on which element is indexed, so a Python loop expands its kernel once."""
    specs = tuple([value and value.spec for value in inputs])
    if (found := _results.get(key := (operator, attrs.key, specs))) is not None:
        return found
    lifted = (lift := operator.forward.lifts_indices) and lift(attrs)
    general = (operator, "any index", Attrs(lifted[0]).key, specs) if lifted else key
    if (found := _results.get(general)) is not None:
        return _results.keep(key, found)
    if (mixes := mixes_devices(specs)) and not trace.kernel:
        refuse_mixing(operator, inputs)
    # In a kernel, errors will name the operator that the user called.
    with explaining(operator, attrs, specs, source) if source else nullcontext():
        expansion = expand(operator, attrs, specs, trace.for_eager)
    trace.customised |= expansion.customised
    if not (mixes or expansion.customised):
        _results.keep(general, expansion.results)
    return expansion.results


def _trace(
    trace: Trace,
    mode: Mode,
    operator: OpDef,
    inputs: Values,
    attrs: Attrs,
    wanted: Wanted,
    cause: Record | None,
    source: Source | None,
) -> list[Any]:
    inputs = [value and trace.lift(value) for value in inputs]
    if source or not trace.kernel:
        source = source or user_line()
        source = InRule(source) if mode.in_rule else source
    outputs = _result_specs(trace, operator, attrs, inputs, source)
    if wanted is not None and not all(wanted):
        outputs = tuple([x if wanted[i] else None for i, x in enumerate(outputs)])
    position = cause.position if cause and cause.trace is trace.identity else None
    symbols = trace.emit(operator, attrs, inputs, outputs, mode, source, position)
    results = [symbol and Value(symbol, trace.specs[symbol.number]) for symbol in symbols]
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
    operator: OpDef,
    inputs: Values,
    attrs: Attrs,
    results: Values,
    mask: int,
    cause: Record | None,
    source: Source | None,
    ready: Prepared | None = None,
) -> Record | None:
    """Put the application on the tape, and carry tangents through it."""
    if not operator.differentiable:
        return None
    record = None
    if mask & Level.reverse:
        saved = hollowed(inputs) if ready and ready.hollows else tuple(inputs)
        specs = tuple([value and value.spec for value in results])
        site = user_site() if source is None else source
        record = Record(operator, attrs, saved, specs, site, cause, bool(ready and ready.heavy))
    used = False
    for index, value in enumerate(results):
        if value is not None and value.spec.floating:
            value.mask, value.record, value.index, used = mask, record, index, True
    if used and mask & ~Level.reverse:
        for level in Level.forward:
            if mask & level.bit:
                level.carry(operator, inputs, attrs, results, source)
    return record if used else None


def call(operator: OpDef, /, *operands: Any, **settings: Any) -> Any:
    """`apply`, on what users pass and get.

    Small tensors cost what Python's calls cost. So the usual case, an eager operator with one
    result that at most the tape is watching, is spelled out here.
    """
    mode, attrs = current(), Attrs(settings) if settings else NO_ATTRS
    inputs: list[Any] = []
    mask, arrays, key = 0, [], [operator, attrs.key, None, None, False]
    usual, rooted = mode.trace is None, operator.squared
    if not usual and ears.open and are_plain(operands):
        return unheard(call, operator, *operands, **settings)
    for x in operands:
        if usual and (type(x) is Tensor or type(x) is Number):
            value = x._value
        elif x is None:
            inputs.append(None)
            key.append(None)
            continue
        elif type(x) is not float and hasattr(x, "tocoo"):
            return hooks.on_sparse(operator, operands, settings)
        else:
            value = as_value(x)
        inputs.append(value)
        arrays.append(value.data)
        key.append(value.spec)
        mask |= value.mask
        usual = usual and type(value.data) is not Symbol
        rooted = rooted or value.root_of
    if mask:
        mask &= Level.live & ~mode.paused
    ready = prepared.get(tuple(key)) if usual and not mask & ~Level.reverse else None
    if ready is None or (spec := ready.single) is None or operator.several:
        results = apply(operator, inputs, attrs)
        if operator.several:
            return tuple([x and (Tensor if x.spec.shape else Number)(x) for x in results])
        (result,) = results
    else:
        plan = ready.plan
        if claims:
            await_writers(arrays)
        try:
            arrays.append(data := ready.new())
            plan.execute(*arrays)
        except (Failed, MemoryError) as failure:
            raise plan.explain(failure) from None
        if not (mask and spec.floating and operator.differentiable):
            return (Tensor if spec.shape else _without_axes(operator, operands))(Value(data, spec))
        saved = hollowed(inputs) if ready.hollows else tuple(inputs)
        record = Record(operator, attrs, saved, ready.specs, user_site(), None, ready.heavy)
        result = Value(data, spec, mask, record)
    if rooted and result:
        mark_root(result, operator, inputs, attrs)
    if (squares := SQUARES.get(operator.name)) and result and (mask or not usual):
        result.squares = None if result.spec.complex else squares(*inputs, **attrs)
    return (Tensor if result.spec.shape else _without_axes(operator, operands))(result)


def _without_axes(operator: OpDef, operands: Sequence[Any]) -> type[Tensor]:
    """NumPy gives such a result as a scalar, unless it is a new array or a copy of one."""
    name = operator.name
    is_array = name in _FILLING or (name in _COPYING and not isinstance(operands[0], NUMBERS))
    return Tensor if is_array else Number


hooks.call = call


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
