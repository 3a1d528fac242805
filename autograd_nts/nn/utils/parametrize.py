"""Tensors of a module that other modules compute, such as a weight that is kept symmetric."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from ...core.errors import located
from ...core.mode import no_grad
from ...core.tensor import Tensor, as_tensor
from ..containers import ModuleDict, ModuleList
from ..module import Module, Parameter
from ..state import converted_like, replace, snapshot
from .computed import cached, compute, formulas, hold, member, own_class, settle

__all__ = [
    "ParametrizationList", "cached", "is_parametrized", "register_parametrization",
    "remove_parametrizations", "type_before_parametrizations",
]  # fmt: skip


def _like(old: Tensor, new: Any) -> Tensor:
    return Parameter(new, old.requires_grad) if isinstance(old, Parameter) else snapshot(new)


class ParametrizationList(ModuleList):
    """The modules that compute one tensor in turn, from `original` or from `original0` and on."""

    def __init__(self, modules: Iterable[Module], original: Tensor, unsafe: bool = False) -> None:
        super().__init__(modules)
        before, parts = snapshot(original), self._inverted(original)
        if isinstance(parts, Tensor):
            hold(self, "original", _like(original, parts))
        else:
            for n, part in enumerate(parts):
                hold(self, f"original{n}", _like(original, part))
        if not unsafe:
            _check(self, before)
        if isinstance(parts, Tensor) and parts.spec is original.spec:  # optimisers know it already
            replace(original, parts)
            hold(self, "original", original)

    def _originals(self) -> list[Tensor]:
        return [tensor for _, tensor in self._members("parameter", "buffer")]

    @no_grad()
    def _inverted(self, value: Any) -> Any:
        for module in reversed(list(self)):
            value = module.right_inverse(value) if hasattr(module, "right_inverse") else value
        return value

    def right_inverse(self, value: Tensor) -> None:
        """Change the originals so that they give `value`."""
        parts = self._inverted(as_tensor(value))
        pairs = zip(self._originals(), [parts] if isinstance(parts, Tensor) else parts, strict=True)
        for old, new in [(old, converted_like(new, old)) for old, new in pairs]:
            replace(old, new)

    def forward(self) -> Tensor:
        values = self._originals()
        for module in self:
            values = [module(*values)]
        return values[0]


def _check(compute: Any, before: Tensor) -> None:
    if (after := compute()).shape != before.shape or after.dtype != before.dtype:
        message = f"a parametrisation turns {before.spec} into {after.spec}: pass unsafe=True"
        raise located(ValueError(message))


class _Parametrised(NamedTuple):
    name: str

    def __call__(self, module: Any) -> Tensor:
        return module.parametrizations[self.name]()

    def assign(self, module: Any, value: Tensor) -> None:
        module.parametrizations[self.name].right_inverse(value)


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Whether this tensor of the module is parametrised, or by default any."""
    own = formulas(module).items()
    return any(type(x) is _Parametrised and tensor_name in (None, name) for name, x in own)


def type_before_parametrizations(module: Module) -> type:
    """The module's own class. While it is parametrised it has a subclass of that."""
    return own_class(module)


def register_parametrization(
    module: Any, tensor_name: str, parametrization: Module, *, unsafe: bool = False
) -> Any:
    """From now on the tensor is `parametrization(original)`, which its `right_inverse` may undo."""
    parametrization.train(module.training)
    if is_parametrized(module, tensor_name):
        if not unsafe:
            before = getattr(module, tensor_name)
            _check(lambda: parametrization(before), before)
        module.parametrizations[tensor_name].append(parametrization)
        return module
    chain = ParametrizationList([parametrization], member(module, tensor_name), unsafe)
    if not is_parametrized(module):
        module.parametrizations = ModuleDict()
    compute(module, tensor_name, _Parametrised(tensor_name))
    module.parametrizations[tensor_name] = chain
    return module


def remove_parametrizations(module: Any, tensor_name: str, leave_parametrized: bool = True) -> Any:
    """Make the tensor an ordinary one again, with its present value or else with the original."""
    if not is_parametrized(module, tensor_name):
        raise located(ValueError(f"{tensor_name!r} is not parametrised"))
    tensor, *others = module.parametrizations[tensor_name]._originals()
    if others and not leave_parametrized:
        raise located(ValueError(f"{tensor_name!r} has several originals: leave it parametrised"))
    if leave_parametrized:
        if (value := snapshot(getattr(module, tensor_name))).spec is tensor.spec and not others:
            replace(tensor, value)
        else:
            tensor = _like(tensor, value)
    del module.parametrizations[tensor_name]
    settle(module, tensor_name, tensor)
    if not is_parametrized(module):
        del module.parametrizations
    return module
