"""Recurrent layers. In a compiled step each pass over a sequence is one loop."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import Any

from numpy.typing import DTypeLike

from .. import ops
from ..core.errors import located
from ..core.mode import current
from ..core.tensor import Tensor
from ..names.opcodes import OpCode
from ..ops.arguments import ArrayLike
from ..ops.declaration import declare
from ..ops.network.dropout import probability
from ..transforms.loops import scan
from . import init
from .layer import Layer, cast_input, parameter
from .linear import linear
from .utils.rnn import PackedSequence, within

State = tuple[Tensor, ...]  # `h`, and for an LSTM `c`
MOST_UNROLLED = 8  # steps; so few are quick to trace, and run faster without a loop
_WEIGHTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


@declare("lstm_unit", OpCode.FUNC_LSTM, results=2)
def _lstm_unit(from_input: Tensor, from_state: Tensor, c: Tensor) -> State:
    input_gate, forget_gate, candidate, output_gate = ops.split(from_input + from_state, 4, -1)
    c = ops.sigmoid(forget_gate) * c + ops.sigmoid(input_gate) * ops.tanh(candidate)
    return ops.sigmoid(output_gate) * ops.tanh(c), c


@declare("gru_unit", OpCode.FUNC_GRU)
def _gru_unit(from_input: Tensor, from_state: Tensor, h: Tensor) -> Tensor:
    x, s = ops.split(from_input, 3, -1), ops.split(from_state, 3, -1)
    reset, update = ops.sigmoid(x[0] + s[0]), ops.sigmoid(x[1] + s[1])
    candidate = ops.tanh(x[2] + reset * s[2])
    return candidate + update * (h - candidate)


class _Recurrent(Layer):
    """What cells and whole layers share. `_kind` is "tanh", "relu", "gru" or "lstm"."""

    _kind: str
    input_size: int
    hidden_size: int
    bias: bool

    def _add_weights(self, suffix: str, inputs: int, outputs: int, *where: Any) -> None:
        rows = self.hidden_size * {"gru": 3, "lstm": 4}.get(self._kind, 1)
        shapes = [(rows, inputs), (rows, outputs), *[(rows,)] * (2 * bool(self.bias))]
        for name, shape in zip(_WEIGHTS, shapes, strict=False):
            self.register_parameter(name + suffix, parameter(shape, *where))

    def _set_nonlinearity(self, nonlinearity: str) -> None:
        if str(nonlinearity).lower() not in ("tanh", "relu"):
            raise located(ValueError(f"nonlinearity is 'tanh' or 'relu', not {nonlinearity!r}"))
        self._kind = self.nonlinearity = nonlinearity.lower()

    def reset_parameters(self) -> None:
        bound = max(self.hidden_size, 1) ** -0.5
        for each in self.parameters():
            init.uniform_(each, -bound, bound)

    def _input(self, input: ArrayLike, weight: Tensor, ranks: Sequence[int]) -> Tensor:
        x = cast_input(input, weight)
        if x.ndim not in ranks or x.shape[-1] != self.input_size:
            message = (
                f"the input needs {' or '.join(map(str, ranks))} axes, the last of length "
                f"{self.input_size}, not shape {x.shape}"
            )
            raise located(ValueError(message), type(self).__name__)
        return x

    def _initial_state(self, hx: Any, x: Tensor, leading: tuple[int, ...], outputs: int) -> State:
        """The given state, checked, or else zeros."""
        shapes = [(*leading, outputs), (*leading, self.hidden_size)][: 1 + (self._kind == "lstm")]
        if hx is None:
            return tuple(ops.zeros(shape, x.dtype, device=x.device) for shape in shapes)
        paired = len(shapes) == 2 and isinstance(hx, (tuple, list))
        state = tuple(cast_input(each, x) for each in (hx if paired else [hx]))
        if (given := [each.shape for each in state]) != shapes:
            wanted = shapes[0] if len(shapes) == 1 else f"a pair (h, c) of {shapes[0]}, {shapes[1]}"
            message = f"the state must be {wanted}, not {', '.join(map(str, given))}"
            raise located(ValueError(message), type(self).__name__)
        return state

    def _pass(
        self, x: Tensor, state: State, suffix: str, backwards: bool, present: Any
    ) -> tuple[Any, State]:
        """Every step's `h`, and the last state. The input's part is one product for all steps.

        A sequence's state stays as it is where `present` is false.
        """
        w_ih, w_hh, b_ih, b_hh, w_hr = (
            getattr(self, n + suffix, None) for n in (*_WEIGHTS, "weight_hr")
        )

        def step(state: State, now: tuple[Tensor, Any]) -> tuple[State, Tensor]:
            new = self._next(now[0], linear(state[0], w_hh, b_hh), state)
            if w_hr is not None:
                new = linear(new[0], w_hr), new[1]
            if now[1] is not None:
                new = tuple(ops.where(now[1], *pair) for pair in zip(new, state, strict=True))
            return new, new[0]

        inputs, outputs = linear(x, w_ih, b_ih), [state[0]] * len(x)
        # Eagerly, `scan` would compile for each new length, and the Python loop does not.
        if len(x) > MOST_UNROLLED and current().trace is not None:
            return scan(step, state, (inputs, present), reverse=backwards)[::-1]
        for t in range(len(x))[:: -1 if backwards else 1]:
            state, outputs[t] = step(state, (inputs[t], None if present is None else present[t]))
        return ops.stack(outputs), state

    def _next(self, from_input: Tensor, from_state: Tensor, state: State) -> State:
        if self._kind == "lstm":
            return _lstm_unit(from_input, from_state, state[1])
        if self._kind == "gru":
            return (_gru_unit(from_input, from_state, state[0]),)
        return ((ops.tanh if self._kind == "tanh" else ops.relu)(from_input + from_state),)


class RNNCellBase(_Recurrent):
    """The base of the cells, for `isinstance`."""

    weight_ih: Tensor

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias
        self._add_weights("", input_size, hidden_size, device, dtype)
        self.reset_parameters()

    def forward(self, input: ArrayLike, hx: Any = None) -> Any:
        x = self._input(input, self.weight_ih, (1, 2))
        state = self._initial_state(hx, x, x.shape[:-1], self.hidden_size)
        w_ih, w_hh, b_ih, b_hh = (getattr(self, name, None) for name in _WEIGHTS)
        state = self._next(linear(x, w_ih, b_ih), linear(state[0], w_hh, b_hh), state)
        return state if len(state) == 2 else state[0]


class RNNCell(RNNCellBase):
    """One step of `RNN`: `cell(input, h)` gives the next `h`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self._set_nonlinearity(nonlinearity)
        super().__init__(input_size, hidden_size, bias, device, dtype)


