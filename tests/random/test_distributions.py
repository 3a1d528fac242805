from collections import Counter

import numpy as np
import pytest
from scipy import stats

import autograd_nts as nts
from autograd_nts import random

N, UNLIKELY = 20_000, 1e-4

CONTINUOUS = {
    "random": ((), stats.uniform()),
    "uniform": ((-2, 3), stats.uniform(-2, 5)),
    "normal": ((1, 2), stats.norm(1, 2)),
    "standard_normal": ((), stats.norm()),
    "lognormal": ((1, 0.5), stats.lognorm(0.5, scale=np.e)),
    "exponential": ((3,), stats.expon(scale=3)),
    "standard_exponential": ((), stats.expon()),
    "gumbel": ((1, 2), stats.gumbel_r(1, 2)),
    "laplace": ((1, 2), stats.laplace(1, 2)),
    "logistic": ((1, 2), stats.logistic(1, 2)),
    "rayleigh": ((2,), stats.rayleigh(scale=2)),
    "weibull": ((1.5,), stats.weibull_min(1.5)),
    "pareto": ((3,), stats.lomax(3)),
    "standard_cauchy": ((), stats.cauchy()),
    "gamma": ((0.4, 2), stats.gamma(0.4, scale=2)),
    "standard_gamma": ((7,), stats.gamma(7)),
    "chisquare": ((3,), stats.chi2(3)),
    "standard_t": ((4,), stats.t(4)),
    "beta": ((0.5, 2), stats.beta(0.5, 2)),
    "f": ((3, 7), stats.f(3, 7)),
}


def assert_frequencies(counts, chances):
    assert stats.chisquare(counts, np.sum(counts) * np.asarray(chances)).pvalue > UNLIKELY


@pytest.mark.parametrize("name", CONTINUOUS)
def test_continuous_draws_follow_their_law(name):
    parameters, law = CONTINUOUS[name]
    drawn = getattr(random, name)(*parameters, size=N)
    assert drawn.dtype == np.float64
    assert stats.kstest(drawn.numpy(), law.cdf).pvalue > UNLIKELY


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_narrow_draws_are_finite_and_follow_their_law(dtype):
    drawn = random.gumbel(size=N, dtype=dtype).numpy()
    assert drawn.dtype == dtype and np.isfinite(drawn).all()
    assert stats.kstest(drawn.astype(float), stats.gumbel_r().cdf).pvalue > UNLIKELY
    assert random.random(N, dtype).numpy().max() < 1


@pytest.mark.parametrize(
    ("draw", "law"),
    [
        (lambda: random.integers(-3, 4, N), stats.randint(-3, 4)),
        (lambda: random.integers(5, size=N, dtype="u1", endpoint=True), stats.randint(0, 6)),
        (lambda: random.binomial(1, 0.3, N), stats.bernoulli(0.3)),
        (lambda: random.binomial(100, 0.3, N), stats.binom(100, 0.3)),
        (lambda: random.poisson(12.5, N), stats.poisson(12.5)),
        (lambda: random.geometric(0.2, N), stats.geom(0.2)),
        (lambda: random.multinomial(9, [0.2, 0.3, 0.5], N)[:, 1], stats.binom(9, 0.3)),
        (lambda: random.choice(7, N), stats.randint(0, 7)),
    ],
)
def test_discrete_draws_follow_their_law(draw, law):
    drawn, edges = draw().numpy(), np.arange(law.ppf(0.001), law.ppf(0.999))
    assert law.support()[0] <= drawn.min() and drawn.max() <= law.support()[1]
    counts = np.bincount(np.searchsorted(edges, drawn))
    assert_frequencies(counts, np.diff([0, *law.cdf(edges), 1]))


@pytest.mark.parametrize(
    ("low", "high", "dtype"), [(0, 3 * 2**62, "u8"), (0, 2**64, "u8"), (-(2**63), 2**63, "i8")]
)
def test_the_widest_ranges_have_no_bias(low, high, dtype):
    drawn = random.integers(low, high, N, dtype).numpy()
    assert stats.kstest((drawn.astype(float) - low) / (high - low), "uniform").pvalue > UNLIKELY
    assert_frequencies(np.bincount((drawn % 3).astype(int)), [1 / 3] * 3)


