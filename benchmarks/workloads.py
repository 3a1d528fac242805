"""The eight models, each written once over an engine's functions `e` (see `engines.py`)."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np


class Workload(NamedTuple):
    """`loss(e, parameters, *batch)` is a scalar. Weights are (out, in), as in `nn.Linear`."""

    loss: Callable
    parameters: dict[str, np.ndarray]
    batch: tuple[np.ndarray, ...]


class Maker:
    """Seeded parameters and data. With `odd`, hidden widths are no multiple of a vector's."""

    def __init__(self, dtype="float32", batch=None, odd=False):
        self.random, self.dtype, self.odd = np.random.default_rng(0), dtype, odd
        self.scale_batch = batch or (lambda size: size)
        self.parameters = {}

    def width(self, size):
        return size + size // 8 + 1 if self.odd else size

    def normal(self, *shape, scale=1.0):
        return (scale * self.random.normal(size=shape)).astype(self.dtype)

    def labels(self, classes, *shape):
        return self.random.integers(classes, size=shape)

    def layer(self, name, outputs, *inputs):
        self.parameters[f"{name}.w"] = self.normal(outputs, *inputs, scale=np.prod(inputs) ** -0.5)
        self.parameters[f"{name}.b"] = self.normal(outputs, scale=0.01)

    def transposed(self, name, inputs, outputs, *taps):
        self.layer(name, inputs, outputs, *taps)
        self.parameters[f"{name}.b"] = self.normal(outputs, scale=0.01)

    def layers(self, first, *hidden, last):
        sizes = [first, *map(self.width, hidden), last]
        for i in range(len(sizes) - 1):
            self.layer(i, sizes[i + 1], sizes[i])

    def norm(self, name, size):
        self.parameters[f"{name}.w"] = np.ones(size, self.dtype)
        self.parameters[f"{name}.b"] = np.zeros(size, self.dtype)


def of(p, name):
    return p[f"{name}.w"], p[f"{name}.b"]


def dense(e, p, x, activation):
    last = len(p) // 2 - 1
    for i in range(last):
        x = activation(e.linear(x, *of(p, i)))
    return e.linear(x, *of(p, last))


def toy(make):
    def loss(e, p, x, y):
        return e.cross_entropy(dense(e, p, x, e.tanh), y)

    make.layers(2, 32, 32, last=2)
    n = make.scale_batch(64)
    return Workload(loss, make.parameters, (make.normal(n, 2), make.labels(2, n)))


def mlp(make):
    def loss(e, p, x, y):
        return e.cross_entropy(dense(e, p, x, e.relu), y)

    make.layers(784, 256, 128, last=10)
    n = make.scale_batch(128)
    return Workload(loss, make.parameters, (make.normal(n, 784), make.labels(10, n)))


def pinn(make):
    def loss(e, p, points):
        def solution(points):
            u = dense(e, p, points, e.tanh)[:, 0]
            return u.sum(), u

        def slopes(points):
            first, u = e.grad(solution, points)
            return first[:, 0].sum(), (first, u)

        second, (first, u) = e.grad(slopes, points)
        residual = first[:, 1] + u * first[:, 0] - 0.01 / np.pi * second[:, 0]
        return (residual**2).mean()

    make.layers(2, 32, 32, 32, last=1)
    return Workload(loss, make.parameters, (make.normal(make.scale_batch(1024), 2),))


def rnn(make):
    n, size, steps, features = make.scale_batch(32), make.width(64), 32, 16

    def loss(e, p, x, h, y):
        for t in range(steps):
            a, b = e.linear(x[t], *of(p, "input")), e.linear(h, *of(p, "hidden"))
            reset = e.sigmoid(a[:, :size] + b[:, :size])
            keep = e.sigmoid(a[:, size : 2 * size] + b[:, size : 2 * size])
            new = e.tanh(a[:, 2 * size :] + reset * b[:, 2 * size :])
            h = new + keep * (h - new)
        return e.cross_entropy(e.linear(h, *of(p, "out")), y)

    make.layer("input", 3 * size, features)
    make.layer("hidden", 3 * size, size)
    make.layer("out", 10, size)
    batch = make.normal(steps, n, features), make.normal(n, size), make.labels(10, n)
    return Workload(loss, make.parameters, batch)


def cnn(make):
    def loss(e, p, x, y):
        x = e.images(x)
        for name in ("first", "second"):
            x = e.max_pool(e.relu(e.conv(x, *of(p, name))))
        return e.cross_entropy(e.linear(e.flatten_images(x), *of(p, "out")), y)

    n, first, second = make.scale_batch(64), make.width(16), make.width(32)
    make.layer("first", first, 1, 5, 5)
    make.layer("second", second, first, 5, 5)
    make.layer("out", 10, second * 4 * 4)
    return Workload(loss, make.parameters, (make.normal(n, 1, 28, 28), make.labels(10, n)))


