"""Transposes once a factor that many products would each have to transpose for themselves."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from math import prod

from ..backends.steps import Access, Buffer, Contract, Shape, Step, copy_loop, dense_strides

LEAST_USES = 3


def _right(step: Contract) -> tuple[Access, Shape]:
    """The right factor over its own axes, with the columns last."""
    axes = _axes(step)
    strides, shape = (tuple(x[axis] for axis in axes) for x in (step.right.strides, step.shape))
    return step.right._replace(strides=strides), shape


def _axes(step: Contract) -> list[int]:
    roles = [*enumerate(step.roles)]
    return [axis for role in "bkn" for axis, x in roles if x == role and step.shape[axis] > 1]


def pack_shared(products: Sequence[Contract], times: int = 1) -> dict[Step, list[Step]]:
    """For those that gain by it: the copy, if it is the first to need that, and the new product.

    Each of the `products` is to run so many `times`.
    """
    rights = {x: _right(x) for x in products if x.along(x.right, "n")[1] not in ((), (1,))}
    uses = Counter(rights.values())
    copies: dict[tuple[Access, Shape], Access] = {}
    packed: dict[Step, list[Step]] = {}
    for step, (source, shape) in rights.items():
        if uses[source, shape] * times < LEAST_USES or prod(shape) > source.buffer.size:
            continue
        packed[step] = []
        if (source, shape) not in copies:
            target = Access(Buffer(source.buffer.dtype, prod(shape)), 0, dense_strides(shape))
            copies[source, shape] = target
            packed[step].append(copy_loop(source, target, shape, range(len(shape))))
        strides = dict(zip(_axes(step), copies[source, shape].strides, strict=True))
        spread = tuple(strides.get(axis, 0) for axis in range(len(step.shape)))
        packed[step].append(replace(step, right=copies[source, shape]._replace(strides=spread)))
    return packed


def with_packed(steps: Sequence[Step]) -> list[Step]:
    packed = pack_shared([step for step in steps if isinstance(step, Contract)])
    return [each for step in steps for each in packed.get(step, [step])]
