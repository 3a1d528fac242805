from functools import partial
from math import sin

import numpy as np
import pytest
import scipy.integrate
from numpy.testing import assert_allclose

import autograd_nts as nts
from autograd_nts.scipy.integrate import odeint, solve_ivp

from ..sweeps import EVERYTHING, sampled
from .helpers import assert_same, case, check_value, normal, some

slow = pytest.mark.skipif(not EVERYTHING, reason="it compiles for seconds: set NTS_SWEEP=all")
TIGHT = {"rtol": 1e-10, "atol": 1e-12}
TIMES = np.array([0.3, 1, 1.9])


def pendulum(t, y, k):
    angle, speed = y
    return [speed, -k[0] * np.sin(angle) + np.cos(k[1] * t)]


def robertson(t, y, k):
    first, second, third = k[0] * y[0], k[1] * y[1] ** 2, k[2] * y[1] * y[2]
    return [third - first, first - second - third, second]


def solved(**options):
    def f(m, y0, k, span, times):
        return m.solve_ivp(pendulum, span, y0, t_eval=times, args=(k,), **TIGHT, **options).y

    return f


ARRAYS = [1, 0], [2, 3], [0.1, 2], TIMES
CASES = [
    *(case(x, solved(method=x), *ARRAYS) for x in ("RK45", "Radau", "RK23")),
    case("backwards", solved(max_step=0.1, first_step=0.01), *ARRAYS[:2], [2, 0], TIMES[::-1]),
    case(
        "odeint",
        lambda m, y0, k, t: m.odeint(pendulum, y0, t, (k,), tfirst=True, **TIGHT),
        *ARRAYS[:2],
        TIMES,
    ),
    case(
        "dense",
        lambda m, y0, k, t: m.solve_ivp(
            pendulum, (0, 2), y0, "RK45", [], True, args=(k,), **TIGHT
        ).sol(t),
        *ARRAYS[:2],
        TIMES[[2, 0, 1]],
    ),
]


@some(CASES, 6)
def test_values(f, arrays):
    check_value("integrate", f, arrays, 1e-7)


def test_the_hessian_of_logistic_growth():
    def grown(p):
        return solve_ivp(
            lambda t, y: p[0] * y * (1 - y), (0, 2), p[1:], t_eval=[2], **TIGHT
        ).y.sum()

    def exact(p):
        return 1 / (1 + (1 / p[1] - 1) * np.exp(-2 * p[0]))

    p = np.array([1.5, 0.1])
    assert_allclose(nts.jit(nts.hessian(grown))(p), nts.hessian(exact)(p), 1e-6)


@slow
@some(CASES, 1)
def test_two_orders_in_every_argument(f, arrays):
    """Beside differences of SciPy's solutions, in a batch of directions."""
    directions = [normal(2, *x.shape) for x in arrays]

    def along(module, by, direction):
        moved = (x + by * d for x, d in zip(arrays, direction, strict=True))
        return np.sin(f(module, *moved)).sum()

    both = nts.value_and_grad(nts.grad(partial(along, nts.scipy.integrate)))
    found = nts.jit(nts.vmap(both, (None, 0)))(0.0, directions)
    for n, direction in enumerate(zip(*directions, strict=True)):
        a, b, c = (along(scipy.integrate, by, direction) for by in (-1e-3, 0, 1e-3))
        assert_allclose([x[n] for x in found], [(c - a) / 2e-3, (a - 2 * b + c) / 1e-6], 2e-3)


def test_without_t_eval_it_gives_scipy_s_steps():
    ours, theirs = (
        f(pendulum, (0, 90), [1, 0], args=([2.0, 3.0],), rtol=1e-5)
        for f in (solve_ivp, scipy.integrate.solve_ivp)
    )
    assert len(theirs.t) > 256
    assert_same((ours.t, ours.y), (theirs.t, theirs.y), 1e-6)
    assert (ours.success, ours.status, ours.nfev) == (True, 0, theirs.nfev)


def test_robertson():
    problem = robertson, (0, 1e11), [1, 0, 0], "Radau", np.logspace(-3, 11, 8)
    options = {"args": ([0.04, 3e7, 1e4],), "rtol": 1e-8, "atol": 1e-16}
    found = solve_ivp(*problem, **options)
    assert_allclose(found.y, scipy.integrate.solve_ivp(*problem, **options).y, 1e-6)
    assert found.njev < 2000


@pytest.mark.parametrize("method", sampled(["Radau", "RK45"], 2))
def test_derivatives_at_rest_and_of_failures(method):
    """At rest any step suits the solution, but not its derivatives."""

    def end(x):
        y0, push, square, t = x
        f = lambda t, y: push * np.cos(9 * t) - 2 * y + square * y * y  # noqa: E731
        found = solve_ivp(f, (0, 3), [y0], method, [t], rtol=1e-6, atol=1e-9)
        return found.y[0, 0], found.status

    slope = nts.jit(nts.value_and_grad(end, has_aux=True))
    forced = (2 * np.cos(18) + 9 * np.sin(18) - 2 * np.exp(-4)) / 85
    assert_allclose(slope(np.array([0.0, 0, 0, 2]))[1], [np.exp(-4), forced, 0, 0], 1e-4)
    if EVERYTHING:
        (value, status), gradient = slope(np.array([5.0, 0, 1, 2]))
        assert status == -1
        assert np.isnan([value, *gradient]).all()


