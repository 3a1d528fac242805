"""What is timed. A case gives a function to call again and again, and numbers to compare."""

from functools import partial

import numpy as np

from .workloads import WORKLOADS, build

CHAIN_OPERATORS = 200


def _norms(result):
    leaves = [result[key] for key in sorted(result)] if isinstance(result, dict) else [result]
    return [float(np.linalg.norm(np.asarray(leaf))) for leaf in leaves]


def _timed(e, f, *args):
    compiled = e.compile(f)
    return lambda: e.wait(compiled(*args)), _norms(compiled(*args))


def _model(e, name, variant):
    workload = build(name, variant)
    parameters = {key: e.array(x) for key, x in workload.parameters.items()}
    return partial(workload.loss, e), parameters, [e.array(x) for x in workload.batch]


def train(name, e, variant):
    step = e.train_step(build(name, variant))
    return step, [step() for _ in range(5)]


def aged(name, e, variant):
    """By now, the moments of weights that get no gradient have decayed into subnormal numbers."""
    step, losses = train(name, e, variant)
    for _ in range(2000):
        step()
    return step, losses


def function(name, e, variant):
    loss, p, batch = _model(e, name, variant)
    return _timed(e, loss, p, *batch)


def gradient(name, e, variant):
    loss, p, batch = _model(e, name, variant)
    return _timed(e, e.gradient(loss), p, *batch)


def per_sample(e, variant):
    loss, p, batch = _model(e, "toy", "batch-x10")
    one = e.gradient(lambda p, x, y: loss(p, x[None], y[None]))
    return _timed(e, e.vmap(one, (None, 0, 0)), p, *(x[:256] for x in batch))


def rosenbrock_hessian(e, variant):
    def rosenbrock(x):
        return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()

    return _timed(e, e.hessian(rosenbrock), e.array(np.linspace(-1, 1, 100, dtype="float32")))


def hessian_vector(e, variant):
    loss, p, batch = _model(e, "mlp", variant)

    def product(p, v, *batch):
        return e.jvp(e.gradient(lambda p: loss(p, *batch)), (p,), (v,))[1]

    return _timed(e, product, p, {key: x * 0.5 for key, x in p.items()}, *batch)


def chain(e, variant):
    """Forward and backward through small operators, as PyTorch's interface does it."""
    x, w = (e.array(np.linspace(0.5, top, 16, dtype="float32")).requires_grad_() for top in (1, 2))

    def run():
        x.grad = w.grad = None
        y = x
        for _ in range(CHAIN_OPERATORS // 4):
            y = e.tanh(y * w + x) * 0.5
        y.sum().backward()
        return w.grad

    return run, _norms(run())


CASES = {
    **{name: partial(train, name) for name in WORKLOADS},
    **{
        f"{f.__name__} {name}": partial(f, name)
        for f in (function, gradient, aged)
        for name in WORKLOADS
    },
    "per-sample gradients": per_sample,
    "Rosenbrock Hessian": rosenbrock_hessian,
    "Hessian-vector product": hessian_vector,
    "chain": chain,
}
