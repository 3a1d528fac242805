"""Keeps threads from changing one tensor at once, and from reading one that is half written.

A change first claims its tensors. Claims that share one are served in order, and all others run
side by side.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from threading import Lock, get_ident
from typing import Any, TypeVar

from ..runtime.system import at_fork

R = TypeVar("R")
Tensors = Collection[Any] | None  # `None` stands for all

# Oldest first, by a lock that is held while the claim lasts: its tensors, and its thread.
claims: dict[Any, tuple[Tensors, int]] = {}


def _drop_other_threads() -> None:
    for lock in [lock for lock, (_, thread) in claims.items() if thread != get_ident()]:
        del claims[lock]


at_fork(after_in_child=_drop_other_threads)


def _ahead() -> list[tuple[Any, Tensors]]:
    """The claims that come before this thread's first. Later ones may be waiting for it."""
    own, found = get_ident(), []
    for lock, (tensors, thread) in claims.copy().items():
        if thread == own:
            break
        found.append((lock, tensors))
    return found


def exclusively(tensors: Tensors, function: Callable[..., R], *args: Any) -> R:
    """`function(*args)`, while no other thread changes these tensors or their gradients."""
    with (own := Lock()):
        claims[own] = tensors, get_ident()  # Ctrl-C strikes only at calls and in loops
        try:
            if len(claims) > 1:
                _await_turn(tensors)
            return function(*args)
        finally:
            del claims[own]


def _await_turn(tensors: Tensors) -> None:
    for lock, theirs in _ahead():
        if tensors is None or theirs is None or {*map(id, tensors)} & {*map(id, theirs)}:
            with lock:
                pass


def between_changes(function: Callable[..., R], *args: Any) -> R:
    """`function(*args)`, while no other thread changes any tensor.

    The values that it takes belong to one moment, and stay as they are afterwards.
    """
    return exclusively(None, function, *args)


def await_writers(arrays: Iterable[Any]) -> None:
    """Let other threads finish writing to this memory. While it is held, none will begin."""
    for lock, tensors in _ahead():
        holders: Any = (
            x for tensor in tensors or () for x in (tensor, getattr(tensor, "_grad", None))
        )
        if not {id(x._value.data) for x in holders if hasattr(x, "_value")}.isdisjoint(
            map(id, arrays)
        ):
            with lock:
                pass
