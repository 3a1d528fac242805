"""Loops and branches give what the same Python does, at every order and under every transform."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_nts as nts
from autograd_nts.core.trees import flatten

from ..processes import run_python
from ..sweeps import EVERYTHING


class Python:
    """The oracle: Python's own control flow, on which the tape takes the derivatives."""

    @staticmethod
    def scan(f, init, xs=None, length=None, reverse=False, checkpoints=None):
        ys = {}
        for n in range(len(xs) if length is None else length)[:: -1 if reverse else 1]:
            init, ys[n] = f(init, None if xs is None else xs[n])
        return init, None if ys[0] is None else np.stack([ys[n] for n in sorted(ys)])

    @staticmethod
    def while_loop(cond, body, init, max_steps=None):
        while cond(init):
            init = body(init)
        return init

    @staticmethod
    def fori_loop(lower, upper, body, init):
        for i in range(lower, upper):
            init = body(i, init)
        return init

    @staticmethod
    def cond(pred, true_fn, false_fn, *operands):
        return (true_fn if pred else false_fn)(*operands)

    @staticmethod
    def switch(index, branches, *operands):
        return branches[min(max(int(index), 0), len(branches) - 1)](*operands)


DATA = np.linspace(-1, 1, 7)
WIDE = np.random.default_rng(0).normal(size=(40, 40)) / 8


def garch(m, p):
    def step(h, r):
        return p[0] + p[1] * r * r + p[2] * h, np.log(h) + r * r / h

    last, costs = m.scan(step, 1.0, DATA)
    return costs.sum() + last


def backwards(m, p, checkpoints=None):
    def step(c, x):
        return {"a": np.sin(c["a"] * x + c["b"]), "b": c["a"] * p[0]}, c["b"] * x

    last, ys = m.scan(step, {"a": p[1], "b": 0}, DATA * p[2], None, True, checkpoints)
    return last["a"] + ys @ DATA


def recurrent(m, p):
    def step(h, x):
        h = np.tanh(h @ (WIDE * p[0]) + x)
        return h, h.max()

    return m.scan(step, WIDE[:6] * p[1], DATA * p[2])[1].sum()


def newton(m, p):
    def far(x):
        return abs(x * x - p[0] * 9) > 1e-3 * p[2]

    return m.while_loop(far, lambda x: (x + p[0] * 9 / x) / 2, p[1]) * p[2]


def filling(m, p):
    def fill(i, x):
        x = x.copy()
        x[i] = np.cos(x[i - 1] * p[0]) + p[i % 3]
        return x

    return (
        m.fori_loop(1, (p[2] * 9).astype(int) + 3, fill, np.zeros_like(p, shape=200)) ** 2
    ).sum()


def branching(m, p):
    def step(c, x):
        c = m.cond(x > 0, lambda c: c * np.sqrt(x * p[0]), lambda c: c + np.log(p[1] - x), c)
        options = [np.sin, lambda c: c * p[2], lambda c: 1.5]
        return m.switch((x * 2 + p[0]).astype(int), options, c), c

    return m.scan(step, p[2], nts.asarray(DATA))[1].prod()


def nested(m, p):
    def outer(c, x):
        c = m.while_loop(lambda y: y < 3, lambda y: y * (1.2 + p[0]) + x * x, c)
        return m.fori_loop(0, 3, lambda i, y: y / (1 + p[1] * i), c), None

    return m.scan(outer, p[2], DATA)[0]


def leapfrog(m, p):
    force = nts.grad(lambda q: np.sum(np.cosh(q * p)))

    def step(state, _):
        q, v = state[0] + 0.1 * state[1], state[1]
        return (q, v - 0.1 * force(q)), None

    return m.scan(step, (p, np.ones(3)), length=5)[0][0].sum()


def kalman(m, p):
    def step(s, y):
        x, cov = s[0] * p[0], s[1] + np.diag(p) + 0.1
        root = np.linalg.cholesky(cov + np.eye(3))
        gain = np.linalg.solve(cov[::-1] + np.eye(3)[::-1], cov[::-1]).T
        cost = np.log(np.diag(root)).sum() + np.linalg.slogdet(cov[::-1])[1]
        return (x + gain @ (y - x), cov - gain @ cov), cost + x @ x

    return m.scan(step, (p, np.eye(3)), DATA[:4])[1].sum()


def balancing(m, p):
    """Its matrix's gradient is a sum of outer products, of both kinds, and of other terms."""
    matrix = np.exp(np.sin(np.arange(17 * 20).reshape(17, 20) * p[0])) * p[1]

    def step(u, x):
        return 1 / (matrix @ (p[2] / (matrix.T @ u + u @ matrix) + x * x)), (matrix * x).max()

    last, tops = m.scan(step, np.ones(17), DATA, reverse=True)
    return last.sum() + tops.sum()


