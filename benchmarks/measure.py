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


def in_turns(jobs, variant="standard", rounds=9, duration=0.15):
    """The median for each pair of an engine and a case. Short turns share out a machine's noise."""
    with ExitStack() as stack:
        workers, expected = [], {}
        for engine, case in jobs:
            workers.append(stack.enter_context(_start(engine, case, variant)))
            numbers = _answer(workers[-1])
            message = f"{engine} and {jobs[0][0]} disagree on {case}"
            np.testing.assert_allclose(
                numbers, expected.setdefault(case, numbers), 5e-3, err_msg=message
            )
        turns = [[_answer(worker, duration) for worker in workers] for _ in range(rounds)]
    return [Figures(median(x[0] for x in own), own[-1][1]) for own in zip(*turns, strict=True)]


def side_by_side(engines, case, variant="standard", **timing):
    figures = in_turns([(engine, case) for engine in engines], variant, **timing)
    return dict(zip(engines, figures, strict=True))


def first_step(case, rounds=3):
    """Seconds from a process's start to the end of its first step: cold, warm, and JAX's."""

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
