"""Paddle's fluid operators, with its argument names and conventions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any

from numpy.typing import DTypeLike

from . import ops
from .core.errors import located
from .core.operator import Operator, operator_named
from .core.tensor import Tensor, as_tensor
from .names.aliases import ALIASES, FLUID, resolve, split_order
from .ops.arguments import ArrayLike, Axes, integers
from .ops.wrapping import renamed

__all__ = [
    "elementwise_add", "elementwise_div", "elementwise_mul", "elementwise_sub", "fill_any_like",
    "fill_constant", "flatten_contiguous_range", "matmul_v2", "reduce_mean", "reduce_sum",
    "reshape2", "run",
]  # fmt: skip

Operands = Sequence[Tensor | None]
Settings = dict[str, Any]


def _elementwise_function(name: str, sign: str) -> Callable[..., Tensor]:
    def function(x: ArrayLike, y: ArrayLike, axis: int = -1) -> Tensor:
        return run(name, x, y, axis=axis)

    doc = f"`x {sign} y`. The operand of lower rank starts at `axis`; −1 aligns the ends."
    return renamed(function, name, doc)


elementwise_add = _elementwise_function("elementwise_add", "+")
elementwise_sub = _elementwise_function("elementwise_sub", "-")
elementwise_mul = _elementwise_function("elementwise_mul", "*")
elementwise_div = _elementwise_function("elementwise_div", "/")


def fill_constant(shape: int | Sequence[int], dtype: DTypeLike, value: ArrayLike) -> Tensor:
    """A tensor filled with `value`."""
    return ops.full(shape, value, dtype)


def fill_any_like(x: ArrayLike, value: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
    """A tensor filled with `value`, in the shape of `x` and by default in its dtype."""
    return ops.full_like(x, value, dtype)


def flatten_contiguous_range(x: ArrayLike, start_axis: int, stop_axis: int) -> Tensor:
    """Joins the axes from `start_axis` to `stop_axis`, both included."""
    return run("flatten_contiguous_range", x, start_axis=start_axis, stop_axis=stop_axis)


def matmul_v2(x: ArrayLike, y: ArrayLike, trans_x: bool = False, trans_y: bool = False) -> Tensor:
    """NumPy's `matmul`, of operands whose last two axes may be transposed first."""
    return run("matmul_v2", x, y, trans_x=trans_x, trans_y=trans_y)


def reduce_sum(
    x: ArrayLike, dim: Axes = None, keep_dim: bool = False, reduce_all: bool = False
) -> Tensor:
    """The sum over `dim`; over all axes if that is `None` or empty, or with `reduce_all`."""
    return run("reduce_sum", x, dim=dim, keep_dim=keep_dim, reduce_all=reduce_all)


def reduce_mean(
    x: ArrayLike, dim: Axes = None, keep_dim: bool = False, reduce_all: bool = False
) -> Tensor:
    """The mean over `dim`; over all axes if that is `None` or empty, or with `reduce_all`."""
    return run("reduce_mean", x, dim=dim, keep_dim=keep_dim, reduce_all=reduce_all)


def reshape2(x: ArrayLike, shape: int | Sequence[int]) -> Tensor:
    """The same elements in another shape. A 0 copies that length of `x`; one −1 is inferred."""
    return run("reshape2", x, shape=shape)


# These turn Paddle's attributes into the operator's settings, for every order of gradient.


def _elementwise(_: Operands, /, axis: int = -1) -> Settings:
    return {"axis": integers(axis)[0]}


def _matmul(_: Operands, /, trans_x: bool = False, trans_y: bool = False) -> Settings:
    return {"trans_x": bool(trans_x), "trans_y": bool(trans_y)}


def _reduce(
    _: Operands, /, dim: Axes = None, keep_dim: bool = False, reduce_all: bool = False
) -> Settings:
    axes = None if dim is None else integers(dim) or None
    return {"axis": axes, "keepdims": bool(keep_dim), "reduce_all": bool(reduce_all)}


def _shapes(operands: Operands, missing: str) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The shapes of `x` and `dout`. Paddle's gradients of reshaping need no attributes."""
    x, dout, *_ = *operands, None
    if x is None or dout is None:
        raise TypeError(f"give {missing}")
    return x.shape, dout.shape


def _reshape(operands: Operands, /, shape: int | Sequence[int] | None = None) -> Settings:
    if shape is None:
        return {"shape": _shapes(operands, "the shape")[1]}
    old, new = as_tensor(operands[0]).shape, integers(shape)
    if 0 in new[len(old) :]:
        raise ValueError(f"a 0 in {new} copies a length that {old} does not have")
    return {"shape": tuple(length or old[axis] for axis, length in enumerate(new))}


