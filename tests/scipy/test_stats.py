"""Every distribution against SciPy's: in the middle, far in the tails, on the edges and beyond."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats as theirs

import autograd_nts as nts
from autograd_nts.scipy import stats

from ..sweeps import sampled
from .helpers import case, check_transforms, check_value, some

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

INF, NAN = np.inf, np.nan
SHAPES = {  # the first is an ordinary one, and the last is not valid
    **dict.fromkeys(("norm", "laplace", "logistic", "cauchy", "halfcauchy", "halfnorm"), ((),)),
    **dict.fromkeys(("uniform", "expon", "rayleigh", "gumbel_l", "gumbel_r"), ((),)),
    **dict.fromkeys(
        ("t", "lognorm", "weibull_min", "pareto", "gamma", "chi2", "invgamma"),
        ((4.5,), (0.3,), (1,), (2,), (-1,)),
    ),
    "beta": ((2.5, 3.5), (1, 1), (0.5, 1), (1, 0.2), (300, 700), (0, 1)),
    "f": ((3, 9), (2, 4), (0.5, 1), (-1, 1)),
    "truncnorm": ((-1, 2), (-INF, 0), (0.5, INF), (30, 45), (-1e-3, 1e-3), (-INF, INF), (2, 1)),
    "vonmises": ((1.5,), (0.2,), (900,), (-1,)),
    "bernoulli": ((0.3,), (0,), (1,), (1.5,)),
    "geom": ((0.3,), (0.93,), (1e-3,), (0,)),
    "poisson": ((3.5,), (0,), (900,), (-1,)),
    "binom": ((7, 0.3), (7, 0), (7, 1), (0, 0.5), (1000, 0.7), (2.5, 0.5)),
    "nbinom": ((2.5, 0.3), (3, 1), (800, 0.5), (0, 0.5)),
    "betabinom": ((7, 2.5, 0.5), (1000, 1, 1), (7, -1, 1)),
}
POINTS = [-INF, -1e30, -700, -37, -1, -1e-4, 0, 1e-30, 0.3, 1, 2, 7, 31, 700, 1e30, INF, NAN]
CHANCES = [-0.1, 0, 1e-4, 0.21, 0.53, 0.9, 1 - 1e-4, 1, 1.1, NAN]


def counts(name):
    return hasattr(getattr(stats, name), "pmf")


def methods(name):
    densities = ["pmf", "logpmf"] if counts(name) else ["pdf", "logpdf"]
    tails = ["cdf", "logcdf", "sf", "logsf", "ppf", "isf"]
    return densities + tails * (name not in ("vonmises", "betabinom"))


def test_every_family_is_listed():
    assert sorted(SHAPES) == sorted(stats.continuous.__all__ + stats.discrete.__all__)


def both(name, method, *args):
    """Our result and SciPy's, for all the shapes along a first axis."""
    shapes = np.array(SHAPES[name], float).T[..., None]
    ours, expected = (getattr(getattr(S, name), method)(*args, *shapes) for S in (stats, theirs))
    ours = ours.numpy()
    assert (ours.shape, ours.dtype) == (np.shape(expected), np.float64)
    if len(shapes):
        assert np.isnan(ours[-1]).all()
        return ours[:-1], expected[:-1]
    return ours, expected


@pytest.mark.parametrize(
    ("name", "method"), sampled([(x, y) for x in SHAPES for y in methods(x)], 29)
)
def test_values(name, method):
    x = np.array(CHANCES if method in ("ppf", "isf") else POINTS)
    ours, expected = both(name, method, x)
    if method.endswith(("pdf", "pmf")):  # at infinity SciPy's formulas may give NaN
        expected[..., np.isinf(x)] = -INF if "log" in method else 0
    if "log" in method:  # SciPy may take the logarithm of a rounded number
        expected = np.where((expected == -INF) & (ours < -745), ours, expected)
    assert_allclose(ours, expected, 1e-10, 1e-15 if "log" in method else 1e-300)


