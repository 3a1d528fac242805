"""Real operands and results, with complex numbers in between."""

import numpy as np

from . import normal, record

M = normal(3, 4)


def through(f):
    def on_parts(x, y):
        z = f(x + 1j * y)
        return z.real, z.imag

    return on_parts


RECORDS = [
    record("complex", through(lambda z: z * z.conj()[::-1]), M, M),
    record("angle", lambda x, y: np.angle(x + 1j * y), M, M),
    record("fft", through(lambda z: np.fft.fft(z, 5, 0)), M, M),
    record("rfft", lambda x: np.fft.irfft2(np.fft.rfft2(x, norm="ortho") * 1j, (2, 5)), M),
]
