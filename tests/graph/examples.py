"""Functions and models whose graphs the tests look at."""

import inspect

import numpy as np

import autograd_nts as nts
from autograd_nts import nn

X = np.array([[0.5, -1.0, 2.0], [1.5, 0.25, -0.75]])
W = np.array([[0.2, -0.4], [0.1, 0.3], [-0.5, 0.6]])
TEXTS = ['say "a" \\N & <b>', "</script><script>window.ran=1</script>", "вес 权重 $x {a|b} #1; `c`"]


def layer(x, w):
    return np.sum(np.tanh(x @ w))


def line_with(text, function):
    """The number of the line of `function` that holds this text."""
    lines, first = inspect.getsourcelines(function)
    return first + next(n for n, line in enumerate(lines) if text in line)


def only(graph, kernel):
    (node,) = (node for node, name in graph.nodes(data="kernel") if name == kernel)
    return node


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(3)
        self.mlp = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 3))

    def forward(self, x):
        return x + self.mlp(self.norm(x))


def training_graph():
    block = Block()

    def step(x):
        loss = block(x).mean()
        loss.backward()
        return loss

    return nts.make_graph(step, X.astype("float32"))


def labelled_graph():
    """An input, a constant and an operator, and a module too, named with awkward texts."""
    model = nn.Sequential()
    model.add_module(TEXTS[0], nn.Tanh())
    weight = nts.tensor(X, name=TEXTS[1])

    def f(x):
        y = model(x) * weight
        y.name = TEXTS[2]
        return y

    f.__name__ = TEXTS[1]
    return nts.make_graph(f, nts.tensor(X, name=TEXTS[0]))


def chain(length):
    def f(x):
        for _ in range(length):
            x = np.sin(x)
        return x

    return f
