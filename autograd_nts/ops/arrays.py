"""NumPy's array functions that are composed of others."""

__all__: list[str] = []
