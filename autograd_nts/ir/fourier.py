"""The discrete Fourier transform, as the function of a `Host` step. A back end may have its own."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .steps import Host, Shape, Step


@dataclass(frozen=True)
class Fourier:
    """The transform along `axes`, which have these `lengths`, times `scale`. It runs pocketfft.

    Its operand and its result are pairs unless they are real. If `half` is set, the complex one of
    the two has only the first half of the spectrum on the last of the axes.
    """

    axes: Shape
    lengths: Shape
    inverse: bool
    scale: float
    from_real: bool
    half: bool

    @property
    def to_real(self) -> bool:
        return self.half and self.inverse

    def __call__(self, x: np.ndarray, workers: int = 1) -> list[np.ndarray]:
        import scipy.fft

        z = x if self.from_real else x.view(np.promote_types(x.dtype, np.complex64))[..., 0]
        transform = getattr(scipy.fft, f"{'i' * self.inverse}{'r' * self.half}fftn")
        unscaled = "forward" if self.inverse else "backward"
        found = transform(z, self.lengths, self.axes, unscaled, workers=workers)
        found = found if self.to_real else found[..., None].view(x.dtype)
        return [found if self.scale == 1 else np.multiply(found, self.scale, out=found)]


def transform_in(step: Step) -> Fourier | None:
    return step.function if isinstance(step, Host) and isinstance(step.function, Fourier) else None


def may_overwrite(step: Step) -> bool:
    """Whether the step is a transform whose result may take the place of its operand."""
    return (how := transform_in(step)) is not None and not (how.from_real or how.half)
