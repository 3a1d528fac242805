"""Minima and least squares. A minimum is a root of the gradient."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from math import inf, nan
from typing import Any

from scipy.optimize import Bounds, OptimizeResult

from ... import ops
from ...core.tensor import Tensor
from ...ops.arguments import ArrayLike
from ...ops.primitives import surrogate
from ...transforms.reverse import grad
from ..closures import closure, extra_arguments, floats, one_number
from ..implicit import as_root
from ..options import known_options, named_in_errors, one_of, refuse
from .searching import search

_OPTIONS = {
    "BFGS": ("gtol", "norm", "maxiter", "xrtol", "c1", "c2", "disp"),
    "CG": ("gtol", "norm", "maxiter", "c1", "c2", "disp"),
    "L-BFGS-B": ("gtol", "ftol", "maxiter", "maxfun", "maxcor", "maxls", "disp"),
    "TNC": ("gtol", "ftol", "xtol", "maxfun", "disp"),
    "SLSQP": ("ftol", "maxiter", "disp"),
    "NELDER-MEAD": ("xatol", "fatol", "maxiter", "maxfev", "adaptive", "disp"),
    "POWELL": ("xtol", "ftol", "maxiter", "maxfev", "disp"),
}
_SCALAR_OPTIONS = {"brent": ("xtol", "maxiter", "disp"), "bounded": ("xatol", "maxiter", "disp")}
# Each takes the square of a residual.
_LOSSES: dict[str, Callable[[Tensor], Tensor]] = {
    "linear": lambda z: z,
    "soft_l1": lambda z: 2 * z / (ops.sqrt(1 + z) + 1),
    "huber": lambda z: ops.where(z <= 1, z, 2 * ops.sqrt(ops.maximum(z, 1)) - 1),
    "cauchy": ops.log1p,
    "arctan": ops.arctan,
}


def _start(x0: ArrayLike) -> Tensor:
    if (x := floats(x0)).ndim > 1 or not x.size:
        raise ValueError(f"x0 must be a vector with some elements, not of shape {x.shape}")
    return x.reshape(-1)


def limits_for(x: Tensor, bounds: Any) -> list[Tensor]:
    low, high = (bounds.lb, bounds.ub) if isinstance(bounds, Bounds) else bounds
    return [ops.broadcast_to(floats(each), x.shape) for each in (low, high)]


def _as_minimum(
    cost: Callable[[Tensor], Tensor], x: Tensor, active: Tensor, limits: Any, success: Any
) -> Tensor:
    """An element that an `active` bound holds follows that bound."""
    free, bound = active == 0, ops.where(active < 0, limits[0], ops.where(active > 0, limits[1], 0))

    def residual(x: Tensor) -> Tensor:
        return ops.where(free, grad(cost)(ops.where(free, x, bound)), x - bound)

    return as_root(closure("minimize", residual, x), x, success, symmetric=True)


def _estimate(x: Tensor, solution: Tensor) -> Tensor:
    """`x` depends on the solver's path, so it has no derivative."""
    return surrogate(x, x + nan * solution.sum())


@named_in_errors
def minimize(
    fun: Callable[..., Any],
    x0: ArrayLike,
    args: Any = (),
    method: str | None = None,
    jac: Any = None,
    hess: Any = None,
    hessp: Any = None,
    bounds: Any = None,
    constraints: Any = (),
    tol: float | None = None,
    callback: None = None,
    options: Mapping[str, Any] | None = None,
) -> OptimizeResult:
    """A local minimum of `fun(x, *args)`, by "BFGS" or "CG"; or also within `bounds`, by
    "L-BFGS-B", "TNC", "SLSQP", "Nelder-Mead" or "Powell".
    """
    refuse(constraints=constraints or None, callback=callback)
    method = ("BFGS" if bounds is None else "L-BFGS-B") if method is None else str(method).upper()
    options = known_options(options, _OPTIONS[one_of("method", method, _OPTIONS)])
    if bounds is not None and method in ("BFGS", "CG"):
        raise ValueError(f"{method} cannot keep to bounds: use method='L-BFGS-B'")
    if bounds is not None and not isinstance(bounds, Bounds):
        pairs = [(-inf if a is None else a, inf if b is None else b) for a, b in bounds]
        bounds = floats(pairs).T

    def cost(x: Tensor) -> Tensor:
        found = fun(x, *extra_arguments(args))
        return one_number(found[0] if jac is True else found, "the function's value")

    f = closure("minimize", cost, x0 := _start(x0))
    limits = limits_for(x0, (-inf, inf) if bounds is None else bounds)
    options = {**options, "tol": tol, "method": method}
    x, active, inverse, report, both = search("minimize", f, [x0, *limits], options)
    x = _as_minimum(f, x, active, limits, report["success"])
    more = {"hess_inv": _estimate(inverse, x)} if method == "BFGS" else {}
    value, slope = both(x)
    return OptimizeResult(x=x, fun=value, jac=slope, **more, **report)


