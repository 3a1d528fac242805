"""NumPy's and SciPy's other elementwise functions."""

__all__: list[str] = []
