import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_nts as nts
from autograd_nts import nn, optim

START = np.array([1.0, -2.0, 0.5])


def slope(x):
    return x**3 - 1


def sgd(x, lr, momentum=0, dampening=0, weight_decay=0, nesterov=False):
    velocity = None
    while True:
        g = slope(x) + weight_decay * x
        velocity = g if velocity is None else momentum * velocity + (1 - dampening) * g
        yield (x := x - lr * (g + momentum * velocity if nesterov else velocity))


def adam(x, lr, betas=(0.9, 0.999), weight_decay=0, amsgrad=False, shrink=0):
    m = v = top = t = 0
    while t := t + 1:
        g = slope(x) + weight_decay * x
        m, v = betas[0] * m + (1 - betas[0]) * g, betas[1] * v + (1 - betas[1]) * g * g
        top = np.maximum(top, v) if amsgrad else v
        step = m / (1 - betas[0] ** t) / (np.sqrt(top / (1 - betas[1] ** t)) + 1e-8)
        yield (x := x - lr * (step + shrink * x))


def rmsprop(x, lr, momentum=0, centered=False):
    square = mean = velocity = 0
    while True:
        g = slope(x)
        square, mean = 0.99 * square + 0.01 * g * g, 0.99 * mean + 0.01 * g
        velocity = momentum * velocity + g / (np.sqrt(square - centered * mean**2) + 1e-8)
        yield (x := x - lr * velocity)


