"""The operator that solves an initial value problem.

Its operands are the `Problem`, and then what the slope has captured. The setting `moving` has the
places of those captured tensors that were being differentiated when it was called.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from math import nan
from typing import Any, NamedTuple

from ... import ops
from ...core.derive import transposed
from ...core.program import Program
from ...core.tensor import Tensor
from ...names.opcodes import OpCode
from ...ops.checks import require
from ...ops.declaration import declare
from ...transforms.forward import jvp
from ...transforms.vmap import constant, vmap
from ..closures import Closure
from .jumps import CELLS, direction, has_jump, may_jump
from .methods import METHODS
from .plain_pass import plain_pass
from .stepping import Stepper


class Problem(NamedTuple):
    y0: Tensor
    times: Tensor  # see `Stepper.run`
    start: Tensor
    stop: Tensor
    rtol: Tensor
    atol: Tensor
    longest: Tensor
    first: Tensor


def _split(operands: Sequence[Tensor]) -> tuple[Problem, Sequence[Tensor]]:
    return Problem(*operands[: len(Problem._fields)]), operands[len(Problem._fields) :]


def _directions(captured: Sequence[Tensor], moving: Sequence[int]) -> dict[int, Tensor]:
    return {n: direction(captured[n], n + 1) for n in moving}


def _jumps(
    operands: Sequence[Tensor], order: int, slope: Program, method: str, moving: Sequence[int]
) -> Tensor:
    """Whether the slope's derivative of this order jumps along the solution."""
    problem, captured = _split([*map(constant, operands)])
    times = ops.linspace(problem.start, problem.stop, CELLS + 1)
    ys = flow(*problem._replace(times=times), *captured, slope=slope, method=method, moving=())[1]
    along, upwards = _directions(captured, moving), direction(abs(ys).max(0), 0)

    def nudged(point: Tensor, by: Any) -> Tensor:
        moved = [
            (x + by * along[n]).astype(x.dtype) if n in along else x for n, x in enumerate(captured)
        ]
        return Closure(slope, moved)(point[0], point[1:] + by * upwards)

    def derivative(f: Callable[..., Tensor]) -> Callable[..., Tensor]:
        return lambda point, by: jvp(lambda by: f(point, by), (by,), (1.0,))[1]

    f: Callable[..., Tensor] = nudged
    for _ in range(order):
        f = derivative(f)
    return has_jump(f, ops.concatenate([times[:, None], ys], 1))


def _without_jumps(
    xs: Sequence[Tensor], operands: Any, order: int, **settings: Any
) -> list[Tensor]:
    """`xs`, once the derivative of the next order is known to exist; and so on for theirs."""
    if order or may_jump(settings["slope"], [1, *(n + 2 for n in settings["moving"])]):
        message = (
            f"the slope {'has a kink' if order else 'jumps'} at a time that depends on what is "
            f"differentiated, and the derivative of order {order + 1} would miss that: make the "
            "switch smooth, or solve up to that time and again from there"
        )
        smooth = ~_jumps(operands, order, **settings)
        xs = [require(x, smooth, message=message) for x in xs]
    return [_watch(x, *operands, order=order + 1, **settings) for x in xs]


def _watch_rule(x: Tensor, *args: Tensor, order: int, **settings: Any) -> list[Tensor]:
    *operands, dx = args
    zeros = [*map(ops.zeros_like, operands)]
    return [dx, *_without_jumps(zeros, operands, order, **settings)]


@declare("ode_smoothness", OpCode.GETANDSET_CHECK, rule=_watch_rule)
def _watch(x: Tensor, *_: Tensor, **__: Any) -> Tensor:
    """`x`. Its derivative in the other operands is zero, and makes the check of that order."""
    return x


def _pulled(
    dy: Tensor, *operands: Tensor, slope: Program, method: str, moving: Sequence[int]
) -> list[Tensor | None]:
    """The gradients of `y0` and of what is captured, by steps that suit the derivatives too."""
    problem, captured = _split(operands)
    fixed, arrivals = Problem(*map(constant, problem)), []
    shift = problem.start - fixed.start  # zero, since the steps' times are constants

    def f(t: Tensor, y: Tensor, shift: Tensor, *captured: Tensor) -> Tensor:
        return Closure(slope, captured)(t + shift, y)

    def solution(y0: Tensor, *captured: Tensor) -> Tensor:
        along = {n + 1: x for n, x in _directions(captured, moving).items()}
        stepper = Stepper(METHODS[method], f, (shift, *captured), *fixed[2:-1], along)
        probe = direction(ops.maximum(abs(y0), fixed.atol / fixed.rtol), 0)
        _, ys, last = stepper.run(y0, problem.times - shift, fixed.first, probe)
        arrivals.append(last.t == fixed.stop)
        return ys

    inputs = [problem.y0, *captured]
    found = transposed(solution, inputs, [dy])
    # What the slope only compares has a gradient of 0, and that too depends on the checks.
    spoiled = (dy * ops.where(arrivals[0], 0.0, nan)).sum()
    return [
        ops.full_like(x, spoiled if dx is None else dx + spoiled) if x.spec.floating else None
        for x, dx in zip(inputs, found, strict=True)
    ]


def _rule(*args: Any, slope: Program, method: str, moving: Sequence[int], most: Any = None) -> Any:
    *operands, _, dy, _, _, _ = args
    if dy is None:
        return ()
    settings: dict[str, Any] = {"slope": slope, "method": method, "moving": moving}
    problem, captured = _split(operands)
    (dy,) = _without_jumps([dy], operands, 0, **settings)
    dy0, *rest = plain_pass(partial(_pulled, **settings), [dy, *operands])
    # A graph, or a loop's later pass, may be differentiated in more. Unused checks are dropped.
    for n, dx in enumerate(rest):
        if dx is not None and n not in moving and may_jump(slope, [n + 2], kinks=True):
            (rest[n],) = _without_jumps([dx], operands, 0, **settings | {"moving": (*moving, n)})
    # In time, the equation itself gives a better slope than the steps' polynomials do.
    f, (_, ys, success, *_) = Closure(slope, captured), flow(*operands, **settings)
    dtimes = (dy * (vmap(f)(problem.times, ys) * ops.where(success, 1.0, nan))).sum(1)
    dstart = -(dy0 * f(problem.start, problem.y0)).sum()
    return dy0, dtimes, dstart, *[None] * (len(problem) - 3), *rest


@declare("ode_flow", OpCode.FUNC_WHILE, rule=_rule, results=5)
def flow(
    *operands: Tensor, slope: Program, method: str, moving: Sequence[int], most: int | None = None
) -> tuple[Tensor, ...]:
    """The times, the solution at each, whether it got to the end, its evaluations and attempts."""
    problem, captured = _split(operands)

    def f(t: Tensor, y: Tensor, *captured: Tensor) -> Tensor:
        return Closure(slope, captured)(t, y)

    stepper = Stepper(METHODS[method], f, captured, *problem[2:-1], most_attempts=most)
    times, ys, last = stepper.run(problem.y0, problem.times, problem.first)
    return times, ys, last.t == problem.stop, last.search.evaluations, last.search.attempts
