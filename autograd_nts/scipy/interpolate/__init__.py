"""`scipy.interpolate`, on tensors. Knots, values and points are all differentiable."""

from .grids import RegularGridInterpolator
from .splines import CubicSpline, PPoly

__all__ = ["CubicSpline", "PPoly", "RegularGridInterpolator"]
