"""Programs of many small steps, beside `jax.jit` and C: python -m benchmarks.loops [names]

Each gives a value and its gradient in float64. CasADi writes the C, and gcc compiles it with -O3.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from statistics import geometric_mean, median

import numpy as np

from .loop_programs import IN_C, PROGRAMS
from .worker import seconds_per_call

ROUNDS = 5


def ours(name):
    import autograd_nts as nts

    f, x = PROGRAMS[name](np, nts)
    compiled = nts.jit(nts.value_and_grad(f))
    return lambda: compiled(x)


def in_jax(name):
    import jax

    jax.config.update("jax_enable_x64", True)
    jax.scan = jax.lax.scan
    f, x = PROGRAMS[name](jax.numpy, jax)
    compiled, x = jax.jit(jax.value_and_grad(f)), jax.numpy.asarray(x)
    return lambda: jax.block_until_ready(compiled(x))


def in_c(name):
    """Called through CasADi's buffers, which cost less than its Python interface."""
    import casadi

    function, x = IN_C[name](casadi)
    with tempfile.TemporaryDirectory() as folder:
        generator = casadi.CodeGenerator("program.c")
        generator.add(function)
        source, library = generator.generate(folder + os.sep), f"{folder}/program.so"
        subprocess.run(["gcc", "-O3", "-fPIC", "-shared", source, "-o", library, "-lm"], check=True)
        buffers, run = casadi.external("program", library).buffer()
    results = np.zeros(1), np.zeros(len(x))
    buffers.set_arg(0, memoryview(x))
    for n, result in enumerate(results):
        buffers.set_res(n, memoryview(result))
    return lambda keep=(buffers, x): run() or results


ENGINES = {"ours": ours, "jax": in_jax, "c": in_c}


def work(engines, engine, name):
    """One engine on one program, in a process of its own. Each line of input starts a turn."""
    if engine.startswith("jax"):
        import jax  # noqa: F401  (importing is not part of the first call)
    else:
        import autograd_nts  # noqa: F401

    call = engines[engine](name)
    start = time.perf_counter()
    results = call()
    first = time.perf_counter() - start
    print(
        json.dumps([first, np.concatenate([np.asarray(x).ravel() for x in results]).tolist()]),
        flush=True,
    )
    for _ in sys.stdin:
        print(seconds_per_call(call, 0.15), flush=True)


def measure(module, engines, name, rtol=1e-6):
    """For each engine, the seconds of its first call from an empty cache, and of a later one."""
    workers, firsts, expected = {}, {}, None
    with tempfile.TemporaryDirectory() as cache:
        for engine in engines:
            workers[engine] = subprocess.Popen(
                [sys.executable, "-m", module, "--worker", engine, name],
                env={**os.environ, "NTS_CACHE_DIR": cache},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            firsts[engine], numbers = json.loads(workers[engine].stdout.readline())
            expected = expected or numbers
            np.testing.assert_allclose(numbers, expected, rtol, 1e-9, err_msg=f"{engine}, {name}")
        turns = {engine: [] for engine in workers}
        for engine, worker in [*workers.items()] * ROUNDS:
            print(file=worker.stdin, flush=True)
            turns[engine].append(float(worker.stdout.readline()))
        for worker in workers.values():
            worker.communicate()
    return firsts, {engine: median(times) for engine, times in turns.items()}


def main(names):
    print("| Program | Ours, µs | JAX, µs | C, µs | JAX / ours | First call, ours and JAX, s |")
    print("|---|--:|--:|--:|--:|---|")
    ratios = []
    for name in names or PROGRAMS:
        firsts, seconds = measure(__spec__.name, [*ENGINES][: 2 + (name in IN_C)], name)
        ratios.append(seconds["jax"] / seconds["ours"])
        times = (f"{seconds[each] * 1e6:,.1f}" if each in seconds else "" for each in ENGINES)
        first = f"{firsts['ours']:.2f}, {firsts['jax']:.2f}"
        print(f"| {name} | {' | '.join(times)} | {ratios[-1]:.1f} | {first} |", flush=True)
    print(f"\nGeometric mean: {geometric_mean(ratios):.1f}")


if __name__ == "__main__":
    work(ENGINES, *sys.argv[2:]) if sys.argv[1:2] == ["--worker"] else main(sys.argv[1:])
