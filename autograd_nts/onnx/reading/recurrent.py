"""RNN, GRU and LSTM, with the peepholes, activations and lengths that ONNX allows them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .control import Subgraph, scanned
from .rules import RULES, Array, rule
from .shapes import reverse_sequence


class _Weights(NamedTuple):
    """Those of one direction that act on the states, and its activations."""

    r: Array
    bias: Array
    peeps: Array
    fs: Sequence[Callable[..., Array]]


# A cell takes its weights, the input's part of the gates, and the states. It gives the next states.


def _plain_cell(own: _Weights, gates: Array, h: Array) -> list[Array]:
    return [own.fs[0](gates + h @ own.r.T + own.bias)]


def _gru_cell(own: _Weights, gates: Array, h: Array, late: int) -> list[Array]:
    (r, bias, _, fs), cut = own, 2 * h.shape[-1]
    keep, reset = np.split(fs[0](gates[:, :cut] + h @ r[:cut].T + bias[:cut]), 2, -1)
    new = reset * (h @ r[cut:].T + bias[cut:]) if late else (reset * h) @ r[cut:].T + bias[cut:]
    return [(1 - keep) * fs[1](gates[:, cut:] + new) + keep * h]


def _lstm_cell(own: _Weights, gates: Array, h: Array, c: Array) -> list[Array]:
    enter, out, stay, new = np.split(gates + h @ own.r.T + own.bias, 4, -1)
    peeps, fs = None if own.peeps is None else np.split(own.peeps, 3), own.fs
    if peeps:
        enter, stay = enter + peeps[0] * c, stay + peeps[2] * c
    c = fs[0](stay) * c + fs[0](enter) * fs[1](new)
    return [fs[0](out + peeps[1] * c if peeps else out) * fs[2](c), c]


def _one_way(
    cell: Callable[..., list[Array]], gates: Array, states: Sequence[Array], lengths: Array
) -> list[Array]:
    """The last states, and each `h`. Past its length a sequence keeps its states, and gives 0."""

    def step(*inputs: Array) -> list[Array]:
        old, (now, *running) = inputs[: len(states)], inputs[len(states) :]
        new = cell(now, *old)
        if not running:
            return [*new, new[0]]
        return [np.where(running[0], a, b) for a, b in zip([*new, new[0]], [*old, 0], strict=True)]

    running = [] if lengths is None else [np.arange(len(gates))[:, None, None] < lengths[:, None]]
    return scanned(Subgraph(step, reads_tensors=True), states, [gates, *running])


def _recurrent(
    cell: Callable[..., list[Array]],
    usual: Sequence[str],
    *inputs: Array,
    hidden_size: int = 0,
    direction: str = "forward",
    layout: int = 0,
    activations: Sequence[str] = (),
) -> Any:
    """`usual` are the activations of one direction, of which an LSTM has three."""
    x, w, r, b, lengths, h, c, peeps = inputs + (None,) * (8 - len(inputs))
    names = activations or [*usual] * 2
    if unknown := set(names) - {"Sigmoid", "Tanh", "Relu"}:
        raise NotImplementedError(f"the activations {sorted(unknown)} are not supported")
    x, h, c = (np.swapaxes(z, 0, 1) if layout and z is not None else z for z in (x, h, c))
    zeros = np.zeros((len(w), x.shape[1], r.shape[2]), x.dtype)
    firsts = [zeros if z is None else z for z in ((h, c) if cell is _lstm_cell else (h,))]

    def turned(z: Array, wanted: bool) -> Array:
        return z if not wanted else z[::-1] if lengths is None else reverse_sequence(z, lengths)

    ways = []
    for n in range(len(w)):
        backwards = direction == "reverse" or n == 1
        biases = (0, np.zeros(r.shape[1], x.dtype)) if b is None else np.split(b[n], 2)
        fs = [RULES[name] for name in names[n * len(usual) :]]
        own = _Weights(r[n], biases[1], None if peeps is None else peeps[n], fs)
        gates = turned(x @ w[n].T + biases[0], backwards)
        *lasts, y = _one_way(partial(cell, own), gates, [z[n] for z in firsts], lengths)
        ways.append((turned(y, backwards), *lasts))
    ys, *ends = zip(*ways, strict=True)
    y = np.stack(ys, 1)
    return np.transpose(y, (2, 0, 1, 3)) if layout else y, *(np.stack(z, layout) for z in ends)


_recurrent_rule = partial(rule, attributes=("hidden_size", "direction", "layout", "activations"))


@_recurrent_rule
def r_n_n(*inputs: Array, **settings: Any) -> Any:
    return _recurrent(_plain_cell, ["Tanh"], *inputs, **settings)


@_recurrent_rule
def g_r_u(*inputs: Array, linear_before_reset: int = 0, **settings: Any) -> Any:
    cell = partial(_gru_cell, late=linear_before_reset)
    return _recurrent(cell, ["Sigmoid", "Tanh"], *inputs, **settings)


@_recurrent_rule
def l_s_t_m(*inputs: Array, input_forget: int = 0, **settings: Any) -> Any:
    if input_forget:
        raise NotImplementedError("input_forget is not supported")
    return _recurrent(_lstm_cell, ["Sigmoid", "Tanh", "Tanh"], *inputs, **settings)
