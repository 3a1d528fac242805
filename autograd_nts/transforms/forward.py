"""Forward mode. Tangents travel with the values, so nothing is kept as the program runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ..core.boundaries import SEED, SETTLE
from ..core.derive import derive_gradient, transposed, zeros_of
from ..core.dispatch import Values, apply, replay
from ..core.errors import Source, located
from ..core.exits import Readings, noting
from ..core.hearing import aloud
from ..core.instruments import deliver
from ..core.levels import Level
from ..core.mode import current, entering, new_level
from ..core.numbers import as_result, standing_for
from ..core.operator import Operator
from ..core.program import Attrs
from ..core.staging import stage
from ..core.tape import at_boundary
from ..core.tensor import Tensor, as_value, wrap
from ..core.trees import flatten, leaves_like
from ..core.value import Value
from ..ir.zeros import Care
from .reverse import cotangent_for, leaving, primal, split_aux, warn_if_cut_off
from .vmap import apply_to_batch, vmap


def _tensors(values: Values) -> list[Tensor | None]:
    return [value and wrap(value) for value in values]


class Forward(Level):
    """A level of forward mode. If `batched`, each tangent is a batch of them, along axis 0."""

    def __init__(self, batched: bool = False) -> None:
        self.batched = batched

    def tangent_of(self, value: Value | None) -> Value | None:
        return value.tangents.get(self) if value and value.tangents else None

    def carry(
        self,
        operator: Operator,
        inputs: Values,
        attrs: Attrs,
        results: Values,
        source: Source | None,
    ) -> None:
        """Give an operator's results their tangents."""
        tangents = [*map(self.tangent_of, inputs)]
        if not any(tangents):
            return
        operands, settings = [*inputs, *tangents], Attrs({"operands": len(inputs), "of": attrs})
        wanted = tuple([bool(value and value.spec.floating) for value in results])
        # Only older levels see this work.
        with entering(paused=current().paused | -self.bit, care=max(Care.WARY, current().care)):
            if operator.inline:
                with entering(in_rule=True):
                    found = aloud(self._by_users_rule, operator, inputs, attrs, results, tangents)
            elif self.batched:
                specs = [x and x.spec for x in inputs]
                specs += [t and spec for t, spec in zip(tangents, specs, strict=True)]
                flags = (*[False] * len(inputs), *map(bool, tangents))
                found = apply_to_batch(
                    operator.tangent, operands, settings, flags, tuple(specs), wanted, source
                )
            else:
                found = apply(operator.tangent, operands, settings, wanted, source=source)
        for value, tangent in zip(results, found, strict=True):
            if value and tangent:
                value.tangents = {**(value.tangents or {}), self: tangent}

    def _by_users_rule(
        self, operator: Operator, inputs: Values, attrs: Attrs, results: Values, tangents: Values
    ) -> Values:
        """The transpose of a gradient that is the user's Python, and so is never compiled."""

        def gradient(*cotangents: Tensor | None) -> Any:
            # It is traced: if it read the zeros as numbers, the tangent would silently be 0.
            def rule(*given: Tensor) -> Any:
                each = iter(given)
                seeds = (None if dy is None else next(each) for dy in cotangents)
                return derive_gradient(operator, *_tensors(inputs), *seeds, **attrs)

            zeros = [as_value(dy) for dy in cotangents if dy is not None]
            staged = stage("jvp", rule, zeros, once=True)
            return staged.finish(replay(staged.program.pruned(), [*zeros, *staged.captured]))

        def push(*directions: Tensor | None) -> Any:
            zeros = [zeros_of(y) if y and y.spec.floating else None for y in results]
            return transposed(gradient, zeros, directions)

        found = (vmap(push) if self.batched else push)(*_tensors(tangents))
        return [None if each is None else as_value(each) for each in found]

    def run(
        self, f: Callable[..., Any], values: Sequence[Value], tangents: Values, has_aux: bool
    ) -> tuple[Any, list[Value], Values, Any]:
        """The structure of `f(values)`, its values, their tangents, and `aux`."""
        readings = Readings()
        with new_level(self), noting(readings):
            duals = [value.without(0) for value in values]
            for dual, tangent in zip(duals, tangents, strict=True):
                dual.mask |= self.bit
                if tangent:
                    dual.tangents = {**(dual.tangents or {}), self: at_boundary(SEED, tangent)}
            result, aux = split_aux(f(duals), has_aux)
            outputs, structure = flatten(result)
            results = [*map(as_value, outputs)]
        warn_if_cut_off(self, results, readings)
        found = [
            t and at_boundary(SETTLE, t.without(self.bit)) for t in map(self.tangent_of, results)
        ]
        deliver([*results, *found])
        return structure, [y.without(self.bit) for y in results], found, leaving(self, aux)


def jvp(
    f: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """`(y, tangent)`: `f(*primals)`, and its derivative in the direction `tangents`."""
    if not isinstance(primals, (tuple, list)) or not isinstance(tangents, (tuple, list)):
        message = "primals and tangents must be tuples, one item per argument"
        raise located(TypeError(message), "jvp")
    leaves, arguments = flatten(tuple(primals), fields_only=True)
    values = [*map(primal, leaves)]
    pairs = zip(values, leaves_like(arguments, tuple(tangents)), strict=True)
    given = [None if t is None else cotangent_for(x, t, "jvp") for x, t in pairs]
    structure, ys, found, aux = Forward().run(
        lambda xs: f(*arguments.build(map(standing_for, leaves, xs))), values, given, has_aux
    )
    found = [t or as_value(zeros_of(y)) for y, t in zip(ys, found, strict=True)]
    result, tangent = (structure.build(map(as_result, each)) for each in (ys, found))
    return (result, tangent, aux)[: 3 if has_aux else 2]