def unet(make):
    n, widths, classes = make.scale_batch(8), [*map(make.width, (16, 32, 64))], 4

    def block(e, p, x, name):
        for part in (f"{name}.first", f"{name}.second"):
            x = e.relu(e.batch_norm(e.conv(x, p[part], None, padding=1), *of(p, f"{part}.norm")))
        return x

    def loss(e, p, x, y):
        x, skips = e.images(x), []
        for level in range(len(widths) - 1):
            skips.append(block(e, p, x, f"down{level}"))
            x = e.max_pool(skips[-1])
        x = block(e, p, x, f"down{len(skips)}")
        for level in reversed(range(len(skips))):
            x = e.conv_transpose(x, *of(p, f"enlarge{level}"), stride=2)
            x = block(e, p, e.join_channels(skips[level], x), f"up{level}")
        return e.pixel_cross_entropy(e.conv(x, *of(p, "out")), y)

    def add_block(name, inputs, outputs):
        for part, size in ((f"{name}.first", inputs), (f"{name}.second", outputs)):
            make.parameters[part] = make.normal(outputs, size, 3, 3, scale=(9 * size) ** -0.5)
            make.norm(f"{part}.norm", outputs)

    for level, (inputs, outputs) in enumerate(pairwise([3, *widths])):
        add_block(f"down{level}", inputs, outputs)
    for level, (narrow, wide) in enumerate(pairwise(widths)):
        make.transposed(f"enlarge{level}", wide, narrow, 2, 2)
        add_block(f"up{level}", 2 * narrow, narrow)
    make.layer("out", classes, widths[0], 1, 1)
    batch = make.normal(n, 3, 64, 64), make.labels(classes, n, 64, 64)
    return Workload(loss, make.parameters, batch)


def vae(make):
    n, narrow, wide, latent = make.scale_batch(64), make.width(32), make.width(64), 16
    halving = {"stride": 2, "padding": 1}

    def loss(e, p, x, noise):
        h = x = e.images(x)
        for name in ("first", "second"):
            h = e.relu(e.conv(h, *of(p, name), **halving))
        moments = e.linear(e.flatten_images(h), *of(p, "encode"))
        mean, log_variance = moments[:, :latent], moments[:, latent:]
        z = mean + noise * e.exp(0.5 * log_variance)
        h = e.images(e.relu(e.linear(z, *of(p, "decode"))).reshape(n, wide, 7, 7))
        h = e.relu(e.conv_transpose(h, *of(p, "third"), **halving))
        logits = e.conv_transpose(h, *of(p, "fourth"), **halving)
        divergence = 0.5 * (mean**2 + e.exp(log_variance) - 1 - log_variance).sum()
        return (e.total_binary_cross_entropy(logits, x) + divergence) / n

    make.layer("first", narrow, 1, 4, 4)
    make.layer("second", wide, narrow, 4, 4)
    make.layer("encode", 2 * latent, wide * 7 * 7)
    make.layer("decode", wide * 7 * 7, latent)
    make.transposed("third", wide, narrow, 4, 4)
    make.transposed("fourth", narrow, 1, 4, 4)
    images = make.random.random((n, 1, 28, 28)).astype(make.dtype)
    return Workload(loss, make.parameters, (images, make.normal(n, latent)))


def gpt(make):
    n, heads, tokens, words = make.scale_batch(16), 4, 64, 96
    size = heads * make.width(32)

    def loss(e, p, text, following):
        x = e.embed(text, p["words"]) + p["places"]
        for i in range(2):
            qkv = e.linear(e.layer_norm(x, *of(p, f"{i}.norm1")), *of(p, f"{i}.qkv"))
            qkv = qkv.reshape(n, tokens, 3, heads, -1)
            mixed = e.causal_attention(*(qkv[:, :, j].swapaxes(1, 2) for j in range(3)))
            x = x + e.linear(mixed.swapaxes(1, 2).reshape(n, tokens, size), *of(p, f"{i}.join"))
            wide = e.linear(e.layer_norm(x, *of(p, f"{i}.norm2")), *of(p, f"{i}.up"))
            x = x + e.linear(e.gelu(wide), *of(p, f"{i}.down"))
        logits = e.linear(e.layer_norm(x, *of(p, "norm")), *of(p, "out"))
        return e.cross_entropy(logits.reshape(-1, words), following.reshape(-1))

    make.parameters["words"] = make.normal(words, size, scale=0.1)
    make.parameters["places"] = make.normal(tokens, size, scale=0.1)
    for i in range(2):
        make.norm(f"{i}.norm1", size)
        make.layer(f"{i}.qkv", 3 * size, size)
        make.layer(f"{i}.join", size, size)
        make.norm(f"{i}.norm2", size)
        make.layer(f"{i}.up", 4 * size, size)
        make.layer(f"{i}.down", size, 4 * size)
    make.norm("norm", size)
    make.layer("out", words, size)
    batch = make.labels(words, n, tokens), make.labels(words, n, tokens)
    return Workload(loss, make.parameters, batch)


WORKLOADS = {each.__name__: each for each in (toy, mlp, pinn, rnn, cnn, unet, vae, gpt)}

# The ways in which every workload can be varied, as arguments of `Maker`.
VARIANTS = {
    "standard": {},
    "odd-widths": {"odd": True},
    "batch-1": {"batch": lambda size: 1},
    "short-batch": {"batch": lambda size: size * 5 // 8 - 1},
    "batch-x10": {"batch": lambda size: 10 * size},
    "float64": {"dtype": "float64"},
}


def build(name, variant="standard"):
    return WORKLOADS[name](Maker(**VARIANTS[variant]))


def step_flops(name):
    """The arithmetic of one train step, as the profiler counts it."""
    import autograd_nts as nts

    from .engines import Nts

    step = Nts().train_step(build(name))
    with nts.profile() as profile:
        step()
    return profile.flops
