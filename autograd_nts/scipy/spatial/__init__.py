"""`scipy.spatial.distance`, on tensors."""

from . import distance

__all__ = ["distance"]