class GRUCell(RNNCellBase):
    """One step of `GRU`: `cell(input, h)` gives the next `h`."""

    _kind = "gru"


class LSTMCell(RNNCellBase):
    """One step of `LSTM`: `cell(input, (h, c))` gives the next `(h, c)`."""

    _kind = "lstm"


class RNNBase(_Recurrent):
    """The base of the recurrent layers, for `isinstance`."""

    weight_ih_l0: Tensor

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        if min(hidden_size, num_layers) < 1:
            raise located(ValueError("hidden_size and num_layers must be 1 or more"))
        if proj_size and (self._kind != "lstm" or not 0 < proj_size < hidden_size):
            raise located(ValueError("proj_size is for an LSTM, and is below its hidden_size"))
        self.input_size, self.hidden_size, self.num_layers = input_size, hidden_size, num_layers
        self.bias, self.batch_first, self.dropout = bias, batch_first, probability(dropout)
        self.bidirectional, self.proj_size = bidirectional, proj_size
        outputs = proj_size or hidden_size
        for layer, direction in product(range(num_layers), self._directions()):
            inputs = outputs * len(self._directions()) if layer else input_size
            self._add_weights(f"_l{layer}{direction}", inputs, outputs, device, dtype)
            if proj_size:
                projection = parameter((proj_size, hidden_size), device, dtype)
                self.register_parameter(f"weight_hr_l{layer}{direction}", projection)
        self.reset_parameters()

    def _directions(self) -> Sequence[str]:
        return ("", "_reverse") if self.bidirectional else ("",)

    def flatten_parameters(self) -> None:
        """Does nothing. PyTorch's models call it."""

    def forward(self, input: ArrayLike, hx: Any = None) -> tuple[Any, Any]:
        if isinstance(input, PackedSequence):
            x = self._input(input.padded, self.weight_ih_l0, (3,))
            outputs, state = self._layers(x, hx, within(input.lengths, x))
            return PackedSequence._of(outputs, input.lengths, input.sorted_indices), state
        x = self._input(input, self.weight_ih_l0, (2, 3))
        if not (self.batch_first and x.ndim == 3):
            return self._layers(x, hx)
        outputs, state = self._layers(x.swapaxes(0, 1), hx)
        return outputs.swapaxes(0, 1), state

    def _layers(self, x: Tensor, hx: Any, present: Tensor | None = None) -> tuple[Tensor, Any]:
        if not len(x):
            raise located(ValueError("the sequence is empty"), type(self).__name__)
        leading = (self.num_layers * len(self._directions()), *x.shape[1:-1])
        starts = self._initial_state(hx, x, leading, self.proj_size or self.hidden_size)
        ends: list[State] = []
        for layer in range(self.num_layers):
            x, passes = ops.dropout(x, self.dropout, self.training and layer > 0), []
            for direction in self._directions():
                start = tuple(each[len(ends)] for each in starts)
                outputs, end = self._pass(
                    x, start, f"_l{layer}{direction}", bool(direction), present
                )
                passes.append(outputs)
                ends.append(end)
            x = ops.concatenate(passes, -1) if self.bidirectional else passes[0]
        state = tuple(map(ops.stack, zip(*ends, strict=True)))
        return x, state if len(state) == 2 else state[0]


class RNN(RNNBase):
    """Elman's network. `rnn(input, h)` gives the last layer's outputs, and each layer's last `h`.

    The input is (length, batch, features), or with `batch_first` (batch, length, features).
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self._set_nonlinearity(nonlinearity)
        settings = num_layers, bias, batch_first, dropout, bidirectional
        super().__init__(input_size, hidden_size, *settings, device=device, dtype=dtype)


class GRU(RNNBase):
    """Gated recurrent units, called as `RNN` is."""

    _kind = "gru"


class LSTM(RNNBase):
    """Long short-term memory, called as `RNN` is, with the pair `(h, c)` as its state."""

    _kind = "lstm"
