import numpy as np
import pytest

import autograd_nts as nts

from ..sweeps import sampled
from .helpers import assert_same, listed, normal

Z = normal(2, 3, 4)
ALONG_ONE = [(), (7, 0, "ortho"), (3, -1, "forward")]
ALONG_SEVERAL = [(), ((5, 3), (2, 0), "ortho"), (None, (1, 1), "forward"), ((-1, -1), (0, 1))]
CASES = [
    *((f, x) for f in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft") for x in ALONG_ONE),
    *((f + n, x) for f in ("fft", "ifft", "rfft", "irfft") for n in "2n" for x in ALONG_SEVERAL),
    *((f, x) for f in ("fftshift", "ifftshift") for x in [(), (1,)]),
]


def operand(name):
    return Z.real if name.startswith(("rfft", "ihfft")) else Z


def test_every_function_of_numpys_is_there():
    assert sorted(nts.fft.__all__) == sorted(np.fft.__all__)


@pytest.mark.parametrize(("name", "args"), CASES, ids=str)
def test_values_are_numpys(name, args):
    f, x = getattr(np.fft, name), operand(name)
    assert_same(f(nts.tensor(x), *args), f(x, *args))


@pytest.mark.parametrize(("name", "args"), sampled(CASES, 4), ids=str)
def test_gradients_are_the_adjoints(name, args):
    def f(x):
        return getattr(np.fft, name)(x, *args)

    x = operand(name)
    weights = normal(*f(x).shape, seed=1)
    units = np.eye(x.size).reshape(-1, *x.shape)
    expected = sum(
        part * np.array([np.vdot(weights, f(part * unit)).real for unit in units])
        for part in (1, 1j)[: 1 + np.iscomplexobj(x)]
    )
    gradient = nts.jit(nts.vmap(nts.grad(lambda x: np.vdot(weights, f(x)).real)))
    assert_same(gradient(x[None]), expected.reshape(1, *x.shape))


def test_a_large_batch_is_taken_in_parts():
    z = normal(5, 7, 64, 64)
    assert_same(
        np.fft.irfft2(np.fft.rfft2(nts.tensor(z.real)) * 1j),
        np.fft.irfft2(np.fft.rfft2(z.real) * 1j),
    )
    assert_same(np.fft.fftn(nts.tensor(z), axes=(3, 1)), np.fft.fftn(z, axes=(3, 1)))


def test_dtypes_are_numpys():
    for dtype in ("?", "i2", "f4", "c8"):
        x = np.ones(4, dtype)
        for f in (np.fft.fft, np.fft.irfft):
            assert_same(f(nts.tensor(x)), f(x), 1e-6)


def test_frequencies_and_empty_batches():
    assert_same(nts.fft.fftfreq(5, 0.1), np.fft.fftfreq(5, 0.1))
    assert_same(nts.grad(lambda d: nts.fft.rfftfreq(4, d).sum())(0.5), -0.75 / 0.25)
    assert np.fft.rfft(nts.zeros((0, 4))).shape == (0, 3)
    assert_same(np.fft.fft(nts.zeros(0), 2), np.zeros(2, complex))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda z: np.fft.rfft(z), "must be real"),
        (lambda z: np.fft.fft(z, 0), "at least 1 point"),
        (lambda z: np.fft.irfft(z[..., :1]), "at least 1 point"),
        (lambda z: np.fft.fft(z, norm="unit"), "norm must be"),
        (lambda z: np.fft.fftn(z, (2, 2), (0,)), "differ in length"),
        (lambda z: np.fft.fft2(z[0, 0]), "out of range"),
    ],
)
def test_faults_name_their_cause(call, message):
    with pytest.raises((TypeError, ValueError), match=f"(?s){message}.*test_fft"):
        call(nts.tensor(Z))


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_every_kind_of_length_along_rows_and_columns(dtype):
    """Kernels take small factors, and pocketfft the rest. Blocks of lines end anywhere."""

    def f(z):
        spectra = [np.fft.fft(z), np.fft.ifft(z, axis=0), np.fft.rfft(z.real), np.fft.fft2(z.real)]
        return spectra, [np.fft.irfft(z, z.shape[n], n, "ortho") for n in range(2)]

    shapes = [(840, 1), (33, 64), (3, 1680), (1, 6), (4100, 2), (49, 50), (16, 17), (256, 96)]
    for shape in sampled(shapes, 2) + shapes[1:2]:
        z = normal(*shape).astype(np.promote_types(dtype, "c8"))
        for found, expected in zip(listed(nts.jit(f)(z)), listed(f(z)), strict=True):
            assert found.dtype == expected.dtype
            assert abs(found - expected).max() < 8 * np.finfo(dtype).eps * abs(expected).max()