PROGRAMS = {
    **{f.__name__: f for f in (garch, backwards, recurrent, newton, filling, branching)},
    **{f.__name__: f for f in (nested, leapfrog, kalman, balancing)},
    "checkpoints": lambda m, p: backwards(m, p, checkpoints=3),
}
POINTS = np.random.default_rng(1).uniform(0.2, 0.9, (9, 3))
DIRECTION = np.array([1.0, -2, 0.5])


def third(f):
    return nts.grad(lambda p: nts.grad(lambda p: nts.grad(f)(p) @ DIRECTION)(p) @ p)


TRANSFORMS = {
    "value and gradient": nts.value_and_grad,
    "tangent": lambda f: lambda p: nts.jvp(f, (p,), (DIRECTION,)),
    "hessian": nts.hessian,
    "hvp": lambda f: lambda p: nts.hvp(f, p, DIRECTION),
    "third": third,
    "of jit": lambda f: nts.grad(nts.jit(f)),
}


def assert_same(found, expected):
    for a, b in zip(flatten(found)[0], flatten(expected)[0], strict=True):
        assert_allclose(a, b, 1e-9, 1e-11)


def sample():
    for i, program in enumerate(PROGRAMS):
        for j, transform in enumerate(TRANSFORMS):
            if EVERYTHING or not j or ((i + j) % 5 == 0 and program not in ("nested", "kalman")):
                yield program, transform, (i + j) % 2 == 0 or not j


@pytest.mark.parametrize(("program", "transform", "compiled"), [*sample()])
def test_derivatives_match_pythons_loop(program, transform, compiled):
    f, wrap = PROGRAMS[program], TRANSFORMS[transform]
    ours = wrap(lambda p: f(nts, p))
    ours = nts.jit(ours) if compiled else ours
    plain = (nts.grad if transform == "of jit" else wrap)(lambda p: f(Python, p))
    for point in POINTS[:2]:
        assert_same(ours(point), plain(point))


@pytest.mark.parametrize("program", PROGRAMS if EVERYTHING else ["garch", "recurrent", "newton"])
def test_each_element_of_a_batch_runs_its_own_loop(program):
    ours, plain = (lambda p, m=m: PROGRAMS[program](m, p) for m in (nts, Python))
    values, slopes = map(np.stack, zip(*map(nts.value_and_grad(plain), POINTS), strict=True))
    assert_same(nts.vmap(ours)(POINTS), values)
    assert_same(nts.jit(nts.vmap(nts.grad(ours)))(POINTS), slopes)
    assert_same(nts.jit(nts.grad(lambda ps: nts.vmap(ours)(ps).sum()))(POINTS), slopes)


def test_a_large_batch_is_shared_among_threads():
    def logistic(r, shared):
        return nts.fori_loop(0, 500, lambda _, x: x + shared * r * x * (1 - x), 0.1)

    rates, x, slope = np.linspace(0.1, 1, 1003), 0.1, 0.0
    for _ in range(500):
        x, slope = (
            x + 0.01 * rates * x * (1 - x),
            slope * (1 + 0.01 * rates * (1 - 2 * x)) + rates * x * (1 - x),
        )
    total = nts.jit(nts.value_and_grad(lambda h: nts.vmap(logistic, (0, None))(rates, h).sum()))
    assert_same(total(0.01), (x.sum(), slope.sum()))


def test_a_python_number_takes_the_dtype_that_the_body_gives(run):
    last, ys = run(lambda xs: nts.scan(lambda c, x: (c + x, c), 0, xs))(np.ones(3, "f4"))
    assert (last.dtype, ys.dtype, ys.tolist()) == (np.float32, np.float32, [0, 1, 2])
    assert run(lambda: nts.while_loop(lambda x: x < 2, lambda x: x + 0.75, 0))().item() == 2.25


def test_a_loop_of_no_passes_gives_its_start(run):
    def f(x):
        last, ys = nts.scan(lambda c, y: (c * y, c), x, np.zeros((0, 2)))
        never = nts.while_loop(lambda c: c[0] > 9, lambda c: c * x[nts.asarray(5)], last)
        return nts.fori_loop(3, 1, lambda _, c: c * c, never).sum() + ys.sum()

    assert_same(run(nts.value_and_grad(f))(np.array([1.0, 2])), (3, np.ones(2)))


