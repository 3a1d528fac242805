import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage, signal

import autograd_nts as nts
from autograd_nts.nn import functional as F

from . import normal, record, uniform


def windows(x, size, stride, padding, dilation=(1, 1), fill=0):
    padded = np.pad(x, [(0, 0), (0, 0), *((p, p) for p in padding)], constant_values=fill)
    spans = [d * (n - 1) + 1 for n, d in zip(size, dilation, strict=True)]
    every = sliding_window_view(padded, spans, (2, 3))
    return every[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]


def convolve(x, w, b=0, stride=(1, 1), padding=(0, 0), dilation=(1, 1), groups=1):
    patches = np.split(windows(x, w.shape[2:], stride, padding, dilation), groups, 1)
    parts = map(np.einsum, ["nchwij,ocij->nohw"] * groups, patches, np.split(w, groups))
    return np.concatenate(list(parts), 1) + np.reshape(b, (-1, 1, 1)).astype(x.dtype)


def convolution(name, x, w, layout="any", **options):
    def function(x, w, b):
        return nts.conv2d(x.to_layout(layout), w, b, **options).to_layout("any")

    makers = normal(*x), normal(*w), normal(w[0])
    return record(name, function, *makers, reference=lambda *args: convolve(*args, **options))


def pooling(name, pool, total, fill, size, stride, padding, layout="any"):
    return record(
        name,
        lambda x: pool(x.to_layout(layout), size, stride, padding).to_layout("any"),
        normal(2, 3, 6, 7),
        reference=lambda x: total(windows(x, size, stride, padding, fill=fill), (4, 5)),
    )


def through(function, x, w, subscripts):
    """`function` of each channel with each filter, summed over the input channels."""
    pairs = np.array([[function(a, b) for b in row] for a, row in zip(x[0], w, strict=True)])
    return np.einsum(subscripts, pairs)[None]


def spread(x, w):
    """A transposed convolution with a stride of 2: zeros between the pixels, and a full one."""
    stuffed = np.zeros((1, x.shape[1], *(2 * n - 1 for n in x.shape[2:])), x.dtype)
    stuffed[..., *[slice(None, None, 2)] * (x.ndim - 2)] = x
    return through(signal.convolve, stuffed, w, "io...->o...")


def columns(x):
    return windows(x, (2, 2), (1, 1), (0, 0)).transpose(0, 1, 4, 5, 2, 3).reshape(1, -1, 4)


def sampled(x, grid):
    places = np.moveaxis(grid[0, ..., ::-1] + 1, -1, 0) * 1.5 - 0.5
    return ndimage.map_coordinates(x[0, 0], places, order=1, mode="grid-constant")[None, None]


STRIDED = {"stride": (2, 1), "padding": (1, 2), "dilation": (1, 2)}
RECORDS = [
    convolution("conv2d", (2, 3, 5, 6), (4, 3, 3, 2)),
    convolution("conv2d, strided NHWC", (2, 3, 5, 6), (2, 3, 2, 3), "nhwc", **STRIDED),
    convolution("conv2d, grouped MKLDNN", (1, 10, 4, 4), (6, 5, 2, 2), "mkldnn", groups=2),
    convolution("conv2d, depthwise", (2, 3, 4, 4), (3, 1, 2, 2), "nchw", groups=3),
    pooling("max_pool2d", nts.max_pool2d, np.max, 0, (2, 2), (2, 2), (0, 0)),
    pooling("max_pool2d, NHWC", nts.max_pool2d, np.max, -np.inf, (3, 2), (2, 1), (1, 1), "nhwc"),
    pooling("max_pool2d, large", nts.max_pool2d, np.max, 0, (5, 4), (1, 3), (0, 0), "mkldnn"),
    pooling("avg_pool2d", nts.avg_pool2d, np.mean, 0, (3, 2), (2, 2), (1, 0), "nhwc"),
    record(
        "conv3d and 3-D pooling",
        lambda x, w: (F.conv3d(x, w), F.avg_pool3d(x, 2), *F.max_pool3d_with_indices(x, 2)),
        *(normal(1, 2, 2, 2, 2), normal(2, 2, 2, 1, 2)),
        reference=lambda x, w: (
            through(lambda *a: signal.correlate(*a, "valid"), x, w.swapaxes(0, 1), "io...->o..."),
            *(f(x, (2, 3, 4), keepdims=True) for f in (np.mean, np.max)),
            x.reshape(1, 2, 1, 1, 1, 8).argmax(-1),
        ),
    ),
    record(
        "conv_transpose, by windows and by phases",
        lambda x, w, y, v: (F.conv_transpose2d(x, w, stride=2), F.conv_transpose1d(y, v, stride=2)),
        *(normal(1, 2, 2, 2), normal(2, 2, 3, 2), normal(1, 2, 3), normal(2, 16, 3)),
        reference=lambda x, w, y, v: (spread(x, w), spread(y, v)),
    ),
    record(
        "interpolate",
        lambda x: F.interpolate(x, (4, 2), mode="bilinear"),
        normal(1, 2, 2, 3),
        reference=lambda x: ndimage.zoom(x, (1, 1, 2, 2 / 3), None, 1, "nearest", grid_mode=True),
    ),
    record(
        "grid_sample",
        F.grid_sample,
        normal(1, 1, 3, 3),
        uniform(-1.2, 1.2, 1, 2, 2, 2),
        reference=sampled,
    ),
    record(
        "unfold and fold",
        lambda x: (F.unfold(x, 2), F.fold(F.unfold(x, 2), 3, 2)),
        normal(1, 2, 3, 3),
        reference=lambda x: (columns(x), x * np.outer(*[np.array([1, 2, 1], x.dtype)] * 2)),
    ),
]
