"""LAPACK's routines for a few rows, written out. They take and leave what LAPACK's do."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from ..ir.scalars import INDEX, Code, Term

DOUBLE = np.dtype(np.float64)
Matrix = list[list[Term]]


class Argument(Protocol):
    """The memory that one argument points to."""

    def __getitem__(self, offset: int) -> Term: ...

    def __setitem__(self, offset: int, value: Term) -> None: ...


def _read(x: Argument, rows: int, columns: int, height: Argument) -> Matrix:
    return [[x[i + j * int(height[0].known)] for j in range(columns)] for i in range(rows)]


def _write(x: Argument, matrix: Matrix, height: Argument) -> None:
    for i, row in enumerate(matrix):
        for j, value in enumerate(row):
            x[i + j * int(height[0].known)] = value


def _turned(matrix: Matrix) -> Matrix:
    return [*map(list, zip(*matrix, strict=True))]


def _less(code: Code, row: Sequence[Term], factor: Term, other: Sequence[Term]) -> list[Term]:
    """`row - factor * other`."""
    return [code("fma", code("neg", factor), b, a) for a, b in zip(row, other, strict=True)]


def _report(code: Code, info: Argument, failures: Sequence[Term]) -> None:
    info[0] = code("cast", code.combined("or", failures), dtype=np.dtype(np.int32))


def _substituted(code: Code, a: Matrix, b: Matrix, lower: bool) -> Matrix:
    """The solution for a triangular `a`."""
    order, x = range(len(a))[:: 1 if lower else -1], list(b)
    for done, i in enumerate(order):
        for j in order[:done]:
            x[i] = _less(code, x[i], a[i][j], x[j])
        x[i] = [code("div", each, a[i][i]) for each in x[i]]
    return x


def _eliminated(code: Code, rows: Matrix) -> tuple[Matrix, list[Term], list[Term]]:
    """Gauss's elimination with row exchanges: the rows, the pivots from 1, and which are zero."""
    pivots, singular, zero = [], [], code.literal(0, DOUBLE)
    for k in range(len(rows)):
        best, pivot = code("fabs", rows[k][k]), code.literal(k, INDEX)
        for i in range(k + 1, len(rows)):
            larger = code("less", best, size := code("fabs", rows[i][k]))
            best, pivot = (
                code("select", larger, size, best),
                code("select", larger, code.literal(i, INDEX), pivot),
            )
        top = rows[k]
        for i in range(k + 1, len(rows)):
            chosen = code("equal", pivot, code.literal(i, INDEX))
            rows[k] = [code("select", chosen, a, b) for a, b in zip(rows[i], rows[k], strict=True)]
            rows[i] = [code("select", chosen, a, b) for a, b in zip(top, rows[i], strict=True)]
        pivots.append(code("add", pivot, code.literal(1, INDEX)))
        singular.append(code("equal", best, zero))
        for i in range(k + 1, len(rows)):
            factor = code("select", singular[-1], zero, code("div", rows[i][k], rows[k][k]))
            rows[i] = [
                *rows[i][:k],
                factor,
                *_less(code, rows[i][k + 1 :], factor, rows[k][k + 1 :]),
            ]
    return rows, pivots, singular


def dgetrf(
    code: Code,
    m: Argument,
    n: Argument,
    a: Argument,
    lda: Argument,
    pivots: Argument,
    info: Argument,
) -> None:
    rows, found, singular = _eliminated(code, _read(a, int(m[0].known), int(n[0].known), lda))
    _write(a, rows, lda)
    for k, pivot in enumerate(found):
        pivots[k] = code("cast", pivot, dtype=np.dtype(np.int32))
    _report(code, info, singular)


def dgesv(
    code: Code,
    n: Argument,
    columns: Argument,
    a: Argument,
    lda: Argument,
    _: Argument,
    b: Argument,
    ldb: Argument,
    info: Argument,
) -> None:
    size = int(n[0].known)
    pairs = zip(_read(a, size, size, lda), _read(b, size, int(columns[0].known), ldb), strict=True)
    rows, _pivots, singular = _eliminated(code, [left + right for left, right in pairs])
    _write(b, _substituted(code, [x[:size] for x in rows], [x[size:] for x in rows], False), ldb)
    _report(code, info, singular)


def dpotrf(
    code: Code, triangle: Argument, n: Argument, a: Argument, lda: Argument, info: Argument
) -> None:
    size, upper = int(n[0].known), chr(triangle[0].known) == "U"
    rows, failures = _read(a, size, size, lda), []
    rows = rows if upper else _turned(rows)
    for k in range(size):
        rest = rows[k][k:]
        for j in range(k):
            rest = _less(code, rest, rows[j][k], rows[j][k:])
        failures.append(code("less_equal", rest[0], code.literal(0, DOUBLE)))
        root = code("sqrt", rest[0])
        rows[k][k:] = [root, *(code("div", x, root) for x in rest[1:])]
    _write(a, rows if upper else _turned(rows), lda)
    _report(code, info, failures)


def _triangular(code: Code, triangle: Argument, turn: bool, a: Matrix, b: Matrix) -> Matrix:
    return _substituted(code, _turned(a) if turn else a, b, (chr(triangle[0].known) == "L") != turn)


def dtrsv(
    code: Code,
    triangle: Argument,
    way: Argument,
    _: Argument,
    n: Argument,
    a: Argument,
    lda: Argument,
    x: Argument,
    one: Argument,
) -> None:
    size, turn = int(n[0].known), chr(way[0].known) != "N"
    _write(
        x, _triangular(code, triangle, turn, _read(a, size, size, lda), _read(x, size, 1, one)), one
    )


def dtrsm(
    code: Code, side: Argument, triangle: Argument, way: Argument, _: Argument, *rest: Argument
) -> None:
    m, n, _one, a, lda, b, ldb = rest
    right, x = chr(side[0].known) == "R", _read(b, int(m[0].known), int(n[0].known), ldb)
    x, turn = _turned(x) if right else x, (chr(way[0].known) != "N") != right
    x = _triangular(code, triangle, turn, _read(a, len(x), len(x), lda), x)
    _write(b, _turned(x) if right else x, ldb)


ROUTINES: dict[str, Callable[..., None]] = {
    f.__name__: f for f in (dgetrf, dgesv, dpotrf, dtrsv, dtrsm)
}
