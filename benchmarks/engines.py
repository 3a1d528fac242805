"""The same few functions on each engine, each in the fastest form that we know for it.

`train_step(workload)` gives a function that takes one Adam step and returns the loss as a float.
An engine is imported only when it is made, so that each has its process to itself.
"""

from functools import partial

import numpy as np

RATE = 1e-3


class _LikeTorch:
    """What is written alike with either `nn.functional`, which is `f`."""

    def batch_norm(self, x, w, b):
        return self.f.batch_norm(x, None, None, w, b, training=True)

    def conv_transpose(self, x, w, b, **geometry):
        return self.f.conv_transpose2d(x, w, b, **geometry)

    def pixel_cross_entropy(self, logits, labels):
        return self.f.cross_entropy(logits, labels)

    def total_binary_cross_entropy(self, logits, chances):
        return self.f.binary_cross_entropy_with_logits(logits, chances, reduction="sum")


class UsersAdam:
    """Adam as a user would write it. Nothing keeps its moments from becoming subnormal."""

    def __init__(self, nts, parameters, lr):
        self.nts, self.lr, self.count = nts, lr, nts.zeros(())
        self.state = [(p, nts.zeros_like(p), nts.zeros_like(p)) for p in parameters]

    def zero_grad(self):
        for p, _, _ in self.state:
            p.grad = None

    def step(self):
        with self.nts.no_grad():
            self.count += 1
            rate, spread = self.lr / (1 - 0.9**self.count), (1 - 0.999**self.count) ** -0.5
            for p, m, v in self.state:
                m[...] = 0.9 * m + 0.1 * p.grad
                v[...] = 0.999 * v + 0.001 * p.grad * p.grad
                p -= rate.astype(p.dtype) * m / (np.sqrt(v) * spread.astype(p.dtype) + 1e-8)


class Nts(_LikeTorch):
    def __init__(self, compiled=True, device="cpu", own_adam=False):
        import autograd_nts as nts

        self.nts, self.device = nts, device
        self.adam = partial(UsersAdam, nts) if own_adam else nts.optim.Adam
        self.compile = nts.jit if compiled else lambda f: f
        self.tanh, self.relu, self.sigmoid = nts.tanh, nts.relu, nts.sigmoid
        self.cross_entropy, self.layer_norm, self.conv = (
            nts.cross_entropy,
            nts.layer_norm,
            nts.conv2d,
        )
        self.f, self.exp = nts.nn.functional, nts.exp
        self.gradient, self.vmap, self.hessian, self.jvp = nts.grad, nts.vmap, nts.hessian, nts.jvp

    def array(self, x):
        return self.nts.tensor(x, device=self.device)

    def linear(self, x, w, b):
        return self.f.linear(x, w, b)

    def gelu(self, x):
        return self.nts.gelu(x, approximate="tanh")

    def join_channels(self, *images):
        return self.nts.concatenate(images, 1)

    def images(self, x):
        return x

    def max_pool(self, x):
        return self.nts.max_pool2d(x, 2)

    def flatten_images(self, x):
        return x.flatten(1)

    def embed(self, indices, table):
        return table[indices]

    def causal_attention(self, q, k, v):
        return self.nts.scaled_dot_product_attention(q, k, v, is_causal=True)

    def grad(self, f, x):
        return self.nts.grad(f, has_aux=True)(x)

    def wait(self, result):
        return result

    def train_step(self, workload):
        p = {name: self.array(x).requires_grad_() for name, x in workload.parameters.items()}
        optimizer = self.adam(p.values(), lr=RATE)
        batch = [self.array(x) for x in workload.batch]
        loss_of = workload.loss  # at each call, `jit` compares the NumPy arrays that a step names

        @self.compile
        def step(*batch):
            optimizer.zero_grad()
            loss = loss_of(self, p, *batch)
            loss.backward()
            optimizer.step()
            return loss

        return lambda: step(*batch).item()


