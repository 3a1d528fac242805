"""Solutions are differentiated by the implicit function theorem, never through the iterations.

These operators pass a solution through, and give it its derivatives. Their rules use the operators
again, so they hold at every order.
"""

from __future__ import annotations

from collections.abc import Callable
from math import nan
from typing import Any

from .. import ops
from ..core.program import Program
from ..core.tensor import Tensor
from ..linalg.solving import inv, solve
from ..names.opcodes import OpCode
from ..ops.declaration import declare
from ..ops.primitives import surrogate
from ..transforms.jacobians import jacobian
from ..transforms.loops import while_loop
from ..transforms.reverse import vjp
from .closures import Closure, closure

MOST_DENSE = 500  # unknowns; a larger Hessian is never formed
NEAR, AT = 1e-2, 1e-7  # how far Newton's step may lead from a solver's success, and from a failure
SHRINKS = 0.1  # the most that its next step may be, as a part of that one
SINGULAR = 1e13  # a condition number that rounding could have made of an infinite one


def only_if(converged: Tensor, x: Tensor) -> Tensor:
    """`x`, whose derivatives are NaN unless its solver has `converged`."""
    return surrogate(x, x * ops.where(converged, 1.0, nan))


def _is_root(f: Closure, x: Tensor, success: Tensor, divide: Callable[[Tensor], Tensor]) -> Tensor:
    """A solver may report success on a plateau or a kink, or failure where it cannot improve.

    Near a smooth root, Newton's step is short, and the next is far shorter, down to rounding.
    """
    step = divide(f(x))
    near = (abs(step) <= ops.where(success, NEAR * (1 + abs(x)), AT * abs(x))).all()
    rounding = AT * abs(x).max() + 1e-12
    return near & (abs(divide(f(x - step))).max() <= SHRINKS * abs(step).max() + rounding)


def _root_rule(
    x: Tensor, success: Tensor | None, *args: Tensor, residual: Program, symmetric: bool
) -> Any:
    *captured, dx = args
    x = _root(x, success, *captured, residual=residual, symmetric=symmetric)
    f = Closure(residual, captured)
    if success is None:
        slopes = closure("root", jacobian(f), x)(x)
        return None, None, *f.pulled(-solve(slopes.T, dx[:, None], lenient=True)[:, 0], x)
    if symmetric and len(x) > MOST_DENSE:
        times = closure("root", lambda v: vjp(f, x)[1](v)[0], x)
        weights, regular = conjugate_gradients(times, dx, rtol=1e-10)
        found = _is_root(f, x, success, lambda b: conjugate_gradients(times, b, rtol=1e-4)[0])
    else:
        slopes = closure("root", jacobian(f), x)(x)
        inverse = inv(slopes, lenient=True)
        weights, found = dx @ inverse, _is_root(f, x, success, lambda b: inverse @ b)
        regular = (abs(slopes * inverse.T) < SINGULAR).all()  # whatever the units are
    return None, None, *f.pulled(weights * ops.where(regular & found, -1.0, nan), x)


@declare("implicit_root", OpCode.MATH_SOLVE, rule=_root_rule)
def _root(x: Tensor, success: Any, *captured: Tensor, residual: Program, symmetric: bool) -> Tensor:
    return x


def as_root(residual: Closure, x: Tensor, success: Any = None, symmetric: bool = False) -> Tensor:
    """The vector `x`, as the root of `residual`. With `success`, the gradient checks that it is."""
    return _root(x, success, *residual.captured, residual=residual.program, symmetric=symmetric)


def _closures(operands: Any, times: Program, inverse: Program) -> tuple[Closure, Closure]:
    count = len(times.inputs) - 1
    return Closure(times, operands[:count]), Closure(inverse, operands[count:])


@declare("conjugate_gradients", OpCode.MATH_SOLVE, results=2, differentiable=False)
def _iterate(
    b: Tensor, x: Tensor, tolerance: Tensor, *operands: Tensor, most: int, **programs: Program
) -> tuple[Tensor, Tensor]:
    times, inverse = _closures(operands, **programs)

    def step(state: Any) -> Any:
        count, x, residual, direction, before = state
        z = inverse(residual)
        size = residual @ z
        direction = z + size / before * direction
        image = times(direction)
        length = size / (direction @ image)
        return count + 1, x + length * direction, residual - length * image, direction, size

    # In units of the right side, no square overflows.
    unit = abs(b).max(initial=0)
    x, unit = ops.where(unit == 0, 0, x), ops.where(unit == 0, 1, unit)
    b, x, least = b / unit, x / unit, (tolerance / unit) ** 2
    first = 0, x, b - times(x), ops.zeros_like(b), 1.0
    _, x, residual, *_ = while_loop(lambda s: (s[0] < most) & (s[2] @ s[2] > least), step, first)
    return x * unit, residual @ residual <= least


def _linear_rule(
    x: Tensor, converged: Tensor, b: Tensor, rtol: Tensor, *args: Tensor, most: int, **programs: Any
) -> Any:
    *operands, dx = args
    x = _linear(x, converged, b, rtol, *operands, most=most, **programs)
    times, inverse = _closures(operands, **programs)
    turned = closure("cg", lambda v: vjp(times, x)[1](v)[0], x)
    db, again = conjugate_gradients(turned, dx, inverse=inverse, rtol=rtol, most=most)
    db = db * ops.where(converged & again, 1.0, nan)
    return None, None, db, None, *times.pulled(-db, x)


@declare("implicit_solve", OpCode.MATH_SOLVE, rule=_linear_rule)
def _linear(x: Tensor, *_: Tensor, **__: Any) -> Tensor:
    return x


def conjugate_gradients(
    times: Callable[[Tensor], Tensor],
    b: Tensor,
    start: Tensor | None = None,
    inverse: Callable[[Tensor], Tensor] = lambda v: v,
    rtol: Any = 1e-5,
    atol: Any = 0.0,
    most: int = 0,
) -> tuple[Tensor, Tensor]:
    """The `x` with `times(x) == b`, and whether it was found. `inverse` is a preconditioner."""
    matrix, helper = (closure("cg", f, b) for f in (times, inverse))
    operands = *matrix.captured, *helper.captured
    programs = {"times": matrix.program, "inverse": helper.program}
    size, usual = ops.sqrt((b.detach() ** 2).sum()), 10 * len(b)
    tolerance = ops.maximum(atol, rtol * size)
    start = ops.zeros_like(b) if start is None else start
    x, converged = _iterate(b, start, tolerance, *operands, most=most or usual, **programs)
    # The gradient's system has another scale, and no good start.
    rtol = ops.fmax(rtol, ops.fmin(atol / size, 1e-8)).clip(1e-14, 1e-5)
    return _linear(x, converged, b, rtol, *operands, most=max(most, usual), **programs), converged
