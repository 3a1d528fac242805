from functools import partial

import numpy as np
import scipy.special as special

from autograd_nts.ops.network import activations

from . import integers, normal, positive, record, uniform

M, ROW, WIDE, INTS = normal(3, 4), normal(4), uniform(-9, 9, 3, 4), integers(-9, 9, 3, 4)
POSITIVE, UNIT, SHARE = positive(3, 4), uniform(-0.9, 0.9, 3, 4), uniform(0.05, 0.95, 3, 4)


def each(functions, *makers, **options):
    return [record(f.__name__, f, *makers, **options) for f in functions]


def applied_at(ufunc, x, values):
    y = x.copy()
    ufunc.at(y, [0, 2, 0], values)
    return y


def of_order(f, *parameters):
    """`f`, with the parameters in which it has no derivative fixed."""
    return record(f.__name__, lambda x: f(*parameters, x).astype(x.dtype), SHARE)


RECORDS = [
    *each((np.tan, np.arcsin, np.arccos, np.arctanh, special.erfinv), UNIT),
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
    *each((special.erfc, special.erfcx, special.ndtr, special.expit, special.log_ndtr), M),
    *each((special.gammaln, special.digamma, special.gamma, special.y0, special.y1), POSITIVE),
    *each((special.logit, special.ndtri, special.erfcinv), SHARE),
    *each((special.rgamma, special.gammasgn, special.i0, special.i1, special.j0, special.j1), M),
    *each((special.beta, special.betaln), POSITIVE, POSITIVE),
    *(of_order(f, 1.5) for f in (special.gammainc, special.gammaincc, special.iv, special.ive)),
    *(of_order(f, 1) for f in (special.jv, special.yv, special.yn)),
    of_order(special.betainc, 2.5, 0.5),
    record("xlogy", special.xlogy, M, positive(4)),
    record("softsign", activations.softsign, M, reference=lambda x: x / (1 + abs(x))),
    record("tanh_shrink", activations.tanh_shrink, M, reference=lambda x: x - np.tanh(x)),
    record("float_power", np.float_power, POSITIVE, ROW),
    *(record(f"{f.__name__}.at", partial(applied_at, f), M, M) for f in (np.add, np.multiply)),
    record("subtract.outer", np.subtract.outer, M, ROW),
    record("logaddexp.reduce", lambda x: np.logaddexp.reduce(x, 1), M),
    record("maximum.accumulate", np.maximum.accumulate, M),
]
