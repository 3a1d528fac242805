"""Distributions of one real number. Their formulas are those of `nts.scipy.stats`."""

# ruff: noqa: RUF012  (the tables of constraints are never changed)
from __future__ import annotations

from collections.abc import Sequence
from math import inf, nan
from typing import Any

import numpy as np

from .. import ops
from ..core.tensor import Tensor, as_tensor
from ..ops.arguments import ArrayLike
from ..ops.random_state import fresh_key
from ..random.sampling import by_rejection
from ..scipy import stats
from ..scipy.stats.families import evaluate
from . import constraints
from .constraints import nonnegative, positive, real, unit_interval
from .distribution import Distribution, Validate

__all__ = [
    "Beta", "Cauchy", "Chi2", "Exponential", "FisherSnedecor", "Gamma", "Gumbel", "HalfCauchy",
    "HalfNormal", "InverseGamma", "Laplace", "LogNormal", "Normal", "Pareto", "StudentT", "Uniform",
    "VonMises", "Weibull",
]  # fmt: skip


class Standardised(Distribution):
    """One of SciPy's families, under PyTorch's parameters."""

    law: Any
    has_rsample, support = True, real

    def _standard(self, *parameters: Tensor) -> tuple[Any, ...]:
        """SciPy's shapes, `loc` and `scale`, given ours in the order of `arg_constraints`."""
        return parameters

    def _peak(self, *shapes: Tensor) -> Any:
        """The mode of the standard form."""
        return 0

    def _evaluate(self, method: str, *point: Tensor) -> Tensor:
        operands, dtype = self._standard(*self._parameters(*point)), self._dtype(*point).name
        found = evaluate(*point, *operands, family=self.law.name, method=method, dtype=dtype)
        return self._over_batch(found)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        (*shapes, loc, scale), dtype = self._standard(*self._parameters()), self._dtype()
        z = self.law.family.draw(self._extended_shape(sample_shape), dtype, *shapes)
        if shapes and self.law.family.formulas["low"] == 0:  # at an end, `log_prob` may be infinite
            info, bounded = np.finfo(dtype), self.law.family.formulas["high"] == 1
            z = ops.clip(z, info.tiny, 1 - info.epsneg if bounded else inf)
        return loc + scale * z

    def log_prob(self, value: ArrayLike) -> Tensor:
        return self._evaluate("logpdf", self._value(value))

    def cdf(self, value: ArrayLike) -> Tensor:
        return self._evaluate("cdf", self._value(value))

    def icdf(self, value: ArrayLike) -> Tensor:
        return self._evaluate("ppf", as_tensor(value))

    def entropy(self) -> Tensor:
        return self._evaluate("entropy")

    @property
    def mean(self) -> Tensor:
        return self._evaluate("mean")

    @property
    def mode(self) -> Tensor:
        *shapes, loc, scale = self._standard(*self._parameters())
        return self._over_batch(loc + scale * ops.astype(self._peak(*shapes), self._dtype()))

    @property
    def variance(self) -> Tensor:
        return self._evaluate("var")

    @property
    def stddev(self) -> Tensor:
        return self._evaluate("std")


class _Placed(Standardised):
    arg_constraints = {"loc": real, "scale": positive}

    def __init__(self, loc: ArrayLike, scale: ArrayLike, validate_args: Validate = None) -> None:
        self._hold(validate_args, loc=loc, scale=scale)


class Normal(_Placed):
    """Gaussian, with mean `loc` and standard deviation `scale`."""

    law = stats.norm


class Laplace(_Placed):
    """The double exponential distribution."""

    law = stats.laplace


class Gumbel(_Placed):
    """Gumbel's distribution of a maximum, with mode `loc`."""

    law = stats.gumbel_r


class Cauchy(_Placed):
    """Cauchy's distribution, with its quartiles at `loc` ± `scale`."""

    law = stats.cauchy

    @property
    def variance(self) -> Tensor:
        return ops.full_like(self.mode, inf)

    stddev = variance


