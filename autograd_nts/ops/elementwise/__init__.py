"""Functions of single elements: NumPy's ufuncs and SciPy's."""
