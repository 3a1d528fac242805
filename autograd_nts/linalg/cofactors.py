"""The derivatives of the determinant. They are intricate, so NumPy works them out on the host."""

from __future__ import annotations

from itertools import combinations, permutations
from typing import Any

import numpy as np


def cofactors_of(*arrays: np.ndarray) -> tuple[np.ndarray]:
    """The gradient of `det` at the first array, differentiated along each other one in turn."""
    a, *directions = (np.asarray(each, np.promote_types(each.dtype, float)) for each in arrays)
    determinant = np.linalg.det(a)[..., None, None]
    if not directions and (abs(determinant) >= np.finfo(float).tiny).all():
        found = determinant * np.linalg.inv(a).mT
        if np.isfinite(found).all():
            return (found,)
    finite = np.isfinite(a).all((-2, -1), keepdims=True)
    u, s, vh = np.linalg.svd(np.where(finite, a, 0))
    sign, u, vh = np.linalg.slogdet(u @ vh).sign[..., None, None], u.conj(), vh.conj()
    found = _diagonal_cofactors(s, [u.mT @ each @ vh.mT for each in directions])
    return (np.where(finite, sign * (u @ found @ vh), np.nan),)


def _diagonal_cofactors(s: np.ndarray, directions: list[np.ndarray]) -> np.ndarray:
    """The same at `diag(s)`, by Leibniz's formula, which divides by nothing.

    A derivative of order k picks k rows, permutes them, and keeps the rest of the diagonal.
    """
    n, order = s.shape[-1], len(directions) + 1
    batch = np.broadcast_shapes(s.shape[:-1], *(each.shape[:-2] for each in directions))
    total = np.zeros((*batch, n, n), np.result_type(s, *directions))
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
