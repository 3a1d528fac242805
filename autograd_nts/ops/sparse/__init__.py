"""Sparse matrices: a fixed pattern, and an ordinary tensor of the values that are stored in it."""

from . import arithmetic as arithmetic
from .matrix import SparseTensor, sparse_coo

__all__ = ["SparseTensor", "sparse_coo"]
