"""Finds where an integrand jumps, at a place that moves with what is being differentiated.

Such a jump adds a term to the integral's derivative that no derivative of the integrand shows.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ... import ops
from ...core.program import Program
from ...core.tensor import Tensor
from ...transforms.loops import scan, while_loop
from ...transforms.vmap import constant, vmap

CELLS, HALVINGS = 256, 32
NUDGE = 1e-6  # of each parameter
LEAST = 1e-5  # the smallest jump that counts, as a part of the integrand's largest value
# Parts of the names of operators that jump, and of those whose slopes do.
_STEPS = (
    "angle", "ceil", "floor", "heaviside", "interp", "mod", "remainder", "rint", "round", "shrink",
    "sign", "tan2", "threshold", "trunc", "unwrap",
)  # fmt: skip
_KINKS = ("abs", "clip", "hard", "max", "min", "relu", "sort")


def may_jump(program: Program, moving: Sequence[int], kinks: bool = False) -> bool:
    """Whether any operator that could jump depends on the inputs at these places."""
    found = {program.inputs[n] for n in moving}
    for operator, attrs, inputs, outputs, *_ in program.instructions:
        if operator is None or found.isdisjoint(inputs):
            continue
        if operator.name == "call":
            if may_jump(attrs["program"], [n for n, x in enumerate(inputs) if x in found], kinks):
                return True
        elif (
            operator.control
            or operator.inline
            or operator.batches
            or any(isinstance(x, Program) for x in attrs.values())
            or operator.differentiates(attrs)
            or any(word in operator.name for word in _STEPS + _KINKS * kinks)
            or not all(x.floating for x in program.specs_of(outputs) if x)
        ):
            return True
        found.update(x for x in outputs if x is not None)
    return False


def direction(x: Tensor, number: int) -> Tensor:
    """A tangent of `x` in no special direction, and with no element near 0."""
    turns = ops.sin(2.4 * ops.arange(x.size).reshape(x.shape) + 1.7 * number)
    return (ops.maximum(abs(constant(x)), 1) * (1 + turns / 2)).astype(x.dtype)


def has_jump(f: Callable[[Tensor, float], Tensor], path: Tensor) -> Tensor:
    """Whether `f(point, 0)` jumps between two points of the path, and `f(point, NUDGE)` elsewhere.

    Each stretch is halved, towards the larger bend, for as long as the bend is large.
    """
    sizes = [ops.nan_to_num(abs(vmap(f, (0, None))(path, by)), posinf=0) for by in (0.0, NUDGE)]
    largest = ops.maximum(*sizes).max(0)
    least = LEAST * largest + 1e-12 * largest.max() + 1e-300

    def bend(a: Tensor, b: Tensor, by: float) -> Tensor:
        return (abs(f(a, by) - 2 * f((a + b) / 2, by) + f(b, by)) / least).max()

    def halve(state: Any) -> Any:
        count, a, b, _ = state
        middle = (a + b) / 2
        left, right = bend(a, middle, 0.0), bend(middle, b, 0.0)
        a, b = ops.where(left > right, a, middle), ops.where(left > right, middle, b)
        return count + 1, a, b, ops.maximum(left, right)

    def search(found: Tensor, ends: Any) -> Any:
        first = 0, *ends, bend(ends[0], ends[1], 0.0)
        _, a, b, left = while_loop(lambda s: (s[0] < HALVINGS) & (s[3] > 1), halve, first)
        return found | ((left > 1) & (bend(a, b, NUDGE) < left / 2)), None

    return scan(search, False, (path[:-1], path[1:]))[0]
