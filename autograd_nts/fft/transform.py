"""The discrete Fourier transform: one linear primitive, whose gradient is itself the other way."""

from __future__ import annotations

from math import prod

import numpy as np

from ..core.tensor import Tensor
from ..ir.fourier import Fourier
from ..ir.nodes import Builder, Node
from ..ir.pairs import as_complex, as_real, converted
from ..names.opcodes import OpCode
from ..ops.declaration import declare
from ..ops.elementwise.arithmetic import where
from ..ops.primitives import Shape
from ..ops.shape.views import positions

OPPOSITE = {"backward": "forward", "ortho": "ortho", "forward": "backward"}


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
    """The transform along `axes`. With a `length`, the signal is real, and so long on the last."""
    shape, valid = list(x.shape), set(axes) & set(range(len(x.shape)))
    if not 0 < len(valid) == len(axes) or not prod(shape[n] for n in axes) or norm not in OPPOSITE:
        raise ValueError(f"there is no transform along the axes {axes} with the norm {norm!r}")
    dtype = np.promote_types(np.result_type(x.dtype, 1.0), np.complex64)
    real = np.finfo(dtype).dtype
    from_real, lengths = x.dtype.kind != "c", [shape[n] for n in axes]
    if length is not None:
        before, after = (length, length // 2 + 1)[:: -1 if inverse else 1]
        if length < 1 or shape[axes[-1]] != before:
            raise ValueError(f"the last axis does not fit a signal of length {length}")
        if not (from_real or inverse):
            raise TypeError("the signal must be real: for a complex one, use fft")
        shape[axes[-1]], lengths[-1], from_real = after, length, not inverse
    power = 0.5 if norm == "ortho" else (norm == "backward") == bool(inverse)
    scale = float(prod(lengths)) ** -power
    how = Fourier(tuple(axes), tuple(lengths), bool(inverse), scale, from_real, length is not None)
    operand = as_real(converted(builder, x, real if from_real else dtype))
    (result,) = builder.host(how, [operand], ((*shape, *[2] * (not how.to_real)), real))
    return result if how.to_real else as_complex(result)
