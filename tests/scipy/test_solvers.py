"""`quad`, `optimize` and `sparse.linalg`."""

from functools import partial
from importlib import import_module

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.integrate import IntegrationWarning

import autograd_nts as nts
from autograd_nts.scipy.integrate import quad
from autograd_nts.scipy.optimize import brentq, least_squares, minimize, root
from autograd_nts.scipy.sparse.linalg import LinearOperator, cg, spsolve

from ..sweeps import EVERYTHING, sampled
from .helpers import assert_same, case, check_transforms, check_value, normal

slow = pytest.mark.skipif(not EVERYTHING, reason="it compiles for seconds: set NTS_SWEEP=all")
X, Y = np.linspace(0, 2, 8), 2 * np.exp(-np.linspace(0, 2, 8)) + 0.1 * normal(8)
PATTERN = scipy.sparse.diags_array([-1.0, 4, -1], offsets=[-1, 0, 1], shape=(5, 5), format="csr")


def bowl(x, p):
    return np.sum((x - p) ** 2) + np.cosh(x[0] * x[1])


def minimum(m, p, *limit, **options):
    bounds = [(None, *limit), (-9, None)] if limit else None
    found = m.minimize(bowl, [0, 0], (p,), bounds=bounds, tol=1e-13, **options)
    return found.x, found.fun


def fit(m, y, scale, *limit, **options):
    bounds = (-np.inf, [*limit, 9] if limit else np.inf)
    tight = dict.fromkeys(("xtol", "ftol", "gtol"), 1e-15)
    found = m.least_squares(
        lambda p: p[0] * np.exp(-p[1] * X) - y,
        [1, 0.5],
        bounds=bounds,
        f_scale=scale,
        **tight,
        **options,
    )
    return found.x, found.cost, found.fun, found.jac


def dip(x, p):
    return np.exp(x) - p * x


def bounded(m, p, limit):
    return m.minimize_scalar(dip, None, (-1, limit), (p,), options={"xatol": 1e-9}).x


def curve(m, x, y, sigma):
    tight = dict.fromkeys(("xtol", "ftol", "gtol"), 1e-15)
    return m.curve_fit(lambda x, a, k: a * np.exp(-k * x), x, y, sigma=sigma, **tight)


def matrix(values):
    if isinstance(values, nts.Tensor):
        return nts.tensor(PATTERN).with_values(values)
    return scipy.sparse.csr_array((values, PATTERN.indices, PATTERN.indptr))


CASES = [
    (
        "integrate",
        case(
            "quad",
            lambda m, p, a, b: m.quad(lambda x, c: np.sin(p[0] * x) / (c + x * x), a, b, p[1])[0],
            [2, 3],
            0.2,
            1.5,
        ),
    ),
    (
        "integrate",
        case(
            "quad to infinity",
            lambda m, p: m.quad(lambda x: x**p * np.exp(-x), 0, np.inf, epsabs=1e-12)[0],
            -0.5,
        ),
    ),
    (
        "optimize",
        case(
            "root",
            lambda m, p: (
                m.root(lambda x: [x[0] ** 3 + x[1] - p[0], x[1] - p[1] * x[0]], [1, 1], tol=1e-13).x
            ),
            [3, 2],
        ),
    ),
    (
        "optimize",
        case("brentq", lambda m, p: m.brentq(lambda x, p: np.cos(x) - p * x, 0, 2, (p,)), 1.5),
    ),
    ("optimize", case("BFGS", minimum, [1, 2])),
    ("optimize", case("L-BFGS-B", minimum, [1, 2], 0.1)),
    *(
        ("optimize", case(x, partial(minimum, method=x), [1, 2], 0.1))
        for x in ("Nelder-Mead", "SLSQP", "TNC")
    ),
    ("optimize", case("Powell", partial(minimum, method="Powell"), [1, 2])),
    ("optimize", case("brent", lambda m, p: m.minimize_scalar(dip, args=(p,), tol=1e-12).x, 2)),
    ("optimize", case("bounded", bounded, 2, 0.3)),
    ("optimize", case("within bounds", bounded, 2, 3)),
    ("optimize", case("fsolve", lambda m, p: m.fsolve(lambda x: x**3 - p, [1, 1]), [2, 3])),
    ("optimize", case("fixed", lambda m, p: m.fixed_point(lambda x: np.cos(p * x), 1.0), 0.8)),
    ("optimize", case("curve_fit", curve, X, Y, 1 + X)),
    ("optimize", case("correlated", lambda m, y: curve(m, X, y, np.eye(8) + 0.5), Y)),
    ("optimize", case("least_squares", fit, Y, 1)),
    ("optimize", case("robust", lambda m, *x: fit(m, *x, loss="soft_l1"), Y, 0.2, 1.7)),
    (
        "sparse.linalg",
        case(
            "spsolve",
            lambda m, a, b: m.spsolve(matrix(a), b),
            PATTERN.data + normal(13),
            normal(5, 2),
        ),
    ),
    (
        "sparse.linalg",
        case(
            "cg",
            lambda m, a, b: m.cg(matrix(a), b, rtol=1e-13, maxiter=200, M=np.eye(5) / 4)[0],
            PATTERN.data,
            normal(5),
        ),
    ),
]


