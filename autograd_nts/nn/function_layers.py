"""The layers that only keep a function's settings, and call it with them."""

from __future__ import annotations

from collections.abc import Callable
from inspect import Parameter, Signature, signature
from typing import Any

from ..core.tensor import Tensor
from ..ops.arguments import ArrayLike
from ..ops.wrapping import binder
from . import functional as F
from .layer import Layer

__all__ = [
    "ELU", "GELU", "AdaptiveAvgPool1d", "AdaptiveAvgPool2d", "AvgPool1d", "AvgPool2d", "BCELoss",
    "BCEWithLogitsLoss", "CrossEntropyLoss", "Hardtanh", "HuberLoss", "KLDivLoss", "L1Loss",
    "LeakyReLU", "LogSigmoid", "LogSoftmax", "MSELoss", "MaxPool1d", "MaxPool2d", "Mish", "NLLLoss",
    "ReLU", "ReLU6", "SiLU", "Sigmoid", "SmoothL1Loss", "Softmax", "Softplus", "Tanh",
]  # fmt: skip

_SELF = Parameter("self", Parameter.POSITIONAL_ONLY)


class _FunctionLayer(Layer):
    _function: Callable[..., Tensor]
    _forward_settings: tuple[str, ...]  # the attributes that it is called with; `jit` watches them

    def _keep(self, name: str, value: Any) -> None:
        is_default_stride = name == "stride" and value is None
        setattr(self, name, vars(self)["kernel_size"] if is_default_stride else value)

    def forward(self, input: ArrayLike) -> Tensor:
        if not (names := self._forward_settings):
            return self._function(input)
        return self._function(input, **{name: getattr(self, name) for name in names})


class _Loss(_FunctionLayer):
    def _keep(self, name: str, value: Any) -> None:
        (self.register_buffer if name.endswith("weight") else super()._keep)(name, value)

    def forward(self, input: ArrayLike, target: ArrayLike) -> Tensor:  # type: ignore[override]
        settings = {x: getattr(self, x) for x in self._forward_settings}
        return self._function(input, target, **settings)


def _layer(name: str, function: Callable[..., Tensor], by_keyword: str = "") -> Any:
    """A class whose constructor takes the parameters of `function` that follow its inputs.

    From `by_keyword` on they must be named, since PyTorch has others in those positions.
    """
    parameters = signature(getattr(function, "body", function)).parameters
    base, inputs = (_Loss, 2) if "target" in parameters else (_FunctionLayer, 1)
    own, names = [*parameters.values()][inputs:], [*parameters][inputs:]
    first = names.index(by_keyword) if by_keyword else len(own)
    own[first:] = [each.replace(kind=each.KEYWORD_ONLY) for each in own[first:]]
    bind, settings = binder(Signature(own), name), tuple(x for x in names if x != "inplace")

    def __init__(self: _FunctionLayer, /, *args: Any, **kwargs: Any) -> None:
        arguments = bind(args, kwargs)
        for each in settings:
            self._keep(each, arguments[each])

    vars(__init__).update(__signature__=Signature([_SELF, *own]))
    members = {"_function": staticmethod(function), "_forward_settings": settings}
    return type(name, (base,), {"__init__": __init__, "__doc__": function.__doc__, **members})


def _tanh(input: ArrayLike) -> Tensor:
    """The hyperbolic tangent."""
    return F.tanh(input)


# As `Any`, type checkers let users subclass them.
ELU: Any = _layer("ELU", F.elu)
GELU: Any = _layer("GELU", F.gelu)
Hardtanh: Any = _layer("Hardtanh", F.hardtanh)
LeakyReLU: Any = _layer("LeakyReLU", F.leaky_relu)
LogSigmoid: Any = _layer("LogSigmoid", F.logsigmoid)
LogSoftmax: Any = _layer("LogSoftmax", F.log_softmax)
Mish: Any = _layer("Mish", F.mish)
ReLU: Any = _layer("ReLU", F.relu)
ReLU6: Any = _layer("ReLU6", F.relu6)
Sigmoid: Any = _layer("Sigmoid", F.sigmoid)
SiLU: Any = _layer("SiLU", F.silu)
Softmax: Any = _layer("Softmax", F.softmax)
Softplus: Any = _layer("Softplus", F.softplus)
Tanh: Any = _layer("Tanh", _tanh)

AdaptiveAvgPool1d: Any = _layer("AdaptiveAvgPool1d", F.adaptive_avg_pool1d)
AdaptiveAvgPool2d: Any = _layer("AdaptiveAvgPool2d", F.adaptive_avg_pool2d)
AvgPool1d: Any = _layer("AvgPool1d", F.avg_pool1d)
AvgPool2d: Any = _layer("AvgPool2d", F.avg_pool2d)
MaxPool1d: Any = _layer("MaxPool1d", F.max_pool1d, by_keyword="ceil_mode")
MaxPool2d: Any = _layer("MaxPool2d", F.max_pool2d, by_keyword="ceil_mode")

BCELoss: Any = _layer("BCELoss", F.binary_cross_entropy, by_keyword="reduction")
BCEWithLogitsLoss: Any = _layer(
    "BCEWithLogitsLoss", F.binary_cross_entropy_with_logits, by_keyword="reduction"
)
CrossEntropyLoss: Any = _layer("CrossEntropyLoss", F.cross_entropy)
HuberLoss: Any = _layer("HuberLoss", F.huber_loss)
KLDivLoss: Any = _layer("KLDivLoss", F.kl_div)
L1Loss: Any = _layer("L1Loss", F.l1_loss, by_keyword="reduction")
MSELoss: Any = _layer("MSELoss", F.mse_loss, by_keyword="reduction")
NLLLoss: Any = _layer("NLLLoss", F.nll_loss)
SmoothL1Loss: Any = _layer("SmoothL1Loss", F.smooth_l1_loss)
