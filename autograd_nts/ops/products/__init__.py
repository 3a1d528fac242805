"""Sums of products: `matmul`, `einsum` and `convolve`."""
