"""Reverse mode: `backward`, `gradients`, `vjp` and `grad`."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import is_dataclass
from functools import wraps
from operator import call
from typing import Any

import numpy as np

from ..core.blocks import switching
from ..core.derive import pulled, zeros_of
from ..core.errors import located, text_of
from ..core.exits import Readings, noting
from ..core.hooks import hooks
from ..core.instruments import deliver
from ..core.levels import REQUIRES_GRAD, Level
from ..core.locks import exclusively
from ..core.mode import current, entering, new_level
from ..core.numbers import maker_like
from ..core.program import Program
from ..core.tape import fit, gradients_at, history, pull_back
from ..core.tensor import Number, Tensor, as_value, wrap
from ..core.trace import Trace
from ..core.trees import LEAF, flatten, leaves_like, map_leaves
from ..core.value import Record, Value, watched
from ..names.layouts import Layout
from ..ops.creation import astype, zeros_like

Argnums = int | Sequence[int]


def cotangent_for(result: Value, given: Any, subject: str) -> Value:
    """`given` as a cotangent or tangent of `result`. `None` is 1, for a single number."""
    spec = result.spec
    if given is None:
        if spec.size != 1:
            message = (
                f"the result has shape {spec.shape}, and only a scalar has a gradient: "
                "sum it, give its cotangent, or use nts.jacobian"
            )
            raise located(NotScalar(message), subject)
        if spec.complex:
            message = (
                "the result is complex, and only a real one has a gradient: take its .real or its "
                "abs, or use nts.jvp for the complex derivative"
            )
            raise located(NotScalar(message), subject)
        plain = spec.replace(device="cpu", layout=Layout.ANY)
        return fit(Value(np.ones(spec.shape, spec.dtype), plain), spec)
    value = as_value(given)
    if value.spec.shape != spec.shape:
        message = (
            f"a vector of shape {value.spec.shape} does not fit a tensor of shape {spec.shape}"
        )
        raise located(ValueError(message), subject)
    if value.spec.complex and not spec.complex:
        message = f"a complex vector does not fit a tensor of {spec.dtype}: make both complex"
        raise located(TypeError(message), subject)
    if value.spec.weak:
        value = as_value(astype(Tensor(value), spec.dtype))
    return fit(value, spec)


class NotScalar(ValueError, TypeError, RuntimeError):
    """A gradient was asked of more than one number. JAX and PyTorch raise different kinds here."""


def _pass_mode(create_graph: bool, retain_graph: bool | None) -> tuple[switching, bool]:
    """The mode of a backward pass, and whether it releases. An enclosing transform sees through."""
    mode = current()
    keep = create_graph if retain_graph is None else retain_graph
    paused = mode.paused & ~REQUIRES_GRAD if create_graph else mode.paused | REQUIRES_GRAD
    return entering(paused=paused), not keep and not mode.nested


def reaches(trace: Trace | None, value: Value, target: Value) -> bool:
    """Whether `value` is, or was computed from, `target`, here or outside the trace."""
    if value.record is target.record:
        return value.index == target.index
    if trace is None and not (value.record and value.record.inputs):
        return False
    records = history([value], -1)
    return target.record in records or _reaches_outside(trace, records, target)


def _reaches_outside(trace: Trace | None, records: Sequence[Record], target: Value) -> bool:
    """Whether a path from `records` to `target` leaves the trace, whose tape does not show it."""
    if trace is None or target.record not in trace.origins:
        return False
    ends = [x for x in records if x in trace.origins and x is not target.record]
    trace.apart.update((x.position, target.record.position) for x in ends)  # `jit` checks each call
    origin = trace.origins[target.record]
    return any(reaches(trace.outer.trace, trace.origins[x], origin) for x in ends)


def _computed_outside(trace: Trace, subject: str) -> Exception:
    message = (
        f"under {trace.purpose} it reached a tensor that was computed outside: compute that "
        f"inside, detach() it, or return the result and call {subject}() outside"
    )
    return located(RuntimeError(message), subject)


def feeds_siblings(value: Value) -> set[int]:
    """For a result of `jit` or `checkpoint`: the other results that were computed from it."""
    attrs = value.record.attrs if value.record else None
    program = attrs.get("program") if attrs else None
    if not isinstance(program, Program):
        return set()
    reached = {program.outputs[value.index]}
    for operator, _, inputs, outputs, *_ in program.instructions:
        if operator and operator.differentiable and not reached.isdisjoint(inputs):
            reached.update(x for x in outputs if x is not None)
    return {n for n, x in enumerate(program.outputs) if x in reached and n != value.index}


def refuse_hidden_uses(value: Value, subject: str, used: set[int] | None = None) -> None:
    """The tape has a whole call as one record, and cannot tell what flows through one result."""
    if feeds_siblings(value) if used is None else feeds_siblings(value) & used:
        message = (
            "this tensor comes from a jit or checkpoint function that used it for another result, "
            "and that part of its gradient cannot be seen: do this inside the function"
        )
        raise located(RuntimeError(message), subject)


def backward(
    tensor: Tensor,
    gradient: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
) -> None:
    """Add this tensor's gradient into the `.grad` of each tensor that `requires_grad`."""
    result = as_value(tensor)
    if not result.mask & REQUIRES_GRAD:
        message = "nothing that this tensor was computed from has requires_grad=True"
        raise located(RuntimeError(message), "backward")
    mode, release = _pass_mode(create_graph, retain_graph)
    with mode:
        seeds = [(result, cotangent_for(result, gradient, "backward"))]
        records = history([result], REQUIRES_GRAD)
        if trace := current().trace:
            ends = (record for record in records if record in trace.origins)
            if not all(record.owner for record in ends):
                raise _computed_outside(trace, "backward")
        leaves = {record: record.owner() for record in records if record.owner}
        retained = [(x, n, keeper()) for x in records for n, _, keeper in x.hooks if keeper]
        targets = [*leaves, *(record for record, *_ in retained)]
        found = pull_back(seeds, records, targets, REQUIRES_GRAD, release)
        parts = [
            (leaf, wrap(found[record][0]) if record in found else zeros_like(leaf))
            for record, leaf in leaves.items()
            if leaf is not None
        ]
        for record, index, holder in retained:
            if holder is not None and record in found and (part := found[record][index]):
                parts.append((holder, wrap(part)))
        exclusively([leaf for leaf, _ in parts], _accumulate, result, parts, create_graph)


