"""Branches and loops.

Each becomes one of the engine's where it is traced, or is long. If its shapes change, or depend on
the pass, it runs in Python, which needs to know its conditions.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...core.errors import located
from ...core.mode import current
from ...core.tensor import Tensor
from ...core.trace import TracingError
from ...transforms import branches, loops
from .rules import Array, known, rule

LONG = 200  # passes; fewer run in Python before a loop would be compiled


class Subgraph(NamedTuple):
    run: Callable[..., list[Array]]  # from its inputs to its outputs
    reads_tensors: bool  # from the graphs around it


def _compiles(body: Subgraph, inputs: Sequence[Array], length: int = 0) -> bool:
    """Arithmetic on shapes stays in NumPy."""
    has_data = body.reads_tensors or any(isinstance(x, Tensor) for x in inputs)
    return has_data and (current().trace is not None or length >= LONG)


def _first_of(compiled: Sequence[Callable[[], Any]], in_python: Callable[[], Any]) -> Any:
    reason = ""
    for way in compiled:
        try:
            return way()
        except (TypeError, ValueError) as error:
            reason = str(error).splitlines()[0]
    try:
        return in_python()
    except TracingError:
        if not reason:
            raise
        message = f"the data decides its course, and it cannot be compiled ({reason})"
        raise located(TracingError(f"{message}: call the model outside jit and vmap")) from None


def _stacked(rows: Sequence[Sequence[Array]], example: Callable[[], Any]) -> list[Array]:
    """Without any pass, an `example` shows the shapes."""
    if rows:
        return [np.stack(x) for x in zip(*rows, strict=True)]
    return [np.zeros((0, *x.shape), x.dtype) for x in example()]


def scanned(body: Subgraph, carries: Sequence[Array], xs: Sequence[Array]) -> list[Array]:
    """The last carries, and then the stacks of the body's other outputs."""

    def step(old: Sequence[Array], slices: Sequence[Array]) -> tuple[list[Array], list[Array]]:
        results = body.run(*old, *slices)
        return results[: len(carries)], results[len(carries) :]

    def in_python() -> tuple[Sequence[Array], Sequence[Array]]:
        last, rows = carries, []
        for n in range(len(xs[0])):
            last, ys = step(last, [x[n] for x in xs])
            rows.append(ys)
        blank = (np.zeros(x.shape[1:], x.dtype) for x in xs)
        return last, _stacked(rows, lambda: step(last, [*blank])[1])

    compiled = [lambda: loops.scan(step, [*carries], [*xs])]
    last, ys = _first_of(compiled * _compiles(body, [*carries, *xs], len(xs[0])), in_python)
    return [*last, *ys]


@rule
def scan(
    *inputs: Array,
    body: Subgraph,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> Any:
    def each(arrays: Sequence[Array], axes: Sequence[int], directions: Sequence[int]) -> Any:
        zeros = [0] * len(arrays)
        return zip(arrays, axes or zeros, [1 - 2 * x for x in directions or zeros], strict=True)

    count = len(inputs) - num_scan_inputs
    given = each(inputs[count:], scan_input_axes, scan_input_directions)
    results = scanned(body, inputs[:count], [np.moveaxis(x, n, 0)[::way] for x, n, way in given])
    found = each(results[count:], scan_output_axes, scan_output_directions)
    return *results[:count], *(np.moveaxis(y[::way], 0, n) for y, n, way in found)


@rule
def if_(condition: Array, *, then_branch: Subgraph, else_branch: Subgraph) -> Any:
    compiled = [lambda: branches.cond(condition, then_branch.run, else_branch.run)]
    is_traced = isinstance(condition, Tensor) and current().trace is not None
    return _first_of(
        compiled * is_traced, lambda: (then_branch if known(condition) else else_branch).run()
    )


@rule
def loop(limit: Array, condition: Array, *carries: Array, body: Subgraph, outputs: int) -> Any:
    """Without a `condition` to start from, the body's own is ignored."""
    first, count = np.array(True) if condition is None else condition, len(carries)

    def one_pass(number: Array, going: Array, old: Sequence[Array]) -> tuple[Array, Any, Any]:
        again, *results = body.run(number, going, *old)
        again = going if condition is None else np.reshape(again, going.shape)
        return again, results[:count], results[count:outputs]

    def counted() -> Any:
        def step(state: Any, _: None) -> Any:
            again, new, ys = one_pass(state[0], first, state[1])
            if not known(again):
                raise ValueError("it ends early")
            return (state[0] + 1, new), ys

        passes = max(length, 0) if known(first) else 0
        (_, last), ys = loops.scan(step, (np.array(0), [*carries]), length=passes)
        return last, ys

    def conditional() -> Any:
        def goes_on(state: Any) -> Array:
            return state[1] if limit is None else state[1] & (state[0] < limit)

        if outputs > count:
            raise ValueError("the length of what it stacks is not known")
        start = np.array(0), first, [*carries]
        return loops.while_loop(goes_on, lambda x: (x[0] + 1, *one_pass(*x)[:2]), start)[2], []

    def in_python() -> Any:
        going, last, rows = first, carries, list[Any]()
        while (limit is None or len(rows) < known(limit)) and known(going):
            going, last, ys = one_pass(np.array(len(rows)), going, last)
            rows.append(ys)
        if outputs <= count:
            return last, []
        return last, _stacked(rows, lambda: one_pass(np.array(0), first, last)[2])

    has_length = limit is not None and not (isinstance(limit, Tensor) and current().trace)
    length = known(limit).item() if has_length else 0
    compiled = [counted] * has_length + [conditional]
    last, ys = _first_of(compiled * _compiles(body, [limit, first, *carries], length), in_python)
    return *last, *ys
