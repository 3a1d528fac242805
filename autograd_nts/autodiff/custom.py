"""Changing how a function is differentiated: `checkpoint` and `custom_vjp`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import partial, update_wrapper, wraps
from inspect import signature
from typing import Any, NamedTuple

import numpy as np

from ..core.derive import transposed
from ..core.dispatch import apply
from ..core.errors import located
from ..core.mode import Level, current
from ..core.operator import declare
from ..core.program import Attrs, Program
from ..core.staging import count_outputs, run_program, stage
from ..core.tensor import Tensor, as_tensor, as_value, wrap
from ..core.trees import Tree, flatten, leaves_like
from ..names.opcodes import OpCode
from ..ops.primitives import barrier, stop_gradient


def _recompute(*args: Tensor | None, program: Program) -> Any:
    inputs, cotangents = args[: len(program.inputs)], args[len(program.inputs) :]
    return transposed(partial(run_program, program=program), [*map(barrier, inputs)], cotangents)


_checkpoint = declare(
    "checkpoint", OpCode.FUNC_CHECKPOINT, body=run_program, rule=_recompute, results=count_outputs
)


def checkpoint(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f`, saving only its inputs for the backward pass, which computes the rest again.

    `f` is traced, as under `jit`. Its random draws are repeated exactly, and its changes to state
    are made once.
    """

    @wraps(f, updated=())
    def checkpointed(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = flatten((args, kwargs))
        tensors = [as_tensor(x) if isinstance(x, np.ndarray) else x for x in leaves]
        args, kwargs = structure.build(tensors)
        staged = stage("checkpoint", lambda: f(*args, **kwargs))
        return staged.finish(
            apply(_checkpoint, staged.captured, Attrs({"program": staged.program}))
        )

    return checkpointed


class _Call(NamedTuple):
    """The structure of one call of a `custom_vjp`. Leaves that are no tensors are kept here."""

    function: custom_vjp
    fixed: tuple[Any, ...]
    arguments: Tree
    results: Tree
    residuals: Tree
    kept: tuple[Any, ...]  # the residuals' leaves, with the class `Tensor` for each tensor
    inputs: int

    def split(self, args: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any], Sequence[Any]]:
        """An operator's operands: the arguments, the residuals, and the rest."""
        stop = self.inputs + sum(leaf is Tensor for leaf in self.kept)
        return args[: self.inputs], args[self.inputs : stop], args[stop:]


def _residual_rule(*args: Any, call: _Call) -> Any:
    def residuals(*inputs: Tensor) -> list[Tensor]:
        saved = call.function.forward(call.fixed, call.arguments.build(inputs), plainly=False)[1]
        return [as_tensor(leaf) for leaf in flatten(saved)[0] if _is_array(leaf)]

    inputs, _, cotangents = call.split(args)
    return transposed(residuals, inputs, cotangents)


# The residuals as they were saved. Only a derivative of the gradient runs `fwd` again, for theirs.
_residuals = declare(
    "custom_vjp_residuals",
    OpCode.FUNC_CUSTOM,
    body=lambda *args, call: call.split(args)[1],
    rule=_residual_rule,
    results=lambda call: sum(leaf is Tensor for leaf in call.kept),
    inline=True,
)