def _accumulate(result: Value, parts: Sequence[tuple[Tensor, Tensor]], create_graph: bool) -> None:
    totals: dict[Tensor, Tensor] = {}
    for leaf, part in parts:
        before = totals.get(leaf, leaf.grad)
        totals[leaf] = part if before is None else before + part
    deliver([result, *map(as_value, totals.values())])
    for leaf, total in totals.items():
        leaf.grad = Tensor(as_value(total).without(0 if create_graph else REQUIRES_GRAD))


hooks.backward = backward


def _or_zeros(found: Sequence[Value | None], inputs: Sequence[Value]) -> list[Tensor]:
    return [wrap(each) if each else zeros_of(x) for each, x in zip(found, inputs, strict=True)]


def _as_gradient(gradient: Tensor, x: Value) -> Tensor:
    """A gradient that is to be differentiable is so even if it is constant."""
    value, paused = as_value(gradient), current().paused
    wanted = x.mask & Level.reverse & ~paused
    value = value.without(paused & REQUIRES_GRAD)
    return Tensor(watched(value, wanted) if wanted and not value.mask else value)


def gradients(
    y: Tensor | Sequence[Tensor],
    xs: Tensor | Iterable[Tensor],
    grad_output: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
) -> list[Tensor]:
    """The gradient of `y` for each tensor of `xs`; zeros for one that it does not depend on."""
    leaves, structure = flatten([xs] if isinstance(xs, Tensor) or is_dataclass(xs) else [*xs])
    inputs, levels = [*map(as_value, leaves)], 0
    for number, value in enumerate(inputs):
        if not value.mask & Level.reverse:
            message = f"xs[{number}] is not differentiable: call requires_grad_() before using it"
            raise located(RuntimeError(message), "gradients")
        levels |= value.mask & Level.reverse
    ys, given = (y, grad_output) if isinstance(y, (list, tuple)) else ([y], [grad_output])
    results = [*map(as_value, ys)]
    if not any(result.mask & Level.live for result in results):
        message = (
            "y is not differentiable: compute it outside no_grad(), "
            "and if it is itself a gradient, with create_graph=True"
        )
        raise located(RuntimeError(message), "gradients")
    if hidden := [x for x in inputs if feeds_siblings(x)]:
        used = [*results, *(x for record in history(results, levels) for x in record.inputs if x)]
        for x in hidden:
            refuse_hidden_uses(x, "gradients", {y.index for y in used if y.record is x.record})
    if trace := current().trace:
        records = history(results, levels)
        if any(_reaches_outside(trace, records, x) for x in inputs):
            raise _computed_outside(trace, "gradients")
    mode, release = _pass_mode(create_graph, retain_graph)
    with mode:
        pairs = zip(results, [None] * len(results) if given is None else given, strict=True)
        seeds = [(result, cotangent_for(result, each, "gradients")) for result, each in pairs]
        found = gradients_at(seeds, inputs, levels, release)
        deliver([*results, *found])
        return structure.build(map(_as_gradient, _or_zeros(found, inputs), inputs))


def primal(leaf: Any) -> Value:
    """An argument to differentiate by. A Python int counts as a float."""
    value = as_value(wrap(as_value(float(leaf) if type(leaf) is int else leaf)))
    if not value.spec.floating:
        message = f"cannot differentiate with respect to {value.spec.dtype}: use .astype(float)"
        raise located(TypeError(message))
    return value


def leaving(level: Level, tree: Any) -> Any:
    """`tree`, whose tensors the level no longer sees. Other leaves stay as they are."""
    return map_leaves(
        lambda x: like(x, as_value(x).without(level.bit)) if isinstance(x, Tensor) else x, tree
    )


