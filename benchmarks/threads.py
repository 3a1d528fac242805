"""Train steps with more threads than free cores, as multiples of one thread's time beside them.

python -m benchmarks.threads [workload ...]        (on Linux)
"""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from itertools import cycle

import numpy as np

from autograd_nts.runtime import threads

from .engines import Nts
from .workloads import build

SECONDS, ROUNDS = 0.1, 4


@contextmanager
def rivals(count):
    """Other processes, each of which wants a whole core."""
    command = [sys.executable, "-S", "-c", "print(flush=True)\nwhile True: pass"]
    running = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(count)]
    try:
        for each, core in zip(running, cycle(os.sched_getaffinity(0))):
            os.sched_setaffinity(each.pid, [core])
            each.stdout.readline()
        yield
    finally:
        for each in running:
            each.kill()
            each.communicate()


def mean_time(step):
    """The mean, since it is the rare long waits that matter."""
    start, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < SECONDS:
        step()
        count += 1
    return elapsed / count


def warm_step(name, count):
    threads.choose(count)  # unlike `set_num_threads`, this leaves the other steps compiled
    step = Nts().train_step(build(name))
    for _ in range(4):
        step()
    return step


def main(names):
    cores = threads.get_num_threads()
    counts = [1, cores, 4 * cores, 16 * cores]
    print("threads        ", *(f"{n:6}" for n in counts[1:]))
    for name in names:
        steps = [warm_step(name, n) for n in counts]
        for load in (0, cores // 2, cores, 2 * cores):
            with rivals(load):
                one, *others = np.mean([[*map(mean_time, steps)] for _ in range(ROUNDS)], 0)
            ratios = (f"{each / one:6.2f}" for each in others)
            print(f"{name:6}{load:2} rivals", *ratios, f"of {1e6 * one:.0f} µs")


if __name__ == "__main__":
    main(sys.argv[1:] or ["toy", "mlp", "pinn", "rnn", "cnn"])
