"""The operator of a function that a user has registered."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from ..core.errors import located
from ..core.operator import Operator
from ..core.tensor import Tensor
from ..ir.nodes import Builder, Node, broadcast_shapes
from ..kernels import registry
from ..names.aliases import ALIASES, FLUID, split_order
from ..names.opcodes import OpCode
from ..ops.creation import astype
from ..ops.declaration import declare
from ..ops.wrapping import binder
from .scalar import Function, Scalar, parameters_of

Derivative = Callable[..., Any] | Sequence[Callable[..., Any]] | None


class Definition:
    """One registration. Calling it applies the operator."""

    def __init__(self, name: str, function: Function, derivative: Derivative) -> None:
        self.name, self.derivative = name, derivative
        try:
            signature = parameters_of(function)
            self.arity = len(signature.parameters)
            self.bind = binder(signature, f"{name}{signature}")
            if isinstance(derivative, Sequence):
                self.derivative = lambda *args: [each(*args) for each in derivative]
            elif not (derivative is None or callable(derivative)):
                raise TypeError(f"the derivative must be a function, not {derivative!r}")
            self.scalar = Scalar(function, self.arity)
        except TypeError as error:
            raise located(error, f"extern.register({name!r})") from None
        self.operator, revisions = _operator(name)
        self.settings = {"revision": len(revisions)} if revisions else {}
        revisions.append(self)
        if self.settings:  # compiled functions may have called the old one by its name
            registry.changed()

    def __call__(self, *args: Any, **kwargs: Any) -> Tensor:
        if kwargs or len(args) != self.arity:
            args = tuple(self.bind(args, kwargs).values())
        return self.operator(*args, **self.settings)

    def gradients(self, inputs: Sequence[Tensor], cotangent: Tensor) -> list[Tensor]:
        if not callable(self.derivative):
            raise RuntimeError(f"{self.name} has no derivative: register it with derivative=...")
        slopes = self.derivative(*[astype(x, cotangent.dtype) for x in inputs])
        slopes = slopes if isinstance(slopes, (tuple, list)) else [slopes]
        if len(slopes) != self.arity or any(slope is None for slope in slopes):
            raise TypeError(
                f"the derivative of {self.name} must give {self.arity} partial derivatives, "
                "one for each argument"
            )
        shape = broadcast_shapes(cotangent.shape, *map(np.shape, slopes))
        if shape != cotangent.shape:
            raise ValueError(f"the derivative of {self.name} must work element by element")
        return [cotangent * slope for slope in slopes]


def _float_type(nodes: Sequence[Node], weak: Sequence[bool]) -> np.dtype:
    """NumPy's promotion, in which Python's scalars widen nothing, and then to a float."""
    dtypes = [x.dtype for x, is_weak in zip(nodes, weak, strict=True) if not is_weak]
    return np.result_type(*dtypes, 1.0)


def _is_free(name: str) -> bool:
    taken = {each.removesuffix("_raw") for each in (*ALIASES, *registry.table())}
    return not (name in taken or split_order(name, FLUID)[1] or name.endswith(("_raw", "_jvp")))


@cache
def _operator(name: str) -> tuple[Operator, list[Definition]]:
    """One operator serves all revisions of a name, and a setting tells them apart.

    So a result that an earlier one computed keeps that one's derivative.
    """
    revisions: list[Definition] = []

    def numbered(revision: int) -> Definition:
        # A graph that was saved in another process may count more revisions than there are here.
        return revisions[min(revision, len(revisions) - 1)]

    def lower(builder: Builder, *nodes: Node, weak: Sequence[bool], revision: int = 0) -> Node:
        if len(nodes) != (definition := numbered(revision)).arity:
            raise TypeError(f"takes {definition.arity} operands, not {len(nodes)}")
        dtype = _float_type(nodes, weak)
        return definition.scalar.lower(builder, [builder.cast(x, dtype) for x in nodes], name)

    def rule(*args: Tensor, revision: int = 0) -> list[Tensor]:
        return numbered(revision).gradients(args[:-1], args[-1])

    fluid_name = name
    while not _is_free(fluid_name):
        fluid_name += "_extern"
    operator = declare(fluid_name, OpCode.FUNC_CUSTOM, lower=lower, rule=rule, elementwise=True)
    return operator, revisions