def some(cases):
    listed = [pytest.param(module, *x.values, id=x.id) for module, x in cases]
    return pytest.mark.parametrize(("module", "f", "arrays"), listed)


@some(sampled(CASES, 2, 1))
def test_values(module, f, arrays):
    check_value(module, f, arrays, 1e-6)


@slow
@some(CASES)
def test_transforms(module, f, arrays):
    check_transforms(module, f, arrays, eps=1e-3, rtol=1e-3, atol=1e-4)


def test_a_root_has_every_order():
    def cube_root(p):
        return brentq(lambda x: x**3 - p, 0, 5)

    assert_allclose(nts.jit(nts.grad(nts.grad(cube_root)))(8.0), -2 / 9 / 32)
    with nts.no_grad():
        assert_allclose(root(lambda x: x**3 - 8, 1.0).x, 2)


def test_an_integral_has_the_derivative_of_its_limits_and_of_its_integrand():
    def area(p):
        return quad(lambda x: np.exp(-p[0] * x), p[1], np.inf)[0]

    assert_allclose(nts.grad(area)(np.array([2.0, 1])), [-0.75 * np.exp(-2), -np.exp(-2)])


def test_an_integral_that_diverges_says_so():
    def area(p):
        return quad(lambda x: p * x + 1 / x, 0, 1)[0]

    with pytest.warns(IntegrationWarning):
        assert np.isnan(nts.grad(area)(1.0))
    assert np.isnan(nts.jit(area)(1.0))


@slow
def test_a_jump_that_moves_is_refused():
    def step(height, edge):
        return quad(lambda x: np.where(x < edge, height, 0), 0, 1)[0]

    def option(strike):
        return quad(lambda x: np.maximum(x - strike, 0) * np.exp(-x), 0, np.inf)[0]

    assert_allclose([nts.grad(step)(2.0, 0.3), nts.grad(option)(0.7)], [0.3, -np.exp(-0.7)], 1e-6)
    stored = partial(nts.make_graph(step, 2.0, 0.3), 2.0)
    for f in (partial(step, 2.0), nts.grad(option), stored):
        with pytest.raises(ValueError, match="jumps"):
            nts.grad(f)(0.7)


def lasso(x, p):
    """At p = 2 its minimum stays at 0, though Newton's step from there is short."""
    return (x[0] - 1e-3 * p) ** 2 + 5e-3 * abs(x[0])


