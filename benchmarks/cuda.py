"""The train steps on the GPU, beside eager PyTorch and PyTorch's CUDA graphs.

Each step ends by reading its loss, which waits for the GPU. So the engines can share a process,
and need no events to be timed.
"""

import sys
from statistics import median

import numpy as np

import autograd_nts as nts

from .engines import RATE, Nts, Torch
from .worker import seconds_per_call
from .workloads import build

WARM_UP = 3  # eager steps, on a stream of their own, that PyTorch needs before a capture


class TorchGraphs(Torch):
    """Forward, backward and Adam, captured once and then replayed."""

    def train_step(self, workload):
        cuda = self.torch.cuda
        p = {name: self.array(x).requires_grad_() for name, x in workload.parameters.items()}
        optimizer = self.torch.optim.Adam(p.values(), lr=RATE, fused=True, capturable=True)
        batch = [self.array(x) for x in workload.batch]

        def update():
            optimizer.zero_grad()
            loss = workload.loss(self, p, *batch)
            loss.backward()
            optimizer.step()
            return loss.detach()

        def losses():
            stream, graph = cuda.Stream(), cuda.CUDAGraph()
            cuda.synchronize()
            for _ in range(WARM_UP):
                with cuda.stream(stream):
                    value = update().item()
                yield value
            with cuda.graph(graph, stream=stream):
                loss = update()
            while True:
                graph.replay()
                yield loss.item()

        return losses().__next__


def side_by_side(engines, name, rounds):
    """Each engine's median seconds a step, once their first losses have agreed."""
    steps = {title: engine.train_step(build(name)) for title, engine in engines.items()}
    losses = {title: [step() for _ in range(WARM_UP + 2)] for title, step in steps.items()}
    for title, found in losses.items():
        message = f"{title} and torch eager disagree on {name}"
        np.testing.assert_allclose(found, losses["torch eager"], 5e-3, err_msg=message)
    turns = [[seconds_per_call(step, 0.3) for step in steps.values()] for _ in range(rounds)]
    return dict(zip(steps, map(median, zip(*turns, strict=True)), strict=True))


def main(args):
    try:
        nts.zeros(1).to("cuda")
    except RuntimeError as error:
        sys.exit(str(error).splitlines()[0])
    engines = {
        "nts.jit": Nts(device="cuda"),
        "torch eager": Torch(device="cuda"),
        "torch graphs": TorchGraphs(device="cuda"),
    }
    torch = engines["torch eager"].torch
    if not torch.cuda.is_available():
        sys.exit(f"torch {torch.__version__} cannot use the GPU: install a build for CUDA")
    torch.backends.cudnn.allow_tf32 = False  # all engines multiply in float32
    torch.backends.cudnn.benchmark = True
    print(f"### Train step, µs ({torch.cuda.get_device_name()}, torch {torch.__version__})\n")
    print(f"| | {' | '.join(engines)} | times eager | times graphs |\n|---{'|--:' * 5}|")
    for name in args.workloads:
        ours, *theirs = seconds = side_by_side(engines, name, args.rounds).values()
        cells = [*(f"{x * 1e6:,.0f}" for x in seconds), *(f"{x / ours:.2f}" for x in theirs)]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
