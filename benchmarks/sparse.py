"""Sparse Jacobians beside their functions, and products beside SciPy: python -m benchmarks.sparse

The last columns of the second table are our time over SciPy's.
"""

import time
from functools import partial
from statistics import median

import numpy as np
from scipy import sparse

import autograd_nts as nts

from .worker import seconds_per_call

UNKNOWNS, ROUNDS = 100_000, 5
RANDOM = np.random.default_rng(0)


def broyden(x):
    padded = np.pad(x, 1)
    return (3 - 2 * x) * x - padded[:-2] - 2 * padded[2:] + 1


def bratu(x):
    return np.diff(np.concatenate([[0], x, [0]]), 2) + np.exp(x) / len(x) ** 2


def stencil(x):
    return x[:-2] - 2 * x[1:-1] ** 2 + x[2:]


def arrow(x):
    return np.append(np.var(x), x[0] * np.sin(x[1:]))


def loop(x):
    return nts.scan(
        lambda _, i: (None, x[i - 1] * np.sin(x[i]) - x[i + 1]), None, np.arange(1, len(x) - 1)
    )[1]


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def in_turns(*calls):
    turns = [[seconds_per_call(call, 0.05) for call in calls] for _ in range(ROUNDS)]
    return [*map(median, zip(*turns, strict=True))]


def jacobian_row(name, f):
    x, v = nts.tensor(RANDOM.normal(size=UNKNOWNS)), RANDOM.normal(size=UNKNOWNS)
    plain, jacobian = nts.jit(f), nts.jit(nts.jacobian(f, sparse=True))
    start = time.perf_counter()
    matrix = jacobian(x)
    first = time.perf_counter() - start
    np.testing.assert_allclose(matrix.to_scipy() @ v, nts.jvp(f, (x,), (v,))[1], 1e-8, 1e-8)
    one, whole = in_turns(lambda: plain(x), lambda: jacobian(x))
    return f"| {name} | {first:.2f} | {one * 1e6:,.0f} | {whole * 1e6:,.0f} | {whole / one:.1f} |"


def product_row(name, matrix):
    s, x, transposed = nts.tensor(matrix), RANDOM.normal(size=matrix.shape[1]), matrix.T
    t, gradient = nts.tensor(x), nts.grad(lambda x: np.sum((s @ x) ** 2))
    figures = []
    for theirs, ours in [
        (lambda: matrix @ x, lambda x: s @ x),
        (lambda: transposed @ (2 * (matrix @ x)), gradient),
    ]:
        compiled = nts.jit(ours)
        for found in (ours(t), compiled(t)):
            np.testing.assert_allclose(found, theirs(), 1e-9, 1e-9)
        peer, *times = in_turns(theirs, partial(ours, t), partial(compiled, t))
        figures += [f"{peer * 1e6:,.0f}", *(f"{each / peer:.2f}" for each in times)]
    return f"| {name} | {' | '.join(figures)} |"


def main():
    print("| Function | First call, s | Function, µs | Jacobian, µs | Evaluations |")
    print("|---|--:|--:|--:|--:|")
    for f in (broyden, bratu, stencil, arrow, loop):
        print(jacobian_row(f.__name__, f), flush=True)
    print(jacobian_row("gradient of rosenbrock", nts.grad(rosenbrock)))
    print("\n| Matrix | SciPy's product, µs | Eager | jit | SciPy's gradient, µs | Eager | jit |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for n, per_row in [(10**4, 5), (10**5, 5), (10**6, 5), (10**4, 100)]:
        matrix = sparse.random_array((n, n), density=per_row / n, format="csr", rng=RANDOM)
        print(product_row(f"{n:,} rows of {per_row}, at random", matrix), flush=True)
    for side in (316, 1000):
        line = sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(side, side))
        print(product_row(f"Laplacian on {side} × {side}", sparse.kronsum(line, line, "csr")))


if __name__ == "__main__":
    main()
