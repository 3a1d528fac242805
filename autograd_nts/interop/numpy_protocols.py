"""What NumPy's functions do when a tensor is among their arguments."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import cache
from inspect import signature
from typing import Any

import numpy as np

from ..core.errors import located, user_call
from ..core.exits import other_spelling
from ..core.hooks import FUNCTIONS, hooks
from ..core.levels import Level
from ..core.mode import current
from ..core.tensor import Tensor, as_value
from ..core.trees import flatten
from ..ops.publishing import delivered


@cache
def _operand_names(name: str) -> list[str]:
    """The parameters that NumPy's function `name` requires."""
    try:
        parameters = signature(operator.attrgetter(name)(np)).parameters.values()
    except (AttributeError, ValueError):
        return []
    return [
        x.name for x in parameters if x.default is x.empty and x.kind <= x.POSITIONAL_OR_KEYWORD
    ]


def _is_plain(x: Any) -> bool:
    """Whether `x` can become a NumPy array: it has no derivative to lose, and is on the CPU."""
    if not isinstance(x, Tensor):
        return True
    return current().trace is None and x.device == "cpu" and not as_value(x).mask & Level.live


def through_numpy(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """What `np.<name>(*args, **kwargs)` gives."""
    if (function := FUNCTIONS.get(name.removeprefix("lib.stride_tricks."))) is None:
        plain = all(map(_is_plain, flatten((args, kwargs))[0]))
        cure = other_spelling() or "write it with those that are, or give it an nts.custom_vjp"
        cure = "call it on t.numpy()" if plain and not user_call()[1] else cure
        raise located(TypeError(f"{name} is not supported on tensors: {cure}"))
    if name in ("atleast_1d", "atleast_2d") and all(map(_is_plain, args)):
        # SciPy's solvers call these on what `jac` and `hess` give, and pass the result to C.
        return getattr(np, name)(*map(np.asarray, args))
    if not kwargs or hasattr(function, "nin"):
        return function(*args, **kwargs)
    # NumPy's names for the operands vary (`a`, `m`, `ary`), and ours need not follow them.
    for each in _operand_names(name)[len(args) :]:
        args = (*args, kwargs.pop(each))
    if kwargs.get("where") is True:
        del kwargs["where"]
    if kwargs.get("order") == "C":  # as in every tensor; NumPy passes it along with `like=`
        del kwargs["order"]
    out = kwargs.pop("out", None)
    return delivered(function(*args, **kwargs), out[0] if isinstance(out, tuple) else out)


hooks.through_numpy = through_numpy