KINDS = [
    (optim.SGD, sgd, {}),
    (optim.SGD, sgd, {"momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1}),
    (optim.SGD, sgd, {"momentum": 0.8, "nesterov": True}),
    (optim.Adam, adam, {"betas": (0.8, 0.5), "weight_decay": 0.1, "amsgrad": True}),
    (optim.AdamW, lambda x, lr: adam(x, lr, shrink=0.01), {}),
    (optim.RMSprop, rmsprop, {}),
    (optim.RMSprop, rmsprop, {"momentum": 0.5, "centered": True}),
]


def stepper(optimizer, *parameters):
    def step():
        optimizer.zero_grad()
        sum((x**4 / 4 - x).sum() for x in parameters).backward()
        optimizer.step()

    return step


@pytest.mark.parametrize(("kind", "formula", "settings"), KINDS)
def test_ten_steps_follow_the_formula_across_a_reload(run, kind, formula, settings):
    x, expected = nn.Parameter(START), formula(START, 0.03, **settings)
    first, second = kind([x], 0.03, **settings), kind([x], 1.0)
    for optimizer in (first, second):
        optimizer.load_state_dict(first.state_dict())
        step = run(stepper(optimizer, x))
        for _ in range(5):
            step()
            assert_allclose(x.numpy(), next(expected), 1e-10)


def test_groups_have_their_own_settings_and_counts(run):
    a, b, idle = (nn.Parameter(START) for _ in range(3))
    optimizer = optim.Adam([{"params": [a, b, idle]}], 0.1, weight_decay=0.1)
    only_a, both = run(stepper(optimizer, a)), run(stepper(optimizer, a, b))
    for step in (both, only_a, both, only_a, both):
        step()
    optimizer.add_param_group({"params": (late := nn.Parameter(START)), "lr": 0.2})
    run(stepper(optimizer, late))()
    for x, rate, count in ((a, 0.1, 5), (b, 0.1, 3), (late, 0.2, 1)):
        path = adam(START, rate, weight_decay=0.1)
        assert_allclose(x.numpy(), [next(path) for _ in range(count)][-1])
    assert idle.tolist() == START.tolist()


def test_a_changed_setting_takes_effect(run):
    x = nn.Parameter(2.0)
    optimizer = optim.SGD([x], 0.0)
    step = run(stepper(optimizer, x))
    step()
    optimizer.lr, optimizer.param_groups[0]["weight_decay"] = 0.125, 0.5
    step()
    assert x.item() == 1


@pytest.mark.parametrize("whole", [True, False])
def test_a_compiled_step_follows_state_that_is_replaced(whole):
    x = nn.Parameter(START)
    optimizer = optim.SGD([x], 0.1, momentum=0.5)
    step = nts.jit(stepper(optimizer, x))
    for _ in range(4):
        step()
    owner, key = (optimizer.state, x) if whole else (optimizer.state[x], "momentum_buffer")
    owner[key] = {"momentum_buffer": nts.zeros(3)} if whole else nts.zeros(3)
    before = x.numpy()
    step()
    assert_allclose(x.numpy(), before - 0.1 * slope(before))


class Adagrad(optim.Optimizer):
    def step(self):
        with nts.no_grad():
            for x in self.param_groups[0]["params"]:
                total = self.state[x].setdefault("total", nts.zeros_like(x))
                total += x.grad**2
                x -= self.lr * x.grad / np.sqrt(total)


def test_a_users_optimiser_compiles():
    x, expected, total = nn.Parameter(START + 1), START + 1, 0
    step = stepper(Adagrad([x], {"lr": 0.1}), x)
    compiled = nts.jit(step, strict=True)
    for call in (compiled, compiled, step, compiled):
        call()
        total = total + slope(expected) ** 2
        expected = expected - 0.1 * slope(expected) / np.sqrt(total)
    assert_allclose(x.numpy(), expected)


def test_small_float16_gradients_do_not_underflow():
    x = nn.Parameter(np.zeros(1, "f2"))
    x.grad = [1e-4]
    optim.Adam([x], 0.5).step()
    assert x.dtype == np.float16 and x.item() == -0.5


def test_a_state_that_does_not_fit_changes_nothing():
    x, y = nn.Parameter(START), nn.Parameter(START[:2])
    optimizer, other = optim.Adam([x], 0.1), optim.Adam([y], 0.2)
    y.grad = y.numpy()
    other.step()
    for state, message in [
        (other.state_dict(), r"exp_avg has shape \(2,\)"),
        (optim.SGD([x]).state_dict(), "lacks betas"),
        (optim.Adam([x, y]).state_dict(), r"\[2\] parameters, not \[1\]"),
        ({"weight": x}, "param_groups"),
    ]:
        with pytest.raises(ValueError, match=message):
            optimizer.load_state_dict(state)
        assert optimizer.lr == 0.1 and not optimizer.state


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: optim.SGD([]), "no parameters"),
        (lambda x: optim.SGD([x, x]), "given twice"),
        (lambda x: optim.SGD([x * 2]), "computed from others"),
        (lambda x: optim.SGD([x], -1), "lr must be 0 or more"),
        (lambda x: optim.SGD([x], "1e-3"), "must be a number"),
        (lambda x: optim.SGD([x], nesterov=True), "needs a momentum"),
        (lambda x: optim.Adam([x], betas=(0.9, 1)), "below 1"),
        (lambda x: optim.Adam(nn.Linear(1, 1)), r"model.parameters\(\)"),
        (lambda x: nts.vmap(lambda _: setattr(optim.SGD([x]), "lr", 1))(START), "do it outside"),
        (lambda x: nts.jit(lambda: setattr(optim.SGD([x]), "lr", 1), strict=True)(), "lr.*outside"),
    ],
)
def test_misuse_names_the_cause(call, message):
    with pytest.raises((TypeError, ValueError, RuntimeError), match=message):
        call(nn.Parameter(START))


def test_an_optimiser_that_a_compiled_function_makes_starts_afresh_at_each_call():
    def descend(parameter):
        optimizer = optim.Adam([parameter], lr=0.1)
        for _ in range(2):
            parameter.grad = slope(parameter.detach())
            optimizer.step()
        return parameter.detach()

    f = nts.jit(lambda x: descend(nn.Parameter(x)))
    for start in (START, 2 * START):
        steps = adam(start, 0.1)
        assert_allclose(f(start).numpy(), [next(steps), next(steps)][1], atol=1e-12)
    outer = nn.Parameter(START)
    with pytest.raises(RuntimeError, match="makes an optimiser"):
        nts.jit(lambda: descend(outer), strict=True)()
