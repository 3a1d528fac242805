"""A ufunc's keywords: `out`, `where`, `dtype` and `casting`."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...core.errors import located
from ...core.tensor import FUNCTIONS, Tensor, as_tensor
from ..arithmetic import where as choose
from ..declaring import also, converted, delivered

_PLACED = ("add", "subtract", "multiply", "divide")  # these take Paddle's `axis`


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


def with_keywords(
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
        if unknown := settings.keys() - ({"axis"} if name in _PLACED else set()):
            raise TypeError(f"{min(unknown)}= is not supported: only out, where, dtype and casting")
        operands = [as_tensor(x) for x in args[:count]]
        if dtype is not None:
            operands = _in_loop_of(name, operands, np.dtype(dtype), casting)
        found = FUNCTIONS[name](*operands, **settings)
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
        result = choose(mask, result, result.dtype.type(0) if out is None else out)
    return delivered(result, out, casting)


also(with_keywords, "with_keywords")
