"""The discrete Fourier transform: one linear primitive, whose gradient is itself the other way."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod

import numpy as np

from ..core.tensor import Tensor
from ..ir.nodes import Builder, Node
from ..ir.pairs import converted, on_host
from ..names.opcodes import OpCode
from ..ops.declaration import declare
from ..ops.elementwise.arithmetic import where
from ..ops.primitives import Shape
from ..ops.shape.views import positions
from ..runtime.threads import get_num_threads

OPPOSITE = {"backward": "forward", "ortho": "ortho", "forward": "backward"}
WORK_PER_THREAD = 2**15  # elements; fewer are not worth waking a thread for


@dataclass(frozen=True)
class _Transform:
    """Calls pocketfft. With a `length`, the signal is real, and so long on the last of the axes."""

    axes: Shape
    inverse: bool
    norm: str
    length: int | None

    def __call__(self, x: np.ndarray) -> list[np.ndarray]:
        import scipy.fft

        name = f"{'i' * self.inverse}{'r' * bool(self.length)}fftn"
        sizes = self.length and (*(x.shape[n] for n in self.axes[:-1]), self.length)
        workers = max(1, min(get_num_threads(), x.size // WORK_PER_THREAD))
        return [getattr(scipy.fft, name)(x, sizes, self.axes, self.norm, workers=workers)]


def _rule(
    x: Tensor, dy: Tensor, axes: Shape, inverse: bool, norm: str, length: int | None = None
) -> Tensor:
    def back(y: Tensor) -> Tensor:
        return transform(y, axes=axes, inverse=not inverse, norm=OPPOSITE[norm], length=length)

    if length is None:
        return back(dy)
    # Half a spectrum stands for all of it, so all but its ends count twice.
    bins = positions(length // 2 + 1, x.ndim - 1 - axes[-1])
    single, one = (bins == 0) | (2 * bins == length), np.finfo(dy.dtype).dtype.type(1)
    return back(dy) * where(single, one, 2) if inverse else back(dy * where(single, one, 0.5))


@declare(
    "fft",
    OpCode.MATH_FFT,
    primitive=True,
    rule=_rule,
    batch=lambda x, axes, **how: transform(x, axes=tuple([n + 1 for n in axes]), **how),
    complex=True,
    linear=True,
)
def transform(
    builder: Builder, x: Node, axes: Shape, inverse: bool, norm: str, length: int | None = None
) -> Node:
    """The transform along `axes`, which are distinct. See `_Transform` for `length`."""
    shape, valid = list(x.shape), set(axes) & set(range(len(x.shape)))
    if not 0 < len(valid) == len(axes) or not prod(shape[n] for n in axes) or norm not in OPPOSITE:
        raise ValueError(f"there is no transform along the axes {axes} with the norm {norm!r}")
    dtype = np.promote_types(np.result_type(x.dtype, 1.0), np.complex64)
    real = np.finfo(dtype).dtype
    given, result = dtype if x.dtype.kind == "c" else real, dtype
    if length is not None:
        before, after = (length, length // 2 + 1)[:: -1 if inverse else 1]
        if length < 1 or shape[axes[-1]] != before:
            raise ValueError(f"the last axis does not fit a signal of length {length}")
        if given == dtype and not inverse:
            raise TypeError("the signal must be real: for a complex one, use fft")
        shape[axes[-1]], (given, result) = after, (dtype, real) if inverse else (real, dtype)
    function = _Transform(tuple(axes), bool(inverse), norm, length)
    return on_host(builder, function, [converted(builder, x, given)], (tuple(shape), result))[0]
