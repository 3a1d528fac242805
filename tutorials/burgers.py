"""A physics-informed network solves Burgers' equation from the equation alone, with no data.

    u_t + u u_x = ν u_xx,    u(x, 0) = −sin πx,    u(±1, t) = 0,    ν = 0.01 / π

The wave steepens into a shock at x = 0. The loss holds second derivatives of the network, so
training takes third ones. The problem is that of Raissi, Perdikaris and Karniadakis (2019).
"""

import numpy as np
from common import command_line, plot_path
from matplotlib.figure import Figure
from tqdm import trange

import autograd_nts as nts
from autograd_nts import nn

quick = command_line(__doc__).parse_args().quick
rounds, count = (1, 200) if quick else (8, 1000)
VISCOSITY = 0.01 / np.pi

nts.seed(0)
random = np.random.default_rng(0)
hidden = [layer for inputs in (2, 24, 24, 24) for layer in (nn.Linear(inputs, 24), nn.Tanh())]
network = nn.Sequential(*hidden, nn.Linear(24, 1))
for layer in network[::2]:
    nn.init.xavier_normal_(layer.weight, gain=5 / 3)


def solution(x, t):
    """By construction it meets the initial and boundary conditions, and is odd in x as they are."""
    right, left = (network(np.stack([side * x, 2 * t - 1], axis=-1))[..., 0] for side in (2, -2))
    return t * (1 - x**2) * (right - left) - (1 - t) * np.sin(np.pi * x)


@nts.jit
def residual(x, t):
    """How far the equation is from holding, at each point."""
    # A point's u depends on that point alone, so the gradient of a sum holds every point's slope.
    slopes = nts.grad(lambda x, t: solution(x, t).sum(), argnums=(0, 1))
    u_x, u_t = slopes(x, t)
    u_xx = nts.grad(lambda x: slopes(x, t)[0].sum())(x)
    return u_t + solution(x, t) * u_x - VISCOSITY * u_xx


@nts.jit
def backward(x, t):
    network.zero_grad()
    loss = np.mean(residual(x, t) ** 2)
    loss.backward()
    return loss


def draw_points():
    """Half of the points fall anywhere, and half where the residual is large: near the shock."""
    x, t = random.random((2, 10 * count), "float32")  # by symmetry, x ≥ 0 will do
    with nts.no_grad():
        size = np.abs(residual(x, t)).numpy().astype(float)
    chosen = random.choice(len(x), count, replace=False, p=(size / size.sum() + 1 / len(x)) / 2)
    return x[chosen], t[chosen]


def exact(x, t):
    """The Cole–Hopf formula, by Gauss–Hermite quadrature. It serves only to judge the result."""
    nodes, weights = np.polynomial.hermite.hermgauss(100)
    y = np.pi * (x[..., None] - np.sqrt(4 * VISCOSITY * t[..., None]) * nodes)
    weights = weights * np.exp(-np.cos(y) / (2 * np.pi * VISCOSITY))
    return -(weights * np.sin(y)).sum(-1) / weights.sum(-1)


# Adam finds the rough shape.
adam = nts.optim.Adam(network.parameters(), lr=3e-3)
adam_step = nts.jit(lambda x, t: adam.step(lambda: backward(x, t)))
for _ in (progress := trange(rounds, desc="Adam")):
    points = draw_points()
    for _ in range(150):
        loss = adam_step(*points)
    progress.set_postfix(loss=f"{loss:.1e}")

# L-BFGS refines it. Its line search is Python, so only its closure is compiled.
for _ in (progress := trange(rounds, desc="L-BFGS")):
    points = draw_points()
    lbfgs = nts.optim.LBFGS(network.parameters(), max_iter=300, line_search_fn="strong_wolfe")
    lbfgs.step(lambda points=points: backward(*points))
    progress.set_postfix(loss=f"{backward(*points):.1e}")

x, t = np.meshgrid(np.linspace(-1, 1, 256), np.linspace(0, 1, 101))
found, expected = solution(x, t).numpy(), exact(x, t)
print(f"Relative L2 error: {np.linalg.norm(found - expected) / np.linalg.norm(expected):.2%}")

figure = Figure(figsize=(12, 4), layout="constrained")
left, right = figure.subplots(1, 2)
figure.colorbar(left.pcolormesh(x, t, found, cmap="coolwarm"))
left.scatter(*points, s=0.5, color="black")
left.set(title="The network's u, and its last training points", xlabel="x", ylabel="t")
for row in (0, 25, 50, 100):
    right.plot(x[row], found[row], linewidth=3, label=f"t = {t[row, 0]:g}")
    right.plot(x[row], expected[row], "k:", linewidth=1)
right.set(title="The network, and the exact solution dotted", xlabel="x")
right.legend()
figure.savefig(plot_path("burgers.png"))
