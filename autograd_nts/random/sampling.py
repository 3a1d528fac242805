"""What all distributions share: the shape and dtype of a draw, and NumPy's rejection samplers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from numpy.typing import DTypeLike

from ..core.errors import located
from ..core.tensor import Tensor
from ..ir.nodes import Builder, Node, broadcast_shapes
from ..ir.spec import supported
from ..names.opcodes import OpCode
from ..ops.arguments import integers
from ..ops.declaration import declare
from ..ops.primitives import Shape
from ..ops.publishing import F, explained

Size = int | Sequence[int] | None


def named_in_errors(function: F) -> F:
    """Adds the function's name and the user's line to its errors."""
    return explained(function, f"random.{function.__name__}")


def shape_of(size: Size, *parameters: Tensor) -> Shape:
    """`size`, to which the parameters must broadcast; by default their common shape."""
    common = broadcast_shapes(*(each.shape for each in parameters))
    shape = common if size is None else integers(size)
    if min(shape, default=0) < 0:
        raise ValueError(f"the size {shape} has a negative length")
    if broadcast_shapes(shape, common) != shape:
        raise ValueError(f"parameters of shape {common} do not fit the size {shape}")
    return shape


def float_type(dtype: DTypeLike | None, *parameters: Tensor) -> str:
    """`dtype`; by default that of the float tensors among the parameters, or else float64."""
    if dtype is None:
        floats = [x.dtype for x in parameters if x.spec.floating and not x.spec.weak]
        return np.result_type(*floats or [np.dtype(float)]).name
    if (found := supported(dtype)).kind != "f":
        raise TypeError(f"dtype must be a float type, not {found}")
    return found.name


@cache  # equal draws are merged only if they hold the same function
def _sampler(method: str, shape: Shape, dtype: str) -> Callable[..., tuple[np.ndarray]]:
    options = {"replace": False} if method == "choice" else {}

    def sample(keys: np.ndarray, *parameters: np.ndarray) -> tuple[np.ndarray]:
        result = np.empty(keys.shape + shape, dtype)
        for i in np.ndindex(keys.shape):
            draw = getattr(np.random.Generator(np.random.Philox(key=int(keys[i]))), method)
            size = shape[:-1] if method == "multinomial" else shape
            try:
                result[i] = draw(*(each[i] for each in parameters), size=size, **options)
            except ValueError as error:
                raise located(ValueError(f"invalid parameter: {error}"), method) from None
        return (result,)

    return sample


@declare(
    "random_by_rejection",
    OpCode.FUNC_RANDOM,
    primitive=True,
    differentiable=False,
    batch=lambda *args, **settings: by_rejection(*args, **settings),
)
def by_rejection(
    builder: Builder, key: Node, *parameters: Node, method: str, shape: Shape, dtype: str
) -> Node:
    """A method of NumPy's counter-based Philox generator. The axes of `key` are a batch."""
    if method not in ("binomial", "choice", "multinomial", "poisson", "standard_gamma", "vonmises"):
        raise ValueError(f"there is no sampler named {method!r}")
    sample = _sampler(method, tuple(shape), dtype)
    return builder.host(sample, [key, *parameters], (key.shape + tuple(shape), dtype))[0]
