"""Layers are exported as ONNX's own operators, and come back as the operators that they were."""

import numpy as np
import pytest

import autograd_nts as nts
from autograd_nts import nn
from autograd_nts.nn import functional as F

from ..sweeps import sampled
from .helpers import assert_same, exported, in_runtime, kinds

LINE, IMAGE, VOLUME = (2, 4, 7), (2, 4, 6, 8), (2, 4, 4, 6, 5)


def resizing(**options):
    return lambda x: F.interpolate(x, **options)


def warping(*options):
    def warp(x):
        size = (2, *[3] * (x.ndim - 2), x.ndim - 2)
        grid = 1.3 * np.sin(np.arange(np.prod(size), dtype="f4")).reshape(size)
        return F.grid_sample(x, grid, *options)

    return warp


# ONNX's operator, or `None` for none; a function that makes the layer; its input's shape.
LAYERS = [
    ("Conv", lambda: nn.Conv1d(4, 2, 3, 2, 1, groups=2), LINE),
    ("Conv", lambda: nn.Conv3d(4, 3, (2, 3, 2), padding=1, dilation=2), VOLUME),
    ("ConvTranspose", lambda: nn.ConvTranspose1d(4, 2, 3, 2, dilation=2), LINE),
    ("ConvTranspose", lambda: nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2), IMAGE),
    ("ConvTranspose", lambda: nn.ConvTranspose3d(4, 2, 2, 2), VOLUME),
    ("MaxPool", lambda: nn.MaxPool1d(2, ceil_mode=True), LINE),
    ("MaxPool", lambda: nn.MaxPool2d(3, 2, 1, 2), IMAGE),
    ("MaxPool", lambda: nn.MaxPool3d(2), VOLUME),
    ("MaxPool", lambda: nn.AdaptiveMaxPool2d(2), IMAGE),
    ("AveragePool", lambda: nn.AvgPool1d(3, 2, 1, count_include_pad=False), LINE),
    ("AveragePool", lambda: nn.AvgPool3d(3, 2, 1, ceil_mode=True), VOLUME),
    ("GlobalAveragePool", lambda: nn.AdaptiveAvgPool2d(1), IMAGE),
    ("InstanceNormalization", lambda: nn.InstanceNorm1d(4), LINE),
    ("InstanceNormalization", lambda: nn.InstanceNorm3d(4, affine=True), VOLUME),
    ("InstanceNormalization", lambda: nn.GroupNorm(2, 4), IMAGE),
    ("BatchNormalization", lambda: nn.BatchNorm3d(4), VOLUME),
    ("Resize", lambda: nn.Upsample(scale_factor=3), IMAGE),
    ("Resize", lambda: resizing(size=(3, 16), mode="nearest-exact"), IMAGE),
    ("Resize", lambda: resizing(size=11, mode="linear"), LINE),
    ("Resize", lambda: resizing(size=(9, 5), mode="bilinear", align_corners=True), IMAGE),
    ("Resize", lambda: resizing(size=(9, 5), mode="bicubic"), IMAGE),
    ("Resize", lambda: resizing(size=(6, 5), mode="bicubic", align_corners=True), IMAGE),
    ("Resize", lambda: resizing(scale_factor=2, mode="trilinear"), VOLUME),
    ("Resize", lambda: resizing(size=(4, 3), mode="bilinear", antialias=True), IMAGE),
    ("Resize", lambda: resizing(size=(9, 3), mode="bicubic", antialias=True), IMAGE),
    (None, lambda: resizing(scale_factor=1.3), IMAGE),
    (None, lambda: resizing(size=(1, 5), mode="bilinear"), IMAGE),
    (None, lambda: nn.AdaptiveAvgPool2d(5), IMAGE),
    *(
        ("GridSample", lambda options=(mode, padding, corners): warping(*options), shape)
        for mode, shape in (("bilinear", IMAGE), ("nearest", VOLUME), ("bicubic", IMAGE))
        for padding in ("zeros", "border", "reflection")
        for corners in (False, True)
    ),
    ("HardSwish", nn.Hardswish, LINE),
    ("HardSigmoid", nn.Hardsigmoid, LINE),
    ("Sigmoid", nn.SiLU, LINE),
    *((None, make, IMAGE) for make in (nn.PReLU, nn.Mish, nn.CELU, nn.SELU, nn.Softsign)),
    (None, lambda: nn.PixelShuffle(2), IMAGE),
    (None, lambda: nn.ReflectionPad2d(2), IMAGE),
    (None, lambda: nn.Conv2d(4, 2, 3, padding=1, padding_mode="circular"), IMAGE),
    (None, lambda: nn.LocalResponseNorm(2), IMAGE),
    (None, lambda: nn.Sequential(nn.Unfold(2), nn.Fold((6, 8), 2)), IMAGE),
    (None, lambda: lambda x: F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2), IMAGE),
    (None, lambda: nn.LPPool2d(3, 2), IMAGE),
    (None, lambda: nn.RMSNorm(7), LINE),
    (None, lambda: nn.LSTM(4, 3, 2, bidirectional=True, proj_size=2), (12, 2, 4)),
    (None, lambda: nn.GRU(4, 3), (12, 2, 4)),
]


@pytest.mark.parametrize(("kind", "make", "shape"), sampled(LAYERS, 5))
def test_a_layer_is_exported_and_comes_back(kind, make, shape):
    layer, x = make(), nts.random.normal(size=shape).astype("float32")
    for parameter in layer.eval().parameters() if isinstance(layer, nn.Module) else ():
        nn.init.uniform_(parameter, -1, 1)
    model = exported(layer, x)
    assert_same(in_runtime(model, x), expected := layer(x))
    assert_same((twin := nts.onnx.load(model))(x), expected)
    if kind:
        assert kind in kinds(model)
        assert kind.replace("GlobalAveragePool", "ReduceMean") in kinds(exported(twin, x))
