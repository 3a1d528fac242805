"""The chart of the train steps."""

import numpy as np

COLOURS = ("#0b6bcb", "#6b7280", "#9ca3af", "#d1d5db")


def draw(results, ours, peers, path):
    """Bars of each engine's speed, with the best peer on each workload as 1."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 2.9), layout="constrained")
    axes, places = figure.subplots(), np.arange(len(results))
    best = np.array([min(each[peer].seconds for peer in peers) for each in results.values()])
    for number, (engine, colour) in enumerate(zip((ours, *peers), COLOURS, strict=True)):
        speeds = best / [each[engine].seconds for each in results.values()]
        bars = axes.bar(places + (number - 1.5) * 0.21, speeds, 0.19, label=engine, color=colour)
        if engine == ours:
            axes.bar_label(bars, fmt="%.1f×", color=colour, fontweight="bold", padding=2)
    axes.axhline(1, color="black", linewidth=0.6, linestyle=":")
    axes.set_xticks(places, list(results))
    axes.set_ylabel("train steps a second\n(best peer = 1)")
    axes.margins(y=0.12)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "chart"}):
        figure.savefig(path, metadata={"Date": None})
