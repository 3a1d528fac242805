"""The factorisations of complex matrices. NumPy works them out on the host, in complex128."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from ..core.tensor import Tensor
from ..ir.nodes import Builder, Node
from ..ir.pairs import on_host
from ..ops.complex.parts import holomorphic, paired, takes_complex
from . import factoring, solving
from .common import adjoint, float_type, matrix_shape
from .lapack import SINGULAR
from .phases import with_firm_phases

Array = np.ndarray


def _solve(a: Array, b: Array, lenient: bool = False) -> list[Array]:
    try:
        return [np.linalg.solve(a, b)]
    except LinAlgError:
        if not lenient:
            raise LinAlgError(SINGULAR) from None
    singular = (np.linalg.slogdet(a).sign == 0)[..., None, None]
    x = np.linalg.solve(np.where(singular, np.eye(a.shape[-1]), a), b)
    return [np.where(singular, complex(np.nan, np.nan), x)]


def _solve_triangular(a: Array, b: Array, lower: bool, lenient: bool = False) -> list[Array]:
    from scipy.linalg.blas import ztrsm

    if not lenient and not np.diagonal(a, 0, -2, -1).all():
        raise LinAlgError(SINGULAR)
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, x = (np.broadcast_to(each, batch + each.shape[-2:]) for each in (a, b))
    x = x.copy()
    for index in np.ndindex(batch) if x.size else ():
        x[index] = ztrsm(1, a[index], x[index], lower=lower)
    return [x]


def _eigh(a: Array, upper: bool, strict: bool = False) -> list[Array]:
    w, v = np.linalg.eigh(a, "U" if upper else "L")
    return [w, *with_firm_phases(v, -upper)]


def _eigvalsh(a: Array) -> list[Array]:
    return [np.linalg.eigvalsh(a)]


def _qr(a: Array, complete: bool) -> Sequence[Array]:
    return np.linalg.qr(a, "complete" if complete else "reduced")


def _svd(a: Array, full: bool, strict: bool = False) -> list[Array]:
    u, s, vh = np.linalg.svd(a, full)
    pair = [each[..., : s.shape[-1]] for each in (vh.mT.conj(), u)]
    order = slice(None, None, 1 if a.shape[-2] >= a.shape[-1] else -1)
    first, second = pair[order]
    v, u[..., : s.shape[-1]] = with_firm_phases(first, 0, second)[order]
    vh[..., : s.shape[-1], :] = v.mT.conj()
    return [u, s, vh]


@dataclass(frozen=True)
class _Routine:
    """One that `iterates` may never end on an infinity or a NaN: such a matrix gives NaN."""

    function: Callable[..., Sequence[Array]]
    settings: tuple[tuple[str, Any], ...]
    iterates: bool

    def __call__(self, *arrays: Array) -> Sequence[Array]:
        a, *rest = (np.asarray(each, complex) for each in arrays)
        settings = dict(self.settings)
        if self.function in (_eigh, _eigvalsh):  # what the other triangle holds does not matter
            a = np.triu(a) if settings.get("upper") else np.tril(a)
        if not self.iterates or (finite := np.isfinite(a).all((-2, -1))).all():
            return self.function(a, *rest, **settings)
        found = self.function(np.where(finite[..., None, None], a, 0), **settings)
        for each in found:
            each[~finite] = np.nan
        return found


def _on_host(operator: Any, function: Any, kinds: str, rule: Any, iterates: bool = False) -> None:
    """`kinds` tells of each result whether it is real or complex. Its shape is as for real ones."""

    def lower(builder: Builder, *nodes: Node, **settings: Any) -> Any:
        matrix_shape(nodes[0])
        scratch, dtype = Builder(), float_type(*nodes)
        reals = (scratch.input(n, x.shape, np.dtype(float)) for n, x in enumerate(nodes))
        shaped = operator.lower(scratch, *reals, **settings)
        results = [
            (x.shape, dtype if kind == "c" else np.finfo(dtype).dtype)
            for x, kind in zip(shaped if operator.several else [shaped], kinds, strict=True)
        ]
        routine = _Routine(function, tuple(settings.items()), iterates)
        found = on_host(builder, routine, nodes, *results)
        return found if operator.several else found[0]

    takes_complex(operator, lower=lower, rule=rule)


def _slogdet_rule(a: Tensor, dsign: Tensor | None, dy: Tensor | None) -> Tensor:
    turn = 0.0 if dsign is None else (dsign * solving.slogdet(a)[0].conj()).imag
    dlog = paired(0.0 if dy is None else dy, turn)
    return dlog[..., None, None] * adjoint(solving.inv(a, lenient=True))


_function: Any
for _operator, _function in (
    (solving.solve, _solve),
    (solving.solve_triangular, _solve_triangular),
    (solving.inv, lambda a, **how: _solve(a, np.eye(a.shape[-1]), **how)),
    (solving.det, lambda a: [np.linalg.det(a)]),
    (solving.cofactors, solving.cofactors_of),
):
    _on_host(_operator, _function, "c", holomorphic(_operator.rule))
_on_host(solving.slogdet, np.linalg.slogdet, "cr", _slogdet_rule)
# The rules of these are written with adjoints, and so hold as they are.
for _operator, _function, _kinds, _iterates in (
    (factoring.cholesky, lambda a: [np.linalg.cholesky(a)], "c", False),
    (factoring.qr, _qr, "cc", False),
    (factoring.eig, np.linalg.eig, "cc", True),
    (factoring.eigh, _eigh, "rc", True),
    (factoring.eigvalsh, _eigvalsh, "r", True),
    (factoring.svd, _svd, "crc", True),
    (factoring.svdvals, lambda a: [np.linalg.svdvals(a)], "r", True),
    (solving.pinv, lambda a, rtol: [np.linalg.pinv(a, rtol)], "c", True),
):
    _on_host(_operator, _function, _kinds, _operator.rule, _iterates)
