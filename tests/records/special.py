"""SciPy's special functions, in all their operands. Their slopes are long, so they are sampled."""

import scipy.special as special
import scipy.stats

import autograd_nts as nts

from ..sweeps import sampled
from . import normal, positive, record, uniform
from .maths import each

X, ROW, SIZE, SHAPE = normal(2, 3), normal(3), positive(2, 3), positive(3)
SHARE, EXPONENT = uniform(0.05, 0.95, 2, 3), uniform(-0.3, 0.3, 3)


def named(names, *makers):
    return each([getattr(special, name) for name in names.split()], *makers)


def of_count(f):
    return record(f.__name__, lambda x: f(2, x).astype(x.dtype), SIZE)


def ours(name, *makers, reference=None):
    function = getattr(nts.scipy.special, name)
    return record(name, function, *makers, reference=reference or getattr(special, name))


CHEAP = [
    *named("log_expit erfi dawsn i0e i1e exprel exp10 cosm1 wrightomega", X),
    *named("entr loggamma k0 k1 k0e k1e expi exp1 ellipkm1", SIZE),
    *named("ellipk ellipe", SHARE),
    *named("xlog1py rel_entr kl_div poch binom", SIZE, SHAPE),
    *named("huber pseudo_huber owens_t", SIZE, ROW),
    *named("boxcox boxcox1p inv_boxcox inv_boxcox1p", SIZE, EXPONENT),
    *named("ndtri_exp", uniform(-9, -0.1, 2, 3)),
    *map(of_count, (special.kn, special.expn, special.pdtr, special.pdtrc)),
    ours("lambertw", SIZE, reference=lambda x: special.lambertw(x).real.astype(x.dtype)),
    ours("zeta", uniform(1.5, 4, 2, 3), SHAPE),
    record("riemann_zeta", nts.scipy.special.zeta, uniform(-3, 0.5, 3), reference=special.zeta),
]
IN_PARAMETERS = [
    *named("gammainc gammaincc chdtr chdtrc jv yv iv ive kv kve", SHAPE, SIZE),
    *named("gammaincinv gammainccinv chdtri", uniform(1, 3, 3), SHARE),
    *named("betainc betaincc betaincinv betainccinv fdtr fdtrc", *[uniform(1, 3, 3)] * 2, SHARE),
    *named("stdtr", SHAPE, X),
    *named("stdtrit", uniform(2, 5, 3), SHARE),
]
for case in IN_PARAMETERS:
    case.name += " with parameters"
RECORDS = [
    *sampled(CHEAP, 12),
    *sampled(IN_PARAMETERS, len(IN_PARAMETERS)),
    record(
        "distribution", nts.scipy.stats.norm.logpdf, X, ROW, SIZE, reference=scipy.stats.norm.logpdf
    ),
]
