"""Activations, norms and recurrent layers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ... import ops, random
from ...nn import functional
from ...ops.network.normalisation import widened
from ...ops.primitives import surrogate
from .control import scanned
from .rules import RULES, Array, known, per_channel, rule
from .shapes import reverse_sequence

RULES |= {
    "Gelu": lambda x, *, approximate="none": ops.gelu(x, approximate),
    "Elu": lambda x, *, alpha=1.0: functional.elu(x, alpha),
    "LeakyRelu": lambda x, *, alpha=0.01: functional.leaky_relu(x, alpha),
    "PRelu": lambda x, slope: np.where(x > 0, x, x * slope),
    "Mish": lambda x: functional.mish(x),
}


@rule
def softmax(x: Array, *, axis: int = -1) -> Array:
    if x.dtype != np.float16 or x.shape[axis] > 2**15:  # the sum could overflow
        return ops.softmax(x, axis)
    weights = np.exp(x - np.max(x, axis, keepdims=True))  # the standard rounds each step
    return weights / np.sum(weights, axis, keepdims=True)


@rule
def log_softmax(x: Array, *, axis: int = -1) -> Array:
    """A chance near 1 keeps its digits if it is worked out from the others."""
    y = ops.log_softmax(x, axis)
    others = np.sum(np.where(y > -0.5, 0, np.exp(y)), axis, keepdims=True)
    return surrogate(np.where(y > -0.5, np.log1p(-others), y), y)


@rule
def dropout(
    x: Array, ratio: Array = None, training: Array = None, *, seed: int | None = None
) -> Any:
    share = (
        0.0
        if training is None or not known(training)
        else 0.5
        if ratio is None
        else known(ratio).item()
    )
    if not share:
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
    return functional.layer_norm(x, x.shape[2:], eps=epsilon) * per_channel(scale, x) + per_channel(
        bias, x
    )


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
    squares = np.pad(
        np.square(widened(x)), [(0, 0), ((size - 1) // 2, size // 2), *[(0, 0)] * (x.ndim - 2)]
    )
    totals = np.lib.stride_tricks.sliding_window_view(squares, size, 1).sum(-1)
    return (x / (bias + alpha / size * totals) ** beta).astype(x.dtype)


# A cell takes its activations, the input's part of the gates, R, R's bias, and the states.


def _plain_cell(fs: Sequence[Any], gates: Array, r: Array, bias: Array, h: Array) -> Any:
    return (fs[0](gates + h @ r.T + bias),)


def _gru_cell(fs: Sequence[Any], gates: Array, r: Array, bias: Array, h: Array, late: int) -> Any:
    cut = 2 * h.shape[-1]
    keep, reset = np.split(fs[0](gates[:, :cut] + h @ r[:cut].T + bias[:cut]), 2, -1)
    own = reset * (h @ r[cut:].T + bias[cut:]) if late else (reset * h) @ r[cut:].T + bias[cut:]
    return ((1 - keep) * fs[1](gates[:, cut:] + own) + keep * h,)


def _lstm_cell(
    fs: Sequence[Any], gates: Array, r: Array, bias: Array, h: Array, c: Array, peep: Array
) -> Any:
    enter, out, stay, new = np.split(gates + h @ r.T + bias, 4, -1)
    peeps = None if peep is None else np.split(peep, 3)
    if peeps:
        enter, stay = enter + peeps[0] * c, stay + peeps[2] * c
    c = fs[0](stay) * c + fs[0](enter) * fs[1](new)
    return fs[0](out + peeps[1] * c if peeps else out) * fs[2](c), c


def _one_way(
    cell: Callable[..., Any], gates: Array, states: Sequence[Array], lengths: Array
) -> Any:
    """Past its length a sequence keeps its states, and gives zeros."""

    def step(old: Sequence[Array], inputs: Sequence[Array]) -> Any:
        new = cell(inputs[0], *old)
        if lengths is None:
            return new, new[:1]
        kept = [np.where(inputs[1], a, b) for a, b in zip(new, old, strict=True)]
        return kept, [np.where(inputs[1], new[0], 0)]

    running = [] if lengths is None else [np.arange(len(gates))[:, None, None] < lengths[:, None]]
    states, (y,) = scanned(step, states, [gates, *running])
    return y, *states


def _recurrent(
    cells: Sequence[Callable[..., Any]],
    usual: Sequence[str],
    inputs: Sequence[Array],
    direction: str,
    layout: int,
    activations: Sequence[str] | None,
) -> Any:
    """`cells` has one for each direction, and `usual` are the activations of one."""
    x, w, r, b, lengths, *firsts = inputs
    names = activations or [*usual] * 2
    if unknown := set(names) - {"Sigmoid", "Tanh", "Relu"}:
        raise NotImplementedError(f"the activations {sorted(unknown)} are not supported")
    x, *firsts = (np.swapaxes(z, 0, 1) if layout and z is not None else z for z in (x, *firsts))

    def turned(z: Array, wanted: bool) -> Array:
        return z if not wanted else z[::-1] if lengths is None else reverse_sequence(z, lengths)

    ways = []
    for n in range(len(w)):
        backwards = direction == "reverse" or n == 1
        biases = (0, np.zeros(r.shape[1], x.dtype)) if b is None else np.split(b[n], 2)
        fs = [RULES[name] for name in names[n * len(usual) :]]
        states = [
            np.zeros((x.shape[1], r.shape[2]), x.dtype) if z is None else z[n] for z in firsts
        ]

        def cell(
            gates: Array, *old: Array, n: int = n, fs: Any = fs, own: Any = (r[n], biases[1])
        ) -> Any:
            return cells[n](fs, gates, *own, *old)

        y, *lasts = _one_way(cell, turned(x @ w[n].T + biases[0], backwards), states, lengths)
        ways.append((turned(y, backwards), *lasts))
    ys, *ends = zip(*ways, strict=True)
    y = np.stack(ys, 1)
    return np.transpose(y, (2, 0, 1, 3)) if layout else y, *(np.stack(z, layout) for z in ends)


def _filled(inputs: Sequence[Array], count: int) -> list[Array]:
    return [*inputs, *[None] * (count - len(inputs))]


@rule
def r_n_n(
    *inputs: Array,
    hidden_size: int = 0,
    direction: str = "",
    layout: int = 0,
    activations: Any = None,
) -> Any:
    return _recurrent(
        [_plain_cell] * 2, ["Tanh"], _filled(inputs, 6), direction, layout, activations
    )


@rule
def g_r_u(
    *inputs: Array,
    hidden_size: int = 0,
    direction: str = "",
    layout: int = 0,
    activations: Any = None,
    linear_before_reset: int = 0,
) -> Any:
    cells = [partial(_gru_cell, late=linear_before_reset)] * 2
    return _recurrent(
        cells, ["Sigmoid", "Tanh"], _filled(inputs, 6), direction, layout, activations
    )


@rule
def l_s_t_m(
    *inputs: Array,
    hidden_size: int = 0,
    direction: str = "",
    layout: int = 0,
    activations: Any = None,
    input_forget: int = 0,
) -> Any:
    if input_forget:
        raise NotImplementedError("input_forget is not supported")
    *given, peeps = _filled(inputs, 8)
    cells = [partial(_lstm_cell, peep=x) for x in ([None] * 2 if peeps is None else peeps)]
    return _recurrent(cells, ["Sigmoid", "Tanh", "Tanh"], given, direction, layout, activations)
