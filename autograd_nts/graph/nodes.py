"""What a node's attributes hold, and how they follow from an operator and its operands."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import lru_cache
from sys import intern
from typing import Any

import numpy as np

from ..core.boundaries import InRule
from ..core.errors import Source
from ..core.opdef import OpDef
from ..core.scopes import model_and_path
from ..core.tensor import Tensor
from ..core.value import Value
from ..ir.spec import Spec
from ..names.aliases import resolve
from ..names.opcodes import op_name
from .base import BaseGraph

Data = dict[str, Any]  # a node's attributes
INPUT, CONSTANT = LEAVES = ("input", "constant")

kernel_name = lru_cache(1024)(resolve)


def of_results(specs: Sequence[Spec | None]) -> Data:
    if len(specs) == 1 and (spec := specs[0]):
        return {"shape": spec.shape, "dtype": spec.dtype, "layout": spec.layout}
    names = ("shape", "dtype", "layout")
    return {name: tuple([spec and getattr(spec, name) for spec in specs]) for name in names}


def results_in(data: Data) -> list[tuple[Any, Any]]:
    """The shape and dtype of each of a node's results; both are `None` where it gives none."""
    shape: Any = data.get("shape")
    dtype = data.get("dtype")
    return list(zip(shape, dtype, strict=False)) if type(dtype) is tuple else [(shape, dtype)]


def of_operator(operator: OpDef, attrs: Mapping[str, Any], specs: Sequence[Spec | None]) -> Data:
    code = operator.code_for(specs, attrs)
    kernel = kernel_name(operator.name)
    return {"code": code, "name": op_name(code), "kernel": kernel, "order": operator.order}


def of_leaf(op: str) -> Data:
    return {"code": 0, "name": op.upper(), "kernel": "", "order": 0}


def of_source(source: Source | None) -> Data:
    if not source or not source[0]:
        return {"source": "", "module": ""}
    path = model_and_path(source[2])[1]
    return {"source": intern(f"{source[0]}:{source[1]}"), "module": intern(".".join(path))}


def split_module(graph: BaseGraph, module: str) -> tuple[str, str]:
    """A node's `module` as its model's name, which is empty for a lone model, and the path."""
    model, _, path = module.partition(".")
    return (model, path) if model in graph.graph.get("models", ()) else ("", module)


def layer_of(graph: BaseGraph, leaf: Any) -> str:
    """The module of a leaf whose label is a parameter's path, and that its layer uses."""
    own = str(graph.nodes[leaf].get("label") or "").rpartition(".")[0]
    for user in graph.succ[leaf] if own else ():
        model, path = split_module(graph, module := graph.nodes[user].get("module", ""))
        if path and f".{own}".endswith(f".{path}"):  # an argument's name may come first
            return module
        if path and own.startswith(f"{path}."):  # a layer may use its children's weights itself
            return f"{model}.{own}".removeprefix(".")
    return ""


def short_source(data: Data) -> str:
    return os.path.basename(str(data.get("source", "")))


def source_of(data: Data) -> Source | None:
    source = as_source(str(data.get("source", "")), str(data.get("module", "")))
    return InRule(source) if source and data.get("in_rule") else source


@lru_cache(4096)
def as_source(source: str, module: str) -> Source | None:
    """The reverse of `of_source`. Errors quote the line, so only Python files are ever opened."""
    file, _, line = source.rpartition(":")
    if not line.isdecimal() or len(line) > 9:
        return None
    quotable = file.endswith(".py") and os.path.isabs(file) and os.path.isfile(file)
    if not quotable and not file.startswith("<"):
        file = f"<{os.path.basename(file)}>"
    return file, int(line), tuple(module.split(".")) if module else ()


def constant_value(value: Value) -> Any:
    """A constant's `value`: a copy of the array, or a Python number if it promotes as one."""
    return value.array().item() if value.spec.weak else value.array().copy()


def is_data(leaf: Any) -> bool:
    """Whether an argument is a run-time value, by the rule of `jit`."""
    return isinstance(leaf, (Tensor, float, complex, np.generic)) or hasattr(
        type(leaf), "__array__"
    )