class LogNormal(_Placed):
    """The exponential of `Normal(loc, scale)`."""

    law, support = stats.lognorm, positive

    def _standard(self, *parameters: Tensor) -> tuple[Any, ...]:
        return parameters[1], 0, ops.exp(parameters[0])

    def _peak(self, *shapes: Tensor) -> Any:
        return ops.exp(-shapes[0] * shapes[0])

    def log_prob(self, value: ArrayLike) -> Tensor:
        logs = ops.log(x := self._value(value))  # `exp(loc)` may overflow where this does not
        loc, scale = self._parameters(x)
        normal = Normal(loc, scale, validate_args=False)
        return self._over_batch(ops.where(x <= 0, -inf, normal.log_prob(logs) - logs))


class _Scaled(Standardised):
    """Its last parameter is the scale."""

    support = nonnegative

    def _standard(self, *parameters: Tensor) -> tuple[Any, ...]:
        return *parameters[:-1], 0, parameters[-1]


class HalfNormal(_Scaled):
    """The size of `Normal(0, scale)`."""

    law, arg_constraints = stats.halfnorm, {"scale": positive}

    def __init__(self, scale: ArrayLike, validate_args: Validate = None) -> None:
        self._hold(validate_args, scale=scale)


class HalfCauchy(_Scaled):
    """The size of `Cauchy(0, scale)`."""

    law, arg_constraints = stats.halfcauchy, {"scale": positive}

    def __init__(self, scale: ArrayLike, validate_args: Validate = None) -> None:
        self._hold(validate_args, scale=scale)


class Weibull(_Scaled):
    """Weibull's distribution."""

    law, support = stats.weibull_min, positive
    arg_constraints = {"concentration": positive, "scale": positive}

    def __init__(
        self, scale: ArrayLike, concentration: ArrayLike, validate_args: Validate = None
    ) -> None:
        self._hold(validate_args, scale=scale, concentration=concentration)

    def _peak(self, *shapes: Tensor) -> Any:
        return ops.maximum(1 - 1 / shapes[0], 0) ** (1 / shapes[0])


class Pareto(_Scaled):
    """Pareto's distribution, from `scale` up."""

    law, arg_constraints = stats.pareto, {"alpha": positive, "scale": positive}

    def __init__(self, scale: ArrayLike, alpha: ArrayLike, validate_args: Validate = None) -> None:
        self._hold(validate_args, scale=scale, alpha=alpha)

    @property
    def support(self) -> Any:  # type: ignore[override]
        return constraints.greater_than_eq(self.scale)

    def _peak(self, *shapes: Tensor) -> Any:
        return 1


class Exponential(Standardised):
    """Exponential, with mean `1 / rate`."""

    law, support, arg_constraints = stats.expon, nonnegative, {"rate": positive}

    def __init__(self, rate: ArrayLike, validate_args: Validate = None) -> None:
        self._hold(validate_args, rate=rate)

    def _standard(self, *parameters: Tensor) -> tuple[Any, ...]:
        return 0, 1 / parameters[0]


class Gamma(Standardised):
    """The gamma distribution, with mean `concentration / rate`."""

    law, support = stats.gamma, nonnegative
    arg_constraints = {"concentration": positive, "rate": positive}

    def __init__(
        self, concentration: ArrayLike, rate: ArrayLike, validate_args: Validate = None
    ) -> None:
        self._hold(validate_args, concentration=concentration, rate=rate)

    def _standard(self, *parameters: Tensor) -> tuple[Any, ...]:
        return parameters[0], 0, 1 / parameters[1]

    def _peak(self, *shapes: Tensor) -> Any:
        return ops.maximum(shapes[0] - 1, 0)


class Chi2(Gamma):
    """The sum of the squares of `df` standard normal draws."""

    arg_constraints, rate = {"df": positive}, 0.5

    def __init__(self, df: ArrayLike, validate_args: Validate = None) -> None:
        self._hold(validate_args, df=df)

    @property
    def concentration(self) -> Tensor:
        return self.df / 2

    def _standard(self, *parameters: Tensor) -> tuple[Any, ...]:
        return parameters[0] / 2, 0, 2


