"""Loops and branches under `vmap`.

Either the body runs on the whole batch, or the batch becomes a loop around the operator. That lets
each element take its own branch and its own number of passes. If the work is small, it also lets
the elements fill the lanes of vectors.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ..core.dispatch import apply
from ..core.expansion import Wanted, traced
from ..core.opdef import OpDef
from ..core.program import Attrs, Program
from ..core.tensor import Tensor, as_value
from ..names.layouts import Layout
from ..ops.control.branches import switch
from ..ops.control.loop_nodes import Loop
from ..ops.control.loops import run_loop, scan, while_loop
from ..ops.primitives import broadcast
from ..ops.shape.reshape import moveaxis

SMALL = 32  # elements of each value in a body
Batched = tuple[Any, bool]
Run = Callable[[Program, Sequence[Batched], int], list[Batched]]  # `vmap`'s, on a program


def _one_by_one(
    operator: OpDef, attrs: Attrs, operands: Sequence[Batched], wanted: Wanted
) -> list[Batched]:
    order = sorted((n for n, (x, _) in enumerate(operands) if x), key=lambda n: not operands[n][1])
    sliced = sum(flag for _, flag in operands)
    present: list[bool] = []

    def on_element(*args: Tensor) -> list[Tensor]:
        given = dict(zip(order, map(as_value, args), strict=True))
        results = apply(operator, [*map(given.get, range(len(operands)))], attrs, wanted)
        present.extend(x is not None for x in results)
        return [Tensor(x) for x in results if x]

    specs = [
        x.spec.replace(shape=x.spec.shape[1:]) if flag else x.spec
        for x, flag in (operands[n] for n in order)
    ]
    body, _ = traced(on_element, specs)
    kept = [n for n, flag in enumerate(present) if flag]
    if operator in (scan, while_loop):
        derivatives = [place for place, n in enumerate(kept) if n in attrs.get("derivatives", ())]
    else:
        derivatives = (
            [*range(len(kept))] if operator is not switch or attrs.get("derivatives") else []
        )
    loop = Loop(
        body, 0, sliced, operands[order[0]][0].spec.shape[0], derivatives=tuple(derivatives)
    )
    results = iter(run_loop(loop, [Tensor(operands[n][0]) for n in order]))
    return [(as_value(next(results)), True) if flag else (None, False) for flag in present]


def _is_small(program: Program) -> bool:
    """Whole inputs do not count: a body may read a little of a large one."""
    inner = (
        x for each in program.instructions for x in each.attrs.values() if isinstance(x, Program)
    )
    results = (
        x
        for each in program.instructions
        if each.operator not in (scan, while_loop)
        for x in program.specs_of(each.outputs)
    )
    return all(x is None or x.size <= SMALL for x in results) and all(map(_is_small, inner))


def _spread(x: Any, batched: bool, size: int) -> Tensor:
    return Tensor(x) if batched else broadcast(Tensor(x), (size, *x.spec.shape))


def batched_body(
    loop: Loop, operands: Sequence[Batched], size: int, run: Run
) -> list[Batched] | None:
    """`None` if the elements disagree on whether to go on."""
    flags, stop = [flag for _, flag in operands], loop.carries + loop.sliced
    found: list[bool] = []

    def on_batch(*args: Tensor) -> list[Tensor]:
        results = run(loop.body, [*zip(map(as_value, args), flags, strict=True)], size)
        found[:] = [flag or (n < loop.carries and flags[n]) for n, (_, flag) in enumerate(results)]
        return [
            _spread(*x, size) if flag else Tensor(x[0])
            for x, flag in zip(results, found, strict=True)
        ]

    while True:  # a carry that becomes a batch in one pass is one in all
        specs = [
            x and (x.replace(shape=(size, *x.shape), layout=Layout.ANY) if flag else x)
            for x, flag in zip(loop.inputs, flags, strict=True)
        ]
        body, constants = traced(on_batch, specs)
        if found[: loop.carries] == flags[: loop.carries]:
            break
        flags[: loop.carries] = found[: loop.carries]
    if loop.length is None and flags[0]:
        return None
    given = [
        _spread(*x, size) if flag else Tensor(x[0]) for x, flag in zip(operands, flags, strict=True)
    ]
    for n in range(loop.carries, stop):
        given[n] = moveaxis(given[n], 0, 1) if flags[n] else given[n]
    results = run_loop(loop._replace(body=body), [*given, *map(Tensor, constants)])
    return [
        (as_value(moveaxis(y, 1, 0) if flag and n >= loop.carries else y), flag)
        for n, (y, flag) in enumerate(zip(results, found, strict=True))
    ]


def on_batch(
    operator: OpDef, attrs: Attrs, operands: Sequence[Batched], wanted: Wanted, size: int, run: Run
) -> list[Batched]:
    """An operator that holds programs, on operands of which some are batches."""
    is_loop = operator in (scan, while_loop)
    if (
        is_loop
        and not _is_small(attrs["body"])
        and (found := batched_body(Loop(**attrs), operands, size, run))
    ):
        return found
    return _one_by_one(operator, attrs, operands, wanted)