def like(model: Any, value: Value) -> Tensor:
    """A result: a scalar if `model` is one, and otherwise an array."""
    return maker_like(model)(as_value(wrap(value)))


def warn_if_cut_off(level: Level, results: Sequence[Value], readings: Readings) -> None:
    """A derivative of 0 is suspect if the function took its argument out of the engine."""
    sources = [source for levels, source in readings.items() if levels & level.bit]
    if sources and not any(y.mask & level.bit for y in results):
        message = (
            "the result does not depend on the argument, so its derivative is 0. This line reads "
            f"the argument as plain numbers, which no derivative follows: {text_of(sources[0])}"
        )
        warnings.warn_explicit(message, RuntimeWarning, *sources[0][:2])


def split_aux(result: Any, has_aux: bool) -> tuple[Any, Any]:
    if has_aux and not (isinstance(result, (tuple, list)) and len(result) == 2):
        raise located(TypeError("with has_aux=True the function must return a pair (result, aux)"))
    return result if has_aux else (result, None)


class Pullback:
    """Runs `f` under a new level. Calling it with cotangents gives those of the arguments."""

    def __init__(self, f: Callable[..., Any], primals: Sequence[Any], has_aux: bool) -> None:
        leaves, self.arguments = flatten(tuple(primals), fields_only=True)
        self.makers, readings = [*map(maker_like, leaves)], Readings()
        with new_level() as level, noting(readings):
            self.inputs = [watched(primal(leaf), level.bit) for leaf in leaves]
            args = self.arguments.build(map(call, self.makers, self.inputs))
            result, aux = split_aux(f(*args), has_aux)
            outputs, self.structure = flatten(result)
            self.results = [as_value(each) for each in outputs]
        warn_if_cut_off(level, self.results, readings)
        self.bit, self.aux = level.bit, leaving(level, aux)
        values = [y.without(level.bit) for y in self.results]
        self.value = self.structure.build(map(like, outputs, values))

    def __call__(self, cotangent: Any) -> tuple[Any, ...]:
        pairs = zip(self.results, leaves_like(self.structure, cotangent), strict=True)
        given = [(y, dy) for y, dy in pairs if y.spec.floating and dy is not None]
        return self.pull([(y, cotangent_for(y, dy, "vjp")) for y, dy in given])

    def pull(self, seeds: Sequence[tuple[Value, Value]]) -> tuple[Any, ...]:
        found = pulled(seeds, self.inputs, self.bit)
        deliver([*self.results, *found])
        gradients = zip(self.makers, _or_zeros(found, self.inputs), strict=True)
        return self.arguments.build(
            Number(x._value) if new is Number else x for new, x in gradients
        )


def vjp(f: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`(y, pullback)`: `f(*primals)`, and a function from its cotangent to the arguments'."""
    pullback = Pullback(f, primals, has_aux)
    return (pullback.value, pullback, pullback.aux)[: 3 if has_aux else 2]


def of_arguments(
    f: Callable[..., Any], argnums: Argnums, args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[Callable[..., Any], list[Any]]:
    """`f` as a function of the arguments at `argnums` alone, and those arguments."""
    listed = [argnums] if isinstance(argnums, (int, np.integer)) else list(argnums)
    places = [n % len(args) for n in listed if -len(args) <= n < len(args)]
    if len(set(places)) < len(listed):
        raise located(TypeError(f"argnums={argnums} does not fit {len(args)} positional arguments"))

    def restricted(*chosen: Any) -> Any:
        given = dict(zip(places, chosen, strict=True))
        return f(*[given.get(n, arg) for n, arg in enumerate(args)], **kwargs)

    return restricted, [args[n] for n in places]


def for_argnums(results: Sequence[Any], argnums: Argnums) -> Any:
    return results[0] if isinstance(argnums, (int, np.integer)) else tuple(results)


def value_and_grad(
    f: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """A function that gives the scalar `f` and its gradient, or `((f, aux), gradient)`."""

    @wraps(f, updated=())
    def evaluate(*args: Any, **kwargs: Any) -> Any:
        pullback = Pullback(*of_arguments(f, argnums, args, kwargs), has_aux)
        if pullback.structure is not LEAF:
            message = f"the function must return one scalar, not {pullback.structure}: see has_aux"
            raise located(NotScalar(message), "grad")
        (result,) = pullback.results
        if not result.spec.floating and not result.spec.weak:
            raise located(TypeError(f"the result must be a float, not {result.spec.dtype}"), "grad")
        seeds = [(result, cotangent_for(result, None, "grad"))]
        gradient = for_argnums(pullback.pull(seeds), argnums)
        return (pullback.value, pullback.aux) if has_aux else pullback.value, gradient

    return evaluate


def grad(f: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False) -> Callable[..., Any]:
    """A function that gives the gradient of the scalar `f`, or `(gradient, aux)`."""
    both = value_and_grad(f, argnums, has_aux)

    @wraps(f, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, found = both(*args, **kwargs)
        return (found, value[1]) if has_aux else found

    return gradient
