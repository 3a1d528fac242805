"""The functions of `nts.scipy.special` that are no ufuncs, and derivatives at the ends."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special as theirs

import autograd_nts as nts
from autograd_nts.scipy import special

from ..sweeps import sampled

INF, NAN = np.inf, np.nan
A = np.array([[1e3, -2, 0.5], [-INF, -INF, -INF], [-800, -801, -INF]])
B = np.array([0, -1, 2.5])
EDGES = np.array([-INF, -20.5, -3, -1, -0.3, 0, 1e-9, 0.5, 1, 2, 7.25, 200, INF, NAN])
CALLS = {
    "logsumexp": lambda S, t: S.logsumexp(t(A), 1, keepdims=True),
    "weights": lambda S, t: S.logsumexp(t(A[:2]), 1, B),
    "sign": lambda S, t: S.logsumexp(t(A[::2]), 1, t(B), return_sign=True),
    "softmax": lambda S, t: [S.softmax(t(A[::2] / 100)), S.softmax(t(A[::2]), 1)],
    "log_softmax": lambda S, t: S.log_softmax(t(A[::2])),
    "multigammaln": lambda S, t: S.multigammaln(t([1.5, 3, 1e4]), 3),
    "polygamma": lambda S, t: S.polygamma([0, 1, 4], t([[0.5], [30]])),
    "factorial": lambda S, t: S.factorial(t(EDGES[1:-2])),
    "comb": lambda S, t: S.comb(t(EDGES[1:-2]), [[0], [2], [2.5]]),
    "perm": lambda S, t: S.perm(t(EDGES[1:-2]), [[0], [2]]),
    "zeta": lambda S, t: S.zeta(t(EDGES)),
    "Hurwitz": lambda S, t: S.zeta(t([0.5, 1, 1.001, 3, 40]), [[1e-3], [2.5], [1e6]]),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_values_are_scipys(call):
    found = nts.jit(lambda: nts.asarray(call(special, nts.tensor)))()
    assert_allclose(found.numpy(), np.asarray(call(theirs, np.array)), 1e-12, strict=True)


@pytest.mark.parametrize("branch", [0, -1])
def test_lambertw_is_scipys_where_that_is_real(branch):
    x = np.array([-1, -0.3678, -0.31, -0.29, -1e-5, -1e-300, 1e-300, 0.5, 1e300])
    expected = theirs.lambertw(x, branch, 1e-15)
    expected = np.where(expected.imag == 0, expected.real, NAN)
    assert_allclose(special.lambertw(x, branch).numpy(), expected, 1e-13)


def test_a_weight_of_zero_has_its_slope():
    slope = nts.grad(lambda w: special.logsumexp([0, 1], b=w))(np.array([0.0, 1]))
    assert_allclose(slope.numpy(), [1 / np.e, 1])


@pytest.mark.parametrize(
    ("f", "at", "slopes"),
    sampled(
        [
            (special.gammainc, (2.0, 0.0), (0, 0)),
            (special.gammainc, (1.0, 0.0), (0, 1)),
            (special.gammaincc, (2.0, INF), (0, 0)),
            (special.betainc, (2.0, 1.0, 1.0), (0, 0, 2)),
            (special.betainc, (1.0, 3.0, 0.0), (0, 0, 3)),
            (special.stdtr, (1.0, 0.0), (0, 1 / np.pi)),
            (special.stdtr, (3.0, -INF), (0, 0)),
            (special.stdtr, (INF, 0.0), (0, (2 * np.pi) ** -0.5)),
            (special.jv, (1.0, 0.0), (0, 0.5)),
            (special.kv, (1.5, INF), (0, 0)),
            (special.exprel, (0.0,), (0.5,)),
            (special.lambertw, (0.0,), (1,)),
            (special.ellipk, (0.0,), (np.pi / 8,)),
            (special.boxcox, (np.e, 0.0), (1 / np.e, 0.5)),
        ],
        5,
    ),
)
def test_slopes_at_the_ends(f, at, slopes):
    found = nts.grad(f, tuple(range(len(at))))(*at)
    assert_allclose([x.item() for x in found], slopes, 1e-13)


def test_hard_derivatives():
    assert_allclose(nts.grad(nts.grad(theirs.log_ndtr))(-1e5).item(), -0.9999999999, 1e-14)
    assert_allclose(nts.grad(theirs.beta)(-4.0, 1).item(), -1 / 16, 1e-14)
    by_order = mp.diff(lambda v: mp.besselk(v, 0.7), 2.5)
    assert_allclose(nts.grad(theirs.kv)(2.5, 0.7).item(), float(by_order), 1e-12)


def test_what_is_not_supported_says_so():
    with pytest.raises(NotImplementedError, match="exact=True"):
        special.comb(5, 2, exact=True)
    with pytest.raises(NotImplementedError, match="k=1"):
        special.lambertw(1.0, 1)
    with pytest.raises(TypeError, match="complex"):
        special.zeta(0.5 + 14j)
    with pytest.raises(AttributeError, match=r"no hyp2f1.*pure_callback"):
        special.hyp2f1  # noqa: B018
