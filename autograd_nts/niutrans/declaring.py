"""How a NiuTensor operator is declared, and the shape rules that several share."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from .. import ops
from ..core.errors import located
from ..core.tensor import Tensor
from ..names.opcodes import OpCode, op_name
from ..ops.arguments import axis_of
from ..ops.declaration import declare

Function = Callable[..., Any]


def node(code: OpCode, *settings: str, **traits: Any) -> Callable[[Function], Function]:
    """Make a function one node with this code, under the fluid name `niutrans_<function>`.

    The parameters named in `settings` fix shapes and axes. The others reach it as tensors, or as
    `None` where their annotation allows, so a number may change without compiling anything.
    """

    def decorate(function: Function) -> Function:
        signature, name = inspect.signature(function), function.__name__.lstrip("_")
        operands = [each for each in signature.parameters if each not in settings]
        required = [x for x in operands if "None" not in signature.parameters[x].annotation]

        @declare(f"niutrans_{name}", code, **traits)
        @wraps(function)
        def operator(*tensors: Tensor | None, **attrs: Any) -> Any:
            return function(**dict(zip(operands, tensors, strict=True)), **attrs)

        @wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            try:
                bound = signature.bind(*args, **kwargs)
                bound.apply_defaults()
                if absent := [each for each in required if bound.arguments[each] is None]:
                    raise TypeError(f"{absent[0]} cannot be None")
                attrs = {each: _plain(bound.arguments[each]) for each in settings}
            except TypeError as error:
                raise located(error, op_name(code)) from None
            return operator(*[bound.arguments[each] for each in operands], **attrs)

        return call

    return decorate


def _plain(setting: Any) -> Any:
    """A setting in Python's own hashable types."""
    if isinstance(setting, (np.ndarray, np.generic, Tensor)):
        setting = setting.tolist()
    return tuple(map(_plain, setting)) if isinstance(setting, (list, tuple, range)) else setting


def require_equal_shapes(a: Tensor, b: Tensor, subject: str = "") -> None:
    if a.shape != b.shape:
        message = f"the shapes {a.shape} and {b.shape} must be equal: nothing is broadcast here"
        raise located(ValueError(message), subject) if subject else ValueError(message)


def number(x: Tensor, name: str) -> Tensor:
    if x.ndim:
        raise ValueError(f"{name} must be one number, not of shape {x.shape}")
    return x


def along(vector: Tensor, x: Tensor, dim: int) -> Tensor:
    """`vector`, shaped to broadcast along axis `dim` of `x`."""
    dim = axis_of(dim, x.ndim)
    if vector.shape != (x.shape[dim],):
        raise ValueError(
            f"axis {dim} of {x.shape} needs a vector of shape {(x.shape[dim],)}, not {vector.shape}"
        )
    return ops.reshape(vector, (x.shape[dim], *[1] * (x.ndim - dim - 1)))


def across(statistic: Tensor, x: Tensor, dim: int, name: str) -> Tensor:
    """A tensor that lacks axis `dim` of `x`, or one number, shaped to broadcast against `x`."""
    dim = axis_of(dim, x.ndim)
    if not statistic.ndim:
        return statistic
    if statistic.shape != (shape := x.shape[:dim] + x.shape[dim + 1 :]):
        raise ValueError(
            f"{name} needs the shape {shape}, which is {x.shape} without axis {dim}, "
            f"not {statistic.shape}"
        )
    return ops.expand_dims(statistic, dim)


def within(small: Tensor, x: Tensor, name: str) -> Tensor:
    """`small`, which must broadcast to the shape of `x` without enlarging it."""
    lengths = zip(small.shape[::-1], x.shape[::-1], strict=False)
    if small.ndim > x.ndim or any(n not in (1, m) for n, m in lengths):
        raise ValueError(f"{name} of shape {small.shape} does not broadcast to {x.shape}")
    return small
