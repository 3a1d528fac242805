"""The transforms with NumPy's arguments, and their frequencies."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..core.tensor import Tensor, as_tensor
from ..ops.arguments import ArrayLike, Axes, axis_of, integers
from ..ops.complex.parts import conjugated
from ..ops.creation import asarray
from ..ops.publishing import public
from ..ops.shape.rearrange import pad, roll
from .transform import OPPOSITE, transform

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifft2", "ifftn", "ifftshift",
    "ihfft", "irfft", "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip

Sizes = Sequence[int | None] | None
Norm = str | None


def _norm(norm: Norm) -> str:
    if norm is not None and norm not in OPPOSITE:
        raise ValueError(f"norm must be 'backward', 'ortho' or 'forward', not {norm!r}")
    return norm or "backward"


def _resized(x: Tensor, axis: int, length: int) -> Tensor:
    """`x`, cut or filled with zeros at its end."""
    if length < x.shape[axis]:
        return x[(slice(None),) * axis + (slice(length),)]
    return pad(x, {axis: (0, length - x.shape[axis])}) if length > x.shape[axis] else x


def _along(
    x: ArrayLike, s: Sizes, axes: Axes, norm: Norm, inverse: bool = False, real: bool = False
) -> Tensor:
    x, norm = as_tensor(x), _norm(norm)
    if axes is None:
        axes = range(-(x.ndim if s is None else len(s)), 0)
    axes = [axis_of(n, x.ndim) for n in integers(axes)]
    given = [None] * len(axes) if s is None else [*s]
    if len(given) != len(axes):
        raise ValueError(f"s={s} and the axes {tuple(axes)} differ in length")
    if not axes:
        if real:
            raise ValueError("a real transform needs an axis")
        return x
    sizes = [x.shape[n] if m is None else integers(m)[0] for n, m in zip(axes, given, strict=True)]
    if real and inverse and given[-1] is None:
        sizes[-1] = 2 * (sizes[-1] - 1)
    if min(sizes) < 1:
        raise ValueError(f"a transform needs at least 1 point, not {min(sizes)}")
    if len(set(axes)) < len(axes):  # NumPy then makes one transform after another
        steps = [*zip(axes, sizes, [*[False] * (len(axes) - 1), real], strict=True)]
        for axis, size, is_real in steps if real and inverse else steps[::-1]:
            x = _along(x, [size], axis, norm, inverse, is_real)
        return x
    for axis, size in zip(axes, sizes, strict=True):
        x = _resized(x, axis, size // 2 + 1 if real and inverse and axis == axes[-1] else size)
    length = {"length": sizes[-1]} if real else {}
    return transform(x, axes=tuple(axes), inverse=inverse, norm=norm, **length)


def _sizes(s: Sizes) -> Sizes:
    """In the transforms along several axes, −1 means the whole axis."""
    return None if s is None else [None if size == -1 else size for size in s]


@public
def fft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: Norm = None) -> Tensor:
    """The discrete Fourier transform along `axis`, of `a` cut or padded to length `n`."""
    return _along(a, [n], axis, norm)


@public
def ifft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: Norm = None) -> Tensor:
    """The inverse of `fft`."""
    return _along(a, [n], axis, norm, inverse=True)


@public
def rfft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: Norm = None) -> Tensor:
    """`fft` of a real signal, without the negative frequencies."""
    return _along(a, [n], axis, norm, real=True)


@public
def irfft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: Norm = None) -> Tensor:
    """The inverse of `rfft`: a real signal of length `n`, which by default is even."""
    return _along(a, [n], axis, norm, inverse=True, real=True)


@public
def hfft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: Norm = None) -> Tensor:
    """The real spectrum, of length `n`, of the Hermitian signal whose first half is `a`."""
    return irfft(conjugated(a), n, axis, OPPOSITE[_norm(norm)])


@public
def ihfft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: Norm = None) -> Tensor:
    """The inverse of `hfft`."""
    return conjugated(rfft(a, n, axis, OPPOSITE[_norm(norm)]))


@public
def fftn(a: ArrayLike, s: Sizes = None, axes: Axes = None, norm: Norm = None) -> Tensor:
    """`fft` along each of `axes`, by default all, with the lengths `s`."""
    return _along(a, _sizes(s), axes, norm)


@public
def ifftn(a: ArrayLike, s: Sizes = None, axes: Axes = None, norm: Norm = None) -> Tensor:
    """The inverse of `fftn`."""
    return _along(a, _sizes(s), axes, norm, inverse=True)


@public
def rfftn(a: ArrayLike, s: Sizes = None, axes: Axes = None, norm: Norm = None) -> Tensor:
    """`fftn` of a real signal, without the negative frequencies of the last of `axes`."""
    return _along(a, _sizes(s), axes, norm, real=True)


@public
def irfftn(a: ArrayLike, s: Sizes = None, axes: Axes = None, norm: Norm = None) -> Tensor:
    """The inverse of `rfftn`."""
    if s is not None and len(s) and s[-1] == -1:  # the signal is as long as the spectrum
        s = [*s[:-1], as_tensor(a).shape[-1 if axes is None else integers(axes)[-1]]]
    return _along(a, _sizes(s), axes, norm, inverse=True, real=True)


@public
def fft2(a: ArrayLike, s: Sizes = None, axes: Axes = (-2, -1), norm: Norm = None) -> Tensor:
    """`fftn`, by default along the last two axes."""
    return fftn(a, s, axes, norm)


@public
def ifft2(a: ArrayLike, s: Sizes = None, axes: Axes = (-2, -1), norm: Norm = None) -> Tensor:
    """The inverse of `fft2`."""
    return ifftn(a, s, axes, norm)


@public
def rfft2(a: ArrayLike, s: Sizes = None, axes: Axes = (-2, -1), norm: Norm = None) -> Tensor:
    """`rfftn`, by default along the last two axes."""
    return rfftn(a, s, axes, norm)


@public
def irfft2(a: ArrayLike, s: Sizes = None, axes: Axes = (-2, -1), norm: Norm = None) -> Tensor:
    """The inverse of `rfft2`."""
    return irfftn(a, s, axes, norm)


def _shifted(x: Tensor, axes: Axes, sign: int) -> Tensor:
    listed = [axis_of(n, x.ndim) for n in (range(x.ndim) if axes is None else integers(axes))]
    return roll(x, [sign * (x.shape[n] // 2) for n in listed], listed) if listed else x.copy()


@public
def fftshift(x: ArrayLike, axes: Axes = None) -> Tensor:
    """A spectrum with the frequency 0 in the middle of `axes`, by default of all."""
    return _shifted(as_tensor(x), axes, 1)


@public
def ifftshift(x: ArrayLike, axes: Axes = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _shifted(as_tensor(x), axes, -1)


@public
def fftfreq(n: int, d: ArrayLike = 1.0, device: str | None = None) -> Tensor:
    """The frequency at each place of `fft`'s result, for `n` samples that lie `d` apart."""
    return asarray(np.fft.fftfreq(n), device=device) / d


@public
def rfftfreq(n: int, d: ArrayLike = 1.0, device: str | None = None) -> Tensor:
    """The same for `rfft`."""
    return asarray(np.fft.rfftfreq(n), device=device) / d