class InverseGamma(_Scaled):
    """The reciprocal of `Gamma(concentration, rate)`."""

    law, support, arg_constraints = stats.invgamma, positive, Gamma.arg_constraints

    def __init__(
        self, concentration: ArrayLike, rate: ArrayLike, validate_args: Validate = None
    ) -> None:
        self._hold(validate_args, concentration=concentration, rate=rate)

    def _peak(self, *shapes: Tensor) -> Any:
        return 1 / (shapes[0] + 1)


class Beta(Standardised):
    """The beta distribution, which a large `concentration1` moves towards 1."""

    law, support = stats.beta, unit_interval
    arg_constraints = {"concentration1": positive, "concentration0": positive}

    def __init__(
        self, concentration1: ArrayLike, concentration0: ArrayLike, validate_args: Validate = None
    ) -> None:
        self._hold(validate_args, concentration1=concentration1, concentration0=concentration0)

    def _standard(self, *parameters: Tensor) -> tuple[Any, ...]:
        return *parameters, 0, 1

    def _peak(self, *shapes: Tensor) -> Any:
        a, b = shapes
        up, down = ops.maximum(a - 1, 0), ops.maximum(b - 1, 0)
        return ops.where((a < 1) & (b < 1), a >= b, up / (up + down))


class FisherSnedecor(Standardised):
    """The ratio of two chi-square draws, each over its degrees of freedom."""

    law, support, arg_constraints = stats.f, positive, {"df1": positive, "df2": positive}

    def __init__(self, df1: ArrayLike, df2: ArrayLike, validate_args: Validate = None) -> None:
        self._hold(validate_args, df1=df1, df2=df2)

    def _standard(self, *parameters: Tensor) -> tuple[Any, ...]:
        return *parameters, 0, 1

    def _peak(self, *shapes: Tensor) -> Any:
        return ops.maximum(1 - 2 / shapes[0], 0) * shapes[1] / (shapes[1] + 2)


class StudentT(Standardised):
    """Student's distribution, with `df` degrees of freedom."""

    law, arg_constraints = stats.t, {"df": positive, "loc": real, "scale": positive}

    def __init__(
        self,
        df: ArrayLike,
        loc: ArrayLike = 0.0,
        scale: ArrayLike = 1.0,
        validate_args: Validate = None,
    ) -> None:
        self._hold(validate_args, df=df, loc=loc, scale=scale)

    @property
    def mean(self) -> Tensor:
        return ops.where(self.df > 1, self.mode, nan)


class Uniform(Standardised):
    """Uniform between `low` and `high`."""

    law, arg_constraints = stats.uniform, {"low": real, "high": real}

    def __init__(self, low: ArrayLike, high: ArrayLike, validate_args: Validate = None) -> None:
        self._hold(validate_args, low=low, high=high)

    @property
    def support(self) -> Any:  # type: ignore[override]
        return constraints.interval(self.low, self.high)

    def _standard(self, *parameters: Tensor) -> tuple[Any, ...]:
        low, high = parameters
        return low, self._checked("high - low", high - low, positive)

    def _peak(self, *shapes: Tensor) -> Any:
        return nan

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return ops.clip(super().rsample(sample_shape), max=self.high)  # against rounding


class VonMises(Standardised):
    """Angles around `loc`. Draws lie between −π and π, and have no gradient."""

    law, has_rsample = stats.vonmises, False
    arg_constraints = {"concentration": positive, "loc": real}

    def __init__(
        self, loc: ArrayLike, concentration: ArrayLike, validate_args: Validate = None
    ) -> None:
        self._hold(validate_args, loc=loc, concentration=concentration)

    def _standard(self, *parameters: Tensor) -> tuple[Any, ...]:
        return *parameters, 1

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return Distribution.rsample(self)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        settings = {"shape": self._extended_shape(sample_shape), "dtype": self._dtype().name}
        return by_rejection(fresh_key(), *self._parameters()[::-1], method="vonmises", **settings)

    @property
    def variance(self) -> Tensor:
        """The circular variance."""
        concentration, _ = self._parameters()
        return self._over_batch(1 - ops.i1e(concentration) / ops.i0e(concentration))

    @property
    def stddev(self) -> Tensor:
        return ops.sqrt(self.variance)
