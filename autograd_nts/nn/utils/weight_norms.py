"""The forms of `weight_norm` and `spectral_norm` that keep their tensors in the module itself."""

from __future__ import annotations

from typing import Any

from ...core.errors import located
from ...core.tensor import Tensor
from ..module import Parameter
from .computed import compute, formulas, member, settle
from .parametrizations import PowerIteration, WeightNorm

__all__ = ["remove_spectral_norm", "remove_weight_norm", "spectral_norm", "weight_norm"]


class _Formula:
    def __init__(self, name: str, how: Any, *suffixes: str) -> None:
        self.name, self.how, self.parts = name, how, [f"{name}_{each}" for each in suffixes]

    def tensors(self, module: Any) -> list[Tensor]:
        return [getattr(module, each) for each in self.parts]

    def assign(self, module: Any, value: Tensor) -> None:
        message = f"{self.name} is computed from {', '.join(self.parts)}: change those"
        raise located(AttributeError(message))


class _Normalised(_Formula):
    def __call__(self, module: Any) -> Tensor:
        return self.how.forward(*self.tensors(module))


class _Spectral(_Formula):
    def __call__(self, module: Any) -> Tensor:
        return self.how.scaled(*self.tensors(module))

    def before_call(self, module: Any, _: Any) -> None:
        if module.training:
            weight, u, v = self.tensors(module)
            self.how.improve(self.how.matrix(weight).T, v, u)


def weight_norm(module: Any, name: str = "weight", dim: int | None = 0) -> Any:
    """Replace a weight by its lengths `weight_g` along `dim`, and its directions `weight_v`."""
    formula = _Normalised(name, WeightNorm(dim), "g", "v")
    tensors = formula.how.right_inverse(member(module, name))
    compute(module, name, formula)
    for part, tensor in zip(formula.parts, tensors, strict=True):
        module.register_parameter(part, Parameter(tensor))
    return module


def spectral_norm(
    module: Any,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> Any:
    """Replace a weight by `weight_orig` over its largest singular value, which calls estimate."""
    power, weight = PowerIteration(module, n_power_iterations, eps, dim), member(module, name)
    formula, vectors = _Spectral(name, power, "orig", "u", "v"), power.start(weight)
    compute(module, name, formula)
    module.register_parameter(formula.parts[0], weight)
    for part, vector in zip(formula.parts[1:], vectors, strict=True):
        module.register_buffer(part, vector)
    module.register_forward_pre_hook(formula.before_call)
    return module


def _removed(module: Any, name: str, kind: Any) -> Any:
    formula: Any = formulas(module).get(name)
    if not isinstance(formula, kind):
        raise located(ValueError(f"{name!r} of {type(module).__name__} has no such normalisation"))
    settle(module, name, Parameter(formula(module)))
    for part in formula.parts:
        delattr(module, part)
    others = (x for x in module._pre_hooks if getattr(x.function, "__self__", None) is not formula)
    module._pre_hooks = tuple(others)
    return module


def remove_weight_norm(module: Any, name: str = "weight") -> Any:
    """Undo `weight_norm`. The weight keeps its value."""
    return _removed(module, name, _Normalised)


def remove_spectral_norm(module: Any, name: str = "weight") -> Any:
    """Undo `spectral_norm`. The weight keeps its value."""
    return _removed(module, name, _Spectral)