@named_in_errors
def minimize_scalar(
    fun: Callable[..., Any],
    bracket: ArrayLike = None,
    bounds: ArrayLike = None,
    args: Any = (),
    method: str | None = None,
    tol: float | None = None,
    options: Mapping[str, Any] | None = None,
) -> OptimizeResult:
    """A local minimum in one number, by "brent", or within `bounds` by "bounded"."""
    method = ("brent" if bounds is None else "bounded") if method is None else str(method).lower()
    options = known_options(options, _SCALAR_OPTIONS[one_of("method", method, _SCALAR_OPTIONS)])
    if (bounds is None) == (method == "bounded"):
        raise ValueError("the method 'bounded' needs bounds, and no other takes them")

    def cost(x: Tensor) -> Tensor:
        return one_number(fun(x[0], *extra_arguments(args)), "the function's value")

    limits = [*floats((-inf, inf) if bounds is None else bounds).reshape(2, 1)]
    f = closure("minimize_scalar", cost, limits[0])
    operands = *limits, floats([] if bracket is None else bracket)
    options |= {"tol": tol, "method": method}
    x, active, _, report, both = search("minimize_scalar", f, operands, options)
    x = _as_minimum(f, x, active, limits, report["success"])
    return OptimizeResult(x=x[0], fun=both(x)[0], **report)


@named_in_errors
def least_squares(
    fun: Callable[..., Any],
    x0: ArrayLike,
    jac: Any = None,
    bounds: Any = (-inf, inf),
    method: str = "trf",
    ftol: float | None = 1e-8,
    xtol: float | None = 1e-8,
    gtol: float | None = 1e-8,
    x_scale: Any = None,
    loss: str = "linear",
    f_scale: ArrayLike = 1.0,
    *,
    max_nfev: int | None = None,
    verbose: int = 0,
    args: tuple[Any, ...] = (),
    kwargs: Mapping[str, Any] | None = None,
    **options: Any,
) -> OptimizeResult:
    """A local minimum of the sum of `loss` over the squares of `fun(x, *args, **kwargs)`."""
    refuse(**options)
    rho, scale = _LOSSES[one_of("loss", loss, _LOSSES)], one_number(f_scale, "f_scale")

    def residuals(x: Tensor) -> Tensor:
        if (found := floats(fun(x, *args, **(kwargs or {})))).ndim > 1:
            raise ValueError(f"the residuals must be a vector, not of shape {found.shape}")
        return found.reshape(-1)

    def cost(residuals: Tensor) -> Tensor:
        return rho((residuals / scale) ** 2).sum() * scale**2 / 2

    f = closure("least_squares", residuals, x0 := _start(x0))
    limits = limits_for(x0, bounds)
    options = {"method": method, "ftol": ftol, "xtol": xtol, "gtol": gtol, "loss": loss}
    options |= {"max_nfev": max_nfev, "verbose": verbose}
    options |= {} if x_scale is None else {"x_scale": x_scale}
    x, active, optimality, report, both = search("least_squares", f, [x0, *limits, scale], options)
    x = _as_minimum(lambda x: cost(f(x)), x, active, limits, report["success"])
    found, slopes = both(x)
    gradient = grad(cost)(found) @ slopes
    if loss != "linear":  # as in SciPy, its square is Gauss and Newton's estimate of the Hessian
        bends = grad(lambda r: grad(cost)(r).sum())(found)
        slopes = slopes * ops.sqrt(ops.maximum(bends, 2.0**-52))[:, None]
    del report["nit"]
    report |= {"grad": gradient, "optimality": _estimate(optimality, x), "active_mask": active}
    return OptimizeResult(x=x, cost=cost(found), fun=found, jac=slopes, **report)
