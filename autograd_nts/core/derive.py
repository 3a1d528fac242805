"""The kernels that nobody writes: gradients of any order, and tangents."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from ..kernels import registry
from ..names.aliases import resolve
from .dispatch import call, replay
from .expansion import as_results, expand
from .mode import current, entering, new_level
from .opdef import DECLARED, OpDef, kernel_key
from .program import Attrs
from .tape import by_rule, gradients_at
from .tensor import Tensor, as_value
from .value import Value, watched

Tensors = Sequence[Tensor | None]


def pulled(
    seeds: Sequence[tuple[Value, Value]], inputs: Sequence[Value], bit: int, whole: bool = True
) -> list[Value | None]:
    """`gradients_at` for a level that has ended.

    The saved values still have its bit, and those of the levels inside it. Other levels, perhaps
    another thread's, may have taken these since: they watch only if the cotangents are theirs.
    """
    strangers = -bit
    for _, seed in seeds:
        strangers &= ~seed.mask
    with entering(paused=current().paused | strangers):
        return gradients_at(seeds, inputs, bit, whole=whole)


def transposed(function: Callable[..., Any], inputs: Tensors, cotangents: Tensors) -> Tensors:
    """The cotangents of `inputs` under `function`, with `None` for zero on either side."""
    values = [None if x is None else as_value(x) for x in inputs]
    with new_level() as level:
        values = [watched(x, level.bit) if x and x.spec.floating else x for x in values]
        results = as_results(function(*[x and Tensor(x) for x in values]))
    pairs = zip(results, cotangents, strict=True)
    seeds = [(y, as_value(dy)) for y, dy in pairs if y and dy is not None]
    sought = [x for x in values if x and x.spec.floating]
    found = iter(pulled(seeds, sought, level.bit, whole=False))
    gradients = [next(found) if x and x.spec.floating else None for x in values]
    return [each and Tensor(each) for each in gradients]


def _own_kernel(operator: OpDef, attrs: Mapping[str, Any], *inputs: Tensor | None) -> Any:
    """The operator's kernel without overrides. In a trace, the cached program stands in for it."""
    values = [None if x is None else as_value(x) for x in inputs]
    specs, name, trace = (
        tuple([x and x.spec for x in values]),
        resolve(operator.name),
        current().trace,
    )
    if trace is None or registry.is_customised(name):
        return registry.lookup(name, kernel_key(specs))(*inputs, **attrs)
    expansion = expand(operator, Attrs(dict(attrs)), specs, trace.for_eager)
    if expansion.program is None:
        raise NotImplementedError(f"the primitive {operator.name} has no gradient rule")
    return [x and Tensor(x) for x in replay(expansion.program, [*values, *expansion.constants])]


def derive_gradient(operator: OpDef, /, *args: Tensor | None, **attrs: Any) -> Tensors:
    """The kernel of `operator.gradient`. Without a rule, it differentiates the operator's."""

    def derived(*_: Any, **__: Any) -> Tensors:
        count = operator.gradient.counts(len(args), attrs)[-2]
        return transposed(partial(_own_kernel, operator, attrs), args[:count], args[count:])

    form = operator.form([x.spec for x in args if isinstance(x, Tensor)])
    return by_rule(operator, args, attrs, form.rule or derived)


def zeros_of(value: Value) -> Tensor:
    """Zeros in a value's shape, dtype and layout, and on its device."""
    return DECLARED["fill_any_like"](Tensor(value.without(-1)), 0)


def derive_tangent(
    operator: OpDef, inputs: Tensors, tangents: Tensors, attrs: Mapping[str, Any]
) -> Tensors:
    """The kernel of `operator.tangent`.

    A gradient is linear in its cotangents, and its transpose is the tangent map. Taken one operator
    at a time, that is forward mode with no rule of its own. The zeros drop out of the program.
    """
    results = as_results(call(operator, *inputs, **attrs))
    zeros = [zeros_of(y) if y and y.spec.floating else None for y in results]
    gradient = partial(call, operator.gradient, *inputs, **attrs)
    return tuple(transposed(gradient, zeros, tangents))
