"""`scipy.optimize`, on tensors.

SciPy's solvers run on the host, and call the compiled function and its exact derivatives. So `jac`
and `hess` are not used. A solution is differentiable in all that the function receives or closes
over, and in its bounds. If it has not converged, or is not isolated, its derivatives are NaN.
"""

from scipy.optimize import Bounds as Bounds
from scipy.optimize import OptimizeResult as OptimizeResult

from .minima import least_squares, minimize
from .roots import brentq, root

__all__ = ["brentq", "least_squares", "minimize", "root"]
