"""LAPACK and the special functions, which kernels call by their addresses."""

from contextlib import suppress

import mpmath
import numpy as np
import pytest
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy import linalg
from numpy.testing import assert_allclose, assert_array_equal

import autograd_nts as nts
from autograd_nts.backends import cpu
from autograd_nts.ir.steps import Host, Lapack, Loop
from autograd_nts.linalg.lapack import SMALL
from autograd_nts.linalg.solving import solve_triangular
from autograd_nts.ops.elementwise import scipy_special

from ..linalg.test_values import assert_like_numpy

RANDOM = np.random.default_rng(0)
LARGE = SMALL + 3


def definite(n, *batch):
    """From either triangle, but not symmetric."""
    return RANDOM.uniform(-1, 1, (*batch, n, n)) + np.diag(n + 3.0 * np.arange(n))


@pytest.fixture
def steps_of(monkeypatch):
    def find(f, *arrays):
        found, prepare = [], cpu.prepare
        monkeypatch.setattr(cpu, "prepare", lambda x: found.append(x.steps) or prepare(x))
        nts.jit(f)(*arrays)
        return found[-1]

    return find


def test_a_step_with_every_factorisation_never_returns_to_python(steps_of):
    def f(a):
        single = linalg.solve(a, a), linalg.inv(a), linalg.cholesky(a), linalg.pinv(a)
        several = *linalg.slogdet(a), *linalg.eigh(a), *linalg.svd(a), *linalg.qr(a)
        return sum(scipy.special.j0(x).sum() for x in (*single, *several))

    steps = steps_of(lambda a: (nts.grad(f)(a), linalg.det(a), linalg.eig(a)), definite(3))
    assert not [step for step in steps if isinstance(step, Host)]


def test_a_likelihood_and_its_gradient_factor_the_matrix_once(steps_of):
    def surprise(a, y):
        return y @ linalg.solve(a, y) + linalg.slogdet(a).logabsdet

    a, y = definite(LARGE), RANDOM.normal(size=LARGE)
    steps = steps_of(nts.value_and_grad(surprise), a, y)
    assert [step.name for step in steps if isinstance(step, Lapack)].count("dgetrf") == 1
    expected = linalg.inv(a).T - np.outer(linalg.solve(a.T, y), linalg.solve(a, y))
    assert_allclose(nts.jit(nts.grad(surprise))(a, y).numpy(), expected, atol=1e-14)


@settings(max_examples=15)
@given(*[st.sampled_from([0, 1, 2, 5, LARGE])] * 2, st.sampled_from([(), (1,), (2,)]))
def test_factorisations_of_any_shape(rows, columns, batch):
    a = RANDOM.normal(size=(*batch, rows, columns))
    for f in (linalg.qr, lambda a: linalg.qr(a, "complete"), linalg.svdvals, linalg.pinv):
        assert_like_numpy(f, a, tolerance=1e-9)
    for full in (False, True):
        (u, s, vh), expected = linalg.svd(nts.tensor(a), full), linalg.svd(a, full)
        assert (u.shape, vh.shape) == (expected.U.shape, expected.Vh.shape)
        u, s, vh, k = u.numpy(), s.numpy(), vh.numpy(), min(rows, columns)
        assert_allclose(u[..., :k] * s[..., None, :] @ vh[..., :k, :], a, atol=1e-12)
        assert all(np.allclose(x @ x.mT, np.eye(x.shape[-2])) for x in (u.mT, vh))


BATCHES = st.sampled_from([((), ()), ((2,), ()), ((), (2,)), ((2, 1), (3,)), ((1, 1), (1,))])


