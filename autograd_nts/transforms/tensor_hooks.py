"""`Tensor.register_hook` and `Tensor.retain_grad`."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from ..core.errors import located
from ..core.exits import Readings, noting
from ..core.hooks import hooks
from ..core.levels import Level
from ..core.mode import current
from ..core.program import Instruction, Program
from ..core.tensor import Tensor, as_tensor, as_value
from ..core.trace import is_leaf
from ..core.value import Hook, Record, Value
from .custom_vjp import RuleAttrs, custom, cut_off
from .reverse import refuse_hidden_uses


class Handle:
    """A hook on a gradient. `remove()` ends it, and so does the end of a `with` block."""

    def __init__(self, hook: Callable[[Tensor], Any], holder: Tensor | None) -> None:
        self.hook: Callable[[Tensor], Any] | None = hook
        self._leaf = holder if holder is None else weakref.ref(holder)

    def __call__(self, gradient: Tensor) -> Tensor:
        with noting(readings := Readings()):
            new = self.hook and self.hook(gradient)
        if new is None:
            return gradient
        if (new := as_tensor(new)).shape != gradient.shape:
            message = f"a hook gave shape {new.shape} for a gradient of shape {gradient.shape}"
            raise located(ValueError(message))
        return cut_off([new], [gradient], readings)[0]

    def remove(self) -> None:
        if self._leaf and (leaf := self._leaf()) is not None:
            _set_hooks(leaf, tuple([each for each in leaf._hooks if each is not self]))
        self.hook = None

    def __enter__(self) -> Handle:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()


def _set_hooks(leaf: Tensor, new: tuple[Any, ...]) -> None:
    if (trace := current().trace) and not trace.owns(leaf._value):
        trace.guard(("a tensor's hooks", id(leaf)), partial(getattr, leaf, "_hooks"))
    leaf._hooks = new


def _record_of(value: Value, subject: str) -> Record:
    if not (value.record and value.mask & Level.reverse):
        raise located(RuntimeError("this tensor has no gradient: it needs requires_grad"), subject)
    refuse_hidden_uses(value, subject)
    return value.record


def _through(handle: Handle, variable: int, program: Program) -> Program:
    """The program, in which all uses of a variable pass an operator with the hook as its rule."""
    if handle.hook is None:
        return program
    new = len(program.specs)

    def renamed(variables: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple([new if x == variable else x for x in variables])

    instructions = [each._replace(inputs=renamed(each.inputs)) for each in program.instructions]
    place = next((n + 1 for n, each in enumerate(instructions) if variable in each.outputs), 0)
    settings = RuleAttrs(lambda _, gradient: [handle(gradient)], 1)
    instructions.insert(place, Instruction(custom, settings, (variable,), (new,)))
    return replace(
        program,
        specs=(*program.specs, program.specs[variable]),
        instructions=tuple(instructions),
        outputs=renamed(program.outputs),
    )


def register_hook(tensor: Tensor, hook: Callable[[Tensor], Any]) -> Handle:
    value = as_value(tensor)
    record = _record_of(value, "register_hook")
    if is_leaf(value):
        _set_hooks(tensor, (*tensor._hooks, handle := Handle(hook, tensor)))
        return handle
    record.hooks += (Hook(value.index, handle := Handle(hook, None)),)
    if trace := current().trace:  # a backward pass outside it sees the program, not these records
        trace.rewrites.append(partial(_through, handle, value.data.number))
    return handle


def retain_grad(tensor: Tensor) -> None:
    if not is_leaf(value := as_value(tensor)):
        record = _record_of(value, "retain_grad")
        if not any(hook.keeper and hook.keeper() is tensor for hook in record.hooks):
            record.hooks += (Hook(value.index, None, weakref.ref(tensor)),)


hooks.register_hook, hooks.retain_grad = register_hook, retain_grad