@pytest.mark.parametrize("name", sampled(SHAPES, 20))
def test_summaries(name):
    for method in ("mean", "var", "std", "entropy")[
        : 1 if name == "vonmises" else 4 - counts(name)
    ]:
        shapes = SHAPES[name][0]
        found, expected = (getattr(getattr(S, name)(*shapes, 2), method)() for S in (stats, theirs))
        assert_allclose(found.numpy(), expected, 1e-8)


FAR = [
    (lambda: stats.laplace.logsf(1e30), -1e30),
    (lambda: stats.norm.logcdf(-1e5), -5e9 - np.log(1e5 * np.sqrt(2 * np.pi))),
    (lambda: stats.halfnorm.ppf(1e-100), 1e-100 * np.sqrt(np.pi / 2)),
    (lambda: stats.f.isf(1e-100, 2, 4), 2e50),
    (lambda: stats.cauchy.logpdf(1e200), -400 * np.log(10) - np.log(np.pi)),
    (lambda: stats.truncnorm.isf(1e-100, -INF, INF), theirs.norm.isf(1e-100)),
    (lambda: stats.geom.isf(1e-100, 0.3), np.ceil(np.log(1e-100) / np.log(0.7))),
    (lambda: stats.poisson.logcdf(31, 3.5), -theirs.poisson.sf(31, 3.5)),
    (lambda: stats.poisson.logpmf(1e15, 1e15), -np.log(2e15 * np.pi) / 2),
    (lambda: stats.t.logpdf(1.0, 1e15), theirs.norm.logpdf(1)),
]


@pytest.mark.parametrize(("f", "expected"), sampled(FAR, 3))
def test_tails_keep_their_digits(f, expected):
    assert_allclose(f().item(), expected, 1e-12)


def at_points(name, method):
    """In the point, the location, the scale and the shapes, as far as they are continuous."""
    shapes, law = SHAPES[name][0], getattr(theirs, name)
    whole = shapes[: name in ("binom", "betabinom")]
    x, placing = np.array([0.2, 0.7]), () if counts(name) else (0.01, 1.1)
    x = x if method in ("ppf", "isf") else law.ppf(x, *shapes, *placing)
    fixed = (x, *whole) if counts(name) else ()
    free = shapes[len(whole) :] if counts(name) else (x, *shapes, *placing)

    def f(S, *free):
        return getattr(getattr(S, name), method)(*fixed, *free)

    return case(f"{name}.{method}", f, *free)


SMOOTH = [
    at_points(name, method)
    for name in SHAPES
    for method in methods(name)
    if not (counts(name) and method in ("ppf", "isf"))
]
MEAN, ROOT = np.array([0.5, -1, 2]), np.tril(np.arange(1, 10).reshape(3, 3)) / 4
SHARES = np.array([[0.2, 0.5], [0.3, 0.1]])
VECTORS = [
    case(
        "normal", lambda S, x, m, r: S.multivariate_normal.logpdf(x, m, r @ r.T), ROOT, MEAN, ROOT
    ),
    case("dirichlet", lambda S, x, a: S.dirichlet.logpdf(x, a), SHARES, [0.5, 2, 3]),
    case(
        "multinomial",
        lambda S, w: S.multinomial.logpmf([[1, 2, 3], [6, 0, 0]], 6, w / w.sum()),
        [1, 2, 3],
    ),
    case("diagonal", lambda S, x, v: S.multivariate_normal(-MEAN, v).pdf(x), MEAN, [1, 2, 3]),
    case("one dimension", lambda S, x, v: S.multivariate_normal.pdf(x, 1, v), MEAN, 2),
    case("entropy", lambda S, r: S.multivariate_normal(cov=r @ r.T).entropy(), ROOT),
    case("t", lambda S, x, r, n: S.multivariate_t(MEAN, r @ r.T, n).logpdf(x), ROOT, ROOT, 3),
    case("moments", lambda S, a: [S.dirichlet(a).var(), S.dirichlet.entropy(a)], [0.5, 2, 3]),
]


@some(VECTORS, 1)
def test_vectors(f, arrays):
    check_value("stats", f, arrays)


