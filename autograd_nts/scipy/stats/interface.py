"""SciPy's ways to call a family: `norm.logpdf(x, loc, scale)`, or `norm(loc, scale).logpdf(x)`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from inspect import Parameter, Signature
from typing import Any

from ...core.errors import located
from ...core.tensor import Tensor, as_tensor
from ...ops import astype
from ...ops.arguments import ArrayLike
from ...ops.checks import require
from ...ops.wrapping import binder, renamed
from ...random.sampling import Size, shape_of
from .families import Family, evaluate

_AT_POINTS = {
    "pdf": "The density, or for counts the probability.",
    "logpdf": "The logarithm of the density, or for counts of the probability.",
    "cdf": "The probability of at most `x`.",
    "logcdf": "The logarithm of `cdf`.",
    "sf": "The probability of more than `x`, with all its digits.",
    "logsf": "The logarithm of `sf`.",
    "ppf": "The quantile: the inverse of `cdf`.",
    "isf": "The inverse of `sf`.",
}
_SUMMARIES = {
    "mean": "The mean.",
    "var": "The variance.",
    "std": "The standard deviation.",
    "entropy": "The entropy, in nats.",
}


def unseeded(random_state: Any) -> None:
    if random_state is not None:
        raise located(NotImplementedError("random_state is not supported: call nts.seed"))


class Frozen:
    """A distribution with its parameters. It has the same methods, without those arguments."""

    def __init__(self, dist: Any, *args: Any, **kwds: Any) -> None:
        self.dist, self.args, self.kwds = dist, args, kwds

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_") or name in ("dist", "args", "kwds"):
            raise AttributeError(name)
        method = getattr(self.dist, name)
        given = self.dist.__signature__.bind(*self.args, **self.kwds).arguments
        if name == "rvs":
            return lambda size=None, random_state=None: method(
                **given, size=size, random_state=random_state
            )
        if name == "stats":
            return lambda moments="mv": method(**given, moments=moments)
        return partial(method, **{"loc": 0} | given)


class Univariate:
    """Methods take the point, the shape parameters, `loc=0` and, unless it counts, `scale=1`."""

    def __init__(self, name: str, shapes: str = "", **formulas: Any) -> None:
        self.name, self.family = name, Family(name, shapes, **formulas)
        self.shapes = ", ".join(self.family.shapes) or None
        placing = {"loc": 0} if self.family.discrete else {"loc": 0, "scale": 1}
        defaults = dict.fromkeys(self.family.shapes, Parameter.empty) | placing
        own = [
            Parameter(x, Parameter.POSITIONAL_OR_KEYWORD, default=y) for x, y in defaults.items()
        ]
        self.__signature__ = Signature(own)
        self._bind = binder(self.__signature__, name)
        drawing = [Parameter(x, own[0].kind, default=None) for x in ("size", "random_state")]
        self._bind_draw = binder(Signature(own + drawing), f"{name}.rvs")
        self.__doc__ = f"`scipy.stats.{name}`, on tensors.\n\n{Univariate.__doc__}"
        for method, doc in _AT_POINTS.items():
            spelled = method.replace("pdf", "pmf") if self.family.discrete else method
            point = "q" if method in ("ppf", "isf") else "k" if self.family.discrete else "x"
            parameters = [Parameter(point, own[0].kind), *own]
            setattr(self, spelled, self._method(method, spelled, doc, parameters))
        for method, doc in _SUMMARIES.items():
            setattr(self, method, self._method(method, method, doc, own))

    def __repr__(self) -> str:
        return f"<distribution {self.name}>"

    def __call__(self, *args: Any, **kwds: Any) -> Frozen:
        """The distribution with these parameters."""
        self._bind(args, kwds)
        return Frozen(self, *args, **kwds)

    def __getattr__(self, name: str) -> Any:
        hint = ": minimise the sum of -logpdf with nts.scipy.optimize" * (name == "fit")
        raise AttributeError(f"a distribution on tensors has no {name}{hint}")

    def _evaluate(self, method: str, *operands: ArrayLike) -> Tensor:
        scale = [1] * self.family.discrete
        return evaluate(*operands, *scale, family=self.name, method=method, dtype="float64")

    def _method(self, method: str, name: str, doc: str, parameters: list[Parameter]) -> Any:
        bind = binder(signature := Signature(parameters), f"{self.name}.{name}")

        def call(*args: Any, **kwds: Any) -> Tensor:
            return self._evaluate(method, *bind(args, kwds).values())

        vars(call).update(__signature__=signature)
        return renamed(call, name, doc)

    def median(self, *args: Any, **kwds: Any) -> Tensor:
        """The quantile at a half."""
        return self.ppf(0.5, *args, **kwds)

    def interval(self, confidence: ArrayLike, *args: Any, **kwds: Any) -> tuple[Tensor, Tensor]:
        """The ends of the central range that has this probability."""
        tail = (1 - as_tensor(confidence)) / 2
        return self.ppf(tail, *args, **kwds), self.isf(tail, *args, **kwds)

    def support(self, *args: Any, **kwds: Any) -> tuple[Tensor, Tensor]:
        """The least and the largest value."""
        operands = self._bind(args, kwds).values()
        return self._evaluate("low", *operands), self._evaluate("high", *operands)

    def stats(self, *args: Any, moments: str = "mv", **kwds: Any) -> Any:
        """The mean for "m" and the variance for "v"."""
        if set(moments) - set("mv"):
            raise located(NotImplementedError(f"moments={moments!r} is not supported: use 'mv'"))
        found = [f(*args, **kwds) for x, f in (("m", self.mean), ("v", self.var)) if x in moments]
        return found[0] if len(found) == 1 else tuple(found)

    def rvs(self, *args: Any, **kwds: Any) -> Tensor:
        """Draws from `nts.random`. Continuous ones are differentiable in every parameter."""
        size: Size
        *given, size, random_state = self._bind_draw(args, kwds).values()
        unseeded(random_state)
        tensors, count = [*map(as_tensor, given)], len(self.family.shapes)
        shapes, (loc, *scale) = [astype(x, float) for x in tensors[:count]], tensors[count:]
        z = self.family.draw(shape_of(size, *tensors), "float64", *shapes)
        valid = as_tensor(self.family.standard("valid", *shapes))
        valid = valid & (scale[0] >= 0) if scale else valid
        z = require(z, valid, message=f"the parameters of {self.name} are out of range")
        return loc + (scale[0] * z if scale else astype(z, int))
