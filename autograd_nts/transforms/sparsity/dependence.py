"""A graph with a vertex for each element that joins others, and what each of them reaches.

An array is given by the vertices of its elements. So moving elements adds nothing to the graph, and
a sum that all elements share is one vertex, however many terms it has.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from ...ops.sparse.native import run

ZERO, OTHER, FIRST = range(3)  # an element that is 0; one that no input enters; the first input
MOST_ENTRIES = 2**27  # of a pattern
MOST_EDGES = 2**29
Vertices = np.ndarray


class TooDense(ValueError):
    """A pattern would take more memory than a sparse matrix is meant to."""


def filled(shape: Sequence[int], vertex: int) -> Vertices:
    return np.broadcast_to(np.int32(vertex), shape)


def is_active(x: Vertices) -> bool:
    return bool(x.size and x.max() > OTHER)


class Dependence:
    def __init__(self, inputs: int) -> None:
        self.size, self.edges = FIRST, 0
        self.links = [(filled([0], 0),) * 2]
        self.inputs = self.new([inputs])

    def new(self, shape: Sequence[int]) -> Vertices:
        self.size += prod(shape)
        if max(self.size, self.edges) > MOST_EDGES:
            raise TooDense(f"finding the pattern takes over {MOST_EDGES:,} steps")
        return np.arange(self.size - prod(shape), self.size, dtype=np.int32).reshape(shape)

    def link(self, targets: Vertices, sources: Vertices) -> None:
        """Let each target depend on its source too."""
        if (active := sources > OTHER).any():
            self.links.append((targets[active], sources[active]))
            self.edges += len(self.links[-1][0])

    def union(self, first: Vertices, *others: Vertices) -> Vertices:
        """Elements that depend on those of all operands, which broadcast."""
        for other in others:
            low, first = np.minimum(first, other), np.asarray(np.maximum(first, other))
            if (both := (low > OTHER) & (low != first)).any():
                new = self.new([int(np.count_nonzero(both))])
                self.link(new, first[both])
                self.link(new, low[both])
                first[both] = new
        return first

    def collected(self, shape: Sequence[int], places: np.ndarray, sources: Vertices) -> Vertices:
        """An array whose element at each flat place depends on the sources that name it."""
        places, sources = (x.ravel() for x in np.broadcast_arrays(places, sources))
        result, shared = np.zeros(prod(shape), np.int32), np.zeros(prod(shape), bool)
        np.maximum.at(result, places, sources)
        shared[places[(sources > OTHER) & (sources != result[places])]] = True
        result[shared], chosen = self.new([int(np.count_nonzero(shared))]), shared[places]
        self.link(result[places[chosen]], sources[chosen])
        return result.reshape(shape)

    def reduced(self, x: Vertices, axes: Sequence[int]) -> Vertices:
        """The axes stay, with length 1."""
        shape = [1 if axis in axes else n for axis, n in enumerate(x.shape)]
        x = x[tuple(slice(1 if n in axes and not x.strides[n] else None) for n in range(x.ndim))]
        return self.collected(shape, np.arange(prod(shape)).reshape(shape), x)

    def reached(self, outputs: Vertices) -> Any:
        """A SciPy matrix with a row for each output, and an entry for each input that enters it."""
        from scipy.sparse import csr_array

        ends = tuple(map(np.concatenate, zip(*self.links, strict=True)))
        graph = csr_array((np.ones(self.edges, bool), ends), (self.size,) * 2)
        self.links, shape = [], (outputs.size, self.inputs.size)
        starts, stops = (x.astype(np.int64) for x in (graph.indptr[:-1], graph.indptr[1:]))
        pool = np.empty(9 * graph.nnz + 2**20, np.int32)  # pages that are not used cost nothing
        pool[: graph.nnz] = graph.indices
        roots, marks = outputs.astype(np.int32).ravel(), np.zeros(self.size, np.int32)
        stack, states = np.empty(self.size, np.int32), np.zeros(self.size, np.int8)
        states[: FIRST + shape[1]] = 2
        common = len(roots), roots, starts, stops, pool, marks, stack
        run(_shorten, *common, states, starts.copy(), graph.nnz, len(pool))
        rows, room, count = np.zeros(len(roots) + 1, np.int32), graph.nnz + len(roots), -1
        while count < 0:
            columns, marks[:] = np.empty(room := min(4 * room, MOST_ENTRIES), np.int32), 0
            count = run(_collect, *common, FIRST + shape[1], room, rows, columns)
            if count < 0 and room == MOST_ENTRIES:
                raise TooDense(f"the pattern has over {MOST_ENTRIES:,} entries")
        found = csr_array((np.ones(count, bool), columns[:count] - FIRST, rows), shape)
        return found.sorted_indices()


def _shorten(
    count: int, roots: Any, starts: Any, stops: Any, pool: Any, marks: Any, stack: Any,
    states: Any, cursors: Any, used: int, room: int,
) -> int:  # fmt: skip
    """Replaces each vertex's sources by what they reach, where that is little.

    The sources of `v` are `pool[starts[v] : stops[v]]`. Its state is 0 until the walk finds it, 1
    while it is on the stack, and then 3 if it was shortened, or else 2. Without this, a parameter
    that a long loop carries along would be sought through all passes for each output.
    """
    for n in range(count):
        stack[0], depth = roots[n], 1 if states[roots[n]] == 0 else 0
        while depth:
            v = stack[depth - 1]
            states[v] = 1
            if cursors[v] < stops[v]:
                if states[pool[cursors[v]]] == 0:
                    stack[depth], depth = pool[cursors[v]], depth + 1
                cursors[v] += 1
                continue
            end, limit, depth, same = used, min(used + 256, room), depth - 1, -1
            for i in range(starts[v], stops[v]):
                short = states[pool[i]] == 3
                first, last = (starts[pool[i]], stops[pool[i]]) if short else (i, i + 1)
                for j in range(first, last):
                    if marks[pool[j]] != v and end < limit:
                        marks[pool[j]], pool[end], end = v, pool[j], end + 1
                if same < 0 or last - first > stops[same] - starts[same]:
                    same = pool[i] if short else same
            states[v] = 3 if end < limit else 2
            if end < limit and same >= 0 and stops[same] - starts[same] == end - used:
                starts[v], stops[v] = starts[same], stops[same]
            elif end < limit:
                starts[v], stops[v], used = used, end, end
    return 0


def _collect(
    count: int, roots: Any, starts: Any, stops: Any, pool: Any, marks: Any, stack: Any,
    inner: int, room: int, rows: Any, columns: Any,
) -> int:  # fmt: skip
    """Lists the inputs, the vertices below `inner`, of each root. It gives how many, or −1."""
    found = 0
    for n in range(count):
        stack[0], depth, marks[roots[n]] = roots[n], 1 if roots[n] > 1 else 0, -1 - n
        while depth:
            v, depth = stack[depth - 1], depth - 1
            if v < inner:
                if found == room:
                    return -1
                columns[found], found = v, found + 1
            for i in range(starts[v], stops[v]):
                if marks[pool[i]] != -1 - n:
                    marks[pool[i]], stack[depth], depth = -1 - n, pool[i], depth + 1
        rows[n + 1] = found
    return found