def _flatten(
    operands: Operands, /, start_axis: int | None = None, stop_axis: int | None = None
) -> Settings:
    if start_axis is not None and stop_axis is not None:
        return {"start_axis": integers(start_axis)[0], "stop_axis": integers(stop_axis)[0]}
    old, new = _shapes(operands, "start_axis and stop_axis")
    for start in range(len(new)):
        end = start + len(old) - len(new) + 1
        if (*old[:start], prod(old[start:end]), *old[end:]) == new:
            return {"start_axis": start, "stop_axis": end - 1}
    raise ValueError(f"no flattening of {old} has the shape {new}")


# The number of inputs of each forward operator, and what gives its settings.
_CONVENTIONS: dict[str, tuple[int, Callable[..., Settings]]] = {
    **{f"elementwise_{name}": (2, _elementwise) for name in ("add", "sub", "mul", "div")},
    "flatten_contiguous_range": (1, _flatten),
    "matmul_v2": (2, _matmul),
    "reduce_mean": (1, _reduce),
    "reduce_sum": (1, _reduce),
    "reshape2": (1, _reshape),
}
_FILLS: dict[str, Callable[..., Tensor]] = {f.__name__: f for f in (fill_any_like, fill_constant)}


def _checked(operator: Operator, inputs: int, operands: Operands, attrs: Settings) -> Operands:
    """Each order takes the operands of the one before, and a cotangent for each of its results."""
    counts = [1, inputs]
    for _ in range(operator.order):
        counts.append(counts[-1] + counts[-2])
    if len(operands) != counts[-1]:
        raise TypeError(f"takes {counts[-1]} operands, not {len(operands)}")
    if any(x is None for x in operands[:inputs]):
        raise TypeError("only a gradient operand may be None")
    if not operator.order:
        return operands
    like = [operator.forward(*operands[:inputs], **attrs)]
    if operands[inputs] is None:  # `ddout` is the gradient of `dout`, and does not depend on it
        operands = [*operands[:inputs], ops.zeros_like(like[0]), *operands[inputs + 1 :]]
    for count in counts[1:-2]:
        like += operands[:count]
    for place, (given, due) in enumerate(zip(operands[inputs:], like, strict=True), inputs):
        if given is not None and due is not None and given.shape != due.shape:
            raise ValueError(f"operand {place} needs the shape {due.shape}, not {given.shape}")
    return operands


def run(fluid_name: str, /, *inputs: ArrayLike, **attrs: Any) -> Any:
    """Run an operator of the alias table, or its gradient of any order, by its fluid name.

    A gradient takes the operands of the order before, then a cotangent or `None` for each result
    of that order. It gives one tensor for each of those operands, as a tuple if there are several.
    """
    if fluid_name in _FILLS:
        return _FILLS[fluid_name](*inputs, **attrs)
    try:
        resolve(fluid_name)
        if (forward := split_order(fluid_name, FLUID)[0]) not in _CONVENTIONS:
            known = ", ".join(sorted({*_CONVENTIONS, *_FILLS}))
            raise LookupError(f"not in the alias table: choose from {known}, or a gradient of one")
        operator, (count, convention) = operator_named(fluid_name), _CONVENTIONS[forward]
        count_given = len(inputs) if operator.order else count  # attributes may follow these
        operands: Operands = [None if x is None else as_tensor(x) for x in inputs[:count_given]]
        if not operands:
            raise TypeError("give the operands by position")
        settings = convention(operands, *inputs[count_given:], **attrs)
        operands = _checked(operator, count, operands, settings)
    except (LookupError, TypeError, ValueError) as error:
        raise located(error, fluid_name) from None
    results = operator(*operands, **settings)
    if not operator.order:
        return results
    gradients = tuple(
        ops.zeros_like(x) if gradient is None and x is not None else gradient
        for x, gradient in zip(operands, results, strict=False)
    )
    return gradients if len(gradients) > 1 else gradients[0]


class DeprecatedName(AttributeError, LookupError):
    """The error for a deprecated name. As an `AttributeError`, it makes `hasattr` false."""


def __getattr__(name: str) -> Callable[..., Any]:
    """The table's gradient entries, and the errors for its deprecated names."""
    try:
        resolve(name)
    except LookupError as error:
        raise DeprecatedName(*error.args) from None
    if name not in ALIASES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return partial(run, name)
