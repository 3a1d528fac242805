import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import autograd_nts as nts

from . import normal, record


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
]
