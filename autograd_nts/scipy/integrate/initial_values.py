"""`solve_ivp` and `odeint`."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from math import inf, nan
from typing import Any

import numpy as np
from scipy.integrate import ODEintWarning
from scipy.optimize import OptimizeResult

from ... import ops
from ...core.errors import user_line
from ...core.tensor import Tensor
from ...ir.spec import Spec
from ...ops.arguments import ArrayLike
from ...ops.checks import require
from ...ops.complex.parts import paired
from ...ops.creation import holds_complex
from ...transforms.branches import cond
from ..closures import Closure, closure, floats, is_traced
from ..options import named_in_errors, one_of, refuse
from .flow import Problem, flow
from .methods import METHODS

_MESSAGES = {
    True: "The solver reached the end of the interval.",
    False: "The steps became too short to go on: the solution may blow up, or its slope be NaN.",
}
# If `odeint` needs more than these, and some for each time, it takes the problem as stiff.
EXPLICIT_STEPS = 2000


def _slope(purpose: str, fun: Callable[[Tensor, Tensor], Any], y0: Tensor) -> Closure:
    def checked(t: Tensor, y: Tensor) -> Tensor:
        if (slope := floats(fun(t, y))).size != y.size and slope.shape:
            raise ValueError(f"the slope has shape {slope.shape}, but y has shape {y.shape}")
        return slope.reshape(y.shape) if slope.shape else ops.broadcast_to(slope, y.shape)

    if y0.ndim != 1 or not y0.size:
        raise ValueError(f"y0 must be a vector with some elements, not of shape {y0.shape}")
    return closure(purpose, checked, Spec((), y0.dtype), y0)


def _problem(y0: Tensor, times: Tensor, span: Any, *limits: ArrayLike) -> Problem:
    """The end of the span is added to the times. `limits` are the last four fields."""
    start, stop, rtol, atol, longest, first = map(floats, (*span, *limits))
    numbers = start, stop, rtol, longest, first
    if any(x.shape for x in numbers) or atol.shape not in ((), y0.shape):
        raise ValueError("the span's ends, rtol and the steps are numbers, and atol one or like y0")
    if times.ndim != 1:
        raise ValueError(f"the times must be a vector, not of shape {times.shape}")
    times = ops.concatenate([times, stop[None]])
    gaps = ops.diff(times, prepend=start) * ops.where(stop < start, -1, 1)
    message = "the times must be finite, within the span, and sorted in its direction"
    times = require(times, (gaps >= 0) & (gaps < inf), message=message)
    valid = (atol >= 0).all() & (rtol >= 0) & (longest > 0) & (first >= 0)
    rtol = require(rtol, valid, message="tolerances cannot be negative, and steps must be positive")
    return Problem(y0, times, start, stop, ops.maximum(rtol, 100 * 2.0**-52), atol, longest, first)


def _solve(f: Closure, problem: Problem, method: str, **more: int) -> tuple[Tensor, ...]:
    return flow(*problem, *f.captured, slope=f.program, method=method, moving=f.moving, **more)


def _steps(f: Closure, problem: Problem, method: str) -> tuple[Tensor, int]:
    """The times of the solver's own steps, and their number. The last is repeated to a round
    length, since each length is compiled.
    """
    rows, start, stop = 256, problem.start, problem.times[-1]
    while True:
        ends = _solve(f, problem._replace(times=ops.full(rows, nan)), method)[0].detach()[:-1]
        times = ops.concatenate([start[None], ops.where(ends == stop, stop, ends)])
        if (count := len(np.unique(times.numpy()))) < rows:
            return times, count
        rows *= 8


@named_in_errors
def solve_ivp(
    fun: Callable[..., Any],
    t_span: Any,
    y0: ArrayLike,
    method: str = "RK45",
    t_eval: ArrayLike = None,
    dense_output: bool = False,
    events: None = None,
    vectorized: bool = False,
    args: Any = None,
    *,
    rtol: float = 1e-3,
    atol: ArrayLike = 1e-6,
    first_step: float | None = None,
    max_step: float = inf,
    jac: Any = None,
    **options: Any,
) -> OptimizeResult:
    """Solve `y' = fun(t, y, *args)` by "RK45" or "RK23", or if it is stiff by "Radau".

    Under `jit` and `vmap` it needs `t_eval`, and a failed solve leaves NaN at the times that it
    did not reach. Its derivatives are NaN in any case. The Jacobian is exact, so `jac` is not used.
    """
    refuse(events=events, **options)
    method = one_of("method", getattr(method, "__name__", method), METHODS)
    if not np.iterable(args := () if args is None else args):
        raise TypeError("args must be a tuple: for one argument, write args=(x,)")
    if t_eval is None and is_traced():
        raise ValueError("under jit and vmap the number of steps is not known: give t_eval")
    if len(t_span) != 2:
        raise ValueError(f"t_span must be a start and an end, not {len(t_span)} numbers")
    parts = 2 if holds_complex(y0) else 1  # a complex solution is solved as its two parts

    def joined(y: Tensor) -> Tensor:
        return y if parts == 1 else paired(y[::2], y[1::2])

    def apart(y: Any) -> Tensor:
        if parts == 1:
            return floats(y)
        y = ops.asarray(y, complex)
        return ops.stack([y.real, y.imag], -1).reshape(*y.shape[:-1], -1)

    def slope(t: Tensor, y: Tensor) -> Tensor:
        return apart(fun(t, joined(y)[:, None] if vectorized else joined(y), *args))

    f = _slope("solve_ivp", slope, y0 := apart(y0))
    atol = ops.repeat(atol, parts) if np.ndim(atol) else atol
    limits = rtol, atol, max_step, 0.0 if first_step is None else first_step
    problem = _problem(y0, floats([] if t_eval is None else t_eval), t_span, *limits)
    count = len(problem.times) - 1
    if t_eval is None:
        times, count = _steps(f, problem, method)
        problem = problem._replace(times=times)
    _, ys, success, evaluations, attempts = _solve(f, problem, method)

    def at(t: ArrayLike) -> Tensor:
        """The solution at any times within the span, from a solve of its own."""
        order = ops.argsort(
            (times := floats(t).reshape(-1)) * ops.sign(problem.stop - problem.start)
        )
        ys = _solve(f, _problem(y0, times[order], t_span, *limits), method)[1]
        return joined(ys[ops.argsort(order)].T).reshape(len(y0) // parts, *np.shape(t))

    jacobians = attempts * (method == "Radau")
    counts = {"nfev": evaluations, "njev": jacobians, "nlu": 2 * jacobians}
    report: dict[str, Any] = {"success": success, "status": success - 1, **counts, "message": None}
    if not is_traced():
        report = {name: x if x is None else x.item() for name, x in report.items()}
        report["message"] = _MESSAGES[report["success"]]
        count = int((~np.isnan(ys.numpy()[:count]).all(1)).sum())
    t, y = problem.times[:count], joined(ys[:count].T)
    solution = at if dense_output else None
    return OptimizeResult(t=t, y=y, sol=solution, t_events=None, y_events=None, **report)


@named_in_errors
def odeint(
    func: Callable[..., Any],
    y0: ArrayLike,
    t: ArrayLike,
    args: tuple[Any, ...] = (),
    Dfun: Any = None,
    col_deriv: bool = False,
    full_output: bool = False,
    *,
    rtol: float | None = None,
    atol: ArrayLike = None,
    h0: float = 0.0,
    hmax: float = 0.0,
    mxstep: int = 0,
    tfirst: bool = False,
    **options: Any,
) -> Tensor:
    """The solution of `y' = func(y, t, *args)` at the times `t`, one row for each.

    It uses RK45, or Radau if that takes too many steps. Times that were not reached have NaN.
    """
    refuse(full_output=bool(full_output), **options)
    if not isinstance(args, tuple):
        raise TypeError("args must be a tuple: for one argument, write args=(x,)")
    if (times := floats(t)).ndim != 1 or not times.size:
        raise ValueError(f"the times must be a vector with some elements, not {times.spec}")
    y0 = y0 if (y0 := floats(y0)).ndim else y0[None]
    f = _slope("odeint", lambda t, y: func(*((t, y) if tfirst else (y, t)), *args), y0)
    tolerances = (1.49012e-8 if x is None else x for x in (rtol, atol))
    steps = ops.where(floats(hmax) == 0, inf, hmax), abs(h0)
    problem = _problem(y0, times, (times[0], times[-1]), *tolerances, *steps)
    _, ys, easy, *_ = _solve(f, problem, "RK45", most=EXPLICIT_STEPS + 10 * len(times))
    if is_traced():
        explicit, implicit = (lambda by=by: _solve(f, problem, by)[1] for by in ("RK45", "Radau"))
        return cond(easy, explicit, implicit)[:-1]
    if not easy:
        _, ys, success, *_ = _solve(f, problem, "Radau")
        if not success:
            warnings.warn_explicit(_MESSAGES[False], ODEintWarning, *user_line()[:2])
    return ys[:-1]