def test_draws_are_independent_within_and_between_calls_and_seeds():
    rows = [random.normal(size=N).numpy() for _ in range(2)]
    nts.seed(1)
    rows += [random.normal(size=N).numpy(), np.roll(rows[0], 1), rows[0] ** 2]
    assert np.abs(np.corrcoef(rows) - np.eye(5)).max() < 4.5 / np.sqrt(N) * np.sqrt(3)


def test_vector_draws():
    cov = np.array([[2.0, 0.6], [0.6, 0.5]])
    drawn = random.multivariate_normal([1, -1], cov, N).numpy()
    law = stats.norm(0, np.sqrt(cov.sum()))
    assert stats.kstest(drawn.sum(1), law.cdf).pvalue > UNLIKELY
    shares = random.dirichlet([0.5, 1, 2], N).numpy()
    assert stats.kstest(shares[:, 0], stats.beta(0.5, 3).cdf).pvalue > UNLIKELY
    np.testing.assert_allclose(random.dirichlet([1e-4] * 3, N).numpy().sum(1), 1)


def test_weighted_choice():
    drawn = random.choice([10, 11, 12, 13], N, p=[0.2, 0.0, 0.8, 0.0]).numpy()
    assert set(drawn) == {10, 12}
    assert_frequencies([np.sum(drawn == 10), np.sum(drawn == 12)], [0.2, 0.8])


def test_weighted_choice_without_replacement_draws_one_after_another():
    p = [0.5, 0.3, 0.2]
    pairs = nts.vmap(lambda _: random.choice(3, 2, replace=False, p=p))(np.zeros(N))
    counts = Counter(map(tuple, pairs.tolist()))
    assert_frequencies([*counts.values()], [p[i] * p[j] / (1 - p[i]) for i, j in counts])


def test_a_small_sample_of_a_huge_population_is_cheap():
    assert len(set(random.choice(10**15, 50, replace=False).tolist())) == 50
    assert sorted(random.choice(9, 9, replace=False).tolist()) == [*range(9)]


def test_every_order_is_as_likely():
    orders = nts.vmap(lambda _: random.permutation(4))(np.zeros(N))
    assert_frequencies([*Counter(map(tuple, orders.tolist())).values()], [1 / 24] * 24)
    lines = random.permuted(np.tile(np.arange(3), (N, 1)), axis=1)
    assert_frequencies([*Counter(map(tuple, lines.tolist())).values()], [1 / 6] * 6)


@pytest.mark.parametrize("kind", [nts.tensor, np.array, np.ndarray.tolist])
def test_shuffle_moves_whole_rows_in_place(kind):
    rows = np.arange(40).reshape(20, 2)
    random.shuffle(items := kind(rows))
    assert np.asarray(items).tolist() != rows.tolist() == sorted(np.asarray(items).tolist())


def test_shapes_and_dtypes_follow_the_parameters():
    assert random.normal().shape == random.choice(3).shape == ()
    drawn = random.normal(np.zeros((2, 1), "f4"), [1, 2, 3])
    assert (drawn.shape, drawn.dtype) == ((2, 3), np.float32)
    assert random.choice(np.ones((2, 3)), (4, 5), axis=1).shape == (2, 4, 5)
    assert random.poisson(size=(0, 2)).shape == random.choice(0, (0, 2)).shape == (0, 2)


@pytest.mark.parametrize(
    ("draw", "words"),
    [
        (lambda: random.normal(0, [1, -1]), "scale must not be negative"),
        (lambda: random.normal(np.zeros(3), 1, 1), "do not fit the size"),
        (lambda: random.random(-1), "negative length"),
        (lambda: random.random(1, int), "float type"),
        (lambda: random.uniform(1, 0), "high - low"),
        (lambda: random.integers(3, 3), "less than high"),
        (lambda: random.integers(257, dtype="u1"), "does not fit uint8"),
        (lambda: random.integers(2**63 + 1), "does not fit int64"),
        (lambda: random.integers(0.5, 3), "must be integers"),
        (lambda: random.binomial(1, 1.5), "between 0 and 1"),
        (lambda: random.poisson(np.nan), "invalid parameter"),
        (lambda: random.choice(2, p=[0.5, 0.6]), "sum to 1"),
        (lambda: random.choice(2, 3, replace=False), "cannot take 3 of 2"),
        (lambda: random.choice(2, 2, replace=False, p=[0, 1]), "fewer non-zero"),
        (lambda: random.set_state([1.0, 2.0]), "two uint64s"),
    ],
)
def test_bad_parameters_are_refused(run, draw, words):
    with pytest.raises((ValueError, TypeError), match=words):
        run(draw)()
