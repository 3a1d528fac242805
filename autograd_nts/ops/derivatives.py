"""The operators at the boundaries of an eager derivative. No graph shows them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from math import nan

from ..core.boundaries import SEED, SETTLE
from ..ir.nodes import Builder, Node
from ..ir.zeros import Care, Role, Zeros
from ..names.opcodes import OpCode
from .declaration import declare


def _boundary(name: str, lower: Callable[..., Node]) -> None:
    """`lower` takes a `Zeros` and the nodes. A derivative passes through the operator unchanged."""
    declare(
        name,
        OpCode.FUNC_IDENTITY,
        like=lambda nodes, _: [x.dtype for x in nodes],
        slopes=[1],
        lower=lambda builder, *nodes: lower(Zeros(builder, Care.EXACT), *nodes),
    )


def _probe(zeros: Zeros, x: Node) -> Node:
    zero, spoiled = (zeros.builder.full((), n, x.dtype) for n in (0, nan))
    return zeros.builder.map("select", zeros.is_structural(x, Role.DERIVATIVE), zero, spoiled)


def _probed(zeros: Zeros, x: Node, probe: Node) -> Node:
    both = (zeros.is_structural(each, Role.CONSTANT) for each in (x, probe))
    return zeros.marked(zeros.builder.map("and", *both), x)


_boundary(SEED, lambda zeros, x: zeros.derivative(x, Role.CONSTANT))
_boundary(SETTLE, Zeros.settled)
_boundary("probe_derivative", _probe)
_boundary("probed_derivative", _probed)


@declare("any_nan", OpCode.MATH_ISNAN, primitive=True, differentiable=False)
def _any_nan(builder: Builder, *nodes: Node) -> Node:
    found = (
        builder.reduce("add", builder.map("not_equal", x, x), range(len(x.shape))) for x in nodes
    )
    return reduce(partial(builder.map, "or"), (builder.reshape(x, ()) for x in found))
