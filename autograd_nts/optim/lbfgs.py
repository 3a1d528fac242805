"""L-BFGS, after Nocedal and Wright's Numerical Optimization, algorithms 7.4, 3.5 and 3.6.

It decides from values what to evaluate next, so it runs on the host, in float64. Only the closure
is worth compiling.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import located
from ..core.mode import current
from ..core.tensor import Tensor, as_tensor
from ..nn.state import converted_like, replace
from .optimizer import Group, Optimizer, Parameters, require

DECREASE, CURVATURE = 1e-4, 0.9  # the constants of Wolfe's two conditions
_VECTORS, _HISTORIES = ("d", "prev_flat_grad"), ("old_dirs", "old_stps")


class Point(NamedTuple):
    """What the closure gave at the distance `t` along a line. `slope` is along that line."""

    t: float
    loss: float
    gradient: np.ndarray
    slope: float


def _cubic_minimum(a: Point, b: Point, low: float, high: float) -> float:
    """Where the cubic through two points is least, within bounds; failing that, their middle."""
    left, right = (a, b) if a.t <= b.t else (b, a)
    with np.errstate(all="ignore"):
        bend = a.slope + b.slope - 3 * np.divide(a.loss - b.loss, a.t - b.t)
        root = np.sqrt(bend * bend - a.slope * b.slope)
        share = (right.slope + root - bend) / (right.slope - left.slope + 2 * root)
        t = right.t - (right.t - left.t) * share
    return float(min(max(t, low), high)) if np.isfinite(t) else (low + high) / 2


def _wolfe_search(
    at: Callable[[float], Point], start: Point, t: float, trials: int, resolution: float
) -> Point:
    """A point where the loss has fallen enough and is flat enough, or else the best one tried."""

    def falls(point: Point) -> bool:  # false for NaN
        return point.loss <= start.loss + DECREASE * point.t * start.slope

    def is_flat(point: Point) -> bool:
        return abs(point.slope) <= -CURVATURE * start.slope

    best, point = start, at(t)
    # Go further until a minimum must lie between the last two points.
    for taken in range(trials + 1):
        if not falls(point) or (taken > 1 and point.loss >= best.loss):
            break
        if is_flat(point) or taken == trials:
            return point
        if point.slope >= 0:
            break
        t = _cubic_minimum(best, point, point.t + 0.01 * (point.t - best.t), 10 * point.t)
        best, point = point, at(t)
    best, other = (point, best) if point.loss < best.loss else (best, point)
    crowded = False
    for _ in range(trials - taken):
        low, high = sorted((best.t, other.t))
        if high - low < resolution:
            break
        # A trial close to an end shrinks the bracket little, so it is allowed only once in a row.
        t, margin = _cubic_minimum(best, other, low, high), 0.1 * (high - low)
        inside = min(max(t, low + margin), high - margin)
        crowded = t != inside and low < t < high and not crowded
        point = at(t if crowded else inside)
        if not falls(point) or point.loss >= best.loss:
            other = point
        elif is_flat(point):
            return point
        else:
            best, other = point, best if point.slope * (other.t - best.t) >= 0 else other
    return best


def _direction(gradient: np.ndarray, state: dict[str, Any]) -> np.ndarray:
    """Minus the gradient, times the inverse Hessian that the past steps imply."""
    history = [*zip(state["old_stps"], state["old_dirs"], state["ro"], strict=True)]
    direction, shares = -gradient, []
    for moved, changed, scale in reversed(history):
        shares.append(scale * (moved @ direction))
        direction -= shares[-1] * changed
    direction *= state["H_diag"]
    for (moved, changed, scale), share in zip(history, reversed(shares), strict=True):
        direction += (share - scale * (changed @ direction)) * moved
    return direction


def _remember(gradient: np.ndarray, state: dict[str, Any], most: int) -> None:
    """Add the last step to the history, if the loss curved upwards along it."""
    moved, changed = state["d"] * state["t"], gradient - state["prev_flat_grad"]
    if (curvature := float(moved @ changed)) > 1e-10:
        for name, new in (("old_stps", moved), ("old_dirs", changed), ("ro", 1 / curvature)):
            state[name] = [*state[name], new][-most:]
        state["H_diag"] = curvature / float(changed @ changed)


def _initial_state() -> dict[str, Any]:
    history: dict[str, Any] = {name: [] for name in (*_HISTORIES, "ro")}
    return {"func_evals": 0, "n_iter": 0, "H_diag": 1.0, **history}


def _vector(tensors: Any) -> np.ndarray:
    """All elements, with both parts of a complex one side by side."""
    arrays = (as_tensor(each).numpy().ravel() for each in tensors)
    return np.concatenate([x.view(x.real.dtype) for x in arrays], dtype=float)


def _count(parameter: Tensor) -> int:
    return parameter.spec.as_real.size


class LBFGS(Optimizer):
    """A quasi-Newton method for smooth losses on the whole data set. `step` takes a closure."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        max_eval = max_iter * 5 // 4 if max_eval is None else max_eval
        limits = {"max_iter": max_iter, "max_eval": max_eval, "history_size": history_size}
        ends = {"tolerance_grad": tolerance_grad, "tolerance_change": tolerance_change}
        super().__init__(params, {"lr": lr, **limits, **ends, "line_search_fn": line_search_fn})

    def _check(self, group: Group) -> None:
        super()._check(group)
        if str(search := group["line_search_fn"]).lower() not in ("none", "strong_wolfe"):
            raise located(ValueError(f"line_search_fn is None or 'strong_wolfe', not {search!r}"))
        require(group["history_size"] >= 1, "history_size must be 1 or more")

    def add_param_group(self, param_group: Group) -> None:
        require(not self.param_groups, "LBFGS takes one group of parameters")
        super().add_param_group(param_group)

    def _move_to(self, position: np.ndarray) -> None:
        parameters = self._parameters()
        parts = np.split(position, np.cumsum([*map(_count, parameters)])[:-1])
        for each, part in zip(parameters, parts, strict=True):
            part = part.view(complex) if each.spec.complex else part
            replace(each, converted_like(part.reshape(each.shape), each))

    def _gradient(self) -> np.ndarray:
        return _vector(
            np.zeros(_count(x)) if x.grad is None else x.grad for x in self._parameters()
        )

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Take up to `max_iter` steps, and give the first loss. After an error, none is taken.

        `closure` clears the gradients, calls `backward` on the loss, and returns the loss.
        """
        if (trace := current().trace) is not None:
            message = f"LBFGS cannot step under {trace.purpose}: compile only its closure"
            raise located(RuntimeError(message))
        if closure is None or (first := closure()) is None:
            raise located(TypeError("LBFGS needs a closure that calls backward and gives the loss"))
        parameters = self._parameters()
        origin, state = _vector(parameters), dict(self.state[parameters[0]] or _initial_state())
        try:
            self._descend(closure, as_tensor(first).item(), state)
        except BaseException:
            self._move_to(origin)
            raise
        self.state[parameters[0]] = state
        return first

    def _descend(self, closure: Callable[[], Any], loss: float, state: dict[str, Any]) -> None:
        (group,), gradient = self.param_groups, self._gradient()
        last_evaluation = state["func_evals"] + group["max_eval"]
        state["func_evals"] += 1
        small = group["tolerance_change"]

        def at(origin: np.ndarray, direction: np.ndarray, t: float) -> Point:
            self._move_to(origin + t * direction)
            state["func_evals"] += 1
            loss, gradient = as_tensor(closure()).item(), self._gradient()
            with np.errstate(all="ignore"):
                return Point(t, loss, gradient, float(gradient @ direction))

        for left in reversed(range(group["max_iter"])):
            if np.abs(gradient).max(initial=0) <= group["tolerance_grad"]:
                return
            if not (math.isfinite(loss) and np.isfinite(gradient).all()):
                advice = "lower lr, or use line_search_fn='strong_wolfe'"
                message = f"the loss or its gradient is not finite: {advice}"
                raise located(FloatingPointError(message))
            t = group["lr"]
            if state["n_iter"]:
                _remember(gradient, state, group["history_size"])
            else:
                t *= min(1.0, 1 / float(np.abs(gradient).sum()))
            direction, origin = _direction(gradient, state), _vector(self._parameters())
            state.update(n_iter=state["n_iter"] + 1, d=direction, t=t, prev_flat_grad=gradient)
            start = Point(0.0, loss, gradient, float(gradient @ direction))
            if start.slope > -small:
                return
            reach, along = np.abs(direction).max(), partial(at, origin, direction)
            if str(group["line_search_fn"]).lower() == "strong_wolfe":
                trials = max(last_evaluation - state["func_evals"], 0)
                end = _wolfe_search(along, start, t, trials, small / reach)
                self._move_to(origin + end.t * direction)
            elif left:
                end = along(t)
            else:  # the next call begins by evaluating this point
                self._move_to(origin + t * direction)
                return
            state["t"], loss, gradient = end.t, end.loss, end.gradient
            stalled = reach * end.t <= small or abs(loss - start.loss) < small
            if stalled or state["func_evals"] >= last_evaluation:
                return

    def _restored(self, parameter: Tensor, state: Mapping[str, Any], group: Group) -> Any:
        restored = _initial_state()
        if not state.get("n_iter"):
            return restored
        if missing := {*restored, *_VECTORS, "t"} - state.keys():
            raise ValueError(f"it lacks {', '.join(sorted(missing))}")
        for name in ("func_evals", "n_iter", "H_diag", "t"):
            restored[name] = as_tensor(state[name]).item()
        restored["ro"] = [as_tensor(each).item() for each in state["ro"]]
        restored.update({name: _vector([state[name]]) for name in _VECTORS})
        restored.update({name: [_vector([x]) for x in state[name]] for name in _HISTORIES})
        size = sum(map(_count, group["params"]))
        vectors = [*(restored[x] for x in _VECTORS), *restored["old_dirs"], *restored["old_stps"]]
        if {len(each) for each in vectors} != {size}:
            raise ValueError(f"its vectors do not have the parameters' {size} elements")
        return restored
