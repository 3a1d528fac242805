"""Gradient clipping, and all parameters as one vector."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from math import inf
from typing import Any

import numpy as np

from .. import ops
from ..core.errors import located
from ..core.mode import no_grad
from ..core.tensor import Tensor, as_tensor
from ..ops.arguments import ArrayLike
from ..ops.checks import require
from ..ops.primitives import relabel
from .module import Module
from .state import replace

__all__ = ["clip_grad_norm_", "clip_grad_value_", "parameters_to_vector", "vector_to_parameters"]

Tensors = Tensor | Iterable[Tensor]


def _listed(parameters: Tensors) -> list[Any]:
    if isinstance(parameters, Module):
        raise located(TypeError("this takes tensors, not a module: use model.parameters()"))
    return [parameters] if isinstance(parameters, Tensor) else list(parameters)


def _with_gradients(parameters: Tensors, name: str, limit: Any) -> list[Any]:
    if not isinstance(limit, Tensor) and not limit >= 0:
        raise located(ValueError(f"{name} must be 0 or more, not {limit}"))
    return [each for each in _listed(parameters) if each.grad is not None and each.size]


def _joint_norm(gradients: list[Tensor], order: float) -> Tensor:
    # The gradients that need clipping most are those whose squares overflow their own dtype.
    sizes = [ops.absolute(ops.astype(each, np.float64)) for each in gradients]
    if order == inf:
        return reduce(ops.maximum, map(ops.max, sizes))
    powers = (each * each if order == 2 else each**order for each in sizes)
    return reduce(ops.add, map(ops.sum, powers)) ** (1 / order)


@no_grad()
def clip_grad_norm_(
    parameters: Tensors,
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
) -> Tensor:
    """Scale the gradients so that their joint norm is at most `max_norm`. Gives the former norm."""
    if not float(norm_type) > 0:
        raise located(ValueError(f"norm_type must be positive, not {norm_type}"))
    if not (clipped := _with_gradients(parameters, "max_norm", max_norm)):
        return ops.zeros((), np.float32)
    norm = _joint_norm([each.grad for each in clipped], float(norm_type))
    if error_if_nonfinite:
        message = "the norm of the gradients is not finite, so they cannot be clipped"
        norm = require(norm, norm < inf, message=message)
    dtype = np.result_type(np.float32, *(each.dtype for each in clipped))
    factor = ops.astype(ops.minimum(max_norm / (norm + 1e-6), 1), dtype)
    for each in clipped:
        each.grad = each.grad * factor
    return ops.astype(norm, dtype)


@no_grad()
def clip_grad_value_(parameters: Tensors, clip_value: float) -> None:
    """Hold each element of the gradients between `-clip_value` and `clip_value`."""
    for each in _with_gradients(parameters, "clip_value", clip_value):
        each.grad = ops.clip(each.grad, -clip_value, clip_value)


def parameters_to_vector(parameters: Tensors) -> Tensor:
    """All their elements, in order."""
    return ops.concatenate([ops.ravel(each) for each in _listed(parameters)])


@no_grad()
def vector_to_parameters(vec: ArrayLike, parameters: Tensors) -> None:
    """Overwrite the parameters with the parts of what `parameters_to_vector` gives."""
    vector, listed, start = as_tensor(vec), _listed(parameters), 0
    if vector.shape != (total := sum(each.size for each in listed),):
        raise located(ValueError(f"the parameters need shape {(total,)}, not {vector.shape}"))
    for each in listed:
        part = ops.astype(vector[start : start + each.size].reshape(each.shape), each.dtype)
        replace(each, relabel(part, layout=each.layout) if each.layout else part)
        start += each.size
