"""Runs a parsed graph, one rule after another. Transforms see a function like any other."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np

from ...core.errors import scope
from ...core.tensor import Tensor
from .control import Subgraph
from .parsing import Body, Step, expansion
from .rules import RULES, Array


def _subgraph(body: Body, weights: Sequence[Array], values: Mapping[str, Array]) -> Subgraph:
    read = (*map(values.get, body.outer), *map(weights.__getitem__, body.weights.values()))
    return Subgraph(partial(run, body, weights, values), any(isinstance(x, Tensor) for x in read))


def _results(step: Step, weights: Sequence[Array], values: Mapping[str, Array]) -> Sequence[Array]:
    inputs = [values[name] if name else None for name in step.inputs]
    if step.definition:
        body = expansion(
            *step.definition, tuple(x is not None and (x.dtype, x.shape) for x in inputs)
        )
        wanted = (
            name if used else "" for name, used in zip(body.outputs, step.outputs, strict=False)
        )
        return run(body._replace(outputs=tuple(wanted)), (), {}, *inputs)
    attrs = {
        name: _subgraph(x, weights, values) if isinstance(x, Body) else x
        for name, x in step.attrs.items()
    }
    found = RULES[step.kind](*inputs, **attrs)
    return found if isinstance(found, (tuple, list)) else [found]


def run(
    body: Body, weights: Sequence[Array], outer: Mapping[str, Array], *inputs: Array
) -> list[Array]:
    values = {name: outer.get(name) for name in body.outer}
    values |= {name: weights[n] for name, n in body.weights.items()}
    values |= dict.fromkeys(body.inputs) | dict(zip(body.inputs, inputs, strict=False))
    for step, expiring in zip(body.steps, body.expiring, strict=True):
        layer = ".".join(filter(None, step.name.split("/")[:-1]))  # as in "/encoder/fc/Gemm"
        try:
            with scope(layer) if layer else nullcontext(), np.errstate(all="ignore"):
                results: Any = _results(step, weights, values)
            if len(results) < len(step.outputs):
                raise NotImplementedError(f"only {len(results)} of its outputs are supported")
        except Exception as error:
            error.args = (f"{step.kind}{step.name and f' {step.name!r}'}: {error}",)
            raise
        for name, x in zip(step.outputs, results, strict=False):
            values[name] = x if x is None or isinstance(x, Tensor) else np.asarray(x)
        for name in expiring:
            del values[name]
    return [values[name] if name else None for name in body.outputs]
