"""Runs engines side by side: each in its own process, in turns, after their numbers have agreed."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np


class Figures(NamedTuple):
    seconds: float
    peak_bytes: int


def _start(*arguments, **environment):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    return subprocess.Popen(
        [sys.executable, "-m", "benchmarks.worker", *arguments],
        cwd=Path(__file__).parent.parent,
        env={**inherited, **environment},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def _answer(worker, question=None):
    if question is not None:
        print(question, file=worker.stdin, flush=True)
    if not (line := worker.stdout.readline()):
        raise RuntimeError(f"{' '.join(worker.args[3:])} failed; its error is above")
    return json.loads(line)


def side_by_side(engines, case, variant="standard", rounds=5, duration=0.4):
    """Each engine's median over the rounds."""
    with ExitStack() as stack:
        workers, numbers = {}, {}
        for engine in engines:
            workers[engine] = stack.enter_context(_start(engine, case, variant))
            numbers[engine] = _answer(workers[engine])
            message = f"{engine} and {engines[0]} disagree on {case}"
            np.testing.assert_allclose(numbers[engine], numbers[engines[0]], 5e-3, err_msg=message)
        turns = [{name: _answer(w, duration) for name, w in workers.items()} for _ in range(rounds)]
    return {
        name: Figures(median(t[name][0] for t in turns), turns[-1][name][1]) for name in engines
    }


def first_step(case, rounds=3):
    """Seconds from a process's start to the end of its first step: ours cold and warm, and JAX's."""

    def seconds(engine, **environment):
        start = time.perf_counter()
        with _start(engine, case, "standard", "first step only", **environment) as worker:
            _answer(worker)
            return time.perf_counter() - start

    turns = []
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as cache:
            ours = [seconds("nts.jit", NTS_CACHE_DIR=cache) for _ in ("cold", "warm")]
        turns.append([*ours, seconds("jax.jit")])
    return np.median(turns, axis=0)


def peak_flops():
    """The best rate that NumPy's BLAS reaches on a large float32 product."""
    square, best = np.ones((2048, 2048), np.float32), np.inf
    for _ in range(8):
        start = time.perf_counter()
        square @ square
        best = min(best, time.perf_counter() - start)
    return 2 * len(square) ** 3 / best
