"""`pure_callback`: any Python function of NumPy arrays, as an operator."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.errors import located
from ..core.levels import Level
from ..core.mode import current, entering
from ..core.tensor import Tensor, as_tensor, as_value
from ..core.trace import Mode
from ..core.trees import Tree, flatten, leaves_like
from ..ir.nodes import Builder, Node
from ..ir.pairs import on_host
from ..ir.spec import common_device, supported
from ..names.opcodes import OpCode
from ..ops.creation import asarray
from ..ops.declaration import declare
from ..ops.primitives import Shape, mixed
from .bodies import leaf_names
from .loops import scan


def one_by_one(apply: Callable[..., Any]) -> Callable[..., Any]:
    """The batch rule that loops over the elements."""

    @mixed
    def rule(batched: Sequence[bool], *operands: Tensor, **settings: Any) -> Any:
        def on_element(_: None, given: Sequence[Tensor]) -> Any:
            each = iter(given)
            args = [next(each) if has else x for has, x in zip(batched, operands, strict=True)]
            return None, apply(*args, **settings)

        batches = [x for has, x in zip(batched, operands, strict=True) if has]
        return scan(on_element, None, batches)[1]

    return rule


@dataclass(frozen=True)
class _Callback:
    """Equal callbacks share their compiled code."""

    function: Callable[..., Any]
    arguments: Tree
    fixed: tuple[Any, ...]  # each argument, with the class `Tensor` in place of an operand
    results: Tree
    types: tuple[tuple[Shape, np.dtype], ...]

    def __hash__(self) -> int:
        return hash(self.types)  # the function may have no hash

    def __repr__(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    def __call__(self, *arrays: np.ndarray) -> list[np.ndarray]:
        copies = (x.copy() for x in arrays)  # the function may change them, or keep them
        args, kwargs = self.arguments.build(next(copies) if x is Tensor else x for x in self.fixed)
        with entering(Mode()):
            found = leaves_like(self.results, self.function(*args, **kwargs))
        names, results = leaf_names(self.results, "result"), [*map(np.asarray, found)]
        for name, x, (shape, dtype) in zip(names, results, self.types, strict=True):
            if x.shape != shape or not np.can_cast(x.dtype, dtype, "same_kind"):
                raise ValueError(
                    f"{self} gave {x.dtype} of shape {x.shape} as its {name}, "
                    f"but `like` says {dtype} of shape {shape}"
                )
        return results


def _no_gradient(*_: Tensor, function: _Callback) -> Any:
    raise NotImplementedError(
        f"the callback {function} has no derivative: give it one with nts.custom_vjp, or pass "
        "its arguments through nts.stop_gradient"
    )


@declare(
    "pure_callback",
    OpCode.FUNC_CUSTOM,
    primitive=True,
    rule=_no_gradient,
    batch=one_by_one(lambda *args, function: _callback(*args, function=function)),
    results=lambda function: len(function.types),
    complex=True,
)
def _callback(builder: Builder, *nodes: Node, function: _Callback) -> list[Node]:
    return on_host(builder, function, nodes, *function.types)


def _type_of(like: Any) -> tuple[Shape, np.dtype]:
    like = like if hasattr(like, "shape") else np.asarray(like)
    return tuple(like.shape), supported(like.dtype)


def pure_callback(f: Callable[..., Any], like: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`f(*args)` on NumPy arrays, from compiled code too. The results are shaped as `like` is.

    `f` must have no effects: a call may be dropped, merged with an equal one, or repeated. Under
    `vmap` it runs once for each element. For a derivative, wrap the call in a `custom_vjp`.
    """
    leaves, arguments = flatten((args, kwargs))
    is_operand = [isinstance(x, (float, complex)) or hasattr(x, "__array__") for x in leaves]
    fixed = tuple(Tensor if flag else x for flag, x in zip(is_operand, leaves, strict=True))
    examples, results = flatten(like)
    try:
        operands = [as_tensor(x) for flag, x in zip(is_operand, leaves, strict=True) if flag]
        function = _Callback(f, arguments, fixed, results, tuple(map(_type_of, examples)))
        if current().trace or any(as_value(x).mask & Level.live for x in operands):
            return results.build(_callback(*operands, function=function))
        # Nothing is compiled, so a function that is made anew for each call costs nothing.
        found = function(*(as_value(x).array() for x in operands))
    except (TypeError, ValueError) as error:
        raise located(error, "pure_callback") from None
    device = common_device([x.spec for x in operands])
    pairs = zip(found, function.types, strict=True)
    return results.build(
        asarray(x, dtype, device=None if device == "cpu" else device) for x, (_, dtype) in pairs
    )
