"""Branches and loops. A body is a function from its inputs to a list of its outputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .rules import Array, known, rule

Body = Callable[..., list[Array]]


def _stacked(
    rows: Sequence[Sequence[Array]], example: Callable[[], Sequence[Array]]
) -> list[Array]:
    """Without any pass, an `example` shows the shapes."""
    if rows:
        return [np.stack(x) for x in zip(*rows, strict=True)]
    return [np.zeros((0, *x.shape), x.dtype) for x in example()]


def scanned(step: Callable[..., Any], carries: Sequence[Array], xs: Sequence[Array]) -> Any:
    rows = []
    for n in range(len(xs[0])):
        carries, ys = step(carries, [x[n] for x in xs])
        rows.append(ys)
    return carries, _stacked(
        rows, lambda: step(carries, [np.zeros(x.shape[1:], x.dtype) for x in xs])[1]
    )


@rule
def if_(condition: Array, *, then_branch: Body, else_branch: Body) -> Any:
    return then_branch() if known(condition) else else_branch()


@rule
def loop(limit: Array, condition: Array, *carries: Array, body: Body, outputs: int) -> Any:
    """Without a `condition` to start from, the body's own is ignored."""
    going, count = np.array(True) if condition is None else condition, len(carries)
    rows: list[Sequence[Array]] = []
    while (limit is None or len(rows) < known(limit)) and (condition is None or known(going)):
        going, *results = body(np.array(len(rows)), going, *carries)
        carries = (*results[:count],)
        rows.append(results[count:])
    if outputs <= count:
        return carries
    return *carries, *_stacked(rows, lambda: body(np.array(0), going, *carries)[1 + count :])


@rule
def scan(
    *inputs: Array,
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> Any:
    count = len(inputs) - num_scan_inputs

    def step(carries: Sequence[Array], slices: Sequence[Array]) -> Any:
        results = body(*carries, *slices)
        return results[:count], results[count:]

    def each(arrays: Sequence[Array], axes: Sequence[int], directions: Sequence[int]) -> Any:
        zeros = [0] * len(arrays)
        return zip(
            arrays, axes or zeros, (-1 if x else 1 for x in directions or zeros), strict=True
        )

    given = each(inputs[count:], scan_input_axes, scan_input_directions)
    carries, ys = scanned(
        step, inputs[:count], [np.moveaxis(x, n, 0)[::way] for x, n, way in given]
    )
    found = each(ys, scan_output_axes, scan_output_directions)
    return *carries, *(np.moveaxis(y[::way], 0, n) for y, n, way in found)
