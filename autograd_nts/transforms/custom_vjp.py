"""`custom_vjp`: a function with a gradient of the user's own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import partial, update_wrapper
from inspect import isfunction, signature, unwrap
from typing import Any

import numpy as np

from ..core.blocks import switching
from ..core.derive import transposed
from ..core.dispatch import apply
from ..core.errors import located
from ..core.exits import GradientLost, Readings, noting
from ..core.levels import Level
from ..core.mode import current
from ..core.numbers import standing_for
from ..core.program import Attrs
from ..core.staging import kept_trace
from ..core.tensor import Tensor, as_tensor, as_value, wrap
from ..core.trees import Tree, flatten, leaves_like
from ..names.opcodes import OpCode
from ..ops.arguments import integers
from ..ops.declaration import declare
from ..ops.primitives import broadcast, mixed
from .side_lists import lists_near
from .vmap import constant, vmap

Tensors = Sequence[Tensor]


class RuleAttrs(Attrs):
    """Calls share the kernel that passes results on, but programs with two rules are not equal.

    A rule is the user's Python, and may read variables: one call's trace never serves another.
    """

    def __init__(self, rule: Callable[..., Any], count: int) -> None:
        self.update(rule=rule, count=count)
        self.key = ("count", count)

    __hash__ = object.__hash__

    def __eq__(self, other: object) -> bool:
        return self is other


def _with_rule(operands: Tensors, count: int, rule: Callable[..., Any]) -> list[Tensor]:
    """The last `count` operands, whose gradient is now `rule(*operands, *cotangents)`."""
    if not count:
        return []
    return [*map(wrap, apply(custom, [*map(as_value, operands)], RuleAttrs(rule, count)))]


@mixed
def _batch(flags: Sequence[bool], *operands: Tensor, rule: Any, count: int) -> Tensors:
    size = len(operands[flags.index(True)])
    pairs = zip(operands[-count:], flags[-count:], strict=True)
    results = [y if flag else broadcast(y, (size, *y.shape)) for y, flag in pairs]
    axes = [0 if flag else None for flag in flags[:-count]] + [0] * 2 * count
    return _with_rule([*operands[:-count], *results], count, vmap(rule, tuple(axes)))


custom = declare(
    "custom_vjp",
    OpCode.FUNC_CUSTOM,
    body=lambda *operands, rule, count: operands[-count:],
    rule=lambda *args, rule, count: rule(*args),
    batch=_batch,
    results=lambda rule, count: count,
    inline=True,
    complex=True,
)
_inside: ContextVar[tuple[custom_vjp, ...]] = ContextVar("inside", default=())


def cut_off(results: Sequence[Any], sources: Sequence[Any], readings: Readings) -> list[Any]:
    """`results`, which a rule made from `sources`. If it read those as plain numbers, then part of
    their derivative is missing, and asking for it raises.
    """
    watching = Level.live & ~current().paused
    lines = [source for levels, source in readings.items() if levels & watching]
    if not lines:
        return [*results]

    def refuse(*_: Any) -> Any:
        message = (
            "this gradient cannot be differentiated again, since its rule reads a tensor as plain "
            "numbers. Write the rule with tensors, or give that step a custom_vjp of its own"
        )
        raise located(GradientLost(message), source=lines[0])

    given = [x for x in results if x is not None]
    marked = iter(_with_rule([*(x for x in sources if x is not None), *given], len(given), refuse))
    return [None if x is None else next(marked) for x in results]


def _left_behind(item: Any, inputs: Tensors, known: dict[int, Tensor]) -> Any:
    """What the function added to a list. Only its arguments and results have a `known` gradient."""

    def refuse(*_: Any) -> Any:
        message = (
            "the function left a tensor in a list, and bwd gives no gradient for that: "
            "return it as a further result, or detach() it where you take it from the list"
        )
        raise located(GradientLost(message))

    def marked(x: Any) -> Any:
        if not (isinstance(x, Tensor) and x.spec.floating):
            return x
        return known[id(x)] if id(x) in known else _with_rule([*inputs, x], 1, refuse)[0]

    leaves, tree = flatten(item)
    return tree.build(map(marked, leaves)) if any(isinstance(x, Tensor) for x in leaves) else item


def _is_array(leaf: Any) -> bool:
    return isinstance(leaf, (Tensor, np.ndarray, np.generic, float, complex))


def _tensors_read() -> int:
    """How many outer tensors have become constants of the kernel that is being traced."""
    trace = current().trace
    return len(trace.cells) if trace and trace.kernel else 0


class _Call:
    """One call of a `custom_vjp`. It keeps the structures; the tape keeps the tensors."""

    def __init__(self, function: custom_vjp, fixed: dict[int, Any], arguments: Tree) -> None:
        self.function, self.fixed, self.arguments = function, fixed, arguments
        self.compiled = kept_trace() is not None

    def forward(self, inputs: Tensors, plainly: bool) -> Any:
        """Call `fwd`. With `plainly`, where it calls this function again, that is only `f`."""
        args = self.arguments.build(inputs)
        for position, value in self.fixed.items():
            args.insert(position, value)
        with switching(_inside, (*_inside.get(), self.function) if plainly else _inside.get()):
            pair = self.function.fwd(*args)
        if not isinstance(pair, (tuple, list)) or len(pair) != 2:
            raise located(TypeError("fwd must return a pair (result, residuals)"), "custom_vjp")
        return pair

    def run(self, inputs: Tensors, watching: int) -> Any:
        constants, lists = [*map(constant, inputs)], []
        if any(as_value(x).mask & watching for x in inputs):
            lists = lists_near([self.function.f, self.function.fwd, *self.fixed.values()])
        result, residuals = self.forward(constants, plainly=True)
        (outputs, self.results), (leaves, self.residuals) = flatten(result), flatten(residuals)
        if any(as_value(y).mask & watching for y in outputs):
            message = "the function closes over a differentiable tensor: make that an argument"
            raise located(ValueError(message), "custom_vjp")
        saved = [leaf for leaf in leaves if _is_array(leaf)]
        self.kept = [Tensor if _is_array(leaf) else leaf for leaf in leaves]
        self.inputs, self.saved = len(inputs), len(saved)
        results = _with_rule([*inputs, *saved, *outputs], len(outputs), self.rule)
        known = dict(zip(map(id, (*constants, *outputs)), (*inputs, *results), strict=True))
        for items, length in lists:
            for n in range(length, len(items)):
                items[n] = _left_behind(items[n], inputs, known)
        return self.results.build(map(standing_for, outputs, map(as_value, results)))

    def split(self, args: Sequence[Any]) -> tuple[Any, Any, Any]:
        """A rule's arguments: the function's, the residuals, and the rest."""
        stop = self.inputs + self.saved
        return args[: self.inputs], args[self.inputs : stop], args[stop:]

    def rule(self, *args: Any) -> Any:
        inputs, saved, rest = self.split(args)
        pairs = zip(rest[: len(rest) // 2], rest[len(rest) // 2 :], strict=True)
        cotangent = self.results.build([np.zeros_like(y) if dy is None else dy for y, dy in pairs])
        tensors = iter(_with_rule([*inputs, *saved], len(saved), self.residual_rule))
        residuals = self.residuals.build(next(tensors) if x is Tensor else x for x in self.kept)
        read, readings = _tensors_read(), Readings()
        with noting(readings):
            found = self.function.bwd(*self.fixed.values(), residuals, cotangent)
        if self.compiled and _tensors_read() > read:
            raise ValueError("under jit, bwd may not close over a tensor: make that a residual")
        if not isinstance(found, (tuple, list)) or len(found) != len(self.arguments.children):
            raise TypeError("bwd must return a tuple with one gradient for each argument")
        gradients = leaves_like(self.arguments, tuple(found), spread=True)
        for x, gradient in zip(inputs, gradients, strict=True):
            if gradient is not None and (shape := as_tensor(gradient).shape) != x.shape:
                message = f"bwd gave a gradient of shape {shape} for an argument of shape {x.shape}"
                raise ValueError(message)
        return cut_off(gradients, args, readings)

    def residual_rule(self, *args: Any) -> Any:
        """Only a derivative of the gradient needs that of the residuals, and runs `fwd` again."""

        def residuals(*inputs: Tensor) -> list[Tensor]:
            with noting(readings := Readings()):
                leaves, _ = flatten(self.forward(inputs, plainly=False)[1])
            found = [as_tensor(leaf) for leaf in leaves if _is_array(leaf)]
            own = {*map(id, inputs)}  # an argument that is passed on has lost nothing
            return [x if id(x) in own else cut_off([x], inputs, readings)[0] for x in found]

        inputs, _, cotangents = self.split(args)
        # As they were saved, the residuals depend only on what `fwd` closes over.
        return [*transposed(residuals, inputs, cotangents), *cotangents]


class custom_vjp:
    """A function whose gradient `defvjp` defines. Every other derivative follows from that."""

    def __init__(self, f: Callable[..., Any], nondiff_argnums: int | Sequence[int] = ()) -> None:
        update_wrapper(self, f, updated=())
        self.f, self.nondiff_argnums = f, integers(nondiff_argnums)
        self._signature = signature(f) if isfunction(unwrap(f)) else None
        self.fwd: Any = None
        self.bwd: Any = None

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        """`fwd(*args)` gives `(result, residuals)`; `bwd(residuals, cotangent)` gives a tuple of
        gradients, one per argument. Arguments at `nondiff_argnums` come first in `bwd`.
        """
        self.fwd, self.bwd = fwd, bwd

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.fwd is None:
            raise located(RuntimeError("call defvjp(fwd, bwd) first"), "custom_vjp")
        if self._signature:
            bound = self._signature.bind(*args, **kwargs)
            bound.apply_defaults()
            args, kwargs = bound.args, bound.kwargs
        if kwargs:
            message = f"{', '.join(kwargs)} must be positional, so that bwd can match it"
            raise located(TypeError(message), "custom_vjp")
        fixed = {n: x for n, x in enumerate(args) if n in self.nondiff_argnums}
        leaves, arguments = flatten([x for n, x in enumerate(args) if n not in fixed])
        inputs, mode = [*map(as_tensor, leaves)], current()
        for name in ("fwd", "bwd") if mode.trace else ():
            mode.trace.guard((f"a custom_vjp's {name}", id(self)), partial(vars(self).get, name))  # type: ignore[union-attr]
        watching = Level.live & ~mode.paused
        needed = mode.trace or any(as_value(x).mask & watching for x in inputs)
        if self in _inside.get() or not needed:
            return self.f(*args)
        return _Call(self, fixed, arguments).run(inputs, watching)
