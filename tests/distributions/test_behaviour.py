"""Draws, their gradients, transforms that take distributions, and mistakes."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_nts as nts
from autograd_nts import distributions as D

from ..sweeps import sampled

N, P = 40_000, np.array([0.6, 0.8])
ROOT = np.array([[1.0, 0], [-0.7, 0.5]], "f4")
LAWS = {
    "Gamma": lambda p: D.Gamma(p, p[::-1]),
    **{
        name: lambda p, name=name: getattr(D, name)(p, p[::-1])
        for name in ("Normal", "Laplace", "Gumbel", "Beta")
    },
    "Dirichlet": D.Dirichlet,
    **{
        name: getattr(D, name)
        for name in ("Exponential", "HalfNormal", "Chi2", "Poisson", "Bernoulli", "Geometric")
    },
    **{
        name: lambda p, name=name: getattr(D, name)(5, p)
        for name in ("Binomial", "NegativeBinomial", "Multinomial")
    },
    "OneHotCategorical": lambda p: D.OneHotCategorical(logits=3 * p),
    "LogNormal": lambda p: D.LogNormal(p, p / 3),
    "StudentT": lambda p: D.StudentT(20 * p, p, p),
    "InverseGamma": lambda p: D.InverseGamma(20 * p, 9 * p),
    "FisherSnedecor": lambda p: D.FisherSnedecor(9 * p, 40 * p),
    "Weibull": lambda p: D.Weibull(p, 3 * p),
    "Pareto": lambda p: D.Pareto(p, 30 * p),
    "Uniform": lambda p: D.Uniform(-p, 2 * p),
    "MultivariateNormal": lambda p: D.MultivariateNormal(p, scale_tril=p * ROOT),
    "LowRank": lambda p: D.LowRankMultivariateNormal(p, p[:, None], p),
    "mixture": lambda p: D.MixtureSameFamily(D.Categorical(p), D.Normal(9 * p - 5, p)),
}


@pytest.mark.parametrize("name", sampled(LAWS, 13))
def test_draws_have_their_moments_and_the_slopes_of_those(name):
    law = LAWS[name]
    drawn = law(nts.tensor(P, requires_grad=True)).sample((N,))
    assert not drawn.requires_grad
    assert_allclose(drawn.numpy().mean(0), law(P).mean.numpy(), 0.03, 0.02)
    assert_allclose(drawn.numpy().var(0), law(P).variance.numpy(), 0.1)
    if law(P).has_rsample:
        found = nts.jit(nts.grad(lambda p: (law(p).rsample((N,))[:, 0] ** 2).mean()))(P)
        exact = nts.grad(lambda p: (law(p).variance + law(p).mean ** 2)[0])(P)
        assert_allclose(found.numpy(), exact.numpy(), 0.1, 0.03)


@pytest.mark.parametrize("name", sampled(LAWS, 13, 3))
def test_float32_stays(name):
    law = LAWS[name](nts.tensor(P, "float32"))
    drawn = law.sample((3,))
    assert {drawn.dtype, law.log_prob(drawn).dtype, law.mean.dtype} == {np.dtype("f4")}


@pytest.mark.parametrize("law", sampled([lambda a: D.Gamma(a, 1), lambda a: D.Beta(a, a)], 2))
def test_draws_with_tiny_shapes_have_finite_densities_and_slopes(law):
    def total(a):
        return law(a).log_prob(law(a).rsample((500,))).sum()

    assert np.isfinite([x.item() for x in nts.value_and_grad(total)(np.float32(0.01))]).all()


LARGE = [
    lambda x: D.kl_divergence(D.Gamma(x, 1), D.Gamma(x + 300, 1)),
    lambda x: D.Gamma(x, 1).entropy(),
    lambda x: D.Dirichlet(x).log_prob(x / 2**17),
    lambda x: D.Binomial(2 * x, logits=0 * x).log_prob(x),
    lambda x: D.LogNormal(x / 512, 64).log_prob(x),
]


@pytest.mark.parametrize("f", sampled(LARGE, 5))
def test_float32_keeps_its_digits_with_large_parameters(f):
    x = np.array([49152.0, 81920])
    found = nts.jit(f)(x.astype("f4")).numpy()
    assert_allclose(found, nts.jit(f)(x).numpy().astype("f4"), 1e-6, strict=True)


def test_transforms_take_and_return_distributions():
    law = nts.jit(lambda x: D.Independent(D.Normal(x, np.exp(x)), 1))(P)
    expected = -(np.log(2 * np.pi) + P.sum())
    assert_allclose(nts.jit(lambda law, x: law.log_prob(x))(law, P).item(), expected)
    assert_allclose(nts.grad(lambda law: law.entropy())(law).base_dist.scale.numpy(), np.exp(-P))
    batch = nts.vmap(D.Exponential)(P)
    assert batch.batch_shape == (2,)
    assert_allclose(nts.vmap(lambda law: law.mean)(batch).numpy(), 1 / P)
    for twin in (copy.deepcopy(law), pickle.loads(pickle.dumps(law))):
        assert_allclose(twin.log_prob(P).item(), expected)


def test_a_distribution_follows_its_parameters(run):
    loc = nts.tensor(0.0, requires_grad=True)
    law, optimiser = D.Normal(loc, 1.0), nts.optim.SGD([loc], lr=0.5)

    @run
    def step():
        optimiser.zero_grad()
        (-law.log_prob(8.0)).backward()
        optimiser.step()

    for _ in range(3):
        step()
    assert law.mean.item() == 7


def test_a_cached_tanh_inverts_draws_that_have_rounded(run):
    def surprise(loc):
        law = D.TransformedDistribution(D.Normal(loc, 1e-3), D.TanhTransform(cache_size=1))
        return law.log_prob(law.rsample())

    assert run(nts.grad(surprise))(np.float32(20)).item() == pytest.approx(2, abs=0.01)


def test_masked_classes_are_never_drawn_and_spoil_nothing():
    def law(x):
        return D.Categorical(logits=np.where([True, False, True], x, -np.inf))

    x = np.zeros(3)
    assert set(law(x).sample((200,)).tolist()) == {0, 2}
    value, slope = nts.value_and_grad(lambda x: law(x).entropy() + law(x).log_prob(0))(x)
    assert_allclose([value.item(), *slope.tolist()], [0, 0.5, 0, -0.5], atol=1e-15)


def test_a_users_distribution_and_divergence():
    class Spike(D.Distribution):
        def __init__(self, at):
            self.at = nts.asarray(at)
            super().__init__(self.at.shape)

        def rsample(self, sample_shape=()):
            return np.broadcast_to(self.at, self._extended_shape(sample_shape))

    D.register_kl(Spike, D.Normal)(lambda p, q: -q.log_prob(p.at))
    assert nts.jit(lambda law: law.sample((3,)))(Spike(P)).shape == (3, 2)
    assert_allclose(nts.grad(lambda x: D.kl_divergence(Spike(x), D.Normal(0, 1)).sum())(P), P)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: D.Normal(0, -1).sample(), ValueError, r"scale of Normal must lie in \(0.0, inf"),
        (lambda: nts.jit(D.Exponential(1).log_prob)(-P), ValueError, "a value of Exponential"),
        (lambda: D.Categorical(P).log_prob(2), ValueError, r"the integers in \[0, 1\]"),
        (lambda: D.Normal(P, np.ones(3)), ValueError, r"\(2,\).*\(3,\)"),
        (lambda: D.Dirichlet(P).log_prob(np.ones(3) / 3), ValueError, "does not fit"),
        (lambda: D.Bernoulli(P, P), ValueError, "either probs or logits"),
        (lambda: D.Poisson(P).rsample(), NotImplementedError, "use sample"),
        (lambda: D.kl_divergence(D.Poisson(1), D.Chi2(1)), NotImplementedError, "register_kl"),
    ],
)
def test_mistakes_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_checks_can_be_left_out():
    assert D.Exponential(1, validate_args=False).log_prob(-1).item() == -np.inf
