import numpy as np
from numpy import linalg

from autograd_nts.linalg.solving import solve_triangular

from . import normal, record

TALL, WIDE, VECTOR = normal(4, 3), normal(3, 4), normal(3)


def definite(*batch):
    """Well conditioned, and positive definite from either triangle, but not symmetric."""
    return lambda random: random.uniform(-1, 1, (*batch, 3, 3)) + np.diag([3, 7, 12])


SQUARE = definite()

RECORDS = [
    record("linalg.solve", linalg.solve, SQUARE, normal(2, 3, 2)),
    record(
        "triangular_solve",
        lambda a, b: solve_triangular(a, b, lower=True),
        SQUARE,
        normal(2, 3, 2),
        reference=lambda a, b: linalg.solve(np.tril(a), b),
    ),
    record("linalg.inv", linalg.inv, SQUARE),
    record("linalg.det", linalg.det, normal(3, 3)),
    record("linalg.slogdet", linalg.slogdet, SQUARE),
    record("linalg.cholesky", linalg.cholesky, SQUARE),
    record("linalg.qr", linalg.qr, TALL),
    # From version 2.5 on, NumPy gives a real spectrum as complex numbers.
    record("linalg.eig", linalg.eig, SQUARE, reference=lambda a: [x.real for x in linalg.eig(a)]),
    record("linalg.eigh", linalg.eigh, SQUARE),
    record("linalg.eigvalsh", lambda a: linalg.eigvalsh(a, "U"), SQUARE),
    record("linalg.svd", lambda a: linalg.svd(a, full_matrices=False), TALL),
    record("linalg.svdvals", linalg.svdvals, WIDE),
    record("linalg.pinv", linalg.pinv, TALL),
    record("linalg.norm", lambda x: linalg.norm(x, axis=0), TALL),
]
