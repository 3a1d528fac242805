"""Activations and norms."""

from __future__ import annotations

from typing import Any

import numpy as np

from ... import ops, random
from ...nn import functional
from .rules import RULES, Array, known, rule

RULES |= {
    "Gelu": lambda x, *, approximate="none": ops.gelu(x, approximate),
    "Elu": lambda x, *, alpha=1.0: functional.elu(x, alpha),
    "LeakyRelu": lambda x, *, alpha=0.01: functional.leaky_relu(x, alpha),
    "PRelu": lambda x, slope: np.where(x > 0, x, x * slope),
    "LogSoftmax": lambda x, *, axis=-1: ops.log_softmax(x, axis),
    "HardSwish": lambda x: functional.hardswish(x),
    "Mish": lambda x: functional.mish(x),
}


@rule
def hard_sigmoid(x: Array, *, alpha: float = 0.2, beta: float = 0.5) -> Array:
    is_ours = (alpha, beta) == (np.float32(1 / 6), 0.5)
    return functional.hardsigmoid(x) if is_ours else functional.hardtanh(x * alpha + beta, 0, 1)


@rule
def softmax(x: Array, *, axis: int = -1) -> Array:
    if x.dtype != np.float16 or x.shape[axis] > 2**15:  # the sum could overflow
        return ops.softmax(x, axis)
    weights = np.exp(x - np.max(x, axis, keepdims=True))  # the standard rounds each step
    return weights / np.sum(weights, axis, keepdims=True)


@rule
def dropout(
    x: Array, ratio: Array = None, training: Array = None, *, seed: int | None = None
) -> Any:
    share = 0.5 if ratio is None else known(ratio).item()
    if training is None or not known(training) or not share:
        return x, np.broadcast_to(True, x.shape)
    if seed is not None:
        raise NotImplementedError("its own seed cannot be followed: draws come from nts.random")
    kept = random.uniform(size=x.shape) >= share
    return np.where(kept, x / (1 - share), 0), kept


@rule
def batch_normalization(
    *inputs: Array,
    outputs: int,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> Any:
    x, scale, bias, mean, variance = inputs
    if not training_mode and outputs == 1:
        return functional.batch_norm(x, mean, variance, scale, bias, eps=epsilon).astype(x.dtype)
    axes = (0, *range(2, x.ndim))
    y = functional.batch_norm(x, None, None, scale, bias, training=True, eps=epsilon)
    pairs = (mean, np.mean(x, axes)), (variance, np.var(x, axes))
    return y.astype(x.dtype), *(old * momentum + new * (1 - momentum) for old, new in pairs)


@rule
def instance_normalization(x: Array, scale: Array, bias: Array, *, epsilon: float = 1e-5) -> Array:
    return functional.group_norm(x, x.shape[1], scale, bias, epsilon)


@rule
def layer_normalization(
    x: Array,
    scale: Array,
    bias: Array = None,
    *,
    outputs: int,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Any:
    shape, axes = x.shape[axis:], tuple(range(x.ndim)[axis:])
    if scale.shape == shape and (bias is None or bias.shape == shape):
        y = functional.layer_norm(x, shape, scale, bias, epsilon)
    else:
        y = functional.layer_norm(x, shape, eps=epsilon) * scale + (0 if bias is None else bias)
    if outputs == 1:
        return y
    wide = x.astype(np.float32)
    return (
        y,
        np.mean(wide, axes, keepdims=True),
        (np.var(wide, axes, keepdims=True) + epsilon) ** -0.5,
    )


@rule
def lp_normalization(x: Array, *, axis: int = -1, p: int = 2) -> Array:
    norm = np.linalg.vector_norm(x, axis=axis, keepdims=True, ord=p)
    return x / np.where(norm == 0, 1, norm)


@rule
def l_r_n(
    x: Array, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1
) -> Array:
    """A window of even size leans the other way than in PyTorch."""
    order = slice(None, None, 1 if size % 2 else -1)
    return functional.local_response_norm(x[:, order], size, alpha, beta, bias)[:, order]
