"""Derivatives where the textbook's formulas divide by zero."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy import linalg
from numpy.testing import assert_allclose
from scipy.linalg import expm_frechet

import autograd_nts as nts

RANDOM = np.random.default_rng(1)
TALL, WEIGHTS = RANDOM.normal(size=(5, 3)), RANDOM.normal(size=(3, 3))
TURN = linalg.qr(RANDOM.normal(size=(3, 3))).Q


def with_spectrum(*values):
    return TURN @ np.diag(values) @ TURN.T


def both_gradients(f, x):
    return [nts.jacobian(f, mode=mode)(x).numpy() for mode in ("reverse", "forward")]


def leibniz(a):
    signs = {order: round(linalg.det(np.eye(3)[list(order)])) for order in permutations(range(3))}
    return sum(sign * a[0, i] * a[1, j] * a[2, k] for (i, j, k), sign in signs.items())


@given(arrays(float, (2, 3, 3), elements=st.integers(-1, 2)), st.integers(0, 3))
def test_det_has_the_derivatives_of_its_polynomial_at_every_rank(factors, rank):
    a = factors[0, :, :rank] @ factors[1, :rank]
    for ours, exact in DETERMINANT_DERIVATIVES:
        assert_allclose(ours(a).numpy(), exact(a).numpy(), atol=1e-10)


def derivatives(f):
    for direction in (WEIGHTS, TURN, TALL[:3], TALL[2:]):
        yield nts.jit(gradient := nts.grad(f))
        f = lambda a, gradient=gradient, direction=direction: np.sum(gradient(a) * direction)  # noqa: E731


DETERMINANT_DERIVATIVES = [*zip(derivatives(linalg.det), derivatives(leibniz), strict=True)]


def test_the_gradient_of_det_outlives_the_underflow_of_det():
    found = nts.grad(linalg.det)(np.diag([1e-200, 1e-200, 1]))
    assert_allclose(found.numpy(), np.diag([1e-200, 1e-200, 0]))


def test_slogdet_of_a_singular_matrix_has_no_gradient_unless_it_is_unused():
    batch = np.stack([np.zeros((2, 2)), 2 * np.eye(2)])
    assert np.isnan(nts.grad(lambda a: linalg.slogdet(a)[1][0])(batch).numpy()[0]).all()
    assert_allclose(nts.grad(lambda a: linalg.slogdet(a)[1][1])(batch).numpy(), batch / 4)


@pytest.mark.parametrize("ord", [3, 0.5, np.inf, "nuc", 2.0])
def test_norms_have_slope_zero_at_zero(ord):
    zeros = np.zeros((2, 2) if ord in ("nuc", 2) else 3)
    for gradient in both_gradients(lambda x: linalg.norm(x, ord), zeros):
        assert_allclose(gradient, zeros)


@pytest.mark.parametrize("ord", [1, np.inf])
def test_the_square_of_any_norm_has_no_kink(ord):
    hessian = nts.hessian(lambda x: linalg.norm(x, ord) ** 2)(np.zeros(3))
    assert_allclose(hessian.numpy(), 2 * np.eye(3))
    assert nts.gradcheck(lambda x: linalg.norm(x, ord) ** 2, TALL[0])


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_norms_neither_overflow_nor_underflow(scale):
    value, gradient = nts.value_and_grad(linalg.norm)(np.array([3, 4]) * scale)
    assert_allclose([value.item() / scale, *gradient.tolist()], [5, 0.6, 0.8])


def null_projector(basis):
    return basis[:, 3:] @ basis[:, 3:].T


@pytest.mark.parametrize(
    "f",
    [
        lambda a: linalg.qr(a.T),
        lambda a: linalg.qr(a[:4], "complete"),
        lambda a: linalg.svd(a[:4].T),
        lambda a: linalg.svd(a).U[:, :3],
        lambda a: linalg.pinv(a[:, :2].T),
        lambda a: linalg.pinv(a[:, :2] @ a[:2], rtol=None),
        lambda a: linalg.pinv(a, 1.01 / linalg.cond(TALL)),
        lambda a: linalg.norm(a, 3, 0),
    ],
)
def test_other_shapes_and_options_match_finite_differences(f):
    assert nts.gradcheck(f, TALL, order=1)


def assert_right_gradient(f, x):
    steps = 1e-6 * np.eye(x.size).reshape(-1, *x.shape)
    expected = np.reshape([(f(x + step) - f(x - step)) / 2e-6 for step in steps], x.shape)
    assert_allclose(nts.grad(f)(x).numpy(), expected, atol=1e-7)
    forward = nts.jacobian(f, mode="forward")(x).numpy()
    assert_allclose(np.where(np.isnan(forward), expected, forward), expected, atol=1e-7)
    return forward


@pytest.mark.parametrize("basis", [lambda a: linalg.svd(a).U, lambda a: linalg.qr(a, "complete").Q])
def test_a_null_space_has_a_gradient_though_its_basis_has_none(basis):
    assert_right_gradient(lambda a: null_projector(basis(a))[0, 1], TALL)
    assert np.isnan(nts.grad(lambda a: basis(a)[0, 4])(TALL).numpy()).all()


def leading_term(a):
    w, v = linalg.eigh(a)
    return w[-1] * v[:, -1] @ WEIGHTS @ v[:, -1]


def leading_singular_term(a):
    u, s, vh = linalg.svd(a, full_matrices=False)
    return s[0] * u[:3, 0] @ WEIGHTS @ vh[0]


@pytest.mark.parametrize(
    ("f", "a"),
    [
        (lambda a: np.sum(np.exp(linalg.eigh(a).eigenvalues)), np.eye(3)),
        (lambda a: np.sum(linalg.eigvalsh(a) ** 3), with_spectrum(1, 1, 4)),
        (lambda a: linalg.norm(a, "nuc"), TURN),
        (leading_term, with_spectrum(0, 0, 4)),
        (leading_term, np.diag([1.0, 1, 4])),
        (leading_singular_term, np.outer(TALL[:, 0], TALL[0])),
    ],
)
def test_ties_that_do_not_matter_leave_both_modes_right(f, a):
    assert np.isfinite(assert_right_gradient(f, a)).all()


def test_functions_of_a_tied_subspace_have_the_right_gradient():
    def projection(a):
        v = linalg.eigh(a).eigenvectors[:, :2]
        return np.sum(WEIGHTS * (v @ v.T))

    def nearest_rotation(a):
        u, _, vh = linalg.svd(a)
        return np.sum(WEIGHTS * (u @ vh))

    assert_right_gradient(projection, with_spectrum(1, 1, 4))
    assert_right_gradient(nearest_rotation, TURN)


@pytest.mark.parametrize("spectrum", [(1, 1, 1), (0, 0, 2), (1, 1 + 1e-15, 3), (1, 1 + 1e-6, 3)])
def test_a_matrix_function_is_right_or_nan(spectrum):
    def exponential(a):
        w, v = linalg.eigh((a + a.T) / 2)
        return np.sum(WEIGHTS * ((v * np.exp(w)) @ v.T))

    a = with_spectrum(*spectrum)
    expected = expm_frechet(a, (WEIGHTS + WEIGHTS.T) / 2, compute_expm=False)
    for found in both_gradients(exponential, a):
        assert np.isnan(found).any() == (spectrum[1] - spectrum[0] < 1e-12)
        assert (np.isnan(found) | np.isclose(found, expected)).all()


@pytest.mark.parametrize("values", [linalg.eigvalsh, linalg.svdvals])
def test_a_hessian_at_a_tie_is_nan_rather_than_a_wrong_zero(values):
    gradient = nts.grad(lambda a: np.sum((values(a) - 1) ** 2))
    for mode in ("forward", "reverse"):
        assert np.isnan(nts.jacobian(gradient, mode=mode)(np.eye(2)).numpy()[1, 0, 1, 0])


@pytest.mark.parametrize("f", [linalg.cholesky, linalg.eigvalsh])
def test_the_triangle_that_is_not_read_has_no_effect(f):
    a = with_spectrum(1, 2, 3)
    gradient = nts.grad(lambda a: np.sum(f(a) ** 3))
    found = gradient(np.where(np.tri(3), a, np.nan)).numpy()
    assert_allclose(found, np.tril(gradient(a).numpy()))
