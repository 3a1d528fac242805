"""The backward pass: walk the records from results to inputs, applying each operator's gradient."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from operator import attrgetter
from sys import getrefcount
from typing import Any

from ..names.opcodes import OpCode
from .dispatch import apply
from .errors import located
from .expansion import as_results, explaining
from .mode import current
from .operator import Operator, declare, operator_named
from .program import Attrs
from .spec import Spec
from .tensor import Tensor
from .value import Record, Value

Cotangents = dict[Record, list[Any]]  # for each result of a record: a value, or `None` for zero


def history(values: Iterable[Value], levels: int, since: int = 0) -> list[Record]:
    """The records, oldest first, through which `values` depend on `levels`."""
    found = {value.record for value in values if value.record and value.mask & levels}
    pending = list(found)
    while pending:
        for value in pending.pop().inputs:
            if value is not None and value.mask & levels:
                record = value.record
                if record and record not in found and record.serial >= since:
                    found.add(record)
                    pending.append(record)
    return sorted(found, key=attrgetter("serial"))


def fit(gradient: Value, spec: Spec) -> Value:
    """`gradient` in the shape, dtype and layout of `spec`. Here alone is broadcasting undone."""
    own = gradient.spec
    if own.shape != spec.shape:
        (gradient,) = apply(operator_named("sum_to"), [gradient], Attrs({"shape": spec.shape}))
    if own.dtype != spec.dtype:
        (gradient,) = apply(operator_named("cast"), [gradient], Attrs({"dtype": spec.dtype.name}))
    if gradient.spec.layout != spec.layout:
        (gradient,) = apply(operator_named("relabel"), [gradient], Attrs({"layout": spec.layout}))
    return gradient


def _added_gradient(total: Tensor, *args: Any, operator: Operator, of: Attrs) -> Tensor:
    return total + operator.gradient(*args, **of)[0]


# As one kernel, in place, this costs only as much as the part that the operator read.
_accumulate = declare("accumulate", OpCode.MATH_SUM, body=_added_gradient)


def _is_spare(slots: Sequence[Any], index: int) -> bool:
    """Whether only this list holds the value and its memory, so that it may be overwritten."""
    held_once = getrefcount(slots[index]) == getrefcount(slots[index].data) == 2
    return held_once and not slots[index].mask and current().trace is None


def _gradients(
    record: Record, given: list[Any], wanted: tuple[bool, ...], cotangents: Cotangents
) -> Sequence[Value | None]:
    operator, attrs, inputs = record.operator, record.attrs, record.inputs
    if operator is None or attrs is None:
        return given
    if record.released:
        message = (
            "its saved values were released by an earlier pass: give that one retain_graph=True"
        )
        specs = [value and value.spec for value in inputs]
        raise located(RuntimeError(message), operator.title(specs, attrs))
    if operator.inline:
        with explaining(operator, attrs, (), record.source):
            tensors = [value and Tensor(value) for value in (*inputs, *given)]
            return as_results(Operator.derive_gradient(operator, *tensors, **attrs))
    donated = None
    if operator.touches_part and wanted[0] and (whole := inputs[0]) and whole.record:
        totals = cotangents.get(whole.record)
        if operator.touches_part == "writes":
            donated = len(inputs) if _is_spare(given, 0) else None
        elif (
            totals and totals[whole.index] and not given[0].mask and _is_spare(totals, whole.index)
        ):
            args = [totals[whole.index], *(x and x.without(-1) for x in inputs), *given]
            settings = Attrs({"operator": operator, "of": attrs})
            (totals[whole.index],) = apply(_accumulate, args, settings, donated=0)
            return [None] * len(inputs)
    return apply(
        operator.gradient, (*inputs, *given), attrs, wanted, record, record.source, donated
    )


def pull_back(
    seeds: Iterable[tuple[Value, Value]],
    records: Sequence[Record],
    targets: Iterable[Record],
    levels: int,
    release: bool = False,
) -> Cotangents:
    """The cotangents at `targets`, given pairs of a result and its cotangent, and their history."""
    ends = set(targets)
    useful, steps = set(ends), []
    for record in records:
        wanted = tuple(
            [x is not None and x.record in useful and x.mask & levels != 0 for x in record.inputs]
        )
        if True in wanted:
            useful.add(record)
            steps.append((record, wanted))
    cotangents: Cotangents = {}
    add = operator_named("elementwise_add")

    def send(value: Any, gradient: Value) -> None:
        spec = value.record.specs[value.index]
        if gradient.spec is not spec:
            gradient = fit(gradient, spec)
        slots = cotangents.get(value.record)
        if slots is None:
            slots = cotangents[value.record] = [None] * len(value.record.specs)
        elif slots[value.index] is not None:
            (gradient,) = apply(
                add, (slots[value.index], gradient), cause=value.record, source=source
            )
        slots[value.index] = gradient

    source = None
    for result, seed in seeds:
        if result.record in useful and result.mask & levels:
            send(result, seed)
    for record, wanted in reversed(steps):
        given = cotangents.get(record) if record in ends else cotangents.pop(record, None)
        if given is not None:
            source, given = record.source, list(given) if record in ends else given
            found = list(_gradients(record, given, wanted, cotangents))
            for index, value in enumerate(record.inputs):
                if wanted[index] and found[index] is not None:
                    send(value, found[index])
            found.clear()  # so that the next step may overwrite what was sent
    if release:  # last, so that a pass that fails can be made again
        for record, _ in steps:
            if record.operator is not None:
                record.released = True
                if not record.operator.linear:
                    record.inputs = tuple([value and value.hollowed() for value in record.inputs])
    return cotangents


def gradients_at(
    seeds: Sequence[tuple[Value, Value]],
    inputs: Sequence[Value],
    levels: int,
    release: bool = False,
) -> list[Value | None]:
    """The cotangent of each of `inputs`, or `None` where it is zero."""
    targets = [value.record for value in inputs if value.record]
    since = min((record.serial for record in targets), default=0)
    records = history((result for result, _ in seeds), levels, since)
    found = pull_back(seeds, records, targets, levels, release)
    return [found[x.record][x.index] if x.record in found else None for x in inputs]
