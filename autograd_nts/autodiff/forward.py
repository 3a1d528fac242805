"""Forward mode. Tangents travel with the values, so nothing is kept as the program runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ..core.derive import zeros_of
from ..core.errors import located
from ..core.instruments import deliver
from ..core.mode import Level, new_level
from ..core.tensor import Tensor, as_value, wrap
from ..core.trees import flatten, leaves_like
from ..core.value import Value
from .reverse import cotangent_for, leaving, primal, split_aux


def _with_tangent(value: Value, tangent: Any, level: Level) -> Tensor:
    if not value.spec.floating:
        message = f"cannot differentiate with respect to {value.spec.dtype}: use .astype(float)"
        raise located(TypeError(message), "jvp")
    dual = value.without(0)
    if tangent is not None:
        dual.tangents = {**(dual.tangents or {}), level: cotangent_for(value, tangent, "jvp")}
    dual.mask |= level.bit
    return Tensor(dual)


def jvp(
    f: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """`(y, tangent)`: `f(*primals)`, and its derivative in the direction `tangents`."""
    if not isinstance(primals, (tuple, list)) or not isinstance(tangents, (tuple, list)):
        message = "primals and tangents must be tuples, one item per argument"
        raise located(TypeError(message), "jvp")
    leaves, arguments = flatten(tuple(primals))
    pairs = zip(map(primal, leaves), leaves_like(arguments, tuple(tangents)), strict=True)
    with new_level(forward=True) as level:
        duals = [_with_tangent(value, tangent, level) for value, tangent in pairs]
        result, aux = split_aux(f(*arguments.build(duals)), has_aux)
        outputs, structure = flatten(result)
        values = [as_value(each) for each in outputs]
    found = [(value.tangents or {}).get(level) for value in values]
    deliver([*values, *found])
    tangent = [
        wrap(t.without(level.bit)) if t else zeros_of(y) for y, t in zip(values, found, strict=True)
    ]
    value = structure.build([wrap(y.without(level.bit)) for y in values])
    return (value, structure.build(tangent), leaving(level, aux))[: 3 if has_aux else 2]
