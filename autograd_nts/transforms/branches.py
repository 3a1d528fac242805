"""`cond` and `switch`. Every branch is traced, and one runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..core.dispatch import replay
from ..core.errors import located
from ..core.expansion import traced
from ..core.staging import Staged
from ..core.tensor import Tensor, as_tensor, as_value, wrap
from ..core.trees import Tree, flatten, leaves_like, map_leaves
from ..core.value import Value
from ..ir.spec import Spec
from ..ops.control import branches as control
from ..ops.creation import zeros_like
from ..ops.promotion import promoted
from .bodies import (
    as_argument,
    as_spec,
    finished,
    in_layout,
    leaf_names,
    one_number,
    stage_body,
    stand_in,
    state_of,
)


def _common_specs(purpose: str, stages: Sequence[Staged]) -> list[Spec]:
    """Those of the results. A Python number takes the dtype that another branch gives."""
    if len({str(each.structure) for each in stages}) > 1:
        listed = " and ".join(dict.fromkeys(str(each.structure) for each in stages))
        raise located(TypeError(f"the branches must give one structure, not {listed}"), purpose)
    results = [[*filter(None, x.program.specs_of(x.program.outputs[x.changes :]))] for x in stages]
    common = []
    for name, *specs in zip(leaf_names(stages[0].structure, "result"), *results, strict=True):
        dtype = promoted(specs, [x.weak for x in specs])[0]
        if any(x.shape != specs[0].shape or (x.dtype != dtype and not x.weak) for x in specs):
            listed = " and ".join(dict.fromkeys(map(str, specs)))
            message = f"the branches give {listed} as {name}: give it one shape and dtype"
            raise located(TypeError(message), purpose)
        common.append(specs[0].replace(dtype=dtype))
    return common


def _switch(
    purpose: str, index: Tensor, branches: Sequence[Callable[..., Any]], operands: Any
) -> Any:
    leaves, tree = flatten(operands)
    arrays = [isinstance(x, (Tensor, np.ndarray, np.generic, float, int)) for x in leaves]
    values = [as_value(x) for x, is_array in zip(leaves, arrays, strict=True) if is_array]
    first: list[Tree] = []

    def branch(f: Callable[..., Any], *tensors: Tensor) -> Any:
        given = map(as_argument, tensors)
        result = f(
            *tree.build(
                next(given) if is_array else x for x, is_array in zip(leaves, arrays, strict=True)
            )
        )
        first.append(flatten(result)[1])
        with suppress(ValueError):  # dicts may list their keys in any order
            result = first[0].build(leaves_like(first[0], result))
        return map_leaves(as_tensor, result)

    stages = [stage_body(purpose, partial(branch, f), [*map(stand_in, values)]) for f in branches]
    specs = _common_specs(purpose, stages)
    written = {
        id(x): (x, kept)
        for each in stages
        for x, kept in zip(each.written, each.in_place, strict=True)
    }
    graded = {id(x): x for each in stages for x in (*each.graded, *each.cleared)}
    # What a branch leaves alone passes through it. A `.grad` of `None` does so as zeros.
    state = {("tensor", key): x for key, (x, _) in written.items()}
    state |= {
        ("gradient", key): zeros_like(x) if x.grad is None else x.grad for key, x in graded.items()
    }
    outer: dict[Any, Value] = {key: as_value(x) for key, x in state.items()}

    def keys(staged: Staged) -> list[Any]:
        return [
            (kind, id(x) if kind in ("tensor", "gradient") else id(value))
            for kind, x, value in staged.captures
        ]

    for each in stages:
        outer.update(zip(keys(each), each.captured, strict=True))

    def widened(staged: Staged, *tensors: Tensor) -> list[Tensor]:
        """A branch, with the operands and the results of all."""
        given = dict(zip(outer, tensors[len(values) :], strict=True))
        inputs = [*tensors[: len(values)], *(given[key] for key in keys(staged))]
        outputs = [
            *map(wrap, filter(None, replay(staged.program.pruned(), [*map(as_value, inputs)])))
        ]
        given.update(zip(state_of(staged), outputs, strict=False))
        given.update(
            {("gradient", id(x)): zeros_like(given["gradient", id(x)]) for x in staged.cleared}
        )
        return [*(given[key] for key in state), *map(as_spec, outputs[staged.changes :], specs)]

    inputs = [*values, *outer.values()]
    programs = tuple(traced(partial(widened, each), [x.spec for x in inputs])[0] for each in stages)
    found = control.switch(index, *map(Tensor, inputs), branches=programs)
    flags = [
        any(each) for each in zip(*(x.differentiable[x.changes :] for x in stages), strict=True)
    ]
    whole = replace(
        stages[0],
        written=[x for x, _ in written.values()],
        in_place=[kept for _, kept in written.values()],
        graded=[*graded.values()],
        cleared=[],
        differentiable=[not kept for _, kept in written.values()] + [False] * len(graded) + flags,
    )
    results = map(in_layout, found, programs[0].specs_of(programs[0].outputs))
    return finished(whole, [*map(as_value, results)])


def switch(index: Any, branches: Sequence[Callable[..., Any]], *operands: Any) -> Any:
    """`branches[index](*operands)`, for an index that may be traced. It is clamped to the list."""
    if not (branches := list(branches)):
        raise located(ValueError("give at least one branch"), "switch")
    index = one_number(index, "the index must be one integer", "switch", "iub")
    return _switch("switch", index, branches, operands)


def cond(
    pred: Any, true_fn: Callable[..., Any], false_fn: Callable[..., Any], *operands: Any
) -> Any:
    """`true_fn(*operands)` if `pred` holds, else `false_fn(*operands)`. Only one runs."""
    pred = one_number(
        pred, "the condition must be one number: for an array, use where", "cond", "biuf"
    )
    return _switch("cond", pred if pred.dtype == bool else pred != 0, [false_fn, true_fn], operands)
