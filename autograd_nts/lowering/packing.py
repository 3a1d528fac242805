"""Transposes a factor beforehand, where that costs less than reading it as it lies."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple

from ..ir.steps import (
    Access,
    Buffer,
    Contract,
    Loop,
    Shape,
    Step,
    copy_loop,
    dense_strides,
    partners,
)

LEAST_USES = 3  # of a right factor, which each product would transpose for itself
LEAST_COLUMNS = 96  # for which a left factor is read again and again
FAR = 512  # bytes; elements so far apart push each other out of the first-level cache


class _Factor(NamedTuple):
    """An operand of a product over its own axes, in the order in which it should lie."""

    access: Access
    shape: Shape

    @staticmethod
    def of(step: Contract, access: Access, roles: str) -> _Factor:
        axes = _axes(step, roles)
        strides, shape = (tuple(x[axis] for axis in axes) for x in (access.strides, step.shape))
        return _Factor(access._replace(strides=strides), shape)

    def copy(self) -> Loop | None:
        """The loop that puts it so. There is none for windows, which repeat elements."""
        buffer, size = self.access.buffer, prod(self.shape)
        target = Access(Buffer(buffer.dtype, size), 0, dense_strides(self.shape))
        order = range(len(self.shape))
        return copy_loop(self.access, target, self.shape, order) if size <= buffer.size else None


def _axes(step: Contract, roles: str) -> list[int]:
    listed = [*enumerate(step.roles)]
    return [axis for role in roles for axis, x in listed if x == role and step.shape[axis] > 1]


def _copied(step: Contract, copy: Loop, roles: str) -> Access:
    """The copy, as an operand of the product."""
    (target,) = copy.writes
    strides = dict(zip(_axes(step, roles), target.strides, strict=True))
    return target._replace(strides=tuple(strides.get(n, 0) for n in range(len(step.shape))))


def pack_shared(products: Sequence[Contract], times: int = 1) -> dict[Step, list[Step]]:
    """For those that gain by it: the copy, if it is the first to need that, and the new product.

    Each of the `products` is to run so many `times`.
    """
    turned = (x for x in products if x.along(x.right, "n")[1] not in ((), (1,)))
    rights = {x: _Factor.of(x, x.right, "bkn") for x in turned}
    copies = {x: x.copy() for x, n in Counter(rights.values()).items() if n * times >= LEAST_USES}
    waiting = set(copies)
    packed: dict[Step, list[Step]] = {}
    for step, right in rights.items():
        if copy := copies.get(right):
            product = replace(step, right=_copied(step, copy, "bkn"))
            packed[step] = [copy, product] if right in waiting else [product]
            waiting.discard(right)
    return packed


def with_rights_packed(steps: Sequence[Step]) -> list[Step]:
    packed = pack_shared([step for step in steps if isinstance(step, Contract)])
    return [each for step in steps for each in packed.get(step, [step])]


def with_lefts_packed(steps: Sequence[Step]) -> list[Step]:
    result: list[Step] = []
    for step in steps:
        if isinstance(step, Contract) and prod(step.along(step.out, "n")[0]) >= LEAST_COLUMNS:
            lengths, strides = step.along(step.left, "k")
            far = abs(strides[-1]) * step.left.buffer.dtype.itemsize >= FAR and prod(lengths) > 32
            if far and (copy := _Factor.of(step, step.left, "bmk").copy()):
                result += [copy, replace(step, left=_copied(step, copy, "bmk"))]
                continue
        result.append(step)
    return result


def with_invariants_packed(steps: Sequence[Step]) -> list[Step]:
    """A right factor that a loop does not change is packed before the loop."""
    before: dict[int, list[Step]] = defaultdict(list)
    result = list(steps)
    for start, end in sorted(x for x in partners(steps).items() if x[0] < x[1]):
        written = {x.buffer for step in result[start:end] for x in step.writes}
        written.update(
            x.buffer for n in range(start, end) for step in before[n] for x in step.writes
        )
        products = [
            x
            for x in result[start:end]
            if isinstance(x, Contract) and x.right.buffer not in written
        ]
        packed = pack_shared(products, times=LEAST_USES)
        before[start] += [copy for steps in packed.values() for copy in steps[:-1]]
        result[start:end] = [packed.get(step, [step])[-1] for step in result[start:end]]
    return [each for n, step in enumerate(result) for each in (*before[n], step)]
