"""Primitives that only move elements. They move each pair whole, so a part costs only the part."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...core.opdef import DECLARED
from ...core.tensor import Tensor
from ...ir.nodes import Builder, Node
from ...ir.pairs import as_complex, as_real, converted, over_pairs
from ...ir.windows import Window
from .. import primitives
from ..primitives import Shape
from .parts import parts, takes_complex


def _alike(lower: Any) -> Callable[..., Node]:
    """For a primitive whose result is shaped as its first operand, whatever axes that has."""

    def on_pairs(builder: Builder, x: Node, *rest: Node, **settings: Any) -> Node:
        result = lower(builder, as_real(x), *map(as_real, rest), **settings)
        return as_complex(result) if x.dtype.kind == "c" else result

    return on_pairs


def _view(builder: Builder, z: Node, **window: Any) -> Node:
    return as_complex(builder.view(as_real(z), over_pairs(Window.of(**window))))


def _regroup(builder: Builder, z: Node, shape: Shape) -> Node:
    builder.reshape(builder.empty(z.shape, z.dtype), tuple(shape))  # for its error
    return as_complex(builder.reshape(as_real(z), (*shape, 2)))


def _update(builder: Builder, base: Node, values: Node, add: bool, **window: Any) -> Node:
    if base.dtype.kind == "c":
        window = over_pairs(Window.of(**window))._asdict()
    values = converted(builder, values, base.dtype)
    return _alike(primitives.update.lower)(builder, base, values, add=add, **window)


def _scatter(builder: Builder, base: Node, index: Node, values: Node, **how: bool) -> Node:
    values = converted(builder, values, base.dtype)
    return _alike(primitives.scatter.lower)(builder, base, index, values, **how)


def _any_nan(builder: Builder, *nodes: Node) -> Node:
    return DECLARED["any_nan"].lower(builder, *map(as_real, nodes))


def _cast_rule(x: Tensor, dy: Tensor, dtype: str) -> Tensor:
    return parts(dy)[0] if dy.spec.complex and not x.spec.complex else dy


_LOWERS: dict[str, Any] = {
    **{"view": _view, "regroup": _regroup, "update": _update, "scatter_rows": _scatter},
    **{"any_nan": _any_nan, "relabel": primitives.relabel.lower},
    **{
        name: _alike(DECLARED[name].lower)
        for name in (
            *("gather_rows", "require", "to_device", "stop_gradient", "barrier", "surrogate"),
            *("seed_derivative", "settle_derivative", "probe_derivative", "probed_derivative"),
            "positive",
        )
    },
}
for _name, _lower in _LOWERS.items():
    takes_complex(DECLARED[_name], lower=_lower, rule=DECLARED[_name].rule)
takes_complex(primitives.cast, lower=primitives.cast.lower, rule=_cast_rule)