def test_a_python_number_is_not_cut_to_fit_the_body(run):
    def first(start, xs):
        return run(lambda xs: nts.scan(lambda c, x: (x, c), start, xs)[1][0])(xs).item()

    assert (first(2.0, np.arange(2)), first(0, np.ones(2, bool))) == (2, False)
    for start, dtype in ((0.5, int), (np.inf, int), (5, bool), (300, "i1"), (1j, float)):
        with pytest.raises(TypeError, match="carry goes in as"):
            first(start, np.ones(2, dtype))


@pytest.mark.parametrize(("dtype", "passes"), [("f2", 5000), ("f4", 10**6)])
def test_a_gradient_adds_up_over_many_passes_in_a_wider_type(dtype, passes):
    xs = np.full(passes + 1, 0.1, dtype)
    slope = nts.grad(lambda a: nts.scan(lambda c, x: (a * x, c), a * 0, xs)[1].sum())(xs[0])
    assert slope.dtype == dtype
    assert_allclose(slope.item(), passes * float(xs[0]), rtol=np.finfo(dtype).eps)


def test_a_change_of_structure_is_shown_as_the_user_wrote_it():
    with pytest.raises(TypeError, match=r"goes in as \* and comes out as None"):
        nts.while_loop(lambda c: c < 3, lambda c: None, 0)
    with pytest.raises(TypeError, match=r"goes in as \(\*, \*\) and comes out as \*"):
        nts.fori_loop(0, 3, lambda i, c: c[0], (0, 1))


def test_a_narrow_lower_bound_reaches_a_wider_upper_one():
    assert nts.fori_loop(nts.tensor(np.uint8(250)), 300, lambda _, n: n + 1, 0).item() == 50


def test_a_body_whose_python_has_state_is_refused(run):
    state = {"h": nts.tensor(1.0), "n": 0}
    generator, rows = np.random.default_rng(0), iter(np.eye(9))

    def rebinding(x):
        state["h"] = state["h"] * 2
        return x + state["h"]

    def counting(x):
        state["n"] += 1
        return nts.cond(x > 0, lambda: x * state["n"], lambda: x)

    def looped(f):
        return run(lambda x: nts.fori_loop(0, 3, lambda _, x: f(x), x))(np.float64(1))

    for f in (counting, lambda x: x + generator.normal(), lambda x: (x * next(rows))[0], rebinding):
        with pytest.raises(RuntimeError, match="something else each time"):
            looped(f)


def test_python_state_that_has_no_bearing_on_a_loop_is_allowed():
    seen = []

    def body(_, x):
        seen.append(x * len(seen))
        return x + nts.pure_callback(lambda y: y, x, x) + np.random.default_rng(0).integers(1)

    assert nts.fori_loop(0, 3, body, np.float64(1)).item() == 8


def test_a_carry_that_changes_is_named():
    with pytest.raises(TypeError, match=r"carry\['x'\]\[1\] goes in as float64\[2\] .*\[4\]"):
        nts.scan(
            lambda c, _: ({"x": (1, np.tile(c["x"][1], 2))}, 0), {"x": (1, np.ones(2))}, length=2
        )
    with pytest.raises(TypeError, match=r"carry\[0\] goes in as float32"):
        nts.while_loop(lambda c: c[0] < 1, lambda c: [c[0] + np.float64(1)], [np.float32(0)])
    with pytest.raises(ValueError, match="one length"):
        nts.scan(lambda c, x: (c, x), 0, (np.ones(2), np.ones(3)))
    with pytest.raises(TypeError, match=r"float64\[2\] and float64\[3\]"):
        nts.cond(True, lambda: np.ones(3), lambda: np.ones(2))


def test_a_while_loop_may_not_exceed_max_steps(run):
    double = run(
        nts.value_and_grad(lambda x: nts.while_loop(lambda y: y < 8, lambda y: 2 * y, x, 3))
    )
    assert_same(double(1.0), (8, 8))
    with pytest.raises(RuntimeError, match="max_steps=3"):
        double(0.9)


def test_the_gradient_of_a_while_loop_has_room_for_any_number_of_passes(run):
    def decay(x, n):
        return nts.while_loop(lambda s: s[0] < n, lambda s: (s[0] + 1, s[1] / (1 + s[1])), (0, x))[
            1
        ]

    slope = run(nts.grad(decay))
    for n in (5, 300_000, 70):  # after n passes it is x / (1 + n x)
        assert_allclose(slope(0.5, np.int64(n)), (1 + n / 2) ** -2, 1e-8)


def test_a_branch_that_is_not_taken_cannot_fail_or_spoil_a_gradient(run):
    table = nts.tensor([1.0, 2])

    def f(x):
        return nts.cond(x < 2, lambda: table[x.astype(int)] * np.sqrt(2 - x), lambda: 3 * x)

    assert_same(
        run(nts.vmap(nts.grad(f)))(np.array([1.0, 7, 2, 9, 1])), np.array([-1, 3, 3, 3, -1])
    )


