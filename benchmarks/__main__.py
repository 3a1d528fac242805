"""Prints the tables of docs/performance.md, and draws the README's chart."""

import argparse
import os
import platform
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean

from .cases import CHAIN_OPERATORS
from .chart import draw
from .measure import first_step, in_turns, peak_flops, side_by_side
from .workloads import VARIANTS, WORKLOADS, step_flops

OURS, PEERS = "nts.jit", ("jax.jit", "torch.compile", "torch eager")
EXTRA = ("unet", "vae")  # models that the headline figure leaves out


def table(title, header, rows):
    """A Markdown table, printed as its rows are measured."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|---{'|--:' * (len(header) - 1)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def micro(figures):
    return f"{figures.seconds * 1e6:,.{int(figures.seconds < 1e-4)}f}"


def lead(figures):
    """How many times faster we are than the best peer."""
    return min(figures[name].seconds for name in PEERS if name in figures) / figures[OURS].seconds


def steps(args):
    peak, results, engines = 0.0, {}, (OURS, *PEERS, "nts eager")
    for name in args.workloads:
        peak = max(peak, peak_flops())  # a busy neighbour can hide it for minutes
        results[name] = side_by_side(engines, name, rounds=args.rounds)
    rates = {name: step_flops(name) / each[OURS].seconds for name, each in results.items()}
    table(
        f"Train step, µs (this machine's peak is {peak / 1e9:.0f} GFLOPS)",
        ["", *engines[:-1], "times faster", "GFLOPS", "of peak"],
        [
            [
                *(name, *(micro(each[engine]) for engine in engines[:-1]), f"**{lead(each):.2f}**"),
                *(f"{rates[name] / 1e9:.0f}", f"{rates[name] / peak:.0%}"),
            ]
            for name, each in results.items()
        ],
    )
    if leads := [lead(each) for name, each in results.items() if name not in EXTRA]:
        print(f"\nGeometric mean without {' and '.join(EXTRA)}: {geometric_mean(leads):.2f}")
    table(
        "Eager train step, µs",
        ["", "nts eager", "torch eager", "ratio"],
        [
            [name, micro(ours), micro(theirs), f"{ours.seconds / theirs.seconds:.2f}"]
            for name, each in results.items()
            for ours, theirs in [(each["nts eager"], each["torch eager"])]
        ],
    )
    table(
        "Peak memory of the process, MiB",
        ["", *engines],
        [
            [name, *(str(x.peak_bytes >> 20) for x in each.values())]
            for name, each in results.items()
        ],
    )
    if args.chart:
        draw(results, OURS, PEERS, args.chart)


def own_adam(args):
    def row(name):
        each = side_by_side(("nts.jit, own Adam", "jax.jit"), f"aged {name}", rounds=args.rounds)
        ours, theirs = each.values()
        return [name, micro(ours), micro(theirs), f"**{theirs.seconds / ours.seconds:.2f}**"]

    title = "Train step with a user's Adam, after 2,000 steps, µs"
    table(title, ["", OURS, "jax.jit", "times faster"], map(row, ("toy", "mlp", "pinn", "rnn")))


def sizes(args):
    def row(variant):
        engines = (OURS, *args.peers)
        results = (side_by_side(engines, x, variant, rounds=args.rounds) for x in args.workloads)
        return [variant, *(f"{lead(each):.2f}" for each in results)]

    title = f"Other sizes: times faster than the best of {', '.join(args.peers)}"
    table(title, ["", *args.workloads], map(row, args.variants))


def start(args):
    def row(name):
        cold, warm, jax = first_step(name)
        return [name, *(f"{x:.2f}" for x in (cold, warm, jax, cold / jax, warm / jax))]

    header = ["", "empty cache", "warm cache", "jax.jit", "empty / JAX", "warm / JAX"]
    table("From process start to the end of the first step, s", header, map(row, args.workloads))


def transforms(args):
    engines = (OURS, "jax.jit", "torch eager")

    def row(case):
        each = side_by_side(engines, case, rounds=args.rounds)
        return [case, *map(micro, each.values()), f"**{lead(each):.2f}**"]

    def cost(name):
        jobs = [(OURS, f"{what} {name}") for what in ("function", "gradient")]
        function, gradient = in_turns(jobs, rounds=args.rounds)
        return [
            name,
            micro(function),
            micro(gradient),
            f"{gradient.seconds / function.seconds:.2f}",
        ]

    cases = ("per-sample gradients", "Rosenbrock Hessian", "Hessian-vector product")
    table("Transforms, µs", ["", OURS, "jax.jit", "torch.func", "times faster"], map(row, cases))
    header = ["", "function", "gradient", "ratio"]
    table("Cost of a compiled gradient, µs", header, map(cost, ("toy", "mlp", "pinn")))


def operators(args):
    each = side_by_side(("nts eager", "torch eager"), "chain", rounds=args.rounds)
    ours, theirs = (x.seconds / CHAIN_OPERATORS * 1e6 for x in each.values())
    row = ["16 elements", f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}"]
    table("Eager forward and backward, µs per operator", ["", *each, "ratio"], [row])


PARTS = {part.__name__: part for part in (steps, own_adam, sizes, start, transforms, operators)}


def main():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=["steps"])
    parser.add_argument("--all", dest="parts", action="store_const", const=list(PARTS))
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS)[1:])
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS, help="for `sizes`")
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--chart", type=Path, help="draw the train steps into this file")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    args = parser.parse_args()
    if args.device == "cuda":
        from . import cuda

        return cuda.main(args)
    versions = ", ".join(f"{name} {version(name)}" for name in ("numpy", "numba", "jax", "torch"))
    machine = f"{platform.machine()}, {os.cpu_count()} cores"
    print(f"{machine}; Python {platform.python_version()}, {versions}")
    for part in args.parts:
        PARTS[part](args)


if __name__ == "__main__":
    main()
