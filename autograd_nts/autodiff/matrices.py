"""Jacobians and Hessians."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from itertools import accumulate, pairwise
from typing import Any

from ..core.derive import pulled, transposed, zeros_of
from ..core.errors import located
from ..core.tensor import Tensor, as_tensor, as_value
from ..core.value import Value
from ..ops.creation import astype, zeros
from ..ops.primitives import iota, regroup
from .batching import vmap
from .forward import jvp
from .reverse import Argnums, Pullback, for_argnums, grad, of_arguments


def _blocks(linear: Callable[..., Any], sources: Sequence[Value], targets: Sequence[Value]) -> Any:
    """A linear map on each unit vector. `blocks[i][j]` has shape (size of source i, *target j)."""
    starts = list(accumulate((value.spec.size for value in sources), initial=0))

    def unit(x: Value, start: int, position: Tensor) -> Tensor:
        positions = regroup(iota(length=x.spec.size), shape=x.spec.shape) + start
        return astype(positions == position, x.spec.dtype)

    def on_unit(position: Tensor) -> list[Tensor]:
        found = linear(*(unit(x, n, position) for x, n in zip(sources, starts, strict=False)))
        return [zeros_of(x) if y is None else y for x, y in zip(targets, found, strict=True)]

    if not starts[-1]:
        return [[zeros((0, *y.spec.shape), y.spec.dtype) for y in targets] for _ in sources]
    if starts[-1] == 1:  # a scalar's gradient needs no batch
        whole = [regroup(each, shape=(1, *each.shape)) for each in on_unit(as_tensor(0))]
    else:
        whole = vmap(on_unit)(iota(length=starts[-1]))
    return [whole] if len(sources) == 1 else [[x[a:b] for x in whole] for a, b in pairwise(starts)]


def jacobian(
    f: Callable[..., Any], argnums: Argnums = 0, mode: str = "auto", has_aux: bool = False
) -> Callable[..., Any]:
    """A function that gives all partial derivatives of `f`, in the result's shape + the argument's.

    `f` runs once. Its derivative is then applied to a batch of unit vectors: one per input element
    in `"forward"` mode, one per output element in `"reverse"` mode, and the fewer in `"auto"`.
    """
    if (mode := str(mode).lower()) not in ("auto", "forward", "reverse"):
        raise located(ValueError(f"mode must be 'auto', 'forward' or 'reverse', not {mode!r}"))

    @wraps(f, updated=())
    def evaluate(*args: Any, **kwargs: Any) -> Any:
        pullback = Pullback(*of_arguments(f, argnums, args, kwargs), has_aux)
        xs, ys = pullback.inputs, pullback.results
        if not all(y.spec.floating for y in ys):
            raise located(TypeError("every result must be a float"), "jacobian")

        def pull(*cotangents: Tensor) -> list[Tensor | None]:
            seeds = list(zip(ys, map(as_value, cotangents), strict=True))
            return [x and Tensor(x) for x in pulled(seeds, xs, pullback.bit)]

        def push(*tangents: Tensor) -> Any:
            return transposed(pull, [zeros_of(y) for y in ys], tangents)

        fewer_inputs = sum(x.spec.size for x in xs) < sum(y.spec.size for y in ys)
        forward = mode == "forward" or (mode == "auto" and fewer_inputs)
        blocks = _blocks(push, xs, ys) if forward else _blocks(pull, ys, xs)

        def block(i: int, j: int) -> Tensor:
            y, x = ys[i].spec, xs[j].spec
            found = regroup(blocks[j][i], shape=(x.size, y.size)).T if forward else blocks[i][j]
            found = found if found.dtype == x.dtype else astype(found, x.dtype)
            return regroup(found, shape=y.shape + x.shape)

        rows = (
            pullback.arguments.build(block(i, j) for j in range(len(xs))) for i in range(len(ys))
        )
        matrix = pullback.structure.build(for_argnums(row, argnums) for row in rows)
        return (matrix, pullback.aux) if has_aux else matrix

    return evaluate


def hessian(
    f: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """A function that gives the second derivatives of `f`."""
    return jacobian(jacobian(f, argnums, "reverse", has_aux), argnums, has_aux=has_aux)


def hvp(f: Callable[..., Any], x: Any, v: Any) -> Any:
    """The Hessian of the scalar `f` at `x`, times `v`, without forming it."""
    return jvp(grad(f), (x,), (v,))[1]
