"""`root` and `brentq`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from scipy.optimize import OptimizeResult

from ...core.tensor import Tensor
from ...ops.arguments import ArrayLike
from ..closures import closure, extra_arguments, floats, one_number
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
    x, _, _, report = search("root", f, [x0], options)
    x = as_root(f, x, report["success"])
    del report["nit"]
    return OptimizeResult(x=x, fun=f(x), **report)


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
    x, _, _, report = search("brentq", function, ends, options)
    x = as_root(function, x, report["success"])[0]
    details = OptimizeResult(root=x, converged=report["success"], flag=report["message"])
    details.update(iterations=report["nit"], function_calls=report["nfev"])
    return (x, details) if full_output else x
