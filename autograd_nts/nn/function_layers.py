"""The layers that only keep a function's settings, and call it with them."""

from __future__ import annotations

from collections.abc import Callable
from inspect import Parameter as Argument
from inspect import Signature, signature
from typing import TYPE_CHECKING, Any

from .. import ops
from ..core.tensor import Tensor, as_tensor
from ..ops.arguments import ArrayLike
from ..ops.wrapping import binder
from . import functional as F
from .layer import Layer, planar

_SELF = Argument("self", Argument.POSITIONAL_ONLY)


class _FunctionLayer(Layer):
    _function: Callable[..., Tensor]
    _forward_settings: tuple[str, ...]  # the attributes that it is called with; `jit` watches them

    def _keep(self, name: str, value: Any) -> None:
        if name.endswith("weight"):
            self.register_buffer(name, value)
        else:
            is_default_stride = name == "stride" and value is None
            setattr(self, name, vars(self)["kernel_size"] if is_default_stride else value)

    def forward(self, *inputs: Any, **named: Any) -> Any:
        for name in self._forward_settings:
            named[name] = getattr(self, name)
        if "input" in named:  # `nts.gelu` and its kin have their own word for it
            inputs = (named.pop("input"), *inputs)
        return self._function(*inputs, **named)


def _layer(
    name: str,
    function: Callable[..., Tensor],
    inputs: int = 1,
    by_keyword: str = "",
    last: str = "",
    without: str = "",
) -> Any:
    """A class whose constructor takes the parameters of `function` that follow its `inputs`.

    PyTorch's classes differ a little from its functions. They have the parameter `last` last, lack
    that named `without`, and have others in the positions from `by_keyword` on.
    """
    parameters = [*signature(getattr(function, "body", function)).parameters.values()][inputs:]
    settings = tuple(x.name for x in parameters if x.name not in ("inplace", without))
    own = [x for x in parameters if x.name not in ("training", without)]
    own.sort(key=lambda each: each.name == last)
    first = [x.name for x in own].index(by_keyword) if by_keyword else len(own)
    own[first:] = [each.replace(kind=each.KEYWORD_ONLY) for each in own[first:]]
    bind = binder(Signature(own), name)

    def __init__(self: _FunctionLayer, /, *args: Any, **kwargs: Any) -> None:
        for each, value in bind(args, kwargs).items():
            if each in settings:
                self._keep(each, value)

    vars(__init__).update(__signature__=Signature([_SELF, *own]))
    members = {"_function": staticmethod(function), "_forward_settings": settings}
    members |= {"__init__": __init__, "__doc__": function.__doc__}
    return type(name, (_FunctionLayer,), members)


def _tanh(input: ArrayLike) -> Tensor:
    """The hyperbolic tangent."""
    return F.tanh(input)


def _softmax2d(input: ArrayLike) -> Tensor:
    """The softmax over the channels of each pixel."""
    return planar(F.softmax, as_tensor(input), -3)


def _bilinear(input: ArrayLike, size: Any = None, scale_factor: Any = None) -> Tensor:
    """`Upsample` with `mode="bilinear"` and `align_corners=True`."""
    return F.interpolate(input, size, scale_factor, "bilinear", True)


def _nearest(input: ArrayLike, size: Any = None, scale_factor: Any = None) -> Tensor:
    """`Upsample` with `mode="nearest"`."""
    return F.interpolate(input, size, scale_factor)


# As `Any`, type checkers let users subclass them.
CELU: Any = _layer("CELU", F.celu)
ELU: Any = _layer("ELU", F.elu)
GELU: Any = _layer("GELU", F.gelu)
GLU: Any = _layer("GLU", F.glu)
Hardshrink: Any = _layer("Hardshrink", F.hardshrink)
Hardsigmoid: Any = _layer("Hardsigmoid", F.hardsigmoid)
Hardswish: Any = _layer("Hardswish", F.hardswish)
Hardtanh: Any = _layer("Hardtanh", F.hardtanh)
LeakyReLU: Any = _layer("LeakyReLU", F.leaky_relu)
LogSigmoid: Any = _layer("LogSigmoid", F.logsigmoid)
LogSoftmax: Any = _layer("LogSoftmax", F.log_softmax, without="dtype")
Mish: Any = _layer("Mish", F.mish)
ReLU: Any = _layer("ReLU", F.relu)
ReLU6: Any = _layer("ReLU6", F.relu6)
RReLU: Any = _layer("RReLU", F.rrelu)
SELU: Any = _layer("SELU", F.selu)
Sigmoid: Any = _layer("Sigmoid", F.sigmoid)
SiLU: Any = _layer("SiLU", F.silu)
Softmax: Any = _layer("Softmax", F.softmax, without="dtype")
Softmax2d: Any = _layer("Softmax2d", _softmax2d)
Softmin: Any = _layer("Softmin", F.softmin, without="dtype")
Softplus: Any = _layer("Softplus", F.softplus)
Softshrink: Any = _layer("Softshrink", F.softshrink)
Softsign: Any = _layer("Softsign", F.softsign)
Tanh: Any = _layer("Tanh", _tanh)
Tanhshrink: Any = _layer("Tanhshrink", F.tanhshrink)
Threshold: Any = _layer("Threshold", F.threshold)

