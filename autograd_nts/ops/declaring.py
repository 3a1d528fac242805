"""The few ways to declare an operator, and to publish an array function."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import cache, wraps
from inspect import Parameter, Signature, signature
from typing import Any, TypeVar, cast

import numpy as np

from ..core.errors import AxisError, located, user_package
from ..core.operator import Operator, declare
from ..core.tensor import FUNCTIONS, Tensor
from ..lowering.nodes import Builder, Node
from ..names.opcodes import OpCode

F = TypeVar("F", bound=Callable[..., Any])
Code = OpCode | Callable[..., OpCode]
Axes = int | Sequence[int] | None
ArrayLike = Any  # a tensor, or anything that `nts.tensor` takes

_NUMPY_SPELLINGS = {"dim": "axis", "keepdim": "keepdims"}
_KEYWORDS = (
    Parameter("out", Parameter.POSITIONAL_OR_KEYWORD, default=None),
    Parameter("where", Parameter.KEYWORD_ONLY, default=True),
    Parameter("dtype", Parameter.KEYWORD_ONLY, default=None),
)
_KEYWORDS_DOC = "The keywords are NumPy's. Outside `where`, a result with no `out` is 0."
UFUNCS: dict[str, Callable[..., Any]] = {}  # as in `FUNCTIONS`, but with NumPy's keywords


def explained(function: F, name: str) -> F:
    """`function`, with `name` and the user's line in its errors."""

    @wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except (ValueError, TypeError, IndexError) as error:
            for theirs in _NUMPY_SPELLINGS.keys() & kwargs.keys():
                message = f"write {_NUMPY_SPELLINGS[theirs]}=, as in NumPy, in place of {theirs}="
                raise located(TypeError(message), name) from None
            if "keyword argument 'where'" in str(error):
                raise located(TypeError("where= is not supported: use np.where"), name) from None
            raise located(error, name) from None

    return cast(F, checked)


def public(function: F, prefix: str = "") -> F:
    """Publish an array function under its name, which NumPy's function of that name then calls."""
    name = prefix + function.__name__
    return also(explained(function, name), name)


def also(function: F, *names: str) -> F:
    """Publish a function or an operator under these NumPy names."""
    FUNCTIONS.update(dict.fromkeys(names, function))
    return function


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