class Jax:
    def __init__(self, float64=False):
        import jax

        jax.config.update("jax_enable_x64", float64)
        self.jax, self.np, self.compile, self.array = jax, jax.numpy, jax.jit, jax.numpy.asarray
        self.tanh, self.relu, self.sigmoid, self.gelu = (
            jax.numpy.tanh,
            jax.nn.relu,
            jax.nn.sigmoid,
            jax.nn.gelu,
        )
        self.gradient, self.vmap, self.hessian, self.jvp = jax.grad, jax.vmap, jax.hessian, jax.jvp
        self.exp, self.pixel_cross_entropy = jax.numpy.exp, self.cross_entropy
        self.wait = jax.block_until_ready

    def linear(self, x, w, b):
        return x @ w.T + b

    def cross_entropy(self, logits, labels):
        logs = self.jax.nn.log_softmax(logits)
        return -self.np.take_along_axis(logs, labels[..., None], -1).mean()

    def layer_norm(self, x, w, b):
        centred = x - x.mean(-1, keepdims=True)
        return centred * self.jax.lax.rsqrt((centred**2).mean(-1, keepdims=True) + 1e-5) * w + b

    def images(self, x):
        return x.transpose(0, 2, 3, 1)  # XLA's convolutions are fastest with channels last

    def conv(self, x, w, b, stride=1, padding=0):
        geometry, layouts = ([stride] * 2, [(padding, padding)] * 2), ("NHWC", "OIHW", "NHWC")
        y = self.jax.lax.conv_general_dilated(x, w, *geometry, None, None, layouts)
        return y if b is None else y + b

    def conv_transpose(self, x, w, b, stride, padding=0):
        if w.shape[2] == stride and not padding:  # the windows do not overlap: this is faster
            y = self.np.einsum("nhwc,coij->nhiwjo", x, w)
            return y.reshape(len(x), x.shape[1] * stride, x.shape[2] * stride, -1) + b
        margins, layouts = [(w.shape[2] - 1 - padding,) * 2] * 2, ("NHWC", "OIHW", "NHWC")
        return self.jax.lax.conv_transpose(x, w, [stride] * 2, margins, None, layouts, True) + b

    def batch_norm(self, x, w, b):
        centred = x - x.mean((0, 1, 2))
        return centred * (self.jax.lax.rsqrt((centred**2).mean((0, 1, 2)) + 1e-5) * w) + b

    def join_channels(self, *images):
        return self.np.concatenate(images, -1)

    def total_binary_cross_entropy(self, logits, chances):
        return (self.jax.nn.softplus(logits) - chances * logits).sum()

    def max_pool(self, x):
        n, height, width, channels = x.shape
        return x.reshape(n, height // 2, 2, width // 2, 2, channels).max((2, 4))

    def flatten_images(self, x):
        return x.transpose(0, 3, 1, 2).reshape(len(x), -1)

    def embed(self, indices, table):
        return table[indices]

    def causal_attention(self, q, k, v):
        scores = q @ k.swapaxes(-1, -2) * q.shape[-1] ** -0.5
        visible = np.tri(scores.shape[-1], dtype=bool)
        return self.jax.nn.softmax(self.np.where(visible, scores, -np.inf)) @ v

    def grad(self, f, x):
        return self.jax.grad(f, has_aux=True)(x)

    def train_step(self, workload):
        jax, each = self.jax, self.jax.tree.map
        p, batch = each(self.array, (workload.parameters, workload.batch))
        state = p, each(self.np.zeros_like, p), each(self.np.zeros_like, p), self.np.zeros(())

        def update(state, batch):
            p, m, v, t = state
            loss, g = jax.value_and_grad(lambda p: workload.loss(self, p, *batch))(p)
            m = each(lambda m, g: 0.9 * m + 0.1 * g, m, g)
            v = each(lambda v, g: 0.999 * v + 0.001 * g * g, v, g)
            rate, spread = RATE / (1 - 0.9 ** (t + 1)), (1 - 0.999 ** (t + 1)) ** -0.5
            p = each(lambda p, m, v: p - rate * m / (self.np.sqrt(v) * spread + 1e-8), p, m, v)
            return (p, m, v, t + 1), loss

        compiled = jax.jit(update, donate_argnums=0)

        def step():
            nonlocal state
            state, loss = compiled(state, batch)
            return float(loss)

        return step


class Torch(_LikeTorch):
    def __init__(self, compiled=False, device="cpu"):
        import torch

        self.torch, self.compiled, self.device = torch, compiled, device
        self.compile = torch.compile if compiled else lambda f: f
        self.f = f = torch.nn.functional
        self.tanh, self.relu, self.sigmoid = torch.tanh, torch.relu, torch.sigmoid
        self.linear, self.cross_entropy, self.conv, self.embed = (
            f.linear,
            f.cross_entropy,
            f.conv2d,
            f.embedding,
        )
        self.exp = torch.exp
        func = torch.func
        self.gradient, self.vmap, self.hessian, self.jvp = (
            func.grad,
            func.vmap,
            func.hessian,
            func.jvp,
        )

    def array(self, x):
        tensor = self.torch.tensor(x, device=self.device)
        return tensor.to(memory_format=self.torch.channels_last) if x.ndim == 4 else tensor

    def gelu(self, x):
        return self.f.gelu(x, approximate="tanh")

    def layer_norm(self, x, w, b):
        return self.f.layer_norm(x, w.shape, w, b)

    def join_channels(self, *images):
        return self.torch.cat(images, 1)

    def images(self, x):
        return x.contiguous(memory_format=self.torch.channels_last)

    def max_pool(self, x):
        return self.f.max_pool2d(x, 2)

    def flatten_images(self, x):
        return x.flatten(1)

    def causal_attention(self, q, k, v):
        return self.f.scaled_dot_product_attention(q, k, v, is_causal=True)

    def grad(self, f, x):
        if self.compiled:  # torch.compile refuses a double backward, but takes torch.func
            return self.torch.func.grad(f, has_aux=True)(x)
        x = x if x.requires_grad else x.detach().requires_grad_()
        y, aux = f(x)
        return self.torch.autograd.grad(y, x, create_graph=True)[0], aux

    def wait(self, result):
        return result

    def train_step(self, workload):
        p = {name: self.array(x).requires_grad_() for name, x in workload.parameters.items()}
        optimizer = self.torch.optim.Adam(p.values(), lr=RATE, fused=True)
        batch = [self.array(x) for x in workload.batch]
        forward = self.compile(lambda *batch: workload.loss(self, p, *batch))

        def step():
            optimizer.zero_grad()
            loss = forward(*batch)
            loss.backward()
            optimizer.step()
            return loss.item()

        return step


ENGINES = {
    "nts.jit": lambda float64: Nts(),
    "nts.jit, own Adam": lambda float64: Nts(own_adam=True),
    "nts eager": lambda float64: Nts(compiled=False),
    "jax.jit": Jax,
    "torch.compile": lambda float64: Torch(compiled=True),
    "torch eager": lambda float64: Torch(),
}
