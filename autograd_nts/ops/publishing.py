"""`public`, the one way to publish an array function."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature
from typing import Any, TypeVar, cast

import numpy as np

from ..core.errors import located
from ..core.hearing import are_plain, ears, unheard
from ..core.hooks import FUNCTIONS
from ..core.operator import Operator
from ..core.tensor import Tensor, as_tensor
from .promotion import converted

F = TypeVar("F", bound=Callable[..., Any])
_NUMPY_SPELLINGS = {"dim": "axis", "keepdim": "keepdims"}
_KEYWORDS = (
    Parameter("out", Parameter.POSITIONAL_OR_KEYWORD, default=None),
    Parameter("where", Parameter.KEYWORD_ONLY, default=True),
    Parameter("dtype", Parameter.KEYWORD_ONLY, default=None),
)
_KEYWORDS_DOC = "The keywords are NumPy's. Outside `where`, a result with no `out` is 0."
_TAKE_AXIS = ("add", "subtract", "multiply", "divide")  # Paddle's setting


def public(function: F, *names: str, operands: int = 0) -> F:
    """Publish a function or an operator, by default under its own name. NumPy's then calls it.

    An elementwise operator, or a function of so many `operands`, becomes a ufunc with its keywords.
    """
    package = function.__module__.partition(".")[2].partition(".")[0]
    names = names or (f"{package}." * (package in ("linalg", "fft")) + function.__name__,)
    if operands := operands or getattr(function, "operands", 0):
        function = _ufunc(function, names[0], operands)
    elif not isinstance(function, Operator) and FUNCTIONS.get(function.__name__) is not function:
        function = explained(function, names[0])
    FUNCTIONS.update(dict.fromkeys(names, function))
    return function


def explained(function: F, name: str) -> F:
    """`function`, with `name` and the user's line in its errors."""

    @wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        try:
            if ears.open and are_plain((*args, *kwargs.values())):
                return unheard(function, *args, **kwargs)
            return function(*args, **kwargs)
        except (ValueError, TypeError, IndexError) as error:
            for theirs in _NUMPY_SPELLINGS.keys() & kwargs.keys():
                message = f"write {_NUMPY_SPELLINGS[theirs]}=, as in NumPy, in place of {theirs}="
                raise located(TypeError(message), name) from None
            if "keyword argument 'where'" in str(error):
                raise located(TypeError("where= is not supported: use np.where"), name) from None
            raise located(error, name) from None

    return cast(F, checked)


def delivered(result: Any, out: Any, casting: Any = "same_kind") -> Any:
    """`result`, or if there is an `out`, that with the result written to it."""
    if out is None:
        return result
    if isinstance(out, Tensor):
        return FUNCTIONS["copyto"](out, result, casting)
    np.copyto(out, np.asarray(result), casting)  # this raises if a gradient would be lost
    return out


def _ufunc(function: Callable[..., Any], name: str, operands: int) -> Any:
    def call(*args: Any, **options: Any) -> Any:
        if options or len(args) != operands:
            return _with_keywords(function, name, operands, *args, **options)
        return unheard(function, *args) if ears.open and are_plain(args) else function(*args)

    parameters = [Parameter(each, Parameter.POSITIONAL_ONLY) for each in "xyzw"[:operands]]
    vars(call).update(__signature__=Signature([*parameters, *_KEYWORDS]), nin=operands)
    call.__name__ = call.__qualname__ = name
    call.__module__, call.__doc__ = "autograd_nts", f"{function.__doc__}\n\n{_KEYWORDS_DOC}"
    return call


def _in_loop_of(name: str, operands: list[Tensor], dtype: np.dtype, casting: Any) -> list[Tensor]:
    """The operands as a ufunc converts them to give a result of `dtype`."""
    loops = getattr(getattr(np, name, None), "types", ["d->d"])
    if all(loop.endswith("?") for loop in loops if "O" not in loop):  # a test converts nothing
        return operands
    for x in operands:
        fits = x.spec.weak and np.result_type(x.dtype.type(0).item(), dtype) == dtype
        if not (fits or np.can_cast(x.dtype, dtype, casting)):
            raise TypeError(f"cannot cast {x.dtype} to {dtype} by the rule {casting!r}")
    return [converted(x, dtype) for x in operands]


def _with_keywords(
    function: Callable[..., Any],
    name: str,
    count: int,
    /,
    *args: Any,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: Any = "same_kind",
    **settings: Any,
) -> Any:
    """The ufunc `name` of `count` operands. Outside `where`, `out` stays or the result is 0."""
    try:
        if len(args) < count or (out is not None and len(args) > count):
            raise TypeError(f"takes {count} operands, not {len(args)}")
        if unknown := settings.keys() - ({"axis"} if name in _TAKE_AXIS else set()):
            raise TypeError(f"{min(unknown)}= is not supported: only out, where, dtype and casting")
        operands = [as_tensor(x) for x in args[:count]]
        if dtype is not None:
            operands = _in_loop_of(name, operands, np.dtype(dtype), casting)
        found = function(*operands, **settings)
        results = found if isinstance(found, tuple) else (found,)
        outs = args[count:] or (out if isinstance(out, tuple) else (out,) * len(results))
        if len(outs) != len(results):
            raise TypeError(f"takes {count} operands and {len(results)} places for results")
        if dtype is not None and results[0].dtype != dtype:
            raise TypeError(f"cannot give {np.dtype(dtype)}: use astype on the result")
        given = [_masked(*pair, where, casting) for pair in zip(results, outs, strict=True)]
    except (TypeError, ValueError) as error:
        raise located(error, name) from None
    return tuple(given) if isinstance(found, tuple) else given[0]


def _masked(result: Tensor, out: Any, mask: Any, casting: Any) -> Any:
    if mask is not True:
        if (mask := as_tensor(mask)).dtype != bool:
            raise TypeError(f"where= takes a mask of bools, not of {mask.dtype}")
        if out is not None and np.can_cast(result.dtype, out.dtype, casting):
            result = result.astype(out.dtype)  # so that the elements that stay are not rounded
        result = FUNCTIONS["where"](mask, result, result.dtype.type(0) if out is None else out)
    return delivered(result, out, casting)
