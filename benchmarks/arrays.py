"""Derivatives of programs on large arrays, beside `jax.jit`: python -m benchmarks.arrays [names]"""

import sys
from functools import partial
from statistics import geometric_mean

import numpy as np

from .array_programs import PROGRAMS
from .loops import measure, work


def ours(name):
    import autograd_nts as nts

    f, args = PROGRAMS[name](np, nts)
    return partial(nts.jit(f), *map(nts.tensor, args))


def in_jax(name):
    import jax

    jax.config.update("jax_enable_x64", True)
    f, args = PROGRAMS[name](jax.numpy, jax)
    compiled, args = jax.jit(f), [*map(jax.numpy.asarray, args)]
    return lambda: jax.block_until_ready(compiled(*args))


ENGINES = {"ours": ours, "jax": in_jax}


def main(names):
    print("| Program | Ours, µs | JAX, µs | JAX / ours | First call, ours and JAX, s |")
    print("|---|--:|--:|--:|---|")
    ratios = []
    for name in names or PROGRAMS:
        firsts, seconds = measure(__spec__.name, ENGINES, name)
        ratios.append(seconds["jax"] / seconds["ours"])
        times = " | ".join(f"{x * 1e6:,.0f}" for x in seconds.values())
        first = ", ".join(f"{x:.2f}" for x in firsts.values())
        print(f"| {name} | {times} | {ratios[-1]:.1f} | {first} |", flush=True)
    print(f"\nGeometric mean: {geometric_mean(ratios):.1f}")


if __name__ == "__main__":
    work(ENGINES, *sys.argv[2:]) if sys.argv[1:2] == ["--worker"] else main(sys.argv[1:])
