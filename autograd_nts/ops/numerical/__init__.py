"""Functions known at sample points: differences, integrals, interpolation and polynomials."""
