"""`vectorize`: NumPy's broadcasting for a function of single elements, by `vmap`."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from functools import wraps
from math import prod
from typing import Any

from ..core.errors import located
from ..core.tensor import Tensor, as_tensor
from ..core.trees import map_leaves
from ..ir.nodes import broadcast_shapes
from ..ops.primitives import broadcast
from .vmap import vmap


def vectorize(
    f: Callable[..., Any], *, excluded: Collection[int | str] = (), signature: str | None = None
) -> Callable[..., Any]:
    """`f` of each element of its arguments, which broadcast. `f` is traced, as under `vmap`.

    A `signature` such as `"(m,n),(n)->(m)"` names the last axes, which `f` takes whole. The
    arguments at the places and keywords that are `excluded` are passed as they are.
    """
    cores = [
        re.findall(r"\w+", x) for x in re.findall(r"\(.*?\)", (signature or "").split("->")[0])
    ]

    @wraps(f, updated=())
    def vectorized(*args: Any, **kwargs: Any) -> Any:
        given: dict[Any, Any] = dict([*enumerate(args), *kwargs.items()])
        xs = {key: as_tensor(x) for key, x in given.items() if key not in excluded}
        ranks = [*map(len, cores)] if signature else [0] * len(xs)
        if len(ranks) != len(xs) or any(
            x.ndim < n for x, n in zip(xs.values(), ranks, strict=True)
        ):
            shapes = [x.shape for x in xs.values()]
            raise located(ValueError(f"the shapes {shapes} do not fit {signature}"), "vectorize")
        parts = [(x, x.ndim - n) for x, n in zip(xs.values(), ranks, strict=True)]
        outer = broadcast_shapes(*(x.shape[:n] for x, n in parts))

        def on_element(*elements: Tensor) -> Any:
            each = given | dict(zip(xs, elements, strict=True))
            return f(*(each[n] for n in range(len(args))), **{key: each[key] for key in kwargs})

        rows = (
            broadcast(x, outer + x.shape[n:]).reshape(prod(outer), *x.shape[n:]) for x, n in parts
        )
        return map_leaves(lambda y: y.reshape(outer + y.shape[1:]), vmap(on_element)(*rows))

    return vectorized