def through_numpy(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """What `np.<name>(*args, **kwargs)` gives when a tensor is among the arguments."""
    if name not in FUNCTIONS:
        message = f"{name} is not supported on tensors: for no gradient, call it on t.numpy()"
        raise located(TypeError(message))
    if name in ("atleast_1d", "atleast_2d") and user_package() == "scipy":
        # With these SciPy's solvers convert what `jac` and `hess` give, for C code that needs
        # arrays. Only the caller tells that use from one that must stay differentiable.
        return getattr(np, name)(*map(np.asarray, args))
    if not kwargs:
        return FUNCTIONS[name](*args)
    if name in UFUNCS:
        return UFUNCS[name](*args, **kwargs)
    # NumPy's names for the operands vary (`a`, `m`, `ary`), and ours need not follow them.
    for each in _operand_names(name)[len(args) :]:
        args = (*args, kwargs.pop(each))
    if kwargs.get("where") is True:
        del kwargs["where"]
    out = kwargs.pop("out", None)
    return delivered(FUNCTIONS[name](*args, **kwargs), out[0] if isinstance(out, tuple) else out)


def delivered(result: Any, out: Any, casting: Any = "same_kind") -> Any:
    """`result`, or if there is an `out`, that with the result written to it."""
    if out is None:
        return result
    if isinstance(out, Tensor):
        return FUNCTIONS["copyto"](out, result, casting)
    np.copyto(out, np.asarray(result), casting)  # this raises if a gradient would be lost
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


class OutOfRange(OverflowError, ValueError):
    """A Python integer that does not fit the dtype of the operand that it meets."""


def operand_types(like: Any, operands: Sequence[Any], weak: Sequence[bool]) -> Sequence[np.dtype]:
    """The dtypes to which NumPy's ufunc `like` converts these nodes or tensors."""
    if any(x is None for x in operands):
        raise TypeError("None is not a number")
    if not isinstance(like, np.ufunc):
        return like(operands, weak)
    if len(operands) != like.nin:
        raise TypeError(f"takes {like.nin} operands, not {len(operands)}")
    python = {"f": float, "i": int, "u": int} if like.nin > 1 else {}
    given = [
        python.get(x.dtype.kind, x.dtype) if w else x.dtype
        for x, w in zip(operands, weak, strict=True)
    ]
    try:
        return like.resolve_dtypes((*given, None))[:-1]
    except TypeError:
        raise TypeError(f"is not defined for {', '.join(x.dtype.name for x in operands)}") from None


def _in_range_of(builder: Builder, x: Node, dtype: np.dtype) -> Node:
    """The Python scalar `x`, which must not wrap round if it is to become the integer `dtype`."""
    if x.dtype.kind not in "iu" or dtype.kind not in "iu" or dtype == x.dtype:
        return x
    own, other = np.iinfo(x.dtype), np.iinfo(dtype)
    low, high = max(own.min, other.min), min(own.max, other.max)
    if x.literal is not None and low <= x.literal <= high:
        return x
    below = builder.map("less", x, builder.full((), low, x.dtype))
    above = builder.map("less", builder.full((), high, x.dtype), x)
    message = f"the Python integer {{}} is out of range for {dtype}: widen the tensor with astype"
    return builder.check(x, builder.map("or", below, above), x, OutOfRange, message)


def converted(x: Tensor, dtype: np.dtype) -> Tensor:
    """`x` in `dtype`. A Python integer that does not fit raises `OutOfRange`."""
    checked = x.spec.weak and not x.spec.floating and dtype.kind in "iu"
    return x * dtype.type(1) if checked else x.astype(dtype)


def _working(x: Tensor, dtype: np.dtype) -> Tensor:
    """`x` rounded to `dtype`, and then in the dtype that this is computed in."""
    x = x if x.dtype == dtype else converted(x, dtype)
    return x.astype(np.float32) if dtype == np.float16 else x


def elementwise(
    name: str,
    code: Code,
    like: Any,
    *slopes: Any,
    scalar: str | Callable[..., Node] | None = None,
    formula: Callable[..., Tensor] | None = None,
    doc: str | None = None,
    **traits: Any,
) -> Operator:
    """Declare an operator on single elements. Its loops, fusion, batching and derivatives follow.

    `like` is the NumPy ufunc whose dtypes it has, or a function of the operands and of which are
    Python scalars. `scalar` is a line of a loop's body (by default `name`), or builds several as
    `scalar(builder, *nodes)`. Or else `formula` computes it from other operators.
    `slopes` has one entry per operand: a number, or a function of all the operands that gives the
    partial derivative. With no slopes the operator is piecewise constant. Formulas and slopes get
    operands of one dtype, at least float32 if it is a float, and any settings by keyword.
    """

    def lower(builder: Builder, *nodes: Node, weak: Sequence[bool]) -> Node:
        checked = isinstance(like, np.ufunc)
        args = [
            builder.cast(_in_range_of(builder, x, dtype) if w and checked else x, dtype)
            for x, w, dtype in zip(nodes, weak, operand_types(like, nodes, weak), strict=True)
        ]
        return scalar(builder, *args) if callable(scalar) else builder.map(scalar or name, *args)

    def body(*operands: Tensor, **settings: Any) -> Tensor:
        assert formula is not None
        types = operand_types(like, operands, [x is not None and x.spec.weak for x in operands])
        result = formula(*map(_working, operands, types), **settings)
        narrowed = result.spec.floating and result.dtype != types[0]
        return result.astype(types[0]) if narrowed else result

    def rule(*args: Tensor, **settings: Any) -> list[Tensor | None]:
        *inputs, cotangent = args
        # A slope is worked out in the result's precision, whatever the operands' is.
        inputs = [_working(x, cotangent.dtype) for x in inputs]
        return [
            _times(slope, cotangent, inputs, settings) if x.spec.floating else None
            for x, slope in zip(args, slopes, strict=False)
        ]

    defaults = {
        "rule": rule if slopes else lambda *_, **__: (),
        # A step keeps its operand, for users who give it a slope of their own.
        "linear": bool(slopes or "rule" in traits) and not any(map(callable, slopes)),
        **({"body": body} if formula else {"lower": lower}),
    }
    declared = declare(name, code, elementwise=True, **{**defaults, **traits})
    declared.__doc__ = doc
    return declared


def _times(
    slope: Any, cotangent: Tensor, inputs: Sequence[Tensor], settings: dict[str, Any]
) -> Tensor | None:
    if callable(slope):
        return FUNCTIONS["chain"](cotangent, slope(*inputs, **settings))
    return None if slope == 0 else cotangent if slope == 1 else cotangent * slope


def universal(function: Callable[..., Any], name: str, operands: int = 1) -> Any:
    """Publish an elementwise function. What is returned also takes a ufunc's keywords."""

    def call(*args: Any, **options: Any) -> Any:
        if options or len(args) != operands:
            return FUNCTIONS["with_keywords"](name, operands, *args, **options)
        return function(*args)

    names = ["x"] if operands == 1 else ["x", "y"]
    parameters = [Parameter(each, Parameter.POSITIONAL_ONLY) for each in names]
    vars(call)["__signature__"] = Signature([*parameters, *_KEYWORDS])
    call.__name__ = call.__qualname__ = name
    call.__module__, call.__doc__ = "autograd_nts", f"{function.__doc__}\n\n{_KEYWORDS_DOC}"
    FUNCTIONS[name], UFUNCS[name] = function, call
    return call


def ufunc(
    like: np.ufunc, code: Code, *slopes: Any, name: str = "", types: Any = None, **traits: Any
) -> Any:
    """Declare NumPy's ufunc `like` as `elementwise` does, and publish it as `universal` does."""
    traits.setdefault("doc", f"`numpy.{like.__name__}`, on tensors.")
    declared = elementwise(name or like.__name__, code, types or like, *slopes, **traits)
    return universal(declared, like.__name__, like.nin)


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
