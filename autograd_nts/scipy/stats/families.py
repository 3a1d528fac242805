"""What distributions of one number share: a family is a few formulas in its standard form.

The operator `distribution` adds the location, the scale, the ends of the support and the checks.
`nts.scipy.stats` and `nts.distributions` both call it.
"""

from __future__ import annotations

from functools import reduce
from math import inf, nan
from operator import and_
from typing import Any

import numpy as np

from ... import random
from ...core.tensor import Tensor
from ...ir.nodes import broadcast_shapes
from ...names.opcodes import OpCode
from ...ops import astype, exp, floor, log, log1p, sqrt, stop_gradient, where
from ...ops.declaration import declare
from ...ops.primitives import Shape, broadcast
from ...transforms.loops import while_loop

FAMILIES: dict[str, Family] = {}
_MIRRORS = {"sf": "cdf", "logsf": "logcdf"}
_OPPOSITES = {"logcdf": ("cdf", "sf"), "logsf": ("sf", "cdf")}
_ENDS = {"cdf": (0, 1), "sf": (1, 0), "logcdf": (-inf, 0), "logsf": (0, -inf)}


class Family:
    """`formulas` have the names of SciPy's methods, and take the point and then the `shapes`.

    One that needs neither may be a number. Beside those there are `low` and `high`, the ends of the
    support; `valid`, by default that all shapes are positive; and `draw(*shapes, size, dtype=)`.
    A density is asked for at a finite end too, unless the support is `open`.
    """

    def __init__(
        self,
        name: str,
        shapes: str = "",
        *,
        discrete: bool = False,
        symmetric: bool = False,
        open: bool = False,
        **formulas: Any,
    ) -> None:
        self.name, self.shapes, self.discrete = name, shapes.split(), discrete
        self.symmetric, self.open = symmetric, open
        self.formulas = {"low": -inf, "high": inf, **formulas}
        FAMILIES[name] = self

    def standard(self, method: str, *args: Any) -> Any:
        """A formula, or what follows from the others."""
        if (formula := self.formulas.get(method)) is not None:
            return formula(*args) if callable(formula) else formula
        if method == "valid":
            return reduce(and_, [each > 0 for each in args], True)
        if method == "pdf":
            return exp(self.standard("logpdf", *args))
        if method in ("ppf", "isf") and self.discrete:
            return self._search(method, *map(stop_gradient, args))
        if method == "isf" and self.symmetric:
            return -self.standard("ppf", *args)
        if method in _MIRRORS and self.symmetric:
            return self.standard(_MIRRORS[method], -args[0], *args[1:])
        if method in _OPPOSITES and "cdf" in self.formulas:
            own, other = (self.standard(each, *args) for each in _OPPOSITES[method])
            return where(own < 0.5, log(own), log1p(-where(own < 0.5, 0, other)))
        raise NotImplementedError(f"{self.name} has no {method} on tensors")

    def _search(self, method: str, q: Tensor, *shapes: Tensor) -> Tensor:
        """The least count whose `cdf` reaches `q`, or whose `sf` falls to it, by bisection."""

        def middle(ends: tuple[Tensor, Tensor]) -> Tensor:
            """Without an upper end, the count doubles."""
            return floor(where(ends[1] == inf, 2 * ends[0] + 4, (ends[0] + ends[1]) / 2))

        def halve(ends: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
            k = middle(ends)
            found = self.standard("cdf" if method == "ppf" else "sf", k, *shapes)
            short = found < q if method == "ppf" else found > q
            return where(short & apart(ends), k, ends[0]), where(~short & apart(ends), k, ends[1])

        def apart(ends: tuple[Tensor, Tensor]) -> Tensor:
            return (ends[0] < middle(ends)) & (middle(ends) < ends[1]) & (q > 0) & (q < 1)

        zeros = np.zeros_like(sum(shapes, q))
        ends = zeros + self.standard("low", *shapes) - 1, zeros + self.standard("high", *shapes)
        return while_loop(lambda ends: apart(ends).any(), halve, ends)[1]

    def at(self, method: str, x: Tensor, shapes: list[Tensor], loc: Tensor, scale: Tensor) -> Any:
        low, high = (self.standard(end, *shapes) for end in ("low", "high"))
        if method in ("ppf", "isf"):
            first, last = (low - self.discrete, high)[:: 1 if method == "ppf" else -1]
            inside = self.standard(method, where((x == 0) | (x == 1), 0.5, x), *shapes)
            z = where(x == 0, first, where(x == 1, last, inside))
            return (loc + scale * z) * _or_nan((x >= 0) & (x <= 1), x)
        z = (x - loc) / scale
        if method in _ENDS:
            z = floor(z) if self.discrete else z
            below, above = z < low if self.discrete else z <= low, z >= high
            inside = self.standard(method, z, *shapes) * _or_nan(z == z, z)
            return where(below, _ENDS[method][0], where(above, _ENDS[method][1], inside))
        outside = (z <= low if self.open else z < low) | (z > high) | (abs(z) == inf)
        outside = outside | (floor(z) < z) if self.discrete else outside
        inside = self.standard(method, z, *shapes) * _or_nan(z == z, z)
        if method == "pdf":
            return where(outside, 0, inside / scale)
        return where(outside, -inf, inside - log(scale))

    def summary(self, method: str, shapes: list[Tensor], loc: Tensor, scale: Tensor) -> Any:
        found = self.standard("var" if method == "std" else method, *shapes)
        found = astype(found, loc.dtype)
        if method in ("var", "std"):
            return scale * (scale * found if method == "var" else sqrt(found))
        return found + log(scale) if method == "entropy" else loc + scale * found

    def draw(self, size: Shape, dtype: Any, *shapes: Tensor) -> Tensor:
        """In the standard form. By default it is the quantile of a uniform draw."""
        if "draw" in self.formulas:
            return self.formulas["draw"](*shapes, size, **{} if self.discrete else {"dtype": dtype})
        chance = random.uniform(size=size, dtype=dtype)
        return evaluate(
            chance, *shapes, 0, 1, family=self.name, method="ppf", dtype=chance.dtype.name
        )


def _or_nan(holds: Any, like: Tensor) -> Tensor:
    """A factor that spoils a value and its derivatives unless a condition `holds`."""
    return where(holds, like.dtype.type(1), nan)


@declare("distribution", OpCode.FUNC_DISTRIBUTION, elementwise=True)
def evaluate(*operands: Tensor, family: str, method: str, dtype: str) -> Tensor:
    """A family's method, in `dtype`. It takes the point if any, the shapes, `loc` and `scale`."""
    own, shape = FAMILIES[family], broadcast_shapes(*(each.shape for each in operands))
    # The terms of an entropy grow with the shapes, and cancel.
    working = np.promote_types(dtype, "f8" if method == "entropy" and own.shapes else "f4")
    *rest, loc, scale = (astype(each, working) for each in operands)
    shapes = rest[len(rest) - len(own.shapes) :]
    if len(rest) > len(shapes):
        found = own.at(method, rest[0], shapes, loc, scale)
    else:
        found = own.summary(method, shapes, loc, scale)
    found = found * _or_nan(own.standard("valid", *shapes) & (scale > 0), scale)
    return broadcast(astype(found, dtype), shape)
