"""`quad`. QUADPACK runs on the host, and calls the compiled integrand.

A derivative is the integral of the integrand's, with its own control of the error.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from math import inf, nan
from typing import Any

import numpy as np
import scipy.integrate

from ... import ops
from ...core.errors import user_line
from ...core.program import Program
from ...core.tensor import Tensor
from ...ir.nodes import Builder, Node
from ...names.opcodes import OpCode
from ...ops.arguments import ArrayLike
from ...ops.checks import require
from ...ops.declaration import declare
from ...transforms.callback import one_by_one
from ...transforms.vmap import constant
from ..closures import Closure, closure, extra_arguments, floats, is_traced, on_arrays, one_number
from ..implicit import only_if
from ..options import named_in_errors, refuse
from .jumps import CELLS, direction, has_jump, may_jump


@dataclass(frozen=True)
class _OnHost:
    integrand: Program
    limit: int

    def __call__(self, a: Any, b: Any, tolerances: Any, points: Any, *captured: Any) -> Any:
        """Each element of the integrand is integrated alone. Most of their points are the same."""
        f = cache(on_arrays(self.integrand, captured, 0))
        shape, (absolute, relative) = Closure(self.integrand, ()).shape, tolerances.tolist()
        options = {"epsabs": absolute, "epsrel": relative, "limit": self.limit, "full_output": 1}
        values, errors, converged = np.full(shape, nan), np.full(shape, nan), np.zeros(shape, bool)
        for i in np.ndindex(shape if a == a and b == b else 0):
            values[i], errors[i], _, *trouble = scipy.integrate.quad(
                lambda x, i=i: f(x)[i], a, b, points=points if points.size else None, **options
            )
            converged[i] = not trouble and np.isfinite(values[i])
        return values, errors, converged


def _path(a: Tensor, b: Tensor) -> Tensor:
    """Points between the limits, but not at them. Towards an infinite one they spread out."""
    low, high = ops.minimum(a, b), ops.maximum(a, b)
    part = ops.linspace(1e-6, 1 - 1e-6, CELLS + 1)
    unbounded = ops.where(high < inf, high, part / (1 - part)) - (1 - part) / part
    bounded = low + ops.where(high < inf, part * (high - low), part / (1 - part))
    return ops.where(low > -inf, bounded, unbounded)


def _rule(
    a: Tensor,
    b: Tensor,
    tolerances: Tensor,
    points: Tensor,
    *args: Any,
    integrand: Program,
    limit: int,
) -> Any:
    *captured, dy, _, _ = args
    if dy is None:
        return ()
    f = Closure(integrand, captured)

    def checked(dx: Tensor, n: int) -> Tensor:
        def nudged(x: Tensor, by: Any) -> Tensor:
            moved = [*map(constant, captured)]
            moved[n] = (moved[n] + by * direction(moved[n], n)).astype(moved[n].dtype)
            return Closure(integrand, moved)(x)

        if not may_jump(integrand, [n + 1]):
            return dx
        message = (
            "the integrand, or its derivative, jumps at a point that depends on what is "
            "differentiated: integrate up to that point, and again from there"
        )
        return require(dx, ~has_jump(nudged, _path(constant(a), constant(b))), message=message)

    def at_limit(x: Tensor) -> Tensor:
        return ops.where(ops.isinf(x), 0, (dy * f(x)).sum())

    # The tolerances are for the derivative itself, however large its cotangent is.
    unit = constant(abs(dy).max())
    unit = ops.where(unit > 0, unit, 1)

    def inside(n: int) -> Tensor:
        def slope(x: Tensor, *rest: Tensor) -> Tensor:
            found = Closure(integrand, rest[:-1]).pulled(rest[-1], x)[n]
            return floats(ops.zeros_like(rest[n]) if found is None else found)

        program = closure("quad", slope, a, *captured, dy).program
        operands = a, b, tolerances, points, *captured, dy / unit
        value, _, converged = _quad(*operands, integrand=program, limit=limit)
        return checked(value * (unit * ops.where(converged, 1.0, nan)), n)

    inner = (inside(n) if x.spec.floating else None for n, x in enumerate(captured))
    return -at_limit(a), at_limit(b), None, None, *inner


@declare(
    "quad",
    OpCode.REDUCE_REDUCESUM,
    primitive=True,
    rule=_rule,
    batch=one_by_one(lambda *args, **settings: _quad(*args, **settings)),
    results=3,
)
def _quad(builder: Builder, *nodes: Node, integrand: Program, limit: int) -> list[Node]:
    """The integral, its error, and whether it converged."""
    shape = Closure(integrand, ()).shape
    return builder.host(
        _OnHost(integrand, limit), nodes, (shape, float), (shape, float), (shape, bool)
    )


@named_in_errors
def quad(
    func: Callable[..., Any],
    a: ArrayLike,
    b: ArrayLike,
    args: Any = (),
    full_output: bool = False,
    epsabs: float = 1.49e-8,
    epsrel: float = 1.49e-8,
    limit: int = 50,
    points: ArrayLike = None,
    **options: Any,
) -> tuple[Tensor, Tensor]:
    """The integral of `func(x, *args)` from `a` to `b`, which may be infinite, and its error.

    If it has not converged, it warns and its derivatives are NaN. Under `jit` and `vmap` it is NaN.
    """
    refuse(full_output=bool(full_output), **options)
    a, b = one_number(a, "a limit"), one_number(b, "a limit")
    f = closure("quad", lambda x: one_number(func(x, *extra_arguments(args)), "the integrand"), a)
    operands = floats([epsabs, epsrel]), floats([] if points is None else points).reshape(-1)
    value, error, converged = _quad(
        a, b, *operands, *f.captured, integrand=f.program, limit=int(limit)
    )
    if is_traced():
        return value * ops.where(converged, 1.0, nan), constant(error)
    if not converged:
        message = "The integral has not converged: raise limit, name its hard points, or split it."
        warnings.warn_explicit(message, scipy.integrate.IntegrationWarning, *user_line()[:2])
    return only_if(converged, value), constant(error)
