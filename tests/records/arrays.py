import numpy as np
import scipy.special as special

import autograd_nts as nts

from . import integers, normal, positive, record, uniform

V, M, CUBE = normal(5), normal(3, 4), normal(2, 3, 4)
KNOTS = np.array([-1.0, -0.5, 0.25, 0.5, 1.0])


def with_gaps(function):
    """Runs `function` on a matrix in which some elements are NaN."""
    return lambda x: function(np.where(np.eye(3, 4, dtype=bool), np.nan, x), axis=1)


def largest_two(x):
    order = np.argsort(-x)[:, :2]
    return np.take_along_axis(x, order, 1), order


def written_through_a_view(x, values):
    y = x.copy()
    column = y.T[1]
    y.reshape(-1)[::5] = values
    return y, column


RECORDS = [
    record("linspace", lambda a, b: np.linspace(a, b, 4, axis=-1), normal(), normal(2)),
    record(
        "eye",
        lambda x: nts.eye(3, 4, 1, x.dtype) * x,
        M,
        reference=lambda x: np.tril(np.triu(x, 1), 1),
    ),
    record("take_along_axis", lambda x, i: np.take_along_axis(x, i, 1), M, integers(-4, 4, 3, 5)),
    record("diagonal", lambda x: np.diagonal(x, 1, 2, 0), normal(4, 2, 3)),
    record("diag", lambda x: np.diag(x, -1), V),
    record("trace", np.trace, M),
    record("tril", lambda x: np.tril(x, 1), CUBE),
    record("sort", lambda x: np.sort(x, 0), M),
    record("partition", lambda x: np.partition(x, 2)[:, 2], M),
    record("argpartition", lambda x: np.take_along_axis(x, np.argpartition(x, 2), 1)[:, 2], M),
    record("topk", lambda x: nts.topk(x, 2), M, reference=largest_two),
    record("searchsorted", lambda x: np.searchsorted(KNOTS, x), M, differentiable=False),
    record("unique", np.unique, M, traceable=False),
    record("nonzero", lambda x: np.nonzero(x > 0), M, differentiable=False, traceable=False),
    record("split", lambda x: np.split(x, [1, 3], 1), M),
    record("flip", lambda x: np.flip(x, (0, -1)), CUBE),
    record("roll", lambda x: np.roll(x, (1, -2), (0, 1)), M),
    record("tile", lambda x: np.tile(x, (2, 1, 2)), M),
    record("repeat", lambda x: np.repeat(x, 2, 0), M),
    record("pad", lambda x, c: np.pad(x, (1, 2), constant_values=c), M, normal()),
    record("pad by reflecting", lambda x: np.pad(x, (1, 2), "reflect"), M),
    record("pad with a ramp", lambda x: np.pad(x, (1, 2), "linear_ramp", end_values=3), M),
    record("prod", lambda x: np.prod(x, 0), M),
    record("cumprod", np.cumprod, V),
    record("var", lambda x: np.var(x, 1, ddof=1), M),
    record("std", np.std, M),
    record(
        "logsumexp", lambda x: nts.logsumexp(x, 1), M, reference=lambda x: special.logsumexp(x, 1)
    ),
    record("quantile", lambda x, q: np.quantile(x, q, 1), M, uniform(0.1, 0.9, 2)),
    record("nanmax", with_gaps(np.nanmax), M),
    record("nanmin", with_gaps(np.nanmin), M),
    record("nanstd", with_gaps(np.nanstd), M),
    record("einsum", lambda x, y: np.einsum("bij,kj,kk->ib", x, y, y), CUBE, normal(4, 4)),
    record("dot", np.dot, M, normal(2, 4, 2)),
    record("tensordot", lambda x, y: np.tensordot(x, y, ([1, 2], [0, 1])), CUBE, M),
    record("outer", np.outer, V, M),
    record("kron", np.kron, M, normal(2)),
    record("cross", np.cross, normal(2, 3), normal(3)),
    record("diff", lambda x: np.diff(x, 2), M),
    record("gradient", lambda y, h: np.gradient(y, h, edge_order=2), V, positive()),
    record("interp", lambda x, y: np.interp(x, KNOTS, y), V, V),
    record("convolve", lambda x, y: np.convolve(x, y, "same"), V, normal(3)),
    record("write through a view", written_through_a_view, M, normal(3)),
]
