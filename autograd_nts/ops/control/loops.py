"""The operators `scan` and `while_loop`.

A gradient is a loop that goes back through the passes. That loop is never differentiated itself:
its derivatives come from the loop that carries tangents. So every order takes only plain loops.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core.derive import transposed
from ...core.expansion import Specs, Wanted, traced
from ...core.lower import Lowered, Lowering, Nodes, Roles
from ...core.program import Attrs, Program
from ...core.staging import call_program
from ...core.tensor import Tensor
from ...ir.nodes import Builder, Node
from ...names.opcodes import OpCode
from ..declaration import declare
from ..primitives import zeros_for
from ..shape.reshape import concatenate
from . import indices as indices
from .loop_nodes import Loop, lower_loop, lower_pullback


def run_loop(loop: Loop, operands: Sequence[Any]) -> tuple[Tensor, ...]:
    return (while_loop if loop.length is None else scan)(*operands, **loop.settings())


def _results(builder: Builder, *nodes: Node, **settings: Any) -> list[Node]:
    """They show only the shapes. A stored graph may have any settings, so these are checked."""
    loop = Loop(**settings)
    stack, stop = (loop.length or 0,), loop.carries + loop.sliced
    outputs, inputs = ([*filter(None, specs)] for specs in (loop.outputs, loop.inputs))
    expected = [
        (stack * (loop.carries <= n < stop) + x.shape, x.dtype) for n, x in enumerate(inputs)
    ]
    fits = expected == [(x.shape, x.dtype) for x in nodes] and 0 <= loop.carries <= stop <= len(
        nodes
    )
    fits = fits and expected[: loop.carries] == [
        (x.shape, x.dtype) for x in outputs[: loop.carries]
    ]
    if loop.length is None:
        fits = fits and expected[:1] == [((), bool)] and len(outputs) == loop.carries == stop
    if not fits or stack[0] < 0:
        raise ValueError("the loop's body does not fit its operands")
    return [
        builder.empty(stack * (n >= loop.carries) + x.shape, x.dtype) for n, x in enumerate(outputs)
    ]


def _has_segments(loop: Loop) -> bool:
    return 0 < (loop.checkpoints or 0) < (loop.length or 0)


@declare(
    "segmented_scan", OpCode.FUNC_SCAN, results=lambda body, **_: len(body.outputs), complex=True
)
def _in_segments(*operands: Tensor, **settings: Any) -> list[Tensor]:
    """A loop of loops. Its gradient keeps the outer carries, and runs each inner loop again."""
    loop = Loop(**settings)
    assert loop.length and loop.checkpoints
    inner = loop._replace(length=-(-loop.length // loop.checkpoints), checkpoints=loop.length)
    assert inner.length
    (segments, rest), stop = divmod(loop.length, inner.length), loop.carries + loop.sliced
    whole, left = (
        (np.s_[rest:], np.s_[:rest]) if loop.reverse else (np.s_[: -rest or None], np.s_[-rest:])
    )
    xs, others = operands[loop.carries : stop], operands[stop:]
    cut = [x[whole].reshape(segments, inner.length, *x.shape[1:]) for x in xs]
    specs = [
        *loop.inputs[: loop.carries],
        *(x.spec.replace(shape=x.shape[1:]) for x in cut),
        *loop.inputs[stop:],
    ]
    body, _ = traced(lambda *args: run_loop(inner, args), specs)
    outer = loop._replace(body=body, length=segments, checkpoints=loop.length)
    results = run_loop(outer, [*operands[: loop.carries], *cut, *others])
    carries = results[: loop.carries]
    ys = [y.reshape(loop.length - rest, *y.shape[2:]) for y in results[loop.carries :]]
    if not rest:
        return [*carries, *ys]
    results = run_loop(inner._replace(length=rest), [*carries, *(x[left] for x in xs), *others])
    pairs = zip(ys, results[loop.carries :], strict=True)
    joined = [concatenate(pair[:: -1 if loop.reverse else 1]) for pair in pairs]
    return [*results[: loop.carries], *joined]


def _lower(
    lowering: Lowering, specs: Specs, nodes: Any, roles: Roles, wanted: Wanted, **settings: Any
) -> Lowered:
    if _has_segments(loop := Loop(**settings)):
        return lowering.operator(_in_segments, Attrs(settings), specs, nodes, roles, wanted)
    return lower_loop(lowering, loop, nodes, roles)


def _rule(*args: Tensor | None, **settings: Any) -> Any:
    if _has_segments(Loop(**settings)):
        return _in_segments.gradient(*args, **settings)
    return pullback(*args, **settings)


scan, while_loop = (
    declare(
        name,
        code,
        lower=_results,
        control=_lower,
        rule=_rule,
        results=lambda body, **_: len(body.outputs),
        complex=True,
    )
    for name, code in (("scan", OpCode.FUNC_SCAN), ("while_loop", OpCode.FUNC_WHILE))
)


def _tangents(loop: Loop, operands: Sequence[Any], tangents: Sequence[Any]) -> list[Tensor | None]:
    """Those of the loop's results, by a loop that carries them beside its values."""
    count, moved = len(operands), {n for n, t in enumerate(tangents) if t is not None}
    results = [n for n, reads in enumerate(loop.reads()) if reads & moved]
    carried = [n for n in results if n < loop.carries]
    stop = loop.carries + loop.sliced
    sliced = [n for n in sorted(moved) if loop.carries <= n < stop]
    # Each operand of the new loop: the place of an old one, or that plus `count` for its tangent.
    order = [
        *(*range(loop.carries), *(count + n for n in carried)),
        *(*range(loop.carries, stop), *(count + n for n in sliced)),
        *(*range(stop, count), *(count + n for n in sorted(moved) if n >= stop)),
    ]
    outputs = len(loop.outputs)
    out = [
        *(*range(loop.carries), *(outputs + n for n in carried)),
        *(*range(loop.carries, outputs), *(outputs + n for n in results if n >= loop.carries)),
    ]

    def one_pass(*args: Tensor) -> list[Tensor]:
        given = [*map(dict(zip(order, args, strict=True)).get, range(2 * count))]
        ys = call_program(*given[:count], program=loop.body)
        ts = call_program.tangent(*given, operands=count, of=Attrs({"program": loop.body}))
        both = [*ys, *(zeros_for(y) if t is None else t for y, t in zip(ys, ts, strict=True))]
        return [both[n] for n in out]

    specs = [*loop.inputs, *(x and x.replace() for x in loop.inputs)]
    both = loop._replace(
        body=traced(one_pass, [specs[n] for n in order])[0],
        carries=loop.carries + len(carried),
        sliced=loop.sliced + len(sliced),
        derivatives=tuple(n for n, x in enumerate(out) if x >= outputs or x in loop.derivatives),
    )
    given = [
        *operands,
        *(zeros_for(x) if t is None else t for x, t in zip(operands, tangents, strict=True)),
    ]
    found = dict(zip(out, run_loop(both, [given[n] for n in order]), strict=True))
    return [found.get(outputs + n) for n in range(outputs)]


