"""All that is known about an array apart from its elements."""

from __future__ import annotations

from collections.abc import Iterable
from math import prod
from typing import Any, final

import numpy as np
from numpy.typing import DTypeLike

from ..kernels.registry import DTYPES
from ..names.layouts import Layout
from .steps import Shape
from .weak import WeakTable

MOST_AXES = 64
CHANNEL_BLOCK = 8  # of the MKLDNN layout
_SUPPORTED = frozenset(map(np.dtype, DTYPES))
_specs: WeakTable[Spec] = WeakTable()


def supported(dtype: DTypeLike) -> np.dtype:
    """The dtype in native byte order, or an error that names it."""
    native = np.dtype(dtype).newbyteorder("=")
    if native not in _SUPPORTED:
        raise TypeError(
            f"dtype {native} is not supported: use a float, an integer, bool or complex"
        )
    return np.dtype(native.name)


@final
class Spec:
    """Equal specs are one object, so they compare and hash by identity.

    A `weak` spec is a Python scalar's: it never widens another operand. A `hollow` one belongs to
    an operand whose elements were not saved because no gradient needs them; it reads as zeros.
    A `floating` one, real or `complex`, can have a derivative.
    """

    __slots__ = (
        *("__weakref__", "_hollow_twin", "device", "dtype", "floating", "hollow", "layout"),
        *("complex", "shape", "size", "storage", "weak"),
    )
    shape: Shape
    dtype: np.dtype
    layout: Layout
    device: str
    weak: bool
    hollow: bool
    size: int
    floating: bool
    complex: bool
    storage: Shape  # the shape of the memory
    _hollow_twin: Spec | None

    def __new__(
        cls,
        shape: Shape,
        dtype: np.dtype,
        layout: Layout = Layout.ANY,
        device: str = "cpu",
        weak: bool = False,
        hollow: bool = False,
    ) -> Spec:
        key = (shape, dtype, layout, device, weak, hollow)
        self = known() if (known := _specs.get(key)) else None
        if self is None:
            self = object.__new__(cls)
            self.shape, self.dtype = tuple(map(int, shape)), supported(dtype)
            self.layout, self.device, self.weak, self.hollow = key[2:]
            self.size, self.complex = prod(self.shape), self.dtype.kind == "c"
            self.floating = self.complex or self.dtype.kind == "f"
            self.storage, self._hollow_twin = self.shape, None
            if len(shape) > MOST_AXES:
                raise ValueError(f"a tensor has at most {MOST_AXES} axes, not {len(shape)}")
            if self.size >= 2**56:
                raise MemoryError(f"a tensor of shape {self.shape} is larger than any memory")
            if layout is Layout.MKLDNN:
                if self.complex:
                    raise TypeError(f"the layout {layout} holds no complex numbers")
                images, channels, *pixels = self.shape
                self.storage = (images, -(-channels // CHANNEL_BLOCK), *pixels, CHANNEL_BLOCK)
            self = _specs.keep(key, self)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Spec, (self.shape, self.dtype, self.layout, self.device, self.weak, self.hollow)

    def replace(self, **changes: Any) -> Spec:
        """A spec that differs in `changes`. It is neither weak nor hollow unless they say so."""
        own = {name: getattr(self, name) for name in ("shape", "dtype", "layout", "device")}
        return Spec(**{**own, **changes})

    @property
    def as_real(self) -> Spec:
        """The same memory as the back ends see it: a complex number is a last axis of length 2."""
        if not self.complex:
            return self
        part = np.finfo(self.dtype).dtype
        return Spec((*self.shape, 2), part, device=self.device, hollow=self.hollow)

    def hollowed(self) -> Spec:
        if self._hollow_twin is None and not self.hollow:
            self._hollow_twin = self.replace(weak=self.weak, hollow=True)
        return self._hollow_twin or self

    def __repr__(self) -> str:
        return f"{self.dtype}[{','.join(map(str, self.shape))}]"


def any_complex(specs: Iterable[Spec | None]) -> bool:
    for spec in specs:  # noqa: SIM110  (every operator asks, and a generator takes thrice as long)
        if spec and spec.complex:
            return True
    return False


def common_device(specs: Iterable[Spec | None]) -> str:
    """Where an operator on these operands runs."""
    return next((spec.device for spec in specs if spec and spec.device != "cpu"), "cpu")
