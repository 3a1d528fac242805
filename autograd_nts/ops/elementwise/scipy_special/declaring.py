"""How special functions are declared. Values and slopes are worked out in float64."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from ....core.tensor import Tensor
from ....ir.nodes import Builder, Node
from ....ir.steps import SCIPY
from ....names.opcodes import OpCode
from ...creation import astype
from ...declaration import declare
from ...promotion import scipy_types
from ...publishing import public

Formula = Callable[..., Any]
Taken = tuple[int, ...]  # a derivative, as the operands that it is taken in


def _in_doubles(formula: Any) -> Any:
    def wide(*operands: Tensor, **settings: Any) -> Any:
        return formula(*(astype(x, float) for x in operands), **settings)

    return wide if callable(formula) else formula


def _lower(name: str, builder: Builder, *nodes: Node) -> Node:
    args = [builder.cast(x, float) for x in nodes]
    return builder.cast(builder.map(SCIPY + name, *args), nodes[0].dtype)


def hosted(name: str, code: OpCode, *slopes: Any) -> Any:
    """Publish SciPy's ufunc `name`."""
    lower, doc = partial(_lower, name), f"`scipy.special.{name}`, on tensors."
    return public(declare(name, code, slopes=[*map(_in_doubles, slopes)], lower=lower, doc=doc))


def derived(name: str, code: OpCode, body: Formula, *slopes: Any) -> Any:
    """An operator that slopes are made of. Its own slopes take the place of its body's."""
    return declare(name, code, slopes=[*map(_in_doubles, slopes)], body=_in_doubles(body))


def fused(name: str, code: OpCode) -> Callable[[Formula], Any]:
    """Makes one operator of a formula, with the formula's derivatives."""
    return lambda body: declare(
        name, code, like=scipy_types, body=_in_doubles(body), rule=None, linear=False
    )


def derivatives(name: str, code: OpCode, body: Formula) -> Any:
    """The operator `body(x, order)`: the derivatives of one function."""
    operator: Any = derived(name, code, body, lambda x, order: operator(x, order=order + 1))
    return operator


def one_more(family: Callable[[], Any], operand: int) -> Formula:
    """The slope of an operator whose setting `taken` says which derivative it is."""
    return lambda *x, taken, **rest: family()(*x, taken=tuple(sorted((*taken, operand))), **rest)
