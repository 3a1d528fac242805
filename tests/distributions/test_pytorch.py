"""Every distribution, transform and divergence gives PyTorch's numbers and gradients."""

import numpy as np
import pytest

import autograd_nts as nts
from autograd_nts import distributions

from ..sweeps import sampled

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

RANDOM = np.random.default_rng(0)
# A builder takes either library's module, and tensors like these: real, positive, and a chance.
OPERANDS = RANDOM.normal(size=(2, 3)), RANDOM.uniform(2.2, 6, 3), RANDOM.uniform(0.1, 0.9, (2, 1))


def gram(x, s):
    return x.T @ x + s * np.eye(3).tolist() if isinstance(x, nts.Tensor) else x.T @ x + s.diag()


def lower(x, s):
    return (np.tril if isinstance(x, nts.Tensor) else torch.tril)(gram(x, s))


def through(*names):
    return lambda D, x, s, p: D.TransformedDistribution(
        D.Normal(x, p), [getattr(D, f"{name}Transform")() for name in names]
    )


BUILDERS = {
    **{
        name: lambda D, x, s, p, name=name: getattr(D, name)(x, s)
        for name in ("Normal", "Laplace", "Cauchy", "Gumbel", "VonMises")
    },
    **{
        name: lambda D, x, s, p, name=name: getattr(D, name)(s + p, s)
        for name in ("Gamma", "InverseGamma", "Beta", "Weibull", "Pareto", "FisherSnedecor")
    },
    **{
        name: lambda D, x, s, p, name=name: getattr(D, name)(s * p)
        for name in ("HalfNormal", "HalfCauchy", "Exponential", "Chi2", "Poisson", "Dirichlet")
    },
    **{
        f"{name} of {kind}": lambda D, x, s, p, name=name, kind=kind, first=first: getattr(D, name)(
            *first(s), **{kind: x if kind == "logits" else p * s / 6}
        )
        for kind in ("probs", "logits")
        for names, first in (
            (("Bernoulli", "Geometric", "Categorical", "OneHotCategorical"), lambda s: ()),
            (("Binomial", "Multinomial"), lambda s: (5,)),
            (("NegativeBinomial",), lambda s: (s,)),
            (("RelaxedBernoulli", "RelaxedOneHotCategorical"), lambda s: (s[0] / 4,)),
        )
        for name in names
    },
    "LogNormal": lambda D, x, s, p: D.LogNormal(x, p),
    "StudentT": lambda D, x, s, p: D.StudentT(s + 3, x, p),
    "Uniform": lambda D, x, s, p: D.Uniform(-s, p),
    "covariance": lambda D, x, s, p: D.MultivariateNormal(x, gram(x, s)),
    "precision": lambda D, x, s, p: D.MultivariateNormal(x, precision_matrix=gram(x, s)),
    "factors": lambda D, x, s, p: D.MultivariateNormal(s, scale_tril=p[..., None] * lower(x, s)),
    "low rank": lambda D, x, s, p: D.LowRankMultivariateNormal(x, x.T, s * p),
    "Independent": lambda D, x, s, p: D.Independent(D.Normal(x, s), 1),
    "mixture": lambda D, x, s, p: D.MixtureSameFamily(D.Categorical(logits=x), D.Normal(x * p, s)),
    "mixture of vectors": lambda D, x, s, p: D.MixtureSameFamily(
        D.Categorical(p[:, 0]), D.Independent(D.Laplace(x, s), 1)
    ),
    **{name: through(name) for name in ("Exp", "Sigmoid", "Tanh", "Softplus", "StickBreaking")},
    "composed": lambda D, x, s, p: D.TransformedDistribution(
        D.Gamma(s, s), [D.PowerTransform(p), D.ExpTransform().inv, D.AffineTransform(x, -s)]
    ),
    "events": lambda D, x, s, p: D.TransformedDistribution(
        D.Normal(x, 1.0), [D.AffineTransform(p, s, 1), D.ReshapeTransform((2, 3), (6,))]
    ),
    "copula": lambda D, x, s, p: D.TransformedDistribution(
        D.Normal(x, p), D.IndependentTransform(D.CumulativeDistributionTransform(D.Normal(p, s)), 1)
    ),
}


def assert_close(ours, theirs, what, slack=1e-7):
    expected = theirs.detach().numpy()
    np.testing.assert_allclose(ours.numpy(), expected, 1e-9, slack, err_msg=what, strict=True)


