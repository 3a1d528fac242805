"""Cases for `cliffs.py` beyond the test records: other shapes, other settings, and better peers.

`fixed` shapes keep their lengths. In the others every length but 1 grows, all by one factor.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.linalg
import torch

import autograd_nts as nts
from autograd_nts.ops.primitives import relabel
from tests.records import normal, record

# Records whose functions have their shapes written in. Each has a case here.
REPLACED = "|".join(
    (
        *(r"conv[23_].*", r"linalg\..*", "triangular_solve", ".*pool2d.*", "interpolate", "lu"),
        *(
            "grid_sample",
            "unfold and fold",
            "group_norm",
            "nan(max|min|std)",
        ),
        *("eye", "full", "broadcast_to", "banded_solve", "nll_loss", "assign to repeated rows"),
    )
)

V, M, CUBE = normal(5), normal(3, 4), normal(2, 3, 4)


class InTorch(NamedTuple):
    """A reference that is written for PyTorch's tensors."""

    function: Callable

    def __call__(self, *arrays):
        return self.function(*map(torch.from_numpy, arrays))


def fixed(*shape):
    return lambda _: np.random.default_rng(shape).normal(size=shape)


def many(*shape):
    """A growing number of arrays of this shape."""
    return lambda random: np.random.default_rng(0).normal(size=(len(random.normal(size=2)), *shape))


def indices(random):
    return np.random.default_rng(0).permutation(len(V(random)))


def definite(random):
    x = random.normal(size=(3, 3))
    return x @ x.T / len(x) + np.eye(len(x))


def small_definite(random):
    x = many(4, 4)(random)
    return x @ x.mT + np.eye(4)


def symmetric(f):
    """PyTorch spreads the gradient of one triangle over both."""
    return lambda a: f(a + np.swapaxes(a, -1, -2))


def with_gaps(random):
    return np.where((x := M(random)) > 2, np.nan, x)


def assigned(x, places):
    y = np.zeros_like(x)
    y[places] = x
    return y


def banded(module, bands, b):
    return module.solve_banded((1, 1), bands + np.array([[0], [9], [0]], b.dtype), b)


def in_scipy(name, function, *makers):
    """`function` takes `scipy.linalg` first, ours or SciPy's."""
    ours, theirs = (partial(function, each.linalg) for each in (nts.scipy, scipy))
    return record(name, ours, *makers, reference=theirs)


def both(name, function, *makers, **options):
    """`function` takes `nn.functional` first, ours or PyTorch's."""
    ours, theirs = (lambda *x, F=each.nn.functional: function(F, *x) for each in (nts, torch))
    return record(name, ours, *makers, reference=InTorch(theirs), **options)


def resizing(mode, size, channels_last):
    def ours(x):
        x = relabel(x, layout=nts.Layout.NHWC) if channels_last else x
        return relabel(nts.nn.functional.interpolate(x, size, mode=mode), layout=nts.Layout.ANY)

    def theirs(x):
        x = x.permute(0, 3, 1, 2) if channels_last else x
        y = torch.nn.functional.interpolate(x, size, mode=mode)
        return y.permute(0, 2, 3, 1) if channels_last else y

    name = f"interpolate {mode} to {size}{', channels last' * channels_last}"
    shape = (37, 41, 16) if channels_last else (16, 37, 41)
    return record(name, ours, many(*shape), reference=InTorch(theirs))


def step(name, function, *makers, **options):
    return record(name, function, *makers, differentiable=False, **options)


def with_torch(name, function, theirs, *makers):
    """The function beside NumPy's, and its gradient beside that of PyTorch's own spelling."""
    return step(name, function, *makers), record(
        f"{name} (PyTorch)", function, *makers, reference=InTorch(theirs)
    )


def convolution(x, y):
    return torch.conv1d(x[None], y.flip(0)[None, None], padding=len(y) - 1)[0]


