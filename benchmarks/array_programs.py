"""The programs of `arrays.py`. From a NumPy and an engine, each gives a function and its arguments.

The first five are GradBench's problems, written from their statements.
"""

import numpy as np


def normal(*shapes):
    random = np.random.default_rng(0)
    return [random.normal(size=shape) for shape in shapes]


def log_sum_exp_of(xp, x):
    top = x.max(-1, keepdims=True)
    return top[..., 0] + xp.log(xp.exp(x - top).sum(-1))


def mixture(xp, engine, points=4000, parts=25, d=10):
    def f(p, x):
        weights, means, factors = p[:, 0], p[:, 1 : d + 1], p[:, d + 1 :].reshape(parts, d, d)
        logs = xp.diagonal(factors, axis1=1, axis2=2)
        roots = xp.tril(factors, -1) + xp.exp(logs)[:, None] * np.eye(d)
        whitened = xp.einsum("kij,nkj->nki", roots, x[:, None] - means)
        each = weights + logs.sum(1) - 0.5 * (whitened**2).sum(-1)
        prior = 0.5 * (roots**2).sum() - logs.sum()
        return log_sum_exp_of(xp, each).sum() - points * log_sum_exp_of(xp, weights) + prior

    p, x = normal((parts, 1 + d + d * d), (points, d))
    return engine.value_and_grad(f), (p / 4, x)


def k_means(xp, engine, points=10_000, parts=100, d=16):
    def newton_step(centres, x):
        def cost(centres):
            return ((x[:, None] - centres) ** 2).sum(-1).min(1).sum()

        return engine.jvp(engine.grad(cost), (centres,), (xp.ones_like(centres),))

    return newton_step, normal((parts, d), (points, d))


def least_squares(xp, engine, points=16_392, degree=128):
    def f(c, t):
        y = c[-1]
        for n in range(degree - 2, -1, -1):
            y = y * t + c[n]
        return 0.5 * ((xp.sign(t) - y) ** 2).sum()

    return engine.value_and_grad(f), (*normal(degree), np.linspace(-1, 1, points))


def log_sum_exp(xp, engine, size=1_280_000):
    return engine.value_and_grad(lambda x: log_sum_exp_of(xp, x)), normal(size)


def bundle(xp, engine, cameras=49, points=7776, seen=31_843):
    def error(camera, point, weight, feature):
        x, angle = point - camera[3:6], xp.sqrt((camera[:3] ** 2).sum())
        axis, cos = camera[:3] / angle, xp.cos(angle)
        x = x * cos + xp.cross(axis, x) * xp.sin(angle) + axis * (axis @ x) * (1 - cos)
        flat = x[:2] / x[2]
        square = (flat**2).sum()
        bent = flat * (1 + camera[9] * square + camera[10] * square**2)
        return weight * (bent * camera[6] + camera[7:9] - feature)

    def blocks(cameras, points, weights, features, which):
        each = engine.vmap(engine.jacobian(error, (0, 1, 2)))
        return each(cameras[which[0]], points[which[1]], weights, features)

    which = np.random.default_rng(0).integers([[cameras], [points]], size=(2, seen))
    cameras, points, *rest = normal((cameras, 11), (points, 3), seen, (seen, 2))
    return blocks, (cameras / 10, points + np.array([0, 0, 10]), *rest, which)


def lennard_jones(xp, engine, side=8):
    def energy(x):
        alone = xp.eye(len(x), dtype=bool)
        squares = xp.where(alone, 1.0, ((x[:, None] - x) ** 2).sum(-1))
        sixth = 1 / squares**3
        return 2 * xp.where(alone, 0.0, sixth**2 - sixth).sum()

    grid = np.indices((side,) * 3).reshape(3, -1).T
    return engine.value_and_grad(energy), [1.1 * grid + normal(grid.shape)[0] / 20]


def gaussian_process(xp, engine, points=500, d=4):
    def f(logs, x, y):
        scaled = x / xp.exp(logs[2:])
        covariance = xp.exp(logs[0] - 0.5 * ((scaled[:, None] - scaled) ** 2).sum(-1))
        root = xp.linalg.cholesky(covariance + xp.exp(logs[1]) * xp.eye(points))
        white = engine.scipy.linalg.solve_triangular(root, y, lower=True)
        return 0.5 * white @ white + xp.log(xp.diag(root)).sum()

    return engine.value_and_grad(f), (np.linspace(-1, 0.5, 2 + d), *normal((points, d), points))


def logistic(xp, engine, points=20_000, groups=200, d=10):
    def f(p, x, group, y):
        spread, slopes, offsets = p[0], p[1 : d + 1], p[d + 1 :]
        odds = x @ slopes + (xp.exp(spread) * offsets)[group]
        return (y * odds - xp.logaddexp(0, odds)).sum() - 0.5 * (p**2).sum()

    p, x, y = normal(1 + d + groups, (points, d), points)
    group = np.random.default_rng(1).integers(groups, size=points)
    return engine.value_and_grad(f), (p, x, group, (y > 0) * 1.0)


PROGRAMS = {
    f.__name__: f
    for f in (
        *(mixture, k_means, least_squares, log_sum_exp),
        *(bundle, lennard_jones, gaussian_process, logistic),
    )
}