def compare(ours, theirs, what, slack=1e-7):
    """The results of two functions of the operands, and the gradients of their sums."""
    tensors = [torch.tensor(x, requires_grad=True) for x in OPERANDS]
    expected = theirs(*tensors)

    def total(*operands):
        found = ours(*operands)
        return sum(x.sum() for x in found), found

    gradients, found = nts.jit(nts.grad(total, (0, 1, 2), has_aux=True))(*OPERANDS)
    for a, b, name in zip(found, expected, what, strict=True):
        assert_close(a, b, name)
    sum(x.sum() for x in expected).backward()
    for a, b in zip(gradients, tensors, strict=True):
        assert_close(a, torch.zeros_like(b) if b.grad is None else b.grad, "a gradient", slack)


def result(distribution, name, point):
    member = getattr(distribution, name)
    return member(*[point] * (name != "entropy")) if callable(member) else member


@pytest.mark.parametrize("name", sampled(BUILDERS, 13))
def test_distribution(name):
    build = BUILDERS[name]
    ours = build(distributions, *map(nts.tensor, OPERANDS))
    theirs = build(torch.distributions, *map(torch.tensor, OPERANDS))
    for each in ("batch_shape", "event_shape", "has_rsample"):
        assert getattr(ours, each) == getattr(theirs, each)
    torch.manual_seed(0)
    point, drawn = theirs.sample((4,)), ours.sample((4,)).numpy()
    assert (drawn.shape, drawn.dtype) == (point.shape, point.numpy().dtype)
    assert ours.expand((5, *ours.batch_shape)).sample().shape == (5, *point.shape[1:])
    if ours.has_enumerate_support:
        assert_close(ours.enumerate_support(), theirs.enumerate_support(), "the support")
    members = []
    for each in ("log_prob", "entropy", "mean", "variance", "mode", "cdf"):
        try:
            found = result(theirs, each, point)
        except NotImplementedError:
            continue
        if each in ("mode", "cdf") or not found.isfinite().all():  # some have no gradient there
            if not (name.startswith("Categorical") and each in ("mean", "variance")):
                assert_close(result(ours, each, point.numpy()), found, each)
        else:
            members.append(each)
    compare(
        lambda *xs: [result(build(distributions, *xs), x, point.numpy()) for x in members],
        lambda *xs: [result(build(torch.distributions, *xs), x, point) for x in members],
        members,
        1e-6 if name == "VonMises" else 1e-7,  # PyTorch's Bessel functions are short polynomials
    )


SAME = (
    *(
        "Normal",
        "Laplace",
        "Cauchy",
        "Gumbel",
        "Gamma",
        "Beta",
        "Pareto",
        "HalfNormal",
        "LogNormal",
    ),
    *("Exponential", "Poisson", "Dirichlet", "Uniform", "Independent", "Exp", "covariance"),
    *("low rank", "Bernoulli of logits", "Geometric of probs", "Binomial of logits"),
    *("Categorical of logits", "OneHotCategorical of probs"),
)
PAIRS = [
    *zip(SAME, SAME, strict=True),
    *[(name, "Normal") for name in ("Gamma", "Laplace", "Uniform")],
    *[("Normal", "Laplace"), ("Chi2", "Exponential"), ("factors", "low rank")],
]


@pytest.mark.parametrize(("first", "second"), sampled(PAIRS, 10))
def test_kl_divergence(first, second):
    def divergence(D):
        def f(x, s, p):
            other = (x * 0.5, s * 0.9, p * 0.8) if first != "Uniform" else (x, s * 1.1, p * 1.1)
            return [D.kl_divergence(BUILDERS[first](D, x, s, p), BUILDERS[second](D, *other))]

        return f

    compare(divergence(distributions), divergence(torch.distributions), ["the divergence"])


@pytest.mark.parametrize(
    "constraint",
    sampled(
        [
            *(lambda c: c.real, lambda c: c.simplex, lambda c: c.interval(-1.0, 3.0)),
            *(lambda c: c.less_than(2.0), lambda c: c.independent(c.positive, 1)),
            *(lambda c: c.lower_cholesky, lambda c: c.positive_definite),
        ],
        3,
    ),
)
def test_transforms_onto_a_set(constraint):
    x = RANDOM.normal(size=(3, 3))
    ours, theirs = (
        constraint(distributions.constraints),
        constraint(torch.distributions.constraints),
    )
    for name in ("transform_to", "biject_to")[: 1 + (ours.event_dim < 2)]:
        a, b = getattr(distributions, name)(ours), getattr(torch.distributions, name)(theirs)
        assert_close(y := a(x), expected := b(torch.tensor(x)), name)
        assert_close(a.inv(y), b.inv(expected), "the inverse")
        assert ours.check(y).all()
        if name == "biject_to":
            volume = b.log_abs_det_jacobian(torch.tensor(x), expected)
            assert_close(a.log_abs_det_jacobian(nts.tensor(x), y), volume, "the Jacobian")
