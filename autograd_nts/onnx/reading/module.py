"""The module that holds an ONNX model's weights, and runs its graph."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ... import ops
from ...core.errors import located
from ...core.tensor import Tensor
from ...nn import Module, Parameter
from ..conventions import NOT_TRAINED
from .parsing import Body, Step, Weight
from .running import run

MOST_KNOWN = 1024  # elements of a constant that stays a NumPy array, and so may decide a shape
# The inputs of these operators that are statistics or settings, though they are floats.
_NOT_WEIGHTS = {
    **dict.fromkeys(("Resize", "Clip", "Dropout", "Pad", "OneHot"), (1, 2)),
    **dict.fromkeys(("QuantizeLinear", "DequantizeLinear"), (1,)),
    **{"BatchNormalization": (3, 4), "Range": (0, 1, 2)},
}
_LITERAL = re.compile(r"(val|const|constant|scalar_tensor\w*?)_?\d*|.*(/|::).*")  # exporters' names


class Input(NamedTuple):
    """A length is a number, a name, or `?`. Without a `shape`, any is allowed."""

    name: str
    dtype: np.dtype
    shape: tuple[int | str, ...] | None

    def __str__(self) -> str:
        shape = "..." if self.shape is None else ",".join(map(str, self.shape))
        return f"{self.name}: {self.dtype}[{shape}]"

    def checked(self, argument: Any) -> Tensor:
        x = ops.asarray(argument)
        fits = self.shape is None or (
            x.ndim == len(self.shape)
            and all(type(n) is str or n == m for n, m in zip(self.shape, x.shape, strict=True))
        )
        if not fits or (not np.can_cast(x.dtype, self.dtype, "same_kind") and x.dtype.kind != "i"):
            raise located(ValueError(f"the model takes {self}, not {x.spec}"))
        return x if x.dtype == self.dtype and not x.spec.weak else x.astype(self.dtype)


def _steps(body: Body) -> Iterator[Step]:
    for step in body.steps:
        yield step
        yield from (
            x for inner in step.attrs.values() if isinstance(inner, Body) for x in _steps(inner)
        )


def _listed(body: Body, inputs: Sequence[object]) -> Iterator[str]:
    yield from (f"input {x}" for x in inputs)
    for step in body.steps:
        if step.kind != "Constant":
            yield f"{', '.join(step.outputs)} = {step.kind}({', '.join(step.inputs)})"
        for name, inner in step.attrs.items():
            if isinstance(inner, Body):
                yield from (f"  {name}:", *(f"    {x}" for x in _listed(inner, inner.inputs)))
    yield f"output {', '.join(body.outputs)}"


def _is_trained(weight: Weight, settings: set[str]) -> bool:
    name, array, doc = weight
    literal = array.size == 1 and _LITERAL.fullmatch(name)
    is_weight = array.dtype.kind == "f" and name not in settings and doc != NOT_TRAINED
    return is_weight and not literal and bool(np.isfinite(array).all())


class OnnxModel(Module):
    """An ONNX model. It takes its inputs in order or by name."""

    def __init__(self, body: Body, inputs: Sequence[Input], weights: Sequence[Weight]) -> None:
        self._body, self._inputs = body, tuple(inputs)
        places = ((x, _NOT_WEIGHTS.get(x.kind, ())) for x in _steps(body))
        fixed = [(x.kind, name) for x, at in places for n, name in enumerate(x.inputs) if n in at]
        statistics = {name for kind, name in fixed if kind == "BatchNormalization"}
        settings, held = {name for _, name in fixed}, []
        for weight in weights:
            trained = _is_trained(weight, settings)
            is_state = trained or weight.name in statistics or weight.array.size > MOST_KNOWN
            held.append(self._hold(weight, trained) if is_state else weight.array)
        self._held = tuple(held)  # each weight's path, or the array of a small constant

    def _hold(self, weight: Weight, trained: bool) -> tuple[str, ...]:
        """A name with dots becomes a path, as it was in the model that was exported."""
        owner, path = self, ()  # type: tuple[Module, tuple[str, ...]]
        *folders, name = weight.name.split(".")
        for folder in folders:
            while not folder or (hasattr(owner, folder) and owner._kinds.get(folder) != "module"):
                folder += "_"
            if folder not in owner._kinds:
                owner.add_module(folder, Module())
            owner, path = getattr(owner, folder), (*path, folder)
        while not name or hasattr(owner, name) or name == "_held":
            name += "_"
        if trained:
            owner.register_parameter(name, Parameter(weight.array))
        else:
            owner.register_buffer(name, weight.array)
        return *path, name

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        names = self._body.inputs
        if len(args) > len(names) or kwargs.keys() != set(names[len(args) :]):
            given = f"{len(args)} by position" + "".join(f", {name}" for name in kwargs)
            raise located(
                TypeError(f"the model takes {', '.join(names) or 'nothing'}, and got {given}")
            )
        arguments = (*args, *map(kwargs.get, names[len(args) :]))
        weights = [reduce(getattr, x, self) if type(x) is tuple else x for x in self._held]
        inputs = (x.checked(argument) for x, argument in zip(self._inputs, arguments, strict=True))
        outputs = tuple(map(ops.array, run(self._body, weights, {}, *inputs)))
        return outputs[0] if len(outputs) == 1 else outputs

    def extra_repr(self) -> str:
        return "\n".join(_listed(self._body, self._inputs))

    def __repr__(self) -> str:
        return f"{type(self).__name__}(\n  " + self.extra_repr().replace("\n", "\n  ") + "\n)"
