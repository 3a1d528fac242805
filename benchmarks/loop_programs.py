"""The programs of `loops.py`. From a NumPy and an engine, each gives a function and a point."""

import numpy as np

random = np.random.default_rng(0)
RETURNS = random.normal(size=5000)
POPULATIONS = random.uniform(1, 2, (1000, 2))
POSITIONS = random.normal(size=(1000, 2)).cumsum(0)
MOTION = np.eye(4) + 0.1 * np.eye(4, k=2)
LINKS = random.uniform(-1, 1, (7, 3))
RATES = np.array([1.1, 0.4, 0.1, 0.4])


def garch_pass(xp, p, h, r):
    return p[0] + p[1] * r * r + p[2] * h, xp.log(h) + r * r / h


def garch(xp, engine):
    def f(p):
        return engine.scan(lambda h, r: garch_pass(xp, p, h, r), 1.0, RETURNS)[1].sum()

    return f, np.array([0.1, 0.1, 0.8])


def runge_kutta(stack, p, y, h=0.01):
    def slope(y):
        return stack([p[0] * y[0] - p[1] * y[0] * y[1], p[2] * y[0] * y[1] - p[3] * y[1]])

    k1 = slope(y)
    k2 = slope(y + h / 2 * k1)
    k3 = slope(y + h / 2 * k2)
    return y + h / 6 * (k1 + 2 * k2 + 2 * k3 + slope(y + h * k3))


def ode(xp, engine):
    def f(p):
        def step(y, observed):
            y = runge_kutta(xp.stack, p, y)
            return y, ((y - observed) ** 2).sum()

        return engine.scan(step, np.array([10.0, 5.0]), POPULATIONS)[1].sum()

    return f, RATES


def kalman(xp, engine):
    seen = np.eye(2, 4)

    def f(p):
        process, noise = xp.diag(xp.exp(p[:4])), xp.diag(xp.exp(p[4:]))

        def step(state, y):
            x, cov = MOTION @ state[0], MOTION @ state[1] @ MOTION.T + process
            error, spread = y - seen @ x, seen @ cov @ seen.T + noise
            gain = xp.linalg.solve(spread, seen @ cov).T
            size = 2 * xp.log(xp.diag(xp.linalg.cholesky(spread))).sum()
            cost = size + error @ xp.linalg.solve(spread, error)
            return (x + gain @ error, cov - gain @ seen @ cov), cost

        return engine.scan(step, (np.zeros(4), np.eye(4)), POSITIONS)[1].sum()

    return f, np.linspace(-1, 0, 6)


def rigid_motion(xp, angle, length, offset, twist):
    c, s, ct, st = xp.cos(angle), xp.sin(angle), np.cos(twist), np.sin(twist)
    return [
        [c, -s * ct, s * st, length * c],
        [s, c * ct, -c * st, length * s],
        [0, st, ct, offset],
        [0, 0, 0, 1],
    ]


def kinematics(xp, engine):
    array = engine.asarray if xp is np else xp.array

    def f(angles):
        pose = np.eye(4)
        for n, link in enumerate(LINKS):
            pose = pose @ array(rigid_motion(xp, angles[n], *link))
        return ((pose[:3, 3] - 1) ** 2).sum()

    return f, np.linspace(0.1, 1, 7)


def batched_ode(xp, engine):
    each = engine.vmap(ode(xp, engine)[0])
    return lambda ps: each(ps).sum(), RATES * np.random.default_rng(1).uniform(0.9, 1.1, (256, 4))


def markov(xp, engine):
    def f(p):
        moves = xp.exp(p[:8])
        moves = moves / moves.sum(1, keepdims=True)

        def step(belief, y):
            belief = (belief @ moves) * xp.exp(-0.5 * (y - p[8]) ** 2)
            total = belief.sum()
            return belief / total, xp.log(total)

        return engine.scan(step, np.full(8, 1 / 8), RETURNS[:1000])[1].sum()

    return f, np.random.default_rng(2).normal(size=(9, 8))


