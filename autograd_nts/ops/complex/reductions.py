"""Sums, products, extremes and orders of complex numbers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...core.operator import operator_named
from ...core.tensor import Tensor
from ...ir.nodes import INDEX, Builder, Node
from ...ir.pairs import on_host
from ..elementwise.arithmetic import where
from ..elementwise.powers import root_of_squares
from ..primitives import Shape, argsort_rows, contract, cumsum_rows, reduce, regroup, sort_rows
from ..reduce.basic import as_rows
from ..reduce.prod import cumprod_rows, cumulative_prod, reduce_prod
from ..reduce.statistics import deviation, variance
from ..shape.select import picked
from .parts import holomorphic, paired, parts, partwise, takes_complex


def _reduce(z: Tensor, combine: str, axes: Shape) -> Tensor:
    if combine == "add":
        return partwise(reduce)(z, combine=combine, axes=axes)
    if combine == "mul":
        last = cumulative_prod(as_rows(z, axes), axis=-1, include_initial=True)[..., -1]
        return regroup(last, shape=tuple([1 if n in axes else m for n, m in enumerate(z.shape)]))
    x, y = parts(z)
    first = reduce(where(y == y, x, y), combine=combine, axes=axes)
    worst = where(first == first, math.inf if combine == "minimum" else -math.inf, first)
    return paired(first, reduce(where(x == first, y, worst), combine=combine, axes=axes))


def _contract(z: Tensor, w: Tensor, labels: Any) -> Tensor:
    """Four real products, or two if a factor is real."""
    if not w.spec.complex:
        return paired(*(contract(part, w, labels=labels) for part in parts(z)))
    if not z.spec.complex:
        return paired(*(contract(z, part, labels=labels) for part in parts(w)))
    ac, ad, bc, bd = (contract(x, y, labels=labels) for x in parts(z) for y in parts(w))
    return paired(ac - bd, ad + bc)


def _variance(z: Tensor, *mask: Tensor, **settings: Any) -> Tensor:
    first, second = (variance(where(z == z, x, math.nan), *mask, **settings) for x in parts(z))
    return first + second


def _running_products(z: np.ndarray) -> list[np.ndarray]:
    return [np.cumprod(z, -1)]


def _order(z: np.ndarray) -> list[np.ndarray]:
    return [np.argsort(z, -1, stable=True)]


def _cumprod_rows(builder: Builder, z: Node) -> Node:
    return on_host(builder, _running_products, [z], (z.shape, z.dtype))[0]


def _argsort_rows(builder: Builder, z: Node, ranks: Shape = ()) -> Node:
    return on_host(builder, _order, [z], (z.shape, INDEX))[0]


takes_complex(reduce, _reduce, rule=reduce.rule)
takes_complex(cumsum_rows, partwise(cumsum_rows), rule=cumsum_rows.rule)
takes_complex(contract, _contract, rule=holomorphic(contract.rule))
takes_complex(cumprod_rows, lower=_cumprod_rows, rule=holomorphic(cumprod_rows.rule))
takes_complex(argsort_rows, lower=_argsort_rows)
takes_complex(sort_rows, lambda z, ranks=(): picked(z, argsort_rows(z), -1))
takes_complex(variance, _variance)
takes_complex(deviation, lambda *args, **settings: root_of_squares(_variance(*args, **settings)))
for _operator in (reduce_prod, operator_named("convolve")):
    takes_complex(_operator, rule=holomorphic(_operator.rule))
for _operator in map(operator_named, ("nanmax", "nanmin", "concatenate", "pad_by_copying")):
    takes_complex(_operator, rule=_operator.rule)
