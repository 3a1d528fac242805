"""Functions that are put together from pieces."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ...core.mode import current
from ...core.tensor import Tensor, as_value
from ...core.trace import TracingError
from ..arguments import ArrayLike
from ..creation import array, asarray, astype, zeros_like
from ..elementwise.arithmetic import where
from ..primitives import broadcast
from ..publishing import public

__all__ = ["piecewise"]

_ON_ELEMENTS = ("fill_any_like", "interp", "custom_vjp")  # though not declared so


def _on_all(f: Callable[..., Any], x: Tensor, *args: Any, **kwargs: Any) -> Any:
    """A trace cannot pick the piece's elements, so `f` must treat each on its own."""
    trace: Any = current().trace
    found, start = {trace.number(as_value(x := array(x)))}, len(trace.instructions)
    result = f(x, *args, **kwargs)
    for operator, _, inputs, outputs, *_ in trace.instructions[start:]:
        if not found.isdisjoint(inputs):
            if not operator.elementwise and operator.name not in _ON_ELEMENTS:
                raise TracingError(
                    f"under {trace.purpose} each piece must work on single elements, and "
                    f"{operator.name} may not: choose among whole arrays with np.where"
                )
            found.update(x for x in outputs if x is not None)
    return result


@public
def piecewise(
    x: ArrayLike, condlist: Any, funclist: Sequence[Any], *args: Any, **kwargs: Any
) -> Tensor:
    """In each place, the last of the functions or numbers whose condition holds there.

    One more than there are conditions serves where none holds. Otherwise the result is 0 there.
    """
    x, conditions = asarray(x), asarray(condlist, bool)
    masks = [*conditions] if conditions.ndim > x.ndim else [conditions]
    if len(funclist) not in (len(masks), len(masks) + 1):
        raise ValueError(f"{len(funclist)} pieces do not fit {len(masks)} conditions")
    y = zeros_like(x)
    for mask, piece in zip([*masks, ~asarray(masks).any(0)], funclist, strict=False):
        if not callable(piece):
            y[broadcast(mask, x.shape)] = piece
        elif current().trace:
            y = where(mask, astype(_on_all(piece, x, *args, **kwargs), x.dtype), y)
        elif (chosen := x[mask]).size:
            y[mask] = piece(chosen, *args, **kwargs)
    return y
