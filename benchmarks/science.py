"""SciPy's tools beside diffrax and JAX: python -m benchmarks.science [names]

Each gives a value and its gradient in float64. Both ODE solvers get the same tolerances. diffrax
has its fastest method for each problem, no error checks, and a checkpoint for every step. It is
also timed in forward mode, which is its faster one for so few parameters.
"""

import sys
from functools import partial
from typing import NamedTuple

import numpy as np

from .loops import measure, work

random = np.random.default_rng(0)
POINTS = random.uniform(0, 10, (1000, 2))
HEIGHTS = np.sin(POINTS).sum(1) + 0.1 * random.normal(size=len(POINTS))


def lotka_volterra(y, k):
    return [k[0] * y[0] - k[1] * y[0] * y[1], k[2] * y[0] * y[1] - k[3] * y[1]]


def robertson(y, k):
    first, second, third = k[0] * y[0], k[1] * y[1] * y[1], k[2] * y[1] * y[2]
    return [third - first, first - second - third, second]


class Fit(NamedTuple):
    slope: object
    start: list
    rates: list
    times: np.ndarray
    tolerances: dict
    method: str
    theirs: str
    room: int  # for diffrax's steps: the next power of two

    def misfit(self, ys):
        return ((ys - np.linspace(0, 1, ys.size).reshape(ys.shape)) ** 2).sum()


FITS = {
    "lotka_volterra": Fit(
        *(lotka_volterra, [10.0, 5.0], [1.1, 0.4, 0.1, 0.4], np.linspace(0, 20, 21)),
        *({"rtol": 1e-8, "atol": 1e-8}, "RK45", "Tsit5", 256),
    ),
    "robertson": Fit(
        *(robertson, [1.0, 0.0, 0.0], [0.04, 3e7, 1e4], np.logspace(-2, 5, 15)),
        *({"rtol": 1e-6, "atol": 1e-10}, "Radau", "Kvaerno5", 1024),
    ),
}


def gaussian_process(xp, linalg, logs):
    """Minus the log of the marginal likelihood, but for a constant."""
    length, height, noise = xp.exp(logs)
    squares = ((xp.asarray(POINTS)[:, None] - POINTS) ** 2).sum(-1)
    covariance = height * xp.exp(-squares / (2 * length**2)) + noise * xp.eye(len(POINTS))
    factor = linalg.cho_factor(covariance, lower=True)
    return HEIGHTS @ linalg.cho_solve(factor, HEIGHTS) / 2 + xp.log(xp.diag(factor[0])).sum()


def start_of(name):
    return np.log(FITS[name].rates if name in FITS else [1.0, 1.0, 0.1])


def ours(name):
    import autograd_nts as nts
    from autograd_nts.scipy import integrate, linalg

    def ode(fit, logs):
        rates, span = np.exp(logs), (0, fit.times[-1])
        solution = integrate.solve_ivp(
            lambda t, y: fit.slope(y, rates),
            span,
            fit.start,
            fit.method,
            fit.times,
            **fit.tolerances,
        )
        return fit.misfit(solution.y.T)

    f = partial(ode, FITS[name]) if name in FITS else partial(gaussian_process, nts, linalg)
    return partial(nts.jit(nts.value_and_grad(f)), start_of(name))


def in_jax(name, forward=False):
    import diffrax
    import jax

    jax.config.update("jax_enable_x64", True)
    xp = jax.numpy

    def ode(fit, logs):
        solution = diffrax.diffeqsolve(
            diffrax.ODETerm(lambda t, y, rates: xp.stack(fit.slope(y, rates))),
            getattr(diffrax, fit.theirs)(),
            *(0.0, fit.times[-1], None, xp.array(fit.start), xp.exp(logs)),
            saveat=diffrax.SaveAt(ts=fit.times),
            stepsize_controller=diffrax.PIDController(**fit.tolerances),
            adjoint=diffrax.ForwardMode()
            if forward
            else diffrax.RecursiveCheckpointAdjoint(fit.room),
            max_steps=fit.room,
            throw=False,
        )
        return fit.misfit(solution.ys)

    f = (
        partial(ode, FITS[name])
        if name in FITS
        else partial(gaussian_process, xp, jax.scipy.linalg)
    )

    def forwards(x):
        return jax.jacfwd(lambda x: (f(x),) * 2, has_aux=True)(x)[::-1]

    compiled, x = jax.jit(forwards if forward else jax.value_and_grad(f)), xp.array(start_of(name))
    return lambda: jax.block_until_ready(compiled(x))


ENGINES = {"ours": ours, "jax": in_jax, "jax forward": partial(in_jax, forward=True)}


def main(names):
    print(
        "| Program | Ours, µs | JAX, µs | In forward mode, µs | Their best / ours | First call, s |"
    )
    print("|---|--:|--:|--:|--:|---|")
    for name in names or [*FITS, "gaussian_process"]:
        firsts, seconds = measure(__spec__.name, [*ENGINES][: 2 + (name in FITS)], name, 1e-4)
        times = (f"{seconds[each] * 1e6:,.0f}" if each in seconds else "" for each in ENGINES)
        ratio = min(x for each, x in seconds.items() if each != "ours") / seconds["ours"]
        first = ", ".join(f"{x:.1f}" for x in firsts.values())
        print(f"| {name} | {' | '.join(times)} | {ratio:.1f} | {first} |", flush=True)


if __name__ == "__main__":
    work(ENGINES, *sys.argv[2:]) if sys.argv[1:2] == ["--worker"] else main(sys.argv[1:])
