"""The less common optimisers that update each element on its own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..core.tensor import Tensor
from ..names.opcodes import OpCode
from ..nn.state import new_state, replace
from ..ops import absolute, astype, maximum, sign, sqrt, where
from ..ops.declaration import declare
from .first_order import (
    adjusted_gradient,
    check_betas,
    flushed,
    ignore_hints,
    on_both_parts,
    one_more,
    or_none,
)
from .fused import FusedOptimizer, moment_dtype
from .optimizer import Group, Parameters, require


class Tabled(FusedOptimizer):
    """Its operator takes the rate, the number of this step, the `_settings`, then the `_state`."""

    _flags: tuple[str, ...] = ("maximize",)
    _settings: tuple[str, ...]
    _state: tuple[str, ...]

    def __init__(self, params: Parameters, hints: dict[str, Any], **defaults: Any) -> None:
        ignore_hints(self, hints)
        super().__init__(params, defaults)

    def _check(self, group: Group) -> None:
        super()._check(group)
        if "betas" in self.defaults:
            check_betas(group)

    def _names(self, parameter: Tensor) -> Sequence[str]:
        return self._state

    def _start(self, parameter: Tensor, name: str, group: Group) -> tuple[tuple[int, ...], float]:
        """The shape of a tensor of state, and its first value."""
        return parameter.shape, 0

    def _numbers(self, group: Group, rate: Tensor, count: Any) -> Sequence[Any]:
        given = {**group, "weight_decay": or_none(group.get("weight_decay", 0))}
        if "betas" in group:
            given["betas"] = self._momentum(group), group["betas"][1]
        elif "momentum" in group:
            given["momentum"] = self._momentum(group)
        listed = (given[name] for name in self._settings)
        numbers = [x for each in listed for x in (each if isinstance(each, Sequence) else [each])]
        numbers = [x if x is None or isinstance(x, Tensor) else float(x) for x in numbers]
        return rate, None if count is None else count + 1, *numbers

    def _attrs(self, group: Group) -> dict[str, Any]:
        """The operator's own settings."""
        return {name: bool(group[name]) for name in self._flags}

    def _step(self, group: Group, count: Tensor | None, parameters: Sequence[Tensor]) -> None:
        numbers = self._numbers(group, Tensor(self._rate(group)), count)
        for each in parameters:
            state = [self._started(each, name, group) for name in self._names(each)]
            settings = {"moments": len(state), **self._attrs(group)}
            new = self._operator(each, each.grad, *numbers, *state, **settings)
            for tensor, value in zip((each, *state), new, strict=True):
                replace(tensor, value)
        if count is not None:
            replace(count, numbers[1])

    def _started(self, parameter: Tensor, name: str, group: Group) -> Tensor:
        if name not in self.state[parameter]:
            start = np.full(*self._start(parameter, name, group), moment_dtype(parameter, name))
            start *= 1 + 1j if start.dtype.kind == "c" else 1
            self.state[parameter][name] = self._state_tensor(start, start.dtype, parameter)
        return self._moment(parameter, name)

    def _restored(self, parameter: Tensor, state: Mapping[str, Any], group: Group) -> Any:
        shapes = {name: self._start(parameter, name, group)[0] for name in self._names(parameter)}
        restored, title = {}, parameter.name or f"of shape {parameter.shape}"
        for name, shape in (shapes | ({"step": ()} if self._counts(group) else {})).items():
            if state.get(name) is None or np.shape(state[name]) != shape:
                raise ValueError(f"the parameter {title} needs {name} of shape {shape}")
            dtype = float if name == "step" else moment_dtype(parameter, name)
            restored[name] = new_state(state[name], dtype)
        return restored


def update_rule(name: str, code: OpCode) -> Any:
    return declare(name, code, results=one_more, differentiable=False)


def moved(parameter: Tensor, size: Any, step: Tensor, shrinkage: Any = None) -> Tensor:
    """The parameter after a step. Single numbers must not widen the loop to float64."""
    start = astype(parameter, step.dtype)
    start = start if shrinkage is None else start * astype(1 - shrinkage, step.dtype)
    return astype(start - astype(size, step.dtype) * step, parameter.dtype)


def blended(average: Tensor, new: Tensor, keep: Any) -> Tensor:
    return flushed(astype(keep, new.dtype) * average + astype(1 - keep, new.dtype) * new)


@on_both_parts
@update_rule("adagrad", OpCode.FUNC_RMSPROP)
def _adagrad(p: Tensor, g: Tensor, *operands: Any, moments: int, maximize: bool) -> Any:
    rate, t, rate_decay, decay, eps, total = operands
    g = adjusted_gradient(p, g, decay, maximize)
    total = total + g * g
    return moved(p, rate / (1 + (t - 1) * rate_decay), g / (sqrt(total) + eps)), total


