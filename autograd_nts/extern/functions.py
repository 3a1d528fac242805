"""The extern functions by name. Each is the elementwise operator that NumPy code reaches too."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from ..core.errors import located
from ..core.hooks import FUNCTIONS
from ..core.tensor import Tensor, as_tensor
from ..names.externs import PROTOTYPES, Prototype
from ..names.opcodes import OpCode
from ..ops.arguments import ArrayLike
from ..ops.declaration import declare
from .custom import Definition, Derivative

_NUMPY_NAMES = {
    **{f"a{name}": f"arc{name}" for name in ("cos", "cosh", "sin", "sinh", "tan", "tanh")},
    "fabs": "absolute",
    "bitwise_not": "invert",
    "tanh_v": "tanh",
}
_KINDS = {"float32": "f", "int32": "iu", "buffer": "f"}
_users: dict[str, Definition] = {}

round_away = declare(
    "round",
    OpCode.MATH_ROUND,
    like=np.positive,
    lower=lambda builder, x: builder.map("round", x) if x.dtype.kind == "f" else x,
    doc="The nearest whole number. Ties go away from zero.",
)


def names() -> list[str]:
    """The names of the built-in extern functions, and then of the registered ones."""
    return [*PROTOTYPES, *_users]


def lookup(name: str) -> Prototype:
    """The prototype of an extern function."""
    if name in _users:
        return Prototype(name, ("float32",) * _users[name].arity, "float32")
    if name not in PROTOTYPES:
        raise LookupError(f"no extern function is named {name!r}: choose from {', '.join(names())}")
    return PROTOTYPES[name]


def _fits(x: Tensor, type: str) -> bool:
    return x.dtype.kind in _KINDS[type] and (type != "buffer" or x.ndim > 0)


def call(name: str, *args: ArrayLike) -> Tensor:
    """Apply an extern function to each element. The arguments must fit its prototype."""
    prototype = lookup(name)
    wants_floats = "float32" in prototype.args
    tensors = [as_tensor(float(x) if wants_floats and type(x) is int else x) for x in args]
    if len(args) != len(prototype.args) or not all(map(_fits, tensors, prototype.args)):
        given = ", ".join(str(x.spec) for x in tensors)
        raise located(TypeError(f"the extern function {prototype} cannot take ({given})"))
    if name in _users:
        return _users[name](*tensors)
    operator = round_away if name == "round" else FUNCTIONS[_NUMPY_NAMES.get(name, name)]
    return operator(*tensors)


def register(
    name: str, derivative: Derivative = None
) -> Callable[[Callable[..., float]], Callable[..., Tensor]]:
    """A decorator that turns a Python function of floats into an elementwise operator.

    `derivative` takes the same arguments as tensors, and gives the derivative, or a tuple of
    partial derivatives. It may call the operator itself. A name may be registered again.
    """
    if not isinstance(name, str) or not name.isidentifier():
        raise ValueError(f"write @extern.register(name) with an identifier as name, not {name!r}")
    if name in PROTOTYPES:
        raise ValueError(
            f"the extern function {PROTOTYPES[name]} is built in: choose another name, "
            "or replace its kernel with kernels.register"
        )

    def decorate(function: Callable[..., float]) -> Callable[..., Tensor]:
        definition = _users[name] = Definition(name, function, derivative)

        @wraps(function, updated=())
        def operator(*args: Any, **kwargs: Any) -> Tensor:
            return definition(*args, **kwargs)

        return operator

    return decorate
