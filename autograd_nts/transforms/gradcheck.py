"""Derivatives against finite differences."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.errors import located
from ..core.numbers import NUMBERS, standing_for
from ..core.tensor import Tensor, as_tensor, as_value
from ..core.trees import flatten
from .forward import jvp
from .reverse import vjp


class GradcheckError(AssertionError, RuntimeError):
    """A derivative disagrees with finite differences."""


def gradcheck(
    f: Callable[..., Any],
    *args: Any,
    order: int = 2,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-4,
    forward: bool = True,
) -> bool:
    """`True` if both modes agree with finite differences up to `order`; otherwise it raises.

    The value is also compared with that of `f` on plain arrays, if it takes those.
    Float arguments are taken in float64 or complex128, and moved in random but repeatable
    directions. Without `forward` only reverse mode is checked, as for a `custom_vjp` that leaves
    for NumPy.
    """
    random = np.random.default_rng(0)
    leaves, structure = flatten(args, fields_only=True)
    arrays = (Tensor, np.ndarray, np.generic, float, complex)
    varying = [
        i for i, x in enumerate(leaves) if isinstance(x, arrays) and as_tensor(x).spec.floating
    ]
    if not varying or order < 1:
        raise located(ValueError("there is nothing to check: give a float argument"), "gradcheck")

    def flat(*xs: Any) -> list[Tensor]:
        given = dict(zip(varying, xs, strict=True))
        results = flatten(f(*structure.build(given.get(i, x) for i, x in enumerate(leaves))))[0]
        return [y for y in map(as_tensor, results) if y.spec.floating]

    def on_tensors(*xs: Tensor) -> list[Tensor]:
        return flat(
            *(standing_for(leaves[i], as_value(x)) for i, x in zip(varying, xs, strict=True))
        )

    def like(x: Any) -> Any:
        drawn = random.normal(size=x.shape)
        return drawn + 1j * random.normal(size=x.shape) if x.dtype.kind == "c" else drawn

    def compare(found: Any, expected: Any, what: str, other: str = "finite differences") -> None:
        if not np.allclose(found, expected, rtol, atol):
            message = f"{what} is {found}, but {other} give {expected}"
            raise located(GradcheckError(message), "gradcheck")

    def check_value(xs: list[np.ndarray]) -> None:
        """Differences of a wrong value would agree with its wrong derivative."""
        pairs = zip(varying, xs, strict=True)
        try:
            with np.errstate(all="ignore"):
                plain = flat(
                    *(x[()] if isinstance(leaves[i], NUMBERS) else x.copy() for i, x in pairs)
                )
        except (AttributeError, TypeError, RuntimeError, ValueError, IndexError):
            return  # it is written for tensors alone
        for y, expected in zip(on_tensors(*map(as_tensor, xs)), plain, strict=True):
            compare(y.numpy(), expected.numpy(), "the value on tensors", "plain arrays")

    def check(g: Callable[..., Any], xs: list[np.ndarray], level: int) -> None:
        ys, pullback = vjp(g, *xs)
        weights = [*map(like, ys)]
        for i, gradient in enumerate(pullback(weights)):
            steps = [like(x) * (i == j) for j, x in enumerate(xs)]
            above, below = (
                g(*(as_tensor(x + h * v) for x, v in zip(xs, steps, strict=True)))
                for h in (eps, -eps)
            )
            slopes = [
                (a.numpy() - b.numpy()) / (2 * eps) for a, b in zip(above, below, strict=True)
            ]
            what = f"derivative of order {level} for float argument {i}"
            along = sum(np.vdot(w, slope).real for w, slope in zip(weights, slopes, strict=True))
            compare(np.vdot(gradient.numpy(), steps[i]).real, along, f"the reverse-mode {what}")
            if forward:
                for tangent, slope in zip(jvp(g, xs, steps)[1], slopes, strict=True):
                    compare(tangent.numpy(), slope, f"the forward-mode {what}")
        if level < order:
            check(lambda *at: list(vjp(g, *at)[1](weights)), xs, level + 1)

    given = (as_tensor(leaves[i]).numpy() for i in varying)
    start = [x.astype(np.promote_types(x.dtype, float)) for x in given]
    check_value(start)
    check(on_tensors, start, 1)
    return True
