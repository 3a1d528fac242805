"""Fixed quadratures along a new first axis. They cost the same whatever the parameters are."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ....core.tensor import Tensor
from ..arithmetic import where
from ..exponentials import exp, expm1, log1p

DEPTH = 42  # an integrand ends where its logarithm has fallen so far


def before(numbers: np.ndarray, x: Tensor) -> np.ndarray:
    """A vector, as an axis in front of those of `x`."""
    return numbers.reshape(-1, *[1] * x.ndim)


@cache
def gauss(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss and Legendre's nodes and weights on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return (nodes + 1) / 2, weights / 2


def reach(level: Callable[[Tensor], Tensor], width: Tensor, most: Any) -> Tensor:
    """Roughly where the logarithm `level` has fallen by `DEPTH` from 0, or else `most`.

    It must be concave, and begin to fall within about `width`.
    """
    trials = before(3 * 1.3 ** np.arange(15), width) * width
    return where((level(trials) < -DEPTH) & (trials < most), trials, most).min(0)


def integral(
    level: Callable[[Tensor], Tensor],
    factor: Callable[[Tensor], Any],
    length: Tensor,
    width: Tensor,
    count: int = 40,
) -> Tensor:
    """∫ exp(level) · factor from 0 to `length`. Beyond some `width`s, the nodes spread out."""
    nodes, weights = (before(each, width) for each in gauss(count))
    span = log1p(length / (4 * width))
    s = 4 * width * expm1(nodes * span)
    return span * (exp(level(s)) * factor(s) * ((s + 4 * width) * weights)).sum(0)
