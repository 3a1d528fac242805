"""Your own operator, your own gradient, and your own kernel in place of one of the engine's."""

import math

import numpy as np
from common import command_line, plot_path
from matplotlib.figure import Figure

import autograd_nts as nts
from autograd_nts import extern, kernels

command_line(__doc__).parse_args()


# 1. An elementwise operator is a Python function of floats, which numba compiles. Lambert's W
# solves w·eʷ = x, here for x ≥ 0. It needs a loop, but its derivative does not.
@extern.register("lambert_w", derivative=lambda x: 1 / (x + np.exp(lambert_w(x))))
def lambert_w(x):
    w = math.log1p(x)
    for _ in range(20):
        w -= (w - x * math.exp(-w)) / (w + 1)  # Newton's method
    return w


# Higher orders come from differentiating that derivative. At 0 the n-th is (−n)ⁿ⁻¹.
orders = [lambert_w]
for _ in range(3):
    orders.append(nts.grad(orders[-1]))
print("W and its derivatives at 0:", [f(0.0).item() for f in orders])
print("Finite differences agree:", nts.gradcheck(lambert_w, np.array([0.5, 2.0, 30.0])))

# It is one node of the graph, and `jit` fuses it with its neighbours into one loop.
x = np.linspace(0, 3, 200)
print(f"\n{nts.jit(lambda x: 2 * lambert_w(x * x) + 1).graph(x)}\n")


# 2. A function of whole tensors can have a gradient of your choice, as in JAX.
@nts.custom_vjp
def rounded(x):
    return np.round(x)


rounded.defvjp(lambda x: (np.round(x), None), lambda _, dy: (dy,))  # as if it did not round
print("The slope of rounded(x)² at 2.7:", nts.grad(lambda x: rounded(x) ** 2)(2.7).item())


# 3. Every operator and gradient finds its kernel by name, and you can step in for a while.
def spy(original, *tensors, **settings):
    print("  matmul_grad gets the shapes", [each.shape for each in tensors])
    return original(*tensors, **settings)


print("The gradient of matmul_v2 runs the kernel", kernels.resolve("matmul_v2_grad"))
with kernels.override("matmul_grad", spy):
    nts.grad(lambda w: (np.ones((4, 3)) @ w).sum())(np.ones((3, 2)))

# 4. Or replace a kernel for good. Compiled functions follow.
slope = nts.jit(nts.grad(nts.relu))
print("The slope of relu at −1:", slope(-1.0).item())


@kernels.register("relu_grad", dtypes=["float32", "float64"])
def leaky_gradient(x, dy):
    return np.where(x > 0, dy, 0.1 * dy)


print("With our own kernel:", slope(-1.0).item())

figure = Figure(figsize=(6, 4), layout="constrained")
axes = figure.subplots()
for order, f in enumerate(orders[:3]):
    axes.plot(x, nts.vmap(f)(x).numpy(), label="W" + "′" * order)
axes.set(title="Lambert's W and its derivatives", xlabel="x")
axes.legend()
figure.savefig(plot_path("own_operator.png"))
