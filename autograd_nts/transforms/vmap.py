"""`vmap`: trace the function for one element, then apply each operator to the whole batch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Any

import numpy as np

from ..core.boundaries import bounded
from ..core.dispatch import apply
from ..core.errors import Source, located
from ..core.expansion import Specs, Wanted, as_results, expand
from ..core.mode import current
from ..core.operator import Operator
from ..core.program import Attrs, Program, Variable
from ..core.staging import stage
from ..core.tensor import Number, Tensor, as_tensor, as_value, wrap
from ..core.trees import flatten, leaves_like, map_leaves
from ..core.value import Record, Value
from ..names.layouts import Layout
from ..names.opcodes import OpCode
from ..ops.arguments import axis_of
from ..ops.declaration import declare
from ..ops.primitives import broadcast, regroup, stop_gradient
from ..ops.random_state import STATE, independent_states
from ..ops.shape.reshape import moveaxis
from . import vmap_control

Batched = tuple[Any, bool]  # a value or `None`, and whether its first axis is the batch


def constant(x: Tensor) -> Tensor:
    """`x`, with no derivatives."""
    return stop_gradient(x) if x.spec.floating else x


def array_as_tensor(leaf: Any) -> Any:
    """An argument of a traced function: only a tensor can take a traced index or element."""
    return as_tensor(leaf) if isinstance(leaf, np.ndarray) and leaf.dtype.kind in "biufc" else leaf


def _spread(operand: Batched, size: int) -> Any:
    value, batched = operand
    if batched or value is None:
        return value
    return as_value(broadcast(Tensor(value), (size, *value.spec.shape)))


def _run(program: Program, inputs: Sequence[Batched], size: int) -> list[Batched]:
    values: dict[Variable, Batched] = dict(zip(program.inputs, inputs, strict=True))
    for instruction, expired in zip(program.instructions, program.expiring, strict=True):
        operator, attrs, operands, outputs, source, _ = instruction
        values[None] = (None, False)
        if operator is None:
            (spec,) = filter(None, program.specs_of(outputs))
            values[outputs[0]] = Value(program.constant(instruction), spec), False
            continue
        wanted = tuple([x is not None for x in outputs]) if None in outputs else None
        args, specs = [values[x] for x in operands], program.specs_of(operands)
        values.update(
            zip(
                outputs,
                apply_batched(operator, attrs, args, specs, wanted, size, source),
                strict=True,
            )
        )
        for variable in expired:
            del values[variable]
    return [(None, False) if x is None else values[x] for x in program.outputs]


def apply_batched(
    operator: Any,
    attrs: Attrs,
    operands: Sequence[Batched],
    specs: Specs,
    wanted: Wanted,
    size: int,
    source: Source | None,
) -> list[Batched]:
    """An operator on a batch. `specs` are those of one element."""
    values, flags = [value for value, _ in operands], tuple([flag for _, flag in operands])
    if not any(flags):
        return [(x, False) for x in apply(operator, values, attrs, wanted, source=source)]
    if operator.control:
        return vmap_control.on_batch(operator, attrs, operands, wanted, size, _run)
    if operator.elementwise and not (attrs and operator.batch):  # a setting may name an axis
        rank = max(len(spec.shape) for spec in specs if spec)
        for i, spec in enumerate(specs):
            if flags[i] and spec and len(spec.shape) < rank:
                shape = (size, *[1] * (rank - len(spec.shape)), *spec.shape)
                values[i] = as_value(regroup(Tensor(values[i]), shape=shape))
        results = apply(operator, values, attrs, wanted, source=source)
    elif hasattr(operator.batch, "mixed"):
        results = as_results(operator.batch(flags, *[x and Tensor(x) for x in values], **attrs))
    elif operator.batch:
        spread = [_spread(operand, size) for operand in operands]
        results = as_results(operator.batch(*[x and Tensor(x) for x in spread], **attrs))
    elif operator.rule or operator.differentiates(attrs):
        results = apply_to_batch(operator, values, attrs, flags, specs, wanted, source)
    else:
        return _expanded(operator, attrs, operands, specs, wanted, size)
    return [(value, value is not None) for value in results]


def _expanded(
    operator: Operator,
    attrs: Attrs,
    operands: Sequence[Batched],
    specs: Specs,
    wanted: Wanted,
    size: int,
) -> list[Batched]:
    expansion = expand(operator, attrs, specs)
    if expansion.program is None:
        raise NotImplementedError(f"the primitive {operator.name} has no batch rule")
    constants = [(value, False) for value in expansion.constants]
    results = _run(expansion.pruned(wanted), [*operands, *constants], size)
    if operator.differentiable:
        return results
    return [(x and as_value(constant(Tensor(x))), flag) for x, flag in results]


def _batched_body(
    *inputs: Tensor | None, operator: Operator, of: Attrs, flags: Any, specs: Specs
) -> Any:
    values = [None if x is None else as_value(x) for x in inputs]
    size = values[flags.index(True)].spec.shape[0]
    results = _expanded(operator, of, list(zip(values, flags, strict=True)), specs, None, size)
    return [each[0] and Tensor(_spread(each, size)) for each in results]


def _batched_rule(
    *args: Tensor | None, operator: Operator, of: Attrs, flags: Any, specs: Specs
) -> Any:
    axes = [0 if flag else None for flag in flags] + [0] * (len(args) - len(flags))
    gradient = vmap(partial(operator.gradient, **of), tuple(axes))
    return gradient(*args)  # an unbatched input's gradients are then summed


# Batching a composite operator by its body would lose the gradient rule that it declares.
_keeping_rule = declare(
    "vmapped",
    OpCode.FUNC_VMAP,
    body=_batched_body,
    rule=_batched_rule,
    batches=True,
    complex=True,
    results=lambda operator, of, flags, specs: operator.result_count(len(flags), of),
)


def apply_to_batch(
    operator: Operator,
    values: Sequence[Value | None],
    attrs: Attrs,
    flags: tuple[bool, ...],
    specs: Specs,
    wanted: Wanted,
    source: Source | None,
) -> list[Any]:
    """A composite operator on a batch, as one operator. `flags` marks the batched operands."""
    settings = Attrs({"operator": operator, "of": attrs, "flags": flags, "specs": specs})
    return apply(_keeping_rule, values, settings, wanted, source=source)


def _refuse(message: str) -> Exception:
    return located(ValueError(message), "vmap")


def _batch_first(leaf: Any, axis: int) -> Value:
    tensor = as_tensor(leaf)
    try:
        axis = axis_of(axis, tensor.ndim)
    except ValueError as error:
        raise located(error, f"vmap over a tensor of shape {tensor.shape}") from None
    return as_value(moveaxis(tensor, axis, 0) if axis or tensor.layout else tensor)


def _element(batch: Value) -> Value:
    """Stands for one element of a batch, while tracing."""
    spec = batch.spec.replace(shape=batch.spec.shape[1:], layout=Layout.ANY)
    return Value(None, spec, batch.mask, Record(None, None, (batch,), (spec,)))


def vmap(f: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """`f` over a batch, with no Python loop.

    `in_axes` names the batch's axis in each argument, or `None` for one that all elements share.
    Keyword arguments are batched along axis 0. Each element draws its own random numbers.
    """

    @wraps(f, updated=())
    def batched(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = flatten((args, kwargs))
        try:
            axes = leaves_like(structure, (in_axes, 0), spread=True)
        except ValueError:
            message = f"in_axes={in_axes} does not fit the arguments {flatten(args)[1]}"
            raise _refuse(message) from None
        inputs = {
            i: _batch_first(leaves[i], axis) for i, axis in enumerate(axes) if axis is not None
        }
        sizes = {value.spec.shape[0] for value in inputs.values()}
        if len(sizes) != 1:
            raise _refuse(f"the batched axes must have one length, not {sorted(sizes) or 'none'}")
        (size,) = sizes

        def on_element(*tensors: Tensor) -> Any:
            given = [None if i in inputs else array_as_tensor(x) for i, x in enumerate(leaves)]
            for i, tensor in zip(inputs, tensors, strict=True):
                given[i] = tensor if tensor.shape else Number(as_value(tensor))
            args, kwargs = structure.build(given)
            return map_leaves(as_tensor, f(*args, **kwargs))

        staged = stage("vmap", on_element, [*map(_element, inputs.values())])
        captured = [
            (as_value(independent_states(size)), True) if origin is STATE else (value, False)
            for _, origin, value in staged.captures
        ]
        program = staged.program.pruned()
        outputs = _run(
            program if current().trace or current().in_rule else bounded(program),
            [*((x, True) for x in inputs.values()), *captured],
            size,
        )
        changed, results = outputs[: staged.changes], outputs[staged.changes :]
        state = []
        for tensor, (value, flag) in zip([*staged.written, *staged.graded], changed, strict=True):
            if flag and tensor is not STATE:
                raise _refuse("the function writes a batch into a tensor from outside: return it")
            state.append(as_value(STATE) if tensor is STATE else value)
        try:
            places = leaves_like(staged.structure, out_axes, spread=True)
        except ValueError:
            message = f"out_axes={out_axes} does not fit the result {staged.structure}"
            raise _refuse(message) from None
        placed = [_placed(y, axis, size) for y, axis in zip(results, places, strict=True)]
        return staged.finish([*state, *placed])

    return batched


def _placed(result: Batched, axis: int | None, size: int) -> Value:
    if axis is None:
        if result[1]:
            raise _refuse("out_axes is None for a result that differs over the batch")
        return result[0]
    value = _spread(result, size)
    return as_value(moveaxis(wrap(value), 0, axis)) if axis else value
