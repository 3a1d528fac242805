"""`scipy.optimize`, on tensors.

SciPy's solvers run on the host, and call the compiled function and its exact derivatives. So `jac`
and `hess` are not used. A solution is differentiable in all that the function receives or closes
over, and in its bounds. If it has not converged, or is not isolated, its derivatives are NaN.
"""

from scipy.optimize import Bounds as Bounds
from scipy.optimize import OptimizeResult as OptimizeResult

from .fitting import curve_fit
from .minima import least_squares, minimize, minimize_scalar
from .roots import brentq, fixed_point, fsolve, root

__all__ = [
    "brentq", "curve_fit", "fixed_point", "fsolve", "least_squares", "minimize", "minimize_scalar",
    "root",
]  # fmt: skip
