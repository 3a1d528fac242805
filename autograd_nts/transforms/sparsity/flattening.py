"""Rewrites a program in primitives and `scan` alone, for following dependencies through it.

The result is never run as a whole. It takes every branch, and no check in it can fail.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ...core.dispatch import apply
from ...core.expansion import Specs, Wanted, as_results, expand, traced
from ...core.program import Program, Variable
from ...core.staging import call_program
from ...core.tensor import Tensor, as_value
from ...core.value import Value
from ...ir.spec import Spec
from ...ops.control.loop_nodes import Loop
from ...ops.control.loops import run_loop
from ...ops.elementwise.comparisons import greater_equal
from ...ops.primitives import broadcast, cast, select, zeros_for
from ...ops.sparse.kernels import as_program
from ..vmap import Batched, apply_batched
from ..vmap_control import batched_body

ANY_NUMBER = 2**40  # of passes, as the length of what was a `while_loop`
Values = Sequence[Any]


def interpret(program: Program, inputs: Values, step: Callable[..., Any], given: Any) -> list[Any]:
    """Runs `step(instruction, operands)` for each. `given` converts a constant, or `None`."""
    values: dict[Variable, Any] = dict(zip(program.inputs, inputs, strict=True))
    for each, expired in zip(program.instructions, program.expiring, strict=True):
        values[None] = given(None)
        if each.operator is None:
            (spec,) = filter(None, program.specs_of(each.outputs))
            results = [given(Value(program.constant(each), spec))]
        else:
            results = step(each, [values[x] for x in each.inputs])
        values.update(zip(each.outputs, results, strict=True))
        for variable in expired:
            del values[variable]
    return [given(None) if x is None else values[x] for x in program.outputs]


def _wanted(outputs: Sequence[Variable]) -> Wanted:
    return tuple([x is not None for x in outputs]) if None in outputs else None


def _inlined(program: Program, *inputs: Any) -> list[Any]:
    values = [x if x is None or type(x) is Value else as_value(x) for x in inputs]
    return [x and Tensor(x) for x in interpret(program, values, _step, lambda x: x)]


def _step(instruction: Any, values: Values) -> list[Any]:
    operator, attrs = instruction[:2]
    specs, wanted = tuple([x and x.spec for x in values]), _wanted(instruction.outputs)
    if operator.name == "sparse_loop":
        return as_results(_inlined(as_program(specs, **attrs), *values))
    if operator.name in _REWRITES:
        return as_results(_REWRITES[operator.name](*[x and Tensor(x) for x in values], **attrs))
    if (expansion := expand(operator, attrs, specs)).program is None:
        return apply(operator, values, attrs, wanted)
    return as_results(_inlined(expansion.pruned(wanted), *values, *expansion.constants))


def flattened(program: Program) -> tuple[Program, list[Value]]:
    """The new program, and the constants that it takes last."""
    flat, constants = traced(partial(_inlined, program), program.specs_of(program.inputs))
    return flat.pruned(), constants


def _scan(loop: Loop, body: Callable[..., Any], specs: Specs, operands: Values) -> Values:
    program, constants = traced(body, specs)
    program, more = flattened(program.pruned())
    length = ANY_NUMBER if loop.length is None else loop.length
    plain = Loop(program, loop.carries, loop.sliced, length, loop.reverse)
    return run_loop(plain, [*operands, *map(Tensor, constants + more)])


def _loop(*operands: Tensor, **settings: Any) -> Values:
    loop = Loop(**settings)
    return _scan(loop, partial(call_program, program=loop.body), loop.inputs, operands)


def _pullback(*args: Any, **settings: Any) -> list[Tensor | None]:
    """A loop that keeps its carries, and one that goes back through them.

    After any number of passes, a carry stands for what it was in each of them.
    """
    loop = Loop(**settings)
    count, carries, stop = len(loop.inputs), loop.carries, loop.carries + loop.sliced
    operands, given, stacks = args[:count], args[count:], loop.length is not None

    def forward(*inputs: Tensor) -> list[Tensor]:
        return [*call_program(*inputs, program=loop.body)[:carries], *inputs[: carries * stacks]]

    saved = _scan(loop, forward, loop.inputs, operands)[carries * stacks :]
    floats = [n for n, x in enumerate(operands) if x.spec.floating]
    totals = [n for n in floats if not carries <= n < stop]
    stacked = [n for n in floats if n not in totals]
    ys = [n for n in range(carries, len(given)) if given[n] is not None]

    def backward(*inputs: Tensor) -> list[Tensor]:
        sums, rest = dict(zip(totals, inputs, strict=False)), inputs[len(totals) :]
        seeds = {n: sums.pop(n) for n in totals if n < carries} | dict(zip(ys, rest, strict=False))
        primal = rest[len(ys) :]
        found = call_program.gradient(
            *primal, *map(seeds.get, range(len(given))), program=loop.body
        )
        parts = {n: zeros_for(primal[n]) if found[n] is None else found[n] for n in floats}
        return [parts[n] + sums[n] if n in sums else parts[n] for n in (*totals, *stacked)]

    starts = [
        zeros_for(operands[n]) if n >= carries or given[n] is None else given[n] for n in totals
    ]
    specs = [x and x.replace() for x in (*(x.spec for x in starts), *(loop.outputs[n] for n in ys))]
    sliced = len(ys) + stop * stacks
    back = loop._replace(carries=len(totals), sliced=sliced, reverse=not loop.reverse)
    inputs = [*starts, *(given[n] for n in ys), *saved, *operands[carries:]]
    results = _scan(back, backward, (*specs, *loop.inputs), inputs)
    return [*map(dict(zip(totals + stacked, results, strict=True)).get, range(count))]


def _switch(index: Tensor, *operands: Any, branches: Sequence[Program], **_: Any) -> Values:
    results = _inlined(branches[0], *operands)
    for number, branch in enumerate(branches[1:], 1):
        pairs = zip(_inlined(branch, *operands), results, strict=True)
        results = [select(greater_equal(index, number), *pair) for pair in pairs]
    return results


def _in_range(x: Tensor, low: int, high: int, **_: Any) -> Tensor:
    x = cast(x, dtype="int64")
    return select(greater_equal(x, low) > greater_equal(x, high), x, low)


_REWRITES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("scan", "while_loop"), _loop),
    "loop_pullback": _pullback,
    "switch": _switch,
    "in_range": _in_range,
    "require": lambda x, *_, **__: cast(x, dtype=x.dtype.name),
}


def _on_batch(program: Program, inputs: Sequence[Batched], size: int) -> list[Batched]:
    """As `vmap` runs a program, except that the batch never becomes a loop."""

    def step(each: Any, operands: Sequence[Batched]) -> Any:
        operator, attrs = each[:2]
        if operator.control:
            return batched_body(Loop(**attrs), operands, size, _on_batch)
        specs = program.specs_of(each.inputs)
        return apply_batched(operator, attrs, operands, specs, _wanted(each.outputs), size, None)

    return interpret(program, inputs, step, lambda x: (x, False))


def all_passes(loop: Loop) -> tuple[Program, list[Value]]:
    """A flat body for all passes at once, given what each is carried. Also its constants."""
    size, stop = loop.length or 0, loop.carries + loop.sliced

    def passes(*inputs: Tensor) -> list[Tensor]:
        given = [(as_value(x), n < stop) for n, x in enumerate(inputs)]
        results = [(Tensor(x), flag) for x, flag in _on_batch(loop.body, given, size)]
        return [x if flag else broadcast(x, (size, *x.shape)) for x, flag in results]

    specs = [
        x and Spec((size, *x.shape), x.dtype, weak=x.weak) if n < stop else x
        for n, x in enumerate(loop.inputs)
    ]
    program, constants = traced(passes, specs)
    program, more = flattened(program.pruned())
    return program, constants + more
