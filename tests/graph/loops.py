"""Functions of a vector of three positive numbers, with loops and branches of every kind."""

import numpy as np

import autograd_nts as nts

P = np.array([0.4, 0.1, 0.8])
RETURNS = np.sin(np.arange(7.0))
MIXING = np.cos(np.arange(9.0)).reshape(3, 3)


def garch(p, **options):
    def step(h, r):
        return p[0] + p[1] * r * r + p[2] * h, np.log(h) + r * r / h

    return np.sum(nts.scan(step, 1.0, RETURNS, **options)[1] * np.arange(7))


def root(a, max_steps=None):
    return nts.while_loop(
        lambda x: abs(x * x - a) > 1e-14 * a, lambda x: (x + a / x) / 2, a, max_steps
    )


def recurrent(p):
    def step(h, x):
        return np.tanh(h @ (MIXING * p) + x), h

    last, states = nts.scan(step, np.outer(p, p), np.outer(RETURNS, p), reverse=True)
    return np.sum(last * MIXING) + np.sum(states[::2] ** 2)


def nested(p):
    def step(x, factor):
        inner = nts.fori_loop(0, 3, lambda i, y: nts.cond(i % 2 == 0, np.sin, np.cos, y * p[i]), x)
        return inner * factor + root(factor), None

    return nts.scan(step, p[0], p + 1)[0]


def chosen(p):
    branches = [np.sum, lambda x: np.sqrt(x[0] - 5), lambda x: x[0] * np.exp(x[2])]
    return nts.switch((p[0] * 10).astype(int), branches, p)


def descending(p):
    def step(x, _):
        return x - 0.1 * nts.grad(lambda y: np.sum(np.cos(y * p)))(x), None

    return nts.scan(step, p, length=4)[0].prod()


def idle(p):
    never = nts.while_loop(lambda x: x < 0, np.log, p[0])
    last, ys = nts.scan(lambda x, y: (x * y, x), p[1], p[:0])
    return never * last + ys.sum()


LOOPS = {
    **{f.__name__: f for f in (garch, recurrent, nested, chosen, descending, idle)},
    "checkpoints": lambda p: garch(p, checkpoints=2, reverse=True),
    "roots": lambda p: nts.vmap(root)(p).prod() + root(p[0], max_steps=20),
    "traced bound": lambda p: nts.fori_loop(
        1, (p[2] * 5).astype(int), lambda i, x: x * p[i - 1], p[0]
    ),
}
FORMS = {
    "value": lambda f: f,
    "grad": nts.value_and_grad,
    "jvp": lambda f: lambda p: nts.jvp(f, (p,), (p[::-1],)),
    "hessian": nts.hessian,
    "vmap": lambda f: lambda p: nts.vmap(f)(np.stack([p, p / 9])),
    "vmap of grad": lambda f: lambda p: nts.vmap(nts.grad(f))(np.stack([p, p / 9])),
}
CASES = [(name, form) for name in LOOPS for form in FORMS]
