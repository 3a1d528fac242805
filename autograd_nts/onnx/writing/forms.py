"""The operators that ONNX has itself, so that viewers show them and runtimes use their kernels.

A form takes a `Call` and the operator's operands and settings. If it gives `None`, or the operator
has no form, the operator is expanded into those that it is made of.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from inspect import signature
from typing import Any

import numpy as np

from ...ir.nodes import Builder, Node
from ...ir.spec import Spec
from ...ir.steps import Shape
from ...names.layouts import Layout
from ...ops.arguments import Axes, axes_of
from ..conventions import RESIZING, resizes_alike
from .arrays import Form
from .wires import Sheet, Wire

# ONNX Runtime has these for float32 alone.
_NO_DOUBLES = {
    *("Conv", "ConvTranspose", "AveragePool", "GlobalAveragePool", "InstanceNormalization"),
    *("Resize", "GridSample", "Det", "Gelu", "Elu", "LeakyRelu", "Softplus"),
    *("HardSigmoid", "HardSwish"),
}
Padding = tuple[tuple[int, int], ...]


@dataclass
class Call:
    """One application of an operator, whose float operands have the dtype of its first result."""

    builder: Builder
    result: Spec
    channels_last: bool

    def __call__(self, kind: str, *operands: Any, shape: Shape | None = None, **attrs: Any) -> Any:
        """The node of an ONNX operator. An operand is a node, `None`, a number or integers."""
        dtype = self.result.dtype
        if dtype == np.float64 and kind in _NO_DOUBLES:
            return None

        def write(_: Sheet, *wires: Wire) -> list[Wire]:
            each = iter(wires)
            first, *rest = (next(each) if isinstance(x, Node) else x for x in operands)
            return [first.op(kind, *rest, **attrs)]

        nodes, shape = (
            [x for x in operands if isinstance(x, Node)],
            self.result.shape if shape is None else shape,
        )
        return self.builder.host(Form(write), nodes, (shape, dtype))[0]  # type: ignore[arg-type]

    def on_images(self, kind: str, x: Node, *operands: Any, **attrs: Any) -> Node | None:
        """ONNX has its channels first."""
        if not self.channels_last:
            return self(kind, x, *operands, **attrs)
        shape = tuple(self.result.shape[n] for n in (0, 3, 1, 2))
        y = self(kind, self.builder.transpose(x, (0, 3, 1, 2)), *operands, shape=shape, **attrs)
        return y and self.builder.transpose(y, (0, 2, 3, 1))


def _matmul(call: Call, x: Node, y: Node, trans_x: bool = False, trans_y: bool = False) -> Node:
    if len(x.shape) == len(y.shape) == 2 and (trans_x or trans_y):
        return call("Gemm", x, y, transA=int(trans_x), transB=int(trans_y))

    def turned(z: Node, wanted: bool) -> Node:
        axes = [*range(len(z.shape))]
        return call.builder.transpose(z, [*axes[:-2], *axes[:-3:-1]]) if wanted else z

    return call("MatMul", turned(x, trans_x), turned(y, trans_y))


def _windows(stride: Shape, padding: Padding, dilation: Shape = ()) -> dict[str, Any]:
    pads = [pair[side] for side in (0, 1) for pair in padding]
    return {"strides": stride, "pads": pads, "dilations": dilation or [1] * len(stride)}


def _conv(
    call: Call,
    x: Node,
    weight: Node,
    bias: Any,
    stride: Shape,
    padding: Any,
    dilation: Shape,
    groups: int,
) -> Node | None:
    size = weight.shape[2:]
    if padding == "same":
        spans = (gap * (n - 1) for gap, n in zip(dilation, size, strict=True))
        padding = tuple((n // 2, n - n // 2) for n in spans)
    windows = _windows(stride, padding, dilation)
    return call.on_images("Conv", x, weight, bias, kernel_shape=size, group=groups, **windows)


def _conv_transpose(
    call: Call, x: Node, weight: Node, bias: Any, output_padding: Shape, groups: int, **windows: Any
) -> Node | None:
    settings = {"output_padding": output_padding, "group": groups, **_windows(**windows)}
    return call.on_images("ConvTranspose", x, weight, bias, **settings)


def _pool(
    kind: str,
    call: Call,
    x: Node,
    size: Shape,
    stride: Shape,
    padding: Padding,
    dilation: Shape = (),
) -> Node | None:
    if any(max(pair) >= n for pair, n in zip(padding, size, strict=True)):  # runtimes refuse that
        return None
    whole = size == (x.shape[1:-1] if call.channels_last else x.shape[2:])
    if kind == "AveragePool" and whole and not np.any(padding):
        return call.on_images("GlobalAveragePool", x)
    counts = {"count_include_pad": 1} if kind == "AveragePool" else {}
    return call.on_images(
        kind, x, kernel_shape=size, **_windows(stride, padding, dilation), **counts
    )


def _softmax(kind: str, call: Call, x: Node, axis: Axes, masked: bool = False) -> Node | None:
    if len(axes := axes_of(axis, len(x.shape))) != 1:
        return None
    y, builder = call(kind, x, axis=axes[0]), call.builder
    if not masked:
        return y
    hidden = builder.map("equal", x, builder.full((), -np.inf, x.dtype))
    return builder.map("select", hidden, builder.full((), 0, x.dtype), y)


def _layer_norm(call: Call, x: Node, weight: Any, bias: Any, eps: float, count: int = 1) -> Any:
    if x.dtype == np.float64:  # the statistics and `epsilon` would be rounded to float32
        return None
    shape = x.shape[-count:]
    weight = call.builder.broadcast(weight or call.builder.full((), 1, x.dtype), shape)
    bias = bias and call.builder.broadcast(bias, shape)
    return call("LayerNormalization", x, weight, bias, axis=-count, epsilon=eps)


def _batch_norm(
    call: Call, x: Node, mean: Any, variance: Any, weight: Any, bias: Any, eps: float
) -> Any:
    if mean is None or x.dtype == np.float64 or not mean.shape:
        return None
    weight, bias = (
        y or call.builder.full(mean.shape, n, x.dtype) for y, n in ((weight, 1), (bias, 0))
    )
    y = call.on_images("BatchNormalization", x, weight, bias, mean, variance, epsilon=eps)
    return [y, mean, variance]


def _group_norm(call: Call, x: Node, weight: Any, bias: Any, groups: int, eps: float) -> Any:
    """ONNX's own is deprecated in this opset, so each group is one channel of an instance norm."""
    builder, channels = call.builder, x.shape[1]
    if call.channels_last or len(x.shape) < 3 or x.dtype == np.float64:
        return None
    ones, zeros = (builder.full((groups,), n, x.dtype) for n in (1, 0))
    if groups == channels:
        own = (builder.broadcast(y, (groups,)) for y in (weight or ones, bias or zeros))
        return call("InstanceNormalization", x, *own, epsilon=eps)
    grouped = builder.reshape(x, shape := (x.shape[0], groups, x.size // x.shape[0] // groups))
    y = call("InstanceNormalization", grouped, ones, zeros, shape=shape, epsilon=eps)
    y = builder.reshape(y, x.shape)
    for name, z in (("mul", weight), ("add", bias)):
        y = (
            builder.map(name, y, builder.reshape(z, (z.size, *[1] * (len(x.shape) - 2))))
            if z
            else y
        )
    return y


def _resize(call: Call, x: Node, size: Shape, steps: Any, mode: str, corners: bool) -> Any:
    pixels = x.shape[1:-1] if call.channels_last else x.shape[2:]
    fills = all(by is None or by * m == n for by, m, n in zip(steps, size, pixels, strict=True))
    if not resizes_alike(mode, pixels, size) or (mode.startswith("anti") if corners else not fills):
        return None
    settings = RESIZING[mode] | (
        {"coordinate_transformation_mode": "align_corners"} if corners else {}
    )
    channels = x.shape[-1 if call.channels_last else 1]
    return call.on_images("Resize", x, None, None, (x.shape[0], channels, *size), **settings)


def _grid_sample(call: Call, x: Node, grid: Node, mode: str, padding: str, corners: bool) -> Any:
    if len(x.shape) not in ((4,) if mode == "bicubic" else (4, 5)):
        return None
    settings = {"mode": mode.removeprefix("bi"), "padding_mode": padding}
    return call.on_images("GridSample", x, grid, align_corners=int(corners), **settings)


def _mean(call: Call, x: Node, axis: Axes = None, keepdims: bool = False) -> Node | None:
    axes = axes_of(axis, len(x.shape))
    return call("ReduceMean", x, axes, keepdims=int(keepdims)) if axes else None


def _concatenate(call: Call, *parts: Node, axis: int) -> Node | None:
    alike = all(x.dtype == call.result.dtype for x in parts)
    return call("Concat", *parts, axis=axis) if alike else None


def _stack(call: Call, *parts: Node, axis: int) -> Node | None:
    shape = [*call.result.shape]
    shape[axis] = 1
    return _concatenate(call, *(call.builder.reshape(x, tuple(shape)) for x in parts), axis=axis)


def _sigmoid(call: Call, x: Node) -> Node | None:
    """ONNX Runtime's float64 kernel loses the small results."""
    return None if x.dtype == np.float64 else call("Sigmoid", x)


FORMS: dict[str, Callable[..., Any]] = {
    "matmul_v2": _matmul,
    **{f"conv{rank}d": _conv for rank in (1, 2, 3)},
    **{f"conv{rank}d_transpose": _conv_transpose for rank in (1, 2, 3)},
    **{f"max_pool{rank}d": partial(_pool, "MaxPool") for rank in (1, 2, 3)},
    **{f"avg_pool{rank}d": partial(_pool, "AveragePool") for rank in (1, 2, 3)},
    **{f"resize{rank}d": _resize for rank in (1, 2, 3)},
    "grid_sampler": _grid_sample,
    "group_norm": _group_norm,
    "softmax": partial(_softmax, "Softmax"),
    "log_softmax": partial(_softmax, "LogSoftmax"),
    "layer_norm": _layer_norm,
    "batch_norm": _batch_norm,
    "embedding": lambda call, indices, weight, padding_idx: call(
        "Gather", weight, call.builder.cast(indices, np.int64)
    ),
    "reduce_mean": _mean,
    "concatenate": _concatenate,
    "stack": _stack,
    "relu": lambda call, x: call("Relu", x),
    "sigmoid": _sigmoid,
    "silu": lambda call, x: (y := _sigmoid(call, x)) and call("Mul", x, y),
    "hard_sigmoid": lambda call, x: call("HardSigmoid", x, alpha=1 / 6),
    "hard_swish": lambda call, x: call("HardSwish", x),
    "softplus": lambda call, x: call("Softplus", x),
    "gelu": lambda call, x, approximate: call("Gelu", x, approximate=approximate),
    "elu": lambda call, x, alpha: call("Elu", x, alpha=float(alpha)),
    "leaky_relu": lambda call, x, negative_slope: call("LeakyRelu", x, alpha=float(negative_slope)),
    "bounded_relu": lambda call, x, low, high: call("Clip", x, low, high),
    "determinant": lambda call, x: call("Det", x),
}


def direct(builder: Builder, name: str, specs: Any, results: Any, nodes: Any, attrs: Any) -> Any:
    """The results of an operator in ONNX's own form, or `None`."""
    given, result = [x for x in specs if x], results[0]
    if not result.floating or not all(x.size for x in (result, *given)):
        return None
    numbers = [x for x in given if name != "embedding" or x.floating]
    if any(x.dtype != result.dtype for x in numbers) or any(
        x.layout is Layout.NHWC for x in given[1:]
    ):
        return None
    form, call = FORMS[name], Call(builder, result, given[0].layout is Layout.NHWC)
    try:
        signature(form).bind(call, *nodes, **attrs)
    except TypeError:  # a setting that ONNX's operator lacks
        return None
    found = form(call, *nodes, **attrs)
    return [found] if isinstance(found, Node) else found