def middle(x):
    return np.partition(x, len(x) // 2)[len(x) // 2]


IMAGES, ROWS, SQUARE = many(16, 28, 28), many(256), normal(3, 3)
PADS = {"edge": "replicate", "reflect": "reflect", "wrap": "circular"}
EINSUMS = {
    "ij,jk,k->i": (SQUARE, SQUARE, normal(3)),
    "bi,ij,bj->b": (many(64), fixed(64, 64), many(64)),
    "ia,jb,kc,abc->ijk": (*[many(8)] * 3, fixed(8, 8, 8)),
    "ijk,ja,ka->ia": (normal(2, 2, 2), many(16), many(16)),
    "ab,bc,cd,de,ea->": (
        many(20),
        lambda r: many(20)(r).T,
        many(20),
        fixed(20, 20),
        lambda r: many(20)(r).T,
    ),
    "bij,bjk->bik": (many(4, 4), many(4, 4)),
}

CASES = [
    *with_torch("sort a vector", np.sort, lambda x: x.sort(stable=True)[0], V),
    record("sort rows", np.sort, M),
    record("sort short rows", np.sort, many(8)),
    step("argsort a vector", np.argsort, V, dtypes=("float64",)),
    step("argsort integers", np.argsort, indices),
    step("argsort short rows", np.argsort, many(8)),
    record("partition a vector", middle, V),
    step("argpartition a vector", lambda x: np.argpartition(x, len(x) // 2)[len(x) // 2], V),
    *(
        record(
            f"topk of {name}",
            lambda x: nts.topk(x, 5),
            make,
            reference=InTorch(lambda x: x.topk(5)),
        )
        for name, make in {"a vector": V, "rows": normal(3, 4), "short rows": many(32)}.items()
    ),
    *with_torch("median", np.median, lambda x: x.quantile(0.5), V),
    record("median of columns", lambda x: np.median(x, 0), M),
    record("percentile", lambda x: np.percentile(x, [5, 50, 95]), V),
    step("nanmedian", np.nanmedian, V),
    step(
        "searchsorted in a long table",
        lambda t, x: np.searchsorted(t, x),
        lambda r: np.sort(V(r)),
        V,
    ),
    step("isin", np.isin, V, V),
    step("bincount", lambda i: np.bincount(i % 1000), indices, traceable=False),
    record("interp in a long table", np.interp, V, lambda r: np.sort(V(r)), V, dtypes=("float64",)),
    *with_torch("maximum.accumulate a vector", np.maximum.accumulate, lambda x: x.cummax(0)[0], V),
    *with_torch(
        "minimum.accumulate rows",
        lambda x: np.minimum.accumulate(x, 1),
        lambda x: x.cummin(1)[0],
        M,
    ),
    *with_torch("logaddexp.accumulate", np.logaddexp.accumulate, lambda x: x.logcumsumexp(0), V),
    step("logical_or.accumulate", lambda x: np.logical_or.accumulate(x > 4), V),
    record("cumsum a vector", np.cumsum, V),
    record("cumsum columns", lambda x: np.cumsum(x, 0), M),
    record("cumprod near 1", lambda x: np.cumprod(1 + x / 1e4), V, dtypes=("float64",)),
    record("prod near 1", lambda x: np.prod(1 + x / 100, 1), M),
    *(
        record(
            f"{f.__name__} of {name}",
            lambda x, f=f, axis=axis: f(x, axis),
            make,
            differentiable=f is not np.argmax,
        )
        for f in (np.sum, np.max, np.argmax, np.var)
        for name, make, axis in [
            ("a vector", V, 0),
            ("short rows", many(3), 1),
            ("few columns", many(3), 0),
        ]
    ),
    *(
        record(f.__name__, lambda x, f=f: f(x, 1), with_gaps)
        for f in (np.nanmax, np.nanmin, np.nanstd, np.nansum)
    ),
    step("eye", lambda x: nts.eye(len(x)), M, reference=lambda x: np.eye(len(x))),
    step("full", lambda x: nts.full(len(x), x[0]), V, reference=lambda x: np.full(len(x), x[0])),
    record("broadcast_to", lambda x: np.broadcast_to(x, (len(x), len(x))), V),
    record("assign at random", assigned, V, indices),
    in_scipy("solve_triangular", lambda m, a, b: m.solve_triangular(a, b), definite, M),
    in_scipy("lu_solve", lambda m, a, b: m.lu_solve(m.lu_factor(a), b), definite, normal(3)),
    in_scipy("solve_banded", banded, lambda r: many(3)(r).T.copy(), many()),
    in_scipy("expm of small matrices", lambda m, a: m.expm(a), many(16, 16)),
    record("take at random", lambda x, i: x[i], V, indices),
    record("take columns", lambda x, i: x[:, i], normal(5, 5), indices),
    record("power of a number", lambda x: abs(x) ** 1.7, V),
    record("power to the fifth", lambda x: x**5, V),
    *(
        record(
            f"einsum {equation}", lambda *x, e=equation: np.einsum(e, *x, optimize=True), *makers
        )
        for equation, makers in EINSUMS.items()
    ),
    *(
        each
        for taps in (3, 11, 40)
        for each in with_torch(f"convolve with {taps}", np.convolve, convolution, V, fixed(taps))
    ),
    step("convolve with 300", np.convolve, V, fixed(300)),
    step("convolve equal lengths", lambda x: np.convolve(*[x[: 1 + len(x) // 200]] * 2), V),
    *(
        each
        for mode, theirs in PADS.items()
        for each in with_torch(
            f"pad {mode}",
            lambda x, mode=mode: np.pad(x, 3, mode),
            lambda x, mode=theirs: torch.nn.functional.pad(x[None], (3,) * 4, mode)[0],
            M,
        )
    ),
    *(
        record(f"pad {mode}", lambda x, mode=mode: np.pad(x, 3, mode), M)
        for mode in ("symmetric", "mean", "linear_ramp")
    ),
    *(
        record(f"linalg.{f.__name__}", symmetric(f), definite)
        for f in (
            np.linalg.inv,
            np.linalg.cholesky,
            np.linalg.slogdet,
            np.linalg.eigvalsh,
            np.linalg.pinv,
        )
    ),
    *(
        record(f"linalg.{f.__name__} of small matrices", symmetric(f), small_definite)
        for f in (np.linalg.inv, np.linalg.cholesky, np.linalg.det, np.linalg.eigvalsh)
    ),
    record("linalg.solve", np.linalg.solve, definite, normal(3)),
    record("linalg.solve of small matrices", np.linalg.solve, small_definite, many(4, 1)),
    record(
        "linalg.det", lambda a: np.linalg.det(np.eye(len(a), dtype=a.dtype) + a / len(a)), SQUARE
    ),
    record("linalg.qr", np.linalg.qr, normal(4, 3)),
    record(
        "linalg.eigh",
        lambda a: (lambda w, v: (w, v * v))(*symmetric(np.linalg.eigh)(a)),
        definite,
        dtypes=("float64",),
    ),
    record("linalg.svd", lambda a: (lambda u, _, v: u @ v)(*np.linalg.svd(a, False)), normal(4, 3)),
    record("linalg.svdvals", np.linalg.svdvals, M),
    record("linalg.norm", lambda x: np.linalg.norm(x, axis=0), M),
    record("linalg.norm of short rows", lambda x: np.linalg.norm(x, axis=1), many(3)),
    both("conv1d", lambda F, x, w: F.conv1d(x, w), many(16, 200), fixed(16, 16, 5)),
    both("conv2d", lambda F, x, w: F.conv2d(x, w, padding=1), IMAGES, fixed(16, 16, 3, 3)),
    both("conv2d, strided", lambda F, x, w: F.conv2d(x, w, stride=2), IMAGES, fixed(32, 16, 3, 3)),
    both(
        "conv2d, depthwise", lambda F, x, w: F.conv2d(x, w, groups=16), IMAGES, fixed(16, 1, 3, 3)
    ),
    both("conv3d", lambda F, x, w: F.conv3d(x, w), many(8, 10, 10, 10), fixed(8, 8, 3, 3, 3)),
    both(
        "conv_transpose2d",
        lambda F, x, w: F.conv_transpose2d(x, w, stride=2),
        many(16, 14, 14),
        fixed(16, 16, 4, 4),
    ),
    both("max_pool2d", lambda F, x: F.max_pool2d(x, 2), IMAGES),
    both("max_pool2d, overlapping", lambda F, x: F.max_pool2d(x, 3, 2, 1), IMAGES),
    both("avg_pool2d", lambda F, x: F.avg_pool2d(x, 3, 2, 1), IMAGES),
    both("adaptive_avg_pool2d", lambda F, x: F.adaptive_avg_pool2d(x, 5), IMAGES),
    both(
        "grid_sample",
        lambda F, x, at: F.grid_sample(x, at / 2, align_corners=False),
        IMAGES,
        many(28, 28, 2),
    ),
    both("unfold", lambda F, x: F.unfold(x, 3), many(4, 14, 14)),
    both("fold", lambda F, x: F.fold(x, 14, 3), many(36, 144)),
    both("pixel_shuffle", lambda F, x: F.pixel_shuffle(x, 2), IMAGES),
    *(
        resizing(mode, size, channels_last)
        for mode in ("nearest", "bilinear", "bicubic")
        for size in ((74, 82), (59, 67), (23, 29))
        for channels_last in (False, True)
    ),
    *(
        both(f"F.{name}", lambda F, x, name=name: getattr(F, name)(x), ROWS)
        for name in ("gelu", "silu", "softplus", "elu", "mish", "logsigmoid", "normalize", "glu")
    ),
    both("F.softmax", lambda F, x: F.softmax(x, -1), ROWS),
    both("F.softmax of short rows", lambda F, x: F.softmax(x, -1), many(10)),
    both("F.log_softmax", lambda F, x: F.log_softmax(x, -1), ROWS),
    both(
        "F.cross_entropy", lambda F, x, y: F.cross_entropy(x, y), ROWS, lambda r: ROWS(r).argmax(1)
    ),
    both("F.nll_loss", lambda F, x, y: F.nll_loss(x, y), ROWS, lambda r: ROWS(r).argmax(1)),
    both("F.layer_norm", lambda F, x, w: F.layer_norm(x, (256,), w, w), ROWS, fixed(256)),
    both(
        "F.batch_norm", lambda F, x, w: F.batch_norm(x, None, None, w, w, True), IMAGES, fixed(16)
    ),
    both("F.group_norm", lambda F, x, w: F.group_norm(x, 4, w, w), IMAGES, fixed(16)),
    both(
        "F.embedding",
        lambda F, i, w: F.embedding(i, w),
        lambda r: ROWS(r).argmax(1),
        fixed(256, 64),
    ),
    both(
        "F.attention",
        lambda F, *x: F.scaled_dot_product_attention(*x, is_causal=True),
        *[many(4, 128, 32)] * 3,
    ),
]
