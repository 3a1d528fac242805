"""`curve_fit`."""

from __future__ import annotations

from collections.abc import Callable
from inspect import signature
from math import inf, nan
from typing import Any

from ... import linalg, ops
from ...core.tensor import Tensor
from ...linalg.solving import inv
from ...ops.arguments import ArrayLike
from ..closures import floats, is_traced
from ..linalg import solve_triangular
from ..options import named_in_errors, refuse
from .minima import least_squares, limits_for


def _feasible(f: Callable[..., Any], bounds: Any) -> Tensor:
    """SciPy's start: 1, or 1 from the only bound, or midway between two."""
    kinds = [each.kind for each in signature(f).parameters.values()]
    if (count := sum(kind.name.startswith("POSITIONAL") for kind in kinds) - 1) < 1:
        raise ValueError("the function does not show how many parameters it has: give p0")
    low, high = limits_for(ops.ones(count), bounds)
    above = ops.where(high < inf, (low + high) / 2, low + 1)
    return ops.where(low > -inf, above, ops.where(high < inf, high - 1, 1))


@named_in_errors
def curve_fit(
    f: Callable[..., Any],
    xdata: Any,
    ydata: ArrayLike,
    p0: ArrayLike = None,
    sigma: ArrayLike = None,
    absolute_sigma: bool = False,
    check_finite: bool | None = None,
    bounds: Any = (-inf, inf),
    method: str | None = None,
    jac: Any = None,
    *,
    full_output: bool = False,
    nan_policy: None = None,
    **options: Any,
) -> tuple[Tensor, Tensor]:
    """The parameters with which `f(xdata, *parameters)` fits `ydata` best, and their covariance.

    If it has not converged, it raises `RuntimeError`; under `jit` and `vmap` both are NaN.
    """
    refuse(full_output=bool(full_output), nan_policy=nan_policy)
    x = floats(xdata) if isinstance(xdata, (list, tuple)) or hasattr(xdata, "shape") else xdata
    y, spread = floats(ydata), floats(1.0 if sigma is None else sigma)
    factor = linalg.cholesky(spread) if spread.ndim == 2 else None

    def residuals(p: Tensor) -> Tensor:
        found = floats(f(x, *p)) - y
        return found / spread if factor is None else solve_triangular(factor, found, lower=True)

    if "maxfev" in options:
        options["max_nfev"] = options.pop("maxfev")
    start = _feasible(f, bounds) if p0 is None else p0
    fit = least_squares(residuals, start, None, bounds, method or "trf", **options)
    if not is_traced() and not fit.success:
        raise RuntimeError(f"the best parameters were not found: {fit.message}")
    # The columns are scaled first, so that the parameters' units cost no digits.
    sizes, spare = linalg.norm(fit.jac, axis=0), len(fit.fun) - len(fit.x)
    root = inv(linalg.qr(fit.jac / sizes, "r"), lenient=True) if spare >= 0 else inf * sizes
    variance = 1.0 if absolute_sigma else 2 * fit.cost / spare if spare > 0 else inf
    known = ops.where(fit.success, 1.0, nan)
    return fit.x * known, root @ root.T / ops.outer(sizes, sizes) * (variance * known)
