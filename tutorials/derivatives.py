"""Derivatives and graphs in five minutes, and then a network that tells two spirals apart."""

import networkx as nx
import numpy as np
from common import command_line, plot_path
from matplotlib.figure import Figure
from tqdm import trange

import autograd_nts as nts

quick = command_line(__doc__).parse_args().quick


# 1. `grad` turns a function written in plain NumPy into its derivative. That is a function too.
def f(x):
    return x * np.sin(x)


slope = nts.grad(f)
curvature = nts.grad(slope)
print(f"f(x) = x sin x:  f'(π) = {slope(np.pi).item():.4f}, f''(π) = {curvature(np.pi).item():.4f}")

# 2. Transforms nest. `vmap` applies a function to each element, with no Python loop.
print("f' at 0, 1 and 2:", nts.vmap(slope)(np.arange(3.0)))
print("The Hessian of x²y at (1, 2):", nts.hessian(lambda p: p[0] ** 2 * p[1])(np.array([1.0, 2])))

# 3. PyTorch's way works too.
x = nts.tensor(np.pi, requires_grad=True)
f(x).backward()
print("x.grad:", x.grad)

# 4. Any function has a graph, which you can print, search with networkx, run and draw.
graph = nts.make_graph(slope, np.pi)
print(f"\n{graph}\n")
print("Its longest path:", " → ".join(graph.nodes[n]["name"] for n in nx.dag_longest_path(graph)))
print("Running it at π gives", graph(np.pi))
graph.draw(plot_path("derivatives.html"))

# 5. Learning is following a gradient downhill. The data are two noisy spirals.
random = np.random.default_rng(0)
labels, radii = random.integers(2, size=600), np.sqrt(random.uniform(0.01, 1, 600))
angles = 3 * np.pi * radii + np.pi * labels
points = radii[:, None] * np.stack([np.cos(angles), np.sin(angles)], axis=1)
points += random.normal(scale=0.03, size=points.shape)
train, test = slice(400), slice(400, None)

# The parameters are a list of (weight, bias) pairs. Their gradient has the same structure.
sizes = [(2, 32), (32, 32), (32, 2)]
layers = [
    (random.normal(size=(m, n)) * 2 / np.sqrt(m), random.normal(size=n) / 2) for m, n in sizes
]


def logits(layers, x):
    for weight, bias in layers[:-1]:
        x = np.tanh(x @ weight + bias)
    weight, bias = layers[-1]
    return x @ weight + bias


def loss(layers, x, y):
    return nts.cross_entropy(logits(layers, x), y)


@nts.jit  # traced once, and from then on one call of machine code
def step(layers, x, y):
    value, slopes = nts.value_and_grad(loss)(layers, x, y)
    pairs = zip(layers, slopes, strict=True)
    return value, [(w - 0.2 * dw, b - 0.2 * db) for (w, b), (dw, db) in pairs]


for _ in (progress := trange(1000 if quick else 5000, desc="spirals")):
    value, layers = step(layers, points[train], labels[train])
    progress.set_postfix(loss=f"{value:.4f}", refresh=False)

guesses = logits(layers, points[test]).argmax(axis=1).numpy()
print(f"Held-out accuracy: {(guesses == labels[test]).mean():.1%}")

grid = np.meshgrid(*[np.linspace(-1.2, 1.2, 200)] * 2)
belief = nts.softmax(logits(layers, np.stack(grid, axis=-1)))[..., 1].numpy()
figure = Figure(figsize=(5, 5), layout="constrained")
axes = figure.subplots()
axes.contourf(*grid, belief, 20, cmap="coolwarm", alpha=0.5)
axes.contour(*grid, belief, [0.5], colors="black", linewidths=1)
axes.scatter(*points.T, c=labels, cmap="coolwarm", s=12, edgecolors="white", linewidths=0.3)
axes.set(title="The decision boundary", aspect="equal")
figure.savefig(plot_path("spirals.png"))
