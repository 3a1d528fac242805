"""Convolution, pooling and image layouts."""

__all__: list[str] = []
