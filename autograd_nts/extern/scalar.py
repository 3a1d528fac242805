"""A user's Python function of floats, as lines of a kernel's loop."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from math import inf
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from ..ir.nodes import Builder, Node
from ..runtime.interrupts import numba_at_work

Function = Callable[..., float]
_LIBRARIES = ("math", "cmath", "numpy", "scipy", "numba")  # whose variables do not change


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


def _guarded(function: Any, arity: int, tells_failure: bool) -> Function:
    """Gives the function's value, or else whether it raised. A GPU goes by `guards` instead."""
    attempt = "{}; return 0" if tells_failure else "return {}"
    guarded = _calling(function, arity, f" try: {attempt}\n except Exception: return 1")
    vars(guarded)["guards"] = function.py_func, tells_failure
    return guarded


def _frozen(value: Any, names: Collection[str], done: dict[int, Any]) -> Any:
    """`value` as it is now, for code that uses these names.

    numba reads globals whenever it compiles, and it compiles once for each dtype and device.
    """
    if id(value) in done:
        return done[id(value)]
    if isinstance(value, np.ndarray):
        return value.copy()
    if type(value) is tuple:
        return tuple([_frozen(each, names, done) for each in value])
    if isinstance(value, ModuleType) and value.__name__.partition(".")[0] not in _LIBRARIES:
        twin: Any = ModuleType(value.__name__)
        used = {name: x for name, x in vars(value).items() if name in names}
        done[id(value)] = twin  # one of them may lead back to it
        vars(twin).update({name: _frozen(x, names, done) for name, x in used.items()})
        return done.pop(id(value))
    function = getattr(value, "py_func", value)
    if not isinstance(function, FunctionType) or (function is value and done):
        return value  # numba knows a plain function, such as one of NumPy's, by its identity
    code, variables = function.__code__, dict(function.__globals__)
    cells = tuple([CellType() for _ in code.co_freevars])
    twin = FunctionType(code, variables, None, function.__defaults__, cells)
    if function is not value:
        twin = type(value)(twin, value.locals, value.targetoptions)
    done[id(value)], names = twin, _names_in(code)
    variables.update({x: _frozen(variables[x], names, done) for x in names & variables.keys()})
    for cell, own in zip(cells, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # it is not bound yet
            cell.cell_contents = _frozen(own.cell_contents, names, done)
    if function is not value and not value._can_compile:  # its declared types convert numbers
        for signature in value.nopython_signatures:
            twin.compile(signature)
        twin.disable_compile()
    return twin


def _names_in(code: CodeType) -> set[str]:
    return {*code.co_names}.union(*(_names_in(x) for x in code.co_consts if type(x) is CodeType))


def _fresh(function: Any, arity: int) -> Function:
    """A new Python function, whose globals stay as they are now."""
    function = getattr(function, "py_func", function)  # it may be numba's already
    if not isinstance(function, FunctionType):
        return _calling(function, arity, " return {}")
    return _frozen(function, (), {})


class Scalar:
    """Compiles the function at once, so that its faults show where it is registered."""

    @numba_at_work()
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
        code = compiled.inspect_llvm()
        if "PyErr_WriteUnraisable" in code and re.search(r"ret i32 (?!0\b)", code):
            inner = numba.njit(numba.float64(*types), error_model="numpy")(self.value)
            self.value, self.fails = _guarded(inner, arity, False), _guarded(inner, arity, True)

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
