"""Gradient clipping, and all parameters as one vector."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from math import inf
from typing import Any

import numpy as np

from ... import ops
from ...core.errors import located
from ...core.mode import no_grad
from ...core.tensor import Tensor, as_tensor
from ...ops.arguments import ArrayLike
from ...ops.checks import require
from ...ops.complex.parts import partwise
from ...ops.primitives import relabel
from ..module import Module
from ..state import replace

__all__ = [
    "clip_grad_norm_", "clip_grad_value_", "clip_grads_with_norm_", "get_total_norm",
    "parameters_to_vector", "vector_to_parameters",
]  # fmt: skip

Tensors = Tensor | Iterable[Tensor]


def _listed(parameters: Tensors) -> list[Any]:
    if isinstance(parameters, Module):
        raise located(TypeError("this takes tensors, not a module: use model.parameters()"))
    return [parameters] if isinstance(parameters, Tensor) else list(parameters)


def _with_gradients(parameters: Tensors, name: str, limit: Any) -> list[Any]:
    if not isinstance(limit, Tensor) and not limit >= 0:
        raise located(ValueError(f"{name} must be 0 or more, not {limit}"))
    return [each for each in _listed(parameters) if each.grad is not None and each.size]


def _joint_norm(tensors: list[Tensor], order: float, error_if_nonfinite: bool) -> Tensor:
    if not order > 0:
        raise located(ValueError(f"norm_type must be positive, not {order}"))
    # The gradients that need clipping most are those whose squares overflow their own dtype.
    sizes = [abs(ops.astype(x, np.promote_types(x.dtype, float))) for x in tensors if x.size]
    if not sizes:
        return ops.zeros(())
    if order == inf:
        norm = reduce(ops.maximum, map(ops.max, sizes))
    else:
        powers = (each * each if order == 2 else each**order for each in sizes)
        norm = reduce(ops.add, map(ops.sum, powers)) ** (1 / order)
    message = "the norm of the gradients is not finite, so they cannot be clipped"
    return require(norm, norm < inf, message=message) if error_if_nonfinite else norm


def _rounded(number: Any, tensors: list[Tensor]) -> Tensor:
    dtype = np.result_type(np.float32, *(each.dtype for each in tensors))
    return ops.astype(number, np.finfo(dtype).dtype)


@no_grad()
def get_total_norm(
    tensors: Tensors,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: Any = None,
) -> Tensor:
    """The norm of all their elements together."""
    listed = _listed(tensors)
    return _rounded(_joint_norm(listed, float(norm_type), error_if_nonfinite), listed)


@no_grad()
def clip_grads_with_norm_(
    parameters: Tensors, max_norm: float, total_norm: ArrayLike, foreach: Any = None
) -> None:
    """Scale gradients whose joint norm is `total_norm` so that it is at most `max_norm`."""
    clipped = _with_gradients(parameters, "max_norm", max_norm)
    factor = _rounded(ops.minimum(max_norm / (total_norm + 1e-6), 1), clipped)
    for each in clipped:
        each.grad = each.grad * factor


@no_grad()
def clip_grad_norm_(
    parameters: Tensors,
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: Any = None,
) -> Tensor:
    """Scale the gradients so that their joint norm is at most `max_norm`. Gives the former norm."""
    clipped = _with_gradients(parameters, "max_norm", max_norm)
    norm = _joint_norm([each.grad for each in clipped], float(norm_type), error_if_nonfinite)
    clip_grads_with_norm_(clipped, max_norm, norm)
    return _rounded(norm, clipped)


@no_grad()
def clip_grad_value_(parameters: Tensors, clip_value: float, foreach: Any = None) -> None:
    """Hold each element of the gradients between `-clip_value` and `clip_value`."""
    for each in _with_gradients(parameters, "clip_value", clip_value):
        each.grad = partwise(ops.clip)(each.grad, min=-clip_value, max=clip_value)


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
        part = vector[start : start + each.size].reshape(each.shape)
        part = ops.astype(part if each.spec.complex else part.real, each.dtype)
        replace(each, relabel(part, layout=each.layout) if each.layout else part)
        start += each.size
