"""A large carry, of which each pass reads and writes a few elements, for all passes at once.

Only those elements are held. So filling an array in a loop takes linear time to follow.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

import numpy as np

from ...ir.steps import Access, Shape, dense_strides
from ...ir.windows import Window
from .dependence import OTHER, ZERO, Dependence, Vertices, filled
from .following import COPYING, Array

_WRITING = ("scatter_rows", "update")


class TooLarge(Exception):
    """The passes of a loop cannot be followed at once."""


class Carry:
    """What the carry is at the start of each pass. A place counts on through the passes."""

    def __init__(self, graph: Dependence, first: Vertices, active: bool) -> None:
        self.graph, self.first, self.active = graph, first, active
        self.readings = [(np.zeros(0, np.int64), filled([0], ZERO))]

    def read(self, places: np.ndarray) -> Vertices:
        if not self.active:
            return filled(places.shape, OTHER)
        self.readings.append((places, self.graph.new(places.shape)))
        return self.readings[-1][1]

    def closed(self, result: Patched, reverse: bool) -> Vertices:
        """Links each reading to the last write before it. Gives the carry after all passes."""
        count, size = result.shape[0], self.first.size
        places, readers = map(np.concatenate, zip(*self.readings, strict=True))

        def keys(places: np.ndarray) -> np.ndarray:
            turns, elements = np.divmod(places, size)
            return elements * (count + 1) + (count - turns if reverse else turns + 1)

        firsts = np.arange(size) * (count + 1)
        order = np.argsort(writes := np.concatenate([firsts, keys(result.places)]))
        written = np.concatenate([self.first.ravel(), result.vertices])[order]
        self.graph.link(readers, written[np.searchsorted(writes[order], keys(places)) - 1])
        lasts = np.searchsorted(writes[order], firsts + count + 1) - 1
        return written[lasts].reshape(self.first.shape)


@dataclass
class Patched:
    """A carry, or zeros, with other `vertices` at the sorted flat `places`."""

    shape: Shape
    carry: Any = None
    places: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    vertices: Vertices = field(default_factory=lambda: filled([0], ZERO))

    def read(self, places: np.ndarray) -> Vertices:
        found, own = np.zeros(places.shape, np.int32), np.isin(places, self.places)
        found[own] = self.vertices[np.searchsorted(self.places, places[own])]
        if self.carry:
            found[~own] = self.carry.read(places[~own])
        return found


def _patched(x: Array | Patched) -> Patched:
    if isinstance(x, Patched):
        return x
    if not x.known or any(x.values.strides) or x.values.flat[0] != 0:
        raise TooLarge
    return Patched(x.values.shape)


def _places(x: Patched, name: str, index: Any, attrs: Mapping[str, Any], limit: float) -> Any:
    """The flat places that an operator reads or writes."""
    if name in ("view", "update"):
        window = Window.of(attrs["shape"], attrs["starts"], attrs["moves"])
        _, start, steps = window.apply(Access(None, 0, dense_strides(x.shape)))  # type: ignore[arg-type]
        shape, first = window.shape, np.array(start)
    elif type(index) is Array and index.known:
        shape, steps = x.shape[1:], dense_strides(x.shape[1:])
        first = index.values.astype(np.int64) * prod(shape)
    else:
        raise TooLarge
    if first.size * prod(shape) > limit:
        raise TooLarge
    for length, step in zip(shape, steps, strict=True):
        first = first[..., None] + np.arange(length) * step
    return first


def _written(graph: Dependence, x: Patched, places: Any, values: Any, add: bool) -> Patched:
    if type(values) is not Array:
        raise TooLarge
    union, turns = np.unique(np.append(x.places, places), return_inverse=True)
    vertices = np.zeros(len(union), np.int32)
    vertices[turns] = np.append(x.vertices, values.vertices)
    if add:
        terms = graph.collected(union.shape, turns[len(x.places) :], values.vertices.ravel())
        vertices = graph.union(x.read(union), terms)
    return replace(x, places=union, vertices=vertices)


def patched_result(
    graph: Dependence, name: str, operands: Sequence[Any], attrs: Any, shape: Shape, limit: float
) -> Array | Patched:
    """The result of a primitive, which has this `shape`. Most raise `TooLarge`."""
    if name in COPYING or name == "regroup":
        return replace(_patched(operands[0]), shape=shape)
    if name in ("view", "gather_rows", *_WRITING):
        x = _patched(operands[0])
        if attrs.get("shape") == x.shape == shape and name == "view" and _keeps_order(x, attrs):
            return x
        places = _places(x, name, operands[1:2] and operands[1], attrs, limit)
        if name in _WRITING:
            return _written(graph, x, places, operands[-1], attrs["add"])
        return Array(x.read(places))
    if name not in ("elementwise_add", "elementwise_sub", "where"):
        raise TooLarge
    x, y = map(_patched, operands[-2:])
    if not x.shape == y.shape == shape or (x.carry and y.carry and x.carry is not y.carry):
        raise TooLarge
    places = np.union1d(x.places, y.places)
    if name != "where":
        return Patched(
            shape, x.carry or y.carry, places, graph.union(x.read(places), y.read(places))
        )
    if type(condition := operands[0]) is not Array or condition.active or x.carry is not y.carry:
        raise TooLarge
    if not condition.known:
        return Patched(shape, x.carry, places, graph.union(x.read(places), y.read(places)))
    chosen = np.broadcast_to(condition.values, shape)[np.unravel_index(places, shape)]
    return Patched(shape, x.carry, places, np.where(chosen, x.read(places), y.read(places)))


def _keeps_order(x: Patched, window: Any) -> bool:
    return Window.of(**window) == Window.broadcasting(x.shape, x.shape)
