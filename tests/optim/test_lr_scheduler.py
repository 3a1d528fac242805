import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_nts as nts
from autograd_nts import nn, optim
from autograd_nts.optim import lr_scheduler

T = np.arange(12)


def cosine(done):
    return (1 + np.cos(np.pi * done)) / 2


def warm_then_cosine(s, o):
    return s.SequentialLR(o, [s.LinearLR(o, 0.25, total_iters=3), s.CosineAnnealingLR(o, 8)], [3])


# Each takes either library's module, and comes with its factor of the first rate, which is 2.
SCHEDULES = [
    (lambda s, o: s.StepLR(o, 5, 0.5), 0.5 ** (T // 5)),
    (lambda s, o: s.MultiStepLR(o, [2, 7, 7], 0.5), 0.5 ** ((T >= 2) + 2 * (T >= 7))),
    (lambda s, o: s.ExponentialLR(o, 0.9), 0.9**T),
    (lambda s, o: s.ConstantLR(o, 0.1, 7), np.where(T < 7, 0.1, 1)),
    (lambda s, o: s.LinearLR(o, 1.0, 0.0, 8), np.interp(T, [0, 8], [1, 0])),
    (lambda s, o: s.LambdaLR(o, lambda t: min(t / 4, 1)), np.minimum(T / 4, 1)),
    (lambda s, o: s.MultiplicativeLR(o, lambda t: t / (t + 1)), 1 / (T + 1)),
    (lambda s, o: s.PolynomialLR(o, 8, 2.0), np.maximum(1 - T / 8, 0) ** 2),
    (lambda s, o: s.CosineAnnealingLR(o, 7, 0.2), 0.1 + 0.9 * cosine(T / 7)),
    (
        lambda s, o: s.CosineAnnealingWarmRestarts(o, 4, 2),
        cosine(np.where(T < 4, T / 4, T / 8 - 0.5)),
    ),
    (warm_then_cosine, np.where(T < 3, (T + 1) / 4, cosine((T - 3) / 8))),
    (
        lambda s, o: s.ChainedScheduler([s.ConstantLR(o, 0.1, 2), s.ExponentialLR(o, 0.9)]),
        np.where(T < 2, 0.1, 1) * 0.9**T,
    ),
]


def sgd():
    return optim.SGD([nn.Parameter(0.0)], 2.0)


def rates(schedule, count):
    found = []
    for _ in range(count):
        found += schedule.get_last_lr()
        schedule.step()
    return found


@pytest.mark.parametrize(("make", "factors"), SCHEDULES)
def test_rates_follow_the_formula_across_a_checkpoint(make, factors, tmp_path):
    first, second = make(lr_scheduler, sgd()), make(lr_scheduler, sgd())
    start = rates(first, 5)
    nts.save(first, tmp_path / "state")
    second.load_state_dict(nts.load(tmp_path / "state"))
    rest = rates(second, 7)
    assert rest == rates(first, 7)
    assert_allclose(start + rest, 2 * factors, atol=1e-12)


@pytest.mark.parametrize(("make", "factors"), SCHEDULES)
def test_a_schedule_after_one_that_reached_zero_starts_from_the_first_rate(make, factors):
    rates(lr_scheduler.CosineAnnealingLR(optimizer := sgd(), 3), 3)
    assert optimizer.lr == 0
    assert_allclose(rates(make(lr_scheduler, optimizer), 12), 2 * factors, atol=1e-12)


def test_a_second_cosine_rises_from_the_floor_but_a_warm_up_keeps_its_zero():
    optimizer = sgd()
    for _ in range(2):
        assert_allclose(rates(lr_scheduler.CosineAnnealingLR(optimizer, 2, 1.0), 2), [2, 1.5])
    lr_scheduler.LambdaLR(optimizer, lambda t: t / 4)
    assert lr_scheduler.CosineAnnealingLR(optimizer, 5).get_last_lr() == [0]


def test_last_epoch_starts_later():
    assert lr_scheduler.StepLR(sgd(), 2, 0.5, last_epoch=3).get_last_lr() == [0.5]


@pytest.mark.parametrize("inside", [True, False])
def test_a_schedule_causes_no_second_trace(inside):
    x, traces = nn.Parameter(0.0), []
    optimizer = optim.SGD([x], 2.0)
    schedule = lr_scheduler.ExponentialLR(optimizer, 0.5)

    @nts.jit(assume_constant=[traces])
    def step():
        traces.append(None)
        optimizer.zero_grad()
        (-x).backward()
        optimizer.step()
        if inside:
            schedule.step()

    for _ in range(4):
        step()
        if not inside:
            schedule.step()
    assert (x.item(), optimizer.lr, len(traces)) == (3.75, 0.125, 1)


@pytest.mark.parametrize("kind", [optim.SGD, optim.Adam, optim.RMSprop])
def test_one_cycle_moves_rate_and_momentum_without_a_second_trace(kind):
    def run(wrap):
        x, traces, seen = nn.Parameter(1.0), [], []
        optimizer = kind([x])
        schedule = lr_scheduler.OneCycleLR(optimizer, 0.1, 10, div_factor=10, final_div_factor=10)

        @wrap(assume_constant=[traces])
        def step():
            traces.append(None)
            optimizer.zero_grad()
            (x**2).backward()
            optimizer.step()
            schedule.step()

        for _ in range(12):
            (group,) = optimizer.param_groups
            seen.append((group["lr"], group.get("momentum") or group["betas"][0]))
            step()
        return x.item(), seen, len(traces)

    (expected, seen, _), (found, _, traces) = run(lambda **_: lambda f: f), run(nts.jit)
    height = np.where(T <= 2, cosine(1 - T / 2), cosine(np.minimum((T - 2) / 7, 1)))
    floor = np.where(T <= 2, 0.01, 0.001)
    assert_allclose(seen, np.c_[floor + (0.1 - floor) * height, 0.95 - 0.1 * height])
    assert found == pytest.approx(expected, rel=1e-12) and traces == 1


def test_a_compiled_step_cannot_use_the_rate_that_it_has_scheduled():
    optimizer = sgd()
    schedule = lr_scheduler.ExponentialLR(optimizer, 0.5)
    with pytest.raises(RuntimeError, match="call it last"):
        nts.jit(lambda: (schedule.step(), optimizer.step()))()
    assert optimizer.lr == 2


def test_a_plateau_lowers_the_rate():
    optimizer, found = sgd(), []
    schedule = lr_scheduler.ReduceLROnPlateau(optimizer, "min", 0.5, 1, cooldown=1, min_lr=0.6)
    for loss in (3, 2, 2, 2, 2, 2, 2, 1):
        schedule.step(nts.tensor(float(loss), requires_grad=True))
        found.append(optimizer.lr)
    assert found == [2, 2, 2, 1, 1, 1, 0.6, 0.6]


def test_another_kinds_state_is_refused():
    schedule = lr_scheduler.StepLR(sgd(), 2)
    with pytest.raises(ValueError, match="lacks step_size"):
        schedule.load_state_dict(lr_scheduler.ExponentialLR(sgd(), 0.5).state_dict())
    assert schedule.gamma == 0.1
