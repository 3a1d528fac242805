"""The few ways to declare an operator, and to publish an array function."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np

from ..core.errors import AxisError, located
from ..core.operator import Operator, declare
from ..core.tensor import FUNCTIONS, Tensor
from ..lowering.nodes import Builder, Node
from ..names.opcodes import OpCode

P, R = ParamSpec("P"), TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])
Code = OpCode | Callable[..., OpCode]
Axes = int | Sequence[int] | None
ArrayLike = Any  # a tensor, or anything that `nts.tensor` takes

_NUMPY_SPELLINGS = {"dim": "axis", "keepdim": "keepdims"}


def public(function: Callable[P, R]) -> Callable[P, R]:
    """Publish an array function under its name, which NumPy's function of that name then calls."""
    name = function.__name__

    @wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return function(*args, **kwargs)
        except (ValueError, TypeError, IndexError) as error:
            for theirs in _NUMPY_SPELLINGS.keys() & kwargs.keys():
                message = f"write {_NUMPY_SPELLINGS[theirs]}=, as in NumPy, in place of {theirs}="
                raise located(TypeError(message), name) from None
            raise located(error, name) from None

    FUNCTIONS[name] = checked
    return checked


def also(function: F, *names: str) -> F:
    """Publish a function or an operator under these NumPy names."""
    FUNCTIONS.update(dict.fromkeys(names, function))
    return function


def through_numpy(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """What `np.<name>(*args, **kwargs)` gives when a tensor is among the arguments."""
    if name not in FUNCTIONS:
        message = f"{name} is not supported on tensors: for no gradient, call it on t.numpy()"
        raise located(TypeError(message))
    if not kwargs:
        return FUNCTIONS[name](*args)
    if kwargs.pop("where", True) is not True:
        raise located(TypeError("where= is not supported: use np.where"), name)
    out = kwargs.pop("out", None)
    out = out[0] if isinstance(out, tuple) else out
    result = FUNCTIONS[name](*args, **kwargs)
    if out is None:
        return result
    if isinstance(out, Tensor):
        return FUNCTIONS["copyto"](out, result)
    np.copyto(out, np.asarray(result))  # this raises if a gradient would be lost
    return out


also(through_numpy, "through_numpy")


def composite(name: str, code: Code, **traits: Any) -> Callable[[Callable[..., Any]], Operator]:
    """Declare an operator that is a function of others. It is still one node, with one kernel."""
    return lambda body: _documented(declare(name, code, body=body, **traits), body)


def primitive(name: str, code: Code, **traits: Any) -> Callable[[Callable[..., Any]], Operator]:
    """Declare an operator by its nodes. It needs a gradient `rule` and a `batch` rule."""
    return lambda lower: _documented(declare(name, code, lower=lower, **traits), lower)


def _documented(declared: Operator, function: Callable[..., Any]) -> Operator:
    declared.__doc__ = function.__doc__
    return declared


def operand_types(like: Any, nodes: Sequence[Node], weak: Sequence[bool]) -> Sequence[np.dtype]:
    """The dtypes to which NumPy's ufunc `like` converts these operands."""
    python = {"f": float, "i": int}
    given = [
        python.get(x.dtype.kind, x.dtype) if w else x.dtype
        for x, w in zip(nodes, weak, strict=True)
    ]
    if len(nodes) != like.nin:
        raise TypeError(f"takes {like.nin} operands, not {len(nodes)}")
    try:
        return like.resolve_dtypes((*given, None))[:-1]
    except TypeError:
        raise TypeError(f"is not defined for {', '.join(x.dtype.name for x in nodes)}") from None


def elementwise(
    name: str,
    code: Code,
    like: Any,
    *slopes: Any,
    scalar: str | Callable[..., Node] | None = None,
    doc: str | None = None,
    **traits: Any,
) -> Operator:
    """Declare an operator on single elements. Its loops, fusion, batching and derivatives follow.

    `like` is the NumPy ufunc whose dtypes it has, or a function as `operand_types`. `scalar` is a
    line of a loop's body (by default `name`), or builds several as `scalar(builder, *nodes)`.
    `slopes` has one entry per operand: a number, or a function of all the operands that gives the
    partial derivative. With no slopes the operator is piecewise constant.
    """

    def lower(builder: Builder, *nodes: Node, weak: Sequence[bool]) -> Node:
        types = (
            operand_types(like, nodes, weak) if isinstance(like, np.ufunc) else like(nodes, weak)
        )
        args = [builder.cast(node, dtype) for node, dtype in zip(nodes, types, strict=True)]
        return scalar(builder, *args) if callable(scalar) else builder.map(scalar or name, *args)

    def rule(*args: Tensor) -> list[Tensor | None]:
        *inputs, cotangent = args
        # A slope is worked out in the result's precision, whatever the operands' is.
        inputs = [x if x.dtype == cotangent.dtype else x.astype(cotangent.dtype) for x in inputs]
        return [
            _times(slope, cotangent, inputs) if x.spec.floating else None
            for x, slope in zip(args, slopes, strict=False)
        ]

    defaults = {"rule": rule if slopes else lambda *_: (), "linear": not any(map(callable, slopes))}
    declared = declare(name, code, lower=lower, elementwise=True, **{**defaults, **traits})
    known = isinstance(like, np.ufunc) and doc is None
    declared.__doc__ = f"`numpy.{like.__name__}`, on tensors." if known else doc
    return declared


def _times(slope: Any, cotangent: Tensor, inputs: Sequence[Tensor]) -> Tensor | None:
    if callable(slope):
        return FUNCTIONS["chain"](cotangent, slope(*inputs))
    return None if slope == 0 else cotangent if slope == 1 else cotangent * slope


def ufunc(like: np.ufunc, code: Code, *slopes: Any, name: str = "", **traits: Any) -> Operator:
    """Declare and publish NumPy's ufunc `like`, as `elementwise` does."""
    declared = elementwise(name or like.__name__, code, like, *slopes, **traits)
    return also(declared, like.__name__)


def integers(value: int | Iterable[int]) -> tuple[int, ...]:
    """A shape or a list of axes, however it was written."""
    try:
        return (operator.index(value),)  # type: ignore[arg-type]
    except TypeError:
        if not isinstance(value, Iterable) or getattr(value, "ndim", 1) == 0:
            raise
    return tuple(map(operator.index, value))


def axis_of(axis: int, ndim: int) -> int:
    """The axis, counted from 0."""
    if not -ndim <= operator.index(axis) < ndim:
        raise AxisError(f"axis {axis} is out of range for a tensor with {ndim} axes")
    return int(axis) % ndim


def axes_of(axes: Axes, ndim: int) -> tuple[int, ...]:
    """The axes, counted from 0. `None` is all of them."""
    found = tuple(range(ndim)) if axes is None else tuple(axis_of(n, ndim) for n in integers(axes))
    if len(set(found)) < len(found):
        raise ValueError(f"an axis is repeated in {axes}")
    return found
