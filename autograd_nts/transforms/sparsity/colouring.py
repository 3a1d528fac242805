"""Which columns, or rows, of a pattern one derivative can give together."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ...ops.sparse.native import run


class Colouring(NamedTuple):
    """Each column's colour for forward mode, and each row's for reverse mode; −1 for none.

    `places` says where each entry is among all the results of the first, and then of the second.
    """

    columns: np.ndarray
    rows: np.ndarray
    places: np.ndarray


def _greedy(count: int, starts: Any, rows: Any, taken: Any, colours: Any, first: int) -> int:
    """Gives each column the first of 63 colours that none of its rows has taken, if one is free."""
    left = 0
    for column in range(count):
        if colours[column] < 0 and starts[column] < starts[column + 1]:
            seen, colour = 0, 0
            for i in range(starts[column], starts[column + 1]):
                seen |= taken[rows[i]]
            while seen >> colour & 1:
                colour += 1
            left += colour == 63
            if colour < 63:
                colours[column] = first + colour
                for i in range(starts[column], starts[column + 1]):
                    taken[rows[i]] |= 1 << colour
    return left


def _colours(pattern: Any) -> np.ndarray:
    """For each column a colour, such that no row has one twice."""
    (height, width), pattern, first = pattern.shape, pattern.tocsc(), 0
    lists, colours = (
        [x.astype(np.int64) for x in (pattern.indptr, pattern.indices)],
        np.full(width, -1),
    )
    while run(_greedy, width, *lists, np.zeros(height, np.int64), colours, first):
        first += 63
    return colours


def _by_reverse(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The entries that reverse mode gives: the longest rows, or the shortest columns.

    Whole lines go to one mode, so a line that is read holds nothing of the other's seeds.
    Each mode needs at least as many colours as the longest line that it has to tell apart.
    """
    lengths = np.bincount(rows)[rows], np.bincount(columns)[columns]
    limits = [{0, *(4 ** np.unique(np.log2(x) // 2 + 1)).tolist()} for x in lengths]
    choices = [lengths[0] >= x for x in sorted(limits[0], reverse=True)]
    choices += [lengths[1] < x for x in sorted(limits[1])]

    def cost(chosen: np.ndarray) -> int:
        counts = [np.bincount(x).max(initial=0) for x in (rows[~chosen], columns[chosen])]
        return sum(counts) + 2 * all(counts)  # both modes together run the function twice

    return min(choices, key=cost)


def coloured(pattern: Any, mode: str) -> Colouring:
    """For a SciPy matrix in canonical CSR form. In the mode "auto", both modes may take part."""
    from scipy.sparse import coo_array

    shape, (rows, columns) = pattern.shape, pattern.tocoo().coords
    auto = mode == "auto" and pattern.nnz
    back = _by_reverse(rows, columns) if auto else np.full(len(rows), mode == "reverse")
    ahead, behind = (
        coo_array((pattern.data[x], (rows[x], columns[x])), shape) for x in (~back, back)
    )
    of_columns, of_rows = _colours(ahead), _colours(behind.T)
    start = (of_columns.max(initial=-1) + 1) * shape[0]
    places = np.where(
        back, start + of_rows[rows] * shape[1] + columns, of_columns[columns] * shape[0] + rows
    )
    return Colouring(of_columns, of_rows, places)
