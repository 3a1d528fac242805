"""The operators after which a root is still one: `(norm(x) / s) ** 2` is smooth at 0."""

from __future__ import annotations

from functools import partial
from typing import Any

from ...core.operator import operator_named
from ...core.roots import PASSING
from ...core.tensor import Tensor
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
for _name in (
    *("positive", "copy", "cast", "index", "reshape2", "flatten_contiguous_range"),
    *("squeeze", "unsqueeze", "transpose", "broadcast_to"),
):
    PASSING[_name] = partial(_of_square, _name)
PASSING["negative"] = _square
