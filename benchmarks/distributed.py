"""Two one-thread ranks against one, on the cnn with 64 samples a rank."""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from .engines import RATE, Nts
from .workloads import build

ON_LOOPBACK = ["-launcher", "fork", "-localhost", "127.0.0.1", "-hosts", "127.0.0.1"]


def train(steps):
    """One rank's part. Rank 0 prints the job's samples a second."""
    import autograd_nts as nts

    engine, workload = Nts(), build("cnn")
    p = {name: nts.tensor(x, requires_grad=True) for name, x in workload.parameters.items()}
    optimizer = nts.distributed.DataParallel(nts.optim.Adam(p.values(), lr=RATE))
    loss_of, batch = workload.loss, [nts.tensor(x) for x in workload.batch]

    @nts.jit
    def step(*batch):
        optimizer.zero_grad()
        loss = loss_of(engine, p, *batch)
        loss.backward()
        optimizer.step()
        return loss

    for count in (5, steps):  # the first run compiles
        start = time.perf_counter()
        for _ in range(count):
            step(*batch).item()
    seconds = time.perf_counter() - start
    if nts.distributed.rank() == 0:
        print(steps * len(batch[0]) * nts.distributed.size() / seconds)


def samples_a_second(ranks, steps):
    mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
    script = [sys.executable, "-m", "benchmarks.distributed", "--worker", f"--steps={steps}"]
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    return float(
        subprocess.check_output(
            [mpiexec, *ON_LOOPBACK, "-n", str(ranks), *script],
            cwd=Path(__file__).parent.parent,
            env={**inherited, "NTS_NUM_THREADS": "1", "UCX_TLS": "self,sm"},
        )
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=150)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        train(options.steps)
        return
    turns = [[samples_a_second(n, options.steps) for n in (1, 2)] for _ in range(options.rounds)]
    one, two = map(median, zip(*turns, strict=True))
    print(f"one rank {one:,.0f}, two ranks {two:,.0f} samples a second: {two / one:.2f}×")


if __name__ == "__main__":
    main()
