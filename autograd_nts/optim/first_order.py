"""SGD, Adam and RMSprop. An operand that is `None` leaves its term out of the update."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.errors import located
from ..core.operator import Operator
from ..core.tensor import Tensor
from ..names.opcodes import OpCode
from ..ops import absolute, astype, maximum, sqrt, where
from ..ops.complex.parts import paired, parts, takes_complex
from ..ops.declaration import declare
from .fused import FusedOptimizer
from .optimizer import Group, Parameters, require


def one_more(moments: int, **_: Any) -> int:
    """The number of an update's results: the parameter, and its moments."""
    return 1 + moments


def on_both_parts(update: Operator) -> Operator:
    """Let an update take a complex parameter. As in PyTorch, each part is one of its own."""

    def body(*operands: Any, **settings: Any) -> list[Tensor]:
        pairs = [parts(x) if x is not None and x.spec.complex else (x, x) for x in operands]
        found = zip(*(update(*each, **settings) for each in zip(*pairs, strict=True)), strict=True)
        olds = [operands[0], *operands[len(operands) - settings["moments"] :]]
        return [
            paired(*x) if old.spec.complex else x[0] for x, old in zip(found, olds, strict=True)
        ]

    takes_complex(update, body)
    return update


def flushed(moment: Tensor) -> Tensor:
    """0 in place of denormals: a decaying moment would stay among them, and they are slow."""
    return where(absolute(moment) < float(np.finfo(moment.dtype).tiny), 0, moment)


def adjusted_gradient(parameter: Tensor, gradient: Tensor, decay: Any, maximize: bool) -> Tensor:
    gradient = astype(gradient, np.promote_types(parameter.dtype, "f4"))
    gradient = -gradient if maximize else gradient
    return gradient if decay is None else gradient + decay * astype(parameter, gradient.dtype)


def or_none(number: Any) -> float | None:
    return float(number) or None


def check_betas(group: Group) -> None:
    require(len(group["betas"]) == 2, f"betas must be two numbers, not {group['betas']}")
    for beta in group["betas"]:
        require(0 <= beta < 1, f"each of betas must be at least 0 and below 1, not {beta}")


def ignore_hints(optimizer: object, hints: dict[str, Any]) -> None:
    """PyTorch's choices among its implementations. Here there is one, which is always fused."""
    for name in hints.keys() - {"foreach", "fused", "capturable"}:
        if name != "differentiable" or hints[name]:
            raise located(TypeError(f"{type(optimizer).__name__} does not take {name}="))


@on_both_parts
@declare("sgd", OpCode.FUNC_SGD, results=one_more, differentiable=False)
def _sgd(
    parameter: Tensor,
    gradient: Tensor,
    rate: Tensor,
    decay: Any,
    momentum: Any,
    dampening: Any,
    count: Any,
    *buffer: Tensor,
    moments: int,
    nesterov: bool,
    maximize: bool,
) -> tuple[Tensor, ...]:
    step = adjusted_gradient(parameter, gradient, decay, maximize)
    if buffer:
        damped = step if dampening is None else where(count == 0, step, (1 - dampening) * step)
        buffer = (flushed(momentum * buffer[0] + damped),)
        step = step + momentum * buffer[0] if nesterov else buffer[0]
    return astype(parameter - rate * step, parameter.dtype), *buffer


class SGD(FusedOptimizer):
    """Gradient descent, with momentum if asked."""

    _operator, _flags = _sgd, ("nesterov", "maximize")

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        **hints: Any,
    ) -> None:
        ignore_hints(self, hints)
        numbers = {"momentum": momentum, "dampening": dampening, "weight_decay": weight_decay}
        super().__init__(params, {"lr": lr, **numbers, "nesterov": nesterov, "maximize": maximize})

    def _check(self, group: Group) -> None:
        super()._check(group)
        undamped = group["momentum"] and not group["dampening"]
        require(undamped or not group["nesterov"], "nesterov needs a momentum, and no dampening")

    def _moments(self, group: Group) -> Sequence[str]:
        return ["momentum_buffer"] if group["momentum"] else []

    def _counts(self, group: Group) -> bool:
        return bool(group["momentum"] and group["dampening"])  # the first step is not dampened

    def _numbers(self, group: Group, rate: Tensor, count: Any) -> Sequence[Any]:
        momentum = self._momentum(group) if group["momentum"] else None
        return rate, or_none(group["weight_decay"]), momentum, or_none(group["dampening"]), count


@declare("adam_corrections", OpCode.FUNC_ADAM, results=2, differentiable=False)
def _corrections(
    count: Tensor, rate: Tensor, beta1: Tensor, beta2: Tensor
) -> tuple[Tensor, Tensor]:
    """Adam's two bias corrections. The first includes the learning rate."""
    return rate / (1 - beta1 ** (count + 1)), 1 / sqrt(1 - beta2 ** (count + 1))