def leapfrog(xp, engine):
    force = engine.grad(lambda q: (q**2 / 2 + q**4 / 40).sum() + ((q[1:] - q[:-1]) ** 2).sum())

    def step(state, _):
        q = state[0] + 0.005 * state[1]
        v = state[1] - 0.01 * force(q)
        return (q + 0.005 * v, v), None

    def f(q):
        return (engine.scan(step, (q, np.ones(10)), None, length=500)[0][0] ** 2).sum()

    return f, np.linspace(-1, 1, 10)


def wave(xp, engine):
    start = np.exp(-((np.arange(64) - 32) ** 2 + (np.arange(64)[:, None] - 20) ** 2) / 20)

    def f(speed):
        def step(state, _):
            old, u = state
            around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
            return (u, 2 * u - old + speed * xp.pad(around, 1)), None

        return (engine.scan(step, (start, start), None, length=300)[0][1] ** 2).sum()

    return f, np.full((64, 64), 0.2)


def gru(xp, engine):
    inputs = np.random.default_rng(3).normal(size=(200, 16, 8))

    def f(w):
        def step(h, x):
            given, own = x @ w[:8] + w[8], h @ w[9:]
            gates = 1 / (1 + xp.exp(-(given[:, :64] + own[:, :64])))
            new = xp.tanh(given[:, 64:] + gates[:, :32] * own[:, 64:])
            return new + gates[:, 32:] * (h - new), None

        return (engine.scan(step, np.zeros((16, 32)), inputs)[0] ** 2).sum()

    return f, np.random.default_rng(4).normal(size=(41, 96)) / 6


PROGRAMS = {
    f.__name__: f
    for f in (garch, ode, kalman, kinematics, batched_ode, markov, leapfrog, wave, gru)
}


def _function(ca, point, cost):
    p = ca.SX.sym("p", len(point))
    total = cost(p)
    return ca.Function("program", [p], [total, ca.gradient(total, p)]), point


def _folded(ca, point, start, data, step):
    """One pass is scalar code, and C loops over it: gcc cannot take all the passes written out."""
    p, state, x = (ca.SX.sym("v", n) for n in (len(point), len(start), data[0].size))
    passes = ca.Function("step", [state, x, p], step(p, state, x)).mapaccum("all", len(data))
    p = ca.MX.sym("p", len(point))
    total = ca.sum2(passes(start, data.reshape(len(data), -1).T, p)[1])
    return ca.Function("program", [p], [total, ca.gradient(total, p)]), point


def garch_in_c(ca):
    return _folded(ca, garch(np, None)[1], [1.0], RETURNS, lambda *args: [*garch_pass(ca, *args)])


def ode_in_c(ca):
    def step(p, y, observed):
        y = runge_kutta(ca.vcat, p, y)
        return [y, ca.sumsqr(y - observed)]

    return _folded(ca, RATES, [10.0, 5.0], POPULATIONS, step)


def kalman_in_c(ca):
    motion, seen = (ca.sparsify(ca.DM(each)) for each in (MOTION, np.eye(2, 4)))

    def step(p, state, y):
        x, cov = motion @ state[:4], motion @ ca.reshape(state[4:], 4, 4) @ motion.T
        cov = cov + ca.diag(ca.exp(p[:4]))
        error, spread = y - seen @ x, seen @ cov @ seen.T + ca.diag(ca.exp(p[4:]))
        gain = ca.solve(spread, seen @ cov).T
        cost = 2 * ca.sum1(ca.log(ca.diag(ca.chol(spread)))) + error.T @ ca.solve(spread, error)
        return [ca.vertcat(x + gain @ error, ca.vec(cov - gain @ seen @ cov)), cost]

    return _folded(ca, kalman(np, None)[1], [0] * 4 + [*np.eye(4).flat], POSITIONS, step)


def kinematics_in_c(ca):
    def cost(angles):
        pose = ca.SX.eye(4)
        for n, link in enumerate(LINKS):
            pose = pose @ ca.blockcat(rigid_motion(ca, angles[n], *link))
        return ca.sumsqr(pose[:3, 3] - 1)

    return _function(ca, np.linspace(0.1, 1, 7), cost)


IN_C = {"garch": garch_in_c, "ode": ode_in_c, "kalman": kalman_in_c, "kinematics": kinematics_in_c}
