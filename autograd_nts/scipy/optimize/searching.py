"""The operator that runs one of SciPy's solvers. It has no derivatives: `as_root` adds those."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.optimize

from ...core.program import Program
from ...core.tensor import Tensor
from ...ir.nodes import Builder, Node
from ...names.opcodes import OpCode
from ...ops.declaration import declare
from ...transforms.callback import one_by_one
from ...transforms.jacobians import jacobian
from ..closures import Closure, closure, is_traced, on_arrays

COUNTS = ("success", "status", "nit", "nfev", "njev")
MESSAGE = 200  # bytes
Outputs = Callable[..., Callable[[Any], Any]]  # gives the function for 0, and its Jacobian for 1


def _root(f: Outputs, x: Any, tol: Any, method: str, **options: Any) -> Any:
    return scipy.optimize.root(f(0), x, (), method, f(1), tol, options=options)


def _brentq(f: Outputs, a: Any, b: Any, **options: Any) -> Any:
    value = f(0)
    x, found = scipy.optimize.brentq(lambda x: value(x)[0], a[0], b[0], full_output=True, **options)
    counts = {"nit": found.iterations, "nfev": found.function_calls}
    return {"x": x, "success": found.converged, "message": found.flag, **counts}


def _fixed_point(f: Outputs, x: Any, **options: Any) -> Any:
    change = f(0)
    x = scipy.optimize.fixed_point(lambda x: x + change(x), x, **options)
    return {"x": x, "success": True, "message": ""}


def _held(f: Outputs, x: Any, low: Any, high: Any, near: float) -> Any:
    """Some methods stop just short of a bound."""
    slope, gap = f(0, 1)(x)[1], near * (1 + abs(x))
    return ((x + gap >= high) & (slope < 0)) * 1 - ((x - gap <= low) & (slope >= 0))


def _minimize(
    f: Outputs, x: Any, low: Any, high: Any, tol: Any, method: str, **options: Any
) -> Any:
    bounds = scipy.optimize.Bounds(low, high) if np.isfinite([low, high]).any() else None
    slopes = method not in ("NELDER-MEAD", "POWELL")
    function = f(0, 1) if slopes else f(0)

    def walled(x: Any) -> Any:
        """Their line search runs on past a NaN, as of a failed solve, but backs off from ∞."""
        value, slope = function(x)
        return np.fmin(value, np.inf), slope

    found = scipy.optimize.minimize(
        walled if method in ("BFGS", "CG") else function,
        x,
        (),
        method,
        slopes,
        bounds=bounds,
        tol=tol,
        options=options,
    )
    active = _held(f, found.x, low, high, 1e-12 if slopes else 1e-4)
    return {**found, "active": active, "more": found.hess_inv if method == "BFGS" else 0}


def _minimize_scalar(f: Outputs, low: Any, high: Any, bracket: Any, **options: Any) -> Any:
    value, bounds = f(0), (low[0], high[0]) if options["method"] == "bounded" else None
    how = {name: options.pop(name) for name in ("method", "tol")}
    found = scipy.optimize.minimize_scalar(
        lambda x: value(x)[()], (*bracket,) or None, bounds, **how, options=options
    )
    return {**found, "active": _held(f, found.x, low, high, 2 * options.get("xatol", 1e-5) + 1e-7)}


def _least_squares(f: Outputs, x: Any, low: Any, high: Any, scale: Any, **options: Any) -> Any:
    found = scipy.optimize.least_squares(
        f(0), x, f(1), (low, high), f_scale=float(scale), **options
    )
    # The solver stops just short of a bound. It is active if Newton's step would cross it.
    goal = found.x - found.grad / (found.jac**2).sum(0)
    return {**found, "active": (goal > high) * 1 - (goal < low), "more": found.optimality}


_SOLVERS: dict[str, Any] = {
    f.__name__[1:]: f
    for f in (_root, _brentq, _fixed_point, _minimize, _minimize_scalar, _least_squares)
}


@dataclass(frozen=True)
class _OnHost:
    solver: str
    program: Program
    options: tuple[tuple[str, Any], ...]

    def __call__(self, *arrays: np.ndarray) -> list[Any]:
        own = len(arrays) - len(self.program.inputs) + 1
        f = partial(on_arrays, self.program, arrays[own:])
        found = _SOLVERS[self.solver](f, *map(np.copy, arrays[:own]), **dict(self.options))
        message = np.frombuffer(
            found["message"].strip().encode()[:MESSAGE].ljust(MESSAGE), np.uint8
        )
        counts = [found.get(name) or 0 for name in COUNTS]
        return [found["x"], found.get("active", 0), found.get("more", 0), counts, message]


@declare(
    "scipy_solver",
    OpCode.MATH_SOLVE,
    primitive=True,
    batch=one_by_one(lambda *args, **settings: _search(*args, **settings)),
    results=5,
    differentiable=False,
)
def _search(builder: Builder, x: Node, *nodes: Node, **settings: Any) -> list[Node]:
    more = x.shape * 2 if ("method", "BFGS") in settings["options"] else ()
    results = (x.shape, float), (x.shape, int), (more, float), ((len(COUNTS),), int)
    return builder.host(_OnHost(**settings), (x, *nodes), *results, ((MESSAGE,), np.uint8))


def _setting(value: Any) -> Any:
    if value is None or isinstance(value, str):
        return value
    array = np.asarray(value)
    return tuple(array.tolist()) if array.ndim else array.item()


class Found(NamedTuple):
    x: Tensor
    active: Tensor  # −1, 0 or 1 for each element, by the bound that holds it
    more: Tensor  # one more result of the solver's
    report: dict[str, Any]  # its counts and its message
    both: Closure  # the function and its Jacobian, which are compiled by now


def search(
    solver: str, f: Closure, operands: Sequence[Tensor], options: Mapping[str, Any]
) -> Found:
    """The first operand is where it starts."""
    both = closure(solver, lambda x: (f(x), jacobian(f)(x)), operands[0])
    settings = tuple((name, _setting(value)) for name, value in options.items())
    x, active, more, counts, message = _search(
        *operands, *both.captured, solver=solver, program=both.program, options=settings
    )
    report = dict(zip(COUNTS, counts if is_traced() else counts.tolist(), strict=True))
    text = None if is_traced() else message.numpy().tobytes().decode(errors="ignore").rstrip()
    report |= {"success": report["success"] != 0, "message": text}
    return Found(x, active, more, report, both)
