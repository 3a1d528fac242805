"""Complex numbers. An operator refuses them unless it has been given a form for them.

A form is written in real arithmetic on the two parts, so its gradient can be derived, and that is
∂L/∂x + i ∂L/∂y. Or it is holomorphic, and its gradient is the real rule between two conjugations.
"""
