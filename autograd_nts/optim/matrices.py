"""The optimisers that see a parameter as a matrix."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..core.tensor import Tensor
from ..linalg import vector_norm
from ..names.opcodes import OpCode
from ..ops import maximum, minimum, sqrt
from .first_order import adjusted_gradient
from .optimizer import Group, Optimizer, Parameters, require
from .variants import Tabled, blended, moved, update_rule


def _root_mean_square(x: Tensor) -> Tensor:
    return vector_norm(x) / max(x.size, 1) ** 0.5


@update_rule("adafactor", OpCode.FUNC_RMSPROP)
def _adafactor(p: Tensor, g: Tensor, *operands: Any, moments: int, maximize: bool) -> Any:
    rate, t, power, floor, least_scale, limit, decay, *state = operands
    g, keep = adjusted_gradient(p, g, None, maximize), 1 - t**power
    floor = float(np.finfo(p.dtype).eps) if floor is None else floor
    if p.ndim < 2:
        state = [variance := blended(state[0], g * g, keep)]
    else:
        means = ((g * g).mean(axis, keepdims=True) for axis in (-1, -2))
        rows, columns = state = [blended(*pair, keep) for pair in zip(state, means, strict=True)]
        variance = rows / maximum(rows.mean(-2, keepdims=True), floor) * columns
    step = g / maximum(sqrt(variance), floor)
    size = maximum(_root_mean_square(p), least_scale) * minimum(rate, t**-0.5)
    size = size / maximum(_root_mean_square(step) / limit, 1)
    return moved(p, size, step, None if decay is None else rate * decay), *state


class Adafactor(Tabled):
    """Keeps a matrix's mean squares only by row and by column. Steps scale with the parameter."""

    _operator, _settings = _adafactor, ("beta2_decay", "eps", "d", "weight_decay")

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-2,
        beta2_decay: float = -0.8,
        eps: tuple[float | None, float] = (None, 1e-3),
        d: float = 1.0,
        weight_decay: float = 0.0,
        *,
        maximize: bool = False,
        **hints: Any,
    ) -> None:
        numbers = {"lr": lr, "beta2_decay": beta2_decay, "eps": tuple(eps), "d": d}
        super().__init__(params, hints, **numbers, weight_decay=weight_decay, maximize=maximize)

    def _check(self, group: Group) -> None:
        Optimizer._check(self, {**group, "beta2_decay": 0})
        require(group["beta2_decay"] <= 0 and group["d"] >= 1, "needs beta2_decay <= 0 and d >= 1")

    def _names(self, parameter: Tensor) -> tuple[str, ...]:
        return ("row_var", "col_var") if parameter.ndim > 1 else ("variance",)

    def _start(self, parameter: Tensor, name: str, group: Group) -> tuple[tuple[int, ...], float]:
        shape = [*parameter.shape]
        if name != "variance":
            shape[-1 if name == "row_var" else -2] = 1
        return tuple(shape), 0


@update_rule("muon", OpCode.FUNC_SGD)
def _muon(
    p: Tensor, g: Tensor, *operands: Any, moments: int, nesterov: bool, steps: int, like_adam: bool
) -> Any:
    rate, _, decay, momentum, a, b, c, eps, mean = operands
    g, (rows, columns) = adjusted_gradient(p, g, None, False), p.shape
    mean = blended(mean, g, momentum)
    x = blended(mean, g, momentum) if nesterov else mean
    x = (x.T if rows > columns else x) / maximum(vector_norm(x), eps)
    for _ in range(steps):  # Newton and Schulz's iteration brings the singular values near 1
        gram = x @ x.T
        x = a * x + (b * gram + c * (gram @ gram)) @ x
    scale = 0.2 * max(rows, columns) ** 0.5 if like_adam else max(1, rows / columns) ** 0.5
    shrinkage = None if decay is None else rate * decay
    return moved(p, rate * scale, x.T if rows > columns else x, shrinkage), mean


class Muon(Tabled):
    """Steps by the nearest orthogonal matrix to the momentum. It is only for matrices."""

    _operator, _state = _muon, ("momentum_buffer",)
    _settings = ("weight_decay", "momentum", "ns_coefficients", "eps")

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
    ) -> None:
        numbers = {"lr": lr, "weight_decay": weight_decay, "momentum": momentum, "eps": eps}
        iteration = {"ns_coefficients": tuple(ns_coefficients), "ns_steps": ns_steps}
        flags = {"nesterov": nesterov, "adjust_lr_fn": adjust_lr_fn}
        super().__init__(params, {}, **numbers, **iteration, **flags)

    def _check(self, group: Group) -> None:
        super()._check(group)
        choices = (None, "original", "match_rms_adamw")
        require(group["adjust_lr_fn"] in choices, f"adjust_lr_fn must be one of {choices}")
        require(group["ns_steps"] < 100, "ns_steps must be below 100")
        for each in group["params"]:
            require(each.ndim == 2, f"Muon is for matrices: give shape {each.shape} to AdamW")

    def _counts(self, group: Group) -> bool:
        return False

    def _attrs(self, group: Group) -> dict[str, Any]:
        like_adam = group["adjust_lr_fn"] == "match_rms_adamw"
        return {"nesterov": group["nesterov"], "steps": group["ns_steps"], "like_adam": like_adam}
