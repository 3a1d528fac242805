"""The one loop that drives every method.

Each pass takes the step that the pass before has found, and attempts the next. Only the taking is
differentiated, with the step's length held constant. An attempt that fails leaves a step of length
0, so its infinities never meet a derivative.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from math import inf, nan
from typing import Any, NamedTuple

from ... import ops
from ...core.tensor import Tensor
from ...core.trees import flatten, map_leaves
from ...transforms.forward import jvp
from ...transforms.loops import scan, while_loop
from ...transforms.vmap import constant
from .methods import Method, Rows, mean_square, rms, weighted

SAFETY, LEAST_FACTOR, MOST_FACTOR = 0.9, 0.2, 10.0


class Piece(NamedTuple):
    """The solution within one step: a polynomial in the part of it that has passed."""

    start: Tensor
    length: Tensor
    coefficients: Rows

    def at(self, t: Tensor) -> Tensor:
        part, (total, *rest) = (t - self.start) / self.length, self.coefficients[::-1]
        for coefficient in rest:
            total = total * part + coefficient
        return total


class Search(NamedTuple):
    """The step to take next, and what the attempt after it starts from."""

    end: Tensor
    increments: Rows
    slope: Tensor
    probe: Tensor | None
    length: Tensor  # to try
    rejected: Any
    failed: Any
    evaluations: Any
    attempts: Any


class State(NamedTuple):
    t: Tensor
    y: Tensor
    piece: Piece  # that ends here
    search: Search


@dataclass
class Stepper:
    """Solves `y' = f(t, y, *parameters)` up to `stop`.

    Steps that suit `y` may be far too long for its derivatives: at rest, any step has no error.
    So they can be made to suit a probe too: the tangent of `y` for the parameters' `directions`.
    """

    method: Method
    f: Callable[..., Tensor]
    parameters: Sequence[Tensor]
    start: Tensor
    stop: Tensor
    rtol: Tensor
    atol: Tensor
    longest: Tensor
    directions: dict[int, Tensor] = field(default_factory=dict)
    most_attempts: int | None = None

    def __post_init__(self) -> None:
        self.sign = ops.where(self.stop < self.start, -1.0, 1.0)
        self.constants = [*map(constant, self.parameters)]

    def _slope(self, parameters: Sequence[Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
        return lambda t, y: self.f(t, y, *parameters)

    def _scale(self, y: Tensor, new: Tensor) -> Tensor:
        """The error that is allowed. An element that stays 0 has none, even if `atol` is 0."""
        return ops.maximum(self.atol + self.rtol * ops.maximum(abs(y), abs(new)), 1e-300)

    def _first_length(self, y: Tensor, slope: Tensor) -> Tensor:
        """Hairer, Nørsett and Wanner, Solving Ordinary Differential Equations I, section II.4."""
        scale = self._scale(y, y)
        size, speed = rms(y / scale), rms(slope / scale)
        h = ops.where(ops.minimum(size, speed) < 1e-5, 1e-6, 0.01 * size / speed)
        h = self.sign * ops.minimum(h, abs(self.stop - self.start))
        later = self.f(self.start + h, y + h * slope, *self.constants)
        change = ops.fmax(speed, rms((later - slope) / scale) / abs(h))
        accurate = (0.01 / change) ** (1 / (self.method.order + 1))
        timid = ops.maximum(1e-6, 1e-3 * abs(h))
        return ops.fmin(100 * abs(h), ops.where(change <= 1e-15, timid, accurate))

    def _probed(self, t: Tensor, y: Tensor, h: Tensor, attempt: Any, probe: Tensor) -> Any:
        """The tangent after a step, and its error. One that is not finite begins again."""

        def increments(y: Tensor, moving: dict[int, Tensor]) -> Rows:
            f = self._slope([moving.get(n, x) for n, x in enumerate(self.constants)])
            return self.method.differentiable(f, t, y, h, attempt.increments)

        moving = {n: self.constants[n] for n in self.directions}
        rows = jvp(increments, (y, moving), (probe, self.directions))[1]
        new = probe + weighted(self.method.matrix[-1], rows)
        # Small elements of a tangent are often only the rounding of its large ones.
        error = mean_square(
            attempt.error(rows) / self._scale(probe, abs(new) + 1e-3 * abs(new).max())
        )
        return ops.where(error < inf, new, 1.0), ops.where(error < inf, error, 0)

    def _search(self, t: Tensor, y: Tensor, piece: Piece, last: Search) -> Search:
        shortest = ops.maximum(1.5e-15 * abs(t), 1e-300)  # some ten units in the last place
        length = ops.maximum(ops.minimum(last.length, self.longest), shortest)
        end = ops.where(length < abs(self.stop - t), t + self.sign * length, self.stop)
        h, f = end - t, self._slope(self.constants)
        attempt = self.method.attempt(
            f, t, y, h, last.slope, piece.at, self._scale(y, y), self.rtol
        )
        new = y + weighted(self.method.matrix[-1], attempt.increments)
        error = mean_square(attempt.error(attempt.increments) / self._scale(y, new))
        error = ops.where(ops.isfinite(new + attempt.slope).all(), error, inf)
        probe = None
        if last.probe is not None:
            probe, other = self._probed(t, y, h, attempt, last.probe)
            error = ops.maximum(error, other)
        accepted = (error < 1) & attempt.converged
        factor = SAFETY * ops.exp(ops.log(error) * (-0.5 / (self.method.order + 1)))
        factor = ops.minimum(
            ops.fmax(factor, LEAST_FACTOR), ops.where(last.rejected, 1, MOST_FACTOR)
        )
        length = abs(h) * ops.where(attempt.converged, factor, 0.5)
        failed = ~accepted & ~(length >= shortest)
        if self.most_attempts:
            failed |= last.attempts >= self.most_attempts
        going = t != self.stop
        return Search(
            ops.where(accepted, end, t),
            [ops.where(accepted, x, 0) for x in attempt.increments],
            ops.where(accepted, attempt.slope, last.slope),
            None if probe is None else ops.where(accepted, probe, last.probe),
            length,
            ~accepted,
            going & failed,
            last.evaluations + going * attempt.evaluations,
            last.attempts + going,
        )

    def _pass(self, state: State) -> State:
        t, y, piece, search = state
        h, f = search.end - t, self._slope(self.parameters)
        increments = self.method.differentiable(f, t, y, h, search.increments)
        new = Piece(t, h, [y, *(weighted(row, increments) for row in self.method.dense)])
        leaves, structure = flatten(new)
        piece = structure.build(map(partial(ops.where, h != 0), leaves, flatten(piece)[0]))
        t, y = search.end, y + weighted(self.method.matrix[-1], increments)
        found = self._search(t, constant(y), map_leaves(constant, piece), search)
        return State(t, y, piece, map_leaves(constant, found))

    def run(self, y: Tensor, times: Tensor, length: Tensor, probe: Tensor | None = None) -> Any:
        """The times, the solution at each, and the last `State`. What was not reached is NaN.

        A time of NaN stands for the end of the next step, and a first `length` of 0 for a guess.
        """
        slope, zero = self.f(self.start, y, *self.parameters), ops.zeros_like(y)
        piece = Piece(
            self.start, self.sign, [y, self.sign * slope, *[zero] * (len(self.method.dense) - 1)]
        )
        slope, guessed = constant(slope), length == 0
        length = ops.where(guessed, self._first_length(constant(y), slope), length)
        stages = [zero] * len(self.method.nodes)
        search = Search(self.start, stages, slope, probe, length, False, False, 1 + guessed, 0)

        def advance(state: State, time: Tensor) -> Any:
            target = constant(ops.where(time == time, time, state.t))

            def is_short(state: State) -> Tensor:
                behind = self.sign * (state.t - target) <= 0
                return behind & (state.t != self.stop) & ~state.search.failed

            state = while_loop(is_short, self._pass, state)
            time = ops.where(time == time, time, state.t)
            reached = self.sign * (state.t - target) >= 0
            return state, (time, ops.where(reached, state.piece.at(time), nan))

        state, (times, ys) = scan(advance, State(self.start, y, piece, search), times)
        return times, ys, state