def _custom_rule(*args: Any, call: _Call) -> Any:
    inputs, saved, rest = call.split(args)
    results, given = rest[: len(rest) // 2], rest[len(rest) // 2 :]
    tensors = iter(_residuals(*inputs, *saved, call=call) if saved else ())
    residuals = call.residuals.build(next(tensors) if x is Tensor else x for x in call.kept)
    cotangents = [
        np.zeros_like(y) if dy is None else dy for y, dy in zip(results, given, strict=True)
    ]
    found = call.function.bwd(*call.fixed, residuals, call.results.build(cotangents))
    if not isinstance(found, (tuple, list)) or len(found) != len(call.arguments.children):
        raise TypeError("bwd must return a tuple with one gradient for each argument")
    gradients = leaves_like(call.arguments, tuple(found), spread=True)
    for x, gradient in zip(inputs, gradients, strict=True):
        if gradient is not None and (shape := as_tensor(gradient).shape) != x.shape:
            raise ValueError(
                f"bwd gave a gradient of shape {shape} for an argument of shape {x.shape}"
            )
    return gradients


def _count_results(call: _Call) -> int:
    return len(leaves_like(call.results, 0, spread=True))


# Gives the results that `fwd` computed, with the gradient that `bwd` defines.
_custom = declare(
    "custom_vjp",
    OpCode.FUNC_CUSTOM,
    body=lambda *args, call: call.split(args)[2],
    rule=_custom_rule,
    results=_count_results,
    inline=True,
)
_inside: ContextVar[tuple[custom_vjp, ...]] = ContextVar("inside", default=())


def _is_array(leaf: Any) -> bool:
    return isinstance(leaf, (Tensor, np.ndarray, np.generic, float))


class custom_vjp:
    """A function whose gradient `defvjp` defines. Every other derivative follows from that."""

    def __init__(self, f: Callable[..., Any], nondiff_argnums: Sequence[int] = ()) -> None:
        update_wrapper(self, f)
        self.f, self.nondiff_argnums = f, tuple(nondiff_argnums)
        self.fwd: Any = None
        self.bwd: Any = None

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        """`fwd(*args)` gives `(result, residuals)`; `bwd(residuals, cotangent)` gives a tuple of
        gradients, one per argument. Arguments at `nondiff_argnums` come first in `bwd`.
        """
        self.fwd, self.bwd = fwd, bwd

    def forward(self, fixed: Sequence[Any], varying: Sequence[Any], plainly: bool) -> Any:
        """Call `fwd`. With `plainly`, where it calls this function again, that is only `f`."""
        others, given = iter(varying), dict(zip(self.nondiff_argnums, fixed, strict=True))
        args = [given[n] if n in given else next(others) for n in range(len(fixed) + len(varying))]
        token = _inside.set((*_inside.get(), self) if plainly else _inside.get())
        try:
            pair = self.fwd(*args)
        finally:
            _inside.reset(token)
        if not isinstance(pair, (tuple, list)) or len(pair) != 2:
            raise located(TypeError("fwd must return a pair (result, residuals)"), "custom_vjp")
        return pair

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.fwd is None:
            raise located(RuntimeError("call defvjp(fwd, bwd) first"), "custom_vjp")
        bound = signature(self.f).bind(*args, **kwargs)
        bound.apply_defaults()
        if bound.kwargs:
            raise located(TypeError("keyword-only arguments are not supported"), "custom_vjp")
        fixed = tuple(bound.args[n] for n in self.nondiff_argnums)
        leaves, arguments = flatten(
            [x for n, x in enumerate(bound.args) if n not in self.nondiff_argnums]
        )
        inputs, mode = [as_tensor(leaf) for leaf in leaves], current()
        watching = Level.live & ~mode.paused
        needed = mode.trace or any(as_value(x).mask & watching for x in inputs)
        if self in _inside.get() or not needed:
            return self.f(*bound.args)
        result, saved = self.forward(
            fixed, arguments.build(map(stop_gradient, inputs)), plainly=True
        )
        (outputs, results), (residual_leaves, residuals) = flatten(result), flatten(saved)
        if any(as_value(y).mask & watching for y in outputs):
            message = "the function closes over a differentiable tensor: make that an argument"
            raise located(ValueError(message), "custom_vjp")
        kept = tuple(Tensor if _is_array(leaf) else leaf for leaf in residual_leaves)
        call = _Call(self, fixed, arguments, results, residuals, kept, len(inputs))
        operands = [*inputs, *filter(_is_array, residual_leaves), *outputs]
        return results.build(
            map(wrap, apply(_custom, [*map(as_value, operands)], Attrs({"call": call})))
        )
