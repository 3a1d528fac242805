import numpy as np

import autograd_nts as nts

from . import integers, normal, record, uniform


def step(h, x):
    return np.tanh(h * x + h[::-1]), (h * x).sum()


def backwards(h, xs):
    ys = np.empty(len(xs), xs.dtype)
    for n in reversed(range(len(xs))):
        h, ys[n] = step(h, xs[n])
    return h, ys


def grown(x, rate):
    while x < 3:
        x = x * rate
    return x


BRANCHES = [np.sin, lambda x: x * x[0], np.exp]

RECORDS = [
    record(
        "scan",
        lambda h, xs: nts.scan(step, h, xs, reverse=True, checkpoints=2),
        normal(2),
        normal(5, 2),
        reference=backwards,
    ),
    record(
        "while_loop",
        lambda x, rate: nts.while_loop(lambda x: x < 3, lambda x: x * rate, x),
        uniform(0.1, 1),
        uniform(1.2, 2),
        reference=grown,
    ),
    record(
        "cond",
        lambda x: nts.cond(x[0] > x[1], *BRANCHES[:2], x),
        normal(3),
        reference=lambda x: BRANCHES[0 if x[0] > x[1] else 1](x),
    ),
    record(
        "switch",
        lambda x, n: nts.switch(n, BRANCHES, x),
        normal(3),
        integers(-1, 4),
        reference=lambda x, n: BRANCHES[np.clip(n, 0, 2)](x),
    ),
]
