"""SciPy's solvers take our derivatives as they are."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.linalg import expm
from scipy.optimize import least_squares, minimize

import autograd_nts as nts

START = np.array([0.9, 0.8, 0.6])


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


VALUE, SLOPE = nts.jit(rosenbrock), nts.jit(nts.grad(rosenbrock))
SECOND = {
    "hess": nts.jit(nts.hessian(rosenbrock)),
    "hessp": nts.jit(lambda x, v: nts.hvp(rosenbrock, x, v)),
}


@pytest.mark.parametrize("method", ["BFGS", "CG", "L-BFGS-B", "SLSQP", "TNC"])
def test_minimize_takes_a_gradient(method):
    both = nts.value_and_grad(rosenbrock)
    for f, jac in [(rosenbrock, nts.grad(rosenbrock)), (VALUE, SLOPE), (both, True)]:
        found = minimize(f, START, jac=jac, method=method).x
        assert_allclose(found, 1, atol=0.01)
        assert type(found) is np.ndarray


@pytest.mark.parametrize(
    ("method", "second"),
    [
        *(
            (x, y)
            for x in ("Newton-CG", "trust-ncg", "trust-krylov", "trust-constr")
            for y in SECOND
        ),
        *((x, "hess") for x in ("trust-exact", "dogleg")),
    ],
)
def test_minimize_takes_second_derivatives(method, second):
    found = minimize(VALUE, START, jac=SLOPE, method=method, **{second: SECOND[second]})
    assert_allclose(found.x, 1, atol=0.01)


def test_least_squares_takes_a_jacobian():
    def residuals(x):
        return x**2 - np.array([1, 4, 9])

    assert_allclose(least_squares(residuals, START, nts.jacobian(residuals)).x, [1, 2, 3])


@pytest.mark.parametrize("method", ["Radau", "BDF", "LSODA"])
def test_solve_ivp_takes_a_jacobian(method, run):
    def stiff(t, y):
        return np.stack([y[1] - y[0], -1000 * y[1]])

    jac = run(nts.jacobian(stiff, argnums=1))
    found = solve_ivp(run(stiff), (0, 1), [1, 1], method, jac=jac, rtol=1e-5)
    assert found.njev
    assert_allclose(found.y[:, -1], expm(np.array([[-1, 1], [0, -1000]])) @ [1, 1], atol=1e-4)