def _pullback_rule(*args: Any, **settings: Any) -> list[Tensor | None]:
    """With `J` the loop's Jacobian, this differentiates `cotangents · J directions`."""
    loop = Loop(**settings)
    count = len(loop.inputs)
    operands, cotangents, directions = args[:count], args[count:-count], args[-count:]

    def tangents(*inputs: Tensor) -> list[Tensor | None]:
        return _tangents(loop, inputs, directions)

    return [*transposed(tangents, operands, cotangents), *tangents(*operands)]


def _gradients(builder: Builder, *nodes: Node, body: Program, **_: Any) -> list[Node | None]:
    return [
        builder.empty(x.shape, x.dtype) if x.dtype.kind in "fc" else None
        for x in nodes[: len(body.inputs)]
    ]


def _lower_pullback(
    lowering: Lowering, _: Specs, nodes: Nodes, roles: Roles, wanted: Wanted, **settings: Any
) -> Lowered:
    results, roles = lower_pullback(lowering, Loop(**settings), nodes, roles, wanted)
    zeros = (x and lowering.builder.full(x.shape, -0.0, x.dtype) for x in nodes)
    return [x or zero for x, zero in zip(results, zeros, strict=False)], roles


pullback = declare(
    "loop_pullback",
    OpCode.FUNC_SCAN,
    lower=_gradients,
    control=_lower_pullback,
    rule=_pullback_rule,
    results=lambda body, **_: len(body.inputs),
    complex=True,
)
