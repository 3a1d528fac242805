import numpy as np
import pytest

import autograd_nts as nts
from autograd_nts import Layout

from ..records.images import convolve

RANDOM = np.random.default_rng(0)
X, W = RANDOM.normal(size=(2, 11, 6, 5)), RANDOM.normal(size=(3, 11, 2, 2))
layouts = pytest.mark.parametrize("layout", [Layout.NCHW, Layout.NHWC, Layout.MKLDNN], ids=str)


def stored(array, layout):
    return array.transpose(0, 2, 3, 1) if layout == Layout.NHWC else array


@layouts
def test_elementwise_operators_and_gradients_keep_the_layout(layout, run):
    x = nts.tensor(stored(X, layout), layout=str(layout).lower())
    y, dx = run(lambda x: (np.exp(x) + 1, nts.grad(lambda x: np.sum(x[0] ** 2))(x)))(x)
    assert y.layout == dx.layout == layout
    np.testing.assert_allclose(y.numpy(), stored(np.exp(X) + 1, layout))
    np.testing.assert_allclose(dx.numpy(), stored(np.stack([2 * X[0], 0 * X[1]]), layout))


@layouts
def test_convolution_selects_its_kernel_by_layout(layout, run):
    x, seen = nts.tensor(X).to_layout(layout), []

    def noting(original, *args, **attrs):
        seen.append(original)
        return original(*args, **attrs)

    own = nts.kernels.select("conv2d", layout=layout, dtype="float64")
    assert own is not nts.kernels.select("conv2d", dtype="float64")
    with nts.kernels.override("conv2d", noting):
        y = run(nts.conv2d)(x, W)
    assert seen == [own]
    assert y.layout == layout
    np.testing.assert_allclose(y.numpy(), stored(convolve(X, W), layout))


def test_spare_lanes_of_a_blocked_tensor_stay_zero():
    blocks = (nts.tensor(X).to_layout("mkldnn") + 1)._value.data.reshape(2, 2, 6, 5, 8)
    np.testing.assert_array_equal(blocks[:, 0], (X[:, :8] + 1).transpose(0, 2, 3, 1))
    assert not blocks[:, 1, :, :, 3:].any()


def test_mixed_layouts_are_right_or_refused(run):
    cube = RANDOM.normal(size=(3, 3, 3, 3))
    planar, last, blocked = (nts.tensor(cube).to_layout(x) for x in ("nchw", "nhwc", "mkldnn"))
    np.testing.assert_allclose(run(nts.add)(planar, blocked).numpy(), 2 * cube)
    np.testing.assert_allclose(run(nts.conv2d)(planar, last).numpy(), convolve(cube, cube))
    for f, first in ((nts.add, planar), (nts.conv2d, cube)):
        with pytest.raises(ValueError, match="to_layout"):
            run(f)(first, last)


def test_a_tie_shares_the_gradient_of_a_pool(run):
    found = run(nts.grad(lambda x: nts.max_pool2d(x, 2).sum()))(np.ones((1, 1, 2, 5)))
    assert found.tolist() == [[[[0.25, 0.25, 0.25, 0.25, 0]] * 2]]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: nts.conv2d(X[0], W), "4 axes"),
        (lambda: nts.conv2d(X, W[:, :4]), "11 channels"),
        (lambda: nts.conv2d(X, W, np.ones(2)), "bias"),
        (lambda: nts.conv2d(X, W, stride=0), "at least 1"),
        (lambda: nts.conv2d(X, W, dilation=9), "does not fit"),
        (lambda: nts.conv2d(X, W, padding=-1), "negative"),
        (lambda: nts.max_pool2d(X, 2, padding=2), "half"),
        (lambda: nts.tensor(X[0], layout="NHWC"), "4 axes"),
    ],
)
def test_bad_settings_are_named(call, words):
    with pytest.raises(ValueError, match=rf"(?s){words}.*test_layouts\.py"):
        call()