AdaptiveAvgPool1d: Any = _layer("AdaptiveAvgPool1d", F.adaptive_avg_pool1d)
AdaptiveAvgPool2d: Any = _layer("AdaptiveAvgPool2d", F.adaptive_avg_pool2d)
AdaptiveAvgPool3d: Any = _layer("AdaptiveAvgPool3d", F.adaptive_avg_pool3d)
AdaptiveMaxPool1d: Any = _layer("AdaptiveMaxPool1d", F.adaptive_max_pool1d)
AdaptiveMaxPool2d: Any = _layer("AdaptiveMaxPool2d", F.adaptive_max_pool2d)
AdaptiveMaxPool3d: Any = _layer("AdaptiveMaxPool3d", F.adaptive_max_pool3d)
AvgPool1d: Any = _layer("AvgPool1d", F.avg_pool1d)
AvgPool2d: Any = _layer("AvgPool2d", F.avg_pool2d)
AvgPool3d: Any = _layer("AvgPool3d", F.avg_pool3d)
FractionalMaxPool2d: Any = _layer("FractionalMaxPool2d", F.fractional_max_pool2d)
FractionalMaxPool3d: Any = _layer("FractionalMaxPool3d", F.fractional_max_pool3d)
LPPool1d: Any = _layer("LPPool1d", F.lp_pool1d)
LPPool2d: Any = _layer("LPPool2d", F.lp_pool2d)
LPPool3d: Any = _layer("LPPool3d", F.lp_pool3d)
MaxPool1d: Any = _layer("MaxPool1d", F.max_pool1d, last="ceil_mode")
MaxPool2d: Any = _layer("MaxPool2d", F.max_pool2d, last="ceil_mode")
MaxPool3d: Any = _layer("MaxPool3d", F.max_pool3d, last="ceil_mode")
MaxUnpool1d: Any = _layer("MaxUnpool1d", F.max_unpool1d, 2, without="output_size")
MaxUnpool2d: Any = _layer("MaxUnpool2d", F.max_unpool2d, 2, without="output_size")
MaxUnpool3d: Any = _layer("MaxUnpool3d", F.max_unpool3d, 2, without="output_size")

ChannelShuffle: Any = _layer("ChannelShuffle", F.channel_shuffle)
CosineSimilarity: Any = _layer("CosineSimilarity", F.cosine_similarity, 2)
CrossMapLRN2d: Any = _layer("CrossMapLRN2d", F.local_response_norm)
Fold: Any = _layer("Fold", F.fold)
LocalResponseNorm: Any = _layer("LocalResponseNorm", F.local_response_norm)
PairwiseDistance: Any = _layer("PairwiseDistance", F.pairwise_distance, 2)
PixelShuffle: Any = _layer("PixelShuffle", F.pixel_shuffle)
PixelUnshuffle: Any = _layer("PixelUnshuffle", F.pixel_unshuffle)
Unfold: Any = _layer("Unfold", F.unfold)
Upsample: Any = _layer("Upsample", F.interpolate, without="antialias")
UpsamplingBilinear2d: Any = _layer("UpsamplingBilinear2d", _bilinear)
UpsamplingNearest2d: Any = _layer("UpsamplingNearest2d", _nearest)

BCELoss: Any = _layer("BCELoss", F.binary_cross_entropy, 2, "reduction")
BCEWithLogitsLoss: Any = _layer(
    "BCEWithLogitsLoss", F.binary_cross_entropy_with_logits, 2, "reduction"
)
CosineEmbeddingLoss: Any = _layer("CosineEmbeddingLoss", F.cosine_embedding_loss, 3)
CrossEntropyLoss: Any = _layer("CrossEntropyLoss", F.cross_entropy, 2)
CTCLoss: Any = _layer("CTCLoss", F.ctc_loss, 4)
GaussianNLLLoss: Any = _layer("GaussianNLLLoss", F.gaussian_nll_loss, 3, "full")
HingeEmbeddingLoss: Any = _layer("HingeEmbeddingLoss", F.hinge_embedding_loss, 2)
HuberLoss: Any = _layer("HuberLoss", ops.huber_loss, 2)
KLDivLoss: Any = _layer("KLDivLoss", F.kl_div, 2)
L1Loss: Any = _layer("L1Loss", ops.l1_loss, 2, "reduction")
MarginRankingLoss: Any = _layer("MarginRankingLoss", F.margin_ranking_loss, 3)
MSELoss: Any = _layer("MSELoss", ops.mse_loss, 2, "reduction")
MultiLabelMarginLoss: Any = _layer("MultiLabelMarginLoss", F.multilabel_margin_loss, 2)
MultiLabelSoftMarginLoss: Any = _layer("MultiLabelSoftMarginLoss", F.multilabel_soft_margin_loss, 2)
MultiMarginLoss: Any = _layer("MultiMarginLoss", F.multi_margin_loss, 2)
NLLLoss: Any = _layer("NLLLoss", F.nll_loss, 2)
PoissonNLLLoss: Any = _layer("PoissonNLLLoss", F.poisson_nll_loss, 2)
SmoothL1Loss: Any = _layer("SmoothL1Loss", F.smooth_l1_loss, 2)
SoftMarginLoss: Any = _layer("SoftMarginLoss", F.soft_margin_loss, 2)
TripletMarginLoss: Any = _layer("TripletMarginLoss", F.triplet_margin_loss, 3)
TripletMarginWithDistanceLoss: Any = _layer(
    "TripletMarginWithDistanceLoss", F.triplet_margin_with_distance_loss, 3
)

if not TYPE_CHECKING:  # mypy cannot follow a computed list, and sees every name without one
    __all__ = [name for name, x in globals().items() if x in _FunctionLayer.__subclasses__()]
