import numpy as np

from . import integers, normal, positive, record, uniform

M, ROW, WIDE, INTS = normal(3, 4), normal(4), uniform(-9, 9, 3, 4), integers(-9, 9, 3, 4)
POSITIVE, UNIT = positive(3, 4), uniform(-0.9, 0.9, 3, 4)


def each(functions, *makers, **options):
    return [record(f.__name__, f, *makers, **options) for f in functions]


RECORDS = [
    *each((np.tan, np.arcsin, np.arccos, np.arctanh), UNIT),
    *each((np.arctan, np.sinh, np.cosh, np.arcsinh, np.expm1, np.exp2, np.sinc), M),
    *each((np.deg2rad, np.rad2deg, np.fabs, np.conjugate, np.nan_to_num), M),
    *each((np.log2, np.log10, np.cbrt, np.reciprocal), POSITIVE),
    record("arccosh", np.arccosh, uniform(1.2, 4, 3, 4)),
    *each((np.hypot, np.arctan2, np.logaddexp, np.logaddexp2, np.fmax, np.fmin), M, ROW),
    *each((np.copysign, np.nextafter), M, ROW),
    *each((np.remainder, np.fmod), WIDE, positive(4)),
    record("clip", np.clip, M, uniform(-1, 0, 4), uniform(0, 1, 3, 1)),
    *each((np.floor, np.ceil, np.trunc, np.rint, np.round), WIDE, differentiable=False),
    *each((np.isnan, np.isinf, np.isfinite, np.signbit, np.logical_not), M, differentiable=False),
    *each((np.floor_divide, np.heaviside, np.isclose), WIDE, ROW, differentiable=False),
    *each((np.logical_and, np.logical_or, np.logical_xor), INTS, ROW, differentiable=False),
]
