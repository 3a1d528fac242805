import numpy as np
import pytest
from numpy import linalg

import autograd_nts as nts

from ..sweeps import EVERYTHING, sampled
from .helpers import assert_same, normal, slopes

SQUARE, TALL, WIDE = normal(3, 3) + np.diag([3, 7, 12]), normal(4, 3), normal(3, 9)


def projector(v):
    return v @ v.conj().T


CASES = {
    "solve": (linalg.solve, SQUARE, normal(2, 3, 2)),
    "solve, real matrix": (linalg.solve, SQUARE.real, normal(3)),
    "inv": (linalg.inv, SQUARE),
    "det": (linalg.det, SQUARE),
    "det, singular": (linalg.det, np.outer(normal(3), normal(3)) + np.diag([1, 0, 0])),
    "slogdet": (linalg.slogdet, SQUARE),
    "cholesky": (lambda a: linalg.cholesky(a, upper=True), SQUARE),
    "qr": (linalg.qr, TALL),
    "qr, wide": (linalg.qr, WIDE),
    "qr, complete": (lambda a: projector(linalg.qr(a, "complete").Q[:, 3:]), TALL),
    "eig": (linalg.eig, SQUARE),
    "eigh": (linalg.eigh, SQUARE),
    "eigh, upper": (lambda a: linalg.eigh(a, "U"), SQUARE),
    "eigh, diagonal": (lambda a: projector(linalg.eigh(a)[1][:, :2]), np.diag([3, 1, 2 + 0j])),
    "eigvalsh": (linalg.eigvalsh, SQUARE),
    "svd": (lambda a: linalg.svd(a, False), TALL),
    "svd, wide": (lambda a: linalg.svd(a, False), WIDE),
    "svdvals": (lambda a: linalg.svd(a, compute_uv=False, hermitian=True), SQUARE),
    "pinv": (linalg.pinv, WIDE),
    "lstsq": (lambda a, b: linalg.lstsq(a, b)[:2], TALL, normal(4)),
    "norm": (lambda a: [linalg.norm(a), linalg.norm(a, 3, 0), linalg.norm(a, "nuc")], TALL),
}


@pytest.mark.parametrize("name", sampled([*CASES], 2))
def test_values_and_gradients(name):
    """`gradcheck` compares the value with NumPy's too."""
    thorough = EVERYTHING and "complete" not in name  # extra columns have only a first gradient
    assert nts.gradcheck(*CASES[name], order=1 + thorough, forward=thorough)


def test_second_derivatives_follow_the_phases():
    assert nts.gradcheck(nts.jit(lambda a: linalg.eigh(a)[1]), SQUARE, forward=EVERYTHING)


def test_a_vector_that_is_tiny_at_home_is_real_at_its_largest_element():
    a = np.diag([1.0, 2, 3]) + 1e-7 * normal(3, 3)
    w, v = (x.numpy() for x in linalg.eigh(nts.tensor(a)))
    assert not np.diagonal(v).imag.any()
    assert_same(np.tril(v * w @ v.conj().T, -1), np.tril(a, -1))

    def phase(a):
        v = linalg.eigh(nts.asarray(a))[1]
        return (v * np.sign(v.real.diagonal()) * TALL[:3]).imag[:, 1:].sum()

    assert_same(nts.grad(phase)(a), slopes(lambda a: phase(a).item(), a, 1e-8), 1e-5)


def test_single_precision_batches_and_faults():
    a = np.stack([SQUARE, SQUARE * np.nan]).astype("c8")
    w, v = nts.vmap(linalg.eigh)(a)
    assert (w.dtype, v.dtype) == (np.float32, np.complex64) and np.isnan(w.numpy()[1]).all()
    assert_same(w[0], linalg.eigvalsh(a[0]), 1e-6)
    with pytest.raises(linalg.LinAlgError, match="Singular"):
        linalg.inv(nts.zeros((2, 2), complex))
    with pytest.raises(linalg.LinAlgError, match="square"):
        linalg.eig(nts.tensor(TALL))


def test_a_real_matrix_with_complex_eigenvalues_needs_a_cast():
    def frequency(a):
        return linalg.eigvals(a.astype(complex)).imag.max()

    a = np.array([[0.0, 4], [-1, 0]])
    with pytest.raises(linalg.LinAlgError, match=r"astype\(complex\)"):
        linalg.eig(nts.tensor(a))
    assert_same(nts.grad(frequency)(a), np.array([[0, 0.25], [-1, 0]]))
