"""What loops and branches share: tracing a body that may change outer tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..core.errors import located
from ..core.mode import current
from ..core.staging import Staged, stage
from ..core.tensor import Number, Tensor, as_tensor, as_value
from ..core.trees import Tree
from ..core.value import Record, Value
from ..ir.spec import Spec
from ..ops.creation import astype
from ..ops.primitives import relabel

Key = tuple[str, int]  # a piece of state: "tensor" or "gradient", and the tensor's `id`


def stage_body(purpose: str, function: Callable[..., Any], arguments: Sequence[Value]) -> Staged:
    def running(*tensors: Tensor) -> Any:
        # As for `checkpoint`, Python's floats are operands; but no element is known in advance.
        trace: Any = current().trace
        trace.compute = lambda _: None
        return function(*tensors)

    staged = stage(purpose, running, arguments, once=True)
    if staged.afterwards or staged.flagged:
        message = (
            "a body cannot step a schedule, switch train() or eval(), or change requires_grad: "
            "do that outside"
        )
        raise located(RuntimeError(message), purpose)
    return staged


def state_of(staged: Staged) -> list[Key]:
    return [
        *(("tensor", id(x)) for x in staged.written),
        *(("gradient", id(x)) for x in staged.graded),
    ]


def leaf_names(tree: Tree, path: str) -> Iterator[str]:
    """How a user would name each leaf."""
    if tree.kind is None:
        yield path
    for n, child in enumerate(tree.children):
        key = (tree.keys or getattr(tree.kind, "_fields", None) or range(n + 1))[n]
        is_item = issubclass(tree.kind, dict) or type(key) is int
        yield from leaf_names(child, f"{path}[{key!r}]" if is_item else f"{path}.{key}")


def stand_in(value: Value, **changes: Any) -> Value:
    """Stands for a carry or a slice while the body is traced."""
    spec = value.spec.replace(weak=value.spec.weak, **changes)
    return Value(None, spec, value.mask, Record(None, None, (value,), (spec,)))


def as_argument(x: Tensor) -> Tensor:
    return x if x.shape else Number(as_value(x))


def as_spec(x: Any, spec: Spec) -> Tensor:
    x = as_tensor(x)
    x = x if x.dtype == spec.dtype and spec.weak >= x.spec.weak else astype(x, spec.dtype)
    return x if x.layout == spec.layout else relabel(x, layout=spec.layout)


def in_layout(x: Tensor, spec: Spec | None) -> Tensor:
    return relabel(x, layout=spec.layout) if spec and spec.layout and x.shape == spec.shape else x


def finished(staged: Staged, outputs: Sequence[Value]) -> Any:
    """A later pass may depend on what the traced one did not, unless `backward` cut that off."""
    if not (staged.graded or staged.cleared):
        staged.differentiable = [True] * len(outputs)
    return staged.finish(outputs)


def one_number(x: Any, what: str, purpose: str, kinds: str) -> Tensor:
    if (x := as_tensor(x)).size != 1 or x.dtype.kind not in kinds:
        raise located(TypeError(f"{what}, not {x.spec}"), purpose)
    return x.reshape(()) if x.shape else x
