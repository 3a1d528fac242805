"""Windows, sizes and margins that are drawn at random give what PyTorch gives."""

import numpy as np
import pytest

import autograd_nts as nts

from ..sweeps import EVERYTHING
from .test_pytorch import compare, function, pytestmark, torch  # noqa: F401


class Draw:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.rank = self.one_of(1, 2, 2, 3)

    def one_of(self, *choices):
        return choices[self.random.integers(len(choices))]

    def sizes(self, least, most):
        return tuple(self.random.integers(least, most + 1, self.rank).tolist())

    def normal(self, *shape):
        return self.random.normal(size=shape)

    def call(self, name, *inputs, **settings):
        return lambda f, *x: getattr(f, name.format(self.rank))(*x, **settings), inputs


def convolution(d):
    groups, inputs, outputs = d.one_of(1, 1, 2), d.one_of(1, 3, 16), d.one_of(1, 2, 16)
    how = {"stride": d.sizes(1, 3), "padding": d.sizes(0, 2), "dilation": d.sizes(1, 2)}
    x, bias = d.normal(2, groups * inputs, *d.sizes(1, 7)), d.normal(groups * outputs)
    if d.one_of(True, False):
        weight = d.normal(groups * outputs, inputs, *d.sizes(1, 3))
        return d.call("conv{}d", x, weight / inputs, bias, groups=groups, **how)
    weight = d.normal(groups * inputs, outputs, *d.sizes(1, 4))
    how["output_padding"] = d.sizes(0, 1)
    return d.call("conv_transpose{}d", x, weight / inputs, bias, groups=groups, **how)


def pooling(d):
    x = d.normal(2, 2, *d.sizes(2, 8))
    how = {"kernel_size": d.sizes(1, 4), "stride": d.sizes(1, 3), "padding": d.sizes(0, 1)}
    how["ceil_mode"] = d.one_of(True, False)
    return d.one_of(
        d.call("max_pool{}d", x, dilation=d.sizes(1, 2), return_indices=True, **how),
        d.call("avg_pool{}d", x, count_include_pad=d.one_of(True, False), **how),
        d.call("adaptive_avg_pool{}d", x, output_size=d.sizes(1, 9)),
        d.call("adaptive_max_pool{}d", x, output_size=d.sizes(1, 5), return_indices=True),
    )


def resizing(d):
    linear = ("linear", "bilinear", "trilinear")[d.rank - 1]
    mode = d.one_of("nearest", "nearest-exact", "area", linear, linear, "bicubic", "lanczos")
    how = d.one_of(
        {"size": d.sizes(1, 60 // d.rank)},
        {"scale_factor": d.one_of(2, 3, 0.5, 1.5, 1.1, 0.7, 2.3)},
        {"scale_factor": d.one_of(1.7, 0.6), "recompute_scale_factor": True},
    )
    if not mode.startswith(("nearest", "area")):
        how |= {"align_corners": d.one_of(True, False), "antialias": d.one_of(True, False)}
    # With antialias, PyTorch is wrong for a width of 1, and in its gradient where a size stays.
    pixels = d.sizes(10 if how.get("antialias") else 1, 40 // d.rank)
    return d.call("interpolate", d.normal(1, 2, *pixels), mode=mode, **how)


def sampling(d):
    x, grid = d.normal(2, 2, *d.sizes(1, 5)), 1.5 * d.normal(2, *d.sizes(1, 4), d.rank)
    return d.call(
        *("grid_sample", x, grid),
        mode=d.one_of("bilinear", "bilinear", "nearest", "bicubic"),
        padding_mode=d.one_of("zeros", "border", "reflection"),
        align_corners=d.one_of(True, False),
    )


def padding(d):
    mode = d.one_of("constant", "reflect", "replicate", "circular")
    amounts = d.sizes(-2, 3) + d.sizes(-2, 3)
    return d.call("pad", d.normal(1, 2, *d.sizes(5, 7)), pad=amounts, mode=mode)


def is_valid(call, inputs):
    try:
        result = call(torch.nn.functional, *map(torch.tensor, inputs))
    except (RuntimeError, ValueError, NotImplementedError):
        return False
    values = result[0] if isinstance(result, tuple) else result
    return values.numel() > 0 and bool(values.isfinite().all())


@pytest.mark.parametrize("seed", range(150 if EVERYTHING else 4))
@pytest.mark.parametrize("make", [convolution, pooling, resizing, sampling, padding])
def test_random_settings_match(make, seed):
    draws = (make(Draw([seed, attempt])) for attempt in range(200))
    call, inputs = next(each for each in draws if is_valid(*each))
    compare(*function(call)(*inputs).values, nts.jit if seed % 2 else lambda f: f)


@pytest.mark.parametrize("dtype", ["uint8", "bool", "float16", "int64"])
@pytest.mark.parametrize("channels", [1, 3, 37])
def test_the_nearest_pixels_are_copied_in_any_dtype(channels, dtype):
    x = np.random.default_rng(0).integers(0, 3, (5, 4, 7, channels)).astype(dtype)
    found = nts.nn.functional.interpolate(nts.tensor(x, layout="nhwc"), (9, 5))
    expected = x[:, np.arange(9) * 4 // 9][:, :, np.arange(5) * 7 // 5]
    np.testing.assert_array_equal(found.numpy(), expected, strict=True)
