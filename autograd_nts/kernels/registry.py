"""Which function computes an operator. A kernel takes tensors and attributes, and gives tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ..names.aliases import PTEN, split_order, with_order
from ..names.layouts import Layout

Kernel = Callable[..., Any]

BACKENDS = ("cpu", "cuda")
FLOATS = ("float16", "float32", "float64")
REALS = (*FLOATS, *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)), "bool")
DTYPES = (*REALS, "complex64", "complex128")


class Key(NamedTuple):
    """What a kernel is chosen by, beside its name."""

    backend: str
    layout: Layout
    dtype: str


class Family(NamedTuple):
    """An operator's own kernels: `build(order, layout, is_complex)` gives the one for an order."""

    name: str
    build: Callable[[int, Layout, bool], Kernel]
    layouts: tuple[Layout, ...]
    dtypes: Callable[[], tuple[str, ...]]


_families: dict[str, Family] = {}
_registered: dict[str, dict[Key, Kernel]] = {}
_overrides: dict[str, list[Kernel]] = {}

# Whatever remembers the work of kernels adds a function here that makes it forget.
on_change: list[Callable[[], None]] = []


def declare(family: Family) -> None:
    """Add the kernels of a new operator, for every backend, dtype and order of gradient."""
    _families[family.name.removesuffix("_raw")] = family


def changed() -> None:
    """Make all compiled work be done again."""
    for forget in on_change:
        forget()


def _family(name: str) -> tuple[Family, int]:
    forward, order = split_order(name, PTEN)
    family = _families.get(forward.removesuffix("_raw"))
    if family is None or with_order(family.name, order, PTEN) != name:
        raise LookupError(
            f"no kernel is named {name!r}: kernels.table() lists the pten names, "
            "and kernels.resolve() gives the one for a fluid name"
        )
    return family, order


def _keys(name: str) -> list[Key]:
    family, _ = _family(name)
    own = product(BACKENDS, family.layouts, family.dtypes())
    return sorted({*map(Key._make, own), *_registered.get(name, ())})


def lookup(name: str, key: Key) -> Kernel:
    """The kernel for the exact key, or else for all layouts. Overrides are not applied."""
    family, order = _family(name)
    for layout in (key.layout, Layout.ALL_LAYOUT):
        if kernel := _registered.get(name, {}).get(key._replace(layout=layout)):
            return kernel
        if layout in family.layouts and key.backend in BACKENDS and key.dtype in family.dtypes():
            return family.build(order, layout, key.dtype not in REALS)
    known = ", ".join(f"({', '.join(map(str, each))})" for each in _keys(name))
    raise LookupError(f"kernel {name!r} has no key ({', '.join(map(str, key))}); it has {known}")


def is_customised(name: str) -> bool:
    """Whether a user has registered or overridden a kernel of this name."""
    return name in _registered or bool(_overrides.get(name))


def any_customised() -> bool:
    """Whether a user has registered or overridden any kernel."""
    return bool(_registered) or any(_overrides.values())


def select(
    name: str, backend: str = "cpu", layout: Layout | str = Layout.ANY, dtype: DTypeLike = "float32"
) -> Kernel:
    """The kernel that the engine calls for this pten name and key."""
    kernel = lookup(name, Key(backend.lower(), Layout.parse(layout), np.dtype(dtype).name))
    for wrapper in _overrides.get(name, ()):
        kernel = partial(wrapper, kernel)
    return kernel


def register(
    name: str,
    backend: str = "cpu",
    layout: Layout | str = Layout.ANY,
    dtypes: Iterable[DTypeLike] | str = FLOATS,
) -> Callable[[Kernel], Kernel]:
    """A decorator that makes a function the kernel `name` for these keys, from now on."""
    _family(name)
    if backend.lower() not in BACKENDS:
        raise ValueError(f"unknown backend {backend!r}: choose from {', '.join(BACKENDS)}")
    listed = [dtypes] if isinstance(dtypes, (str, type, np.dtype)) else dtypes
    keys = [Key(backend.lower(), Layout.parse(layout), np.dtype(each).name) for each in listed]

    def decorate(kernel: Kernel) -> Kernel:
        _registered.setdefault(name, {}).update(dict.fromkeys(keys, kernel))
        changed()
        return kernel

    return decorate


@contextmanager
def override(name: str, wrapper: Kernel) -> Iterator[None]:
    """Within the block, call `wrapper(original, *args, **attrs)` in place of the kernel `name`."""
    _family(name)
    _overrides.setdefault(name, []).append(wrapper)
    changed()
    try:
        yield
    finally:
        _overrides[name].remove(wrapper)
        changed()


def table() -> dict[str, list[Key]]:
    """Every kernel's name and keys. Gradients are listed to third order; every order exists."""
    own = (with_order(each.name, n, PTEN) for each in _families.values() for n in range(len(PTEN)))
    return {name: _keys(name) for name in sorted({*own, *_registered})}