FAILURES = {
    "no root": lambda p: root(lambda x: x * x + p, 1.0).x[0],
    "a false root": lambda p: root(lambda x: x * x + p, 1.0, method="lm").x[0],
    "cut short": lambda p: minimize(bowl, [3, 3], (p,), options={"maxiter": 1}).x[0],
    "a plateau": lambda p: minimize(lambda x: 1e-9 * (x[0] - p) ** 2, [9]).x[0],
    "a kink": lambda p: minimize(lasso, [1], (p,), "Nelder-Mead").x[0],
    "a valley": lambda p: least_squares(lambda x: [0.3 * x[0] + 0.7 * x[1] - p], [2, 3]).x[0],
    "brentq": lambda p: brentq(lambda x: x**3 - p, 0, 9, maxiter=2, disp=False),
    "cg": lambda p: cg(PATTERN, p * np.arange(5), maxiter=1)[0][0],
}


@pytest.mark.parametrize("name", sampled(FAILURES, 7))
def test_what_has_not_converged_has_no_gradient(name):
    assert np.isnan(nts.grad(FAILURES[name])(2.0))


def test_a_line_search_backs_off_from_where_the_function_fails():
    assert_allclose(minimize(lambda x: (np.sqrt(1 - x[0]) ** -2 - 10) ** 2, [0.5]).x, 0.9, 1e-5)


def test_results_report_as_scipy_s_do():
    found = minimize(lambda x: np.sum((x - 1) ** 4), [3, 4], options={"maxiter": 2})
    assert (found.success, found.status, found.nit) == (False, 1, 2)
    assert "iterations" in found.message
    with pytest.raises(ValueError, match="different signs"):
        brentq(np.exp, 0, 1)
    for options in ({"method": "COBYLA"}, {"constraints": [{}]}, {"options": {"eps": 1}}):
        with pytest.raises(NotImplementedError, match=r"COBYLA|constraints|eps"):
            minimize(np.sum, [1.0], **options)


def test_a_function_may_close_over_a_sparse_matrix():
    found = root(lambda x: nts.tensor(PATTERN) @ x - 1, np.zeros(5))
    assert_allclose(PATTERN @ found.x.numpy(), 1)


@pytest.mark.parametrize(
    ("module", "f"),
    [
        ("linalg", lambda m, x: m.solve(np.eye(2), x)),
        ("integrate", lambda m, x: m.solve_ivp(lambda t, y: -x * y, (0, 1), [1, 1])),
        ("integrate", lambda m, x: m.quad(np.sin, 0, x[0])),
        ("optimize", lambda m, x: m.curve_fit(lambda t, a: a * t, [1, 2], x)),
        ("sparse.linalg", lambda m, x: m.spsolve(PATTERN[:2, :2], x)),
    ],
)
def test_scipy_s_own_function_names_ours(module, f):
    with pytest.raises(TypeError, match=f"from nts.scipy.{module} instead"):
        nts.grad(lambda x: f(import_module(f"scipy.{module}"), x))(np.ones(2))


@slow
def test_a_large_minimum_is_differentiated_without_its_hessian():
    def total(p):
        cost = lambda x: np.sum(np.exp(x) - p * x)  # noqa: E731
        return minimize(cost, np.zeros(len(p)), method="L-BFGS-B", tol=1e-14).x.sum()

    p = np.linspace(1, 2, 50_000)
    assert_allclose(nts.grad(total)(p), 1 / p, 1e-4)


@slow
def test_a_failure_in_a_batch_spoils_only_itself():
    def masked(p):
        found = root(lambda x: x * x - p, 1.0)
        return np.where(found.success, found.x[0], 0)

    assert_allclose(nts.vmap(nts.grad(masked))(np.array([4.0, -1])), [0.25, 0])


@slow
def test_cg_differentiates_what_its_operator_closes_over():
    def total(d):
        x, info = cg(LinearOperator((3, 3), lambda v: d * v), np.ones(3), rtol=1e-12)
        return x.sum() + info

    assert_allclose(nts.grad(total)(d := np.array([1.0, 2, 4])), -1 / d**2)


def test_a_singular_sparse_system_warns_and_is_nan():
    with pytest.warns(scipy.sparse.linalg.MatrixRankWarning):
        assert_same(spsolve(0 * PATTERN, np.ones(5)), np.full(5, np.nan))
