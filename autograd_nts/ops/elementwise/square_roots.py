"""How roots and sums of squares are recognised across the operators in between.

`(norm(x) / s) ** 2` is smooth at 0, and `sqrt((x * x).sum())` is a norm.
"""

from __future__ import annotations

from functools import partial
from typing import Any

from ...core.operator import operator_named
from ...core.roots import PASSING, SQUARES
from ...core.tensor import Tensor
from ...core.value import Symbol, Value
from .arithmetic import multiply


def _square(x: Tensor) -> Tensor:
    """A Python scalar stays one, and an integer does not overflow."""
    x = x if x.spec.floating else x * 1.0
    return multiply(x, x)


def _of_squares(name: str, x: Tensor, y: Tensor, **settings: Any) -> Tensor:
    return operator_named(name)(_square(x), _square(y), **settings)


def _of_square(name: str, x: Tensor, *indices: Tensor, **settings: Any) -> Tensor:
    return operator_named(name)(_square(x), *indices, **settings)


for _name in ("elementwise_mul", "elementwise_div"):
    PASSING[_name] = partial(_of_squares, _name)
_MOVING = (
    *("positive", "copy", "cast", "index", "reshape2", "flatten_contiguous_range"),
    *("squeeze", "unsqueeze", "transpose", "broadcast_to"),
)
for _name in _MOVING:
    PASSING[_name] = partial(_of_square, _name)
PASSING["negative"] = _square


MOST_WEIGHTS = 8
Weights = tuple[Value, ...] | None


def _same(a: Value, b: Value) -> bool:
    """Whether both are surely the same function of the variables."""
    if a is b or not (a.record and b.record and a.record.operator):
        return a is b or (a.data is b.data and a.record is b.record and a.tangents == b.tangents)
    ours, theirs = a.record, b.record
    alike = (ours.operator, ours.attrs, a.index) == (theirs.operator, theirs.attrs, b.index)
    pairs = zip(ours.inputs, theirs.inputs, strict=False)
    return alike and all(x and y and _origin(x) == _origin(y) for x, y in pairs)


def _origin(x: Value) -> Any:
    return (x.record, x.index) if x.record else id(x.data)


def _known(x: Value) -> Any:
    """The elements of a constant that costs nothing to read, or `None`."""
    constant = x.data.constant if type(x.data) is Symbol else x
    return constant.array() if constant and not x.mask and x.spec.device == "cpu" else None


def _weighted(squares: Value, weight: Value) -> Weights:
    if squares.squares is None or len(squares.squares) >= MOST_WEIGHTS:
        return None
    if weight.spec.weak and (number := _known(weight)) is not None:
        return squares.squares if number >= 0 else None
    return (*squares.squares, weight)


def _of_product(a: Value, b: Value, **_: Any) -> Weights:
    if a.squares is None and b.squares is None:
        return () if a.spec is b.spec and _same(a, b) else None
    return _weighted(a, b) if a.squares is not None else _weighted(b, a)


def _of_dot(a: Value, b: Value, **_: Any) -> Weights:
    vectors = len(a.spec.shape) == len(b.spec.shape) == 1
    return _of_product(a, b) if vectors or a.squares is not None or b.squares is not None else None


def _of_einsum(*operands: Value, equation: str) -> Weights:
    terms = equation.partition("->")[0].split(",")
    return _of_product(*operands) if len(terms) == 2 and terms[0] == terms[1] else None


def _of_sum(a: Value, b: Value, **_: Any) -> Weights:
    if a.squares is None and b.squares is None:
        return None
    if a.squares is not None and b.squares is not None:
        return weights if len(weights := a.squares + b.squares) <= MOST_WEIGHTS else None
    squares, other = (a, b) if b.squares is None else (b, a)
    known = _known(other)  # a total starts from 0
    return squares.squares if known is not None and not known.any() else None


def _of_power(x: Value, y: Value) -> Weights:
    return () if y.spec.weak and _known(y) == 2 else None


SQUARES.update(
    {
        "square": lambda x: (),
        "pow": lambda x, exponent: () if exponent in (2, 4) else None,
        "elementwise_pow": _of_power,
        "elementwise_mul": _of_product,
        "elementwise_div": lambda a, b, **_: _weighted(a, b),
        "elementwise_add": _of_sum,
        "einsum": _of_einsum,
        "surrogate": lambda x, _: x.squares,
        "variance": lambda *_, **__: (),
        "mse_loss": lambda *_, **__: (),
        **dict.fromkeys(("matmul_v2", "dot"), _of_dot),
        **dict.fromkeys(
            (*_MOVING, "reduce_sum", "reduce_mean", "cumsum"), lambda x, *_, **__: x.squares
        ),
    }
)
