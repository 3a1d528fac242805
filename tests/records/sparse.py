import numpy as np

import autograd_nts as nts
from autograd_nts.ops.sparse.kernels import take

from . import normal, record

PLACES = np.array([[2, 0, 0, 2, 1], [3, 1, 0, 3, 1]])  # out of order, and one of them twice
VALUES = normal(5)


def dense(values):
    matrix = np.zeros((3, 4), values.dtype)
    np.add.at(matrix, tuple(PLACES), values)
    return matrix


def on_matrix(name, f, *makers):
    def function(values, *rest):
        result = f(nts.sparse_coo(PLACES, values, (3, 4)), *rest)
        return result.to_dense() if isinstance(result, nts.SparseTensor) else result

    return record(name, function, VALUES, *makers, reference=lambda v, *rest: f(dense(v), *rest))


RECORDS = [
    on_matrix("sparse @ dense", np.matmul, normal(4, 2)),
    on_matrix("dense @ sparse", lambda s, x: x @ s, normal(3)),
    on_matrix("sparse scaling", lambda s, x: (s * x).T, normal(3, 1)),
    on_matrix("sparse @ sparse", lambda s: s[::-1] @ s[[2, 0]].T),
    on_matrix("sparse elements", lambda s: s[[0, 2, 1], [1, 3, 3]]),
    record(
        "sparse_take",
        lambda x: take(np.array([4, 0, 4], "i4"), x),
        VALUES,
        reference=lambda x: x[[4, 0, 4]],
    ),
    on_matrix("sparse sum", lambda s: s.sum(0)),
]
