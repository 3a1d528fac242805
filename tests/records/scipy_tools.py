"""The operators of `nts.scipy`. The costly ones are for `NTS_SWEEP=all`."""

import numpy as np
import scipy.linalg
import scipy.signal
import scipy.spatial

import autograd_nts as nts
from autograd_nts.scipy import integrate, linalg, optimize, signal, sparse, spatial

from ..sweeps import EVERYTHING
from . import normal, positive, record
from .linalg import SQUARE, VECTOR

EVERY_PLACE = np.indices((3, 3)).reshape(2, -1)


def as_in_scipy(name, f, *makers, ours=linalg, theirs=scipy.linalg):
    return record(name, lambda *x: f(ours, *x), *makers, reference=lambda *x: f(theirs, *x))


def stored(a):
    return nts.sparse_coo(EVERY_PLACE, a.ravel(), (3, 3))


def solver(name, f, reference):
    return record(name, f, positive(2), reference=reference, dtypes=("float64",))


def decay(k):
    return integrate.solve_ivp(
        lambda t, y: -k[0] * y, (0, 1), k[1:], t_eval=[1], rtol=1e-11, atol=0
    ).y


RECORDS = [
    as_in_scipy("lu", lambda m, a, b: m.lu_solve(m.lu_factor(a[::-1]), b), SQUARE, VECTOR),
    as_in_scipy(
        "banded_solve", lambda m, a, b: m.solve_banded((2, 0), a, b), positive(3, 3), VECTOR
    ),
    as_in_scipy("matrix_sqrt", lambda m, a: m.sqrtm(a), SQUARE),
    as_in_scipy(
        "sliding_sum",
        lambda m, *x: m.correlate(*x, "valid"),
        normal(5),
        VECTOR,
        ours=signal,
        theirs=scipy.signal,
    ),
    record(
        "sparse_solve",
        lambda a, b: sparse.linalg.spsolve(stored(a), b),
        SQUARE,
        VECTOR,
        reference=np.linalg.solve,
    ),
]
if EVERYTHING:
    RECORDS += [
        record(
            "row_distances",
            spatial.distance.cdist,
            SQUARE,
            normal(2, 3),
            reference=scipy.spatial.distance.cdist,
            dtypes=("float64",),
        ),
        as_in_scipy("sylvester_solve", lambda m, *x: m.solve_sylvester(*x), SQUARE, SQUARE, SQUARE),
        as_in_scipy("matrix_exp", lambda m, a: m.expm(a), normal(2, 2)),
        solver("ode_flow", decay, lambda k: np.array([[k[1] * np.exp(-k[0])]])),
        solver(
            "quad",
            lambda k: integrate.quad(lambda x: np.cos(k[0] * x), 0, k[1])[0],
            lambda k: np.sin(k.prod()) / k[0],
        ),
        solver(
            "scipy_solver",
            lambda k: optimize.root(lambda x: x**3 - k, [1, 1], tol=1e-13).x,
            np.cbrt,
        ),
        solver(
            "conjugate_gradients",
            lambda k: sparse.linalg.cg(np.diag(k), k**3, rtol=1e-13)[0],
            np.square,
        ),
    ]
