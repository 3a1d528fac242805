"""Compares a function of single elements and its derivatives with mpmath's.

A finite result must be true to within its conditioning: what a change of some `ulps` in the
operands would do to it. It may fail to be finite only at extreme operands.
"""

import zlib
from collections.abc import Callable
from functools import cache
from itertools import combinations_with_replacement
from typing import NamedTuple

import mpmath as mp
import numpy as np

import autograd_nts as nts

from .sweeps import EVERYTHING


def sizes(low=0.0, high=np.inf):
    """Positive numbers. Half have any exponent that the dtype allows, and half are moderate."""

    def draw(random, info, count):
        least, most = max(low, float(info.smallest_subnormal)), min(high, float(info.max) / 2)
        wide = random.random(count) < 0.5
        ends = np.where(wide, [[least], [most]], np.clip([[1e-3], [2e3]], least, most))
        return np.exp(random.uniform(*np.log(ends)))

    return draw


def signed(sizes):
    return lambda random, info, count: sizes(random, info, count) * random.choice([-1, 1], count)


def shares(random, info, count):
    """Between 0 and 1, and close to either."""
    near_one = 1 - sizes(float(info.eps), 1)(random, info, count)
    return np.where(random.random(count) < 0.6, sizes(0, 1)(random, info, count), near_one)


def above(edge):
    return lambda random, info, count: edge + sizes(float(info.eps))(random, info, count)


def between(low, high):
    return lambda random, info, count: random.uniform(low, high, count)


def either(*ways):
    return lambda random, info, count: np.choose(
        random.integers(len(ways), size=count), [each(random, info, count) for each in ways]
    )


def among(*numbers):
    return lambda random, info, count: random.choice(np.array(numbers, float), count)


POSITIVE, REAL = sizes(), signed(sizes())


class Case(NamedTuple):
    function: Callable
    exact: Callable
    domains: tuple[Callable, ...] = (REAL,)
    ulps: float = 32
    digits: float = 16  # that suffice, however many the dtype has
    orders: int = 3
    points: int = 300  # in the whole sweep


def _orders(case, most):
    """Each derivative, as the operands that it is taken in."""
    operands = range(len(case.domains))
    return [x for n in range(most + 1) for x in combinations_with_replacement(operands, n)]


def _differences(case, point, bits):
    """Each derivative by forward differences, and a bound on its rounding error."""
    steps = [mp.ldexp(1, min(mp.mag(x), 0) - 72) for x in point]

    @cache
    def difference(taken, moved=()):
        if not taken:
            moves = zip(point, steps, map(moved.count, range(len(point))), strict=True)
            value = mp.re(case.exact(*(x + n * step for x, step, n in moves)))
            return value, mp.ldexp(abs(value), 8 - bits)
        low, high = (difference(taken[1:], tuple(sorted(moved + n))) for n in ((), taken[:1]))
        return (high[0] - low[0]) / steps[taken[0]], (high[1] + low[1]) / steps[taken[0]]

    with mp.workprec(bits):
        return {taken: difference(taken) for taken in _orders(case, case.orders + 1)}


def _truth(case, point, info):
    """For each derivative, its value and its tolerance. Bits are added until they suffice."""
    point = [mp.mpf(float(x)) for x in point]
    unit = max(case.ulps * float(info.eps), 10**-case.digits)
    bits = 200 + 80 * case.orders + max(0, *map(mp.mag, point))
    while True:
        found, truth, shortfall = _differences(case, point, bits), [], 0
        for taken in _orders(case, case.orders):
            moved = [(x, found[tuple(sorted((*taken, n)))]) for n, x in enumerate(point)]
            size, error = (
                unit * sum(abs(x * each[part]) for x, each in [(1, found[taken]), *moved])
                for part in (0, 1)
            )
            truth.append((found[taken][0], size + 4 * float(info.tiny)))
            shortfall = max(shortfall, 100 * (error + found[taken][1]) / truth[-1][1])
        if not shortfall > 1:
            return truth
        bits += max(bits // 2, mp.mag(shortfall))


def _derivative(f, taken, mode):
    def along(f, n):
        def slope(*x):
            def moved(y):
                return f(*x[:n], y, *x[n + 1 :])

            if mode == "forward":
                return nts.jvp(moved, (x[n],), (np.ones_like(x[n]),))[1]
            return nts.grad(lambda y: moved(y).sum())(x[n])

        return slope

    for n in taken:
        f = along(f, n)
    return f


def faults(name, case, dtype, modes=("reverse",), count=None):
    """A line for each result that is wrong, or that should have been finite."""
    random, info = np.random.default_rng(zlib.crc32(name.encode())), np.finfo(dtype)
    count = count or (case.points if EVERYTHING else max(case.points // 16, 3))
    operands = [draw(random, info, count).astype(dtype) for draw in case.domains]
    orders, points = _orders(case, case.orders), list(zip(*operands, strict=True))
    truths, usual = [_truth(case, x, info) for x in points], float(info.max) ** 0.125
    for mode in modes:
        derivatives = [_derivative(case.function, taken, mode) for taken in orders]
        results = nts.jit(lambda *x, all=derivatives: [f(*x) for f in all])(*operands)
        assert {x.dtype for x in results} == {np.dtype(dtype)}
        found = np.stack([x.numpy() for x in results], 1).tolist()
        for point, ours, truth in zip(points, found, truths, strict=True):
            extreme = any(not 1 / usual < abs(x) < usual for x in point)
            extreme = extreme or any(abs(x) > usual**4 for x, _ in truth)
            for taken, got, (exact, tolerance) in zip(orders, ours, truth, strict=True):
                if not (abs(got - exact) <= tolerance or (extreme and not np.isfinite(got))):
                    where = ", ".join(f"{x}" for x in point)
                    yield f"{mode} {taken} at {where}: {got!r}, not {mp.nstr(exact, 17)}"
