"""A module's hooks, and the call that runs them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from ..core.errors import located
from ..core.levels import Level
from ..core.mode import current
from ..core.tensor import Tensor, as_value
from ..transforms.custom_vjp import custom_vjp


@dataclass(eq=False)
class Hook:
    """One registration. `remove()` ends it, and so does leaving it as a `with` block."""

    function: Callable[..., Any]
    module: Any
    kind: str  # the module's attribute that lists it
    with_kwargs: bool = False
    always_call: bool = False

    def remove(self) -> None:
        others = (each for each in getattr(self.module, self.kind) if each is not self)
        setattr(self.module, self.kind, tuple(others))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()


def _watched(values: Sequence[Any]) -> list[int]:
    """The positions of the tensors that are being differentiated."""
    levels = Level.live & ~current().paused
    return [n for n, x in enumerate(values) if isinstance(x, Tensor) and as_value(x).mask & levels]


def _tapped(values: Sequence[Any], change: Callable[[Any], Any]) -> list[Any]:
    """The same values. Their gradients pass through `change`, with `None` for constants."""
    places, values = _watched(values), list(values)

    def backward(_: None, gradients: Sequence[Tensor]) -> tuple[Any, ...]:
        found = dict(zip(places, gradients, strict=True))
        changed = change(tuple(map(found.get, range(len(values)))))
        return tuple(changed[n] for n in places)

    tap = custom_vjp(lambda *tensors: tensors)
    tap.defvjp(lambda *tensors: (tensors, None), backward)
    for n, tensor in zip(places, tap(*(values[n] for n in places)), strict=True):
        values[n] = tensor
    return values


def _through(hooks: Sequence[Hook], gradients: Any, *others: Any) -> Any:
    for hook in hooks:
        if (changed := hook.function(hook.module, gradients, *others)) is not None:
            if not isinstance(changed, (tuple, list)) or len(changed) != len(gradients):
                message = f"a backward hook returns None, or a tuple of {len(gradients)} gradients"
                raise located(TypeError(message))
            gradients = tuple(changed)
    return gradients


def _with_backward_hooks(module: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    arrived: Any = ()  # the gradients of the results, which come before those of the arguments

    def at_results(gradients: Any) -> Any:
        nonlocal arrived
        arrived = _through(module._backward_pre_hooks, gradients)
        if constant_arguments:
            at_arguments((None,) * len(args))
        return arrived

    def at_arguments(gradients: Any) -> Any:
        return _through(module._backward_hooks, gradients, arrived)

    constant_arguments = not _watched(args)
    result = module._scoped_forward(_tapped(args, at_arguments), kwargs)
    if isinstance(result, tuple):
        return getattr(result, "_make", tuple)(_tapped(result, at_results))
    return _tapped([result], at_results)[0]


def call_with_hooks(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    def after(hook: Hook, result: Any) -> Any:
        changed = hook.function(module, args, *[kwargs] * hook.with_kwargs, result)
        return result if changed is None else changed

    try:
        for hook in module._pre_hooks:
            if (changed := hook.function(module, args, *[kwargs] * hook.with_kwargs)) is None:
                continue
            if hook.with_kwargs:
                args, kwargs = changed
            else:
                args = changed if isinstance(changed, tuple) else (changed,)
        if module._backward_hooks or module._backward_pre_hooks:
            result = _with_backward_hooks(module, args, kwargs)
        else:
            result = module._scoped_forward(args, kwargs)
    except Exception:
        for hook in (each for each in module._hooks if each.always_call):
            after(hook, None)
        raise
    for hook in module._hooks:
        result = after(hook, result)
    return result
