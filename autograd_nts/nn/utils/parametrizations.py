"""Weight normalisation and spectral normalisation, as parametrisations."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ... import ops
from ...core.errors import located
from ...core.mode import no_grad
from ...core.tensor import Tensor
from ...linalg import vector_norm
from ...ops.arguments import axis_of
from ..distances import normalize
from ..module import Module
from ..state import host_generator, new_state, replace
from .parametrize import register_parametrization

__all__ = ["spectral_norm", "weight_norm"]


class WeightNorm(Module):
    """A weight from the lengths of its slices along `dim`, and their directions."""

    def __init__(self, dim: int | None) -> None:
        self.dim = dim

    def _lengths(self, v: Tensor) -> Tensor:
        if self.dim in (None, -1):  # in PyTorch −1 is no axis either
            return vector_norm(v)
        others = [n for n in range(v.ndim) if n != axis_of(self.dim, v.ndim)]
        return vector_norm(v, axis=others, keepdims=True)

    def forward(self, g: Tensor, v: Tensor) -> Tensor:
        return v * (g / self._lengths(v))

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return self._lengths(weight), weight


def _rename_older_keys(name: str, _: Module, state: dict[str, Any], prefix: str, *__: Any) -> None:
    for n, part in enumerate("gv"):
        if (old := f"{prefix}{name}_{part}") in state:
            state[f"{prefix}parametrizations.{name}.original{n}"] = state.pop(old)


def weight_norm(module: Any, name: str = "weight", dim: int | None = 0) -> Any:
    """Train a weight's lengths and directions apart. It also loads `weight_g` and `weight_v`."""
    register_parametrization(module, name, WeightNorm(dim), unsafe=True)
    module.register_load_state_dict_pre_hook(partial(_rename_older_keys, name))
    return module


class PowerIteration:
    """Follows the largest singular value of a weight, whose axis `dim` has the rows."""

    def __init__(self, module: Module, steps: int, eps: float, dim: int | None) -> None:
        if steps < 1:
            raise located(ValueError(f"n_power_iterations must be 1 or more, not {steps}"))
        self.steps, self.eps = steps, eps
        self.dim = int(getattr(module, "transposed", False)) if dim is None else dim

    def matrix(self, weight: Tensor) -> Tensor:
        return ops.moveaxis(weight, self.dim, 0).reshape(weight.shape[self.dim], -1)

    def start(self, weight: Tensor) -> list[Tensor]:
        """Random unit vectors `u` and `v`."""
        rows = weight.shape[self.dim]
        draws = (host_generator().normal(size=n) for n in (rows, weight.size // rows))
        return [new_state(x / np.linalg.norm(x), weight.dtype, weight.device) for x in draws]

    @no_grad()
    def improve(self, matrix: Tensor, first: Tensor, second: Tensor, steps: int = 0) -> None:
        for _ in range(steps or self.steps):
            replace(first, normalize(matrix @ second, dim=0, eps=self.eps))
            replace(second, normalize(first @ matrix, dim=0, eps=self.eps))

    def scaled(self, weight: Tensor, u: Tensor, v: Tensor) -> Tensor:
        return weight / (u @ (self.matrix(weight) @ v))


class SpectralNorm(Module):
    """A weight over its largest singular value. Training improves the estimate at each use."""

    _u: Tensor
    _v: Tensor

    def __init__(self, weight: Tensor, power: PowerIteration) -> None:
        self.power = power
        if weight.ndim > 1:
            for name, vector in zip(("_u", "_v"), power.start(weight), strict=True):
                self.register_buffer(name, vector)
            power.improve(power.matrix(weight), self._u, self._v, 15)

    def forward(self, weight: Tensor) -> Tensor:
        if weight.ndim == 1:
            return normalize(weight, dim=0, eps=self.power.eps)
        if self.training:
            self.power.improve(self.power.matrix(weight), self._u, self._v)
        return self.power.scaled(weight, self._u, self._v)


def spectral_norm(
    module: Any,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> Any:
    """Divide a weight by its largest singular value."""
    power = PowerIteration(module, n_power_iterations, eps, dim)
    return register_parametrization(module, name, SpectralNorm(getattr(module, name), power))
