"""Complex operands give SciPy's values, or are refused: no imaginary part is dropped."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_nts as nts

from ..sweeps import EVERYTHING, sampled
from .helpers import check_value, normal, ours

A, B = (normal(3, 3) + 1j * normal(3, 3) + 6 * np.eye(3) for _ in range(2))
Z = A[0]


def hermitian(a):
    return a + a.conj().T


def evolved(m, a, **options):
    found = m.solve_ivp(lambda t, y: 0.1j * a @ y, (0, 1), Z, t_eval=[0.5, 1], rtol=1e-9, **options)
    return found.y


TAKEN = {
    "expm": ("linalg", lambda m, a: m.expm(a / 2)),
    "solve": ("linalg", lambda m, a: [m.solve(a, Z, assume_a=x) for x in ("gen", "sym")]),
    "hermitian": (
        "linalg",
        lambda m, a: [m.solve(hermitian(a), Z, assume_a=x) for x in ("her", "pos")],
    ),
    "triangular": ("linalg", lambda m, a: [m.solve_triangular(a, Z, x) for x in "NTC"]),
    "lu_solve": (
        "linalg",
        lambda m, a: [m.lu_solve((a, np.array([2, 2, 2])), Z, x) for x in (0, 1, 2)],
    ),
    "eigh": (
        "linalg",
        lambda m, a: [abs(x) for x in m.eigh(hermitian(a), hermitian(B), lower=False)],
    ),
    "eig": ("linalg", lambda m, a: (np.sort(m.eigvals(a.imag).imag), abs(m.eig(a)[1]).sum())),
    "lstsq": ("linalg", lambda m, a: m.lstsq(a[:, :2], Z)),
    "toeplitz": ("linalg", lambda m, a: (m.toeplitz(a[0]), m.block_diag(a, 1))),
    "correlate": (
        "signal",
        lambda m, a: [m.correlate(a, B[:2], "same", x) for x in ("direct", "fft")],
    ),
    "lfilter": ("signal", lambda m, a: m.lfilter(a[0], a[1], a)),
    "gaussian_filter": ("ndimage", lambda m, a: m.gaussian_filter(a, 0.7)),
    "minimize": (
        "optimize",
        lambda m, a: m.minimize(lambda x: (abs(a @ x - Z) ** 2).sum(), Z.real, tol=1e-12).x,
    ),
    "simpson": ("integrate", lambda m, a: m.simpson(a)),
    "solve_ivp": ("integrate", lambda m, a: evolved(m, a, atol=np.full(3, 1e-9))),
}
REFUSED = {
    "lu_factor": ("linalg", lambda m, a: m.lu_factor(a)),
    "solve_banded": ("linalg", lambda m, a: m.solve_banded((1, 1), B.real, a)),
    "sqrtm": ("linalg", lambda m, a: m.sqrtm(a)),
    "lyapunov": ("linalg", lambda m, a: m.solve_discrete_lyapunov(a, a)),
    "a real start": ("integrate", lambda m, a: m.solve_ivp(lambda t, y: a @ y, (0, 1), Z.real)),
    "quad": ("integrate", lambda m, a: m.quad(lambda x: np.exp(1j * x), 0, 1)),
    "root": ("optimize", lambda m, a: m.root(lambda x: [x[0] - a[0, 0]], 0)),
    "spline": ("interpolate", lambda m, a: m.CubicSpline([0, 1, 2], a)),
    "cdist": ("spatial.distance", lambda m, a: m.cdist(a, a)),
    "spsolve": (
        "sparse.linalg",
        lambda m, a: m.spsolve(nts.sparse_coo([[0], [0]], [1.0], (1, 1)), a[:1]),
    ),
}


@pytest.mark.parametrize("name", sampled(TAKEN, 5, 1))
def test_values(name):
    check_value(*TAKEN[name], [A], 1e-6)


@pytest.mark.parametrize("name", TAKEN if EVERYTHING else ["toeplitz"])
def test_gradients(name):
    def loss(a):
        found = ours(*TAKEN[name])(a)
        return sum(np.sin(abs(x + 1.0)).sum() for x in found)

    slope = (loss(nts.asarray(A + 1e-5 * B)) - loss(nts.asarray(A - 1e-5 * B))) / 2e-5
    assert_allclose((nts.jit(nts.grad(loss))(A).conj() * B).real.sum(), slope, 1e-4)


@pytest.mark.parametrize("name", REFUSED)
def test_refusals(name):
    with pytest.raises(TypeError, match=r"complex numbers|real numbers"):
        ours(*REFUSED[name])(nts.asarray(A))