@settings(max_examples=40)
@given(st.sampled_from([1, 3, LARGE]), st.sampled_from([1, 4]), BATCHES, *[st.booleans()] * 3)
def test_systems_however_their_operands_lie(n, columns, batches, lower, turn_a, turn_b):
    a, b = definite(n, *batches[0]), RANDOM.normal(size=(*batches[1], n, columns))
    given = [nts.tensor(x.mT if turn else x) for x, turn in ((a, turn_a), (b, turn_b))]

    @nts.jit
    def solutions(a, b):
        a, b = a.mT if turn_a else a, b.mT if turn_b else b
        return solve_triangular(a, b, lower=lower), linalg.solve(a, b), linalg.solve(a.mT, b)

    matrices = np.tril(a) if lower else np.triu(a), a, a.mT
    for found, matrix in zip(solutions(*given), matrices, strict=True):
        assert_allclose(found.numpy(), linalg.solve(matrix, b), atol=1e-13, strict=True)
    assert_array_equal(given[0].numpy(), a.mT if turn_a else a)
    assert_array_equal(given[1].numpy(), b.mT if turn_b else b)


@pytest.mark.parametrize("n", [2, LARGE])
def test_one_singular_matrix_in_a_batch(n):
    a = definite(n, 3)
    a[1, -1] = 0
    for f in (linalg.inv, lambda a: solve_triangular(a, a, lower=True), linalg.cholesky):
        with pytest.raises(linalg.LinAlgError, match=r"Singular|not positive definite"):
            f(nts.tensor(a))
    assert_like_numpy(linalg.slogdet, a)
    slope = nts.grad(lambda a: linalg.slogdet(a).logabsdet.sum())(a).numpy()
    assert np.isnan(slope[1]).all()
    assert_allclose(slope[::2], linalg.inv(a[::2]).mT)


@pytest.mark.parametrize("f", [linalg.inv, linalg.det, linalg.slogdet, linalg.qr])
def test_nan_spreads_as_in_numpy(f):
    a = definite(3, 2)
    a[0, 1, 1] = np.nan
    with np.errstate(all="ignore"):
        assert_like_numpy(f, a)


def test_a_matrix_past_lapacks_sizes_is_refused():
    with pytest.raises(linalg.LinAlgError, match="too large"):
        nts.jit(lambda x: linalg.svd(np.broadcast_to(x, (30_000, 30_000))).U[0, 0])(1.0)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", scipy_special.__all__)
def test_special_functions_give_scipys_numbers(name):
    f = getattr(scipy.special, name)
    edges = [-np.inf, -200, -2, -0.5, -0.0, 0, 1e-300, 0.3, 1, 2.5, 40, 800, np.inf, np.nan]
    arrays = np.meshgrid(*[edges] * f.nin)
    assert_allclose(f(*map(nts.tensor, arrays)).numpy(), f(*arrays), 1e-14)


def test_special_functions_fuse_and_share_the_threads(steps_of):
    def f(x):
        return np.exp(-x) * scipy.special.jv(1.5, x) + scipy.special.erfcx(x)

    x = RANDOM.uniform(0, 5, 5001)
    assert [type(step) for step in steps_of(f, x)] == [Loop]
    assert_allclose(nts.jit(f)(x).numpy(), f(x), 1e-13)


def test_an_exception_in_a_special_function_comes_out_as_itself():
    """SciPy's version decides whether its error state reaches the C function."""
    with scipy.special.errstate(domain="raise"), suppress(scipy.special.SpecialFunctionError):
        assert np.isnan(scipy.special.erfinv(nts.tensor(2.0)).item())
    assert np.isnan(scipy.special.erfinv(nts.tensor(2.0)).item())


@pytest.mark.parametrize("order", [1, 2])
def test_the_slopes_of_erfcx_keep_their_digits(order):
    points, f = [-3, 0, 1, 7.9, 8.1, 300, 1e9], nts.erfcx
    for _ in range(order):
        f = nts.grad(f)
    with mpmath.workdps(100):
        exact = [
            mpmath.diff(lambda x: mpmath.exp(x * x) * mpmath.erfc(x), x, order) for x in points
        ]
    assert_allclose([f(float(x)).item() for x in points], np.array(exact, float), 1e-10)