class Adagrad(Tabled):
    """Steps by the gradient, divided by the root of the sum of all its squares so far."""

    _operator, _settings, _state = _adagrad, ("lr_decay", "weight_decay", "eps"), ("sum",)

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        *,
        maximize: bool = False,
        **hints: Any,
    ) -> None:
        numbers = {"lr": lr, "lr_decay": lr_decay, "weight_decay": weight_decay, "eps": eps}
        numbers["initial_accumulator_value"] = initial_accumulator_value
        super().__init__(params, hints, **numbers, maximize=maximize)

    def _start(self, parameter: Tensor, name: str, group: Group) -> tuple[tuple[int, ...], float]:
        return parameter.shape, group["initial_accumulator_value"]


@on_both_parts
@update_rule("adadelta", OpCode.FUNC_RMSPROP)
def _adadelta(p: Tensor, g: Tensor, *operands: Any, moments: int, maximize: bool) -> Any:
    rate, _, rho, eps, decay, square, step_square = operands
    g = adjusted_gradient(p, g, decay, maximize)
    square = blended(square, g * g, rho)
    step = g * sqrt((step_square + eps) / (square + eps))
    return moved(p, rate, step), square, blended(step_square, step * step, rho)


class Adadelta(Tabled):
    """RMSprop, times the running root mean square of its own steps."""

    _operator, _settings = _adadelta, ("rho", "eps", "weight_decay")
    _state = ("square_avg", "acc_delta")

    def __init__(
        self,
        params: Parameters,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        *,
        maximize: bool = False,
        **hints: Any,
    ) -> None:
        require(rho <= 1, f"rho must be at most 1, not {rho}")
        numbers = {"lr": lr, "rho": rho, "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, hints, **numbers, maximize=maximize)


@on_both_parts
@update_rule("adamax", OpCode.FUNC_ADAM)
def _adamax(p: Tensor, g: Tensor, *operands: Any, moments: int, maximize: bool) -> Any:
    rate, t, beta1, beta2, eps, decay, mean, largest = operands
    g = adjusted_gradient(p, g, decay, maximize)
    mean, largest = blended(mean, g, beta1), maximum(largest * beta2, absolute(g) + eps)
    return moved(p, rate / (1 - beta1**t), mean / largest), mean, largest


class Adamax(Tabled):
    """Adam, with a decaying maximum in place of the root mean square."""

    _operator, _settings = _adamax, ("betas", "eps", "weight_decay")
    _state = ("exp_avg", "exp_inf")

    def __init__(
        self,
        params: Parameters,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        *,
        maximize: bool = False,
        **hints: Any,
    ) -> None:
        numbers = {"lr": lr, "betas": tuple(betas), "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, hints, **numbers, maximize=maximize)


def _decayed(p: Tensor, g: Tensor, rate: Tensor, decay: Any, **flags: bool) -> tuple[Tensor, Any]:
    """The gradient and the shrinkage. Weight decay enters one of them."""
    apart = decay is not None and flags["decoupled_weight_decay"]
    g = adjusted_gradient(p, g, None if apart else decay, flags["maximize"])
    return g, rate * decay if apart else None


@on_both_parts
@update_rule("nadam", OpCode.FUNC_ADAM)
def _nadam(p: Tensor, g: Tensor, *operands: Any, moments: int, **flags: bool) -> Any:
    rate, t, beta1, beta2, eps, decay, warming, product, mean, square = operands
    g, shrinkage = _decayed(p, g, rate, decay, **flags)
    mean, square = blended(mean, g, beta1), blended(square, g * g, beta2)
    now, later = (beta1 * (1 - 0.5 * 0.96 ** (n * warming)) for n in (t, t + 1))
    shares = (
        (1 - now) / (1 - product * now),
        later / (1 - product * now * later),
        1 / (1 - beta2**t),
    )
    of_gradient, of_mean, correction = (astype(each, g.dtype) for each in shares)
    step = (of_gradient * g + of_mean * mean) / (sqrt(square * correction) + eps)
    return moved(p, rate, step, shrinkage), flushed(astype(product * now, g.dtype)), mean, square


class NAdam(Tabled):
    """Adam with Nesterov's momentum, which warms up."""

    _operator, _flags = _nadam, ("maximize", "decoupled_weight_decay")
    _settings = ("betas", "eps", "weight_decay", "momentum_decay")
    _state = ("mu_product", "exp_avg", "exp_avg_sq")

    def __init__(
        self,
        params: Parameters,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 4e-3,
        decoupled_weight_decay: bool = False,
        *,
        maximize: bool = False,
        **hints: Any,
    ) -> None:
        numbers = {"lr": lr, "betas": tuple(betas), "eps": eps, "weight_decay": weight_decay}
        flags = {"maximize": maximize, "decoupled_weight_decay": decoupled_weight_decay}
        super().__init__(params, hints, **numbers, momentum_decay=momentum_decay, **flags)

    def _start(self, parameter: Tensor, name: str, group: Group) -> tuple[tuple[int, ...], float]:
        return ((), 1) if name == "mu_product" else (parameter.shape, 0)


@on_both_parts
@update_rule("radam", OpCode.FUNC_ADAM)
def _radam(p: Tensor, g: Tensor, *operands: Any, moments: int, **flags: bool) -> Any:
    rate, t, beta1, beta2, eps, decay, mean, square = operands
    g, shrinkage = _decayed(p, g, rate, decay, **flags)
    mean, square = blended(mean, g, beta1), blended(square, g * g, beta2)
    # The number of steps that the mean square in effect averages: in the end, and by now.
    limit, filled = 2 / (1 - beta2) - 1, 1 - beta2**t
    length = limit - 2 * t * (1 - filled) / filled
    trust = (length - 4) * (length - 2) / length * limit / ((limit - 4) * (limit - 2))
    scale = astype(sqrt(maximum(trust * filled, 0)), g.dtype)
    step = where(length > 5, mean * scale / (sqrt(square) + eps), mean)
    return moved(p, rate / (1 - beta1**t), step, shrinkage), mean, square


class RAdam(Tabled):
    """Adam that divides by the root mean square only as far as that can be trusted yet."""

    _operator, _flags = _radam, ("maximize", "decoupled_weight_decay")
    _settings, _state = ("betas", "eps", "weight_decay"), ("exp_avg", "exp_avg_sq")

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        maximize: bool = False,
        **hints: Any,
    ) -> None:
        numbers = {"lr": lr, "betas": tuple(betas), "eps": eps, "weight_decay": weight_decay}
        flags = {"maximize": maximize, "decoupled_weight_decay": decoupled_weight_decay}
        super().__init__(params, hints, **numbers, **flags)


@update_rule("sparse_adam", OpCode.FUNC_ADAM)
def _sparse_adam(p: Tensor, g: Tensor, *operands: Any, moments: int, maximize: bool) -> Any:
    rate, t, beta1, beta2, eps, *old = operands
    g = adjusted_gradient(p, g, None, maximize)
    mean, square = blended(old[0], g, beta1), blended(old[1], g * g, beta2)
    new = moved(p, rate * sqrt(1 - beta2**t) / (1 - beta1**t), mean / (sqrt(square) + eps))
    used = (g != 0).any(tuple(range(1, g.ndim)), keepdims=True)
    return tuple(where(used, *pair) for pair in zip((new, mean, square), (p, *old), strict=True))


class SparseAdam(Tabled):
    """Adam for embeddings. A row whose gradient is all 0 stays as it is, and so do its moments."""

    _operator, _settings, _state = _sparse_adam, ("betas", "eps"), ("exp_avg", "exp_avg_sq")

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, {}, lr=lr, betas=tuple(betas), eps=eps, maximize=maximize)


