"""Factorisations as nodes: calls of LAPACK's routines, and the array code around them.

All work is in float64. LAPACK keeps matrices by columns, so it takes an array for its transpose.
"""

from __future__ import annotations

from math import inf, nan
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from ..ir.nodes import Builder, Node
from ..ir.windows import Window

DOUBLE, INT = np.dtype(np.float64), np.dtype(np.int32)
BLOCK = 64  # with workspace for so many columns, a routine takes its fast path
SMALL = 32  # rows; factoring again costs less than the threads that `dgetrs` always wakes
SINGULAR = "Singular matrix: for a least-squares answer use pinv"


class Out(NamedTuple):
    """An argument that the routine writes, and what it holds before."""

    node: Node


class Matrices:
    """Builds the nodes for a batch of `m` by `n` matrices, `a`. A right side has the same batch."""

    def __init__(self, builder: Builder, a: Node) -> None:
        self.builder, self.a, self.map = builder, a, builder.map
        self.batch, (self.m, self.n) = a.shape[:-2], a.shape[-2:]
        self.ld = max(self.m, 1)  # the "leading dimension", from one column to the next
        self.info = self._new(dtype=INT)

    def solve(self, b: Node, lenient: bool) -> Node:
        """Factors that are there already serve the transpose too, as a gradient needs."""
        sizes, rest = (self.n, b.shape[-1]), (Out(self._t(b)), self.ld, self.info)
        if self.n <= SMALL:
            a, pivots = Out(self._t(self.a)), self._new(self.n, dtype=INT)
            *_, x, info = self._call("dgesv", *sizes, a, self.ld, pivots, *rest)
        else:
            own, other = self._lu(self.a), self._lu(self._t(self.a))
            lu, order, info = older = min(own, other, key=lambda nodes: nodes[0].number)
            x, _ = self._call("dgetrs", "NT"[older is other], *sizes, lu, self.ld, order, *rest)
        return self._t(self._fill(x, info, nan) if lenient else self._check(x, info, SINGULAR))

    def solve_triangular(self, b: Node, lower: bool, lenient: bool) -> Node:
        """BLAS takes both operands either way round, so neither is copied to transpose it."""
        turned, left = (x.kind == "view" and self._t(x).kind != "view" for x in (self.a, b))
        a, x = self._t(self.a) if turned else self.a, self._t(b) if left else b
        triangle, ld = "UL"[lower == turned], self.ld
        if b.shape[-1] == 1:
            (x,) = self._call("dtrsv", triangle, "TN"[turned], "N", self.n, a, ld, Out(x), 1)
        else:
            how, (n, m) = ("RL"[left], triangle, "TN"[turned == left], "N"), x.shape[-2:]
            (x,) = self._call("dtrsm", *how, m, n, 1.0, a, ld, Out(x), max(m, 1))
        if not lenient:
            x = self._check(x, self.map("equal", self._diagonal(self.a), 0), SINGULAR)
        return self._t(x) if left else x

    def inv(self, lenient: bool) -> Node:
        return self.solve(self._identity(self.a), lenient)

    def slogdet(self) -> tuple[Node, Node]:
        lu, pivots, info = self._lu(self.a)
        rows = self.map("add", self.builder.cast(self.builder.iota(self.n), INT), 1)
        diagonal = self._diagonal(lu)
        flips = self.map("xor", self.map("not_equal", pivots, rows), self.map("less", diagonal, 0))
        sign = self._reduce("mul", self.map("select", flips, -1, self.builder.full((), 1, DOUBLE)))
        size = self._reduce("add", self.map("log", self.map("fabs", diagonal)))
        return self._fill(sign, info, 0), self._fill(size, info, -inf)

    def det(self) -> Node:
        sign, size = self.slogdet()
        return self.map("mul", sign, self.map("exp", size))

    def cholesky(self) -> Node:
        """Our lower triangle is LAPACK's upper one. It leaves the zeros in the other alone."""
        a = Out(self._triangle(self.a, upper=False))
        factor, info = self._call("dpotrf", "U", self.n, a, self.ld, self.info)
        return self._check(factor, info, "Matrix is not positive definite")

    def qr(self, complete: bool) -> tuple[Node, Node]:
        m, n, k = self.m, self.n, min(self.m, self.n)
        inner = m if complete else k
        a, rest = Out(self._t(self.a)), (*self._work(BLOCK * max(n, inner)), self.info)
        packed, scales, *_ = self._call("dgeqrf", m, n, a, self.ld, self._new(k), *rest)
        q = self.builder.view(packed, self._corner(packed, k, m))
        blank = self._new(inner, m).node
        q = self.builder.update(blank, q, self._corner(blank, k, m))
        q, *_ = self._call("dorgqr", m, inner, k, Out(q), self.ld, scales, *rest)
        r = self.builder.view(packed, self._corner(packed, n, inner))
        return self._t(q), self._triangle(self._t(r), upper=True)

    def eig(self) -> list[Node]:
        n, ld, new = self.n, self.ld, self._new
        args = new(n), new(n), 0.0, 1, new(n, n), ld, *self._work(3 * BLOCK * n)
        _, values, imaginary, vectors, _ = self._iterate("dgeev", ("N", "V", n), self.a, *args)
        found = self.map("less", 0, self.map("fabs", imaginary))
        message = "an eigenvalue is complex, and the matrix is real: pass a.astype(complex)"
        return [self._check(x, found, message) for x in (values, self._t(vectors))]

    def eigh(self, upper: bool, vectors: bool = True) -> list[Node]:
        a, n = self._triangle(self.a, upper), self.n
        work = *self._work(n * (BLOCK + 6 + 2 * n * vectors)), *self._work(3 + 5 * n, INT)
        v, w, *_ = self._iterate("dsyevd", ("NV"[vectors], "LU"[upper], n), a, self._new(n), *work)
        return [w, self._t(v)] if vectors else [w]

    def svd(self, full: bool, vectors: bool = True) -> list[Node]:
        m, n, k, new = self.m, self.n, min(self.m, self.n), self._new
        left, right = (m, n) if full else (k * vectors,) * 2
        work = self._work(4 * k * k * vectors + 7 * k + m + n + BLOCK * (3 * k + left + right))
        args = new(k), new(left, m), self.ld, new(n, right), max(right, 1), *work
        how, integers = ("A" if full else "NS"[vectors], m, n), self._work(8 * k, INT)[0]
        _, s, u, vh, *_ = self._iterate("dgesdd", how, self.a, *args, integers)
        u, vh = (self._t(x) if k else self._identity(self._t(x)) for x in (u, vh))
        return [u, s, vh] if vectors else [s]

    def pinv(self, rtol: float) -> Node:
        u, s, vh = self.svd(full=False)
        *batch, i, j, k = range(len(self.batch) + 3)
        least = self.map("mul", self.builder.reduce("maximum", s, [len(batch)]), rtol)
        inverse = self.map("select", self.map("less_equal", s, least), 0, self.map("div", 1, s))
        scaled = self.map("mul", vh, self.builder.reshape(inverse, (*s.shape, 1)))
        return self.builder.contract(scaled, u, ((*batch, k, j), (*batch, i, k), (*batch, j, i)))

    def _lu(self, a: Node) -> list[Node]:
        pivots = self._new(self.n, dtype=INT)
        return self._call("dgetrf", self.n, self.n, Out(self._t(a)), self.ld, pivots, self.info)

    def _call(self, name: str, *args: Any) -> list[Node]:
        """A routine's `Out` arguments after the call. The others are nodes, numbers or letters."""

        def node(x: Any) -> Node:
            if isinstance(x, str):
                return self.builder.full((), ord(x), np.uint8)
            if isinstance(x, int) and x >= 2**31:
                raise LinAlgError("the matrix is too large for LAPACK's 32-bit sizes")
            if isinstance(x, int | float):
                return self.builder.full((), x, INT if isinstance(x, int) else DOUBLE)
            return x.node if isinstance(x, Out) else x

        written = tuple(i for i, x in enumerate(args) if isinstance(x, Out))
        return self.builder.lapack(name, self.batch, [*map(node, args)], written)

    def _iterate(self, name: str, before: tuple[Any, ...], a: Node, *after: Any) -> list[Node]:
        """`_call` for a routine that may never end on an infinity or a NaN: those give NaN."""
        bad = self._reduce("add", self.map("not", self.map("less", self.map("fabs", a), inf)))
        finite = Out(self._t(self._fill(a, bad, 0)))
        *results, info = self._call(name, *before, finite, self.ld, *after, self.info)
        message = f"{'SVD' if name == 'dgesdd' else 'Eigenvalues'} did not converge"
        checked = (self._check(x, info, message) for x in results)
        return [self._fill(x, bad, nan) if x.dtype == DOUBLE else x for x in checked]

    def _new(self, *shape: int, dtype: np.dtype = DOUBLE) -> Out:
        return Out(self.builder.empty(self.batch + shape, dtype))

    def _work(self, size: int, dtype: np.dtype = DOUBLE) -> tuple[Out, int]:
        """Workspace that the whole batch shares, and its size, which must not be 0."""
        return Out(self.builder.empty((1,) * len(self.batch) + (size + 1,), dtype)), size + 1

    def _check(self, x: Node, faults: Node, message: str) -> Node:
        axes = range(len(faults.shape))
        failed = self.builder.reduce("add", self.builder.cast(faults, bool), axes)
        return self.builder.check(x, failed, failed, LinAlgError, message)

    def _fill(self, x: Node, chosen: Node, value: float) -> Node:
        """`x`, with `value` for each matrix whose number in `chosen` is not 0."""
        shape = self.batch + (1,) * (len(x.shape) - len(self.batch))
        mask = self.builder.reshape(self.builder.cast(chosen, bool), shape)
        return self.map("select", mask, value, x)

    def _reduce(self, combine: str, x: Node) -> Node:
        """One number for each matrix."""
        total = self.builder.reduce(combine, x, range(len(self.batch), len(x.shape)))
        return self.builder.reshape(total, self.batch)

    def _t(self, x: Node) -> Node:
        *batch, rows, columns = range(len(x.shape))
        return self.builder.transpose(x, [*batch, columns, rows])

    def _indices(self, x: Node) -> tuple[Node, Node]:
        rows, columns = map(self.builder.iota, x.shape[-2:])
        return self.builder.reshape(rows, (*rows.shape, 1)), columns

    def _identity(self, like: Node) -> Node:
        ones = self.builder.cast(self.map("equal", *self._indices(like)), DOUBLE)
        return self.builder.broadcast(ones, like.shape)

    def _triangle(self, x: Node, upper: bool) -> Node:
        return self.map("select", self.map("less", *self._indices(x)[:: -1 if upper else 1]), 0, x)

    def _corner(self, x: Node, rows: int, columns: int) -> Window:
        return Window.arranging(x.shape, range(len(x.shape)), (*self.batch, rows, columns))

    def _diagonal(self, x: Node) -> Node:
        shape, starts, (*batch, down, across) = self._corner(x, self.n, self.n)
        return self.builder.view(x, Window.of(shape[:-1], starts, [*batch, down + across]))
