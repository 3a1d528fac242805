"""Sparse Jacobians: find the pattern, colour it, and take one derivative for each colour."""
