"""`declare`, for functions that mix operands and settings in one signature, as NiuTensor's do."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from ..core.errors import located
from ..core.tensor import Tensor
from ..names.opcodes import OpCode, op_name
from ..ops.declaration import declare
from ..ops.wrapping import binder, renamed

Function = Callable[..., Any]


def niutrans_operator(code: OpCode, **traits: Any) -> Callable[[Function], Function]:
    """Declare a function as the operator `niutrans_<its name>`.

    Parameters annotated `ArrayLike` are its operands, so a number among them may change without
    compiling anything. The others are its settings.
    """

    def decorate(function: Function) -> Function:
        signature, title = inspect.signature(function), op_name(code)
        hints, bind = function.__annotations__, binder(signature, title)
        operands = [x for x in signature.parameters if hints[x].startswith("ArrayLike")]

        @declare(f"niutrans_{function.__name__.lstrip('_')}", code, **traits)
        def operator(*tensors: Tensor | None, **settings: Any) -> Any:
            return function(**dict(zip(operands, tensors, strict=True)), **settings)

        @wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            given = bind(args, kwargs)
            if absent := [x for x in operands if given[x] is None and "None" not in hints[x]]:
                raise located(TypeError(f"{absent[0]} cannot be None"), title)
            tensors = [*map(given.pop, operands)]
            return operator(*tensors, **{name: _hashable(x) for name, x in given.items()})

        return call

    return decorate


def with_dim(name: str, function: Function, doc: str) -> Function:
    """One of our functions along an axis, whose operator has NiuTensor's code already."""
    along = renamed(lambda x, dim: function(x, dim), name, doc)
    along.__module__ = __package__  # where pickle looks for it
    return along


def _hashable(setting: Any) -> Any:
    if isinstance(setting, (np.ndarray, np.generic, Tensor)):
        setting = setting.tolist()
    return tuple(map(_hashable, setting)) if isinstance(setting, (list, tuple, range)) else setting