def test_masks_hold_inside_a_loop(run):
    def f(p):
        def step(c, x):
            return c + np.where(x == x, np.sqrt(c) * x * p, 0), None

        return nts.scan(step, 4.0, np.array([np.nan, 1, np.nan]))[0]

    assert (
        run(nts.grad(f))(3.0).item() == run(lambda p: nts.jvp(f, (p,), (1.0,))[1])(3.0).item() == 2
    )
    root = run(nts.grad(lambda x: nts.fori_loop(0, 2, lambda _, c: np.cos(np.sqrt(c)), x)))
    assert np.isnan(root(0.0))


def test_a_constant_zero_still_meets_an_infinity():
    def f(x):
        return nts.fori_loop(0, 2, lambda _, c: np.array([[1.0, 0], [0, 1]]) @ c, x)

    assert nts.jit(f)(np.array([1.0, 2])).tolist() == [1, 2]
    assert np.isnan(nts.jit(f)(np.array([1.0, np.inf]))[0])


def training(loop, optimizer):
    nts.seed(3)
    model = nts.nn.Sequential(
        nts.nn.Linear(4, 30), nts.nn.BatchNorm1d(30), nts.nn.Dropout(0.2), nts.nn.Linear(30, 3)
    )
    optimizer = optimizer(model.parameters(), lr=0.05)

    def step(_, batch):
        optimizer.zero_grad()
        loss = nts.cross_entropy(model(batch[:, :4]), batch[:, 4].astype(int))
        loss.backward()
        optimizer.step()
        return None, loss.detach()

    return model, lambda batches: loop(step, None, batches)[1]


BATCHES = np.random.default_rng(2).uniform(0, 3, (6, 16, 5)).astype("f4")


@pytest.mark.parametrize("optimizer", [nts.optim.Adam, nts.optim.SGD][: 1 + EVERYTHING])
def test_a_whole_training_run_is_one_call(run, optimizer):
    model, train = training(nts.scan, optimizer)
    train = run(train)
    found = [train(BATCHES), train(BATCHES)]
    expected_model, train = training(Python.scan, optimizer)
    assert_allclose(np.stack(found), np.stack([train(BATCHES), train(BATCHES)]), 1e-3)
    assert_allclose(model[3].weight.numpy(), expected_model[3].weight.numpy(), 1e-2, 1e-3)
    assert_allclose(model[3].weight.grad, expected_model[3].weight.grad, 1e-2, 1e-3)


def test_a_failure_in_the_last_pass_changes_nothing(run):
    model, train = training(nts.scan, nts.optim.Adam)
    before, batches = model[0].weight.numpy(), BATCHES.copy()
    batches[-1, 0, 4] = 7
    with pytest.raises(IndexError, match="7"):
        run(train)(batches)
    assert (model[0].weight.numpy() == before).all() and model[0].weight.grad is None


def test_bodies_accumulate_gradients_and_change_state(run):
    w, count = nts.tensor([1.0, 2], requires_grad=True), nts.zeros(())

    def add():
        count[...] += 1

    def step(i, _):
        (w * w * i).sum().backward()
        nts.cond(i % 2 == 1, add, lambda: None)

    run(lambda: nts.fori_loop(0, 4, step, None))()
    assert (w.grad.tolist(), count.item()) == ([12, 24], 2)


ENDLESS = """
import os, signal, threading, time, numpy as np, autograd_nts as nts
signal.signal(signal.SIGINT, signal.default_int_handler)
count = nts.zeros(())
def body(x):
    count[...] += 1
    return np.sin(x) + 1
def spin(x, limit):
    return nts.while_loop(lambda x: x.sum() < limit, body, x)
each = nts.vmap(lambda x, limit: nts.while_loop(lambda x: x < limit, lambda x: np.sin(x) + 1, x))
last = (each, np.ones(999), np.arange(999.0) // 998 * 9)  # only another thread never ends
for f, x, limit in [(spin, np.ones(1), 1e9), (spin, np.ones(9999), 1e9), last]:
    f = nts.jit(f)
    f(x, limit * 0)
    threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
    try:
        f(x, limit)
    except KeyboardInterrupt:
        print(count.item(), f(x, limit * 0).sum().item())
"""


def test_ctrl_c_ends_an_endless_loop_and_changes_nothing():
    assert run_python("-c", ENDLESS).split() == ["0.0", "1.0", "0.0", "9999.0", "0.0", "999.0"]
