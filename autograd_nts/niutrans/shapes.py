"""The shape rules that several of NiuTensor's operators share."""

from .. import ops
from ..core.errors import located
from ..core.tensor import Tensor
from ..ops.arguments import axis_of


def require_equal_shapes(a: Tensor, b: Tensor, subject: str = "") -> None:
    if a.shape != b.shape:
        message = f"the shapes {a.shape} and {b.shape} must be equal: nothing is broadcast here"
        raise located(ValueError(message), subject) if subject else ValueError(message)


def number(x: Tensor, name: str) -> Tensor:
    if x.ndim:
        raise ValueError(f"{name} must be one number, not of shape {x.shape}")
    return x


def along(vector: Tensor, x: Tensor, dim: int) -> Tensor:
    """`vector`, shaped to broadcast along axis `dim` of `x`."""
    dim = axis_of(dim, x.ndim)
    if vector.shape != (x.shape[dim],):
        raise ValueError(
            f"axis {dim} of {x.shape} needs a vector of shape {(x.shape[dim],)}, not {vector.shape}"
        )
    return ops.reshape(vector, (x.shape[dim], *[1] * (x.ndim - dim - 1)))


def across(statistic: Tensor, x: Tensor, dim: int, name: str) -> Tensor:
    """A tensor that lacks axis `dim` of `x`, or one number, shaped to broadcast against `x`."""
    dim = axis_of(dim, x.ndim)
    if not statistic.ndim:
        return statistic
    if statistic.shape != (shape := x.shape[:dim] + x.shape[dim + 1 :]):
        raise ValueError(
            f"{name} needs the shape {shape}, which is {x.shape} without axis {dim}, "
            f"not {statistic.shape}"
        )
    return ops.expand_dims(statistic, dim)


def within(small: Tensor, x: Tensor, name: str) -> Tensor:
    """`small`, which must broadcast to the shape of `x` without enlarging it."""
    lengths = zip(small.shape[::-1], x.shape[::-1], strict=False)
    if small.ndim > x.ndim or any(n not in (1, m) for n, m in lengths):
        raise ValueError(f"{name} of shape {small.shape} does not broadcast to {x.shape}")
    return small