def test_a_failure_is_cut_short_and_in_a_batch_is_nan():
    def blowing_up(y0):
        return solve_ivp(lambda t, y: y * y, (0, 2), [y0], t_eval=TIMES, **TIGHT)

    found = blowing_up(0.8)
    assert (found.success, found.status, found.t.tolist()) == (False, -1, [0.3, 1])
    batch = nts.vmap(blowing_up)(np.array([0.8, 0.25]))
    assert batch.success.tolist() == [False, True]
    assert_allclose(batch.y[:, 0], [[1 / 0.95, 4, np.nan], 1 / (4 - TIMES)])


@slow
def test_odeint_turns_stiff_by_itself(run):
    def last(k):
        return odeint(lambda y, t: k * (np.cos(t) - y), 0.0, [0, 1])[-1, 0]

    def exact(k):
        return k * (k * np.cos(1) + np.sin(1)) / (k * k + 1)

    assert_allclose(run(nts.value_and_grad(last))(1e5), nts.value_and_grad(exact)(1e5), 1e-7, 1e-12)


@slow
def test_the_last_step_follows_the_end_of_the_span():
    def last(stop):
        return solve_ivp(lambda t, y: -y, (0, stop), [1.0], **TIGHT).y[0, -1]

    assert_allclose(nts.grad(last)(2.0), -np.exp(-2))


@slow
def test_a_network_is_trained_through_its_flow():
    layer = nts.nn.Linear(2, 2, bias=False)
    solve_ivp(lambda t, y: layer(y), (0, 1), [1, 2], **TIGHT).y[:, -1].sum().backward()
    weight = layer.weight.numpy().astype(float)
    expected = scipy.linalg.expm_frechet(weight.T, np.outer([1, 1], [1, 2]))[1]
    assert_allclose(layer.weight.grad, expected, 1e-5)


@slow
def test_a_switch_is_differentiated_or_refused():
    def dosed(rate, until):
        f = lambda t, y: np.where(t < until, rate, 0)  # noqa: E731
        return solve_ivp(f, (0, 2), [0.0], t_eval=[2], **TIGHT).y.sum()

    assert_allclose(nts.grad(dosed)(3.0, 0.7), 0.7, 1e-6)
    with pytest.raises(ValueError, match=r"jumps.*again from there"):
        nts.grad(dosed, 1)(3.0, 0.7)
    stored = nts.make_graph(dosed, 3.0, 0.7)
    assert_allclose(nts.grad(stored)(3.0, 0.7), 0.7, 1e-6)
    with pytest.raises(ValueError, match="jumps"):
        nts.grad(stored, 1)(3.0, 0.7)
    with pytest.raises(ValueError, match="jumps"):
        nts.scipy.optimize.root(lambda until: dosed(3.0, until[0]) - 1, 0.7)

    def ramp(start):
        f = lambda t, y: np.maximum(t - start, 0)  # noqa: E731
        return solve_ivp(f, (0, 2), [0.0], t_eval=[2], **TIGHT).y.sum()

    assert_allclose([nts.grad(ramp)(0.7), nts.jvp(ramp, (0.7,), (1.0,))[1]], -1.3, 1e-6)
    with pytest.raises(ValueError, match=r"kink.*order 2"):
        nts.grad(nts.grad(ramp))(0.7)


def filled(t, y):
    slope = np.zeros(1)
    slope[0] = -y[0]
    return slope


@pytest.mark.parametrize(
    "f", [filled, lambda t, y: np.array([y[0]]), lambda t, y: [sin(t)], lambda t, y: max(y[0], 0)]
)
def test_a_function_that_leaves_tensors_is_told_how_to_stay(f):
    with pytest.raises(TypeError, match=r"(?s)test_odes.py:\d+.*np.stack.*zeros_like.*np.where"):
        solve_ivp(f, (0, 1), [1.0])


def test_faults_are_named():
    def decay(t, y):
        return -y

    for options, name in [({"events": decay}, "events"), ({"method": "BDF"}, "BDF")]:
        with pytest.raises(NotImplementedError, match=name):
            solve_ivp(decay, (0, 1), [1.0], **options)
    with pytest.raises(ValueError, match="give t_eval"):
        nts.jit(lambda y: solve_ivp(decay, (0, 1), y).y)(np.ones(1))
    with pytest.raises(ValueError, match=r"slope has shape \(2,\)"):
        solve_ivp(lambda t, y: [1, 2], (0, 1), [1.0])
    with pytest.raises(ValueError, match="within the span"):
        solve_ivp(decay, (0, 1), [1.0], t_eval=[2.0])
    with pytest.raises(RuntimeError, match="random"):
        solve_ivp(lambda t, y: nts.random.normal(size=1), (0, 1), [1.0])