@some(SMOOTH + VECTORS, 1000)
def test_derivatives_and_transforms(f, arrays):
    check_value("stats", f, arrays)
    check_transforms("stats", f, arrays)


@pytest.mark.parametrize(
    ("f", "at", "slope"),
    sampled(
        [
            (lambda mu: stats.poisson.logpmf(0, mu), 0.0, -1),
            (lambda p: stats.binom.logpmf(5, 5, p), 1.0, 5),
            (lambda p: stats.bernoulli.logpmf(0, p), 0.0, -1),
            (lambda p: stats.binom.logpmf(0, 5, p), 0.0, -5),
            (lambda x: stats.gamma.pdf(x, 2), 0.0, 1),
            (lambda x: stats.beta.pdf(x, 1, 2), 1.0, -2),
            (lambda s: stats.lognorm.pdf([-1, 0], s).sum(), 0.5, 0),
            (lambda s: stats.norm.cdf([-INF, INF], 0, s).sum(), 2.0, 0),
            (lambda s: stats.weibull_min.logsf(0, 0.5, scale=s), 2.0, 0),
            (lambda m: stats.truncnorm.logpdf(0, -m, INF, m), 0.0, -np.sqrt(2 / np.pi)),
            (lambda s: stats.truncnorm.logpdf(0, 0, INF / s, scale=s), 2.0, -0.5),
            (lambda x: stats.norm.logsf(x), 1e5, -1e5 - 1e-5),
        ],
        5,
    ),
)
def test_slopes_on_the_edges(f, at, slope):
    assert_allclose(nts.grad(f)(at).item(), slope, 1e-12)


def test_a_censored_gamma_likelihood_has_its_curvature_in_the_shape():
    exact = mp.diff(lambda a: mp.log(mp.gammainc(a, 40, regularized=True)), 2.5, 2)
    curvature = nts.jit(nts.hessian(lambda a: stats.gamma.logsf(40, a)))(2.5)
    assert_allclose(curvature.item(), float(exact), 1e-10)


@pytest.mark.parametrize("name", sampled([x for x in SHAPES if x != "vonmises"], 14))
def test_draws_follow_their_law(name):
    ours, law = (getattr(S, name)(*SHAPES[name][0], loc=2) for S in (stats, theirs))
    drawn, quantiles = ours.rvs(20_000).numpy(), law.ppf([0.1, 0.4, 0.8])
    assert drawn.dtype == law.rvs(1, 0).dtype
    assert_allclose((drawn[:, None] <= quantiles).mean(0), law.cdf(quantiles), atol=0.015)


def test_a_frozen_distribution_takes_scipys_keywords():
    ours, law = (S.expon(scale=[1, 2], loc=-1) for S in (stats, theirs))
    for call in (
        *(lambda x: x.logpdf(x=1), lambda x: x.ppf(q=0.3), lambda x: x.interval(0.9)),
        *(lambda x: x.support(), lambda x: x.stats(), lambda x: x.median()),
    ):
        assert_allclose(nts.asarray(call(ours)).numpy(), call(law))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: stats.gamma.logpdf(1.0), TypeError, "gamma.logpdf.*'a'"),
        (lambda: stats.norm.pdf([1, 2], [1, 2, 3]), ValueError, r"\(2,\).*\(3,\)"),
        (lambda: stats.norm(1, 2).pdf(), TypeError, "'x'"),
        (lambda: stats.norm().pdf(1, 2), TypeError, "'loc'"),
        (lambda: stats.norm.fit([1, 2]), AttributeError, "minimise"),
        (lambda: stats.skewnorm, AttributeError, "nts.scipy.special"),
        (lambda: stats.norm.rvs(random_state=0), NotImplementedError, "nts.seed"),
        (lambda: stats.norm.rvs(scale=-1), ValueError, "out of range"),
        (lambda: stats.vonmises.cdf(0, 1), NotImplementedError, "vonmises has no cdf"),
        (lambda: stats.dirichlet.pdf([0.5, 0.6], [1, 1]), ValueError, "sum to 1"),
        (lambda: stats.multivariate_normal(allow_singular=True), NotImplementedError, "singular"),
    ],
)
def test_mistakes_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
