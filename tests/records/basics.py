import numpy as np
import scipy.special as special

import autograd_nts as nts

from . import integers, normal, positive, record

M, ROW, CUBE, LABELS = normal(3, 4), normal(4), normal(2, 3, 4), integers(0, 4, 3)
INTS = integers(-9, 9, 3, 4)


def written(key):
    def write(x, values):
        y = x.copy()
        y[key] = values
        return y

    return write


def label_loss(logits, labels):
    return -special.log_softmax(logits, -1)[np.arange(len(labels)), labels].mean()


RECORDS = [
    *(record(f.__name__, f, M, ROW) for f in (np.add, np.subtract, np.multiply)),
    *(record(f.__name__, f, M, normal(3, 1)) for f in (np.maximum, np.minimum)),
    record("divide", np.divide, M, positive(3, 1)),
    record("scalars", lambda x: 2 - x * 3 + 1.5 / (x * x + 1), M),
    *(record(f.__name__, f, M) for f in (np.negative, np.positive, np.absolute, np.square)),
    *(record(f.__name__, f, M) for f in (np.sign, np.exp, np.sin, np.cos, np.tanh, special.erf)),
    *(record(f.__name__, f, positive(3, 4)) for f in (np.log, np.log1p, np.sqrt)),
    record("power", np.power, positive(3, 4), ROW),
    record("fixed powers", lambda x: x**2 + x**3 - x**-1 + x**0.5 + x**0 + x**1.7, positive(4)),
    record("integer power", np.power, INTS, integers(0, 6, 4), differentiable=False),
    *(
        record(f.__name__, f, INTS, normal(4), differentiable=False)
        for f in (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)
    ),
    *(
        record(f.__name__, f, INTS, integers(0, 5, 4), differentiable=False)
        for f in (np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.left_shift, np.right_shift)
    ),
    record("invert", np.invert, INTS, differentiable=False),
    record("where", lambda x, y: np.where(x > 0, x, y), M, ROW),
    record("relu", nts.relu, M, reference=lambda x: np.maximum(x, 0)),
    record("sigmoid", nts.sigmoid, M, reference=special.expit),
    record("softmax", lambda x: nts.softmax(x, 0), M, reference=lambda x: special.softmax(x, 0)),
    record("log_softmax", nts.log_softmax, M, reference=lambda x: special.log_softmax(x, -1)),
    record("cross_entropy", nts.cross_entropy, M, LABELS, reference=label_loss),
    record(
        "cross_entropy of probabilities",
        lambda x, p: nts.cross_entropy(x, p, axis=0, reduction="none"),
        *(M, positive(3, 4)),
        reference=lambda x, p: -(p * special.log_softmax(x, 0)).sum(0),
    ),
    record("matmul", np.matmul, M, normal(4, 5)),
    record("matmul of batches", np.matmul, normal(2, 1, 3, 4), normal(3, 4, 2)),
    record("matmul of vectors", lambda v, m: (m @ v) @ m @ v, ROW, M),
    record("sum", lambda x: np.sum(x, (0, -1), keepdims=True), CUBE),
    record("sum of integers", np.sum, INTS, differentiable=False),
    record("mean", lambda x: x.mean(1), CUBE),
    record("max", lambda x: np.max(x, 1), CUBE),
    record("min", np.min, CUBE),
    record("any", lambda x: np.any(x > 1, 0), M, differentiable=False),
    record("all", lambda x: np.all(x > -1, 1), M, differentiable=False),
    record("argmax", lambda x: np.argmax(x, 1), CUBE, differentiable=False),
    record("argmin", np.argmin, CUBE, differentiable=False),
    record("argsort", lambda x: np.argsort(x, 0), M, differentiable=False),
    record("cumsum", lambda x: np.cumsum(x, 1), CUBE),
    record("reshape", lambda x: x.reshape(4, -1), CUBE),
    record("flatten", lambda x: x.T.flatten(), CUBE),
    record("ravel", lambda x: np.ravel(x, "F"), CUBE),
    record("transpose", lambda x: np.transpose(x, (1, 2, 0)), CUBE),
    record("swapaxes", lambda x: np.swapaxes(x, 0, -1), CUBE),
    record("moveaxis", lambda x: np.moveaxis(x, (0, 1), (2, 0)), CUBE),
    record("squeeze", np.squeeze, normal(1, 3, 1)),
    record("expand_dims", lambda x: np.expand_dims(x, (0, -1)), M),
    record("broadcast_to", lambda x: np.broadcast_to(x, (2, 3, 4)), normal(3, 1)),
    record("concatenate", lambda x, y: np.concatenate([x, y, x], 1), M, normal(3, 2)),
    record("stack", lambda x, y: np.stack([x, y], -1), M, M),
    record("slice", lambda x: x[1, ::-2, None, 1:], CUBE),
    record("gather", lambda x, i: x[:, :, i], CUBE, LABELS),
    record("gather apart", lambda x: x[[0, 0, 1], 1:, [[1], [-1]]], CUBE),
    record("mask", lambda x: x[x > 0], M, traceable=False),
    record("assign to a slice", written(np.s_[1:, ::2]), M, normal(2)),
    record("assign to repeated rows", written([0, 2, 0]), M, M),
    record("astype", lambda x: x.astype(np.float64), M),
    record("full", lambda x: nts.full((2, 3), x), normal(), reference=lambda x: np.full((2, 3), x)),
    record("full_like", lambda x: np.full_like(x, 2) * x + np.ones_like(x) - np.zeros_like(x), M),
]
