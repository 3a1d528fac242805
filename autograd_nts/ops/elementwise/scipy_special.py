"""More of `scipy.special`. Loops call SciPy's C functions for these values, in float64."""

from __future__ import annotations

import math
from functools import partial, reduce
from typing import Any

from ...core.tensor import Tensor
from ...ir.nodes import Builder, Node
from ...ir.steps import SCIPY
from ...names.opcodes import OpCode as Op
from ..checks import require
from ..declaration import declare
from ..publishing import public
from .arithmetic import sign, square, where
from .exponentials import exp, log, log1p
from .special import digamma, gammaln
from .trigonometry import cos, sin

__all__ = [
    "beta", "betainc", "betaln", "erfcinv", "erfcx", "erfinv", "gamma", "gammainc", "gammaincc",
    "gammasgn", "i0", "i1", "iv", "ive", "j0", "j1", "jn", "jv", "log_ndtr", "ndtri", "rgamma",
    "y0", "y1", "yn", "yv",
]  # fmt: skip


def _lower(name: str, builder: Builder, *nodes: Node) -> Node:
    args = [builder.cast(x, float) for x in nodes]
    return builder.cast(builder.map(SCIPY + name, *args), nodes[0].dtype)


def _special(name: str, code: Op, *slopes: Any) -> Any:
    """A slope of `None` marks a parameter whose derivative has no closed form."""

    def refusal(place: int, *args: Tensor) -> Tensor:
        message = f"{name} has no derivative in argument {place}: pass it through stop_gradient"
        return require(args[place], False, message=message)

    known = [partial(refusal, n) if each is None else each for n, each in enumerate(slopes)]
    doc = f"`scipy.special.{name}`, on tensors."
    return public(declare(name, code, slopes=known, lower=partial(_lower, name), doc=doc))


def _rgamma_slope(x: Tensor) -> Tensor:
    """Left of ½ by the reflection formula, since Γ has poles where 1/Γ is smooth."""
    angle, far = math.pi * x, 1 - x
    reflected = gamma(far) * (cos(angle) - sin(angle) * digamma(far) / math.pi)
    return where(x < 0.5, reflected, -rgamma(x) * digamma(x))


gamma: Any = _special("gamma", Op.MATH_GAMMA, lambda x: gamma(x) * digamma(x))
rgamma = _special("rgamma", Op.MATH_GAMMA, _rgamma_slope)
gammasgn = _special("gammasgn", Op.MATH_GAMMA, 0)


def _betaln_slope(a: Tensor, b: Tensor) -> Tensor:
    return digamma(a) - digamma(a + b)


betaln = _special("betaln", Op.MATH_BETA, _betaln_slope, lambda a, b: _betaln_slope(b, a))
beta: Any = _special(
    "beta",
    Op.MATH_BETA,
    lambda a, b: beta(a, b) * _betaln_slope(a, b),
    lambda a, b: beta(a, b) * _betaln_slope(b, a),
)


# A density's logarithm keeps it from overflowing; only its powers have derivatives at the ends.
def _gamma_density(a: Tensor, x: Tensor) -> Tensor:
    rest = -x - gammaln(a)
    inside = where(x == math.inf, 0, exp((a - 1) * log(x) + rest))
    return where(x == 0, x ** (a - 1) * exp(rest), inside)


def _beta_density(a: Tensor, b: Tensor, x: Tensor) -> Tensor:
    inside = exp((a - 1) * log(x) + (b - 1) * log1p(-x) - betaln(a, b))
    return where((x == 0) | (x == 1), x ** (a - 1) * (1 - x) ** (b - 1) / beta(a, b), inside)


gammainc = _special("gammainc", Op.MATH_GAMMA, None, _gamma_density)
gammaincc = _special("gammaincc", Op.MATH_GAMMA, None, lambda a, x: -_gamma_density(a, x))
betainc = _special("betainc", Op.MATH_BETA, None, None, _beta_density)

ROOT_PI, ROOT_TAU = math.sqrt(math.pi), math.sqrt(math.tau)
erfinv: Any = _special("erfinv", Op.MATH_ERFINV, lambda x: ROOT_PI / 2 * exp(square(erfinv(x))))
erfcinv: Any = _special("erfcinv", Op.MATH_ERFINV, lambda x: -ROOT_PI / 2 * exp(square(erfcinv(x))))
ndtri: Any = _special("ndtri", Op.MATH_ERFINV, lambda x: ROOT_TAU * exp(square(ndtri(x)) / 2))
log_ndtr: Any = _special(
    "log_ndtr", Op.MATH_NDTR, lambda x: exp(-square(x) / 2 - log_ndtr(x)) / ROOT_TAU
)


def _erfcx_slope(x: Tensor) -> Tensor:
    """Far to the right the difference cancels, and a continued fraction takes over."""
    tail = reduce(lambda rest, k: k / 2 / (x + rest), range(12, 0, -1), x)
    return 2 * where(x > 8, -tail * erfcx(x), x * erfcx(x) - 1 / ROOT_PI)


erfcx: Any = _special("erfcx", Op.MATH_ERFC, _erfcx_slope)


def _bessel(name: str, above: int, damped: bool = False) -> Any:
    """Its slope is half the order below, plus or minus half the order `above`."""

    def slope(order: Tensor, x: Tensor) -> Tensor:
        neighbours = (bessel(order - 1, x) + above * bessel(order + 1, x)) / 2
        return neighbours - sign(x) * bessel(order, x) if damped else neighbours

    bessel: Any = _special(name, Op.MATH_BESSEL, None, slope)
    return bessel


iv, ive = _bessel("iv", 1), _bessel("ive", 1, damped=True)
jv = jn = _bessel("jv", -1)
yv, yn = _bessel("yv", -1), _bessel("yn", -1)
i0: Any = _special("i0", Op.MATH_BESSEL, lambda x: i1(x))
i1 = _special("i1", Op.MATH_BESSEL, lambda x: (i0(x) + iv(2, x)) / 2)
j0: Any = _special("j0", Op.MATH_BESSEL, lambda x: -j1(x))
j1 = _special("j1", Op.MATH_BESSEL, lambda x: (j0(x) - jv(2, x)) / 2)
y0: Any = _special("y0", Op.MATH_BESSEL, lambda x: -y1(x))
y1 = _special("y1", Op.MATH_BESSEL, lambda x: (y0(x) - yv(2, x)) / 2)
