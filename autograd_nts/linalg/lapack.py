"""Routines on NumPy arrays, which the operators run on the host. Each gives a tuple, in float64."""

from __future__ import annotations

from collections.abc import Callable
from itertools import combinations, permutations
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

Arrays = tuple[np.ndarray, ...]


def _on_finite(routine: Callable[[np.ndarray], Any], a: np.ndarray) -> Arrays:
    """NaN for a matrix that is not finite, on which an iterative routine might never return."""
    finite = np.isfinite(a).all((-2, -1))
    results = tuple(routine(a if finite.all() else np.where(finite[..., None, None], a, 0)))
    for each in results:
        each[~finite] = np.nan
    return results


def solve(a: np.ndarray, b: np.ndarray, lenient: bool) -> Arrays:
    """With `lenient`, a singular matrix gives NaN and no error."""
    try:
        return (np.linalg.solve(a, b),)
    except LinAlgError:
        if not lenient:
            raise LinAlgError("Singular matrix: for a least-squares answer use pinv") from None
    singular = (np.linalg.slogdet(a).sign == 0)[..., None, None]
    solved = np.linalg.solve(np.where(singular, np.eye(a.shape[-1]), a), b)
    return (np.where(singular, np.nan, solved),)


def inv(a: np.ndarray, lenient: bool) -> Arrays:
    return solve(a, np.broadcast_to(np.eye(a.shape[-1]), a.shape), lenient)


def det(a: np.ndarray) -> Arrays:
    return (np.linalg.det(a),)


def slogdet(a: np.ndarray) -> Arrays:
    return tuple(np.linalg.slogdet(a))


def cholesky(a: np.ndarray) -> Arrays:
    return (np.linalg.cholesky(a),)


def qr(a: np.ndarray, complete: bool) -> Arrays:
    return tuple(np.linalg.qr(a, "complete" if complete else "reduced"))


def eig(a: np.ndarray) -> Arrays:
    values, vectors = _on_finite(np.linalg.eig, a)
    if values.imag.any():
        raise LinAlgError("an eigenvalue is complex, and tensors are real")
    return values.real, vectors.real


def eigh(a: np.ndarray, upper: bool) -> Arrays:
    triangle = np.triu(a) if upper else np.tril(a)
    return _on_finite(lambda x: np.linalg.eigh(x, "U" if upper else "L"), triangle)


def eigvalsh(a: np.ndarray) -> Arrays:
    return _on_finite(lambda x: [np.linalg.eigvalsh(x)], np.tril(a))


def svd(a: np.ndarray, full: bool) -> Arrays:
    return _on_finite(lambda x: np.linalg.svd(x, full), a)


def svdvals(a: np.ndarray) -> Arrays:
    return _on_finite(lambda x: [np.linalg.svdvals(x)], a)


def pinv(a: np.ndarray, rtol: float) -> Arrays:
    return _on_finite(lambda x: [np.linalg.pinv(x, rtol)], a)


def cofactors(a: np.ndarray, *directions: np.ndarray) -> Arrays:
    """The gradient of the determinant, differentiated along each of `directions` in turn."""
    if not directions:
        determinant = np.linalg.det(a)[..., None, None]
        found = determinant * inv(a, lenient=True)[0].mT
        if np.isfinite(found).all() and (abs(determinant) >= np.finfo(float).tiny).all():
            return (found,)
    u, s, vh = svd(a, full=False)
    found = _diagonal_cofactors(s, [u.mT @ each @ vh.mT for each in directions])
    return (np.linalg.slogdet(u @ vh).sign[..., None, None] * (u @ found @ vh),)


def _diagonal_cofactors(s: np.ndarray, directions: list[np.ndarray]) -> np.ndarray:
    """`cofactors` at `diag(s)`, by Leibniz's formula, which divides by nothing.

    A derivative of order k picks k rows, permutes them, and keeps the rest of the diagonal.
    """
    n, order = s.shape[-1], len(directions) + 1
    batch = np.broadcast_shapes(s.shape[:-1], *(each.shape[:-2] for each in directions))
    total = np.zeros((*batch, n, n))
    if order > n:
        return total
    weights, rows = _products_without(s, order), range(order)
    for columns in permutations(rows):
        sign = (-1) ** sum(first > second for first, second in combinations(columns, 2))
        operands: list[Any] = [weights, [..., *rows]]
        for row, direction in enumerate(directions, 1):
            operands += [direction, [..., row, columns[row]]]
        if columns[0]:
            total += sign * np.einsum(*operands, [..., 0, columns[0]])
        else:
            total[..., range(n), range(n)] += sign * np.einsum(*operands, [..., 0])
    return total


def _products_without(s: np.ndarray, count: int) -> np.ndarray:
    """For each choice of `count` places, the product of `s` elsewhere; 0 if a place repeats."""
    places: Any = np.indices(s.shape[-1:] * count, sparse=True)

    def sum_elsewhere(x: np.ndarray) -> np.ndarray:
        whole = x.sum(-1).reshape(x.shape[:-1] + (1,) * count)
        return whole - sum(x[..., each] for each in places)

    logarithms = sum_elsewhere(np.log(np.where(s == 0, 1, s)))
    repeats = sum(first == second for first, second in combinations(places, 2))
    return np.where((sum_elsewhere(s == 0) == 0) & (repeats == 0), np.exp(logarithms), 0)
