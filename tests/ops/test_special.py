"""SciPy's ufuncs on tensors, against mpmath at every size."""

import mpmath as mp
import pytest
import scipy.special

from autograd_nts.scipy import special

from ..accuracy import POSITIVE, REAL, Case, among, between, either, faults, shares, signed, sizes
from ..sweeps import EVERYTHING
from .test_accuracy import normal_cdf, softplus


def erfcx(x):
    return mp.hyperu(0.5, 0.5, x * x) / mp.sqrt(mp.pi) if x > 99 else mp.exp(x * x) * mp.erfc(x)


def log_ndtr(x):
    if x > 0:
        return mp.log1p(-normal_cdf(-x))
    return mp.log(erfcx(-x / mp.sqrt(2)) / 2) - x * x / 2


def dawsn(x):
    return x * mp.hyp1f1(1, 1.5, -x * x)


def inverse(f, guess, slope):
    """Newton's method for the last argument of `f`, from SciPy's answer."""

    def solve(*args):
        x = mp.mpf(guess(*map(float, args)))
        for _ in range(int(mp.log(mp.mp.prec, 2)) - 2):
            x -= (f(*args[:-1], x) - args[-1]) / slope(*args[:-1], x)
        return x

    return solve


def normal_shares(random, info, count):
    """SciPy's own values lose digits at subnormal numbers."""
    return shares(random, info, count).clip(info.tiny)


def erf_slope(x):
    return 2 / mp.sqrt(mp.pi) * mp.exp(-x * x)


def upper_gamma(a, x):
    if x > a + 1:
        return mp.exp(a * mp.log(x) - x - mp.loggamma(a)) * fraction(
            lambda n: (-n * (n - a) if n else 1, x + 2 * n + 1 - a)
        )
    with mp.extraprec(max(0, -mp.mag(a))):
        return 1 - lower_gamma(a, x)


def lower_gamma(a, x):
    if x > a + 1:
        return 1 - upper_gamma(a, x)
    return mp.exp(a * mp.log(x) - x - mp.loggamma(a + 1)) * mp.hyp1f1(1, a + 1, x, maxterms=10**6)


def fraction(terms):
    """a₀ / (b₀ + a₁ / (b₁ + ...)), with ever more terms until they change nothing."""
    count, last = 16, None
    while True:
        with mp.extraprec(30):
            total = 0
            for n in reversed(range(count)):
                a, b = terms(n)
                total = a / (b + total)
        if last is not None and abs(total - last) <= mp.eps * abs(total):
            return total
        count, last = 2 * count, total


def gamma_density(a, x):
    return mp.exp((a - 1) * mp.log(x) - x - mp.loggamma(a))


def lower_beta(a, b, x, y=None):
    y = mp.fsub(1, x, exact=True) if y is None else y
    if x * (b + 1) > y * (a + 1):
        with mp.extraprec(max(0, -mp.mag(b))):
            return 1 - lower_beta(b, a, y, x)

    def terms(n):
        m = n // 2
        top = -(a + m) * (a + b + m) if n % 2 else m * (b - m)
        return top * x / ((a + n - 1) * (a + n)) if n else 1, 1

    with mp.extraprec(30):
        return x**a * y**b / (a * mp.beta(a, b)) * fraction(terms)


def beta_density(a, b, x):
    return x ** (a - 1) * (1 - x) ** (b - 1) / mp.beta(a, b)


def upper_beta(a, b, x):
    return lower_beta(b, a, mp.fsub(1, x, exact=True), x)


def expn(n, x):
    if n < 2:
        return mp.e1(x) if n else mp.exp(-x) / x
    with mp.extraprec(10):
        return (mp.exp(-x) - x * expn(n - 1, x)) / (n - 1)


def owens_t(h, a):
    return mp.quad(lambda x: mp.exp(-h * h * (1 + x * x) / 2) / (1 + x * x), [0, a]) / (2 * mp.pi)


def stdtr(df, t):
    tail = lower_beta(df / 2, mp.mpf(0.5), df / (df + t * t), t * t / (df + t * t)) / 2
    return tail if t < 0 else 1 - tail


