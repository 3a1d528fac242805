"""Moving tensors between devices."""

__all__: list[str] = []
