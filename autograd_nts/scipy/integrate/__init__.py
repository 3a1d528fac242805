"""`scipy.integrate`, on tensors."""

from .initial_values import odeint, solve_ivp
from .quadrature import quad
from .samples import cumulative_trapezoid, simpson, trapezoid

__all__ = ["cumulative_trapezoid", "odeint", "quad", "simpson", "solve_ivp", "trapezoid"]
