"""Roots and fixed points."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from math import nan
from typing import Any

from scipy.optimize import OptimizeResult

from ... import ops
from ...core.errors import user_line
from ...core.tensor import Tensor
from ...ops.arguments import ArrayLike
from ..closures import closure, extra_arguments, floats, is_traced, one_number
from ..implicit import as_root
from ..options import known_options, named_in_errors, one_of, refuse
from .searching import search

_OPTIONS = {
    "hybr": ("xtol", "maxfev", "factor", "diag"),
    "lm": ("xtol", "ftol", "gtol", "maxiter", "factor", "diag"),
}


@named_in_errors
def root(
    fun: Callable[..., Any],
    x0: ArrayLike,
    args: Any = (),
    method: str = "hybr",
    jac: Any = None,
    tol: float | None = None,
    callback: None = None,
    options: Mapping[str, Any] | None = None,
) -> OptimizeResult:
    """An `x` with `fun(x, *args) == 0`, by the method "hybr" or "lm"."""
    refuse(callback=callback)
    method = one_of("method", str(method).lower(), _OPTIONS)
    options = {**known_options(options, _OPTIONS[method]), "tol": tol, "method": method}

    def residual(x: Tensor) -> Tensor:
        found = fun(x, *extra_arguments(args))
        if (found := floats(found[0] if jac is True else found)).size != x.size:
            raise ValueError(f"{x.size} unknowns need as many equations, not {found.size}")
        return found.reshape(-1)

    f = closure("root", residual, x0 := floats(x0).reshape(-1))
    x, _, _, report, both = search("root", f, [x0], options)
    x = as_root(f, x, report["success"])
    del report["nit"]
    return OptimizeResult(x=x, fun=both(x)[0], **report)


@named_in_errors
def fsolve(
    func: Callable[..., Any],
    x0: ArrayLike,
    args: Any = (),
    fprime: Any = None,
    full_output: bool = False,
    *,
    xtol: float = 1.49012e-8,
    **options: Any,
) -> Any:
    """The `x` of `root`. If it has not converged, it warns; under `jit` and `vmap` it is NaN."""
    found = root(func, x0, args, options={"xtol": xtol, **options})
    if full_output:
        details = {"nfev": found.nfev, "njev": found.njev, "fvec": found.fun}
        return found.x, details, found.status, found.message
    if is_traced():
        return found.x * ops.where(found.success, 1.0, nan)
    if not found.success:
        warnings.warn_explicit(found.message, RuntimeWarning, *user_line()[:2])
    return found.x


@named_in_errors
def fixed_point(
    func: Callable[..., Any],
    x0: ArrayLike,
    args: Any = (),
    xtol: float = 1e-8,
    maxiter: int = 500,
    method: str = "del2",
) -> Tensor:
    """An `x` with `func(x, *args) == x`, or `RuntimeError` if the iteration does not converge."""
    shape = (x0 := floats(x0)).shape

    def change(x: Tensor) -> Tensor:
        return floats(func(x.reshape(shape), *args)).reshape(x.shape) - x

    f = closure("fixed_point", change, x0 := x0.reshape(-1))
    options = {"xtol": xtol, "maxiter": maxiter, "method": method}
    return as_root(f, search("fixed_point", f, [x0], options).x, True).reshape(shape)


@named_in_errors
def brentq(
    f: Callable[..., Any],
    a: ArrayLike,
    b: ArrayLike,
    args: Any = (),
    xtol: float = 2e-12,
    rtol: float = 2.0**-50,
    maxiter: int = 100,
    full_output: bool = False,
    disp: bool = True,
) -> Any:
    """A root of `f(x, *args)` between `a` and `b`, at which it must have opposite signs."""

    def residual(x: Tensor) -> Tensor:
        return one_number(f(x[0], *extra_arguments(args)), "the function's value")[None]

    ends = [one_number(x, "an end of the bracket")[None] for x in (a, b)]
    function = closure("brentq", residual, ends[0])
    options = {"xtol": xtol, "rtol": rtol, "maxiter": maxiter, "disp": disp}
    x, _, _, report, _ = search("brentq", function, ends, options)
    x = as_root(function, x, report["success"])[0]
    details = OptimizeResult(root=x, converged=report["success"], flag=report["message"])
    details.update(iterations=report["nit"], function_calls=report["nfev"])
    return (x, details) if full_output else x
