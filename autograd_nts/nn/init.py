"""PyTorch's initialisers. Each fills a tensor in place, and returns it.

The numbers are drawn by NumPy, seeded from `nts.seed`'s generator, so building a model compiles
nothing, and gives the same weights on every device.
"""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from ..core.errors import located
from ..core.mode import no_grad
from ..core.tensor import Tensor
from ..ops import copyto
from .state import converted, host_generator

__all__ = [
    "calculate_gain", "constant_", "dirac_", "eye_", "kaiming_normal_", "kaiming_uniform_",
    "normal_", "ones_", "orthogonal_", "sparse_", "trunc_normal_", "uniform_", "xavier_normal_",
    "xavier_uniform_", "zeros_",
]  # fmt: skip


def _shape(tensor: Tensor) -> tuple[int, ...]:
    if not isinstance(tensor, Tensor):
        message = f"an initialiser fills a tensor, such as layer.weight, not {type(tensor)}"
        raise located(TypeError(message))
    return tensor.shape


def _fill(tensor: Tensor, values: Any) -> Tensor:
    new = converted(np.broadcast_to(values, _shape(tensor)), tensor.dtype, tensor.device)
    with no_grad():
        return copyto(tensor, new)


def constant_(tensor: Tensor, val: float) -> Tensor:
    """Every element `val`."""
    return _fill(tensor, val)


def zeros_(tensor: Tensor) -> Tensor:
    """Every element 0."""
    return _fill(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    """Every element 1."""
    return _fill(tensor, 1)


def eye_(tensor: Tensor) -> Tensor:
    """Ones on a matrix's diagonal, and zeros elsewhere."""
    rows, columns = _shape(tensor)
    return _fill(tensor, np.eye(rows, columns))


def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """The weight of a convolution that passes on as many channels of each group as it can."""
    if len(_shape(tensor)) < 3 or groups < 1 or len(tensor) % groups:
        raise located(ValueError(f"shape {tensor.shape} is no weight for {groups} group(s)"))
    values, (outputs, inputs, *window) = np.zeros(tensor.shape), tensor.shape
    centre: Any = (..., *(n // 2 for n in window))
    values[centre] = np.tile(np.eye(outputs // groups, inputs), (groups, 1))
    return _fill(tensor, values)


def sparse_(tensor: Tensor, sparsity: float, std: float = 0.01) -> Tensor:
    """A normal matrix, with zeros in the fraction `sparsity` of each column."""
    (rows, columns), draws = _shape(tensor), host_generator()
    ranks = draws.random((rows, columns)).argsort(0)
    return _fill(tensor, draws.normal(0, std, ranks.shape) * (ranks >= math.ceil(sparsity * rows)))


def _drawn(tensor: Tensor, draw: Any, unit: float = 1.0) -> Any:
    """`draw(shape)`. For a complex tensor each part is such a draw, times `unit`."""
    shape = _shape(tensor)
    return (draw(shape) + 1j * draw(shape)) * unit if tensor.spec.complex else draw(shape)


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0) -> Tensor:
    """Uniform between `a` and `b`."""
    return _fill(tensor, _drawn(tensor, partial(host_generator().uniform, a, b)))


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0) -> Tensor:
    """A normal distribution."""
    return _fill(tensor, mean + _drawn(tensor, partial(host_generator().normal, 0, std), 0.5**0.5))


def trunc_normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0
) -> Tensor:
    """A normal distribution cut to the values from `a` to `b`."""
    from scipy.stats import truncnorm

    bounds = (a - mean) / std, (b - mean) / std
    drawn = truncnorm.rvs(*bounds, mean, std, size=_shape(tensor), random_state=host_generator())
    return _fill(tensor, drawn)


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor that keeps the variance through an activation. `param` is leaky_relu's slope."""
    slope = 0.01 if param is None else param
    gains = {
        **dict.fromkeys(("linear", "conv1d", "conv2d", "conv3d", "sigmoid"), 1.0),
        **dict.fromkeys((f"conv_transpose{rank}d" for rank in (1, 2, 3)), 1.0),
        **{"tanh": 5 / 3, "relu": math.sqrt(2), "selu": 0.75},
        "leaky_relu": math.sqrt(2 / (1 + slope**2)),
    }
    if nonlinearity.lower() not in gains:
        raise located(ValueError(f"{nonlinearity!r} is not one of {', '.join(gains)}"))
    return gains[nonlinearity.lower()]


def _fans(tensor: Tensor) -> dict[str, int]:
    if len(_shape(tensor)) < 2:
        raise located(ValueError(f"a weight has two axes or more, not shape {tensor.shape}"))
    outputs, inputs, *window = tensor.shape
    size = math.prod(window)
    return {"fan_in": max(inputs * size, 1), "fan_out": max(outputs * size, 1)}


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / sum(_fans(tensor).values()))


def _kaiming_std(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    if (fan := _fans(tensor).get(mode.lower())) is None:
        raise located(ValueError(f"mode must be 'fan_in' or 'fan_out', not {mode!r}"))
    return calculate_gain(nonlinearity, a) / math.sqrt(fan)


def _uniform_with_std(tensor: Tensor, std: float) -> Tensor:
    return uniform_(tensor, -math.sqrt(3) * std, math.sqrt(3) * std)


def xavier_uniform_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    """Uniform, with the standard deviation `gain * sqrt(2 / (fan_in + fan_out))`."""
    return _uniform_with_std(tensor, _xavier_std(tensor, gain))


def xavier_normal_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    """Normal, with the standard deviation `gain * sqrt(2 / (fan_in + fan_out))`."""
    return normal_(tensor, 0, _xavier_std(tensor, gain))


def kaiming_uniform_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Tensor:
    """Uniform, with the standard deviation `calculate_gain(nonlinearity, a) / sqrt(fan)`."""
    return _uniform_with_std(tensor, _kaiming_std(tensor, a, mode, nonlinearity))


def kaiming_normal_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Tensor:
    """Normal, with the standard deviation `calculate_gain(nonlinearity, a) / sqrt(fan)`."""
    return normal_(tensor, 0, _kaiming_std(tensor, a, mode, nonlinearity))


def orthogonal_(tensor: Tensor, gain: float = 1) -> Tensor:
    """Orthonormal rows, or columns if there are fewer of those. Later axes count as one."""
    shape = (*_shape(tensor)[:1], _fans(tensor)["fan_in"])
    q, r = np.linalg.qr(host_generator().normal(size=(max(shape), min(shape))))
    q *= gain * np.sign(np.diagonal(r))  # without the signs, not all would be equally likely
    return _fill(tensor, (q if q.shape == shape else q.T).reshape(tensor.shape))