def student_density(df, t):
    return (1 + t * t / df) ** (-(df + 1) / 2) / mp.sqrt(df) / mp.beta(df / 2, 0.5)


def boxcox(logarithm, p):
    return mp.expm1(p * logarithm) / p


def scaled(f, sign):
    return lambda v, x: f(v, x) * mp.exp(sign * abs(x))


def of_order(f, v):
    return lambda x: f(v, x)


SMALL, SHAPE = signed(sizes(0, 30)), either(sizes(1e-4, 1e3), sizes(0.1, 10), among(1, 2, 3))
GAMMAS, EVEN = either(sizes(1e-30), between(-30, 0)), either(sizes(1e-2, 1e9), between(-9, 0))
SOME, CHANCE = sizes(1e-30, 1e4), either(between(0, 1), sizes(1e-12, 1))
ORDER, RADIUS = either(between(-4, 4), sizes(1e-3, 60), among(1, 2)), sizes(1e-12, 500)
EXPONENT, SLOW = signed(sizes(1e-12, 3)), {"points": 48, "orders": 2}
COUNT, FEW = among(1, 2, 3, 9), {"points": 16, "orders": 2}
gammainccinv = inverse(upper_gamma, scipy.special.gammainccinv, lambda a, x: -gamma_density(a, x))
ROWS = {
    "erf": (lambda x: mp.erf(max(-99, min(x, 99))), [REAL]),
    "erfc": (lambda x: mp.erfc(max(-99, min(x, 99))), [REAL]),
    "ndtr": (normal_cdf, [REAL]),
    "logit": (lambda x: mp.log(x / (1 - x)), [shares]),
    "log_expit": (lambda x: -softplus(-x), [REAL]),
    "xlogy": (lambda x, y: x * mp.log(y), [REAL, POSITIVE]),
    "xlog1py": (lambda x, y: x * mp.log1p(y), [REAL, either(POSITIVE, signed(shares))]),
    "entr": (lambda x: -x * mp.log(x), [POSITIVE]),
    "rel_entr": (lambda x, y: x * mp.log(x / y), [POSITIVE, POSITIVE]),
    "kl_div": (lambda x, y: x * mp.log(x / y) - x + y, [POSITIVE, POSITIVE]),
    "huber": (lambda d, r: min(d, abs(r)) * (abs(r) - min(d, abs(r)) / 2), [POSITIVE, REAL]),
    "pseudo_huber": (lambda d, r: d * r * r / (mp.hypot(d, r) + d), [SOME, signed(SOME)], SLOW),
    "gammaln": (lambda x: mp.re(mp.loggamma(x)), [GAMMAS], {"ulps": 64}),
    "digamma": (mp.digamma, [GAMMAS], {"ulps": 64, "points": 100}),
    "erfcx": (erfcx, [either(POSITIVE, SMALL)], {"digits": 12}),
    "log_ndtr": (log_ndtr, [REAL], {"digits": 12}),
    "dawsn": (dawsn, [either(REAL, between(0, 10))], {"digits": 9}),
    "erfi": (mp.erfi, [SMALL]),
    "erfinv": (inverse(mp.erf, scipy.special.erfinv, erf_slope), [signed(shares)]),
    "erfcinv": (
        inverse(mp.erfc, scipy.special.erfcinv, lambda x: -erf_slope(x)),
        [normal_shares],
        {"digits": 12},
    ),
    "ndtri": (inverse(mp.ncdf, scipy.special.ndtri, mp.npdf), [shares], {"digits": 12}),
    "ndtri_exp": (
        inverse(log_ndtr, scipy.special.ndtri_exp, lambda x: mp.npdf(x) / mp.exp(log_ndtr(x))),
        [lambda *args: -sizes(1e-30, 1e30)(*args)],
        {"digits": 11, "points": 60},
    ),
    "owens_t": (owens_t, [between(-6, 6), between(-3, 3)], {"digits": 12, **FEW}),
    "loggamma": (mp.loggamma, [sizes(1e-30)], {"ulps": 64, "points": 100}),
    "gamma": (mp.gamma, [GAMMAS], {"digits": 13}),
    "rgamma": (mp.rgamma, [either(GAMMAS, among(-1, -2, -7))], {"digits": 13}),
    "beta": (mp.beta, [EVEN, EVEN], {"digits": 9, "points": 100}),
    "betaln": (lambda a, b: mp.log(abs(mp.beta(a, b))), [EVEN, EVEN], {"digits": 9, "points": 100}),
    "binom": (mp.binomial, [EVEN, either(between(-3, 9), among(1, 2, 5))], {"digits": 9, **SLOW}),
    "poch": (mp.rf, [EVEN, either(between(-3, 9), among(1, 2, 5))], {"digits": 9, **SLOW}),
    "gammainc": (lower_gamma, [SHAPE, either(SOME, SHAPE)], {"digits": 10, "points": 100}),
    "gammaincc": (upper_gamma, [SHAPE, either(SOME, SHAPE)], {"digits": 10, **SLOW}),
    "chdtr": (lambda n, x: lower_gamma(n / 2, x / 2), [SHAPE, SHAPE], {"digits": 10, **SLOW}),
    "chdtrc": (lambda n, x: upper_gamma(n / 2, x / 2), [SHAPE, SHAPE], {"digits": 10, **SLOW}),
    "pdtr": (lambda k, x: upper_gamma(mp.floor(k) + 1, x), [COUNT, SOME], {"digits": 12, **SLOW}),
    "pdtrc": (lambda k, x: lower_gamma(mp.floor(k) + 1, x), [COUNT, SOME], {"digits": 12, **SLOW}),
    "gammainccinv": (gammainccinv, [sizes(0.1, 100), CHANCE], {"digits": 11, **SLOW}),
    "chdtri": (
        lambda n, q: 2 * gammainccinv(n / 2, q),
        [sizes(0.2, 100), CHANCE],
        {"digits": 11, **FEW},
    ),
    "gammaincinv": (
        inverse(lower_gamma, scipy.special.gammaincinv, gamma_density),
        [sizes(0.1, 100), CHANCE],
        {"digits": 11, **SLOW},
    ),
    "betainc": (lower_beta, [SHAPE, SHAPE, either(CHANCE, normal_shares)], {"digits": 11, **SLOW}),
    "betaincc": (upper_beta, [SHAPE, SHAPE, either(CHANCE, normal_shares)], {"digits": 11, **SLOW}),
    "betainccinv": (
        inverse(upper_beta, scipy.special.betainccinv, lambda *args: -beta_density(*args)),
        [sizes(0.5, 30), sizes(2, 30), CHANCE],
        {"digits": 10, **FEW},
    ),
    "betaincinv": (
        inverse(lower_beta, scipy.special.betaincinv, beta_density),
        [sizes(0.3, 30), sizes(0.5, 30), CHANCE],
        {"digits": 10, **FEW},
    ),
    "stdtr": (stdtr, [sizes(0.01, 1e3), signed(sizes(1e-30, 1e30))], {"digits": 10, **SLOW}),
    "stdtrit": (
        inverse(stdtr, scipy.special.stdtrit, student_density),
        [sizes(0.5, 100), CHANCE],
        {"digits": 10, **FEW},
    ),
    "fdtr": (
        lambda m, n, x: lower_beta(m / 2, n / 2, m * x / (m * x + n), n / (m * x + n)),
        [sizes(0.1, 100), sizes(0.1, 100), sizes(1e-9, 1e9)],
        {"digits": 10, **SLOW},
    ),
    "fdtrc": (
        lambda m, n, x: lower_beta(n / 2, m / 2, n / (m * x + n), m * x / (m * x + n)),
        [sizes(0.1, 100), sizes(0.1, 100), sizes(1e-9, 1e9)],
        {"digits": 10, **SLOW},
    ),
    **{
        name: (lambda n, x, f=f: f(int(n), x), [COUNT, sizes(1e-9, 20)], {"digits": 11, **FEW})
        for name, f in (("yn", mp.bessely), ("kn", mp.besselk), ("expn", expn))
    },
    **{
        name: (f, [ORDER, RADIUS], {"digits": 9, **SLOW})
        for name, f in {
            **{"jv": mp.besselj, "yv": mp.bessely, "iv": mp.besseli},
            "ive": scaled(mp.besseli, -1),
        }.items()
    },
    "kv": (mp.besselk, [ORDER, either(RADIUS, sizes(1e-60, 1))], {"digits": 12, **SLOW}),
    "kve": (scaled(mp.besselk, 1), [ORDER, sizes(1e-12, 1e8)], {"digits": 12, **SLOW}),
    **{
        f"{kind}{v}{e}": (of_order(f, v), [domain], {"digits": 9 if e else 13, "points": 32})
        for kind, e, f, domain in (
            ("j", "", mp.besselj, signed(sizes(1e-300, 1e6))),  # below, SciPy's `jv` is 0
            ("y", "", mp.bessely, sizes(0, 1e6)),
            ("i", "", mp.besseli, signed(sizes(1e-150, 600))),
            ("k", "", mp.besselk, sizes(0, 1e3)),
            ("i", "e", scaled(mp.besseli, -1), REAL),
            ("k", "e", scaled(mp.besselk, 1), sizes(1e-300)),
        )
        for v in (0, 1)
    },
    "expi": (mp.ei, [signed(sizes(0, 1e3))], {"digits": 13, "points": 100}),
    "exp1": (mp.e1, [sizes(0, 1e3)], {"digits": 13, "points": 100}),
    "exprel": (lambda x: mp.expm1(x) / x, [REAL], {"digits": 13}),
    "boxcox": (lambda x, p: boxcox(mp.log(x), p), [SOME, EXPONENT], {"digits": 13, **SLOW}),
    "boxcox1p": (lambda x, p: boxcox(mp.log1p(x), p), [SOME, EXPONENT], {"digits": 13, **SLOW}),
    "inv_boxcox": (
        lambda y, p: mp.exp(mp.log1p(p * y) / p),
        [signed(sizes(1e-9, 0.3)), EXPONENT],
        {"digits": 9, **SLOW},
    ),
    "inv_boxcox1p": (
        lambda y, p: mp.expm1(mp.log1p(p * y) / p),
        [signed(sizes(1e-9, 0.3)), EXPONENT],
        {"digits": 9, **SLOW},
    ),
    "exp10": (lambda x: mp.exp(x * mp.ln10), [signed(sizes(0, 1e3))]),
    "cosm1": (lambda x: -2 * mp.sin(x / 2) ** 2, [REAL]),
    "lambertw": (mp.lambertw, [either(POSITIVE, signed(sizes(0, 0.367)))], {"digits": 13}),
    "zeta": (mp.zeta, [between(1.01, 30), sizes(1e-3, 1e6)], {"digits": 12, **FEW}),
    "ellipkm1": (lambda p: mp.pi / 2 / mp.agm(1, mp.sqrt(p)), [POSITIVE], {"digits": 12}),
    "wrightomega": (lambda x: mp.lambertw(mp.exp(x)), [signed(sizes(0, 1e30))], {"digits": 13}),
    **{
        name: (f, [either(shares, lambda *args: -POSITIVE(*args))], {"digits": 12, "points": 100})
        for name, f in (("ellipk", mp.ellipk), ("ellipe", mp.ellipe))
    },
}
CASES = {
    name: Case(getattr(special, name), exact, tuple(domains), **(options[0] if options else {}))
    for name, (exact, domains, *options) in ROWS.items()
}


ALL = [(name, dtype) for name in CASES for dtype in ("f8", "f4")]
QUICK = [("gammaincc", "f8"), ("log_ndtr", "f8"), ("kv", "f8"), ("ellipk", "f4"), ("exprel", "f4")]


@pytest.mark.parametrize(("name", "dtype"), ALL if EVERYTHING else QUICK)
def test_finite_derivatives_are_true(name, dtype):
    modes = ("reverse", "forward")[: 1 + EVERYTHING]
    assert list(faults(name, CASES[name], dtype, modes)) == []
