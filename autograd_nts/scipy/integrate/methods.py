"""Runge-Kutta methods, as tables.

A step of length `h` from `(t, y)` has one increment for each stage: `h` times the slope at
`(t + nodes[i] * h, y + matrix[i] @ increments)`. The first stage is at the start of the step, and
the last at its end.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.integrate

from ... import ops
from ...core.tensor import Tensor
from ...linalg.solving import solve
from ...ops.primitives import surrogate
from ...transforms.jacobians import jacobian
from ...transforms.loops import while_loop
from ..closures import closure
from ..implicit import as_root

Slope = Callable[[Tensor, Tensor], Tensor]
Rows = Sequence[Tensor]
MOST_ITERATIONS = 7  # of Newton's method in one step


def weighted(weights: np.ndarray, rows: Rows) -> Any:
    terms = [x if w == 1 else float(w) * x for w, x in zip(weights, rows, strict=False) if w]
    return sum(terms[1:], terms[0]) if terms else 0.0


def mean_square(x: Tensor) -> Tensor:
    return (x * x).sum() * (1 / x.size)


def rms(x: Tensor) -> Tensor:
    return ops.sqrt(mean_square(x))


class Attempt(NamedTuple):
    increments: Rows
    slope: Tensor  # at the end
    error: Callable[[Rows], Tensor]  # its estimate, from these increments or from their tangents
    converged: Any
    evaluations: Any


@dataclass(frozen=True, eq=False)
class Explicit:
    nodes: np.ndarray
    matrix: np.ndarray
    errors: np.ndarray  # the increments' weights in the error
    dense: np.ndarray  # row k: their weights in the solution's term of degree k + 1, within a step
    order: int  # of the error's estimate

    def _increments(self, f: Slope, t: Tensor, y: Tensor, h: Tensor, slope: Tensor) -> Any:
        found = [h * slope]
        for node, row in zip(self.nodes[1:], self.matrix[1:], strict=True):
            slope = f(t + float(node) * h, y + weighted(row, found))
            found.append(h * slope)
        return found, slope

    def attempt(self, f: Slope, t: Tensor, y: Tensor, h: Tensor, slope: Tensor, *_: Any) -> Attempt:
        """Nothing that this computes is differentiated."""
        increments, slope = self._increments(f, t, y, h, slope)
        return Attempt(increments, slope, partial(weighted, self.errors), True, len(self.nodes) - 1)

    def differentiable(self, f: Slope, t: Tensor, y: Tensor, h: Tensor, increments: Rows) -> Rows:
        """The increments that an attempt has found, as functions of `y` and of `f`."""
        return [*map(surrogate, increments, self._increments(f, t, y, h, f(t, y))[0])]


class Radau:
    """Radau IIA of order 5, as in Hairer and Wanner, Solving Ordinary Differential Equations II."""

    order = 3

    def __init__(self) -> None:
        inner, degrees = np.array([(4 - 6**0.5) / 10, (4 + 6**0.5) / 10, 1]), np.arange(1, 4)
        # The solution is the cubic whose slopes at the nodes are those of the equation.
        slopes = np.vander(inner, increasing=True)
        dense = np.linalg.inv(slopes) / degrees[:, None]
        matrix = inner[:, None] ** degrees @ dense
        self.nodes = np.append(0, inner)
        self.matrix, self.dense = np.pad(matrix, (1, 0)), np.pad(dense, [(0, 0), (1, 0)])
        # In this basis Newton's system falls apart: one real eigenvalue, and a complex pair.
        values, vectors = np.linalg.eig(matrix)
        real, pair = np.argsort(abs(values.imag))[:2]
        self.basis = np.column_stack(
            [vectors[:, real].real, vectors[:, pair].real, vectors[:, pair].imag]
        )
        self.blocks = np.linalg.solve(self.basis, matrix @ self.basis).tolist()
        first = self.blocks[0][0]  # the weight of the first stage in the method of lower order
        lower = np.linalg.solve(slopes.T, 1 / degrees - [first, 0, 0])
        self.errors = np.append(first, lower) - self.matrix[-1]

    def _residuals(self, f: Slope, t: Tensor, y: Tensor, h: Tensor, rows: Rows) -> Rows:
        stages = zip(self.nodes[1:].tolist(), self.matrix[1:, 1:], rows, strict=True)
        return [h * f(t + node * h, y + weighted(row, rows)) - own for node, row, own in stages]

    def attempt(
        self,
        f: Slope,
        t: Tensor,
        y: Tensor,
        h: Tensor,
        slope: Tensor,
        guess: Callable[[Tensor], Tensor],
        scale: Tensor,
        rtol: Tensor,
    ) -> Attempt:
        """Newton's method, with the Jacobian at the start. `guess` extrapolates the last step."""
        slopes = h * closure("Radau", jacobian(f, 1), t, y)(t, y)
        blocks = [
            [ops.eye(len(y)) * (i == j) - x * slopes for j, x in enumerate(row)]
            for i, row in enumerate(self.blocks)
        ]
        single, double = blocks[0][0], ops.block([row[1:] for row in blocks[1:]])
        tolerance = ops.maximum(2e-15 / rtol, ops.minimum(0.03, rtol**0.5))

        def solved(matrix: Tensor, b: Tensor) -> Tensor:
            return solve(matrix, b[:, None], lenient=True)[:, 0]

        def iterate(state: Any) -> Any:
            count, rows, before, *_ = state
            residuals = self._residuals(f, t, y, h, rows)
            first, *pair = (weighted(row, residuals) for row in np.linalg.inv(self.basis))
            parts = solved(single, first), *solved(double, ops.concatenate(pair)).reshape(2, -1)
            changes = [weighted(row, parts) for row in self.basis]
            size = rms(ops.stack([weighted(row, changes) for row in self.matrix[1:, 1:]]) / scale)
            rate = size / before
            left = size * ops.where((count > 0) & (rate < 0.5), rate / (1 - rate), 1)
            going = (left >= tolerance) & (rate < 1) & (count + 1 < MOST_ITERATIONS)
            return count + 1, [*map(ops.add, rows, changes)], size, left < tolerance, going

        moves = [guess(t + node * h) - y for node in self.nodes[1:].tolist()]
        start = [weighted(row, moves) for row in np.linalg.inv(self.matrix[1:, 1:])]
        first = 0, start, np.inf, False, True
        count, rows, _, converged, _ = while_loop(lambda state: state[-1], iterate, first)
        return Attempt(
            [h * slope, *rows],
            f(t + h, y + weighted(self.matrix[-1, 1:], rows)),
            lambda rows: solved(single, weighted(self.errors, rows)),  # damped, where it is stiff
            converged,
            3 * count + 1,
        )

    def differentiable(self, f: Slope, t: Tensor, y: Tensor, h: Tensor, increments: Rows) -> Rows:
        def residual(x: Tensor) -> Tensor:
            return ops.concatenate(self._residuals(f, t, y, h, [*x.reshape(3, -1)]))

        x = ops.concatenate(increments[1:])
        return [h * f(t, y), *as_root(closure("Radau", residual, x), x).reshape(3, -1)]


def _from_scipy(table: Any) -> Explicit:
    stages = len(table.B) + 1
    matrix = np.zeros((stages, stages))
    matrix[:-1, : table.A.shape[1]], matrix[-1, :-1] = table.A, table.B
    return Explicit(np.append(table.C, 1), matrix, table.E, table.P.T, table.error_estimator_order)


Method = Explicit | Radau
METHODS: dict[str, Method] = {
    "RK45": _from_scipy(scipy.integrate.RK45),
    "RK23": _from_scipy(scipy.integrate.RK23),
    "Radau": Radau(),
}
