"""Reverse mode: `backward`, `gradients`, `vjp` and `grad`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import numpy as np

from ..core.derive import zeros_of
from ..core.errors import located
from ..core.mode import REQUIRES_GRAD, Level, current, entering, new_level
from ..core.tape import fit, gradients_at, history, pull_back
from ..core.tensor import FUNCTIONS, Tensor, as_value, wrap
from ..core.trees import Tree, flatten, leaves_like, map_leaves
from ..core.value import Value, watched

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
        return fit(
            Value(
                np.ones(spec.shape, spec.dtype), spec.replace(device="cpu", layout=spec.layout.ANY)
            ),
            spec,
        )
    value = as_value(given)
    if value.spec.shape != spec.shape:
        message = (
            f"a vector of shape {value.spec.shape} does not fit a tensor of shape {spec.shape}"
        )
        raise located(ValueError(message), subject)
    return (
        as_value(FUNCTIONS["astype"](Tensor(value), spec.dtype))
        if value.spec.weak
        else fit(value, spec)
    )


class NotScalar(ValueError, TypeError, RuntimeError):
    """A gradient was asked of more than one number. JAX and PyTorch raise different kinds here."""


def _pass_mode(create_graph: bool, retain_graph: bool | None) -> tuple[entering, bool]:
    """The mode of a backward pass, and whether it releases. An enclosing transform sees through."""
    mode = current()
    keep = create_graph if retain_graph is None else retain_graph
    paused = mode.paused & ~REQUIRES_GRAD if create_graph else mode.paused | REQUIRES_GRAD
    return entering(paused=paused), not keep and not mode.nested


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
        leaves = {record: record.owner() for record in records if record.owner}
        found = pull_back(seeds, records, leaves, REQUIRES_GRAD, release)
        totals: dict[Tensor, Tensor] = {}
        for record, leaf in leaves.items():
            if leaf is not None:
                part = wrap(found[record][0]) if record in found else FUNCTIONS["zeros_like"](leaf)
                before = totals.get(leaf, leaf.grad)
                totals[leaf] = part if before is None else before + part
    for leaf, total in totals.items():
        leaf.grad = (
            total
            if create_graph or not total._value.mask
            else Tensor(total._value.without(REQUIRES_GRAD))
        )


FUNCTIONS["backward"] = backward


def _or_zeros(
    found: Sequence[Value | None], inputs: Sequence[Value], level: int = 0
) -> list[Tensor]:
    return [
        zeros_of(x) if each is None else wrap(each.without(level))
        for each, x in zip(found, inputs, strict=True)
    ]


def gradients(
    y: Tensor | Sequence[Tensor],
    xs: Tensor | Sequence[Tensor],
    grad_output: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
) -> list[Tensor]:
    """The gradient of `y` for each tensor of `xs`; zeros for one that it does not depend on."""
    inputs, levels = [as_value(x) for x in ([xs] if isinstance(xs, Tensor) else xs)], 0
    for number, value in enumerate(inputs):
        if not value.mask & Level.reverse:
            message = f"xs[{number}] is not differentiable: call requires_grad_() before using it"
            raise located(RuntimeError(message), "gradients")
        levels |= value.mask & Level.reverse
    several = isinstance(y, (list, tuple))
    results = [as_value(each) for each in (y if several else [y])]  # type: ignore[union-attr]
    given = grad_output if several and grad_output is not None else [grad_output] * len(results)
    mode, release = _pass_mode(create_graph, retain_graph)
    with mode:
        pairs = zip(results, given, strict=True)
        seeds = [(result, cotangent_for(result, each, "gradients")) for result, each in pairs]
        found = gradients_at(seeds, inputs, levels, release)
        return _or_zeros(found, inputs, 0 if create_graph else REQUIRES_GRAD)


def primal(leaf: Any) -> Value:
    """An argument to differentiate by. A Python int counts as a float."""
    return as_value(wrap(as_value(float(leaf) if type(leaf) is int else leaf)))


def leaving(level: Level, tree: Any) -> Any:
    """`tree`, whose tensors the level no longer sees. Other leaves stay as they are."""
    return map_leaves(
        lambda x: wrap(as_value(x).without(level.bit)) if isinstance(x, Tensor) else x, tree
    )


def split_aux(result: Any, has_aux: bool) -> tuple[Any, Any]:
    if has_aux and not (isinstance(result, (tuple, list)) and len(result) == 2):
        raise located(TypeError("with has_aux=True the function must return a pair (result, aux)"))
    return result if has_aux else (result, None)


class Pullback:
    """Runs `f` under a new level. Calling it with cotangents gives those of the arguments."""

    def __init__(self, f: Callable[..., Any], primals: Sequence[Any], has_aux: bool) -> None:
        leaves, self.arguments = flatten(tuple(primals))
        with new_level() as level:
            self.inputs = [watched(primal(leaf), level.bit) for leaf in leaves]
            result, aux = split_aux(f(*self.arguments.build(map(Tensor, self.inputs))), has_aux)
            outputs, self.structure = flatten(result)
            self.results = [as_value(each) for each in outputs]
        self.bit, self.aux = level.bit, leaving(level, aux)
        self.value = self.structure.build([wrap(y.without(level.bit)) for y in self.results])

    def __call__(self, cotangent: Any) -> tuple[Any, ...]:
        pairs = zip(self.results, leaves_like(self.structure, cotangent), strict=True)
        return self.pull([(y, cotangent_for(y, dy, "vjp")) for y, dy in pairs if y.spec.floating])

    def pull(self, seeds: Sequence[tuple[Value, Value]]) -> tuple[Any, ...]:
        found = gradients_at(seeds, self.inputs, self.bit)
        return self.arguments.build(_or_zeros(found, self.inputs))


def vjp(f: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`(y, pullback)`: `f(*primals)`, and a function from its cotangent to the arguments'."""
    pullback = Pullback(f, primals, has_aux)
    return (pullback.value, pullback, pullback.aux)[: 3 if has_aux else 2]


def of_arguments(
    f: Callable[..., Any], argnums: Argnums, args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[Callable[..., Any], list[Any]]:
    """`f` as a function of the arguments at `argnums` alone, and those arguments."""
    listed = [argnums] if isinstance(argnums, (int, np.integer)) else list(argnums)
    if not all(-len(args) <= n < len(args) for n in listed) or len(
        {n % len(args) for n in listed}
    ) < len(listed):
        raise located(TypeError(f"argnums={argnums} does not fit {len(args)} positional arguments"))
    places = [n % len(args) for n in listed]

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
        if pullback.structure != Tree():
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
