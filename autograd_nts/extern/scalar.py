"""A user's Python function of floats, as lines of a kernel's loop."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from math import inf
from types import FunctionType
from typing import Any

from ..ir.nodes import Builder, Node

Function = Callable[..., float]


def parameters_of(function: Function) -> inspect.Signature:
    """The signature, less the options that a NumPy ufunc has."""
    if count := getattr(function, "nin", 0):
        kind = inspect.Parameter.POSITIONAL_ONLY
        return inspect.Signature([inspect.Parameter(f"x{i}", kind) for i in range(count)])
    signature = inspect.signature(function)
    kinds = [each.kind for each in signature.parameters.values()]
    if not kinds or max(kinds) > inspect.Parameter.POSITIONAL_OR_KEYWORD:
        raise TypeError(f"the function needs a fixed number of positional floats, not {signature}")
    return signature


def _calling(function: Any, arity: int, body: str) -> Function:
    """A function whose `body` has `{}` for the call. numba cannot export one with `*args`."""
    args = ", ".join(f"x{i}" for i in range(arity))
    scope = {"function": function}
    exec(f"def scalar({args}):\n" + body.format(f"function({args})"), scope)
    return scope["scalar"]


def _fresh(function: Any, arity: int) -> Function:
    """A new Python function, for which nothing has been compiled with older globals."""
    function = getattr(function, "py_func", function)  # it may be numba's already
    if not isinstance(function, FunctionType):
        return _calling(function, arity, " return {}")
    return FunctionType(function.__code__, function.__globals__, closure=function.__closure__)


class Scalar:
    """Compiles the function at once, so that its faults show where it is registered."""

    def __init__(self, function: Function, arity: int) -> None:
        import numba

        self.value, types = _fresh(function, arity), (numba.float64,) * arity
        self.fails: Function | None = None
        try:
            compiled = numba.cfunc(numba.float64(*types), error_model="numpy")(self.value)
        except (numba.NumbaError, numba.core.errors.UnsupportedBytecodeError) as error:
            raise TypeError(
                "numba cannot compile the function. It must take and return floats, and may use "
                "arithmetic, branches, loops, the math module and numba.njit functions; tensors "
                f"belong in the derivative. numba says:\n{error}"
            ) from None
        # numba would print an exception and go on with 0. Where one is possible, catch it instead.
        if "PyErr_WriteUnraisable" in compiled.inspect_llvm():
            inner = numba.njit(numba.float64(*types), error_model="numpy")(self.value)
            self.value = _calling(inner, arity, " try: return {}\n except Exception: return 0")
            self.fails = _calling(inner, arity, " try: {}; return 0\n except Exception: return 1")

    def lower(self, builder: Builder, args: Sequence[Node], name: str) -> Node:
        result = builder.map("user", *args, detail=self.value)
        if self.fails is None:
            return result
        failed = builder.cast(builder.map("user", *args, detail=self.fails), bool)
        failing = builder.map("select", failed, args[0], builder.full((), -inf, result.dtype))
        axes = range(len(result.shape))
        anywhere = builder.reduce("add", failed, axes)
        message = f"the function {name} raised an exception where its first argument is {{}}"
        example = builder.reduce("maximum", failing, axes)
        return builder.check(result, anywhere, example, ValueError, message)