@on_both_parts
@declare("adam", OpCode.FUNC_ADAM, results=one_more, differentiable=False)
def _adam(
    parameter: Tensor,
    gradient: Tensor,
    size: Tensor,
    correction: Tensor,
    beta1: Tensor,
    beta2: Tensor,
    eps: Tensor,
    decay: Any,
    shrinkage: Any,
    mean: Tensor,
    square: Tensor,
    *largest: Tensor,
    moments: int,
    maximize: bool,
) -> tuple[Tensor, ...]:
    gradient = adjusted_gradient(parameter, gradient, decay, maximize)
    mean = flushed(beta1 * mean + (1 - beta1) * gradient)
    square = flushed(beta2 * square + (1 - beta2) * gradient * gradient)
    largest = tuple(maximum(each, square) for each in largest)
    spread = sqrt(largest[0] if largest else square) * astype(correction, mean.dtype) + eps
    start = parameter if shrinkage is None else astype(parameter, mean.dtype) * (1 - shrinkage)
    new = start - astype(size, mean.dtype) * (mean / spread)
    return astype(new, parameter.dtype), mean, square, *largest


class Adam(FusedOptimizer):
    """Steps by the gradient's running mean, divided by its running root mean square."""

    _operator, _flags = _adam, ("maximize",)

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        decoupled_weight_decay: bool = False,
        **hints: Any,
    ) -> None:
        ignore_hints(self, hints)
        numbers = {"lr": lr, "betas": tuple(betas), "eps": eps, "weight_decay": weight_decay}
        flags = {"maximize": maximize, "decoupled_weight_decay": decoupled_weight_decay}
        super().__init__(params, {**numbers, "amsgrad": amsgrad, **flags})

    def _check(self, group: Group) -> None:
        super()._check(group)
        check_betas(group)

    def _moments(self, group: Group) -> Sequence[str]:
        return ["exp_avg", "exp_avg_sq", *["max_exp_avg_sq"] * bool(group["amsgrad"])]

    def _numbers(self, group: Group, rate: Tensor, count: Any) -> Sequence[Any]:
        betas = self._momentum(group), float(group["betas"][1])
        decay = or_none(group["weight_decay"])
        shrinks = decay and group["decoupled_weight_decay"]
        decays = (None, rate * decay) if shrinks else (decay, None)
        return *_corrections(count, rate, *betas), *betas, float(group["eps"]), *decays


class AdamW(Adam):
    """Adam, with a weight decay that shrinks the parameters and does not enter the moments."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        **hints: Any,
    ) -> None:
        ignore_hints(self, hints)
        settings = lr, betas, eps, weight_decay, amsgrad
        super().__init__(params, *settings, maximize=maximize, decoupled_weight_decay=True)


@on_both_parts
@declare("rmsprop", OpCode.FUNC_RMSPROP, results=one_more, differentiable=False)
def _rmsprop(
    parameter: Tensor,
    gradient: Tensor,
    rate: Tensor,
    alpha: Tensor,
    eps: Tensor,
    decay: Any,
    momentum: Any,
    *old: Tensor,
    moments: int,
    centered: bool,
    maximize: bool,
) -> tuple[Tensor, ...]:
    gradient = adjusted_gradient(parameter, gradient, decay, maximize)
    new = [variance := flushed(alpha * old[0] + (1 - alpha) * gradient * gradient)]
    if centered:
        new.append(mean := flushed(alpha * old[1] + (1 - alpha) * gradient))
        variance = maximum(variance - mean * mean, 0)  # rounding could make it negative
    step = gradient / (sqrt(variance) + eps)
    if momentum is not None:
        new.append(step := flushed(momentum * old[-1] + step))
    return astype(parameter - rate * step, parameter.dtype), *new


class RMSprop(FusedOptimizer):
    """Steps by the gradient, divided by its running root mean square."""

    _operator, _flags = _rmsprop, ("centered", "maximize")

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        *,
        maximize: bool = False,
        **hints: Any,
    ) -> None:
        ignore_hints(self, hints)
        numbers = {"alpha": alpha, "eps": eps, "weight_decay": weight_decay, "momentum": momentum}
        super().__init__(params, {"lr": lr, **numbers, "centered": centered, "maximize": maximize})

    def _moments(self, group: Group) -> Sequence[str]:
        optional = {"grad_avg": group["centered"], "momentum_buffer": group["momentum"]}
        return ["square_avg", *(name for name, wanted in optional.items() if wanted)]

    def _numbers(self, group: Group, rate: Tensor, count: Any) -> Sequence[Any]:
        momentum = self._momentum(group) if group["momentum"] else None
        decay = or_none(group["weight_decay"])
        return rate, float(group["alpha"]), float(group["eps"]), decay, momentum