@on_both_parts
@update_rule("asgd", OpCode.FUNC_SGD)
def _asgd(p: Tensor, g: Tensor, *operands: Any, moments: int, maximize: bool) -> Any:
    rate, t, lambd, alpha, t0, decay, size, share, average = operands
    g, size = adjusted_gradient(p, g, decay, maximize), where(t == 1, rate, size)
    new = moved(p, size, g, lambd * size)
    average = where(share == 1, new, average + (new - average) * share)
    size, share = rate / (1 + lambd * rate * t) ** alpha, 1 / maximum(t - t0, 1)
    return new, *(astype(each, g.dtype) for each in (size, share, average))


class ASGD(Tabled):
    """SGD at a falling rate. `state["ax"]` is a parameter's average from step `t0` on."""

    _operator, _settings = _asgd, ("lambd", "alpha", "t0", "weight_decay")
    _state = ("eta", "mu", "ax")

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-2,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0,
        *,
        maximize: bool = False,
        **hints: Any,
    ) -> None:
        numbers = {"lr": lr, "lambd": lambd, "alpha": alpha, "t0": t0, "weight_decay": weight_decay}
        super().__init__(params, hints, **numbers, maximize=maximize)

    def _start(self, parameter: Tensor, name: str, group: Group) -> tuple[tuple[int, ...], float]:
        return (parameter.shape, 0) if name == "ax" else ((), 1)


@on_both_parts
@update_rule("rprop", OpCode.FUNC_SGD)
def _rprop(p: Tensor, g: Tensor, *operands: Any, moments: int, maximize: bool) -> Any:
    rate, t, down, up, least, most, previous, size = operands
    g, size = adjusted_gradient(p, g, None, maximize), where(t == 1, rate, size)
    agreement = sign(g) * sign(previous)
    size = where(agreement > 0, size * up, where(agreement < 0, size * down, size)).clip(
        least, most
    )
    g = where(agreement < 0, 0, g)
    return moved(p, 1.0, sign(g) * size), g, size


class Rprop(Tabled):
    """Steps by the gradient's sign. An element's step grows while that sign stays."""

    _operator, _settings, _state = _rprop, ("etas", "step_sizes"), ("prev", "step_size")

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-2,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50),
        *,
        maximize: bool = False,
        **hints: Any,
    ) -> None:
        require(0 < etas[0] < 1 < etas[1], f"etas must lie below and above 1, not at {etas}")
        numbers = {"lr": lr, "etas": tuple(etas), "step_sizes": tuple(step_sizes)}
        super().__init__(params, hints, **numbers, maximize=maximize)
