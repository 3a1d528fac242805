"""One engine on one case, in a process of its own. It answers each line of input with a timing."""

import json
import resource
import sys
import time

from .cases import CASES
from .engines import ENGINES
from .workloads import build


def seconds_per_call(call, duration):
    """The median over short bursts, after a warm-up that wakes the engine's threads."""
    start, calls = time.perf_counter(), 0
    while time.perf_counter() - start < duration / 5:
        call()
        calls += 1
    burst, times = max(1, calls // 4), []
    while time.perf_counter() - start < duration or len(times) < 3:
        before = time.perf_counter()
        for _ in range(burst):
            call()
        times.append((time.perf_counter() - before) / burst)
    return sorted(times)[len(times) // 2]


def choose_torch_threads(torch, call):
    def seconds(threads):
        torch.set_num_threads(threads)
        return seconds_per_call(call, 0.4)

    most = torch.get_num_threads()
    torch.set_num_threads(min({1, max(1, most // 2), most}, key=seconds))


def main(engine_name, case, variant, first_step_only=False):
    engine = ENGINES[engine_name](variant == "float64")
    if first_step_only:
        print(json.dumps(engine.train_step(build(case, variant))()), flush=True)
        return
    call, numbers = CASES[case](engine, variant)
    if engine_name == "torch eager":
        choose_torch_threads(engine.torch, call)
    print(json.dumps(numbers), flush=True)
    for line in sys.stdin:
        seconds = seconds_per_call(call, float(line))
        unit = 1 if sys.platform == "darwin" else 1024
        print(
            json.dumps([seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit]),
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
