"""Values on and around the branch cuts against NumPy, and gradients against PyTorch."""

import numpy as np
import pytest

import autograd_nts as nts

from ..sweeps import sampled
from .helpers import assert_same, normal

CUT = ["sqrt", "log", "log10", "arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh"]
WHOLE = ["exp", "exp2", "expm1", "log1p", "log2", "sin", "cos", "tan", "sinh", "cosh", "tanh"]
WHOLE += ["abs", "angle", "sign", "reciprocal", "square", "sinc"]


def grid(dtype, *sizes):
    parts = np.array([*sizes, *np.negative(sizes)], np.finfo(dtype).dtype)
    z = np.empty((len(parts),) * 2, dtype)
    z.real, z.imag = parts[:, None], parts
    return z[z != 0]


def assert_near(found, expected, roundings=32):
    """Each part, to the precision of the whole number."""
    found, limits = found.numpy(), np.finfo(expected.dtype)
    assert found.dtype == expected.dtype
    finite = np.isfinite(expected)
    error = abs(found[finite] - expected[finite])
    assert (error <= roundings * limits.eps * abs(expected[finite]) + limits.tiny).all()
    assert not np.isfinite(found[~finite]).any()


@pytest.mark.parametrize("name", CUT + sampled(WHOLE, 4))
def test_values_on_both_sides_of_every_cut(name):
    f = getattr(np, name)
    for dtype in sampled(["c16", "c8"], 2):
        top = np.finfo(dtype).max
        z = grid(dtype, 0.0, 0.3, 1, 2.5, 30, *[1e-30, 1e-8, 1e8, top] * (name in CUT))
        with np.errstate(all="ignore"):
            assert_near(f(nts.tensor(z)), f(z), 32 if name in CUT else 512)


@pytest.mark.parametrize("name", sampled(CUT + WHOLE, 3))
def test_gradients_are_pytorchs(name):
    import torch

    z, weights = normal(6), normal(6, seed=1)
    theirs = torch.tensor(z, requires_grad=True)
    (
        getattr(torch, name.replace("sign", "sgn"))(theirs) * torch.tensor(weights)
    ).real.sum().backward()
    found = nts.jit(nts.grad(lambda z: (getattr(np, name)(z) * weights).real.sum()))(z)
    assert_same(found, theirs.grad.numpy())


@pytest.mark.parametrize("name", sampled(CUT, 2))
def test_the_slope_on_a_cut_is_that_of_the_side(name):
    f, z = getattr(np, name), grid("c16", 0.0, 2.0)
    along = np.where(z.imag == 0, 1e-6, 1e-6j)
    above, below = z.copy(), z.copy()
    for moved, sign in ((above, 1), (below, -1)):  # adding would lose the signs of the zeros
        moved.real[z.imag == 0] += sign * 1e-6
        moved.imag[z.imag != 0] += sign * 1e-6
    _, slope = nts.jit(lambda z: nts.jvp(f, (z,), (np.ones_like(z),)))(z)
    assert_same(slope, (f(above) - f(below)) / (2 * along), 1e-7)


def test_arithmetic_leaves_zeros_on_numpys_side_of_a_cut():
    def f(z):
        return [np.sqrt(each) for each in (1 - z, -1 * z, -z, z.conj() - 9, z / -2, z + -9.0)]

    z = np.array([4, complex(4, -0.0)])
    assert_same(nts.jit(f)(z), f(z))


def test_division_and_powers():
    z, w = grid("c16", 1e-200, 0.5, 1e200)[:, None], grid("c16", 0.0, 3.0, 1e200)
    with np.errstate(all="ignore"):
        assert_near(nts.tensor(z) / w, z / w)
    z, w = np.append(normal(4), [0, -2])[:, None], np.append(normal(3) + 4, [0, 2, 0.5])
    assert_same(nts.tensor(z) ** w, z**w)
    assert [(nts.tensor(2j) ** n).item() for n in (0, 6, -3)] == [1, -64, 0.125j]
    assert nts.grad(lambda z: (z**-5).real)(1j) == 5


def test_the_square_of_a_size_is_smooth_at_zero_and_a_square_is_no_size():
    z = np.array([0, 1 + 2j])
    for f in (lambda z: (abs(z) ** 2).sum(), lambda z: np.linalg.norm(z) ** 2):
        assert_same(nts.hvp(f, z * 0, z + 1j), 2 * (z + 1j))
    assert_same(nts.grad(lambda z: abs(z).sum())(z), z / 5**0.5)
    assert not np.isfinite(nts.grad(lambda z: np.sqrt(z * z).real)(0j).item())
